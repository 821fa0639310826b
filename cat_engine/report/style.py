"""The look that every plot shares. Figures come from matplotlib's object API, so nothing here
opens a window or changes the user's own settings."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#6a51a3", "#8c6d31", "#333333"),
)
"""Mostly Okabe and Ito's colours, which people with colour blindness can tell apart."""
INK, MUTED, RULE = "#1f2933", "#6b7785", "#e3e7eb"


def colour(index: int) -> str:
    return PALETTE[index % len(PALETTE)]


def figure(
    panels: int = 1, columns: int = 2, height: float = 3.3, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A page-wide figure and its styled panels. `height` is a row's, in inches; `shared` takes
    `sharex` and `sharey`."""
    columns = min(columns, panels)
    rows = -(-panels // columns)
    result = Figure(figsize=(9, height * rows), layout="constrained", facecolor="white")
    axes: list[Axes] = list(result.subplots(rows, columns, squeeze=False, **shared).flat)
    for spare in axes[panels:]:
        spare.remove()
    for panel in axes[:panels]:
        panel.set_prop_cycle(color=PALETTE)
        panel.spines[["top", "right"]].set_visible(False)
        panel.spines[["left", "bottom"]].set_color(MUTED)
        panel.tick_params(colors=MUTED, labelsize=9, length=3)
        panel.locator_params(nbins=6)
        panel.grid(color=RULE, linewidth=0.8)
        panel.set_axisbelow(True)
    return result, axes[:panels]


def label(panel: Axes, title: str = "", x: str = "", y: str = "") -> None:
    """Name a panel and its axes."""
    panel.set_title(title, loc="left", color=INK, size=11, weight="bold", parse_math=False)
    panel.set_xlabel(x, color=INK, size=10, parse_math=False)
    panel.set_ylabel(y, color=INK, size=10, parse_math=False)


def scaled_axis(panel: Axes, line: tuple[float, float] | None) -> None:
    """Mark scaled scores along the top of a panel of θ, given their slope and intercept."""
    if line:
        slope, intercept = line
        both_ways: Any = (lambda x: x * slope + intercept, lambda x: (x - intercept) / slope)
        axis = panel.secondary_xaxis("top", functions=both_ways)
        axis.spines["top"].set_color(MUTED)
        axis.tick_params(colors=MUTED, labelsize=9, length=3)
        axis.set_xlabel("Scaled score", color=MUTED, size=9)


def legend(target: Figure, handles: Sequence[Any], names: Sequence[str], columns: int = 4) -> None:
    """One legend under all the panels."""
    target.legend(
        handles, names, loc="outside lower center", ncols=columns, frameon=False, fontsize=9
    )
    literal(target)


def literal(target: Figure) -> Figure:
    """Show the figure's text as it is: a name with two dollar signs is not a formula."""
    for text in target.findobj(Text):
        text.set_parse_math(False)
    return target
