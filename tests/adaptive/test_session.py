import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import FrozenInstanceError, replace
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from cat_engine.adaptive.rules.selection import MaxInformation
from cat_engine.bank import Bank
from cat_engine.errors import InputError, SessionError
from tests.adaptive.kit import make_bank, make_test, run, sit

TWO = make_bank(120, ("verbal", "math"), tryouts=6)


def at(seconds):
    return datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def kinds(session):
    return [event.kind for event in session.events]


@pytest.mark.parametrize(
    "answer",
    [
        *({"correct": 6}, {"correct": "no"}, {"choice": "E"}, {"choice": "AB"}, {"choice": 1}),
        *({"score": score} for score in (2, -1, 0.5, "1", np.nan, np.array([1]))),
        *({}, {"score": 1, "correct": True}, {"score": 0, "choice": "B"}),
    ],
)
def test_a_bad_answer_changes_nothing(answer):
    session = make_test().start()
    item, before = session.next_item(), session.to_json()
    with pytest.raises(InputError):
        session.answer(item.id, **answer)
    with pytest.raises(SessionError, match="the pending item is"):
        session.answer("other", correct=True)
    assert session.to_json() == before and session.next_item() is item


def test_a_choice_is_marked_by_the_key_and_only_once():
    session = make_test().start()
    for choice in ("a", "B"):
        session.answer(last := session.next_item().id, choice=choice)
    assert [(e.choice, e.correct) for e in session.answers().values()] == [
        ("A", True),
        ("B", False),
    ]
    with pytest.raises(SessionError, match="already been answered"):
        session.answer(last, choice="A")


def test_a_score_is_the_same_answer_as_right_or_wrong():
    test = make_test()
    by_score, by_verdict = test.start(1), test.start(1)
    for score in (1, 0, np.int8(1), np.float64(0), 1):
        by_score.answer(by_score.next_item(at(0)).id, score=score, now=at(0))
        by_verdict.answer(by_verdict.next_item(at(0)).id, correct=bool(score), now=at(0))
    assert by_score.to_json() == by_verdict.to_json()
    scores = [answer.score for answer in test.resume(by_score.to_json()).answers().values()]
    assert repr(scores) == "[1, 0, 1, 0, 1]"


def test_a_draft_stays_in_its_stage_and_moves_no_estimate():
    test = make_test()
    sit(session := test.start(), limit=1)
    item, before = session.next_item(), session.result()
    for choice in "AB":
        session.mark(item.id, choice)
    assert test.resume(session.to_json()).stage == session.stage == ((item,), {item.id: "B"}, set())
    assert session.result() == before and len(session.answers()) == 1
    session.answer(item.id, choice="A")
    assert session.stage == ((), {}, set()) and session.answers()[item.id].score == 1


def test_an_event_is_frozen_and_has_only_its_own_fields():
    sit(session := make_test().start(), limit=1)
    shown, answered = session.events
    assert not hasattr(shown, "score") and not hasattr(answered, "deadline")
    with pytest.raises(FrozenInstanceError):
        answered.score = 1


def test_numpy_numbers_start_the_same_session():
    test = make_test()
    plain = test.start(3, prior=(0.5, 1), extended_time=1.5, examinee=2)
    for prior in (np.array([0.5, 1]), (np.float32(0.5), np.int64(1))):
        session = test.start(
            np.int64(3), prior=prior, extended_time=np.float32(1.5), examinee=np.uint8(2)
        )
        assert session.to_json() == plain.to_json()
    with pytest.raises(InputError, match="seed"):
        test.start(np.float64(3.5))


def test_resuming_replays_the_log_and_never_selects(monkeypatch):
    test = make_test()
    session = test.start()
    sit(session, limit=2)
    pending = session.next_item()
    monkeypatch.setattr(MaxInformation, "best", None)
    resumed = test.resume(session.to_json())
    assert resumed.next_item() == pending and resumed.events == session.events


