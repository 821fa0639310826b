"""Assembled panels, as text and as a page."""

from typing import TYPE_CHECKING

import numpy as np

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.panels import Route
from cat_engine.bank import Bank
from cat_engine.report.performance import cell
from cat_engine.report.text import Text, TextTable
from cat_engine.simulation.performance import COMPOSITE, Performance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_SECTIONS = 6
_ROUTED_BY = {
    "theta": "People go on by their θ so far, to the next module at or above each cut.",
    "number_right": "People go on by their points so far, to the next module at or above each cut.",
    "information": "People go on to the module that has most information at their θ so far.",
}


def panels_text(bank: Bank, design: Design, trial: Performance, population: str) -> Text:
    return [_modules(bank, design, trial), _notes(design, trial, population)]


def panels_page(bank: Bank, design: Design, trial: Performance, population: str) -> str:
    from cat_engine.report.page import Heading, Plot, Table, page

    table = _modules(bank, design, trial)
    caption = "A module should be most informative where its people are. Parallel panels overlap."
    blocks = (
        Table(table.header, table.rows, _notes(design, trial, population)),
        Heading("Information"),
        Plot(_curves(bank, design, trial), caption),
    )
    return page(table.title, blocks)


def _modules(bank: Bank, design: Design, trial: Performance) -> TextTable:
    rows, parallel = [], any(panel.name for panel in design.panels)
    for section, routes in design.routes(bank).items():
        each = {(route.panel.name, route.modules[-1].name): route for route in routes}
        for route in sorted(each.values(), key=_in_order):
            module, shares = route.modules[-1], trial.routes[section].items()
            people = sum(share for name, share in shares if module.name in name.split(" > "))
            onward = [later.name for later in route.panel.following(module)]
            cuts = [f" |{cut:.3g}| " for cut in module.cuts] or [", "] * (len(onward) - 1)
            rows.append(
                [
                    section,
                    *[route.panel.name] * parallel,
                    module.name,
                    len(route.items),
                    cell(bank.seconds[route.items].sum() / 60, ".1f"),
                    f"{bank.parameters.difficulty[route.items].mean():z.2f}",
                    f"{people:.0%}",
                    "".join(map("".join, zip(onward, [*cuts, ""], strict=False))),
                ]
            )
    header = ["Section", *["Panel"] * parallel, "Module", "Items", "Minutes", "Mean b", "People"]
    return TextTable([*header, "Leads to |cut|"], rows, f"{design.name} from {bank.name}")


def _in_order(route: Route) -> tuple[str, int]:
    return route.panel.name or "", route.panel.modules.index(route.modules[-1])


def _notes(design: Design, trial: Performance, population: str) -> str:
    figures = trial.metrics
    return (
        f"{_ROUTED_BY[design.panels[0].routing]}\n"
        f"It is built for these people: {population}.\n"
        f"With {trial.examinees:,} of them simulated: {figures['items']:.0f} items, reliability "
        f"{figures['reliability']:.3f}, and the top item seen by {figures['max_exposure']:.0%}."
    )


def _curves(bank: Bank, design: Design, trial: Performance) -> "Figure":
    """For each section, the information of each module and of each whole route."""
    from cat_engine.report import style

    people = trial.curves[COMPOSITE]["theta"]
    theta = np.linspace(people[0], people[-1], 121)
    sections = list(design.routes(bank).items())[:_MOST_SECTIONS]
    figure, axes = style.figure(2 * len(sections))
    handles = {}
    for (section, routes), left, right in zip(sections, axes[::2], axes[1::2], strict=True):
        for route in routes:
            place, name = _in_order(route)[1], route.modules[-1].name
            own = bank.parameters[route.items].test_information(theta)
            (handles[name],) = left.plot(theta, own, color=style.colour(place))
            if route.is_whole:
                whole = bank.parameters[route.earlier + route.items].test_information(theta)
                right.plot(theta, whole, color=style.colour(place))
        for panel, title in ((left, "Modules"), (right, "Routes, by last module")):
            panel.set_ylim(bottom=0)
            style.label(panel, f"{title}: {section}", "Ability θ")
    names = sorted(handles)
    style.legend(figure, [handles[name] for name in names], names)
    return figure
