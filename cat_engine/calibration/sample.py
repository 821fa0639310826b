"""Answers laid out for computing, with time and memory that follow the number of answers.

For the E-step, everything known of a person is a set of *events*: their score on each item, and
belonging to their group. Events are numbered by item and then score, and the groups come last. Take
a table of each event's log-probability at each node: its sum over a person's events is their
log-posterior. So the E-step is two matrix products for each block of people.

With `PersonPriors`, a person's log-prior is their group's plus multiples of z and z². These two
terms count as two more events of each group, with weights other than 0 and 1.
"""

from collections.abc import Callable, Iterator
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.errors import InputError
from cat_engine.irt.estimators import answered
from cat_engine.threads import Result, side_by_side
from cat_engine.types import Bools, Floats, Ints

MAX_GROUPS = 200
_SPARSE_BELOW = 0.1  # the share of cells answered at which sparse products overtake dense ones
_DENSE_CELLS = 240_000  # of a block: about a core's cache
_SPARSE_ROWS = 6000
_SINGLE_FROM = 50_000  # answers, from which an E-step is in single precision


class PersonPriors(NamedTuple):
    """Each person's prior on θ, given their other sections, in their group's standard units."""

    mean: Floats
    variance: Floats


class Block(NamedTuple):
    rows: slice
    events: Any
    """(people, events) of 0 and 1, dense or sparse. Complete data leave out the scores of 0."""


class Posteriors(NamedTuple):
    """Of a block's people."""

    rows: slice
    events: Any
    table: Floats
    """(people, nodes)."""
    log_likelihoods: Floats


