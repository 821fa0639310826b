"""Items scored from 0 to m: the generalised partial credit and graded response models."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.models.logistic import MAX_DIFFICULTY, MAX_SLOPE
from cat_engine.types import Floats, Ints

MAX_STEPS = 25
STEP_COLUMNS = tuple(f"b{k}" for k in range(1, MAX_STEPS + 1))
_SAMPLES = 32

# NumPy is quicker with these than with Python's floats.
_ONE, _HIGHEST_LOGIT = np.array(1.0), np.array(300.0)


@dataclass(frozen=True, eq=False)
class Ordinal(ItemModel):
    """What the two models share: a slope, and a step from each score to the next.

    Attributes:
        a: Slopes, on scaling 1. Curves are right for a negative one too, but no bank takes it.
        steps: b1 to bm along the first axis. A step that an item lacks is infinite, with the
            slope's sign, so that nobody takes it. An item without parameters has NaN.
    """

    name: ClassVar[str]
    a: Floats
    steps: Floats

    @classmethod
    def of(cls, a: ArrayLike, steps: Iterable[ArrayLike]) -> Self:
        """Read-only parameters from a row of steps for each item.

        Args:
            a: Slopes, on scaling 1: one for all, or one each.
            steps: Each item's b1, b2 and so on. A row may be short, or end in NaN. One that is
                all NaN is an item without parameters, whose highest score is the row's length.

        Returns:
            The items. Values are checked only when they enter a `Bank`.
        """
        rows = [np.array(row, float, ndmin=1) for row in steps]
        slopes = np.array(np.broadcast_to(a, len(rows)), float)
        slopes[slopes == 0] = 1e-100  # as flat, but its product with a lacking step is not NaN
        table = np.full((max(map(len, rows), default=1), len(rows)), np.inf)
        for column, row in zip(table.T, rows, strict=True):
            column[: len(row)] = row
        lacking = np.isinf(table) | (np.isnan(table) & ~np.isnan(table[0]))
        table = np.where(lacking, np.where(slopes < 0, -np.inf, np.inf), table)
        slopes.flags.writeable = table.flags.writeable = False
        return cls(slopes, table)

    def __getitem__(self, index: Any) -> Self:
        if isinstance(index, np.ndarray) and index.dtype.kind == "i":  # `take` is much quicker
            return type(self)(self.a[index], self.steps.take(index, axis=1))
        within = index if isinstance(index, tuple) else (index,)
        return type(self)(self.a[index], self.steps[:, *within])

    @property
    def models(self) -> NDArray[np.str_]:
        return np.full(np.shape(self.a), self.name)

    @property
    def max_score(self) -> Ints:
        return np.asarray((~np.isinf(self.steps)).sum(axis=0))

    @property
    def difficulty(self) -> Floats:
        """The mean of the steps."""
        return np.asarray(self.steps.mean(axis=0, where=~np.isinf(self.steps)))

    @property
    def discrimination(self) -> Floats:
        return self.a

    def columns(self) -> dict[str, Floats]:
        steps = np.where(np.isinf(self.steps), np.nan, self.steps)
        return {"a": self.a, **dict(zip(STEP_COLUMNS, steps, strict=False))}

    def rescaled(self, slope: float, intercept: float) -> Self:
        return type(self)(self.a / slope, slope * self.steps + intercept)

    def perturbed(self, log_slope: Floats, difficulty: Floats, guessing: Floats) -> Self:
        return type(self)(self.a * np.exp(log_slope), self.steps + difficulty)

    def guess(self, uniform: Floats) -> Ints:
        return np.zeros(np.broadcast_shapes(uniform.shape, np.shape(self.a)), np.int8)

    def information_bound(self, low: ArrayLike, high: ArrayLike) -> Floats:
        low, high = np.clip(np.broadcast_arrays(low, high), -1e6, 1e6)
        at_ends = np.maximum(self.information(low), self.information(high))
        return _between(at_ends, np.subtract(high, low), self.curvature_bound())

    def slope_bound(self, theta: ArrayLike, direction: int) -> Floats:
        # Every log-likelihood is concave, so none is steeper further on.
        return np.asarray((direction * self.log_likelihood_slopes(theta)).max(axis=0))

    def log_likelihood_slopes(self, theta: ArrayLike) -> Floats:
        slopes = self._slopes(theta)
        return np.where(_scores(slopes) <= self.max_score, slopes, 0)

    def warm_term(self, theta: ArrayLike) -> Floats:
        # With s the slope of log P, P′ = P s and P″ = P (s² + s′).
        slopes = self._slopes(theta)
        terms = self.probabilities(theta) * slopes * (slopes * slopes - self._curvatures(theta))
        return np.asarray(terms.sum(axis=0))

    @abstractmethod
    def _slopes(self, theta: ArrayLike) -> Floats:
        """By score, the slope of log P, with any finite value for a score that an item lacks."""

    @abstractmethod
    def _curvatures(self, theta: ArrayLike) -> Floats:
        """By score, minus the second derivative of log P."""

    def _logits(self, theta: ArrayLike) -> Floats:
        """a (θ - b_k), by step."""
        theta, steps = np.asarray(theta), self.steps
        if (more := theta.ndim + 1 - steps.ndim) > 0:
            steps = steps[:, *(None,) * more]
        logits: Floats = theta - steps
        logits *= self.a
        return logits


class PartialCredit(Ordinal):
    """The generalised partial credit model (Muraki, 1992): P(k) ∝ exp Σ a (θ - b_h) over h ≤ k.

    The steps may be in any order. With every slope 1, it is Masters's (1982) partial credit model.
    Make items with `PartialCredit.of(a, steps)`.
    """

    name = "gpcm"

    def probabilities(self, theta: ArrayLike) -> Floats:
        weights = np.exp(self._log_weights(theta))
        weights /= weights.sum(axis=0)
        return weights

    def log_likelihoods(self, theta: ArrayLike) -> Floats:
        logs = self._log_weights(theta)
        return np.asarray(logs - np.log(np.exp(logs).sum(axis=0)))

    def information(self, theta: ArrayLike) -> Floats:
        # a² × the score's variance
        probabilities = self.probabilities(theta)
        gaps = _from_mean(probabilities)
        gaps *= gaps
        gaps *= probabilities
        return np.asarray(self.a * self.a * gaps.sum(axis=0))

    def curvature_bound(self) -> Floats:
        return self._most_information

    @cached_property
    def _most_information(self) -> Floats:
        """Every score has the same curvature, which is the information. The variance of a score
        from 0 to m is at most m² / 4, but seldom near it, and a grid's cost follows this bound."""
        has, margin = ~np.isinf(self.steps), 2 / abs(self.a)
        low = self.steps.min(axis=0, where=has, initial=np.inf) - margin
        high = self.steps.max(axis=0, where=has, initial=-np.inf) + margin
        seen = reduce(np.maximum, map(self.information, np.linspace(low, high, _SAMPLES + 1)))
        within = _between(seen, (high - low) / _SAMPLES, (self.a * self.max_score) ** 2 / 4)
        return np.asarray(np.maximum(within, self.a**2 / 4))  # Past the margins it is less.

    def _slopes(self, theta: ArrayLike) -> Floats:
        return self.a * _from_mean(self.probabilities(theta))

    def _curvatures(self, theta: ArrayLike) -> Floats:
        return self.information(theta)

    def _log_weights(self, theta: ArrayLike) -> Floats:
        """By score, log P up to a constant that makes the greatest 0."""
        logits = self._logits(theta)
        logs = np.zeros((len(logits) + 1, *logits.shape[1:]))
        for k, logit in enumerate(logits):  # much quicker than cumsum along a short first axis
            np.add(logs[k], logit, out=logs[k + 1, ...])
        logs -= logs.max(axis=0)
        return logs


