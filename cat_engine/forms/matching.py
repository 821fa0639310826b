"""Evening out the information and difficulty of forms that already meet their constraints.

An integer programme for this is slow and poor, because its relaxation splits every item evenly
between the forms. Exchanges that keep each constraint do far better, in a fraction of the time.
"""

from collections.abc import Sequence

import numpy as np

from cat_engine import draws
from cat_engine.blueprint import Model
from cat_engine.types import Bools, Floats, Ints, Progress

_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
"""The weight of differences between forms, by round. It starts low, to gain information first."""
_RESTARTS = 12
"""Tries at leaving a local optimum. Each first gives the targets random, unequal penalties."""
_CLOSE = 0.02
"""Forms within this share of each other at every target need no more tries."""
_SWEEPS = 4
_RESERVES = 300
"""For each target, how many of the most informative unused items may be brought in."""
_FLOOR = 1e-3  # Keeps the logarithm finite at a θ that no item reaches.
_LEAST_GAIN = 1e-7
_UNUSED, _SHARED = -1, -2


def matched(
    model: Model,
    information: Floats,
    expected: Floats,
    held: Bools,
    progress: Progress | None = None,
) -> Bools:
    """Improve `held`, (forms, items), given information and expected scores, (items, targets).

    The objective is the forms' mean log information, less a penalty on how it and the log of their
    expected total vary between them.
    """
    values = np.hstack([information, expected])
    steps, last = len(_PENALTIES) + _RESTARTS, _PENALTIES[-1]
    for done, penalty in enumerate(_PENALTIES, 1):
        held = _local_optimum(model, values, held, np.full(values.shape[1], penalty))
        if progress:
            progress(done, steps)
    for restart in range(_RESTARTS):
        if np.ptp(np.log(_FLOOR + held @ values), axis=0).max() < _CLOSE:
            break
        noise = draws.uniform(draws.keys(0, restart), draws.Purpose.FORM, range(values.shape[1]))
        tried = _local_optimum(model, values, held, last * 10 ** (1 - 3 * noise))
        tried = _local_optimum(model, values, tried, np.full(values.shape[1], last))
        if _objective(tried @ values, last) > _objective(held @ values, last) + _LEAST_GAIN:
            held = tried
        if progress:
            progress(len(_PENALTIES) + restart + 1, steps)
    return held


