"""Retakes, withdrawn and dropped items, and a host's own answers, under each kind of blueprint."""

from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

import cat_engine as cat
from cat_engine.adaptive.events import Declined
from cat_engine.adaptive.result import CompositeScore
from cat_engine.errors import InputError, SessionError
from cat_engine.report.results import account
from tests.adaptive.kit import make_bank, make_test, sit
from tests.support import exact_eap

START = datetime(2030, 1, 1, tzinfo=UTC)
BANK = cat.Bank(
    replace(item, content="xy"[n < 8], passage=f"p{n // 2}") for n, item in enumerate(make_bank(40))
)
HALVES = {"proportions": {"x": 0.5, "y": 0.5}}
DESIGNS = {
    "plain": {},
    "lottery": {"exposure": {"rule": "sympson_hetter", "max_rate": 0.5}},
    "value": {"selection": "answer_value", "exposure": "progressive"},
    "counting": {"content": HALVES},
    "shadow": {"content": HALVES | {"method": "shadow"}},
    "sets": {"content": {"sets": {}}},
    "paced": {"content": HALVES, "stopping": {"max_items": 10, "min_items": 9, "max_se": 1e-3}},
}
TESTS = pytest.mark.parametrize("name", DESIGNS)


@TESTS
def test_retakes_repeat_only_what_the_bank_forces(name):
    test, seen = make_test(BANK, **DESIGNS[name]), []
    for sitting in range(5):
        left = Counter(item.content for item in BANK if item.id not in seen)
        forced = max(0, 10 - left.total())
        if DESIGNS[name].get("content", {}).get("proportions"):
            forced = sum(max(0, 5 - left[strand]) for strand in "xy")
        session = test.start(sitting, exclude=[*seen, "elsewhere"])
        shown = sit(session, limit=4)
        shown += sit(test.resume(session.to_json()))
        assert len(set(shown)) == 10 and len(set(shown) & set(seen)) == forced
        seen += shown


def test_a_retake_that_has_seen_everything_still_adapts():
    test = make_test(BANK)
    assert sit(test.start(1, exclude=BANK.ids)) == sit(test.start(1))


def test_a_retake_keeps_a_forms_order_and_gets_new_tryouts():
    form = make_test(make_bank(6), selection="in_order", stopping={"max_items": "all"})
    assert sit(form.start(1, exclude=["q0", "q1"])) == [f"q{n}" for n in range(6)]
    test = make_test(make_bank(30, tryouts=3), tryout={"count": 1})
    assert all("t2" in sit(test.start(seed, exclude=["t0", "t1"])) for seed in range(5))


@TESTS
@pytest.mark.parametrize("answered", [0, 3, 9])
def test_a_withdrawn_item_is_never_shown_again(name, answered):
    test = make_test(BANK, **DESIGNS[name])
    usual, session = sit(test.start(2)), test.start(2)
    shown = sit(session, limit=answered)
    gone = {usual[answered], usual[-1]}
    pending = session.next_item()
    session.withdraw([*gone, "elsewhere"])
    with pytest.raises(SessionError, match="withdrawn"):
        session.answer(pending.id, correct=True)
    session = test.resume(session.to_json())
    shown += sit(session)
    assert not gone & set(shown) and session.result().finished
    # Half of a passage set cannot be made up from another.
    assert len(shown) == (9 if name == "sets" and answered % 2 else 10)
    assert session.rescore(BANK) == test.resume(session.to_json()).result()


def test_a_required_item_that_is_withdrawn_gives_its_place_to_another():
    session = make_test(BANK, content={"required": ["q1"], "method": "shadow"}).start(1)
    session.withdraw("q1")
    shown = sit(session)
    assert len(shown) == 10 and "q1" not in shown


def test_the_time_spent_on_a_withdrawn_item_is_given_back():
    session = make_test(BANK, timing={"test_minutes": 5, "item_seconds": 90}).start(1)
    item = session.next_item(START)
    session.withdraw([item.id], now := START + timedelta(seconds=50))
    assert session.next_item(now) != item
    assert session.status(now).seconds_left == {"test": 300, "item": 90}


@pytest.mark.parametrize("parameters", [True, False])
def test_a_form_is_out_of_the_items_that_still_count(parameters):
    items = make_bank(5) if parameters else make_bank(1, tryouts=5).items[1:]
    test = cat.AdaptiveTest(cat.Bank(items), "whole-bank")
    session, (first, second, *_, last) = test.start(1), test.bank.ids
    sit(session, lambda item: item.id != first, limit=2)
    session.withdraw([second, last])  # An answer that was given stays.
    assert session.status().most == 4
    sit(session, lambda item: True)
    assert session.result().composite.percent_right == 75 and session.result().finished
    assert session.rescore(test.bank, drop=[first]).composite.percent_right == 100
    assert session.rescore(test.bank).finished and first not in session.answers()
    assert session.rescore(test.bank, drop=[]).composite.percent_right == 75


