"""Differential item functioning: whether equally able people of two groups find an item alike.

The first group of the fit is the reference, and each other group in turn is the focal one.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.calibration.answer_tables import counts_by_stratum
from cat_engine.calibration.diagnostics.items import Residuals, points_and_answers
from cat_engine.calibration.diagnostics.people import on_one_form
from cat_engine.calibration.sample import effective_mass, ratio
from cat_engine.calibration.tails import chi_square_tail
from cat_engine.irt.estimators import total_score
from cat_engine.types import Floats, Ints

STRATUM = 0.2  # SDs of θ, where people saw different items


class MantelHaenszel(NamedTuple):
    delta: Floats
    """MH D-DIF: negative when the focal group scores lower."""
    se: Floats
    chi_square: Floats
    smd: Floats
    """The standardised mean difference, focal less reference, in the item's own points."""

    @property
    def p(self) -> Floats:
        return chi_square_tail(self.chi_square, 1)

    @property
    def ets_class(self) -> NDArray[np.str_]:
        """A if |D-DIF| is under 1 or not significant. C if it is at least 1.5, and significantly
        over 1. Otherwise B, or "" where the groups cannot be compared."""
        size = np.abs(self.delta)
        negligible = (size < 1) | (self.p >= 0.05)
        large = (size >= 1.5) & (size - 1 > 1.645 * self.se)
        return np.select([np.isnan(size), negligible, large], ["", "A", "C"], "B")


def mantel_haenszel(reference: Floats, focal: Floats, max_score: Ints | int = 1) -> MantelHaenszel:
    """From each group's counts, (scores from 0, items, strata).

    χ² = (Σ F − Σ E F)² / Σ var F, where F is the sum of the focal group's scores in a stratum
    (Mantel, 1963). For a right-or-wrong item it has Mantel and Haenszel's correction of ½. The SMD
    is the mean over the focal group of the two groups' difference in their stratum.
    """
    (own, n_own), (other, n_other) = map(points_and_answers, (focal, reference))
    n, points = np.maximum(n_own + n_other, 1e-12), own + other
    squares = np.tensordot(np.arange(len(focal)) ** 2, focal + reference, 1)
    # Under weights a stratum can hold less than two people's worth, and N − 1 must stay positive.
    variance = n_own * n_other * (n * squares - points**2) / (n * n * np.maximum(n - 1, n / 2))
    excess = np.abs((own - n_own * points / n).sum(axis=1))
    excess -= 0.5 * (excess >= 0.5) * (max_score == 1)
    chi_square = ratio(excess**2, variance.sum(axis=1))
    differences = np.nansum(own - n_own * ratio(other, n_other), axis=1)
    smd = ratio(differences, (n_own * (n_other > 1e-12)).sum(axis=1))
    # An odds ratio of 0 or infinity gets one more stratum, with half a person in each cell.
    endless = ~(_odds_ratio(reference, focal)[0] > 0) & np.isfinite(chi_square)
    extra = np.zeros((*focal.shape[:2], 1))
    extra[:2, endless] = 0.5
    alpha, se = _odds_ratio(*(np.dstack([counts, extra]) for counts in (reference, focal)))
    return MantelHaenszel(-2.35 * np.log(alpha), 2.35 * se, chi_square, smd)


def _odds_ratio(reference: Floats, focal: Floats) -> tuple[Floats, Floats]:
    """The common odds ratio α, of which MH D-DIF = −2.35 ln α, and the standard error of ln α.

    In a stratum of N people, A of the reference group reach a score and B do not, and of the focal
    group C and D. Then α = Σ (A D / N) / Σ (B C / N), over the strata and the scores above 0 (Liu
    and Agresti, 1996). The variance is theirs, averaged over which group comes first. With one
    score above 0 these are Mantel and Haenszel's α, and Robins, Breslow and Greenland's variance.
    """
    a, c = (counts[:0:-1].cumsum(axis=0) for counts in (reference, focal))  # Highest score first.
    b, d = (counts[:-1].cumsum(axis=0)[::-1] for counts in (reference, focal))
    n = np.maximum((reference + focal).sum(axis=0), 1e-12)
    top = (a * d / n).sum(axis=(0, 2))
    alpha, spread = ratio(top, (b * c / n).sum(axis=(0, 2)))[:, None], np.zeros(n.shape)
    for j, k in combinations_with_replacement(range(len(a)), 2):
        spread += (1 + (j < k)) * (
            a[j] * d[k] * (a[k] + d[j] + alpha * (b[k] + c[j]))
            + alpha * b[k] * c[j] * (a[j] + d[k] + alpha * (b[j] + c[k]))
        )
    return alpha[:, 0], np.sqrt(ratio((spread / (n * n)).sum(axis=1), 2 * top**2))


