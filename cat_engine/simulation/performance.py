"""How well one arm did, with Monte Carlo errors.

Reliability is the squared correlation of the reported score with the true one. Errors are by the
jackknife over groups of examinees. Every arm has the same groups, so differences are paired.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cat_engine.errors import InputError, unknown
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.arms import Arm, is_timed
from cat_engine.simulation.examinees import People
from cat_engine.simulation.study import Variant
from cat_engine.simulation.tally import Tally
from cat_engine.types import Floats

Curve = dict[str, Floats]
CutKey = float | str
"""A percentile, or the name of the level that a cut opens."""
COMPOSITE = ""
"""The composite's key in `Performance.curves`. It is empty, as its metrics have no prefix."""


@dataclass(frozen=True, eq=False, repr=False)
class Performance:
    """How well one test did.

    Attributes:
        name: The design's or the form's.
        scoring: The estimator, or `number right`.
        adaptive: False for a form.
        scale: The sections, composite and cuts by which it was judged.
        examinees: How many got a score.
        metrics: For the composite, and as `verbal_rmse` and so on for each of several sections.
        errors: The Monte Carlo standard error of each metric, or NaN.
        curves: By section, and "" for the composite: `examinees`, `bias`, `rmse`, `se` and
            `items` along true `theta`.
        information: By section: the mean `information` of the items given, at true `theta`.
        passing: By cut: the share `passed` at each true `theta` near it.
        calibration: By cut: the share who truly `reached` it, at each reported `chance`.
        categories: The share of examinees reported at each of the scale's levels.
        true_categories: The share who truly are.
        lengths: The share who answered each number of scored items.
        stop_reasons: The share of sections that ended for each reason.
        exposure: The share who were given each item, by id, for items that were given at all.
        replicates: Each metric with each group of examinees left out, for the jackknife.
        assumed: In words, what was assumed of the correlations, of time and of the parameters.
        routes: For a multistage test, by section: the share who took each route, in any panel.
    """

    name: str
    scoring: str
    adaptive: bool
    scale: Scale
    examinees: int
    metrics: dict[str, float]
    errors: dict[str, float]
    curves: dict[str, Curve]
    information: dict[str, Curve]
    passing: dict[CutKey, Curve]
    calibration: dict[CutKey, Curve]
    categories: dict[str, float]
    true_categories: dict[str, float]
    lengths: dict[int, float]
    stop_reasons: dict[str, float]
    exposure: dict[str, float]
    replicates: dict[str, Floats]
    assumed: str = ""
    routes: dict[str, dict[str, float]] = field(default_factory=dict)

    def __repr__(self) -> str:
        figures = ", ".join(f"{k} {self.metrics[k]:.3f}" for k in ("items", "reliability", "rmse"))
        return f"<{self.name} ({self.scoring}), {self.examinees:,} examinees: {figures}>"

    @property
    def cuts(self) -> tuple[CutKey, ...]:
        """Where decisions were judged: percentiles, and then the names of the levels that start."""
        return _cut_keys(self.scale)

    def difference(self, other: "Performance", metric: str) -> tuple[float, float]:
        """Compare with another test that the same people took.

        Args:
            other: A test of the same condition.
            metric: A key of `metrics`.

        Returns:
            This test's metric less the other's, and the Monte Carlo error of that difference.
        """
        gap = self.metrics[metric] - other.metrics[metric]
        return gap, _jackknife(self.replicates[metric] - other.replicates[metric])

    def to_dict(self) -> dict[str, Any]:
        """Gather everything, for JSON.

        Returns:
            The attributes but for `replicates`, with the scale's main values under `target`.
        """
        scale, parts = self.scale, dict(vars(self))
        del parts["scale"], parts["replicates"]
        sections = {name: curve for name, curve in self.curves.items() if name != COMPOSITE}
        return parts | {
            "target": {
                "sections": scale.sections,
                "shares": tuple(scale.shares),
                "cuts": self.cuts,
                "cut_scores": tuple(scale.cut_scores),
                "reference_group": scale.reference_group("composite"),
                "scale": scale.settings.model_dump(mode="json", exclude_defaults=True),
            },
            "curves": {"composite": self.curves[COMPOSITE], "sections": sections},
        }