def test_a_session_keeps_its_design_and_refuses_another_bank():
    saved = make_test().start().to_json()
    assert len(sit(make_test(stopping={"max_items": 3}).resume(saved))) == 10
    changed = Bank([replace(item, b=item.b + 0.01) for item in make_bank()])
    with pytest.raises(InputError, match="has changed"):
        make_test(changed).resume(saved)


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(version=2),
        lambda state: state["events"].pop(0),
        lambda state: state["events"][0].update(item="nope"),
        lambda state: state["events"][-2].update(reason="nope"),
        lambda state: state["events"][1].update(score=2),
        lambda state: state["events"][1].pop("correct"),
        lambda state: state["events"][1].update(kind="nope"),
        lambda state: state.pop("candidate"),
    ],
)
def test_a_damaged_or_newer_session_is_refused(damage):
    test = make_test()
    sit(session := test.start())
    damage(state := json.loads(session.to_json()))
    with pytest.raises(InputError):
        test.resume(json.dumps(state))


def test_candidates_on_threads_each_equal_their_solo_run():
    test = make_test(exposure="randomesque")
    solo = [sit(make_test(exposure="randomesque").start(seed)) for seed in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda seed: sit(test.start(seed)), range(16))) == solo
    assert test.start().candidate.seed != test.start().candidate.seed


def test_the_result_and_its_percentiles():
    composite = {"weights": {"verbal": 3, "math": 1}, "correlation": 0.6, "cuts": [50]}
    sit(session := make_test(TWO, composite=composite, scale={"reference_group": "all"}).start())
    result = session.result()
    math, whole = result.sections["math"], result.composite
    assert result.finished and (math.items, math.stop_reason) == (10, "max_items")
    assert math.path[-1] == math.theta
    assert math.interval == pytest.approx(norm.interval(0.9, math.theta, math.se))
    assert math.percentile == pytest.approx(100 * norm.cdf(math.theta))
    sd = np.sqrt(0.75**2 + 0.25**2 + 2 * 0.6 * 0.75 * 0.25)
    assert whole.percentile == pytest.approx(100 * norm.cdf(whole.theta / sd))
    assert whole.cut_chances[50] == pytest.approx(norm.cdf(whole.theta / whole.se), abs=0.03)


def test_sections_of_different_reference_groups_have_decisions_but_no_percentile():
    bank = Bank([replace(item, reference_group=f"{item.section} takers") for item in TWO])
    stopping, scale = {"max_items": 10, "rules": ["confident"]}, {"report": "scores"}
    test = make_test(bank, stopping=stopping, composite={"cuts": [50]}, scale=scale)
    sit(session := test.start())
    result = session.result()
    whole = result.composite
    assert whole.cut_chances == {50: pytest.approx(norm.cdf(whole.theta / whole.se), abs=0.03)}
    assert (result.composite.percentile, result.composite.category) == (None, None)
    assert result.sections["math"].reference_group == "math takers"


def test_norms_give_the_percentile_and_the_cuts():
    def cohort(born, shift):
        scale = {"scores": [shift - 5, shift + 5], "percentiles": [0, 100]}
        return {"born_from": born, "scales": {"main": scale}}

    norms = {"cohorts": [cohort("1990-01-01", 1), cohort("2000-01-01", 0)]}
    test = make_test(scoring={"norms": norms}, composite={"cuts": [50]})
    with pytest.raises(InputError, match="birth date"):
        test.start()
    for year, shift in ((1991, 1), (2005, 0)):
        sit(session := test.start(birth_date=date(year, 1, 1)))
        score = session.result().composite
        assert score.percentile == pytest.approx(50 + 10 * (score.theta - shift))
        chance = norm.cdf((score.theta - shift) / score.se)
        assert score.cut_chances[50] == pytest.approx(chance, abs=0.03)


