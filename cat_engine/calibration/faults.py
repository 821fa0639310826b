"""Estimates that no item can have: runaway ones, and curves that do not rise."""

import numpy as np

from cat_engine.calibration.answer_tables import AnswerTable, each_table, sums_at
from cat_engine.calibration.likelihood import Likelihood, Point
from cat_engine.irt import ItemModel
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.item_types import SLOPE
from cat_engine.types import Bools, Floats

_CLEARLY, _LEAST_JUDGED = 2.5, 30  # standard errors and answers, to call a curve falling


def too_steep(likelihood: Likelihood, point: Point) -> Bools:
    estimates = (point.rows * likelihood.movable)[: likelihood.sample.items]
    return coordinates.too_steep(estimates, _spread(likelihood, point)[1])


def too_far(likelihood: Likelihood, point: Point) -> Bools:
    items = likelihood.types.parameters(point.rows[: likelihood.sample.items])
    return coordinates.too_far(items, *_spread(likelihood, point))


def not_rising(likelihood: Likelihood, point: Point, clearly: bool) -> Bools:
    """The slope is not positive, or those who score less are abler: a 3PL can pass off a miskeyed
    item as a very hard one on which everybody guesses. Among a few people that happens by chance,
    so `clearly` asks for a significant correlation."""
    sample, nodes = likelihood.sample, point.nodes
    n, theta, square = (point.counts[: sample.answer_events] @ nodes**power for power in range(3))
    x = sample.score_of
    sums = sample.by_item(np.column_stack([n, n * x, n * x * x, theta, square, theta * x])).T
    z = _correlation_z(sums)
    falling = (z <= -_CLEARLY) & (sums[0] >= _LEAST_JUDGED) if clearly else z <= 0
    return np.asarray((point.rows[: sample.items, SLOPE] <= 0) | falling)


def misfitted(likelihood: Likelihood, point: Point) -> Bools:
    """The items with steps that clearly fall, though the model allows them no slope of their own.

    Each score is set against its person's θ from the other items: on a short scale the score itself
    would draw θ after it. A reversed item makes sound ones seem to fall a little, so only those at
    least half as bad as the worst are named.
    """
    sample = likelihood.sample
    tied = likelihood.types.ordinal & ~likelihood.free[: sample.items, SLOPE]
    if not tied.any():
        return tied
    items = likelihood.types.parameters(point.rows[: sample.items])
    theta, se = likelihood.abilities(point)

    def sums_of(answers: AnswerTable) -> Floats:
        people, item, x = answers
        rest, n = (
            theta_without(answers, items[item], theta[people], se[people]),
            sample.mass[people],
        )
        terms = n, n * x, n * x * x, n * rest, n * rest * rest, n * rest * x
        return sums_at(item, terms, len(tied))

    sums = np.asarray(sum(each_table(sums_of, sample.responses)))
    z = np.where(tied & (sums[0] >= _LEAST_JUDGED), np.nan_to_num(_correlation_z(sums)), 0)
    return np.asarray(z <= min(-_CLEARLY, z.min() / 2))


def theta_without(answers: AnswerTable, items: ItemModel, theta: Floats, se: Floats) -> Floats:
    """For each answer, the person's θ when one Newton step takes it back out of the posterior."""
    pull, precision = answers.given(items.log_likelihood_slopes(theta)), se**-2
    return theta - pull / np.maximum(precision - items.information(theta), precision / 2)


def _correlation_z(sums: Floats) -> Floats:
    """r √n for each item, from the sums of 1, x, x², θ, θ² and x θ. NaN if x does not vary."""
    n, x, xx, t, tt, xt = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        xx, tt, xt = xx - x * x / n, tt - t * t / n, xt - x * t / n
        return np.where(xx > 1e-6 * n, xt * np.sqrt(n / (xx * tt)), np.nan)


def _spread(likelihood: Likelihood, point: Point) -> tuple[float, float]:
    """The mean and SD of θ over all the groups."""
    return moments(point.nodes, likelihood.sample.by_group(point.counts).sum(axis=0))


def moments(nodes: Floats, weights: Floats) -> tuple[float, float]:
    mean = np.average(nodes, weights=weights)
    return float(mean), float(np.sqrt(np.average((nodes - mean) ** 2, weights=weights)))
