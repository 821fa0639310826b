import csv
import io
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import cat_engine as cat
from tests.adaptive.kit import make_bank

BANK = cat.Bank(make_bank(30, tryouts=1), "mine")
DESIGN = {"stopping": {"max_items": 4}, "tryout": {"positions": [1]}}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAT_ENGINE_HOME", str(tmp_path))
    with cat.open_store() as store:
        yield store


def add(store, choices, bank=BANK, name="Ann", finish=False, now=None, **design):
    test = cat.AdaptiveTest(bank, cat.Design(**{**DESIGN, **design}))
    session_id = store.add(test.start(1), name)
    with store.change(session_id) as session:
        for choice in choices:
            item = session.next_item(now)
            if choice == "-":
                session.skip(item.id)
            else:
                session.answer(item.id, choice=choice, now=now)
        session.next_item(now)
        if finish:
            session.finish()
    return session_id


def changed(item_id, bank=BANK, name="mine", **fields):
    return cat.Bank((replace(i, **fields) if i.id == item_id else i for i in bank), name)


def table(ran):
    assert ran.code == 0, ran.err
    return list(csv.DictReader(io.StringIO(ran.out)))


def test_list_and_show(store, cli):
    first, second = add(store, "AABAB"), add(store, "AA", name="[bold]Bo")
    listed = cli("sessions", "list").out.splitlines()
    assert listed[2].split()[3:] == ["Ann", "mine", "finished", "3/5"]
    assert "[bold]Bo" in listed[3] and "in progress" in listed[3]
    assert first not in cli("sessions", "list", "--in-progress").out
    shown = cli("sessions", "show", first).out
    assert f"{store.load(first).result().composite.theta:.3f}" in shown
    assert shown.count(" answered ") == 5
    trail = json.loads(cli("sessions", "show", second, "--json").out)
    assert [event["kind"] for event in trail["events"]] == ["shown", "answered"] * 2 + ["shown"]
    assert trail["result"]["finished"] is False and "seed" not in str(trail)


def test_scores_flag_what_is_unfinished(store, cli):
    earlier = datetime.now(UTC) - timedelta(hours=1)
    ids = [add(store, "AABAB"), add(store, "AA", finish=True), add(store, "AA")]
    ids.append(add(store, "AA", now=earlier, timing={"test_minutes": 1}))
    rows = table(cli("sessions", "export"))
    assert [row["status"] for row in rows] == ["finished", "quit", "in progress", "out of time"]
    assert [row["finished"] for row in rows] == ["true", "false", "false", "false"]
    assert [float(row["theta"]) for row in rows] == [
        store.load(i).result().sections["main"].theta for i in ids
    ]
    assert cat.list_sessions(store)["status"].to_list() == [row["status"] for row in rows]
    assert cat.list_sessions(store, over=True)["id"].to_list() == [ids[0], ids[1], ids[3]]
    assert store.summary(ids[3]).over and not store.load(ids[3]).over  # Reading writes nothing.


def test_responses_hold_tryouts_and_skips_but_nothing_guessed(store, cli):
    session_id = add(store, "A-B", finish=True, timing={"allow_skip": True})
    assert cli("sessions", "export", "responses", "--out", "r.csv").code == 0
    responses = cat.load_responses("r.csv")
    given = list(store.load(session_id).answers())
    assert given[0] == "t0" and sorted(responses.items) == sorted(given)
    assert responses.columns(given).dense().tolist() == [[1, -1, -1]]


def test_rescoring_corrects_scores_and_exports_and_keeps_the_original(store, cli):
    session_id, waiting = add(store, "ABAAA"), add(store, "")
    before = store.load(session_id)
    item = list(before.answers())[1]
    cat.save_bank(corrected := changed(item, key="B"), "mine.csv")
    assert (
        "Would rescore 1 of 2" in cli("sessions", "rescore", "--bank", "mine.csv", "--dry-run").err
    )
    assert store.load(session_id).events == before.events
    assert waiting in cli("sessions", "rescore", "--bank", "mine.csv").err
    assert "Rescored 0 of 2" in cli("sessions", "rescore", "--bank", "mine.csv").err
    assert store.load(session_id).events[:-1] == before.events
    assert [row["response"] for row in table(cli("sessions", "export", "responses"))] == ["1"] * 5
    scored = list(before.answers())[1:]
    direct = cat.AdaptiveTest(
        corrected, cat.Design(items=scored, stopping={"max_items": 4})
    ).start()
    while shown := direct.next_item():
        direct.answer(shown.id, correct=True)
    [row] = table(cli("sessions", "export", "--over"))
    assert float(row["theta"]) == pytest.approx(direct.result().composite.theta, abs=1e-3)
    shown = cli("sessions", "show", session_id).out
    assert all(text in shown for text in ("Issued", "Rescored", f"{item} now right"))
    assert "your answer, right" in cli("take", "--resume", session_id, "--review").out


def test_a_key_is_corrected_in_a_bank_without_parameters(store):
    quiz = cat.Bank((replace(item, b=None, source="tryout") for item in make_bank(2)), "mine")
    add(
        store,
        "AB",
        quiz,
        selection="in_order",
        stopping={"max_items": "all"},
        tryout={"count": "all"},
    )
    [row] = cat.rescore_sessions(store, changed("q1", quiz, key="B")).to_dicts()
    assert (row["right_before"], row["right_after"], row["theta_after"]) == (1, 2, None)
    assert cat.export_scores(store)["right"].to_list() == [2]


def test_one_session_that_does_not_fit_stops_them_all(store):
    other = changed("t0", stem="Something else entirely, under the same id")
    first, second = add(store, "ABAAA"), add(store, "ABAAA", other)
    with pytest.raises(cat.InputError, match=r"nothing was rescored.*'t0' is another question"):
        cat.rescore_sessions(store, changed("t0", key="B"), [first, second])
    assert store.load(first).events[-1].kind == "finished"


@pytest.mark.parametrize("fields", [{"stem": "Another?"}, {"key": "B"}])
def test_different_items_are_never_exported_under_one_id(store, cli, fields):
    add(store, "AA")
    add(store, "AA", changed("q1", b=9.0))  # New parameters leave an item what it was.
    assert len(table(cli("sessions", "export", "responses"))) == 4
    add(store, "AA", changed("t0", name="other", **fields))
    ran = cli("sessions", "export", "responses")
    assert ran.code == 1 and "'t0' is not the same" in ran.err and not ran.out
    assert len(table(cli("sessions", "export", "responses", "--bank", "other"))) == 2


def test_refusals(store, cli, tmp_path):
    assert "no scores" in cli("sessions", "export").err
    assert "no database" in cli("sessions", "list", "--db", "typo.db").err
    assert not (tmp_path / "typo.db").exists()
    add(store, "AABAB")
    assert "no session" in cli("sessions", "show", "unknown").err
    assert "stored: mine" in cli("sessions", "rescore", "--bank", "practice").err
    assert (
        "has no item" in cli("sessions", "rescore", "--bank", "practice", "--taken-on", "mine").err
    )
