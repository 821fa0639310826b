"""The files of an .xlsx workbook, and their XML in bounded memory."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import cached_property, lru_cache
from string import digits
from typing import Any

from lxml import etree

from cat_engine.errors import InputError
from cat_engine.formats.files import MAX_UNPACKED_BYTES, Archive
from cat_engine.formats.tables.cells import MAX_SHEET_CELLS, Place, address

Element = Any

WORKBOOK = "xl/workbook.xml"
PIECE_BYTES = 2**20
_DIMENSION = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d{1,9})"')
_FILLED = re.compile(rb' r="([A-Z]+)(\d{1,9})"[^<>]*(?<!/)>')
_OTHER_FORMATS = {
    "content.xml": "an OpenDocument file",
    "xl/workbook.bin": "an .xlsb workbook",
    "word/document.xml": "a Word document",
}


class Parts:
    """The files of a workbook that is within the limits, by their names in lower case."""

    def __init__(self, content: bytes, name: str) -> None:
        self._archive = Archive(io.BytesIO(content), name)
        self._members = {m.lower().replace("\\", "/"): m for m in self._archive.sizes}
        if WORKBOOK not in self._members:
            what = next((w for m, w in _OTHER_FORMATS.items() if m in self._members), "a zip file")
            raise InputError(f"{name} is {what}; save its table as CSV or .xlsx")
        targets, sheets = self.related(WORKBOOK), self.xml(WORKBOOK).iter("{*}sheet")
        self.sheets = {sheet.get("name"): targets.get(relation(sheet), "") for sheet in sheets}
        """The file of each sheet."""
        shared = (part for part in self._members if part.endswith("sharedstrings.xml"))
        self.shared_texts = self.file(next(shared, ""))
        if self._has_too_much_text():
            raise InputError(f"{name} has more than {MAX_UNPACKED_BYTES >> 20:,} MB of text")

    def file(self, part: str) -> bytes:
        return self._archive.read(self._members[part]) if part in self._members else b""

    def repacked(self) -> io.BytesIO:
        """A new zip file of all but its pictures. Calamine refuses the zip files of some .NET
        programs, whose two records of a file's time differ."""
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for part, member in self._members.items():
                if "/media/" not in part:
                    archive.writestr(member, self.file(part))
        packed.seek(0)
        return packed

    def xml(self, part: str) -> Element:
        return parsed(self.file(part) or b"<absent/>")

    def related(self, part: str) -> dict[str, str]:
        """The parts that a part refers to, by the id of the reference."""
        folder, file = posixpath.split(part)
        links = self.xml(f"{folder}/_rels/{file}.rels").iter("{*}Relationship")
        paths = {e.get("Id"): posixpath.join("/", folder, e.get("Target", "")) for e in links}
        return {name: posixpath.normpath(path)[1:].lower() for name, path in paths.items()}

    def shared(self) -> Iterator[Element]:
        """Each of the texts that cells refer to by number."""
        for piece in in_pieces(self.shared_texts or b"<absent/>", "sst", "si"):
            yield from piece.iter("{*}si")

    def _has_too_much_text(self) -> bool:
        """Calamine copies a shared text for each cell that uses it, and cannot be told to stop."""
        longest = max(map(len, re.split(rb"</(?:\w+:)?si>", self.shared_texts)))
        # Only very long texts can pass the limit, since each use of one takes 20 bytes.
        if sum(self._archive.sizes.values()) // 20 * longest <= MAX_UNPACKED_BYTES:
            return False
        lengths = [len("".join(text.itertext())) for text in self.shared()]
        sheets = (SheetXml(self.file(part)) for part in set(self.sheets.values()) if part)
        pieces = (data for sheet in sheets for data in sheet.pieces())
        uses = (n for data in pieces for n in data.xpath("*/*[@t='s']/*[last()]/text()"))
        return sum(lengths[int(n)] for n in uses) > MAX_UNPACKED_BYTES


class SheetXml:
    """Its `sheetData` holds rows, a row holds cells, and a filled cell holds a value, `v`, a
    formula, `f`, or a text of its own, `is`."""

    def __init__(self, xml: bytes) -> None:
        self.xml = xml

    @cached_property
    def root(self) -> Element:
        """The sheet without its rows."""
        head, _, tail = _split(self.xml, "sheetData")
        return parsed(head + tail)

    def reach(self) -> Place:
        """The size that it states, if that is within the limit. Since that counts cells that are
        only formatted, it is otherwise the last row and column with a value."""
        if stated := _DIMENSION.search(self.xml, 0, PIECE_BYTES):
            rows, columns = int(stated[2]), _column_number(stated[1].decode())
            if rows * columns <= MAX_SHEET_CELLS:
                return rows, columns
        letters, last = set[bytes](), b"0"
        for cell in _FILLED.finditer(self.xml):
            letters.add(cell[1])
            last = cell[2]
        return int(last), max((_column_number(name.decode()) for name in letters), default=0)

    def pieces(self) -> Iterator[Element]:
        """Its `sheetData` a piece at a time, in which every cell has its address, `r`."""
        row = 0
        for root in in_pieces(self.xml, "sheetData", "row"):
            for data in root.iterchildren("{*}sheetData"):
                lacking = sum(map(len, data)) > data.xpath("count(*/*/@r)")
                for line in data:
                    row, column = int(line.get("r", row + 1)), 0
                    for cell in line if lacking else ():
                        column = place_of(cell)[1] or column + 1
                        cell.set("r", cell.get("r") or address((row, column)))
                yield data


def parsed(xml: bytes) -> Element:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    if (root := etree.fromstring(xml, parser)).getroottree().docinfo.doctype:
        raise ValueError("it declares a document type")
    return root


def in_pieces(xml: bytes, outer: str, inner: str) -> Iterator[Element]:
    """A long list, `outer`, of `inner` elements, as documents that each have some of them.

    A tree takes about ten times the memory of its text.
    """
    head, body, tail = _split(xml, outer)
    end, start = re.compile(f"</(\\w+:)?{inner}>".encode()), 0
    while cut := end.search(body, start + PIECE_BYTES):
        yield parsed(head + body[start : cut.end()] + tail)
        start = cut.end()
    yield parsed(head + body[start:] + tail)


def _split(xml: bytes, outer: str) -> tuple[bytes, memoryview, bytes]:
    """What stands before an element's content, that content, and what follows it."""
    start = stop = len(xml)
    if opening := re.search(f"<(\\w+:|){outer}\\b[^<>]*(?<!/)>".encode(), xml):
        start, stop = opening.end(), xml.rindex(b"</%s%s" % (opening[1], outer.encode()))
    return xml[:start], memoryview(xml)[start:stop], xml[stop:]


def relation(element: Element, name: str = "id") -> str:
    return next((value for key, value in element.items() if key.endswith("}" + name)), "")


def place_of(cell: Element) -> Place:
    """AB2 is (2, 28)."""
    letters = (name := cell.get("r", "")).rstrip(digits)
    return int(name[len(letters) :] or 0), _column_number(letters)


@lru_cache(maxsize=2**14)
def _column_number(letters: str) -> int:
    return sum((ord(c) - ord("@")) * 26**n for n, c in enumerate(letters.upper()[:9][::-1]))
