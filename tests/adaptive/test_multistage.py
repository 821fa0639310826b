"""Multistage tests: routing against mstR's, and moving about in a module."""

import csv
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.adaptive.assessment import assess
from cat_engine.adaptive.events import Omitted, TimedOut
from cat_engine.errors import InputError, SessionError
from tests.adaptive.kit import make_bank, sit

START = datetime(2030, 1, 1, tzinfo=UTC)
NEXT = {"1": ["2E", "2M", "2H"], "2E": ["3E", "3M"], "2M": ["3E", "3M", "3H"], "2H": ["3M", "3H"]}


def later(seconds):
    return START + timedelta(seconds=seconds)


def one_three_three(routing, second=(), third=(), items=lambda name: {"module": name}):
    cuts = {"1": second, "2E": third[:1], "2M": third, "2H": third[1:]}
    modules = [
        {"name": name, "stage": int(name[0]), "items": items(name)}
        | {"next": NEXT.get(name, ()), "cuts": cuts.get(name, ())}
        for name in ("1", "2E", "2M", "2H", "3E", "3M", "3H")
    ]
    return cat.Design(panels=[{"routing": routing, "modules": modules}])


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("rule", "design"),
    [
        ("information", one_three_three("information")),
        ("theta_cuts", one_three_three("theta", (-0.5, 0.5), (-0.6, 0.6))),
        ("number_right", one_three_three("number_right", (3.5, 6.5), (8.5, 13.5))),
    ],
)
def test_every_path_and_score_is_that_of_mstr(data, rule, design):
    test = cat.AdaptiveTest(data / "mst" / "naep_math_panel.csv", design)
    patterns = {row.pop("id"): row for row in rows_of(data / "expected" / "mst_patterns.csv")}
    paths = [r for r in rows_of(data / "expected" / "mst_mstR_paths.csv") if r["rule"] == rule]
    assert len(paths) == 12
    for path in paths:
        session = test.start(0)
        while stage := session.next_stage():
            for item in reversed(stage.items):
                session.mark(item.id, score=int(patterns[path["id"]][item.id]))
            session.submit()
        (score,) = session.result().sections.values()
        assert list(session.routes().values()) == [f"1 > {path['module2']} > {path['module3']}"]
        expected = float(path["theta"]), float(path["se"])
        assert (score.theta, score.se) == pytest.approx(expected, abs=1e-3)
        if rule != "number_right":
            expected = float(path["after1"]), float(path["after2"])
            assert (score.path[9], score.path[19]) == pytest.approx(expected, abs=1e-3)


def test_a_mixed_panel_routes_by_points_as_a_plain_loop_does(data):
    design = one_three_three("number_right", (3.5, 6.5), (8.5, 13.5))
    bank = cat.load_bank(data / "mst" / "naep_science_mixed_panel.csv")
    run = cat.simulate(bank, design, examinees=300, keep="answers")
    modules = np.array([item.attributes["module"] for item in bank])[run.given]
    points = run.signs.clip(0).cumsum(axis=1)
    assert run.signs.max() == 2
    for own, total in zip(modules, points, strict=True):
        second = "EMH"[int(total[7] > 3.5) + int(total[7] > 6.5)]
        third = "EMH"[int(total[15] > 8.5) + int(total[15] > 13.5)]
        third = "M" if {second, third} == {"E", "H"} else third
        assert list(own) == ["1"] * 8 + ["2" + second] * 8 + ["3" + third] * 8
    shares = run.performance.routes[bank.sections[0]]
    assert shares["1 > 2E > 3M"] == np.mean((modules[:, 8] == "2E") & (modules[:, 16] == "3M"))
    assert sum(shares.values()) == pytest.approx(1)


def small(hard=("q7", "q8", "q9"), first=("q0", "q1", "q2", "q3"), bank=None, **settings):
    modules = [
        {"name": "1", "stage": 1, "items": first, "cuts": [2.5]},
        {"name": "2E", "stage": 2, "items": ["q4", "q5", "q6"]},
        {"name": "2H", "stage": 2, "items": hard},
    ]
    design = cat.Design(panels=[{"routing": "number_right", "modules": modules}], **settings)
    return cat.AdaptiveTest(bank or make_bank(20), design)


def ids(stage):
    return [item.id for item in stage.items]


def test_a_module_is_open_until_it_is_submitted_and_closed_after():
    test = small()
    session = test.start(1)
    assert (session.status().stage, session.status().stages) == (1, 2)
    assert ids(session.next_stage()) == ["q0", "q1", "q2", "q3"]
    for item_id, choice in [("q3", "A"), ("q0", "B"), ("q1", "a"), ("q0", "A"), ("q2", "A")]:
        session.mark(item_id, choice)
    session.flag("q1")
    session.flag("q3")
    session.flag("q3", False)
    session.mark("q2")
    session = test.resume(session.to_json())
    stage = session.next_stage()
    assert stage.drafts == dict.fromkeys(["q3", "q1", "q0"], "A") and stage.flagged == {"q1"}
    assert [item.id for item in stage.unanswered] == ["q2"] == [session.next_item().id]
    assert not session.answers()
    session.submit()
    assert isinstance(session.answers()["q2"], Omitted) and session.status().stage == 2
    with pytest.raises(SessionError, match="already been answered"):
        session.mark("q2", "A")
    with pytest.raises(SessionError, match="nothing on show"):
        session.submit()
    assert ids(session.next_stage()) == ["q7", "q8", "q9"]
    session.submit()
    assert session.over and session.result().sections["main"].correct == 3


