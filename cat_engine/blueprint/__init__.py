"""Content constraints and their solver.

    spec        what the user asks for           model     constraints on one bank's items
    conditions  which items a rule is about      strands   when counting alone is safe
    building    from the first to the second     solver    the best test, on HiGHS

Only `solver` loads HiGHS, so import it where it is needed.
"""

from cat_engine.blueprint.building import constraint_model
from cat_engine.blueprint.conditions import Range
from cat_engine.blueprint.model import Model
from cat_engine.blueprint.spec import Blueprint, Count, Proportions, Sets

__all__ = ["Blueprint", "Count", "Model", "Proportions", "Range", "Sets", "constraint_model"]
