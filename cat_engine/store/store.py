"""Sessions that outlive the program.

A change reads the session's log, tells it of outages and withdrawals, applies a call, and commits
the new events. Sessions are cached only to save replaying them, and the database checks the cached
copy on every use.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Self, TypeVar

import sqlalchemy as sql

from cat_engine.adaptive.events import Event, NotReached
from cat_engine.adaptive.session import Session
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.store.cache import Recent
from cat_engine.store.catalogue import BankChoice, Catalogue
from cat_engine.store.database import Conflict, Damaged, Database, Unavailable
from cat_engine.store.journal import Journal, WorkingCopy, conflict, unknown_session
from cat_engine.store.notices import Notices
from cat_engine.store.offers import Offers
from cat_engine.store.outages import Outage, Pulse, give_back
from cat_engine.store.plans import Plans
from cat_engine.store.retakes import seen_by
from cat_engine.store.schema import is_id, new_id, sessions
from cat_engine.store.service import Sections, Tokens, digest
from cat_engine.store.summaries import SUMMARIES, Summary, each, matching

MAX_NAME = 200
CACHE_BYTES = 256 * 2**20
_ATTEMPTS = 8
T = TypeVar("T")


class Store:
    """Saved sessions, from `open_store`. Any number of threads and programs can share a database.

    Use it in a `with` block, or call `close`. Any call may raise `Unavailable`, a `StoreError`.
    """

    def __init__(self, database: Database) -> None:
        self.database = database
        self.plans = Plans(database)
        self.tokens = Tokens(database)
        self.sections = Sections(database)
        self.tests = Offers(database, self.plans)
        self.journal = Journal(database, self.plans)
        self._live: Recent[WorkingCopy] = Recent(CACHE_BYTES)
        self._pulse = Pulse(database, lambda session_id: self.apply(session_id, id))
        self._notices: Notices | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections to the database."""
        self._pulse.close()
        self.database.close()

    def serve(self) -> None:
        """Say that candidates depend on this program, by a heartbeat that lasts until `close`.

        While no such program can write to the database, their clocks in effect stand still. After
        the last one's `close`, they do so for an hour.
        """
        self._pulse.serve()

    def check(self) -> None:
        """Write to the database, to see whether an answer could be saved.

        Raises:
            Unavailable: It could not.
        """
        self._pulse.check()

    def add(
        self,
        session: Session,
        candidate: str = "",
        request: str | None = None,
        *,
        avoid_seen: bool = True,
    ) -> str:
        """Store a new session, with its bank and design.

        Args:
            session: From `AdaptiveTest.start`, before it shows an item.
            candidate: Your name or id for the person: one line of at most 200 characters.
            request: Makes a retry safe: a second call with the same one gets the first's session.
            avoid_seen: Repeat as few as possible of the questions that this name has been shown.

        Returns:
            The session's id.

        Raises:
            InputError: The session has begun, or the name does not fit.
            Conflict: `request` has already started a session with other settings.
        """
        if session.events:
            raise InputError("add a session to the store before it shows its first item")
        check_name(candidate)
        start = session.candidate
        if avoid_seen and (
            seen := seen_by(self.database, self.plans, candidate, session.plan.bank)
        ):
            start = start.but(exclude=tuple(dict.fromkeys([*start.exclude, *seen])))
        key = None if request is None else digest(request)
        row = {
            "plan": self.plans.save(session.plan),
            "candidate": candidate,
            "start": start.model_dump_json(),
            "started": time.time(),
            "request": key,
        }
        while not self.database.add(sessions, id=(session_id := new_id()), **row):
            first = sql.select(sessions.c.id).where(sessions.c.request == (key or ""))
            for (earlier,) in self.database.rows(first):
                return self._same_start(earlier, session, candidate)
        return session_id

    @contextmanager
    def change(self, session_id: str, seen: int | None = None) -> Iterator[Session]:
        """Work on a session in a `with` block. What it logs there is committed at the end.

        Show nobody anything until the block has ended: if the commit fails, none of it happened.
        A refused call still commits the deadlines that it logged.

        Args:
            session_id: From `add`.
            seen: The number of events that the caller last saw, to refuse any change since, but
                for those that nobody asks for, such as a deadline or a withdrawal.

        Yields:
            The session, for use inside the block only.

        Raises:
            NotFound: There is no such session.
            Conflict: Another writer came first.
        """
        with self._noting_failure(session_id):
            copy = self._current(session_id, self._live.take(session_id))
            if seen is not None and not _unprompted_since(seen, copy.session.events):
                raise conflict(session_id)
            with self._saving(copy):
                yield copy.session

    def apply(self, session_id: str, action: Callable[[Session], T], token: str | None = None) -> T:
        """`change` as a call. If another writer comes first, it runs again on what they left.

        Args:
            session_id: From `add`.
            action: Called with the session, perhaps more than once.
            token: A candidate's token, which must be this session's.

        Returns:
            What `action` returned, once its change is committed.

        Raises:
            NotFound: There is no such session.
            Refused: The token is not this session's.
        """
        with self._noting_failure(session_id):
            copy = self._live.take(session_id)
            if copy and (done := self._try_unread(copy, action, token)):
                return done[0]
            for _ in range(_ATTEMPTS):
                copy = self._current(session_id, copy, token)
                with suppress(Conflict), self._saving(copy, token):
                    return action(copy.session)
        raise Unavailable(f"too many programs are changing session {session_id} at once")

    def load(self, session_id: str) -> Session:
        """Read a session. Nothing done to the copy is saved.

        Args:
            session_id: From `add`.

        Returns:
            A copy, on the bank and design that the session began with.

        Raises:
            NotFound: There is no such session.
        """
        return self.check_out(session_id).session

    def summary(self, session_id: str) -> Summary:
        """Look a session up.

        Args:
            session_id: From `add`.

        Returns:
            Its names, times and progress.

        Raises:
            NotFound: There is no such session.
        """
        query = SUMMARIES.where(sessions.c.id == session_id)
        for summary in each(self.database, query) if is_id(session_id) else ():
            return self.as_of_now(summary)
        raise unknown_session(session_id)

    def sessions(
        self,
        *,
        candidate: str | None = None,
        bank: BankChoice | None = None,
        over: bool | None = None,
    ) -> Iterator[Summary]:
        """Find sessions.

        Args:
            candidate: Only this candidate's.
            bank: Only those on this bank: its name, its label in `list_sessions`, its
                fingerprint, or a `Bank` with the same questions. Or a list of these.
            over: Only those that have ended, or have not. One ends when its time runs out, even if
                the candidate is away.

        Yields:
            Each one's summary, oldest first.

        Raises:
            InputError: Banks with different questions have that name.
        """
        on = None if bank is None else self.catalogue().plans(bank)
        found = map(self.as_of_now, each(self.database, matching(candidate, on, over)))
        yield from (summary for summary in found if over in (None, summary.over))

    def count(self, over: bool | None = None) -> int:
        """Count sessions quickly, as they were last stored.

        Args:
            over: Only those that have ended, or have not.

        Returns:
            How many there are.
        """
        query = sql.select(sql.func.count()).select_from(sessions)
        query = query if over is None else query.where(sessions.c.ended == over)
        return int(self.database.rows(query)[0][0])

    def catalogue(self) -> Catalogue:
        """The banks that the sessions were taken on."""
        return Catalogue(self.database, self.plans)

    def withdrawn(self, bank: Bank) -> list[str]:
        """Find a bank's withdrawn items, for a test that is given outside the store.

        Args:
            bank: Any version, stored or not.

        Returns:
            Their ids.
        """
        return self.notices().ids_in(bank, bank.name)

    def notices(self, version: int | None = None) -> Notices:
        """The outages and withdrawals: those in memory if they have this version."""
        if (known := self._notices) is None or known.version != version:
            known = self._notices = Notices(self.database, self.plans)
        return known

    def check_out(self, session_id: str, settled: bool = False) -> WorkingCopy:
        """`load`, for a change to be committed later or not at all. A `settled` copy has logged
        the deadlines that have passed."""
        self._pulse.catch_up()
        self._inform(copy := self.journal.read(session_id))
        if settled:
            copy.session.status()
            self.notices(copy.notices).drop_from(copy)
        return copy

    def _current(
        self, session_id: str, copy: WorkingCopy | None, token: str | None = None
    ) -> WorkingCopy:
        self._pulse.catch_up()
        return self.journal.refresh(copy, token) if copy else self.journal.read(session_id, token)

    def _inform(self, copy: WorkingCopy) -> None:
        """In order of time, as each may put back a deadline that the next would log."""
        notices = self.notices(copy.notices)
        if copy.session.due is not None:
            lost = notices.outages_of(copy, self._pulse.serving)
            if failed := self._pulse.failures.get(copy.id):
                lost.append(Outage(failed, time.time()))
            for outage in sorted(lost):
                notices.withdraw_from(copy, until=outage.began)
                give_back(copy.session, [outage])
        notices.withdraw_from(copy)

    def _try_unread(
        self, copy: WorkingCopy, action: Callable[[Session], T], token: str | None
    ) -> tuple[T] | None:
        """Take a cached copy to be current, which spares most answers a query. If it was not, the
        commit finds that out, and this returns None."""
        if copy.unsaved or self._notices is None or self._notices.version != copy.notices:
            return None
        self._pulse.catch_up()
        self._inform(copy)
        try:
            value = action(copy.session)
        except Exception:  # It may be refused only because the copy is behind.
            return None
        if not copy.unsaved:
            known = copy.last, copy.notices
            if self.journal.refresh(copy, token) is not copy or (copy.last, copy.notices) != known:
                return None
        with suppress(Conflict):
            self._save(copy, token)
            return (value,)
        return None

    @contextmanager
    def _saving(self, copy: WorkingCopy, token: str | None = None) -> Iterator[None]:
        self._inform(copy)
        try:
            yield
        except InputError:
            self._save(copy, token)
            raise
        self._save(copy, token)

    def _save(self, copy: WorkingCopy, token: str | None) -> None:
        if copy.unsaved:
            self.notices(copy.notices).drop_from(copy)
            self.journal.commit(change := copy.change(self._pulse.serving), token)
            copy.note(change)
        self._pulse.failures.pop(copy.id, None)
        if copy.stored and not copy.session.over:
            self._live.put(copy.id, copy, _bytes(copy.session))

    @contextmanager
    def _noting_failure(self, session_id: str) -> Iterator[None]:
        began = time.time()
        try:
            yield
        except Unavailable:
            if is_id(session_id):
                self._pulse.failed(session_id, began)
            raise

    def as_of_now(self, summary: Summary) -> Summary:
        """A stored summary, with the effect of any deadline that has passed since."""
        if summary.due and summary.due <= datetime.now(UTC):
            with suppress(Damaged):
                session = self.check_out(summary.id, settled=True).session
                return summary._replace(over=session.over, answered=len(session.answers()))
        return summary

    def _same_start(self, session_id: str, session: Session, candidate: str) -> str:
        """Check that a repeated `request` asks for the same test.

        The seed, the day, the items to avoid and the bank's contents are not compared: a retry
        draws a new seed, may come after midnight, and the bank may have been corrected meanwhile.
        """
        first, summary = self.load(session_id), self.summary(session_id)
        earlier, now = (
            s.candidate.but(seed=0, test_date=None, exclude=()) for s in (first, session)
        )
        if (earlier, summary.candidate, summary.bank, summary.design) != (
            now,
            candidate,
            session.plan.bank.name,
            session.plan.design.name,
        ):
            raise Conflict("this key has already started a session with other settings")
        return session_id


def check_name(candidate: str) -> None:
    unfit = any(c < " " or "\x7f" <= c <= "\x9f" or "\ud800" <= c <= "\udfff" for c in candidate)
    if unfit or len(candidate) > MAX_NAME:
        raise InputError(f"a candidate's name is one line of at most {MAX_NAME} characters")


def _unprompted_since(seen: int, events: list[Event]) -> bool:
    """Whether only time and the operator have added to the log since it had `seen` events."""
    kinds = "time_restored", "withdrawn", "timed_out", "declined", "closed", "finished", "rescored"
    return seen <= len(events) and all(
        event.reason == "time" if isinstance(event, NotReached) else event.kind in kinds
        for event in events[seen:]
    )


def _bytes(session: Session) -> int:
    """Roughly what a live session holds. One scored by its own prior has its own tables."""
    plan = session.plan
    own = session.candidate.prior and plan.design.scoring.personal_prior
    tables = 4 * sum(pool.likelihood.nbytes for pool in plan.pools) if own else 0
    return 12_000 + 4 * len(plan.positions) + 300 * len(session.events) + tables
