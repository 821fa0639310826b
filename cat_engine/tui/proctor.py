"""Takes a candidate through a stored session: the flow's pages, and what a terminal adds to them.

A page shows only after whatever led to it has been committed. If the commit fails, nothing has
happened, and the candidate may try the same step again.
"""

import secrets
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from cat_engine.adaptive.session import Session
from cat_engine.api.designs import begin
from cat_engine.bank.marking import MAX_TYPED
from cat_engine.delivery import Action, Flow, Page, Unreadable, pages
from cat_engine.delivery.content import AGAIN, BEGIN, DRAFT, END, LEAVE
from cat_engine.report.results import count
from cat_engine.store import StoreError, Summary, Unavailable
from cat_engine.tui.lock import SessionLock

WORKING = "One moment…"


class Proctor:
    """Begin with `welcome`, `offer` or `resume`, and end with `close`."""

    def __init__(
        self,
        lock: SessionLock,
        how_to_answer: str,
        review: bool = False,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:
        self.lock, self._clock = lock, clock
        self._flow = Flow(
            how_to_answer,
            review=review,
            banks=lock.store.plans.bank,
            earlier=lock.earlier,
            again=True,
        )
        self.page = Page("notice")
        self.chosen = ""
        """What is selected or typed, and not yet confirmed."""
        self.closed = False
        self.results: Page | None = None
        self._step = ""
        self._held: Session | None = None
        """The session while there is nothing to commit: before it begins, and after it ends."""
        self._instead: dict[str, Callable[[], None]] = {}
        """What the steps of a page that is the terminal's own do."""
        self._deadlines: dict[str, datetime] = {}

    def welcome(self, fresh: Session, name: str | None = None) -> None:
        """A new test. It is stored once it begins, so a look at the welcome leaves nothing."""
        self._held, self._flow = fresh, replace(self._flow, name=name or "")
        self._run(None)

    def offer(self, earlier: Summary, fresh: Session, name: str | None = None) -> None:
        resume, new = partial(self.resume, earlier.id), partial(self.welcome, fresh, name)
        self._show(_offer(earlier, fresh), {"resume": resume, "new": new})

    def resume(self, session_id: str) -> None:
        self.lock.open(session_id)
        self._step = "back"
        self._run(None)

    @property
    def button(self) -> str:
        """What confirming does."""
        if self.page.kind == "menu":
            return "Select"
        return self.page.buttons[0].label if self.page.buttons else "Close"

    def choose(self, key: str) -> None:
        """Select an option or, where several can be chosen, select or unselect it."""
        if key in self.page.options and self.page.entry == "several":
            self.write(",".join(sorted({*self.chosen.split(",")} - {""} ^ {key})))
        elif key in self.page.options and self.page.entry:
            self.write(key)

    def write(self, reply: str) -> None:
        """Change what is chosen. It is stored as a draft only where one may come to count."""
        if reply != self.chosen and (self.page.options or len(reply) <= MAX_TYPED):
            self.chosen, self.page = reply, replace(self.page, problem="")
            if self.page.kind == "question" and (self._deadlines or self.page.slots):
                self.take(DRAFT)

    def confirm(self, reply: str | None = None) -> None:
        """Go on, with this reply or the one selected."""
        self.chosen, buttons = reply or self.chosen, self.page.buttons
        if self.page.kind == "menu":
            self.take(buttons[int(self.chosen) - 1].step)
        else:
            self.take(buttons[0].step if buttons else LEAVE)

    def command(self, word: str) -> None:
        """Do one of the page's commands, if it has that one."""
        if action := self.page.commands.get(word):
            self.take(action.step)

    def take(self, step: str) -> None:
        if step == LEAVE:
            self.leave()
        elif step == AGAIN and self._held:
            self._again(self._held)
        elif step in self._instead:
            self._instead[step]()
        else:
            self._run(step, self.page, self.chosen)

    def tick(self) -> None:
        """Call often, so that the end of a time limit shows when it happens."""
        if any(seconds <= 0 for seconds in self.clocks().values()):
            self._run(None)

    def is_slow(self, key: str | None = None) -> bool:
        """Whether confirming this option, or else the next tick, may score an unfinished test,
        which can take a second or two."""
        steps = dict(zip(self.page.options, (b.step for b in self.page.buttons), strict=False))
        ends = (seconds for name, seconds in self.clocks().items() if name in ("part", "test"))
        return 0 in ends or steps.get(key or "") == END

    def clocks(self) -> dict[str, float]:
        """The seconds left on each limit that is running."""
        now = self._clock()
        return {k: max((end - now).total_seconds(), 0) for k, end in self._deadlines.items()}

    def escape(self) -> None:
        self.take(self._escape().step)

    @property
    def escape_label(self) -> str:
        return self._escape().label

    def leave(self) -> None:
        self.closed = True

    def close(self) -> str:
        """Pause if the design allows it. Unless the results were seen, return a parting message."""
        try:
            if not self.lock.id or self.results:
                return ""
            with self.lock.change(now := self._clock()) as session:
                session.status(now)
                self._flow.act(session, LEAVE, 0, now=now)
                if session.over:
                    return f"The {pages.noun(session)} is over. To see your results:"
                return f"{pages.left(session, session.status(now)).paragraphs[0]} To carry on:"
        except Unavailable:
            return "Your earlier answers are saved, and you get back the time lost. To carry on:"
        except StoreError:
            return (
                "Your earlier answers are saved, but any clock may still be running. To carry on:"
            )
        finally:
            self.lock.close()

    def _again(self, last: Session) -> None:
        """Straight to the first part: the candidate knows how the test works."""
        candidate = last.candidate.but(seed=secrets.randbits(53), exclude=(), test_date=None)
        try:
            self.lock.start_over()
        except Unavailable as error:
            return self._show(pages.not_saved(str(error)), {"": partial(self._again, last)})
        self._held, self._step = begin(last.plan, candidate), "ready"
        self._run(None)

    def _escape(self) -> Action:
        page = self.page
        if page.kind == "review" or (page.kind == "menu" and page.commands):
            return Action("Back", (page.commands.get("results") or page.buttons[0]).step)
        return page.commands.get("menu", Action("Close", LEAVE))

    def _run(self, step: str | None, on: Page | None = None, chosen: str = "") -> None:
        """Commit any step taken on a page, and show where it leads."""
        now, goal = self._clock(), self._step
        reply = chosen if on and on.kind in ("question", "sample") else None
        try:
            if step == BEGIN and self._held and not self.lock.id:
                self.lock.add(self._held)
                self._held = self.results = None
            with nullcontext(self._held) if self._held else self.lock.change(now) as session:
                if step is not None and on:
                    goal = self._flow.act(session, step, on.at, reply, now)
                page = self._flow.page(session, goal, now)
                if session.over and self._flow.reviews(session) and not self._held:
                    withdrawn = self.lock.store.withdrawn(session.plan.bank)
                    self._flow = replace(self._flow, withdrawn=withdrawn)
        except Unreadable as error:
            return self._show((on or self.page).put_back(reply, error))
        except Unavailable as error:
            self._deadlines = {}
            retry = partial(self._run, step, on, chosen)
            return self._show(pages.not_saved(str(error)), {"": retry})
        self._step, self._held = goal, session if session.over else self._held
        self._deadlines = {name: now + timedelta(seconds=s) for name, s in page.clocks.items()}
        self._show(page)
        if step == DRAFT and page == on:  # Half a number is no draft, but it stays on the screen.
            self.chosen = chosen

    def _show(self, page: Page, instead: dict[str, Callable[[], None]] | None = None) -> None:
        if page.kind == "menu":  # By digits, so that no stray answer is a command.
            options = {str(n): button.label for n, button in enumerate(page.buttons, 1)}
            page = replace(page, options=options, entry="one", chosen="1")
        self.page, self.chosen, self._instead = page, page.chosen, instead or {}
        if page.kind == "results":
            self.results = page


def _offer(earlier: Summary, fresh: Session) -> Page:
    started, bank = earlier.started.astimezone(), fresh.plan.bank
    changed = earlier.bank == bank.name and earlier.fingerprint != bank.fingerprint
    text = (
        f"You began {earlier.bank} on {started.day} {started:%B %Y at %H:%M}, and have done "
        f"{count(earlier.answered, 'question')}. "
        f"It keeps the {'questions and ' if changed else ''}settings that it began with."
    )
    buttons = Action("Resume it", "resume"), Action(f"Start a new test ({bank.name})", "new")
    return Page("menu", "You have an unfinished test", (text,), buttons=buttons)
