"""Pages as Rich renderables. All text goes through `literal`, so none is read as markup."""

import math

from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from cat_engine.errors import printable
from cat_engine.tui import charts
from cat_engine.tui.page import Card, Page

_CHART_WIDTH, _CHART_HEIGHT = 28, 6
_LAST_SECONDS = {"question": 10, "part": 60, "test": 60}
_WORDMARK = """\
╭─╴ ╭─╮ ╶┬╴     ╭─╴ ╭╮ ╷ ╭─╴ ╷ ╭╮ ╷ ╭─╴
│   ├─┤  │  ╶─╴ ├─  │╰╮│ │╶╮ │ │╰╮│ ├─
╰─╴ ╵ ╵  ╵      ╰─╴ ╵ ╰╯ ╰─╯ ╵ ╵ ╰╯ ╰─╴"""


def literal(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def body(page: Page, width: int) -> RenderableType:
    """Everything above the options, with a blank line between its blocks."""
    blocks: list[RenderableType] = []
    if page.kind == "welcome":
        blocks.append(Text(_WORDMARK, charts.ACCENT, no_wrap=True))
    if page.remark:
        blocks.append(literal(page.remark))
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
        blocks.append(_quoted(page.passage))
    if page.stem:
        blocks.append(literal(page.stem, "bold"))
    if page.footnote:
        blocks.append(literal(page.footnote, "dim"))
    return Group(*[part for block in blocks for part in (Text(), block)][1:])


def option(key: str, text: str, chosen: bool, note: str = "") -> RenderableType:
    mark = "✓" if "right" in note else "✗" if note else "●" if chosen else "○"
    words = literal(text).append(f"  ← {note}" if note else "", "italic")
    return _columns([Text.assemble(f"{mark} ", (key, "bold")), words])


def header(page: Page, title: str, clocks: dict[str, float], width: int) -> Text:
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
    return Text.assemble(left, time, "\n", charts.bar(*done, width))


def _card(card: Card, width: int) -> RenderableType:
    charted = len(card.path) > 1
    beside = charted and width >= _CHART_WIDTH + 46
    room = width - _CHART_WIDTH - 2 if beside else width
    words = Group(
        Text.assemble(literal(card.title, "bold"), "  ", literal(card.headline, "bold")),
        *([charts.gauge(card.percentiles, room)] if card.percentiles and room > 10 else []),
        *map(literal, card.sentences),
    )
    if not charted:
        return words
    chart = charts.settling(card.path, _CHART_WIDTH, _CHART_HEIGHT)
    if not beside:
        return Group(words, chart)
    table = Table.grid()
    table.add_column(width=room + 2)
    table.add_row(Padding(words, (0, 2, 0, 0)), chart)
    return table


def _quoted(passage: str) -> Table:
    """With a rule at its side, which unlike a frame takes no rows."""
    table = Table.grid(expand=True)
    table.box, table.border_style = box.MINIMAL, charts.ACCENT
    table.add_column(width=0)
    table.add_column(ratio=1)
    table.add_row("", Padding(literal(passage), (0, 0, 0, 1)))
    return table


def _columns(*rows: list[Text]) -> Table:
    """Labels beside texts that wrap clear of them."""
    table = Table.grid(padding=(0, 2, 0, 0), expand=True)
    table.add_column(overflow="fold")
    table.add_column(overflow="fold", ratio=1)
    for row in rows:
        table.add_row(*row)
    return table
