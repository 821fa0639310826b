"""The JSON API's sessions. A route returns once its change is committed, and is safe to retry."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Depends, Header, HTTPException
from pydantic import BaseModel, ConfigDict, Field

from cat_engine.adaptive.events import EventRecord, record, rescored_by, shown
from cat_engine.adaptive.session import Session
from cat_engine.delivery import results
from cat_engine.errors import SessionError
from cat_engine.server import answers
from cat_engine.server.access import Caller, Operator, requiring
from cat_engine.server.bodies import json_router
from cat_engine.server.direct import DirectRoute
from cat_engine.server.messages import (
    Module,
    Report,
    Reviewed,
    State,
    module_of,
    report_of,
    reviewed,
    state_of,
)
from cat_engine.server.service import CandidateSettings, TestChoice

Anyone = Annotated[Caller, Depends(requiring("candidate"))]
View = TypeVar("View", bound=State)

candidate = json_router("For the platform or the candidate", DirectRoute)
platform = json_router("For the platform")


class Start(CandidateSettings, TestChoice):
    model_config = ConfigDict(json_schema_extra={"examples": [{"candidate": "applicant-17"}]})


class Admission(BaseModel):
    session: str
    token: str = Field(description="For the candidate: it reaches this session only, for a week.")


@candidate.post("/sessions/{session}/answers")
def answer_item(caller: Anyone, session: str, body: answers.Answer) -> State:
    """Answer the pending item, and get the next. In a module, the last answer submits it."""

    def reply(current: Session) -> State:
        answered, at = answers.take_answer(body, caller.is_candidate, current, caller.now)
        return state_of(session, answered, caller.is_candidate, at)

    return caller.apply(session, reply)


@candidate.get("/sessions/{session}")
def get_state(caller: Anyone, session: str) -> State:
    """Where the test stands. It shows no new item, so it starts no clock."""
    return _after(caller, session, Session.status, state_of)


@candidate.get("/sessions/{session}/item")
def get_item(caller: Anyone, session: str) -> State:
    """Show the pending item, the same one until it is answered."""
    return _after(caller, session, answers.show_item, state_of)


@candidate.get("/sessions/{session}/module")
def get_module(caller: Anyone, session: str) -> Module:
    """Show a multistage test's module with its drafts, the same one until it is submitted."""
    return _after(caller, session, answers.show_next, module_of)


@candidate.post("/sessions/{session}/marks")
def mark_item(caller: Anyone, session: str, body: answers.Mark) -> State:
    """Keep, change or clear a draft. If time ends, it counts as the answer."""
    return _after(caller, session, partial(answers.take_draft, body, caller.is_candidate), state_of)


@candidate.post("/sessions/{session}/flags")
def flag_item(caller: Anyone, session: str, body: answers.Flag) -> State:
    """Set or take away a reminder to come back to an item of the module."""
    return _after(caller, session, partial(answers.take_flag, body, caller.is_candidate), state_of)


@candidate.post("/sessions/{session}/submit")
def submit_module(caller: Anyone, session: str, body: answers.Submission) -> Module:
    """Close the module for good, with its drafts as its answers, and get the next."""
    submit = partial(answers.take_submission, body, caller.is_candidate)
    return _after(caller, session, submit, module_of)


@candidate.post("/sessions/{session}/finish")
def finish_session(caller: Anyone, session: str) -> State:
    """End the test now. The design's `scoring.unfinished` says how what is left is scored."""
    return _after(caller, session, Session.finish, state_of)


@candidate.post("/sessions/{session}/pause")
def pause_session(caller: Anyone, session: str) -> State:
    """Stop the clocks and hide the item, if the design has `timing.allow_pause`."""
    return _after(caller, session, Session.pause, state_of)


@candidate.post("/sessions/{session}/unpause")
def unpause_session(caller: Anyone, session: str) -> State:
    return _after(caller, session, Session.unpause, state_of)


@candidate.get("/sessions/{session}/result")
def get_result(caller: Anyone, session: str) -> Report:
    """The result issued or, before the end, the one that finishing now would give.

    Whatever the test has no grounds for is null. Someone who has answered nothing has none: 409.
    A candidate gets it only after the end, and if the design has `feedback.result`.
    """

    def reply(current: Session) -> Report:
        if caller.is_candidate:
            _require_feedback(current, "result")
        return report_of(current, caller.is_candidate)

    return caller.apply(session, reply)


@candidate.get("/sessions/{session}/review")
def get_review(caller: Anyone, session: str) -> list[Reviewed]:
    """After the end, each question with its key, if the design has `feedback.review`."""
    store = caller.service.store

    def reply(current: Session) -> list[Reviewed]:
        _require_feedback(current, "review")
        latest, order = rescored_by(current.events), shown(current.events)
        bank = store.plans.bank(latest) if latest else current.plan.bank
        items = results.to_review(current, bank, store.withdrawn(bank))
        return [
            reviewed(results.review(current, items, place), order.index(item.id) + 1)
            for place, item in enumerate(items, 1)
        ]

    return caller.apply(session, reply)


@platform.post("/sessions", status_code=201)
def start_session(
    caller: Operator,
    idempotency_key: Annotated[str, Header(min_length=1, max_length=200)],
    body: Start | None = None,
) -> Admission:
    """Start a session. No clock runs until its first item is asked for.

    `Idempotency-Key` is your own unique name for this attempt: a retry gets the same session.
    """
    service, body = caller.service, body or Start.model_validate({})
    session = service.start(service.offer(body.bank, body.design), body, f"v1 {idempotency_key}")
    # A try that timed out can be served after its retry, and must not end the token in use.
    has_begun = (summary := service.store.summary(session)).updated != summary.started
    return Admission(session=session, token=service.candidate_token(session, has_begun))


@platform.post("/sessions/{session}/tokens", status_code=201)
def replace_token(caller: Operator, session: str) -> Admission:
    """A new token for the candidate. Their others stop working at once."""
    caller.service.store.summary(session)
    return Admission(session=session, token=caller.service.candidate_token(session))


@platform.get("/sessions/{session}/events", response_model_exclude_defaults=True)
def get_events(caller: Operator, session: str) -> list[EventRecord]:
    """The audit trail. Its letters are the bank's, however the options were shuffled."""

    def trail(current: Session) -> list[EventRecord]:
        current.status()  # It logs the deadlines that have passed.
        return [record(event) for event in current.events]

    return caller.apply(session, trail)


def _require_feedback(session: Session, what: str) -> None:
    if not getattr(session.plan.design.feedback, what):
        raise HTTPException(403, f"this test does not show its {what}")
    session.status()
    if not session.over:
        raise SessionError(f"the {what} is shown once the test is over")


def _after(
    caller: Caller,
    session_id: str,
    action: Callable[[Session, datetime], object],
    view: Callable[[str, Session, bool, datetime], View],
) -> View:
    def reply(session: Session) -> View:
        action(session, caller.now)
        return view(session_id, session, caller.is_candidate, caller.now)

    return caller.apply(session_id, reply)
