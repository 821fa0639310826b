"""The text of a simulation, and the words that a comparison shares with it."""

from collections.abc import Sequence

import numpy as np

from cat_engine.report.figures import percent_of
from cat_engine.report.text import Text, TextTable, ordinal
from cat_engine.scoring import composite
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.performance import (
    COMPOSITE,
    CutKey,
    Performance,
    assumed_line,
    cut_metric,
    metric_name,
)

COLUMNS = {
    "items": ("Items", ".1f"),
    "minutes": ("Minutes", ".0f"),
    "correlation": ("Correlation", ".3f"),
    "reliability": ("Reliability", ".3f"),
    "rmse": ("RMSE", ".3f"),
    "bias": ("Bias", "+z.3f"),
    "se": ("Mean SE", ".3f"),
    "coverage": ("90% intervals\ncover", ".1%"),
    "scaled_rmse": ("Scaled\nRMSE", ".1f"),
    "misplaced": ("Wrong\nlevel", ".1%"),
    "out_of_time": ("Out of\ntime", ".1%"),
    "max_exposure": ("Top item\nseen by", ".0%"),
}
"""Each metric's heading and number format."""


def simulation_text(
    test: Performance, bank: str, tested: int, replay: bool, population: str
) -> Text:
    """A row for each section and for the composite, a row for each level, and notes on the rest."""
    # A replay's scores share items with their criterion, so it has no reliability or coverage.
    metrics = ["items", "correlation" if replay else "reliability", "rmse", "bias", "se"]
    metrics += [] if replay else ["coverage"]
    sections, figures = test.scale.sections, test.metrics
    scores = {COMPOSITE: sections[0]}
    if len(sections) > 1:
        scores = {name: name for name in sections} | {COMPOSITE: "composite"}
    rows = [
        [label, *(cell(figures[metric_name(m, score)], COLUMNS[m][1]) for m in metrics)]
        for score, label in scores.items()
    ]
    who = "real" if replay else "simulated"
    title = f"{test.name} on {bank}: {test.examinees:,} {who} examinees"
    lines = [assumed_line(population, test.assumed) or f"Examinees: {population}."]
    if replay:
        lines.append("Scores are compared with each person's EAP from all their answers.")
    if left_out := tested - test.examinees:
        lines.append(f"Left out, having no answer in some section: {left_out:,}.")
    if figures["minutes"] > 0:
        lines.append(f"Minutes: {figures['minutes']:.1f} on average.")
    if "out_of_time" in figures:
        lost = figures["timed_out"]
        items = f", and each lost {lost:.1f} items on average to a limit" * (lost > 0)
        lines.append(f"Out of time: {figures['out_of_time']:.1%} were cut short{items}.")
    if "scaled_mean" in figures:
        mean, sd, rmse = (figures[f"scaled_{name}"] for name in ("mean", "sd", "rmse"))
        lines.append(f"Scaled scores: mean {mean:.1f}, SD {sd:.1f}, RMSE {rmse:.1f}.")
    wrong = {cut: f"{figures[cut_metric('wrong', cut)]:.1%}" for cut in test.cuts}
    words = "Changed decisions" if replay else "Wrong decisions"
    if ranks := [f"{x} at the {cut_name(c)}" for c, x in wrong.items() if not isinstance(c, str)]:
        lines.append(f"{words}: {', '.join(ranks)} percentile.")
        lines.append(f"Percentiles are of {ranked_among(test.scale)}.")
    if levels := [f"{x} at {cut}" for cut, x in wrong.items() if isinstance(cut, str)]:
        lines.append(f"{words}: {', '.join(levels)}.")
    lines.append(
        f"Exposure: the top item is seen by {figures['max_exposure']:.0%}, "
        f"and {figures['bank_used']:.0%} of the bank is used."
    )
    reasons = (
        f"{reason} {share:.0%}" if share > 0.005 else f"{reason} under 1%"
        for reason, share in test.stop_reasons.items()
    )
    lines.append(f"Stopped by: {', '.join(reasons)}.")
    table = TextTable(["Score", *(COLUMNS[m][0] for m in metrics)], rows, title)
    tables = [table, *([_levels(test, replay)] if levels else []), *routes_table([test])]
    return [*tables, "\n".join(lines)]


def routes_table(tests: Sequence[Performance]) -> list[TextTable]:
    """The share of people on each route of the multistage tests, if there are any."""
    parts = [(t.name, section, own) for t in tests for section, own in t.routes.items()]
    tables = []
    for names in dict.fromkeys(frozenset(own) for *_, own in parts):
        alike = [part for part in parts if part[2].keys() == names]
        header = ["Test", "Section", *(name.partition(" > ")[2] or name for name in alike[0][2])]
        header = [heading.replace(" > ", "\n") for heading in header]
        rows = [
            [name, section, *(f"{own[r]:.0%}" for r in alike[0][2])] for name, section, own in alike
        ]
        tables.append(TextTable(header, rows, "Who takes each route, after the first module"))
    return tables


def _levels(test: Performance, replay: bool) -> TextTable:
    cuts = enumerate(test.scale.cuts)
    starts = {cut.name: cut_rule(test.scale, place) for place, cut in cuts if cut.opens_level}
    rows = [
        [name, starts.get(name, ""), f"{share:.1%}", f"{test.true_categories[name]:.1%}"]
        for name, share in test.categories.items()
    ]
    return TextTable(["Level", "From", "Reported", "By all answers" if replay else "True"], rows)


def lead(tests: Sequence[Performance]) -> Performance:
    """The test whose scale the forms take: the first design."""
    return next((test for test in tests if test.adaptive), tests[0])


def cut_name(cut: CutKey) -> str:
    return cut if isinstance(cut, str) else ordinal(cut)


def cut_rule(scale: Scale, place: int) -> str:
    """One of a scale's cuts in the design's own unit, and as θ."""
    _, unit, value, _ = scale.cuts[place]
    theta = f"θ {scale.cut_scores[place]:z.2f}"
    return {
        "theta": f"θ {value:zg}",
        "scaled": f"scaled score {value:g} ({theta})",
        "percentile": f"the {ordinal(value)} percentile ({theta})",
        "percent": percent_of(scale, value)
        + ("" if scale.fixed else f" on the whole pool ({theta})"),
    }[unit]


def ranked_among(scale: Scale) -> str:
    """Whom a study's percentiles are of: the reference group, or else the design's population."""
    mean, sd = (values.item() for values in scale.prior.arrays())
    named = scale.reference_group(composite.COMPOSITE)
    return named or f"a normal population with mean {mean:g} and SD {sd:g}"


def scored_by(test: Performance) -> str:
    if test.scoring != "number right":
        return test.scoring.upper()
    return "points" if test.scale.in_points(*test.scale.sections) else test.scoring


def cell(value: float, spec: str) -> str:
    return "–" if np.isnan(value) else format(value, spec)
