"""Noticing outages, and giving candidates back the time that they lost.

A service writes a heartbeat. A gap in it is an outage of the database or of the service itself, and
whichever worker beats next records it. Any program also remembers the sessions that it failed to
change, which covers an outage too short or too local for the heartbeat.
"""

import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from itertools import takewhile
from typing import Any, NamedTuple

import sqlalchemy as sql

from cat_engine.adaptive.events import TimeRestored, Withdrawn
from cat_engine.adaptive.session import MAX_RESTORED_SECONDS, Session
from cat_engine.errors import InputError
from cat_engine.store.database import Database, StoreError, Unavailable
from cat_engine.store.schema import outages, probe, site, state

BEAT_SECONDS = 1.0
GAP_SECONDS = 3.0
"""A longer silence is an outage."""
GRACE_SECONDS = 5.0
"""The least time left after an outage, so that an answer that was refused can be sent again."""
STOP_SECONDS = 3600.0
"""How much of an orderly stop counts as an outage. That covers a restart, but a service that is
stopped for the night must not leave candidates until morning to look up what was on show."""
_REASON = "outage from"
_MOST_FAILURES = 100_000
_PROBE_BYTES = 16_384

_BEAT = (
    state.update()
    .values(beat=sql.bindparam("now"))
    .where(state.c.beat.between(sql.bindparam("since"), sql.bindparam("now")))
)
_STOPPED = site.c.name == "stopped"
LAST_BEAT = sql.select(
    *state.c["beat", "notices"],
    sql.select(site.c.value).where(_STOPPED).scalar_subquery().label("stopped"),
)


class Outage(NamedTuple):
    began: float
    ended: float


def silence(last: Any, now: float) -> Outage:
    """The outage since the row of `LAST_BEAT`: a stop, if no worker beat after one was closed."""
    stopped = float(last.stopped or 0) >= last.beat
    most = STOP_SECONDS if stopped else MAX_RESTORED_SECONDS
    return Outage(last.beat, min(now, last.beat + most))


def give_back(session: Session, lost: Iterable[Outage]) -> None:
    """Put the deadlines back by the part of each outage that is after the session's last event.

    The credit is logged at the outage's end, so no moment counts twice, even where outages overlap.
    """
    for outage in sorted(lost):
        began, ended = (datetime.fromtimestamp(at, UTC) for at in outage)
        if session.due is None or ended <= session.events[-1].at:
            continue
        began = max(began, session.events[-1].at)
        session.status(began)  # A deadline that had passed by then stands.
        if session.due is not None and began < ended:
            short = max(GRACE_SECONDS - (session.due - began).total_seconds(), 0)
            seconds = min((ended - began).total_seconds() + short, MAX_RESTORED_SECONDS)
            session.restore_time(seconds, f"{_REASON} {began:%Y-%m-%d %H:%M:%S} UTC", ended)


def still_owed(session: Session, seconds: float) -> float:
    """What to give of the time that an operator says was lost. An outage given back since the
    candidate last acted may be the same one, so the two together cover no more than that absence.
    At least a second is left, so that the operator's reason gets into the log."""
    events = session.events
    since = list(takewhile(lambda e: isinstance(e, (TimeRestored, Withdrawn)), reversed(events)))
    credits = (event for event in since if isinstance(event, TimeRestored))
    if not (given := sum(c.seconds for c in credits if (c.reason or "").startswith(_REASON))):
        return seconds
    away = (datetime.now(UTC) - events[-len(since) - 1].at).total_seconds()
    return min(seconds, max(away - given, 1))


def announce(connection: sql.Connection) -> None:
    """Have every program read the outages and withdrawals again before it next commits."""
    connection.execute(state.update().values(notices=secrets.randbits(62)))


class Pulse:
    """One program's heartbeat and failures. `mend` makes an empty change to a session."""

    def __init__(self, database: Database, mend: Callable[[str], object]) -> None:
        self._database, self._mend = database, mend
        self.serving = False
        self.failures: dict[str, float] = {}
        """By session, when the first of the changes that have failed since was tried."""
        self._beaten: float | None = None
        """When this program last beat. None before the first time, and after a failure."""
        self._thread: threading.Thread | None = None
        self._closed, self._starting = threading.Event(), threading.Lock()

    def serve(self) -> None:
        self.serving = True
        self._start()

    def close(self) -> None:
        self._closed.set()
        if thread := self._thread:
            thread.join()
        with suppress(Unavailable):
            self._mend_all()
            if self._beaten:
                self._note_stop()

    def failed(self, session_id: str, at: float) -> None:
        if len(self.failures) < _MOST_FAILURES:
            self.failures.setdefault(session_id, at)
        self._start()

    def catch_up(self) -> None:
        """Make sure that any outage until now is on record, before a deadline is looked at."""
        if self.serving and time.time() - (self._beaten or 0) > GAP_SECONDS:
            self.beat()

    def beat(self) -> None:
        # After a start or a failure, even one missed beat may have cost someone an answer.
        now, gap = time.time(), GAP_SECONDS if self._beaten else BEAT_SECONDS
        try:
            if not self._database.write(_BEAT, now=now, since=now - gap):
                now = self._record_gap(gap)
        except Unavailable:
            self._beaten = None
            raise
        self._beaten = now

    def check(self) -> None:
        """A beat changes a row in place, which a full disk may allow. This needs new pages."""
        with self._database.transaction() as connection:
            connection.execute(probe.insert(), {"padding": os.urandom(_PROBE_BYTES)})
            connection.execute(probe.delete())

    def _record_gap(self, gap: float) -> float:
        with self._database.transaction() as connection:
            last, now = connection.execute(LAST_BEAT).one(), time.time()
            if last.beat and now - last.beat > gap:
                connection.execute(outages.insert(), silence(last, now)._asdict())
                announce(connection)
            connection.execute(state.update().values(beat=max(now, last.beat or 0)))
        return now

    def _note_stop(self) -> None:
        self.catch_up()
        self._beaten = None
        with self._database.transaction() as connection:
            connection.execute(site.delete().where(_STOPPED))
            connection.execute(site.insert(), {"name": "stopped", "value": repr(time.time())})

    def _start(self) -> None:
        with self._starting:
            if self._thread is None and not self._closed.is_set():
                self._thread = threading.Thread(target=self._run, name="pulse", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        pause = 0 if self.serving else BEAT_SECONDS
        while not self._closed.wait(pause):
            pause = BEAT_SECONDS
            with suppress(StoreError):
                if self.failures:
                    self.check()
                if self.serving:
                    self.beat()
                self._mend_all(time.monotonic() + BEAT_SECONDS)
            with self._starting:
                if not (self.serving or self.failures):
                    self._thread = None
                    return

    def _mend_all(self, until: float = float("inf")) -> None:
        """Give the time back now, or it would go on growing until the candidate returned."""
        for session_id in list(self.failures):
            if time.monotonic() > until:  # The next beat is due.
                return
            try:
                self._mend(session_id)
            except Unavailable:
                raise
            except InputError:  # It is unknown, erased or damaged.
                self.failures.pop(session_id, None)
