"""How a blueprint shapes selection. Linked sections get the cheapest rules that are safe.

    base      enemies and exclusions alone      shadow   any blueprint, by solving for a whole test
    counting  strands that share no item        pacing   what a test that may stop early still owes
                                                sparing  fewer solves, to fit an exposure control

Here an item is a column of `Cohort.barred`, which is also its column in the constraint model.
"""

import warnings
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from cat_engine.adaptive.pool import Pool
from cat_engine.adaptive.rules.content.base import Barring, Content
from cat_engine.adaptive.rules.content.counting import Counting
from cat_engine.adaptive.rules.content.shadow import Shadow
from cat_engine.bank import Bank
from cat_engine.blueprint import Blueprint, Model, constraint_model
from cat_engine.blueprint.strands import strands_of
from cat_engine.errors import InputError

__all__ = ["Content", "content_rules"]


def content_rules(
    blueprint: Blueprint,
    bank: Bank,
    pools: Sequence[Pool],
    *,
    first: tuple[str, ...],
    flexible: bool,
    may_stop: Sequence[bool],
) -> list[Content]:
    """The rules of each section. Refuses a blueprint that cannot be met.

    `first` are the ids that open the test. `flexible` lengths give way to what the bank allows.
    `may_stop` says which sections have a stopping rule.
    """
    rules, blank = [Content()] * len(pools), not blueprint.binding
    model = constraint_model(
        blueprint,
        bank,
        {pool.name: pool.positions for pool in pools},
        {pool.name: pool.length for pool in pools},
        first=first,
        shorten=blank or flexible,
    )
    if blank and not model.of("enemies", "share"):
        return rules
    _check_order(pools, model)
    groups = model.linked()
    if blank:
        _check_enemies(bank, pools, model, warn=not flexible)
    found = [_rules(blueprint, model, g, any(may_stop[s] for s in g)) for g in groups]
    if any(rule.solves for rule in found):
        from cat_engine.blueprint.solver import require_feasible

        require_feasible(model)
    for sections, rule in zip(groups, found, strict=True):
        for section in sections:
            rules[section] = rule
    return rules


def _rules(blueprint: Blueprint, model: Model, sections: list[int], may_stop: bool) -> Content:
    if not (blueprint.binding or model.mask("share")[np.isin(model.sections, sections)].any()):
        return Barring(model, sections)
    strands = strands_of(model, sections) if blueprint.method == "auto" else None
    if may_stop and blueprint.order:
        raise InputError("content: `order` needs a fixed length, or a test would end at its start")
    if strands is None or blueprint.order:
        return Shadow(model, sections, may_stop)
    if any(section.limiting for section in strands):
        return Counting(model, sections, may_stop, strands, blueprint.binding)
    return Barring(model, sections)


def _check_enemies(bank: Bank, pools: Sequence[Pool], model: Model, warn: bool) -> None:
    """Without a blueprint, a section that its enemies cut short just ends `exhausted`."""
    first = model.mask("required")
    for enemies in model.of("enemies"):
        if len(both := model.positions[enemies.items[first[enemies.items]]]) > 1:
            one, other = (bank.ids[position] for position in both[:2])
            raise InputError(f"start.items has {one!r} and {other!r}, which are enemies")
    for pool, length in zip(pools, model.lengths, strict=True):
        if warn and length < pool.length:
            warnings.warn(
                f"the bank's enemy groups leave section {pool.name!r} at most {length} items, "
                f"not the {pool.length} of stopping.max_items",
                stacklevel=2,
            )


def _check_order(pools: Sequence[Pool], model: Model) -> None:
    """Refuse what a whole test could meet, but not one given an item at a time."""
    for constraint in model.of("together"):
        if len(np.unique(model.sections[constraint.items])) > 1:
            raise InputError(f"content: {constraint.name} must be within one section")
    for pool in pools:
        first = pool.first + pool.offset
        for members in model.sets if len(first) > 1 else ():
            inside = np.isin(first, members)
            for place, (this, following) in enumerate(pairwise(inside), 1):
                if this and not following and inside[:place].sum() < len(members):
                    item = pool.ids[pool.first[place - 1]]
                    raise InputError(f"start.items would split the set that {item!r} is in")
