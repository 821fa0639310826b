import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.rules.base import Exposure, register
from cat_engine.adaptive.rules.content.sparing import Sparing
from cat_engine.api.banks import load_bank
from cat_engine.api.designs import AdaptiveTest
from cat_engine.bank import Bank, Item
from cat_engine.blueprint.solver import Solver
from cat_engine.errors import InputError
from cat_engine.simulation.answering import model_answers
from tests.adaptive.kit import make_test, sit
from tests.blueprint.checker import content_bank, faults, random_content
from tests.blueprint.science import LENGTH, science_content

pytestmark = pytest.mark.filterwarnings("ignore:content")
either_method = pytest.mark.parametrize("method", ["auto", "shadow"])

SELECTORS = [
    "max_information",
    "posterior_information",
    "kullback_leibler",
    "min_variance",
    "nearest_difficulty",
    "a_stratified",
    "random",
    "in_order",
]


@register("withhold_at_random")
class Withhold(Exposure):
    """Sympson-Hetter's lottery, without the wait for a fit."""

    share: float = 0.5

    def withhold(self, step):
        luck = draws.uniform(step.keys[:, None], draws.Purpose.EXPOSURE, step.positions)
        step.withhold(np.arange(len(step.items)), luck < self.share)


def simulate(plan, people, available=None):
    """Each examinee's items and answers in the order given, across sections."""
    people = np.arange(people) if isinstance(people, int) else np.array(people)
    keys = draws.keys(5, people)
    theta = draws.normal(keys[:, None], draws.Purpose.ABILITY, np.arange(len(plan.pools)))
    answers, tests = model_answers(plan.bank.parameters, theta), [{} for _ in people]

    def respond(step, items):
        right = answers(step, items)
        for row, item, correct in zip(step.rows, items, right, strict=True):
            assert step.ids[item] not in tests[row]
            tests[row][step.ids[item]] = bool(correct)
        return right

    Cohort(plan, keys, available=available).run(respond)
    return [list(test.items()) for test in tests]


def given(plan, people, available=None):
    return [[plan.bank[i] for i, _ in test] for test in simulate(plan, people, available)]


def plan_of(bank, length, content, stopping=None, **design):
    stopping = {"max_items": length, **(stopping or {})}
    return Plan(bank, Design(content=content, stopping=stopping, **design))


def random_case(seed):
    """A test under a random blueprint and random rules, or None if it is refused."""
    rng = np.random.default_rng(seed)
    bank = content_bank(int(rng.choice([48, 150])), seed, tied=seed % 5 == 0)
    content = random_content(rng, bank, 7)
    stops = [{}, {}, {"max_se": 0.8}, {"rules": [{"rule": "confident", "confidence": 0.7}]}]
    design = Design(
        content=content,
        stopping={"max_items": 7, **stops[rng.integers(4)]},
        selection=str(rng.choice(SELECTORS)),
        exposure=str(rng.choice(["none", "randomesque", "progressive", "withhold_at_random"])),
        interleave=bool(rng.integers(2)),
        borrow=bool(rng.integers(2)),
        start={"items": rng.choice(bank.ids, rng.choice([0, 0, 2]), replace=False).tolist()},
        composite={"cuts": [50]},
        scale={"reference_group": "the simulated"},
    )
    try:
        return AdaptiveTest(bank, design), content
    except InputError as refusal:
        assert "can meet" in str(refusal) or "start.items" in str(refusal)
        return None


def test_random_blueprints_are_obeyed_under_every_rule():
    kinds, lengths = [], set()
    for seed, case in enumerate(map(random_case, range(150))):
        if case:
            test, content = case
            kinds.append(type(test.plan.content[0]).__name__)
            for items in given(test.plan, 8):
                assert not faults(test.bank, content, items), seed
                assert set(test.design.start.items) <= {item.id for item in items}, seed
                assert len(items) == 14 or test.plan.stop_rules[0], seed
                lengths.add(len(items))
    assert len(kinds) > 100 and min(map(kinds.count, ("Barring", "Counting", "Shadow"))) > 3
    assert min(lengths) < 7


def test_a_session_resumed_at_every_item_equals_the_simulator():
    for test, _ in filter(None, map(random_case, range(200, 230))):
        answers = simulate(test.plan, 6)[4]
        session, shown = test.start(5, examinee=4), []
        while item := session.next_item():
            shown.append((item.id, dict(answers).get(item.id, False)))
            session.answer(item.id, correct=shown[-1][1])
            session = test.resume(session.to_json())
        assert shown == answers


