"""What a candidate's test reports.

A result is stored as it was issued. Fields with defaults are those that an earlier release lacked.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.scores import UNFINISHED, completed_scores, final_scores
from cat_engine.bank import Item
from cat_engine.irt.estimators import Z_90
from cat_engine.scoring.composite import COMPOSITE
from cat_engine.scoring.cuts import reaches
from cat_engine.scoring.scale import NO_LEVEL, Scale
from cat_engine.scoring.scores import Scores
from cat_engine.scoring.subscores import VERSUS_TOTAL

if TYPE_CHECKING:
    import polars as pl

Interval = tuple[float, float]


@dataclass(frozen=True, slots=True, kw_only=True)
class Score:
    """What is reported of one ability. Whatever the test has no grounds for is None.

    Attributes:
        theta: The estimate. None only for a quiz without parameters, or a subscore with no items.
        se: Its standard error.
        interval: 90%, for θ.
        scaled: θ on the design's scale, rounded and limited.
        scaled_interval: `interval` on that scale.
        percentile: From 0 to 100, in `reference_group`.
        percentile_interval: `interval` as percentiles.
        reference_group: Whom the percentile compares with, or "" if there is none.
    """

    theta: float | None = None
    se: float | None = None
    interval: Interval | None = None
    scaled: float | None = None
    scaled_interval: Interval | None = None
    percentile: float | None = None
    percentile_interval: Interval | None = None
    reference_group: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Subscore(Score):
    """The `Score` on a part of a section, from that part's own items. It has no percentile.

    Attributes:
        items: Its items that were answered.
        correct: How many of them were right or, with partial credit or ratings, their points.
        out_of: The most points that they allow. None if they are right or wrong.
        versus_total: `above` or `below` if the answers show that this part differs from the
            section, and otherwise `too rough to tell`.
    """

    items: int
    correct: int
    out_of: int | None = None
    versus_total: str


@dataclass(frozen=True, slots=True, kw_only=True)
class SectionScore(Score):
    """A section's `Score`, and how it came about.

    Attributes:
        items: Scored items answered.
        correct: How many of them were right or, with partial credit or ratings, their points.
        out_of: The most points that they allow. None if they are right or wrong.
        path: The EAP after each of them.
        stop_reason: Why it ended. Empty while the section is open.
        finished: If not, it is scored as the design's `scoring.unfinished` says.
        at_bound: ML or WLE found no interior maximum.
        subscores: By name, for each value of the design's `scale.subscores`.
    """

    items: int
    correct: int
    out_of: int | None = None
    path: tuple[float, ...]
    stop_reason: str
    finished: bool
    at_bound: bool
    subscores: dict[str, Subscore] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Decision:
    """The decision at one cut.

    Attributes:
        cut: The level that it opens, such as `Pass`, or else its percentile, such as `31`.
        percentile: For one of `composite.cuts`, that percentile. None for a level's cut.
        passed: Whether the reported score reaches it.
        probability: That the true composite does. None for a quiz without parameters.
    """

    cut: str
    percentile: float | None
    passed: bool
    probability: float | None


@dataclass(frozen=True, slots=True, kw_only=True)
class CompositeScore(Score):
    """The `Score` of the weighted mean of the sections' abilities, and the decisions made by it.

    Attributes:
        level: The name of the level reached, if the design or the bank has levels.
        level_probability: How sure that is: the probability that the true composite lies in it.
        message: What the level says to the candidate, or "".
        decisions: One for each cut.
        percent_right: Of the scored items answered or, if everyone gets the same ones, of them all.
            With partial credit it is of their points. A questionnaire has it only for its levels.
        out_of: For a quiz in points without parameters, the points that `percent_right` is of.
        category: `level`, if the levels are the AFQT's categories.
        cut_chances: By percentile, the `probability` of each decision at one of `composite.cuts`.
    """

    level: str | None = None
    level_probability: float | None = None
    message: str = ""
    decisions: tuple[Decision, ...] = ()
    percent_right: float | None = None
    out_of: int | None = None
    category: str | None = None
    cut_chances: dict[float, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Result:
    """What one candidate's test reports.

    Attributes:
        sections: By name, for each section of scored items. A quiz without parameters has none.
            One with nothing to score, such as a questionnaire that got no answer, is left out, and
            the composite is then empty.
        composite: Over the sections. With one section, it is that section's score.
        finished: Whether every section came to its end.
        predicted: Some parameters were predicted, not calibrated, so this is a practice estimate.
        provisional: The parameters rest on ratings or few answers, so a rescore may move it.
        decisions_only: The test was built for its decisions, and its scores are rough.
    """

    sections: dict[str, SectionScore]
    composite: CompositeScore
    finished: bool
    predicted: bool
    provisional: bool = False
    decisions_only: bool = False

    def to_dict(self) -> dict[str, Any]:
        """Every field, as dicts within dicts."""
        return asdict(self)

    def frame(self) -> "pl.DataFrame":
        """A row for each section, subscore and the composite, with their single-valued fields."""
        import polars as pl

        rows = []
        for name, section in self.sections.items():
            parts = [(None, section), *section.subscores.items()]
            rows += [{"score": name, "subscore": part, **asdict(own)} for part, own in parts]
        rows.append({"score": COMPOSITE, "subscore": None, **asdict(self.composite)})
        nested = ("interval", "path", "subscores", "decisions", "cut_chances")
        flat = [{k: v for k, v in row.items() if not k.endswith(nested)} for row in rows]
        return pl.DataFrame(flat, infer_schema_length=None)


def result_of(one: Cohort, interim: bool = False) -> Result | None:
    """One examinee's result as things stand. None if they have answered no scored item. An
    `interim` one guesses nothing."""
    plan, scale = one.plan, one.scale
    if not any(state.count[0] for state in one.scored):
        return None
    scores = final_scores(one) if interim else completed_scores(one)
    blank = [s for s, own in zip(scale.sections, scores.theta[0], strict=True) if math.isnan(own)]
    sections, subscores = {}, iter(scores.subscores[0])
    for k, (name, state) in enumerate(zip(scale.sections, one.scored, strict=True)):
        parts = scale.subscorers[k].parts if scale.subscorers else ()
        sections[name] = SectionScore(
            **_score(scale, name, scores.theta[0, k], scores.se[0, k]),
            items=int(scores.items[0, k]),
            correct=int(scores.right[0, k]),
            out_of=int(scores.out_of[0, k]) if scale.in_points(name) else None,
            path=tuple(state.path[0, : state.count[0]].tolist()),
            stop_reason=plan.reasons[state.reason[0]],
            finished=state.reason[0] not in UNFINISHED,
            at_bound=bool(scores.at_bound[0, k]),
            subscores={part.name: _subscore(scale, name, next(subscores)) for part in parts},
        )
    return Result(
        {name: own for name, own in sections.items() if name not in blank},
        CompositeScore() if blank else _composite(scale, scores),
        finished=all(section.finished for section in sections.values()),
        predicted=plan.predicted,
        provisional=plan.provisional,
        decisions_only=scale.decisions_only,
    )


def quiz_result_of(plan: Plan, asked: Iterable[int], scores: Mapping[str, int]) -> Result | None:
    """A session's result in a test without parameters, out of the items at these positions."""
    if not scores:
        return None
    items = [plan.bank.items[position] for position in asked]
    points = quiz_points(plan.scale, items, scores)
    return quiz_result(plan.scale, *points, len(scores) == len(items))


