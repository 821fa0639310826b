"""Dividing a sample into the cohorts within which people are ranked."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.errors import InputError, listing
from cat_engine.scoring.norms import (
    AGE_MARGIN,
    OUTSIDE,
    By,
    NormCohort,
    Norms,
    calendar,
    group_key,
    group_name,
    months_old,
)
from cat_engine.types import Floats, Ints

Dates = NDArray[np.datetime64]

FEWEST_IN_COHORT = 30


@dataclass(frozen=True, eq=False)
class Facts:
    """What may place people in cohorts. Every array is (people,), with NaT or "" for a blank."""

    born: Dates | None = None
    tested: Dates | None = None
    groups: NDArray[np.object_] | None = None
    grouping: str = "group"
    """What the groups are, such as `grade`."""

    def cohorts(self, norms: Norms, people: int) -> Ints:
        if norms.by is None:
            return np.zeros(people, np.intp)
        return norms.cohorts_of(self.born, self.tested, self.groups)

    def blank(self, by: By) -> NDArray[np.bool_]:
        if by == "group":
            return np.asarray(self.groups == "")
        dates = (self.born, self.tested) if by == "age" else (self.born,)
        return np.asarray(np.isnat(np.array(dates)).any(axis=0))

    def needed(self, by: By) -> str:
        return {"group": f"a {self.grouping}", "age": "both dates", "birth": "a birth date"}[by]


class Division(NamedTuple):
    """How to divide a sample. With `by` None, everyone is ranked together."""

    by: By | None = None
    months: int = 4
    """The width of an age band or a birth cohort."""
    born: tuple[date | None, date | None] = (None, None)
    """Whoever was born outside these dates belongs to an end cohort."""
    fewest: int = FEWEST_IN_COHORT

    def cohorts(self, facts: Facts, counts: Floats) -> list[NormCohort]:
        """The cohorts, without their scales. `counts` is how many ranked people each row is."""
        if self.by is None:
            return [NormCohort(scales={})]
        if self.months < 1 or self.fewest < 1:
            raise InputError("a cohort needs at least one month and one person")
        if not (ranked := (counts > 0) & ~facts.blank(self.by)).any():
            raise InputError(f"nobody has a score, a weight and {facts.needed(self.by)}")
        if facts.groups is not None and self.by == "group":
            return self._groups(facts.groups[ranked].tolist(), counts[ranked], facts.grouping)
        if self.by == "age":
            months = months_old(facts.born, facts.tested)[ranked].astype(int)
            return [
                NormCohort(months_from=first, months_to=last, scales={})
                for first, last in self._bands(months, counts[ranked], origin=0)
            ]
        return self._births(self.moved_into_span(facts)[ranked], counts[ranked])

    def moved_into_span(self, facts: Facts) -> Dates:
        """The birth dates, with those outside the stated span moved to its ends."""
        born, (first, last) = np.asarray(facts.born), self.born
        if first and last and first > last:
            raise InputError("the range of birth dates ends before it begins")
        born = np.maximum(born, np.datetime64(first, "D")) if first else born
        return np.minimum(born, np.datetime64(last, "D")) if last else born

    def _births(self, born: Dates, counts: Floats) -> list[NormCohort]:
        """Runs of whole months of birth, counted from a January."""
        months = calendar(born)[0]
        january = int(months.min() if self.born[0] else np.median(months)) // 12 * 12
        return [
            NormCohort(born_from=np.datetime64(first, "M").item(), scales={})
            for first, _ in self._bands(months, counts, january)
        ]

    def _bands(self, months: Ints, counts: Floats, origin: int) -> list[tuple[int, int]]:
        """The first and last month of each band, which are multiples of the width from `origin`.

        A band of too few people joins its neighbour, or else one person would be their own 50th
        percentile. A few people far from all others, as a mistyped year makes, are in no band.
        """
        # Far is over a year, or more in a sample of many ages, whose ends are always thin.
        far = max(12, float(np.ptp(np.quantile(months, [0.25, 0.75]))) / 4)
        by_month = np.bincount(months - (first := months.min()), counts).astype(float)
        months, counts = first + by_month.nonzero()[0], by_month[by_month > 0]
        steps, which = np.unique((months - origin) // self.months, return_inverse=True)
        starts, sizes = steps * self.months + origin, np.bincount(which, counts).astype(float)
        gaps = np.flatnonzero(np.diff(starts) - self.months > far) + 1
        everyone = np.arange(len(starts))
        runs = [run for run in np.split(everyone, gaps) if sizes[run].sum() >= self.fewest]
        joined = []
        for run in runs or [everyone]:
            # A handful just past either end are ranked in the end band without widening it.
            own, few = months[np.isin(which, run)], sizes[run] < self.fewest / 3
            if len(run) > 2 and few[0] and starts[run[1]] - own.min() <= AGE_MARGIN:
                run = run[1:]
            if len(run) > 2 and few[-1] and own.max() - starts[run[-2]] < self.months + AGE_MARGIN:
                run = run[:-1]
            joined += _joined(run, sizes, self.fewest)
        if small := sum(int((sizes[band] < self.fewest).sum()) for band in joined if band[1:]):
            warnings.warn(
                f"cohorts of fewer than {self.fewest} people (`min_cohort=`) joined a neighbour: "
                f"{small} of {sum(map(len, joined))}",
                stacklevel=2,
            )
        return [(int(starts[band[0]]), int(starts[band[-1]]) + self.months - 1) for band in joined]

    def _groups(self, names: Sequence[str], counts: Floats, grouping: str) -> list[NormCohort]:
        """Groups under their first spelling, with numbers in order. A group has no neighbour to
        join, so one that is too small is left out."""
        keys = {name: group_key(name) for name in dict.fromkeys(names)}
        spelling = {key: group_name(name) for name, key in reversed(keys.items())}
        sizes = dict.fromkeys(sorted(spelling, key=_in_order), 0.0)
        for name, count in zip(names, counts.tolist(), strict=True):
            sizes[keys[name]] += count
        if max(sizes.values()) < self.fewest:
            raise InputError(
                f"no {grouping} has {self.fewest} people, and the largest {max(sizes.values()):g}; "
                "`min_cohort=` allows fewer"
            )
        if small := [spelling[key] for key, size in sizes.items() if size < self.fewest]:
            warnings.warn(
                f"a {grouping} of fewer than {self.fewest} people (`min_cohort=`) gets no norms: "
                f"{listing(small)}",
                stacklevel=2,
            )
        kept = [spelling[key] for key, size in sizes.items() if size >= self.fewest]
        return [NormCohort(group=name, scales={}) for name in kept]


def warn_of_outsiders(facts: Facts, by: By | None, cohort: Ints) -> None:
    if by is None:
        return
    blank = facts.blank(by)
    lacking = facts.needed(by)
    outside = "in a group without norms" if by == "group" else "far outside the table's ages"
    for who, rows in {f"without {lacking}": blank, outside: (cohort == OUTSIDE) & ~blank}.items():
        if rows.any():
            warnings.warn(f"people {who} have no percentile: {rows.sum():,}", stacklevel=2)


def _in_order(key: str) -> tuple[bool, int, str]:
    """K before 1, and 2 before 10."""
    return key.isdecimal(), len(key), key


def _joined(places: Ints, sizes: Floats, fewest: int) -> list[list[int]]:
    """Neighbouring places, gathered until each gathering has enough people."""
    bands: list[list[int]] = [[]]
    for place in places.tolist():
        if sizes[bands[-1]].sum() >= fewest:
            bands.append([])
        bands[-1].append(place)
    if bands[1:] and sizes[bands[-1]].sum() < fewest:
        bands[-2:] = [bands[-2] + bands[-1]]
    return bands
