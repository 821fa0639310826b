"""How long simulated examinees take, and what a design's time limits do to them."""

from collections.abc import Callable
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort, Respond
from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.state import OPEN, TIME
from cat_engine.adaptive.step import Step
from cat_engine.types import Bools, Floats, Ints, Keys

_QUANTILES = 4096
_STREAM = 1 << 40  # Keeps the draws for time clear of those for abilities and answers.

Seconds = Callable[[Ints, Ints], Floats]
"""What some rows of a cohort take over the items at some positions in the bank."""


class ResponseTimes(NamedTuple):
    """The lognormal model of van der Linden (2006): log T = β - τ + ε, where the person's speed τ
    and the residual ε are normal, and β is such that an item's mean time is its `seconds`.

    Speed is independent of ability, and nobody hurries as a limit nears.
    """

    speed_sd: float
    residual_sd: float

    def paces(self, keys: Keys) -> Floats:
        """Each examinee's multiple of the mean time."""
        return _lognormal(self.speed_sd, draws.uniform(keys, draws.Purpose.ABILITY, _STREAM))

    def residuals(self, keys: Keys, positions: Ints) -> Floats:
        """The further multiple on each item, which is the same in any test."""
        luck = draws.uniform(keys, draws.Purpose.ANSWER, np.add(positions, _STREAM, dtype=np.int64))
        return _lognormal(self.residual_sd, luck)


def _lognormal(sd: float, uniform: Floats) -> Floats:
    """With mean 1. A table of quantiles is several times as quick as a normal draw and its exp."""
    return _quantiles(sd).take((uniform * _QUANTILES).astype(np.intp))


@lru_cache(maxsize=8)
def _quantiles(sd: float) -> Floats:
    middles = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    values = np.exp(sd * np.array([*map(NormalDist().inv_cdf, middles.tolist())]))
    return np.asarray(values / values.mean())


class TimedCohort(Cohort):
    """A cohort against the clock, as `adaptive.clock` would run for each of them.

    An item that outlasts its own limit is wrong. One that outlasts its section's or the test's is
    not reached, and ends that. Tryout items take their time too, so they are given in their places.
    People work through a module in order and, as on a form, guess what they do not reach there.
    """

    def run_timed(self, respond: Respond, seconds: Seconds) -> None:
        """Give everyone all that they have time for."""
        timing, names = self.plan.design.timing, self.plan.sections
        self._seconds = seconds
        self._item_limits = [timing.seconds("item", name) for name in names]
        self._section_limits = [timing.seconds("section", name) for name in names]
        self._test_end = timing.seconds("test")
        self._section_ends = np.full((self.size, len(names)), np.inf)
        self._modules = np.full((len(names), self.size), NONE)
        self._module_ends = np.full(self.size, np.inf)
        self._late = np.zeros(self.size, bool)  # On the last item shown.
        self.elapsed = np.zeros(self.size)
        """Each examinee's seconds."""
        self.timed_out = np.zeros(self.size, np.intp)
        """How many of their items outlasted the limit for an item, or were left in a module."""
        self.tryouts_given = np.full(self.tryouts.positions.shape, NONE)
        self.tryouts_late = np.zeros(self.tryouts.positions.shape, bool)
        """These two have the columns of `tryouts.positions`."""
        self.hurried = np.zeros(self.size, bool)
        """Who was in a module when the limit for its section or the test ended."""

        def respond_in_time(step: Step, items: Ints) -> Ints:
            late: Ints | int = 0
            if self.plan.multistage:
                luck = draws.uniform(step.keys, draws.Purpose.ANSWER, step.positions[items])
                late = step.items.plain[items].guess(luck)
            return np.where(self._late[step.view], late, respond(step, items))

        self.run(respond_in_time)
        self._give_tryouts(self.everyone)

    def select(self, step: Step) -> Ints:
        """As for any cohort, but NONE for those whose time ends before they answer."""
        free = np.ones(len(step), bool)
        if (within := self.plan.content[step.section].within_set(step)) is not None:
            free = ~within  # A tryout never splits a passage set.
        self._give_tryouts(step.rows[free])
        items = np.full(len(step), NONE)
        if len(places := np.flatnonzero(step.state.reason[step.view] == OPEN)):
            items[places] = super().select(step.subset(places))
        places = np.flatnonzero(items != NONE)
        rows, positions = step.rows[places], step.positions[items[places]]
        if self.tryouts.enemies:
            shown = np.full((self.size, 1), NONE)
            shown[rows, 0] = positions
            self.tryouts.note_shown(shown)
        items[places[~self._spend(rows, step.section, positions)]] = NONE
        return items

    def _give_tryouts(self, rows: Ints) -> None:
        tryouts = self.tryouts
        for column, section in enumerate(tryouts.sections.tolist()):
            if len(own := rows[tryouts.is_due(rows, column)]):
                own = own[self._spend(own, section, tryouts.positions[own, column])]
                self.tryouts_given[own, column] = tryouts.positions[own, column]
                self.tryouts_late[own, column] = self._late[own]
                tryouts.positions[own, column] = NONE

    def _spend(self, rows: Ints, section: int, positions: Ints) -> Bools:
        """Show each row an item, and return whether it ends before the section and the test do."""
        now, needed = self.elapsed[rows], self._seconds(rows, positions)
        section_end = np.minimum(
            self._section_ends[rows, section], now + self._section_limits[section]
        )
        self._section_ends[rows, section] = section_end
        deadline = np.minimum(section_end, self._test_end)
        limit: Floats | float = self._item_limits[section]
        begun = np.zeros(len(rows), bool)
        if self.plan.multistage:
            limit, begun = self._left_for_module(rows, section, deadline)
        now += np.minimum(needed, limit)
        in_time: Bools = (now < deadline) | begun
        self.elapsed[rows] = np.minimum(now, deadline)
        self._late[rows] = late = in_time & (needed >= limit)
        self.timed_out[rows] += late
        self.hurried[rows] |= late & (now >= deadline - 1e-9)
        if not in_time.all():
            self._cut_short(section, rows[~in_time])
            for other in range(len(self.states)):
                self._cut_short(other, rows[~in_time & (deadline == self._test_end)])
        return in_time

    def _left_for_module(self, rows: Ints, section: int, deadline: Floats) -> tuple[Floats, Bools]:
        """The seconds that each row has for the rest of their module, and whether it was
        shown in time, so that any deadline submits it."""
        timing, name = self.plan.design.timing, self.plan.sections[section]
        stages = (len(route.modules) for route in self.plan.routing[section].routes)
        limits = np.array([timing.seconds("module", name, stage) for stage in stages])
        modules, now = self.routes_taken()[section][rows], self.elapsed[rows]
        begun = modules == self._modules[section, rows]
        self._modules[section, rows] = modules
        ends = np.where(begun, self._module_ends[rows], now + limits[modules])
        self._module_ends[rows] = ends
        begun |= now < deadline
        return np.where(begun, np.minimum(ends, deadline), ends) - now, begun

    def _cut_short(self, section: int, rows: Ints) -> None:
        self.tryouts.positions[rows[:, None], self.tryouts.sections == section] = NONE
        self.close(section, rows, TIME)
        self.move_on(section, rows[self.current[rows] == section])
