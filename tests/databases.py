"""Fixtures for the tests that run on both databases."""

from datetime import UTC, datetime, timedelta

import pytest

import cat_engine as cat
from cat_engine.store import database
from simulations import services
from tests.support import need


@pytest.fixture(scope="session")
def postgres():
    need(services.POSTGRES_PROGRAMS, "PostgreSQL (apt-get install postgresql)")
    with services.postgres(fsync=False) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgresql"])
def db(request, tmp_path, monkeypatch):
    """Where a new, empty database is. No test cuts the power, so none waits for the disk."""
    if request.param == "sqlite":
        monkeypatch.setitem(database._ON_CONNECT, "sqlite", ["PRAGMA synchronous = OFF"])
        return str(tmp_path / "sessions.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def store(db):
    with cat.open_store(db) as opened:
        yield opened


def small_bank(key="A"):
    """Twelve scored items in each of two sections, and a tryout item in the first."""
    text = {"options": ("this", "that", "neither"), "key": key}
    items = [
        cat.Item(f"{name}-{n}", name, a=1.5, b=n / 3 - 2, c=0.2, stem=f"Question {n}?", **text)
        for name in ("verbal", "math")
        for n in range(12)
    ]
    pilot = cat.Item("pilot-1", "verbal", stem="Question 99?", source="tryout", **text)
    return cat.Bank([*items, pilot], "small")


def small_test(name="short", bank=None, **settings):
    """Seven items long, the tryout included."""
    design = cat.Design(name=name, stopping={"max_items": 3}, tryout={"count": 1}, **settings)
    return cat.AdaptiveTest(bank or small_bank(), design)


def sit(store, test, answers, name="", seed=1, now=None):
    """A session with so many answers of A, and the next item on show."""
    session_id = store.add(test.start(seed), name)
    with store.change(session_id) as session:
        for _ in range(answers):
            if item := session.next_item(now):
                session.answer(item.id, choice="A", now=now)
        session.next_item(now)
    return session_id


def ago(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)
