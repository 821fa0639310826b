"""One sheet of an Excel workbook as a table of its stored values, which Calamine reads."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl
import python_calamine as calamine

from cat_engine.errors import InputError, listing, unknown
from cat_engine.formats.tables.cells import MAX_SHEET_CELLS, Looks, Place, address
from cat_engine.formats.tables.header import HEAD_ROWS, find_header
from cat_engine.formats.tables.stored import stored_values
from cat_engine.formats.tables.table import Table
from cat_engine.types import Bools, Ints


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
        book, looks_of = _open(content, name)
        stored = _choose([_load(book, n, looks_of(n), name) for n in _names(book, sheet)], name)
        (frame, unformatted, errors), looks = stored_values(stored), looks_of(stored.name)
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


def _open(content: bytes, name: str) -> tuple[calamine.CalamineWorkbook, Callable[[str], Looks]]:
    if content.startswith(b"PK"):
        from cat_engine.formats.tables.xlsx import XlsxLooks
        from cat_engine.formats.tables.xlsx_parts import Parts

        parts = Parts(content, name)
        return calamine.load_workbook(parts.repacked()), cache(partial(XlsxLooks, parts))
    from cat_engine.formats.tables.xls import XlsLooks

    return calamine.load_workbook(io.BytesIO(content)), partial(XlsLooks, content)


def _names(book: calamine.CalamineWorkbook, sheet: str | None) -> list[str]:
    """The sheets that could hold the table."""
    if sheet is not None and sheet not in book.sheet_names:
        raise unknown("sheet", sheet, book.sheet_names)
    usual = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    visible = [s.name for s in book.sheets_metadata if (s.typ, s.visible) == usual]
    return [sheet] if sheet else visible


def _load(book: calamine.CalamineWorkbook, sheet: str, looks: Looks, name: str) -> Any:
    """Calamine holds a full rectangle, in which one stray cell can take gigabytes."""
    _check_size(looks.reach(), name, sheet)
    loaded = book.get_sheet_by_name(sheet, load_merged_cells=True)
    if loaded.end:  # The file may have understated it.
        _check_size((loaded.end[0] + 1, loaded.end[1] + 1), name, sheet)
    return loaded


def _check_size(reach: Place, name: str, sheet: str) -> None:
    rows, columns = reach
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"{name}: the sheet {sheet!r} has {rows:,} rows by {columns:,} columns, past the limit "
            f"of {MAX_SHEET_CELLS:,} cells; delete any stray cell, or save it as CSV"
        )


def _choose(sheets: list[Any], name: str) -> Any:
    filled = [found for found in sheets if found.height]
    if not filled:
        raise InputError(f"{name} is empty")
    first, *others = [found for found in filled if min(found.height, found.width) > 1] or filled
    if names := [other.name for other in others]:
        message = f"{name}: reading the sheet {first.name!r}, not {listing(names)}"
        warnings.warn(f"{message}; choose one as {name}#{names[0]}", stacklevel=2)
    return first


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
