"""What a rule sees: some examinees, at their present point in one section."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cat_engine import draws
from cat_engine.adaptive.state import BARRED, WITHHELD, CohortState
from cat_engine.irt import ItemModel
from cat_engine.irt.grid import weights_from_logs
from cat_engine.scoring.composite import Moments
from cat_engine.types import Bools, Floats, Ints, Keys

_MANY = 32  # examinees

T = TypeVar("T")
Filter = Callable[[Ints, Ints], Bools]
"""Whether items, (n, k) or (1, k), are allowed for rows of the cohort, (n, 1)."""


class Step:
    """What a rule sees: some examinees, at their present point in one section.

    Arrays have a row for each of `len(step)` examinees, and are not to be written to. An item is
    its place in `items`. In a live test there is one examinee; a rule need not know.
    """

    rule: object = None
    """The rule that is running, whose tables `table` gives."""

    def __init__(self, cohort: CohortState, section: int, rows: Ints) -> None:
        self.cohort, self.section, self.rows = cohort, section, rows
        self.state = cohort.states[section]
        self.pool = self.state.pool
        self.view: Ints | slice = slice(None) if len(rows) == cohort.size else _quickest(rows)
        """`rows` again, to index by."""
        self._filters: tuple[Filter, ...] = ()
        self._heeded = BARRED | WITHHELD
        self._theta: Floats | None = None

    def __len__(self) -> int:
        return len(self.rows)

    # The section

    @property
    def items(self) -> ItemModel:
        """The section's items: `probabilities(θ)`, `information(θ)`, `difficulty` and so on. If
        all are right or wrong they are `Parameters`, with `probability(θ)`, `a`, `b`, `c`, `d`."""
        return self.pool.items

    @property
    def ids(self) -> tuple[str, ...]:
        """Each item's id."""
        return self.pool.ids

    @property
    def positions(self) -> Ints:
        """Each item's position in the bank."""
        return self.pool.positions

    @property
    def seconds(self) -> Floats:
        """Each item's expected seconds, or NaN."""
        return self.pool.seconds

    @property
    def length(self) -> int:
        """The most items that the section gives."""
        return self.pool.length

    @property
    def nodes(self) -> Floats:
        """The values of θ at which `posterior` is held."""
        return self.pool.grid.nodes

    @property
    def cuts(self) -> Floats:
        """The design's cuts, on the composite's scale."""
        return self.cohort.scale.cut_scores

    def table(self, name: str, build: Callable[[], T]) -> T:
        """What `build` returns, worked out once for this rule and section.

        Args:
            name: Tells one rule's tables apart. Other rules, and this one with other settings,
                have their own.
            build: Makes the table from the section's items alone, as all examinees share it.

        Returns:
            The table.
        """
        return self.pool.table(self.rule, name, build)

    # The examinees

    @property
    def theta(self) -> Floats:
        """The θ to choose items for: `estimate`, unless the selection prior moves it."""
        if self._theta is None:
            cohort, theta, start = self.cohort, self.estimate, self.cohort.start
            if cohort.priors_differ:
                theta = cohort.selection_prior(self.state, self.view)[0]
            self._theta = theta if start is None else np.where(self.count == 0, start, theta)
        return self._theta

    @property
    def posterior(self) -> Floats:
        """The distribution behind `theta`, (examinees, nodes). Each row sums to 1."""
        weights = self.state.weights[self.view]
        start = self.cohort.start
        if self.cohort.priors_differ or start is not None:
            _, mean, variance = self.cohort.selection_prior(self.state, self.view)
            mean = mean if start is None else np.where(self.count == 0, start, mean)
            centre, sd = (values[self.view, None] for values in self.cohort.scoring_prior)
            tilt = ((self.nodes - centre) / sd) ** 2
            tilt -= (self.nodes - mean[:, None]) ** 2 / variance[:, None]
            weights = weights_from_logs(np.log(weights + 1e-300) + tilt / 2)
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @property
    def estimate(self) -> Floats:
        """The EAP from this section's own answers."""
        return self.state.theta[self.view]

    @property
    def se(self) -> Floats:
        """The posterior SD that goes with `estimate`."""
        return self.state.se[self.view]

    @property
    def previous_estimate(self) -> Floats:
        """`estimate` before the last answer."""
        earlier = self.state.path[self.rows, np.maximum(self.count - 2, 0)]
        return np.where(self.count > 1, earlier, self.cohort.scoring_prior[0][self.view])

    @property
    def count(self) -> Ints:
        """How many items each has answered in this section."""
        return self.state.count[self.view]

    @property
    def given(self) -> Ints:
        """The items answered, (examinees, length), with -1 in the places still to come."""
        return self.state.given[self.view]

    @property
    def scores(self) -> Ints:
        """The score on each of `given`, and then 0."""
        return self.state.scores[self.view]

    @property
    def right(self) -> Bools:
        """Which of `given` were answered rightly, or earned any credit."""
        return self.scores > 0

    @property
    def composite(self) -> Moments:
        """The posterior of the composite, from every section."""
        return self.cohort.composite(self.view)

    @property
    def chances(self) -> Floats:
        """The probability that the composite reaches each of `cuts`, (examinees, cuts)."""
        return self.cohort.probability_above(self.cuts, self.view)

    @property
    def keys(self) -> Keys:
        return self.cohort.keys[self.view]

    def uniform(self, purpose: draws.Purpose = draws.Purpose.SELECTION, width: int = 1) -> Floats:
        """Draws in [0, 1), (examinees, width), new at each step yet the same on every run.

        Args:
            purpose: Keeps apart the draws of the built-in rules.
            width: How many for each examinee.

        Returns:
            Draws that depend neither on workers nor on who else is in the step.
        """
        counters = (self.section << 40) + (self.count[:, None] << 20) + np.arange(width)
        return draws.uniform(self.keys[:, None], purpose, counters)

    def memory(self, name: str, start: ArrayLike) -> NDArray[Any]:
        """A writable array with a row for the whole cohort, each `start` at first. Index it by
        `rows`."""
        if name not in self.state.memory:
            self.state.memory[name] = np.full((self.cohort.size, *np.shape(start)), start)
        return self.state.memory[name]

    # What may be given

    @property
    def eligible(self) -> Bools:
        """What may be given, (examinees, items)."""
        return self._allowed(self.cohort.barred[self.view, self.pool.columns], None)

    def free(self, items: Ints) -> Bools:
        """`eligible` for just these items, (examinees, k), at a cost that follows k."""
        starts = self.cohort.starts[self.section][self.view]
        return self._allowed(self.cohort.barred.take(items.T + starts, mode="wrap").T, items)

    @property
    def crowding(self) -> int:
        """About how many good items are out of reach, beside those given. A hint for searches."""
        return self.state.crowding + 16 * len(self._filters)

    def withhold(self, items: Ints, withheld: Bools) -> None:
        """Set some of these items aside, (examinees, items), and release the others."""
        cells = self.rows[:, None], items + self.pool.offset
        self.cohort.barred[cells] = self.cohort.barred[cells] & BARRED | withheld * np.uint8(
            WITHHELD
        )
        self.state.crowding = 1 + len(items) // 4

    def where(self, allowed: Filter) -> "Step":
        """The same step with fewer items eligible."""
        step = copy(self)
        step._filters = (*self._filters, allowed)
        return step

    def ignoring_exposure(self) -> "Step":
        """The same step with the withheld items eligible."""
        step = copy(self)
        step._heeded = BARRED
        return step

    def subset(self, which: Ints | Bools | slice) -> "Step":
        """The same step for some of its examinees, in their present order."""
        step = Step(self.cohort, self.section, self.rows[which])
        step._filters, step._heeded = self._filters, self._heeded
        step._theta = None if self._theta is None else self._theta[which]
        return step

    def distinct(self) -> tuple["Step", Ints]:
        """The step with one of any examinees who are alike in their priors, their answers and
        what they may be given; and the place in it of each examinee, or of their like."""
        if len(places := np.arange(len(self))) < _MANY:
            return self, places
        _, firsts, inverse = np.unique(self.theta, return_index=True, return_inverse=True)
        like = firsts[inverse]
        if 4 * len(firsts) > 3 * len(self):  # Too few to pay for the search.
            return self, places
        cohort, later = self.cohort, np.flatnonzero(like != places)
        priors = np.column_stack([*cohort.scoring_prior, *cohort.own_prior])
        facts = [priors, *(x for state in cohort.scored for x in (state.given, state.scores))]
        for fact in (np.packbits(self.eligible, axis=1), *(fact[self.view] for fact in facts)):
            differ = fact.take(later, axis=0) != fact.take(like[later], axis=0)
            unlike = later[np.flatnonzero(differ) // fact.shape[1]]
            like[unlike] = unlike
        kept = like == places
        return self.subset(kept), (kept.cumsum() - 1)[like]

    def _allowed(self, bits: NDArray[np.uint8], items: Ints | None) -> Bools:
        allowed: Bools = np.logical_not(bits & BARRED if self._heeded == BARRED else bits)
        for test in self._filters:
            columns = np.arange(len(self.items))[None] if items is None else items
            allowed &= test(self.rows[:, None], columns)
        return allowed


def _quickest(rows: Ints) -> Ints | slice:
    """Rising rows as a slice if they have no gaps, since that copies nothing."""
    whole = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return slice(rows[0], rows[-1] + 1) if whole else rows
