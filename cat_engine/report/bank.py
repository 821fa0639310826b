"""What `bank show` and `bank check` print, and the page of `bank show --report`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cat_engine.bank import Bank
from cat_engine.bank.item import STEP_COLUMNS
from cat_engine.bank.review import TEST_LENGTH, Finding, Strand, precision, strands, thin_coverage
from cat_engine.report.text import Text, TextTable

if TYPE_CHECKING:
    from cat_engine.report.page import Plot

_MOST_SECTIONS = 9


def summary_text(bank: Bank) -> Text:
    header = ["section", "content", "items", "tryouts", "mean a", "b from", "to", "mean c"]
    rows = [(*s[:5], s.lowest_b, s.highest_b, s.mean_c, s.source) for s in strands(bank)]
    title = f"{bank.name}: {len(bank):,} items, with slopes on scaling 1"
    text: Text = [TextTable([*header, "source"], rows, title)]
    if kinds := _kinds(bank):
        text.append(kinds)
    if curves := precision(bank):
        thetas = [f"{theta:g}" for theta in next(iter(curves.values())).theta[::2]]
        errors = [[name, *(f"{se:.2f}" for se in c.se[::2])] for name, c in curves.items()]
        title = f"Standard error with a section's best {TEST_LENGTH} items"
        text.append(TextTable(["θ", *thetas], errors, title))
    groups = {section: bank.reference_group(section) for section in list(curves)[:20]}
    if lines := [f"In {s}, θ is standard normal among {g}." for s, g in groups.items() if g]:
        text.append("\n".join(lines))
    return text


def _kinds(bank: Bank) -> str:
    """How many items are more than a plain question with one right option."""
    counts = {
        "partial credit (gpcm)": sum(item.model == "gpcm" for item in bank),
        "graded response (grm)": sum(item.model == "grm" for item in bank),
        "ratings": sum(item.is_rating for item in bank),
        "reversed": sum(item.is_rating and item.scores[0] > item.scores[-1] for item in bank),
        "several right options": sum(item.kind == "several" for item in bank),
        "typed numbers": sum(item.kind == "number" for item in bank),
        "pictures": sum(bool(item.picture) for item in bank),
    }
    found = "; ".join(f"{name}: {count:,}" for name, count in counts.items() if count)
    steps = " The b of an item with steps is their mean." * any(item.steps for item in bank)
    return found and f"{found[0].upper()}{found[1:]}.{steps}"


def items_text(bank: Bank) -> Text:
    used = {name for item in bank for name in item.parameter_values} or {*"abcd"}
    names = [name for name in (*"abcd", *STEP_COLUMNS) if name in used]
    labels = ["id", "section", "content", *["model"] * any(item.model for item in bank)]
    rows = [
        (
            *(getattr(item, label) for label in labels),
            *(item.parameter_values.get(name, np.nan) for name in names),
            item.stem[:40],
        )
        for item in bank
    ]
    return [TextTable([*labels, *names, "stem"], rows)]


def findings_text(findings: Sequence[Finding]) -> Text:
    lines = []
    for level, message, row, column, item in findings:
        parts = {"row": row, "column": column, "item": item}
        place = ", ".join(f"{name} {value}" for name, value in parts.items() if value)
        lines.append(": ".join(filter(None, [level, place, message])))
    errors = sum(finding.level == "error" for finding in findings)
    return ["\n".join([*lines, f"Errors: {errors:,}. Warnings: {len(findings) - errors:,}."])]


def bank_page(bank: Bank) -> str:
    from cat_engine.report.page import Block, Table, Verdict, page

    header = [name.replace("_", " ") for name in Strand._fields]
    blocks: list[Block] = [Table(header, strands(bank), "Slopes are on scaling 1.")]
    blocks += filter(None, [_kinds(bank)])
    blocks += [Verdict(f"The {message}.") for message in thin_coverage(bank)]
    if len(bank.scored()):
        blocks.append(_curves(bank))
    return page(f"The bank {bank.name}", blocks, f"{len(bank):,} items")


def _curves(bank: Bank) -> "Plot":
    from cat_engine.report.page import Plot
    from cat_engine.report.style import colour, figure, label, legend

    curves = list(precision(bank, np.linspace(-3, 3, 61)).items())[:_MOST_SECTIONS]
    result, (items, information, error, reliability) = figure(4)
    for n, (section, curve) in enumerate(curves):
        own = bank.parameters[bank.scored(section)]
        points = own.difficulty, own.discrimination
        items.plot(*points, ".", color=colour(n), alpha=0.5, rasterized=len(own) > 2000)
        information.plot(curve.theta, curve.information, color=colour(n))
        error.plot(curve.theta, curve.se, color=colour(n))
        reliability.plot(curve.theta, curve.reliability, color=colour(n))
    label(items, "Items", "difficulty b", "slope a")
    label(information, "Information of the whole section", "θ")
    label(error, f"Standard error with the best {TEST_LENGTH} items", "θ")
    label(reliability, f"Reliability with the best {TEST_LENGTH} items", "θ")
    information.set_ylim(bottom=0)
    error.set_ylim(0, min(error.get_ylim()[1], 1.5))
    reliability.set_ylim(0, 1)
    legend(result, information.lines, [section for section, _ in curves])
    return Plot(result, "Where the items lie, and how precisely they measure along θ.")
