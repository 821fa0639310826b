"""The best test that meets a model, from as few of its columns as will do."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cat_engine.blueprint.model import Model
from cat_engine.blueprint.search import ITEM, SET, TALLY, Found, Search
from cat_engine.errors import InputError
from cat_engine.types import Bools, Floats, Ints

_SCALE = 1e4
"""What the best item's gain is scaled to, so that `_TIE` is both negligible and above the solver's
tolerance of 1e-7."""
_TIE = 3e-7
"""Each item's gain is lowered by this much more than the last, so that earlier items win ties."""
_TIME_LIMIT = 30.0
"""Seconds to decide whether a blueprint can be met."""


class Limits(NamedTuple):
    """What the items still to be chosen must add up to in each row of the model."""

    lower: Floats
    upper: Floats


class Solver:
    """Holds arrays only, so threads can share one and it can be pickled."""

    def __init__(self, model: Model) -> None:
        self.model = model = replace(model, tight=True) if model.sets else model
        """The model whose rows `Limits` are about."""
        matrix, items = model.matrix, len(model.positions)
        self.limits = Limits(model.lower, model.upper)
        self._starts, self._rows = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
        self._weights, self._sizes = matrix.data, np.diff(self._starts)
        self._sets = _Sets(model) if model.sets else None
        self._level = np.repeat([ITEM, SET, TALLY], [items, len(model.sets), len(model.tallies)])
        self._others = np.arange(items, matrix.shape[1])
        # Items that are alike in every row are of one kind, and differ only in their gain.
        kinds: dict[bytes, int] = {}
        spans = map(slice, self._starts[:-1], self._starts[1:])
        keys = (self._rows[span].tobytes() + self._weights[span].tobytes() for span in spans)
        self._kind = np.array([kinds.setdefault(key, len(kinds)) for key in keys])
        self._kind_starts, entries = self._entries(np.unique(self._kind, return_index=True)[1])
        signed = np.isin(self._rows[entries], self._rows[self._weights < 0])
        self._kind_rows = self._rows[entries]
        self._kind_weights = np.where(signed, 0, self._weights[entries])

    def after(self, taken: Ints) -> Limits:
        """The limits that are left once these columns are in the test."""
        entries = self._entries(taken)[1]
        used = np.bincount(self._rows[entries], self._weights[entries], len(self.limits.lower))
        return Limits(self.limits.lower - used, self.limits.upper - used)

    def best(self, gain: Floats, free: Ints, limits: Limits, gap: float = 1e-3) -> Ints | None:
        """The columns among `free` with the greatest total gain, or None if none meet the limits.

        `gain` is (columns,), on a scale where the best item has about 1. Earlier items win ties.
        Where the linear relaxation is fractional, the search stops within `gap` of the optimum.
        """
        columns = self._shortlist(gain, free, limits.upper)
        worth = _SCALE * gain[columns] - _TIE * np.arange(len(columns))
        # A section's length is fixed, so adding a constant to its items leaves the optimum alone.
        # The simplex starts with every item of positive worth in the test, so it has less to undo
        # if only the best ones, as many as the section needs, are positive.
        sections, places = self.model.sections[columns], 0.0
        for section in range(sections[0], sections[-1] + 1) if len(columns) else ():
            part = worth[slice(*sections.searchsorted((section, section + 1)))]
            if 0 < (left := limits.upper[section]) < len(part) and left == limits.lower[section]:
                part -= np.partition(part, -int(left))[-int(left)] - _TIE / 2
            places += min(left, len(part))
        if self._sets:
            whole = np.full(len(self._level) + 1, -np.inf)
            whole[columns], whole[self._others] = worth, 0
            found = self._among_sets(self._sets, whole, limits, places, _SCALE * gap)
        else:
            found = self._search(columns, worth, limits)[0].best(_SCALE * gap)
        return None if found is None else found.columns[self._level[found.columns] == ITEM]

    def feasible(self, free: Ints, limits: Limits) -> bool:
        columns = self._shortlist(np.zeros(len(self._kind)), free, limits.upper)
        columns = np.append(columns, self._others)
        search, _ = self._search(columns, np.zeros(len(columns)), limits)
        return search.by_highs(0, None, _TIME_LIMIT) is not None

    def _among_sets(
        self, sets: "_Sets", worth: Floats, limits: Limits, places: float, gap: float
    ) -> Found | None:
        """Solve with the likeliest sets alone, and let in others for as long as the rows' prices
        say that one could better the test (column generation)."""
        promise = sets.best_parts(worth, per_item=True)
        order, size = (-promise).argsort(kind="stable"), 2 + int(2 * places / sets.typical)
        outside, offered, found = promise > -np.inf, worth[:-1] > -np.inf, None
        begun = sets.of_row[limits.upper < 0]
        inside = np.zeros(len(outside) + 1, bool)
        inside[begun] = inside[-1] = True  # The last stands for no set.
        newcomers = order[:size]
        while True:
            inside[newcomers[outside[newcomers]]] = True
            outside &= ~inside[:-1]
            columns = (inside[sets.of_column] & offered).nonzero()[0]
            search, rows = self._search(columns, worth[columns], limits)
            if not outside.any():
                return search.best(gap, found)
            if (relaxed := search.relaxed()) is None:
                newcomers = order[: (size := 3 * size)]
                continue
            bound, prices = relaxed[0], np.zeros(len(rows))
            prices[rows] = relaxed[1]
            # No test with a set is worth more than the bound and the set's profit, once no set
            # makes one.
            profit = np.where(outside, sets.best_parts(worth - sets.charges @ prices), -np.inf)
            if profit.max() > _TIE:
                least, most = -gap / 2, size  # Those that nearly make one would be next.
            else:
                found = search.best(gap, found)
                least, most = found.value + gap - bound if found else -np.inf, inside.sum()
            newcomers = (-profit).argsort(kind="stable")[:most]
            if not len(newcomers := newcomers[profit[newcomers] > least]):
                return found

    def _shortlist(self, gain: Floats, free: Ints, upper: Floats) -> Ints:
        """The columns worth solving for: the best of each kind, as many as the limits allow.

        Any other could be swapped for a better one of its kind, so the optimum does not need it.
        """
        room = np.full(len(self._kind_rows), np.inf)
        np.divide(upper[self._kind_rows], self._kind_weights, room, where=self._kind_weights > 0)
        room = np.minimum.reduceat(room, self._kind_starts[:-1])
        free = free[room[self._kind[free]] >= 1]
        ranked = free[np.lexsort((-gain[free], self._kind[free]))]
        kind = self._kind[ranked]
        rank = np.arange(1, len(kind) + 1) - kind.searchsorted(kind)
        return np.sort(ranked[rank <= room[kind]])

    def _entries(self, columns: Ints) -> tuple[Ints, Ints]:
        """A sparse matrix of just these columns: where each starts, and its entries' indices."""
        sizes = self._sizes[columns]
        starts = np.zeros(len(columns) + 1, np.int32)
        sizes.cumsum(out=starts[1:])
        return starts, (self._starts[columns] - starts[:-1]).repeat(sizes) + np.arange(starts[-1])

    def _search(self, columns: Ints, worth: Floats, limits: Limits) -> tuple[Search, Bools]:
        """A search of these columns, and its rows: those that they are in, or that are not met."""
        starts, entries = self._entries(columns)
        kept = (limits.lower > 0) | (limits.upper < 0)
        kept[rows := self._rows[entries]] = True
        matrix = starts, (kept.cumsum(dtype=np.int32) - 1)[rows], self._weights[entries]
        left = limits.lower[kept], limits.upper[kept]
        return Search(columns, self._level[columns], worth, matrix, left), kept


