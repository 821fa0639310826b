"""Items as rows of coordinates, in which calibration searches, and their curves.

A row is (slope, intercept, guessing, gaps…). A right-or-wrong item's logit is slope × θ +
intercept, and guessing is the logit of c / d. The upper asymptote d is never estimated.

An item with m steps has such a logit for each, with the intercepts -a b_k. Its row holds their
mean, and the m - 1 gaps from each down to the next: as they are for partial credit, where they may
be negative, and as logarithms for a graded item, where they may not. A change of θ's scale
therefore moves only the first two coordinates of any item.

Any numbers make a curve, even a flat or a falling one, so a search needs no bounds and a bad item
can show itself. Rows are as wide as the item with most steps needs.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.models.mixed import Arrays
from cat_engine.irt.models.ordinal import STEP_COLUMNS, Graded
from cat_engine.types import Bools, Floats, Ints

SLOPE, INTERCEPT, GUESSING = range(3)
TRAITS, GAPS = slice(3), slice(3, None)
NO_GUESSING = -40.0
"""The guessing coordinate of c = 0."""
_LOGIT_LIMIT = 100.0
_LOG_GAP_LIMITS = -25.0, 6.0
_PART_ITEMS = 256  # whose tables stay in a core's cache


class _Part(NamedTuple):
    """Some items that have one model and one number of steps."""

    model: str
    steps: int
    items: Ints
    events: Ints | slice


@dataclass(frozen=True, eq=False)
class ItemTypes:
    """What calibration takes as given about some items. Arrays have a value for each."""

    models: NDArray[Any]
    """"gpcm", "grm", or "" for the logistic model."""
    max_score: Ints
    d: Floats

    @classmethod
    def of(cls, items: ItemModel) -> "ItemTypes":
        d = items.columns().get("d", np.ones(len(items)))
        return cls(items.models, items.max_score, np.where(np.isnan(d), 1.0, d))

    def __getitem__(self, index: Bools | Ints) -> "ItemTypes":
        return ItemTypes(self.models[index], self.max_score[index], self.d[index])

    @cached_property
    def ordinal(self) -> Bools:
        return np.asarray(self.models != "")

    @property
    def width(self) -> int:
        """Of the narrowest rows that hold these items."""
        return 2 + int(self.max_score.max(initial=1))

    @property
    def used(self) -> Bools:
        """The coordinates that each item has, (items, width)."""
        used = np.arange(self.width) < 2 + self.max_score[:, None]
        used[:, GUESSING] = ~self.ordinal
        return used

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters that calibration writes to a bank."""
        return ("a", "b", "c", *STEP_COLUMNS[: self.max_score[self.ordinal].max(initial=0)])

    def blank(self) -> ItemModel:
        """These items without parameters."""
        return self.parameters(np.full((len(self.d), self.width), np.nan))

    def parameters(self, rows: Floats) -> ItemModel:
        """The items that these rows stand for. A flat curve has no finite difficulty."""
        a, guessing = rows[:, SLOPE], rows[:, GUESSING]
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = -np.delete(self.by_step(rows)[0], [SLOPE, GUESSING], axis=1) / a[:, None]
        c = np.where(guessing <= NO_GUESSING, 0, self.d * logistic(guessing))
        return Arrays(self.models, a, steps, c, self.d, self.max_score).items()

    def rows(self, slope: Floats, intercepts: Floats, guessing: Floats) -> Floats:
        """From each step's intercept, (items, steps), with any value for a step that is lacking."""
        rows = np.zeros((len(slope), self.width))
        rows[:, SLOPE], rows[:, GUESSING] = slope, np.where(self.ordinal, NO_GUESSING, guessing)
        for model, steps, items, _ in self._parts:
            own = intercepts[items, :steps]
            gaps = own[:, :-1] - own[:, 1:]
            rows[items, INTERCEPT] = own.mean(axis=1)
            rows[items, 3 : 2 + steps] = np.log(gaps) if model == Graded.name else gaps
        return rows

    def by_step(self, rows: Floats) -> tuple[Floats, Floats]:
        """The rows with each step's own intercept in place of their mean and gaps, and how those
        change with the rows, (items, width, width). A bank keeps covariances of these."""
        values, change = rows.copy(), np.tile(np.eye(rows.shape[1]), (len(rows), 1, 1))
        for model, steps, items, _ in self._parts:
            if steps > 1:
                places = np.r_[INTERCEPT, 3 : 2 + steps]
                intercepts, by_gap = _intercepts(model, rows[items, : 2 + steps])
                values[np.ix_(items, places)] = intercepts
                change[np.ix_(items, places, places)] = np.insert(by_gap, 0, 1, axis=2)
        return values, change

    def tables(self, tries: Floats, nodes: Floats, more: int = 0) -> tuple[Floats, Floats]:
        """For each score of each item in turn, its log-probability, (scores, nodes), and the slopes
        of that along the coordinates, (scores, width, nodes). Both end in `more` lines of zeros.

        `tries`, (tries, items, width), are one or more arrays of rows, which are averaged over.
        """
        size = int(self.max_score.sum()) + len(self.d) + more
        logs, slopes = np.zeros((size, len(nodes))), np.zeros((size, tries.shape[2], len(nodes)))
        for model, steps, items, events in self._parts:
            rows = tries[:, items, : 2 + steps]
            if model:
                own_logs, own_slopes = _ordinal_tables(model, rows, nodes)
            else:
                own_logs, own_slopes = _logistic_tables(rows, self.d[items], nodes)
            logs[events] = _averaged(own_logs)
            slopes[events, : 2 + steps] = _averaged(own_slopes)
        return logs, slopes

    def information(self, rows: Floats, nodes: Floats) -> Floats:
        """Fisher information about θ, (items, nodes), whatever the slope's sign."""
        logs, slopes = self.tables(rows[None], nodes)
        by_intercept = np.add.reduceat(np.exp(logs) * slopes[:, INTERCEPT] ** 2, self._first)
        return np.asarray(rows[:, :1] ** 2 * by_intercept)

    @cached_property
    def _first(self) -> Ints:
        return np.cumsum(self.max_score + 1) - (self.max_score + 1)

    @cached_property
    def _parts(self) -> list[_Part]:
        parts = []
        for model, steps in set(zip(self.models.tolist(), self.max_score.tolist(), strict=True)):
            alike = np.flatnonzero((self.models == model) & (self.max_score == steps))
            for items in np.array_split(alike, len(alike) // _PART_ITEMS + 1):
                events = (self._first[items, None] + np.arange(steps + 1)).ravel()
                together = events[-1] - events[0] < len(events)  # A slice is quicker to fill.
                places = slice(events[0], events[-1] + 1) if together else events
                parts.append(_Part(model, steps, items, places))
        return parts


def logistic(logit: Floats) -> Floats:
    return np.asarray(1 / (1 + _odds_against(logit)))


def _odds_against(logit: Floats) -> Floats:
    return np.exp(np.minimum(np.maximum(-logit, -_LOGIT_LIMIT), _LOGIT_LIMIT))


def _averaged(table: Floats) -> Floats:
    """From (tries, items, scores, ...) to (items × scores, ...)."""
    mean: Floats = table.mean(axis=0) if len(table) > 1 else table[0]
    return mean.reshape(-1, *table.shape[3:])


def _logistic_tables(rows: Floats, d: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """Log-probabilities, (tries, items, 2, nodes), and slopes, (tries, items, 2, 3, nodes)."""
    slope, intercept, guessing = rows.transpose(2, 0, 1)[..., None]
    against, top = _odds_against(slope * nodes + intercept), d[:, None]
    solved, share = 1 / (1 + against), logistic(guessing)
    span = top * logistic(-guessing)
    missed = span * against * solved
    wrong, right = 1 - top + missed, top * share + span * solved
    logs = np.empty((*rows.shape[:2], 2, len(nodes)))
    slopes = np.empty((*rows.shape[:2], 2, 3, len(nodes)))
    for score, (p, rise) in enumerate(((wrong, -missed / wrong), (right, missed / right))):
        np.log(p, out=logs[:, :, score])
        by_logit = np.multiply(rise, solved, out=slopes[:, :, score, INTERCEPT])
        np.multiply(by_logit, nodes, out=slopes[:, :, score, SLOPE])
        np.multiply(rise, share, out=slopes[:, :, score, GUESSING])
    return logs, slopes


def _ordinal_tables(model: str, rows: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """As `_logistic_tables`, for items that have the same number of steps."""
    intercepts, by_gap = _intercepts(model, rows)
    logits = rows[..., :1, None] * nodes + intercepts[..., None]
    # How each step's logit changes with the intercept, with guessing and with each gap.
    change = np.zeros((*intercepts.shape, rows.shape[-1]))
    change[..., :GUESSING], change[..., GAPS] = 1, by_gap
    logs, slopes = (_graded if model == Graded.name else _partial_credit)(logits, change)
    slopes[..., SLOPE, :] *= nodes
    return logs, slopes


def _partial_credit(logits: Floats, change: Floats) -> tuple[Floats, Floats]:
    """Log P(k) is the sum of the first k logits, less a term common to the scores. Its slope is
    therefore that sum's, less the mean over the scores."""
    sums = np.tri(logits.shape[-2] + 1, logits.shape[-2], -1)
    logs, by_score = sums @ logits, sums @ change
    logs -= logs.max(axis=-2, keepdims=True)
    weights = np.exp(np.maximum(logs, -_LOGIT_LIMIT))
    total = weights.sum(axis=-2, keepdims=True)
    mean = by_score.mT @ (weights / total)
    return logs - np.log(total), by_score[..., None] - mean[..., None, :, :]


def _graded(logits: Floats, change: Floats) -> tuple[Floats, Floats]:
    """With F the logistic function of each logit, P(k) = F_k (1 - F_{k+1}) (1 - exp(-gap_k))."""
    against = _odds_against(logits)
    reached = 1 / (1 + against)
    missed, gaps = against * reached, np.maximum(-np.diff(logits[..., :1], axis=-2), 1e-12)
    probabilities = np.ones((*logits.shape[:-2], logits.shape[-2] + 1, logits.shape[-1]))
    probabilities[..., 1:, :] = reached
    probabilities[..., :-1, :] *= missed
    probabilities[..., 1:-1, :] *= -np.expm1(-gaps)
    # Each score's slope is a sum of three curves, weighted by how their arguments change.
    curves = np.zeros((*probabilities.shape[:-1], 3, logits.shape[-1]))
    curves[..., 1:, 0, :], curves[..., :-1, 1, :] = missed, reached
    curves[..., 1:-1, 2, :] = np.exp(-gaps) / -np.expm1(-gaps)
    weights = np.zeros((*probabilities.shape[:-1], change.shape[-1], 3))
    weights[..., 1:, :, 0], weights[..., :-1, :, 1] = change, -change
    weights[..., 1:-1, :, 2] = -np.diff(change, axis=-2)
    return np.log(probabilities), weights @ curves


def _intercepts(model: str, rows: Floats) -> tuple[Floats, Floats]:
    """Of each step, (..., steps), and how they change with the gaps, (..., steps, steps - 1)."""
    gaps, offsets = rows[..., GAPS], _offsets(rows.shape[-1] - 2)
    if model == Graded.name:
        gaps = np.exp(gaps.clip(*_LOG_GAP_LIMITS))
        by_gap = offsets * gaps[..., None, :]
    else:
        by_gap = np.broadcast_to(offsets, (*gaps.shape[:-1], *offsets.shape))
    return rows[..., INTERCEPT, None] + gaps @ offsets.T, by_gap


@cache
def _offsets(steps: int) -> Floats:
    """The matrix that takes the gaps to each intercept's distance from their mean."""
    below = np.tri(steps, steps - 1, -1)
    return np.asarray(below.mean(axis=0) - below)
