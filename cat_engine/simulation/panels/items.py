"""Which items go in each module.

Every module gets its own copy of its section's columns, and the blueprint is laid on each route.
HiGHS finds a panel that meets it, and exchanges of single items then lower the expected posterior
variance. That is convex in information, so it evens out parallel panels too.
"""

from collections.abc import Iterator
from itertools import product
from math import prod
from statistics import NormalDist
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from cat_engine.adaptive.panels import Module, Panel
from cat_engine.adaptive.plan import Plan
from cat_engine.blueprint import Model, constraint_model
from cat_engine.blueprint.model import Constraint
from cat_engine.errors import InputError
from cat_engine.forms.strata import printing_order
from cat_engine.irt import Prior
from cat_engine.simulation.panels.cuts import Flow, Traffic
from cat_engine.simulation.panels.recipe import PanelRecipe
from cat_engine.types import Bools, Floats, Ints

MAX_CHOICES = 2_000_000
"""Modules × items."""
MAX_CELLS = 20_000_000
"""Routes × the items of the constraints on them."""
_Z = np.linspace(-3, 3, 17)
"""Where information counts, in the population's SDs."""
_SHORTLIST = 400
_SWEEPS = 4
_BATCH = 64


class _Place(NamedTuple):
    """A module of one panel of one section."""

    section: int
    panel: int
    module: Module
    length: int
    start: int
    """Its first column."""


