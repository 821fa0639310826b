"""Which scores each item can have, where some of them were given to nobody.

Scores are never joined or renumbered. One that nobody got keeps its place, with a prior to hold its
step finite, so that someone who gets it later is scored as the model says.
"""

from typing import Any

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.sample import head_counts
from cat_engine.errors import InputError, listing
from cat_engine.irt.models.ordinal import MAX_STEPS
from cat_engine.types import Bools, Floats, Ints

# A score is rare if at most this many people, and this share of them, got it.
_RARE_COUNT, _RARE_SHARE = 20, 1 / 3
_LEAST_AT_TOP = 0.25  # the share of a rating scale's items on which someone chose its top


def highest_seen(responses: Responses) -> Ints:
    """Each item's highest score among the answers, or 0 if it has none."""
    cells: Any = responses.answers
    if isinstance(cells, np.ndarray):
        return np.asarray(cells.max(axis=0, initial=0), np.intp)
    cells, highest = cells.tocsr(), np.zeros(cells.shape[1], cells.dtype)
    np.maximum.at(highest, cells.indices, cells.data)
    return highest.astype(np.intp)


def highest_scores(responses: Responses, stated: Ints | int) -> Ints:
    """Each item's highest score: as `stated`, or where that is 0, as the answers show."""
    seen = highest_seen(responses)
    limit = np.where(stated, stated, MAX_STEPS)
    if len(over := np.flatnonzero(seen > limit)):
        scores = (f"{responses.items[j]} has {seen[j]} (at most {limit[j]})" for j in over)
        raise InputError(f"some scores are too high: {listing(scores)}")
    unstated = np.broadcast_to(stated, seen.shape) == 0
    highest = np.where(unstated, seen.clip(1), stated)
    return np.where(unstated & _cut_short(responses, seen), seen.max(), highest)


def unused_scores(counts: Floats, max_score: Ints) -> Bools:
    """The scores that nobody got, of the answered items with steps, (scores, items)."""
    possible = np.arange(len(counts))[:, None] <= max_score
    return np.asarray(possible & (counts == 0) & (max_score > 1) & counts.any(axis=0))


def _cut_short(responses: Responses, seen: Ints) -> Bools:
    """The items of a rating scale whose answers die out before its top. On an item that truly has
    fewer scores, such as a yes-or-no question, the highest is not rare."""
    short: Bools = seen < seen.max()
    if np.median(seen) < 2 or np.mean(~short) < _LEAST_AT_TOP:
        return np.zeros_like(short)
    cells: Any = responses.answers
    heads, at_highest = head_counts(responses), np.zeros(len(seen))
    for score in np.unique(seen[short & (seen > 0)]):
        at_highest[seen == score] = heads @ (cells[:, np.flatnonzero(seen == score)] == score)
    shown = heads @ (cells != 0) if short.any() else 0
    return np.asarray(short & (at_highest <= np.minimum(_RARE_COUNT, _RARE_SHARE * shown)))
