"""All that is known of a cohort: answers, posteriors, and which items are still open to whom."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_engine.adaptive.pool import NONE, Pool
from cat_engine.irt import Prior
from cat_engine.irt.grid import weights_from_logs
from cat_engine.scoring.composite import Joint, Moments
from cat_engine.scoring.scale import Scale
from cat_engine.types import Floats, Ints, Keys

OPEN, LENGTH, EXHAUSTED, TIME, QUIT = range(5)
REASONS = ("", "max_items", "exhausted", "time", "quit")
"""Why a section closed. A plan adds the names of its stopping rules."""
DONE = -1
"""In place of a section, for an examinee who has none open."""
BARRED, WITHHELD = 1, 2
"""The bits of `CohortState.barred`: out of the question, and set aside by exposure control."""

# NumPy is quicker with these than with Python's numbers.
_ONE, _FAINT = np.array(1), np.array(1e-100)
_SHIFT = np.array(1.5 * 2**22)  # Floats of this size are 2**-30 apart.


def rounded(values: Floats) -> Floats:
    """Drop the last bits, in which a matrix product differs by block size."""
    shifted: Floats = values + _SHIFT - _SHIFT
    return shifted


class SectionState:
    """A cohort's answers and posteriors in one section. Every array has a row per examinee."""

    def __init__(self, pool: Pool, size: int, prior: Prior) -> None:
        self.pool, self.prior = pool, prior
        mean, sd = prior.arrays(size)
        self.count = np.zeros(size, np.intp)
        self.given = np.full((size, pool.length), NONE, np.int32)
        self.scores = np.zeros((size, pool.length), np.int8)
        self.path = np.full((size, pool.length), np.nan)
        """The estimate after each answer."""
        self._starts = np.arange(size) * pool.length
        self.theta, self.se = np.full(size, mean), np.full(size, sd)
        self._log_prior = prior.log_density(pool.grid.nodes)
        self.weights = np.full((size, len(pool.grid.nodes)), np.exp(self._log_prior))
        """The posterior from this section's own items, not normalised."""
        self.reason = np.full(size, OPEN if pool.length else LENGTH, np.intp)
        """Why the section closed, as a place in `Plan.reasons`, or OPEN."""
        self.memory: dict[str, NDArray[Any]] = {}
        """What rules remember, with a row for each examinee: see `Step.memory`."""
        self.crowding = 0

    @property
    def positions(self) -> Ints:
        """`given` as positions in the bank, or NONE."""
        return np.append(self.pool.positions, NONE).take(self.given)

    def guessing_likelihood(self) -> Floats:
        """The likelihood of each examinee's answers at the lowest θ, as a share of the greatest."""
        logs = np.log(self.weights + 1e-300) - self._log_prior
        return np.asarray(np.exp(logs[:, 0] - logs.max(axis=1)))

    def update(self, rows: Ints, view: Ints | slice, items: Ints, scores: Ints) -> None:
        """Add an answer for each row. `view` is `rows` again, as a slice where it can be."""
        pool, count = self.pool, self.count[view]
        cells = self._starts[view] + count
        self.given.put(cells, items)
        self.scores.put(cells, scores)
        count += _ONE
        weights = self.weights[view]
        weights *= pool.likelihood.take(pool.items.first_row.take(items) + scores, axis=0)
        if not isinstance(view, slice):
            self.count[view], self.weights[view] = count, weights
        total, theta, se = pool.grid.moments(weights)
        # Weights only shrink, so one that underflows matters only once the total is tiny too.
        if np.count_nonzero(faint := total < _FAINT):
            _, theta[faint], se[faint] = pool.grid.moments(self._rebuild(rows[faint]))
        self.theta[view], self.se[view] = (theta := rounded(theta)), rounded(se)
        self.path.put(cells, theta)

    def catch_up(self, items: Ints, scores: Ints) -> None:
        """For a cohort of one: `update` by each of these answers in turn, but all at once."""
        pool, places = self.pool, slice(self.count[0], self.count[0] + len(items))
        likelihoods = pool.likelihood.take(pool.items.first_row.take(items) + scores, axis=0)
        weights = np.concatenate([self.weights, likelihoods]).cumprod(axis=0)[1:]
        if weights[-1].max() < 1e10 * _FAINT:  # Some of them may need `_rebuild`.
            for place in range(len(items)):
                answer = slice(place, place + 1)
                self.update(np.zeros(1, np.intp), slice(None), items[answer], scores[answer])
            return
        _, theta, se = pool.grid.moments(weights)
        self.given[0, places], self.scores[0, places] = items, scores
        self.path[0, places], self.count[0], self.weights[0] = (
            rounded(theta),
            places.stop,
            weights[-1],
        )
        self.theta[:], self.se[:] = rounded(theta[-1:]), rounded(se[-1:])

    def _rebuild(self, rows: Ints) -> Floats:
        """Work these posteriors out afresh, in logarithms."""
        logs = np.broadcast_to(self._log_prior, self.weights.shape)[rows]
        used = np.flatnonzero(np.bincount(self.given[rows].ravel() + 1)[1:])
        items = self.pool.items[used]
        table = items.log_table(self.pool.grid.nodes)
        for row, log in zip(rows, logs, strict=True):
            count = self.count[row]
            first = items.first_row[used.searchsorted(self.given[row, :count])]
            log += table[first + self.scores[row, :count]].sum(axis=0)
        self.weights[rows] = weights = weights_from_logs(logs)
        return weights


