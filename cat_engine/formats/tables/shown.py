"""A sheet's questions as their author saw them: formatted text, and pictures."""

import warnings
from collections.abc import Iterable
from dataclasses import replace

import polars as pl

from cat_engine.errors import listing
from cat_engine.formats.notation import Unsupported
from cat_engine.formats.tables.cells import Drawing, address
from cat_engine.formats.tables.number_formats import formatted
from cat_engine.formats.tables.table import Table
from cat_engine.formats.tables.workbooks import Sheet, damage_named

_MOSTLY = 0.7
Merged = dict[int, list[tuple[int, int, range]]]
"""The merged ranges in each row: the first and last column of each, and its rows."""


def as_shown(table: Table, columns: Iterable[str]) -> tuple[Table, dict[int, str]]:
    """The table with some columns as they are shown, if it is a sheet.

    Also what each row that text cannot show has, by position.
    """
    if not isinstance(table, Sheet):
        return table, {}
    wanted = {table.sheet_columns[name]: name for name in columns if name in table.sheet_columns}
    with damage_named(table.name):
        styled = dict(table.looks.cells(wanted) if wanted else ())
    lacking, shown = dict[int, str](), []
    for column, name in wanted.items():
        cells, rows = table[name].to_list(), table.rows
        if column in table.origins:
            rows = table.origins[column][rows - 1] + 1
        unformatted = table.unformatted[column][rows - 1].tolist()
        for position, row in enumerate(rows.tolist()):
            try:
                if cell := styled.get((row, column)):
                    cells[position] = cell.text()
                elif unformatted[position]:
                    cells[position] = _general(cells[position])
            except Unsupported as reason:
                lacking.setdefault(position, f"{reason} in cell {address((row, column))}")
        shown.append(pl.Series(table[name].name, cells, pl.String).str.replace_all("\r", ""))
    return replace(table, frame=table.frame.with_columns(shown)), lacking


def _general(stored: str) -> str:
    return stored.upper() if stored in ("true", "false") else formatted(float(stored), "General")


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
    with damage_named(table.name):
        drawings, merged = table.looks.pictures(), Merged()
        for (top, left), (bottom, right) in table.merged if drawings else ():
            for row in (span := range(top, min(bottom, table.rows[-1]) + 1)):
                merged.setdefault(row, []).append((left, right, span))
        for drawing in drawings:
            place, fault = address(drawing.corner) if drawing.corner[0] else "no cell", ""
            if not (rows := _rows_of(drawing, merged, table.sheet_columns.get(own or "\0"))):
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


def _rows_of(drawing: Drawing, merged: Merged, own_column: int | None) -> list[int]:
    """The row that a picture mostly lies in, or that it was plainly put at, with the rows merged
    into that cell. None if it could be meant for any of several."""
    (top, column), (row, share) = drawing.corner, max(drawing.rows.items(), key=lambda r: r[1])
    for left, right, span in (found for row in drawing.rows for found in merged.get(row, ())):
        inside = sum(part for row, part in drawing.rows.items() if row in span)
        if left <= column <= right and inside >= _MOSTLY:
            return list(span)
    if drawing.content and share < _MOSTLY:
        # One that only grazes its first row was dragged to the next.
        put = column == own_column and drawing.rows[top] > share / 2
        return [top] if drawing.snapped or put else []
    return [row] if drawing.content else list(drawing.rows)
