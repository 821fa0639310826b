"""What is true of many sessions at once, outages and withdrawn items, as each of them learns it."""

import time
from bisect import bisect
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cat_engine.adaptive.events import NotReached, Outcome, rescored_by
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.session import Session
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.store.database import Database
from cat_engine.store.journal import WorkingCopy
from cat_engine.store.outages import GAP_SECONDS, LAST_BEAT, Outage, silence
from cat_engine.store.plans import Plans, storable
from cat_engine.store.questions import counterparts
from cat_engine.store.schema import outages, withdrawals

_INSTANT = timedelta(microseconds=1)


class Withdrawal(NamedTuple):
    """An item that nobody is given any more.

    Attributes:
        item: Its id.
        bank: The name of the bank that it was withdrawn from.
        fingerprint: That of a version of the bank that has it.
        reason: What the operator said.
        dropped: Whether it is left out of the scores of those who answered it.
        at: When, in UTC.
    """

    item: str
    bank: str
    fingerprint: str
    reason: str
    dropped: bool
    at: datetime


class Notices:
    """As they stood at one `version`, which changes whenever they do."""

    def __init__(self, database: Database, plans: Plans) -> None:
        self._database, self._plans = database, plans
        # The version comes first, so that the lists are no older than it says.
        self.version: int = database.rows(LAST_BEAT)[0].notices
        recorded = database.rows(outages.select().order_by(outages.c.ended))
        self._outages = list(map(Outage._make, recorded))
        self.withdrawals = [
            Withdrawal._make((*row[:-1], datetime.fromtimestamp(row.at, UTC)))
            for row in database.rows(withdrawals.select().order_by(*withdrawals.c["at", "item"]))
        ]
        self._by_plan: dict[str, tuple[dict[str, datetime], set[str]]] = {}

    def outages_of(self, copy: WorkingCopy, serving: bool) -> list[Outage]:
        """The service's, since the session's last step. One may not have ended yet."""
        if not copy.served:
            return []
        found = self._outages[bisect(self._outages, copy.last[1], key=lambda o: o.ended) :]
        if not serving:
            [row] = self._database.rows(LAST_BEAT)
            if row.notices != self.version:
                return Notices(self._database, self._plans).outages_of(copy, serving)
            if row.beat and (now := time.time()) - row.beat > GAP_SECONDS:
                found.append(silence(row, now))
        return found

    def withdraw_from(self, copy: WorkingCopy, until: float | None = None) -> None:
        """Tell a session of the withdrawals, or of those made before some past moment.

        It learns late, so each goes in ahead of the deadlines that it preceded. Otherwise an item
        that was withdrawn while on show would time out, and be scored.
        """
        session, since = copy.session, self._of(copy)[0]
        if session.over or since.keys() <= session.withdrawn:
            return
        now = datetime.fromtimestamp(until or time.time(), UTC)
        while (due := session.due) and due <= now:
            session.withdraw([i for i, at in since.items() if at < due], due - _INSTANT)
            if since.keys() <= session.withdrawn:  # Until it is logged, time can still be restored.
                return
            session.status(due)
        # The clock of the machine that withdrew an item may be ahead of this one's.
        session.withdraw([i for i, at in since.items() if until is None or at < now], now)

    def drop_from(self, copy: WorkingCopy) -> None:
        """Rescore a test that has just ended, if items that are dropped count in its score."""
        session, dropped = copy.session, self._of(copy)[1]
        if dropped and any(event.kind == "finished" for event in copy.unsaved):
            with suppress(InputError):  # The result as it stands is better than none.
                amend(self._plans, dropped, True, session, session.events[-1].at)

    def ids_in(self, bank: Bank, name: str, among: Iterable[Withdrawal] | None = None) -> list[str]:
        """The ids that withdrawn questions have in a bank, which goes by `name`."""
        found = [
            item_id
            for w in (self.withdrawals if among is None else among)
            for item_id in counterparts(
                [w.item], self._plans.bank(w.fingerprint), bank, w.bank == storable(name)
            )
        ]
        return list(dict.fromkeys(found))

    def _of(self, copy: WorkingCopy) -> tuple[dict[str, datetime], set[str]]:
        """When each item of a session's bank was first withdrawn, and the ids of those dropped."""
        if copy.plan not in self._by_plan:
            bank, dropped = copy.session.plan.bank, (w for w in self.withdrawals if w.dropped)
            latest_first = reversed(self.withdrawals)
            since = {i: w.at for w in latest_first for i in self.ids_in(bank, bank.name, [w])}
            self._by_plan[copy.plan] = since, set(self.ids_in(bank, bank.name, dropped))
        return self._by_plan[copy.plan]


def amend(
    plans: Plans, ids: set[str], drop: bool, session: Session, now: datetime | None = None
) -> bool:
    """Rescore a session without these items, or with them again, if that changes what counts."""
    before = set(session.dropped)
    if (after := before | _counted(session, ids) if drop else before - ids) == before:
        return False
    latest = rescored_by(session.events)
    session.rescore(plans.bank(latest) if latest else session.plan.bank, now, drop=after)
    return True


def _counted(session: Session, ids: set[str]) -> set[str]:
    """Those of these items that count in a session's score: by their answers or, in a fixed form
    that was cut short, as items that were not reached."""
    found = {event.item for event in session.events if isinstance(event, Outcome)}
    plan = session.plan
    if is_fixed(plan) and any(isinstance(event, NotReached) for event in session.events):
        found |= set(plan.design.items or plan.bank.ids) - session.withdrawn
    return found & ids


def is_fixed(plan: Plan) -> bool:
    return plan.scale.fixed or not plan.scored
