"""One self-contained HTML page: no script, no network, and all text escaped."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from cat_engine.errors import printable
from cat_engine.report.style import literal
from cat_engine.report.text import cell_text, is_numeric


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Verdict:
    """A paragraph that stands out."""

    text: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Table:
    """Floats get three decimals, None and NaN a dash, and columns of numbers align right."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""

    @property
    def cells(self) -> list[list[str]]:
        return [[cell_text(value) for value in row] for row in self.rows]

    @property
    def numeric(self) -> list[bool]:
        columns = zip(*self.cells, strict=True) if self.rows else [()] * len(self.header)
        return [*map(is_numeric, columns)]


@dataclass(frozen=True)
class Plot:
    figure: Figure
    caption: str
    """Also what a screen reader says."""

    @property
    def address(self) -> str:
        """The figure as an SVG whose text the browser draws, in any alphabet."""
        svg = io.BytesIO()
        settings = rc_context({"svg.fonttype": "none", "svg.hashsalt": "cat-engine"})
        with settings, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = literal(self.figure)
            if layout := figure.get_layout_engine():  # Left to it, saving would draw twice.
                layout.execute(figure)
                figure.set_layout_engine(None)
            figure.savefig(svg, format="svg", metadata={"Date": None}, dpi=150)
        text = printable(svg.getvalue().decode())  # XML has no room for control characters.
        return "data:image/svg+xml;base64," + base64.b64encode(text.encode()).decode()


Block = str | Heading | Verdict | Code | Table | Plot
"""A string is a paragraph."""


def page(title: str, blocks: Iterable[Block], subtitle: str = "") -> str:
    """The page's HTML, to be saved as UTF-8. The same input gives the same text."""
    source = files("cat_engine.report").joinpath("page.html").read_text("utf-8")
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    named = [(type(block).__name__, block) for block in blocks]
    return jinja.from_string(source).render(title=title, subtitle=subtitle, blocks=named)
