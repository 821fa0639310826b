"""Sessions in the order of their last change, a page at a time, missing none."""

import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sql

from cat_engine.adaptive.events import Event, answers, ending, status_of
from cat_engine.adaptive.result import Result
from cat_engine.errors import InputError
from cat_engine.store.catalogue import BankChoice
from cat_engine.store.database import Conflict, Damaged, NotFound
from cat_engine.store.migration import last_change
from cat_engine.store.plans import storable
from cat_engine.store.results import Record, latest_result
from cat_engine.store.schema import plans, sessions
from cat_engine.store.store import Store
from cat_engine.store.summaries import SUMMARIES, each, logs_of, matching, overdue, summary_of

MAX_PAGE = 1000


class Listed(NamedTuple):
    """A session on a `Page`.

    Attributes:
        id: The session's id.
        candidate: The name given to `Store.add`.
        bank: The bank's name, or its label if other banks have that name.
        design: The design's name.
        group: The candidate's group, if one was given.
        started: When it was added, in UTC.
        updated: The time of its last event.
        status: As in `list_sessions`, or `damaged`.
        over: Whether the test has ended.
        answered: Items answered, skipped or timed out.
        points: The sum of their scores, which is the number right if all are right or wrong.
        result: The one last issued. None before the end, or if nothing was answered.
        problem: What is wrong with a damaged session, which has no counts and no result.
    """

    id: str
    candidate: str
    bank: str
    design: str
    group: str | None
    started: datetime
    updated: datetime
    status: str
    over: bool
    answered: int | None = None
    points: int | None = None
    result: Result | None = None
    problem: str | None = None


class Page(NamedTuple):
    """What `page_of_sessions` returns.

    Attributes:
        sessions: In the order of their last change.
        cursor: Where to go on from, at once or at any later time.
        more: Whether there is more to fetch already.
    """

    sessions: list[Listed]
    cursor: str
    more: bool


def page(
    store: Store,
    cursor: str | None,
    limit: int,
    candidate: str | None,
    bank: BankChoice | None,
    design: str | None,
    over: bool | None,
    changed_since: datetime | None,
) -> Page:
    if not 1 <= limit <= MAX_PAGE:
        raise InputError(f"`limit=` must be from 1 to {MAX_PAGE:,}, not {limit}")
    unsettled, database, catalogue = _settle(store, limit), store.database, store.catalogue()
    # The bound comes before the plans are looked up, so that none of its sessions' is unknown.
    [(bound,)] = database.rows(last_change(database.is_sqlite))
    if cursor and not (re.fullmatch("[0-9]{1,18}", cursor) and int(cursor) <= bound):
        raise InputError("that cursor is not from this database; begin again without one")
    query = matching(candidate, None, None)
    query = query.where(sessions.c.change > int(cursor or 0), sessions.c.change <= bound)
    # An expression has no index. With the plan's, SQLite would sort all of that plan's sessions.
    plan = sessions.c.plan.concat("")
    if bank is not None:
        query = query.where(plan.in_(catalogue.plans(bank)))
    if design is not None:
        named = plans.alias()
        query = query.where(plan.in_(sql.select(named.c.id).filter_by(design=storable(design))))
    if over is not None:
        query = query.where(sessions.c.ended == over)
    if changed_since is not None:
        query = query.where(sessions.c.updated >= changed_since.timestamp())
    rows = database.rows(query.order_by(sessions.c.change).limit(limit + 1))
    found = logs_of(database, {row.serial: summary_of(row) for row in rows[:limit]})
    listed = [_listed(store, Record(s, catalogue.label(s), []), events) for s, events in found]
    if len(rows) > limit:
        return Page(listed, str(rows[limit - 1].change), more=True)
    return Page(listed, str(bound), more=unsettled)


def _settle(store: Store, most: int) -> bool:
    """Commit the deadlines that passed while candidates were away, so that they count as changes.
    Returns whether more are waiting."""
    for summary in each(store.database, SUMMARIES.where(overdue())):
        if not most:
            return True
        with suppress(Conflict, Damaged, NotFound):
            copy = store.check_out(summary.id, settled=True)
            if copy.unsaved:
                store.journal.commit(copy.change())
            else:  # The migration could only guess at its deadline.
                due = copy.session.due
                same = sessions.c.id == copy.id, sessions.c.last_step == copy.last[0]
                store.database.write(sessions.update().where(*same), due=due and due.timestamp())
            most -= 1
    return False


def _listed(store: Store, record: Record, events: list[Event] | Damaged) -> Listed:
    s = record.summary
    about = s.id, s.candidate, record.bank, s.design, s.group, s.started, s.updated
    if isinstance(events, Damaged):
        return Listed(*about, "damaged", s.over, problem=str(events))
    given, over = answers(events).values(), bool(ending(events))
    result = latest_result(store, record._replace(events=events)) if over else None
    return Listed(*about, status_of(events), over, len(given), sum(a.score for a in given), result)