class CohortState:
    """The part of a cohort that rules may see, through a `Step`.

    `prior` is the one that scores rest on. Items may be chosen under another, the selection prior:
    an examinee's own (`personal`), moved by the other sections if `borrowing`, their correlation,
    is above 0. `start` is the θ at which each section's first item is chosen, if not the prior's.
    """

    def __init__(
        self,
        pools: Sequence[Pool],
        joint: Joint,
        scale: Scale,
        keys: Keys,
        *,
        prior: Prior,
        personal: Prior | None,
        borrowing: float,
        start: float | None,
    ) -> None:
        self.joint, self.scale, self.keys, self.size = joint, scale, keys, len(keys)
        self.start, self._borrowing = start, borrowing
        self.everyone = np.arange(self.size)
        self.states = [SectionState(pool, self.size, prior) for pool in pools]
        self.scored = [state for state in self.states if state.pool.length]
        """The sections of `scale`: all but those that hold only tryout items."""
        self.current = np.full(
            self.size, self.states.index(self.scored[0]) if self.scored else DONE
        )
        """The section that each examinee's next scored item comes from."""
        columns = pools[-1].columns.stop
        self.barred = np.zeros((self.size, columns), np.uint8)
        self.withdrawn, self.seen = np.zeros((2, columns), bool)
        """The columns that were barred in mid-test, and those that a retake avoids."""
        self.starts = [self.everyone * columns + pool.offset for pool in pools]
        """By section, where each examinee's items start in the flattened `barred`."""
        self.scoring_prior = [self.states[0].theta.copy(), self.states[0].se.copy()]
        self.own_prior = self.scoring_prior
        if personal:
            self.own_prior = [np.full(self.size, x) for x in personal.arrays(self.size)]
        self.priors_differ = bool(personal or (borrowing and len(self.scored) > 1))
        """Whether the selection prior is other than the scoring prior."""

    def copy_rows(self, rows: Ints, start: int) -> None:
        """Give the examinees from `start` on the records of these rows, whose priors they share."""
        arrays: list[NDArray[Any]] = [self.current, self.barred]
        for state in self.states:
            arrays += state.count, state.given, state.scores, state.path, state.theta, state.se
            arrays += state.weights, state.reason, *state.memory.values()
        for array in arrays:
            assert len(array) == self.size
            array[start : start + len(rows)] = array.take(rows, axis=0)

    def composite(self, view: Ints | slice = slice(None)) -> Moments:
        """The composite's posterior."""
        return self.joint.moments([state.weights[view] for state in self.scored])

    def probability_above(self, cuts: Floats, view: Ints | slice = slice(None)) -> Floats:
        """That the composite reaches each of these values, (examinees, cuts)."""
        return self.joint.probability_above([state.weights[view] for state in self.scored], cuts)

    def selection_weights(self, state: SectionState, rows: Ints, nodes: slice) -> Floats:
        """A section's posterior from its own items, under each examinee's own prior."""
        weights = state.weights[rows, nodes]
        if self.own_prior is self.scoring_prior:
            return weights
        own, scoring = (
            Prior(mean[rows], sd[rows]).log_density(state.pool.grid.nodes[nodes])
            for mean, sd in (self.own_prior, self.scoring_prior)
        )
        return weights_from_logs(np.log(weights + 1e-300) + own - scoring)

    def selection_prior(
        self, state: SectionState, view: Ints | slice
    ) -> tuple[Floats, Floats, Floats]:
        """The θ at which to choose a section's item, and the mean and variance of the prior that
        leads to it.

        Each section's answers enter as the normal likelihood that has their posterior's mean and
        SD. That is an approximation, but no reported score rests on it.
        """
        mean, sd = (values[view] for values in self.own_prior)
        rho = self._borrowing
        # The general factor of `scoring.composite`, given the other sections.
        precision, pull = 1.0, 0.0
        for other in self.states if rho else ():
            if other is not state:
                weight, shift = self._evidence(other, view)
                damping = 1 + (1 - rho) * weight * sd**2
                precision = precision + rho * weight * sd**2 / damping
                pull = pull + rho * (shift - weight * mean) * sd / damping
        mean, variance = mean + sd * pull / precision, sd**2 * (1 - rho + rho / precision)
        weight, shift = self._evidence(state, view)
        return rounded((mean / variance + shift) / (1 / variance + weight)), mean, variance

    def _evidence(self, state: SectionState, view: Ints | slice) -> tuple[Floats, Floats]:
        """The precision of a section's answers, and precision × the θ that they point to."""
        mean, sd = (values[view] for values in self.scoring_prior)
        before, se = 1 / (sd * sd), state.se[view]
        after = np.maximum(1 / (se * se), before)
        return after - before, after * state.theta[view] - before * mean
