"""What every result offers, and the parts of its text."""

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

if TYPE_CHECKING:
    import polars as pl


class TextTable(NamedTuple):
    """A short table for people to read. See `cell_text`."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    title: str = ""


Text: TypeAlias = list[str | TextTable]
"""Paragraphs and tables, in the order in which they are read."""


class Reportable(Protocol):
    """The result of a library call. The command line prints any of them in the same way."""

    def frame(self) -> "pl.DataFrame":
        """Its main table, which `--out` writes."""

    def to_dict(self) -> dict[str, Any]:
        """Everything, which `--json` prints."""

    def text(self) -> Text:
        """What a command prints."""


@runtime_checkable
class Illustrated(Reportable, Protocol):
    """A result that has something to draw."""

    def report(self) -> str:
        """A self-contained HTML page, which `--report` writes."""


def cell_text(value: object) -> str:
    """Floats get three decimals, and None or NaN a dash."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "–"
    return f"{value:z.3f}" if isinstance(value, float) else str(value)


def is_numeric(column: Iterable[str]) -> bool:
    """Whether these cells should align right."""
    return all(cell[:1] in "0123456789+-–−.±<>" for cell in column)


def ordinal(percent: float) -> str:
    endings = {1.0: "st", 2.0: "nd", 3.0: "rd"}
    ending = "th" if 10 < percent < 14 else endings.get(percent % 10, "th")
    return f"{percent:g}{ending}"
