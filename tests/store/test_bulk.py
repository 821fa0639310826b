"""Paging through results, damaged rows, erasure and backups."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sql

import cat_engine as cat
from cat_engine.store import Damaged, NotFound, Unavailable, database, schema
from cat_engine.store.invitations import Terms
from cat_engine.store.service import Grant
from simulations.services import wait_for
from tests.databases import ago, sit, small_bank, small_test

NAME = "Zoë Quillfeather"


def step(session):
    session.answer(session.next_item().id, choice="A")


def fetch(store, cursor=None, **filters):
    """The sessions of all the pages, and the last cursor."""
    found = []
    while True:
        page = cat.page_of_sessions(store, cursor, limit=2, **filters)
        found, cursor = found + page.sessions, page.cursor
        if not page.more:
            return found, cursor


def test_a_cursor_brings_what_has_changed_and_only_that(store):
    ids = [sit(store, small_test(), answers, "Ann") for answers in (7, 1, 2)]
    ids.append(store.add(small_test("other").start()))
    found, cursor = fetch(store)
    assert [(s.id, s.answered) for s in found] == list(zip(ids, (7, 1, 2, 0), strict=True))
    assert [s.result for s in found] == [store.load(ids[0]).result(), None, None, None]
    assert fetch(store, cursor)[0] == []
    store.apply(ids[1], step)
    cat.rescore_sessions(store, cat.Bank(list(small_test().bank)[::-1], "small"), ids[:1])
    assert [s.id for s in fetch(store, cursor)[0]] == [ids[1], ids[0]]
    assert [s.id for s in fetch(store, design="other")[0]] == ids[3:]
    assert [s.id for s in fetch(store, bank="small", candidate="Ann", over=True)[0]] == ids[:1]
    assert fetch(store, changed_since=ago(-60))[0] == []
    for wrong in ("abc", "-1", "9" * 18):
        with pytest.raises(cat.InputError, match="cursor"):
            fetch(store, wrong)


def test_time_that_ran_out_while_they_were_away_is_a_change(store):
    cursor = fetch(store)[1]
    late = small_test(timing={"test_minutes": 1})
    ids = [sit(store, late, 2, now=ago(100)) for _ in range(3)]
    on_item = sit(store, small_test(timing={"item_seconds": 5}), 2, now=ago(100))
    assert [s.id for s in store.sessions(over=True)] == ids
    assert [s.id for s in store.sessions(over=False)] == [on_item]
    found = fetch(store, cursor, over=True)[0]
    assert [(s.id, s.status, bool(s.result)) for s in found] == [
        (i, "out of time", True) for i in ids
    ]


def test_a_commit_that_lands_out_of_order_is_not_missed(postgres):
    with cat.open_store(url := postgres.new_database()) as store, psycopg.connect(url) as slow:
        first = sit(store, small_test(), 1)
        cursor = fetch(store)[1]
        slow.execute(  # It takes its number now, and commits after a later one has.
            "INSERT INTO cat_sessions (id, plan, candidate, start, started) "
            "SELECT 'slowslowslow', plan, '', start, started FROM cat_sessions"
        )
        store.apply(first, step)
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(fetch, store, cursor)
            waiting = sql.text("SELECT 1 FROM pg_locks WHERE NOT granted")
            wait_for(lambda: reading.done() or store.database.rows(waiting))
            slow.commit()
        found, cursor = reading.result()
        assert {s.id for s in found + fetch(store, cursor)[0]} == {first, "slowslowslow"}


DAMAGE = {
    "cut short": "UPDATE cat_steps SET events = substr(events, 1, 50) WHERE session = 2",
    "unknown kind": "UPDATE cat_steps SET events = replace(events, 'shown', 'x') WHERE session = 2",
    "not UTF-8": "UPDATE cat_steps SET events = CAST(x'5bff5d' AS TEXT) WHERE session = 2",
    "a blob": "UPDATE cat_steps SET events = x'00ff00' WHERE session = 2",
    "its start": "UPDATE cat_sessions SET start = '{' WHERE serial = 2",
    "its bank": "UPDATE cat_banks SET body = '{' WHERE body LIKE '%\"key\": \"B\"%'",
    "unknown item": "UPDATE cat_steps SET events = replace(events, 'math-', '') WHERE session = 2",
    "a row lost": "DELETE FROM cat_steps WHERE session = 2 AND position = 0",
    "the last row lost": "DELETE FROM cat_steps WHERE session = 2 AND position > 0",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_session_is_named_and_the_rest_exported(tmp_path, damage):
    with cat.open_store(tmp_path / "a.db") as store:
        ids = [sit(store, small_test(bank=small_bank(key)), 2) for key in "ABA"]
        for session_id in ids:
            store.apply(session_id, lambda session: [step(session) for _ in range(5)])
        store.database.write(sql.text(DAMAGE[damage]))
    with cat.open_store(tmp_path / "a.db") as store:
        for table in (cat.export_scores, cat.export_responses, cat.list_sessions):
            with pytest.warns(UserWarning, match=f"session {ids[1]} cannot be read"):
                assert set(table(store)["id"]) == {ids[0], ids[2]}
        own = (
            "finished" if damage in ("its bank", "unknown item") else "damaged"
        )  # It has a result.
        assert [s.status for s in fetch(store)[0]] == ["finished", own, "finished"]
        with pytest.raises(Damaged, match=ids[1]):
            store.load(ids[1])


def invite(store, name, created, session_id=None, **window):
    terms = Terms(name=name, **window).model_dump_json()
    row = {"candidate": name, "created": created, "terms": terms}
    key, plan = f"for {name}", store.plans.save(small_test().plan)
    store.database.add(schema.invitations, id=key, plan=plan, **row)
    store.database.add(schema.links, digest=key, invitation=key)
    if session_id:
        store.database.add(schema.attempts, invitation=key, number=1, session=session_id)


def files_of(store):
    if store.database.is_sqlite:
        return list(Path(store.database.name).parent.iterdir())
    for statement in ("ANALYZE cat_sessions, cat_invitations", "CHECKPOINT"):
        store.database.write(sql.text(statement))
    assert not store.database.rows(sql.text("SELECT 1 FROM pg_stats s WHERE s::text ~ 'Quill'"))
    paths = (
        "SELECT current_setting('data_directory') || '/' || pg_relation_filepath(oid) FROM pg_class"
        " WHERE relnamespace = current_schema()::regnamespace AND relkind IN ('r', 'i')"
    )
    return [Path(path) for (path,) in store.database.rows(sql.text(paths))]


def test_after_an_erasure_the_name_is_in_none_of_the_files(store, db):
    if store.database.is_sqlite:  # Some builds blank what is deleted, which would hide a fault.
        store.database.rows(sql.text("PRAGMA secure_delete = OFF"))
    test = small_test()
    others = [sit(store, test, 1, f"Candidate {n} {'x' * 150}") for n in range(30)]
    ids = [sit(store, test, answers, NAME) for answers in (7, 2)]
    store.tokens.add("theirs", Grant("candidate", ids[1]))
    store.sections.join(store.sections.add(store.plans.save(test.plan), "{}"), ids[1])
    invite(store, NAME, 0, ids[0])

    def traces():
        everything = b"".join(path.read_bytes() for path in files_of(store))
        return [text for text in (NAME, "Quillfeather", *ids) if text.encode() in everything]

    assert len(traces()) == 4
    with cat.open_store(db) as operator:  # The first store stays open, as a service would.
        assert cat.erase_sessions(operator, candidate=NAME, save=False) == (2, 1)
        assert cat.erase_sessions(operator, candidate=NAME) == (2, 1)
        assert traces() == []
    with pytest.raises(NotFound):
        store.apply(ids[1], step)
    store.apply(others[0], step)
    assert [s.id for s in store.sessions()] == others and not store.tokens.grant("theirs")


def test_erasing_by_date_keeps_whatever_has_changed_since(store):
    year, test = 365 * 86_400, small_test()
    old, resumed = (sit(store, test, 1, now=ago(year)) for _ in range(2))
    store.apply(resumed, step)
    store.apply(old, lambda session: session.finish(ago(year)))
    store.apply(old, lambda session: session.rescore(small_bank("B")))
    store.database.write(schema.sessions.update(), started=ago(year).timestamp())
    for name, session_id in (("old", old), ("resumed", resumed), ("never came", None)):
        invite(store, name, ago(year).timestamp(), session_id)
    invite(store, "just invited", ago(0).timestamp())
    for name, end in (("opens", ago(-year)), ("closes", ago(-year)), ("closes", ago(year / 2))):
        invite(store, f"{name} {end}", ago(year).timestamp(), **{name: end})
    assert cat.erase_sessions(store, before=ago(86_400).date()) == (1, 3)
    assert [s.id for s in store.sessions()] == [resumed]
    for everyone in ({}, {"candidate": ""}, {"before": date(9000, 1, 1)}):
        with pytest.raises(cat.InputError):
            cat.erase_sessions(store, **everyone)


def test_an_erasure_that_a_reader_holds_up_says_so_and_can_be_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    with cat.open_store(path := tmp_path / "a.db") as store:
        sit(store, small_test(), 1, NAME)
        with closing(sqlite3.connect(path)) as reader:
            reader.executescript("BEGIN; SELECT * FROM cat_sessions")
            with pytest.raises(Unavailable, match="may linger"):
                cat.erase_sessions(store, candidate=NAME)
            reader.rollback()
            assert cat.erase_sessions(store, candidate=NAME) == (0, 0)
            assert not any(NAME.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_a_backup_under_load_has_all_that_was_acknowledged_before_it(tmp_path):
    test, acknowledged, stop = small_test(), {}, threading.Event()

    def load(store):
        while not stop.is_set():
            acknowledged[session_id := store.add(test.start())] = 0
            for answered in range(1, 8):
                store.apply(session_id, step)
                acknowledged[session_id] = answered

    with cat.open_store(tmp_path / "live.db") as store, ThreadPoolExecutor(3) as pool:
        writers, known = [pool.submit(load, store) for _ in range(3)], {}
        try:
            for size in (6, 12, 18):
                wait_for(lambda size=size: len(acknowledged) >= size)
                known[path := tmp_path / f"{size}.db"] = acknowledged.copy()
                assert cat.back_up(store, path) >= len(known[path])
        finally:
            stop.set()
        assert [writer.result() for writer in writers] == [None] * 3
        with pytest.raises(cat.InputError, match="exists already"):
            cat.back_up(store, tmp_path / "live.db")
    for path, before in known.items():
        assert path.stat().st_mode & 0o777 == 0o600
        with cat.open_store(path) as restored:
            assert all(len(restored.load(i).answers()) >= n for i, n in before.items())
            cursor = fetch(restored)[1]
            new = sit(restored, test, 1)
            assert [s.id for s in fetch(restored, cursor)[0]] == [new]
