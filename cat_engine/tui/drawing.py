"""Pages as Rich renderables, with charts whose shapes read without colour.

All text goes through `literal`, so none is read as Rich's markup.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from rich import box
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.style import Style
from rich.table import Table
from rich.text import Text

from cat_engine.delivery import Page, Slot
from cat_engine.errors import printable
from cat_engine.report.results import Card, Gauge
from cat_engine.report.text import TextTable

ACCENT = "#3584e4"
"""Legible on both black and white."""
_BRAILLE = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])
_CHART_WIDTH, _CHART_HEIGHT = 28, 6
_LAST_SECONDS = {"question": 10, "module": 60, "part": 60, "test": 60}
_WORDMARK = """\
╭─╴ ╭─╮ ╶┬╴     ╭─╴ ╭╮ ╷ ╭─╴ ╷ ╭╮ ╷ ╭─╴
│   ├─┤  │  ╶─╴ ├─  │╰╮│ │╶╮ │ │╰╮│ ├─
╰─╴ ╵ ╵  ╵      ╰─╴ ╵ ╰╯ ╰─╯ ╵ ╵ ╰╯ ╰─╴"""


def literal(text: str, style: str = "") -> Text:
    return Text(printable(text), style, overflow="fold")


def _item_text(page: Page, text: str, style: str = "", inline: bool = False) -> RenderableType:
    """Markdown takes no style from us, as that would hide its own emphasis."""
    if not page.markup:
        return literal(text, style)
    from cat_engine.tui.markdown import drawn

    return drawn(text, inline)


def body(page: Page, width: int) -> RenderableType:
    """Everything above the options, with a blank line between its blocks."""
    blocks: list[RenderableType] = []
    if page.kind == "welcome":
        blocks.append(Text(_WORDMARK, ACCENT, no_wrap=True))
    if page.remark:
        blocks.append(literal(page.remark))
    title = literal(page.title, f"bold {ACCENT}")
    if page.cards:  # Results are tight on a small screen.
        blocks.append(Text.assemble(title, "  ", literal(" ".join(page.paragraphs))))
    else:
        blocks += filter(None, (title, *map(literal, page.paragraphs)))
    blocks += (_card(card, width) for card in page.cards)
    if page.passage:
        blocks.append(_quoted(_item_text(page, page.passage)))
    if page.stem:
        blocks.append(_item_text(page, page.stem, "bold"))
    if page.points:
        blocks.append(_columns(*([literal(k, "bold"), literal(v)] for k, v in page.points)))
    if page.hint:
        blocks.append(literal(page.hint, "italic"))
    if page.footnote:
        footnote = literal(page.footnote, "dim")
        blocks.append(Group(blocks.pop(), footnote) if page.cards else footnote)
    return Group(*[part for block in blocks for part in (Text(), block)][1:])


def option(page: Page, key: str, chosen: bool) -> RenderableType:
    mark = (("[ ]", "[x]") if page.entry == "several" else "○●")[chosen]
    words = _item_text(page, page.options[key], inline=True)
    if note := page.notes.get(key):
        mark, said = {"right": "✓", "wrong": "✗", "": "●"}[note.tone], f"← {note.text}"
        beside = isinstance(words, Text) and words.append("  ").append(said, "italic")
        words = beside or Group(words, Text(said, "italic"))
    return _columns([Text.assemble(f"{mark} ", (key, "bold")), words])


def below(page: Page, typed: str) -> list[RenderableType]:
    """What comes under the options: a field for a number, a problem, or an explanation."""
    blocks: list[RenderableType] = []
    if page.entry == "number":
        field = Text.assemble(literal(typed), (" ", "reverse"), " " * (20 - len(typed)))
        field.stylize("underline")
        blocks.append(Text.assemble(("Your answer: ", "bold"), field))
    if page.problem:
        blocks.append(literal(f"▲ {page.problem}", "bold"))
    if page.explanation:
        blocks += [Text("Explanation", f"bold {ACCENT}"), _item_text(page, page.explanation)]
    return blocks


def navigator(slots: tuple[Slot, ...], width: int) -> Text:
    """A module's questions, in as many rows as they need. Each can be clicked."""
    cells = []
    for slot in slots:
        label = f"{'●' if slot.answered else '○'}{slot.number}{'!' if slot.flagged else ' '}"
        look = Style(bold=slot.flagged, reverse=slot.current, meta={"step": slot.step})
        cells.append(Text.assemble((label, look), " " * (len(str(len(slots))) + 3 - len(label))))
    each = max(width // cells[0].cell_len, 1) if cells else 1
    return Text("\n").join(Text().join(cells[n : n + each]) for n in range(0, len(cells), each))


def header(page: Page, clocks: dict[str, float], width: int) -> Text:
    """Where the candidate is, the time left, and a bar of their progress."""
    title = " · ".join(filter(None, ("cat-engine", page.test)))
    time = Text()
    for name, seconds in clocks.items():
        minutes, rest = divmod(math.ceil(seconds), 60)
        hours_and_minutes = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
        clock = f"{hours_and_minutes}:{rest:02}"
        label = f"{name} {clock}" if len(clocks) > 1 else f"{clock} left"
        time.append("  ").append(label, "bold reverse" if seconds <= _LAST_SECONDS[name] else "")
    place = page.place
    left = literal(" ".join(str(place or title).split()), "bold" if place else "dim")
    left.truncate(max(width - time.cell_len, 1), overflow="ellipsis", pad=True)
    done = (place.number - (page.kind == "question"), place.most) if place else (0, 1)
    if page.slots:
        done = sum(slot.answered for slot in page.slots), len(page.slots)
    return Text.assemble(left, time, "\n", bar(*done, width))


def _card(card: Card, width: int) -> RenderableType:
    title = Text.assemble(literal(card.title, "bold"), "  ", literal(card.headline, "bold"))
    if card.subscores:  # They need the rows, so the rest is packed.
        if card.gauge and (gap := width - title.cell_len - _CHART_WIDTH) > 1:
            title = Text.assemble(title, " " * gap, gauge(card.gauge, _CHART_WIDTH))
        sentences = [literal(" ".join(card.sentences))] * bool(card.sentences)
        return Group(title, *sentences, _subscores(card.subscores))
    charted = len(card.path) > 1
    beside = charted and width >= _CHART_WIDTH + 46
    room = width - _CHART_WIDTH - 2 if beside else width
    line = [gauge(card.gauge, room)] if card.gauge and room > 20 else []
    words = Group(title, *line, *map(literal, card.sentences))
    if not charted:
        return words
    chart = path_chart(card.path, card.label, _CHART_WIDTH, _CHART_HEIGHT)
    if not beside:
        return Group(words, chart)
    table = Table.grid()
    table.add_column(width=room + 2)
    table.add_row(Padding(words, (0, 2, 0, 0)), chart)
    return table


def _subscores(subscores: TextTable) -> RenderableType:
    """Each row names its own figures, in place of a header."""
    table, counted = Table.grid(padding=(0, 2, 0, 0)), subscores.header[3].lower()
    table.add_column()
    table.add_column(justify="right")
    for name, score, likely, tally, *verdict in (map(str, row) for row in subscores.rows):
        cells = [f"{tally} {counted}", f"{score} ({likely})"] if tally else ["no questions", ""]
        verdicts = (literal(word, "bold") for word in verdict)
        table.add_row(literal(name, "italic"), *map(literal, cells), *verdicts)
    return Padding(table, (0, 0, 0, 2))


def _quoted(passage: RenderableType) -> Table:
    """A passage with a line down its side. A frame would take two more rows."""
    table = Table.grid(expand=True)
    table.box, table.border_style = box.MINIMAL, ACCENT
    table.add_column(width=0)
    table.add_column(ratio=1)
    table.add_row("", Padding(passage, (0, 0, 0, 1)))
    return table


def _columns(*rows: Sequence[RenderableType]) -> Table:
    """Labels beside texts that wrap clear of them."""
    table = Table.grid(padding=(0, 2, 0, 0), expand=True)
    table.add_column(overflow="fold")
    table.add_column(overflow="fold", ratio=1)
    for row in rows:
        table.add_row(*row)
    return table


def gauge(points: Gauge, width: int) -> Text:
    """The line of all possible scores, with the interval thick and the score a dot."""
    start, end = f"{points.start:g} ", f" {points.end:g}"
    steps, span = width - len(start + end) - 1, points.end - points.start
    low, middle, high = (round((p - points.start) / span * steps) for p in points[1:4])
    return Text.assemble(
        (start + "─" * low, "dim"),
        ("━" * (middle - low) + "●" + "━" * (high - middle), ACCENT),
        ("─" * (steps - high) + end, "dim"),
    )


def path_chart(
    path: tuple[float, ...], label: Callable[[float], str], width: int, height: int
) -> Text:
    """The estimate after each answer, as a line of braille dots with its axes."""
    low, high = np.floor(min(path) * 2) / 2, np.ceil(max(path) * 2) / 2
    high = max(high, low + 1)
    rows = height - 1
    labels = {0: label(high), rows - 1: label(low)}
    margin = max(map(len, labels.values()))
    columns = width - margin - 1
    along = np.linspace(0, 1, 40 * columns)
    theta = np.interp(along, np.linspace(0, 1, len(path)), path)
    dots = np.zeros((4 * rows, 2 * columns), bool)
    down = (high - theta) / (high - low) * (4 * rows - 1)
    dots[down.round().astype(int), (along * (2 * columns - 1)).round().astype(int)] = True
    cells = np.einsum("rycx,yx->rc", dots.reshape(rows, 4, columns, 2), _BRAILLE)
    chart = Text(no_wrap=True)
    for row, line in enumerate(cells):
        chart.append(f"{labels.get(row, ''):>{margin}}{'┤' if row in labels else '│'}", "dim")
        chart.append("".join(chr(0x2800 + cell) if cell else " " for cell in line) + "\n", ACCENT)
    return chart.append(" " * margin + "└" + " score as you went ".center(columns, "─"), "dim")


def bar(done: int, total: int, width: int) -> Text:
    filled = round(width * done / total)
    return Text.assemble(("━" * filled, ACCENT), ("─" * (width - filled), "dim"))
