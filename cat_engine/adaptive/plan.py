"""A design worked out for one bank. It never changes, so any number of threads can share it."""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cat_engine.adaptive.design import Design, for_section
from cat_engine.adaptive.panels import Route
from cat_engine.adaptive.pool import Pool
from cat_engine.adaptive.routing import Routing
from cat_engine.adaptive.rules.base import Exposure
from cat_engine.adaptive.rules.content import Content, content_rules
from cat_engine.adaptive.state import REASONS
from cat_engine.adaptive.tryouts import Tryouts
from cat_engine.bank import Bank, Item
from cat_engine.blueprint.building import named_items
from cat_engine.blueprint.conditions import Columns
from cat_engine.errors import InputError, listing, unknown
from cat_engine.irt import Prior
from cat_engine.scoring.composite import MAX_SECTIONS, Joint
from cat_engine.types import Bools


class Plan:
    """Refuses a design that cannot work. `prior` is for a design that scores by personal ones."""

    def __init__(self, bank: Bank, design: Design, prior: Prior | None = None) -> None:
        self.bank, self.design, self._personal = bank, design, prior is not None
        scoring, composite = design.scoring, design.composite
        self.prior = prior or Prior(scoring.prior_mean, scoring.prior_sd)
        if routes := design.routes(bank):
            _check_routes(design, routes)
        listed = bank.positions(ids) if (ids := design.listed(bank)) else np.arange(len(bank))
        members = _by_section(bank, design, listed.tolist())
        self.sections = tuple(members)
        self.pools = _pools(bank, design, members, routes, self.prior)
        self.scored = [index for index, pool in enumerate(self.pools) if pool.length]
        """The sections that get a score: all but those that hold only tryout items."""
        self.positions = np.concatenate([pool.positions for pool in self.pools])
        """The bank position of each column of the pools, side by side."""
        if absent := set(design.start.items) - {i for pool in self.pools for i in pool.ids}:
            raise InputError(f"start.items: {listing(sorted(absent))} is not a scored item here")
        self.tryouts = Tryouts(bank, design, members, self.pools)

        scored = [self.pools[index] for index in self.scored]
        self.scale = design.scale_on(bank, [pool.name for pool in scored])
        # What the bank says of its scale is stored with the design, as the fingerprint omits it.
        self.design = design.model_copy(update={"scale": self.scale.settings})
        nodes, population = [pool.grid.nodes for pool in scored], None if prior else self.prior
        errors = [pool.grid.scale_error for pool in scored]
        self.joint = Joint(nodes, self.scale.shares, composite.correlation, population, errors)

        self.stop_rules = [design.stop_rules(name) for name in self.sections]
        stopping = [rule for rules in self.stop_rules for rule in rules]
        self.reasons = tuple(dict.fromkeys([*REASONS, *(rule.name for rule in stopping)]))
        for rule in (design.selection, design.exposure, *stopping):
            rule.check(self.scale)
        self.routing = [Routing(routes[pool.name], pool) for pool in self.pools if routes]
        """By section, for a multistage test."""
        self.content: list[Content] = [*self.routing] or content_rules(
            design.content,
            bank,
            self.pools,
            first=design.start.items,
            flexible=design.stopping.max_items in (None, "all"),
            may_stop=[bool(rules) for rules in self.stop_rules],
        )

    @property
    def multistage(self) -> bool:
        return bool(self.routing)

    def for_prior(self, prior: Prior | None) -> "Plan":
        """The plan to run with these personal priors: this one, unless they enter the score."""
        if prior is None or not self.design.scoring.personal_prior or self._personal:
            return self
        return Plan(self.bank, self.design, prior)

    def with_exposure(self, rule: Exposure) -> "Plan":
        """The plan under another exposure control, sharing this one's tables."""
        plan = copy(self)
        plan.design = self.design.model_copy(update={"exposure": rule})
        plan.stop_rules = [plan.design.stop_rules(name) for name in self.sections]
        for stale in ("saved_design", "without_solver"):
            vars(plan).pop(stale, None)
        return plan

    def is_rating(self, item: Item) -> bool:
        """Whether the item has no right answer, so that leaving it blank is not a score of 0."""
        return item.is_rating or self.scale.is_questionnaire(item.section)

    def guesses_rest(self, section: str, answered: ArrayLike) -> Bools:
        """Whether what is left of a section counts as guessed, after this many scored answers."""
        if self.scale.is_questionnaire(section):
            return np.zeros(np.shape(answered), bool)
        least = self.pools[self.sections.index(section)].min_items
        return (np.asarray(answered) < least) | (self.design.scoring.unfinished == "guessed")

    @cached_property
    def without_solver(self) -> "Plan":
        """The plan without shadow tests, for the many copies that score an unfinished test."""
        plan = copy(self)
        plan.content = [rule.without_solver() for rule in self.content]
        return plan

    @cached_property
    def saved_design(self) -> dict[str, Any]:
        """The design as JSON values, with every default spelt out so that none can change."""
        return self.design.model_dump(mode="json")

    @cached_property
    def predicted(self) -> bool:
        """Whether any item's parameters were predicted, not calibrated."""
        return any(self.bank.items[position].source == "predicted" for position in self.positions)

    @cached_property
    def provisional(self) -> bool:
        """Whether any item's parameters rest on a rating, or on few answers."""
        return any(self.bank.items[position].provisional for position in self.positions)


