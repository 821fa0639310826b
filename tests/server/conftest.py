from datetime import UTC, datetime, timedelta

import pytest
from fastapi.testclient import TestClient

from cat_engine.adaptive import clock
from cat_engine.server import access
from cat_engine.server.app import app_for
from cat_engine.server.service import Service, offered
from tests.databases import db, postgres, small_test, store  # noqa: F401
from tests.server.support import SECRET, bearer


@pytest.fixture(scope="session")
def app():
    """Built once, since that takes longer than most tests."""
    return app_for(None)


@pytest.fixture
def client(app, store):  # noqa: F811
    """A platform that holds the credential."""
    timing = {"item_seconds": 60, "test_minutes": 10, "allow_pause": True, "allow_skip": True}
    store.tokens.set_credential(SECRET)
    tests = [small_test(), small_test("timed", timing=timing)]
    app.state.service = Service(lambda: store, offered(store, tests))
    with TestClient(app, headers=bearer(SECRET)) as opened:
        yield opened


@pytest.fixture
def wait(monkeypatch):
    """Stop the server's clock. Calling this moves it on by some seconds."""

    class Stopped(datetime):
        at = None

        @classmethod
        def now(cls, zone):
            return cls.at

    def move(seconds):
        Stopped.at += timedelta(seconds=seconds)

    Stopped.at = datetime.now(UTC)
    read = clock.Clock.read
    monkeypatch.setattr(clock.Clock, "read", lambda self, now: read(self, now or Stopped.at))
    monkeypatch.setattr(access, "datetime", Stopped)
    return move
