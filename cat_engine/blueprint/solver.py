"""The best test that meets a model, from as few of its columns as will do."""

from dataclasses import replace

import numpy as np

from cat_engine.blueprint.model import Model
from cat_engine.blueprint.search import ITEM, Limits, Matrix, Search
from cat_engine.blueprint.sets import SetSolver
from cat_engine.errors import InputError
from cat_engine.types import Bools, Floats, Ints

_SCALE = 1e4
"""What the best item's gain is scaled to, so that `_TIE` is both negligible and above the solver's
tolerance of 1e-7."""
_TIE = 3e-7
"""Each item's gain is lowered by this much more than the last, so that earlier items win ties."""


class Solver:
    """Holds arrays only, so threads can share one and it can be pickled."""

    def __init__(self, model: Model) -> None:
        self.model = model = replace(model, tight=True) if model.sets else model
        """The model whose rows `Limits` are about."""
        self.limits = Limits(model.lower, model.upper)
        self._sets = SetSolver(model) if model.sets else None
        plain = np.full(len(model.positions), ITEM)
        self._matrix = matrix = self._sets.matrix if self._sets else Matrix(model.matrix, plain)
        self._others = np.arange(len(model.positions), model.matrix.shape[1])
        # Items that are alike in every row are of one kind, and differ only in their gain.
        kinds: dict[bytes, int] = {}
        spans = map(slice, matrix.starts[: len(model.positions)], matrix.starts[1:])
        keys = (matrix.rows[span].tobytes() + matrix.weights[span].tobytes() for span in spans)
        self._kind = np.array([kinds.setdefault(key, len(kinds)) for key in keys])
        self._kind_starts, entries = matrix.entries(np.unique(self._kind, return_index=True)[1])
        self._kind_rows = matrix.rows[entries]
        signed = np.isin(self._kind_rows, matrix.rows[matrix.weights < 0])
        self._kind_weights = np.where(signed, 0, matrix.weights[entries])

    def after(self, taken: Ints) -> Limits:
        """The limits that are left once these columns are in the test."""
        matrix, entries = self._matrix, self._matrix.entries(taken)[1]
        used = np.bincount(matrix.rows[entries], matrix.weights[entries], len(self.limits.lower))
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
        offered = np.full(len(self._kind), -np.inf)
        offered[columns] = worth
        if self._sets:
            return self._sets.best(offered, limits, places, _SCALE * gap)
        found = Search(self._matrix, columns, offered, limits).best(_SCALE * gap)
        return found.columns if found else None

    def feasible(self, free: Ints, limits: Limits) -> bool:
        return self.best(np.zeros(len(self._kind)), free, limits, np.inf) is not None

    def feasible_with(self, free: Ints, rows: Bools) -> bool:
        """Whether these rows alone can be met. A set's own may be among those left out."""
        lower, upper = self.limits
        limits = Limits(np.where(rows, lower, -np.inf), np.where(rows, upper, np.inf))
        nothing = np.zeros(len(self._matrix.level))
        columns = np.append(self._shortlist(nothing, free, limits.upper), self._others)
        return Search(self._matrix, columns, nothing, limits).best(np.inf) is not None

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


def gains(merit: Floats) -> Floats:
    """Merits, (..., items), rescaled to run from 0 to 1. Minus infinity also becomes 0."""
    if np.isnan(merit).any():
        raise InputError("a selection rule gave NaN as an item's merit")
    finite = np.isfinite(merit)
    low = merit.min(axis=-1, keepdims=True, where=finite, initial=1e300)
    high = merit.max(axis=-1, keepdims=True, where=finite, initial=-1e300)
    return np.asarray((np.clip(merit, low, high) - low) / np.where(high > low, high - low, 1e301))


def best_listed(model: Model, gain: Floats, listed: Bools, gap: float, who: str) -> Bools:
    """A test of the `listed` columns, or of any if those are too few, as a mask. See `best`."""
    solver = Solver(model)
    for free in (np.flatnonzero(listed), np.arange(len(gain))):
        if (chosen := solver.best(gain, free, solver.limits, gap)) is not None:
            return np.bincount(chosen, minlength=len(gain)) > 0
    raise _refusal(solver, np.arange(len(gain)), who)


def best_test(model: Model, merit: Floats) -> Ints | None:
    """The columns of the test with the greatest total merit, or None if there is no test."""
    solver = Solver(model)
    return solver.best(gains(merit), np.arange(len(merit)), solver.limits)


def is_feasible(model: Model) -> bool:
    solver = Solver(model)
    return solver.feasible(np.arange(len(model.positions)), solver.limits)


def require_feasible(model: Model, free: Ints | None = None, who: str = "no test") -> None:
    """Refuse a model that no test of the `free` columns meets, naming what conflicts."""
    solver, columns = Solver(model), np.arange(len(model.positions)) if free is None else free
    if not solver.feasible(columns, solver.limits):
        raise _refusal(solver, columns, who)


def _refusal(solver: Solver, columns: Ints, who: str) -> InputError:
    model = solver.model
    names = list(dict.fromkeys(row.name for row in model.rows))
    places = {name: place for place, name in enumerate(names)}
    owners = np.array([places[row.name] for row in model.rows])

    def conflict(given: list[int], suspects: list[int]) -> list[int]:
        """A minimal set of suspects that is infeasible with `given` (Junker's QuickXplain)."""
        if not solver.feasible_with(columns, np.isin(owners, given)):
            return []
        if len(suspects) == 1:
            return suspects
        first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
        found = conflict(given + first, second)
        return conflict(given + found, first) + found

    lines = [names[place] for place in conflict([], list(range(len(names))))]
    together = "these together" if len(lines) > 1 else "this"
    return InputError(f"content: {who} can meet {together}:\n  - " + "\n  - ".join(lines))