def _check_routes(design: Design, routes: dict[str, list[Route]]) -> None:
    for section in design.sections or routes:
        if section not in routes:
            raise InputError(f"panels: section {section!r} has none")
        shortest = min(len(r.earlier + r.items) for r in routes[section] if r.is_whole)
        if (for_section(design.stopping.min_items, section) or 1) > shortest:
            raise InputError(f"stopping.min_items is above a route's length in section {section!r}")
        stages = max(len(route.modules) for route in routes[section])
        minutes = for_section(design.timing.module_minutes, section)
        if isinstance(minutes, tuple) and len(minutes) != stages:
            raise InputError(
                f"timing.module_minutes has {len(minutes)} limits for the {stages} stages of "
                f"section {section!r}"
            )


def _pools(
    bank: Bank,
    design: Design,
    members: dict[str, list[int]],
    routes: dict[str, list[Route]],
    prior: Prior,
) -> list[Pool]:
    scored = {s: [p for p in members[s] if bank.items[p].scored] for s in members}
    lengths = section_lengths(design, {name: len(scored[name]) for name in members})
    lengths |= {name: max(len(r.earlier + r.items) for r in own) for name, own in routes.items()}
    finest = design.composite.finest(design.scoring.prior_sd) if len(bank.sections) > 1 else 1
    pools: list[Pool] = []
    for name in members:
        pool = Pool(
            name,
            bank,
            np.array(scored[name], np.intp),
            offset=pools[-1].columns.stop if pools else 0,
            length=lengths[name],
            min_items=for_section(design.stopping.min_items, name) or 1,
            first=design.start.items,
            prior=prior,
            finest=finest,
        )
        pools.append(pool)
    return pools


def section_lengths(design: Design, sizes: dict[str, int]) -> dict[str, int]:
    """Each section's greatest length, given the size of its pool."""
    stopping = design.stopping
    least = {name: for_section(stopping.min_items, name) or 1 for name in sizes}
    if stopping.total_items:
        lengths = {name: min(least[name], size) for name, size in sizes.items()}
        for _ in range(min(stopping.total_items, sum(sizes.values())) - sum(lengths.values())):
            roomy = (name for name in reversed(sizes) if lengths[name] < sizes[name])
            lengths[min(roomy, key=lengths.__getitem__)] += 1
        return lengths
    if stopping.max_items == "all":
        return sizes
    asked = stopping.max_items
    lengths = asked if isinstance(asked, dict) else dict.fromkeys(sizes, asked or 0)
    if missing := sizes.keys() - lengths.keys():
        raise InputError(f"stopping.max_items has no value for {listing(sorted(missing))}")
    for name, size in sizes.items():
        if lengths[name] > size:
            raise InputError(
                f"stopping.max_items asks for {lengths[name]} items in section {name!r}, "
                f"which has only {size} scored items to give"
            )
        if least[name] > lengths[name]:
            raise InputError(f"stopping.min_items is above max_items in section {name!r}")
    return lengths


def _by_section(bank: Bank, design: Design, positions: list[int]) -> dict[str, list[int]]:
    """The positions of the items that each section may give."""
    stopping, timing = design.stopping, design.timing
    tables = [*dict(stopping).values(), *dict(timing).values()]
    for name in (*design.sections, *(key for t in tables if isinstance(t, dict) for key in t)):
        if name not in bank.sections:
            raise unknown("section", name, bank.sections)
    members: dict[str, list[int]] = {name: [] for name in design.sections}
    excluded = named_items(design.content.excluded, Columns(bank, design.content.match_case))
    for position in positions:
        item = bank.items[position]
        given = item.scored or (design.tryout and not excluded[position])
        if given and (item.section in members or not design.sections):
            members.setdefault(item.section, []).append(position)
    if not members or not all(members.values()):
        empty = listing(name for name in members if not members[name]) or "the bank"
        raise InputError(
            f"{empty} has no scored items to give; items without parameters need a design with "
            "a [tryout] table, such as `whole-bank`"
        )
    if len(members) > MAX_SECTIONS:
        raise InputError(f"a test can have {MAX_SECTIONS} sections, not {len(members):,}")
    return members
