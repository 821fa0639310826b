"""Scores on parts of a section, such as its strands, from the answers to their items.

A subscore is Warm's estimate from the part's own items. With so few, EAP would draw every one of an
able person's subscores below their total.

Whether a part differs from the total is Rao's score test. With U the log-likelihood's slope and
I the information, both at the section's θ, z = (Uₚ - U Iₚ / I) / √(Iₚ (1 - Iₚ / I)) for the part p.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.bank import Bank
from cat_engine.blueprint import canonical_values
from cat_engine.errors import InputError, unknown
from cat_engine.irt import Scorer
from cat_engine.irt.estimators import answered, highest_total, total_score
from cat_engine.types import Floats, Ints

MAX_PARTS = 100
FALSE_ALARMS = 0.10
"""Of people who are equally able throughout a section, at most this share get any verdict."""
VERSUS_TOTAL = ("too rough to tell", "above", "below")
"""What `versus_total` says for 0, +1 and -1."""

FIELDS = np.dtype(
    [
        ("theta", "f8"),
        ("se", "f8"),
        ("low", "f8"),
        ("high", "f8"),
        ("items", "i4"),
        ("right", "i4"),
        ("out_of", "i4"),
        ("versus_total", "i1"),
    ]
)
_BLOCK_CELLS = 2**17


class Part(NamedTuple):
    name: str
    places: Ints
    """Its items, as places among the section's."""


class Subscorer:
    """The parts of one section, whose scored items are at these positions in the bank."""

    def __init__(self, bank: Bank, positions: Ints, columns: Sequence[str]) -> None:
        self.positions, self.items = positions, bank.parameters[positions]
        self.parts = [
            Part(f"{column} {value}" if len(columns) > 1 else value, places)
            for column in columns
            for value, places in _groups(bank, positions, column).items()
        ]
        if len(self.parts) > MAX_PARTS:
            raise InputError(f"a section can have {MAX_PARTS} subscores, not {len(self.parts):,}")
        self._scorers = [Scorer(self.items[part.places]) for part in self.parts]

    def scores(self, answers: NDArray[np.int8], theta: Floats) -> NDArray[np.void]:
        """(people, parts) of `FIELDS`, from answers to the section's items and its estimates."""
        table = np.zeros((len(answers), len(self.parts)), FIELDS)
        for column, part, scorer in zip(table.T, self.parts, self._scorers, strict=True):
            own = answers[:, part.places]
            found = scorer.wle_and_interval(own)
            column["theta"], column["se"], column["low"], column["high"] = found
            column["items"], column["right"] = answered(own), total_score(own)
            column["out_of"] = highest_total(own, scorer.items.max_score)
        size = max(1, _BLOCK_CELLS // len(self.items))
        for start in range(0, len(answers), size) if self.parts else ():
            rows = slice(start, start + size)
            table["versus_total"][rows] = self._versus_total(answers[rows], theta[rows])
        return table

    def _versus_total(self, answers: NDArray[np.int8], theta: Floats) -> Ints:
        people, places = answers.nonzero()
        items, at = self.items[places], np.nan_to_num(theta)[people]
        slopes, information = np.zeros((2, *answers.shape))
        scores = answers[people, places].clip(min=0)
        slopes[people, places] = items.log_likelihood_slopes(at)[scores, np.arange(len(at))]
        information[people, places] = items.information(at)
        u, i = (
            np.column_stack([terms[:, part.places].sum(axis=1) for part in self.parts])
            for terms in (slopes, information)
        )
        share = i / np.maximum(information.sum(axis=1, keepdims=True), 1e-12)
        excess = u - share * slopes.sum(axis=1, keepdims=True)
        limit = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2 / len(self.parts))  # Bonferroni's.
        clear = abs(excess) > limit * np.sqrt(abs(i * (1 - share))) + 1e-9
        return np.asarray(np.sign(excess) * clear, np.int8)


def _groups(bank: Bank, positions: Ints, column: str) -> dict[str, Ints]:
    """The places of the items with each value in a column. A blank is in no part."""
    if not any(values := canonical_values(bank, column)):
        known = {name for i in bank for name in ("content" * bool(i.content), *i.attributes)}
        raise unknown("column of the bank for scale.subscores called", column, sorted(known - {""}))
    own = np.array([values[position] for position in positions])
    return {value: np.flatnonzero(own == value) for value in sorted(set(own.tolist()) - {""})}
