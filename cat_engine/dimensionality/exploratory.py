"""The scree with parallel analysis, and exploratory factors by least squares."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from cat_engine.bank import Responses
from cat_engine.dimensionality.polychoric import Polychorics, polychorics
from cat_engine.irt.estimators import as_answers
from cat_engine.types import Floats

USUAL_FACTORS, MOST_FACTORS = 3, 10
_MOST_LOADINGS = 1500  # of a solution with more than the usual factors
_STARTS, _ROUGH_STEPS = 32, 20  # of a rotation
REPLICATIONS = 20
_SIMULATED, _SIMULATED_PAIR = 4000, 200  # people enough for a chance sample, and for a pair in it


@dataclass(frozen=True, eq=False)
class Solution:
    loadings: Floats
    """(items, factors): the pattern after an oblimin rotation, the strongest factor first."""
    correlations: Floats
    """(factors, factors)."""
    rmsr: float
    """The root mean square of the residual correlations."""
    standard_errors: Floats
    """(items, factors): the loadings'. NaN if not worked out, or not determined."""


@dataclass(frozen=True, eq=False)
class Scree:
    eigenvalues: Floats
    """(items,), falling."""
    chance: Floats
    """(items,): the 95th percentile of each eigenvalue among unrelated items."""
    factors: int
    """How many leading eigenvalues exceed chance."""


def unrelated(responses: Responses, table: Polychorics, rng: np.random.Generator) -> Floats:
    """Correlations, (items, items), among independent items with the margins in this table, given
    to people with the same blanks and weights."""
    # In a sparse design, too small a part of the people would leave most pairs without anyone.
    share = _SIMULATED_PAIR / np.quantile(table.people[table.known], 0.1)
    size = int(min(responses.sample_size, max(_SIMULATED, share * responses.sample_size)))
    if responses.frequencies is None:
        rows = rng.permutation(len(responses))[:size]
    else:
        rows = rng.choice(len(responses), size, p=responses.frequencies / responses.sample_size)
    sample = replace(responses.people(rows), frequencies=None)
    seen = sample.dense() != 0
    scores = (rng.random(seen.shape, np.float32) < table.margins[:, None]).sum(0, np.int8)
    drawn = replace(sample, answers=as_answers(scores, seen))
    # Chance correlations shrink with the root of the sample's size.
    shrunk = np.nan_to_num(polychorics(drawn, rough=True).correlations)
    shrunk *= np.sqrt(size / responses.sample_size)
    np.fill_diagonal(shrunk, 1)
    return np.asarray(shrunk)


def scree(pairs: Polychorics, one_factor: Solution, by_chance: Floats) -> Scree:
    """`by_chance` is (replications, items, items). An unknown pair takes its one-factor value."""
    implied = one_factor.loadings @ one_factor.loadings.T
    unknown = np.isnan(pairs.correlations)
    eigenvalues = np.linalg.eigvalsh(np.where(unknown, implied, pairs.correlations))[::-1]
    chance = np.quantile(np.linalg.eigvalsh(by_chance * ~unknown), 0.95, axis=0)[::-1]
    return Scree(eigenvalues, chance.astype(float), int(np.cumprod(eigenvalues > chance).sum()))


def solutions(pairs: Polychorics) -> tuple[Solution, ...]:
    """One to three factors, as far as the known correlations identify them."""
    counts = (n for n in range(2, USUAL_FACTORS + 1) if _identified(pairs, n))
    return tuple(solution(pairs, n) for n in (1, *counts))


def beyond_three(pairs: Polychorics, factors: int) -> tuple[Solution, ...]:
    """The solution with this many factors, if it is not among the usual ones and can be had."""
    small = factors <= MOST_FACTORS and factors * len(pairs.mass) <= _MOST_LOADINGS
    wanted = factors > USUAL_FACTORS and small and _identified(pairs, factors)
    return (solution(pairs, factors),) if wanted else ()


