"""The constants A and B that take parameters to another scale: a / A and A b + B."""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property, lru_cache
from statistics import median
from typing import NamedTuple

import numpy as np

from cat_engine.errors import InputError
from cat_engine.irt import ItemModel
from cat_engine.irt.models.mixed import Arrays
from cat_engine.newton import Quadratic, minimum, newton_step
from cat_engine.types import Bools, Floats

COMMON_ITEM_METHODS = ("mean-mean", "mean-sigma", "haebara", "stocking-lord")
DRIFT = 0.075
"""The least gap between an item's two curves, in probability, that counts as drift."""
_OUTLYING = 3.0  # times the median gap
_FEWEST_TO_OUTVOTE = 4  # common items
_MOST_PARTS = 20  # of the jackknife
_STEP = 1e-7  # in θ, for the curves' slopes
_SMALL_GAP = 1e-3  # rounds off the corner that a sum of gaps has at 0


class Constants(NamedTuple):
    """θ on the base scale is A θ + B."""

    A: float
    B: float


_SAME = Constants(1.0, 0.0)


class Quadrature(NamedTuple):
    """Abilities, (nodes,), and their weights in the new and the base group, each on its scale."""

    theta: Floats
    new: Floats
    base: Floats

    @classmethod
    @cache
    def normal(cls) -> "Quadrature":
        theta = np.linspace(-4, 4, 41)
        weights = np.exp(-(theta**2) / 2)
        return cls(theta, weights / weights.sum(), weights / weights.sum())


class _Gaps(NamedTuple):
    """Between two banks' curves, under some link. A curve's gap changes with log A and B by its
    slope times two levers, which depend on the node alone."""

    gaps: Floats
    slopes: Floats
    """Both (curves, nodes, items)."""
    levers: Floats
    """(3, nodes): 1, and then the two."""
    weights: Floats
    """(nodes,)."""

    def summed(self, members: Floats) -> "_Gaps":
        """Between expected totals, given which items each sums, (items, totals)."""
        return _Gaps(self.gaps @ members, self.slopes @ members, self.levers, self.weights)

    def products(self) -> Floats:
        """The weighted sums of products of the gap and its two derivatives, (3, 3, items). They
        hold the sum of squares, half its gradient, and half its Gauss-Newton Hessian."""
        gaps, slopes, levers, weights = self
        weights = levers[:, None] * (levers * weights)
        products = np.empty((3, 3, gaps.shape[2]))
        products[0, 0] = weights[0, 0] @ np.einsum("cni,cni->ni", gaps, gaps)
        products[0, 1:] = products[1:, 0] = weights[0, 1:] @ np.einsum("cni,cni->ni", gaps, slopes)
        products[1:, 1:] = weights[1:, 1:] @ np.einsum("cni,cni->ni", slopes, slopes)
        return products


_Curves = Callable[[ItemModel, Floats], Floats]
"""From items and θ, (nodes, 1), to some curves of each item, (curves, nodes, items)."""


def _expected(items: ItemModel, theta: Floats) -> Floats:
    return items.expected_score(theta)[None]


def _by_score(items: ItemModel, theta: Floats) -> Floats:
    """Among right-or-wrong items, the curves of wrong answers would only repeat the others."""
    return items.probabilities(theta) if items.max_score.max() > 1 else _expected(items, theta)


def _at_least(items: ItemModel, theta: Floats) -> Floats:
    """The probability of each score above 0, or a higher one."""
    if (top := items.max_score.max()) == 1:
        return _expected(items, theta)
    return items.probabilities(theta)[top:0:-1].cumsum(axis=0)


class _Comparison:
    """The common items' curves in the two banks, on the base's scale and on the new one."""

    def __init__(self, new: ItemModel, base: ItemModel, nodes: Quadrature, curves: _Curves) -> None:
        self.new, self.base, self.nodes, self.curves = new, base, nodes, curves
        self._ones = np.ones(len(nodes.theta))
        self.on_base, self.both = lru_cache(1)(self._on_base), lru_cache(1)(self._both)

    def _on_base(self, link: Constants) -> _Gaps:
        theta = (self.nodes.theta - link.B) / link.A
        levers = np.array([self._ones, -theta, self._ones / -link.A])
        return _Gaps(*self._moved(self.new, theta, self._base), levers, self.nodes.base)

    def _both(self, link: Constants) -> tuple[_Gaps, _Gaps]:
        stretched = link.A * self.nodes.theta
        moved = self._moved(self.base, stretched + link.B, self._new)
        levers = np.array([self._ones, stretched, self._ones])
        return self.on_base(link), _Gaps(*moved, levers, self.nodes.new)

    def _moved(self, items: ItemModel, theta: Floats, other: Floats) -> tuple[Floats, Floats]:
        here, beside = (self.curves(items, theta[:, None] + step) for step in (0, _STEP))
        beside -= here
        beside *= 1 / _STEP
        return np.subtract(here, other, out=here), beside

    @cached_property
    def _base(self) -> Floats:
        return self.curves(self.base, self.nodes.theta[:, None])

    @cached_property
    def _new(self) -> Floats:
        return self.curves(self.new, self.nodes.theta[:, None])