class Filling:
    """The items of every module, as a 0/1 choice for each column of one model."""

    def __init__(self, recipe: PanelRecipe, plan: Plan, population: Prior) -> None:
        self.recipe, self.bank, self.panel = recipe, plan.bank, recipe.empty_panel()
        self.pools = [pool for pool in plan.pools if pool.length]
        self.test = constraint_model(
            plan.design.content,
            plan.bank,
            {pool.name: pool.positions for pool in self.pools},
            {pool.name: pool.length for pool in self.pools},
        )
        self.mean, self.sd = (values.item() for values in population.arrays())
        theta = self.mean + self.sd * _Z
        self.information = [p.items[:, None].information(theta) * self.sd**2 for p in self.pools]
        """By section, (items, θ), in units of the prior's precision."""
        self.places = list(self._places())
        whole = [route for route in self.panel.routes() if not self.panel.following(route[-1])]
        index = {(p.section, p.panel, p.module.name): k for k, p in enumerate(self.places)}
        self.routes = [
            [
                [index[section, panel, m.name] for m in route]
                for panel in range(recipe.panels)
                for route in whole
            ]
            for section in range(len(self.pools))
        ]
        """By section, the places on each whole route of each panel."""
        self.model = self._model()
        self.held = self._feasible()

    def panels(self) -> list[Panel]:
        sets = [self.test.positions[columns] for columns in self.test.sets]
        modules: dict[tuple[int, int], list[Module]] = {}
        for place in self.places:
            positions = self.pools[place.section].positions[self._own(place)].tolist()
            filled = place.module.but(items=printing_order(self.bank, positions, sets))
            modules.setdefault((place.section, place.panel), []).append(filled)
        named = self.recipe.panels > 1
        return [
            self.panel.but(name=ascii_uppercase[panel] if named else None, modules=own)
            for (_, panel), own in modules.items()
        ]

    def improve(self, traffic: Traffic) -> None:
        """Exchange items while that gains, for people who take the routes as they do now."""
        for section, pool in enumerate(self.pools):
            weights = self._weights(traffic[pool.name])
            for _ in range(_SWEEPS):
                if not self._sweep(section, weights):
                    break

    def _places(self) -> Iterator[_Place]:
        recipe, start = self.recipe, 0
        for section, pool in enumerate(self.pools):
            lengths = recipe.module_lengths(pool.name, pool.length)
            needed = recipe.panels * int(np.dot(lengths, recipe.widths))
            if needed > len(pool.ids) and not self.test.of("required"):
                raise InputError(
                    f"{self._words()} of length {pool.length} would take {needed:,} items of "
                    f"section {pool.name!r}, which has {len(pool.ids):,}"
                )
            for panel, module in product(range(recipe.panels), self.panel.modules):
                yield _Place(section, panel, module, lengths[module.stage - 1], start)
                start += len(pool.ids)
        if start > MAX_CHOICES:
            raise InputError(f"modules × items is {start:,}, past the limit of {MAX_CHOICES:,}")

    def _words(self) -> str:
        count, shape = self.recipe.panels, self.recipe.shape
        return f"{count} parallel {shape} panels" if count > 1 else f"a {shape} panel"

    def _own(self, place: _Place) -> Bools:
        """A view of `held`: the module's items among those of its section."""
        return self.held[place.start : place.start + len(self.pools[place.section].ids)]

    def _model(self) -> Model:
        test, places = self.test, self.places
        offsets = test.sections.searchsorted(range(len(self.pools)))
        starts = np.array([place.start - offsets[place.section] for place in places])
        in_section = [
            [k for k, p in enumerate(places) if p.section == s] for s in range(len(offsets))
        ]

        def laid_on(constraint: Constraint, modules: list[int]) -> Constraint:
            own = [test.sections[constraint.items] == places[k].section for k in modules]
            items = [
                constraint.items[mask] + starts[k] for k, mask in zip(modules, own, strict=True)
            ]
            weights = constraint.weights
            if weights is not None:
                weights = np.concatenate([weights[mask] for mask in own])
            return constraint._replace(items=np.concatenate(items), weights=weights)

        constraints = [
            laid_on(test.constraints[place.section], [k])._replace(
                name=f"the modules' lengths in section {self.pools[place.section].name!r}",
                low=place.length,
                high=place.length,
            )
            for k, place in enumerate(places)
        ]
        required, cells = test.mask("required"), 0
        for column in range(len(test.positions)):
            # A required item is on every route once. Any other is in one module at most.
            once = Constraint("no item in two modules", "count", np.array([column]), 0, 1)
            section = test.sections[column]
            if required[column]:
                constraints += [laid_on(once, route) for route in self.routes[section]]
            else:
                constraints.append(once._replace(items=column + starts[in_section[section]]))
        for constraint in test.constraints[len(self.pools) :]:
            sections = np.unique(test.sections[constraint.items]).tolist() or [0]
            cells += prod(len(self.routes[s]) for s in sections) * len(constraint.items)
            if cells > MAX_CELLS:
                raise InputError(f"{self._words()} and this blueprint make too large a model")
            if constraint.kind == "set":  # A set stays within a module, and comes up only once.
                if constraint.low < constraint.high:
                    raise InputError("a panel needs one number for content.sets.items, not a range")
                constraints += [laid_on(constraint, [k]) for k in in_section[sections[0]]]
                constraint = constraint._replace(kind="count", low=0)
            for routes in product(*(self.routes[section] for section in sections)):
                constraints.append(laid_on(constraint, [k for route in routes for k in route]))
        sizes = [len(self.pools[place.section].ids) for place in places]
        return Model(
            np.concatenate([self.pools[place.section].positions for place in places]),
            np.repeat(np.arange(len(places)), sizes),
            tuple(place.length for place in places),
            tuple(constraints),
        )

    def _feasible(self) -> Bools:
        """A panel that meets the model, with each module informative for its share of people."""
        from cat_engine.blueprint.solver import best_listed, gains, require_feasible

        require_feasible(self.test)
        merits = [self._merit(place) for place in self.places]
        most = max(_SHORTLIST, 2 * sum(self.model.lengths))
        listed = np.concatenate(
            [(-merit).argsort(kind="stable").argsort() < most for merit in merits]
        )
        listed |= self.model.mask("required", "together", "set")
        # Proving one the best of so many symmetric solutions could take hours.
        gap, who = 0.05 * sum(self.model.lengths), "no " + self._words().removeprefix("a ")
        held = best_listed(self.model, gains(np.concatenate(merits)), listed, gap, who)
        self._listed = listed | (held & ~listed).any()  # All of them, if the list was too short.
        return held

    def _merit(self, place: _Place) -> Floats:
        """Information around the middle of the module's slice of the people, times their share."""
        stage = [module for module in self.panel.modules if module.stage == place.module.stage]
        shares, rank = self.recipe.shares_in(place.module.stage), stage.index(place.module)
        middle = NormalDist().inv_cdf(shares[:rank].sum() + shares[rank] / 2)
        density = np.exp(-0.5 * ((_Z - 0.8 * middle) / (0.6 if len(stage) > 1 else 1)) ** 2)
        return np.asarray(self.information[place.section] @ density * shares[rank] / density.sum())

    def _weights(self, flow: Flow) -> Floats:
        """(routes, θ): the people on each whole route, pooled over the parallel panels."""
        whole = np.flatnonzero([route.is_whole for route in flow.routes])
        z = (flow.theta - self.mean) / self.sd
        node = np.rint((z.clip(_Z[0], _Z[-1]) - _Z[0]) / (_Z[1] - _Z[0])).astype(np.intp)
        each = len(whole) // self.recipe.panels
        cells = whole.searchsorted(flow.taken) % each * len(_Z) + node
        counts = np.bincount(cells, minlength=each * len(_Z)).reshape(each, -1)
        return np.tile(counts / len(z), (self.recipe.panels, 1))

    def _sweep(self, section: int, weights: Floats) -> bool:
        """Try each item of the section's modules against every other. Returns whether any moved."""
        numbers = [k for k, place in enumerate(self.places) if place.section == section]
        places = [self.places[k] for k in numbers]
        # The last row stands for the unused items, which are on no route.
        on_route = np.array(
            [[k in route for route in self.routes[section]] for k in (*numbers, -1)], float
        )
        columns = np.array([place.start for place in places])[:, None] + np.arange(
            len(information := self.information[section])
        )
        times_held = self.held[columns].sum(axis=0)
        owner = np.where(times_held, self.held[columns].argmax(axis=0), -1)
        movable = np.flatnonzero((self._listed[columns].any(axis=0)) & (times_held <= 1))
        totals = 1 + on_route[:-1].T @ (self.held[columns] @ information)
        sets = [self.held[members].any() for members in self.model.counted_sets]
        counts, moved = self.model.matrix @ np.append(self.held, sets).astype(float), False
        for item in movable[owner[movable] >= 0].tolist():
            if (module := owner[item]) < 0:
                continue
            change = information[movable] - information[item]
            signs = on_route[module] - on_route[owner[movable]]
            variance = np.zeros(len(movable))
            for route, (weight, total) in enumerate(zip(weights, totals, strict=True)):
                own = np.flatnonzero(signs[:, route])
                after = total + signs[own, route, None] * change[own]
                variance[own] += (1 / after - 1 / total) @ weight
            # Rounding lets the bank's order break ties, and not a machine's last bits.
            order = variance.round(10).argsort(kind="stable")[: np.count_nonzero(variance < -1e-7)]
            for first in range(0, len(order), _BATCH):
                tried = order[first : first + _BATCH]
                others = movable[tried]
                swaps = np.array(
                    [
                        np.full(len(others), columns[module, item]),
                        columns[module, others],
                        columns[owner[others], others],
                        columns[owner[others], item],
                    ]
                )
                found = self._first_allowed(swaps, owner[others] >= 0, counts)
                if found is not None:
                    other, best = others[found], tried[found]
                    totals += signs[best][:, None] * change[best]
                    owner[item], owner[other], moved = owner[other], module, True
                    break
        return moved

    def _first_allowed(self, swaps: Ints, mutual: Bools, counts: Floats) -> int | None:
        """Make the first exchange that keeps every constraint, and bring `counts` up to date.

        A column of `swaps` has the model's columns that go, come, go and come. The last two apply
        only if the exchange is `mutual`, and not with an unused item.
        """
        from scipy.sparse import csc_array

        model, size = self.model, swaps.shape[1]
        signs = np.array([-np.ones(size), np.ones(size), -1.0 * mutual, 1.0 * mutual])
        starts, shape = 4 * np.arange(size + 1), (model.matrix.shape[1], size)
        changes = csc_array(
            model.matrix @ csc_array((signs.T.ravel(), swaps.T.ravel(), starts), shape)
        )
        rows, after = changes.indices, counts[changes.indices] + changes.data
        broken = (after < model.lower[rows]) | (after > model.upper[rows])
        exchange = np.repeat(np.arange(size), np.diff(changes.indptr))
        if not len(allowed := np.setdiff1d(np.arange(size), exchange[broken])):
            return None
        found = int(allowed[0])
        counts[rows[exchange == found]] = after[exchange == found]
        changed = swaps[: 4 if mutual[found] else 2, found]
        self.held[changed] = ~self.held[changed]
        return found
