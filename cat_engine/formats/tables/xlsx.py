"""An .xlsx workbook. fastexcel reads its values, and knows nothing of how they are shown."""

import io
import posixpath
import re
from collections.abc import Collection, Iterator
from functools import partial
from string import digits
from typing import BinaryIO

import fastexcel
import polars as pl
from lxml import etree

from cat_engine.errors import InputError
from cat_engine.formats.files import Archive
from cat_engine.formats.tables.cells import Cell, Drawing, Font, Place, Runs, changes_text
from cat_engine.formats.tables.number_formats import BUILT_IN
from cat_engine.formats.tables.xlsx_parts import (
    Element,
    SheetXml,
    column_number,
    in_pieces,
    parsed,
    place_of,
)
from cat_engine.formats.tables.xlsx_pictures import drawings, relation

_WORKBOOK = "xl/workbook.xml"
_ESCAPE = re.compile(r"_x(00[0-7][0-9A-F])_")
"""How a control character is stored."""


class Xlsx:
    """A `Book`."""

    def __init__(self, stream: BinaryIO, name: str) -> None:
        stream.seek(0)
        content = stream.read()
        self.name, self._archive = name, Archive(io.BytesIO(content), name)
        self._members = {
            member.lower().replace("\\", "/"): member for member in self._archive.sizes
        }
        if _WORKBOOK not in self._members:
            kinds = {"content.xml": "an OpenDocument file", "xl/workbook.bin": "an .xlsb workbook"}
            kinds |= {"word/document.xml": "a Word document"}
            what = next((kinds[m] for m in kinds if m in self._members), "a zip file")
            raise InputError(f"{name} is {what}; save its table as CSV or .xlsx")
        self._lengths: list[int] = []
        self._marked_up: set[int] = set()
        """The shared texts that show as more than their characters."""
        self._scans: dict[str, SheetXml] = {}
        for n, text in enumerate(self._shared_texts()):
            plain = text[0].text or "" if len(text) == 1 and not len(text[0]) else None
            if plain is None or "_x" in plain or "\r" in plain:
                self._marked_up.add(n)
            self._lengths.append(len("".join(text.itertext()) if plain is None else plain))
        self._workbook, targets = self.xml(_WORKBOOK), self.related(_WORKBOOK)
        self._parts = {
            sheet.get("name"): targets.get(relation(sheet), "")
            for sheet in self._workbook.iter("{*}sheet")
        }
        self._book = fastexcel.read_excel(content)
        self._first_columns: dict[str, int] = {}

    @property
    def sheets(self) -> list[str]:
        return list(self._parts)

    def extent(self, sheet: str) -> tuple[int, int]:
        if "chartsheets/" in self._parts[sheet]:
            return 0, 0
        self._scan(sheet)
        head = self._book.load_sheet(sheet, header_row=None, n_rows=2, dtypes="string")
        return (head.height, head.width) if head.visible == "visible" else (0, 0)

    def values(self, sheet: str) -> pl.DataFrame:
        if error := self._scan(sheet).error:
            raise error
        load = partial(self._book.load_sheet, sheet, header_row=None, skip_rows=0)
        loaded = load(dtypes="string")
        first, text = loaded.selected_columns[:1], loaded.to_polars()
        self._first_columns[sheet] = first[0].absolute_index + 1 if first else 1
        if not self._scan(sheet).long_numbers:
            return text
        exact = load(dtypes="float").to_polars()  # As text, numbers come rounded to nine decimals.
        return pl.DataFrame(
            value.cast(pl.String).zip_with(
                (cell.cast(pl.Float64, strict=False) != value).fill_null(False) & value.is_finite(),
                cell,
            )
            for cell, value in zip(text, exact, strict=True)
        )

    def first_column(self, sheet: str) -> int:
        return self._first_columns[sheet]

    def cells(self, sheet: str, columns: Collection[int]) -> Iterator[tuple[Place, Cell]]:
        from_1904 = any(_on(e, "date1904", "0") for e in self._workbook.iter("{*}workbookPr"))
        styles = self._styles()
        styled = {str(n) for n, style in styles.items() if changes_text(*style)}
        shared: list[Runs] = []
        scan = self._scan(sheet)
        every = "0" in styled or self._marked_up or scan.escapes
        for data in scan.pieces():
            for cell in data.iter("{*}c") if every else _unusual(data, styled):
                if column_number(cell.get("r", "").rstrip(digits)) not in columns or not len(cell):
                    continue
                if cell.get("s", "0") not in styled and self._shows_as_stored(cell):
                    continue
                if cell.get("t") == "s" and not shared:
                    shared = list(map(_runs, self._shared_texts()))
                if (value := _value(cell, shared)) is not None:
                    style = styles.get(int(cell.get("s", 0)), (Font(), "General"))
                    yield place_of(cell.get("r")), Cell(value, *style, from_1904)

    def merged(self, sheet: str) -> list[tuple[Place, Place]]:
        ranges = (e.get("ref", "").split(":") for e in self._scan(sheet).root.iter("{*}mergeCell"))
        return [(place_of(corners[0]), place_of(corners[-1])) for corners in ranges]

    def pictures(self, sheet: str) -> list[Drawing]:
        return drawings(self, self._parts[sheet], self._scan(sheet))

    def file(self, part: str) -> bytes:
        return self._archive.read(self._members[part]) if part in self._members else b""

    def _shows_as_stored(self, cell: Element) -> bool:
        """Plain text and whole numbers do, unless their style changes them."""
        kind, stored = cell.get("t", "n"), cell[-1].text or ""
        if kind == "s":
            return not self._marked_up or int(stored or -1) not in self._marked_up
        if kind == "inlineStr" and len(cell[-1]) == 1 and not len(text := cell[-1][0]):
            return not re.search("_x|\r", text.text or "")
        return kind == "n" and stored.isdigit() and len(stored) < 15

    def _shared_texts(self) -> Iterator[Element]:
        for part in (part for part in self._members if part.endswith("sharedstrings.xml")):
            for piece in in_pieces(self._archive.read(self._members[part]), "sst", "si"):
                yield from piece.iter("{*}si")

    def _scan(self, sheet: str) -> SheetXml:
        if sheet not in self._scans:
            if len(self._scans) > 2:  # Each holds its XML, and it is mostly the first that is read.
                self._scans.popitem()
            xml = self._archive.read(self._members[self._parts[sheet]])
            self._scans[sheet] = SheetXml(self.name, xml, self._lengths)
        return self._scans[sheet]

    def _styles(self) -> dict[int, tuple[Font, str]]:
        root = self.xml("xl/styles.xml")
        fonts = dict(enumerate(map(_font, root.iterfind("{*}fonts//{*}font"))))
        own = root.iterfind("{*}numFmts/{*}numFmt")
        codes = BUILT_IN | {int(e.get("numFmtId")): e.get("formatCode", "") for e in own}
        styles = {}
        for place, style in enumerate(root.iterfind("{*}cellXfs//{*}xf")):
            font, number = (int(style.get(key, 0)) for key in ("fontId", "numFmtId"))
            styles[place] = fonts.get(font, Font()), codes.get(number, f"[built-in {number}]")
        return styles

    def related(self, part: str) -> dict[str, str]:
        """The parts that a part refers to, by the id of the reference."""
        folder, file = posixpath.split(part)
        links = self.xml(f"{folder}/_rels/{file}.rels").iter("{*}Relationship")
        paths = {e.get("Id"): posixpath.join("/", folder, e.get("Target", "")) for e in links}
        return {name: posixpath.normpath(path)[1:].lower() for name, path in paths.items()}

    def xml(self, part: str) -> Element:
        if part not in self._members:
            return etree.Element("absent")
        return parsed(self._archive.read(self._members[part]))