def by_common_items(
    new: ItemModel, base: ItemModel, nodes: Quadrature
) -> tuple[dict[str, Constants], dict[str, Floats]]:
    """Every method's constants (Kolen and Brennan, 2004), and their covariances, each (2, 2).

    Mean/mean takes A as the ratio of the mean slopes, and mean/sigma as that of the difficulties'
    SDs, or NaN if they do not vary. In both, B equates the mean difficulties, among which every
    step counts as one. Haebara minimises the squared gaps between the two curves of each score of
    each item, and Stocking-Lord those between the two expected totals. Rasch items have the same
    slope in both banks, so A is 1 by every method.

    The covariance is what comes of resting on these few items. Each of g parts of them is left out
    in turn, and it is (g − 1) / g times the sum of the constants' squared deviations (Haberman, Lee
    and Qian, 2009). It needs nothing but the parameters, and takes in slight drift as well as their
    errors of estimation. The least-squares constants take one Gauss-Newton step for each part.
    """
    parts, same_unit = min(len(new), _MOST_PARTS), share_a_unit(new, base)
    # The first column keeps every item.
    kept = (np.arange(len(new))[:, None] % parts != np.arange(-1, parts)).astype(float)
    mean_mean, mean_sigma = _by_moments(new, base, kept, same_unit)
    found = [Constants(*own[0].tolist()) for own in (mean_mean, mean_sigma)]
    by_score = totals = _Comparison(new, base, nodes, _by_score)
    if new.max_score.max() > 1:
        totals = _Comparison(new, base, nodes, _expected)

    def haebara(link: Constants) -> Floats:
        one, other = (side.products() for side in by_score.both(link))
        return np.asarray((one + other) @ kept)

    def stocking_lord(link: Constants) -> Floats:
        one, other = (side.summed(kept).products() for side in totals.both(link))
        return one + other

    without = np.zeros((len(COMMON_ITEM_METHODS), parts, 2))
    # What is left may have no spread of difficulty.
    without[:2] = mean_mean[1:], np.where(np.isnan(mean_sigma), mean_mean, mean_sigma)[1:]
    link, free = found[0], slice(1 + same_unit, 3)
    for steps, method in zip(without[2:], (haebara, stocking_lord), strict=True):
        link, products = _minimum(method, link, same_unit, 1e-7)
        found.append(link)
        left = products[..., 1:].T
        steps[:, same_unit:] = newton_step(left[:, free, 0], left[:, free, free])
        steps[:, 0] *= link.A
    without -= without.mean(axis=1, keepdims=True)
    covariances = without.mT @ without * ((parts - 1) / parts)
    return (
        dict(zip(COMMON_ITEM_METHODS, found, strict=True)),
        dict(zip(COMMON_ITEM_METHODS, covariances, strict=True)),
    )


def _by_moments(new: ItemModel, base: ItemModel, kept: Floats, same_unit: bool) -> Floats:
    """A and B by mean/mean and by mean/sigma, (2, columns, 2), from the items that each column of
    `kept` marks with 1."""
    steps = np.array([Arrays.of(items).steps for items in (new, base)])
    known, count = np.isfinite(steps), new.max_score @ kept
    centres = steps.sum(axis=(1, 2), keepdims=True, where=known) / count[0]
    centred = np.where(known, steps - centres, 0)
    means = centred.sum(axis=2) @ kept / count
    variances = (centred * centred).sum(axis=2) @ kept / count - means**2
    variances[variances < 1e-12] = np.nan
    slopes = new.discrimination @ kept / (base.discrimination @ kept)
    slopes = np.where(same_unit, 1.0, [slopes, np.sqrt(variances[1] / variances[0])])
    means += centres[:, 0]
    return np.dstack([slopes, means[1] - slopes * means[0]])


def share_a_unit(new: ItemModel, base: ItemModel) -> bool:
    """Whether these are Rasch items: one slope, the same in both banks, and no guessing."""
    slopes = np.append(new.discrimination, base.discrimination)
    return bool(
        np.ptp(slopes) == 0 and max(i.expected_score(-1e3).max() for i in (new, base)) < 1e-9
    )


