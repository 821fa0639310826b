"""People's scored answers, as every analysis takes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_engine.errors import InputError, listing
from cat_engine.types import Answers, Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Responses:
    """People's scored answers, as `load_responses` returns them and every analysis takes them.

    Attributes:
        items: The ids of the columns.
        answers: (people, items): the item's score, with -1 for a score of 0, and 0 where it was
            not presented. A long table makes it sparse.
        ids: (people,), as text.
        frequencies: (people,): how many people each row stands for.
        weights: (people,): sampling weights, which do not add to the sample's size.
        groups: (people,), as text.
        choices: Laid out as `answers`: the option chosen, as 1 + its place in `options`, or 0.
        options: The labels of the options, if the answers were marked with a key.
        reversed_from: For each item that `reverse=` turned round, the score that became 0.
    """

    items: tuple[str, ...]
    answers: Answers
    ids: NDArray[Any] | None = None
    frequencies: Floats | None = None
    weights: Floats | None = None
    groups: NDArray[Any] | None = None
    choices: "Answers | None" = None
    options: tuple[str, ...] = ()
    reversed_from: Mapping[str, int] = field(default_factory=dict)

    @property
    def signs(self) -> Answers:
        """The answers as right or wrong: +1 for any credit, -1 for none, 0 if not presented."""
        cells = self.answers
        return np.sign(cells) if isinstance(cells, np.ndarray) else cells.sign()

    def __len__(self) -> int:
        return int(self.answers.shape[0])

    @property
    def sample_size(self) -> float:
        return len(self) if self.frequencies is None else float(self.frequencies.sum())

    @property
    def mass(self) -> Floats:
        """What each row counts for, (people,): frequency × weight, summing to the sample's size."""
        mass = np.ones(len(self))
        for factor in (self.frequencies, self.weights):
            if factor is not None:
                mass *= factor
        return mass * float(self.sample_size / mass.sum())

    def dense(self, rows: slice = slice(None)) -> NDArray[np.int8]:
        """The answers of some rows as an ordinary array."""
        block = self.answers[rows]
        return block if isinstance(block, np.ndarray) else block.toarray()

    def people(self, rows: slice | Bools | Ints) -> "Responses":
        """The responses of some of the people: a slice, a mask or positions."""
        fields = ("answers", "ids", "frequencies", "weights", "groups", "choices")
        present = {name: value for name in fields if (value := getattr(self, name)) is not None}
        return replace(self, **{name: value[rows] for name, value in present.items()})

    def columns(self, items: Sequence[str]) -> "Responses":
        """The responses to some of the items, in the order given."""
        if tuple(items) == self.items:
            return self
        position = {item: column for column, item in enumerate(self.items)}
        if missing := [item for item in items if item not in position]:
            raise InputError(f"there are no responses to {listing(map(repr, missing))}")
        kept = np.array([position[item] for item in items], np.intp)
        choices = None if self.choices is None else self.choices[:, kept]
        return replace(self, items=tuple(items), answers=self.answers[:, kept], choices=choices)
