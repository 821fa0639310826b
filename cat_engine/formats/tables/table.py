"""A table from any source. Cells stay as they came until a column is asked for as some type."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, TypeVar

import numpy as np
import polars as pl
import polars.selectors as cs
from numpy.typing import NDArray

from cat_engine.errors import InputError, listing
from cat_engine.formats.tables import spellings
from cat_engine.formats.tables.spellings import FORMULA, DateOrder
from cat_engine.types import Bools, Floats, Ints

T = TypeVar("T")

MAX_ROWS = 200_000_000
MAX_COLUMNS = 100_000
MAX_CELLS = 2_000_000_000
UNNAMED = ""
"""The name of the first column where R or pandas has put row names in it."""


def plain(name: str) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def brief(cell: object) -> str:
    """A cell in quotes, short enough for a message."""
    text = str(cell)
    return repr(text if len(text) <= 40 else text[:40] + "…")


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    frame: pl.DataFrame
    """Its columns are named by position, since Polars takes some names for patterns."""
    columns: tuple[str, ...]
    rows: Ints
    """Each row's number as a spreadsheet would show it."""
    has_header: bool = True
    """Without one, the columns are named 1, 2, 3 and so on."""
    separator: str = ""
    """Between the cells of a text file. Semicolons come from places with decimal commas."""
    file_rows: int = 0
    """Of a batch: the rows in its whole file, as far as a count of the lines shows them."""
    encoding: str = "utf-8"
    """Of a text file."""
    nameless: tuple[str, ...] = ()
    """The columns with cells but no header, which are called `column 5` and so on."""
    version: int = 0
    """Of a bank in our own JSON format."""

    @classmethod
    def of(
        cls, name: str, frame: pl.DataFrame, header: Sequence[str] | None, first_row: int = 1
    ) -> "Table":
        """Name a frame's columns. Empty ones without a name are dropped."""
        if frame.width > MAX_COLUMNS:
            raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns")
        numbers = tuple(str(n) for n in range(1, frame.width + 1))
        frame = frame.clone()
        frame.columns = list(numbers)
        table = cls(name, frame, numbers, np.arange(len(frame)) + first_row, header is not None)
        if header is None:
            return table
        names = [cell.strip() for cell in header] + [UNNAMED] * (frame.width - len(header))
        row_names = next((place for place, cell in enumerate(names) if cell), 0) - 1
        kept, nameless = dict[str, str](), list[str]()
        for place, (number, cell) in enumerate(zip(numbers, names, strict=True)):
            if place and plain(cell) == "se" and names.count(cell) > 1:  # One beside each estimate.
                cell = f"se_{names[place - 1]}"
            if cell and cell in kept:
                raise InputError(f"{name} has two columns named {brief(cell)}")
            if cell or place == row_names:
                kept[cell] = number
            elif table.filled(number).any():
                nameless.append(f"column {number}")
                kept[nameless[-1]] = number
        frame = frame.select(kept.values())
        return replace(table, frame=frame, columns=tuple(kept), nameless=tuple(nameless))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> pl.Series:
        """The cells as they came."""
        return self.frame.to_series(self._places[column])

    def select(self, columns: Sequence[str]) -> "Table":
        frame = pl.DataFrame([self[column] for column in columns])
        return replace(self, frame=frame, columns=tuple(columns))

    def with_columns(self, added: Mapping[str, Any]) -> "Table":
        """With more columns, each a series or an array."""
        cells = [*self.frame, *map(pl.Series, added.values())]
        frame = pl.DataFrame(column.alias(str(n)) for n, column in enumerate(cells, 1))
        return replace(self, frame=frame, columns=(*self.columns, *added))

    def filter(self, kept: Bools) -> "Table":
        frame = self.frame.filter(kept) if self.columns else self.frame
        return replace(self, frame=frame, rows=self.rows[kept])

    @staticmethod
    def joined(batches: Sequence["Table"]) -> "Table":
        """The batches of one file as one table."""
        frame = pl.concat([batch.frame for batch in batches], how="diagonal_relaxed")
        names = {n: c for b in batches for n, c in zip(b.frame.columns, b.columns, strict=True)}
        rows = np.concatenate([batch.rows for batch in batches])
        return replace(batches[0], frame=frame, columns=tuple(names.values()), rows=rows)

    def without_empty_rows(self) -> "Table":
        empty = np.ones(len(self), bool)
        is_text = [kind == pl.String for kind in self.frame.dtypes]
        for _, column in sorted(zip(is_text, self.columns, strict=True)):  # Numbers are quicker.
            empty &= ~self.filled(column)
            if not empty.any():
                return self
        return self.filter(~empty)

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that is there, in any case or spacing."""
        for name in names:
            if name in self._places:
                return name
            found = self._by_plain_name.get(plain(name), [])
            if len(found) > 1:
                raise InputError(f"{self.name}: the columns {listing(found)} have the same name")
            if found:
                return found[0]
        return None

    def require(self, *names: str) -> str:
        if (column := self.find(*names)) is None:
            has = f"its columns are {listing(map(brief, self.columns), 12)}"
            has = has if self.has_header else "it has no header"
            raise InputError(f"{self.name} has no column {names[0]!r}; {has}")
        return column

    def id_column(self, *names: str) -> str | None:
        """`id`, another of these names, or the row names unless they only count the rows."""
        column = self.find("id", *names)
        if column is None and UNNAMED in self._places:
            cells = self.text(UNNAMED).to_list()
            if any(cells) and cells != [str(n) for n in range(len(self))]:  # pandas' own
                return UNNAMED
        return column

    def filled(self, column: str) -> Bools:
        cells = self[column]
        if not cells.count():
            return np.zeros(len(self), bool)
        if cells.dtype == pl.String:
            cells = cells.str.contains(r"\S").fill_null(False)
            return cells.to_numpy()
        return (cells.fill_nan(None) if cells.dtype.is_float() else cells).is_not_null().to_numpy()

    def text(self, column: str, blank: bool = True) -> pl.Series:
        """Without spaces around it, and "" for a blank. `007` and `NA` stay as they are."""
        text = self._stacked([column]).alias(column)
        if not blank:
            self.refuse((text == "").to_numpy(), column, "the cell is blank")
        return text

    def texts(self, columns: Sequence[str]) -> list[list[str]]:
        """The `text` of each column. Polars takes as long for one short column as for many."""
        cells, count = self._stacked(columns).to_list() if columns else [], len(self)
        return [cells[n * count : (n + 1) * count] for n in range(len(columns))]

    def meanings(self, column: str, meaning: Callable[[str], T]) -> list[T]:
        """What each cell's text means, worked out once for each word."""
        return list(map(cache(meaning), self.text(column).to_list()))

    def _stacked(self, columns: Sequence[str]) -> pl.Series:
        """The `text` of some columns, one below the other."""
        stripped = pl.first().fill_null("").str.strip_chars()
        cells = pl.concat(map(self._strings, columns), rechunk=True).to_frame()
        text, kept = cells.select(text=stripped, kept=stripped.str.contains("^['=]"))
        # Undo what keeps a cell of a CSV file as text in a spreadsheet.
        if self.separator and kept.any():
            return text.str.replace(f"""^(?:="([^"]*)"$|'({FORMULA}))""", "${1}${2}")
        return text

    def _strings(self, column: str) -> pl.Series:
        cells = self[column]
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise InputError(f"{self.name}, column {column}: the cells are not text or numbers")
        if cells.dtype.is_float():
            return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        return cells.cast(pl.String)

    def numbers(self, column: str, blank: bool = False) -> Floats:
        """Finite numbers, with NaN for a blank or `NA` where those are allowed."""
        values, faults = self.try_numbers(column)
        for wrong, message in faults:
            self.refuse(wrong, column, message)
        if not blank:
            self.refuse(np.isnan(values), column, "a number is missing")
        return values

    def try_numbers(self, column: str) -> tuple[Floats, list[tuple[Bools, str]]]:
        """The numbers, with NaN for the rest, and the cells that are wrong in each way."""
        cells = self[column]
        if cells.dtype == pl.String and self._decimal_mark != ",":  # Most columns need no more.
            parsed = cells.cast(pl.Float64, strict=False)
            cells = parsed if parsed.null_count() == cells.null_count() else cells
        if cells.dtype.is_numeric():
            values = cells.cast(pl.Float64).to_numpy(writable=True)
            present, unclear = ~np.isnan(values), np.zeros(len(self), bool)
        else:
            text = self.text(column)
            values, unclear = spellings.numbers(text, self._decimal_mark)
            present = ~spellings.is_blank(text)
        values[~np.isfinite(values)] = np.nan
        return values, [
            (unclear, "{} may have decimals or thousands; save it without separators of thousands"),
            (present & np.isnan(values) & ~unclear, "{} is not a number"),
        ]

    def dates(
        self, column: str, order: DateOrder | None = None, blank: bool = False
    ) -> NDArray[np.datetime64]:
        """Days, with NaT for a blank. `order` settles 01/02/2004 if the other dates do not."""
        if order not in (None, *spellings.ORDERS):
            raise InputError(f"the order of a date is dmy or mdy, not {order!r}")
        if (cells := self[column]).dtype == pl.Date and (blank or not cells.has_nulls()):
            return cells.to_numpy()
        text = self.text(column)
        present = ~spellings.is_blank(text)
        if not blank:
            self.refuse(~present, column, "a date is missing")
        readings = spellings.dates(text, [order] if order else spellings.ORDERS)
        readings.sort(key=lambda days: np.isnat(days).sum())
        days, other = readings[0], readings[-1]
        self.refuse(present & np.isnat(days), column, "{} is not a date such as 2004-12-31")
        if not (present & np.isnat(other)).any():
            choices = '`date_order="dmy"` or `date_order="mdy"`'
            message = f"{{}} may have the day or the month first; give {choices}"
            self.refuse(present & (days != other), column, message)
        return days

    def warn(self, odd: Bools, column: str, message: str) -> None:
        """Like `refuse`, but only a warning."""
        try:
            self.refuse(odd, column, message)
        except InputError as error:
            warnings.warn(str(error), stacklevel=2)

    def refuse(self, wrong: Bools, column: str, message: str) -> None:
        """Raise for the first wrong cell, if any. `{}` in the message stands for the cell."""
        if wrong.any():
            position = int(wrong.argmax())
            raise self.error(position, column, message.replace("{}", self.cell(position, column)))

    def error(self, position: int, column: str, message: str) -> InputError:
        return InputError(f"{self.name}, {self.place(position, column)}: {message}")

    def place(self, position: int, column: str) -> str:
        return f"row {self.rows[position]}, column {column.removeprefix('column ') or 1}"

    def cell(self, position: int, column: str) -> str:
        value: Any = self[column][position]
        return brief("" if value is None else value)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {column: place for place, column in enumerate(self.columns)}

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for column in self.columns:
            found.setdefault(plain(column), []).append(column)
        return found

    @cached_property
    def _decimal_mark(self) -> str | None:
        sample = self.frame.head(1000).select(cs.string()).get_columns()
        return spellings.decimal_mark(pl.concat([pl.Series([""]), *sample]), self.separator == ";")