def test_a_dropped_item_leaves_the_exact_score_of_the_others():
    session = make_test(BANK).start(1)
    first, *rest = sit(session)
    result = session.rescore(BANK, drop=[first])
    right = [session.answers()[item].correct for item in rest]
    expected = exact_eap(BANK.parameters[BANK.positions(rest)], right)
    assert (result.composite.theta, result.composite.se) == pytest.approx(expected, abs=1e-3)


def test_dropping_an_answer_adds_no_guess_to_an_unfinished_test():
    session, shorter = make_test(BANK).start(1), make_test(BANK, stopping={"max_items": 9})
    first, *rest = sit(session, limit=6)
    session.finish()
    without = cat.Bank(item for item in BANK if item.id != first)
    other = make_test(without, stopping=shorter.design.stopping, start={"items": rest}).start(1)
    sit(other, limit=5)
    other.finish()
    found = session.rescore(BANK, drop=[first]).composite.theta
    assert found == pytest.approx(other.result().composite.theta, abs=1e-6)


def test_a_skipped_rating_has_no_score_and_another_item_takes_its_place():
    scale = {"model": "grm", "options": ("no", "some", "much"), "scores": (0, 1, 2)}
    bank = cat.Bank(cat.Item(f"r{n}", a=2, steps=(n / 9 - 1, n / 9), **scale) for n in range(6))
    test = make_test(bank, stopping={"max_items": 3}, timing={"allow_skip": True})
    session = test.start(1)
    session.skip((skipped := session.next_item()).id)
    assert isinstance(session.events[-1], Declined) and session.status()[1:3] == (1, 4)
    while item := session.next_item():
        session.answer(item.id, choice="C")
    score = session.result().sections["main"]
    assert (score.items, score.correct) == (3, 6) and skipped.id not in session.answers()
    assert session.rescore(bank) == test.resume(session.to_json()).result()


@TESTS
def test_a_host_that_passes_back_its_answers_gets_the_same_test(name):
    test, answers = make_test(BANK, **DESIGNS[name]), {}
    session, told = test.start(4), test.assess({}, 4)
    assert told.result is None
    while item := session.next_item():
        assert told.next_item == item
        answers[item.id] = "AB"[len(item.id) % 2]
        session.answer(item.id, choice=answers[item.id])
        told = test.assess(answers, told.seed)
    assert told.next_item is None and told.result == session.result()


@pytest.mark.parametrize("count", [3, 25])
def test_any_answers_get_their_exact_score_with_nothing_guessed(count):
    answers = {f"q{n}": n % 3 > 0 for n in range(count)}
    result, item, _ = make_test(BANK).assess(answers)
    expected = exact_eap(BANK.parameters[:count], list(answers.values()))
    assert (result.composite.theta, result.composite.se) == pytest.approx(expected, abs=1e-3)
    assert (item is None) == (count > 10) == result.finished


def test_a_section_without_answers_has_no_score_and_bad_answers_are_refused():
    test = make_test(make_bank(40, ("a", "b")))
    result = test.assess({"q0": 1}).result
    assert list(result.sections) == ["a"] and result.composite.theta is None
    for answers, message in [
        ({"q0": 2}, "from 0 to 1"),
        ({"zz": 1}, "zz"),
        ({"q0": "Z"}, "A to D"),
    ]:
        with pytest.raises(InputError, match=message):
            test.assess(answers)


def test_a_host_that_goes_on_in_one_section_reopens_no_other():
    test = make_test(make_bank(80, ("a", "b")), stopping={"max_items": 20, "max_se": 0.6})
    sit(session := test.start(1))
    answers = {item: outcome.score for item, outcome in session.answers().items()}
    extra = next(i.id for i in test.bank if i.section == "b" and i.id not in answers)
    told = test.assess(answers | {extra: 1}, 1)
    assert told.result.sections["a"] == session.result().sections["a"]
    assert told.next_item is None or told.next_item.section == "b"


def test_answers_that_break_the_blueprint_are_still_scored():
    content = {"counts": [{"where": {"content": "y"}, "max": 1}], "method": "shadow"}
    answers = {"q0": 1, "q1": None, "q2": 1}
    told = make_test(BANK, content=content).assess(answers)
    expected = exact_eap(BANK.parameters[:3], [1, 0, 1])[0]
    assert told.result.composite.theta == pytest.approx(expected, abs=1e-3) and told.next_item


@pytest.mark.parametrize("how", ["dropped", "withdrawn"])
def test_a_section_with_nothing_to_score_leaves_the_others_and_no_decision(how):
    levels = [{"name": "Fail"}, {"name": "Pass", "theta": -3}]
    test = make_test(make_bank(40, ("a", "b")), scale={"levels": levels})
    sit(whole := test.start(1))
    session, gone = test.start(1), [item.id for item in test.bank if item.section == "b"]
    session.withdraw(gone * (how == "withdrawn"))
    sit(session)
    if how == "dropped":
        session.rescore(test.bank, drop=gone)
    result = test.resume(session.to_json()).result()
    assert result.sections == {"a": whole.result().sections["a"]}
    assert whole.result().composite.level == "Pass" and result.composite == CompositeScore()
    assert (
        "No answer counts in B, so there is no overall score." in account(session, result).lines()
    )