class _Sets:
    """The sets of a tight model. An array by column has a last place of minus infinity, and -1
    stands for that place, or for no set."""

    def __init__(self, model: Model) -> None:
        from scipy.sparse import csr_array

        sets, items, matrix = model.of("set"), len(model.positions), model.matrix
        self._columns = slice(items, items + len(sets))
        self._members = np.full((len(sets), max(len(found.items) for found in sets)), -1)
        self.of_column = np.full(matrix.shape[1], -1)
        for number, found in enumerate(sets):
            self._members[number, : len(found.items)] = found.items
            self.of_column[found.items] = self.of_column[items + number] = number
        self.of_row = np.full(matrix.shape[0], -1)
        """Whose own row it is. One of those has an upper limit below 0 once the set is begun."""
        own = matrix[:, self._columns].tocoo()
        self.of_row[own.row[own.data < 0]] = own.col[own.data < 0]
        starts = np.append(matrix.indptr, matrix.nnz)
        self.charges = csr_array(
            (matrix.data, matrix.indices, starts), (len(starts) - 1, len(self.of_row))
        )
        """Times the rows' prices, what each column costs."""
        low, high = np.array([(found.low, found.high) for found in sets]).T[:, :, None]
        self._sizes = np.arange(1, self._members.shape[1] + 1)
        self._barred = np.where((low <= self._sizes) & (self._sizes <= high), 0, -np.inf)
        self.typical = float(low.mean())

    def best_parts(self, worth: Floats, per_item: bool = False) -> Floats:
        """The most that each set is worth, at any size that it may have."""
        totals = np.sort(worth[self._members])[:, ::-1].cumsum(axis=1) + self._barred
        best = (totals / self._sizes if per_item else totals).max(axis=1)
        return np.asarray(best + worth[self._columns])


