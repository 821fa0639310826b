"""An outage costs a candidate neither answers nor time. The outages here are put in the past."""

import sqlite3
import time
from contextlib import closing
from datetime import timedelta

import pytest
import sqlalchemy as sql

import cat_engine as cat
from cat_engine.store import Unavailable, database, outages, schema
from cat_engine.store.amendments import restore_all
from simulations.services import wait_for
from tests.databases import ago, sit, small_test

TIMED = {"test_minutes": 1, "allow_pause": True}


def answer(session):
    session.answer(session.next_item().id, choice="A")
    return session.status().seconds_left["test"]


def served_until(db, seconds_ago, *taken, crashed=False):
    """Sessions of a minute, that had taken so many seconds when their service last beat."""
    test, beat = small_test(timing=TIMED), ago(seconds_ago)
    with cat.open_store(db) as store:
        store.serve()
        ids = [sit(store, test, 1, now=beat - timedelta(seconds=seconds)) for seconds in taken]
    with cat.open_store(db) as store:
        store.database.write(schema.outages.delete())
        store.database.write(schema.state.update(), beat=beat.timestamp())
        if crashed:
            store.database.write(schema.site.delete())
    return ids


def test_a_service_that_starts_after_an_outage_gives_back_its_time_once(db):
    roomy, close, late = served_until(db, 600, 20, 59.9, 61)
    with cat.open_store(db) as store, cat.open_store(db) as second_worker:
        in_terminal = sit(store, small_test(timing=TIMED), 1, now=ago(620))
        assert [s.id for s in store.sessions(over=False)] == [roomy, close]  # Still in the outage.
        store.serve()
        assert store.apply(close, answer) == pytest.approx(outages.GRACE_SECONDS, abs=2)
        assert store.apply(roomy, answer) == pytest.approx(40, abs=3)
        assert second_worker.apply(roomy, answer) == pytest.approx(40, abs=3)
        assert [s.id for s in store.sessions(over=True)] == [late, in_terminal]


@pytest.mark.parametrize("crashed", [True, False])
def test_a_night_is_given_back_after_a_crash_but_not_after_a_stop(db, crashed):
    [session_id] = served_until(db, 12 * 3600, 20, crashed=crashed)
    with cat.open_store(db) as store:
        assert store.summary(session_id).over != crashed
        store.serve()
        left = store.apply(session_id, cat.Session.status).seconds_left
        assert left == ({"test": pytest.approx(40, abs=10)} if crashed else {})


def test_a_worker_that_joins_a_running_service_is_no_outage(store, monkeypatch):
    monkeypatch.setattr(outages, "BEAT_SECONDS", 2.9)  # So that a slow machine misses none.
    for _ in range(2):
        outages.Pulse(store.database, id).beat()
    assert not store.database.rows(schema.outages.select())


def test_a_stop_is_forgotten_once_another_worker_has_beaten(tmp_path):
    with cat.open_store(path := tmp_path / "a.db") as store:
        with cat.open_store(path) as leaving:
            leaving.serve()
            leaving.apply(sit(leaving, small_test(), 1), id)

        def excused():
            lost = outages.silence(store.database.rows(outages.LAST_BEAT)[0], float("inf"))
            return round((lost.ended - lost.began) / 3600)

        assert excused() == 1
        outages.Pulse(store.database, id).beat()
        assert excused() == 7 * 24


@pytest.mark.parametrize(
    ("down", "restored", "left"), [(600, 600, 60), (7200, 7200, 60), (60, 10, 50)]
)
def test_an_operator_who_also_restores_an_outage_does_not_double_it(tmp_path, down, restored, left):
    [session_id] = served_until(path := tmp_path / "a.db", down, 20)
    with cat.open_store(path) as store:
        assert [restore_all(store, restored, "power cut") for _ in range(2)] == [1, 1]
        store.serve()
        assert store.apply(session_id, answer) == pytest.approx(left, abs=3)


