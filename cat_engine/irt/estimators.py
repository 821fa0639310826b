"""EAP, MAP, ML and WLE for many people at once.

Each is a matrix product of the answers with tables over a grid of θ. The three that are maxima
look at the whole range, so they find the higher of two peaks and never diverge.
"""

from statistics import NormalDist
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from cat_engine.errors import unknown
from cat_engine.irt.grid import Grid, Prior, weights_from_logs
from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.models.mixed import Arrays
from cat_engine.types import Answers, Bools, Floats, Ints

Estimator = Literal["eap", "map", "ml", "wle"]
ESTIMATORS: tuple[Estimator, ...] = get_args(Estimator)
BOUND = 6.0
"""ML and WLE search from -BOUND to BOUND, or as far beyond as the items' steps lie."""
TAIL = 0.05
"""What an interval leaves out at each end."""
Z_90 = NormalDist().inv_cdf(1 - TAIL)

_FEW_ITEMS = 100
_BLOCK_CELLS = 60_000  # people × nodes that stay in a core's cache


class Estimate(NamedTuple):
    """Arrays with a value per person. Someone who answered nothing has NaN."""

    theta: Floats
    se: Floats
    at_bound: Bools
    """The likelihood has no interior maximum, so θ is an end of the range."""


class Scorer:
    """Scores answers to a set of items. `length` is the most that one person answers."""

    def __init__(
        self,
        items: ItemModel,
        prior: Prior = Prior(),  # noqa: B008 (immutable)
        length: int | None = None,
        finest: float = 1.0,
    ) -> None:
        self.items, self.prior = items, prior
        self.grid = Grid.covering(items, len(items) if length is None else length, prior, finest)
        self._log_likelihood = _Table(items[:, None].log_likelihoods(self.grid.nodes))
        self._maximisers: dict[Estimator, _Maximiser] = {}

    def posterior(self, answers: Answers, prior: Prior | None = None) -> Floats:
        """Unnormalised weights, (people, nodes). `prior` is these people's part of the scorer's."""
        logs = self._log_likelihood.total(answers)
        logs += (prior or self.prior).log_density(self.grid.nodes)
        return weights_from_logs(logs)

    def estimate(
        self, answers: Answers, estimator: Estimator = "eap", prior: Prior | None = None
    ) -> Estimate:
        """θ and its standard error: the posterior SD for EAP, from information for the others."""
        if estimator not in ESTIMATORS:
            raise unknown("estimator", estimator, ESTIMATORS)
        people, prior = answers.shape[0], prior or self.prior
        prior.arrays(people)
        maximiser = None if estimator == "eap" else self._maximiser(estimator)
        size = max(64, _BLOCK_CELLS // len(maximiser.nodes if maximiser else self.grid.nodes))
        result = Estimate(np.empty(people), np.empty(people), np.zeros(people, bool))
        for start in range(0, people, size):
            rows = slice(start, start + size)
            block, part = answers[rows], prior.part(rows)
            if maximiser:
                found = maximiser.peak(*maximiser.curves(block, part))
                result.theta[rows], result.se[rows], result.at_bound[rows] = found
            else:
                _, result.theta[rows], result.se[rows] = self.grid.moments(
                    self.posterior(block, part)
                )
        if not _complete(answers):
            unseen = answered(answers) == 0
            result.theta[unseen] = result.se[unseen] = np.nan
            result.at_bound[unseen] = False
        return result

    def wle_and_interval(self, answers: Answers) -> Floats:
        """(4, people): the WLE, its standard error, and the ends of the middle 90% of the weighted
        likelihood. After a few answers that is lopsided, which θ ± 1.645 SE cannot show."""
        maximiser, result = self._maximiser("wle"), np.empty((4, answers.shape[0]))
        size = max(64, _BLOCK_CELLS // len(maximiser.nodes))
        for start in range(0, answers.shape[0], size):
            slope, information = maximiser.curves(answers[start : start + size], self.prior)
            theta, se, _ = maximiser.peak(slope, information)
            result[:, start : start + size] = theta, se, *maximiser.interval(slope, theta)
        result[:, answered(answers) == 0] = np.nan
        return result

    def _maximiser(self, estimator: Estimator) -> "_Maximiser":
        if estimator not in self._maximisers:
            self._maximisers[estimator] = _Maximiser(self.items, self.grid, estimator)
        return self._maximisers[estimator]


def answered(answers: Answers) -> Floats:
    """How many items each person answered, (people,)."""
    if _complete(answers):
        return np.full(answers.shape[0], float(answers.shape[1]))
    return np.asarray(_shown(answers).sum(axis=1, dtype=np.int32), np.float64)


def total_score(answers: Answers) -> Ints:
    """Each person's summed score, (people,): the number right, if items are right or wrong."""
    scores: Any = answers * (answers > 0)
    return np.asarray(scores.sum(axis=1, dtype=np.int32))


def highest_total(answers: Answers, max_score: Ints) -> Ints:
    """The summed score that each person's items allow, (people,), given each item's highest."""
    if (max_score == 1).all():
        return answered(answers).astype(np.int32)
    return np.asarray(_shown(answers) @ max_score.astype(np.int32))


def as_answers(scores: Ints, presented: Bools | bool = True) -> NDArray[np.int8]:
    """Item scores in the coding of `Answers`."""
    coded = scores.astype(np.int8)
    coded -= coded == 0
    coded *= presented
    return coded


def _shown(answers: Answers) -> Any:
    return answers != 0


def _complete(answers: Answers) -> bool:
    return isinstance(answers, np.ndarray) and 0 < answers.size == np.count_nonzero(answers)


class _Table:
    """What each score on each item adds at each node, from values (scores, items, nodes)."""

    def __init__(self, by_score: Floats) -> None:
        self.lowest, self.all_lowest = by_score[0], by_score[0].sum(axis=0)
        # A score that an item does not have is never given, but 0 × -inf would be NaN.
        self.gains = np.where(np.isfinite(by_score[1:]), by_score[1:] - self.lowest, 0)

    def total(self, answers: Answers) -> Floats:
        """(people, nodes)."""
        total = _product(answers == 1, self.gains[0])
        for score, gain in enumerate(self.gains[1:], 2):
            total += _product(answers == score, gain)
        total += self.all_lowest if _complete(answers) else _product(_shown(answers), self.lowest)
        return total


def _product(mask: Any, table: Floats) -> Floats:
    """`mask @ table`, held column by column, so that reducing a person's nodes is quick."""
    if not isinstance(mask, np.ndarray):
        return np.asarray(mask.astype(np.float64) @ table)
    if len(table) > _FEW_ITEMS and 2 * np.count_nonzero(used := mask.any(axis=0)) < len(table):
        mask, table = mask[:, used], table[used]  # As in adaptive tests of people who are alike.
    return np.asarray((table.T @ mask.astype(np.float64).T).T)


class _Maximiser:
    """Finds where an objective's slope crosses zero at its highest peak."""

    def __init__(self, items: ItemModel, grid: Grid, estimator: Estimator) -> None:
        self.estimator, self.scale_error = estimator, grid.scale_error
        low, high = grid.nodes[[0, -1]]
        if estimator != "map":
            steps = np.nan_to_num(Arrays.of(items).steps)
            low, high = steps.min(initial=-BOUND), steps.max(initial=BOUND)
        spacing = min(0.04, 0.2 / items.steepness.max(initial=1))
        self.nodes = np.linspace(low, high, max(4, int((high - low) / spacing) + 2))
        column = items[:, None]
        self.slope = _Table(column.log_likelihood_slopes(self.nodes))
        self.information = column.information(self.nodes)
        self.warm_term = column.warm_term(self.nodes) if estimator == "wle" else None

    def curves(self, answers: Answers, prior: Prior) -> tuple[Floats, Floats]:
        """The objective's slope, and the information, (people, nodes)."""
        shown = _shown(answers)
        slope = self.slope.total(answers)
        information = np.maximum(_product(shown, self.information), 1e-12)
        if self.estimator == "map":
            mean, sd = (x[:, None] for x in prior.arrays())
            slope += (mean - self.nodes) / sd**2
            information += sd**-2
        elif self.warm_term is not None:
            # Warm (1989): the root of l′ + J / 2I, with J = Σ P′P″ / PQ.
            slope += _product(shown, self.warm_term) / (2 * information)
        return slope, information

    def peak(self, slope: Floats, information: Floats) -> Estimate:
        place, at_bound = _highest_peak(slope)
        theta = np.interp(place, np.arange(len(self.nodes)), self.nodes)
        se = _interpolate(information, place) ** -0.5
        return Estimate(theta, self.scale_error.widened(theta, se), at_bound)

    def interval(self, slope: Floats, theta: Floats) -> list[Floats]:
        """The two quantiles of the objective, taken as a log-density, with the scale's error."""
        spacing, people = self.nodes[1] - self.nodes[0], np.arange(len(slope))
        weights = weights_from_logs((slope.cumsum(axis=1) - slope / 2) * spacing)
        weights[:, [0, -1]] /= 2  # The range ends in the middle of these cells.
        below, ends = weights.cumsum(axis=1), []
        for share, side in (TAIL, -1), (1 - TAIL, 1):
            wanted = share * below[:, -1]
            node = (below >= wanted[:, None]).argmax(axis=1)
            beyond = (below[people, node] - wanted) / weights[people, node]
            reach = np.maximum(side * (self.nodes[node] + (0.5 - beyond) * spacing - theta), 0)
            ends.append(theta + side * Z_90 * self.scale_error.widened(theta, reach / Z_90))
        return ends


def _highest_peak(slope: Floats) -> tuple[Floats, Bools]:
    """The fractional column at which each row's integral is greatest, and whether at an end."""
    people, last = np.arange(len(slope)), slope.shape[1] - 1
    rising = slope > 0
    # Peak k lies between columns k - 1 and k, with the two ends as peaks 0 and last + 1.
    is_peak = np.column_stack([~rising[:, 0], rising[:, :-1] & ~rising[:, 1:], rising[:, -1]])
    height = np.column_stack([np.zeros(len(slope)), slope.cumsum(axis=1)])
    peak = np.where(is_peak, height, -np.inf).argmax(axis=1)
    at_bound = (peak == 0) | (peak == last + 1)
    left = np.clip(peak - 1, 0, last - 1)
    fall = np.where(at_bound, 1.0, slope[people, left] - slope[people, left + 1])
    place = left.astype(float)
    for _ in range(4):
        place = np.clip(place + _interpolate(slope, place) / fall, left, left + 1)
    return np.where(at_bound, np.minimum(peak, last), place), at_bound


def _interpolate(table: Floats, place: Floats) -> Floats:
    """Each row's value at a fractional column, by the parabola through the nearest three."""
    centre = np.clip(np.rint(place).astype(int), 1, table.shape[1] - 2)
    before, at, after = np.take_along_axis(table, centre[:, None] + [-1, 0, 1], axis=1).T
    x = place - centre
    return np.asarray(at + x * (after - before) / 2 + x * x * (after - 2 * at + before) / 2)
