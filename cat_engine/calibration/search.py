"""The search for the maximum: a few steps of EM, which is reliable far from it, and then
limited-memory BFGS, which is quick near it.

No step lowers the objective by more than rounding. The search has converged only when the gradient
says that the maximum is within a small fraction of a standard error, on a grid that fits it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from cat_engine.calibration.covariance import newton_covariances
from cat_engine.calibration.likelihood import Likelihood, Point, shortened
from cat_engine.types import Floats

MAX_ITERATIONS = 500
TOLERANCE = 1e-5
"""Of gradient × step: about the squared distance to the maximum, in standard errors."""

_MANY_VALUES = 200  # with more, the distance is spread thinly, and up to ten times it is allowed
_EM_STEPS = 2
_MEMORY = 20
_LONGEST_STEP = 4.0
_PATIENCE = 4  # steps of the whole search between searches of the slow items alone
_SLOW_ITEM_STEPS = 30
# With this many answers to an item, sparse E-steps cost so much that Newton's steps pay. They begin
# when the average value is this near, in squared standard errors.
_COSTLY_FROM, _NEWTON_WITHIN = 1000, 0.1
_NOISY_STEPS = 3  # within the reach of rounding, after which the search takes double precision


class Optimum(NamedTuple):
    point: Point
    iterations: int
    converged: bool


def maximise(
    likelihood: Likelihood,
    start: Floats,
    interrupt: Callable[[Point, float], bool],
    tolerance: float | None = None,
    near: bool = False,
) -> Optimum:
    """`interrupt` sees each point with its gradient × step, and may end the search there. From a
    start that is `near` the maximum, no steps of EM are needed."""
    point = likelihood.at(start, likelihood.nodes_for(start))
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    iteration = last_slow_fit = noisy = 0
    tolerance = tolerance or TOLERANCE * np.clip(likelihood.free.sum() / _MANY_VALUES, 1, 10)
    sample = likelihood.sample
    costly = sample.sparse and sample.lengths.sum() >= _COSTLY_FROM * sample.items
    for iteration in range(1, MAX_ITERATIONS + 1):
        if costly and _remaining_by_em(point).sum() < _NEWTON_WITHIN * likelihood.free.sum():
            point = point._replace(row_covariances=newton_covariances(likelihood, point))
        step = _direction(point, history)
        remaining = float(np.vdot(point.gradient, step))
        if max(remaining, _remaining_by_em(point).sum()) < tolerance:
            return Optimum(point, iteration, True)
        if interrupt(point, remaining):
            break
        # Single precision cannot always take a very large sample all the way.
        noisy += remaining < sample.rounding(point.log_likelihood)[1]
        if noisy == _NOISY_STEPS:
            likelihood = replace(likelihood, exact=True)
        if iteration > last_slow_fit + _PATIENCE and (ahead := _fit_slow_items(likelihood, point)):
            point, last_slow_fit = ahead, iteration
            history.clear()
            continue
        by_em = iteration <= _EM_STEPS and not near
        better = _line_search(likelihood, point, likelihood.em_step(point) if by_em else step)
        if better is None:
            if not (history or by_em):
                break
            history.clear()
            continue
        moved, gradient_change = better.rows - point.rows, point.gradient - better.gradient
        if not by_em and np.vdot(moved, gradient_change) > 0:
            history.append((moved, gradient_change))
        nodes = likelihood.nodes_for(better.rows, better.nodes)
        point = better if nodes is better.nodes else likelihood.at(better.rows, nodes)
    return Optimum(point, iteration, False)


def _fit_slow_items(likelihood: Likelihood, point: Point) -> Point | None:
    """A better point from a search of the slowest items alone, or None.

    In a large bank a few flat items converge long after the rest. If they account for most of the
    distance left, they are fitted on only the people who saw them, who are at most about a tenth.
    """
    sample = likelihood.sample
    most = int(sample.items / (10 * sample.lengths.mean()))
    separate = sample.sparse and not likelihood.shared_slope.any()
    if not (separate and 0 < most < likelihood.free.any(axis=1).sum()):
        return None
    remaining = _remaining_by_em(point)
    slow = np.argsort(remaining[: sample.items])[-most:]
    if remaining[slow].sum() < remaining.sum() / 2:
        return None
    free = np.zeros_like(likelihood.free)
    free[slow] = likelihood.free[slow]
    alone, steps = replace(likelihood, sample=sample.who_saw(slow), free=free), count(1)
    enough = max(np.delete(remaining, slow).sum() / 100, TOLERANCE)
    found = maximise(
        alone, point.rows, lambda *_: next(steps) > _SLOW_ITEM_STEPS, enough, near=True
    )
    rows = found.point.rows
    ahead = likelihood.at(rows, likelihood.nodes_for(rows, point.nodes))
    lost = point.value - ahead.value > sample.rounding(point.log_likelihood)[0]
    return None if lost else ahead


def _remaining_by_em(point: Point) -> Floats:
    """For each row."""
    return np.asarray((point.gradient * point.covariance_times(point.gradient)).sum(axis=1))


def _direction(point: Point, history: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion (Nocedal, 1980)."""
    vector, shares = point.gradient.copy(), []
    for moved, gradient_change in reversed(history):
        shares.append(np.vdot(moved, vector) / np.vdot(moved, gradient_change))
        vector -= shares[-1] * gradient_change
    step = point.covariance_times(vector)
    for (moved, gradient_change), share in zip(history, reversed(shares), strict=True):
        step += (share - np.vdot(gradient_change, step) / np.vdot(moved, gradient_change)) * moved
    return step


def _line_search(likelihood: Likelihood, point: Point, step: Floats) -> Point | None:
    """Backtrack until a step gains enough (Armijo's rule). None if no step does."""
    for _ in range(12):
        # Each row is shortened by itself, so that one item's long step does not slow the rest.
        # With a common slope the rows must be shortened alike, or their slopes would part.
        taken = shortened(step, _LONGEST_STEP, None if likelihood.shared_slope.any() else 1)
        promised = np.vdot(point.gradient, taken)
        if promised > 0:
            trial = likelihood.at(point.rows + taken, point.nodes)
            gain = trial.value - point.value
            if abs(gain) < likelihood.sample.rounding(point.log_likelihood)[0]:
                # The gradients at both ends tell what rounding hides (Hager and Zhang, 2005).
                gain = (promised + np.vdot(trial.gradient, taken)) / 2
            if gain >= 1e-4 * promised:
                return trial
        step = (taken if promised > 0 else step) / 3
    return None