def gains(merit: Floats) -> Floats:
    """Merits, (..., items), rescaled to run from 0 to 1. Minus infinity also becomes 0."""
    if np.isnan(merit).any():
        raise InputError("a selection rule gave NaN as an item's merit")
    finite = np.isfinite(merit)
    low = merit.min(axis=-1, keepdims=True, where=finite, initial=1e300)
    high = merit.max(axis=-1, keepdims=True, where=finite, initial=-1e300)
    return np.asarray((np.clip(merit, low, high) - low) / np.where(high > low, high - low, 1e301))


def best_test(model: Model, merit: Floats) -> Ints | None:
    """The columns of the test with the greatest total merit, or None if there is no test."""
    solver = Solver(model)
    return solver.best(gains(merit), np.arange(len(merit)), solver.limits)


def is_feasible(model: Model) -> bool:
    solver = Solver(model)
    return solver.feasible(np.arange(len(model.positions)), solver.limits)


def require_feasible(model: Model, free: Ints | None = None, who: str = "no test") -> None:
    """Refuse a model that no test of the `free` columns meets, naming what conflicts."""
    model = (solver := Solver(model)).model
    columns = np.arange(len(model.positions)) if free is None else free
    names = list(dict.fromkeys(row.name for row in model.rows))
    places = {name: place for place, name in enumerate(names)}
    owners = np.array([places[row.name] for row in model.rows])

    def feasible(kept: list[int]) -> bool:
        active = np.isin(owners, kept)
        limits = np.where(active, model.lower, -np.inf), np.where(active, model.upper, np.inf)
        return solver.feasible(columns, Limits(*limits))

    def conflict(given: list[int], suspects: list[int]) -> list[int]:
        """A minimal set of suspects that is infeasible with `given` (Junker's QuickXplain)."""
        if not feasible(given):
            return []
        if len(suspects) == 1:
            return suspects
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        found = conflict(given + first, second)
        return conflict(given + found, first) + found

    if not feasible(everything := list(range(len(names)))):
        lines = [names[place] for place in conflict([], everything)]
        together = "these together" if len(lines) > 1 else "this"
        raise InputError(f"content: {who} can meet {together}:\n  - " + "\n  - ".join(lines))
