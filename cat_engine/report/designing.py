"""The text and the page of a search for a design."""

import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cat_engine.report.performance import cell, cut_name
from cat_engine.report.text import Text, TextTable
from cat_engine.simulation.gaps import Gap
from cat_engine.simulation.needs import AIMS, MARGIN, Check, Need
from cat_engine.simulation.performance import Performance, cut_metric, metric_name
from cat_engine.simulation.search import LONGEST, Found
from cat_engine.simulation.tradeoff import ERROR, ITEMS, MINUTES, WRONG, cost_of, limits, observed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIGURES = {
    "items": ("Mean items", ".2f"),
    "minutes": ("Mean minutes", ".2f"),
    "reliability": ("Reliability", ".4f"),
    "wrong": ("Wrong decisions", ".2%"),
    "exposure": ("Top item seen by", ".1%"),
}


class Outcome(NamedTuple):
    need: Need
    found: Found
    gaps: tuple[Gap, ...]
    assumed: str
    provisional: bool
    """Whether parameters were predicted, rated or estimated from few answers."""

    @property
    def test(self) -> Performance:
        return self.found.simulation.performance

    @property
    def failed(self) -> list[Check]:
        return [check for check in self.found.checks if not check.met]


def design_text(outcome: Outcome) -> Text:
    parts: Text = [verdict(outcome), _figures(outcome), "\n".join(_notes(outcome))]
    return parts + ([_gaps(outcome.gaps), _GAPS] if outcome.gaps else [])


def verdict(outcome: Outcome) -> str:
    test, failed = outcome.test, outcome.failed
    length = f"a mean of {test.metrics['items']:.1f} items"
    if test.metrics["minutes"] > 0:
        length += f" and {test.metrics['minutes']:.1f} minutes"
    if not failed:
        if outcome.need.has_aim:
            return f"The need is met in {length}."
        return f"The best design within the limit takes {length}."
    reached = "; ".join(
        f"{_name(check).lower()} {check.value:{_FIGURES[check.kind][1]}}, for a need of "
        f"{_limit(check)}"
        for check in failed
    )
    opening = f"The bank {test.scale.bank.name!r} cannot meet the need."
    if all(check.room > -MARGIN * check.error for check in failed):
        opening = "The need is too near the limit to show it met; more `examinees=` may."
    return f"{opening} The nearest design, with {length}, has {reached}. {_cause(outcome)}".strip()


def preface(outcome: Outcome) -> list[str]:
    """The comment at the top of a design's file."""
    test = outcome.test
    return [
        f"Found by `cat-engine design` for the bank {test.scale.bank.name!r}. {verdict(outcome)}",
        f"On {test.examinees:,} simulated examinees, with seed {outcome.found.seed}:",
        *(
            f"  {name}: {value}" + (f", for a need of {limit}" if limit else "")
            for name, limit, value, _ in _figures(outcome).rows
        ),
        outcome.assumed,
        *[_PROVISIONAL] * outcome.provisional,
        "Those figures hold for this bank, and for this file as it was written.",
    ]


def _cause(outcome: Outcome) -> str:
    """What stands in the way, and what giving way on it would buy."""
    need, tradeoff = outcome.need, outcome.found.tradeoff
    if not any(check.kind in AIMS for check in outcome.failed):
        return ""
    most = limits(need, len(outcome.test.cuts))
    if (threshold := tradeoff.shortest(most)) and (
        (row := tradeoff.at(threshold))[:ERROR] > most[:ERROR]
    ).any():
        minutes = f" and {row[MINUTES]:.0f} minutes" if need.minutes else ""
        return f"Meeting it would take about {row[ITEMS]:.0f} items{minutes}."
    if outcome.found.capped:
        return "A longer test would break the cap on exposure."
    if need.items or need.minutes:
        return "" if threshold else "No greater length would meet it."
    longest, scale = need.max_items or LONGEST, outcome.test.scale
    pool = sum(len(scale.positions(name)) for name in scale.sections)
    if max(outcome.test.lengths) >= longest and pool > longest:
        return f"Nobody was given over {longest} items, which `max_items=` changes."
    return ""


def _name(check: Check) -> str:
    return _FIGURES[check.kind][0] + ("" if check.cut is None else f" at {cut_name(check.cut)}")


def _limit(check: Check) -> str:
    limit = (
        f"{100 * check.limit:.4g}%" if check.kind in ("wrong", "exposure") else f"{check.limit:g}"
    )
    return f"{limit} or {'more' if check.kind == 'reliability' else 'less'}"


def _figures(outcome: Outcome) -> TextTable:
    """Those that were asked for, and the others too."""
    test, rows = outcome.test, []
    asked = {(check.kind, check.cut): check for check in outcome.found.checks}
    for kind, (_, spec) in _FIGURES.items():
        for cut in test.cuts if kind == "wrong" else [None]:
            metric = "max_exposure" if kind == "exposure" else kind
            metric = metric if cut is None else cut_metric(metric, cut)
            plain = Check(kind, cut, np.nan, test.metrics[metric], test.errors[metric])
            check = asked.get((kind, cut), plain)
            figure = f"{cell(check.value, spec)} ± {cell(check.error, spec)}"
            if check is not plain:
                rows.append([_name(check), _limit(check), figure, "yes" if check.met else "no"])
            elif not np.isnan(check.value):
                rows.append([_name(check), "", figure, ""])
    title = f"{test.scale.bank.name}: {test.examinees:,} new simulated examinees"
    return TextTable(["Figure", "Need", "Simulated", "Met"], rows, title)


