import tomllib
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

from cat_engine.adaptive.design import Design
from cat_engine.bank import Bank, Item
from cat_engine.blueprint import Blueprint, constraint_model, search
from cat_engine.blueprint.conditions import Columns
from cat_engine.blueprint.solver import Solver, best_test, require_feasible
from cat_engine.blueprint.strands import strands_of
from cat_engine.errors import InputError
from tests.blueprint.checker import content_bank, faults, random_content

pytestmark = pytest.mark.filterwarnings("ignore:content")


def model_of(bank, length, **content):
    pools = {name: bank.scored(name) for name in bank.sections}
    return constraint_model(Blueprint(**content), bank, pools, dict.fromkeys(pools, length))


def test_a_blueprint_survives_json():
    blueprint = Blueprint(
        **tomllib.loads("""
        proportions = { AR = 0.5, MK = 0.5 }
        required = ["a", 3]
        excluded = { r = { below = 0.15, other_than = 0 } }
        enemies = [["a", "b"], { topic = "tides" }]
        sets = { items = 2 }
        section_seconds = { math = 100 }
        counts = [{ where = { level = [2, 4.5], flag = true, code = "07" }, min = 2 }]
        """)
    )
    assert blueprint.required == ("a", "3")
    saved = blueprint.model_dump(mode="json")
    assert saved["counts"][0]["where"] == {"level": [2, 4.5], "flag": [True], "code": ["07"]}
    assert Blueprint(**saved) == blueprint


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"counts": [{"where": {"x": 1}}]}, "content.counts.0: give min, max or both"),
        ({"counts": [{"min": 3, "max": 2}]}, "min = 3 is above max = 2"),
        ({"counts": [{"where": "level == 3", "min": 1}]}, "content.counts.0.where: "),
        ({"counts": [{"where": {"x": {"over": 1}}, "min": 1}]}, "where.x.over: unknown key"),
        ({"counts": [{"where": {"x": []}, "min": 1}]}, "where.x: "),
        ({"excluded": [{"x": {}}]}, "give min, max, above"),
        ({"excluded": [{}]}, "content.excluded.0: "),
        ({"enemies": ["a", "b"]}, "content.enemies.0: "),
        ({"proportions": {"AR": 50, "MK": 50}}, "shares.AR: .* less than or equal to 1"),
    ],
)
def test_a_malformed_table_names_its_key(content, message):
    with pytest.raises(InputError, match=message):
        Design(content=content, stopping={"max_items": 5})


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"level": 3}, "01"),
        ({"level": "3"}, "0"),
        ({"level": [3, 10]}, "012"),
        ({"level": {"min": 3, "below": 10}}, "01"),
        ({"level": {"above": 3, "max": 10}}, "2"),
        ({"level": {"max": 100}}, "012"),
        ({"level": ""}, "3"),
        ({"level": {"other_than": 3}}, "23"),
        ({"flag": True}, "02"),
        ({"flag": True, "b": {"min": 1}}, "2"),
        ({"id": [1, "3"]}, "13"),
    ],
)
def test_conditions(condition, expected):
    cells = [("3", "TRUE"), ("3.0", "FALSE"), (" 10", "true"), ("", "")]
    bank = Bank(
        Item(str(n), b=n, attributes={"level": level, "flag": flag})
        for n, (level, flag) in enumerate(cells)
    )
    mask = Columns(bank).matching(Blueprint(excluded=condition).excluded[0])
    assert "".join(np.array(bank.ids)[mask]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"excluded": {"levl": 1}}, "no column 'levl'; did you mean 'level'"),
        ({"excluded": {"content": "v00"}}, "no item with content 'v00'; did you mean 'v0'"),
        ({"excluded": {"stem": "x"}}, "no item of the bank has a value for 'stem'"),
        ({"excluded": {"__class__": "x"}}, "no column '__class__'"),
        ({"excluded": {"kind": {"min": 1}}}, "a range needs numbers, but item 'i0' has kind"),
        ({"required": ["i999"]}, "has no item 'i999'"),
        ({"counts": [{"section": "w", "min": 1}]}, "no section 'w'"),
        ({"section_seconds": {"w": 5}}, "no section 'w'"),
        ({"proportions": {"v0": 0.5, "v9": 0.5}}, "no item with content 'v9'"),
        ({"proportions": {"v0": 0.7, "v1": 0.7}}, "add up to 1.4"),
        ({"proportions": {"v0": 0.2, "v1": 0.2, "v2": 0.1, "m0": 0.5}}, "shares of a section"),
    ],
)
def test_a_likely_typo_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        model_of(content_bank(36), 6, **content)


@pytest.mark.parametrize("condition", [{"level": {"min": 9}}, {"content": ["v0", "v7"]}])
def test_a_condition_that_may_be_meant_only_warns(condition):
    with pytest.warns(UserWarning, match="no item"):
        model_of(content_bank(36), 6, excluded=condition)