def test_an_item_withdrawn_before_an_outage_does_not_time_out_ahead_of_it(tmp_path):
    [session_id] = served_until(path := tmp_path / "a.db", 600, 70)
    with cat.open_store(path) as store:
        cat.withdraw_items(store, store.journal.read(session_id).session.pending.id)
        store.database.write(schema.withdrawals.update(), at=ago(650).timestamp())
    with cat.open_store(path) as store:
        store.serve()  # It got back its minute on that item, and had used 10 s of that.
        assert store.apply(session_id, answer) == pytest.approx(50, abs=3)


def test_overlapping_outages_count_once_and_a_pause_gains_nothing():
    def left(lost, pause=False):
        (session := small_test(timing=TIMED).start()).next_item(start := ago(1000))
        if pause:
            session.pause(start)
        at = start.timestamp()
        for _ in range(2):
            outages.give_back(session, [outages.Outage(at + a, at + b) for a, b in lost])
        return session.status(start).seconds_left["test"] + session.events[-1].at.timestamp() - at

    assert left([(10, 110), (50, 130), (60, 70), (140, 150)]) == pytest.approx(60 + 120 + 10)
    assert left([(-50, 20)]) == pytest.approx(60 + 20)
    assert left([(10, 110)], pause=True) == pytest.approx(60)


@pytest.mark.parametrize("returns_at_once", [True, False])
def test_an_answer_that_met_a_locked_database_is_still_in_time(
    tmp_path, monkeypatch, returns_at_once
):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(outages, "BEAT_SECONDS", 60 if returns_at_once else 0.02)
    with cat.open_store(path := tmp_path / "a.db") as store:
        session_id = sit(store, small_test(timing=TIMED), 1)
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN IMMEDIATE")
            for call in (lambda: store.apply(session_id, answer), store.check):
                with pytest.raises(Unavailable):
                    call()
        if not returns_at_once:
            wait_for(lambda: store.journal.read(session_id).session.events[-1].kind != "shown", 10)
        with store.change(session_id, seen=3) as session:
            answer(session)
        [restored] = [event for event in session.events if event.kind == "time_restored"]
        assert (session.due - session.events[0].at).total_seconds() == pytest.approx(
            60 + restored.seconds
        )
        assert 0.1 <= restored.seconds <= (restored.at - session.events[0].at).total_seconds()


def test_a_crash_of_postgresql_advances_nothing_and_costs_no_time(postgres, monkeypatch):
    monkeypatch.setattr(outages, "BEAT_SECONDS", 0.02)
    with cat.open_store(postgres.new_database()) as store:
        store.serve()
        session_id = sit(store, small_test(timing=TIMED), 1)
        other = sit(store, small_test(), 2)
        with pytest.raises(Unavailable), store.change(other) as session:
            session.finish()
            postgres.crash()
        began = time.time()
        time.sleep(0.1)
        down = time.time() - began
        postgres.start()
        assert store.apply(other, lambda s: (s.over, len(s.answers()))) == (False, 2)
        wait_for(lambda: store.database.rows(schema.outages.select()), 10)
        events = store.load(session_id).events
        assert sum(event.seconds for event in events if event.kind == "time_restored") > down


def test_one_lost_connection_renews_the_others_in_their_pool(postgres):
    """A second pool would double the connections while the first still had threads waiting."""
    with cat.open_store(postgres.new_database()) as store:
        session_id, pool = sit(store, small_test(), 1), store.database._engine.pool
        idle = [pool.connect() for _ in range(3)]
        for pid in [connection.dbapi_connection.info.backend_pid for connection in idle]:
            store.database.rows(sql.select(sql.func.pg_terminate_backend(pid)))
        for connection in idle:
            connection.close()
        failures = 0
        for _ in range(8):
            try:
                store.load(session_id)
            except Unavailable:
                failures += 1
        assert failures == 1 and store.database._engine.pool is pool


def test_the_check_fails_on_a_full_disk(tmp_path):
    with cat.open_store(tmp_path / "a.db") as store:
        store.database.rows(sql.text("PRAGMA max_page_count = 1"))
        with pytest.raises(Unavailable, match="disk is full"):
            store.check()
