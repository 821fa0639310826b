"""How a sheet of an .xlsx workbook looks. Its XML is parsed only if it has something to tell."""

import re
from collections.abc import Collection, Iterator

from cat_engine.formats.tables.cells import Cell, Drawing, Font, Place, Runs, changes_text
from cat_engine.formats.tables.number_formats import BUILT_IN
from cat_engine.formats.tables.xlsx_parts import WORKBOOK, Element, Parts, SheetXml, place_of
from cat_engine.formats.tables.xlsx_pictures import floating, in_cells

_ESCAPE = re.compile(r"_x(00[0-7][0-9A-F])_")
"""How a control character is stored."""
_RUN_FONT = b"rPr"
_NO_RESULT = "was saved without its result; open the workbook in a spreadsheet program and save it"


class XlsxLooks:
    """A sheet's `Looks`."""

    def __init__(self, parts: Parts, sheet: str) -> None:
        self._parts, self._part = parts, parts.sheets[sheet]
        self._sheet = SheetXml(parts.file(self._part))
        self._pictures: dict[Place, int] = {}
        """The cells that hold a picture, each with its number among the workbook's, or else 0."""

    def reach(self) -> Place:
        return self._sheet.reach()

    def check(self, errors: dict[Place, str]) -> None:
        for data in self._sheet.pieces() if errors or b"f>" in self._sheet.xml else ():
            for cell in data.xpath("*/*[@t='e' and @vm]"):  # Calamine sees #VALUE! for a picture.
                self._pictures[place_of(cell)] = int(cell.get("vm"))
            for formula in data.iter("{*}f"):
                cell = formula.getparent()
                if re.search(r"\b(DISPIMG|IMAGE)\(", formula.text or ""):
                    self._pictures[place_of(cell)] = 0
                # A script may save it so, which would pass for a blank.
                elif cell.get("t", "n") == "n" and not cell.findtext("{*}v"):
                    errors[place_of(cell)] = _NO_RESULT
        for place in self._pictures:
            errors.pop(place, None)

    def cells(self, columns: Collection[int]) -> Iterator[tuple[Place, Cell]]:
        parts, styles = self._parts, self._styles()
        styled = {name for name, style in styles.items() if changes_text(*style)}
        has_runs = _RUN_FONT in parts.shared_texts or _RUN_FONT in self._sheet.xml
        if not (styled or has_runs):
            return
        settings = parts.xml(WORKBOOK).iter("{*}workbookPr")
        from_1904 = any(_on(setting, "date1904", "0") for setting in settings)
        shared = list(map(_runs, parts.shared()))
        for data in self._sheet.pieces():
            for cell in data.iter("{*}c"):
                style = cell.get("s", "0")
                if (has_runs or style in styled) and (place := place_of(cell))[1] in columns:
                    value = _value(cell, shared)
                    rich = isinstance(value, list) and any(font for _, font in value)
                    if value is not None and (rich or style in styled):
                        yield place, Cell(value, *styles.get(style, (Font(), "General")), from_1904)

    def pictures(self) -> list[Drawing]:
        return [
            *in_cells(self._parts, self._pictures),
            *floating(self._parts, self._part, self._sheet),
        ]

    def _styles(self) -> dict[str, tuple[Font, str]]:
        """The font and number format of each style, by its number as a cell gives it."""
        root = self._parts.xml("xl/styles.xml")
        fonts = dict(enumerate(map(_font, root.iterfind("{*}fonts//{*}font"))))
        own = root.iterfind("{*}numFmts/{*}numFmt")
        codes = BUILT_IN | {int(e.get("numFmtId")): e.get("formatCode", "") for e in own}
        styles = {}
        for place, style in enumerate(root.iterfind("{*}cellXfs//{*}xf")):
            font, number = (int(style.get(key, 0)) for key in ("fontId", "numFmtId"))
            styles[str(place)] = fonts.get(font, Font()), codes.get(number, f"[built-in {number}]")
        return styles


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
        runs.append((_ESCAPE.sub(lambda code: chr(int(code[1], 16)), words), font))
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
