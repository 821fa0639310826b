"""What a sheet shows, whichever kind of workbook it is in. Rows and columns count from 1."""

from collections.abc import Callable, Collection, Iterator
from itertools import groupby
from typing import NamedTuple, Protocol

from cat_engine.formats import notation
from cat_engine.formats.tables.number_formats import formatted

Place = tuple[int, int]
"""A row and a column."""
MAX_SHEET_CELLS = 50_000_000


class Font(NamedTuple):
    script: str = ""
    """`superscript`, `subscript` or nothing."""
    bold: bool = False
    italic: bool = False
    underline: bool = False
    strike: bool = False
    name: str = ""


Runs = list[tuple[str, Font | None]]
"""Text in pieces. One without a font has the cell's."""


class Drawing(NamedTuple):
    """A picture, chart or shape in or over some cells."""

    corner: Place
    rows: dict[int, float]
    """The share of its height in each row that it covers."""
    content: Callable[[], bytes] | None = None
    """The picture's file, if it is shown as it is."""
    alt: str = ""
    snapped: bool = False
    """Whether it starts exactly at the top of its first row, where a script would put it."""

    @classmethod
    def over(cls, corner: Place, last_row: int) -> "Drawing":
        rows = range(corner[0], min(max(last_row, corner[0]), corner[0] + 999) + 1)
        return cls(corner, dict.fromkeys(rows, 1 / len(rows)))


class Cell(NamedTuple):
    value: float | Runs
    font: Font
    number_format: str
    from_1904: bool

    def text(self) -> str:
        """Emphasis on the whole cell is only its style, and may well mark the right answer."""
        if isinstance(self.value, list):
            runs = [(text, font or self.font) for text, font in self.value if text]
        else:
            runs = [(formatted(self.value, self.number_format, self.from_1904), self.font)]
        fonts = {font for text, font in runs if text.strip()}
        for font in fonts:
            notation.check_font(font.name)
            if font.strike:
                raise notation.Unsupported("text that is struck out")
        marks = [mark for mark in _MARKS if not all(getattr(font, mark) for font in fonts)]
        parts = []
        for font, alike in groupby(runs, lambda run: run[1]._replace(name="")):
            text = _SCRIPTS.get(font.script, str)("".join(text for text, _ in alike))
            for mark in marks:
                text = _MARKS[mark](text) if getattr(font, mark) else text
            parts.append(text)
        return "".join(parts)


def changes_text(font: Font, number_format: str) -> bool:
    """Whether a cell in this style may show anything but its plain text or whole number."""
    symbols = notation.SYMBOL_FONT.match(font.name)
    return bool(font.script or font.strike or symbols or number_format not in ("General", "@"))


_SCRIPTS = {"superscript": notation.raised, "subscript": notation.lowered}
_MARKS = {"underline": notation.underlined, "bold": notation.stressed, "italic": notation.italic}


class Looks(Protocol):
    """What a sheet's values do not tell."""

    def reach(self) -> Place:
        """The last row and column with a value, if those may span more than `MAX_SHEET_CELLS`."""

    def check(self, errors: dict[Place, str]) -> None:
        """Amend `errors`, which says what is wrong with each faulty formula."""

    def cells(self, columns: Collection[int]) -> Iterator[tuple[Place, Cell]]:
        """The filled cells of some columns. One without any formatting may be left out."""

    def pictures(self) -> list[Drawing]:
        """Each picture, chart, equation or shape."""


def address(place: Place) -> str:
    """(2, 28) is AB2."""
    (row, column), letters = place, ""
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row}"