def _unusual(data: Element, styled: Collection[str]) -> list[Element]:
    """The cells that are not plain text in a plain style. Python would take far longer to find
    them, and each test costs XPath as much again, so only those that can hold are made."""
    tests = ["not(@t = 'inlineStr' or @t = 's')"]
    tests += ["@s and contains($styles, concat(' ', @s, ' '))"] * bool(styled)
    tests += ["*/*/*"] * (next(data.iter("{*}r"), None) is not None)  # Runs in their own fonts.
    return list(data.xpath(f"*/*[{' or '.join(tests)}]", styles=f" {' '.join(styled)} "))


def _value(cell: Element, shared: list[Runs]) -> float | Runs | None:
    kind = cell.get("t", "n")
    if kind == "inlineStr":
        return [run for text in cell.iterchildren("{*}is") for run in _runs(text)]
    if not (stored := next((v.text for v in cell.iterchildren("{*}v")), "")) or kind == "e":
        return None
    if kind == "n":
        return float(stored)
    if kind == "s":
        return shared[int(stored)]
    return [({"0": "FALSE", "1": "TRUE"}.get(stored, stored) if kind == "b" else stored, None)]


def _runs(text: Element) -> Runs:
    runs = []
    for run in text.iterchildren("{*}t", "{*}r"):
        words = run.findtext("{*}t", "") if len(run) else run.text or ""
        font = next(map(_font, run.iterchildren("{*}rPr")), None)
        runs.append(
            (_ESCAPE.sub(lambda code: chr(int(code[1], 16)), words).replace("\r", ""), font)
        )
    return runs


def _font(element: Element) -> Font:
    parts = {part.tag.rpartition("}")[2]: part for part in element}
    values = {name: part.get("val", "") for name, part in parts.items()}
    bold, italic, underline, strike = (
        name in parts and _on(parts[name], "val", "1") for name in ("b", "i", "u", "strike")
    )
    script = values.get("vertAlign", "").replace("baseline", "")
    return Font(
        script, bold, italic, underline, strike, values.get("name") or values.get("rFont", "")
    )


def _on(element: Element, attribute: str, default: str) -> bool:
    return element.get(attribute, default) not in ("0", "false", "none")
