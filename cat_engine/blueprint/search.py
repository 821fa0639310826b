"""Branch and bound on HiGHS's linear relaxations.

Each search starts from a cleared solver, so its answer depends on its arguments alone: not on
earlier searches, on the thread, or on whether a session was resumed.
"""

import threading
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy.sparse import csc_array

from cat_engine.errors import InputError
from cat_engine.types import Floats, Ints

ITEM, SET, TALLY = range(3)
"""What a column stands for. The search splits on the highest of these that is a fraction."""
_NODES = 60
"""Nodes of our own branch and bound to try before HiGHS's, which is stronger but slow to start."""
_TIME_LIMIT = 30.0
"""Seconds to decide whether a blueprint can be met."""
_ROUNDED = 6
_ROUNDINGS = (np.arange(2**_ROUNDED)[:, None] >> np.arange(_ROUNDED) & 1).astype(float)
"""Every way to round so many fractions up or down."""
_MAXIMIZE, _BY_COLUMN = int(highspy.ObjSense.kMaximize), int(highspy.MatrixFormat.kColwise)
_OPTIMAL, _INFEASIBLE = highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kInfeasible

_local = threading.local()


class Limits(NamedTuple):
    """What the items still to be chosen must add up to in each row of the model."""

    lower: Floats
    upper: Floats


class Found(NamedTuple):
    """A test: its columns that are not 0, and what they are worth."""

    columns: Ints
    value: float


class Matrix:
    """A model's matrix, from which some columns are taken far sooner than from SciPy's."""

    def __init__(self, matrix: "csc_array[np.float64]", level: Ints) -> None:
        self.starts, self.rows = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
        self.weights, self._sizes = matrix.data, np.diff(self.starts)
        self.level, self.most = level, np.where(level == TALLY, len(level), 1.0)

    def entries(self, columns: Ints) -> tuple[Ints, Ints]:
        """A sparse matrix of just these columns: where each starts, and its entries' indices."""
        sizes = self._sizes[columns]
        starts = np.zeros(len(columns) + 1, np.int32)
        sizes.cumsum(out=starts[1:])
        return starts, (self.starts[columns] - starts[:-1]).repeat(sizes) + np.arange(starts[-1])


