"""The constants A and B that take parameters to another scale: a / A and A b + B."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares, minimize

from cat_engine.errors import InputError
from cat_engine.irt import ItemModel
from cat_engine.irt.models.mixed import Arrays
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


class Quadrature(NamedTuple):
    """Abilities, (nodes,), and their weights in the new and the base group, each on its scale."""

    theta: Floats
    new: Floats
    base: Floats

    @classmethod
    def normal(cls) -> "Quadrature":
        theta = np.linspace(-4, 4, 41)
        weights = np.exp(-(theta**2) / 2)
        return cls(theta, weights / weights.sum(), weights / weights.sum())


class _Gaps(NamedTuple):
    """Between two banks' curves, under some link. A curve's gap changes with log A and B by its
    slope times two levers, which depend on the node alone."""

    gaps: Floats
    slopes: Floats
    """Both (curves, nodes, columns). A column is an item, or a sum of items."""
    levers: Floats
    """(2, nodes)."""
    weights: Floats
    """(nodes,)."""

    def summed(self, members: Floats) -> "_Gaps":
        """Between expected totals, given which items each column sums, (items, columns)."""
        return self._replace(gaps=self.gaps @ members, slopes=self.slopes @ members)

    def products(self) -> Floats:
        """The weighted sums of products of the gap and its two derivatives, (3, 3, columns). They
        hold the sum of squares, half its gradient, and half its Gauss-Newton Hessian."""
        factors = np.vstack([np.ones(len(self.weights)), self.levers])
        weights = factors[:, None] * factors * self.weights
        products = np.empty((3, 3, self.gaps.shape[2]))
        products[0, 0] = self.weights @ (self.gaps * self.gaps).sum(axis=0)
        products[0, 1:] = products[1:, 0] = weights[0, 1:] @ (self.gaps * self.slopes).sum(axis=0)
        products[1:, 1:] = weights[1:, 1:] @ (self.slopes * self.slopes).sum(axis=0)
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
        self._base, self._new = (curves(items, nodes.theta[:, None]) for items in (base, new))
        self.both = lru_cache(1)(self._both)

    def on_base(self, link: Constants) -> _Gaps:
        theta = (self.nodes.theta - link.B) / link.A
        levers = np.array([-theta, np.full(len(theta), -1 / link.A)])
        return _Gaps(*self._moved(self.new, theta, self._base), levers, self.nodes.base)

    def _both(self, link: Constants) -> tuple[_Gaps, _Gaps]:
        stretched = link.A * self.nodes.theta
        moved = self._moved(self.base, stretched + link.B, self._new)
        levers = np.array([stretched, np.ones(len(stretched))])
        return self.on_base(link), _Gaps(*moved, levers, self.nodes.new)

    def _moved(self, items: ItemModel, theta: Floats, other: Floats) -> tuple[Floats, Floats]:
        here, beside = (self.curves(items, theta[:, None] + step) for step in (0, _STEP))
        beside -= here
        beside *= 1 / _STEP
        return np.subtract(here, other, out=here), beside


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
    # What is left may have no spread of difficulty.
    without = [mean_mean[1:], np.where(np.isnan(mean_sigma), mean_mean, mean_sigma)[1:]]
    by_score = totals = _Comparison(new, base, nodes, _by_score)
    if new.max_score.max() > 1:
        totals = _Comparison(new, base, nodes, _expected)

    def haebara(link: Constants, columns: Floats = kept[:, :1]) -> Floats:
        return np.asarray(sum(side.products() @ columns for side in by_score.both(link)))

    def stocking_lord(link: Constants, columns: Floats = kept[:, :1]) -> Floats:
        return np.asarray(sum(side.summed(columns).products() for side in totals.both(link)))

    link, free = found[0], slice(1 + same_unit, 3)
    for method in (haebara, stocking_lord):
        found.append(link := _minimum(method, link, same_unit, 1e-7))
        products, steps = method(link, kept[:, 1:]).T, np.zeros((parts, 2, 1))
        steps[:, same_unit:] = np.linalg.pinv(products[:, free, free]) @ products[:, free, :1]
        without.append(steps[..., 0] * [link.A, 1])
    covariances = [np.cov(own, rowvar=False, ddof=0) * (parts - 1) for own in without]
    return (
        dict(zip(COMMON_ITEM_METHODS, found, strict=True)),
        dict(zip(COMMON_ITEM_METHODS, covariances, strict=True)),
    )


def _by_moments(new: ItemModel, base: ItemModel, kept: Floats, same_unit: bool) -> Floats:
    """A and B by mean/mean and by mean/sigma, (2, columns, 2), from the items that each column of
    `kept` marks with 1."""
    steps = np.array([Arrays.of(items).steps for items in (new, base)])
    centres = np.nanmean(steps, axis=(1, 2), keepdims=True)
    centred, count = np.nan_to_num(steps - centres), new.max_score @ kept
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
    products: Callable[[Constants], Floats], start: Constants, same_unit: bool, tolerance: float
) -> Constants:
    """The link that minimises a criterion, given as by `_Gaps.products` for one column."""
    free = slice(1 + same_unit, 3)

    def link(x: Sequence[float]) -> Constants:
        return _constants(np.array([0, *x][-2:]))

    @lru_cache(2)  # SciPy asks for the criterion and its Hessian separately.
    def at(*x: float) -> Floats:
        return products(link(x))[..., 0]

    def criterion(x: Floats) -> tuple[float, Floats]:
        return float(at(*x)[0, 0]) / 2, at(*x)[0, free]

    def hessian(x: Floats) -> Floats:
        return at(*x)[free, free]

    first = np.array([np.log(start.A), start.B][same_unit:])
    found = minimize(
        criterion,
        first,
        method="trust-exact",
        jac=True,
        hess=hessian,
        tol=tolerance * max(float(at(*first)[2, 2]), 1e-12),
        options={"maxiter": 60},
    )
    return link(found.x.tolist())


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

    slope = float(np.median(new.discrimination / base.discrimination))
    start = Constants(slope, float(np.median(base.difficulty - slope * new.difficulty)))
    link = _minimum(sum_of_gaps, start, share_a_unit(new, base), 1e-3)
    found = curve_gaps(new.rescaled(*link), base, nodes)
    return np.asarray(found > max(DRIFT, _OUTLYING * float(np.median(found))))


def curve_gaps(linked: ItemModel, base: ItemModel, nodes: Quadrature) -> Floats:
    """The root mean square difference between each item's two curves, (items,). An item with
    several steps has a curve for reaching each, and the widest gap counts."""
    one, other = (_at_least(items, nodes.theta[:, None]) for items in (linked, base))
    return np.asarray(np.sqrt(nodes.base @ (one - other) ** 2).max(axis=0))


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

    found = least_squares(misses, np.zeros(2), ftol=1e-10).x
    if abs(misses(found)).max() > 1e-4:
        own = score_moments(forms)
        raise InputError(
            f"no A and B give these {len(forms[0])} items a mean of {mean:.2f} and an SD of "
            f"{sd:.2f} (as calibrated, {own[0]:.2f} and {own[1]:.2f}); "
            "the equating must be in total scores on exactly these items"
        )
    return _constants(found)


def _constants(x: Floats) -> Constants:
    """Searching on log A keeps A positive."""
    return Constants(float(np.exp(np.clip(x[0], -10, 10))), float(x[1]))
