"""The JSON API's calls for running a testing window. Each is one call of the library."""

import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Query
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field

from cat_engine.adaptive.session import MAX_RESTORED_SECONDS, Session
from cat_engine.api import operating
from cat_engine.api.operating import Active, Amended, Erased, Listed, Page, Withdrawal
from cat_engine.server.access import Operator
from cat_engine.server.bodies import Body, ItemId, Line, Moment, as_object, json_router
from cat_engine.server.logs import logger
from cat_engine.server.messages import State, state_of
from cat_engine.store import Store
from cat_engine.store.amendments import restore_all, restore_once

router = json_router("For the operator")
AMENDED = as_object(Amended)


class Items(Body):
    items: list[ItemId] = Field(min_length=1)
    bank: Line | None = Field(None, description="If banks use the ids for different questions.")


class ToWithdraw(Items):
    reason: Line = ""
    drop: bool = Field(False, strict=True, description="Also take them out of past scores.")


class Listing(Body):
    cursor: Line | None = Field(None, description="From the page before, however long ago.")
    limit: int = Field(100, ge=1, le=1000)
    candidate: Line | None = None
    bank: Line | None = None
    design: Line | None = None
    over: bool | None = None
    changed_since: Moment | None = Field(None, examples=["2026-05-04T00:00:00Z"])


class ToErase(Body):
    """With both `candidate` and `before`, only the sessions that meet both."""

    candidate: Line | None = None
    before: Moment | None = Field(None, description="Last changed before this time.")
    save: bool = Field(True, strict=True, description="If false, only count them.")


class LostTime(Body):
    seconds: float = Field(gt=0, le=MAX_RESTORED_SECONDS)
    reason: str = Field(min_length=1, max_length=500, description="Each reason counts once.")


class Restored(BaseModel):
    sessions: int


@router.get("/sessions", response_model=as_object(Page, sessions=list[as_object(Listed)]))  # type: ignore[misc]
def list_sessions(caller: Operator, query: Annotated[Listing, Query()]) -> Page:
    """Sessions with their results, in the order of their last change.

    Keep the last cursor, and send it later with the same filters to get all that has changed since.
    """
    return operating.page_of_sessions(caller.service.store, **dict(query))


@router.get("/activity", response_model=list[as_object(Active)])  # type: ignore[misc]
def watch_sessions(caller: Operator, bank: Line | None = None) -> list[Active]:
    """Who is testing, and when they last answered."""
    return operating.watch_sessions(caller.service.store, bank=bank)


@router.post("/withdrawals", response_model=AMENDED)
def withdraw_items(caller: Operator, body: ToWithdraw) -> Amended:
    """Once this returns, no session on any worker is given these items again."""
    store = caller.service.store
    return operating.withdraw_items(
        store, body.items, bank=body.bank, reason=body.reason, drop=body.drop
    )


@router.get("/withdrawals", response_model=list[as_object(Withdrawal)])  # type: ignore[misc]
def list_withdrawn(caller: Operator) -> list[Withdrawal]:
    return operating.list_withdrawn(caller.service.store)


@router.post("/reinstatements", response_model=AMENDED)
def reinstate_items(caller: Operator, body: Items) -> Amended:
    """Undo a withdrawal, for new sessions and for past scores."""
    return operating.reinstate_items(caller.service.store, body.items, bank=body.bank)


@router.post("/erasures", response_model=as_object(Erased))
def erase_sessions(caller: Operator, body: ToErase) -> Erased:
    """Erase a candidate's sessions, or all older than a date. It cannot be undone."""
    return operating.erase_sessions(caller.service.store, **dict(body))


def _scratch() -> Iterator[Path]:
    """A private folder that goes once the reply is sent, even if the caller hangs up."""
    with tempfile.TemporaryDirectory(prefix="cat-engine-backup-") as folder:
        yield Path(folder)


@router.get("/backup", response_class=FileResponse)
def back_up(caller: Operator, folder: Annotated[Path, Depends(_scratch)]) -> FileResponse:
    """Download a copy of a SQLite store, with all that was acknowledged before this call."""
    operating.back_up(caller.service.store, path := folder / "backup.db")
    name = f"sessions-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.db"
    return FileResponse(path, media_type="application/vnd.sqlite3", filename=name)


@router.post("/sessions/{session}/time")
def restore_time(caller: Operator, session: str, body: LostTime) -> State:
    """Give back time lost outside the service. Call it before anything else touches the session."""

    def reply(current: Session) -> State:
        restore_once(current, body.seconds, body.reason)
        return state_of(session, current, False, caller.now)

    state = caller.apply(session, reply)
    logger.info("time restored", extra={"fields": {"session": session, **dict(body)}})
    return state


@router.post("/time")
def restore_time_to_all(caller: Operator, body: LostTime) -> Restored:
    """Give back time to every open session whose clock is running."""
    return Restored(sessions=restore_everyone(caller.service.store, body))


def restore_everyone(store: Store, lost: LostTime) -> int:
    count = restore_all(store, lost.seconds, lost.reason)
    logger.info("time restored", extra={"fields": {"sessions": count, **dict(lost)}})
    return count