class Search:
    """For the best test of some columns. A thread has one search going at a time.

    `worth` has a value for every column of the matrix. HiGHS is given only the rows that the
    columns are in, or that are not yet met.
    """

    def __init__(self, matrix: Matrix, columns: Ints, worth: Floats, limits: Limits) -> None:
        if not hasattr(_local, "highs"):
            _local.highs = highspy.Highs()  # type: ignore[no-untyped-call]
            _local.highs.setOptionValue("output_flag", False)
            _local.highs.setOptionValue("presolve", "off")
            _local.highs.setOptionValue("mip_rel_gap", 0.0)
        self._highs: highspy.Highs = _local.highs
        self._matrix, self._columns, self._worth, self._limits = matrix, columns, worth, limits
        starts, entries = matrix.entries(columns)
        self._loaded = (limits.lower > 0) | (limits.upper < 0)
        self._loaded[rows := matrix.rows[entries]] = True
        self._rows, self._place = self._loaded.nonzero()[0], self._loaded.cumsum(dtype=np.int32) - 1
        size = len(columns)
        self._highs.clearSolver()
        self._highs.passModel(
            *(size, len(self._rows), len(entries), _BY_COLUMN, _MAXIMIZE, 0.0, worth[columns]),
            *(np.zeros(size), matrix.most[columns], *(limit[self._rows] for limit in limits)),
            *(starts, self._place[rows], matrix.weights[entries], np.zeros(size, np.int32)),
        )

    def add(self, columns: Ints) -> None:
        """More columns to choose from. The next relaxation carries on from the last."""
        matrix, size = self._matrix, len(columns)
        starts, entries = matrix.entries(columns)
        before = self._loaded.copy()
        self._loaded[rows := matrix.rows[entries]] = True
        new = (self._loaded & ~before).nonzero()[0]
        self._place[new] = len(self._rows) + np.arange(len(new))
        self._rows, self._columns = np.append(self._rows, new), np.append(self._columns, columns)
        lower, upper = (limit[new] for limit in self._limits)
        self._highs.addRows(len(new), lower, upper, 0, np.zeros(len(new), np.int32), [], [])
        bounds = np.zeros(size), matrix.most[columns]
        cells: tuple[Any, Any, Any] = starts[:-1], self._place[rows], matrix.weights[entries]
        self._highs.addCols(size, self._worth[columns], *bounds, len(entries), *cells)

    def relaxed(self) -> tuple[float, Floats] | None:
        """With fractions allowed: the greatest worth, and the price of each row of the model."""
        self._highs.run()
        if self._highs.getModelStatus() != _OPTIMAL:
            return None
        prices = np.zeros(len(self._place))
        prices[self._rows] = self._highs.getSolution().row_dual
        return self._highs.getObjectiveValue(), prices

    def best(self, gap: float, known: Found | None = None) -> Found | None:
        """To within `gap`, depth first. Most relaxations are whole at once, or after a split or
        two. None if no test meets the limits."""
        highs = self._highs
        level, most = self._matrix.level[self._columns], self._matrix.most[self._columns]
        waiting: list[tuple[float, dict[int, tuple[float, float]]]] = [(np.inf, {})]
        narrowed: dict[int, tuple[float, float]] = {}
        for _ in range(_NODES):
            before, (_, narrowed) = narrowed, waiting.pop()
            for column in before.keys() - narrowed.keys():
                highs.changeColBounds(column, 0, most[column])
            for column, bounds in narrowed.items() - before.items():
                highs.changeColBounds(column, *bounds)
            if narrowed or highs.getModelStatus() != _OPTIMAL:
                highs.run()
            if (status := highs.getModelStatus()) not in (_OPTIMAL, _INFEASIBLE):
                waiting.append((np.inf, narrowed))
                break
            bound = highs.getObjectiveValue()
            if status == _OPTIMAL and (not known or bound > known.value + gap):
                x = np.array(highs.getSolution().col_value)
                part = x % 1
                if len(split := (abs(part - 0.5) < 0.5 - 1e-9).nonzero()[0]):
                    column = int(split[(part + level)[split].argmax()])
                    low, high = narrowed.get(column, (0, most[column]))
                    sides = [(low, x[column] // 1), (x[column] // 1 + 1, high)]
                    if level[column] == TALLY and part[column] < 0.5:
                        sides.reverse()
                    waiting += [(bound, narrowed | {column: side}) for side in sides]
                    found = self._rounded(x, split, bound) if len(split) <= _ROUNDED else None
                else:
                    found = Found(self._columns[x > 0.5], bound)
                if found and (not known or found.value > known.value):
                    known = found
                    waiting = [node for node in waiting if node[0] > found.value + gap]
            if not waiting:
                break
        for column in narrowed:
            highs.changeColBounds(column, 0, most[column])
        if waiting:  # Only the search for a first test has a time limit.
            known = known or self._by_highs(np.inf, None, _TIME_LIMIT)
        return self._by_highs(gap, known, np.inf) if waiting and known and gap < np.inf else known

    def _rounded(self, x: Floats, split: Ints, value: float) -> Found | None:
        """The best test that a relaxation's few fractions round to. Under a time budget, a search
        would find a new pair of fractions at every split."""
        starts, entries = self._matrix.entries(columns := self._columns[split])
        weights = np.zeros((len(split), len(self._rows)))
        owners = np.arange(len(split)).repeat(starts[1:] - starts[:-1])
        weights[owners, self._place[self._matrix.rows[entries]]] = self._matrix.weights[entries]
        moves = _ROUNDINGS[: 2 ** len(split), : len(split)] - x[split] % 1
        totals = (moves @ weights + self._highs.getSolution().row_value).round()
        lower, upper = (limit[self._rows] for limit in self._limits)
        if not len(moves := moves[((lower <= totals) & (totals <= upper)).all(axis=1)]):
            return None
        gains, whole = (moves * self._worth[columns]).sum(axis=1), x.copy()
        whole[split] += moves[gains.argmax()]
        return Found(self._columns[whole > 0.5], value + gains.max())

    def _by_highs(self, gap: float, known: Found | None, seconds: float) -> Found | None:
        """HiGHS's own integer solve, starting from the `known` test if any."""
        highs, size = self._highs, len(self._columns)
        if not size:
            return None if len(self._rows) else Found(self._columns, 0)
        places = np.arange(size, dtype=np.int32)
        highs.changeColsIntegrality(size, places, np.ones(size, np.uint8))
        if known:
            own = places[self._matrix.level[self._columns] != TALLY]
            held = np.isin(self._columns[own], known.columns)
            highs.setSolution(len(own), own, held.astype(float))
        highs.setOptionValue("mip_abs_gap", gap)
        highs.setOptionValue("presolve", "on")
        highs.setOptionValue("time_limit", seconds)
        try:
            highs.run()
        finally:
            highs.setOptionValue("presolve", "off")
            highs.setOptionValue("time_limit", np.inf)
        if (status := highs.getModelStatus()) not in (_OPTIMAL, _INFEASIBLE):
            raise InputError(
                f"content: the solver could not tell whether the blueprint can be met "
                f"({highs.modelStatusToString(status).lower()}); loosen its tightest limits"
            )
        found = None
        if status == _OPTIMAL:
            chosen = np.array(highs.getSolution().col_value) > 0.5
            found = Found(self._columns[chosen], highs.getObjectiveValue())
        highs.changeColsIntegrality(size, places, np.zeros(size, np.uint8))
        return found
