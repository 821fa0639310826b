"""Running a testing window: what an operator does to the store while candidates are testing."""

import os
import warnings
from collections.abc import Iterable
from datetime import date, datetime, time
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.events import Outcome, Paused, Unpaused
from cat_engine.adaptive.plan import Plan
from cat_engine.api.designs import AdaptiveTest, DesignSource, default_design
from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing
from cat_engine.scoring.settings import ScaleSettings
from cat_engine.store import Store, feed, upkeep, withdrawals
from cat_engine.store.catalogue import BankChoice
from cat_engine.store.feed import Listed as Listed
from cat_engine.store.feed import Page as Page
from cat_engine.store.notices import Withdrawal as Withdrawal
from cat_engine.store.offers import Version as Version
from cat_engine.store.questions import has_text
from cat_engine.store.results import records
from cat_engine.store.store import check_name
from cat_engine.store.upkeep import Erased as Erased
from cat_engine.store.withdrawals import Amended as Amended
from cat_engine.types import Progress


def withdraw_items(
    store: Store,
    ids: Iterable[str],
    *,
    bank: str | Bank | None = None,
    reason: str = "",
    drop: bool = False,
) -> Amended:
    """Give these questions to nobody again, in any session, open or new, on any version of a bank.

    Args:
        store: From `open_store`.
        ids: The items'.
        bank: Where the ids are from, if stored banks use them for different questions: a name,
            a label or a fingerprint. Or a `Bank`, which need not be stored yet.
        reason: For `list_withdrawn`.
        drop: Also issue new results without them, to all who answered them. A session in progress
            gets its new result when it ends. The old results stay in the audit trail.

    Returns:
        The ids, and how many sessions were rescored.

    Raises:
        InputError: An id is unknown or ambiguous. Nothing is withdrawn then.
    """
    return withdrawals.withdraw(store, _ids(ids), bank, reason, drop)


def reinstate_items(store: Store, ids: Iterable[str], *, bank: str | Bank | None = None) -> Amended:
    """Undo `withdraw_items` for new sessions. Items that were dropped count in scores again.

    Args:
        store: From `open_store`.
        ids: The items'.
        bank: As for `withdraw_items`.

    Returns:
        The ids, and how many sessions were rescored.

    Raises:
        InputError: An item is not withdrawn, or its id is ambiguous.
    """
    return withdrawals.reinstate(store, _ids(ids), bank)


def list_withdrawn(store: Store) -> list[Withdrawal]:
    """List the items that are withdrawn.

    Args:
        store: From `open_store`.

    Returns:
        Each, oldest first.
    """
    return store.notices().withdrawals


def publish_test(store: Store, test: AdaptiveTest) -> Version:
    """Have every service on this database offer a test from now on. Open sessions keep theirs.

    Args:
        store: From `open_store`.
        test: It takes the place of any test whose bank and design have the same names.

    Returns:
        Its version, which is the one on offer already if nothing has changed.
    """
    bank, gone = test.bank, store.withdrawn(test.bank)
    back = (w.item for w in list_withdrawn(store) if w.item in bank and w.item not in gone)
    if doubtful := listing(dict.fromkeys(i for i in back if not has_text(bank[i]))):
        warnings.warn(
            f"this test gives {doubtful}, withdrawn from a bank of another name. Without text, "
            "they cannot be recognised: if they are the same items, withdraw them here too",
            stacklevel=2,
        )
    return store.tests.publish(test.plan)


def offered_test(store: Store, bank: str | None = None, design: str | None = None) -> AdaptiveTest:
    """Get the latest version of a test, for a program of your own to start sessions on.

    Args:
        store: From `open_store`.
        bank: Its bank's name, if several tests are on offer.
        design: Its design's name, if that bank is offered with several.

    Returns:
        The test. Ask again for each candidate, which is quick, to follow what is published.

    Raises:
        InputError: No such test is on offer, or several are.
    """
    return _test_of(store.plans[store.tests.only(bank, design).plan])


@lru_cache(maxsize=16)
def _test_of(plan: Plan) -> AdaptiveTest:
    return AdaptiveTest(plan.bank, plan.design)


def tests_to_publish(
    store: Store, bank: Bank, design: DesignSource | None, progress: Progress | None = None
) -> list[AdaptiveTest]:
    """The bank with this design. Without one, with each design that it is offered with, or else
    was last offered with, or else with the default."""
    versions = [version for version in store.tests.versions() if version.bank == bank.name]
    offered = [version for version in versions if version.on_offer]
    if design is None:
        kept = offered or sorted(versions, key=lambda version: version.published)[-1:]
        designs = [_design_for(bank, store.plans[version.plan]) for version in kept]
        return [AdaptiveTest(bank, own, progress) for own in designs or [default_design(bank)]]
    test = AdaptiveTest(bank, design, progress)
    others = (v for v in offered if v.design != test.design.name)
    if behind := listing(repr(v.design) for v in others if v.fingerprint != test.bank.fingerprint):
        warnings.warn(
            f"with {behind}, the earlier version of this bank stays on offer. To replace it there "
            "too, publish again without a design",
            stacklevel=2,
        )
    return [test]


def _design_for(bank: Bank, earlier: Plan) -> Design:
    # A stored design has taken in its bank's scale, which must not pass to a bank with another.
    was, now = (ScaleSettings().on(own, earlier.sections) for own in (earlier.bank, bank))
    if was != now:
        raise InputError("this bank states another scale than the one on offer, so give `design=`")
    return earlier.design