def test_a_client_that_knows_only_single_items_gets_through():
    session, shown = small(hard=("q7", "q8")).start(1), []
    while item := session.next_item():
        session.answer(item.id, choice="A")
        shown.append(item.id)
    assert shown == ["q0", "q1", "q2", "q3", "q7", "q8"]
    assert session.result().sections["main"].stop_reason == "max_items"


def test_drafts_count_when_a_module_runs_out_and_the_next_has_its_own_time():
    session = small(timing={"module_minutes": [2, 1]}).start(1, extended_time=1.5)
    session.next_stage(START)
    for item_id in ("q3", "q2", "q1"):
        session.mark(item_id, "A", later(100))
    assert session.status(later(100)).seconds_left == {"module": 80}
    assert ids(session.next_stage(later(999))) == ["q7", "q8", "q9"]
    outcomes = session.answers().values()
    assert [(type(o), o.score, o.at) for o in outcomes] == [
        (TimedOut, score, later(180)) for score in (0, 1, 1, 1)
    ]
    assert session.status(later(999)).seconds_left == {"module": 90}


@pytest.mark.parametrize("ending", ["quit", "time"])
def test_nobody_gains_by_answering_only_what_they_know_and_leaving(ending):
    scoring = {"unfinished": "answered"}
    stopping = {"max_items": "all", "min_items": 2}
    test = small(timing={"test_minutes": 1}, scoring=scoring, stopping=stopping)
    session = test.start(1)
    session.next_stage(START)
    session.mark("q0", "A", START)
    session.mark("q1", "A", START)
    session.finish(START) if ending == "quit" else session.status(later(61))
    score = session.result().sections["main"]
    assert (score.items, score.correct, score.stop_reason) == (4, 2, ending)


@pytest.mark.parametrize("ending", ["quit", "time"])
def test_a_module_that_was_seen_counts_and_each_right_draft_raises_the_score(ending):
    test = small(
        timing={"test_minutes": 1}, scoring={"unfinished": "answered"}, stopping={"min_items": 2}
    )
    thetas = []
    for drafts in range(3):
        session = test.start(1)
        for item in session.next_stage(START).items:
            session.answer(item.id, choice="A", now=START)
        for item in session.next_stage(START).items[:drafts]:
            session.mark(item.id, "A", START)
        expected = session.result(START)
        session.finish(START) if ending == "quit" else session.status(later(61))
        assert session.result() == expected and expected.sections["main"].items == 7
        thetas.append(expected.composite.theta)
    assert thetas == sorted(set(thetas))


def test_opening_a_module_and_leaving_gives_no_score():
    session = small().start(1)
    session.next_stage()
    session.finish()
    assert session.result_if_scored() is None


def test_the_rest_of_an_unfinished_test_is_guessed_along_its_route():
    test, expected = small(), 0
    bank, session = test.bank, test.start(1)
    for item in session.next_stage().items:
        session.mark(item.id, "A")
    session.finish()
    rest, known = [bank[i] for i in ("q7", "q8", "q9")], dict.fromkeys(ids_of(4), 1)
    for scores in np.ndindex(2, 2, 2):
        chance = np.prod([i.c if s else 1 - i.c for i, s in zip(rest, scores, strict=True)])
        answers = known | {i.id: s for i, s in zip(rest, scores, strict=True)}
        expected += chance * test.assess(answers).result.composite.theta
    issued = session.result()
    assert issued.composite.theta == pytest.approx(expected, abs=0.03)
    assert session.rescore(bank) == issued


def ids_of(count):
    return [f"q{n}" for n in range(count)]


def test_a_withdrawn_item_leaves_its_module_and_the_total_is_prorated():
    session = small().start(1)
    session.next_stage()
    for item_id in ("q0", "q1", "q2"):
        session.mark(item_id, "A")
    session.withdraw(["q2", "q8"])
    assert ids(session.next_stage()) == ["q0", "q1", "q3"]
    session.submit()  # Two of three are worth 2.67 of four, above the cut.
    assert ids(session.next_stage()) == ["q7", "q9"]
    session.submit()
    assert session.result().finished


def test_one_item_at_a_time_no_answered_item_is_asked_again():
    marking, withdrawing = sessions = small().start(1), small().start(1)
    for session in sessions:
        for _ in range(3):
            session.answer(session.next_item().id, choice="A")
    marking.mark("q3", "B")
    marking.withdraw("q8")
    assert (marking.next_item().id, marking.marked) == ("q3", "B")
    withdrawing.withdraw("q3")
    assert ids(withdrawing.next_stage()) == ["q0", "q1", "q2"]  # Whoever sees it all may go on.
    assert withdrawing.next_item().id == "q7" and len(withdrawing.answers()) == 3


