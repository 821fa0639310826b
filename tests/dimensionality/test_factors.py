"""Polychorics and factor models, against psych, lavaan and slow versions."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import ndtr
from scipy.stats import multivariate_normal, norm

import cat_engine as cat
from cat_engine.dimensionality import confirmatory, exploratory
from cat_engine.dimensionality.polychoric import polychorics
from cat_engine.dimensionality.significance import significant, with_standard_errors
from cat_engine.irt.estimators import as_answers


def tabled(counts):
    patterns = as_answers(np.argwhere(np.ones(counts.shape)))
    return polychorics(cat.Responses(("x", "y"), patterns, frequencies=counts.ravel() * 1.0))


def two_by_two(counts):
    """From the counts of right-right, right-wrong, wrong-right and wrong-wrong."""
    return tabled(np.reshape(counts[::-1], (2, 2)))


def cells(first, second, r):
    """A bivariate normal's mass between these thresholds, by integrating the conditional."""
    rows, (x, weights) = [], np.polynomial.legendre.leggauss(80)
    for low, high in pairwise([-8, *first, 8]):
        z = low + (high - low) * (x + 1) / 2
        below = ndtr((np.array([-99, *second, 99]) - r * z[:, None]) / np.sqrt(1 - r * r))
        rows.append((high - low) / 2 * weights * np.exp(-z * z / 2) @ np.diff(below))
    return np.array(rows) / np.sqrt(2 * np.pi)


def normal_ogive(loadings, correlations, people, seed=0):
    rng = np.random.default_rng(seed)
    covariance = loadings @ correlations @ loadings.T
    np.fill_diagonal(covariance, 1)
    latent = rng.multivariate_normal(rng.uniform(-0.8, 0.8, len(loadings)), covariance, people)
    return cat.load_responses((latent > 0).astype(int))


def one_factor(responses):
    models = [np.zeros(len(responses.items), int)]
    return confirmatory.confirm(responses, polychorics(responses), models)[0]


def test_form_x_matches_psych_and_lavaan(data):
    found = cat.dimensions(data / "kolen-brennan/responses_X.csv", split=False)
    psych, lavaan = (
        np.genfromtxt(data / f"expected/kolen_brennan_X_{name}.csv", delimiter=",")[1:, 1:]
        for name in ("tetrachoric", "lavaan_loadings")
    )
    structure = found.structures["all items"]
    fit = structure.one_factor
    assert found.polychorics == pytest.approx(psych, abs=1e-4)
    assert structure.scree.eigenvalues[:4] == pytest.approx([8.940, 1.778, 1.408, 1.254], abs=1e-3)
    assert fit.loadings == pytest.approx(lavaan[:, 0], abs=1e-4)
    assert (fit.df, fit.plain.chi_square, fit.adjusted.chi_square) == pytest.approx(
        (594, 958.34, 1122.78), abs=0.02
    )
    plain, adjusted = fit.plain, fit.adjusted
    assert (plain.rmsea, plain.cfi, plain.tli, fit.rmsr) == pytest.approx(
        (0.0193, 0.9835, 0.9825, 0.0497), abs=1e-4
    )
    assert (adjusted.rmsea, *adjusted.rmsea_interval, adjusted.cfi, adjusted.tli) == pytest.approx(
        (0.0232, 0.0211, 0.0253, 0.9581, 0.9556), abs=1e-4
    )


@given(st.lists(st.integers(3, 3000), min_size=4, max_size=4))
def test_a_tetrachoric_reproduces_its_table(counts):
    r = two_by_two(counts).correlations[0, 1]
    both, first, second, _ = np.array(counts) / sum(counts)
    corner = norm.ppf([both + first, both + second])
    assert multivariate_normal.cdf(corner, cov=[[1, r], [r, 1]]) == pytest.approx(both, abs=2e-5)


