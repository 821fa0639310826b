"""Answers laid out for computing, with time and memory that follow the number of answers.

For the E-step, everything known of a person is a set of *events*: a right answer to item j (event
j), a wrong one (event J + j), and belonging to group g (event 2J + g). Take a table of each event's
log-probability at each node: its sum over a person's events is their log-posterior. So the E-step
is two matrix products for each block of people.

With `PersonPriors`, a person's log-prior is their group's plus multiples of z and z². These two
terms count as two more events of each group, with weights other than 0 and 1.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.errors import InputError
from cat_engine.types import Bools, Floats, Ints

MAX_GROUPS = 200
_SPARSE_BELOW = 0.1  # the share of cells answered at which sparse products overtake dense ones
_DENSE_CELLS = 40_000  # of a block that stays in a core's cache
_SPARSE_ROWS = 2048
_BLOCK_ANSWERS = 50_000


class PersonPriors(NamedTuple):
    """Each person's prior on θ, given their other sections, in their group's standard units."""

    mean: Floats
    variance: Floats


class Block(NamedTuple):
    rows: slice
    events: Any
    """(people, events) of 0 and 1, dense or sparse. Complete data leave out the wrong answers."""


class Sample:
    """Responses as blocks of events: dense or sparse, whichever multiplies faster."""

    def __init__(self, responses: Responses, person_priors: PersonPriors | None = None) -> None:
        self.person_priors = person_priors
        self.responses, self.mass = responses, responses.mass
        self.groups, self.group = _numbered_groups(responses)
        self.items = len(responses.items)
        signs: Any = responses.answers
        self.lengths: Ints = (signs != 0).sum(axis=1)
        """How many items each person answered."""
        share = self.lengths.mean() / max(self.items, 1)
        self.complete, self.sparse = (
            bool(share == 1 and not person_priors),
            bool(share < _SPARSE_BELOW),
        )
        self._constant = np.zeros(len(self.mass))
        if person_priors:
            self._constant -= (
                person_priors.mean**2 / person_priors.variance + np.log(person_priors.variance)
            ) / 2
        self._blocks = list(self._sparse_blocks() if self.sparse else self._dense_blocks())

    def posteriors(self, logs: Floats) -> Iterator[tuple[Block, Floats, Floats]]:
        """Each block with its people's posteriors, (people, nodes), and log-likelihoods, given
        the events' log-probabilities, (events, nodes)."""
        if self.complete:
            right, wrong, groups = np.split(logs, [self.items, 2 * self.items])
            logs = np.vstack([right - wrong, groups + wrong.sum(axis=0)])
        for rows, stored in self._blocks:
            events = stored.astype(np.float64, copy=False)
            # Each product leaves the posteriors in the order that suits the next one.
            table = events @ logs if self.sparse else (logs.T @ events.T).T
            peak = table.max(axis=1, keepdims=True)
            table -= peak
            np.exp(np.maximum(table, -300.0, out=table), out=table)  # subnormals are slow
            total = table.sum(axis=1, keepdims=True)
            table *= 1 / total
            yield Block(rows, events), table, (peak + np.log(total))[:, 0] + self._constant[rows]

    def expected_counts(self, logs: Floats) -> tuple[Floats, float]:
        """How often each event happened at each node, (events, nodes), and the log-likelihood."""
        counts: Any = 0.0
        total = 0.0
        for (rows, events), posterior, log_likelihood in self.posteriors(logs):
            posterior *= self.mass[rows, None]
            counts += events.T @ posterior
            total += float(self.mass[rows] @ log_likelihood)
        return self.every_event(counts), total

    def counts_by_group(self, logs: Floats) -> Floats:
        """The expected counts of each group, (groups, events, nodes)."""
        counts = np.zeros((len(self.groups), *logs.shape))
        for (rows, events), posterior, _ in self.posteriors(logs):
            posterior *= self.mass[rows, None]
            for group in np.unique(self.group[rows]):
                members = self.group[rows] == group
                counts[group] += self.every_event(events[members].T @ posterior[members])
        return counts

    @property
    def answer_events(self) -> int:
        return 2 * self.items

    def by_score(self, by_event: Floats) -> Floats:
        """The answers' part of a table by event, as (scores, items, ...)."""
        return by_event[: self.answer_events].reshape(2, self.items, *by_event.shape[1:])[::-1]

    def by_group(self, by_event: Floats) -> Floats:
        """The part of a table by event that is for belonging to each group, (groups, ...)."""
        return by_event[self.answer_events :][: len(self.groups)]

    def who_saw(self, items: Ints) -> "Sample":
        """For E-steps alone: the part of a sparse sample that answered any of these items."""
        from scipy.sparse import vstack

        asked = np.zeros(self._blocks[0].events.shape[1])
        asked[items] = asked[items + self.items] = 1
        saw = np.concatenate([events @ asked > 0 for _, events in self._blocks])
        events = vstack([events[saw[rows]] for rows, events in self._blocks], "csr")
        part = copy(self)
        part.mass, part._constant = self.mass[saw], self._constant[saw]
        part._blocks = [Block(rows, events[rows]) for rows in slices(saw.sum(), _SPARSE_ROWS)]
        return part

    def totals(self, values: Floats) -> Floats:
        """Columns of `values`, (people, k), summed over the people of each event: (events, k)."""
        sums: Any = sum(events.T @ values[rows] for rows, events in self._blocks)
        return self.every_event(sums)

    def every_event(self, sums: Floats) -> Floats:
        """Sums over the columns of a block, with the wrong answers of complete data put back."""
        if not self.complete:
            return sums
        right, groups = np.split(sums, [self.items])
        return np.vstack([right, np.maximum(groups.sum(axis=0) - right, 0), groups])

    def _dense_blocks(self) -> Iterator[Block]:
        for rows in slices(len(self.mass), max(256, _DENSE_CELLS // max(self.items, 1))):
            signs = self.responses.dense(rows)
            answers = [signs > 0] if self.complete else [signs > 0, signs < 0]
            yield Block(rows, np.hstack([*answers, self._group_events(rows)]))

    def _sparse_blocks(self) -> Iterator[Block]:
        from scipy.sparse import csr_array, hstack

        for rows in slices(len(self.mass), _SPARSE_ROWS):
            signs: Any = csr_array(self.responses.answers[rows])
            member = csr_array(self._group_events(rows))
            yield Block(rows, hstack([signs > 0, signs < 0, member], "csr", np.float64))

    def _group_events(self, rows: slice) -> Any:
        member = self.group[rows, None] == np.arange(len(self.groups))
        if self.person_priors is None:
            return member
        mean, variance = (values[rows, None] for values in self.person_priors)
        return np.hstack([member, member * mean / variance, member * (1 / variance - 1)])


def informative(responses: Responses) -> Bools:
    """The people who have at least one answer and a weight above 0."""
    signs: Any = responses.answers
    return np.asarray(((signs != 0).sum(axis=1) > 0) & (responses.mass > 0))


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def head_counts(responses: Responses) -> Floats:
    """How many people each row stands for, (people,), whatever their sampling weights."""
    return np.ones(len(responses)) if responses.frequencies is None else responses.frequencies


def design_effect(responses: Responses) -> float:
    """Kish's factor, by which unequal sampling weights inflate a variance."""
    if responses.weights is None:
        return 1.0
    mass = responses.mass
    return float(mass @ responses.weights / (mass.sum() * _mean_weight(responses)))


def _mean_weight(responses: Responses) -> float:
    return float(np.average(np.asarray(responses.weights), weights=responses.frequencies))


def _numbered_groups(responses: Responses) -> tuple[tuple[str, ...], Ints]:
    """The groups from the largest down, and each person's place among them."""
    if responses.groups is None:
        return ("all",), np.zeros(len(responses), np.intp)
    names, group = np.unique(responses.groups.astype(str), return_inverse=True)
    if len(names) > MAX_GROUPS:
        raise InputError(f"there are {len(names):,} groups, and the most is {MAX_GROUPS}")
    order = np.argsort(-np.bincount(group, head_counts(responses)), kind="stable")
    return tuple(names[order].tolist()), np.argsort(order)[group]


class AnswerList(NamedTuple):
    """Some people's answers as a list, so that diagnostics treat dense and sparse data alike.
    The arrays have a value per answer."""

    rows: slice
    person: Ints
    """Counted from the first of `rows`."""
    item: Ints
    score: Ints

    @property
    def right(self) -> Bools:
        return self.score > 0

    def by_person(self, values: Any) -> Floats:
        """Each person's sum of a value per answer."""
        return np.asarray(np.bincount(self.person, values, self.rows.stop - self.rows.start), float)

    def of(self, per_person: Floats) -> Floats:
        """The value of whoever gave each answer."""
        return per_person[self.rows][self.person]


def answer_blocks(responses: Responses) -> Iterator[AnswerList]:
    size = max(1, _BLOCK_ANSWERS * len(responses) // max(responses.answers.size, 1))
    for rows in slices(len(responses), size):
        signs: Any = responses.answers[rows]
        if isinstance(signs, np.ndarray):
            person, item = signs.nonzero()
            yield AnswerList(rows, person, item, signs[signs != 0].clip(0))
        else:
            cells = signs.tocoo()
            shown = cells.data != 0
            yield AnswerList(rows, cells.row[shown], cells.col[shown], cells.data[shown].clip(0))


def effective_mass(responses: Responses) -> Floats:
    """What each row counts for in a test of significance, (people,)."""
    return responses.mass / design_effect(responses)


def ratio(top: Any, bottom: Any) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 1e-12, bottom, np.nan))
