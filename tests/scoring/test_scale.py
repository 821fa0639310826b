"""Live, simulated and scored tests report the same things."""

import csv
from dataclasses import replace

import numpy as np
import pytest

import cat_engine as cat
from cat_engine import draws
from cat_engine.scoring.composite import Composite, correlated_abilities
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.settings import ScaleSettings
from tests.adaptive.kit import make_bank

TWO = make_bank(200, ("verbal", "math"))
SHIFTED = {"scores": [-3, 1.5, 3], "percentiles": [0, 50, 100]}
NORMS = {"cohorts": [{"scales": dict.fromkeys(("verbal", "math", "Composite"), SHIFTED)}]}


@pytest.mark.parametrize(
    ("bank", "changes"),
    [
        (TWO, {}),
        (TWO, {"scoring": {"norms": NORMS}}),
        # Its items and cuts are the first's, so fitting their exposure again would show nothing.
        (cat.Bank(replace(i, reference_group=i.section) for i in TWO), {"exposure": "randomesque"}),
    ],
    ids=["plain", "norms", "two reference groups"],
)
def test_a_screening_test_agrees_everywhere(bank, changes):
    design = cat.load_design("screening").but(**changes)
    run = cat.simulate(bank, design, examinees=6, seed=3, keep="answers")
    scored, test = cat.score(run.responses, bank, design=design), cat.AdaptiveTest(bank, design)
    for person, row in enumerate(scored.iter_rows(named=True)):
        right = {bank.ids[p] for p in run.given[person][run.signs[person] > 0]}
        session = test.start(3, examinee=person)
        while item := session.next_item():
            session.answer(item.id, correct=item.id in right)
        live = session.result().composite
        chances = [row["chance_31"], row["chance_50"]]
        assert list(live.cut_chances.values()) == pytest.approx(run.chances[person], abs=1e-8)
        assert chances == pytest.approx(run.chances[person], abs=1e-3)
        if live.percentile is None:
            assert np.isnan(run.percentile[person]) and row["composite_percentile"] is None
        else:
            assert live.percentile == pytest.approx(run.percentile[person])
            assert live.percentile == pytest.approx(row["composite_percentile"], abs=0.01)


def test_exposure_is_fitted_at_the_cuts_of_the_norms():
    design = cat.Design(
        sections=["math"],
        stopping={"max_items": 14, "min_items": 2, "rules": ["confident"]},
        exposure={"rule": "sympson_hetter", "max_rate": 0.2},
        composite={"cuts": [25]},
        scoring={"norms": {"cohorts": [{"scales": {"math": SHIFTED}}]}},
    )
    assert cat.simulate(TWO, design, keep="summary").metrics["max_exposure"] < 0.22


def test_a_cut_passes_the_stated_share_of_the_population():
    theta = correlated_abilities(draws.keys(0, np.arange(100_000)), 2, 0.8)
    assert np.cov(theta.T) == pytest.approx(0.8 + 0.2 * np.eye(2), abs=0.015)
    scale = Scale(TWO, TWO.sections, Composite(weights={"verbal": 2, "math": 1}, cuts=(31,)))
    assert (theta @ scale.shares < scale.cut_scores).mean() == pytest.approx(0.31, abs=0.005)


def test_categories_are_the_published_ones(data):
    levels = ScaleSettings(levels="afqt").named_levels
    starts = {level.name: level.percentile or 0 for level in levels}
    with (data / "cat-asvab/afqt_categories.csv").open() as file:
        published = {name: int(low) for name, low, _ in list(csv.reader(file))[1:]}
    assert starts == published | {"V": 0}
