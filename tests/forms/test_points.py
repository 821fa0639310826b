"""Forms of partial credit items and ratings."""

from itertools import product

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.forms import Form, FormScorer
from cat_engine.irt.estimators import as_answers
from tests.irt.catr import real_bank

MIXED = cat.Bank(
    [
        cat.Item("choice", "v", a=1.3, b=0.2, c=0.2),
        cat.Item("essay", "v", a=0.8, model="gpcm", steps=(0.9, -0.6, 1.1)),
        cat.Item("proof", "m", a=1.9, model="grm", steps=(-1.0, 0.7)),
        cat.Item("sum", "m", a=1.0, b=-0.5),
    ],
    "mixed",
)


def test_a_short_form_of_fatigue_gets_mirts_table_as_t_scores(data):
    """mirt 1.46.1: `fscores(method = "EAPsum")` on 321 nodes."""
    made = cat.assemble(real_bank(data, "fatigue"), ["HI7", "AN3", "FATEXP41", "FATEXP40"])
    table = made.conversion()[[0, 1, 8, 15, 16]]
    theta = np.array([-1.6339, -1.0264, 0.7002, 2.1580, 2.5799])
    assert table["points"].to_list() == [0, 1, 8, 15, 16]
    assert table["theta"].to_numpy() == pytest.approx(theta, abs=2e-4)
    assert table["se"].to_list() == pytest.approx(
        [0.4932, 0.3075, 0.2334, 0.2689, 0.3935], abs=2e-4
    )
    assert table["scaled"].to_numpy() == pytest.approx(50 + 10 * theta, abs=0.051)
    words = f"{made.text()} {made.frame().columns} {table.columns}"
    assert "right" not in words and "correct" not in words and "coded from 1" in words


def test_the_table_of_a_mixed_form_is_the_mean_of_its_patterns():
    scorer = FormScorer(MIXED, Form("all", MIXED.ids))
    scores = np.array(list(product(*(range(item.max_score + 1) for item in MIXED))))
    nodes = np.linspace(-7, 7, 141)
    v, m = nodes[:, None], nodes[None, :]
    prior = np.exp(-(v * v - 1.6 * v * m + m * m) / 0.72)
    curves = MIXED.parameters[:, None].probabilities(nodes)[scores, np.arange(4)]
    shares = np.einsum("pv,vm,pm->p", curves[:, :2].prod(1), prior, curves[:, 2:].prod(1))
    totals, by_pattern = scores.sum(axis=1), scorer.eap(as_answers(scores)).composite
    expected = np.bincount(totals, shares * by_pattern) / np.bincount(totals, shares)
    found = scorer.number_right(as_answers(scores))
    assert found.composite == pytest.approx(expected[totals], abs=1e-4)
    assert found.percent_right == pytest.approx(100 * totals / 7)
    assert (found.out_of == [4, 3]).all()


def test_a_percent_of_a_fixed_test_is_of_its_points():
    levels = [{"name": "Fail"}, {"name": "Pass", "percent": 70}]
    design = cat.Design(stopping={"max_items": "all"}, scale={"levels": levels})
    assert cat.assemble(MIXED, MIXED.ids, design=design).summary[-1].right_needed == {"Pass": 5}


def test_answers_that_are_not_the_forms_scores_are_refused():
    scorer = FormScorer(MIXED, Form("all", MIXED.ids))
    with pytest.raises(cat.InputError, match="proof is scored 0 to 2, but someone has 3"):
        scorer.number_right(np.array([[1, 3, 3, 1]]))
    with pytest.raises(cat.InputError, match="needs scores"):
        scorer.eap(np.ones((1, 4), bool))


@pytest.mark.parametrize("name", ["fatigue", "naep_science"])
def test_every_method_draws_on_a_real_bank(data, name):
    bank = real_bank(data, name)
    made = {m: cat.assemble(bank, m, length=12) for m in ("est", "fixed", "best", "parallel")}
    reliability = {method: own.summary[0].reliability for method, own in made.items()}
    assert reliability["best"] > reliability["fixed"]
    for own in made.values():
        assert {len(form) for form in own.forms} == {12}
        assert len(own.conversion()) == sum(
            1 + sum(bank[i].max_score for i in f.items) for f in own.forms
        )
    one, other = (list(part.information.values()) for part in made["parallel"].summary)
    assert one == pytest.approx(other, rel=0.03)
    for row in made["best"].frame().iter_rows(named=True):
        item = bank[row["id"]]
        assert {key: row[key] for key in item.parameter_values if key != "d"} == pytest.approx(
            {key: value for key, value in item.parameter_values.items() if key != "d"}
        )


def questionnaire():
    steps = np.linspace(-1.5, 1, 16).tolist()
    return cat.Bank(
        cat.Item(f"q{n}", a=2, model="grm", steps=(b, b + 1), reference_group="adults")
        for n, b in enumerate(steps)
    )


def test_a_questionnaires_forms_have_only_the_cuts_that_are_asked_for():
    made = cat.assemble(questionnaire(), "est", length=4)
    assert not made.scale.cuts and list(made.targets.values()) == [-0.5, 0]
    assert "P31" not in str(made.text())
    asked = cat.assemble(questionnaire(), "est", length=4, percentiles=[84])
    assert "P84" in str(asked.text())


@pytest.mark.filterwarnings("ignore:the bank")
@pytest.mark.parametrize("cuts", [None, [84]])
def test_nobody_fails_a_questionnaire_unless_the_study_has_cuts(cuts):
    found = cat.compare(bank=questionnaire(), examinees=200, cuts=cuts, workers=1)
    (condition,) = found.conditions
    assert [test.name for test in condition.tests if test.adaptive] == ["questionnaire"]
    assert condition.cuts == (cuts or [])
    assert ("fail" in str(found.text())) == bool(cuts)


def test_a_cut_in_percent_is_said_to_be_of_the_points():
    levels = [{"name": "Fail"}, {"name": "Pass", "percent": 60}]
    design = cat.Design(stopping={"max_items": "all"}, scale={"levels": levels})
    assert "from 60% of the points" in str(cat.assemble(MIXED, MIXED.ids, design=design).text())
