"""The text and the page of a linking. Only the page loads matplotlib."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cat_engine.errors import listing
from cat_engine.linking import Link, PooledBank
from cat_engine.linking.constants import DRIFT
from cat_engine.report.text import Text, TextTable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from cat_engine.report.page import Block

_THETA = np.linspace(-4, 4, 81)
_COMMON = ("New id", "Base id", "a, linked", "b, linked", "a, base", "b, base", "Gap", "Used")


def linking_text(linking: PooledBank) -> Text:
    text: Text = []
    for link in linking.links:
        text += [TextTable(*_constants(link), _title(link, linking)), *_remarks(link)]
    return [*text, _outcome(linking)]


def linking_page(linking: PooledBank) -> str:
    from cat_engine.report.page import page

    return page("Linking", _blocks(linking))


def _blocks(linking: PooledBank) -> Iterator["Block"]:
    from cat_engine.report.page import Heading, Plot, Table, Verdict

    yield Verdict(_outcome(linking))
    for link in linking.links:
        yield Heading(_title(link, linking))
        yield Table(*_constants(link))
        yield from _remarks(link)
        yield Plot(
            _curves(link, linking), "The form before and after linking, and the pooled bank."
        )
        if link.common:
            yield Plot(_common(link), "Common items lie near the line if they behave alike.")
            yield Table(
                _COMMON,
                [[*item[:7], "yes" if item.used else "no"] for item in link.common],
                "The gap is the root mean square difference between an item's two curves. With "
                "several steps it is the widest of their gaps, and b is their mean.",
            )


def _curves(link: Link, linking: PooledBank) -> "Figure":
    from cat_engine.report.style import MUTED, colour, figure, label, legend

    result, (left, right) = figure(2)
    linked = link.parameters.rescaled(*link.chosen)
    pooled = linking.bank.parameters[linking.bank.scored(link.section)]
    for items, line, shade in ((link.parameters, "--", MUTED), (linked, "-", colour(0))):
        left.plot(_THETA, items.expected_score(_THETA[:, None]).sum(axis=1), line, color=shade)
        right.plot(_THETA, items.test_information(_THETA), line, color=shade)
    right.plot(_THETA, pooled.test_information(_THETA), color=colour(1))
    label(left, "Expected score", "θ", "Total score")
    label(right, "Information", "θ", "Information")
    legend(result, right.lines, ["As calibrated", "Linked", "Pooled bank"])
    return result


def _common(link: Link) -> "Figure":
    from cat_engine.report.style import MUTED, colour, figure, label

    result, panels = figure(2)
    for panel, name, title in zip(panels, "ba", ("Difficulty", "Slope, on scaling 1"), strict=True):
        points = np.array([(getattr(c, f"base_{name}"), getattr(c, name)) for c in link.common])
        panel.plot([points.min(), points.max()], [points.min(), points.max()], color=MUTED, lw=1)
        colours = [colour(c.drifted) if c.used or c.drifted else MUTED for c in link.common]
        panel.scatter(points[:, 0], points[:, 1], 22, colours, zorder=3)
        for item, (x, y) in zip(link.common, points, strict=True):
            if item.drifted or not item.used:
                panel.annotate(item.new, (x, y), (5, -3), textcoords="offset points", size=8)
        label(panel, title, "Base", "New, once linked")
    return result


def _title(link: Link, linking: PooledBank) -> str:
    section = f", section {link.section}," if len(linking.bank.sections) > 1 else ""
    return f"{link.form}{section} onto {linking.base}: {link.basis}"


def _constants(link: Link) -> tuple[list[str], list[list[object]]]:
    def shown(value: float) -> str | None:
        return f"{value:.4f}" if value == value else None

    return ["Method", "A", "B", "SE of A", "SE of B", "Applied"], [
        [method, *map(shown, (*found, *link.errors_of(method))), "yes" * (method == link.method)]
        for method, found in link.constants.items()
    ]


def _remarks(link: Link) -> Iterator[str]:
    if link.moments:
        yield "These give the total score a mean of {:.2f} and an SD of {:.2f}.".format(
            *link.moments
        )
    if link.error is None:
        yield "There are no standard errors, since an equating does not state its own."
    elif link.error.samples < 2:
        yield (
            "The standard errors leave out how a sample's own mean and SD vary, which "
            f"{'one bank does not state' if link.error.samples else 'neither bank states'}."
        )
    findings = {
        (True, False): (
            "Drifted, and left out of the constants: {}. The pooled bank has the base's parameters "
            "for them, so retire or recalibrate them."
        ),
        (True, True): "Drifted, but kept in the constants: {}.",
        (False, True): (
            f"Kept, though their two curves differ by more than {DRIFT}, as the common items are "
            "too few or too noisy to tell that from chance: {}. `drop=` leaves an item out."
        ),
    }
    for state, text in findings.items():
        items = (c for c in link.common if (c.drifted, c.used) == state)
        if names := [f"{c.new} (gap {c.gap:.2f})" for c in items if c.drifted or c.gap > DRIFT]:
            yield text.format(listing(names, 12))


def _outcome(linking: PooledBank) -> str:
    place = "each b or step" if linking.bank.parameters.max_score.max() > 1 else "its b"
    return (
        f"The pooled bank has {len(linking.bank):,} items on the scale of {linking.base}: "
        f"each new item's a becomes a / A, and {place} becomes A b + B."
    )
