"""Right-or-wrong items whose curves are averaged over the posterior of their parameters.

The average, E[P(θ | a, b, c)], is the probability of a right answer given all that is known. It is
flatter than the curve of the estimates, most of all far from where the item has been answered. It
has no formula, but a four-parameter logistic curve follows it closely (the expected response
function of Mislevy, Wingersky and Sheehan, 1994). So that curve is fitted once, and afterwards
tables, information and its bounds cost what they do for known parameters, and are exact for it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cat_engine.irt.models import uncertainty
from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.models.logistic import MAX_SLOPE, Parameters
from cat_engine.irt.scale_error import ScaleError
from cat_engine.types import Floats, Ints

PLACES = np.linspace(-3, 3, 13)  # where a curve is fitted, in SDs of its range
WEIGHTS = np.exp(-(PLACES**2) / 4)
_LOGIT_POINTS, _GUESSING_POINTS = 15, 3
_ROUNDS = 8
_BLOCK = 512  # items whose tables stay in a core's cache
_LOWEST, _HIGHEST = np.array([[1e-3, -np.inf, 0, 0], [np.inf, np.inf, 1, 1]])


class ByCurves(ItemModel):
    """Items that show the bank's estimates, while every function of θ is that of `curves`."""

    curves: ItemModel
    scale: Floats
    """(..., 3): the fields of each item's `ScaleError`."""

    @property
    def plain(self) -> ItemModel:
        return self.curves

    @property
    def scale_error(self) -> ScaleError:
        rows = self.scale.reshape(-1, 3)
        return ScaleError(*rows.mean(axis=0).tolist()) if len(rows) else ScaleError()

    @property
    def discrimination(self) -> Floats:
        return self.curves.discrimination

    def probabilities(self, theta: ArrayLike) -> Floats:
        return self.curves.probabilities(theta)

    def guess(self, uniform: Floats) -> Ints:
        return self.curves.guess(uniform)

    def information(self, theta: ArrayLike) -> Floats:
        return self.curves.information(theta)

    def information_bound(self, low: ArrayLike, high: ArrayLike) -> Floats:
        return self.curves.information_bound(low, high)

    def log_likelihoods(self, theta: ArrayLike) -> Floats:
        return self.curves.log_likelihoods(theta)

    def log_likelihood_slopes(self, theta: ArrayLike) -> Floats:
        return self.curves.log_likelihood_slopes(theta)

    def warm_term(self, theta: ArrayLike) -> Floats:
        return self.curves.warm_term(theta)

    def slope_bound(self, theta: ArrayLike, direction: int) -> Floats:
        return self.curves.slope_bound(theta, direction)

    def curvature_bound(self) -> Floats:
        return self.curves.curvature_bound()

    def _rescaled_scale(self, slope: float, intercept: float) -> Floats:
        scale = self.scale[..., [[0, 2], [2, 1]]]
        scale = uncertainty.rescaled(np.zeros((3, 3)), scale, slope, intercept)[1]
        return scale[..., [0, 1, 0], [0, 1, 1]]


@dataclass(frozen=True, eq=False)
class Averaged(ByCurves, Parameters):
    """`a`, `b`, `c` and `d` are the bank's estimates."""

    curves: Parameters
    scale: Floats

    @classmethod
    def over(cls, items: Parameters, fields: Floats) -> "Averaged":
        """`fields`, (items, 9), are those of each item's `Uncertainty`, or 0 for a known item."""
        own, table = uncertainty.matrices(fields)[0], np.array(list(items.columns().values()))
        uncertain = np.flatnonzero(own.any(axis=(1, 2)))
        for start in range(0, len(uncertain), _BLOCK):
            block = uncertain[start : start + _BLOCK]
            table[:, block] = _fitted(items[block], own[block])
        return cls(items.a, items.b, items.c, items.d, Parameters.of(*table), fields[:, 6:].copy())

    def __getitem__(self, index: Any) -> "Averaged":
        estimates = self.a[index], self.b[index], self.c[index], self.d[index]
        return Averaged(*estimates, self.curves[index], self.scale[index])

    @property
    def peak(self) -> Floats:
        return self.curves.peak

    def rescaled(self, slope: float, intercept: float) -> "Averaged":
        a, b, c, d = Parameters.rescaled(self, slope, intercept).columns().values()
        curves = self.curves.rescaled(slope, intercept)
        return Averaged(a, b, c, d, curves, self._rescaled_scale(slope, intercept))

    def probability(self, theta: ArrayLike) -> Floats:
        return self.curves.probability(theta)


