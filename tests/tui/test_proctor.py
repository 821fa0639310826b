import random
import sqlite3
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import pytest
import sqlalchemy as sql

import cat_engine as cat
from cat_engine.adaptive.events import record
from cat_engine.store import Conflict
from cat_engine.tui.lock import SessionLock
from cat_engine.tui.plain import lines
from cat_engine.tui.proctor import Proctor
from tests.adaptive.kit import make_bank, make_test

PAUSE = {"allow_pause": True, "section_minutes": 1}


def text(proctor):
    return "\n".join(lines(proctor.page))


@contextmanager
def locked(store):
    with closing(sqlite3.connect(store.database.name, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def full(store):
    """SQLite's own "database or disk is full", on the first write that needs a page."""

    def limit(connection, *_):
        connection.execute("PRAGMA max_page_count = 1")

    engine = store.database._engine
    sql.event.listen(engine, "checkout", limit)
    yield
    sql.event.remove(engine, "checkout", limit)
    engine.dispose()


def test_nothing_is_stored_until_the_test_begins(room):
    proctor = room.welcome()
    proctor.confirm()
    proctor.confirm("A")
    assert "The answer was B" in text(proctor)
    assert proctor.close() == ""
    assert not list(room.store.sessions())


def test_a_question_needs_a_choice_and_a_confirmation(room):
    proctor = room.begin()
    proctor.confirm()
    proctor.choose("E")
    proctor.confirm()
    proctor.choose("B")
    proctor.choose("C")
    assert [event.kind for event in room.stored(proctor).events] == ["shown"]
    proctor.confirm()
    assert room.choices(proctor) == ["C"]
    assert (proctor.page.place.number, proctor.chosen) == (2, "")


def test_the_next_sections_clock_waits_for_the_candidate(room):
    proctor = room.begin(timing=PAUSE, extended_time=1.5)
    for _ in range(3):
        proctor.confirm("A")
    assert "Part 2 of 2: Math\n3 questions in 1 minute 30 seconds" in text(proctor)
    room.wait(9999)
    proctor = room.resume(proctor)
    proctor.confirm()
    assert proctor.button == "Begin"
    proctor.confirm()
    assert proctor.clocks() == {"part": 90}


def test_interleaved_sections_have_no_pause_between_them(room):
    proctor = room.begin(interleave=True)
    for number in range(1, 7):
        assert str(proctor.page.place) == f"Question {number} of 6"
        proctor.confirm("A")
    assert proctor.page.kind == "results"


def test_case_18_the_log_tells_apart_what_was_not_answered(room):
    proctor = room.begin(timing={"item_seconds": 10, "allow_skip": True}, review=True)
    proctor.command("skip")
    room.wait(10)
    proctor.tick()
    assert "counts as wrong" in text(proctor)
    proctor.confirm()
    proctor.command("finish")
    proctor.confirm("2")
    log = room.stored(proctor).events
    events = [record(e) for e in log if e.kind != "shown" and getattr(e, "item", None)]
    assert [(e.kind, e.correct) for e in events] == [
        *(("omitted", False), ("timed_out", False), ("not_reached", None))
    ]
    verdicts = []
    while proctor.confirm() or not proctor.closed:
        verdicts.append(proctor.page.title)
    assert verdicts == ["Skipped", "Out of time", "Not reached"]


def test_case_19_a_marked_choice_counts_when_time_ends_even_after_a_crash(room):
    proctor = room.begin(timing={"item_seconds": 10})
    proctor.choose("A")
    proctor = room.resume(proctor)
    proctor.confirm()
    assert proctor.chosen == "A"
    room.wait(11)
    proctor = room.resume(proctor)
    assert "You had marked A" in text(proctor)
    [answer] = room.stored(proctor).answers().values()
    assert (answer.kind, answer.correct) == ("timed_out", True)


def test_a_late_reply_is_applied_to_no_item(room):
    proctor = room.begin(timing={"item_seconds": 10})
    room.wait(12)
    proctor.confirm("A")
    assert proctor.page.title == "Time is up"
    proctor.choose("A")
    proctor.confirm()
    proctor.confirm()
    assert room.choices(proctor) == [None]
    assert (proctor.page.place.number, proctor.clocks()) == (2, {"question": 10})


@pytest.mark.parametrize(("pause", "left"), [(False, 20), (True, 50)])
def test_case_20_leaving_stops_the_clock_only_where_a_pause_is_allowed(room, pause, left):
    proctor = room.begin(timing={"allow_pause": pause, "section_minutes": 1})
    room.wait(10)
    assert ("still running" in proctor.close()) != pause
    room.wait(30)
    proctor = room.resume(proctor)
    proctor.confirm()
    assert proctor.clocks() == {"part": left}


def test_a_pause_hides_the_question_and_stops_the_clock(room):
    proctor = room.begin(timing=PAUSE)
    question = proctor.page
    proctor.escape()
    assert (proctor.page.title, proctor.page.stem) == ("Paused", "")
    room.wait(500)
    proctor.tick()
    proctor.escape()
    assert (proctor.page, proctor.clocks()) == (question, {"part": 60})


def test_case_21_resuming_keeps_the_answers_and_the_pending_item(room):
    proctor = room.begin(exposure="randomesque")
    proctor.confirm("A")
    proctor.confirm("B")
    before = room.stored(proctor).events
    proctor = room.resume(proctor)
    proctor.confirm()
    assert room.stored(proctor).events == before
    assert (room.choices(proctor), proctor.page.place.number) == (["A", "B"], 3)


def test_case_26_quitting_after_a_wrong_answer_is_scored_as_guessing(room):
    proctor = room.begin("practice", stopping={"max_items": 15})
    proctor.confirm("B" if room.stored(proctor).pending.key == "A" else "A")
    proctor.command("finish")
    proctor.confirm()  # The default is to go back.
    assert proctor.page.kind == "question"
    proctor.command("finish")
    proctor.confirm("2")
    assert "unfinished" in proctor.page.title
    assert [card.gauge.score for card in proctor.page.cards] == [1, 1]
    assert text(proctor).count("scored as blind guesses") == 2


def test_leaving_after_time_ended_the_test_says_that_it_is_over(room):
    proctor = room.begin(timing={"test_minutes": 1})
    room.wait(61)
    assert "is over" in proctor.close()
    assert room.resume(proctor).page.kind == "results"


def test_a_second_take_is_refused_until_the_first_has_closed(room):
    first = room.begin()
    with pytest.raises(cat.SessionError, match="open in another terminal"):
        room.proctor().resume(first.lock.id)
    first.confirm("A")
    first.close()
    room.proctor().resume(first.lock.id)
    assert room.choices(first) == ["A"]


def test_an_answer_to_a_question_that_was_answered_elsewhere_changes_nothing(room):
    first = room.begin(timing=PAUSE)
    second = room.resume(first)  # As from another machine, which no lock file stops.
    second.confirm()
    second.confirm("B")
    before = room.stored(first).events
    with pytest.raises(Conflict):
        first.confirm("C")
    first.close()
    assert room.stored(first).events == before


def test_a_locked_database_holds_the_test_and_gives_back_the_time(room):
    proctor = room.begin(timing=PAUSE)
    room.wait(55)
    with locked(room.store):
        proctor.confirm("B")
        room.wait(100)
        proctor.tick()
        proctor.confirm()
        assert "not saved" in text(proctor) and "locked" in text(proctor)
        assert room.choices(proctor) == []
    proctor.confirm()
    assert (room.choices(proctor), proctor.clocks()) == (["B"], {"part": 5})


@pytest.mark.parametrize(
    ("pause", "away", "left"), [(True, 86_400, 50), (False, 600, 50), (False, 3620, 30)]
)
def test_leaving_during_an_outage_loses_no_time(room, pause, away, left):
    proctor = room.begin(timing={"allow_pause": pause, "section_minutes": 1})
    room.wait(10)
    with locked(room.store):
        proctor.confirm("B")
        room.wait(100)
        proctor.confirm("2")
        assert proctor.closed and "get back the time" in proctor.close()
    room.wait(away)
    (proctor := room.resume(proctor)).confirm()
    assert proctor.clocks() == {"part": left}
    room.wait(20)
    assert room.resume(proctor).clocks() == {"part": left - 20}  # It is given only once.


def test_ctrl_c_in_the_middle_of_a_second_try_loses_no_time(room):
    proctor = room.begin(timing=PAUSE)
    room.wait(10)
    with locked(room.store):
        proctor.confirm("B")
    room.wait(30)
    with pytest.raises(KeyboardInterrupt), proctor.lock.change(room.now):
        raise KeyboardInterrupt
    proctor.close()
    room.wait(600)
    (proctor := room.resume(proctor)).confirm()
    assert proctor.clocks() == {"part": 50}


def test_an_unreadable_reply_that_clears_a_draft_does_not_end_the_sitting(room):
    bank = cat.Bank(cat.Item(f"n{n}", b=0.0, stem="?", kind="number", key="4") for n in range(2))
    modules = [{"name": "1", "stage": 1, "items": bank.ids}]
    proctor = room.begin(test=cat.AdaptiveTest(bank, cat.Design(panels=[{"modules": modules}])))
    proctor.confirm("5")
    proctor.command("previous")
    proctor.confirm("five")
    assert proctor.page.problem
    proctor.confirm("4")
    assert room.stored(proctor).stage.drafts == {"n0": "4"}


def test_an_outage_by_the_real_clock_is_given_back_once(room):
    proctor = Proctor(SessionLock(room.store, "Ann"), "Answer.")
    proctor.welcome(make_test(timing=PAUSE).start())
    for _ in range(3):
        proctor.confirm()
    with locked(room.store):
        before, began = proctor.clocks()["part"], time.monotonic()
        proctor.confirm("B")
        time.sleep(0.3)
    proctor.confirm()
    lost = sum(getattr(event, "seconds", 0) for event in room.stored(proctor).events)
    assert 0.3 < lost < time.monotonic() - began and proctor.clocks()["part"] <= before
    assert room.choices(proctor) == ["B"]


def test_a_question_withdrawn_while_it_shows_or_afterwards_is_not_seen_again(room):
    bank = cat.Bank(replace(item, stem=f"{item.id}?") for item in make_bank(9))
    proctor = room.begin(bank, review=True)
    cat.withdraw_items(room.store, [gone := room.stored(proctor).pending.id])
    proctor.confirm("A")
    assert "withdrawn" in proctor.page.title and not room.choices(proctor)
    proctor.confirm()
    for _ in range(3):
        proctor.confirm("A")
    first, *others = room.stored(proctor).answers()
    cat.withdraw_items(room.store, [first])
    proctor.close()
    (proctor := room.proctor(review=True)).resume(next(room.store.sessions()).id)
    stems = []
    while proctor.confirm() or not proctor.closed:
        stems.append(proctor.page.stem)
    assert stems == [f"{item_id}?" for item_id in others] and gone not in (first, *others)


def test_a_test_whose_time_ran_out_unseen_is_offered_once(room):
    room.now = datetime(2020, 1, 1, tzinfo=UTC)
    proctor = room.begin(timing={"test_minutes": 1})
    assert proctor.lock.unfinished(None).over
    room.wait(61)
    assert room.resume(proctor).page.title == "Time is up"
    assert proctor.lock.unfinished(None) is None


def test_a_full_disk_holds_the_test(room):
    proctor = room.begin(stopping={"max_items": 40}, bank="practice")
    with full(room.store):
        while proctor.page.kind == "question":
            number = proctor.page.place.number
            proctor.confirm("C")
        assert "disk is full" in text(proctor)
        assert len(room.choices(proctor)) == number - 1
    proctor.confirm()
    assert (len(room.choices(proctor)), proctor.page.place.number) == (number, number + 1)


def test_a_start_that_could_not_be_saved_can_be_tried_again(room):
    with locked(room.store):
        proctor = room.begin()
    assert "not saved" in text(proctor)
    proctor.confirm()
    assert (proctor.page.kind, len(list(room.store.sessions()))) == ("question", 1)


def test_only_the_latest_test_on_a_bank_is_offered(room):
    room.begin()
    later = room.begin()
    assert later.lock.unfinished(None).id == later.lock.id
    assert later.lock.unfinished("another") is None
    later.command("finish")
    later.confirm("2")
    assert later.lock.unfinished(None) is None


@pytest.mark.parametrize("seed", range(12))
def test_any_keys_at_any_times_keep_the_page_and_the_store_in_step(room, seed):
    rng = random.Random(seed)
    timing = {"item_seconds": 20, "section_minutes": 1, "test_minutes": 4, "allow_skip": True}
    proctor = room.begin(timing={**timing, "allow_pause": bool(seed % 2)}, review=True)
    for _ in range(60):
        room.wait(rng.choice([0, 0, 1, 5, 15]))
        key = rng.choice("ABCD1234")
        commands = [partial(proctor.command, word) for word in proctor.page.commands]
        actions = [proctor.confirm, proctor.tick, proctor.escape, *commands]
        rng.choice(actions)() if rng.random() < 0.5 else proctor.choose(key)
        if proctor.closed:
            proctor.close()
            proctor = room.resume(proctor)
        stored = room.stored(proctor)
        assert stored.over or not (proctor.page.notes or proctor.page.cards)
        if proctor.page.kind == "question":
            done = [a for a in stored.answers().values() if a.section == stored.pending.section]
            assert proctor.page.place.number == len(done) + 1
            assert proctor.chosen == (stored.marked or "")


@pytest.mark.parametrize(
    ("policy", "answered", "told"),
    [
        ("guessed", 0, "no score"),
        ("guessed", 2, "blind guesses"),
        ("answered", 1, "not answered the minimum"),
        ("answered", 2, "the answers"),
    ],
)
def test_the_warning_before_quitting_or_after_time_is_how_the_test_is_scored(
    room, policy, answered, told
):
    design = {"scoring": {"unfinished": policy}, "stopping": {"min_items": 2, "max_items": 5}}
    for ending in ("quit", "time"):
        proctor = room.begin(make_bank(20), timing={"test_minutes": 1}, **design)
        for _ in range(answered):
            proctor.confirm("A")
        if ending == "quit":
            proctor.command("finish")
        else:
            room.wait(61)
            proctor.tick()
        warning = text(proctor)
        proctor.confirm("2")
        assert told in warning
        assert ("blind guesses" in warning) == ("blind guesses" in text(proctor))


def test_going_on_begins_a_new_sitting_that_is_scored_with_the_last(room):
    def finish():
        while proctor.page.kind != "results":
            asked = proctor.page.kind == "question"
            proctor.confirm(room.stored(proctor).pending.key if asked else None)
        return room.stored(proctor), " ".join(proctor.page.cards[-1].sentences)

    proctor = room.begin(feedback={"progress": True, "review": True})
    first, text = finish()
    first_id = proctor.lock.id
    assert "Last time" not in text and proctor.button == "Review your answers"
    proctor.command("again")
    assert proctor.page.title == "Part 1 of 2: Verbal" and len([*room.store.sessions()]) == 1
    second, text = finish()
    assert "All 6 questions of 2 sittings" in text
    assert not first.answers().keys() & second.answers().keys()
    reopened = room.proctor()
    reopened.resume(first_id)
    assert "Last time" not in " ".join(reopened.page.cards[-1].sentences)
    assert room.stored(reopened).result() == first.result()
