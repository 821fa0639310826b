"""The full-screen front end. One set of widgets is refilled for each page, which is quick."""

import time
from collections.abc import Callable
from typing import ClassVar

from rich.console import Console, Group
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Static

from cat_engine.bank import LETTERS
from cat_engine.delivery import Page, Slot
from cat_engine.tui import drawing
from cat_engine.tui.proctor import WORKING, Proctor

HOW_TO_ANSWER = "Choose with a letter, the arrow keys or the mouse, then press Enter to confirm."
_WIDEST = 100
_STALL_SECONDS = 2


class Option(Static):
    key = ""

    async def on_click(self) -> None:
        await self.run_action(f"app.choose('{self.key}')")


class Control(Static):
    """A key's name in the footer, which can also be clicked. Its id is its action."""

    async def on_click(self) -> None:
        await self.run_action(f"app.{self.id}")


class Navigator(Static):
    async def on_click(self, event: events.Click) -> None:
        if step := event.style.meta.get("step"):
            await self.run_action(f"app.take('{step}')")


class TakeApp(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    ALLOW_SELECT = False
    AUTO_FOCUS = None
    VERTICAL_BREAKPOINTS = [(0, "tight"), (32, "roomy")]  # noqa: RUF012 (Textual declares it)
    # No command is a letter, since any letter may be an option.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "confirm"),
        Binding("escape", "escape"),
        Binding("up,shift+tab", "move(-1)", priority=True),
        Binding("down,tab", "move(1)", priority=True),
        Binding("left", "command('previous')"),
        Binding("right", "command('next')"),
        Binding("exclamation_mark", "command('flag')"),
        Binding("question_mark", "command('overview')"),
        Binding("plus", "command('again')"),
        Binding("delete", "command('clear')"),
        Binding("pageup", "page(-1)"),
        Binding("pagedown", "page(1)"),
        Binding("space", "more"),
        Binding("ctrl+c", "quit", priority=True),
    ]

    def __init__(self, proctor: Proctor) -> None:
        super().__init__(ansi_color=True)
        self.proctor = proctor
        self.crash: Exception | None = None
        self.theme = "ansi-dark"  # The terminal's own colours, so it suits light ones too.
        self._drawn: Page | None = None
        self._chosen, self._problem = "", ""
        self._header = Text()
        self._slots: tuple[Slot, ...] = ()
        self._stalled_until, self._working = 0.0, False
        self._top, self._body = Static(id="top"), Static(id="body")
        self._options = [Option() for _ in LETTERS]
        self._navigator, self._below = Navigator(), Static(id="below")
        self._sheet = VerticalScroll(self._body, *self._options, self._below, can_focus=False)
        self._confirm, self._escape = Control(id="confirm"), Control(id="escape")
        self._hint, self._more = Static(id="hint"), Control(id="more")

    def compose(self) -> ComposeResult:
        footer = Horizontal(self._confirm, self._hint, self._more, self._escape)
        yield Vertical(self._top, self._navigator, self._sheet, footer)

    def on_mount(self) -> None:
        self.title = "cat-engine"
        self.set_interval(0.2, lambda: self._announce(self.proctor.tick))
        for name in ("scroll_y", "virtual_size"):
            self.watch(self._sheet, name, self._sheet_moved)
        self._draw()

    def on_resize(self, event: events.Resize) -> None:
        if self._drawn:
            self._drawn = None
            self.call_later(self._draw)

    async def on_event(self, event: events.Event) -> None:
        # Keys pressed again while the database kept the app waiting were meant for the old page.
        if not (isinstance(event, events.InputEvent) and event.time < self._stalled_until):
            await super().on_event(event)

    def on_key(self, event: events.Key) -> None:
        page, typed = self.proctor.page, self.proctor.chosen
        if page.entry != "number":
            if event.key == "backspace":
                self.action_command("clear")
            self.action_choose((event.character or "").upper())
        elif event.key == "backspace":
            self._act(lambda: self.proctor.write(typed[:-1]))
        elif event.is_printable and event.character not in ("!", "?"):
            self._act(lambda: self.proctor.write(f"{typed}{event.character}".lstrip()))

    def on_paste(self, event: events.Paste) -> None:
        if self.proctor.page.entry == "number":
            self._act(lambda: self.proctor.write(self.proctor.chosen + event.text.strip()))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "more" or self.proctor.page.entry != "number"  # As in 1 1/2.

    def action_choose(self, key: str) -> None:
        self._act(lambda: self.proctor.choose(key))

    def action_confirm(self) -> None:
        self._announce(self.proctor.confirm, self.proctor.chosen)

    def action_escape(self) -> None:
        self._act(self.proctor.escape)

    def action_command(self, word: str) -> None:
        self._act(lambda: self.proctor.command(word))

    def action_take(self, step: str) -> None:
        self._act(lambda: self.proctor.take(step))

    def action_move(self, step: int) -> None:
        keys, chosen = list(self.proctor.page.options), self.proctor.chosen
        if self.proctor.page.entry != "one":
            self._sheet.scroll_relative(y=step, animate=False)
        else:
            place = keys.index(chosen) + step if chosen else min(step, 0)
            self.action_choose(keys[place % len(keys)])

    def action_page(self, step: int) -> None:
        self._sheet.scroll_relative(y=step * max(self._sheet.size.height - 2, 1), animate=False)

    def action_more(self) -> None:
        if self._sheet.scroll_y < self._sheet.max_scroll_y:
            self.action_page(1)
        else:
            self._sheet.scroll_home(animate=False)

    def _announce(self, action: Callable[[], None], key: str | None = None) -> None:
        """Act, but first draw a sign of working if the action will hold up the screen."""

        def act() -> None:
            self._working, self._drawn = False, None
            self._act(action)
            self._stalled_until = events.Event().time

        if self._working or not self.proctor.is_slow(key):
            return self._act(action)
        self._working = True
        self._hint.update(WORKING)
        self.call_after_refresh(act)

    def _act(self, action: Callable[[], None]) -> None:
        started = time.monotonic()
        if not (self.proctor.closed or self._working):
            action()
        if time.monotonic() - started > _STALL_SECONDS:
            self._stalled_until = events.Event().time  # On the clock that stamps the keys.
        if self.proctor.closed:
            self.exit()
        else:
            self._draw()

    def _draw(self) -> None:
        page, chosen = self.proctor.page, self.proctor.chosen
        width = min(self.size.width, _WIDEST) - 4
        top = drawing.header(page, self.proctor.clocks(), width)
        if top != self._header:
            self._header = top
            self._top.update(top, layout=False)
        turned = page != self._drawn
        if turned or page.slots != self._slots:
            self._navigator.display = bool(page.slots)
            self._navigator.update(drawing.navigator(page.slots, width))
        if turned:
            self._body.update(drawing.body(page, width - 1))
            self._top.set_class(bool(page.cards), "results")
            self._sheet.set_class(_is_short(page), "airy")
            self._sheet.set_class(bool(page.options or page.entry or page.explanation), "choosing")
            self._sheet.scroll_home(animate=False, immediate=True)
            self._escape.update(_control("Esc", self.proctor.escape_label))
            self._hint.update(_hint(page))
        if turned or (chosen, page.problem) != (self._chosen, self._problem):
            self._draw_options(page, chosen, turned)
            self._draw_below(page, chosen, turned)
            self._confirm.update(_control("Enter", self.proctor.button))
            self._confirm.set_class(bool(chosen or page.slots or not page.entry), "on")
        self._drawn, self._slots = page, page.slots
        self._chosen, self._problem = chosen, page.problem

    def _draw_options(self, page: Page, chosen: str, turned: bool) -> None:
        now, before = set(chosen.split(",")), set(self._chosen.split(","))
        for widget in self._options[len(page.options) :]:
            widget.display = False
        for widget, key in zip(self._options, page.options, strict=False):
            if turned or key in now ^ before:
                tone = page.notes[key].tone or "on" if key in page.notes else "on" * (key in now)
                widget.key, widget.display = key, True
                widget.update(drawing.option(page, key, key in now), layout=turned)
                widget.set_classes(tone)
            if key in now - before and not turned:
                widget.scroll_visible(animate=False)

    def _draw_below(self, page: Page, typed: str, turned: bool) -> None:
        if (blocks := drawing.below(page, typed)) or self._below.display:
            self._below.display = bool(blocks)
            self._below.update(Group(*blocks))
        if blocks and not turned:
            self._sheet.scroll_end(animate=False)

    def _sheet_moved(self) -> None:
        self.call_after_refresh(self._draw_more)

    def _draw_more(self) -> None:
        sheet = self._sheet
        label = "More ▼" if sheet.scroll_y < sheet.max_scroll_y else "Top ▲"
        key = "PgDn" if self.proctor.page.entry == "number" else "Space"
        self._more.update(_control(key, label if sheet.max_scroll_y else ""))

    def _handle_exception(self, error: Exception) -> None:
        """In place of Textual's crash screen, which prints local variables and so the keys."""
        self.crash = error
        self.exit()


def run(proctor: Proctor) -> None:
    app = TakeApp(proctor)
    app.run()
    if app.crash:
        raise app.crash
    if proctor.results:  # The app's screen is gone, so leave the scores in the terminal.
        console = Console()
        width = min(console.width, _WIDEST)
        console.print(drawing.body(proctor.results, width), width=width)


def _control(key: str, label: str) -> Content:
    return Content.assemble((key, "bold"), f" {label}") if label else Content()


def _is_short(page: Page) -> bool:
    """Whether the page fits on 24 rows with its options spaced out."""
    text = "".join((*page.paragraphs, page.stem, page.explanation, *page.options.values()))
    return len(text) < 300 and len(page.options) <= 5 and not page.passage and "\n" not in text


def _hint(page: Page) -> str:
    if page.kind == "review":
        return "← → Turn"
    if again := page.commands.get("again"):
        return f"+ {again.label}"
    if page.slots and page.kind == "question":
        return "←→ Move  ! Flag  Del Clear  ? Check and submit"
    if not page.options:
        return ""
    first, *_, last = page.options
    return f"{first}–{last} " + ("Tick or untick" if page.entry == "several" else "or ↑↓ Choose")
