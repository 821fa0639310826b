"""What earlier releases saved still opens. Never change a sample: add one for each new version."""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest

import cat_engine as cat
from cat_engine.api.gradebook import gradebook
from cat_engine.store.service import Grant
from tests.support import exact_eap

STORED = Path(__file__).with_name("stored")
FINGERPRINT = "4219fba134d63e87fdf1cecf2b2b2745"
ANSWERS = [
    ("v3", "B", False),
    ("v2", "C", True),
    ("v0", "A", True),
    ("pilot", "B", False),
    ("m3", None, False),
    ("m2", "C", True),
    ("m0", "B", False),
]


@pytest.fixture
def test():
    """Its design is not the samples', so a session has to bring its own."""
    return cat.AdaptiveTest(STORED / "bank.json", cat.Design(stopping={"max_items": 1}))


def restored(path, sample):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((STORED / sample).read_text("utf-8"))
    return path


@pytest.fixture
def store(tmp_path):
    with cat.open_store(restored(tmp_path / "sessions.db", "sessions.sql")) as opened:
        yield opened


def answers(session):
    return [(item, answer.choice, answer.correct) for item, answer in session.answers().items()]


def check_finished(session):
    result = session.result()
    verbal, math, composite = *result.sections.values(), result.composite
    assert session.over and result.finished and answers(session) == ANSWERS
    assert (verbal.theta, verbal.se, math.theta, math.se) == pytest.approx(
        (-0.005353, 0.875496, -0.719478, 0.954023), abs=1e-6
    )
    assert (composite.theta, composite.percentile, composite.cut_chances[31]) == pytest.approx(
        (-0.423497, 32.765224, 0.558477), abs=1e-6
    )
    assert composite.category == "IIIB"


def check_mid_test(session):
    """It is paused on a marked choice, and can be taken to its end."""
    assert answers(session) == ANSWERS[:2] and (session.pending.id, session.marked) == ("v0", "A")
    assert session.status()[:5] == ("verbal", 2, 4, {"section": 10 * 60 * 1.5 - 45}, True)
    session.unpause()
    while item := session.next_item():
        session.answer(item.id, choice=item.key)
    verbal = session.result().sections["verbal"]
    assert len(session.answers()) == 7
    assert (verbal.theta, verbal.se) == pytest.approx((-0.0054, 0.8755), abs=0.001)
    assert session.plan.scale.settings.levels == "afqt"  # As its release reported.


@pytest.mark.parametrize("name", ["bank.json", "bank.csv"])
def test_a_bank(name):
    bank = cat.load_bank(STORED / name)
    assert (len(bank), bank.fingerprint) == (11, FINGERPRINT)
    parameters = {"a": 1.25, "b": -0.5, "c": 0.2, "d": 0.98}
    text = {
        "stem": "Question 1, “verbal”?",
        "passage": "Two\nlines.",
        "options": ("yes", "no", "é"),
    }
    assert bank["v1"] == cat.Item(
        "v1", "verbal", content="PC", key="B", seconds=30, **parameters, **text
    )
    assert (bank["m4"].enemy_group, bank["pilot"].scored) == ("pair", False)


def test_a_design(test):
    design = cat.load_design(STORED / "design.toml")
    assert design == cat.Design(
        name="design",
        stopping={"max_items": 3},
        exposure={"rule": "randomesque", "best": 2},
        content={"proportions": {"WK": 0.67, "PC": 0.33, "AR": 0.5, "MK": 0.5}},
        tryout={"count": 1},
        scoring={"prior_sd": 1.25},
        composite={"cuts": [31, 50]},
        timing={
            "section_minutes": {"verbal": 10, "math": 20},
            "allow_pause": True,
            "allow_skip": True,
        },
    )
    stored = design.but(content=design.content.but(match_case=True))  # As its release matched.
    stored = stored.but(scale={"levels": "afqt"})
    assert test.resume((STORED / "session-finished.json").read_bytes()).plan.design == stored


def test_a_finished_session(test):
    check_finished(test.resume((STORED / "session-finished.json").read_bytes()))


def test_a_session_in_mid_test(test):
    check_mid_test(test.resume((STORED / "session-mid-test.json").read_bytes()))


def test_norms():
    norms = cat.load_norms(STORED / "norms.json")
    older, younger = (norms.scales(date(2004, month, 9))["theta"] for month in (4, 5))
    assert (norms.kind, norms.reference_group) == ("theta", "a sample")
    assert older.percentile([-1.75, 0.5, 1.75]) == pytest.approx([6.6667, 63.33335, 96.6667])
    assert younger.percentile([-2, 0.5, 1.5]) == pytest.approx([3.125, 68.75, 90.625])


def test_a_database_s_sessions(store):
    finished, _, mid_test = store.sessions()
    assert (finished.fingerprint, str(finished.started)) == (
        FINGERPRINT,
        "2026-05-04 12:00:00+00:00",
    )
    check_finished(store.load(finished.id))
    with store.change(mid_test.id) as session:
        check_mid_test(session)
    assert cat.export_scores(store).select("candidate", "status", "right", "rescored").rows() == [
        ("Finished", "finished", 3, False),
        ("Rescored", "finished", 4, True),
        ("Mid-test", "finished", 6, False),
    ]


