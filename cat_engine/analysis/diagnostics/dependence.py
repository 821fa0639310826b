"""Local dependence: pairs of items whose answers agree more than θ explains (Yen's Q3)."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from cat_engine.analysis.calibration.fitting import Solution
from cat_engine.analysis.diagnostics.answers import answer_blocks, effective_mass, ratio
from cat_engine.arrays import Floats, Ints

_MOST_PAIRS = 2e7  # of answers in sparse data; past it, an even sample of the people is used
_MOST_CELLS = 4e6  # in dense data, likewise
_LEAST_PEOPLE = 50


class Pairs(NamedTuple):
    """Arrays with a value per pair of items that enough people answered."""

    first: Ints
    second: Ints
    q3: Floats
    """The residuals' correlation, less the mean of all pairs."""
    p: Floats


def local_dependence(solution: Solution, theta: Floats) -> Pairs:
    residual, shown, mass = _residuals(solution, theta)

    def summed(left: Any, right: Any) -> Any:
        return (left * mass[:, None]).T @ right

    counts = summed(shown, shown)
    first, second = (counts >= _LEAST_PEOPLE).nonzero()
    first, second = first[first < second], second[first < second]
    if not len(first):
        return Pairs(first, second, np.empty(0), np.empty(0))
    n, sums, squares = counts[first, second], summed(residual, shown), summed(residual**2, shown)
    means = [sums[i, j] / n for i, j in ((first, second), (second, first))]
    variances = (squares[first, second] / n - means[0] ** 2) * (
        squares[second, first] / n - means[1] ** 2
    )
    covariance = summed(residual, residual)[first, second] / n - means[0] * means[1]
    q3 = np.nan_to_num(ratio(covariance, np.sqrt(variances.clip(0))))
    q3 -= np.average(q3, weights=n)
    # Residuals of very easy items are mostly near zero, so their products have long tails.
    products = summed(residual**2, residual**2)[first, second] / n
    spread = np.sqrt(np.fmax(ratio(products, variances), 1))
    return Pairs(first, second, q3, ndtr(-q3 * np.sqrt(n) / spread))


def _residuals(solution: Solution, theta: Floats) -> tuple[Any, Any, Floats]:
    """Answers less their chances, and 1 for each answer, (people, items); the people's mass."""
    sample, items = solution.likelihood.sample, solution.parameters
    work = (sample.lengths**2.0).sum() / _MOST_PAIRS
    stride = int(work if sample.sparse else len(theta) * sample.items / _MOST_CELLS) + 1
    responses, theta = sample.responses.people(slice(None, None, stride)), theta[::stride]
    mass = effective_mass(sample.responses)[::stride]
    if not sample.sparse:
        signs = responses.dense()
        shown = (signs != 0).astype(float)
        return ((signs > 0) - items.probability(theta[:, None])) * shown, shown, mass
    from scipy.sparse import csr_array

    parts = [
        (a.right - items[a.item].probability(a.of(theta)), a.person + a.rows.start, a.item)
        for a in answer_blocks(responses)
    ]
    values, person, item = map(np.concatenate, zip(*parts, strict=True))
    residual, marks = (
        csr_array((cells, (person, item)), responses.signs.shape)
        for cells in (values, np.ones_like(values))
    )
    return residual, marks, mass
