"""Shadow tests (van der Linden and Reese, 1998).

Before each item, assemble the best whole test that holds the items already given and meets every
constraint, then give one of its other items. The last shadow test is always a way to finish, so
there is never a dead end.
"""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.rules.base import Picker
from cat_engine.adaptive.rules.content.base import Barring
from cat_engine.adaptive.rules.content.pacing import Pacing
from cat_engine.adaptive.state import BARRED, WITHHELD
from cat_engine.adaptive.step import Step
from cat_engine.blueprint import Model
from cat_engine.blueprint.building import FIRST
from cat_engine.draws import Purpose
from cat_engine.errors import InputError
from cat_engine.types import Bools, Floats, Ints

if TYPE_CHECKING:
    from cat_engine.blueprint.search import Limits
    from cat_engine.blueprint.solver import Solver

_GAP = 0.01
"""How far from the best a shadow test may be, for each of its items, as a share of the best item's
gain. Closing the gap takes several times as long, and gains under 0.5% in standard error."""


class Case(NamedTuple):
    """All that a shadow test depends on. For several examinees, each array has a row for each."""

    gain: Floats
    free: Bools
    """These two are by column."""
    taken: Ints
    """The columns given so far, and NONE for each place to come."""
    running: Bools
    """Which of the linked sections are open."""