class Sample:
    """Responses as blocks of events: dense or sparse, whichever multiplies faster."""

    def __init__(
        self,
        responses: Responses,
        max_score: Ints,
        person_priors: PersonPriors | None = None,
        reference: str | None = None,
    ) -> None:
        self.person_priors, self.max_score = person_priors, max_score
        self.responses, self.mass = responses, responses.mass
        self.groups, self.group = _numbered_groups(responses, reference)
        self.items = len(responses.items)
        self.first: Ints = np.cumsum(max_score + 1) - (max_score + 1)
        """Each item's first event, a score of 0."""
        self.item_of: Ints = np.repeat(np.arange(self.items), max_score + 1)
        self.answer_events = len(self.item_of)
        self.score_of: Ints = np.arange(self.answer_events) - self.first[self.item_of]
        self.lengths = answer_counts(responses)
        share = self.lengths.mean() / max(self.items, 1)
        self.complete = bool(share == 1 and not person_priors)
        self.sparse = bool(share < _SPARSE_BELOW)
        self.precision: Any = np.float32 if self.lengths.sum() >= _SINGLE_FROM else np.float64
        self._people, self._answers = float(self.mass.sum()), float(self.mass @ self.lengths)
        self._constant = np.zeros(len(self.mass))
        if person_priors:
            self._constant -= (
                person_priors.mean**2 / person_priors.variance + np.log(person_priors.variance)
            ) / 2
        self._blocks = list(self._sparse_blocks() if self.sparse else self._dense_blocks())

    def each_block(
        self,
        job: Callable[[Posteriors], Result],
        logs: Floats,
        weighted: bool = False,
        exact: bool = True,
    ) -> Iterator[Result]:
        """What a job makes of each block's posteriors, given the events' log-probabilities,
        (events, nodes). `weighted` multiplies them by each person's mass. Unless `exact`, they are
        worked out in the sample's `precision`."""
        logs = self._by_column(logs).astype(np.float64 if exact else self.precision, copy=False)
        floor = np.log(np.finfo(logs.dtype).tiny) / 2  # subnormal numbers are slow

        def run(block: Block) -> Result:
            rows, events = block.rows, block.events.astype(logs.dtype, copy=False)
            # Node by node in memory, because a maximum along short rows is slow.
            table = np.asfortranarray(events @ logs) if self.sparse else (logs.T @ events.T).T
            peak = table.max(axis=1)
            table -= peak[:, None]
            np.exp(np.maximum(table, floor, out=table), out=table)
            total = (table @ np.ones(table.shape[1], table.dtype)).astype(np.float64)
            table *= ((self.mass[rows] if weighted else 1) / total).astype(table.dtype)[:, None]
            return job(Posteriors(rows, events, table, peak + np.log(total) + self._constant[rows]))

        return side_by_side(run, self._blocks, fewest=2 if self.sparse else 8)

    def expected_counts(self, logs: Floats, exact: bool = False) -> tuple[Floats, float]:
        """How often each event happened at each node, (events, nodes), and the log-likelihood."""

        def sums(own: Posteriors) -> tuple[Floats, float]:
            return own.events.T @ own.table, float(self.mass[own.rows] @ own.log_likelihoods)

        counts, total = np.zeros((self._blocks[0].events.shape[1], logs.shape[1])), 0.0
        for more, log_likelihood in self.each_block(sums, logs, True, exact):
            counts += more
            total += log_likelihood
        return self.every_event(counts), total

    def means(self, logs: Floats, values: Floats) -> Floats:
        """Each person's posterior mean of some values, (nodes, ...)."""
        return np.concatenate(list(self.each_block(lambda own: own.table @ values, logs)))

    def rounding(self, log_likelihood: float) -> tuple[float, float]:
        """Well above what rounding does to an E-step's log-likelihood, and to the squared distance
        to the maximum that its gradient implies. People share a table, so their errors add up."""
        error = 5 * float(np.finfo(self.precision).eps) * abs(log_likelihood)
        return max(error, 1e-14 * abs(log_likelihood)), self._answers * (error / self._people) ** 2

    def most_information(self, table: Floats) -> float:
        """The most that a person's answers hold, given each item's, (items, places)."""
        if self.sparse:
            return float((self._some_shown @ table).max())
        return float(np.sort(table, axis=0)[-self.lengths.max() :].sum(axis=0).max())

    @cached_property
    def _some_shown(self) -> Any:
        """Which items an even part of the people saw, with whoever saw most."""
        rows = even_part(len(self.lengths), _SPARSE_ROWS / len(self.lengths))
        return self.responses.answers[np.append(rows, self.lengths.argmax())] != 0

    def log_likelihood(self, logs: Floats) -> float:
        """In double precision."""
        return float(
            sum(self.each_block(lambda own: self.mass[own.rows] @ own.log_likelihoods, logs))
        )

    @cached_property
    def head_counts(self) -> Floats:
        """How many people of each group had each event, (events, groups)."""
        member = self.group[:, None] == np.arange(len(self.groups))
        heads = member * head_counts(self.responses)[:, None]
        sums: Any = sum(events.T @ heads[rows] for rows, events in self._blocks)
        return self.every_event(sums)

    def counts_by_group(self, logs: Floats) -> Floats:
        """The expected counts of each group, (groups, events, nodes)."""

        def sums(own: Posteriors) -> dict[int, Floats]:
            members = ((g, self.group[own.rows] == g) for g in np.unique(self.group[own.rows]))
            return {g: own.events[rows].T @ own.table[rows] for g, rows in members}

        counts = np.zeros((len(self.groups), *logs.shape))
        for by_group in self.each_block(sums, logs, weighted=True):
            for group, more in by_group.items():
                counts[group] += self.every_event(more)
        return counts

    def by_score(self, by_event: Floats) -> Floats:
        """The answers' part of a table by event, as (scores, items, ...) with 0 where an item has
        no such score."""
        table = np.zeros((self.max_score.max() + 1, self.items, *by_event.shape[1:]))
        table[self.score_of, self.item_of] = by_event[: self.answer_events]
        return table

    def by_item(self, by_event: Floats) -> Floats:
        """The answers' part of a table by event, summed over each item's scores."""
        if self.max_score.min() < self.max_score.max():
            return np.add.reduceat(by_event[: self.answer_events], self.first)
        shape = self.items, -1, *by_event.shape[1:]  # which is several times as quick
        return np.asarray(np.einsum("is...->i...", by_event[: self.answer_events].reshape(shape)))

    def by_group(self, by_event: Floats) -> Floats:
        """The part of a table by event that is for belonging to each group, (groups, ...)."""
        return by_event[self.answer_events :][: len(self.groups)]

    def who_saw(self, items: Ints) -> "Sample":
        """For E-steps alone: the part of a sparse sample that answered any of these items."""
        from scipy.sparse import vstack

        asked = np.zeros(self._blocks[0].events.shape[1], self.precision)
        asked[: self.answer_events] = np.isin(self.item_of, items)
        saw = np.concatenate([events @ asked > 0 for _, events in self._blocks])
        events = vstack([events[saw[rows]] for rows, events in self._blocks], "csr")
        part = copy(self)
        part._some_shown = self._some_shown
        part.mass, part._constant = self.mass[saw], self._constant[saw]
        part.lengths = self.lengths[saw]
        part._blocks = [Block(rows, events[rows]) for rows in slices(saw.sum(), _SPARSE_ROWS)]
        return part

    def every_event(self, sums: Floats) -> Floats:
        """Sums over the columns of a block, with complete data's scores of 0 put back."""
        if not self.complete:
            return sums
        whole = np.zeros((len(sums) + self.items, *sums.shape[1:]))
        whole[self._columns] = sums
        whole[self.first] = np.maximum(self.by_group(whole).sum(axis=0) - self.by_item(whole), 0)
        return whole

    @cached_property
    def _columns(self) -> Ints:
        """The events in a block of complete data."""
        return np.delete(np.arange(self.answer_events + len(self.groups)), self.first)

    def _by_column(self, logs: Floats) -> Floats:
        """For complete data, a table in which everyone starts with scores of 0."""
        if not self.complete:
            return logs
        lowest = logs[self.first]
        table, groups = logs[self._columns], len(self.groups)
        table[:-groups] -= np.repeat(lowest, self.max_score, axis=0)
        table[-groups:] += lowest.sum(axis=0)
        return table

    def _dense_blocks(self) -> Iterator[Block]:
        kept = self.score_of >= int(self.complete)
        items, scores = self.item_of[kept], self.score_of[kept, None]
        codes = np.where(scores > 0, scores, -1).astype(np.int8)
        for rows in slices(len(self.mass), max(256, _DENSE_CELLS // max(len(items), 1))):
            answers = np.ascontiguousarray(self.responses.dense(rows).T)[items] == codes
            yield Block(rows, np.vstack([answers, self._group_events(rows).T]).T)

    def _sparse_blocks(self) -> Iterator[Block]:
        from scipy.sparse import csr_array, hstack

        def block(rows: slice) -> Block:
            cells: Any = csr_array(self.responses.answers[rows], copy=True)
            cells.eliminate_zeros()
            events = self.first.astype(np.int32).take(cells.indices) + cells.data * (cells.data > 0)
            layout, shape = (
                (events, cells.indptr.astype(np.int32)),
                (cells.shape[0], self.answer_events),
            )
            answers = csr_array((np.ones(len(events), self.precision), *layout), shape)
            member = csr_array(self._group_events(rows).astype(self.precision))
            return Block(rows, hstack([answers, member], "csr"))

        return side_by_side(block, list(slices(len(self.mass), _SPARSE_ROWS)))

    def _group_events(self, rows: slice) -> Any:
        member = self.group[rows, None] == np.arange(len(self.groups))
        if self.person_priors is None:
            return member
        mean, variance = (values[rows, None] for values in self.person_priors)
        return np.hstack([member, member * mean / variance, member * (1 / variance - 1)])


def informative(responses: Responses) -> Bools:
    """The people who have at least one answer and a weight above 0."""
    return (answer_counts(responses) > 0) & (responses.mass > 0)


def answer_counts(responses: Responses) -> Ints:
    """How many items each person answered."""
    if isinstance(cells := responses.answers, np.ndarray) or not cells.data.all():
        return answered(cells).astype(np.intp)
    return np.diff(cells.tocsr().indptr).astype(np.intp)


def even_part(count: int, share: float) -> Ints:
    """About this share of so many rows, evenly spread. Taking every nth row could miss a booklet
    that is dealt out in turn; steps of the golden ratio keep time with no cycle."""
    return np.flatnonzero(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 < share)


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def head_counts(responses: Responses) -> Floats:
    """How many people each row stands for, (people,), whatever their sampling weights."""
    return np.ones(len(responses)) if responses.frequencies is None else responses.frequencies


def design_effect(responses: Responses) -> float:
    """Kish's factor, by which unequal sampling weights inflate a variance."""
    if (weights := responses.weights) is None:
        return 1.0
    mean = np.average(weights, weights=responses.frequencies)
    return float(np.average(weights, weights=responses.mass) / mean)


def _numbered_groups(responses: Responses, reference: str | None) -> tuple[tuple[str, ...], Ints]:
    """The groups, the `reference` and then from the largest down, and each person's place."""
    if responses.groups is None:
        return ("all",), np.zeros(len(responses), np.intp)
    names, group = np.unique(responses.groups.astype(str), return_inverse=True)
    if len(names) > MAX_GROUPS:
        raise InputError(f"there are {len(names):,} groups, and the most is {MAX_GROUPS}")
    order = np.lexsort((-np.bincount(group, head_counts(responses)), names != reference))
    return tuple(names[order].tolist()), np.argsort(order)[group]


def effective_mass(responses: Responses) -> Floats:
    """What each row counts for in a test of significance, (people,)."""
    return responses.mass / design_effect(responses)


def ratio(top: Any, bottom: Any) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 1e-12, bottom, np.nan))
