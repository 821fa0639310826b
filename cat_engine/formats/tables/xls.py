"""An .xls workbook, of Excel 97 to 2003, through xlrd."""

import io
import struct
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any, BinaryIO

import polars as pl
import xlrd

from cat_engine.errors import InputError
from cat_engine.formats.tables.cells import Cell, Drawing, Font, Place, address
from cat_engine.formats.tables.number_formats import BUILT_IN
from cat_engine.formats.tables.spellings import BLANKS

# Records of a sheet, and the kinds of object that are no picture: [MS-XLS] 2.3 and 2.5.143.
_BEGIN, _END, _DRAWING, _CONTINUE, _OBJECT = 0x0809, 0x000A, 0x00EC, 0x003C, 0x005D
_ANCHOR = b"\x00\x00\x10\xf0\x12\x00\x00\x00"
_DROPDOWN, _NOTE = 0x14, 0x19
_NUMBERS = (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE)


class Xls:
    """A `Book`."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        stream.seek(0)
        self.name, content = name, stream.read()
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise InputError(f"{name} has a password; save it without one")
        self._book = xlrd.open_workbook(
            file_contents=content, formatting_info=True, on_demand=True, logfile=io.StringIO()
        )

    @property
    def sheets(self) -> list[str]:
        return list(self._book.sheet_names())

    def extent(self, sheet: str) -> tuple[int, int]:
        found = self._book.sheet_by_name(sheet)
        places = [] if found.visibility else [place for place, _ in self._filled(sheet)]
        return len({row for row, _ in places}), len({column for _, column in places})

    def values(self, sheet: str) -> pl.DataFrame:
        cells = {place: self._stored(place, cell) for place, cell in self._filled(sheet)}
        rows = range(1, max((row for row, _ in cells), default=0) + 1)
        columns = range(self.first_column(sheet), max((c for _, c in cells), default=0) + 1)
        return pl.DataFrame(
            [pl.Series(str(c), [cells.get((row, c)) for row in rows], pl.String) for c in columns]
        )

    def first_column(self, sheet: str) -> int:
        return min((column for (_, column), _ in self._filled(sheet)), default=1)

    def cells(self, sheet: str, columns: Collection[int]) -> Iterator[tuple[Place, Cell]]:
        changes = self._book.sheet_by_name(sheet).rich_text_runlist_map
        for (row, column), cell in self._filled(sheet):
            if column not in columns or cell.ctype == xlrd.XL_CELL_ERROR:
                continue
            value, style = cell.value, self._book.xf_list[cell.xf_index]
            if cell.ctype == xlrd.XL_CELL_BOOLEAN:
                value = [("TRUE" if value else "FALSE", None)]
            elif cell.ctype not in _NUMBERS:
                fonts = [
                    (at, self._font(font)) for at, font in changes.get((row - 1, column - 1), ())
                ]
                runs = pairwise([(0, None), *fonts, (None, None)])
                value = [(value[start:end], font) for (start, font), (end, _) in runs]
            number = style.format_key
            code = BUILT_IN.get(number) or self._book.format_map[number].format_str
            font, from_1904 = self._font(style.font_index), bool(self._book.datemode)
            yield (row, column), Cell(value, font, code or f"[built-in {number}]", from_1904)

    def merged(self, sheet: str) -> list[tuple[Place, Place]]:
        ranges = self._book.sheet_by_name(sheet).merged_cells
        return [((top + 1, left + 1), (bottom, right)) for top, bottom, left, right in ranges]

    def pictures(self, sheet: str) -> list[Drawing]:
        """xlrd skips drawings. An object's record follows the drawing record that places it."""
        found, corners = [], ((0, 0), (0, 0))
        for kind, data in self._records(sheet):
            if kind in (_DRAWING, _CONTINUE) and _ANCHOR in data:
                left, top, right, bottom = struct.unpack_from(
                    "<2xH2xH2xH2xH", data, data.rindex(_ANCHOR) + len(_ANCHOR)
                )
                corners = (top + 1, left + 1), (bottom + 1, right + 1)
            elif kind == _OBJECT and data[4] not in (_DROPDOWN, _NOTE):
                found.append(Drawing.over(corners[0], corners[1][0]))
        return found

    def _records(self, sheet: str) -> Iterator[tuple[int, bytes]]:
        """Without those of the charts, which are nested among the sheet's."""
        at, depth = self._book._sh_abs_posn[self.sheets.index(sheet)], 0
        while True:
            kind, size = struct.unpack_from("<HH", self._book.mem, at)
            depth += (kind == _BEGIN) - (kind == _END)
            if depth < 1:
                return
            if depth == 1:
                yield kind, self._book.mem[at + 4 : at + 4 + size]
            at += 4 + size

    def _filled(self, sheet: str) -> Iterator[tuple[Place, Any]]:
        for row, cells in enumerate(self._book.sheet_by_name(sheet).get_rows(), 1):
            yield from (((row, n), cell) for n, cell in enumerate(cells, 1) if cell.value != "")

    def _stored(self, place: Place, cell: Any) -> str | None:
        """As fastexcel gives the same cell of an .xlsx."""
        if cell.ctype == xlrd.XL_CELL_ERROR:
            if (error := xlrd.error_text_from_code[cell.value]) in BLANKS:
                return None
            raise InputError(
                f"{self.name}, cell {address(place)}: the formula gives the error {error}"
            )
        if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < 2_900_000:
            return str(xlrd.xldate_as_datetime(cell.value, self._book.datemode))
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return "true" if cell.value else "false"
        return str(cell.value).removesuffix(".0" if cell.ctype in _NUMBERS else "")

    def _font(self, index: int) -> Font:
        font = self._book.font_list[index]
        script = {1: "superscript", 2: "subscript"}.get(font.escapement, "")
        bold, italic, underline = font.weight > 500, bool(font.italic), bool(font.underline_type)
        return Font(script, bold, italic, underline, bool(font.struck_out), font.name)