class Curves(NamedTuple):
    """Score tests of whether the two groups' curves differ, each on one degree of freedom."""

    level: Floats
    """z, positive when the focal group's curve is higher."""
    slope: Floats
    """z, positive when it is steeper: the test of non-uniform DIF."""
    slope_gap: Floats
    """About the root-mean-square gap that the slopes put between the curves, as a share of the
    highest score."""

    @property
    def level_p(self) -> Floats:
        return chi_square_tail(self.level**2, 1)

    @property
    def slope_p(self) -> Floats:
        return chi_square_tail(self.slope**2, 1)


class Dif(NamedTuple):
    """Arrays are (focal groups, items)."""

    reference: str
    focal: tuple[str, ...]
    matched_on: str
    mh: MantelHaenszel
    curves: Curves

    @property
    def evidence(self) -> Floats:
        """The larger χ² of uniform and non-uniform DIF, or -1 where there is neither."""
        return np.nan_to_num(np.fmax(self.mh.chi_square, self.curves.slope**2), nan=-1)

    @property
    def most(self) -> Ints:
        """For each item, the focal group that differs most significantly."""
        return np.asarray(self.evidence.argmax(axis=0))


def measure_dif(residuals: Residuals) -> Dif:
    """Of the items in a fit of several groups."""
    sample = residuals.solution.sample
    matched_on, strata = _strata(residuals)
    reference, tests = _counts(residuals, strata, 0), []
    for group in range(1, len(sample.groups)):
        mh = mantel_haenszel(reference, _counts(residuals, strata, group), residuals.max_score)
        tests.append([*mh, *_compare_curves(residuals, group)])
    table = np.array(tests).swapaxes(0, 1)
    first, *others = sample.groups
    return Dif(first, tuple(others), matched_on, MantelHaenszel(*table[:4]), Curves(*table[4:]))


def _strata(residuals: Residuals) -> tuple[str, Ints]:
    """What people are matched on, which counts the studied item too, and each one's stratum.
    On one form, the few with a blank have no total, and get -1."""
    sample = residuals.solution.sample
    if on_one_form(sample.responses):
        name = "number right" if residuals.max_score.max() == 1 else "total score"
        totals = total_score(sample.responses.answers)
        return name, np.where(sample.lengths == sample.items, totals, -1)
    # Under their own groups' priors, people with the same answers would not be matched.
    theta, width = residuals.solution.pooled_theta, STRATUM * residuals.solution.moments[1]
    strata: Ints = np.unique(np.floor(theta / width), return_inverse=True)[1]
    return "θ", strata


def _counts(residuals: Residuals, strata: Ints, group: int) -> Floats:
    """How many of one group got each score, (scores, items, strata)."""
    sample = residuals.solution.sample
    rows = np.flatnonzero((sample.group == group) & (strata >= 0))
    responses, mass = sample.responses.people(rows), effective_mass(sample.responses)[rows]
    shape = len(residuals.counts), sample.items, int(strata.max()) + 1
    return counts_by_stratum(responses, mass, strata[rows], shape)


def _compare_curves(residuals: Residuals, group: int) -> Curves:
    """One Newton step from the common curve gives each group an intercept and a slope."""
    (own, own_covariance, held), (other, other_covariance, other_held) = (
        residuals.line(residuals.solution.counts_by_group[g]) for g in (group, 0)
    )
    change, covariance = own - other, own_covariance + other_covariance
    precision = np.linalg.inv(covariance)
    level = (precision @ change[..., None])[:, 0, 0] / np.sqrt(precision[:, 0, 0])
    slope = change[:, 1] / np.sqrt(covariance[:, 1, 1])
    # The variance of θ about the point where the two curves are best compared.
    spread = 1 / (covariance[:, 1, 1] * precision[:, 0, 0])
    per_logit = ratio(residuals.variance, residuals.answers * residuals.max_score)
    gap = np.abs(change[:, 1]) * np.sqrt(spread) * per_logit
    return Curves(*np.where(np.minimum(held, other_held) > 1, [level, slope, gap], np.nan))
