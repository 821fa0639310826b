"""Routing cuts that share people among modules as asked, found by giving the test to many."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort, block_size
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.panels import Module, Panel, Route
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.step import Step
from cat_engine.bank import Bank
from cat_engine.irt import Prior
from cat_engine.simulation.answering import model_answers
from cat_engine.simulation.panels.recipe import PanelRecipe
from cat_engine.types import Floats, Ints

_SEED = 1968
_EXAMINEES = 8_000  # For each parallel panel: a module's share is then right to about 0.01.
_MOST_EXAMINEES = 24_000


class Flow(NamedTuple):
    """Simulated people in one section. The arrays have a row for each."""

    routes: list[Route]
    theta: Floats
    taken: Ints
    """The place in `routes` of the whole route that each took."""
    estimates: Floats
    totals: Floats
    """These two, (people, length), are the θ and the summed score before each item."""


Traffic = dict[str, Flow]
"""By section."""


def with_cuts(
    recipe: PanelRecipe, bank: Bank, design: Design, start: Prior | None
) -> tuple[Design, Traffic]:
    """Set the cuts into each stage in turn, since they change who comes to the next."""
    size = min(_EXAMINEES * recipe.panels, _MOST_EXAMINEES)
    for stage, width in enumerate(recipe.widths, 1):
        if width > 1 and recipe.routing != "information":
            traffic, shares = _simulated(bank, design, start, size), recipe.shares_in(stage)
            panels = [_routed(panel, stage, shares, traffic) for panel in design.panels]
            design = design.model_copy(update={"panels": tuple(panels)})
    return design, _simulated(bank, design, start, size)


def _routed(panel: Panel, stage: int, shares: Floats, traffic: Traffic) -> Panel:
    flow = next(f for f in traffic.values() if any(r.panel is panel for r in f.routes))
    sources = [module for module in panel.modules if module.stage == stage - 1]
    targets = [module.name for module in panel.modules if module.stage == stage]
    of_route = [
        sources.index(route.modules[stage - 2]) if route.panel is panel and route.is_whole else -1
        for route in flow.routes
    ]
    source = np.take(of_route, flow.taken)
    own = source >= 0
    opening = next(r for r in flow.routes if r.panel is panel and len(r.modules) == stage)
    source, place = source[own], len(opening.earlier)
    theta, total = flow.estimates[own, place], flow.totals[own, place]
    # One set of cuts serves every source. Someone who cannot cross a cut counts as far from it.
    lowest, highest = (np.array([targets.index(m.next[end]) for m in sources]) for end in (0, -1))
    cuts = []
    for k, below in enumerate(shares.cumsum()[:-1]):
        held = np.select([highest[source] <= k, lowest[source] > k], [-99, 99], theta)
        cuts.append(_cut_at(held, below, theta))
    changed: dict[str, Module] = {}
    for index, module in enumerate(sources):
        cut_here: Sequence[float] = sorted(cuts[lowest[index] : highest[index]])
        if panel.routing == "number_right" and (here := source == index).any():
            cut_here = [_cut_at(total[here], (theta[here] < c).mean(), total) for c in cut_here]
        changed[module.name] = module.but(cuts=cut_here)
    return panel.but(modules=[changed.get(module.name, module) for module in panel.modules])


def _cut_at(values: Floats, below: float, real: Floats) -> float:
    """Midway between two of the values, with as near as can be to this share below it.

    A short module gives few different values, so a plain quantile would fall on one of them.
    """
    distinct, counts = np.unique(values.clip(real.min() - 1, real.max() + 1), return_counts=True)
    edges = np.concatenate([distinct[:1] - 1, distinct, distinct[-1:] + 1])
    nearest = abs(np.append(0, counts.cumsum()) / len(values) - below).argmin()
    return round(float(edges[nearest : nearest + 2].mean()), 4)


def _simulated(bank: Bank, design: Design, start: Prior | None, size: int) -> Traffic:
    from scipy.special import ndtri

    plan = Plan(bank, design).for_prior(start)
    mean, sd = (start or design.scoring.population).arrays()
    keys = draws.keys(_SEED, range(size))
    # Sections are routed apart, so one even spread of abilities serves them all.
    theta = np.tile(mean + sd * ndtri((np.arange(size) + 0.5) / size), (len(plan.pools), 1)).T
    flows = [
        Flow(routing.routes, own, np.empty(size, np.intp), *np.empty((2, size, pool.length)))
        for routing, pool, own in zip(plan.routing, plan.pools, theta.T, strict=True)
    ]
    for first in range(0, size, block := block_size(plan)):
        _run(plan, Cohort(plan, keys[first : first + block], start), first, theta, flows)
    return dict(zip(plan.sections, flows, strict=True))


def _run(plan: Plan, cohort: Cohort, first: int, theta: Floats, flows: list[Flow]) -> None:
    """Fill in the rows of the flows from `first` on."""
    rows = slice(first, first + cohort.size)
    answers = model_answers(plan.bank.parameters, theta[rows])

    def respond(step: Step, items: Ints) -> Ints:
        flows[step.section].estimates[first + step.rows, step.count] = step.theta
        return answers(step, items)

    cohort.run(respond)
    for flow, state, taken in zip(flows, cohort.states, cohort.routes_taken(), strict=True):
        flow.taken[rows], flow.totals[rows] = taken, state.scores.cumsum(axis=1) - state.scores
