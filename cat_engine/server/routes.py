"""The JSON API. A route returns only after its change is committed, and is safe to retry."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Header
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from cat_engine.adaptive.events import EventRecord, record
from cat_engine.adaptive.session import MAX_RESTORED_SECONDS, Session
from cat_engine.server.access import Caller, requiring
from cat_engine.server.bodies import Body, SmallRoute
from cat_engine.server.logs import logger
from cat_engine.server.messages import (
    Answer,
    Failure,
    Mark,
    Report,
    State,
    report_of,
    state_of,
    take_answer,
    take_draft,
)
from cat_engine.server.service import CandidateSettings
from cat_engine.store import Store
from cat_engine.store.amendments import restore_all, restore_once

Operator = Annotated[Caller, Depends(requiring())]
Anyone = Annotated[Caller, Depends(requiring("candidate"))]

router = APIRouter(
    prefix="/v1",
    route_class=SmallRoute,
    responses={"default": {"model": Failure, "description": "A refusal. After 503, try again."}},
)
platform, candidate = "For the platform", "For the platform or the candidate"


class Start(CandidateSettings):
    bank: str | None = Field(None, description="A name from `/v1/tests`. By default, the first.")
    design: str | None = None

    model_config = ConfigDict(json_schema_extra={"examples": [{"candidate": "applicant-17"}]})


class Admission(BaseModel):
    session: str
    token: str = Field(description="For the candidate: it reaches this session only, for a week.")


class OnOffer(BaseModel):
    bank: str
    design: str


class LostTime(Body):
    seconds: float = Field(gt=0, le=MAX_RESTORED_SECONDS)
    reason: str = Field(min_length=1, max_length=500, description="Each reason counts once.")


class Restored(BaseModel):
    sessions: int


@router.get("/tests", tags=[platform])
def list_tests(caller: Operator) -> list[OnOffer]:
    """The tests on offer."""
    return [OnOffer(bank=offer.bank, design=offer.design) for offer in caller.service.offers]


@router.post("/sessions", status_code=201, tags=[platform])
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
    return Admission(session=session, token=service.candidate_token(session))


@router.get("/sessions/{session}", tags=[candidate])
def get_state(caller: Anyone, session: str) -> State:
    """Where the test stands. It shows no new item, so it starts no clock."""
    return _after(caller, session, Session.status)


@router.get("/sessions/{session}/item", tags=[candidate])
def get_item(caller: Anyone, session: str) -> State:
    """Show the pending item, the same one until it is answered."""
    return _after(caller, session, lambda s, now: s.status(now).paused or s.next_item(now))


@router.post("/sessions/{session}/answers", tags=[candidate])
async def answer_item(caller: Anyone, session: str, body: Answer) -> State:
    """Answer the pending item, and get the next. A retry gets the same reply."""
    now = datetime.now(UTC)

    def reply(current: Session) -> State:
        answered, at = take_answer(current, body, caller.is_candidate, now)
        return state_of(session, answered, caller.is_candidate, at)

    # A plain `def` would cost the busiest route a second trip to a thread, to check the reply.
    return await run_in_threadpool(lambda: caller.service.apply(session, reply))


@router.post("/sessions/{session}/marks", tags=[candidate])
def mark_item(caller: Anyone, session: str, body: Mark) -> State:
    """Note a choice that is not yet confirmed. If time ends, it counts as the answer."""
    return _after(caller, session, lambda s, now: take_draft(s, body, caller.is_candidate, now))


@router.post("/sessions/{session}/finish", tags=[candidate])
def finish_session(caller: Anyone, session: str) -> State:
    """End the test now. The design's `scoring.unfinished` says how what is left is scored."""
    return _after(caller, session, Session.finish)


@router.post("/sessions/{session}/pause", tags=[platform])
def pause_session(caller: Operator, session: str) -> State:
    """Stop the clocks and hide the item, where the design allows it."""
    return _after(caller, session, Session.pause)


@router.post("/sessions/{session}/unpause", tags=[platform])
def unpause_session(caller: Operator, session: str) -> State:
    return _after(caller, session, Session.unpause)


@router.get("/sessions/{session}/result", tags=[platform])
def get_result(caller: Operator, session: str) -> Report:
    """The result issued or, before the end, the one that finishing now would give.

    Whatever the test has no grounds for is null. Someone who has answered nothing has none: 409.
    """
    return caller.service.apply(session, report_of)


@router.get("/sessions/{session}/events", tags=[platform], response_model_exclude_defaults=True)
def get_events(caller: Operator, session: str) -> list[EventRecord]:
    """The audit trail."""

    def trail(current: Session) -> list[EventRecord]:
        current.status()  # It logs the deadlines that have passed.
        return [record(event) for event in current.events]

    return caller.service.apply(session, trail)


@router.post("/sessions/{session}/tokens", status_code=201, tags=[platform])
def replace_token(caller: Operator, session: str) -> Admission:
    """Another token for the candidate."""
    caller.service.store.summary(session)
    return Admission(session=session, token=caller.service.candidate_token(session))


@router.post("/sessions/{session}/time", tags=[platform])
def restore_time(caller: Operator, session: str, body: LostTime) -> State:
    """Give back time lost to an outage. Call it before anything else touches the session."""
    state = _after(caller, session, lambda s, _: restore_once(s, body.seconds, body.reason))
    logger.info("time restored", extra={"fields": {"session": session, **dict(body)}})
    return state


@router.post("/time", tags=[platform])
def restore_time_to_all(caller: Operator, body: LostTime) -> Restored:
    """Give back time to every open session whose clock is running."""
    return Restored(sessions=restore_everyone(caller.service.store, body))


def restore_everyone(store: Store, lost: LostTime) -> int:
    count = restore_all(store, lost.seconds, lost.reason)
    logger.info("time restored", extra={"fields": {"sessions": count, **dict(lost)}})
    return count


def _after(caller: Caller, session_id: str, action: Callable[[Session, datetime], object]) -> State:
    now = datetime.now(UTC)

    def reply(session: Session) -> State:
        action(session, now)
        return state_of(session_id, session, caller.is_candidate, now)

    return caller.service.apply(session_id, reply)