def retire_test(store: Store, bank: str, design: str | None = None) -> Version:
    """Stop offering a test. Open sessions carry on.

    Args:
        store: From `open_store`.
        bank: Its bank's name.
        design: Its design's name, if that bank is offered with several.

    Returns:
        The version that was on offer.

    Raises:
        InputError: No such test is on offer, or several are.
    """
    return store.tests.retire(bank, design)


def list_tests(store: Store) -> list[Version]:
    """List the tests that have been served or published.

    Args:
        store: From `open_store`.

    Returns:
        Every version of each, oldest first, with its counts of sessions.
    """
    return store.tests.versions()


def page_of_sessions(
    store: Store,
    cursor: str | None = None,
    *,
    limit: int = 100,
    candidate: str | None = None,
    bank: BankChoice | None = None,
    design: str | None = None,
    over: bool | None = None,
    changed_since: datetime | date | None = None,
) -> Page:
    """Fetch sessions with their results, in the order of their last change.

    Keep the last page's cursor, and pass it later with the same filters: you get every session
    that has changed since, so one may come again. This first commits the deadlines that have
    passed while candidates were away.

    Args:
        store: From `open_store`.
        cursor: From the page before. None begins at the start.
        limit: The most sessions on a page: from 1 to 1,000.
        candidate: Only this candidate's.
        bank: Only those on this bank, as for `Store.sessions`.
        design: Only those with a design of this name.
        over: Only those that have ended, or have not.
        changed_since: Only those with an event at or after this time, which is local if it has
            no zone. To miss nothing between two calls, go by the cursor.

    Returns:
        The sessions, the cursor, and whether there are more.

    Raises:
        InputError: The cursor is not from this database, or `limit` is out of range.
    """
    since = None if changed_since is None else moment(changed_since)
    return feed.page(store, cursor, limit, candidate, bank, design, over, since)


class Active(NamedTuple):
    """A session in progress.

    Attributes:
        id: The session's id.
        candidate: The name given to `Store.add`.
        bank: The bank's name, or its label if other banks have that name.
        design: The design's name.
        started: When it was added, in UTC.
        answered: Items answered, skipped or timed out.
        last_answer: When the candidate last gave an answer or a draft, if ever.
        deadline: When the first running time limit ends. An outage may have put it back since.
        paused: Whether the clocks are stopped.
    """

    id: str
    candidate: str
    bank: str
    design: str
    started: datetime
    answered: int
    last_answer: datetime | None
    deadline: datetime | None
    paused: bool


def watch_sessions(store: Store, *, bank: BankChoice | None = None) -> list[Active]:
    """See who is testing.

    Args:
        store: From `open_store`.
        bank: Only those on this bank, as for `Store.sessions`.

    Returns:
        The sessions in progress, the one last heard from first.
    """
    found = []
    for s, label, events in records(store, bank=bank, over=False):
        answered = sum(isinstance(event, Outcome) for event in events)
        given = [e.at for e in events if e.kind in ("answered", "omitted", "marked")]
        pauses = [event for event in events if isinstance(event, (Paused, Unpaused))]
        paused, last = bool(pauses) and isinstance(pauses[-1], Paused), max(given, default=None)
        found.append(
            Active(s.id, s.candidate, label, s.design, s.started, answered, last, s.due, paused)
        )
    return sorted(found, key=lambda active: active.last_answer or active.started, reverse=True)


def erase_sessions(
    store: Store,
    *,
    candidate: str | None = None,
    before: datetime | date | None = None,
    save: bool = True,
) -> Erased:
    """Erase sessions, open ones too, with their tokens and invitations. It cannot be undone.

    The database's files are then rewritten, and writers wait meanwhile. In SQLite's, no trace is
    left. PostgreSQL's write-ahead log keeps one until the server reuses it. Backups keep theirs.

    Args:
        store: From `open_store`.
        candidate: Those with exactly this name.
        before: Those that ended, or were last changed, before this time or day, which is local
            if it has no zone. With both, only those that meet both.
        save: If false, only count them.

    Returns:
        How many sessions and invitations there were.

    Raises:
        InputError: Neither `candidate` nor `before` is given, or `before` is in the future.
        Unavailable: The database is busy. Call it again, until it returns.
    """
    if not candidate and (before is None or candidate == ""):
        raise InputError("say whom to erase: a candidate's name, or `before=` a date")
    check_name(candidate or "")
    limit = None if before is None else moment(before)
    if limit and limit > datetime.now(limit.tzinfo):
        raise InputError(f"`before=` is in the future, so it would erase everyone: {before}")
    return upkeep.erase(store.database, candidate, limit.timestamp() if limit else None, save)


def back_up(store: Store, path: str | os.PathLike[str]) -> int:
    """Copy a SQLite store while it is in use. To restore, give the copy as the database.

    Args:
        store: From `open_store`.
        path: A new file. It gets all that was committed before the call.

    Returns:
        How many sessions the copy has.

    Raises:
        InputError: The file exists or cannot be written, or the store is on PostgreSQL.
    """
    return upkeep.back_up(store.database, Path(path).expanduser())


def moment(when: datetime | date) -> datetime:
    """A day begins at midnight, and a time without a zone is local."""
    when = when if isinstance(when, datetime) else datetime.combine(when, time())
    try:
        return when if when.tzinfo else when.astimezone()
    except (OverflowError, ValueError):
        raise InputError(f"the time {when} is out of range") from None


def _ids(ids: Iterable[str]) -> list[str]:
    if not (listed := [ids] if isinstance(ids, str) else list(ids)):
        raise InputError("name at least one item")
    return listed