def _objective(totals: Floats, penalty: float) -> float:
    logs = np.log(_FLOOR + totals)
    return float(
        logs[:, : logs.shape[1] // 2].mean(axis=0).sum() - penalty * logs.var(axis=0).sum()
    )


def _local_optimum(model: Model, values: Floats, held: Bools, penalties: Floats) -> Bools:
    """Exchange single items, and then whole sets, until nothing gains or the sweeps are spent."""
    for sets in ([], model.sets) if model.sets else ([],):
        exchange = _Exchange(model, values, held, sets)
        for _ in range(_SWEEPS):
            if not exchange.sweep(penalties):
                break
        held = exchange.held()
    return held


class _Exchange:
    """Swaps units between forms, or between a form and the unused items.

    A unit is one item, or those items of a set that have the same owner.
    """

    def __init__(self, model: Model, values: Floats, held: Bools, sets: Sequence[Ints]) -> None:
        from scipy.sparse import csc_array

        self.start, self.forms, self.targets = held, len(held), values.shape[1] // 2
        owner = np.select(
            [held.sum(axis=0) > 1, held.any(axis=0)], [_SHARED, held.argmax(axis=0)], _UNUSED
        )
        label = np.arange(len(owner))
        for columns in sets:
            label[columns] = columns[0]
        _, first, unit = np.unique(
            label * (self.forms + 2) + owner, return_index=True, return_inverse=True
        )
        members = csc_array((np.ones(len(owner)), (np.arange(len(owner)), unit)))
        kept = self._worth_moving(owner[first], np.asarray(members.T @ values))
        self.members, self.owner = members[:, kept], owner[first][kept]
        """(items, units) and (units,)."""
        self.values = np.ascontiguousarray((self.members.T @ values).T)
        self.totals = _FLOOR + (held @ values).T
        self.matrix = csc_array(model.matrix @ self.members)
        self.columns = np.repeat(np.arange(len(kept)), np.diff(self.matrix.indptr))
        # The unused items count as one more form, which has no constraints.
        self.counts = np.vstack([(model.matrix @ held.T).T, np.zeros(len(model.lower))])
        self.lower, self.upper = (
            np.vstack([np.tile(limit, (self.forms, 1)), np.full(len(limit), none)])
            for limit, none in ((model.lower, -np.inf), (model.upper, np.inf))
        )

    def sweep(self, penalties: Floats) -> bool:
        """Try to exchange each unit that a form holds. Returns whether any moved."""
        units = np.flatnonzero(self.owner != _UNUSED).tolist()
        return sum(self._improve(unit, penalties) for unit in units) > 0

    def held(self) -> Bools:
        owns = self.owner[:, None] == np.arange(self.forms)
        return np.asarray(((self.members @ owns).T > 0) | (self.start.sum(axis=0) > 1))

    def _worth_moving(self, owner: Ints, values: Floats) -> Ints:
        unused = np.flatnonzero(owner == _UNUSED)
        best = np.argsort(-values[unused, : self.targets], axis=0, kind="stable")[:_RESERVES]
        return np.union1d(np.flatnonzero(owner >= 0), unused[best])

    def _improve(self, unit: int, penalties: Floats) -> bool:
        """Make the best exchange of this unit for one from elsewhere, if any gains."""
        if (form := self.owner[unit]) == _UNUSED:
            return False
        others = np.flatnonzero(self._allowed(unit))
        # Rounding lets the bank's order break ties, and not a machine's last bits.
        gains = self._gains(unit, others, penalties).round(10)
        if not (gains > _LEAST_GAIN).any():
            return False
        other = int(others[gains.argmax()])
        source = self.owner[other]
        for side, sign in ((form, 1), (source, -1)):
            self.counts[side] += sign * (self._column(other) - self._column(unit))
            if side != _UNUSED:
                self.totals[:, side] += sign * (self.values[:, other] - self.values[:, unit])
        self.owner[unit], self.owner[other] = source, form
        return True

    def _allowed(self, unit: int) -> Bools:
        """(units,): whether both forms would still meet every constraint after the exchange."""
        form, column = self.owner[unit], self._column(unit)
        # The rows that break when the unit leaves its form for any other...
        counts = self.counts + column
        counts[form] -= 2 * column
        broken = (counts < self.lower) | (counts > self.upper)
        by_form = broken.sum(axis=1)
        faults = by_form[form] + by_form[self.owner]
        # ...and those that break or mend when each other unit goes the opposite way.
        rows, weights = self.matrix.indices, self.matrix.data
        for side, change in ((form, weights), (self.owner[self.columns], -weights)):
            cells = side * counts.shape[1] + rows
            after = counts.take(cells) + change
            now = (after < self.lower.take(cells)) | (after > self.upper.take(cells))
            more = now.astype(float) - broken.take(cells)
            faults = faults + np.bincount(self.columns, more, len(self.owner))
        return np.asarray((faults == 0) & (self.owner != form))

    def _gains(self, unit: int, others: Ints, penalties: Floats) -> Floats:
        """What exchanging the unit for each of the others adds to the objective × forms."""
        scale = np.exp(np.log(self.totals).mean(axis=1, keepdims=True))
        logs = np.log(self.totals / scale)
        change = self.values.take(others, axis=1) - self.values[:, [unit]]
        form, source = [self.owner[unit]], self.owner[others]
        own = np.log((self.totals[:, form] + change) / scale)
        theirs = np.log((self.totals.take(source, axis=1) - change * (source != _UNUSED)) / scale)
        before = logs.take(source, axis=1)
        rise = own - logs[:, form] + theirs - before
        squares = own**2 - logs[:, form] ** 2 + theirs**2 - before**2
        spread = penalties @ (squares - rise**2 / self.forms)
        return np.asarray(rise[: self.targets].sum(axis=0) - spread)

    def _column(self, unit: int) -> Floats:
        column = np.zeros(self.counts.shape[1])
        cells = slice(*self.matrix.indptr[unit : unit + 2])
        column[self.matrix.indices[cells]] = self.matrix.data[cells]
        return column