def quiz_points(scale: Scale, asked: Sequence[Item], scores: Mapping[str, int]) -> tuple[int, int]:
    """A quiz's points, and what they are out of. Ratings count only in a test that has nothing
    else, and then only those answered."""
    marked = [i for i in asked if not (i.is_rating or scale.is_questionnaire(i.section))]
    counted = marked or [item for item in asked if item.id in scores]
    return sum(scores.get(i.id, 0) for i in counted), sum(i.max_score for i in counted) or 1


def quiz_result(scale: Scale, right: int, out_of: int, finished: bool) -> Result:
    """The result of a test without parameters, which has only its percent right to go by."""
    percent = 100 * right / out_of
    cuts = [cut for cut in scale.cuts if cut.opens_level]
    decisions = tuple(Decision(c.name, None, bool(reaches(percent, c.value)), None) for c in cuts)
    level = scale.levels[sum(decision.passed for decision in decisions)] if cuts else None
    composite = CompositeScore(
        level=level.name if level else None,
        message=level.message if level else "",
        decisions=decisions,
        percent_right=percent,
        out_of=out_of if scale.in_points(*scale.bank.sections) else None,
    )
    return Result({}, composite, finished, predicted=False)


def _composite(scale: Scale, scores: Scores) -> CompositeScore:
    decisions = []
    for k in scale.reported_cuts:
        cut, probability = scale.cuts[k], float(scores.cut_probabilities[0, k])
        percentile = None if cut.opens_level else cut.value
        decisions.append(Decision(cut.name, percentile, bool(scores.passed[0, k]), probability))
    place = scale.level(scores).item()
    level, sure = (
        None if place == NO_LEVEL else scale.levels[place],
        scale.level_probability(scores),
    )
    marked = not scale.rated
    return CompositeScore(
        **_score(scale, COMPOSITE, scores.composite[0], scores.composite_se[0]),
        level=level.name if level else None,
        level_probability=None if math.isnan(sure[0]) else float(sure[0]),
        message=level.message if level else "",
        decisions=tuple(decisions),
        percent_right=float(scores.percent_right[0]) if marked or scale.by_percent_right else None,
        category=level.name if level and scale.settings.levels == "afqt" else None,
        cut_chances={d.percentile: d.probability or 0.0 for d in decisions if d.percentile},
    )


def _subscore(scale: Scale, section: str, part: np.void) -> Subscore:
    items, ends = int(part["items"]), (part["low"], part["high"])
    return Subscore(
        **(_score(scale, section, part["theta"], part["se"], ends) if items else {}),
        items=items,
        correct=int(part["right"]),
        out_of=int(part["out_of"]) if scale.in_points(section) else None,
        versus_total=VERSUS_TOTAL[part["versus_total"]],
    )


def _score(
    scale: Scale, name: str, theta: float, se: float, ends: Interval | None = None
) -> dict[str, Any]:
    """The fields of a `Score`. A subscore brings its interval's `ends`, and has no percentile."""
    low, high = ends or (theta - Z_90 * se, theta + Z_90 * se)
    points = np.array([low, theta, high])
    low, theta, high = points.tolist()
    fields: dict[str, Any] = {"theta": theta, "se": float(se), "interval": (low, high)}
    if scale.line(name):
        low, scaled, high = scale.scaled(name, points).tolist()
        fields |= {"scaled": scaled, "scaled_interval": (low, high)}
    if not ends and (group := scale.reference_group(name)) is not None:
        low, middle, high = scale.percentile(name, points).tolist()
        fields |= {"percentile": middle, "percentile_interval": (low, high)}
        fields["reference_group"] = group
    return fields
