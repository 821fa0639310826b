"""Assembled forms, as text and as a page."""

from typing import TYPE_CHECKING

import numpy as np

from cat_engine.bank.reversal import REVERSED
from cat_engine.errors import listing
from cat_engine.forms.standards import population_of
from cat_engine.forms.tables import Forms
from cat_engine.report.performance import cut_rule
from cat_engine.report.text import Text, TextTable
from cat_engine.scoring.composite import COMPOSITE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SECTIONS = 6


def forms_text(forms: Forms) -> Text:
    return [_contents(forms), _summary(forms), _notes(forms)]


def forms_page(forms: Forms) -> str:
    from cat_engine.report.page import Block, Heading, Plot, Table, page

    summary = _summary(forms)
    blocks: list[Block] = [
        *_contents(forms).splitlines(),
        Table(summary.header, summary.rows, _notes(forms)),
        Heading("Information and expected totals"),
        Plot(_curves(forms), "Parallel forms have the same curves. Grey lines mark the targets."),
    ]
    return page(f"Forms from {forms.bank.name}", blocks)


def _contents(forms: Forms) -> str:
    bank = forms.bank
    return "\n".join(
        f"{form.name}: {len(form)} items from {bank.name} ({form.contents(bank)})"
        for form in forms.forms
    )


def _summary(forms: Forms) -> TextTable:
    header = [
        *("Form", "Section", "Items", "Minutes"),
        *(f"I({theta:g})" for theta in forms.targets.values()),
        "Reliability",
        *_cut_names(forms).values(),
    ]
    rows = [
        [
            *(part.form, part.section, part.items),
            None if part.minutes is None else round(part.minutes),
            *(f"{part.information[t]:.1f}" if part.information else None for t in forms.targets),
            part.reliability,
            *map(part.right_needed.get, _cut_names(forms)),
        ]
        for part in forms.summary
    ]
    return TextTable(header, rows)


def _cut_names(forms: Forms) -> dict[str, str]:
    """The heading of each cut that some form has a number for."""
    held = {name for part in forms.summary for name in part.right_needed}
    cuts = (cut for cut in forms.scale.cuts if cut.name in held)
    return {cut.name: cut.name if cut.opens_level else f"P{cut.name}" for cut in cuts}


def _adding_up(forms: Forms) -> str:
    """How to get a questionnaire's total from its answers as they are usually coded."""
    items = (forms.bank[name] for form in forms.forms for name in form.items)
    turned = dict.fromkeys(
        item.id
        for item in items
        if REVERSED in item.attributes or item.scores != tuple(range(len(item.scores)))
    )
    first = f" First reverse or rescore {', '.join(turned)}, as the bank does." * bool(turned)
    return (
        f"Each item's points count from 0.{first} From a total of answers coded from 1, take away "
        "the number of items."
    )


def _notes(forms: Forms) -> str:
    scale, names = forms.scale, _cut_names(forms)
    own = [scorer.scale for scorer in forms.scorers]
    if left_out := [name for name in scale.sections if name not in own[0].sections]:
        scale = own[0]
    groups = dict.fromkeys(s.reference_group(name) for s in own for name in s.sections)
    total = _total(forms)
    notes = [f"I(θ) is test information, and reliability is for scoring by {total}."]
    if any(s.is_questionnaire(name) for s in own for name in s.sections):
        notes.append(_adding_up(forms))
    if left_out and any(cut.opens_level for cut in scale.cuts):
        notes.append(f"Unlike the design's, these levels take no account of {listing(left_out)}.")
    if forms.placement:
        notes.append(f"The forms and tables are for {forms.placement}.")
    if ranks := [names[c.name] for c in scale.cuts if c.name in names and not c.opens_level]:
        among = " or ".join(filter(None, groups))
        notes.append(f"{listing(ranks)}: the {total} that reaches that percentile of {among}.")
    notes += [
        f"{cut.name}: the {total} that reaches this level, from {cut_rule(scale, place)}."
        for place, cut in enumerate(scale.cuts)
        if cut.opens_level and not np.isnan(scale.cut_scores[place])
    ]
    if not any(groups) and scale.norms:
        notes.append("There are no percentiles, since the norms differ by group or age.")
    elif not any(groups) and scale.composite.cuts:
        notes.append("There are no percentiles, since no reference group is named.")
    elif any(groups) and any(s.reference_group(COMPOSITE) is None for s in own):
        notes.append(
            "The composite has no percentiles: its sections have different reference groups."
        )
    if any(forms.bank[item].source == "predicted" for form in forms.forms for item in form.items):
        notes.append("Some parameters are predicted, not calibrated, so all this is approximate.")
    return "\n".join(notes)


def _total(forms: Forms) -> str:
    return "total of points" if forms.in_points else "number right"


def _curves(forms: Forms) -> "Figure":
    """Each section's test information and expected total, with a line for each form."""
    from matplotlib.lines import Line2D

    from cat_engine.report import style

    bank, (mean, sd) = forms.bank, population_of(forms.scale.prior)
    ends = [mean - 3 * sd, mean + 3 * sd, *(t + z for t in forms.targets.values() for z in (-1, 1))]
    theta = np.linspace(min(ends), max(ends), 121)
    used = {bank[item].section for form in forms.forms for item in form.items}
    sections = sorted(used, key=bank.sections.index)[:_MOST_SECTIONS]
    figure, axes = style.figure(2 * len(sections))
    for section, left, right in zip(sections, axes[::2], axes[1::2], strict=True):
        for place, form in enumerate(forms.forms):
            if own := [item for item in form.items if bank[item].section == section]:
                items, colour = bank.parameters[bank.positions(own)], style.colour(place)
                left.plot(theta, items.test_information(theta), color=colour)
                right.plot(theta, items.expected_score(theta[:, None]).sum(axis=1), color=colour)
        for panel, title in ((left, "Information"), (right, f"Expected {_total(forms)}")):
            for target in forms.targets.values():
                panel.axvline(target, color=style.MUTED, linewidth=0.8)
            panel.set_ylim(bottom=0)
            style.label(
                panel,
                f"{title}: {section}",
                "θ" if forms.scale.is_questionnaire(section) else "Ability θ",
            )
            style.scaled_axis(panel, forms.scorers[0].scale.line(section))
    named = forms.forms[: len(style.PALETTE)]
    handles = [Line2D([], [], color=style.colour(place)) for place in range(len(named))]
    style.legend(figure, handles, [form.name for form in named])
    return figure
