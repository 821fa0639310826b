"""Tests of the items: their fit to their curves, and drift."""

from typing import NamedTuple

import numpy as np

from cat_engine.calibration.estimates import Solution
from cat_engine.calibration.sample import design_effect, ratio
from cat_engine.calibration.tails import chi_square_tail
from cat_engine.types import Floats

_RIDGE = 0.25  # the information of one more answer, so that one surprise is not significant


class FitTest(NamedTuple):
    """Arrays with a value per item."""

    statistic: Floats
    df: Floats
    size: Floats
    """About the root-mean-square gap between the curve and the answers, as a share of the
    highest score: for a right-or-wrong item, a probability."""

    @classmethod
    def of(cls, statistic: Floats, df: Floats, answers: Floats, variance: Floats) -> "FitTest":
        """`variance` is that of the score's share, summed over the answers."""
        df = np.where(df > 0, df, np.nan)
        return cls(statistic, df, ratio(np.sqrt(np.maximum(statistic - df, 0) * variance), answers))

    @property
    def p(self) -> Floats:
        return chi_square_tail(self.statistic, self.df)


class MeanSquares(NamedTuple):
    """Arrays with a value per item. Above 1 the answers are noisier than the curve says."""

    infit: Floats
    outfit: Floats


class Residuals:
    """The scores that people got, and what the curves expect of them. Tables are (items, nodes).

    Each test here is a Lagrange multiplier test (Glas, 1999) of adding a polynomial in θ to the
    log-odds of each score against the one below. It needs only the E-step's counts, and holds for
    booklets and adaptive tests as for one form. The variances are those of a known θ, which makes
    the tests a little cautious.
    """

    def __init__(self, solution: Solution) -> None:
        self.solution, self.nodes, self.counts = solution, solution.nodes, solution.counts
        self.max_score = solution.parameters.max_score
        self.probabilities = solution.parameters[:, None].probabilities(self.nodes)
        self.expected, self.variances = score_moments(self.probabilities)
        self.points, self.shown = points_and_answers(self.counts)
        self.inflation = design_effect(solution.sample.responses)
        self.answers = self.shown.sum(axis=1) / self.inflation
        self.variance = (self.shown * self.variances).sum(axis=1) / self.inflation
        shares = self.shown / self.shown.sum(axis=1, keepdims=True)
        centred = self.nodes - shares @ self.nodes[:, None]
        self.spread = np.sqrt((shares * centred**2).sum(axis=1))
        standard = centred / self.spread[:, None]
        self.powers = np.stack([standard.clip(-2.5, 2.5) ** k for k in range(4)], axis=-1)

    @property
    def gap(self) -> Floats:
        """The mean score less the expected one, as a share of the highest, (items,)."""
        excess = (self.points - self.shown * self.expected).sum(axis=1)
        return ratio(excess, self.shown.sum(axis=1) * self.max_score)

    def mean_squares(self) -> MeanSquares:
        """Wright and Masters' (1982) infit, Σ (x − E)² / Σ V, and outfit, the mean of (x − E)² / V,
        for a score x of mean E and variance V. Each term is averaged over the person's posterior,
        as in TAM and ConQuest, so both are expected to be 1 however short the test and whoever saw
        which items."""
        squares = np.sum([n * (k - self.expected) ** 2 for k, n in enumerate(self.counts)], axis=0)
        return MeanSquares(
            ratio(squares.sum(axis=1), (self.shown * self.variances).sum(axis=1)),
            ratio((squares / self.variances.clip(1e-9)).sum(axis=1), self.shown.sum(axis=1)),
        )

    def slopes(self) -> Floats:
        """Each item's slope or, if it has several steps, that of a 2PL as informative at its best.
        A partial credit item's own slope is smaller the more steps it has."""
        items = self.solution.parameters
        peak = items[:, None].information(self.nodes).max(axis=1)
        equivalent = np.copysign(2 * np.sqrt(peak), items.discrimination)
        return np.where(self.max_score > 1, equivalent, items.discrimination)

    def steepest(self) -> Floats:
        """An upper 95% bound on `slopes`, from one Newton step away from a flat curve."""
        mean, variance = score_moments(ratio(self.counts.sum(axis=2), self.shown.sum(axis=1)))
        rise = ((self.points - self.shown * mean[:, None]) * self.powers[..., 1]).sum(axis=1)
        total = self.answers * variance
        bound = ratio(rise / self.inflation + 1.645 * np.sqrt(total), total * self.spread)
        return np.where(self.max_score > 1, 2 * np.sqrt(variance) * bound, bound)

    def drift(self) -> FitTest:
        """Would another slope and intercept fit better?"""
        return self.test(self._statistic(2), 2.0)

    def shape(self) -> FitTest:
        """Would a cubic in θ fit better than any slope and intercept?"""
        return self.test(self._statistic(4) - self._statistic(2), 2.0)

    def line(self, counts: Floats) -> tuple[Floats, Floats, Floats]:
        """The intercept and slope that these counts would add to each item's log-odds, (items, 2);
        their covariance, (items, 2, 2); and the sum of the scores' variances, (items,)."""
        gradient, information = self._moments(counts, 2)
        covariance = _inverse(information)
        return (covariance @ gradient)[..., 0], covariance, information[:, 0, 0]

    def test(self, statistic: Floats, df: Floats | float) -> FitTest:
        degrees = np.broadcast_to(df, statistic.shape)
        return FitTest.of(statistic, degrees, self.answers, self.variance / self.max_score**2)

    def _moments(self, counts: Floats, terms: int) -> tuple[Floats, Floats]:
        """The gradient, (items, terms, 1), and its variance, (items, terms, terms)."""
        powers, (points, shown) = self.powers[..., :terms], points_and_answers(counts)
        gradient = powers.mT @ (points - shown * self.expected)[..., None]
        weights = shown * self.variances
        return gradient / self.inflation, (powers * weights[..., None]).mT @ powers / self.inflation

    def _statistic(self, terms: int) -> Floats:
        gradient, information = self._moments(self.counts, terms)
        return np.asarray((gradient.mT @ _inverse(information) @ gradient)[:, 0, 0])


def points_and_answers(counts: Floats) -> tuple[Floats, Floats]:
    """From counts by score, the sum of the scores and the number of answers."""
    return np.tensordot(np.arange(len(counts)), counts, 1), counts.sum(axis=0)


def score_moments(probabilities: Floats) -> tuple[Floats, Floats]:
    """From probabilities by score, its mean and variance."""
    mean = points_and_answers(probabilities)[0]
    return mean, np.sum([p * (k - mean) ** 2 for k, p in enumerate(probabilities)], axis=0)


def _inverse(information: Floats) -> Floats:
    return np.asarray(np.linalg.inv(information + _RIDGE * np.eye(information.shape[-1])), float)
