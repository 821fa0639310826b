"""Stored sessions as they stand now, each with its latest result. Few need to be replayed."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from cat_engine.adaptive.events import Event, Outcome, answers, ending, shown
from cat_engine.adaptive.result import Result
from cat_engine.bank import Bank
from cat_engine.store.catalogue import BankChoice
from cat_engine.store.database import Damaged, NotFound, naming_damage
from cat_engine.store.schema import sessions
from cat_engine.store.store import Store
from cat_engine.store.summaries import Summary, count_of, logs_of, matching, pages
from cat_engine.types import Progress


class Record(NamedTuple):
    summary: Summary
    bank: str
    """Its label, which tells it from other banks of its name."""
    events: list[Event]
    """With the deadlines that have passed since they were stored."""


class Tally(NamedTuple):
    answered: int
    right: int | None
    """Answers with full marks. None if all are ratings, which are neither right nor wrong."""
    points: int
    most: int


def records(
    store: Store,
    candidate: str | None = None,
    bank: BankChoice | None = None,
    over: bool | None = None,
    progress: Progress | None = None,
    *,
    ids: Collection[str] | None = None,
    on: list[str] | None = None,
    newest_first: bool = False,
) -> Iterator[Record]:
    """The sessions that `Store.sessions` finds. A damaged one is left out, with a warning.

    In place of `bank`, `on` has the keys of the plans.
    """
    catalogue, database = store.catalogue(), store.database
    query = matching(candidate, on if bank is None else catalogue.plans(bank), over)
    query = query if ids is None else query.where(sessions.c.id.in_(ids))
    total = count_of(database, query) if progress else 0
    logs = (log for page in pages(database, query, newest_first) for log in logs_of(database, page))
    for done, (summary, events) in enumerate(logs):
        if progress:
            progress(done, total)
        try:
            if isinstance(events, Damaged):
                raise events
            with naming_damage(f"session {summary.id}"):
                store.plans.bank(summary.fingerprint).positions(shown(events))
            if summary.due and summary.due <= datetime.now(UTC):
                session = store.check_out(summary.id, settled=True).session
                summary, events = summary._replace(due=session.due), session.events
        except Damaged as damage:
            warnings.warn(f"left out: {damage}", stacklevel=3)
        except NotFound:  # It has just been erased.
            pass
        else:
            summary = summary._replace(over=bool(ending(events)))
            if over in (None, summary.over):
                yield Record(summary, catalogue.label(summary), events)


def latest_result(store: Store, record: Record) -> Result | None:
    """The result last issued or, before the end, the one that finishing now would give."""
    if not answers(record.events):  # An earlier release issued a result even then.
        return None
    if (last := ending(record.events)) and last.result:
        return last.result
    try:
        return store.load(record.summary.id).result_if_scored()
    except (Damaged, NotFound) as error:
        warnings.warn(f"no score: {error}", stacklevel=3)
        return None


def tally(given: Mapping[str, Outcome], bank: Bank) -> Tally:
    if not has_points(bank):
        right = sum(answer.score for answer in given.values())
        return Tally(len(given), right, right, len(given))
    scores = [(bank[item_id], answer.score) for item_id, answer in given.items()]
    marks = [score == item.max_score for item, score in scores if not item.is_rating]
    points, most = sum(score for _, score in scores), sum(item.max_score for item, _ in scores)
    return Tally(len(scores), sum(marks) if marks else None, points, most)


@lru_cache(maxsize=64)
def has_points(bank: Bank) -> bool:
    """Whether any answer is more than right or wrong."""
    return any(item.max_score > 1 or item.is_rating for item in bank)