def test_an_unfinished_score_is_the_mean_of_guessing_the_rest():
    test = make_test(TWO)
    sit(session := test.start(), lambda item: True, limit=4)
    preview = session.result()
    assert not preview.finished and not session.over
    saved, rng, finals = session.to_json(), np.random.default_rng(0), []
    for _ in range(300):
        sit(guesser := test.resume(saved), lambda item: rng.random() < item.c)
        finals.append([score.theta for score in guesser.result().sections.values()])
    assert [s.theta for s in preview.sections.values()] == pytest.approx(
        np.mean(finals, 0), abs=0.08
    )
    session.finish()
    assert session.result().composite == preview.composite
    assert session.result().sections["math"].stop_reason == "quit" and len(session.answers()) == 4


@pytest.mark.parametrize("theta", [-4, -2.5, -1, 1])
def test_quitting_after_a_wrong_answer_gains_nothing(theta):
    test = make_test()
    sit(session := test.start(), lambda item: False, limit=1)
    state = run(test, 4000, theta=np.full((4000, 1), theta))[0].states[0]
    assert session.result().composite.theta < state.theta[state.scores[:, 0] == 0].mean()


def test_tryout_items_are_spread_evenly_and_touch_nothing():
    stopping = {"max_items": 10, "min_items": 4, "max_se": 0.5}
    test = make_test(TWO, stopping=stopping, tryout={"positions": [2, 3, 4]})
    sit(plain := make_test(TWO, stopping=stopping).start())
    items, places = Counter(), Counter()
    for seed in range(240):
        shown = sit(session := test.start(seed))
        ((place, item),) = [(n, i) for n, i in enumerate(shown, 1) if i.startswith("t")]
        items[item] += 1
        places[place] += 1
        assert session.result() == plain.result()
    assert len(items) == 6 and min(items.values()) > 25
    assert set(places) == {2, 3, 4} and min(places.values()) > 60


def test_a_fixed_form_keeps_its_order_with_or_without_parameters():
    form = {"selection": "in_order", "stopping": {"max_items": "all"}, "tryout": {"count": "all"}}
    order = ["q4", "t1", "q2", "t0", "q0"]
    assert sit(make_test(TWO, items=order, **form).start()) == order
    session = make_test(Bank(TWO.items[120:]), **form).start()
    assert sit(session) == [f"t{n}" for n in range(6)]
    result = session.result()
    assert (result.sections, result.composite.theta, result.composite.percent_right) == (
        {},
        None,
        100,
    )


def test_omitted_timed_out_and_not_reached_differ_in_the_log():
    timing = {"section_minutes": 1, "item_seconds": 40, "allow_skip": True}
    test = make_test(TWO, timing=timing)
    session = test.start()
    session.skip(session.next_item(at(0)).id, at(1))
    late = session.next_item(at(1))
    with pytest.raises(SessionError, match="time ran out"):
        session.answer(late.id, correct=True, now=at(41))
    session.next_item(at(45))
    session = test.resume(session.to_json())
    assert session.status(at(9000))[:2] == ("math", 0)
    assert [(e.kind, e.at) for e in session.events if e.kind != "shown"] == [
        *(("omitted", at(1)), ("timed_out", at(41))),
        *(("not_reached", at(60)), ("closed", at(60))),
    ]
    assert [event.correct for event in session.answers().values()] == [False, False]
    sit(session, now=at(9000))
    assert [score.finished for score in session.result().sections.values()] == [False, True]


@pytest.mark.parametrize(
    "timing", [{"item_seconds": 60}, {"section_minutes": 1}, {"test_minutes": 1}]
)
def test_a_marked_choice_counts_when_time_ends(timing):
    session = make_test(timing=timing).start()
    item = session.next_item(at(0))
    session.mark(item.id, "B", at(1))
    session.mark(item.id, "A", at(2))
    assert session.status(at(60)).seconds_left == {}
    event = session.answers()[item.id]
    assert (event.kind, event.choice, event.correct) == ("timed_out", "A", True)
    assert session.over == ("item_seconds" not in timing)


