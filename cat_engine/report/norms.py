"""The text and the report of `norm`. Only the report loads matplotlib and Jinja."""

from typing import TYPE_CHECKING

import numpy as np

from cat_engine.norming import NormedSample
from cat_engine.report.text import Text, TextTable
from cat_engine.scoring.norms import Norms
from cat_engine.types import Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NAMES = {
    "theta": "θ",
    "raw": "Raw scores",
    "afqt-1": "AFQT-1",
    "afqt-2": "AFQT-2",
    "afqt-3": "AFQT-3",
}
_POINTS = (10, 25, 50, 75, 90)
_MOST_PRINTED = 16
"""More cohorts than this are listed only in the report."""


def norms_text(normed: NormedSample) -> Text:
    text: Text = [description(normed), scales(normed)]
    if 1 < len(normed.norms.cohorts) <= _MOST_PRINTED:
        text.append(_cohorts(normed, list(normed.scales)[-1]))
    return text


def norms_page(normed: NormedSample) -> str:
    from cat_engine.report.page import Block, Heading, Plot, Table, Verdict, page

    several = len(normed.norms.cohorts) > 1
    blocks: list[Block] = [Verdict(description(normed)), Table(*scales(normed))]
    if several:
        title = "The groups" if normed.norms.by == "group" else "The age gradient"
        caption = "Each cohort's weighted mean, in SDs of the whole sample."
        blocks += [Heading(title), Plot(_gradients(normed), caption)]
    first = "youngest" if normed.norms.by == "age" else "oldest"
    caption = f"A line for each cohort, the {first} darkest." if several else "Ties count by half."
    if normed.norms.by == "group":
        caption = "A line for each group."
    blocks += [Heading("From score to percentile"), Plot(_curves(normed), caption)]
    blocks += [Table(*_cohorts(normed, name)) for name in normed.scales]
    return page("Norms", blocks, f"Percentiles among {normed.norms.reference_group}")


def description(normed: NormedSample) -> str:
    sample, norms, used = normed.sample, normed.norms, normed.sample.columns
    text = f"{_NAMES[sample.kind]} of {sample.counts.sum():,.0f} people"
    if "frequency" in used:
        text += f" (counted by the column {used['frequency']})"
    text += f", weighted by the column {used['weight']}" if "weight" in used else ", unweighted"
    if norms.by is None:
        return f"{text}, in one group of all ages."
    sizes, count = _sizes(normed), len(norms.cohorts)
    span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (sizes.min(), sizes.max())))
    text += f", in {count} {'group' if norms.by == 'group' else 'cohort'}{'s' * (count > 1)}"
    text += f" of {span}"
    if norms.by == "group":
        return f"{text}, by the column {used['group']}."
    if norms.by == "age":
        return (
            f"{text}, by age on the day of the test ({used['birth date']} to {used['test date']})."
        )
    return f"{text}: the oldest {norms.label(0)}, and the youngest {norms.label(count - 1)}."


def _sizes(normed: NormedSample) -> Floats:
    placed = normed.cohort >= 0
    counts = normed.sample.counts[placed]
    return np.bincount(normed.cohort[placed], counts, len(normed.norms.cohorts)).astype(float)


def scales(normed: NormedSample) -> TextTable:
    """The age gradient is in SDs for each year older, before and after norming."""
    header = ["Scale", "People", "Mean", "SD"]
    by_age = normed.sample.facts.born is not None
    rows: list[list[object]] = []
    for name, scale in normed.scales.items():
        known = ~np.isnan(scale.percentile)
        scores, weights = scale.score[known], normed.sample.weights[known]
        mean = sd = np.nan
        if weights.any():
            mean = float(np.average(scores, weights=weights))
            sd = float(np.sqrt(np.average((scores - mean) ** 2, weights=weights)))
        gradients = [normed.gradient(scale.score), normed.gradient(scale.z)] if by_age else []
        rows.append([name, f"{normed.sample.counts[known].sum():,.0f}", mean, sd, *gradients])
    return TextTable(header + ["SDs a year older", "Once normed"] * by_age, rows)


def _cohorts(normed: NormedSample, scale: str) -> TextTable:
    norms = normed.norms
    rows = [
        [
            norms.label(place),
            f"{size:,.0f}",
            *norms.scales_of(place, [scale])[scale].score_at(_POINTS).tolist(),
        ]
        for place, size in enumerate(_sizes(normed))
    ]
    header = ["Cohort", "People", *(f"P{point}" for point in _POINTS)]
    return TextTable(header, rows, f"{scale}: the score at each percentile.")


def _gradients(normed: NormedSample) -> "Figure":
    from cat_engine.report.style import MUTED, figure, label, legend

    result, panels = figure(len(normed.scales), columns=3, height=2.8, sharey=True)
    places, axis = _axis(normed.norms)
    line = "o" if normed.norms.by == "group" else "o-"
    for panel, (name, scale) in zip(panels, normed.scales.items(), strict=True):
        known = scale.score[~np.isnan(scale.score)]
        centre, spread = (known.mean(), known.std() or 1) if len(known) else (0, 1)
        before = (normed.cohort_means(scale.score) - centre) / spread
        lines = panel.plot(places, before, line, color=MUTED, markersize=3)
        lines += panel.plot(places, normed.cohort_means(scale.z), line, markersize=3)
        panel.ticklabel_format(axis="x", useOffset=False)
        if normed.norms.by == "group":
            names = [cohort.group or "" for cohort in normed.norms.cohorts]
            turn = 45 * (len("".join(names)) > 30)
            panel.set_xticks(places, names, rotation=turn, parse_math=False)
            panel.set_xlim(places[0] - 0.5, places[-1] + 0.5)
        label(panel, name, axis, "Mean")
    legend(result, lines, ["Score", "Normed z"])
    return result


def _axis(norms: Norms) -> tuple[Floats, str]:
    """Where each cohort is drawn, and what that stands for."""
    if norms.by == "group":
        return np.arange(len(norms.cohorts), dtype=float), norms.grouping.capitalize()
    if norms.by == "age":
        bands = np.array([(cohort.months_from, cohort.months_to) for cohort in norms.cohorts])
        return (bands.mean(axis=1) + 0.5) / 12, "Age in years"
    starts = np.array([cohort.born_from for cohort in norms.cohorts], "datetime64[D]")
    if norms.cohorts[0].born_from.year == 1:  # A published table may not date its oldest.
        starts[0] = starts[1] - 120
    return 1970 + starts.astype(float) / 365.25, "Year of birth"


def _curves(normed: NormedSample) -> "Figure":
    from matplotlib import colormaps

    from cat_engine.report.style import colour, figure, label, legend

    result, panels = figure(len(normed.scales), columns=3, height=2.8, sharey=True)
    cohorts = normed.norms.cohorts
    shades = (
        colormaps["viridis"](np.linspace(0, 0.85, len(cohorts))) if cohorts[1:] else [colour(0)]
    )
    for panel, name in zip(panels, normed.scales, strict=True):
        lines = []
        for place, shade in enumerate(shades):
            scale = normed.norms.scales_of(place, [name])[name]
            lines += panel.plot(scale.scores, scale.percentiles, color=shade, linewidth=1)
        label(panel, name, "θ" if normed.norms.kind == "theta" else "Score", "Percentile")
    if normed.norms.by == "group" and len(cohorts) <= _MOST_PRINTED:
        legend(result, lines, [normed.norms.label(place) for place in range(len(cohorts))])
    return result
