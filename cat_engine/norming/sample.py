"""The percentiles and z-scores of a sample: by ranking it, or from a saved table."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from cat_engine.errors import InputError
from cat_engine.norming import procedures
from cat_engine.norming.cohorts import Division, Facts, warn_of_outsiders
from cat_engine.norming.procedures import SUBTESTS, Conversions, Scores
from cat_engine.scoring.norms import Distribution, Kind, Norms
from cat_engine.types import Floats, Ints

_DECIMALS = 6
"""Scores that agree to this many decimals are tied."""
_MOST_PLAIN_TIES = 7
_EXACT_UP_TO = 128
"""A table of no more distinct scores keeps them all."""
_TOLERANCE = 0.5


@dataclass(frozen=True, eq=False)
class Sample:
    """Every array is (people,), and an unknown score is NaN."""

    kind: Kind
    scores: Scores
    weights: Floats
    """Each row's sampling weight, times its count."""
    counts: Floats
    """How many people each row stands for."""
    facts: Facts
    conversions: Conversions | None = None
    columns: dict[str, str] = field(default_factory=dict)
    """The names of the columns that were used, by what they gave."""


class Normed(NamedTuple):
    """One scale. Every array is (people,), with NaN for those who could not be normed."""

    score: Floats
    percentile: Floats
    z: Floats


@dataclass(frozen=True, eq=False)
class NormedSample:
    sample: Sample
    norms: Norms
    cohort: Ints
    """(people,): a place in `norms.cohorts`, or `OUTSIDE`."""
    scales: dict[str, Normed] = field(repr=False)

    def gradient(self, values: Floats) -> float:
        """The weighted slope of some values on age, in their SDs for each year older."""
        facts, weights = self.sample.facts, self.sample.weights
        if facts.born is None:
            return np.nan
        days = (np.datetime64(0, "D") if facts.tested is None else facts.tested) - facts.born
        known = ~np.isnan(values) & ~np.isnat(days) & (weights > 0) & (self.cohort >= 0)
        if known.sum() < 2:
            return np.nan
        age = days[known].astype(float) / 365.25
        # A mistyped year would otherwise outweigh thousands of people.
        age = age.clip(*np.quantile(age, [0.005, 0.995]))
        (of_age, shared), (_, own) = np.cov(age, values[known], aweights=weights[known], ddof=0)
        return float(shared / of_age / np.sqrt(own)) if min(of_age, own) > 1e-12 else np.nan

    def cohort_means(self, values: Floats) -> Floats:
        """Weighted, (cohorts,)."""
        known, count = ~np.isnan(values) & (self.cohort >= 0), len(self.norms.cohorts)
        cohort, weights = self.cohort[known], self.sample.weights[known]
        total = np.bincount(cohort, weights, count)
        return np.bincount(cohort, weights * values[known], count) / np.where(total, total, np.nan)


def norm_sample(sample: Sample, division: Division, reference_group: str) -> NormedSample:
    """Rank people within their cohorts, and make the norm table."""
    scored = ~np.isnan(list(sample.scores.values())).all(axis=0)
    facts = sample.facts
    norms = Norms(
        kind=sample.kind,
        reference_group=reference_group,
        grouping=facts.grouping if division.by == "group" else "group",
        cohorts=tuple(division.cohorts(facts, sample.counts * (sample.weights > 0) * scored)),
    )
    if division.by == "birth":
        facts = replace(facts, born=division.moved_into_span(facts))
    cohort = facts.cohorts(norms, len(sample.weights))
    warn_of_outsiders(facts, norms.by, cohort)
    tables: list[dict[str, Distribution]] = [{} for _ in norms.cohorts]
    scales, members = {}, _members(cohort, len(tables))

    def rank(name: str, values: Floats) -> Floats:
        values = values.round(_DECIMALS)
        percentile, z = np.full(len(values), np.nan), np.full(len(values), np.nan)
        for place, rows in enumerate(members):
            rows = rows[~np.isnan(values[rows])]
            rows = rows[np.argsort(values[rows])]
            if not (weights := sample.weights[rows]).any():
                among = f" ({norms.label(place)})" if norms.by else ""
                raise InputError(f"nobody{among} has both a weight and a score for {name}")
            ranks = _ranks(own := values[rows], weights, sample.counts[rows])
            # Someone of weight 0 may lie between the scores that count.
            percentile[rows], z[rows] = (np.interp(own, ranks.score, each) for each in ranks[1:])
            # Every session stores its norms of θ, so they are kept small. Other tables stay
            # exact, because AFQT-3 sums their percentiles and ranks the sums, where ties matter.
            points = compact(*ranks[:2]) if sample.kind == "theta" else ranks[:2]
            tables[place][name] = Distribution(
                scores=points[0].tolist(), percentiles=points[1].tolist()
            )
        scales[name] = Normed(values, percentile, z)
        return percentile

    procedures.apply(sample.kind, sample.scores, rank, sample.conversions)
    cohorts = [c.but(scales=table) for c, table in zip(norms.cohorts, tables, strict=True)]
    return NormedSample(sample, norms.but(cohorts=cohorts), cohort, scales)


