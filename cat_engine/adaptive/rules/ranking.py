"""Exact maximum-information selection at a cost that hardly depends on the bank's size.

θ is cut into narrow bins, and each bin ranks the items by the most information that they reach in
it. The first few eligible items are evaluated exactly. If the next one's bound cannot beat them,
no later one can; otherwise the search widens, in the end to every item.
"""

import numpy as np

from cat_engine.adaptive.pool import NONE, Pool
from cat_engine.adaptive.rules.base import greatest, if_eligible, top
from cat_engine.adaptive.step import Step
from cat_engine.types import Bools, Floats, Ints

_BINS = 1024
_CHUNK_CELLS = 100_000


def information(step: Step) -> Floats:
    """Every item's at each examinee's θ, (examinees, items)."""
    if len(theta := step.theta) == 1:  # NumPy is much quicker when it need not broadcast.
        return step.pool.items.information(theta.reshape(()))[None]
    return step.pool.items.information(theta[:, None])


class Ranking:
    def __init__(self, pool: Pool) -> None:
        self.items = items = pool.items.plain
        bins = _BINS if len(items) <= 10_000 else _BINS // 2
        self.bins, self.depth = bins, min(len(items), 4 * pool.length + 64)
        self.centre, even = pool.centre, np.linspace(-1, 1, bins + 1)[:, None]
        with np.errstate(divide="ignore"):
            edges = self.centre + 2 * even / np.sqrt(1 - even * even)  # The inverse of `_bins`.
        self.order = np.zeros((self.depth, bins), np.intp)
        # One rank more, for the best of the items that are not listed.
        self.bound = np.zeros((self.depth + 1, bins))
        kept = min(len(items), self.depth + 1)
        size = max(1, _CHUNK_CELLS // len(items))
        for start in range(0, bins, size):
            rows = slice(start, start + size)
            most = items.information_bound(edges[:-1][rows], edges[1:][rows])
            listed = np.argpartition(-most, kept - 1, axis=1)[:, :kept]
            most = np.take_along_axis(most, listed, axis=1)
            ranks = np.argsort(-most, axis=1)
            self.order.T[rows] = np.take_along_axis(listed, ranks, axis=1)[:, : self.depth]
            # The margin covers rounding, in the bound and in a θ on a bin's edge.
            self.bound.T[rows, :kept] = np.take_along_axis(most, ranks, axis=1) * (1 + 1e-9)

    def best(self, step: Step, count: int) -> Ints:
        tries = count + count // 4
        near = int(step.count.max()) * 3 // 4 + 2 * tries + 2 + step.crowding
        best, sure = self._search(step, count, min(near, self.depth), tries)
        if len(rows := np.flatnonzero(~sure)):
            far = min(2 * near + 12, self.depth)
            best[rows], sure = self._search(step.subset(rows), count, far, tries + 3)
            rows = rows[~sure]
        if len(rows) and 4 * self.depth < len(self.items):
            best[rows], sure = self._among_listed(step.subset(rows), count)
            rows = rows[~sure]
        if len(rows):
            best[rows] = top(information, step.subset(rows), count)
        return best

    def _bins(self, theta: Floats) -> Ints:
        """They are narrowest about the centre, and cover every θ."""
        x = theta - self.centre
        bins = (x / np.sqrt(4 + x * x) + 1) * (self.bins / 2)
        return np.asarray(np.minimum(bins, self.bins - 1), np.intp)

    def _search(self, step: Step, count: int, width: int, tries: int) -> tuple[Ints, Bools]:
        """The best of the first `tries` eligible items in `width` ranks, and if none is better.

        Arrays here are (ranks, examinees), so that NumPy's inner loops are long.
        """
        bins = self._bins(theta := step.theta)
        free = step.free(self.order[:width].take(bins, axis=1, mode="wrap").T).T
        # Counting the ranks down makes the first free one a maximum, and "none" a zero.
        countdown = free * np.arange(width, 0, -1, dtype=np.min_scalar_type(width))[:, None]
        left = np.empty((tries + 1, len(step)), countdown.dtype)
        for k in range(tries + 1):
            countdown.max(axis=0, out=left[k])
            if k < tries:
                countdown *= countdown != left[k]
        cells = (width - left.astype(np.intp)) * self.bins + bins
        items = self.order.take(cells[:-1], mode="clip")
        merit = self.items[items].information(theta) * (left[:-1] > 0)
        if tries > 1:
            order = np.lexsort((items, -merit), axis=0)[:count], np.arange(len(step))
            items, merit = items[order], merit[order]
        return items.T, merit[-1] > self.bound.take(cells[-1])

    def _among_listed(self, step: Step, count: int) -> tuple[Ints, Bools]:
        """The best of all the items that each bin lists, and if no other is better."""
        bins, rows = self._bins(step.theta), np.arange(len(step))[:, None]
        items = np.sort(self.order.T[bins])
        merit = if_eligible(self.items[items].information(step.theta[:, None]), step.free(items))
        best = greatest(merit.copy(), count)
        sure = (best[:, -1] != NONE) & (merit[rows, best][:, -1] > self.bound[-1, bins])
        return items[rows, best], sure
