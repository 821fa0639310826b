import random
from dataclasses import replace

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.adaptive.cohort import Cohort
from cat_engine.simulation import arms
from tests.adaptive.kit import make_bank
from tests.test_agreement import KNOWLEDGE, as_multistage, random_bank, random_design


def assert_branching_changes_nothing(monkeypatch, bank, design, **settings):
    """Returns the share of the choices that were still made."""
    choices, select = [], Cohort.select
    monkeypatch.setattr(
        Cohort, "select", lambda self, step: choices.append(len(step)) or select(self, step)
    )
    settings |= {"examinees": 150, "keep": "answers", "workers": 1}
    shared, fewer = cat.simulate(bank, design, **settings), sum(choices)
    monkeypatch.setattr(arms, "may_branch", lambda plan: False)
    alone = cat.simulate(bank, design, **settings)
    assert np.array_equal(shared.given, alone.given) and np.array_equal(shared.signs, alone.signs)
    assert np.array_equal(shared.reasons, alone.reasons)
    assert shared.theta == pytest.approx(alone.theta, abs=1e-8)
    assert shared.composite == pytest.approx(alone.composite, abs=1e-8)
    return fewer / (sum(choices) - fewer)


@pytest.mark.parametrize("seed", range(20))
def test_branching_changes_no_test_of_a_random_design(seed, monkeypatch):
    pick = random.Random(seed).choice
    knowledge = KNOWLEDGE[seed % 4]
    bank = random_bank(pick, knowledge)
    design = random_design(pick, bank).but(exposure="none")
    design = as_multistage(pick, bank, design) if seed % 5 == 4 else design
    group = {"group": "3"} if design.scoring.norms else {}
    share = assert_branching_changes_nothing(monkeypatch, bank, design, **group)
    if not (design.selection.name == "random" or design.panels or "source" in knowledge):
        assert share < 0.95


def test_enemies_follow_a_branch(monkeypatch):
    groups = [f"g{min(n // 4, 9 - n % 3)}" for n in range(40)]
    items = zip(make_bank(40, ("a",)), groups, strict=True)
    bank = cat.Bank(replace(item, enemy_group=group) for item, group in items)
    design = cat.Design(stopping={"max_items": 8, "max_se": 0.6})
    assert assert_branching_changes_nothing(monkeypatch, bank, design) < 0.6


def test_a_rule_with_a_generator_of_its_own_draws_for_everyone():
    rng = np.random.default_rng(0)

    class Dice(cat.Selector):
        def merit(self, step):
            return rng.random((len(step), len(step.items)))

    design = cat.Design(selection=Dice(), stopping={"max_items": 3})
    run = cat.simulate(make_bank(20, ("a",)), design, examinees=400, keep="answers")
    assert len(set(run.given[:, 0])) == 20


def test_examinees_with_priors_of_their_own_begin_apart():
    design, prior = cat.Design(stopping={"max_items": 3}), (np.linspace(-2, 2, 50), 0.5)
    run = cat.simulate(make_bank(90, ("a",)), design, examinees=50, prior=prior, keep="answers")
    assert len(set(run.given[:, 0])) > 2
