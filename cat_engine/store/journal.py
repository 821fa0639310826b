"""Reading one session's log, and adding to it.

New events are inserted under a key that any other writer would claim too, so only one succeeds.
The same statement checks that nothing else that the writer went by has changed.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sql

from cat_engine.adaptive.events import Candidate, Event, Outcome, Shown, dump_events, load_events
from cat_engine.adaptive.session import Session
from cat_engine.spec import explained
from cat_engine.store.database import (
    Conflict,
    Database,
    NotFound,
    Prepared,
    Refused,
    naming_damage,
)
from cat_engine.store.plans import Plans
from cat_engine.store.schema import is_id, sessions, state, steps, tokens
from cat_engine.store.service import digest

_AT_ONCE = 100
"""Changes in one transaction. Candidates may have to wait for it."""
_NOTICES = sql.select(state.c.notices).scalar_subquery()
_TOKEN_FITS = sql.exists().where(
    tokens.c.digest == sql.bindparam("digest"),
    tokens.c.session == sessions.c.id,
    tokens.c.expires.is_(None) | (tokens.c.expires > sql.bindparam("now")),
)
_SINCE = (steps.c.session == sessions.c.serial) & (steps.c.position >= sql.bindparam("first"))
STEP_COLUMNS = sessions.c.last_step, steps.c.position, steps.c.events
_READ = (
    sql.select(*sessions.c["plan", "start", "updated", "served"], _NOTICES, steps.c.at)
    .add_columns(*STEP_COLUMNS)
    .select_from(sessions.outerjoin(steps, _SINCE))
    .where(sessions.c.id == sql.bindparam("id"))
    .order_by(steps.c.position)
)
_NEW_STEP = sql.select(
    sessions.c.serial, *(sql.bindparam(column.name, type_=column.type) for column in steps.c[1:])
).where(
    *(column == sql.bindparam(column.name) for column in sessions.c["id", "last_step", "updated"]),
    sql.bindparam("notices") == _NOTICES,
)


class _Row(NamedTuple):
    """Of `_READ`: the session's columns, and then one step's."""

    plan: str
    start: str
    updated: float
    served: bool
    notices: int
    at: float | None
    last_step: int
    position: int | None
    events: str | None


class Change(NamedTuple):
    """A step that is ready to commit, with what it rests on."""

    values: dict[str, Any]


@dataclass(slots=True)
class WorkingCopy:
    """A session in memory, and how much of it is in the database."""

    id: str
    plan: str
    session: Session
    stored: int = 0
    """How many of its events."""
    last: tuple[int, float] = (-1, 0.0)
    """The position and time of the last step."""
    served: bool = False
    notices: int = 0
    """Which version of the outages and withdrawals it was read with."""

    @property
    def unsaved(self) -> list[Event]:
        return self.session.events[self.stored :]

    def change(self, serving: bool = False) -> Change:
        """What the session has logged since it was read. `serving` is whether a service did it."""
        events, new, due = self.session.events, self.unsaved, self.session.due
        taken_over = any(isinstance(event, Shown) for event in new)
        values = {
            "id": self.id,
            "last_step": self.last[0],
            "updated": self.last[1],
            "notices": self.notices,
            "position": self.stored,
            "at": events[-1].at.timestamp(),
            "answered": sum(isinstance(event, Outcome) for event in events),
            "ended": self.session.over,
            "events": dump_events(new),
            "due": due and due.timestamp(),
            "served": serving or (self.served and not taken_over),
        }
        return Change(values)

    def note(self, change: Change) -> None:
        """That change is committed."""
        values = change.values
        self.stored, self.served = len(self.session.events), values["served"]
        self.last = values["position"], values["at"]


class _ByToken(NamedTuple):
    without: Prepared
    checking: Prepared


class Journal:
    """Where a method takes `token`, it must be one of that session's."""

    def __init__(self, database: Database, plans: Plans) -> None:
        self._database, self._plans = database, plans
        self._insert = database.insert_unless_taken(steps, _NEW_STEP)
        with_token = database.insert_unless_taken(steps, _NEW_STEP.where(_TOKEN_FITS))
        self._reads = _ByToken(*map(database.prepare, (_READ, _READ.where(_TOKEN_FITS))))
        self._writes = _ByToken(*map(database.prepare, (self._insert, with_token)))

    def read(self, session_id: str, token: str | None = None) -> WorkingCopy:
        head = _Row._make((rows := self._rows(session_id, 0, token))[0])
        with naming_damage(f"session {session_id}"):
            with explained("saved session"):
                candidate = Candidate.model_validate_json(head.start)
            copy = WorkingCopy(session_id, head.plan, Session(self._plans[head.plan], candidate))
            return _follow(copy, head, events_of(rows))

    def refresh(self, copy: WorkingCopy, token: str | None = None) -> WorkingCopy:
        """The copy with what others have logged since or, if it cannot be trusted, a new one."""
        if copy.stored and not copy.unsaved:
            # Reading the last known step again also notices a database put back from a backup.
            rows = self._rows(copy.id, copy.last[0], token)
            head, new = _Row._make(rows[0]), rows[1:]
            if (head.position, head.at) == copy.last and (new or head.position == head.last_step):
                with naming_damage(f"session {copy.id}"):
                    return _follow(copy, head, events_of(new, copy.stored) if new else [])
        return self.read(copy.id, token)

    def commit(self, change: Change, token: str | None = None) -> None:
        if not self._run(self._writes, token, change.values):
            raise conflict(change.values["id"])

    def commit_all(self, changes: Sequence[Change]) -> list[str]:
        """Commit many at once, and return the ids of the sessions that had changed meanwhile."""
        refused = []
        for start in range(0, len(changes), _AT_ONCE):
            with self._database.transaction() as connection:
                for change in changes[start : start + _AT_ONCE]:
                    if not connection.execute(self._insert, change.values).rowcount:
                        refused.append(change.values["id"])
        return refused

    def _run(self, statements: _ByToken, token: str | None, values: dict[str, Any]) -> Any:
        if token is None:
            return self._database.run(statements.without, **values)
        proof = {"digest": digest(token), "now": time.time()}
        return self._database.run(statements.checking, **values, **proof)

    def _rows(self, session_id: str, first: int, token: str | None) -> Sequence[Sequence[Any]]:
        if is_id(session_id):
            with naming_damage(f"session {session_id}"):
                rows: list[Any] = self._run(self._reads, token, {"id": session_id, "first": first})
            if rows:
                return rows
        raise unknown_session(session_id) if token is None else Refused("the token is not valid")


def events_of(rows: Sequence[Sequence[Any]], first: int = 0) -> list[Event]:
    """The events of a session's steps from a position on. Each row ends with the session's
    `last_step`, and the step's `position` and `events`, a JSON array that is never empty."""
    last_step, position, text = rows[-1][-3:]
    if position is None and last_step < 0:
        return []
    if position == last_step:
        earlier = load_events(f"[{','.join(row[-1][1:-1] for row in rows[:-1])}]")
        if first + len(earlier) == position:
            return earlier + load_events(text)
    raise ValueError("a part of its log is missing")


def unknown_session(session_id: str) -> NotFound:
    return NotFound(f"there is no session {session_id[:40]!r}")


def conflict(session_id: str) -> Conflict:
    return Conflict(f"session {session_id} was changed by another program, so this was not saved")


def _follow(copy: WorkingCopy, head: _Row, new: list[Event]) -> WorkingCopy:
    copy.stored = len(copy.session.follow(new).events)
    copy.last = head.last_step, head.updated
    copy.served, copy.notices = bool(head.served), head.notices
    return copy