@pytest.mark.parametrize(
    "cuts", [([0.3], [-0.5]), ([-1, 0.2, 0.9], [0.4]), ([-1, 0, 2], [-2, 0.1, 0.5, 1])]
)
def test_influence_is_the_slope_of_the_estimate(cuts):
    counts, pair = 9000 * cells(*cuts, 0.4), (np.array([0]), np.array([1]))
    slopes = [
        (tabled(counts + step).correlations - tabled(counts - step).correlations)[0, 1] / 0.1
        for step in 0.05 * np.eye(counts.size).reshape(-1, *counts.shape)
    ]
    influence = tabled(counts).influence(*pair)[: len(counts), : counts.shape[1], 0]
    assert influence.ravel() == pytest.approx(slopes, rel=0.01, abs=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_a_polychoric_is_the_maximum_of_the_likelihood(seed):
    """On tables that are far from normal, with empty cells and scores that nobody got."""
    rng = np.random.default_rng(seed)
    r, sizes = rng.uniform(-0.97, 0.97), rng.integers(1, 7, 2)
    expected = cells(*(np.sort(rng.normal(0, 1.1, size)) for size in sizes), r)
    counts = rng.poisson(500 * expected * rng.lognormal(0, 0.5, expected.shape) + 0.2)
    counts = np.insert(counts, rng.integers(0, len(counts)), 0, axis=0)
    used = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    cuts = [norm.ppf(used.sum(axis).cumsum()[:-1] / used.sum()) for axis in (1, 0)]
    slow = minimize_scalar(
        lambda r: -(used * np.log(cells(*cuts, r).clip(1e-14))).sum(), bounds=(-0.999, 0.999)
    )
    assert tabled(counts).correlations[0, 1] == pytest.approx(slow.x, abs=1e-4)
    assert tabled(counts[::-1]).correlations[0, 1] == pytest.approx(-slow.x, abs=1e-4)


def test_ratings_in_perfect_order_stop_short_of_one():
    table = tabled(np.array([[30, 10, 0], [0, 25, 0], [0, 5, 30]]))
    assert table.corrected[0, 1]
    assert 0.95 < table.correlations[0, 1] < 0.999
    assert not tabled(np.array([[30, 10, 0], [3, 25, 4], [0, 5, 30]])).corrected.any()


@pytest.mark.parametrize(
    ("counts", "corrected"),
    [([40, 0, 25, 35], [39.5, 0.5, 25.5, 34.5]), ([0, 30, 25, 45], [0.5, 29.5, 24.5, 45.5])],
)
def test_an_empty_cell_gets_half_a_person_and_keeps_the_margins(counts, corrected):
    table = two_by_two(counts)
    assert table.corrected[0, 1]
    assert table.correlations == pytest.approx(two_by_two(corrected).correlations)


def test_a_pair_rests_on_the_people_who_saw_both():
    responses = normal_ogive(np.full((5, 1), 0.7), np.eye(1), 600)
    signs = responses.dense().copy()
    signs[:200, 0] = signs[200:, 1] = 0
    table = polychorics(replace(responses, answers=signs))
    assert np.isnan(table.correlations[0, 1])
    expected = polychorics(responses.people(slice(200, None))).correlations
    assert table.correlations[0, 2:] == pytest.approx(expected[0, 2:])


def test_frequencies_equal_repeated_rows_and_weights_do_not_add_people():
    responses = normal_ogive(np.full((7, 1), 0.6), np.eye(1), 400)
    counts = np.random.default_rng(1).integers(1, 5, 400)
    repeated = one_factor(responses.people(np.repeat(np.arange(400), counts)))
    counted = one_factor(replace(responses, frequencies=counts.astype(float)))
    weighted = one_factor(replace(responses, weights=1000.0 * counts))
    assert counted.adjusted.chi_square == pytest.approx(repeated.adjusted.chi_square, rel=1e-4)
    assert weighted.loadings == pytest.approx(repeated.loadings, abs=1e-5)
    assert weighted.plain.chi_square < repeated.plain.chi_square / 2.5


def test_the_adjusted_statistic_is_a_chi_square_despite_weights_and_blanks():
    statistics = []
    for seed in range(100):
        rng = np.random.default_rng([seed, 1])
        responses = normal_ogive(np.full((8, 1), 0.75), np.eye(1), 600, seed)
        signs = responses.dense() * (rng.random((600, 8)) < 0.8)
        fit = one_factor(replace(responses, answers=signs, weights=rng.lognormal(0, 0.5, 600)))
        statistics.append(fit.adjusted.chi_square)
    assert np.mean(statistics) == pytest.approx(20, abs=1.5)
    assert np.std(statistics) == pytest.approx(np.sqrt(40), abs=1.3)


def test_blocks_of_people_stand_for_all_their_products(monkeypatch):
    responses = normal_ogive(np.linspace(0.3, 0.8, 20)[:, None], np.eye(1), 1500)
    exact = one_factor(responses).adjusted
    monkeypatch.setattr(confirmatory, "_GROUP_CELLS", 25_000)
    blocked = one_factor(responses).adjusted
    assert blocked != exact
    assert blocked.chi_square == pytest.approx(exact.chi_square, rel=0.002)


def test_planted_oblique_factors_are_recovered():
    loadings = np.kron(np.diag([0.8, 0.7, 0.6]), np.ones((6, 1)))
    correlations = np.array([[1, 0.5, 0.2], [0.5, 1, 0.35], [0.2, 0.35, 1]])
    responses = normal_ogive(loadings, correlations, 120_000)
    table = polychorics(responses)
    solution = exploratory.solutions(table)[2]
    assert solution.loadings == pytest.approx(loadings, abs=0.02)
    assert solution.correlations == pytest.approx(correlations, abs=0.015)
    fit = confirmatory.confirm(responses, table, [np.repeat([0, 1, 2], 6)])[0]
    assert fit.correlations == pytest.approx(correlations, abs=0.015)
    assert (fit.df, fit.converged) == (153 - 18 - 3, True)


@pytest.mark.parametrize("factors", [0, 1, 3])
def test_parallel_analysis_counts_the_factors(factors):
    loadings = np.kron(
        np.eye(factors or 1), np.full((18 // (factors or 1), 1), 0.6 * bool(factors))
    )
    found = cat.dimensions(normal_ogive(loadings, np.eye(factors or 1), 2000))
    assert found.structures["all items"].scree.factors == factors


def test_standard_errors_match_how_the_loadings_vary_despite_weights_and_blanks():
    loadings = np.kron(np.diag([0.8, 0.6]), np.ones((5, 1)))
    estimates, errors = [], []
    for seed in range(60):
        rng = np.random.default_rng([seed, 2])
        responses = normal_ogive(loadings, np.array([[1, 0.4], [0.4, 1]]), 2500, seed)
        signs = responses.dense() * (rng.random((2500, 10)) < 0.85)
        responses = replace(responses, answers=signs, weights=rng.lognormal(0, 0.4, 2500))
        table = polychorics(responses)
        (solution,) = with_standard_errors([exploratory.solution(table, 2)], responses, table)
        (fit,) = confirmatory.confirm(responses, table, [np.repeat([0, 1], 5)])
        estimates.append(np.column_stack([solution.loadings, fit.loadings]))
        errors.append(np.column_stack([solution.standard_errors, fit.standard_errors]))
    z = (np.array(estimates) - np.column_stack([loadings, loadings.sum(axis=1)])) / errors
    assert z.std(axis=(0, 1)) == pytest.approx(np.ones(3), abs=0.1)
    marked = [significant(e[:, :2], se[:, :2]) for e, se in zip(estimates, errors, strict=True)]
    assert np.mean([(own == (loadings > 0)).all() for own in marked]) > 0.9


def test_ratings_with_a_reversed_item_match_lavaan(data):
    """lavaan 0.7.2: `cfa(ordered = TRUE, std.lv = TRUE)` on the first 1,500 complete rows."""
    names = tuple(f"{trait}{n}" for trait in "AN" for n in range(1, 6))
    ratings = pl.read_csv(data / "bfi/responses.csv").select(names).drop_nulls()[:1500]
    responses = cat.Responses(names, as_answers(ratings.to_numpy()))
    table = polychorics(responses)
    (fit,) = confirmatory.confirm(responses, table, [np.repeat([0, 1], 5)])
    assert table.correlations[0, [1, 4, 5]] == pytest.approx(
        [-0.39796, -0.20895, 0.15839], abs=2e-5
    )
    assert fit.loadings[[0, 1, 5]] == pytest.approx([-0.43431, 0.67116, 0.86756], abs=2e-5)
    assert fit.standard_errors[[0, 1, 5]] == pytest.approx([0.02407, 0.01877, 0.01038], abs=2e-5)
    assert (fit.plain.chi_square, fit.adjusted.chi_square) == pytest.approx(
        (436.42, 494.15), abs=0.01
    )


def test_standard_errors_match_lavaan(data):
    """lavaan 0.7.2: `cfa(ordered = TRUE)`, and an oblimin `efa` block by ULSMV with the
    observed information."""
    form = cat.load_responses(data / "kolen-brennan/responses_X.csv")
    errors = one_factor(form.columns(form.items[:12])).standard_errors
    assert errors[:5] == pytest.approx([0.03884, 0.02965, 0.03539, 0.03161, 0.03162], abs=1e-4)
    ratings = pl.read_csv(data / "bfi/responses.csv", null_values="NA")
    agrees = ratings.select(f"{trait}{n}" for trait in "NE" for n in range(1, 6)).drop_nulls() > 3
    found = cat.dimensions(agrees.to_numpy().astype(int), split=False)
    solution, items = found.structures["all items"].exploratory[1], [0, 3, 6, 9]
    loadings = [[0.8833, 0.0483], [0.5799, 0.2877], [0.1838, 0.7080], [0.1330, 0.5860]]
    errors = [[0.0194, 0.0197], [0.0301, 0.0341], [0.0294, 0.0295], [0.0294, 0.0293]]
    assert abs(solution.loadings[items]) == pytest.approx(np.array(loadings), abs=1e-3)
    assert solution.standard_errors[items] == pytest.approx(np.array(errors), rel=0.07)


def test_chance_allows_for_how_few_saw_each_pair_in_a_large_sparse_sample():
    """Each pair has about 25 of the 20,000 people, and would have 5 of a sample of 4,000."""
    rng = np.random.default_rng(0)
    seen = rng.random((20_000, 30)) < 0.035
    responses = cat.Responses(
        tuple(map(str, range(30))), as_answers(rng.random(seen.shape) < 0.5, seen)
    )
    table = polychorics(responses)
    chance = exploratory.unrelated(responses, table, rng)
    assert chance[table.known].std() == pytest.approx(
        table.correlations[table.known].std(), rel=0.2
    )


def test_a_sample_of_the_products_stands_for_them_all_despite_frequencies(monkeypatch):
    responses = normal_ogive(np.kron([[0.7, 0], [0.5, 0.4]], np.ones((8, 1))), np.eye(2), 2000)
    responses = replace(responses, frequencies=np.random.default_rng(0).integers(1, 9, 2000) * 1.0)
    exact = one_factor(responses).adjusted.chi_square
    monkeypatch.setattr(confirmatory, "_ALL_AT_ONCE", 0)
    monkeypatch.setattr(confirmatory, "_MOST_COMPARED", 800)
    assert one_factor(responses).adjusted.chi_square == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_a_rotation_is_the_simplest_of_all_though_one_factor_dominates(seed):
    """Such loadings have several local minima. Here every two axes are tried, a degree apart."""

    def quartimin(pattern):
        return np.square(pattern.prod(axis=-1)).sum(axis=-1)

    rng = np.random.default_rng(seed)
    loadings = np.column_stack([rng.uniform(0.5, 0.95, 12), rng.normal(0, 0.2, 12)])
    angles = np.radians(np.transpose(np.triu_indices(180, 1)))
    axes = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    least = quartimin(loadings @ np.linalg.inv(axes).mT).min()
    assert quartimin(exploratory.oblimin(loadings)[0]) <= least
