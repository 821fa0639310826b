"""One question and its parameters."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from operator import attrgetter
from string import ascii_uppercase as LETTERS
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cat_engine.irt import ItemModel, Parameters, StepUncertainty, Uncertainty, joined
from cat_engine.irt.models.ordinal import ORDINAL_MODELS, STEP_COLUMNS, PartialCredit

__all__ = ["LETTERS", "STEP_COLUMNS"]  # Also offered from here.

TRYOUT = "tryout"
"""The `source` of an item that is given but not scored, and needs no parameters."""
PROVISIONAL = "provisional"
"""The `source` of parameters that rest on a rating or a guess, and on few answers or none."""

UNCERTAINTY_COLUMNS = Uncertainty._fields
OPTION_COLUMNS = tuple(f"option_{letter.lower()}" for letter in LETTERS)
TEXT_COLUMNS = (
    *("id", "section", "content", "stem", "passage", "key", "enemy_group", "source"),
    "reference_group",
)
_ALWAYS = frozenset({*TEXT_COLUMNS, *"abcd", "seconds", *OPTION_COLUMNS})
COLUMNS = _ALWAYS | {*UNCERTAINTY_COLUMNS}
"""The names that no attribute may have. Those below came later, and a bank's own column of such a
name stays an attribute wherever its value cannot be the field's: see `is_field`."""
SCORE_COLUMNS = tuple(f"score_{letter.lower()}" for letter in LETTERS)
KINDS = ("", "several", "number")
MARKUPS = ("", "markdown")
QUESTION_COLUMNS = ("kind", "tolerance", "explanation", "picture", "alt", "markup", "shuffle")
_LATER = ("model", *QUESTION_COLUMNS)
_WORDS = {"model": tuple(ORDINAL_MODELS), "kind": KINDS, "markup": MARKUPS}
_NUMBERED = frozenset(
    {*STEP_COLUMNS, *SCORE_COLUMNS, *UNCERTAINTY_COLUMNS, *StepUncertainty.names(len(STEP_COLUMNS))}
)
RESERVED = COLUMNS | _NUMBERED | {*_LATER, "scaling"}
"""Every name that a saved item may give a cell of its own."""
_OPTION_PLACES, _STEP_PLACES, _SCORE_PLACES = (
    {name: place for place, name in enumerate(names)}
    for names in (OPTION_COLUMNS, STEP_COLUMNS, SCORE_COLUMNS)
)
_later_values = attrgetter("steps", "scores", *_LATER)


class Attributes(dict[str, str]):
    """Texts that are not blank, in a dict that cannot be changed, yet pickles and hashes."""

    __slots__ = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("an item cannot be changed")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Attributes, (dict(self),)