def _notes(outcome: Outcome) -> list[str]:
    test, design = outcome.test, outcome.found.design
    sections = test.scale.sections
    notes = [
        outcome.assumed,
        f"± is a Monte Carlo standard error. A need must be cleared by {MARGIN:.3f} of them.",
        f"Tests run from {min(test.lengths)} to {max(test.lengths)} scored items.",
    ]
    if len(sections) > 1:
        each = (f"{s} {test.metrics[metric_name('reliability', s)]:.3f}" for s in sections)
        notes.append(f"The sections' own reliabilities are {', '.join(each)}.")
    if cut_short := test.metrics.get("out_of_time"):
        notes.append(f"A time limit cuts {cut_short:.1%} of tests short.")
    if design.selection.decides:
        notes.append("The test serves decisions only. For scores too, add `reliability=`.")
    if not outcome.need.exposure and test.metrics["max_exposure"] > 0.5:
        notes.append(
            "No cap on exposure was asked for. Where items must stay secret, add `exposure=`."
        )
    if outcome.provisional:
        notes.append(_PROVISIONAL)
    return notes


_PROVISIONAL = (
    "The bank's parameters are provisional, but the simulation takes them as true, so expect "
    "worse figures in practice. Design again once the bank has learnt from real answers."
)
_GAPS = (
    "Gain is a range's share of what a good new item in every range would bring. "
    "Items are counted by their difficulty. Where there are many, it lacks steeper ones."
)


def _gaps(gaps: tuple[Gap, ...]) -> TextTable:
    header = ["Section", "θ", "Gain", "Items there", "Scarcest strands, and their items there"]
    rows = [
        [
            gap.section,
            f"{gap.low:z.2f} to {gap.high:z.2f}",
            f"{gap.gain:.0%}",
            gap.items,
            ", ".join(f"{name}: {count}" for name, count in list(gap.strands.items())[:3]),
        ]
        for gap in gaps
    ]
    width = len(header) - (not any(gap.strands for gap in gaps))
    return TextTable(header[:width], [row[:width] for row in rows], "Where the bank lacks items")


def design_page(outcome: Outcome, settings: str) -> str:
    from cat_engine.report.page import Block, Code, Heading, Plot, Table, Verdict, page

    figures = _figures(outcome)
    blocks: list[Block] = [
        Verdict(_plain(verdict(outcome))),
        Table(figures.header, figures.rows, _plain("\n".join(_notes(outcome)))),
        Heading("What length buys"),
        Plot(
            _tradeoff(outcome),
            "Each line is the search's estimate for the same design, stopped sooner or later. The "
            "large dot is the final simulation, and designs in the shade fall outside the need.",
        ),
    ]
    if outcome.gaps:
        gaps = _gaps(outcome.gaps)
        blocks += [Heading(gaps.title), Table(gaps.header, gaps.rows, _GAPS)]
    if settings:
        blocks += [Heading("The design"), Code(settings.partition("\n# Exposure prices")[0])]
    return page("A design for the need", blocks, figures.title)


def _plain(text: str) -> str:
    """For a page, which serves both Python and the command line: `max_items=` as “max items”."""
    return re.sub(r"`(\w+)=`", lambda name: f"“{name[1].replace('_', ' ')}”", text)


def _tradeoff(outcome: Outcome) -> "Figure":
    from matplotlib.ticker import PercentFormatter

    from cat_engine.report import style

    need, test, tradeoff = outcome.need, outcome.test, outcome.found.tradeoff
    cost = cost_of(need)
    rows, final = tradeoff.fine()[1], observed(test)[0]
    rows = rows[rows[:, cost] >= final[cost] / 4]  # The very shortest would squash the rest.
    result, panels = style.figure(2 if test.cuts else 1, height=3.8)
    lines = [(panels[0], "", 1 - rows[:, ERROR], 1 - final[ERROR])]
    for cut, curve, value in zip(test.cuts, rows[:, WRONG].T, final[WRONG], strict=True):
        lines.append((panels[1], f"at {cut_name(cut)}", curve, value))
    for panel, name, curve, value in lines:
        (line,) = panel.plot(rows[:, cost], curve, label=name)
        panel.plot(final[cost], value, "o", color=line.get_color(), markersize=8, mec="white")
    shade: dict[str, Any] = {"color": style.MUTED, "alpha": 0.15, "linewidth": 0}
    budget = need.minutes if cost == MINUTES else need.items
    for panel, kind, limit in zip(panels, AIMS, (need.reliability, need.wrong), strict=False):
        style.label(panel, _FIGURES[kind][0], "Mean minutes" if cost == MINUTES else "Mean items")
        if limit:
            panel.axhline(limit, color=style.INK, linewidth=0.8, linestyle="--")
        if budget:
            panel.axvline(budget, color=style.INK, linewidth=0.8, linestyle="--")
        panel.set_xlim(0, panel.get_xlim()[1])
        low, high = panel.set_ylim(
            (0, panel.get_ylim()[1]) if kind == "wrong" else panel.get_ylim()
        )
        if limit:
            panel.axhspan(limit, high if kind == "wrong" else low, **shade)
        if budget:
            panel.axvspan(budget, panel.get_xlim()[1], **shade)
    if test.cuts:
        panels[1].yaxis.set_major_formatter(PercentFormatter(1))
        panels[1].legend(frameon=False, fontsize=9)
    return result
