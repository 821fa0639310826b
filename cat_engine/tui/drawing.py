"""Pages as Rich renderables. All text goes through `literal`, so none is read as markup."""

import math

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from cat_engine.errors import printable
from cat_engine.tui import charts
from cat_engine.tui.page import Card, Page

_CHART_WIDTH, _CHART_HEIGHT = 32, 6
_LAST_SECONDS = {"question": 10, "part": 60, "test": 60}


def literal(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def body(page: Page, width: int) -> RenderableType:
    """Everything above the options, with a blank line between its blocks."""
    blocks: list[RenderableType] = []
    if page.title:
        blocks.append(literal(page.title, f"bold {charts.ACCENT}"))
    if page.cards and page.paragraphs:  # Results are tight on a small screen.
        blocks = [Group(*blocks, *map(literal, page.paragraphs))]
    else:
        blocks += map(literal, page.paragraphs)
    if page.points:
        blocks.append(_columns(*([literal(k, "bold"), literal(v)] for k, v in page.points)))
    blocks += (_card(card, width) for card in page.cards)
    if page.passage:
        blocks.append(Panel(literal(page.passage), border_style="dim"))
    if page.stem:
        blocks.append(literal(page.stem, "bold"))
    if page.footnote:
        blocks.append(literal(page.footnote, "dim"))
    return Group(*[part for block in blocks for part in (Text(), block)][1:])


def option(key: str, text: str, chosen: bool, note: str = "") -> RenderableType:
    mark = "✓" if "right" in note else "✗" if note else "●" if chosen else "○"
    words = literal(text).append(f"  ← {note}" if note else "", "italic")
    return _columns([Text.assemble(f"{mark} ", (key, "bold")), words])


def header(page: Page, title: str, clocks: dict[str, float], width: int) -> RenderableType:
    """Where the candidate is, the time left, and a bar of their progress."""
    time = Text()
    for name, seconds in clocks.items():
        minutes, rest = divmod(math.ceil(seconds), 60)
        label = f"{name} {minutes}:{rest:02}" if len(clocks) > 1 else f"{minutes}:{rest:02} left"
        time.append("  ").append(label, "bold reverse" if seconds <= _LAST_SECONDS[name] else "")
    place = page.place
    left = literal(" ".join(str(place or title).split()), "bold" if place else "dim")
    left.truncate(max(width - time.cell_len, 1), overflow="ellipsis", pad=True)
    done = (place.number - (page.kind == "question"), place.most) if place else (0, 1)
    return Group(left + time, charts.bar(*done, width))


def _card(card: Card, width: int) -> RenderableType:
    top = Text.assemble(literal(card.title, "bold"), "  ", literal(card.headline, "bold"))
    charted = len(card.path) > 1
    beside = charted and width >= 2 * _CHART_WIDTH + 6
    room = width - _CHART_WIDTH - 2 if beside else width
    gauge = [charts.gauge(card.percentiles, room)] if card.percentiles and room > 10 else []
    words = Group(*gauge, *([literal(" ".join(card.sentences))] if card.sentences else []))
    if not charted:
        return Group(top, words)
    chart = charts.settling(card.path, _CHART_WIDTH, _CHART_HEIGHT)
    if not beside:
        return Group(top, words, chart)
    table = Table.grid(padding=(0, 2, 0, 0))
    table.add_column(width=room)
    table.add_row(words, chart)
    return Group(top, table)


def _columns(*rows: list[Text]) -> Table:
    """Labels beside texts that wrap clear of them."""
    table = Table.grid(padding=(0, 2, 0, 0), expand=True)
    table.add_column(overflow="fold")
    table.add_column(overflow="fold", ratio=1)
    for row in rows:
        table.add_row(*row)
    return table