def test_a_time_budget_needs_every_items_seconds():
    bank = Bank([Item("a", b=0, seconds=5), Item("b", b=0)])
    with pytest.raises(InputError, match=r"blank for b$"):
        model_of(bank, 1, test_seconds=10)


def test_a_time_budget_can_be_met_exactly_but_not_missed_by_a_hair():
    bank = Bank(Item(str(n), b=0, seconds=s) for n, s in enumerate([0.1, 0.2, 0.2001]))
    assert best_test(model_of(bank, 2, test_seconds=0.3), np.arange(3.0)).tolist() == [0, 1]


def test_thirds_may_be_rounded():
    model = model_of(
        content_bank(600, sections="v"), 99, proportions={"v0": 0.33, "v1": 0.33, "v2": 0.33}
    )
    assert [(share.low, share.high) for share in model.of("share")] == [(33, 33)] * 3


def test_only_the_constraints_that_conflict_are_named():
    counts = [
        {"name": "easy", "where": {"level": 1}, "min": 4},
        {"name": "harmless", "where": {"kind": "x"}, "max": 5},
        {"name": "hard", "where": {"level": 4}, "min": 3},
    ]
    with pytest.raises(InputError) as refusal:
        require_feasible(model_of(content_bank(120, sections="v"), 6, counts=counts))
    assert str(refusal.value).splitlines() == [
        "content: no test can meet these together:",
        "  - a length of 6 from the 120 items of section 'v'",
        "  - easy (at least 4 of the 30 items with level = 1)",
        "  - hard (at least 3 of the 30 items with level = 4)",
    ]


def test_the_solver_agrees_with_trying_every_test(monkeypatch):
    outcomes = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        bank = content_bank(13, seed, sections="v")
        content = random_content(rng, bank, 4)
        model, merit = model_of(bank, 4, **content), rng.random(13)
        tests = map(list, combinations(range(13), 4))
        good = [t for t in tests if not faults(bank, content, [bank.items[j] for j in t])]
        outcomes.append(bool(good))
        for nodes in (60, 1):  # Our own search, and HiGHS's.
            monkeypatch.setattr(search, "_NODES", nodes)
            best = best_test(model, merit)
            if good:
                require_feasible(model)
                assert best.tolist() in good and not model.violations(best)
                assert merit[best].sum() >= max(merit[test].sum() for test in good) - 1e-3
            else:
                assert best is None and strands_of(model, [0]) is None
                assert model.violations(np.arange(4))
                with pytest.raises(InputError, match="no test can meet"):
                    require_feasible(model)
    assert 10 < sum(outcomes) < 50


def test_a_length_that_sets_cannot_add_up_to_is_refused_with_its_cause():
    items = content_bank(500, sections="v")
    bank = Bank(replace(item, passage=f"p{n // 5}") for n, item in enumerate(items))
    counts = [{"where": {"content": f"v{k}"}, "min": 5, "max": 8} for k in range(3)]
    with pytest.raises(InputError, match=r"length of 20 .*\n.*exactly 3 items of each$"):
        require_feasible(model_of(bank, 20, sets={"items": 3}, counts=counts))


def test_ties_go_to_the_earlier_items():
    bank = content_bank(36, sections="v", enemies=0)
    counts = [{"where": {"level": 2}, "min": 1}, {"where": {"content": "v0"}, "max": 1}]
    assert best_test(model_of(bank, 4, counts=counts), np.ones(36)).tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize(
    "sets",
    [{}, {"items": 3}, {"items": {"min": 2, "max": 4}}, {"items": {"min": 2}, "per_section": 3}],
    ids=str,
)
def test_solving_among_some_sets_finds_the_best_of_all(sets):
    """Against SciPy's solve of the whole model, with none, part or all of a set given."""
    rng = np.random.default_rng(len(str(sets)))
    passages = np.repeat(np.arange(30), rng.integers(2, 6, 30)).tolist() + [None] * 6
    items = content_bank(len(passages), sections="v")
    bank = Bank(
        replace(item, passage=f"p{p}" * (p is not None))
        for item, p in zip(items, passages, strict=True)
    )
    counts = [{"where": {"kind": kind}, "min": 3} for kind in "xyz"]
    model = model_of(bank, 9, sets=sets, counts=counts)
    solver, size, taken = Solver(model), len(bank), np.zeros(0, int)
    rows = LinearConstraint(model.matrix, model.lower, model.upper)
    for _ in range(5):
        gain, free = rng.random(size) ** 2, np.setdiff1d(np.arange(size), taken)
        rest = solver.best(gain, free, solver.after(taken), gap=1e-6)
        assert not model.violations(np.append(taken, rest))
        columns = np.arange(model.matrix.shape[1])
        best = milp(
            -np.pad(gain, (0, len(columns) - size)),
            constraints=rows,
            integrality=1,
            bounds=(np.isin(columns, taken), 1),
            options={"mip_rel_gap": 0},
        )
        assert gain[rest].sum() + gain[taken].sum() == pytest.approx(-best.fun, abs=1e-5)
        taken = np.append(taken, rest[:2])