@dataclass(frozen=True, slots=True)
class Item:
    """A question and its parameters. It cannot be changed, and a `Bank` checks it.

    Attributes:
        id: Unique in its bank.
        section: The ability that it measures.
        content: Its strand within the section.
        a: The slope, on scaling 1.
        b: The difficulty. None for an item with `steps`, or a tryout item without parameters.
        c: The lower asymptote.
        d: The upper asymptote.
        stem: The question.
        passage: Text to read first. Items with the same passage can be given as a set.
        options: The choices, which are lettered from A.
        key: The right option's letter; letters such as "A,C"; or a number, as text.
        seconds: The time that an answer is expected to take.
        enemy_group: No test has two items of one group.
        source: Where the parameters come from: `calibrated`, `provisional`, `predicted` or
            `simulated`. Or `tryout`, for an item that is given but not scored.
        reference_group: The people for whom θ is standard normal, in words.
        attributes: The bank's other columns, as text.
        uncertainty: How well the parameters are known. None takes them as exact.
        model: "gpcm" (partial credit) or "grm" (graded response). "" for the 1PL to 4PL.
        steps: That model's b1, b2 and so on: one for each score above 0.
        scores: Each option's score, from 0. Without a `key`, the item is a rating.
        kind: What an answer is: "" for one option, "several" for all the right ones, or "number".
        tolerance: How far from the key a number may be.
        explanation: Shown in a review.
        picture: A `data:` URI.
        alt: The picture in words.
        markup: "markdown", which includes LaTeX, or "" for plain text.
        shuffle: Whether each candidate sees the options in an order of their own.
    """

    id: str
    section: str = "main"
    content: str = ""
    a: float = 1.0
    b: float | None = None
    c: float = 0.0
    d: float = 1.0
    stem: str = ""
    passage: str = ""
    options: tuple[str, ...] = ()
    key: str = field(default="", repr=False)
    seconds: float | None = None
    enemy_group: str = ""
    source: str = ""
    reference_group: str = ""
    attributes: Mapping[str, str] = field(default_factory=dict)
    uncertainty: Uncertainty | StepUncertainty | None = None
    model: str = ""
    steps: tuple[float, ...] = ()
    scores: tuple[int, ...] = field(default=(), repr=False)
    kind: str = ""
    tolerance: float = 0.0
    explanation: str = field(default="", repr=False)
    picture: str = field(default="", repr=False)
    alt: str = ""
    markup: str = ""
    shuffle: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.attributes, Attributes):
            given = {name: str(value) for name, value in self.attributes.items() if value != ""}
            object.__setattr__(self, "attributes", Attributes(given))
        if not isinstance(self.options, tuple):
            object.__setattr__(self, "options", tuple(self.options))
        if not isinstance(self.steps, tuple) or self.steps:
            object.__setattr__(self, "steps", tuple(map(float, self.steps)))
        if not isinstance(self.scores, tuple) or self.scores:
            whole = (int(score) if score % 1 == 0 else score for score in self.scores)
            object.__setattr__(self, "scores", tuple(whole))
        if self.uncertainty is not None and not (self.has_parameters and any(self.uncertainty)):
            object.__setattr__(self, "uncertainty", None)

    @property
    def scored(self) -> bool:
        """Whether it counts in a score: false for a tryout item."""
        return self.source != TRYOUT

    @property
    def provisional(self) -> bool:
        """Whether its parameters rest on a rating or a guess, and on few answers or none."""
        return self.source == PROVISIONAL

    @property
    def answers(self) -> int:
        """How many answers its parameters rest on, by its attribute `n`. 0 if it does not say."""
        count = self.attributes.get("n", "").removesuffix(".0")
        return int(count) if count.isdecimal() and len(count) < 16 else 0

    @property
    def has_parameters(self) -> bool:
        """Only a tryout item may lack them."""
        return self.b is not None or bool(self.steps)

    @property
    def max_score(self) -> int:
        """Its highest score: 1 if it is right or wrong."""
        return len(self.steps) or max(self.scores, default=1)

    @property
    def is_rating(self) -> bool:
        """Whether its options carry scores and none is right, as in a questionnaire."""
        return bool(self.scores) and not self.key

    @property
    def extended(self) -> bool:
        """Whether it is more than a plain question with one right option."""
        return any(_later_values(self))

    @property
    def parameter_values(self) -> dict[str, float]:
        """The parameters by name, or nothing if the item has none."""
        if self.steps:
            return {"a": float(self.a), **dict(zip(STEP_COLUMNS, self.steps, strict=False))}
        if self.b is None:
            return {}
        return {"a": float(self.a), "b": float(self.b), "c": float(self.c), "d": float(self.d)}

    @property
    def letters(self) -> str:
        """The options' letters."""
        return LETTERS[: len(self.options)]

    def rescaled(
        self, slope: float, intercept: float, link: ArrayLike = ((0, 0), (0, 0))
    ) -> "Item":
        """The item, with its uncertainty, on the scale θ* = slope × θ + intercept.

        Args:
            slope: Above 0.
            intercept: Any number.
            link: The covariance of (slope, intercept), (2, 2), which adds to the scale's error
                if the item states its uncertainty.

        Returns:
            A changed copy, or the item itself if it has no parameters.
        """
        if not self.has_parameters:
            return self
        uncertainty = self.uncertainty and self.uncertainty.rescaled(slope, intercept, link)
        b = None if self.b is None else slope * self.b + intercept
        steps = tuple(slope * step + intercept for step in self.steps)
        return replace(self, a=self.a / slope, b=b, steps=steps, uncertainty=uncertainty)

    def record(self) -> dict[str, str | float]:
        """The item as a row of a bank table, without its blank cells."""
        row: dict[str, Any] = {
            "id": self.id,
            "section": self.section,
            "content": self.content,
            **self.parameter_values,
            "stem": self.stem,
            "passage": self.passage,
            **dict(zip(OPTION_COLUMNS, self.options, strict=False)),
            "key": self.key,
            "seconds": "" if self.seconds is None else float(self.seconds),
            "enemy_group": self.enemy_group,
            "source": self.source,
            "reference_group": self.reference_group,
        }
        if self.extended:
            row |= zip(SCORE_COLUMNS, self.scores, strict=False)
            row |= {name: value for name in _LATER if (value := getattr(self, name))}
        row |= self.attributes
        if self.uncertainty:
            row |= self.uncertainty.columns()
        return {name: value for name, value in row.items() if value != "" and value is not None}

    @classmethod
    def from_record(cls, record: Mapping[str, Any], extended: bool = True) -> "Item":
        """The inverse of `record`.

        Args:
            record: A row of a bank table, with its slope on scaling 1.
            extended: False for a row stored before items had `model` and the fields after it,
                in which columns of those names are the bank's own.

        Returns:
            The item, not yet checked.
        """
        fields, attributes = dict(record), {}
        for name, value in record.items():
            if name not in _ALWAYS and not is_field(name, value, extended):
                attributes[name] = fields.pop(name)
        options = _series(fields, _OPTION_PLACES, "")
        if _NUMBERED.isdisjoint(fields):
            return cls(**fields, options=options, attributes=attributes)
        if extended:
            fields["steps"] = _series(fields, _STEP_PLACES, np.nan)
            fields["scores"] = _series(fields, _SCORE_PLACES, np.nan)
        uncertainty: Uncertainty | StepUncertainty
        if steps := len(fields.get("steps", ())):
            uncertainty = StepUncertainty(fields.pop(n, 0.0) for n in StepUncertainty.names(steps))
        else:
            uncertainty = Uncertainty(*(fields.pop(name, 0.0) for name in UNCERTAINTY_COLUMNS))
        # What is left belongs to another model's uncertainty, and says nothing of this item.
        fields = {k: v for k, v in fields.items() if k not in _NUMBERED}
        return cls(**fields, options=options, attributes=attributes, uncertainty=uncertainty)


