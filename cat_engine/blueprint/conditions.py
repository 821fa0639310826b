"""Conditions on items. They are data, and are never evaluated as code."""

import unicodedata
import warnings
from collections.abc import Iterable
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from cat_engine.bank import Bank
from cat_engine.bank.item import COLUMNS
from cat_engine.errors import InputError, unknown
from cat_engine.spec import Spec
from cat_engine.types import Bools, Floats, Ints

_NAMES = ("id", "section")
"""The bank tells these apart by case, so conditions do too."""
_MISSING = ("", "na", "n/a")


def _value(value: Any) -> Any:
    if not isinstance(value, str | int | float):
        raise ValueError("give text, a number, a list of them, or a range such as { min = 2 }")
    return value


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Value = Annotated[str | bool | int | float, BeforeValidator(_value)]
Values = Annotated[tuple[Value, ...], BeforeValidator(_listed)]


class Range(Spec):
    """Limits on a column's value, all of which must hold. `min` and `max` are inclusive."""

    min: float | None = None
    max: float | None = None
    above: float | None = None
    below: float | None = None
    other_than: Values = ()

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if all(part in (None, ()) for _, part in self):
            raise ValueError("give min, max, above, below or other_than")
        return self


# pydantic puts a union's tag in an error's location. Our messages drop those with a hyphen.
Test = Annotated[
    Annotated[Range, Tag("a-range")] | Annotated[Values, Field(min_length=1), Tag("one-of")],
    Discriminator(lambda test: "a-range" if isinstance(test, dict | Range) else "one-of"),
]
Condition = dict[str, Test]
"""A test for each of some columns of the bank, all of which an item must pass."""


def describe(condition: Condition) -> str:
    """The condition in words, for a message."""
    parts = []
    for column, test in condition.items():
        if isinstance(test, Range):
            signs = {"≥": test.min, "≤": test.max, ">": test.above, "<": test.below}
            parts += [f"{column} {sign} {x:g}" for sign, x in signs.items() if x is not None]
            parts += [f"{column} ≠ {value}" for value in test.other_than]
        else:
            values = [str(value) for value in test[:4]] + ["…"] * (len(test) > 4)
            parts.append(f"{column} = {' or '.join(values)}")
    return " and ".join(parts)


def folded(text: str) -> str:
    """What is left of a value to compare, without its case and the spaces around it."""
    return unicodedata.normalize("NFC", text.strip().casefold())


def canonical_values(bank: Bank, column: str) -> list[str]:
    """Each item's value in a column, spelled as it first is in the bank. A blank is ""."""
    texts, codes = Columns(bank).distinct(column)
    return [texts[code] for code in codes.tolist()]


class Columns:
    """A bank as a table of text, to match conditions against. Masks are (bank items,).

    Values that differ only by the spaces around them are one. So are those that differ by case,
    unless `match_case` is set.
    """

    def __init__(self, bank: Bank, match_case: bool = False) -> None:
        self.bank, self.match_case = bank, match_case
        self._records: list[dict[str, str | float]] = []
        self._coded: dict[str, tuple[list[str], Ints]] = {}

    def key(self, column: str, text: str) -> str:
        """The same for all spellings of one value."""
        return text.strip() if self.match_case or column in _NAMES else folded(text)

    def distinct(self, column: str) -> tuple[list[str], Ints]:
        """A column's distinct values ("" for a blank), and each item's index into them."""
        if column not in self._coded:
            cells, first = self._cells(column), dict[str, tuple[int, str]]()
            places = {
                cell: first.setdefault(self.key(column, cell), (len(first), cell.strip()))[0]
                for cell in dict.fromkeys(cells)
            }
            texts = [text for _, text in first.values()]
            self._coded[column] = texts, np.array([places[cell] for cell in cells])
        return self._coded[column]

    def coded(self, column: str) -> tuple[list[str], Ints]:
        """Like `distinct`, for a column that a design names: an empty one is taken for a typo."""
        texts, codes = self.distinct(column)
        if not any(texts):
            if column in COLUMNS:
                raise InputError(f"no item of the bank has a value for {column!r}")
            raise unknown("column", column, sorted(set().union(*self._records)))
        return texts, codes

    def ranks(self, column: str) -> Ints:
        """Each item's place among a column's values: numbers first, then text, and blanks last."""
        texts, codes = self.coded(column)
        keys = [
            (
                not text,
                np.isnan(number),
                np.nan_to_num(number),
                folded(text) * bool(np.isnan(number)),
            )
            for text, number in zip(texts, _numbers(texts), strict=True)
        ]
        places = {key: place for place, key in enumerate(sorted(set(keys)))}
        return np.array([places[key] for key in keys])[codes]

    def _cells(self, column: str) -> list[str]:
        if column in ("enemy_group", "content"):  # Most plans need no more than these.
            return [getattr(item, column) for item in self.bank]
        self._records = self._records or [item.record() for item in self.bank]
        return [str(record.get(column, "")) for record in self._records]

    def matching(self, condition: Condition) -> Bools:
        mask = np.ones(len(self.bank), bool)
        for column, test in condition.items():
            mask &= (
                self._within(column, test) if isinstance(test, Range) else self.among(column, test)
            )
        if not mask.any():
            warnings.warn(f"content: no item has {describe(condition)}; a typo?", stacklevel=2)
        return mask

    def among(self, column: str, values: Iterable[Value]) -> Bools:
        """The items that have one of these values in a column.

        A value that no item has may be a typo: it draws a warning, or an error if all are such.
        """
        texts, codes = self.coded(column)
        places = {self.key(column, text): place for place, text in enumerate(texts)}
        numbers = None
        found, missing = np.zeros(len(texts), bool), []
        for value in values:
            if isinstance(value, bool):
                hits = [p for text, p in places.items() if text.lower() == str(value).lower()]
            elif isinstance(value, str):
                key = self.key(column, value)
                hits = [places[key]] if key in places else []
            else:
                numbers = _numbers(texts) if numbers is None else numbers
                hits = np.flatnonzero(numbers == value).tolist()
            found[hits] = True
            missing += [] if hits else [str(value)]
        if missing:
            problem = unknown(f"item with {column}", missing[0], filter(None, texts))
            if not found.any():
                raise problem
            warnings.warn(f"content: {problem}", stacklevel=2)
        return np.asarray(found[codes])

    def _within(self, column: str, test: Range) -> Bools:
        texts, codes = self.coded(column)
        passes = np.ones(len(texts), bool)
        limits = (test.min, test.max, test.above, test.below)
        comparisons = (np.greater_equal, np.less_equal, np.greater, np.less)
        for limit, compare in zip(limits, comparisons, strict=True):
            if limit is not None:
                numbers = _numbers(texts)
                words = np.isnan(numbers) & [folded(text) not in _MISSING for text in texts]
                if words.any():
                    item = self.bank.ids[words[codes].argmax()]
                    raise InputError(
                        f"a range needs numbers, but item {item!r} has "
                        f"{column} = {texts[words.argmax()][:40]!r}"
                    )
                passes &= compare(numbers, limit)
        barred = self.among(column, test.other_than) if test.other_than else np.False_
        return np.asarray(passes[codes] & ~barred)


def _numbers(texts: list[str]) -> Floats:
    """NaN where the text is not a number."""

    def number(text: str) -> float:
        try:
            return float(text)
        except ValueError:
            return np.nan

    return np.array([number(text) for text in texts])