@dataclass(frozen=True, eq=False)
class Condition:
    """The tests of a study on one bank and one population.

    Attributes:
        bank: Its name.
        population: Its name or description.
        tests: The forms, and then the designs.
        variants: By name, the design and swept settings of each adaptive test.
        verdict: A few sentences on what the figures show.
        forms: By name, the kind of each form: `fixed`, `est`, `best` or `list`.
        criterion: For real answers, in words, what stands for the truth.
    """

    bank: str
    population: str
    tests: tuple[Performance, ...]
    variants: dict[str, Variant] = field(default_factory=dict)
    verdict: str = ""
    forms: dict[str, str] = field(default_factory=dict)
    criterion: str = ""

    @property
    def cuts(self) -> list[CutKey]:
        """Those of any of the tests."""
        return list(dict.fromkeys(cut for test in self.tests for cut in test.cuts))

    @property
    def assumed(self) -> str:
        """All that the figures assume, in a line."""
        said = [test.assumed.split("; ") for test in reversed(self.tests)]
        clauses = dict.fromkeys(clause for clauses in said for clause in clauses)
        return assumed_line(self.population, "; ".join(clauses))

    def test(self, name: str, scoring: str | None = None) -> Performance:
        """Find a test.

        Args:
            name: The design's or the form's.
            scoring: For a form, `number right` in place of EAP.

        Returns:
            Its figures.

        Raises:
            InputError: There is no such test.
        """
        found = [t for t in self.tests if t.name == name and scoring in (None, t.scoring)]
        if not found:
            asked = f"{name} by {scoring}" if scoring else name
            raise unknown("test", asked, dict.fromkeys(test.name for test in self.tests))
        return min(found, key=lambda test: test.scoring != "eap")


def assumed_line(population: str, assumed: str) -> str:
    """Empty for real answers, of which nothing is assumed."""
    return f"Assumed: {population}; {assumed}." if assumed else ""


def _assumed(arm: Arm, people: People) -> str:
    unlimited = f"the time limits of {arm.name} are not simulated"
    if people.responses is not None:
        return unlimited if arm.limited else ""
    correlation = people.population.correlation if people.theta is None else None
    clauses = []
    if correlation is not None and len(arm.bank.sections) > 1:
        clauses.append(f"sections correlate {correlation:g}")
    clauses.append(
        f"strands correlate {people.strands.correlation:g}"
        if people.strands.weights
        else "each section is one ability"
    )
    clauses.append(people.about_parameters)
    if people.times:
        clauses.append(
            "log times have SDs of {:g} by person and {:g} by item".format(*people.times)
        )
    if is_timed(arm, people):
        clauses.append("time limits apply")
    elif arm.limited:
        clauses.append(f"{unlimited}, as items have no `seconds`")
    return "; ".join(filter(None, clauses))


def performance(arm: Arm, tested: People, tally: Tally) -> Performance:
    counts = tally["time", 0][0]
    if not (people := int(counts.sum())):
        raise InputError(f"nobody answered an item of every section of {arm.name!r}")
    sections, cuts = arm.scale.sections, _cut_keys(arm.scale)
    scores = [COMPOSITE, *sections] if len(sections) > 1 else [COMPOSITE]
    with np.errstate(divide="ignore", invalid="ignore"):
        estimates = _estimates(tally, scores, cuts)
    replicates = {name: values[1:][counts > 0] for name, values in estimates.items()}
    rates = tally["exposure", 0][0] / people
    security, security_errors = _security(rates[arm.bank.scored()], people, arm.adaptive)
    levels = [level.name for level in arm.scale.levels]
    reported, due = (tally["levels", 0] / people).tolist() if levels else ([], [])
    return Performance(
        arm.name,
        arm.scoring,
        arm.adaptive,
        arm.scale,
        people,
        {name: float(values[0]) for name, values in estimates.items()} | security,
        {name: _jackknife(values) for name, values in replicates.items()} | security_errors,
        {name: _accuracy_curve(tally["curve", k]) for k, name in enumerate(scores)},
        {
            s: _curve(tally["information", k], "theta", "information")
            for k, s in enumerate(sections, 1)
        },
        {cut: _curve(tally["near", k], "theta", "passed") for k, cut in enumerate(cuts)},
        {cut: _curve(tally["calibration", k], "chance", "reached") for k, cut in enumerate(cuts)},
        dict(zip(levels, reported, strict=True)),
        dict(zip(levels, due, strict=True)),
        _shares(range(tally["lengths", 0].size), tally["lengths", 0][0] / people),
        _shares(arm.reasons, tally["reasons", 0][0] / people / len(sections)),
        _shares(arm.bank.ids, rates),
        replicates,
        _assumed(arm, tested),
        {sections[k]: route_shares(own, tally["routes", k][0]) for k, own in enumerate(arm.routes)},
    )


