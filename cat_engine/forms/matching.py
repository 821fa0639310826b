"""Evening out the information and difficulty of forms that already meet their constraints.

An integer programme for this is slow and poor, because its relaxation splits every item evenly
between the forms. Exchanges that keep each constraint do far better, in a fraction of the time.
"""

from collections.abc import Callable, Sequence

import numpy as np

from cat_engine.arrays import Bools, Floats, Ints
from cat_engine.blueprint import Model

_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
"""What unevenness costs in each round. It starts low, so that information is gained first."""
_SWEEPS = 4
_FLOOR = 1e-3  # Keeps the logarithm finite at a θ that no item reaches.


def matched(
    model: Model,
    information: Floats,
    chances: Floats,
    held: Floats,
    progress: Callable[[float, float], None] | None = None,
) -> Floats:
    """Improve `held`, (forms, items) of 0 or 1, given two tables of (items, targets).

    The aim is the forms' mean log information, less a penalty on how it and the log of their
    expected number right vary between them.
    """
    values = np.stack([information, chances])
    for done, penalty in enumerate(_PENALTIES, 1):
        for sets in ([], model.sets) if model.sets else ([],):
            held = _Exchange(model, values, held, sets).improved(penalty)
        if progress:
            progress(done, len(_PENALTIES))
    return held


class _Exchange:
    """Moves units: single items, or the items of a set that one form holds, or that none does."""

    def __init__(self, model: Model, values: Floats, held: Floats, sets: Sequence[Ints]) -> None:
        from scipy.sparse import csc_array

        self.held, self.forms = held, len(held)
        # The items that no form holds belong to one more, which has no constraints.
        owner = np.vstack([held, np.ones(held.shape[1])]).argmax(axis=0)
        self.shared = held.sum(axis=0) > 1
        label = np.arange(len(owner))
        for members in sets:
            label[members] = members[0]
        label[self.shared] = -1
        _, first, self.unit = np.unique(
            label * (self.forms + 1) + owner, return_index=True, return_inverse=True
        )
        members = csc_array((np.ones(len(owner)), (np.arange(len(owner)), self.unit)))
        self.owner, self.movable = owner[first], ~self.shared[first]
        self.targets, table = values.shape[2], np.hstack(list(values))
        self.values = (members.T @ table).T
        self.totals = _FLOOR + (held @ table).T
        self.matrix = csc_array(model.matrix @ members)
        self.columns = np.repeat(np.arange(len(first)), np.diff(self.matrix.indptr))
        self.counts = np.vstack([(model.matrix @ held.T).T, np.zeros(len(model.lower))])
        self.lower, self.upper = (
            np.vstack([np.tile(bound, (self.forms, 1)), np.full(len(bound), free)])
            for bound, free in ((model.lower, -np.inf), (model.upper, np.inf))
        )

    def improved(self, penalty: float) -> Floats:
        for _ in range(_SWEEPS):
            units = np.flatnonzero((self.owner < self.forms) & self.movable)
            if not sum(self._improve(unit, penalty) for unit in units.tolist()):
                break
        moved = self.owner[self.unit] == np.arange(self.forms)[:, None]
        return np.where(self.shared, self.held, moved)

    def _improve(self, unit: int, penalty: float) -> bool:
        """Make the best exchange of this unit for one from elsewhere, if any gains."""
        form = self.owner[unit]
        if form == self.forms:
            return False
        others = np.flatnonzero(self._allowed(unit))
        gains = self._gains(unit, others, penalty).round(10)
        if not (gains > 1e-7).any():
            return False
        other = int(others[gains.argmax()])
        giver = self.owner[other]
        for side, sign in ((form, 1), (giver, -1)):
            self.counts[side] += sign * (self._column(other) - self._column(unit))
            if side < self.forms:
                self.totals[:, side] += sign * (self.values[:, other] - self.values[:, unit])
        self.owner[unit], self.owner[other] = giver, form
        return True

    def _allowed(self, unit: int) -> Bools:
        """(units,): whether both forms would still meet every constraint after the exchange."""
        form, column = self.owner[unit], self._column(unit)
        counts = self.counts + column
        counts[form] -= 2 * column
        broken = (counts < self.lower) | (counts > self.upper)
        by_form = broken.sum(axis=1)
        faults = by_form[form] + by_form[self.owner]
        rows, values = self.matrix.indices, self.matrix.data
        for side, change in ((form, values), (self.owner[self.columns], -values)):
            cells = side * counts.shape[1] + rows
            after = counts.take(cells) + change
            now = (after < self.lower.take(cells)) | (after > self.upper.take(cells))
            mended = now.astype(float) - broken.take(cells)
            faults = faults + np.bincount(self.columns, mended, len(self.owner))
        return np.asarray((faults == 0) & self.movable & (self.owner != form))

    def _gains(self, unit: int, others: Ints, penalty: float) -> Floats:
        logs = np.log(self.totals)
        centre = logs.mean(axis=1, keepdims=True)
        logs -= centre
        change = self.values[:, others] - self.values[:, [unit]]
        form, giver = self.owner[unit], self.owner[others]
        real = giver < self.forms
        giver = np.where(real, giver, form)
        own = np.log(self.totals[:, [form]] + change) - centre
        theirs = np.log(self.totals[:, giver] - change * real) - centre
        rise = own - logs[:, [form]] + theirs - logs[:, giver]
        squares = own**2 - logs[:, [form]] ** 2 + theirs**2 - logs[:, giver] ** 2
        spread = (squares - rise**2 / self.forms).sum(axis=0)
        return np.asarray(rise[: self.targets].sum(axis=0) - penalty * spread)

    def _column(self, unit: int) -> Floats:
        column = np.zeros(self.counts.shape[1])
        cells = slice(*self.matrix.indptr[unit : unit + 2])
        column[self.matrix.indices[cells]] = self.matrix.data[cells]
        return column
