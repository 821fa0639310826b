"""Items with steps, whose curves are averaged over the posterior of their parameters.

As in `averaged`, an item of the same model is fitted to the average once, and then stands in for
it. The fit matches, over the range where the item matters, the mean of each P(score ≥ k) and the
trend of the expected score. For partial credit, that is the least Kullback-Leibler divergence.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_engine.irt.models.averaged import PLACES, WEIGHTS, ByCurves, where_it_matters
from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.models.ordinal import Graded, Ordinal
from cat_engine.types import Floats, Ints

_PAIRS = 128  # of opposite points that stand for a posterior
_MOST_ROUNDS = 100
_BLOCK = 16  # items whose tables stay in a core's cache


@dataclass(frozen=True, eq=False)
class AveragedSteps(ByCurves):
    estimates: Ordinal
    curves: Ordinal
    scale: Floats

    @classmethod
    def over(cls, items: Ordinal, own: Sequence[Floats | None], scale: Floats) -> "AveragedSteps":
        """`own` is each item's `StepUncertainty.own`, or None for a known item."""
        a, steps = items.a.copy(), items.steps.copy()
        sizes = np.array([len(each) - 1 if each is not None and each.any() else 0 for each in own])
        for size in set(sizes.tolist()) - {0}:
            alike = np.flatnonzero(sizes == size)
            group = type(items)(a[alike], steps[:size, alike])
            covariance = np.array([own[j] for j in alike.tolist()])
            a[alike], steps[:size, alike] = _fitted(group, covariance)
        return cls(items, type(items)(a, steps), scale)

    def __getitem__(self, index: Any) -> "AveragedSteps":
        return AveragedSteps(self.estimates[index], self.curves[index], self.scale[index])

    @property
    def models(self) -> NDArray[np.str_]:
        return self.estimates.models

    @property
    def max_score(self) -> Ints:
        return self.estimates.max_score

    @property
    def difficulty(self) -> Floats:
        return self.estimates.difficulty

    def columns(self) -> dict[str, Floats]:
        return self.estimates.columns()

    def rescaled(self, slope: float, intercept: float) -> "AveragedSteps":
        estimates, curves = (x.rescaled(slope, intercept) for x in (self.estimates, self.curves))
        return AveragedSteps(estimates, curves, self._rescaled_scale(slope, intercept))

    def perturbed(self, log_slope: Floats, difficulty: Floats, guessing: Floats) -> ItemModel:
        return self.estimates.perturbed(log_slope, difficulty, guessing)


def _fitted(items: Ordinal, covariance: Floats) -> tuple[Floats, Floats]:
    """The slopes and steps of the curves, for items that have the same number of steps."""
    model, size = type(items), len(items.steps)
    of_mean = np.zeros((2, size + 1))  # to the slope and the mean intercept
    of_mean[0, 0], of_mean[1, 1:] = 1, 1 / size
    slope = 1 / np.hypot(1 / items.a, items.steps.std(axis=0) / 2.5)
    centre, spread = where_it_matters(items.difficulty, slope, of_mean @ covariance @ of_mean.T)
    # A row is a slope and intercepts along `PLACES`, and so is the same on any scale of θ.
    along = np.tile(np.eye(size + 1), (len(items), 1, 1))
    along[:, 0, 0], along[:, 1:, 0] = spread, centre[:, None]
    rows = np.matvec(along, np.column_stack([items.a, *(-items.a * items.steps)]))
    covariance = along @ covariance @ along.mT
    blocks = (slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK))
    target = np.concatenate([_mean_reached(model, rows[b], covariance[b]) for b in blocks])
    # Newton's method is safer from a curve that is flatter than the answer.
    rows /= np.sqrt(1 + covariance.diagonal(0, 1, 2).max(axis=1, keepdims=True))
    moving = np.arange(len(rows))
    for _ in range(_MOST_ROUNDS):
        rows[moving] += (step := _step(model, rows[moving], target[moving]))
        if not len(moving := moving[abs(step).max(axis=1) > 1e-6]):
            break
    slope = np.maximum(rows[:, 0], 1e-3)
    return slope / spread, centre - rows[:, 1:].T / slope * spread


def _mean_reached(model: type[Ordinal], rows: Floats, covariance: Floats) -> Floats:
    """The posterior mean of `_reached`."""
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(values.clip(0))[:, None] @ vectors.mT
    drawn = rows[:, None] + _normal_points(rows.shape[1]) @ root
    if model is Graded:  # The normal is only an approximation: true thresholds are in order.
        drawn[..., 1:] = -np.sort(-drawn[..., 1:])
    return np.asarray(_reached(model, drawn).mean(axis=1))


def _reached(model: type[Ordinal], rows: Floats) -> Floats:
    """P(score ≥ k) from k = 1, (..., steps, places), for rows (..., 1 + steps)."""
    slope, *intercepts = np.moveaxis(rows, -1, 0)[..., None]
    slope = np.where(abs(slope) < 1e-9, 1e-9, slope)
    return np.moveaxis(model(slope, -np.array(intercepts) / slope).reached(PLACES), 0, -2)


def _step(model: type[Ordinal], rows: Floats, target: Floats) -> Floats:
    """Of Newton's method, damped by its decrement (Nesterov, 2004)."""
    reached, k = _reached(model, rows), np.arange(rows.shape[1] - 1)
    # How P(score ≥ k) changes with each intercept, (items, k, intercepts, places).
    change = reached[:, np.maximum.outer(k, k)] * (1 - reached[:, np.minimum.outer(k, k)])
    if model is Graded:
        change *= np.eye(len(k))[..., None]
    # How each logit changes with a row, (places, steps, 1 + steps).
    design = np.tile(np.eye(len(k), len(k) + 1, 1), (len(PLACES), 1, 1))
    design[..., 0] = PLACES[:, None]
    gradient = np.tensordot((target - reached) * WEIGHTS, design, ([2, 1], [0, 1]))
    hessian = (design.mT @ np.moveaxis(change * WEIGHTS, -1, 1) @ design).sum(axis=1)
    step = np.linalg.solve(hessian + 1e-9 * np.eye(len(k) + 1), gradient[..., None])[..., 0]
    return np.asarray(step / (1 + np.sqrt(abs(np.vecdot(step, gradient))))[:, None])


@cache
def _normal_points(dimensions: int) -> Floats:
    """Evenly spread points with the mean and covariance of a standard normal: Roberts's sequence,
    whose strides are powers of the root of x = (1 + x)^(1 / (dimensions + 1)), and its mirror."""
    root = 2.0
    for _ in range(40):
        root = (1 + root) ** (1 / (dimensions + 1))
    uniform = (0.5 + np.outer(np.arange(1, _PAIRS + 1), root ** -np.arange(1, dimensions + 1))) % 1
    half = np.vectorize(NormalDist().inv_cdf)(uniform)
    half = np.linalg.solve(np.linalg.cholesky(half.T @ half / _PAIRS), half.T).T
    return np.concatenate([half, -half])
