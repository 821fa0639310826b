"""Standard errors of exploratory loadings, and which loadings are significant.

The loadings and the factors' correlations solve two sets of equations: the residuals' gradient is
0, and so is the rotation's. Differentiating both shows how each correlation moves the loadings, and
so how each person does. The variance is the sum of those moves' squares, which is the infinitesimal
jackknife (Jennrich, 2008).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from cat_engine.bank import Responses
from cat_engine.dimensionality.exploratory import Solution
from cat_engine.dimensionality.polychoric import Polychorics
from cat_engine.dimensionality.sensitivity import FactorModel, Sampling, Singles
from cat_engine.types import Bools, Floats

LEVEL = 0.05


def significant(loadings: Floats, standard_errors: Floats) -> Bools:
    """Which differ from 0, at 5% over all the loadings of one solution (Bonferroni)."""
    return np.asarray(np.abs(loadings) > -ndtri(LEVEL / 2 / loadings.size) * standard_errors)


def with_standard_errors(
    solutions: Sequence[Solution], responses: Responses, table: Polychorics
) -> tuple[Solution, ...]:
    """`solutions` are of this `table`, which is of these `responses`."""
    sampling, weights = Sampling(responses, table), table.people * table.known / table.people.max()
    systems, variances = [], [np.zeros(solution.loadings.size) for solution in solutions]
    for solution in solutions:
        free = np.nonzero(np.ones(solution.loadings.shape))
        model = FactorModel(solution.loadings, solution.correlations, (free[0], free[1]), weights)
        systems.append((_inverse(model, table.correlations), model.moved_by(sampling)))
    for got, roots in sampling.blocks():
        for variance, (inverse, gradient) in zip(variances, systems, strict=True):
            variance += np.square(inverse @ gradient(got)) @ roots**2
    return tuple(
        replace(solution, standard_errors=np.sqrt(variance).reshape(solution.loadings.shape))
        for solution, variance in zip(solutions, variances, strict=True)
    )


def _inverse(model: FactorModel, observed: Floats) -> Singles:
    """How the gradient moves the loadings, (loadings, parameters)."""
    hessian, size, rotation = model.information(), model.pattern.size, _rotation_slopes(model)
    residuals = np.nan_to_num(model.implied - observed)
    hessian[:size, :size] += np.kron(model.weights * residuals, model.correlations)
    bordered = np.block([[hessian, rotation.T], [rotation, np.zeros((len(rotation),) * 2)]])
    try:
        return np.linalg.inv(bordered)[:size, : len(hessian)].astype(np.float32)
    except np.linalg.LinAlgError:
        return np.full((size, len(hessian)), np.nan, np.float32)


def _rotation_slopes(model: FactorModel) -> Floats:
    """At a quartimin rotation, Λᵀ G Φ⁻¹ is diagonal, where G is the criterion's gradient. These are
    the slopes of its other entries, (entries, parameters)."""
    pattern, factors = model.pattern, len(model.correlations)
    inverse, identity = np.linalg.pinv(model.correlations), np.eye(factors)
    others = (pattern**2).sum(axis=1, keepdims=True) - pattern**2
    gradient = pattern * others
    # Each is (parameters…, factors, factors). `bent` is how λᵢf moves the row i of G.
    bent = 2 * pattern[:, :, None] * pattern[:, None] * (1 - identity) + others[:, None] * identity
    by_loading = identity[:, :, None] * gradient[:, None, None]
    by_loading += pattern[:, None, :, None] * bent[:, :, None]
    one, other = np.triu_indices(factors, 1)
    units = identity[one, :, None] * identity[other, None]
    by_correlation = -pattern.T @ gradient @ inverse @ (units + units.mT)
    slopes = np.vstack([by_loading.reshape(-1, factors, factors), by_correlation]) @ inverse
    return np.asarray(slopes[:, identity == 0].T)
