from datetime import UTC, datetime, timedelta

import pytest

import cat_engine as cat
from cat_engine.tui.lock import SessionLock
from cat_engine.tui.proctor import Proctor
from tests.adaptive.kit import make_bank


class Room:
    """A store, a clock that moves only when told, and proctors that use them."""

    def __init__(self, store):
        self.store, self.now = store, datetime(2030, 1, 1, tzinfo=UTC)

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def proctor(self, review=False):
        return Proctor(SessionLock(self.store, "Ann"), "Answer.", review, lambda: self.now)

    def welcome(self, bank=None, review=False, extended_time=1, test=None, **design):
        design = cat.Design(**{"stopping": {"max_items": 3}, **design})
        test = test or cat.AdaptiveTest(bank or make_bank(40, ("verbal", "math")), design)
        proctor = self.proctor(review)
        proctor.welcome(test.start(1, extended_time=extended_time))
        return proctor

    def begin(self, *arguments, **settings):
        """A proctor at the first question."""
        proctor = self.welcome(*arguments, **settings)
        for _ in range(3):
            proctor.confirm()
        return proctor

    def resume(self, earlier):
        """After the earlier program has died."""
        earlier.lock.close()
        proctor = self.proctor()
        proctor.resume(earlier.lock.id)
        return proctor

    def stored(self, proctor):
        return self.store.load(proctor.lock.id)

    def choices(self, proctor):
        return [answer.choice for answer in self.stored(proctor).answers().values()]


@pytest.fixture
def room(tmp_path, monkeypatch):
    monkeypatch.setattr("cat_engine.store.database.WAIT_SECONDS", 0.02)
    with cat.open_store(tmp_path / "sessions.db") as store:
        yield Room(store)
