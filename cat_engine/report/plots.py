"""The plots of a comparison. Each takes a `Comparison` (its first condition) or a `Condition`,
and returns a matplotlib figure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cat_engine.errors import InputError
from cat_engine.report import style
from cat_engine.report.comparison import precision_of
from cat_engine.report.performance import lead, scored_by
from cat_engine.report.text import ordinal
from cat_engine.scoring import composite
from cat_engine.simulation.performance import COMPOSITE, Condition, Curve, CutKey, Performance
from cat_engine.types import Floats


class _Comparison(Protocol):
    @property
    def conditions(self) -> Sequence[Condition]: ...


Source = _Comparison | Condition
LineStyle = dict[str, Any]

MOST_LINES = 18
"""A plot of curves shows the first so many tests."""
MOST_SECTIONS = 6
_THETA = "True ability θ"


def accuracy(source: Source, section: str = COMPOSITE) -> Figure:
    """RMSE and bias along true θ, for the composite or one section."""
    tests = [t for t in _tests(source) if section in (COMPOSITE, *t.scale.sections)]
    if not tests:
        raise InputError(f"no test has a section {section!r}")
    if section:  # A test for decisions reports no section, and would dwarf those that do.
        tests = [test for test in tests if not test.scale.decisions_only] or tests
    figure, (rmse, bias) = style.figure(2, height=3.9)
    for test, look in _line_styles(source, tests):
        curve = _well_filled(test.curves.get(section, test.curves[COMPOSITE]))
        _line(rmse, curve["theta"], curve["rmse"], look)
        _line(bias, curve["theta"], curve["bias"], look)
    rmse.set_ylim(bottom=0)
    bias.axhline(0, color=style.MUTED, linewidth=0.8)
    scale = f": {section}" if section else ""
    style.label(rmse, f"Error{scale}", _THETA, "RMSE")
    style.label(bias, f"Bias{scale}", _THETA, "Score − true ability")
    first = lead(tests).scale
    for panel in (rmse, bias):
        style.scaled_axis(panel, first.line(section or composite.COMPOSITE))
        for cut, theta in zip(first.cuts, first.cut_scores, strict=True):
            if cut.opens_level and not section:
                panel.axvline(theta, color=style.MUTED, linewidth=0.8, linestyle=":")
    return _with_legend(figure, source, tests)


def information(source: Source) -> Figure:
    """Each section's information along true θ, and the reliability I / (I + 1) that it gives."""
    tests = _distinct(source)
    sections = sections_of(source)
    figure, axes = style.figure(2 * len(sections), height=3.9 if len(sections) == 1 else 3.2)
    for section, left, right in zip(sections, axes[::2], axes[1::2], strict=True):
        for test, look in _line_styles(source, tests):
            if section in test.information:
                curve = _well_filled(test.information[section], 10)
                amount = curve["information"]
                _line(left, curve["theta"], amount, look)
                _line(right, curve["theta"], amount / (amount + 1), look)
        left.set_ylim(bottom=0)
        right.set_ylim(top=1)
        style.label(left, f"Information: {section}", _THETA)
        style.label(right, f"Reliability: {section}", _THETA)
    return _with_legend(figure, source, tests)


def efficiency(source: Source) -> Figure:
    """Reliability against items and minutes. A line joins a design's swept lengths."""
    tests, variants = _condition(source).tests, _condition(source).variants
    known = [m for m in ("items", "minutes") if any(t.metrics[m] > 0 for t in tests)]
    precision, word = precision_of(_condition(source))
    series: dict[str, list[Performance]] = {}
    for test in tests:
        name = variants[test.name].series if test.name in variants else _label(test)
        series.setdefault(name, []).append(test)
    series = dict(list(series.items())[:MOST_LINES])
    figure, axes = style.figure(len(known), height=3.9)
    colours = _colours(
        name if members[0].adaptive else members[0].name for name, members in series.items()
    )
    for panel, cost in zip(axes, known, strict=True):
        for name, members in series.items():
            first = members[0]
            colour = colours[name if first.adaptive else first.name]
            points = sorted((test.metrics[cost], test.metrics[precision]) for test in members)
            panel.plot(
                *zip(*points, strict=True),
                color=colour,
                marker="o" if first.adaptive else "s",
                markersize=8 if len(members) == 1 else 5,
                markerfacecolor="white" if first.scoring == "number right" else colour,
                linestyle="" if len(members) == 1 else "-",
            )
        panel.set_xlim(0, 1.08 * np.nanmax([test.metrics[cost] for test in tests]))
        style.label(panel, f"{word} against {cost}", f"Mean {cost}", word)
    style.legend(figure, axes[0].lines, list(series), _columns(list(series)))
    return figure


def passing(source: Source) -> Figure:
    """The chance of passing, around each cut."""
    tests = _tests(source)
    figure, panels = _by_cut(source)
    for cut, panel in panels.items():
        judged = [test for test in tests if cut in test.cuts]
        for test, look in _line_styles(source, judged):
            curve = _well_filled(test.passing[cut], 10)
            _line(panel, curve["theta"], curve["passed"], look)
        scores = {test.scale.cut_scores[test.cuts.index(cut)].round(4) for test in judged}
        for score in scores:
            panel.axvline(score, color=style.MUTED, linewidth=0.8)
        panel.set_xlim(min(scores) - 0.7, max(scores) + 0.7)
        style.label(
            panel,
            _cut_title(cut),
            _THETA,
            "Reported at or above it" if isinstance(cut, str) else "Passed",
        )
        style.scaled_axis(panel, lead(judged).scale.line(composite.COMPOSITE))
    return _with_legend(figure, source, tests)