@pytest.mark.parametrize("tied", [False, True])
def test_results_do_not_depend_on_block_thread_or_process(tied):
    counts = [{"where": {"level": 1}, "min": 3}, {"where": {"kind": "x"}, "min": 4, "max": 5}]
    content = {"counts": counts, "proportions": {"v0": 0.5}, "test_seconds": 420}
    plan = plan_of(content_bank(90, tied=tied), 6, content)
    whole = simulate(plan, 12)
    with ThreadPoolExecutor(3) as threads:
        alone = list(threads.map(lambda n: simulate(plan, [n])[0], reversed(range(12))))
    assert alone[::-1] == whole == simulate(pickle.loads(pickle.dumps(plan)), 12)


@pytest.mark.parametrize("tied", [False, True])
def test_counting_gives_the_same_tests_as_shadow_tests(tied):
    bank = content_bank(120, enemies=0, tied=tied)
    counts = [{"where": {"content": "m0"}, "min": 4}, {"where": {"content": "m1"}, "max": 1}]
    content = {"proportions": {"v0": 0.55, "v1": 0.3}, "counts": counts, "required": ["i3"]}
    quick, solved = (plan_of(bank, 9, {**content, "method": m}) for m in ("auto", "shadow"))
    assert [quick.content[0].solves, solved.content[0].solves] == [False, True]
    assert simulate(quick, 30) == simulate(solved, 30)


@either_method
def test_90_5_5_is_obeyed_or_refused(method):
    content = {"proportions": {"v0": 0.9, "v1": 0.05, "v2": 0.05}, "method": method}
    for items in given(plan_of(content_bank(90, sections="v"), 20, content), 20):
        assert sorted(item.content for item in items) == ["v0"] * 18 + ["v1", "v2"]
    with pytest.raises(InputError, match=r"0.9 for content = v0 .*exactly 18 of its 15 items"):
        plan_of(content_bank(45, sections="v"), 20, content)


@either_method
def test_proportions_hold_at_every_length_if_the_test_may_stop(method):
    table = {"section": "v", "shares": {"v0": 0.6, "v1": 0.25, "v2": 0.15}}
    bank, content = content_bank(150, sections="v"), {"proportions": [table], "method": method}
    tests = given(plan_of(bank, 30, content, {"max_se": 0.45}), 20)
    assert len({len(items) for items in tests}) > 3
    assert not any(faults(bank, content, t[:n]) for t in tests for n in range(len(t) + 1))


@either_method
def test_an_early_stop_waits_for_the_minimums_and_no_longer(method):
    content = {"counts": [{"where": {"content": "v2"}, "min": 3}], "required": ["i0"]}
    plan = plan_of(content_bank(90, sections="v"), 20, {**content, "method": method}, {"max_se": 5})
    for items in given(plan, 10):
        assert sorted(item.content for item in items) == ["v0", "v2", "v2", "v2"]


def test_a_shadow_test_avoids_the_best_item_where_it_is_a_dead_end():
    items = [("best", "A", 3, "e"), ("a", "A", 1, ""), ("b", "B", 1, "e")]
    bank = Bank(Item(name, "main", strand, a, 0, enemy_group=e) for name, strand, a, e in items)
    plan = plan_of(bank, 2, {"proportions": {"A": 0.5, "B": 0.5}})
    assert [item.id for item in given(plan, 1)[0]] == ["a", "b"]


def test_one_section_leaves_the_next_what_it_needs():
    items = [("best", "v", 3, "e"), ("a", "v", 1, ""), ("b", "m", 1, "e"), ("c", "m", 1, "")]
    bank = Bank(Item(name, s, "", a, 0, enemy_group=e) for name, s, a, e in items)
    for content, expected in (({}, ["best", "c"]), ({"excluded": ["c"]}, ["a", "b"])):
        assert [item.id for item in given(plan_of(bank, 1, content), 1)[0]] == expected


