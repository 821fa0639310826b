"""A design's `[content]` table."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_serializer, model_validator

from cat_engine.blueprint.conditions import Condition
from cat_engine.spec import Spec

MAX_COUNTS = 2_000
_KEYS_BEFORE_MATCH_CASE = {
    *("proportions", "counts", "required", "excluded", "enemies", "all_or_none", "sets"),
    *("test_seconds", "section_seconds", "method"),
}

Number = Annotated[int, Field(ge=0, le=1_000_000, strict=True)]
Seconds = Annotated[float, Field(gt=0, le=10_000_000)]
Share = Annotated[float, Field(ge=0, le=1)]
Id = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]
Items = Annotated[
    tuple[
        Annotated[
            Annotated[Id, Tag("an-id")] | Annotated[Condition, Field(min_length=1), Tag("a-test")],
            Discriminator(lambda entry: "a-test" if isinstance(entry, dict) else "an-id"),
        ],
        ...,
    ],
    BeforeValidator(lambda items: [items] if isinstance(items, dict) else items),
]
"""A list of ids and conditions. It names each item that has one of the ids or meets a condition."""


class Span(Spec):
    """From `min` to `max` of something."""

    min: Number = 0
    max: Number | None = None

    @model_validator(mode="after")
    def _has_limits(self) -> Self:
        if self.max is None and not self.min:
            raise ValueError("give min, max or both")
        if self.max is not None and self.min > self.max:
            raise ValueError(f"min = {self.min} is above max = {self.max}")
        return self

    @property
    def limits(self) -> tuple[int, float]:
        return self.min, math.inf if self.max is None else self.max


class Count(Span):
    """How many of the items that meet a condition a test holds."""

    where: Condition = Field(default_factory=dict)
    section: str | None = None
    """By default, the count is over the whole test."""
    name: str = ""
    """What to call it in messages."""


NumberOrSpan = Annotated[
    Annotated[Number, Field(ge=1), Tag("a-number")] | Annotated[Span, Tag("a-span")],
    Discriminator(lambda given: "a-span" if isinstance(given, dict | Span) else "a-number"),
]


class Proportions(Spec):
    """The share of a section's items that has each value of a column."""

    shares: Annotated[
        Annotated[dict[str, Share], Field(min_length=1), Tag("by-value")]
        | Annotated[Literal["bank"], Tag("a-word")],
        Discriminator(lambda shares: "a-word" if isinstance(shares, str) else "by-value"),
    ]
    """`"bank"` stands for the bank's own, which give way where a test could not hold them."""
    by: str = "content"
    section: str | None = None
    """By default, each section follows the shares of the values that it has."""


class Sets(Spec):
    """Items of a section with the same value in a column are given one after another."""

    by: str = "passage"
    items: NumberOrSpan | None = None
    """How many of a set are given. By default, all. A set that is smaller than a number is given
    whole, and one that is smaller than a span's `min` is never given."""
    per_section: NumberOrSpan | None = None
    """How many sets are given in each section that has any."""


def _tables(value: Any) -> Any:
    """`{ AR = 0.5, MK = 0.5 }` or `"bank"` is short for one table with those shares."""
    if isinstance(value, str) and value != "bank":
        raise ValueError('give "bank", or shares such as { AR = 0.5, MK = 0.5 }')
    if isinstance(value, dict) and isinstance(value.get("shares"), dict | str):
        return [value]
    if isinstance(value, dict | str):
        return [{"shares": value}]
    return value


class Blueprint(Spec):
    """What a test must and must not hold. The bank's enemy groups are always kept apart too."""

    proportions: Annotated[tuple[Proportions, ...], BeforeValidator(_tables)] = ()
    counts: tuple[Count, ...] = Field(default=(), max_length=MAX_COUNTS)
    required: Items = ()
    excluded: Items = ()
    enemies: tuple[Items, ...] = ()
    """Groups of which a test holds at most one item."""
    all_or_none: tuple[Items, ...] = ()
    sets: Sets | None = None
    order: str | None = None
    """A column by which each section's items are given, from its lowest value."""
    test_seconds: Seconds | None = None
    """The most that the items' expected `seconds` may add up to."""
    section_seconds: Seconds | dict[str, Seconds] | None = None
    method: Literal["auto", "shadow"] = "auto"
    """`auto` uses shadow tests only where counting items by strand could fail to meet the rest."""
    match_case: bool = False
    """Whether values that differ by case, such as `Co` and `CO`, are different values."""

    @property
    def binding(self) -> bool:
        """Whether it asks for anything that a bank could fail to give."""
        return self.but(match_case=False) not in (Blueprint(), Blueprint().but(proportions="bank"))

    @model_serializer(mode="wrap")
    def _without_blank_order(self, write: Any) -> Any:
        """So that a design without one is saved, and fingerprinted, as before it had the key."""
        return {key: v for key, v in write(self).items() if key != "order" or v is not None}

    @model_validator(mode="before")
    @classmethod
    def _as_saved(cls, given: Any) -> Any:
        """A saved design spells out every key. One that lacks only `match_case` was saved when
        case always counted, and its sessions carry on under the rules that they began with."""
        if isinstance(given, dict) and given.keys() == _KEYS_BEFORE_MATCH_CASE:
            return given | {"match_case": True}
        return given