def items_of(columns: Mapping[str, Sequence[Any]]) -> list[Item]:
    """Items from a column for `id` and for any other fields.

    Filling a field at a time is four times as fast as calling `Item` for each.
    """
    blank, items = Item(""), [object.__new__(Item) for _ in columns["id"]]
    for name in Item.__slots__:
        values = columns.get(name) or repeat(getattr(blank, name))
        deque(map(getattr(Item, name).__set__, items, values), maxlen=0)
    for item in items:
        item.__post_init__()
    return items


def is_field(name: str, value: object, extended: bool = True) -> bool:
    """Whether a cell of a record belongs to a field of `Item`, rather than to its attributes."""
    if name in _NUMBERED or name in ("tolerance", "shuffle"):
        return not isinstance(value, str)  # Attributes are always text.
    if name in _WORDS:
        return extended and value in _WORDS[name]
    if name == "picture":
        return extended and str(value).startswith("data:")
    return name in COLUMNS or (extended and name in _LATER)


def parameters_of(items: Iterable[Item]) -> ItemModel:
    """The items' parameters as arrays, in the same order, taken as exact."""
    items = list(items)
    parts = by_model(items)
    return joined([(places, _of_one_model(m, [items[p] for p in places])) for m, places in parts])


def by_model(items: Sequence[Item]) -> list[tuple[str, list[int]]]:
    """Each model and the places of its items. Partial credit stands in for one not yet chosen."""
    places: dict[str, list[int]] = {"": []}
    for place, item in enumerate(items):
        model = item.model if item.b is None else ""
        if not model and item.scores and item.max_score > 1:
            model = PartialCredit.name
        places.setdefault(model, []).append(place)
    return list(places.items())


def _of_one_model(model: str, items: Sequence[Item]) -> ItemModel:
    if model:
        steps = (item.steps or (np.nan,) * item.max_score for item in items)
        return ORDINAL_MODELS[model].of([item.a for item in items], steps)
    return Parameters.of(*np.array([(i.a, i.b, i.c, i.d) for i in items], float).reshape(-1, 4).T)


def _series(fields: dict[str, Any], places: Mapping[str, int], blank: object) -> tuple[Any, ...]:
    """Take out the values of numbered columns, up to the last that is there."""
    found = {places[name]: fields.pop(name) for name in places.keys() & fields.keys()}
    return tuple(map(found.get, range(max(found) + 1), repeat(blank))) if found else ()