@either_method
def test_withheld_items_are_used_only_as_far_as_needed(method):
    bank = content_bank(45, sections="v", enemies=0)
    content = {"counts": [{"where": {"content": "v0"}, "min": 8}], "method": method}
    needs = []
    for key, items in zip(
        draws.keys(5, np.arange(20)),
        given(plan_of(bank, 10, content, exposure="withhold_at_random"), 20),
        strict=True,
    ):
        withheld = draws.uniform(key[None], draws.Purpose.EXPOSURE, np.arange(45)) < 0.5
        needs.append(max(0, 8 - (~withheld[::3]).sum()))
        assert withheld[bank.positions(item.id for item in items)].sum() == needs[-1]
    assert min(needs) == 0 < max(needs)


def test_sympson_hetter_holds_its_rate_under_a_blueprint():
    content = {"proportions": [{"section": "v", "shares": {"v0": 0.6, "v1": 0.2, "v2": 0.2}}]}
    bank = content_bank(150, sections="v")
    test = make_test(bank, content=content, exposure={"rule": "sympson_hetter", "max_rate": 0.3})
    tests = given(test.plan, 2000)
    assert not any(faults(bank, content, items) for items in tests)
    counts = np.unique([item.id for items in tests for item in items], return_counts=True)[1]
    assert counts.max() < 0.35 * 2000


def test_sympson_hetter_holds_its_rate_on_whole_sets():
    items = content_bank(90, sections="v", enemies=0)
    bank = Bank(replace(item, passage=f"p{n // 5}") for n, item in enumerate(items))
    design = {"content": {"sets": {}}, "stopping": {"max_items": 5}}
    test = make_test(bank, exposure={"rule": "sympson_hetter", "max_rate": 0.2}, **design)
    firsts = [items[0].id for items in given(test.plan, 1000)]
    assert 0.17 < np.unique(firsts, return_counts=True)[1].max() / 1000 < 0.24


def test_prices_hold_their_rate_on_parts_of_sets():
    items = content_bank(90, sections="v", enemies=0)
    bank = Bank(replace(item, passage=f"p{n // 5}") for n, item in enumerate(items))
    design = {"content": {"sets": {"items": 4}}, "stopping": {"max_items": 4}}
    test = make_test(bank, exposure={"rule": "prices", "max_rate": 0.2}, **design)
    ids = [item.id for items in given(test.plan, 1000) for item in items]
    assert 0.17 < np.unique(ids, return_counts=True)[1].max() / 1000 < 0.25


@pytest.mark.parametrize("sets", [{}, {"sets": {"items": {"min": 2, "max": 4}}}], ids=str)
def test_the_fits_tests_take_far_fewer_solves_and_are_much_the_same(sets, monkeypatch):
    items = content_bank(120, sections="v")
    bank = Bank(replace(item, passage=f"p{n // 5}") for n, item in enumerate(items))
    counts = [{"where": {"level": 1}, "min": 4}, {"where": {"kind": "x"}, "min": 5, "max": 6}]
    content = {"counts": counts, **sets}
    plan, solves, best = plan_of(bank, 16, content, exposure="withhold_at_random"), [], Solver.best
    monkeypatch.setattr(Solver, "best", lambda *case: solves.append(1) or best(*case))
    real, needed = given(plan, 12), len(solves)
    plan.content = [Sparing(plan.content[0].model, [0], may_stop=False)]
    spared = given(plan, 12)
    assert len(solves) - needed < needed / 2
    assert not any(faults(bank, content, items) for items in spared)
    shared = [{i.id for i in a} & {i.id for i in b} for a, b in zip(real, spared, strict=True)]
    assert np.mean(list(map(len, shared))) > 0.8 * 16


def test_a_set_of_like_items_goes_on_as_a_solve_would_have_it():
    items = content_bank(60, sections="v", enemies=0)
    bank = Bank(replace(item, passage=f"p{n // 5}") for n, item in enumerate(items))
    counts = [{"where": {"id": [item.id for item in items.items[:30:2]]}, "max": 1}]
    quick, solved = (plan_of(bank, 9, {"sets": {"items": 3}, "counts": counts}) for _ in range(2))
    assert quick.content[0]._alike.tolist() == [False] * 7 + [True] * 6
    solved.content[0]._alike[:] = False
    assert given(quick, 12) == given(solved, 12)


def test_a_required_item_does_not_count_against_the_exposure_target():
    exposure = {"rule": "sympson_hetter", "max_rate": 0.4}
    test = make_test(content_bank(120), content={"required": ["i70"]}, exposure=exposure)
    assert test.plan.content[1].required(1) == [10]
    assert all(test.bank["i70"] in items for items in given(test.plan, 20))