def look_up(sample: Sample, norms: Norms) -> NormedSample:
    """The percentiles of people who were not in the norming sample. Each z is Φ⁻¹ of one."""
    published = norms.kind == "raw" and sample.kind in ("afqt-1", "afqt-2")
    norms.require(
        [] if sample.kind in SUBTESTS else list(sample.scores), "raw" if published else sample.kind
    )
    cohort = sample.facts.cohorts(norms, len(sample.weights))
    warn_of_outsiders(sample.facts, norms.by, cohort)
    scales, members = {}, _members(cohort, len(norms.cohorts))

    def rank(name: str, values: Floats) -> Floats:
        values = values.round(_DECIMALS)
        norms.require([name], norms.kind)
        percentile = np.full(len(values), np.nan)
        for place, rows in enumerate(members):
            percentile[rows] = norms.scales_of(place, [name])[name].percentile(values[rows])
        scales[name] = Normed(values, percentile, ndtri(percentile.clip(1e-4, 100 - 1e-4) / 100))
        return percentile

    procedures.apply(sample.kind, sample.scores, rank, sample.conversions)
    return NormedSample(sample, norms, cohort, scales)


def _members(cohort: Ints, count: int) -> list[Ints]:
    """The rows of each cohort."""
    order = np.argsort(cohort.astype(np.min_scalar_type(-count)), kind="stable")  # By radix.
    return [*np.split(order, np.searchsorted(cohort[order], np.arange(count)))[1:]]


def _ranks(scores: Floats, weights: Floats, counts: Floats) -> Normed:
    """Of each distinct one of these rising scores.

    The percentile is the weight below it, with half weight for ties, and z is Φ⁻¹ of that. Where
    more than seven tie, z is the expected value of a normal variable within their fractile.
    """
    counted = weights > 1e-9 * weights.max()  # Less would leave an empty fractile.
    scores, weights, counts = scores[counted], weights[counted], counts[counted]
    starts = np.flatnonzero(np.diff(scores, prepend=-np.inf))
    edges = np.append(0, np.add.reduceat(weights, starts).cumsum())
    edges /= edges[-1]
    z = ndtri(share := (edges[:-1] + edges[1:]) / 2)
    tied = np.flatnonzero(np.add.reduceat(counts, starts) > _MOST_PLAIN_TIES)
    low, high = (np.exp(-(ndtri(edges[tied + k]) ** 2) / 2) / np.sqrt(2 * np.pi) for k in (0, 1))
    z[tied] = (low - high) / (edges[tied + 1] - edges[tied])
    return Normed(scores[starts], 100 * share, z)


def compact(scores: Floats, percentiles: Floats) -> tuple[Floats, Floats]:
    """Fewer points, within ½ √(p (1 - p)) percentile points of the full table: 0.25 at the median
    and 0.05 at the 1st percentile. It adds the worst-fitting points until all are that close."""
    rounded = percentiles.round(4).clip(1e-4, 100 - 1e-4)
    allowed = np.maximum(_TOLERANCE * np.sqrt(percentiles * (100 - percentiles)) / 100, 1e-3)
    kept = np.full(len(scores), len(scores) <= _EXACT_UP_TO)
    kept[[0, -1]] = True
    while True:
        [points] = kept.nonzero()
        miss = abs(np.interp(scores, scores[points], rounded[points]) - percentiles) / allowed
        worst = np.maximum.reduceat(miss, points)[:-1]
        if not (worst > 1).any():
            return scores[points], rounded[points]
        kept[:-1] |= miss[:-1] >= np.where(worst > 1, worst, np.inf).repeat(
            points[1:] - points[:-1]
        )
