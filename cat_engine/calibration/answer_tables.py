"""Answers as small tables without gaps, so that diagnostics treat dense and sparse data alike."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.sample import answer_counts, slices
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
    """Everyone who answered anything, in no useful order."""
    lengths, items = answer_counts(responses), len(responses.items)
    for same in rows_by_value(lengths):
        length = lengths[same[0]]
        for part in slices(len(same) if length else 0, _TABLE_ANSWERS // (length + 1) + 1):
            codes: Any = responses.answers[same[part]]
            item: Any = np.arange(items)
            if not isinstance(codes, np.ndarray):
                cells = codes.tocsr()
                cells.eliminate_zeros()
                cells.sort_indices()
                item, codes = cells.indices, cells.data
            elif length < items:
                shown = codes != 0
                item, codes = np.broadcast_to(item, shown.shape)[shown], codes[shown]
            columns = (v.reshape(-1, length).T for v in (item, np.maximum(codes, 0)))
            yield AnswerTable(same[part], *(np.ascontiguousarray(v, np.intp) for v in columns))


def rows_by_value(values: Ints) -> list[Ints]:
    """The rows that have each value, from the lowest value up."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(values[order])) + 1) if len(order) else []


def add_at(sums: Floats, places: Ints, values: Any) -> None:
    """Add values to these places of a flat array. The two broadcast together."""
    np.add.at(sums, *(array.ravel() for array in np.broadcast_arrays(places, values)))


def counts_by_stratum(
    responses: Responses, mass: Floats, strata: Ints, shape: tuple[int, ...]
) -> Floats:
    """The mass of the people who got each score, in the `shape` (scores, items, strata)."""
    counts = np.zeros(shape)
    for people, item, score in answer_tables(responses):
        places = (score * shape[1] + item) * shape[2] + strata[people]
        add_at(counts.ravel(), places, mass[people])
    return counts
