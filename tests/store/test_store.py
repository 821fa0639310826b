"""The store, on SQLite and on PostgreSQL."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Barrier

import pytest

import cat_engine as cat
from cat_engine.store import Conflict, NotFound, schema
from cat_engine.store.amendments import restore_all
from cat_engine.store.cache import Recent
from cat_engine.store.results import records
from cat_engine.store.service import Grant
from tests.databases import small_bank, small_test

NOON = datetime(2020, 1, 1, 12, tzinfo=UTC)


def step(session, now=NOON, choice="A"):
    session.answer(session.next_item(now).id, choice=choice, now=now)
    session.next_item(now)


def sit(store, test, answers, name="", now=NOON):
    session_id = store.add(test.start(seed=1), name)
    for _ in range(answers):
        store.apply(session_id, lambda session: step(session, now))
    return session_id


def kinds(store, session_id):
    return [event.kind for event in store.load(session_id).events]


def test_two_programs_taking_turns_give_the_test_that_memory_gives(store, db):
    test = small_test(exposure="randomesque", borrow=True)
    alone, session_id = test.start(seed=5), store.add(test.start(seed=5))
    with cat.open_store(db) as other:
        for turn, choice in enumerate("ABAACAB"):
            step(alone, choice=choice)
            with (store, other)[turn % 2].change(session_id) as session:
                step(session, choice=choice)
    assert alone.over
    assert store.load(session_id).to_json() == alone.to_json()


def test_a_session_resumes_on_its_own_bank_and_design(store, db):
    first = sit(store, small_test(), 2)
    pending = store.load(first).pending
    sit(store, small_test(bank=small_bank(key="B"), interleave=True), 1)
    with cat.open_store(db) as later:
        session = later.load(first)
    assert (session.pending, len(session.answers())) == (pending, 2)
    assert session.plan.bank == small_bank() and not session.plan.design.interleave


def test_a_bank_is_stored_once_under_any_name(store, db):
    sit(store, small_test(), 0)
    renamed = sit(store, small_test(bank=cat.Bank(small_bank(), "other")), 0)
    assert len(store.database.rows(schema.banks.select())) == 1
    with cat.open_store(db) as later:
        assert later.load(renamed).plan.bank.name == "other"


def test_of_two_writers_the_second_saves_nothing(store, db):
    session_id = sit(store, small_test(), 1)
    with cat.open_store(db) as rival, pytest.raises(Conflict), store.change(session_id) as session:
        rival.apply(session_id, lambda theirs: step(theirs, choice="B"))
        step(session, choice="C")
    with store.change(session_id) as session:
        assert [event.choice for event in session.answers().values()] == ["A", "B"]


def test_a_writer_that_is_behind_is_told(store):
    session_id = sit(store, small_test(), 1)
    seen = len(store.load(session_id).events)
    with store.change(session_id, seen) as session:
        step(session)
    with pytest.raises(Conflict), store.change(session_id, seen):
        pass


def test_racing_threads_answer_each_item_once(store):
    session_id, gate = sit(store, small_test(), 1), Barrier(6)
    item = store.load(session_id).pending.id

    def race(choice):
        gate.wait()
        with suppress(cat.SessionError):
            store.apply(session_id, lambda session: session.answer(item, choice=choice))
            return choice

    with ThreadPoolExecutor(6) as pool:
        winners = list(filter(None, pool.map(race, "ABCABC")))
    assert winners == [store.load(session_id).answers()[item].choice]


def test_a_refused_call_still_commits_the_deadline(store):
    session_id = sit(store, small_test(timing={"item_seconds": 30}), 1)
    with pytest.raises(cat.SessionError, match="time ran out"), store.change(session_id) as session:
        session.answer(session.pending.id, choice="A", now=NOON + timedelta(seconds=31))
    assert kinds(store, session_id)[-1] == "timed_out"


def test_a_block_that_breaks_off_leaves_no_trace(store):
    session_id = sit(store, small_test(), 1)
    with pytest.raises(KeyboardInterrupt), store.change(session_id) as session:
        step(session)
        raise KeyboardInterrupt
    assert store.apply(session_id, lambda session: len(session.answers())) == 1


def test_a_session_used_outside_its_block_is_not_trusted(store):
    session_id = sit(store, small_test(), 1)
    step(store.apply(session_id, lambda session: session))
    assert store.apply(session_id, lambda session: len(session.answers())) == 1


def test_a_database_put_back_from_a_backup_overrules_memory(store):
    session_id = sit(store, small_test(), 3)
    store.database.write(schema.steps.delete().where(schema.steps.c.position > 0))
    store.database.write(schema.sessions.update(), last_step=0)
    store.apply(session_id, step)
    assert len(store.load(session_id).answers()) == 2


def test_a_retried_start_is_the_same_session(store):
    test = small_test()
    with ThreadPoolExecutor(4) as pool:
        ids = set(pool.map(lambda _: store.add(test.start(), "Ann", "key"), range(4)))
    assert ids == {summary.id for summary in store.sessions()} and len(ids) == 1
    for other in ((test.start(), "Bo"), (test.start(extended_time=2), "Ann")):
        with pytest.raises(Conflict, match="other settings"):
            store.add(*other, "key")


def test_sessions_are_listed_and_filtered_across_pages(store, monkeypatch):
    monkeypatch.setattr("cat_engine.store.summaries.PAGE", 2)
    test, other = small_test(), small_test(bank=cat.Bank(small_bank("B"), "keyed"))
    name = "Zoë O'Neil; 100% 李"
    ids = [sit(store, test, 7, name), sit(store, test, 0), sit(store, other, 2, name)]

    def found(**filters):
        return [ids.index(summary.id) for summary in store.sessions(**filters)]

    assert [(s.answered, s.over) for s in store.sessions()] == [(7, True), (0, False), (2, False)]
    assert (found(over=False), found(over=True), found(candidate=name)) == ([1, 2], [0], [0, 2])
    assert found(bank="keyed") == found(bank=other.bank.fingerprint) == [2]
    assert [record.events for record in records(store)] == [store.load(i).events for i in ids]
    assert store.summary(ids[2]).updated == NOON


def test_a_rescore_keeps_its_bank_and_the_first_result(store):
    session_id, corrected = sit(store, small_test(), 7), small_bank(key="B")
    result = store.load(session_id).rescore(corrected)
    cat.rescore_sessions(store, corrected)
    *_, finished, rescored = store.load(session_id).events
    assert rescored.result == result and result.composite.theta < finished.result.composite.theta
    assert store.plans.bank(rescored.bank) == corrected


def test_a_draft_changes_nothing_until_committed_and_loses_to_an_earlier_writer(store):
    session_id = sit(store, small_test(), 2)
    before, copies = store.load(session_id).events, [store.check_out(session_id) for _ in range(2)]
    for draft in copies:
        draft.session.finish()
    assert store.load(session_id).events == before
    store.journal.commit(copies[0].change())
    with pytest.raises(Conflict):
        store.journal.commit(copies[1].change())
    assert store.load(session_id).events == copies[0].session.events


@pytest.mark.parametrize("session_id", ["bbbbbbbbbbbb", "", "a\0b", "\udc80", "' OR 1=1 --"])
def test_an_unknown_session_is_not_found(store, session_id):
    for call in (store.load, store.summary):
        with pytest.raises(NotFound):
            call(session_id)


def test_what_could_not_be_read_back_is_not_stored(store):
    class Unnamed(cat.Selector):
        pass

    for name in ("a\0b", "two\nlines", "\udc80", "x" * 201):
        with pytest.raises(cat.InputError, match="one line"):
            store.add(small_test().start(), name)
    with pytest.raises(cat.InputError, match="no rule 'Unnamed'"):
        store.add(small_test(selection=Unnamed()).start())
    assert not list(store.sessions())


def test_an_outage_is_made_good_once_for_running_clocks_only(store):
    timed = small_test(timing={"test_minutes": 10, "allow_pause": True})
    began = datetime.now(UTC) - timedelta(minutes=12)
    running, paused = (sit(store, timed, 1, now=began) for _ in range(2))
    store.apply(paused, lambda session: session.pause(began))
    others = [paused, sit(store, timed, 0), sit(store, timed, 7), sit(store, small_test(), 1)]
    assert [restore_all(store, 300, "power cut") for _ in range(2)] == [1, 1]
    assert store.load(running).status().seconds_left["test"] == pytest.approx(180, abs=30)
    assert not any("time_restored" in kinds(store, other) for other in others)


def test_secrets_are_stored_hashed_and_can_be_revoked(store):
    tokens = store.tokens
    tokens.set_credential("first secret")
    tokens.add("oauth secret", Grant("api", expires=4e9))
    tokens.add("candidate secret", Grant("candidate", "s", 4e9))
    tokens.add("old secret", Grant("candidate", "s", 1.0))
    assert "secret" not in str(store.database.rows(schema.tokens.select()))
    tokens.set_credential("first secret")
    assert tokens.grant("oauth secret") and not tokens.grant("old secret")
    tokens.set_credential("second secret")
    alive = [n for n in ("first", "second", "oauth", "candidate") if tokens.grant(f"{n} secret")]
    assert alive == ["second", "candidate"]


def test_the_cache_drops_what_was_used_longest_ago():
    cache = Recent(5)
    for key in "ab":
        cache.put(key, key, 2)
    cache.get("a")
    cache.put("c", "c", 2)
    assert [cache.get(key) for key in "abc"] == ["a", None, "c"]
    cache.put("d", "d", 6)
    assert [cache.take(key) for key in "acd"] == [None] * 3