def check_in_a_module(session):
    stage = session.stage
    assert (dict(stage.drafts), set(stage.flagged)) == ({"several": "A,C", "steps": 1}, {"number"})
    assert session.status().seconds_left == {"module": 260} and session.candidate.exclude == (
        "easy",
    )
    session.unpause()
    session.submit()
    assert [a.score for a in session.answers().values()] == [1, 0, 1]
    assert [item.id for item in session.next_stage().items] == ["hard", "graded"]


def check_dropped(session):
    assert {i: a.score for i, a in session.answers().items()} == {
        "number": 1,
        "steps": 2,
        "graded": 1,
    }
    assert (session.dropped, session.withdrawn) == (("several",), {"hard"})
    assert session.result().composite.theta == pytest.approx(0.825705, abs=1e-6)


def test_a_bank_and_sessions_with_modules_partial_credit_and_withdrawals():
    test = cat.AdaptiveTest(STORED / "bank-kinds.json", STORED / "design-multistage.toml")
    assert test.bank.fingerprint == "c1f33bd315764bf80ce19b0ae2bd1bbe"
    assert (test.bank["number"].tolerance, test.bank["steps"].steps) == (0.01, (0.5, -0.5))
    check_in_a_module(test.resume((STORED / "session-multistage.json").read_bytes()))
    check_dropped(test.resume((STORED / "session-dropped.json").read_bytes()))


def test_a_database_of_version_2(tmp_path, cli):
    with cat.open_store(path := restored(tmp_path / "a.db", "sessions-2.sql")) as store:
        waiting, dropped = store.sessions()
        check_dropped(store.load(dropped.id))
        [row] = cat.export_scores(store, over=True).to_dicts()
        counts = [row[k] for k in ("right", "points", "max_points", "scored_points", "route")]
        assert counts == [2, 4, 5, 4, "1 > 2H"]
        store.apply(waiting.id, check_in_a_module)
        assert [(w.item, w.reason) for w in cat.list_withdrawn(store)] == [("easy", "leaked")]
        assert [(v.bank, v.on_offer, v.sessions) for v in cat.list_tests(store)] == [
            ("kinds", True, 2)
        ]
        shown = cli("sessions", "show", dropped.id, "--db", path).out
        assert all(words in shown for words in ("4 of 5 points", "1 of 2", "several dropped"))
        assert cat.erase_sessions(store, candidate="Dropped") == (1, 1)


def test_a_database_s_rescore(store, test):
    [summary] = store.sessions(candidate="Rescored")
    *_, issued, rescored = store.load(summary.id).events
    corrected = store.plans.bank(rescored.bank)
    assert corrected["v3"] == replace(test.bank["v3"], key="B")
    items = corrected.parameters[corrected.positions(["v3", "v2", "v0"])]
    thetas = [event.result.sections["verbal"].theta for event in (issued, rescored)]
    assert thetas == pytest.approx([-0.0054, exact_eap(items, [1, 1, 1], sd=1.25)[0]], abs=0.001)
    with pytest.raises(cat.InputError, match=f"{FINGERPRINT}.*{rescored.bank}"):
        cat.export_responses(store)  # It names both keys' banks.


def test_a_database_s_tokens_sections_and_idempotency_keys(store, test):
    [summary] = store.sessions(over=False)
    assert store.tokens.grant("a sample credential") == Grant("credential")
    assert store.tokens.grant("a sample token") == Grant("candidate", summary.id)
    assert store.sections.get("bnbdkzj2nmhp") == (
        summary.plan,
        '{"sectionConfiguration": "e30="}',
        False,
    )
    assert store.sections.sessions("bnbdkzj2nmhp") == [summary.id]
    again = cat.AdaptiveTest(test.bank, STORED / "design.toml").start(extended_time=1.5)
    assert store.add(again, "Mid-test", request="Mid-test") == summary.id


def test_a_database_s_results_are_shown_as_they_were_issued(store, cli):
    [summary] = store.sessions(candidate="Finished")
    [row] = cat.export_scores(store, candidate="Finished").to_dicts()
    assert (row["composite_percentile"], row["chance_31"]) == pytest.approx((32.765224, 0.558477))
    assert row["category"] == "IIIB"
    [row] = gradebook(store, candidate="Finished").to_dict()["sessions"]
    assert (row["Level"], row["Percentile"], row["Theta"]) == ("IIIB", 32, -0.42)
    shown = cli("sessions", "show", summary.id, "--db", store.database.name).out
    assert "Category IIIB: 32nd percentile" in shown and "31st percentile: 56%" in shown


def test_a_result_issued_for_no_answers_stays_only_in_the_audit_trail(store, test, cli):
    [summary] = store.sessions(candidate="Finished")
    issued = store.load(summary.id).events[-1]
    session_id = store.add(test.start(), "Nobody")
    with store.change(session_id) as session:
        session.follow([issued])
    [row] = cat.export_scores(store, candidate="Nobody").to_dicts()
    assert row["status"] == "no answers" and "composite_theta" not in row
    assert "Level" not in gradebook(store, candidate="Nobody").frame()
    shown = cli("sessions", "show", session_id, "--db", store.database.name).out
    assert "no longer reported" in shown and "32nd percentile" in shown


def test_a_banks_own_column_stays_its_own_after_its_name_is_given_a_meaning():
    items = [{"id": "q", "section": "main", "a": 1, "b": 0, "c": 0, "d": 1, "var_slope": "low"}]
    header = {"format": "cat-engine/bank", "version": 1, "name": "old", "scaling": 1}
    bank = cat.Bank.from_json(json.dumps(header | {"items": items}))
    assert bank["q"].attributes == {"var_slope": "low"} and not bank.uncertain
