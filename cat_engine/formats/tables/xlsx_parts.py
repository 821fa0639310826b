"""The XML of an .xlsx workbook, in bounded memory, and what fastexcel must not be given.

fastexcel takes a formula's error, such as #REF!, for a blank. It also holds a sheet as a full
rectangle of cells, with a copy of a shared text for each cell that uses it, and cannot be told to
stop. So a sheet's XML is scanned first.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from string import ascii_letters, digits
from typing import Any

import polars as pl
from lxml import etree

from cat_engine.errors import InputError
from cat_engine.formats.files import MAX_UNPACKED_BYTES
from cat_engine.formats.tables.cells import Place, address
from cat_engine.formats.tables.spellings import BLANKS

Element = Any

MAX_SHEET_CELLS = 50_000_000
PIECE_BYTES = 2**23
_LAST_COLUMN = 16_384
_FRACTIONS = [re.compile(mark + rb"\d+\s*<") for mark in (rb"\.\d{9}", b"E-", b"e-")]
"""How a number of over nine decimals ends. Searching for each is faster than for any."""


def parsed(xml: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    if (root := etree.fromstring(xml, parser)).getroottree().docinfo.doctype:
        raise ValueError("it declares a document type")
    return root


def in_pieces(xml: bytes, outer: str, inner: str) -> Iterator[Element]:
    """A long list, `outer`, of `inner` elements, as documents that each have some of them.

    A tree takes about ten times the memory of its text.
    """
    if not (opening := re.search(f"<(\\w+:|){outer}\\b[^<>]*>".encode(), xml)):
        yield parsed(xml)
        return
    closing, end = (b"</%s%s>" % (opening[1], tag.encode()) for tag in (outer, inner))
    head, start, stop = xml[: opening.end()], opening.end(), xml.rfind(closing)
    while (cut := xml.find(end, start + PIECE_BYTES, stop)) > 0:
        yield parsed(head + xml[start : cut + len(end)] + xml[stop:])
        start = cut + len(end)
    yield parsed(head + xml[start:])


@lru_cache(maxsize=_LAST_COLUMN)
def column_number(letters: str) -> int:
    return sum((ord(c) - ord("@")) * 26**n for n, c in enumerate(letters.upper()[:9][::-1]))


def place_of(cell: str) -> Place:
    """AB2 is (2, 28)."""
    letters = cell.rstrip(digits)
    return int(cell[len(letters) :] or 0), column_number(letters)


class SheetXml:
    """A sheet that is within the limits. Its `sheetData` holds rows, a row holds cells, and a
    filled cell holds a value, `v`, a formula, `f`, or a text of its own, `is`."""

    def __init__(self, name: str, xml: bytes, shared_lengths: Sequence[int]) -> None:
        self.name, self._xml = name, xml
        self._whole = list(self._pieces()) if len(xml) <= PIECE_BYTES else []
        wide = b"\0" in xml[:4]  # UTF-16, in which these searches would find nothing.
        self.long_numbers = wide or any(mark.search(xml) for mark in _FRACTIONS)
        """Whether a number may have more than nine decimals."""
        self.escapes = wide or any(mark in xml for mark in (b"_x", b"&#"))
        """Whether a text may hold a control character."""
        self.error: InputError | None = None
        """For a formula that gives an error, or has no result."""
        self.pictures: dict[Place, int] = {}
        """The cells that hold a picture, each with its number among the workbook's, or else 0."""
        rows = columns = text = 0
        for data in self.pieces():
            self.root: Element = data.getparent()
            """For what stands outside its rows."""
            filled = _found(data, "*/*[*]/@r")
            letters = filled.str.strip_chars_end(digits).unique()
            numbers = filled.str.strip_chars_start(ascii_letters).cast(pl.Int64).to_numpy()
            rows, columns = numbers.max(initial=rows), max([columns, *map(column_number, letters)])
            # Only very long texts can pass the limit, since each use of one takes 20 bytes.
            if len(xml) // 20 * max(shared_lengths, default=0) > MAX_UNPACKED_BYTES:
                uses = _found(data, "*/*[@t='s']/*[last()]/text()")
                text += sum(shared_lengths[int(number)] for number in uses)
            self._note_formulas(data)
        if columns > _LAST_COLUMN:  # fastexcel's time grows with the square of the columns.
            raise InputError(f"{name} is damaged: it has a cell beyond Excel's last column")
        if rows * columns > MAX_SHEET_CELLS:
            raise InputError(
                f"{name} has a sheet of {rows:,} rows by {columns:,} columns, past the "
                f"limit of {MAX_SHEET_CELLS:,} cells; delete any stray cell, or save it as CSV"
            )
        if text > MAX_UNPACKED_BYTES:
            raise InputError(f"{name} has more than {MAX_UNPACKED_BYTES >> 20:,} MB of text")

    def pieces(self) -> Iterator[Element]:
        """Its `sheetData` a piece at a time, in which every cell has its address, `r`."""
        return iter(self._whole or self._pieces())

    def _pieces(self) -> Iterator[Element]:
        row = 0
        for root in in_pieces(self._xml, "sheetData", "row"):
            if (data := root.find("{*}sheetData")) is None:
                data = etree.SubElement(root, "sheetData")
            lacking = sum(map(len, data)) > data.xpath("count(*/*/@r)")
            for line in data:
                row, column = int(line.get("r", row + 1)), 0
                for cell in line if lacking else ():
                    column = place_of(cell.get("r", ""))[1] or column + 1
                    cell.set("r", cell.get("r") or address((row, column)))
            yield data

    def _note_formulas(self, data: Element) -> None:
        faults = []
        for cell in data.xpath("*/*[@t='e']") if b"#" in self._xml else ():
            if "vm" in cell.attrib:  # Older programs see #VALUE! for a picture.
                self.pictures[place_of(cell.get("r"))] = int(cell.get("vm"))
            elif (error := cell.findtext("{*}v", "")) not in BLANKS:
                faults.append((cell, f"gives the error {error[:12]}"))
        for formula in data.iter("{*}f"):
            cell = formula.getparent()
            if re.search(r"\b(DISPIMG|IMAGE)\(", formula.text or ""):
                self.pictures[place_of(cell.get("r", ""))] = 0
            # A script may save it so, which would pass for a blank.
            elif cell.get("t", "n") == "n" and not cell.findtext("{*}v"):
                advice = "open the workbook in a spreadsheet program and save it"
                faults.append((cell, f"was saved without its result; {advice}"))
        if faults and not self.error:
            cell, fault = faults[0]
            self.error = InputError(f"{self.name}, cell {cell.get('r')}: the formula {fault}")


def _found(data: Element, path: str) -> pl.Series:
    return pl.Series(data.xpath(path, smart_strings=False), dtype=pl.String)
