"""The plots of a calibration's page."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from cat_engine.calibration.diagnostics import Diagnostics
from cat_engine.calibration.diagnostics.people import MISFIT_BELOW
from cat_engine.report.style import MUTED, PALETTE, colour, figure, label, legend
from cat_engine.types import Floats

_MOST_CURVES, _MOST_BY_GROUP = 24, 12
_LEAST_PER_DOT = 10  # answers


def plot_overview(found: Diagnostics, flagged: Sequence[str]) -> Figure:
    """The items, reliability along θ, the people's scores and their fit."""
    result, (items, reliability, scores, *rest) = figure(
        4 if found.judged else 3, columns=2 if found.judged else 3
    )
    parameters, curve, people = found.fit.parameters, found.reliability, found.people
    one_slope = found.fit.one_slope
    x, y = (
        parameters.difficulty,
        found.mean_squares.infit if one_slope else parameters.discrimination,
    )
    marked = np.isin(found.fit.responses.items, flagged)
    items.plot(x[~marked], y[~marked], "o", ms=4, alpha=0.7)
    items.plot(x[marked], y[marked], "D", ms=5, label="Flagged")
    if not one_slope:
        items.set_ylim(0, 1.08 * items.get_ylim()[1])
    place = "Difficulty b" if found.fit.max_score.max() == 1 else "Location: b, or the mean step"
    label(items, "Items", place, "Infit" if one_slope else "Slope a")
    reliability.plot(curve.theta, curve.whole, label="All the items")
    if not found.sample.complete:
        reliability.plot(curve.theta, curve.as_taken, label="As taken")
    reliability.set_ylim(0, 1.02)
    label(reliability, "Reliability", "θ")
    for panel in [reliability, items] if marked.any() else [reliability]:
        panel.legend(frameon=False, fontsize=9)
    scores.hist(people.theta, 40, weights=found.sample.mass)
    label(scores, "Scores", "θ", "People")
    judged = np.isfinite(people.fit)
    for fits in rest:
        mass = found.sample.mass[judged]
        fits.hist(people.fit[judged].clip(-5, 5), 40, range=(-5, 5), weights=mass)
        fits.axvline(MISFIT_BELOW, color=colour(1))
        label(fits, "Person fit", "lz*, flagged left of the line", "People")
    return result


def plot_curves(found: Diagnostics, flagged: Sequence[str]) -> Figure:
    """Some items' curves, one for each score, with the share who got it along θ. A right-or-wrong
    item needs only that of a right answer."""
    residuals, names = found.residuals, found.sample.responses.items
    items = np.lexsort((-residuals.answers.round(), ~np.isin(names, flagged)))[:_MOST_CURVES]
    result, panels = figure(len(items), columns=4, height=2.1, sharex=True, sharey=True)
    theta, top = _span(found), int(residuals.max_score[items].max())
    shades = [colour(k) for k in range(top + 1)]
    if top >= len(PALETTE):
        shades = [to_hex(shade) for shade in colormaps["viridis"](np.linspace(0, 0.9, top + 1))]
    for panel, j in zip(panels, items, strict=True):
        curves = found.solution.parameters[j].probabilities(theta)
        x, shares, answers = _observed(found, residuals.counts[:, j])
        size = 4 + 18 * answers / answers.max(initial=1)
        for score in range(1 if residuals.max_score[j] == 1 else 0, residuals.max_score[j] + 1):
            shade = shades[score if top > 1 else 0]
            panel.plot(theta, curves[score], color=shade, lw=1.3)
            panel.scatter(x, shares[score], size, color=shade if top > 1 else MUTED, linewidths=0)
        panel.set_ylim(-0.03, 1.03)
        label(panel, _short(names[j]))
    words = [f"Score {k}" for k in range(top + 1)] if top > 1 else ["Chance of a right answer"]
    handles = [Line2D([], [], color=shade) for shade in shades[: len(words)]]
    dots = Line2D([], [], color=MUTED, marker="o", ms=4, lw=0)
    legend(result, [*handles, dots], [*words, "Observed, along θ"], 7)
    return result


def _span(found: Diagnostics) -> Floats:
    return np.linspace(found.reliability.theta[0], found.reliability.theta[-1], 61)


def _observed(found: Diagnostics, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """From counts, (scores, nodes), to the mean θ, the share with each score and the number of
    answers in each stretch of θ that has enough. One node can hold too few to show."""
    nodes, edges, shown = found.solution.nodes, _span(found)[::4], counts.sum(axis=0)
    bins = np.digitize(nodes, edges)[:, None] == np.arange(1, len(edges))
    bins = bins[:, shown @ bins >= min(_LEAST_PER_DOT, max((shown @ bins).max(), 1e-9))]
    answers = shown @ bins
    return (shown * nodes) @ bins / answers, counts @ bins / answers, answers


def plot_groups(found: Diagnostics, flagged: Sequence[str]) -> Figure:
    """Each group's mean score along θ, as a share of the highest, for flagged items and then those
    that differ most."""
    assert found.dif is not None
    residuals, names, dif = found.residuals, found.sample.responses.items, found.dif
    by_item = dif.evidence.max(axis=0)[found.solution.columns]
    items = np.lexsort((-by_item, ~np.isin(names, flagged)))[:_MOST_BY_GROUP]
    focal = np.argsort(-dif.evidence.max(axis=1), kind="stable")[: len(PALETTE) - 1] + 1
    groups = [0, *sorted(focal)]
    result, panels = figure(len(items), columns=4, height=2.1, sharex=True, sharey=True)
    theta = _span(found)
    for panel, j in zip(panels, items, strict=True):
        curve = found.solution.parameters[j].expected_score(theta) / residuals.max_score[j]
        handles = panel.plot(theta, curve, "--", color=MUTED, lw=1)
        for place, group in enumerate(groups):
            x, shares, _ = _observed(found, found.solution.counts_by_group[group, :, j])
            y = np.arange(len(shares)) @ shares / residuals.max_score[j]
            handles += panel.plot(x, y, "o-", color=colour(place), ms=3, lw=1.2)
        panel.set_ylim(-0.03, 1.03)
        label(panel, _short(names[j]))
    legend(result, handles, ["Common curve", *(_short(found.sample.groups[g]) for g in groups)], 5)
    return result


def _short(name: str) -> str:
    return name if len(name) <= 18 else name[:17] + "…"
