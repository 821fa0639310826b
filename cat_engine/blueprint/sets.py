"""The best test of a model with sets, by column generation.

A set brings a row for each of its items, and a test holds few of the sets. So the search begins
with the likeliest, and lets in others while the rows' prices say that one could better the test.
"""

import numpy as np
from scipy.sparse import csc_array, hstack

from cat_engine.blueprint.model import Model
from cat_engine.blueprint.search import ITEM, SET, TALLY, Found, Limits, Matrix, Search
from cat_engine.types import Floats, Ints

_TOLERANCE = 3e-7


class SetSolver:
    """For a tight model. Each set that is given whole gets one more column, its bundle: the sum of
    its others, in which its own rows cancel.

    In an array by set or by column, the last place stands for none, so that -1 does.
    """

    def __init__(self, model: Model) -> None:
        sets, items, (rows, columns) = model.of("set"), len(model.positions), model.matrix.shape
        self._own = slice(items, items + len(sets))
        self._members = np.full((len(sets), max(len(found.items) for found in sets)), -1)
        of_column = np.full(columns, -1)
        for number, found in enumerate(sets):
            self._members[number, : len(found.items)] = found.items
            of_column[found.items] = of_column[items + number] = number
        low, high = np.array([(found.low, found.high) for found in sets]).T[:, :, None]
        self._sizes = np.arange(1, self._members.shape[1] + 1)
        self._unfit = np.where((low <= self._sizes) & (self._sizes <= high), 0, -np.inf)
        self._typical = float(low.mean())

        self._whole = np.flatnonzero([found.low == len(found.items) for found in sets])
        parts = np.flatnonzero(np.isin(of_column, self._whole))
        cells = parts, self._whole.searchsorted(of_column[parts])
        bundles = model.matrix @ csc_array(
            (np.ones(len(parts)), cells), (columns, len(self._whole))
        )
        counts = items, len(sets), len(model.tallies), len(self._whole)
        level = np.repeat([ITEM, SET, TALLY, SET], counts)
        self.matrix = Matrix(hstack([model.matrix, bundles], "csc"), level)
        self._of_column, self._bundles = np.append(of_column, self._whole), columns
        self._charges = model.matrix.T
        own = model.matrix[:, self._own].tocoo()
        self._of_row = np.full(rows, -1)
        """Whose own row it is. One of those has an upper limit below 0 once the set is begun."""
        self._of_row[own.row[own.data < 0]] = own.col[own.data < 0]

    def best(self, worth: Floats, limits: Limits, places: float, gap: float) -> Ints | None:
        """The items of the best test, which has about `places` more. An item that is not on offer
        has a `worth` of minus infinity."""
        worth = np.append(worth, np.zeros(self._bundles - len(worth)))
        by_size = self._by_size(worth)
        promise = (by_size / self._sizes).max(axis=1)
        order = (-promise).argsort(kind="stable")[: np.count_nonzero(promise > -np.inf)]
        size = 2 + int(2 * places / self._typical)
        every = np.append(worth, by_size[self._whole].max(axis=1))
        waiting, bundled = every > -np.inf, np.zeros(len(promise) + 1, bool)
        bundled[self._whole] = waiting[self._bundles :]
        waiting[: self._bundles] &= ~bundled[self._of_column[: self._bundles]]
        outside = np.arange(len(bundled)) < len(promise)

        def let_in(newcomers: Ints) -> Ints:
            """The columns that the search lacks, of these sets and of no set."""
            outside[newcomers] = False
            columns = (waiting & ~outside[self._of_column]).nonzero()[0]
            waiting[columns] = False
            return columns

        begun, found = self._of_row[limits.upper < 0], None
        search = Search(self.matrix, let_in(np.append(begun, order[:size])), every, limits)
        while outside[order].any():
            if (relaxed := search.relaxed()) is None:
                search.add(let_in(order[: (size := 3 * size)]))
                continue
            bound, prices = relaxed
            profit = self._by_size(worth - self._charges @ prices).max(axis=1)
            profit[~outside[:-1]] = -np.inf
            if profit.max() > _TOLERANCE:
                least = -gap / 2  # Those that nearly make a profit would be next.
            else:  # No test with a set is worth more than the bound, less that set's loss.
                found = search.best(gap, found)
                least, size = (found.value + gap - bound, size) if found else (-np.inf, 3 * size)
            newcomers = (-profit).argsort(kind="stable")[:size]
            if not len(newcomers := newcomers[profit[newcomers] > least]):
                return self._items(found)
            search.add(let_in(newcomers))
        return self._items(search.best(gap, found))

    def _by_size(self, worth: Floats) -> Floats:
        """(sets, sizes): what the best part of a set is worth, if it may be of that size."""
        parts = np.sort(np.append(worth, -np.inf)[self._members])[:, ::-1].cumsum(axis=1)
        return np.asarray(parts + self._unfit + worth[self._own, None])

    def _items(self, found: Found | None) -> Ints | None:
        if found is None:
            return None
        members = self._members[self._of_column[found.columns[found.columns >= self._bundles]]]
        columns = np.append(found.columns, members[members >= 0])
        return np.sort(columns[columns < self._own.start])
