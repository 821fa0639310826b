"""N examinees stepped together: select, observe, check stopping. A live session is a cohort of one.

Nothing that happens to an examinee depends on who else is in the cohort.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TypeVar

import numpy as np

from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.rules.base import Picker
from cat_engine.adaptive.state import BARRED, DONE, EXHAUSTED, LENGTH, OPEN, CohortState
from cat_engine.adaptive.step import Step
from cat_engine.adaptive.tryouts import Seeding
from cat_engine.irt import Prior
from cat_engine.scoring.scale import Scale
from cat_engine.types import Bools, Ints, Keys

T = TypeVar("T")
_NONE = np.array(NONE)  # NumPy is quicker with this than with Python's integer.

Respond = Callable[[Step, Ints], Ints]
"""The score of each examinee of a step on their item."""


class _Unfamiliar(Picker):
    """For a retake: it gives an item that was seen before only where no other will do."""

    def choose(self, step: Step) -> Ints:
        return super().choose(_unseen(step))

    def pick(self, step: Step) -> Ints:
        return super().pick(_unseen(step))


def _unseen(step: Step) -> Step:
    seen = step.cohort.seen[step.pool.columns]
    fresh = step.where(lambda _, items: ~seen[items])
    return fresh if fresh.ignoring_exposure().eligible.any() else step


class Cohort(CohortState):
    """`prior` is the examinees' own: where it enters the score, pass `plan.for_prior(prior)`.

    `available`, (examinees, bank items), limits what each can be given. `scale` is the plan's, or
    else that of these examinees' norm cohort.
    """

    def __init__(
        self,
        plan: Plan,
        keys: Keys,
        prior: Prior | None = None,
        available: Bools | None = None,
        scale: Scale | None = None,
    ) -> None:
        self.plan, design = plan, plan.design
        in_score = design.scoring.personal_prior
        super().__init__(
            plan.pools,
            plan.joint,
            scale or plan.scale,
            keys,
            prior=prior if prior and in_score else plan.prior,
            personal=None if in_score else prior,
            borrowing=design.composite.correlation if design.borrow else 0.0,
            start=design.start.theta,
        )
        if available is not None:
            self.barred[~available[:, plan.positions]] = BARRED
        self._picker = Picker(design.selection, design.exposure)
        self._compares_sections = (
            design.interleave and design.selection.chooses_section and len(self.scored) > 1
        )
        self._seen_before: Ints = np.zeros(0, np.intp)
        self.dropped = np.zeros(len(plan.pools), np.intp)
        """By section, how many answers were dropped from the score, which shortens the test."""
        for section in plan.scored:
            plan.content[section].begin(Step(self, section, self.everyone))

    def twin(self, keys: Keys) -> "Cohort":
        """For a cohort that has not begun: the same for other examinees, far sooner than anew."""
        twin = _with_own_arrays(self)
        twin.keys, twin.states = keys, [_with_own_arrays(state) for state in self.states]
        twin.scored = [twin.states[section] for section in self.plan.scored]
        for state in twin.states:
            state.memory = {name: values.copy("K") for name, values in state.memory.items()}
        return twin

    @cached_property
    def tryouts(self) -> Seeding:
        """Each examinee's unscored items, and when they come."""
        return self.plan.tryouts.seeding(self, self._seen_before)

    def avoid(self, positions: Ints) -> None:
        """For a cohort of one, before it starts: these items of the bank were seen before."""
        self._seen_before, self._picker = positions, _Unfamiliar(*self._picker)
        for pool in self.plan.pools:
            if pool.length < len(pool.ids):  # A form that is given whole keeps its order.
                self.seen[pool.columns] = np.isin(pool.positions, positions)

    def withdraw(self, positions: Iterable[int]) -> None:
        """Give these items of the bank to nobody from now on."""
        columns = np.isin(self.plan.positions, gone := list(positions))
        self.withdrawn |= columns
        self.barred[:, columns] = BARRED
        for position in gone:
            self.tryouts.note_given(position)

    def take_after(self, original: "Cohort", rows: Ints) -> None:
        """For copies of some rows of a cohort, which have their answers: carry on from there."""
        self.withdraw(original.plan.positions[original.withdrawn])
        for own, theirs in zip(self.routes_taken(), original.routes_taken(), strict=True):
            own[:] = theirs[rows]

    def routes_taken(self) -> list[Ints]:
        """By section of a multistage test: each examinee's place in `Routing.routes`, or NONE."""
        return [
            routing.places(Step(self, section, self.everyone))
            for section, routing in enumerate(self.plan.routing)
        ]

    def run(self, respond: Respond) -> None:
        """Give everyone all their scored items."""
        while (self.current != DONE).any():
            steps = []
            for section in self.plan.scored:
                if len(rows := np.flatnonzero(self.current == section)):
                    step = Step(self, section, rows)
                    items = self.select(step)
                    if (items == NONE).any():
                        step, items = step.subset(items != NONE), items[items != NONE]
                    if len(step):
                        self.observe(step, items, respond(step, items))
                        steps.append(Step(self, section, step.rows))
            if steps:
                self.check_stopping(*steps)

    def select(self, step: Step) -> Ints:
        """Each examinee's next item. Where none is left it is NONE, and the section closes."""
        self._picker.exposure.withhold(step)
        items = self.plan.content[step.section].choose(step, self._picker)
        if len(first := step.pool.first):
            waiting = step.ignoring_exposure().free(first[None])
            items = np.where(waiting.any(axis=1), first[waiting.argmax(axis=1)], items)
        if np.count_nonzero(exhausted := items == _NONE):
            step.state.reason[step.rows[exhausted]] = EXHAUSTED
            self.move_on(step.section, step.rows[exhausted])
        return items

    def select_plainly(self, step: Step) -> Ints:
        """The next item or NONE, without exposure control or a blueprint."""
        if self.plan.routing:
            return self.plan.routing[step.section].choose(step, self._picker)
        return self._picker.selector.best(step)[:, 0]

    def observe(self, step: Step, items: Ints, scores: Ints) -> None:
        """Take in each examinee's score on their item. The step is stale afterwards."""
        self.barred.put(self.starts[step.section][step.view] + items, BARRED)
        step.state.update(step.rows, step.view, items, scores)
        self.plan.content[step.section].observe(step, items)

    def catch_up(self, section: int, items: Ints, scores: Ints) -> None:
        """For a cohort of one: `observe` each of these answers in turn, at little more than the
        cost of one."""
        self.barred.put(self.starts[section] + items, BARRED)
        self.states[section].catch_up(items, scores)
        self.plan.content[section].catch_up(Step(self, section, self.everyone), items)

    def check_stopping(self, *steps: Step) -> None:
        """After an answer: close what should close, and find each examinee's next section."""
        if not self._compares_sections:
            for step in steps:
                self._stop_or_go_on(step)
            return
        answered = Step(self, steps[0].section, _united([step.rows for step in steps]))
        self._picker.selector.work_ahead(answered, everywhere=True)
        self._go_to_best_section(_united([self._stop_or_go_on(step) for step in steps]))

    def _stop_or_go_on(self, step: Step) -> Ints:
        """Returns the rows that leave the section, at least for now."""
        for rule in self.plan.stop_rules[step.section]:
            sections = self.plan.scored if rule.ends_test else [step.section]
            ready = step.state.reason[step.view] == OPEN if len(sections) == 1 else True
            for section in sections:
                ready = ready & self._may_close(Step(self, section, step.rows))
            if np.count_nonzero(ready):
                asked = step.subset(np.asarray(ready))
                stopped = asked.rows[np.asarray(rule.stop(asked), bool)]
                for section in sections:
                    self.close(section, stopped, self.plan.reasons.index(rule.name))
        routing = self.plan.routing
        full = routing[step.section].finished(step) if routing else step.count == step.length
        if np.count_nonzero(full):
            self.close(step.section, step.rows[full], LENGTH)
        reasons = step.state.reason[step.view]
        if self.plan.design.interleave:
            staying = self.plan.content[step.section].within_set(step)
            leaving = slice(None) if staying is None else ~staying | (reasons != OPEN)
            rows: Ints = step.rows[leaving]
        else:
            rows = step.rows[reasons != OPEN] if np.count_nonzero(reasons) else step.rows[:0]
        if len(rows):
            self.move_on(step.section, rows)
        return rows

    def close(self, section: int, rows: Ints, reason: int) -> None:
        """Close a section for those of the rows who have it open."""
        reasons = self.states[section].reason
        reasons[rows[reasons[rows] == OPEN]] = reason

    def move_on(self, section: int, rows: Ints) -> None:
        """Send these rows to their next open section, going round to this one if need be."""
        following = np.full(len(rows), DONE)
        for distance in range(len(self.states), 0, -1):
            candidate = (section + distance) % len(self.states)
            following[self.states[candidate].reason[rows] == OPEN] = candidate
        self.current[rows] = following

    def due_tryout(self) -> int:
        """For a cohort of one: the bank position of the tryout item that comes next, or NONE if a
        scored item does. A tryout never splits a passage set."""
        position, section = self.tryouts.due(), self.current.item()
        if position != NONE and section != DONE:
            within = self.plan.content[section].within_set(Step(self, section, self.everyone))
            if within is not None and within[0]:
                return NONE
        return position

    def _go_to_best_section(self, rows: Ints) -> None:
        """Among the open ones. A section that could not yet close comes before any that could."""
        rows = rows[self.current[rows] != DONE]
        merits = np.full((len(self.states), len(rows)), -np.inf)
        owed = np.zeros(merits.shape, bool)
        for section in self.plan.scored:
            if len(places := np.flatnonzero(self.states[section].reason[rows] == OPEN)):
                step = Step(self, section, rows[places])
                merit = self._picker.exposure.merit(step, self._picker.selector)
                merits[section, places], owed[section, places] = (
                    merit.max(axis=1),
                    ~self._may_close(step),
                )
        merits[~owed & owed.any(axis=0)] = -np.inf
        self.current[rows] = merits.argmax(axis=0)

    def _may_close(self, step: Step) -> Bools:
        ready = step.count >= step.pool.min_items
        content = self.plan.content[step.section]
        if (unmet := content.unmet(step)) is not None:
            ready &= ~unmet
        return np.asarray(ready | (step.state.reason[step.view] != OPEN))


def _united(rows: list[Ints]) -> Ints:
    return np.sort(np.concatenate(rows)) if len(rows) > 1 else rows[0]


def _with_own_arrays(original: T) -> T:
    twin = object.__new__(type(original))
    parts = vars(original).items()
    twin.__dict__ = {name: x.copy() if type(x) is np.ndarray else x for name, x in parts}
    return twin


def block_size(plan: Plan, most: int = 4096) -> int:
    """How many examinees to step together: enough to hide Python, few enough to stay in cache."""
    return int(np.clip(2**23 // max(1, len(plan.positions)), 64, most))
