"""Exact selection over the posterior, without working out every item's merit.

Examinees of about one θ are taken together. A few likely items give each of them a merit to beat,
and a ceiling on every item's merit shows which others could beat it for any of them.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.rules.base import Selector, greatest, if_eligible
from cat_engine.adaptive.step import Step
from cat_engine.types import Floats, Ints

Some = Ints | slice
Ceiling = Callable[[Floats], Floats]
"""From k weights to a value for each item, which rises with them, and in proportion."""

_PAYS = 32  # examinees
_GROUP_CELLS = 80_000  # examinees × items
_FEWEST_IN_GROUP = 64
_MARGIN = 1e-4  # for rounding, in a merit and in its ceiling


class OverPosterior(Selector):
    """A rule whose merit is from the posterior and a table, and has a ceiling."""

    spreads: ClassVar[bool] = True

    @abstractmethod
    def table(self, step: Step) -> Floats:
        """(..., nodes, items)."""

    @abstractmethod
    def merit_from(self, step: Step, posterior: Floats, table: Floats, items: Some) -> Floats:
        """Of some items, given their part of the table, (examinees, items)."""

    @abstractmethod
    def weights(self, posterior: Floats, nodes: Floats) -> Floats:
        """(examinees, k), none below 0."""

    @abstractmethod
    def ceiling(self, step: Step, table: Floats) -> Ceiling:
        """Given the weights of any of the step's examinees, it is no less than their merits."""

    def merit(self, step: Step) -> Floats:
        table = step.table("table", lambda: self.table(step))
        return self.merit_from(step, step.posterior, table, slice(None))

    def best(self, step: Step, count: int = 1) -> Ints:
        tries = 2 * (int(step.count.max(initial=0)) + count) + step.crowding
        # The same choice either way, so a live test builds no more tables than it needs.
        if len(step) < _PAYS or len(step.items) < 4 * tries:
            return super().best(step, count)
        distinct, like = step.distinct()
        best = np.empty((len(distinct), count), np.intp)
        size = max(_FEWEST_IN_GROUP, _GROUP_CELLS // len(step.items))
        for places in np.array_split(distinct.theta.argsort(), -(-len(distinct) // size)):
            places.sort()
            group = distinct.subset(places)
            group.rule = self
            best[places] = self._best_in_group(group, count, tries)
        return best[like]

    def _best_in_group(self, step: Step, count: int, tries: int) -> Ints:
        table = step.table("table", lambda: self.table(step))
        posterior, eligible = step.posterior, step.eligible

        def merits(items: Ints) -> Floats:
            merit = self.merit_from(step, posterior, table.take(items, axis=-1), items)
            return if_eligible(merit, eligible.take(items, axis=1))

        weights = self.weights(posterior, step.nodes)
        ceiling = self.ceiling(step, table)
        likely = np.argpartition(ceiling(weights.sum(axis=0)), -tries)[-tries:]
        merit = merits(likely)
        to_beat = np.sort(merit)[:, -count, None]
        possible = ceiling((weights / np.maximum(to_beat, 1e-30)).max(axis=0)) > 1 - _MARGIN
        possible |= (to_beat <= 1e-30).any()
        possible[likely] = False
        items = np.append(likely, others := np.flatnonzero(possible))
        merit = np.hstack([merit, merits(others)]) if len(others) else merit
        order = items.argsort()  # The first item wins a tie.
        return np.append(items[order], NONE)[greatest(merit.take(order, axis=1), count)]
