"""One sheet of an Excel workbook as a table of text."""

import re
import warnings
from typing import BinaryIO

import fastexcel
import polars as pl

from cat_engine.errors import InputError, listing, unknown
from cat_engine.formats.archives import Archive
from cat_engine.formats.header import HEAD_ROWS, find_header
from cat_engine.formats.table import Table

MAX_SHEET_CELLS = 50_000_000

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c [^<>]*?\br=["']([A-Za-z]+)(\d{1,9})[^<>]*(?<!/)>""")
_ERROR_CELL = re.compile(rb't="e"[^<>]*>(?:<f[^<>]*>[^<>]*(?:</f>)?)?<v>(#[^N<][^<]*|#N[^/][^<]*)')


def read_workbook(stream: BinaryIO, name: str, sheet: str | None) -> Table:
    """The sheet that is named, or else the first that is visible and holds a table."""
    _check(Archive(stream, name))
    stream.seek(0)
    try:
        book = fastexcel.read_excel(stream.read())
        if sheet is not None and sheet not in book.sheet_names:
            raise unknown("sheet", sheet, book.sheet_names)
        frame = _cells(book, sheet or _choose(book, name))
    except fastexcel.FastExcelError as error:
        raise InputError(f"{name} cannot be read as a workbook: {error}") from None
    head = frame.head(HEAD_ROWS).fill_null("").rows()
    start, has_header = find_header(head)
    header = head[start] if has_header else None
    return Table.of(name, frame[start + has_header :], header, start + has_header + 1)


def _check(archive: Archive) -> None:
    """The reader keeps a full rectangle of cells, and takes an error such as #REF! for a blank."""
    for member in archive.sizes:
        xml = archive.read(member)
        if b"sheetData" not in xml:
            continue
        if b't="e"' in xml and (error := _ERROR_CELL.search(xml)):
            cell = _FILLED_CELL.match(xml, xml.rfind(b"<", 0, error.start()))
            place = f", cell {(cell[1] + cell[2]).decode()}" if cell else ""
            shown = error[1][:12].decode(errors="replace")
            raise InputError(f"{archive.name}{place}: the formula gives the error {shown}")
        letters, rows = {b"A"}, {b"1"}
        for cell in _FILLED_CELL.finditer(xml):
            letters.add(cell[1])
            rows.add(cell[2])
        last = max(letters, key=lambda column: (len(column), column.upper()))[:9].upper()
        columns = sum((code - ord("@")) * 26**place for place, code in enumerate(last[::-1]))
        if columns * max(map(int, rows)) > MAX_SHEET_CELLS:
            raise InputError(
                f"{archive.name} has a sheet of more than {MAX_SHEET_CELLS:,} cells, reaching to "
                f"column {last.decode()}; delete any stray cell, or save it as CSV"
            )


def _choose(book: fastexcel.ExcelReader, name: str) -> str:
    sheets = [book.load_sheet(sheet, header_row=None, n_rows=2) for sheet in book.sheet_names]
    filled = [sheet for sheet in sheets if sheet.visible == "visible" and sheet.height]
    tables = [sheet for sheet in filled if sheet.height > 1 and sheet.width > 1] or filled
    if not tables:
        raise InputError(f"{name} is empty")
    if len(tables) > 1:
        first, *others = (table.name for table in tables)
        message = f"{name}: reading the sheet {first!r}, not {listing(others)}"
        warnings.warn(f"{message}; choose one as {name}#{others[0]}", stacklevel=2)
    return tables[0].name


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    text, exact = (
        book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()
        for kind in ("string", "float")
    )
    # As text, numbers come rounded to nine decimals.
    return pl.DataFrame(
        value.cast(pl.String).zip_with(
            (cell.cast(pl.Float64, strict=False) != value).fill_null(False) & value.is_finite(),
            cell,
        )
        for cell, value in zip(text, exact, strict=True)
    )
