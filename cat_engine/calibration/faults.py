"""Estimates that no item can have: runaway ones, and curves that do not rise."""

import numpy as np

from cat_engine.calibration.covariance import posterior_variance
from cat_engine.calibration.likelihood import Likelihood, Point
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
    falling = _falling(likelihood, point, clearly, 0.0)
    return np.asarray((point.rows[: len(falling), SLOPE] <= 0) | falling)


def misfitted(likelihood: Likelihood, point: Point) -> Bools:
    """The items with steps that clearly fall, though the model allows them no slope of their own.

    A score x then draws its person's θ after it, by about a x × the posterior variance. That would
    hide a reversed item of a short scale, so it is taken out first.
    """
    items = likelihood.sample.items
    tied = likelihood.types.ordinal & ~likelihood.free[:items, SLOPE]
    if not tied.any():
        return tied
    slopes = likelihood.tables(point.rows, point.nodes)[1]
    drawn = point.rows[:items, SLOPE] * posterior_variance(likelihood, point, slopes)
    return tied & _falling(likelihood, point, True, drawn)


def _falling(likelihood: Likelihood, point: Point, clearly: bool, drawn: Floats | float) -> Bools:
    """Whether scores go against θ, less `drawn` × the score."""
    sample = likelihood.sample
    counts, nodes = point.counts[: sample.answer_events], point.nodes
    people, theta, square = (counts @ nodes**power for power in range(3))
    n, x, xx, t, tt, xt = sample.by_item(
        np.column_stack(
            [people * sample.score_of**power for power in range(3)]
            + [theta, square, theta * sample.score_of]
        )
    ).T
    with np.errstate(invalid="ignore", divide="ignore"):
        xx, tt, xt = xx - x * x / n, tt - t * t / n, xt - x * t / n
        z = (xt - drawn * xx) * np.sqrt(n / (xx * tt))
    z[~(xx > 1e-6 * n)] = np.nan  # Everybody got the same score.
    return np.asarray((z <= -_CLEARLY) & (n >= _LEAST_JUDGED) if clearly else z <= 0)


def _spread(likelihood: Likelihood, point: Point) -> tuple[float, float]:
    """The mean and SD of θ over all the groups."""
    return moments(point.nodes, likelihood.sample.by_group(point.counts).sum(axis=0))


def moments(nodes: Floats, weights: Floats) -> tuple[float, float]:
    mean = np.average(nodes, weights=weights)
    return float(mean), float(np.sqrt(np.average((nodes - mean) ** 2, weights=weights)))
