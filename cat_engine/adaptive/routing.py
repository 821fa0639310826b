"""How a multistage test chooses items: through a module in order, then on to the next by its rule.

A cohort still takes its answers in one item at a time, so a panel is scored, timed and simulated
like any other test. Only a session knows that a module's items are shown together.
"""

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.panels import Route
from cat_engine.adaptive.pool import NONE, Pool
from cat_engine.adaptive.rules.base import Picker
from cat_engine.adaptive.rules.content import Content
from cat_engine.adaptive.step import Step
from cat_engine.types import Bools, Floats, Ints


class Routing(Content):
    """One section's panels. An examinee's place in them is an index into `routes`."""

    def __init__(self, routes: list[Route], pool: Pool) -> None:
        self.routes, self._pool = routes, pool
        self.stages = max(len(route.modules) for route in routes)
        self.by_label = {route.label: index for index, route in enumerate(routes)}
        place = {position: k for k, position in enumerate(pool.positions.tolist())}
        self._members = [np.array([place[p] for p in route.items]) for route in routes]
        # A short module is padded with its own items again, which cannot be given twice.
        width = max(map(len, self._members))
        self._padded = np.array([np.resize(members, width) for members in self._members])
        self._firsts = np.flatnonzero([len(route.modules) == 1 for route in routes])
        self._onward = [
            np.array([self.by_label[f"{route.label} > {module.name}"] for module in modules], int)
            for route in routes
            for modules in [route.panel.following(route.modules[-1])]
        ]
        self._whole = np.array([route.is_whole for route in routes])
        self._points = np.append(pool.items.max_score, 0)  # The last is for NONE.
        self._possible = [
            self._points[[place[p] for p in route.earlier + route.items]].sum() for route in routes
        ]

    @staticmethod
    def places(step: Step) -> Ints:
        """Where each examinee of the cohort is, or NONE before the first module. Writable."""
        return step.memory("route", NONE)

    def choose(self, step: Step, picker: Picker) -> Ints:
        places = self.places(step)
        if len(new := np.flatnonzero(places[step.view] == NONE)):
            places[step.rows[new]] = self._drawn_panels(step.subset(new))
        members = self._padded.take(own := places[step.view], axis=0)
        cells = step.free(members).argmax(axis=1) + np.arange(0, members.size, members.shape[1])
        items: Ints = members.take(cells)
        items[~step.free(items[:, None])[:, 0]] = NONE
        if len(moving := np.flatnonzero((items == NONE) & ~self._whole[own])):
            self._route(step := step.subset(moving))
            items[moving] = self.choose(step, picker)
        return items

    def left_in_module(self, step: Step) -> Ints:
        """For a cohort of one: the items of their module that are still to be answered."""
        members = self._members[self.places(step).item()]
        return np.asarray(members[step.free(members[None])[0]])

    def finished(self, step: Step) -> Bools:
        """Who has answered all of a last module."""
        own = self.places(step)[step.view]
        done: Bools = self._whole[own] & (own != NONE)
        if len(rows := np.flatnonzero(done & (step.count < step.length))):
            done[rows] = ~step.subset(rows).free(self._padded[own[rows]]).any(axis=1)
        return done

    def _drawn_panels(self, step: Step) -> Ints:
        """A panel at random: for a retake, among those with fewest items seen before."""
        seen = step.cohort.seen[step.pool.columns]
        panels = np.split(self._padded, self._firsts[1:])
        familiar = np.array([seen[np.unique(items)].sum() for items in panels])
        firsts = self._firsts[familiar == familiar.min()]
        luck = draws.uniform(step.keys, draws.Purpose.EXPOSURE, step.section)
        return np.asarray(firsts[(luck * len(firsts)).astype(np.intp)])

    def _route(self, step: Step) -> None:
        places = self.places(step)
        before = places[step.rows]
        for index in np.flatnonzero(np.bincount(before)).tolist():
            own, onward = step.subset(before == index), self._onward[index]
            route = self.routes[index]
            if route.panel.routing == "information":
                modules = (self._pool.items.plain[self._members[later]] for later in onward)
                information = [module.test_information(own.theta) for module in modules]
                choice = np.argmax(information, axis=0)
            else:
                value = own.theta if route.panel.routing == "theta" else self._total(own, index)
                choice = np.searchsorted(route.modules[-1].cuts, value, side="right")
            places[own.rows] = onward[choice]

    def _total(self, step: Step, index: int) -> Floats:
        """The summed score so far, prorated for any items that could not be given."""
        possible = np.maximum(self._points[step.given].sum(axis=1), 1)
        return np.asarray(step.scores.sum(axis=1) * self._possible[index] / possible)
