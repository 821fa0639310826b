"""One sheet of an Excel workbook as a table of its stored values, and its questions as shown."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import BinaryIO

import numpy as np
import polars as pl

from cat_engine.errors import InputError, listing, unknown
from cat_engine.formats.notation import Unsupported
from cat_engine.formats.tables.cells import Book, Drawing, address
from cat_engine.formats.tables.header import HEAD_ROWS, find_header
from cat_engine.formats.tables.table import Table

_MOSTLY = 0.7


@dataclass(frozen=True, eq=False, kw_only=True)
class Sheet(Table):
    """A table that can look up how its cells are shown."""

    book: Book
    sheet: str
    sheet_columns: dict[str, int]
    """Where each column is in the sheet, from 1."""


def read_workbook(stream: BinaryIO, name: str, sheet: str | None) -> Table:
    """The sheet that is named, or else the first that is visible and holds a table."""
    with _damage_named(name):
        book = _open(stream, name)
        if sheet is not None and sheet not in book.sheets:
            raise unknown("sheet", sheet, book.sheets)
        sheet = sheet or _choose(book)
        frame, first = book.values(sheet), book.first_column(sheet)
    if frame.is_empty():
        raise InputError(f"{name} is empty")
    head = frame.head(HEAD_ROWS).fill_null("").rows()
    start, has_header = find_header(head)
    header = head[start] if has_header else None
    table = Table.of(name, frame[start + has_header :], header, start + has_header + 1)
    # A table's frame names its columns by their places among those that it was made from.
    places = (int(place) + first - 1 for place in table.frame.columns)
    return Sheet(
        **{part.name: getattr(table, part.name) for part in fields(table)},
        book=book,
        sheet=sheet,
        sheet_columns=dict(zip(table.columns, places, strict=True)),
    )


def as_shown(table: Table, columns: Iterable[str]) -> tuple[Table, dict[int, str]]:
    """The table with the columns of its questions as their author saw them, if it is a sheet.

    Also what each row that text cannot show has, by position.
    """
    if not isinstance(table, Sheet):
        return table, {}
    wanted = {table.sheet_columns[name]: name for name in columns if name in table.sheet_columns}
    if not wanted:
        return table, {}
    positions = {row: position for position, row in enumerate(table.rows.tolist())}
    texts: dict[int, list[str | Unsupported | None]]
    texts = {column: table[name].to_list() for column, name in wanted.items()}
    with _damage_named(table.name):
        lacking = dict[int, str]()
        for (row, column), cell in table.book.cells(table.sheet, wanted):
            if row in positions:
                try:
                    texts[column][positions[row]] = cell.text()
                except Unsupported as reason:
                    texts[column][positions[row]] = reason
        # A cell that is merged down over several rows, as a passage may be, is in each of them.
        for (top, left), (bottom, _) in table.book.merged(table.sheet):
            if left in texts and top in positions:
                for below in np.flatnonzero((top < table.rows) & (table.rows <= bottom)):
                    texts[left][below] = texts[left][positions[top]]
    for column, cells in texts.items():
        for position, text in enumerate(cells):
            if isinstance(text, Unsupported):
                place = address((int(table.rows[position]), column))
                lacking.setdefault(position, f"{text} in cell {place}")
                cells[position] = table[wanted[column]][position]
    shown = (pl.Series(table[wanted[c]].name, cells, pl.String) for c, cells in texts.items())
    return replace(table, frame=table.frame.with_columns(shown)), lacking


def pictures_of(
    table: Table, options: Iterable[str], own: str | None
) -> tuple[dict[int, tuple[bytes, str]], dict[int, str]]:
    """Each row's picture with its alt text, and what is wrong with any other row's, by position.

    `options` are the columns in which a picture would be an option, and `own` the one for pictures.
    """
    found, lacking, astray = dict[int, tuple[bytes, str]](), dict[int, str](), []
    if not isinstance(table, Sheet):
        return found, lacking
    positions = {row: position for position, row in enumerate(table.rows.tolist())}
    among_options = set(map(table.sheet_columns.get, options))
    with _damage_named(table.name):
        for drawing in table.book.pictures(table.sheet):
            place, fault = address(drawing.corner) if drawing.corner[0] else "no cell", ""
            if not (rows := _rows_of(drawing, table, table.sheet_columns.get(own or "\0"))):
                rows, fault = list(drawing.rows), "a picture over several rows (fit it within one)"
            if drawing.content is None:
                fault = (
                    "a chart, a shape or a picture that is linked, cropped, turned or in an .xls"
                )
            elif drawing.corner[1] in among_options:
                fault = "a picture as an option"
            covered = [positions[row] for row in rows if row in positions]
            astray += [place] * (not covered)
            for position in covered:
                if fault or position in found or drawing.content is None:
                    lacking.setdefault(position, f"{fault or 'a second picture'} at cell {place}")
                else:
                    found[position] = drawing.content(), drawing.alt
    if astray:
        message = f"{table.name}: a picture beside no question is left out, at {listing(astray)}"
        warnings.warn(message, stacklevel=2)
    return found, lacking


def _rows_of(drawing: Drawing, table: Sheet, own_column: int | None) -> list[int]:
    """The row that a picture mostly lies in, or that it was plainly put at, with the rows merged
    into that cell. None if it could be meant for any of several."""
    (top, column), (row, share) = drawing.corner, max(drawing.rows.items(), key=lambda r: r[1])
    for (first, left), (last, right) in table.book.merged(table.sheet):
        inside = sum(part for row, part in drawing.rows.items() if first <= row <= last)
        if left <= column <= right and inside >= _MOSTLY:
            return list(range(first, min(last, int(table.rows[-1])) + 1))
    if drawing.content and share < _MOSTLY:
        # One that only grazes its first row was dragged to the next.
        put = column == own_column and drawing.rows[top] > share / 2
        return [top] if drawing.snapped or put else []
    return [row] if drawing.content else list(drawing.rows)


def _open(stream: BinaryIO, name: str) -> Book:
    stream.seek(0)
    if stream.read(2) == b"PK":
        from cat_engine.formats.tables.xlsx import Xlsx

        return Xlsx(stream, name)
    from cat_engine.formats.tables.xls import Xls

    return Xls(stream, name)


def _choose(book: Book) -> str:
    if len(book.sheets) == 1:  # Even a look at two rows parses the whole sheet.
        return book.sheets[0]
    extents = {sheet: book.extent(sheet) for sheet in book.sheets}
    filled = [sheet for sheet, (rows, _) in extents.items() if rows]
    tables = [sheet for sheet in filled if min(extents[sheet]) > 1] or filled
    if not tables:
        raise InputError(f"{book.name} is empty")
    first, *others = tables
    if others:
        message = f"{book.name}: reading the sheet {first!r}, not {listing(others)}"
        warnings.warn(f"{message}; choose one as {book.name}#{others[0]}", stacklevel=2)
    return first


@contextmanager
def _damage_named(name: str) -> Iterator[None]:
    """The libraries raise errors of every type for a damaged file."""
    try:
        yield
    except (InputError, Warning):
        raise
    except Exception as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}") from None
