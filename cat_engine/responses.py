"""People's scored answers, as every analysis takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_engine.arrays import Floats, Signs
from cat_engine.errors import InputError, listing


@dataclass(frozen=True, eq=False)
class Responses:
    items: tuple[str, ...]
    signs: Signs
    """(people, items): +1 right, -1 wrong, 0 not presented. Long tables make it sparse."""
    ids: NDArray[Any] | None = None
    """(people,), as text."""
    frequencies: Floats | None = None
    """(people,): how many people each row stands for."""
    weights: Floats | None = None
    """(people,): sampling weights, which do not add to the sample's size."""
    groups: NDArray[Any] | None = None
    """(people,), as text."""
    choices: "Signs | None" = None
    """Laid out as `signs`: the chosen option as 1 + its place in `options`, or 0 for none."""
    options: tuple[str, ...] = ()
    """The labels of the options, when the answers were scored with a key."""

    def __len__(self) -> int:
        return int(self.signs.shape[0])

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
        """The signs of some rows as an ordinary array."""
        block = self.signs[rows]
        return block if isinstance(block, np.ndarray) else block.toarray()

    def people(self, rows: Any) -> "Responses":
        """The responses of some of the people: a slice, a mask or positions."""
        fields = ("signs", "ids", "frequencies", "weights", "groups", "choices")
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
        return replace(self, items=tuple(items), signs=self.signs[:, kept], choices=choices)
