"""The stored session that one terminal is working on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.session import Session
from cat_engine.api import folders
from cat_engine.api.sessions import givable
from cat_engine.bank import Bank
from cat_engine.errors import InputError, SessionError, listing
from cat_engine.store import Store, Summary


class Desk:
    """A lock file keeps this machine's other terminals off the session, and the system frees it
    however the program ends. The store itself refuses a change from anywhere else."""

    def __init__(self, store: Store, candidate: str) -> None:
        self.store, self.candidate = store, candidate
        self.id: str | None = None
        self._seen: int | None = None
        self._lock: FileLock | None = None

    def unfinished(self, bank: str | None) -> Summary | None:
        """The test to offer. One that was left for a newer test on the same bank is not."""
        latest = {s.bank: s for s in self.store.sessions(candidate=self.candidate, bank=bank)}
        return max(
            (s for s in latest.values() if not s.over), key=lambda s: s.updated, default=None
        )

    def add(self, session: Session) -> None:
        self.open(self.store.add(session, self.candidate))

    def open(self, session_id: str) -> None:
        """Take up a session that is in the store."""
        lock = FileLock(folders.home() / "locks" / session_id, blocking=False)
        with suppress(OSError):  # Without a writable folder, the store's check is the only one.
            try:
                lock.acquire()
            except Timeout:
                raise SessionError(f"session {session_id} is open in another terminal") from None
        self.id, self._lock = session_id, lock

    @contextmanager
    def change(self) -> Iterator[Session]:
        with self.store.change(self.id or "", self._seen) as session:
            yield session
        self._seen = len(session.events)

    def close(self) -> None:
        if self._lock and self._lock.is_locked:
            with suppress(OSError):  # While it is still held, so that it is nobody else's.
                Path(self._lock.lock_file).unlink()
            self._lock.release()


def require_text(bank: Bank, design: Design) -> None:
    """Refuse a test that could come to an item with nothing to show."""
    given = givable(bank, design)
    if bare := [i.id for i in given if not (i.options and (i.stem or i.passage))]:
        which = "its items have" if len(bare) == len(given) else f"{listing(bare)}:"
        raise InputError(
            f"the bank {bank.name!r} cannot be taken: {which} no question text or no options "
            "(the columns stem, option_a, option_b and so on, and key)"
        )
