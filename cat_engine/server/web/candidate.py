"""A candidate's test, at their private link. `delivery` decides the pages, and this serves them.

The link is all that a request needs, so there is no cookie to forge or to lose. A GET starts no
clock and spends no attempt: until a form says Begin, the pages come from a session that is not
stored. Each form names its attempt and its page, so one that is stale or sent twice does nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import TypeVar
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.datastructures import QueryParams

from cat_engine.adaptive.events import Rescored, TimeRestored, Withdrawn
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.session import Session
from cat_engine.api.designs import begin
from cat_engine.api.questions import require_questions
from cat_engine.delivery import BEGIN, DRAFT, Action, Flow, Page, Unreadable
from cat_engine.errors import InputError, SessionError
from cat_engine.report.invitations import moment
from cat_engine.server.logs import logger
from cat_engine.server.pictures import picture_response
from cat_engine.server.service import CandidateSettings, service_of
from cat_engine.server.web.site import FROM_SCRIPT, PageRoute, Refusal, form_of, number_in, render
from cat_engine.store import Damaged, NotFound, StoreError
from cat_engine.store.invitations import Invitations

STILL_AT_WORK = timedelta(hours=1)
"""A link that closes does not interrupt someone who has done anything this recently."""
_HOW_TO_ANSWER = "Give your answer, and then press the button below it."
_MOVED_ON = "That question was already answered, so the test has moved on."
_ASK = "Ask whoever invited you"
_LESSER = ("previous", "flag", "clear", "overview", "skip", "results", "menu")
T = TypeVar("T")

router = APIRouter(route_class=PageRoute)


@router.api_route("/t/{link:path}", methods=["GET", "HEAD"])
async def show_page(request: Request, link: str) -> Response:
    query = request.query_params
    return await run_in_threadpool(lambda: _Visit(request, link, query).show())


@router.post("/t/{link:path}")
async def take_step(request: Request, link: str) -> Response:
    form = await form_of(request)
    return await run_in_threadpool(lambda: _Visit(request, link, form).act())


class _Visit:
    """One request to a link, with the fields of its query or its form."""

    def __init__(self, request: Request, link: str, fields: QueryParams) -> None:
        self._request, self._fields, self._now = request, fields, datetime.now(UTC)
        self._service = service_of(request)
        self._book = Invitations(self._service.store.database)
        if (invitation := self._book.by_link(link)) is None:
            raise Refusal(
                404,
                "This link does not work",
                "Check that you have all of it: a long link can break in an e-mail.",
                f"It may also have been replaced. {_ASK} for a new one.",
            )
        self._invitation, self._terms = invitation, invitation.terms
        self._session_id = invitation.sessions[-1] if invitation.sessions else None
        """None while an attempt has not begun."""
        self._attempt = max(len(invitation.sessions), 1)
        self._step, asked = fields.get("step", ""), number_in(fields, "attempt")
        if asked == self._attempt + 1 and self._session_id and self._with(self._may_go_again):
            self._session_id, self._attempt = None, asked
        self._stale = asked != self._attempt

    def show(self) -> Response:
        page, again = self._with(lambda session: self._page(session, self._step))
        if "picture" not in self._fields:
            return self._render(page, again, self._step)
        if self._stale or not page.picture or page.at != number_in(self._fields, "picture"):
            raise Refusal(404, "There is no such picture", "Its question is no longer on show.")
        return picture_response(page.picture)

    def act(self) -> Response:
        fields, at = self._fields, number_in(self._fields, "at")
        reply = ",".join(fields.getlist("reply")) if "entry" in fields else None
        if self._step != "answer" and reply == fields.get("untouched"):
            reply = None  # Leaving a question must not undo what another tab has put there since.
        if self._step == BEGIN and not (self._session_id or self._stale):
            self._begin()

        def take(session: Session) -> tuple[str, Page, bool]:
            logged = len(session.events)
            try:
                flow = self._flow(session)
                step = "" if self._stale else flow.act(session, self._step, at, reply, self._now)
            except SessionError:  # Such as a skip that the design does not allow.
                step = ""
            except Unreadable as error:
                page, again = self._page(session, step := f"question-{at}")
                return step, page.put_back(reply, error), again
            page, again = self._page(session, step)
            if self._step in ("answer", DRAFT) and page.at != at and len(session.events) == logged:
                page = replace(page, remark=page.remark or _MOVED_ON * (page.kind == "question"))
            return step, page, again

        step, page, again = self._with(take)
        if FROM_SCRIPT not in self._request.headers and not (page.problem or page.remark):
            return RedirectResponse(self._query(step), 303)
        stands = page.kind == "question" and page.at == at and not self._stale
        if self._step == DRAFT and stands and not page.slots and "redraw" not in fields:
            return Response(status_code=204)
        return self._render(page, again, step)

    def _with(self, action: Callable[[Session], T]) -> T:
        """Run on the attempt's session, if the link is open. What it logs is committed first."""

        def if_open(session: Session) -> T:
            self._check_dates(session)
            return action(session)

        if self._session_id is None:
            return if_open(self._unstored(self._plan()))
        try:
            return self._service.apply(self._session_id, if_open)
        except NotFound:
            raise Refusal(410, "This test has been erased", f"{_ASK} about it.") from None
        except Damaged as error:
            logger.error("%s", error)
            advice = f"{_ASK}: the service's log says why."
            raise Refusal(409, "This test cannot be opened", advice) from None

    def _check_dates(self, session: Session) -> None:
        opens, closes = self._terms.opens, self._terms.closes
        if opens and self._now < opens and not self._session_id:
            when = f"It opens on {moment(opens)}. Come back to this link then."
            raise Refusal(403, "This test is not open yet", when)
        if closes and self._now > closes and not self._at_work(session):
            saved = ["The answers that you gave are saved."] * bool(self._session_id)
            when = f"It closed on {moment(closes)}. {_ASK} if you still need it."
            raise Refusal(410, "This link has expired", when, *saved)

    def _at_work(self, session: Session) -> bool:
        status = session.status(self._now)
        own = (e for e in session.events if not isinstance(e, (Withdrawn, Rescored, TimeRestored)))
        recent = any(self._now - event.at < STILL_AT_WORK for event in own)
        return recent or bool(status.seconds_left and not status.paused)

    def _may_go_again(self, session: Session) -> bool:
        session.status(self._now)
        closed = self._terms.closes and self._now > self._terms.closes
        return session.over and self._attempt < self._terms.attempts and not closed

    def _plan(self) -> Plan:
        try:
            return self._service.offer(self._invitation.bank, self._invitation.design)
        except InputError as error:
            if isinstance(error, StoreError) and not isinstance(error, NotFound):
                raise
            advice = f"Your link is good, and nothing is lost. {_ASK} when it will be on."
            raise Refusal(404, "This test is not on just now", advice) from None

    def _unstored(self, plan: Plan) -> Session:
        if not _can_be_shown(plan):
            advice = f"Some of its questions are incomplete. {_ASK}: the service's log names them."
            raise Refusal(409, "This test cannot be shown", advice)
        try:
            return begin(plan, self._terms.candidate())
        except InputError:
            advice = f"It has changed since you were invited. {_ASK} to invite you again."
            raise Refusal(409, "This test needs to know more about you", advice) from None

    def _begin(self) -> None:
        """Two tabs that begin at once make the same request, and so get the same session."""
        self._check_dates(self._unstored(plan := self._plan()))
        own = self._terms.model_dump(include={"group", "birth_date", "extended_time"})
        settings = CandidateSettings(candidate=self._invitation.candidate, **own)
        key = self._invitation.id
        started = self._service.start(plan, settings, f"link {key} {self._attempt} {own}")
        self._session_id = self._book.spend(key, self._attempt, started)

    def _flow(self, session: Session) -> Flow:
        shown, store = session.plan.design.feedback, self._service.store
        return Flow(
            _HOW_TO_ANSWER,
            shown.result,
            shown.review,
            store.plans.bank,
            self._terms.name,
            store.withdrawn(session.plan.bank) if session.over and shown.review else (),
            self._earlier,
            session.over and self._may_go_again(session),
        )

    def _earlier(self) -> Iterator[Session]:
        """This link's attempts before the one on show, newest first."""
        for session_id in reversed(self._invitation.sessions[: self._attempt - 1]):
            with suppress(NotFound, Damaged):
                yield self._service.store.load(session_id)

    def _page(self, session: Session, step: str) -> tuple[Page, bool]:
        """The page, and whether it offers another attempt."""
        page = self._flow(session).page(session, step, self._now)
        return page, page.kind == "results" and self._may_go_again(session)

    def _render(self, page: Page, again: bool, step: str) -> Response:
        if page.kind == "question":
            step = f"question-{page.at}"
        return render(
            self._request,
            "candidate.html",
            422 if page.problem else 200,
            page=page,
            name=self._terms.name,
            attempt=self._attempt,
            commands=_lesser_commands(page),
            query=self._query(step),
            picture=f"{self._query(step)}&picture={page.at}",
            again=again and f"?attempt={self._attempt + 1}",
        )

    def _query(self, step: str) -> str:
        return "?" + urlencode({"attempt": self._attempt, "step": step[:40]})


@lru_cache(maxsize=64)
def _can_be_shown(plan: Plan) -> bool:
    """`invite` checked, but the bank may have been changed since."""
    try:
        require_questions(plan.bank, plan.design)
    except InputError as error:
        logger.error("%s", error)
        return False
    return True


def _lesser_commands(page: Page) -> dict[str, Action]:
    """Those beside the main button. The rest are in the menu."""
    words = _LESSER if page.kind in ("question", "review") else ()
    commands = {word: page.commands[word] for word in words if word in page.commands}
    return {word: action for word, action in commands.items() if action not in page.buttons}
