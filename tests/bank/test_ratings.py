"""From ratings, or none, to provisional parameters."""

from pathlib import Path

import numpy as np
import pytest

from cat_engine import load_bank
from cat_engine.bank import Bank, BankError, Item
from cat_engine.bank.ratings import provisional_bank
from cat_engine.errors import InputError
from cat_engine.irt import Uncertainty


def quiz(cells, column="Difficulty"):
    question = {"options": tuple("wxyz"), "key": "A", "source": "tryout"}
    return Bank(
        Item(f"Q{n}", stem=f"Question {n}", **question, attributes={column: cell})
        for n, cell in enumerate(cells)
    )


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("Level", ["Easy", "medium", "HARD"]),
        ("Difficulty", ["1", "3", "5"]),
        ("difficulty", ["0.85", "0.62", "0.4"]),
        ("difficulty", ["85%", "62%", "0,4"]),
        ("Level", [" very easy", "Moderate", "Very_Hard"]),
        ("Level", ["1", "3.0", "5"]),
        ("Percent correct", ["85", "62", "40"]),
        ("Percent correct", ["0.85", "0.62", "0.4"]),  # As a workbook stores 85%.
        ("rating", ["0.2", "0.5", "0.8"]),
        ("rating", ["20", "50", "80"]),
    ],
)
def test_ratings_order_the_items_about_the_middle_of_the_class(column, cells):
    bank = provisional_bank(quiz([*cells, ""], column))
    easy, medium, hard, unrated = bank
    assert -1.6 < easy.b < -0.5 and abs(medium.b) < 0.1 and 0.5 < hard.b < 1.6 and unrated.b == 0
    assert unrated.uncertainty.var_intercept > medium.uncertainty.var_intercept
    assert bank.provisional and {(i.source, i.c) for i in bank} == {("provisional", 0.25)}


def test_a_proportion_correct_is_about_what_the_class_is_expected_to_get():
    bank = provisional_bank(quiz(["0.45", "0.6", "0.8"], "p"))
    theta = np.random.default_rng(0).standard_normal((20_000, 1))
    assert bank.parameters.probability(theta).mean(axis=0) == pytest.approx(
        [0.45, 0.6, 0.8], abs=0.05
    )


@pytest.mark.parametrize(
    "cells", [["Year 7", "Year 8"], ["", ""], ["Easy", "Easy"], ["-1", "1"], ["0.4", "1.7"]]
)
def test_without_useful_ratings_the_items_are_alike(cells):
    assert [item.b for item in provisional_bank(quiz(cells, "Level"))] == [0, 0]


@pytest.mark.parametrize("cells", [["Easy", "Meduim"], ["1", "35"], ["0.4", "-1.2"], ["2", "1.7"]])
def test_a_cell_that_is_no_rating_is_named(cells):
    with pytest.raises(InputError, match=rf"'Difficulty' has '{cells[1]}' \(item Q1\)"):
        provisional_bank(quiz(cells))


def test_a_section_that_has_a_scale_is_left_alone():
    bank = Bank([Item("known", b=0.5), *quiz(["Easy"])])
    assert provisional_bank(bank) == bank


@pytest.mark.parametrize(
    ("values", "column"),
    [
        ({"var_slope": -0.1}, "var_slope"),
        ({"var_origin": float("nan")}, "var_origin"),
        ({"var_slope": 0.1, "var_intercept": 0.1, "cov_slope_intercept": 0.2}, "cov_slope_inter"),
    ],
)
def test_what_is_no_covariance_is_refused(values, column):
    with pytest.raises(BankError, match=column):
        Bank([Item("1", b=0, uncertainty=Uncertainty(**values))])


def test_a_bank_that_states_no_uncertainty_is_as_it_was():
    plain = Bank([Item("1", b=0, attributes={"se_a": "0.3", "se_b": "0.4", "n": "120"})])
    zeros = Bank([Item("1", b=0, attributes=plain["1"].attributes, uncertainty=Uncertainty())])
    assert zeros == plain and not plain.uncertain and '"version": 1' in zeros.to_json()
    assert plain.parameters.probability(1.0) == pytest.approx(1 / (1 + np.exp(-1)), abs=1e-15)


def test_the_stored_sample_of_an_uncertain_bank_opens():
    path = Path(__file__).parents[1] / "stored" / "bank-uncertain.json"
    bank = Bank.from_json(path.read_text())
    assert bank.fingerprint == "354786089a301d0211857b7e6048d373" and load_bank(path) == bank
    assert bank["fitted"].uncertainty.cov_intercept_guessing == -0.05 and bank["rated"].provisional
    assert bank.parameters.probability(0.5) == pytest.approx([0.6581, 0.829, 0.3894], abs=0.002)
