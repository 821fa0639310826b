"""Which page follows from a session and a step, and what each step does to the session.

A step is a word, and for some a question's place: `menu`, `question-7`. Nothing is kept between
calls, so a reload, a second tab or a new process gets the same page. Only `act` shows an item or
starts a clock, and a step that no longer fits the session does nothing.
"""

from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from cat_engine.adaptive.events import Declined, rescored_by
from cat_engine.adaptive.session import Session
from cat_engine.bank import Bank, Item
from cat_engine.delivery import pages, results
from cat_engine.delivery.content import CARRY_ON, DRAFT, LEAVE, SUBMIT, Page, parts, to
from cat_engine.delivery.questions import Question, Unreadable
from cat_engine.delivery.view import View

_CLOCKS = {"item": "question", "module": "module", "section": "part", "test": "test"}
_ON_A_QUESTION = ("answer", "skip", DRAFT, "clear", "flag", "unflag", SUBMIT)
_BREAKS = (DRAFT, "menu", "finish", LEAVE)
"""Steps that an unreadable reply does not hold up."""


@dataclass(frozen=True)
class Flow:
    """A front end's settings.

    Attributes:
        how_to_answer: A sentence for the sample question's page.
        result: Whether the candidate sees their scores.
        review: Whether they may then go through the questions, with the keys, even if the design
            does not say so.
        banks: Finds a bank by its fingerprint, for the review of a rescored test.
        name: Whom to welcome.
        withdrawn: The ids of items withdrawn since the test ended, to leave out of its review.
        earlier: Gives the candidate's sittings before this one, newest first.
        again: Whether they may begin another.
    """

    how_to_answer: str
    result: bool = True
    review: bool = False
    banks: Callable[[str], Bank] | None = None
    name: str = ""
    withdrawn: Container[str] = ()
    earlier: Callable[[], Iterable[Session]] = tuple
    again: bool = False

    def page(self, session: Session, step: str = "", now: datetime | None = None) -> Page:
        """The page for a step or, if there is none now, for where the test stands."""
        logged = len(session.events)
        status = session.status(now)
        name, number = parts("late" if len(session.events) > logged else step)
        view = View(session, status)
        # The log does not say whether a rating was left unanswered by choice or for lack of time.
        blank = not view.on_show and any(isinstance(event, Declined) for event in view.since)
        if name == "late" and (view.ran_out or blank):
            page = pages.time_up(session, view.since)
        elif session.over:
            page = self._ending(view, name, number)
        elif not view.last and name in ("", "sample", "ready"):
            page = self._opening(view, name, number)
        else:
            page = view.in_progress(name, number)
        running = {} if status.paused else status.seconds_left
        return replace(
            page,
            test=session.plan.bank.name,
            at=page.at or len(view.shown),
            clocks={_CLOCKS[scope]: seconds for scope, seconds in running.items()},
            commands=page.commands | view.commands(page.at or number),
        )

    def act(
        self,
        session: Session,
        step: str,
        at: int,
        reply: str | None = None,
        now: datetime | None = None,
    ) -> str:
        """Take a step from the page with this `at`, and return the step to show.

        `reply` is what stood in the page's answer field, if it had one. Whatever the step, it is
        kept as a draft. If it cannot be read, `Unreadable` says why, for `Page.put_back`.
        """
        now, logged = now or datetime.now(UTC), len(session.events)
        view = View(session, session.status(now))
        name, number = parts(step)
        if len(session.events) > logged:
            return "late"
        if name == "tried":
            return pages.after_sample(session, reply or "")
        if session.over:
            return "results" if name == CARRY_ON else step
        item = view.on_show.get(at)
        if name in _ON_A_QUESTION and not (item and _can(session, name)):
            return to("question", at)
        if item and not (view.status.paused and name in _BREAKS):
            session.unpause(now)
            if name == "clear" or (reply is not None and name not in ("answer", "skip")):
                kept = "" if name == "clear" else reply or ""
                _keep_draft(session, item, kept, name not in _BREAKS, now)
        current, timing = item is not None or at == len(view.shown), session.plan.design.timing
        match name:
            case "answer" if item:
                session.answer(item.id, choice=Question(session, item).choice(reply or ""), now=now)
            case "skip" if item:
                session.skip(item.id, now)
            case "submit":
                session.submit(now)
            case "continue" if current:
                session.unpause(now)
            case "begin" if current:
                session.unpause(now)
                return "" if session.next_stage(now) else "results"
            case "flag" | "unflag" if item:
                session.flag(item.id, name == "flag", now)
                return to("question", at)
            case "draft" | "clear":
                return to("question", at)
            case "menu" | "leave" if view.status.seconds_left and timing.allow_pause:
                session.pause(now)
                return step
            case "end" if view.last:
                session.finish(now)
            case _:
                return step
        return _carry_on(session, number, now)

    def reviews(self, session: Session) -> bool:
        return self.review or session.plan.design.feedback.review

    def _opening(self, view: View, name: str, number: int) -> Page:
        session = view.session
        if name == "ready":
            return pages.ready(session, view.status, pages.sample_feedback(session, number))
        if name == "sample":
            return pages.sample(session, self.how_to_answer)
        return pages.welcome(session, self.name)

    def _ending(self, view: View, name: str, number: int) -> Page:
        session = view.session
        if name not in ("results", "review", "back") and view.ran_out:
            return pages.time_up(session, view.since)
        items = []
        if self.reviews(session):
            latest = rescored_by(session.events)
            bank = self.banks(latest) if latest and self.banks else session.plan.bank
            items = results.to_review(session, bank, self.withdrawn)
        if name == "review" and 1 <= number <= len(items):
            return results.review(session, items, number)
        return results.results(session, self.result, bool(items), self.earlier(), self.again)


def _can(session: Session, name: str) -> bool:
    """Whether the design lets this be done to a question."""
    if session.plan.multistage:
        return name not in ("answer", "skip")
    return name in ("answer", DRAFT, "clear") or (
        name == "skip" and session.plan.design.timing.allow_skip
    )


def _keep_draft(session: Session, item: Item, reply: str, insist: bool, now: datetime) -> None:
    """A reply that cannot be read clears the draft, or the 1,00 of 1,000 would count if time
    ended. With `insist`, it also raises `Unreadable`."""
    draft = None
    try:
        draft = Question(session, item).choice(reply) if reply.strip() else None
    except Unreadable:
        if insist:
            raise
    finally:
        session.mark(item.id, draft, now)


def _carry_on(session: Session, number: int, now: datetime) -> str:
    """Show the next question, unless the candidate is to begin it themselves."""
    if not session.over and View(session, session.status(now)).at_a_start:
        return "ready"
    return to("question", number) if session.next_stage(now) else "results"