def mean_probability(items: Parameters, covariance: Floats, theta: Floats) -> Floats:
    """E[P(θ)], (items, places), by Gauss-Hermite quadrature. `theta` has that shape too.

    At one θ, P depends only on the logit aθ - ab and on the guessing coordinate, which are
    jointly normal.
    """
    v = covariance[..., None]
    sd = np.sqrt(np.maximum((v[:, 0, 0] * theta + 2 * v[:, 0, 1]) * theta + v[:, 1, 1], 1e-20))
    # Guessing is `along` times the standardised logit, plus an independent `rest`.
    guessing_sd = np.sqrt(v[:, 2, 2])
    along = np.clip((v[:, 0, 2] * theta + v[:, 1, 2]) / sd, -guessing_sd, guessing_sd)
    rest = np.sqrt(np.maximum(v[:, 2, 2] - along * along, 0))
    column = items[:, None]
    logit, odds = column.a * (theta - column.b), column.c / (column.d - column.c)
    others = [(odds * _exp(rest * z), weight) for z, weight in _normal(_GUESSING_POINTS)]
    missed = np.zeros(theta.shape)
    for z, weight in _normal(_LOGIT_POINTS):
        factor = _exp(along * z)
        unguessed = sum(share / (1 + other * factor) for other, share in others)
        missed += weight * unguessed / (1 + _exp(logit + sd * z))
    return np.asarray(column.d * (1 - missed))


def _fitted(items: Parameters, covariance: Floats) -> Floats:
    """The a, b, c and d, (4, items), of the curves with the least Kullback-Leibler divergence from
    the averages. The search is Levenberg and Marquardt's, for all the items at once."""
    centre, spread = where_it_matters(items.b, items.a, covariance)
    target = mean_probability(items, covariance, centre[:, None] + spread[:, None] * PLACES)
    # A row is a slope and an intercept along `PLACES`, c and d. The start is MacKay's (1992)
    # approximation to the mean of a logistic function.
    variance = (covariance[:, 0, 0] * centre + 2 * covariance[:, 0, 1]) * centre
    flatter = items.a / np.sqrt(1 + np.pi / 8 * np.maximum(variance + covariance[:, 1, 1], 0))
    rows = np.column_stack([flatter * spread, flatter * (centre - items.b), items.c, items.d])
    damping = np.full(len(rows), 1e-4)
    loss = _loss(rows, target)
    for _ in range(_ROUNDS):
        trial = np.clip(rows + _step(rows, target, damping), _LOWEST, _HIGHEST)
        new = _loss(trial, target)
        better = (new < loss) & (trial[:, 2] < trial[:, 3]) & (trial[:, 0] <= MAX_SLOPE * spread)
        rows[better], loss[better] = trial[better], new[better]
        damping = np.where(better, damping / 10, np.maximum(damping * 10, 1e-2))
    slope, intercept, c, d = rows.T
    return np.array([slope / spread, centre - intercept / slope * spread, c, d])


def where_it_matters(b: Floats, a: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """The mean and SD of the θ at which a curve matters: where it rises, and where its logit is
    best known, which is among the people who answered it. Both move with any change of scale."""
    var_slope, both, var_intercept = covariance[:, 0, 0], covariance[:, 0, 1], covariance[:, 1, 1]
    sloped = np.where(var_slope > 0, var_slope, 1)
    best_known = -both / sloped
    least = np.maximum(var_intercept + both * best_known, 0)
    rising = (a / 2.5) ** 2
    answered = var_slope / (2 * least + var_slope / (25 * rising) + 1e-300)
    precision = rising + answered
    return (rising * b + answered * best_known) / precision, precision**-0.5


def _curve(rows: Floats) -> tuple[Floats, Floats]:
    """The logistic part of each curve, and the whole, (items, places)."""
    slope, intercept, c, d = rows.T[:, :, None]
    solved = 1 / (1 + _exp(-slope * PLACES - intercept))
    return solved, np.clip(c + (d - c) * solved, 1e-9, 1 - 1e-9)


def _loss(rows: Floats, target: Floats) -> Floats:
    p = _curve(rows)[1]
    return np.asarray(-(WEIGHTS * (target * np.log(p) + (1 - target) * np.log1p(-p))).sum(axis=1))


def _step(rows: Floats, target: Floats, damping: Floats) -> Floats:
    """Of damped Fisher scoring. A value that presses against its bound stays there."""
    solved, p = _curve(rows)
    rise = (rows[:, 3:] - rows[:, 2:3]) * solved * (1 - solved)
    slopes = np.stack([rise * PLACES, rise, 1 - solved, solved], axis=1)
    weighted = slopes * (WEIGHTS / (p * (1 - p)))[:, None]
    gradient = np.matvec(weighted, target - p)
    free = np.where(gradient < 0, rows > _LOWEST, rows < _HIGHEST)
    information = weighted @ slopes.mT * (free[:, :, None] & free[:, None, :])
    diagonal = np.arange(4)
    information[:, diagonal, diagonal] *= 1 + damping[:, None]
    information[:, diagonal, diagonal] += 1e-9
    return np.asarray(np.linalg.solve(information, (gradient * free)[..., None])[..., 0])


def _normal(points: int) -> list[tuple[float, float]]:
    z, weights = np.polynomial.hermite_e.hermegauss(points)
    return list(zip(z.tolist(), (weights / weights.sum()).tolist(), strict=True))


def _exp(x: Floats) -> Floats:
    return np.exp(np.clip(x, -100, 100))