@either_method
def test_the_items_available_to_each_examinee(method):
    bank = content_bank(90, enemies=0.3)
    content = {"counts": [{"where": {"content": "v0"}, "min": 4}], "method": method}
    plan = plan_of(bank, 6, content, start={"items": ["i1"]})
    available = np.random.default_rng(1).random((30, 90)) < np.linspace(0.6, 1, 30)[:, None]
    tests = given(plan, 30, available)
    for row, items in enumerate(tests):
        assert len(items) == 12 and not faults(bank, content, items)
        assert available[row, bank.positions(item.id for item in items)].all()
        assert (items[0].id == "i1") == available[row, 1]
        assert given(plan, [row], available[[row]]) == [items]
    available[7, :36:3] = False
    with pytest.raises(InputError, match=r"available to one examinee(.|\n)*at least 4"):
        simulate(plan, 30, available)


def test_sets_stay_together_and_in_order_when_sections_interleave():
    bank = content_bank(72, enemies=0)
    tests = given(plan_of(bank, 8, {"sets": {}}, interleave=True), 20)
    assert not any(faults(bank, {"sets": {}}, items) for items in tests)
    for items in tests:
        numbers = [int(item.id[1:]) % 9 for item in items if item.passage]
        assert numbers == [0, 1, 2] * (len(numbers) // 3)
    assert sum(bool(item.passage) for items in tests for item in items) > 30


@pytest.mark.parametrize(
    ("content", "first", "message"),
    [
        ({}, ["a", "b"], "'a' and 'b', which are enemies"),
        ({"excluded": ["c"]}, ["c"], "excluded 'c'\n  - start.items 'c'"),
        ({"required": ["b"]}, ["a"], "enemy groups\n  - required 'b'\n  - start.items 'a'"),
        ({"sets": {}}, ["c", "a"], "would split the set that 'c' is in"),
        ({"all_or_none": [["a", "x"]]}, [], "must be within one section"),
        ({"excluded": ["a", "b", "c"]}, [], "a length of 3 from the 5 items"),
        ({"test_seconds": 30}, [], "at most 30 seconds for the test"),
    ],
)
def test_refusals(content, first, message):
    extras = {"a": {"enemy_group": "e"}, "b": {"enemy_group": "e"}}
    extras |= {"c": {"passage": "p"}, "d": {"passage": "p"}, "x": {"section": "m"}}
    bank = Bank(Item(name, b=0, seconds=10, **extras.get(name, {})) for name in "abcdex")
    with pytest.raises(InputError, match=message):
        plan_of(bank, {"main": 3, "m": 1}, content, start={"items": first})


def test_a_bank_whose_enemies_leave_too_few_items_ends_exhausted():
    bank = Bank(Item(str(n), content="AB"[n % 2], b=0, enemy_group=f"e{n % 4}") for n in range(12))
    for content in ({}, {"excluded": ["0"]}, {"proportions": {"A": 0.5, "B": 0.5}}):
        session = make_test(bank, content=content, stopping={"total_items": 26}).start(1)
        assert len(sit(session)) == 4
        assert session.result().sections["main"].stop_reason == "exhausted"
    with pytest.warns(UserWarning, match="at most 4 items, not the 10"):
        make_test(bank)


def test_a_section_cut_short_does_not_stop_the_next():
    content = {"counts": [{"where": {"level": 1}, "min": 8}]}
    test = make_test(
        content_bank(90), content=content, stopping={"max_items": 5}, timing={"section_minutes": 1}
    )
    session, now = test.start(1), datetime(2030, 1, 1, tzinfo=UTC)
    session.next_item(now)
    rest = sit(session, now=now + timedelta(minutes=2))
    assert [test.bank[item_id].section for item_id in rest] == ["m"] * 5
    assert np.isfinite(session.result(now + timedelta(minutes=2)).composite.theta)


def test_a_form_of_nothing_but_tryout_items_runs():
    bank = Bank(replace(item, source="tryout") for item in content_bank(6, enemies=0))
    design = {"stopping": {"max_items": "all"}, "tryout": {"count": "all"}}
    assert len(sit(make_test(bank, **design).start(1))) == 6


def whole_science_pool(data):
    pool, about = (data / f"science-pool/item{x}_science_1000.csv" for x in ("pool", "attrib"))
    return load_bank(pool, attributes=about)


def test_the_whole_science_pool(data):
    bank, content = whole_science_pool(data), science_content(data)
    assert (len(bank), len(content["counts"])) == (1000, 31)
    tests = given(plan_of(bank, LENGTH, content | {"order": "LEVEL"}), 60)
    assert not any(faults(bank, content, items) for items in tests)
    assert all(np.diff([int(i.attributes["LEVEL"]) for i in items]).min() == 0 for items in tests)
    assert any(item.steps for items in tests for item in items)
    assert faults(bank, content, given(plan_of(bank, LENGTH, {}), 1)[0])


def test_counting_does_not_load_the_solver():
    script = """
import sys
import cat_engine as cat
content = {"proportions": {"AR": 0.5, "MK": 0.5}}
design = cat.load_design("screening").but(content=content, exposure="none")
cat.AdaptiveTest("practice", design).start().next_item()
sys.exit("highspy" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def reading_bank():
    """Two sections, each with passages of 3 to 9 items and some items without one."""
    passages = [f"p{size}" if size > 2 else "" for size in range(2, 10) for _ in range(size)]
    items = content_bank(2 * len(passages), enemies=0)
    return Bank(
        replace(item, passage=passage and item.section + passage)
        for item, passage in zip(items, passages * 2, strict=True)
    )


@pytest.mark.parametrize(
    ("sets", "design"),
    [
        ({}, {"exposure": "randomesque"}),
        ({"per_section": 3}, {"interleave": True}),
        ({"per_section": {"min": 2}}, {"stopping": {"max_se": 0.9}}),
    ],
)
def test_passages_of_four_to_six_items(sets, design):
    content = {"sets": {"items": {"min": 4, "max": 6}, **sets}}
    content["counts"] = [{"where": {"level": 1}, "section": "v", "max": 4}]
    plan = plan_of(reading_bank(), 14, content, **design)
    tests = given(plan, 4)
    assert not any(faults(plan.bank, content, items) for items in tests)
    sizes = {n for items in tests for p, n in Counter(i.passage for i in items).items() if p}
    assert len(sizes) > 1
    assert "stopping" not in design or min(map(len, tests)) < 28


def test_too_many_sets_for_the_length_are_refused():
    with pytest.raises(InputError, match="exactly 4 of the 6 sets"):
        plan_of(reading_bank(), 14, {"sets": {"items": {"min": 4}, "per_section": 4}})


def test_values_that_differ_by_case_or_spaces_are_one():
    def respelled(n, item):
        spell = [str, str.upper, " {} ".format][n % 7 % 3]
        changes = {
            name: spell(getattr(item, name)) for name in ("content", "enemy_group", "passage")
        }
        return replace(item, **changes, attributes={"kind": spell(item.attributes["kind"])})

    bank = content_bank(90, enemies=0.3)
    content = {"excluded": {"kind": "x"}, "proportions": {"v0": 0.5}, "sets": {"items": 1}}
    messy = Bank(respelled(n, item) for n, item in enumerate(bank))
    for rules in (content, {}):
        assert simulate(plan_of(messy, 6, rules), 3) == simulate(plan_of(bank, 6, rules), 3)


def test_a_session_saved_when_case_counted_keeps_its_rules():
    bank = Bank(Item(name, b=0, enemy_group=name) for name in ("Tides", "tides", "TIDES"))
    design = Design(stopping={"max_items": 3}, content={"match_case": True})
    session = AdaptiveTest(bank, design).start(seed=1)
    session.answer(session.next_item().id, correct=True)
    saved = session.to_json().replace(',"match_case":true', "")
    assert "match_case" not in saved
    resumed = AdaptiveTest(bank, Design(stopping={"max_items": 1})).resume(saved)
    assert resumed.next_item().id == session.next_item().id == "tides"


def test_a_resumed_session_does_not_return_to_a_passage():
    content = {"sets": {"items": {"min": 2, "max": 6}}}
    test = AdaptiveTest(reading_bank(), Design(content=content, stopping={"max_items": 12}))
    session, items = test.start(seed=1), []
    while item := session.next_item():
        session.answer(item.id, correct=len(items) % 3 > 0)
        items.append(item)
        session = test.resume(session.to_json())
    assert len(items) == 24 and not faults(test.bank, content, items)
