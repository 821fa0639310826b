"""One sheet of an Excel workbook as a table of its stored values, which Calamine reads."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from itertools import islice, repeat
from typing import Any

import numpy as np
import polars as pl
import python_calamine as calamine

from cat_engine.errors import InputError, listing, unknown
from cat_engine.formats.tables.cells import Looks, Place, address
from cat_engine.formats.tables.header import HEAD_ROWS, find_header
from cat_engine.formats.tables.spellings import BLANKS
from cat_engine.formats.tables.table import Table
from cat_engine.types import Bools, Ints

BATCH_CELLS = 2**18
_BLANK, _TEXT, _NUMBER, _TRUTH, _OTHER = range(5)
_KINDS = {type(None): _BLANK, str: _TEXT, float: _NUMBER, int: _NUMBER, bool: _TRUTH}


@dataclass(frozen=True, eq=False, kw_only=True)
class Sheet(Table):
    """A table that can look up how its cells are shown. Rows and columns count from 1."""

    looks: Looks
    sheet_columns: dict[str, int]
    """Where each column is in the sheet."""
    unformatted: dict[int, Bools]
    """For each column, which of the sheet's rows hold a number or a truth value."""
    merged: list[tuple[Place, Place]]
    """The first and last cell of each merged range."""
    origins: dict[int, Ints]
    """For each column with cells merged down, the row whose value each row shows, from 0."""


def read_workbook(content: bytes, name: str, sheet: str | None) -> Sheet:
    """The sheet that is named, or else the first that is visible and holds a table."""
    with damage_named(name):
        looks_of = _looks(content, name)
        stored = _choose(calamine.load_workbook(io.BytesIO(content)), name, sheet)
        (frame, unformatted, errors), looks = _values(stored), looks_of(stored.name)
        looks.check(errors)
    if errors:
        place = min(errors)
        raise InputError(f"{name}, cell {address(place)}: the formula {errors[place]}")
    head = frame.head(HEAD_ROWS).fill_null("").rows()
    start, has_header = find_header(head)
    header, start = head[start] if has_header else None, start + has_header
    merged = [((a + 1, b + 1), (c + 1, d + 1)) for (a, b), (c, d) in stored.merged_cell_ranges]
    origins = _origins(frame, merged, start)
    frame = frame.with_columns(frame[str(column)].gather(rows) for column, rows in origins.items())
    table = Table.of(name, frame[start:], header, start + 1)
    # A table's frame names its columns by their places among those that it was made from.
    first = stored.start[1] + 1
    places = (int(place) + first - 1 for place in table.frame.columns)
    return Sheet(
        **{part.name: getattr(table, part.name) for part in fields(table)},
        looks=looks,
        sheet_columns=dict(zip(table.columns, places, strict=True)),
        unformatted=dict(enumerate(unformatted.T, first)),
        merged=merged,
        origins=origins,
    )


def _looks(content: bytes, name: str) -> Callable[[str], Looks]:
    if content.startswith(b"PK"):
        from cat_engine.formats.tables.xlsx import XlsxLooks
        from cat_engine.formats.tables.xlsx_parts import Parts

        return partial(XlsxLooks, Parts(content, name))
    from cat_engine.formats.tables.xls import XlsLooks

    return partial(XlsLooks, content)


def _choose(book: calamine.CalamineWorkbook, name: str, sheet: str | None) -> Any:
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown("sheet", sheet, book.sheet_names)
    usual = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    names = (
        [sheet] if sheet else [s.name for s in book.sheets_metadata if (s.typ, s.visible) == usual]
    )
    sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
    filled = [found for found in sheets if found.height]
    if not filled:
        raise InputError(f"{name} is empty")
    first, *others = [found for found in filled if min(found.height, found.width) > 1] or filled
    if names := [other.name for other in others]:
        message = f"{name}: reading the sheet {first.name!r}, not {listing(names)}"
        warnings.warn(f"{message}; choose one as {name}#{names[0]}", stacklevel=2)
    return first


def _values(sheet: Any) -> tuple[pl.DataFrame, Bools, dict[Place, str]]:
    """The values as text from row 1, in columns named by their numbers; which of them are numbers
    or truth values, (rows, columns); and what is wrong with any formula."""
    rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    first, width, top = sheet.start[1] + 1, sheet.width, 1
    texts, masks, errors = [], [], {}
    while batch := list(islice(rows, BATCH_CELLS // width + 1)):
        cells = np.array(batch, object).ravel()
        kinds = np.fromiter(map(_KINDS.get, map(type, cells), repeat(_OTHER)), np.int8)
        numeric, text = np.flatnonzero(kinds == _NUMBER), cells.copy()
        text[kinds != _TEXT] = None
        for n in np.flatnonzero(kinds >= _TRUTH).tolist():
            if not isinstance(cell := cells[n], calamine.CellError):
                text[n] = str(cell).lower()  # A truth value, a date or a time.
            elif cell.value not in BLANKS:
                errors[top + n // width, first + n % width] = f"gives the error {cell.value[:12]}"
        numbers = pl.Series(cells[numeric].astype(float)).cast(pl.String).str.strip_suffix(".0")
        texts.append(pl.Series(text.tolist(), dtype=pl.String).scatter(numeric, numbers))
        masks.append(np.isin(kinds, (_NUMBER, _TRUTH)))
        top += len(batch)
    every = pl.concat(texts, rechunk=True)
    frame = pl.DataFrame({str(first + n): every.gather_every(width, n) for n in range(width)})
    return frame, np.concatenate(masks).reshape(-1, width), errors


def _origins(frame: pl.DataFrame, merged: list[tuple[Place, Place]], start: int) -> dict[int, Ints]:
    """A cell that is merged down, as a passage or a section may be, is in each row that it spans,
    unless that row has nothing of its own. The table's rows are those from `start` on, from 0."""
    origins, own, names = dict[int, Ints](), np.arange(len(frame)), set(frame.columns)
    for (top, left), (bottom, _) in merged:
        if start < top < bottom and str(left) in names:
            if left not in origins:
                origins[left] = own.copy()
            origins[left][top:bottom] = top - 1
    if not origins:
        return {}
    empty = frame.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
    return {column: np.where(empty, own, rows) for column, rows in origins.items()}


@contextmanager
def damage_named(name: str) -> Iterator[None]:
    """The libraries raise errors of every type for a damaged file."""
    try:
        yield
    except (InputError, Warning, KeyboardInterrupt):
        raise
    except calamine.PasswordError:
        raise InputError(f"{name} has a password; save it without one") from None
    except BaseException as error:  # A panic in Rust is no `Exception`.
        cure = "; delete any stray cell, or save it as CSV" * ("Cell limit" in str(error))
        raise InputError(f"{name} cannot be read as a workbook: {error}{cure}") from None
