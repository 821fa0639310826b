"""One terminal's hold on a stored session, and its own record of a database that failed it."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from cat_engine.adaptive.events import TimeRestored
from cat_engine.adaptive.session import Session
from cat_engine.api import folders
from cat_engine.errors import SessionError
from cat_engine.store import Store, StoreError, Summary, Unavailable
from cat_engine.store.outages import STOP_SECONDS, Outage, give_back


class SessionLock:
    """A lock file keeps this machine's other terminals off the session, and the system frees it
    however the program ends. The store itself refuses a change from anywhere else."""

    def __init__(self, store: Store, candidate: str, avoid_seen: bool = True) -> None:
        self.store, self.candidate, self._avoid_seen = store, candidate, avoid_seen
        self.id: str | None = None
        self._seen: int | None = None
        self._file: FileLock | None = None
        self._failures: Outage | None = None
        """The times of the first and last changes to fail, since one was last saved."""

    def unfinished(self, bank: str | None) -> Summary | None:
        """The test to offer to resume, unless the candidate began a newer one on its bank.

        One whose time ran out while they were away is offered too, as they have not seen its end.
        """
        own = [s for s in self.store.sessions(candidate=self.candidate) if bank in (None, s.bank)]
        if not any(map(_is_open, own)):  # Spares a start the time that comparing banks takes.
            return None
        label = self.store.catalogue().label
        latest = {label(s): s for s in own}
        return max(filter(_is_open, latest.values()), key=lambda s: s.updated, default=None)

    def earlier(self) -> Iterator[Session]:
        """The sittings of the same test, under the same name, before this one. Newest first."""
        own = self.store.summary(self.id or "")
        found = self.store.sessions(candidate=own.candidate) if own.candidate else ()
        before = list(takewhile(lambda summary: summary.id != own.id, found))
        for summary in reversed(before):
            if summary.over and summary.fingerprint == own.fingerprint:
                with suppress(StoreError):  # One that is damaged must not hold up this result.
                    yield self.store.load(summary.id)

    def start_over(self) -> None:
        """Let the session go, for another by the same candidate."""
        self.candidate, self._avoid_seen = self.store.summary(self.id or "").candidate, True
        self.close()
        self.id = self._seen = None

    def add(self, session: Session) -> None:
        self.open(self.store.add(session, self.candidate, avoid_seen=self._avoid_seen))

    def open(self, session_id: str) -> None:
        """Take up a session that is in the store."""
        lock = FileLock(_folder() / session_id, blocking=False)
        with suppress(OSError):  # Without a writable folder, the store's check is the only one.
            try:
                lock.acquire()
            except Timeout:
                raise SessionError(f"session {session_id} is open in another terminal") from None
        self.id, self._file = session_id, lock
        for note in self._notes():
            with suppress(ValueError, TypeError):  # It is not one of ours.
                self._failures = Outage(*map(float, note.stem.split("_")[1:]))

    @contextmanager
    def change(self, now: datetime) -> Iterator[Session]:
        """`Store.change`, which first gives back any time lost to changes that failed."""
        earlier, failures, seen, at = self._failures, None, self._seen, now.timestamp()
        try:
            with self.store.change(self.id or "", self._seen) as session:
                if earlier:
                    _give_back(session, earlier, at)
                try:
                    yield session
                finally:  # A refused reply is committed too, as it may have cleared a draft.
                    self._seen = len(session.events)
        except Unavailable:
            failures, self._seen = Outage(earlier.began if earlier else at, at), seen
            raise
        except KeyboardInterrupt:  # It may or may not have been saved, and leaving must still work.
            failures, self._seen = earlier, None
            raise
        finally:
            if failures != earlier:
                self._note(failures)

    def close(self) -> None:
        if self._file and self._file.is_locked:
            with suppress(OSError):  # Delete it first: once released, it may be another's.
                Path(self._file.lock_file).unlink()
            self._file.release()

    def _note(self, failures: Outage | None) -> None:
        """For the next program, should this one end first. The note is all in a file's name,
        because a full disk still takes an empty file."""
        self._failures, earlier = failures, self._notes()
        with suppress(OSError):
            if failures:
                (_folder() / f"{self.id}_{failures.began}_{failures.ended}.outage").touch()
            for note in earlier:
                note.unlink()

    def _notes(self) -> list[Path]:
        return list(_folder().glob(f"{self.id}_*.outage"))


def _folder() -> Path:
    return folders.home() / "locks"


def _is_open(summary: Summary) -> bool:
    return not summary.over or summary.due is not None


def _give_back(session: Session, failures: Outage, now: float) -> None:
    """The time since the first of these failed changes, unless the test has gone on elsewhere.

    Nobody knows when the database came back. So where leaving would not have stopped the clock, the
    outage is taken to end soon after the last failure, as a service's stop is.
    """
    since = (event for event in session.events if event.at.timestamp() > failures.began)
    if all(isinstance(event, TimeRestored) for event in since):
        pauses = session.plan.design.timing.allow_pause
        ended = now if pauses else min(now, failures.ended + STOP_SECONDS)
        give_back(session, [Outage(failures.began, ended)])