def _identified(pairs: Polychorics, factors: int) -> bool:
    items, known = len(pairs.mass), pairs.known.sum() // 2
    return bool(factors < items and factors * items - factors * (factors - 1) // 2 <= known)


def solution(pairs: Polychorics, factors: int) -> Solution:
    loadings = _extract(pairs, factors)
    residuals = (pairs.correlations - loadings @ loadings.T)[pairs.known]
    pattern, correlations = oblimin(loadings)
    order = np.argsort(-(pattern**2).sum(axis=0))
    signs = np.where(pattern.sum(axis=0) < 0, -1, 1)
    return Solution(
        (pattern * signs)[:, order],
        (correlations * np.outer(signs, signs))[np.ix_(order, order)],
        float(np.sqrt(np.mean(residuals**2))),
        np.full(pattern.shape, np.nan),
    )


def _extract(pairs: Polychorics, factors: int) -> Floats:
    """Minimum residuals, each pair weighted by its people. Returns (items, factors)."""
    known = pairs.known
    observed, weights = np.nan_to_num(pairs.correlations), pairs.people * known
    weights /= weights.max()

    # The search is much quicker with each factor measured in units of its own strength.
    values, vectors = np.linalg.eigh(np.where(known, observed, observed[known].mean()))
    sizes = np.sqrt(np.maximum(values[-factors:], 0.01))

    def misfit(flat: Floats) -> tuple[float, Floats]:
        loadings = flat.reshape(-1, factors) / sizes
        residuals = loadings @ loadings.T - observed
        weighted = residuals * weights
        # The diagonal counts only where an item would have more than all its variance explained.
        np.fill_diagonal(weighted, 100 * np.maximum(residuals.diagonal(), 0))
        return float(np.vdot(weighted, residuals)), (weighted @ loadings * (4 / sizes)).ravel()

    start = vectors[:, -factors:] * sizes**2
    found = minimize(misfit, start.ravel(), jac=True, method="L-BFGS-B", tol=1e-12)
    loadings = found.x.reshape(-1, factors) / sizes
    return np.asarray(loadings @ np.linalg.svd(loadings, full_matrices=False)[2].T)


def oblimin(loadings: Floats) -> tuple[Floats, Floats]:
    """The direct quartimin pattern and the factors' correlations."""
    if (factors := loadings.shape[1]) == 1:
        return loadings, np.eye(1)

    def complexity(flat: Floats) -> tuple[float, Floats]:
        value, slope = _quartimin(loadings, flat.reshape(factors, factors))
        return float(value), slope.ravel()

    options: Any = {"gtol": 1e-6, "ftol": 0}
    start = _promising_axes(loadings).ravel()
    found = minimize(complexity, start, jac=True, method="L-BFGS-B", options=options)
    axes = found.x.reshape(factors, factors)
    axes = axes / np.linalg.norm(axes, axis=0)
    return loadings @ np.linalg.inv(axes).T, axes.T @ axes


def _promising_axes(loadings: Floats) -> Floats:
    """Quartimin has local minima, and how simple a start is says little about where it leads. So
    many random axes go downhill side by side, each halving its stride when a step fails."""
    shape = _STARTS, loadings.shape[1], loadings.shape[1]
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal(shape))[0]
    (values, slopes), strides = _quartimin(loadings, axes), np.full(_STARTS, 0.3)
    for _ in range(_ROUGH_STEPS):
        sizes = strides / np.maximum(np.linalg.norm(slopes, axis=(1, 2)), 1e-12)
        tried = axes - sizes[:, None, None] * slopes
        new_values, new_slopes = _quartimin(loadings, tried)
        lower = new_values < values
        axes[lower], values[lower] = tried[lower], new_values[lower]
        slopes[lower] = new_slopes[lower]
        strides[~lower] /= 2
    return np.asarray(axes[values.argmin()])


def _quartimin(loadings: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """The criterion and Jennrich's gradient, for axes that are the columns of (…, factors,
    factors), of any length."""
    lengths = np.linalg.norm(axes, axis=-2, keepdims=True)
    inverse = np.linalg.inv(axes := axes / lengths)
    pattern = inverse @ loadings.T
    squares = pattern**2
    moments = pattern * (squares.sum(axis=-2, keepdims=True) - squares) @ pattern.mT
    slope = -inverse.mT @ moments
    slope -= axes * (axes * slope).sum(axis=-2, keepdims=True)
    return np.linalg.trace(moments) / 4, slope / lengths
