"""How a sheet of an .xls workbook, of Excel 97 to 2003, looks. xlrd reads its formatting."""

import io
import struct
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import xlrd

from cat_engine.formats.tables.cells import Cell, Drawing, Font, Place
from cat_engine.formats.tables.number_formats import BUILT_IN

# Records of a sheet, and the kinds of object that are no picture: [MS-XLS] 2.3 and 2.5.143.
_BEGIN, _END, _DRAWING, _CONTINUE, _OBJECT = 0x0809, 0x000A, 0x00EC, 0x003C, 0x005D
_ANCHOR = b"\x00\x00\x10\xf0\x12\x00\x00\x00"
_DROPDOWN, _NOTE = 0x14, 0x19
_NUMBERS = (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE)


class XlsLooks:
    """A sheet's `Looks`."""

    def __init__(self, content: bytes, sheet: str) -> None:
        self._content, self._sheet = content, sheet

    @cached_property
    def _book(self) -> Any:
        return xlrd.open_workbook(
            file_contents=self._content, formatting_info=True, on_demand=True, logfile=io.StringIO()
        )

    def reach(self) -> Place:
        """In this format a sheet has at most 65,536 rows by 256 columns."""
        return 0, 0

    def check(self, errors: dict[Place, str]) -> None:
        """In this format every formula has its result, and none stands for a picture."""

    def cells(self, columns: Collection[int]) -> Iterator[tuple[Place, Cell]]:
        book, sheet = self._book, self._book.sheet_by_name(self._sheet)
        for row, column in product(range(sheet.nrows), (c - 1 for c in columns)):
            cell = sheet.cell(row, column)
            if cell.ctype not in (xlrd.XL_CELL_TEXT, *_NUMBERS):
                continue
            value, style = cell.value, book.xf_list[cell.xf_index]
            if cell.ctype == xlrd.XL_CELL_TEXT:
                changes = sheet.rich_text_runlist_map.get((row, column), ())
                fonts = [(at, self._font(font)) for at, font in changes]
                runs = pairwise([(0, None), *fonts, (None, None)])
                value = [(value[start:end], font) for (start, font), (end, _) in runs]
            number, font = style.format_key, self._font(style.font_index)
            code = BUILT_IN.get(number) or book.format_map[number].format_str
            shown = Cell(value, font, code or f"[built-in {number}]", bool(book.datemode))
            yield (row + 1, column + 1), shown

    def pictures(self) -> list[Drawing]:
        """xlrd skips drawings. An object's record follows the drawing record that places it."""
        found, corners = [], ((0, 0), (0, 0))
        for kind, data in self._records():
            if kind in (_DRAWING, _CONTINUE) and _ANCHOR in data:
                left, top, right, bottom = struct.unpack_from(
                    "<2xH2xH2xH2xH", data, data.rindex(_ANCHOR) + len(_ANCHOR)
                )
                corners = (top + 1, left + 1), (bottom + 1, right + 1)
            elif kind == _OBJECT and data[4] not in (_DROPDOWN, _NOTE):
                found.append(Drawing.over(corners[0], corners[1][0]))
        return found

    def _records(self) -> Iterator[tuple[int, bytes]]:
        """Without those of the charts, which are nested among the sheet's."""
        at, depth = self._book._sh_abs_posn[self._book.sheet_names().index(self._sheet)], 0
        while True:
            kind, size = struct.unpack_from("<HH", self._book.mem, at)
            depth += (kind == _BEGIN) - (kind == _END)
            if depth < 1:
                return
            if depth == 1:
                yield kind, self._book.mem[at + 4 : at + 4 + size]
            at += 4 + size

    def _font(self, index: int) -> Font:
        font = self._book.font_list[index]
        script = {1: "superscript", 2: "subscript"}.get(font.escapement, "")
        bold, italic, underline = font.weight > 500, bool(font.italic), bool(font.underline_type)
        return Font(script, bold, italic, underline, bool(font.struck_out), font.name)
