"""Answers as small tables without gaps, so that diagnostics treat dense and sparse data alike."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.sample import answer_counts, slices
from cat_engine.threads import Result, side_by_side
from cat_engine.types import Floats, Ints

_TABLE_ANSWERS = 30_000  # so that the arrays worked out from a table stay in a core's cache


class AnswerTable(NamedTuple):
    """Some people who gave the same number of answers: a column each, in the order of the items."""

    people: Ints
    """Their rows in the responses."""
    item: Ints
    """(answers, people), or one column for all if they answered every item."""
    score: Ints
    """(answers, people)."""

    def given(self, by_score: Floats) -> Floats:
        """From (scores, answers, people), the values of the scores that were given. A score that
        the table lacks gets any value."""
        size = self.score.size
        places = self.score * size + np.arange(size).reshape(self.score.shape)
        return by_score.take(places, mode="clip")


def answer_tables(responses: Responses) -> Iterator[AnswerTable]:
    """Of everyone who answered anything, in no useful order."""
    return (_table(responses, *part) for part in _parts(responses))


def each_table(job: Callable[[AnswerTable], Result], responses: Responses) -> Iterator[Result]:
    """What a job makes of each of the `answer_tables`, on several cores."""
    return side_by_side(lambda part: job(_table(responses, *part)), _parts(responses))


def _parts(responses: Responses) -> list[tuple[Ints, int]]:
    """Each table's people, and how many answers each of them gave."""
    lengths = answer_counts(responses)
    return [
        (same[part], length)
        for same in rows_by_value(lengths)
        if (length := lengths[same[0]])
        for part in slices(len(same), _TABLE_ANSWERS // length + 1)
    ]


def _table(responses: Responses, people: Ints, length: int) -> AnswerTable:
    codes: Any = responses.answers[people]
    item: Any = np.arange(codes.shape[1])
    if not isinstance(codes, np.ndarray):
        cells = codes.tocsr()
        cells.eliminate_zeros()
        cells.sort_indices()
        item, codes = cells.indices, cells.data
    elif length < len(item):
        shown = codes != 0
        item, codes = np.broadcast_to(item, shown.shape)[shown], codes[shown]
    columns = (values.reshape(-1, length).T for values in (item, codes * (codes > 0)))
    return AnswerTable(people, *(np.ascontiguousarray(values, np.intp) for values in columns))


def rows_by_value(values: Ints) -> list[Ints]:
    """The rows that have each value, from the lowest value up."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(order) else []


def sums_at(places: Ints, terms: Any, size: int) -> Floats:
    """Each term's sum at each place, (terms, size). All broadcast to the shape of a table."""
    flat, *values = (array.ravel() for array in np.broadcast_arrays(places, *terms))
    return np.array([np.bincount(flat, own, size) for own in values])


def counts_by_stratum(
    responses: Responses, mass: Floats, strata: Ints, shape: tuple[int, ...]
) -> Floats:
    """The mass of the people who got each score, in the `shape` (scores, items, strata)."""
    counts = np.zeros(shape)
    for people, item, score in answer_tables(responses):
        places = (score * shape[1] + item) * shape[2] + strata[people]
        np.add.at(counts.ravel(), places.ravel(), np.tile(mass[people], len(score)))
    return counts
