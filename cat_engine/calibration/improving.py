"""Fitting a bank to all its sessions' answers, again and again, without counting one twice.

An improved item keeps what was known of it before any session, and every fit starts from that.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from cat_engine.bank import TRYOUT, Bank, Item, Responses
from cat_engine.bank.ratings import provisional_bank
from cat_engine.calibration.estimates import Status
from cat_engine.calibration.records import CALIBRATED, PREDICTED
from cat_engine.calibration.sections import Settings, calibrate_bank
from cat_engine.errors import InputError, listing
from cat_engine.irt.models.coordinates import ERRORS
from cat_engine.types import Progress

ENOUGH_ANSWERS = 100
"""With fewer, an item is not called calibrated."""
FEWEST_SESSIONS = 10
"""With fewer, nothing is fitted: they cannot say where their population lies."""
HISTORY = "before_sessions"
"""The attribute that holds, as JSON, what an item `was`, and the parameters that it `became`."""

_FIELDS = ("source", *"abcd", "model", "steps", "reference_group", "uncertainty")
_ATTRIBUTES = frozenset({"n", *ERRORS})
"""With `_FIELDS`, all that a fit changes of an item."""
_SUSPECT_SLOPE = 0.4


def improved(
    bank: Bank, responses: Responses | None, progress: Progress | None = None
) -> tuple[Bank, tuple[str, ...]]:
    """The new bank, and the ids of the items whose keys or scores look wrong.

    Items that state no uncertainty are held fixed, unless they are predicted or tryout items.
    """
    kept = [item for item in bank if not _is_withdrawn(item)]
    before = Bank(map(_before_sessions, kept), bank.name)
    start = provisional_bank(before)
    if not any(item.uncertainty or item.source in (PREDICTED, TRYOUT) for item in start):
        raise InputError(
            f"the bank {bank.name!r} has nothing to learn: it takes all its parameters as known. "
            "To estimate them again, export the sessions' responses and calibrate"
        )
    if responses is not None:
        responses = responses.columns([item for item in responses.items if item in start])
    (counts, right), fitted, falling = _counts(responses), start, set[str]()
    _check_none_is_lost(kept, before, counts)
    if responses is not None and responses.sample_size >= FEWEST_SESSIONS:
        settings = Settings(min_answers=1, keep_drifted=True, progress=progress)
        fitted, sections = calibrate_bank(responses, start, settings)
        falling.update(*(s.not_estimated.get(Status.NOT_RISING, ()) for s in sections.values()))
    new = {
        was.id: _with_history(was, _judged(old, item, counts.get(was.id, 0)))
        for was, old, item in zip(before, start, fitted, strict=True)
    }
    suspects = (
        item
        for item in counts
        if _is_suspect(start[item], new[item], counts[item], right[item])
        or (item in falling and start[item].is_rating)
    )
    return Bank((new.get(item.id, item) for item in bank), bank.name), tuple(suspects)


def _counts(responses: Responses | None) -> tuple[dict[str, int], dict[str, int]]:
    """By id, how often each item that has answers was answered, and how often rightly."""
    if responses is None:
        return {}, {}
    masks: Any = responses.answers != 0, responses.answers > 0
    shown, right = (np.asarray(mask.sum(axis=0)).ravel().tolist() for mask in masks)
    counts = {item: n for item, n in zip(responses.items, shown, strict=True) if n}
    return counts, dict(zip(responses.items, right, strict=True))


def _judged(old: Item, new: Item, answers: int) -> Item:
    """Until it has enough answers an item keeps its kind of source, and a tryout stays unscored."""
    if new.source != CALIBRATED or old.source == CALIBRATED or answers >= ENOUGH_ANSWERS:
        return new
    return replace(new, source=old.source) if old.scored else old


def _is_suspect(old: Item, new: Item, answers: int, right: int) -> bool:
    """Its curve has gone flat, or it is answered two standard errors worse than by guessing: a 3PL
    can pass off a miskeyed item as a very hard one."""
    if not old.scored:
        return False
    chance = 1 / len(old.options) if old.options and not (old.scores or old.kind) else 0
    if right < answers * chance - 2 * (answers * chance * (1 - chance)) ** 0.5:
        return True
    flat = _SUSPECT_SLOPE / old.max_score**0.5  # The more points an item has, the less each tells.
    return bool(old.a > flat and (not new.scored or new.a < flat))


def _with_history(before: Item, item: Item) -> Item:
    if item == before:
        return item
    fitted = {name: getattr(before, name) for name in _FIELDS}
    attributes = {k: v for k, v in before.attributes.items() if k in _ATTRIBUTES}
    was = Item(before.id, **fitted, attributes=attributes).record()
    del was["id"], was["section"]
    history = json.dumps({"was": was, "became": [item.source, item.a, item.b, *item.steps]})
    return replace(item, attributes={**item.attributes, HISTORY: history})


def _history(item: Item) -> tuple[Item, Item]:
    """The item as it was before any session, and as it was last improved."""
    try:
        history: dict[str, Any] = json.loads(item.attributes[HISTORY])
        source, a, b, *steps = history["became"]
        stored = Item.from_record({**history["was"], "id": item.id})
        kept = {k: v for k, v in item.attributes.items() if k not in _ATTRIBUTES and k != HISTORY}
        kept |= {k: v for k, v in stored.attributes.items() if k in _ATTRIBUTES}
        was = replace(item, **{name: getattr(stored, name) for name in _FIELDS}, attributes=kept)
        Bank([was])
        b = None if b is None else float(b)
        return was, replace(item, source=source, a=float(a), b=b, steps=steps)
    except (ValueError, TypeError, KeyError, AttributeError, InputError):
        raise InputError(
            f"item {item.id!r}: its `{HISTORY}` is damaged. Copy the cell from an earlier file, or "
            "improve the first bank again"
        ) from None


def _is_withdrawn(item: Item) -> bool:
    """Whether the bank's owner has taken an improved item out of scoring."""
    if HISTORY not in item.attributes or item.scored or not item.has_parameters:
        return False
    return _history(item)[1].scored


def _before_sessions(item: Item) -> Item:
    if HISTORY not in item.attributes:
        return item
    was, became = _history(item)
    now, then = (np.array([own.a, *(own.steps or [own.b])], float) for own in (item, became))
    same = len(now) == len(then) and np.allclose(now, then, rtol=1e-4, atol=1e-4)
    if item.has_parameters and not same:
        raise InputError(
            f"item {item.id!r} has had its parameters changed since it was last improved, and "
            "improving it again would undo that. Improve the bank as it was before the change, "
            "and then make the change again"
        )
    return was


def _check_none_is_lost(items: list[Item], before: Bank, counts: dict[str, int]) -> None:
    lost = [i.id for i in items if i.answers - before[i.id].answers > counts.get(i.id, 0)]
    if lost:
        raise InputError(
            f"the bank was improved from answers to {listing(lost)} that are not among these "
            "sessions. Name the database that holds them; or, for a question that you have "
            "rewritten, give it a new id and clear the cells that `improve` filled"
        )
