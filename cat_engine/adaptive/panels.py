"""The panels of a multistage design: modules of items in stages, and the routes between them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from cat_engine.bank import Bank
from cat_engine.blueprint.building import enemy_groups, named_items
from cat_engine.blueprint.conditions import Columns
from cat_engine.blueprint.spec import Blueprint, Id, Items
from cat_engine.errors import InputError, listing
from cat_engine.spec import Spec

MAX_ROUTES = 2_000
RoutingRule = Literal["information", "theta", "number_right"]
Name = Annotated[Id, Field(min_length=1, max_length=100, pattern=r"^[^>:]*$")]


class Module(Spec):
    """Items that are shown together, and where candidates go from them."""

    name: Name
    stage: int = Field(ge=1, le=50)
    items: Annotated[Items, Field(min_length=1)]
    """Ids in the order shown, or conditions such as `{ module = "2E" }`."""
    next: tuple[Name, ...] = ()
    """The modules that may follow, easiest first. By default, all those of the next stage."""
    cuts: tuple[float, ...] = ()
    """Between one of `next` and another, on θ or the number right so far. A tie goes up."""


class Panel(Spec):
    """All the modules that one candidate could meet in a section."""

    name: Name | None = None
    routing: RoutingRule = "information"
    modules: tuple[Module, ...] = Field(min_length=1, max_length=200)

    def following(self, module: Module) -> tuple[Module, ...]:
        """The modules that may come after this one, easiest first."""
        later = {other.name: other for other in self.modules if other.stage == module.stage + 1}
        return tuple(later[name] for name in module.next or later)

    def routes(self) -> Iterator[tuple[Module, ...]]:
        """Every way into the panel, of any length, each before those that carry it on."""
        waiting: list[tuple[Module, ...]] = [(min(self.modules, key=lambda module: module.stage),)]
        while waiting:
            yield (route := waiting.pop())
            waiting += [(*route, module) for module in reversed(self.following(route[-1]))]

    @model_validator(mode="after")
    def _has_a_way_through(self) -> Self:
        stages = {module.name: module.stage for module in self.modules}
        if len(stages) < len(self.modules):
            raise ValueError("two modules have the same name")
        if list(stages.values()).count(1) != 1:
            raise ValueError("stage 1 needs one module; for a choice, give parallel panels")
        for module in self.modules:
            if wrong := [name for name in module.next if stages.get(name) != module.stage + 1]:
                raise ValueError(
                    f"module {module.name!r} leads to {listing(wrong)}, "
                    f"which is not in stage {module.stage + 1}"
                )
            self._check_cuts(module)
        unreached = dict(stages)
        for count, route in enumerate(self.routes()):
            if count == MAX_ROUTES:
                raise ValueError(f"a panel can have {MAX_ROUTES:,} routes")
            unreached.pop(route[-1].name, None)
        if unreached:
            raise ValueError(f"no route leads to module {listing(unreached)}")
        return self

    def _check_cuts(self, module: Module) -> None:
        if self.routing == "information":
            if module.cuts:
                raise ValueError('cuts need routing = "theta" or "number_right"')
        elif len(module.cuts) != max((choices := len(self.following(module))) - 1, 0):
            raise ValueError(
                f"module {module.name!r} leads to {choices} modules, so it needs "
                f"{max(choices - 1, 0)} cuts, not {len(module.cuts)}"
            )
        elif any(low > high for low, high in pairwise(module.cuts)):
            raise ValueError(f"the cuts of module {module.name!r} must rise")


class Route(NamedTuple):
    """A way into a panel, as far as one of its modules. Items are positions in the bank."""

    panel: Panel
    label: str
    """Tells it from every other in its section, as in `1 > 2E`, or `B: 1 > 2E` in panel B."""
    modules: tuple[Module, ...]
    items: list[int]
    """Of the last module."""
    earlier: list[int]
    """Of the others."""

    @property
    def name(self) -> str:
        """The label without the panel."""
        return self.label.rpartition(": ")[2]

    @property
    def is_whole(self) -> bool:
        return not self.panel.following(self.modules[-1])


def routes_by_section(panels: Sequence[Panel], bank: Bank) -> dict[str, list[Route]]:
    """The routes of each section's panels. Refuses any that could not be given."""
    columns, found = Columns(bank, False), dict[str, list[tuple[Panel, dict[str, list[int]]]]]()
    for panel in panels:
        members = {module.name: _members(module, columns) for module in panel.modules}
        sections = {bank.items[p].section: None for items in members.values() for p in items}
        if len(sections) > 1:
            raise InputError(f"panels: one has items of {listing(sections)}; give each its own")
        found.setdefault(next(iter(sections)), []).append((panel, members))
    routes: dict[str, list[Route]] = {}
    for section, parallel in found.items():
        names = [panel.name or str(number) for number, (panel, _) in enumerate(parallel, 1)]
        if len(set(names)) < len(names):
            raise InputError(f"panels: two of section {section!r} have the same name")
        for name, (panel, members) in zip(names, parallel, strict=True):
            prefix = f"{name}: " if len(parallel) > 1 else ""
            for modules in panel.routes():
                *before, last = (members[module.name] for module in modules)
                label = prefix + " > ".join(module.name for module in modules)
                earlier = [position for items in before for position in items]
                routes.setdefault(section, []).append(Route(panel, label, modules, last, earlier))
    _check_apart(routes, columns)
    return routes


def _members(module: Module, columns: Columns) -> list[int]:
    bank, positions = columns.bank, list[int]()
    for entry in module.items:
        if isinstance(entry, str):
            positions += bank.positions([entry]).tolist()
        else:
            positions += np.flatnonzero(named_items((entry,), columns)).tolist()
    if not positions:
        raise InputError(f"panels: no item meets the conditions of module {module.name!r}")
    if unscored := listing(bank.ids[p] for p in positions if not bank.items[p].scored):
        raise InputError(
            f"panels: routing needs scored items, but module {module.name!r} has {unscored}"
        )
    return positions


def _check_apart(routes: dict[str, list[Route]], columns: Columns) -> None:
    """No candidate may meet an item twice, or two enemies."""
    ids = columns.bank.ids
    group = np.arange(len(ids))
    for _, members in enemy_groups(Blueprint(), columns, group):
        group[members] = members[0]
    elsewhere: dict[int, int] = {}
    for own in routes.values():
        for route in own:
            met = Counter(group[route.earlier + route.items].tolist())
            if clash := [g for g, count in met.items() if count > 1 or g in elsewhere]:
                both = [p for p in route.earlier + route.items if group[p] == clash[0]]
                one, other = [*both, elsewhere.get(clash[0], both[0])][:2]
                what = "twice" if one == other else f"and its enemy {ids[other]!r}"
                raise InputError(f"panels: the route {route.label} can give {ids[one]!r} {what}")
        elsewhere |= {int(group[p]): p for route in own for p in route.items}
