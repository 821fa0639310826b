"""What an operator does to stored sessions: rescoring them, and giving back time."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from cat_engine.adaptive.events import TimeRestored, rescored_by
from cat_engine.adaptive.result import Result
from cat_engine.adaptive.session import Session
from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing
from cat_engine.store.database import Damaged, NotFound
from cat_engine.store.journal import unknown_session
from cat_engine.store.outages import still_owed
from cat_engine.store.questions import Likeness, compare_items
from cat_engine.store.results import has_points, tally
from cat_engine.store.schema import is_id, sessions
from cat_engine.store.store import Store
from cat_engine.store.summaries import PAGE, SUMMARIES, Summary, each, matching, named
from cat_engine.types import Progress


def rescore(
    store: Store, bank: Bank, ids: Sequence[str], save: bool, progress: Progress | None
) -> list[dict[str, Any]]:
    """A row for each session changed. All are worked out before the first is committed."""
    rows, changes, waiting = [], [], []
    for done, summary in enumerate(_summaries(store, ids)):
        try:
            session = (copy := store.check_out(summary.id, settled=True)).session
        except Damaged as damage:
            warnings.warn(f"not rescored: {damage}", stacklevel=3)
            continue
        if not session.over:
            waiting.append(named(summary))
        elif (rescored_by(session.events) or session.plan.bank.fingerprint) != bank.fingerprint:
            rows.append(_try_rescoring(summary, session, bank))
            changes.append(copy.change())
        if progress:
            progress(done, len(ids))
    if save and changes:
        store.plans.save_bank(bank)
        # An outage or a withdrawal since is enough to cause a conflict.
        for session_id in store.journal.commit_all(changes):
            store.apply(session_id, lambda session: session.rescore(bank))
    if waiting:
        warnings.warn(f"not rescored, being still in progress: {listing(waiting)}", stacklevel=3)
    return rows


def _summaries(store: Store, ids: Sequence[str]) -> Iterator[Summary]:
    for start in range(0, len(ids), PAGE):
        some = ids[start : start + PAGE]
        query = SUMMARIES.where(sessions.c.id.in_(list(filter(is_id, some))))
        found = {summary.id: summary for summary in each(store.database, query)}
        for session_id in some:
            if session_id not in found:
                raise unknown_session(session_id)
            yield found[session_id]


def to_rescore(
    store: Store, corrected: Bank, ids: Sequence[str] | None, taken_on: str | None
) -> list[str]:
    """The ids given, or those of the sessions that had the corrected bank's questions."""
    if ids is not None:
        if taken_on:
            raise InputError("give either session ids or `taken_on=`")
        return list(dict.fromkeys(ids))
    query = matching(None, store.catalogue().to_rescore(corrected, taken_on), None)
    return [summary.id for summary in each(store.database, query)]


def _try_rescoring(summary: Summary, copy: Session, bank: Bank) -> dict[str, Any]:
    old, before = copy.answers(), copy.result_if_scored()
    try:
        for item_id in old:
            given = copy.plan.bank[item_id]
            if item_id in bank and compare_items(given, bank[item_id]) == Likeness.OTHER:
                raise InputError(f"item {item_id!r} is another question in this bank")
        copy.rescore(bank)
    except InputError as error:
        raise InputError(
            f"nothing was rescored, because in session {named(summary)} {error}"
        ) from None
    new, after = copy.answers(), copy.result_if_scored()
    counts = {"before": tally(old, copy.plan.bank), "after": tally(new, bank)}
    return {
        "id": summary.id,
        "candidate": summary.candidate,
        "marks_changed": sum(old[i].score != new[i].score for i in old),
        **{f"right_{when}": own.right for when, own in counts.items()},
        **{f"points_{when}": own.points for when, own in counts.items() if has_points(bank)},
        "theta_before": before and before.composite.theta,
        "theta_after": after and after.composite.theta,
    } | _reported(before, after)


def _reported(*results: Result | None) -> dict[str, Any]:
    """The scaled score and the level before and after, where the test has them."""
    both = {f: [r and getattr(r.composite, f) for r in results] for f in ("scaled", "level")}
    return {
        f"{field}_{when}": value
        for field, values in both.items()
        if values != [None, None]
        for when, value in zip(("before", "after"), values, strict=True)
    }


def restore_once(session: Session, seconds: float, reason: str) -> None:
    """Each reason counts once, so a retry adds nothing."""
    if not any(isinstance(e, TimeRestored) and e.reason == reason for e in session.events):
        session.restore_time(still_owed(session, seconds), reason)


def restore_all(store: Store, seconds: float, reason: str) -> int:
    """Restore time to every open session whose clock is running, and return how many there are."""
    restore = partial(_restore_if_running, seconds=seconds, reason=reason)
    timed, count = SUMMARIES.where(sessions.c.due.is_not(None)), 0
    for summary in each(store.database, timed):
        with suppress(NotFound, Damaged):
            count += store.apply(summary.id, restore)
    return count


def _restore_if_running(session: Session, seconds: float, reason: str) -> bool:
    if running := session.due is not None:
        restore_once(session, seconds, reason)
    return running