@pytest.mark.parametrize("order", [("q3", "q2"), ("q2", "q3"), ("q2", "q3", "q8")])
def test_a_module_whose_unanswered_items_are_withdrawn_one_by_one_is_submitted(order):
    session = small().start(1)
    for _ in range(2):
        session.answer(session.next_item().id, choice="A")
    for item_id in order:
        session.withdraw(item_id)
    assert session.next_item().id == "q7" and list(session.answers()) == ["q0", "q1"]


def test_withdrawing_an_item_that_has_a_draft_submits_nothing():
    session = small().start(1)
    for item in session.next_stage().items:
        session.mark(item.id, "A")
    session.withdraw("q3")
    assert session.next_item().id == "q2" and not session.answers()


def test_parallel_panels_share_people_and_a_retake_gets_the_other():
    panels = [
        {"name": name, "modules": [shared, {"name": "2", "stage": 2, "items": items}]}
        for shared in [{"name": "1", "stage": 1, "items": ["q7"]}]
        for name, items in (("A", ["q0", "q1"]), ("B", ["q2", "q3"]))
    ]
    bank, design = make_bank(8), cat.Design(panels=panels)
    exposure = cat.simulate(bank, design, examinees=2000).performance.exposure
    assert exposure == pytest.approx(dict.fromkeys(ids_of(4), 0.5) | {"q7": 1}, abs=0.04)
    test = cat.AdaptiveTest(bank, design)
    for seed in range(8):
        assert sit(test.start(seed, exclude=["q7", "q1"])) == ["q7", "q2", "q3"]


def test_a_host_is_told_the_next_item_of_the_route():
    test = small()
    assert test.assess({"q1": 1}).next_item.id == "q0"
    assert test.assess(dict.fromkeys(ids_of(4), 0)).next_item.id == "q4"
    told = dict.fromkeys(ids_of(4), 1)
    assert assess(test.plan, test.start(0).candidate, told, ["q1"]) == test.assess(told, 0)
    with pytest.raises(InputError, match="do not lead to q7"):
        test.assess(dict.fromkeys([*ids_of(4), "q7"], 0))


ENEMIES = cat.Bank(replace(i, enemy_group="e" * (i.id in ("q0", "q9"))) for i in make_bank(20))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hard": ["q0"]}, "1 > 2H can give 'q0' twice"),
        ({"bank": ENEMIES}, "'q0' and its enemy 'q9'"),
        ({"hard": ["q99"]}, "q99"),
        ({"bank": make_bank(20, ("a", "b"))}, "one has items of a.* b"),
        ({"bank": make_bank(20, tryouts=1), "hard": ["t0"]}, "needs scored items"),
        ({"exposure": "randomesque"}, "take no exposure"),
        ({"stopping": {"max_items": 5}}, "take no stopping"),
        ({"stopping": {"min_items": 8}}, "above a route's length"),
        ({"timing": {"item_seconds": 5}}, "take no timing.item_seconds"),
        ({"timing": {"module_minutes": [1, 2, 3]}}, "3 limits for the 2 stages"),
    ],
)
def test_a_panel_that_cannot_be_given_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        small(**settings)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cuts": []}, "needs 1 cuts, not 0"),
        ({"next": ["2E"], "cuts": []}, "no route leads to module 2H"),
        ({"next": ["2E", "3"]}, "leads to 3, which is not in stage 2"),
        ({"stage": 2}, "stage 1 needs one module"),
        ({"name": "2E"}, "same name"),
    ],
)
def test_a_panel_without_a_way_through_is_refused(change, message):
    (panel,) = small().design.model_dump()["panels"]
    panel["modules"][0].update(change)
    with pytest.raises(InputError, match=message):
        cat.Design(panels=[panel])


def test_rescoring_without_an_item_that_was_never_near_moves_nothing():
    test = small()
    session = test.start(1)
    sit(session, lambda item: True, limit=4)
    session.finish()
    issued = session.result()
    assert session.rescore(cat.Bank(item for item in test.bank if item.id != "q5")) == issued


def test_time_that_ends_in_a_last_module_is_counted_and_treated_as_on_a_form():
    bank = cat.Bank(replace(item, seconds=30) for item in make_bank(12))
    panel = {"modules": [{"name": "1", "stage": 1, "items": bank.ids}]}
    design = cat.Design(name="one", panels=[panel], timing={"test_minutes": 5})
    form = {"items": bank.ids, "minutes": 5}
    study = cat.compare(bank=bank, designs=[design], forms=[form], examinees=500, cuts=[])
    for metric in ("out_of_time", "rmse"):
        assert study.test("one").metrics[metric] == pytest.approx(
            study.test("Form").metrics[metric], abs=1e-3
        )
