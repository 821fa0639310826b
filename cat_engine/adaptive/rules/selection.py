"""The built-in selection rules."""

from functools import reduce
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cat_engine.adaptive.rules.base import Selector, at_random, random_merit, register
from cat_engine.adaptive.rules.ranking import Ranking, information
from cat_engine.adaptive.rules.shortlist import Ceiling, OverPosterior, Some
from cat_engine.adaptive.step import Step
from cat_engine.irt import ItemModel
from cat_engine.types import Floats, Ints

_RANKING_PAYS = 30_000  # examinees × items
_TICKS = 64  # to a unit of θ


class Targeted(Selector):
    """A rule that goes by the items' parameters, and so shares out those that are provisional."""

    spreads: ClassVar[bool] = True


@register("max_information")
class MaxInformation(Targeted):
    """The greatest Fisher information at θ."""

    def merit(self, step: Step) -> Floats:
        return information(step)

    def rough_merit(self, step: Step) -> Floats:
        """At θ to the nearest 1/64, which many examinees share."""

        def at(ticks: Ints) -> NDArray[np.float32]:
            return step.items.information(ticks[:, None] / _TICKS).astype(np.float32)

        ticks = np.rint(step.theta * _TICKS).astype(np.intp)
        if len(step) < _TICKS // 8:
            return np.asarray(at(ticks))
        listed = np.arange(-4 * _TICKS, 4 * _TICKS) + step.pool.centre * _TICKS
        table = step.table("rough", lambda: np.vstack([*map(at, np.split(listed, _TICKS))]))
        merit = table.take(ticks - listed[0], axis=0, mode="clip")
        if len(beyond := np.flatnonzero((ticks < listed[0]) | (ticks > listed[-1]))):
            merit[beyond] = at(ticks[beyond])
        return np.asarray(merit)

    def best(self, step: Step, count: int = 1) -> Ints:
        # The same choice either way, so a live test never waits for a table to be built.
        if len(step.rows) * len(step.pool.ids) < _RANKING_PAYS:
            return super().best(step, count)
        return step.table("ranking", lambda: Ranking(step.pool)).best(step, count)


@register("posterior_information")
class PosteriorInformation(OverPosterior):
    """Information averaged over the posterior (van der Linden, 1998)."""

    def table(self, step: Step) -> Floats:
        return step.items.information(step.nodes[:, None])

    def merit_from(self, step: Step, posterior: Floats, table: Floats, items: Some) -> Floats:
        return _rounded(posterior @ table)

    def ceiling(self, step: Step, table: Floats) -> Ceiling:
        return lambda weights: weights @ table

    def weights(self, posterior: Floats, nodes: Floats) -> Floats:
        return posterior


@register("kullback_leibler")
class KullbackLeibler(OverPosterior):
    """The divergence of the answer at θ from that at other abilities, averaged over the posterior
    (Chang and Ying, 1996).

    Its ceiling: a divergence is convex in the probability of a right answer, which rises with θ. So
    for a group of examinees it is greatest at their lowest θ or at their highest.
    """

    def table(self, step: Step) -> Floats:
        return _finite(step.items.log_likelihoods(step.nodes[:, None]))

    def merit_from(self, step: Step, posterior: Floats, table: Floats, items: Some) -> Floats:
        p = _probabilities(step.items.plain[items], step.theta)
        terms = np.log(p)
        terms -= posterior @ table[: len(p)]  # Other items may have more scores than these.
        terms *= p
        return _rounded(reduce(np.add, terms))

    def weights(self, posterior: Floats, nodes: Floats) -> Floats:
        return posterior

    def ceiling(self, step: Step, table: Floats) -> Ceiling:
        if len(table) > 2:  # The probability of a middle score does not just rise.
            return lambda _: np.full(len(step.items), np.inf)
        p = _probabilities(step.items, np.array([step.theta.min(), step.theta.max()]))
        logs = np.log(p)
        return lambda w: (p * (w.sum() * logs - (w @ table)[:, None])).sum(axis=0).max(axis=0)


