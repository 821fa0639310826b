"""The pictures of a sheet: those that float over its cells, and those placed in one."""

from collections.abc import Iterator
from functools import cache, partial

from cat_engine.formats.tables.cells import Drawing, Place
from cat_engine.formats.tables.xlsx_parts import Element, Parts, SheetXml, relation

_UNITS = 12_700
"""Of a drawing's lengths, in a point."""
_MOST_ROWS = 1000


def floating(book: Parts, part: str, sheet: SheetXml) -> Iterator[Drawing]:
    parts = [p for p in book.related(part).values() if p.endswith(".xml") and "drawing" in p]
    read, heights = cache(book.file), _heights(sheet) if parts else {}
    for root, files in [(sheet.root, {}), *((book.xml(p), book.related(p)) for p in parts)]:
        yield from (Drawing.over((0, 0), 0) for _ in root.iter("{*}absoluteAnchor"))
        for anchor in root.iter("{*}oneCellAnchor", "{*}twoCellAnchor", "{*}anchor"):
            if anchor.find("{*}from") is None:
                continue
            drawing, picture = _placed(anchor, heights), anchor.find("{*}pic")
            if picture is not None and (file := files.get(_shown_as_it_is(picture))):
                alt = next((e.get("descr", "") for e in picture.iter("{*}cNvPr")), "")
                drawing = drawing._replace(content=partial(read, file), alt=alt)
            yield drawing


def _shown_as_it_is(picture: Element) -> str:
    """The reference to its file. What was cropped away may be the answer, so then there is none."""
    cropped = any(v != "0" for e in picture.iter("{*}srcRect") for v in e.attrib.values())
    turned = any(
        v not in ("0", "false") for e in picture.iter("{*}xfrm") for v in e.attrib.values()
    )
    files = [relation(e, "embed") for e in picture.iter("{*}blip")]
    return "" if cropped or turned else "".join(files[:1])


def _heights(sheet: SheetXml) -> dict[int, float]:
    """By row, in a drawing's units. That of row 0 is the default."""
    formats = sheet.root.iter("{*}sheetFormatPr")
    found = {0: float(next((e.get("defaultRowHeight", 15) for e in formats), 15))}
    for data in sheet.pieces():
        found |= {int(row.get("r")): float(row.get("ht")) for row in data.xpath("*[@r and @ht]")}
    return {row: max(height * _UNITS, 1) for row, height in found.items()}


def _placed(anchor: Element, heights: dict[int, float]) -> Drawing:
    def corner(name: str) -> tuple[int, int, int]:
        row, column, down = (
            anchor.findtext(f"{{*}}{name}/{{*}}{n}", "0") for n in ("row", "col", "rowOff")
        )
        return int(row) + 1, int(column) + 1, int(down)

    def height(row: int) -> float:
        return heights.get(row, heights.get(0, 15 * _UNITS))

    top, column, above = corner("from")
    if anchor.find("{*}to") is not None:
        bottom, _, below = corner("to")
        left = sum(map(height, range(top, min(bottom, top + _MOST_ROWS)))) + below - above
    else:
        left = next((float(e.get("cy", 0)) for e in anchor.iterchildren("{*}ext")), 0)
    whole, rows = max(left, 1), {top: 0.0}
    for row in range(top, top + _MOST_ROWS):
        rows[row] = min(left, max(height(row) - above * (row == top), 0)) / whole
        if (left := left - rows[row] * whole) < 1:
            break
    return Drawing((top, column), rows, snapped=not above)


def in_cells(book: Parts, cells: dict[Place, int]) -> Iterator[Drawing]:
    """A cell's number leads through three lists to a rich value, which names the file."""
    metadata = book.xml("xl/metadata.xml")
    blocks = [int(e.get("v")) for e in metadata.iterfind("{*}valueMetadata/{*}bk/{*}rc")]
    numbers = [int(e.get("i")) for e in metadata.iter("{*}rvb")]
    values = list(book.xml("xl/richdata/rdrichvalue.xml"))
    structures = list(book.xml("xl/richdata/rdrichvaluestructure.xml"))
    links = "xl/richdata/richvaluerel.xml"
    targets, read = book.related(links), cache(book.file)
    files = [targets.get(relation(link), "") for link in book.xml(links)]
    for place, number in cells.items():
        drawing = Drawing.over(place, place[0])
        if 0 < number <= len(blocks):
            value = values[numbers[blocks[number - 1]]]
            names = (key.get("n") for key in structures[int(value.get("s"))])
            fields = dict(zip(names, (part.text for part in value.iter("{*}v")), strict=False))
            if link := fields.get("_rvRel:LocalImageIdentifier"):
                content = partial(read, files[int(link)])
                drawing = drawing._replace(content=content, alt=fields.get("Text") or "")
        yield drawing
