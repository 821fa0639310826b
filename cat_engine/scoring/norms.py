"""A saved norm table: from a score to its percentile among people of the same age or group."""

import re
import unicodedata
from collections.abc import Sequence
from datetime import date
from itertools import pairwise
from statistics import NormalDist
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from cat_engine.errors import InputError, listing
from cat_engine.spec import Spec
from cat_engine.types import Floats, Ints

VERSIONS = (1, 2)
"""Version 2 added cohorts by age and by group. A table without them is still saved as version 1."""
ONLY_SECTION = "theta"
"""The scale of a test of one section, whose scores do not carry the section's name."""
OUTSIDE = -1
"""The cohort of someone whom the table does not describe, and who so has no percentile."""
AGE_MARGIN = 6
"""Someone within this many months of an age band is ranked in it."""
BIRTH_MARGIN = 12
"""The same for birth cohorts. It is wider because a table does not say where its last one ends."""
_LEAST_PRIOR_SD = 0.1

Kind = Literal["theta", "raw", "afqt-1", "afqt-2", "afqt-3"]
By = Literal["birth", "age", "group"]
Days: TypeAlias = ArrayLike | date | Sequence[date | None]


class Distribution(Spec):
    """Percentiles at rising scores. Between them it is linear, and beyond them level."""

    scores: tuple[float, ...] = Field(min_length=1)
    percentiles: tuple[float, ...]

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if len(self.scores) != len(self.percentiles):
            raise ValueError("scores and percentiles differ in number")
        if (np.diff(self.scores) <= 0).any() or (np.diff([0, *self.percentiles, 100]) < 0).any():
            raise ValueError("scores must rise, and percentiles rise with them from 0 to 100")
        return self

    def percentile(self, score: ArrayLike) -> Floats:
        score = np.asarray(score, float)
        return np.where(np.isnan(score), np.nan, np.interp(score, self.scores, self.percentiles))

    def score_at(self, percent: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(percent, float), self.percentiles, self.scores))

    def lowest_reaching(self, percent: float) -> float:
        """A published table may give several scores one whole percentile."""
        if percent in self.percentiles:
            return self.scores[self.percentiles.index(percent)]
        return float(self.score_at(percent))

    def moments(self) -> tuple[float, float]:
        """The mean and SD of the scores.

        A published table may stop at the 5th and 95th percentiles. So its moments are corrected
        by those of a standard normal variable that is cut off at the same percentiles.
        """
        percents = np.arange(0.1, 100, 0.2).clip(self.percentiles[0], self.percentiles[-1])
        z = np.array([NormalDist().inv_cdf(p / 100) for p in percents.clip(0.1, 99.9)])
        scores = self.score_at(percents)
        sd = float(scores.std() / z.std()) if np.ptp(z) else 0.0
        return float(scores.mean() - sd * z.mean()), sd


