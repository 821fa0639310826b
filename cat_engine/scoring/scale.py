"""The one place where θ becomes what is reported: scaled scores, percentiles and decisions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.irt import Estimate, Prior
from cat_engine.irt.estimators import Z_90
from cat_engine.scoring.composite import COMPOSITE, Composite, Moments, normal_cdf
from cat_engine.scoring.cuts import Cut, reaches, theta_at_percent, theta_at_scaled
from cat_engine.scoring.norms import OUTSIDE, Distribution, Norms
from cat_engine.scoring.scores import Scores
from cat_engine.scoring.settings import Level, ScaleSettings
from cat_engine.scoring.subscores import FIELDS, VERSUS_TOTAL, Subscorer
from cat_engine.types import Floats, Ints

"""A 90% interval is a score ± this many standard errors."""
NO_LEVEL = -1
WIDEST_POPULATION = 5.0
"""A prior with a greater SD is only meant to be flat, and describes nobody."""

_FEW = 50_000  # Up to this many percentiles are quicker to work out than SciPy is to load.


@dataclass(frozen=True, eq=False)
class Scale:
    """How the scores of some sections, and their composite, are reported.

    A score is named by its section, or `COMPOSITE`. `dataclasses.replace` gives the same scale for
    another test, such as a form.
    """

    bank: Bank
    sections: tuple[str, ...]
    composite: Composite = field(default_factory=Composite)
    settings: ScaleSettings = field(default_factory=ScaleSettings)
    prior: Prior = field(default_factory=Prior)
    """The population that the design assumes."""
    norms: Norms | None = None
    cohort: int | None = None
    """Whose scale this is, among the norms' cohorts. By default, the last one's."""
    items: Ints | None = None
    """The bank positions of the test's scored items. By default, all of its sections'."""
    fixed: bool = False
    """Everyone is given every item, so a cut in percent right is on their own percent."""
    decides: bool = False
    """The test stops once it has placed someone against the cuts."""
    _positions: dict[str, Ints] = field(default_factory=dict, init=False, repr=False)
    _cohorts: dict[int, "Scale"] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "sections", tuple(self.sections))
        object.__setattr__(self, "settings", self.settings.on(self.bank, self.sections))
        self.settings.check(self.bank, self.sections)
        if self.norms and self.sections:
            self.norms.require(self.sections)
        _ = self.shares, self.cut_scores, self.subscorers  # They refuse what cannot apply.

    def for_cohort(self, cohort: int) -> "Scale":
        """The scale of the people in one of the norms' cohorts, or `OUTSIDE` them all."""
        if cohort not in self._cohorts:
            self._cohorts[cohort] = replace(self, cohort=cohort)
        return self._cohorts[cohort]

    def with_cuts(self, percentiles: Sequence[float]) -> "Scale":
        """The same scale with other `composite.cuts`. Its levels stay."""
        return replace(self, composite=self.composite.but(cuts=percentiles))

    @cached_property
    def shares(self) -> Floats:
        """The sections' weights in the composite, summing to 1."""
        return self.composite.shares(self.sections)

    @property
    def decisions_only(self) -> bool:
        """Whether the test was built for its decisions, and so measures little else well."""
        return self.decides if self.settings.report is None else self.settings.report == "decisions"

    @property
    def by_percent_right(self) -> bool:
        """Whether levels go by a person's own percent right, and not by their θ."""
        return self.fixed and any(cut.unit == "percent" for cut in self.cuts)

    def is_questionnaire(self, section: str) -> bool:
        """Whether a section's answers are neither right nor wrong. Any of the bank's will do."""
        return self.settings.is_questionnaire(self.bank, section)

    @property
    def rated(self) -> bool:
        """Whether the composite rests on questionnaires alone, and so is neither good nor bad."""
        return all(map(self.is_questionnaire, self.sections or self.bank.sections))

    def in_points(self, *sections: str) -> bool:
        """Whether a summed score over these sections is in points, and not a number right."""
        return any(s in self._partial_credit or self.is_questionnaire(s) for s in sections)

    # Scaled scores

    def line(self, name: str) -> tuple[float, float] | None:
        """A score's slope and intercept, or None if it has no scaled score."""
        names = (name, *self.sections, COMPOSITE) if len(self.sections) == 1 else (name,)
        slope, intercept = (
            next((value[n] for n in names if n in value), None)
            if isinstance(value, dict)
            else value
            for value in (self.settings.slope, self.settings.intercept)
        )
        return None if slope is None or intercept is None else (slope, intercept)

    def scaled(self, name: str, theta: ArrayLike) -> Floats:
        """Each θ as a scaled score, or NaN if there is no such scale."""
        slope, intercept = self.line(name) or (np.nan, np.nan)
        scaled, step = intercept + slope * np.asarray(theta, float), self.settings.step
        if step:
            # The outer rounding keeps three steps of 0.1 from printing as 0.30000000000000004.
            scaled = (np.floor(scaled / step + 0.5) * step).round(10)
        return np.asarray(np.clip(scaled, self.settings.min, self.settings.max))

    # Percentiles

    def reference_group(self, name: str) -> str | None:
        """Whom a score's percentile compares with, or None if it has no percentile."""
        if self.decisions_only and name != COMPOSITE and len(self.sections) > 1:
            return None
        if self.norms:
            return self.norms.describe(self._cohort) if name in self._tables else None
        return self.settings.reference_group or self._bank_groups[name]

    def percentile(self, name: str, theta: ArrayLike) -> Floats:
        """The percent of the reference group who lie below each θ, or NaN if there is no group."""
        if self.reference_group(name) is None:
            return np.full(np.shape(theta), np.nan)
        if self.norms:
            return self._tables[name].percentile(theta)
        group = self.population(name)
        return _normal_percentile((np.asarray(theta) - group.mean) / group.stdev)

    def population(self, name: str) -> NormalDist:
        """A score's true values, without norms: in the bank's reference group if that is the one
        named, where each section is standard normal, and otherwise by the design's prior."""
        banks = self._bank_groups[name] and not self.settings.reference_group
        mean, sd = (value.item() for value in (Prior() if banks else self.prior).arrays())
        sd = sd if sd <= WIDEST_POPULATION else 1.0
        spread = self.composite.population_sd(self.sections) if name == COMPOSITE else 1.0
        return NormalDist(mean, sd * spread)

    # Cuts and levels

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        """Those that are reported, from the lowest."""
        if self.settings.levels == "afqt" and (
            self.decisions_only or not (self.norms or self.reference_group(COMPOSITE))
        ):
            return ()
        return self.settings.named_levels

    @cached_property
    def cuts(self) -> tuple[Cut, ...]:
        """Where decisions are made: at `composite.cuts`, and then where each level starts.

        The AFQT's categories only describe a percentile, so they add no cuts.
        """
        cuts = [Cut(f"{cut:g}", "percentile", cut, False) for cut in self.composite.cuts]
        for level in self.levels if self.settings.levels != "afqt" else ():
            cuts += [Cut(level.name, unit, value, True) for unit, value in level.cuts.items()]
        return tuple(cuts)

    @cached_property
    def cut_scores(self) -> Floats:
        """`cuts` as values of the composite. NaN for a percentile of someone outside the norms."""
        return np.array([self._cut_score(cut) for cut in self.cuts] if self.sections else [], float)

    @cached_property
    def reported_cuts(self) -> list[int]:
        """The places in `cuts` of those that a person is told of. A study judges them all.

        A percentile of no named group is kept from results, unless the test stopped by it.
        """
        ranked = self.decides or self.reference_group(COMPOSITE) is not None
        known = ~np.isnan(self.cut_scores)
        return [k for k in np.flatnonzero(known).tolist() if ranked or self.cuts[k].opens_level]

    def level(self, scores: Scores) -> Ints:
        """Each person's place in `levels`, or `NO_LEVEL`."""
        if not self.levels:
            return np.full(len(scores.composite), NO_LEVEL)
        if self.settings.levels == "afqt":
            starts = [level.percentile or 0 for level in self.levels]
            places = np.searchsorted(starts, scores.percentile, side="right") - 1
            return np.where(np.isnan(scores.percentile), NO_LEVEL, places)
        own = slice(len(self.composite.cuts), None)
        unknown = np.isnan(scores.cut_probabilities[:, own]).any(axis=1)
        return np.where(unknown, NO_LEVEL, scores.passed[:, own].sum(axis=1))

    def level_probability(self, scores: Scores) -> Floats:
        """That each person's true composite lies in their level. NaN unless levels are cuts."""
        above, level = scores.cut_probabilities[:, len(self.composite.cuts) :], self.level(scores)
        if not above.shape[1]:
            return np.full(len(level), np.nan)
        within = -np.diff(above, axis=1, prepend=1, append=0)
        return np.where(level == NO_LEVEL, np.nan, within[np.arange(len(level)), level].clip(0, 1))

    # Scores

    @cached_property
    def subscorers(self) -> list[Subscorer]:
        """One for each section, or none."""
        columns = self.settings.subscores
        return [Subscorer(self.bank, self.positions(s), columns) for s in self.sections if columns]

    def positions(self, section: str) -> Ints:
        """Where the test's scored items of a section stand in the bank."""
        if section not in self._positions:
            held = self.bank.scored(section)
            if self.items is not None:
                held = self.items[np.bincount(held, minlength=len(self.bank))[self.items] > 0]
            self._positions[section] = held
        return self._positions[section]

    def scores(
        self,
        sections: Estimate,
        composite: Moments,
        above: Floats,
        items: Ints,
        right: Ints,
        subscores: Sequence[NDArray[np.void]] = (),
        out_of: Ints | None = None,
        whole_test: Floats | None = None,
    ) -> Scores:
        """What is reported, from the estimates and the probability of being `above` each cut.

        `out_of` is the highest score on the items answered, which only partial credit needs. The
        percent right is of that, or else of the points of the `whole_test`, (people, sections). A
        questionnaire's is always of the items answered.
        """
        mean, out_of = composite.mean, items if out_of is None else out_of
        most = out_of if whole_test is None or self.rated else whole_test
        counted = [name in self._in_percent for name in self.sections]
        # A form's table by total has one column for all its sections.
        kept = slice(None) if all(counted) or right.shape[1] == 1 else np.array(counted)
        points, possible = right[:, kept].sum(axis=1), most[:, kept].sum(axis=1)
        percent = 100 * points / np.maximum(possible, 1)
        passed = mean[:, None] >= self.cut_scores
        for k, cut in enumerate(self.cuts):
            if cut.unit == "percent" and self.fixed:
                passed[:, k] = reaches(percent, cut.value)
            elif cut.unit == "scaled":  # So that no rounding error parts a level from its score.
                passed[:, k] = self.scaled(COMPOSITE, mean) >= cut.value
            elif np.isnan(self.cut_scores[k]):
                above[:, k] = np.nan
        parts = np.hstack(subscores) if subscores else np.empty((len(mean), 0), FIELDS)
        percentile = self.percentile(COMPOSITE, mean)
        return Scores(
            *sections,
            items,
            right,
            out_of,
            mean,
            composite.sd,
            percentile,
            percent,
            above,
            passed,
            parts,
        )

    def columns(self, scores: Scores) -> dict[str, NDArray[Any]]:
        """The columns of a table of scores. With several sections each has its prefix.

        A missing number is NaN, and missing text is "".
        """
        several, columns = len(self.sections) > 1, dict[str, NDArray[Any]]()
        subscores = iter(scores.subscores.T)
        for k, name in enumerate(self.sections):
            theta = scores.theta[:, k]
            percentile = self.percentile(name, theta) if several else scores.percentile
            own = self._score_columns(name, theta, scores.se[:, k]) | {"percentile": percentile}
            own |= self._counts(name, scores.items[:, k], scores.right[:, k], scores.out_of[:, k])
            own["at_bound"] = scores.at_bound[:, k]
            for part in self.subscorers[k].parts if self.subscorers else ():
                own |= self._subscore_columns(name, part.name, next(subscores))
            columns |= {f"{name}_{key}" if several else key: own[key] for key in own}
        if several:
            own = self._score_columns(COMPOSITE, scores.composite, scores.composite_se)
            own["percentile"] = scores.percentile
            columns |= {f"{COMPOSITE}_{key}": own[key] for key in own}
        if self.by_percent_right:
            columns["percent_right"] = scores.percent_right
        if self.levels:
            names = np.array([*(level.name for level in self.levels), ""])
            columns["level"] = names[self.level(scores)]
            if self.settings.levels != "afqt":
                columns["level_probability"] = self.level_probability(scores)
        for k in self.reported_cuts:
            columns[f"chance_{self.cuts[k].name}"] = scores.cut_probabilities[:, k]
        return columns

    def _score_columns(
        self, name: str, theta: Floats, se: Floats, ends: tuple[Floats, Floats] | None = None
    ) -> dict[str, NDArray[Any]]:
        columns = {"theta": theta, "se": se}
        if self.line(name):
            low, high = ends or (theta - Z_90 * se, theta + Z_90 * se)
            for key, values in ("scaled", theta), ("scaled_low", low), ("scaled_high", high):
                columns[key] = self.scaled(name, values)
        return columns

    def _counts(self, section: str, items: Ints, right: Ints, out_of: Ints) -> dict[str, Ints]:
        if self.in_points(section):
            return {"items": items, "points": right, "out_of": out_of}
        return {"items": items, "right": right}

    def _subscore_columns(
        self, section: str, part: str, scores: NDArray[np.void]
    ) -> dict[str, NDArray[Any]]:
        ends = scores["low"], scores["high"]
        columns = self._score_columns(section, scores["theta"], scores["se"], ends)
        columns |= self._counts(section, scores["items"], scores["right"], scores["out_of"])
        verdicts = np.array(VERSUS_TOTAL)[scores["versus_total"]]
        columns["versus_total"] = np.where(scores["items"] > 0, verdicts, "")
        # Not `_theta`, by which other commands know a section's column.
        named = {"" if key == "theta" else f"_{key}": values for key, values in columns.items()}
        return {f"{part}_subscore{key}": values for key, values in named.items()}

    def _cut_score(self, cut: Cut) -> float:
        if cut.unit == "theta":
            return cut.value
        if cut.unit == "scaled":
            return theta_at_scaled(cut, self.line(COMPOSITE), self.settings)
        if cut.unit == "percent":
            positions = np.concatenate([*map(self.positions, self._in_percent)])
            return theta_at_percent(cut, self.bank.parameters[positions], self.fixed)
        if self.norms and self._cohort == OUTSIDE:
            return np.nan
        if self.norms and COMPOSITE not in self._tables:
            raise InputError("a cut at a percentile needs norms that have a composite scale")
        if self.norms:
            return self._tables[COMPOSITE].lowest_reaching(cut.value)
        if cut.opens_level and self.reference_group(COMPOSITE) is None:
            raise InputError(
                f"the level {cut.name!r} starts at a percentile, but of whom? Name the group in "
                "scale.reference_group, or give scoring.norms"
            )
        return self.population(COMPOSITE).inv_cdf(cut.value / 100)

    @cached_property
    def _in_percent(self) -> Sequence[str]:
        """The sections that a percent right is over: a questionnaire beside an exam is not."""
        return [name for name in self.sections if not self.is_questionnaire(name)] or self.sections

    @cached_property
    def _partial_credit(self) -> set[str]:
        """The sections in which a rating, or an item of several points, counts."""
        several = (
            i for i in self.bank.items if (i.steps or i.scores) and (i.max_score > 1 or i.is_rating)
        )
        return {i.section for i in several if i.scored or i.section not in self.sections}

    @cached_property
    def _bank_groups(self) -> dict[str, str | None]:
        groups = {name: self.bank.reference_group(name) or None for name in self.sections}
        shared = set(groups.values())  # A composite has a rank only among one group.
        return groups | {COMPOSITE: shared.pop() if len(shared) == 1 else None}

    @property
    def _cohort(self) -> int:
        return (
            len(self.norms.cohorts) - 1 if self.norms and self.cohort is None else self.cohort or 0
        )

    @cached_property
    def _tables(self) -> dict[str, Distribution]:
        if not self.norms or self._cohort == OUTSIDE:
            return {}
        return self.norms.for_test(self._cohort, self.sections)


def _normal_percentile(z: Floats) -> Floats:
    if z.size > _FEW:
        return 100 * normal_cdf(z)
    tails = map(math.erfc, (z / -math.sqrt(2)).ravel().tolist())
    return np.asarray(50 * np.fromiter(tails, float, z.size).reshape(z.shape))