def test_extended_time_a_pause_and_restored_time_move_the_deadline():
    test = make_test(timing={"section_minutes": 1, "allow_pause": True})
    session = test.start(extended_time=1.5)
    item = session.next_item(at(0))
    assert session.events[0].deadline == at(90)
    session.pause(at(10))
    with pytest.raises(SessionError, match="paused"):
        session.answer(item.id, correct=True, now=at(500))
    session.unpause(at(1000))
    session.restore_time(120, "outage", at(1100))
    assert test.resume(session.to_json()).status(at(1100)).seconds_left == {"section": 100}


def test_what_the_design_does_not_allow_is_refused():
    session = make_test().start()
    for call in (session.pause, lambda: session.skip(session.next_item().id)):
        with pytest.raises(SessionError, match="does not allow"):
            call()
    with pytest.raises(InputError, match="time zone"):
        session.next_item(datetime(2027, 1, 1))


def test_a_rescore_uses_the_new_key_and_keeps_the_old_result():
    test = make_test(TWO, tryout={})
    session = test.start()
    while item := session.next_item():
        session.answer(item.id, choice="A")
    first, original = next(i for i in session.answers() if TWO[i].scored), session.result()
    assert session.rescore(TWO) == original
    fixed = session.rescore(Bank([replace(i, key="B") if i.id == first else i for i in TWO]))
    assert fixed.sections["verbal"].correct == 9
    assert fixed.sections["verbal"].theta < original.sections["verbal"].theta
    resumed = test.resume(session.to_json())
    assert resumed.result() == fixed and not resumed.answers()[first].correct
    assert resumed.events[kinds(resumed).index("finished")].result == original


ACTIONS = ["next_item", "answer", "mark", "skip", "pause", "unpause", "status"]
TIMED = make_test(
    TWO,
    stopping={"max_items": 3, "max_se": 0.7},
    tryout={"count": 2},
    timing={"test_minutes": 5, "section_minutes": 2, "item_seconds": 50}
    | {"allow_pause": True, "allow_skip": True},
)


@given(
    st.integers(0, 99),
    st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 60)), min_size=30),
)
def test_resuming_at_any_moment_makes_no_difference(seed, script):
    def play(resume):
        session, seconds = TIMED.start(seed), 0
        for action, wait in [*script, ("finish", 0)]:
            seconds += wait
            try:
                if action in ("answer", "mark", "skip"):
                    item = session.next_item(at(seconds - wait))
                    choice = {} if action == "skip" else {"choice": "AB"[wait % 2]}
                    getattr(session, action)(item and item.id, **choice, now=at(seconds))
                else:
                    getattr(session, action)(now=at(seconds))
            except SessionError:
                pass
            session = TIMED.resume(session.to_json()) if resume else session
        return session

    session = play(resume=False)
    assert play(resume=True).events == session.events
    assert kinds(session).count("finished") == 1 and kinds(session)[-1] == "finished"
    assert sorted(e.at for e in session.events) == [e.at for e in session.events]


def test_a_test_without_parameters_can_have_its_key_corrected():
    bank = Bank(TWO.items[120:])
    session = make_test(bank, stopping={"max_items": "all"}, tryout={"count": "all"}).start()
    while item := session.next_item():
        session.answer(item.id, choice="A")
    result = session.rescore(Bank([replace(i, key="B") if i.id == "t2" else i for i in bank]))
    assert result.composite.percent_right == pytest.approx(100 * 5 / 6)
    assert [item for item, event in session.answers().items() if not event.correct] == ["t2"]


def test_tryout_items_obey_exclusions_and_do_not_split_a_passage():
    bank = Bank(
        [replace(item, passage=f"p{n // 3}") for n, item in enumerate(make_bank(30, tryouts=3))]
    )
    content = {"sets": {"by": "passage"}, "excluded": ["t0"]}
    test = make_test(bank, content=content, stopping={"max_items": 9}, tryout={"count": 3})
    for seed in range(5):
        shown = sit(test.start(seed))
        assert sorted(item for item in shown if item[0] == "t") == ["t1", "t2"]
        assert all(sum(i[0] == "q" for i in shown[: shown.index(t)]) % 3 == 0 for t in ("t1", "t2"))