def _minimum(
    criterion: Callable[[Constants], Floats], start: Constants, same_unit: bool, tolerance: float
) -> tuple[Constants, Floats]:
    """The link that minimises a criterion, and the criterion's last value. That is laid out as
    `_Gaps.products`, and its first column counts."""
    free, products = slice(1 + same_unit, 3), np.empty(0)

    def link(x: Floats) -> Constants:
        return _constants(np.array([0, *x][-2:]), start)

    def quadratic(x: Floats) -> Quadratic:
        nonlocal products
        products = criterion(link(x))
        return float(products[0, 0, 0]) / 2, products[0, free, 0], products[free, free, 0]

    return link(minimum(quadratic, np.zeros(2 - same_unit), tolerance)[0]), products


def find_drift(new: ItemModel, base: ItemModel, nodes: Quadrature) -> Bools:
    """The items whose gap is over `DRIFT`, and over three times the median gap.

    Drifted items pull a least-squares link toward themselves, and so hide each other. The gaps are
    therefore taken under the link that minimises their plain sum, which follows the majority. That
    is least squares with each item weighted by the inverse of its gap.
    """
    if len(new) < _FEWEST_TO_OUTVOTE:
        return np.zeros(len(new), bool)
    comparison = _Comparison(new, base, nodes, _at_least)

    def sum_of_gaps(link: Constants) -> Floats:
        products = comparison.on_base(link).products() / new.max_score
        gaps = np.sqrt(products[0, 0] + _SMALL_GAP**2)
        products = products @ (1 / gaps[:, None])
        products[0, 0] = 2 * gaps.sum()
        return np.asarray(products)

    slope = median((new.discrimination / base.discrimination).tolist())
    start = Constants(slope, median((base.difficulty - slope * new.difficulty).tolist()))
    link, _ = _minimum(sum_of_gaps, start, share_a_unit(new, base), 1e-3)
    found = _widest(comparison.on_base(link).gaps, nodes)
    return np.asarray(found > max(DRIFT, _OUTLYING * median(found.tolist())))


def curve_gaps(linked: ItemModel, base: ItemModel, nodes: Quadrature) -> Floats:
    """The root mean square difference between each item's two curves, (items,). An item with
    several steps has a curve for reaching each, and the widest gap counts."""
    one, other = (_at_least(items, nodes.theta[:, None]) for items in (linked, base))
    return _widest(one - other, nodes)


def _widest(gaps: Floats, nodes: Quadrature) -> Floats:
    return np.asarray(np.sqrt(nodes.base @ gaps**2).max(axis=0))


def score_moments(forms: Sequence[ItemModel]) -> tuple[float, float]:
    """The mean and SD of the total score in a standard normal population, by 20-point
    Gauss-Hermite integration. Several forms are each given to an equal share of it."""
    theta, weights = np.polynomial.hermite_e.hermegauss(20)
    weights = weights / weights.sum() / len(forms)
    mean = square = 0.0
    for form in forms:
        probabilities = form.probabilities(theta[:, None])
        scores = np.arange(len(probabilities))
        first, second = np.tensordot([scores, scores**2], probabilities, 1)
        true_score, error_variance = first.sum(axis=1), (second - first**2).sum(axis=1)
        mean += weights @ true_score
        square += weights @ (true_score**2 + error_variance)
    return float(mean), float(np.sqrt(max(square - mean**2, 0)))


def by_score_moments(forms: Sequence[ItemModel], mean: float, sd: float) -> Constants:
    """Divgi's method: the constants under which the forms' scores have this mean and SD."""

    def misses(x: Floats) -> Floats:
        moved = [form.rescaled(*_constants(x)) for form in forms]
        return np.subtract(score_moments(moved), (mean, sd))

    def squares(x: Floats) -> Quadratic:
        here = misses(x)
        slopes = np.array([misses(x + step) - here for step in _STEP * np.eye(2)]) / _STEP
        return float(here @ here) / 2, slopes @ here, slopes @ slopes.T

    found, _ = minimum(squares, np.zeros(2), 1e-8)
    if abs(misses(found)).max() > 1e-4:
        own = score_moments(forms)
        raise InputError(
            f"no A and B give these {len(forms[0])} items a mean of {mean:.2f} and an SD of "
            f"{sd:.2f} (as calibrated, {own[0]:.2f} and {own[1]:.2f}); "
            "the equating must be in total scores on exactly these items"
        )
    return _constants(found)


def _constants(x: Floats, start: Constants = _SAME) -> Constants:
    """A link with its log A and B moved by x. Searching on log A keeps A positive."""
    return Constants(start.A * math.exp(min(max(x[0], -10), 10)), start.B + float(x[1]))
