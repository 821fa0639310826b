"""Exact selection over the posterior, without working out every item's merit.

Examinees of about one θ are taken together. A few likely items give each of them a merit to beat,
and a ceiling on every item's merit shows which others could beat it for any of them.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.rules.base import Selector
from cat_engine.adaptive.step import Step
from cat_engine.types import Floats, Ints

Some = Ints | slice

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
    def ceiling(self, step: Step, weights: Floats, table: Floats) -> Floats:
        """(items,), from k weights. It rises with them, and in proportion. Given the weights of
        any of the step's examinees, it is no less than their merits."""

    def merit(self, step: Step) -> Floats:
        table = step.table("table", lambda: self.table(step))
        return self.merit_from(step, step.posterior, table, slice(None))

    def best(self, step: Step, count: int = 1) -> Ints:
        tries = 2 * (int(step.count.max(initial=0)) + count) + step.crowding
        # The same choice either way, so a live test builds no more tables than it needs.
        if len(step) < _PAYS or len(step.items) < 4 * tries:
            return super().best(step, count)
        table = step.table("table", lambda: self.table(step))
        distinct, like = step.distinct()
        best = np.empty((len(distinct), count), np.intp)
        size = max(_FEWEST_IN_GROUP, _GROUP_CELLS // len(step.items))
        for places, group in distinct.groups(size):
            group.rule, posterior = self, group.posterior
            weights = self.weights(posterior, step.nodes)
            promise = self.ceiling(group, weights.sum(axis=0), table)
            likely = np.sort(np.argpartition(promise, -tries)[-tries:])
            best[places], to_beat = self._among(group, posterior, table, likely, count)
            shares = (weights / np.maximum(to_beat, 1e-30)).max(axis=0)
            possible = self.ceiling(group, shares, table) > 1 - _MARGIN
            possible[likely] = True
            if (to_beat <= 1e-30).any():
                possible[:] = True
            if len(items := np.flatnonzero(possible)) > tries:
                best[places] = self._among(group, posterior, table, items, count)[0]
        return best[like]

    def _among(
        self, step: Step, posterior: Floats, table: Floats, items: Ints, count: int
    ) -> tuple[Ints, Floats]:
        """The best of these items, (examinees, count), and the last one's merit, (examinees, 1)."""
        merit = self.merit_from(step, posterior, table.take(items, axis=-1), items)
        merit = np.where(step.free(items[None]), merit, -np.inf)
        order = merit.argmax(axis=1)[:, None] if count == 1 else (-merit).argsort(kind="stable")
        merit = merit[np.arange(len(merit))[:, None], order[:, :count]]
        return np.where(merit > -np.inf, items[order[:, :count]], NONE), merit[:, -1:]
