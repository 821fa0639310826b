"""Polychoric correlations, and how each person's answers move them.

Each pair of items has its own table of scores, over the people who saw both. A bivariate normal is
cut at thresholds that reproduce the table's margins, and the correlation is the one that makes the
table most likely (Olsson's 1979 two-step estimate). For two right-or-wrong items that is the
tetrachoric correlation, which reproduces the table.

A table is held as `at_least[k, l]`: the share who scored k or more on one item and l or more on the
other. So its first column and row are the margins, and the bivariate normal gives the rest.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.special import ndtr, ndtri

from cat_engine.bank import Responses
from cat_engine.calibration.sample import head_counts, slices
from cat_engine.types import Bools, Floats, Ints

FEWEST_PEOPLE = 10
"""A pair that fewer people saw together has no correlation."""

_BLOCK = 8192
_WIDEST_ANGLE = float(np.arcsin(0.9999))
_FINE, _ROUGH = leggauss(16), leggauss(4)  # nodes and weights
_FARTHEST = 12.0  # stands for the infinite threshold of a score that nobody got
_NOBODY = 1e-12  # as a share: below it is rounding error


@dataclass(frozen=True, eq=False)
class Polychorics:
    """Every array ends in (items, items)."""

    correlations: Floats
    """NaN where too few people saw both items, or all of them answered one of the two alike."""
    people: Floats
    """How many saw both."""
    mass: Floats
    """Their total weight."""
    at_least: Floats
    """(scores, scores, items, items): each pair's table."""
    corrected: Bools
    """The continuity correction: a table that would give ±1 had half a person moved."""

    @property
    def known(self) -> Bools:
        """The pairs of different items that have a correlation."""
        return ~np.isnan(self.correlations) & ~np.eye(len(self.mass), dtype=bool)

    @property
    def margins(self) -> Floats:
        """(scores from 1, items): the share of all who saw an item who scored that or more."""
        return self.at_least[1:, 0].diagonal(axis1=1, axis2=2)

    @property
    def means(self) -> Floats:
        """(items, items): the row's mean score among those who saw both."""
        return np.asarray(self.at_least[1:, 0].sum(axis=0))

    @property
    def variances(self) -> Floats:
        """(items,): of the scores."""
        return np.asarray(
            self.at_least[1:, 1:].diagonal(axis1=2, axis2=3).sum(axis=(0, 1))
            - self.means.diagonal() ** 2
        )

    @property
    def max_score(self) -> Ints:
        """(items,): the highest that anybody got."""
        return np.asarray((self.margins > _NOBODY).sum(axis=0))

    def among(self, items: Ints) -> "Polychorics":
        return Polychorics(**{k: v[..., items[:, None], items] for k, v in vars(self).items()})

    def cells(self, first: Ints, second: Ints) -> Floats:
        """The share with each two scores, (scores, scores, pairs)."""
        return _cells(self.at_least[:, :, first, second])

    def influence(self, first: Ints, second: Ints) -> Floats:
        """How a unit of weight in each cell moves a correlation, (scores, scores, pairs): directly,
        and through the thresholds. As in Muthén (1984) and lavaan, the second derivatives of the
        log-likelihood are taken from products of the first."""
        normal = _Normal.cut_for(self.at_least[:, :, first, second])
        r, shares = self.correlations[first, second], self.cells(first, second)
        root = np.sqrt(1 - r * r)
        expected, change = normal.cells(np.arcsin(r))
        slopes = np.where(shares > _NOBODY, change / (root * expected), 0)
        weights = shares * slopes / expected
        moves = (
            slopes
            - _through_thresholds(weights, normal.h, normal.k, r)[:, None]
            - _through_thresholds(weights.swapaxes(0, 1), normal.k, normal.h, r)
        )
        moves -= (moves * shares).sum(axis=(0, 1))
        information = np.maximum((shares * slopes**2).sum(axis=(0, 1)), _NOBODY)
        return np.asarray(moves / (information * self.mass[first, second]))


