"""Branch and bound on HiGHS's linear relaxations.

Each search starts from a cleared solver, so its answer depends on its arguments alone: not on
earlier searches, on the thread, or on whether a session was resumed.
"""

import threading
from typing import NamedTuple

import highspy
import numpy as np

from cat_engine.errors import InputError
from cat_engine.types import Floats, Ints

ITEM, SET, TALLY = range(3)
"""What a column stands for. The search splits on the highest of these that is a fraction."""
_NODES = 60
"""Nodes of our own branch and bound to try before HiGHS's, which is stronger but slow to start."""
_MAXIMIZE, _BY_COLUMN = int(highspy.ObjSense.kMaximize), int(highspy.MatrixFormat.kColwise)
_OPTIMAL, _INFEASIBLE = highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kInfeasible

_local = threading.local()


class Found(NamedTuple):
    """A test: its columns that are not 0, and what they are worth."""

    columns: Ints
    value: float


class Search:
    """For the whole numbers of greatest worth. A thread has one search going at a time.

    `columns` are labels, each with a `level` and a `worth`. `matrix` is where each column's entries
    start, their rows and their weights. `limits` are the rows' lower and upper ones.
    """

    def __init__(
        self,
        columns: Ints,
        level: Ints,
        worth: Floats,
        matrix: tuple[Ints, Ints, Floats],
        limits: tuple[Floats, Floats],
    ) -> None:
        if not hasattr(_local, "highs"):
            _local.highs = highspy.Highs()  # type: ignore[no-untyped-call]
            _local.highs.setOptionValue("output_flag", False)
            _local.highs.setOptionValue("presolve", "off")
            _local.highs.setOptionValue("mip_rel_gap", 0.0)
        self._highs: highspy.Highs = _local.highs
        self._columns, self._level, self._limits = columns, level, limits
        size = len(columns)
        self._most = np.where(level == TALLY, size, 1.0)
        shape = size, len(limits[0]), len(matrix[1]), _BY_COLUMN
        bounds = np.zeros(size), self._most, *limits
        self._highs.clearSolver()
        self._highs.passModel(
            *shape, _MAXIMIZE, 0.0, worth, *bounds, *matrix, np.zeros(size, np.int32)
        )

    def relaxed(self) -> tuple[float, list[float]] | None:
        """With fractions allowed: the greatest worth, and each row's price."""
        self._highs.run()
        if self._highs.getModelStatus() != _OPTIMAL:
            return None
        return self._highs.getObjectiveValue(), self._highs.getSolution().row_dual

    def best(self, gap: float, known: Found | None = None) -> Found | None:
        """To within `gap`, depth first. Most relaxations are whole at once, or after a split or
        two. None if no test meets the limits."""
        highs, to_beat = self._highs, known.value + gap if known else -np.inf
        waiting: list[tuple[float, dict[int, tuple[float, float]]]] = [(np.inf, {})]
        narrowed: dict[int, tuple[float, float]] = {}
        for _ in range(_NODES):
            before, (_, narrowed) = narrowed, waiting.pop()
            for column in before.keys() - narrowed.keys():
                highs.changeColBounds(column, 0, self._most[column])
            for column, bounds in narrowed.items() - before.items():
                highs.changeColBounds(column, *bounds)
            if narrowed or highs.getModelStatus() != _OPTIMAL:
                highs.run()
            if (status := highs.getModelStatus()) not in (_OPTIMAL, _INFEASIBLE):
                break
            if status == _OPTIMAL and (bound := highs.getObjectiveValue()) > to_beat:
                x = np.array(highs.getSolution().col_value)
                part = x % 1
                if len(split := (abs(part - 0.5) < 0.5 - 1e-9).nonzero()[0]):
                    column = int(split[(part + self._level)[split].argmax()])
                    low, high = narrowed.get(column, (0, self._most[column]))
                    sides = [(low, x[column] // 1), (x[column] // 1 + 1, high)]
                    if self._level[column] == TALLY and part[column] < 0.5:
                        sides.reverse()
                    waiting += [(bound, narrowed | {column: side}) for side in sides]
                else:
                    known, to_beat = Found(self._columns[x > 0.5], bound), bound + gap
                    waiting = [node for node in waiting if node[0] > to_beat]
            if not waiting:
                return known
        for column in narrowed:
            highs.changeColBounds(column, 0, self._most[column])
        return self.by_highs(gap, known)

    def by_highs(self, gap: float, known: Found | None, seconds: float = np.inf) -> Found | None:
        """HiGHS's own integer solve, starting from the `known` test if any."""
        highs, size = self._highs, len(self._columns)
        if not size:
            lower, upper = self._limits
            return Found(self._columns, 0) if (lower <= 0).all() and (upper >= 0).all() else None
        places = np.arange(size, dtype=np.int32)
        highs.changeColsIntegrality(size, places, np.ones(size, np.uint8))
        if known:
            places = places[self._level != TALLY]
            held = np.isin(self._columns[places], known.columns)
            highs.setSolution(len(places), places, held.astype(float))
        highs.setOptionValue("mip_abs_gap", gap)
        highs.setOptionValue("presolve", "on")
        highs.setOptionValue("time_limit", seconds)
        try:
            highs.run()
        finally:
            highs.setOptionValue("presolve", "off")
            highs.setOptionValue("time_limit", np.inf)
        if (status := highs.getModelStatus()) == _INFEASIBLE:
            return None
        if status != _OPTIMAL:
            raise InputError(
                f"content: the solver could not tell whether the blueprint can be met "
                f"({highs.modelStatusToString(status).lower()}); loosen its tightest limits"
            )
        chosen = np.array(highs.getSolution().col_value) > 0.5
        return Found(self._columns[chosen], highs.getObjectiveValue())
