"""Reading many sessions without replaying any: their summaries and logs, a page at a time."""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sql

from cat_engine.adaptive.events import Candidate, Event
from cat_engine.store.database import Damaged, Database, naming_damage
from cat_engine.store.journal import STEP_COLUMNS, events_of
from cat_engine.store.schema import plans, sessions, steps

_FIRST_PAGE, PAGE = 50, 500
"""Many callers want only the first few."""


class Summary(NamedTuple):
    """A session, without its log.

    Attributes:
        id: The session's id.
        candidate: The name given to `Store.add`.
        bank: The bank's name.
        design: The design's name.
        fingerprint: The bank's fingerprint.
        plan: The key of the bank and the design themselves, in `Store.plans`.
        started: When it was added, in UTC.
        updated: When it last changed.
        answered: Items answered, skipped or timed out.
        over: Whether the test has ended.
        group: The candidate's group, such as a grade, if one was given.
        due: The first deadline that was running when it last changed. It may have passed since.
    """

    id: str
    candidate: str
    bank: str
    design: str
    fingerprint: str
    plan: str
    started: datetime
    updated: datetime
    answered: int
    over: bool
    group: str | None = None
    due: datetime | None = None


def named(session: Summary) -> str:
    """For messages: its id, and whose it is."""
    return f"{session.id} ({session.candidate})" if session.candidate else session.id


SUMMARIES = sql.select(
    *sessions.c["id", "candidate"],
    *plans.c["bank", "design", "fingerprint"],
    *sessions.c["plan", "started", "updated", "answered", "ended", "start", "due"],
    *sessions.c["serial", "change"],
).select_from(sessions.join(plans))


def matching(candidate: str | None, on: list[str] | None, over: bool | None) -> sql.Select[Any]:
    """`on` has the keys of the plans. A session whose deadline has passed may or may not be over,
    so it is found either way."""
    query = SUMMARIES
    if candidate is not None:
        impossible = re.search("[\0\ud800-\udfff]", candidate)  # The drivers refuse these.
        query = query.where(sql.false() if impossible else sessions.c.candidate == candidate)
    if on is not None:
        query = query.where(sessions.c.plan.in_(on))
    if over is not None:
        query = query.where(sessions.c.ended | overdue() if over else ~sessions.c.ended)
    return query


def overdue() -> sql.ColumnElement[bool]:
    return sessions.c.due <= time.time()


def count_of(database: Database, query: sql.Select[Any]) -> int:
    return int(database.rows(sql.select(sql.func.count()).select_from(query.subquery()))[0][0])


def each(database: Database, query: sql.Select[Any]) -> Iterator[Summary]:
    """Oldest first."""
    return (summary for page in pages(database, query) for summary in page.values())


def pages(
    database: Database, query: sql.Select[Any], newest_first: bool = False
) -> Iterator[dict[int, Summary]]:
    """Summaries by serial number. No connection is held between pages."""
    serial = sessions.c.serial
    rest = query = query.order_by(serial.desc() if newest_first else serial)
    size = min(_FIRST_PAGE, PAGE)
    while rows := database.rows(rest.limit(size)):
        yield {row.serial: summary_of(row) for row in rows}
        if len(rows) < size:
            return
        size = PAGE
        last = rows[-1].serial
        rest = query.where(serial < last if newest_first else serial > last)


def logs_of(
    database: Database, page: dict[int, Summary]
) -> Iterator[tuple[Summary, list[Event] | Damaged]]:
    """Each session's events or, for one whose rows are damaged, the error that names it."""
    try:
        found = _steps_of(database, list(page))
    except Damaged:  # Each is then read alone, to find out whose they are.
        found = None
    for serial, summary in page.items():
        try:
            with naming_damage(f"session {summary.id}"):
                own = (_steps_of(database, [serial]) if found is None else found).get(serial)
                if own is None:  # It has just been erased.
                    continue
                events = events_of(own)
                Candidate.model_validate_json(own[-1].start)
        except Damaged as damage:
            yield summary, damage
        else:
            yield summary, events


def summary_of(row: Sequence[Any]) -> Summary:
    *names, started, updated, answered, over, start, due = row[:-2]
    times, group = (datetime.fromtimestamp(at, UTC) for at in (started, updated)), None
    with suppress(ValueError, AttributeError):  # `logs_of` reports the damage.
        group = json.loads(start).get("group")
    due = due and datetime.fromtimestamp(due, UTC)
    return Summary._make((*names, *times, answered, bool(over), group, due))


def _steps_of(database: Database, serials: list[int]) -> dict[int, list[sql.Row[Any]]]:
    start = sql.case((steps.c.position < sessions.c.last_step, None), else_=sessions.c.start)
    query = sql.select(sessions.c.serial, start.label("start"), *STEP_COLUMNS)
    query = query.select_from(sessions.outerjoin(steps))
    query = query.where(sessions.c.serial.in_(serials)).order_by(
        sessions.c.serial, steps.c.position
    )
    return {serial: list(own) for serial, own in groupby(database.rows(query), lambda row: row[0])}