def polychorics(
    responses: Responses, max_score: int | None = None, rough: bool = False
) -> Polychorics:
    """`max_score` sets the tables' size: by default, the highest score in these responses. `rough`
    is three times as fast, and good to about 0.001 for correlations as small as chance gives."""
    people, at_least = _tables(responses, max_score or max(int(responses.answers.max()), 1))
    mass = at_least[0, 0].copy()
    with np.errstate(invalid="ignore", divide="ignore"):
        at_least /= mass
    varies = (abs(at_least[1:, 0] - 0.5) < 0.5 - 1e-9).any(axis=0)
    first, second = np.nonzero(np.triu(varies & varies.T & (people >= FEWEST_PEOPLE), 1))
    tables, extreme = _corrected(at_least[:, :, first, second], people[first, second])
    at_least[:, :, first, second], at_least[:, :, second, first] = tables, tables.swapaxes(0, 1)
    corrected = np.zeros(mass.shape, bool)
    corrected[first, second] = corrected[second, first] = extreme
    correlations = np.where(np.eye(len(mass)), 1.0, np.nan)
    for part in slices(len(first), max(_BLOCK // len(tables) ** 2, 1)):
        one, other = first[part], second[part]
        correlations[one, other] = correlations[other, one] = _solve(tables[:, :, part], rough)
    return Polychorics(correlations, people, mass, at_least, corrected)


def _tables(responses: Responses, max_score: int) -> tuple[Floats, Floats]:
    """Each pair's people, (items, items), and its table in units of weight."""
    items, mass = len(responses.items), responses.mass
    counts = (mass > 0) * head_counts(responses)
    people, totals = np.zeros((items, items)), np.zeros((1 + max_score, items) * 2)
    for rows in slices(len(responses), _BLOCK):
        answers = responses.dense(rows)
        reached = np.hstack([answers > k for k in range(max_score)], dtype=float)
        rooted = reached * np.sqrt(mass[rows, None])
        totals[1:, :, 1:] += (rooted.T @ rooted).reshape((max_score, items) * 2)
        # With no blanks, one column of 1s stands for everyone's.
        seen = np.ones((len(answers), 1)) if answers.all() else (answers != 0).astype(float)
        weighted = seen.T * mass[rows]
        people += (seen.T * counts[rows]) @ seen
        totals[0, :, 0] += weighted @ seen
        totals[0, :, 1:] += (weighted @ reached).reshape(-1, max_score, items)
    totals[1:, :, 0] = totals[0, :, 1:].transpose(1, 2, 0)
    return people, np.ascontiguousarray(totals.swapaxes(1, 2))


def _corrected(tables: Floats, people: Floats) -> tuple[Floats, Bools]:
    """The tables, and which were as concordant or as discordant as their margins allow, like a
    two-by-two table with an empty cell. Those move half a person toward independence, keeping the
    margins, but never more than halfway."""
    one, other = tables[:, :1], tables[:1]
    limits = np.minimum(one, other), np.maximum(one + other - 1, 0)
    extreme = (abs(tables - limits).max(axis=(1, 2)) < 1e-9).any(axis=0)
    excess = tables - one * other
    share = 0.5 / np.maximum(people * abs(excess).max(axis=(0, 1)), 1)
    return tables - excess * (share * extreme), extreme


def _cells(at_least: Floats) -> Floats:
    cells = at_least.copy()
    cells[:-1] -= at_least[1:]
    cells[:, :-1] -= cells[:, 1:].copy()
    return cells


@dataclass(frozen=True)
class _Normal:
    """Bivariate normals, each cut so as to have the margins of a table."""

    independent: Floats
    """(scores, scores, pairs): the tables at a correlation of 0."""
    h: Floats
    k: Floats
    """(scores from 1, pairs): Φ⁻¹ of each margin."""

    @classmethod
    def cut_for(cls, tables: Floats) -> "_Normal":
        h, k = ndtri(np.clip([tables[1:, 0], tables[0, 1:]], 0, 1)).clip(-_FARTHEST, _FARTHEST)
        return cls(tables[:, :1] * tables[:1], h, k)

    def part(self, pairs: Bools) -> "_Normal":
        return _Normal(self.independent[..., pairs], self.h[:, pairs], self.k[:, pairs])

    def cells(self, angle: Floats, rough: bool = False) -> tuple[Floats, Floats]:
        """The cells' probabilities at the correlations sin α, and their derivatives along α.

        Φ₂(h, k; sin α) = Φ(h) Φ(k) + ∫₀^α exp((hk sin t − (h² + k²) / 2) / cos² t) dt / 2π.
        """
        h, k = self.h[:, None, None], self.k[:, None]
        nodes, weights = _ROUGH if rough else _FINE
        sine = np.sin(np.append((nodes + 1) / 2, 1)[:, None] * angle)
        exponent = (h * k * sine - (h * h + k * k) / 2) / (1 - sine * sine)
        integrand = np.exp(np.maximum(exponent, -100))  # Subnormal floats are slow.
        at_least, change = self.independent.copy(), np.zeros(self.independent.shape)
        at_least[1:, 1:] += angle / (4 * np.pi) * (weights @ integrand[:, :, :-1])
        change[1:, 1:] = integrand[:, :, -1] / (2 * np.pi)
        return np.maximum(_cells(at_least), _NOBODY), _cells(change)


def _solve(tables: Floats, rough: bool) -> Floats:
    """The correlations, sin α, that make these tables most likely.

    Fisher's scoring finds α, and bisects whenever a step would leave the bracket.
    """
    normal, shares = _Normal.cut_for(tables), _cells(tables)
    low, high = np.full((2, tables.shape[2]), [[-_WIDEST_ANGLE], [_WIDEST_ANGLE]])
    densities = [np.exp(-(z**2) / 2).sum(axis=0) for z in (normal.h, normal.k)]
    covariance = (tables - normal.independent).sum(axis=(0, 1))
    angle = np.clip(2 * np.pi * covariance / (densities[0] * densities[1]), -1, 1)
    unsolved = np.arange(len(angle))
    for _ in range(60):
        now = angle[unsolved]
        expected, change = normal.cells(now, rough)
        slope = (shares * change / expected).sum(axis=(0, 1))
        high[unsolved[slope < 0]], low[unsolved[slope > 0]] = now[slope < 0], now[slope > 0]
        step = now + slope / np.maximum((change**2 / expected).sum(axis=(0, 1)), 1e-300)
        inside = (low[unsolved] <= step) & (step <= high[unsolved])
        angle[unsolved] = np.where(inside, step, (low[unsolved] + high[unsolved]) / 2)
        if not (moved := abs(angle[unsolved] - now) > (0.02 if rough else 1e-5)).any():
            break
        unsolved, normal, shares = unsolved[moved], normal.part(moved), shares[..., moved]
    return np.asarray(np.sin(angle))


def _through_thresholds(weights: Floats, own: Floats, other: Floats, r: Floats) -> Floats:
    """For each score on the first item, how Σ weights × the cells' probabilities changes when one
    more person has that score or more in its margins, (scores, pairs)."""
    # A threshold's move passes people from one score to the next. Those standing at it are spread
    # over the other item's scores by the conditional normal.
    beyond = ndtr((other - r * own[:, None]) / np.sqrt(1 - r * r))
    spread = -np.diff(beyond, axis=1, prepend=1, append=0)
    by_threshold = (np.diff(weights, axis=0) * spread).sum(axis=1)
    return np.vstack([np.zeros(len(r)), by_threshold.cumsum(axis=0)])