def calibration(source: Source) -> Figure:
    """How many truly reach each cut, against the chance that they were told."""
    tests = _tests(source)
    figure, panels = _by_cut(source)
    for cut, panel in panels.items():
        panel.axline((0, 0), slope=1, color=style.MUTED, linewidth=0.8)
        for test, look in _line_styles(source, [test for test in tests if cut in test.cuts]):
            curve = _well_filled(test.calibration[cut])
            _line(panel, curve["chance"], curve["reached"], look)
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        style.label(panel, _cut_title(cut), "Reported chance of reaching it", "Truly reach it")
    return _with_legend(figure, source, tests)


def lengths(source: Source) -> Figure:
    """How long the tests are, and for whom."""
    tests = _distinct(source)
    figure, (spread, along) = style.figure(2, height=3.7)
    for test, look in _line_styles(source, tests):
        counts, shares = [0, *test.lengths], np.cumsum([0, *test.lengths.values()])
        spread.step(counts, shares, where="post", **look)
        curve = _well_filled(test.curves[COMPOSITE])
        _line(along, curve["theta"], curve["items"], look)
    spread.yaxis.set_major_formatter(PercentFormatter(1))
    spread.xaxis.set_major_locator(MaxNLocator(integer=True))
    along.set_ylim(bottom=0)
    style.label(spread, "Lengths", "Scored items", "Finished")
    ability = "θ by the criterion" if _condition(source).criterion else _THETA
    style.label(along, "Length by ability", ability, "Mean scored items")
    return _with_legend(figure, source, tests)


def exposure(source: Source) -> Figure:
    """How many examinees see each item, and how much of a test two examinees share."""
    tests = _distinct(source)
    figure, (rates, overlap) = style.figure(2, height=3.7)
    for place, (test, look) in enumerate(_line_styles(source, tests)):
        ranked = [*sorted(test.exposure.values(), reverse=True), 0]
        rates.step(range(len(ranked)), ranked, where="post", **look)
        overlap.bar(place, test.metrics["overlap"], 0.7, color=look["color"])
    for panel in (rates, overlap):
        panel.yaxis.set_major_formatter(PercentFormatter(1))
        panel.set_ylim(0, 1.03)
    overlap.set_xticks([])
    style.label(rates, "Exposure", "Items, most used first", "Examinees who see it")
    style.label(overlap, "Overlap", "", "Items that two examinees share")
    return _with_legend(figure, source, tests)


def sections_of(source: Source) -> list[str]:
    names = dict.fromkeys(name for test in _tests(source) for name in test.scale.sections)
    return list(names)[:MOST_SECTIONS]


def _condition(source: Source) -> Condition:
    return source if isinstance(source, Condition) else source.conditions[0]


def _tests(source: Source) -> list[Performance]:
    return list(_condition(source).tests[:MOST_LINES])


def _distinct(source: Source) -> list[Performance]:
    """Each form once, for plots in which scoring makes no difference."""
    return list({(test.name, test.adaptive): test for test in _tests(source)}.values())


def _colours(names: Iterable[str]) -> dict[str, str]:
    return {name: style.colour(place) for place, name in enumerate(dict.fromkeys(names))}


def _line_styles(
    source: Source, tests: Sequence[Performance]
) -> Iterator[tuple[Performance, LineStyle]]:
    """A test has one colour in every plot. Number right is dashed, and a reused colour dotted."""
    names = list(dict.fromkeys(test.name for test in _tests(source)))
    for test in tests:
        place = names.index(test.name)
        dashes = ":" if place >= len(style.PALETTE) else "-"
        yield (
            test,
            {
                "color": style.colour(place),
                "linestyle": "--" if test.scoring == "number right" else dashes,
                "linewidth": 2.2 if test.adaptive else 1.3,
            },
        )


def _label(test: Performance) -> str:
    return test.name if test.adaptive else f"{test.name}, {scored_by(test)}"


def _with_legend(figure: Figure, source: Source, tests: Sequence[Performance]) -> Figure:
    repeated = len({test.name for test in tests}) < len(tests)
    names = [_label(test) if repeated else test.name for test in tests]
    handles = [Line2D([], [], **look) for _, look in _line_styles(source, tests)]
    style.legend(figure, handles, names, _columns(names))
    return figure


def _columns(names: Sequence[str]) -> int:
    return int(np.clip(120 // (max(map(len, names)) + 8), 1, 5))


def _cut_title(cut: CutKey) -> str:
    return f"Cut for {cut}" if isinstance(cut, str) else f"Cut at the {ordinal(cut)} percentile"


def _by_cut(source: Source) -> tuple[Figure, dict[CutKey, Axes]]:
    if not (cuts := dict.fromkeys(cut for test in _tests(source) for cut in test.cuts)):
        raise InputError("the study has no cuts to plot")
    figure, axes = style.figure(len(cuts), height=3.9 if len(cuts) < 3 else 3.2)
    for panel in axes:
        panel.yaxis.set_major_formatter(PercentFormatter(1))
    return figure, dict(zip(cuts, axes, strict=True))


def _well_filled(curve: Curve, fewest: int = 30) -> Curve:
    """Without the bins whose few examinees would show only noise."""
    kept = curve["examinees"] >= min(fewest, curve["examinees"].max(initial=0) / 4)
    return {name: values[kept] for name, values in curve.items()}


def _line(panel: Axes, x: Floats, y: Floats, look: LineStyle) -> None:
    panel.plot(x, y, marker="o" if len(x) < 3 else "", **look)
