"""Opening a database, and what happens when it fails."""

import socket
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sql

import cat_engine as cat
from cat_engine.store import StoreError, Unavailable, database, schema
from tests.databases import small_test


def answer(session):
    session.answer(session.next_item().id, choice="A")


def test_the_default_file_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("CAT_ENGINE_HOME", str(home := tmp_path / "new" / "home"))
    with cat.open_store() as store:
        store.add(small_test().start())
        modes = {path.name: path.stat().st_mode & 0o777 for path in (home, *home.iterdir())}
    assert modes == {"home": 0o700} | {f"sessions.db{end}": 0o600 for end in ("", "-wal", "-shm")}


@pytest.mark.parametrize("name", ["a b?c#d%20é.db", "me@work.db", ":memory:"])
def test_a_path_is_only_a_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with cat.open_store(name) as store:
        store.add(small_test().start())
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_sqlite_url_names_a_file(tmp_path):
    cat.open_store(f"sqlite:///{tmp_path}/a.db").close()
    assert (tmp_path / "a.db").stat().st_size


def test_programs_that_start_together_make_one_schema(db):
    with ThreadPoolExecutor(4) as pool:
        stores = list(pool.map(cat.open_store, [db] * 4))
    assert stores[0].database.rows(schema.about.select()) == [(schema.VERSION,)]
    for store in stores:
        store.close()


def test_a_newer_schema_is_refused(store, db):
    store.database.write(schema.about.update(), version=schema.VERSION + 1)
    with pytest.raises(StoreError, match="upgrade cat-engine"):
        cat.open_store(db)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE invoices (total)", "another program's"),
        ("CREATE TABLE cat_schema (version); INSERT INTO cat_schema VALUES (3)", "version 3"),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_not_ours_is_left_untouched(tmp_path, script, message):
    path = tmp_path / "theirs.db"
    if script:
        with closing(sqlite3.connect(path)) as theirs:
            theirs.executescript(script)
    else:
        path.write_text("id,a,b\n" * 50)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        cat.open_store(path)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_file_of_one_byte_is_not_taken_for_an_empty_one(tmp_path):
    (path := tmp_path / "note").write_text("x")
    with pytest.raises(StoreError, match="not a database"):
        cat.open_store(path)
    assert path.read_text() == "x"


def test_places_that_cannot_hold_a_database_are_named(tmp_path):
    places = {tmp_path: "is a folder", tmp_path / "no" / "a.db": "No such file"}
    for place, message in {**places, "sqlite://": "needs a file", "mysql://a/b": "SQLite"}.items():
        with pytest.raises(StoreError, match=message):
            cat.open_store(place)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@{}/cat",
        "postgres://ann@{}/cat?password=hunter2",
        "postgresql://ann:x@hunter2@{}/cat",
        "postgresql://ann:x@hunter2/y@{}/cat",
        "postgresql://ann:hunter2@{}x/cat",
        "postgresql:/ann:hunter2@{}/cat",
        "host={} password=hunter2",
    ],
)
def test_no_message_holds_a_password(url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(StoreError) as refusal:
            cat.open_store(url.format(f"127.0.0.1:{deaf.getsockname()[1]}"))
    assert "hunter2" not in str(refusal.value)


def test_postgresql_without_its_driver_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreError, match=r'pip install "\.\[server\]"'):
        cat.open_store("postgresql://127.0.0.1/cat")


def test_commits_wait_for_the_disk(tmp_path, postgres):
    with cat.open_store(tmp_path / "a.db") as store:
        assert store.database.rows(sql.text("PRAGMA synchronous")) == [(2,)]
    url = postgres.new_database() + "%20-csynchronous_commit%3Doff"
    with psycopg.connect(url, autocommit=True) as other:
        other.execute("CREATE TABLE sessions (theirs int)")
    with cat.open_store(url) as store:
        assert store.database.rows(sql.text("SHOW synchronous_commit")) == [("on",)]


def test_a_locked_database_never_advances_the_test(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    with cat.open_store(path := tmp_path / "a.db") as store:
        store.apply(session_id := store.add(small_test().start()), answer)
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(Unavailable, match="locked"):
                store.apply(session_id, answer)
        store.apply(session_id, answer)
        assert len(store.load(session_id).answers()) == 2


def test_a_full_disk_never_advances_the_test(tmp_path):
    with cat.open_store(tmp_path / "a.db") as store:
        test, confirmed = small_test(), 0
        ids = [store.add(test.start()) for _ in range(20)]
        store.database.rows(sql.text("PRAGMA max_page_count = 1"))  # No more than it has now.
        with pytest.raises(Unavailable, match="disk is full"):
            for session_id in ids * 7:
                store.apply(session_id, answer)
                confirmed += 1
        assert sum(store.apply(i, lambda s: len(s.answers())) for i in ids) == confirmed > 0