@register("min_variance")
class MinVariance(OverPosterior):
    """The least expected posterior variance after the answer (Owen, 1975).

    The variance is expected to fall by Σ Cov(θ, Pₖ)² / P̄ₖ over the scores k. For a right-or-wrong
    item that is Cov(θ, P)² / (P̄ (1 - P̄)).

    Its ceiling: summing by parts, Cov(θ, P) = Σ τ ΔP over the gaps between nodes, where τ sums
    π (θ - mean) beyond the gap and π is the posterior. With ~ for the geometric mean of a gap's
    ends, P̄ ≥ Σ π̃ P̃. So by Cauchy and Schwarz the fall is at most Σ (τ² / π̃) (Σₖ ΔPₖ² / P̃ₖ).
    """

    def table(self, step: Step) -> Floats:
        return step.items.probabilities(step.nodes[:, None])

    def merit_from(self, step: Step, posterior: Floats, table: Floats, items: Some) -> Floats:
        # The probability of 0 is what the other scores leave, and so needs no product.
        centred = posterior * (step.nodes - (posterior @ step.nodes)[:, None])
        covariance, p = centred @ table[1:], posterior @ table[1:]
        fall = reduce(np.add, covariance) ** 2
        fall /= 1 + 1e-12 - reduce(np.add, p)
        covariance *= covariance
        covariance /= np.maximum(p, 1e-12, out=p)
        fall += reduce(np.add, covariance)
        return _rounded(fall)

    def ceiling(self, step: Step, table: Floats) -> Ceiling:
        def by_gap() -> Floats:
            root = np.sqrt(table + 1e-100)
            return np.asarray((np.diff(table, axis=1) ** 2 / root[:, 1:] / root[:, :-1]).sum(0))

        return lambda weights: weights @ step.table("ceilings", by_gap)

    def weights(self, posterior: Floats, nodes: Floats) -> Floats:
        posterior = posterior + 1e-60  # Subnormal numbers are a hundred times slower than others.
        terms = posterior * (nodes - (posterior @ nodes)[:, None])
        # τ is summed from the nearer end, so that no digits cancel in the tails.
        below = np.tri(len(nodes) - 1, len(nodes)).T
        tau = np.where(terms[:, 1:] < 0, terms @ below, terms @ (1 - below))
        tau *= tau
        tau /= np.sqrt(posterior[:, 1:] * posterior[:, :-1])
        return tau


@register("nearest_difficulty")
class NearestDifficulty(Targeted):
    """The difficulty, or the mean of the steps, nearest θ (Urry, 1970)."""

    def merit(self, step: Step) -> Floats:
        distance = step.items.difficulty - step.theta[:, None]
        return np.negative(np.abs(distance, out=distance), out=distance)

    def best(self, step: Step, count: int = 1) -> Ints:
        distinct, like = step.distinct()
        return super().best(distinct, count)[like]


@register("a_stratified")
class Stratified(NearestDifficulty):
    """The nearest difficulty within strata of rising slope (Chang and Ying, 1999).

    A stratum with nothing eligible gives way to its neighbours. An item with steps goes by their
    mean, and by the slope of a right-or-wrong item that is as steep.
    """

    strata: int = Field(4, ge=1, le=100)

    def merit(self, step: Step) -> Floats:
        def penalties() -> Floats:
            """(the stratum that is due, items)."""
            rank = step.items.steepness.argsort(kind="stable").argsort()
            stratum = rank * self.strata // len(rank)
            return 1000.0 * abs(stratum - np.arange(self.strata + 1)[:, None])

        merit, due = super().merit(step), step.count * self.strata // step.length
        merit -= step.table("penalties", penalties)[due if np.ptp(due) else due[0]]
        return merit


@register("random")
class Random(Selector):
    """Any eligible item, with equal probability."""

    def merit(self, step: Step) -> Floats:
        return random_merit(step)

    def best(self, step: Step, count: int = 1) -> Ints:
        return at_random(step)[:, None] if count == 1 else super().best(step, count)


@register("in_order")
class InOrder(Selector):
    """The order of the design's `items`, or else the bank's: a fixed form."""

    def merit(self, step: Step) -> Floats:
        return np.linspace(1, 0, len(step.items))


def _probabilities(items: ItemModel, theta: Floats) -> Floats:
    """(scores, thetas, items), each above 0 so that it has a logarithm."""
    p = items.probabilities(theta[:, None])
    p += 1e-300
    return p


def _finite(logs: Floats) -> Floats:
    """Without the -inf of scores that an item does not have, which a product would make NaN."""
    return np.where(np.isfinite(logs), logs, 0)


def _rounded(merit: Floats) -> Floats:
    """Drop the last bits, in which a matrix product differs by block size, so that ties stay."""
    return np.asarray(merit.astype(np.float32))
