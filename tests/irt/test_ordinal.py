"""Partial credit, graded and mixed items, against catR and against their definitions."""

import numpy as np
import pytest

from cat_engine.irt import Graded, Parameters, PartialCredit, Scorer, joined
from cat_engine.irt.estimators import as_answers
from cat_engine.irt.models.mixed import Arrays
from tests.irt.catr import BANKS, patterns, real_bank, rows

ITEMS = joined(
    [
        ([0, 3, 6], Graded.of([4.8, 0.7, -0.9], [[-2, 0, 0.1, 2.5], [0.3], [1, 0, -1]])),
        ([1, 4, 7], PartialCredit.of([2.5, 1, -1], [[1.5, -1.5], [-3, 0, 3], [0, 1]])),
        ([2, 5], Parameters.of([1, 2], [0, 1], [0.2, 0], [1, 0.95])),
    ]
)
THETA = np.linspace(-5, 5, 41)[:, None]


@pytest.mark.parametrize("name", BANKS)
def test_probabilities_and_information_are_catrs(data, name):
    bank, expected = real_bank(data, name), rows(data / f"expected/{name}_catR_items.csv")
    items = bank.parameters[bank.positions(row["id"] for row in expected)]
    theta = np.array([float(row["theta"]) for row in expected])
    information = [float(row["information"]) for row in expected]
    assert np.allclose(items.information(theta), information, rtol=1e-6, atol=1e-9)
    for score, found in enumerate(items.probabilities(theta)):
        assert np.allclose(found, [float(row[f"p{score}"] or 0) for row in expected], atol=1e-7)


@pytest.mark.parametrize("name", BANKS)
@pytest.mark.parametrize("estimator", ["eap", "map", "ml", "wle"])
def test_estimates_are_catrs(data, name, estimator):
    answers = as_answers(np.array(list(patterns(data, name).values())))
    found = Scorer(real_bank(data, name).parameters).estimate(answers, estimator)
    for row, theta, se in zip(
        rows(data / f"expected/{name}_catR_scores.csv"), *found[:2], strict=True
    ):
        if row[estimator]:
            assert theta == pytest.approx(float(row[estimator]), abs=5e-4)
            assert se == pytest.approx(float(row[f"{estimator}_se"]), abs=1e-3)
        else:  # catR looks no further
            assert abs(theta) > 4


def test_every_function_of_theta_follows_from_the_probabilities():
    h = 1e-4
    before, p, after = (ITEMS.probabilities(THETA + step) for step in (-h, 0, h))
    first, second = (after - before) / (2 * h), (after - 2 * p + before) / h**2
    has = np.arange(5)[:, None, None] <= ITEMS.max_score
    slopes = np.divide(first, p, out=np.zeros_like(p), where=has)
    assert ITEMS.max_score.tolist() == [4, 2, 1, 1, 3, 1, 3, 2]
    assert np.allclose(p.sum(axis=0), 1) and ((p > 0) == has).all()
    assert np.allclose(np.exp(ITEMS.log_likelihoods(THETA)), p, rtol=1e-9, atol=0)
    assert np.allclose(ITEMS.log_likelihood_slopes(THETA), slopes, atol=1e-5)
    assert np.allclose(ITEMS.information(THETA), (slopes * first).sum(axis=0), atol=1e-5)
    assert np.allclose(ITEMS.warm_term(THETA), (slopes * second).sum(axis=0), atol=1e-4)
    assert np.allclose(ITEMS.expected_score(THETA), np.tensordot(np.arange(5), p, 1))


def test_any_index_and_any_scale_give_the_same_curves():
    p = ITEMS.probabilities(THETA)
    assert np.allclose(ITEMS[:, None].probabilities(THETA[:, 0]), p.swapaxes(1, 2))
    assert np.allclose(ITEMS.rescaled(10, 50).probabilities(10 * THETA + 50), p)
    assert np.array_equal(Arrays.of(ITEMS).items().probabilities(THETA), p)
    for j in range(len(ITEMS)):
        one = ITEMS[j].probabilities(THETA[3, 0])
        assert np.allclose(one, p[: len(one), 3, j])
        assert ITEMS[j].information(0.25) == pytest.approx(ITEMS.information(0.25)[j])
    assert isinstance(ITEMS[np.array([2, 5])], Parameters)


def test_nothing_overflows_far_from_the_items():
    far = np.array([[-1000.0], [1000.0]])
    has = np.arange(5)[:, None, None] <= ITEMS.max_score
    assert (np.isfinite(ITEMS.log_likelihoods(far)) == has).all()
    assert np.allclose(ITEMS.probabilities(far).sum(axis=0), 1)
    assert np.allclose([ITEMS.information(far), ITEMS.warm_term(far)], 0)


@pytest.mark.parametrize("width", [0.004, 0.3, 2])
def test_the_bounds_hold_over_every_peak(width):
    low = np.arange(-5, 5, max(width, 0.02))[:, None]
    inside = ITEMS.information(low + width * np.linspace(0, 1, 21)[:, None, None]).max(axis=0)
    bound = ITEMS.information_bound(low, low + width)
    assert (inside <= bound * (1 + 1e-9)).all()
    assert width > 0.01 or (bound <= inside * 1.001).all()
    assert (ITEMS.information_bound(-np.inf, np.inf) >= inside).all()
    slopes = ITEMS.log_likelihood_slopes(np.linspace(-6, 6, 1201)[:, None])
    assert (-np.diff(slopes, axis=1) / 0.01 <= ITEMS.curvature_bound() + 1e-9).all()
    assert (slopes[:, 700:] <= ITEMS.slope_bound(1.0, +1) + 1e-9).all()
    assert (-slopes[:, :700] <= ITEMS.slope_bound(1.0, -1) + 1e-9).all()