class Graded(Ordinal):
    """The graded response model (Samejima, 1969): P(score ≥ k) = 1 / (1 + exp(-a (θ - b_k))).

    The steps, here called thresholds, rise. Make items with `Graded.of(a, steps)`.
    """

    name = "grm"

    def probabilities(self, theta: ArrayLike) -> Floats:
        reached, missed = self._cumulative(theta)
        return reached[:-1] * missed[1:] * self._widths(reached.ndim)

    def log_likelihoods(self, theta: ArrayLike) -> Floats:
        logits = self._logits(theta)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(self._widths(logits.ndim)) + np.zeros(logits.shape[1:])
            logs[1:] -= np.logaddexp(0, -logits)
            logs[:-1] -= np.logaddexp(0, logits)
        return logs

    def reached(self, theta: ArrayLike) -> Floats:
        return self._cumulative(theta)[0][1:-1]

    def information(self, theta: ArrayLike) -> Floats:
        # a² Σ F_k (1 - F_k) (F_{k-1} - F_{k+1}), with F_k = P(score ≥ k)
        reached, missed = self._cumulative(theta)
        terms = reached[:-2] - reached[2:]
        terms *= reached[1:-1]
        terms *= missed[1:-1]
        return np.asarray(self.a * self.a * terms.sum(axis=0))

    def curvature_bound(self) -> Floats:
        return np.asarray(self.a**2 * np.minimum(self.max_score, 2) / 4)

    def _slopes(self, theta: ArrayLike) -> Floats:
        reached, missed = self._cumulative(theta)
        return self.a * (missed[:-1] - reached[1:])

    def _curvatures(self, theta: ArrayLike) -> Floats:
        rise = np.multiply(*self._cumulative(theta))
        return np.asarray(self.a**2 * (rise[:-1] + rise[1:]))

    def _cumulative(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        """P(score ≥ k) and P(score < k) for k from 0 to m + 1, both exact in the tails."""
        odds = self._logits(theta)
        np.exp(np.minimum(odds, _HIGHEST_LOGIT, out=odds), out=odds)
        reached, missed = np.empty((2, len(odds) + 2, *odds.shape[1:]))
        reached[0] = missed[-1] = 1
        reached[-1] = missed[0] = 0
        np.divide(_ONE, _ONE + odds, out=missed[1:-1])
        np.multiply(odds, missed[1:-1], out=reached[1:-1])
        return reached, missed

    def _widths(self, dimensions: int) -> Floats:
        """By score, W in P(k) = F_k (1 - F_{k+1}) W, which unlike F_k - F_{k+1} loses no digits.
        It is 1 - exp(-a (b_{k+1} - b_k)), and 1 for the lowest score and the highest."""
        widths = np.ones((len(self.steps) + 1, *np.shape(self.a)))
        below = np.where(np.isinf(self.steps[:-1]), 0, self.steps[:-1])
        widths[1:-1] = -np.expm1(self.a * (below - self.steps[1:]))
        return widths[:, *(None,) * (dimensions - widths.ndim)]


ORDINAL_MODELS: dict[str, type[Ordinal]] = {model.name: model for model in (PartialCredit, Graded)}
"""By their names in a bank's column `model`."""


def impossible_steps(model: str, a: float, steps: Sequence[float]) -> Iterator[tuple[str, str]]:
    """Each of one item's parameters that is out of its range, and why. NaN fails every test."""
    if not 0 < a <= MAX_SLOPE:
        cure = ": reverse the item's scores, so that more means more of the trait" if a < 0 else ""
        yield "a", f"the slope must be above 0 and at most {MAX_SLOPE:g}, not {a:g}{cure}"
    if len(steps) > MAX_STEPS:
        yield "b1", f"an item can have at most {MAX_STEPS} steps, not {len(steps)}"
    for column, step in zip(STEP_COLUMNS, steps, strict=False):
        if not abs(step) <= MAX_DIFFICULTY:
            yield column, f"a step must be within ±{MAX_DIFFICULTY:g}, not {step:g}"
    if model == Graded.name and a > 0:
        for column, (before, step) in zip(STEP_COLUMNS[1:], pairwise(steps), strict=False):
            if step <= before:
                yield column, f"a graded item's thresholds must rise: {step:g} follows {before:g}"


def _between(at_ends: Floats, width: Floats, curvature: Floats) -> Floats:
    """The most that information can be between two θ, however many peaks it has.

    If no log-likelihood's curvature is above C, information is a sum of terms whose logarithms bend
    down by at most 2C. Then so does its own, which cannot rise more than C × width² / 4 above a
    chord. And information, being a mean curvature, is at most C.
    """
    bulge = np.exp(np.minimum(curvature * width * width / 4, _HIGHEST_LOGIT))
    return np.asarray(np.fmin((at_ends + 1e-120) * bulge, curvature))


def _scores(by_score: Floats) -> Floats:
    """0, 1, 2… along the first axis."""
    return np.arange(len(by_score), dtype=float).reshape(-1, *(1,) * (by_score.ndim - 1))


def _from_mean(probabilities: Floats) -> Floats:
    """By score, how far it lies above the mean score."""
    scores = _scores(probabilities)
    return np.asarray(scores - (scores * probabilities).sum(axis=0))