class NormCohort(Spec):
    """People who are ranked together: those of one age band, one group, or one span of births."""

    model_config = Spec.model_config | {"coerce_numbers_to_str": True}

    born_from: date = date.min
    months_from: int | None = Field(default=None, ge=0)
    months_to: int | None = Field(default=None, ge=0)
    """The band's first and last age, in completed months on the day of the test."""
    group: str | None = Field(default=None, pattern=r"\S")
    scales: dict[str, Distribution]
    """By section name, and `composite`."""

    @model_validator(mode="after")
    def _is_of_one_kind(self) -> Self:
        first, last = self.months_from, self.months_to
        if (first is None) != (last is None) or (first or 0) > (last or 0):
            raise ValueError("an age band needs months_from, and months_to no lower")
        if (self.born_from != date.min) + (first is not None) + (self.group is not None) > 1:
            raise ValueError("a cohort goes by only one of birth date, age and group")
        return self

    @model_serializer(mode="wrap")
    def _only_its_own_keys(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        """So a birth cohort is saved just as in version 1, which stored hashes rely on."""
        keys = {key: value for key, value in dump(self).items() if value is not None}
        if self.by != "birth":
            keys.pop("born_from", None)
        return keys

    @property
    def by(self) -> By:
        if self.group is not None:
            return "group"
        return "birth" if self.months_from is None else "age"


class Norms(Spec):
    """A norm table, as `norm` makes it and `load_norms` reads it.

    Attributes:
        kind: What was normed. Only norms of θ apply to an adaptive test.
        reference_group: Whom the percentiles describe.
        grouping: What the groups are, such as `grade`, in norms by group.
        cohorts: The people of each age or group, with a distribution for each score.
    """

    format: Literal["cat-engine/norms"] = "cat-engine/norms"
    version: Literal[1, 2] = 1
    kind: Kind = "theta"
    reference_group: str = "the norming sample"
    grouping: str = "group"
    cohorts: tuple[NormCohort, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for one, other in pairwise(self.cohorts):
            if one.by != other.by or one.scales.keys() != other.scales.keys():
                raise ValueError("cohorts must be of one kind, and have the same scales")
            if one.by == "birth" and one.born_from >= other.born_from:
                raise ValueError("cohorts must be in order of birth")
            if one.by == "age" and (one.months_to or 0) >= (other.months_from or 0):
                raise ValueError("age bands must rise, and not overlap")
        if self.by == "group" and len(self._group_places()) < len(self.cohorts):
            raise ValueError("two groups have the same name")
        object.__setattr__(self, "version", 2 if self.by in ("age", "group") else 1)
        return self

    @model_serializer(mode="wrap")
    def _only_its_own_keys(self, dump: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        return {k: v for k, v in dump(self).items() if k != "grouping" or self.by == "group"}

    @property
    def by(self) -> By | None:
        """What places a person in a cohort: `age`, `group`, `birth`, or None if all share one."""
        by = self.cohorts[0].by
        return None if by == "birth" and len(self.cohorts) == 1 else by

    def cohort(
        self,
        birth_date: date | None = None,
        test_date: date | None = None,
        group: str | int | None = None,
    ) -> int:
        """Find one person's cohort.

        Args:
            birth_date: Needed by age and by birth.
            test_date: The day of the test, needed by age.
            group: Needed by group. Case and spaces do not matter, and 3 is "3".

        Returns:
            A place in `cohorts`, or -1 for someone far outside the table's ages.

        Raises:
            InputError: If something needed is missing, or the group is unknown.
        """
        self._need(birth_date=birth_date, test_date=test_date, group=group)
        place = int(self.cohorts_of([birth_date], [test_date], [group])[0])
        if place == OUTSIDE and self.by == "group":
            raise InputError(
                f"the norms have no {self.grouping} {str(group)!r}; "
                f"for `group=`, choose from {listing((c.group for c in self.cohorts), 20)}"
            )
        return place

    def cohorts_of(
        self,
        birth_dates: Days | None = None,
        test_dates: Days | None = None,
        groups: ArrayLike | Sequence[object] | None = None,
    ) -> Ints:
        """Find many people's cohorts.

        Args:
            birth_dates: Needed by age and by birth.
            test_dates: Needed by age. One date stands for everyone's.
            groups: Needed by group.

        Returns:
            Places in `cohorts`, (people,), with -1 for a blank, an unknown group, or an age far
            outside the table.

        Raises:
            InputError: If something needed is missing.
        """
        self._need(birth_dates=birth_dates, test_dates=test_dates, groups=groups)
        if self.by == "age":
            return self.cohorts_at(months_old(birth_dates, test_dates))
        if self.by == "birth":
            return birth_cohorts([cohort.born_from for cohort in self.cohorts], birth_dates)
        if self.by == "group":
            names, places = np.asarray(groups, object).ravel().tolist(), self._group_places()
            found = {name: places.get(group_key(name), OUTSIDE) for name in set(names)}
            return np.fromiter(map(found.__getitem__, names), np.intp, len(names))
        given = (birth_dates, test_dates, groups)
        return np.zeros(max(np.asarray(values, object).size for values in given), np.intp)

    def cohorts_at(self, months: ArrayLike) -> Ints:
        """Find the cohorts of some ages, in norms by age.

        Args:
            months: Ages in completed months.

        Returns:
            Places in `cohorts`, with -1 for NaN or an age far outside the table.
        """
        bands = [(cohort.months_from or 0, cohort.months_to or 0) for cohort in self.cohorts]
        return age_bands(bands, months)

    def describe(self, cohort: int) -> str:
        """Say whom a cohort's percentiles compare with.

        Args:
            cohort: A place in `cohorts`.

        Returns:
            Words such as "pupils in spring 2026, grade 4".
        """
        if self.by is None or cohort == OUTSIDE:
            return self.reference_group
        return f"{self.reference_group}, {self.label(cohort)}"

    def label(self, cohort: int) -> str:
        """Name a cohort among the others.

        Args:
            cohort: A place in `cohorts`.

        Returns:
            Words such as "grade 4" or "aged 9 years 4 months to 9 years 7 months".
        """
        own = self.cohorts[cohort]
        if own.group is not None:  # A code such as 4 or K means nothing alone.
            code = len(own.group) <= 2 or own.group.isdecimal()
            return f"{self.grouping} {own.group}" if code else own.group
        if own.months_from is not None and own.months_to is not None:
            return f"aged {_ages(own.months_from, own.months_to)}"
        if self.by is None:
            return "everyone"
        if cohort == 0:
            return f"born before {self.cohorts[1].born_from}"
        return f"born from {own.born_from}"

    def prior(self, cohort: int, sections: Sequence[str]) -> tuple[float, float] | None:
        """Say where a cohort's test should start.

        Args:
            cohort: A place in `cohorts`.
            sections: The test's scored sections.

        Returns:
            The mean and SD of the cohort's θ, over those sections. None for birth cohorts, a
            table of one cohort, and someone outside the table.

        Raises:
            InputError: If the table lacks one of the sections.
        """
        if self.by == "birth" or len(self.cohorts) == 1 or cohort == OUTSIDE:
            return None
        scales = self.for_test(cohort, sections)
        means, sds = np.array([scales[name].moments() for name in sections]).T
        sd = float(np.sqrt(np.mean(sds**2) + means.var()))
        # Rounded, so that the items chosen do not hang on the last bits of a sum.
        return round(float(means.mean()), 4), round(max(sd, _LEAST_PRIOR_SD), 4)

    def require(self, sections: Sequence[str], kind: Kind = "theta") -> None:
        """Refuse a table of another kind of score, or one that lacks one of these sections."""
        if self.kind != kind:
            raise InputError(
                f"these are norms of {self.kind} scores, which do not apply to {kind} scores "
                "(a column of θ is known by its name: theta or SECTION_theta)"
            )
        held = self.scales_of(0, sections)
        if missing := [name for name in sections if name not in held]:
            raise InputError(f"the norms have no scale {listing(missing)}, only {listing(held)}")

    def scales(
        self,
        birth_date: date | None = None,
        sections: Sequence[str] = (),
        *,
        test_date: date | None = None,
        group: str | int | None = None,
    ) -> dict[str, Distribution]:
        """One person's scales, as `scales_of` gives their `cohort`'s."""
        return self.scales_of(self.cohort(birth_date, test_date, group), sections)

    def scales_of(self, cohort: int, sections: Sequence[str] = ()) -> dict[str, Distribution]:
        """A cohort's scales under these sections' names, or none for someone outside the table."""
        return {} if cohort == OUTSIDE else _named(self.cohorts[cohort].scales, sections)

    def for_test(self, cohort: int, sections: Sequence[str]) -> dict[str, Distribution]:
        """One cohort's scales for a test of these sections: theirs, and any for the composite."""
        self.require(sections)
        scales = _named(self.cohorts[cohort].scales, sections)
        return scales | {"composite": scales[sections[0]]} if len(sections) == 1 else scales

    def _group_places(self) -> dict[str, int]:
        return {group_key(cohort.group): place for place, cohort in enumerate(self.cohorts)}

    def _need(self, **given: Any) -> None:
        """`given` is the birth date, the test date and the group, under the caller's names."""
        born, tested, group = given
        by, needs = {
            None: ("", {}),
            "birth": ("age", {born: "a birth date"}),
            "age": ("age", {born: "a birth date", tested: "the day of the test"}),
            "group": (self.grouping, {group: f"one of {listing(c.group for c in self.cohorts)}"}),
        }[self.by]
        for name, what in needs.items():
            if given[name] is None:
                raise InputError(f"these norms are by {by}, so they need {what}: give `{name}=`")


def group_key(name: object) -> str:
    """What the spellings of one group share: no case or spaces, and 3 for "03" or 3.0.

    None and NaN give "", which is no group.
    """
    if name is None or (isinstance(name, float) and np.isnan(name)):
        return ""
    key = "".join(unicodedata.normalize("NFKC", str(name)).casefold().split())
    return re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", key)


def group_name(text: str) -> str:
    """Grade 4, even if a program has saved it as 4.0."""
    return re.sub(r"^(\d+)\.0+$", r"\1", text)


def months_old(birth_dates: Days | None, days: Days | None) -> Floats:
    """Ages on these days in completed months, (people,), with NaN where a date is blank."""
    born, day = _days(birth_dates), _days(days)
    (born_in, born_on), (month, on) = calendar(born), calendar(day)
    return np.where(np.isnat(born) | np.isnat(day), np.nan, month - born_in - (on < born_on))


def calendar(days: np.typing.NDArray[np.datetime64]) -> tuple[Ints, Ints]:
    """Each day's month, counted from January 1970, and its day of that month, from 0."""
    numbers = np.where(np.isnat(days), 0, days.astype(np.int64))
    first, last = numbers.min(initial=0), numbers.max(initial=0)
    # NumPy's calendar is slow, so a large sample looks its days up in a table.
    tabled = last - first < len(days)
    dates = (np.arange(first, last + 1) if tabled else numbers).astype("datetime64[D]")
    months, places = dates.astype("datetime64[M]"), numbers - first if tabled else slice(None)
    return months.astype(np.int64)[places], (dates - months).astype(np.int64)[places]


def age_bands(bands: Sequence[tuple[int, int]], months: ArrayLike) -> Ints:
    """The nearest of these rising bands to each age, or `OUTSIDE` if none is near."""
    months, (first, last) = np.asarray(months, float), np.array(bands).T
    places = np.searchsorted((last[:-1] + first[1:]) / 2, months)
    near = (months >= first[places] - AGE_MARGIN) & (months <= last[places] + AGE_MARGIN)
    return np.where(near & (months >= 0), places, OUTSIDE)


def birth_cohorts(starts: Sequence[date], birth_dates: Days | None) -> Ints:
    """Each person's cohort, given each one's first day, or `OUTSIDE` if none is near.

    The youngest is taken to be as wide as the widest other. An undated oldest has no limit.
    """
    born, edges = _days(birth_dates), _days(starts)
    margin = np.timedelta64(round(BIRTH_MARGIN * 365.25 / 12), "D")
    end = edges[-1] + np.diff(edges[1:] if starts[2:] and starts[0] == date.min else edges).max()
    near = (born >= edges[0] - margin) & (born < end + margin)
    return np.where(near, np.searchsorted(edges[1:], born, side="right"), OUTSIDE)


def _days(dates: Days | None) -> np.typing.NDArray[np.datetime64]:
    try:
        return np.atleast_1d(np.asarray(dates, "datetime64[D]"))
    except (TypeError, ValueError):
        raise InputError("a date must be a date, or text such as 2004-12-31") from None


def _ages(first: int, last: int) -> str:
    """`9`, `20 to 24`, or `9 years 4 months to 9 years 7 months`."""
    if first % 12 == 0 and last % 12 == 11:
        ends = [str(months // 12) for months in (first, last)]
    else:
        ends = [
            f"{years} year{'s' * (years != 1)} {months} month{'s' * (months != 1)}"
            for years, months in (divmod(first, 12), divmod(last, 12))
        ]
    return " to ".join(dict.fromkeys(ends))


def _named(scales: dict[str, Distribution], sections: Sequence[str]) -> dict[str, Distribution]:
    """The scales under the sections' names, which a spreadsheet may have put in capitals."""
    absent = {name.casefold(): name for name in (*sections, "composite") if name not in scales}
    if len(sections) == 1 and sections[0].casefold() not in map(str.casefold, scales):
        absent[ONLY_SECTION] = sections[0]
    return {
        name if name in sections else absent.get(name.casefold(), name): scale
        for name, scale in scales.items()
    }
