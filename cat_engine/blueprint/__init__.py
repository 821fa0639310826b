"""Content constraints: what a test must and must not hold.

    spec        the blueprint, as a design gives it
    conditions  which items a constraint is about
    proportions the bank's own shares of its strands
    building    from a blueprint and a bank to a model
    model       the constraints on one bank's items, as linear rows
    strands     when counting items by strand is enough to meet a model
    solver      the best test that meets a model
    sets        the same where it has sets, from few of them
    search      branch and bound, on HiGHS

The last three load HiGHS, which most sessions never need, so they are not imported here.
"""

from cat_engine.blueprint.building import FIRST, constraint_model, enemy_groups, named_items
from cat_engine.blueprint.conditions import Columns, Range, canonical_values, folded
from cat_engine.blueprint.model import Constraint, Model
from cat_engine.blueprint.proportions import bank_proportions
from cat_engine.blueprint.spec import Blueprint, Count, Proportions, Sets
from cat_engine.blueprint.strands import Strands, strands_of

__all__ = [
    "FIRST",
    "Blueprint",
    "Columns",
    "Constraint",
    "Count",
    "Model",
    "Proportions",
    "Range",
    "Sets",
    "Strands",
    "bank_proportions",
    "canonical_values",
    "constraint_model",
    "enemy_groups",
    "folded",
    "named_items",
    "strands_of",
]
