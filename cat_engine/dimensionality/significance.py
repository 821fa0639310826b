"""Standard errors of exploratory loadings, and which loadings are significant.

The loadings and the factors' correlations solve two sets of equations: the residuals' gradient is
0, and so is the rotation's. Differentiating both shows how each correlation moves the loadings, and
so how each person does. The variance is the sum of those moves' squares, which is the infinitesimal
jackknife (Jennrich, 2008).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csc_array, csr_array
from scipy.special import ndtri

from cat_engine.bank import Responses
from cat_engine.dimensionality.exploratory import Solution
from cat_engine.dimensionality.polychoric import Pairs, Polychorics
from cat_engine.types import Bools, Floats

LEVEL = 0.05


def significant(loadings: Floats, standard_errors: Floats) -> Bools:
    """Which differ from 0, at 5% over all the loadings of one solution (Bonferroni)."""
    return np.asarray(np.abs(loadings) > -ndtri(LEVEL / 2 / loadings.size) * standard_errors)


def with_standard_errors(
    solutions: Sequence[Solution], responses: Responses, table: Polychorics
) -> tuple[Solution, ...]:
    """`solutions` are of this `table`, which is of these `responses`."""
    pairs = Pairs(responses, table)
    systems = [_sensitivity(solution, pairs, table) for solution in solutions]
    variances = [np.zeros(solution.loadings.size) for solution in solutions]
    for block in pairs.deviations():
        for variance, (inverse, gradient) in zip(variances, systems, strict=True):
            variance += np.square(inverse @ (gradient @ block)).sum(axis=1)
    return tuple(
        replace(solution, standard_errors=np.sqrt(variance).reshape(solution.loadings.shape))
        for solution, variance in zip(solutions, variances, strict=True)
    )


def _sensitivity(
    solution: Solution, pairs: Pairs, table: Polychorics
) -> tuple[Floats, "csr_array[np.float32, tuple[int, int]]"]:
    """How the gradient moves the loadings, (loadings, parameters), and how a standard error of each
    correlation moves the gradient, (parameters, pairs). The factors' correlations come last."""
    pattern, phi, size = solution.loadings, solution.correlations, solution.loadings.size
    weights = table.people * table.known / table.people.max()
    own = weights[pairs.first, pairs.second]
    jacobian = _jacobian(solution, pairs)
    hessian = ((jacobian * own) @ jacobian.T).toarray()
    residuals = np.nan_to_num(pattern @ phi @ pattern.T - table.correlations)
    hessian[:size, :size] += np.kron(weights * residuals, phi)
    rotation = _rotation_slopes(solution)
    bordered = np.block([[hessian, rotation.T], [rotation, np.zeros((len(rotation),) * 2)]])
    try:
        inverse = np.linalg.inv(bordered)[:size, : len(hessian)]
    except np.linalg.LinAlgError:
        inverse = np.full((size, len(hessian)), np.nan)
    return inverse, csr_array(jacobian * (own * pairs.errors), dtype=np.float32)


def _jacobian(solution: Solution, pairs: Pairs) -> "csc_array[np.float64]":
    """Of the implied correlations λᵢ Φ λⱼ, (parameters, pairs)."""
    pattern, first, second = solution.loadings, pairs.first, pairs.second
    factors, structure = pattern.shape[1], pattern @ solution.correlations
    one, other = np.triu_indices(factors, 1)
    products = pattern[first, :, None] * pattern[second, None, :]
    slopes = np.hstack(
        [structure[second], structure[first], (products + products.mT)[:, one, other]]
    )
    place = np.arange(pattern.size).reshape(pattern.shape)
    last = np.tile(pattern.size + np.arange(len(one)), (len(first), 1))
    rows = np.hstack([place[first], place[second], last])
    entries = slopes.ravel(), rows.ravel(), slopes.shape[1] * np.arange(len(first) + 1)
    return csc_array(entries, shape=(pattern.size + len(one), len(first)))


def _rotation_slopes(solution: Solution, step: float = 1e-6) -> Floats:
    """At a quartimin rotation, Λᵀ G Φ⁻¹ is diagonal, where G is the criterion's gradient. These are
    the slopes of its other entries, (entries, parameters)."""
    shape, size = solution.loadings.shape, solution.loadings.size
    upper, off = np.triu_indices(shape[1], 1), ~np.eye(shape[1], dtype=bool)

    x = np.append(solution.loadings, solution.correlations[upper])
    moved = x + step * np.eye(len(x) + 1, len(x), -1)  # The first is not moved.
    pattern, phi = (
        moved[:, :size].reshape(-1, *shape),
        np.tile(np.eye(shape[1]), (len(moved), 1, 1)),
    )
    phi[:, *upper] = phi[:, *upper[::-1]] = moved[:, size:]
    others = (pattern**2).sum(axis=2, keepdims=True) - pattern**2
    entries = (pattern.mT @ (pattern * others) @ np.linalg.pinv(phi))[:, off]
    return np.asarray((entries[1:] - entries[0]).T / step)