class Shadow(Barring):
    solves = True

    def __init__(self, model: Model, sections: list[int], may_stop: bool) -> None:
        super().__init__(model, sections)
        self.may_stop = may_stop
        self._pacing = {section: Pacing(model, section) for section in sections if may_stop}
        sets = [found for found in model.of("set") if self.inside[found.items[0]]]
        self._set = np.zeros(len(model.positions), np.intp)
        """Each column's set, from 1."""
        for number, found in enumerate(sets, 1):
            self._set[found.items] = number
        self._least = np.array([0, *(found.low for found in sets)])
        self._most = np.array([0, *(found.high for found in sets)])
        self._whole = np.array([False, *(found.low == len(found.items) for found in sets)])
        self._ranged = bool((self._least < self._most).any())
        self._fewest_sets = {model.sections[c.items[0]]: c.low for c in model.of("set count")}

    def tied(self, section: int) -> Floats:
        tied = np.ones(len(self.model.positions))
        for group in self.model.of("set", "together"):
            # Where only some of a set are given, another member can often stand in.
            tied[group.items] = np.maximum(
                tied[group.items], group.low**2 / (len(group.items) or 1)
            )
        return np.asarray(tied[self.model.sections == section])

    def begin(self, step: Step) -> None:
        if step.section == self.sections[0]:
            limited = step.cohort.barred.any(axis=1, where=self.inside)
            self.check_available(step, np.flatnonzero(limited))
        super().begin(step)

    def choose(self, step: Step, picker: Picker) -> Ints:
        sets = self._set[step.pool.columns]
        current = self._open_set(step, self._most)
        members = (sets == current[:, None]) & (current > 0)[:, None]
        # The rest of a whole set is sure to be in the shadow test. And where a set is owed an item
        # and any would do, there is nothing to solve.
        coming, settled = members.copy(), self._whole[current]
        if not (settled.all() or step.cohort.withdrawn.any()):
            settled |= self._alike[self._open_set(step, self._least)]
        if len(rows := np.flatnonzero(~settled)):
            coming[rows] = self._shadow_tests(step.subset(rows), picker)
        if self.model.ranks is not None:
            ranks = np.where(coming, self.model.ranks[step.pool.columns], np.inf)
            coming &= ranks == ranks.min(axis=1, keepdims=True)
        # A set goes on for as long as the shadow test has more of it.
        allowed = np.zeros((step.cohort.size, len(sets)), bool)
        allowed[step.rows] = coming & (members | ~(coming & members).any(axis=1, keepdims=True))
        step = step.where(lambda rows, items: allowed[rows, items])
        items = self.pick(step, picker)
        if len(rows := np.flatnonzero((items != NONE) & self._whole[sets[items]])):
            left = step.subset(rows).ignoring_exposure().eligible
            items[rows] = (left & (sets == sets[items[rows], None])).argmax(axis=1)
        return items

    def observe(self, step: Step, items: Ints) -> None:
        super().observe(step, items)
        for pacing in self._pacing.values():
            pacing.observe(step, items + step.pool.offset)
        if self._ranged:  # A set that was left short of its most must not be taken up again.
            sets, last = self._set[step.pool.columns], step.memory("content last set", 0)
            before = last[step.rows]
            left = (before > 0) & (before != sets[items])
            rows, places = np.nonzero(sets == before[left, None])
            step.cohort.barred[step.rows[left][rows], places + step.pool.offset] = BARRED
            last[step.rows] = sets[items]

    def unmet(self, step: Step) -> Bools | None:
        if not self._pacing:
            return None
        unmet = self._pacing[step.section].unmet(step) | (self._open_set(step, self._least) > 0)
        if fewest := self._fewest_sets.get(step.section):
            begun = np.diff(np.sort(self._given_sets(step)), prepend=0)
            unmet |= np.count_nonzero(begun, axis=1) < fewest
        return np.asarray(unmet)

    def within_set(self, step: Step) -> Bools | None:
        return self._open_set(step, self._most) > 0 if len(self._most) > 1 else None

    def pick(self, step: Step, picker: Picker) -> Ints:
        return self._pacing[step.section].pick(step, picker) if self._pacing else picker.pick(step)

    def check_available(self, step: Step, rows: Ints) -> None:
        """Refuse a cohort in which one of these rows has too few items for the blueprint."""
        for barred in np.unique(step.cohort.barred[rows], axis=0) if len(rows) else ():
            free = (barred == 0) | ~self.inside
            limits = self._limits(np.zeros(0, int), free, np.array(self.sections))
            if not self._solver.feasible(np.flatnonzero(free), limits):
                from cat_engine.blueprint.solver import require_feasible

                who = "no test of the items available to one examinee"
                require_feasible(self.model, np.flatnonzero(free), who)

    def _open_set(self, step: Step, quota: Floats) -> Ints:
        """The set of each examinee's last item if they have had less than its quota, or else 0."""
        if len(quota) == 1:
            return np.zeros(len(step), np.intp)
        sets = self._given_sets(step)
        if (withdrawn := step.cohort.withdrawn).any():  # No set is owed more than it has left.
            lost = withdrawn & ~np.isin(np.arange(len(withdrawn)), step.given + step.pool.offset)
            quota = np.minimum(quota, np.bincount(self._set, ~lost, len(quota)))
        last = sets[np.arange(len(step)), step.count - 1]
        return np.where((sets == last[:, None]).sum(axis=1) < quota[last], last, 0)

    def _given_sets(self, step: Step) -> Ints:
        return np.where(step.given == NONE, 0, self._set[step.given + step.pool.offset])

    def _shadow_tests(self, step: Step, picker: Picker) -> Bools:
        """(examinees, items): the section's items that are still to come in each shadow test."""
        cohort = step.cohort
        states = [cohort.states[section] for section in self.sections]
        running = np.column_stack([state.reason[step.rows] == 0 for state in states])
        taken = np.hstack(
            [
                np.where(
                    state.given[step.rows] == NONE, NONE, state.given[step.rows] + state.pool.offset
                )
                for state in states
            ]
        )
        free = (cohort.barred[step.rows] & BARRED == 0) & self.inside
        if (ranks := self.model.ranks) is not None:  # The order never goes back.
            for state in states:
                given, own = state.given[step.rows], ranks[state.pool.columns]
                reached = np.where(given == NONE, 0, own[given]).max(axis=1, initial=0)
                free[:, state.pool.columns] &= own >= reached[:, None]
        # A withdrawn item may fill a place that nothing else can. The test is then that much short.
        for row in range(len(step)) if cohort.withdrawn.any() else ():
            free[row] |= cohort.withdrawn & self.inside & ~np.isin(range(free.shape[1]), taken[row])
        chosen = self._solved(step, Case(self._gains(step, picker), free, taken, running))
        chosen[:, cohort.withdrawn] = False
        return chosen[:, step.pool.columns]

    def _solved(self, step: Step, cases: Case) -> Bools:
        """(examinees, columns): what is still to come in each shadow test."""
        chosen = np.zeros(cases.free.shape, bool)
        solved: dict[bytes, Ints] = {}  # Early on, many examinees have given the same answers.
        for row, case in enumerate(map(Case, *cases)):
            if (key := b"".join(part.tobytes() for part in case)) not in solved:
                solved[key] = self._solve(case, step.cohort.withdrawn)
            chosen[row, solved[key]] = True
        return chosen

    def _gains(self, step: Step, picker: Picker) -> Floats:
        """(examinees, columns). A withheld item costs more than any test could gain by it."""
        from cat_engine.blueprint.solver import gains

        cohort = step.cohort
        merit = np.full((len(step), len(self.inside)), -np.inf)
        for section in self.sections:
            there = Step(cohort, section, step.rows).ignoring_exposure()
            found = np.where(there.eligible, picker.merit(there), -np.inf)
            merit[:, there.pool.columns] = found
        gain, own = gains(merit), step.pool.columns
        if (withheld := cohort.barred[step.rows, own] == WITHHELD).any():
            # Which ones must be used is left to chance: the best would be overexposed.
            luck = step.uniform(Purpose.CONTENT, len(step.items))
            np.copyto(gain[:, own], luck - sum(self.model.lengths) - 1, where=withheld)
        worse = 10 * cohort.seen + 100 * cohort.withdrawn  # Than a withheld item.
        return np.asarray(gain - worse * (sum(self.model.lengths) + 1))

    def _solve(self, case: Case, withdrawn: Bools) -> Ints:
        gain, free, taken, running = case
        sections, taken = np.array(self.sections), taken[taken != NONE]
        limits = self._limits(taken, free, sections[running])
        if withdrawn.any():
            self._waive(limits, free & ~withdrawn, withdrawn)
        for section in sections[~running]:
            free = free & (self.model.sections != section)
        gap = _GAP * sum(self.model.lengths[section] for section in self.sections)
        found = self._solver.best(gain, np.flatnonzero(free), limits, gap)
        if found is None and not running.all():
            # Time ran out in a linked section before it had given its part of some minimum.
            limits.lower[self._touches[sections[~running]].any(axis=0)] = -np.inf
            found = self._solver.best(gain, np.flatnonzero(free), limits, gap)
        if found is None:
            raise InputError("content: the items given so far leave no way to meet the blueprint")
        return found

    def _limits(self, taken: Ints, free: Bools, running: Ints) -> "Limits":
        """What is left of each row that the running sections have a part in."""
        limits = self._solver.after(taken)
        idle = np.asarray(~self._touches[running].any(axis=0))
        # As in `Cohort.select`, an item of `start.items` is skipped if it is not available.
        rows, items = self._first
        idle[rows[~free[items]]] = True
        limits.lower[idle], limits.upper[idle] = -np.inf, np.inf
        return limits

    def _waive(self, limits: "Limits", left: Bools, withdrawn: Bools) -> None:
        """Lower each minimum that counted on withdrawn items to what is `left` can supply, so that
        other items take their places. Lengths stay, and so do rows that tie items together."""
        model = self._solver.model
        matrix = model.matrix[:, : len(left)]
        waived = (matrix @ withdrawn > 0) & (model.matrix.min(axis=1).toarray().ravel() >= 0)
        waived[: len(self.model.lengths)] = False
        np.minimum(limits.lower, matrix @ left, out=limits.lower, where=waived)

    @cached_property
    def _solver(self) -> "Solver":
        from cat_engine.blueprint.solver import Solver

        return Solver(self.model)

    @cached_property
    def _alike(self) -> Bools:
        """For each set, whether no constraint tells its items apart."""
        parts: list[list[tuple[int, float]]] = [[] for _ in self._set]
        for number, constraint in enumerate(self.model.constraints if self._set.any() else ()):
            items, weights = constraint.items, constraint.weights
            for place, item in enumerate(items.tolist()):
                parts[item].append((number, 1 if weights is None else weights[place]))
        alike = np.arange(len(self._least)) > 0
        for members in self.model.sets:
            alike[self._set[members[0]]] &= all(parts[j] == parts[members[0]] for j in members)
        return alike

    @cached_property
    def _touches(self) -> Bools:
        """(sections, rows): whether a row of the model has items of a section."""
        model = self._solver.model
        touches = np.zeros((len(model.lengths), len(model.rows)), bool)
        of_sets = model.sections[[members[0] for members in model.counted_sets]]
        sections = np.append(model.sections, of_sets)
        for place, row in enumerate(model.rows):
            touches[sections[row.items[row.items < len(sections)]], place] = True
        return touches

    @cached_property
    def _first(self) -> tuple[Ints, Ints]:
        """The rows and columns of `start.items`."""
        rows = self._solver.model.rows
        places = np.flatnonzero([row.name.startswith(FIRST) for row in rows])
        return places, np.array([rows[place].items[0] for place in places], np.intp)
