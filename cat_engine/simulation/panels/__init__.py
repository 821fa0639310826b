"""Assembling the panels of a multistage test.

recipe   what is asked for, and the empty panel     items   which go in each module
cuts     who goes where, found by simulation
"""

import warnings

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan
from cat_engine.bank import Bank
from cat_engine.errors import listing
from cat_engine.irt import Prior
from cat_engine.simulation.panels.cuts import with_cuts
from cat_engine.simulation.panels.items import Filling
from cat_engine.simulation.panels.recipe import PanelRecipe
from cat_engine.types import Progress

__all__ = ["PanelRecipe", "assembled"]

_ROUNDS = 2


def assembled(
    recipe: PanelRecipe,
    bank: Bank,
    base: Design,
    start: Prior | None = None,
    progress: Progress | None = None,
) -> Design:
    """The design `base` as a multistage test, for people who start from this prior or else its own.

    The best items for a module depend on who reaches it, and that depends on the items. So the two
    are found in turn.
    """
    plan = Plan(bank, recipe.sized(base))
    if unmet := listing(recipe.left_out(base)):
        warnings.warn(f"the panels leave out what {base.name!r} asks for in {unmet}", stacklevel=3)
    population = start or base.scoring.population
    filling = Filling(recipe, plan, population)
    for round_ in range(_ROUNDS + 1):
        design = recipe.design(base, filling.panels())
        design, traffic = with_cuts(recipe, bank, design, start)
        if round_ < _ROUNDS:
            filling.improve(traffic)
        if progress:
            progress(round_ + 1, _ROUNDS + 1)
    return design