def _estimates(tally: Tally, scores: list[str], cuts: tuple[CutKey, ...]) -> dict[str, Floats]:
    """Each metric from everyone, and then with each group left out in turn, (1 + groups,)."""

    def means(topic: str, index: int) -> Floats:
        sums = tally[topic, index]
        total = sums.sum(axis=1, keepdims=True)
        kept = np.hstack([total, total - sums])
        return np.asarray(kept[1:] / kept[0])

    estimates: dict[str, Floats] = {}
    for index, score in enumerate(scores):
        theta, bias, square, se, items, theta_square, product, covered = means("accuracy", index)
        variance, shared = theta_square - theta**2, product - theta * bias
        spread = variance + 2 * shared + square - bias**2
        varies = np.minimum(variance, spread) > 1e-9
        correlation = np.where(varies, (variance + shared) / np.sqrt(variance * spread), np.nan)
        figures = {
            "items": items,
            **({"minutes": means("time", 0)[0]} if score == COMPOSITE else {}),
            "reliability": correlation**2,
            "correlation": correlation,
            "rmse": np.sqrt(square),
            "bias": bias,
            "se": se,
            "coverage": covered,
        }
        estimates |= {metric_name(name, score): values for name, values in figures.items()}
    for index, cut in enumerate(cuts):
        false_pass, false_fail, passed = means("decisions", index)
        figures = {
            "wrong": false_pass + false_fail,
            "false_pass": false_pass,
            "false_fail": false_fail,
            "passed": passed,
        }
        estimates |= {cut_metric(name, cut): values for name, values in figures.items()}
    if ("limits", 0) in tally:
        estimates["out_of_time"], estimates["timed_out"] = means("limits", 0)
    if ("misplaced", 0) in tally:
        estimates["misplaced"] = means("misplaced", 0)[0]
    if ("scaled", 0) in tally:
        mean, square, error = means("scaled", 0)
        sd = np.sqrt((square - mean**2).clip(0))
        estimates |= {"scaled_mean": mean, "scaled_sd": sd, "scaled_rmse": np.sqrt(error)}
    return estimates


def route_shares(names: list[str], counts: Floats) -> dict[str, float]:
    """Of the routes that anyone took, with those of parallel panels pooled by name."""
    shares = dict.fromkeys(names, 0.0)
    for name, count in zip(names, counts, strict=True):
        shares[name] += float(count / max(counts.sum(), 1))
    return {name: share for name, share in shares.items() if share}


def _cut_keys(scale: Scale) -> tuple[CutKey, ...]:
    return tuple(cut.name if cut.opens_level else cut.value for cut in scale.cuts)


def metric_name(metric: str, score: str) -> str:
    return metric if score == COMPOSITE else f"{score}_{metric}"


def cut_metric(metric: str, cut: CutKey) -> str:
    return f"{metric}_{cut}" if isinstance(cut, str) else f"{metric}_{cut:g}"


def _jackknife(replicates: Floats) -> float:
    if len(replicates) < 2:
        return np.nan
    return float(np.sqrt((len(replicates) - 1) * replicates.var()))


def _security(
    rates: Floats, people: int, adaptive: bool
) -> tuple[dict[str, float], dict[str, float]]:
    """Figures from the scored items' exposure, and their errors."""
    top, length = float(rates.max()), rates.sum()
    # The share of a test that two examinees have in common (Chen, Ankenmann and Spray, 2003).
    overlap = (people * rates @ rates - length) / ((people - 1) * length) if people > 1 else np.nan
    figures = {
        "max_exposure": top,
        "overlap": float(overlap),
        "bank_used": float((rates > 0).mean()),
    }
    errors = dict.fromkeys(figures, np.nan if adaptive else 0.0)
    return figures, errors | {"max_exposure": float(np.sqrt(top * (1 - top) / people))}


def _curve(sums: Floats, *names: str) -> Curve:
    """The means in each bin that holds anyone."""
    count, *totals = sums[:, sums[0] > 0]
    return {"examinees": count} | {n: t / count for n, t in zip(names, totals, strict=True)}


def _accuracy_curve(sums: Floats) -> Curve:
    curve = _curve(sums, "theta", "bias", "rmse", "se", "items")
    return curve | {"rmse": np.sqrt(curve["rmse"])}


def _shares(names: Any, shares: Floats) -> dict[Any, float]:
    return {names[index]: float(shares[index]) for index in np.flatnonzero(shares)}
