"""Withdrawing items and reinstating them. Sessions learn of it through `notices.py`."""

import json
import time
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import sqlalchemy as sql

from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing, unknown
from cat_engine.store.database import Unavailable
from cat_engine.store.notices import Withdrawal, amend, is_fixed
from cat_engine.store.outages import announce
from cat_engine.store.plans import storable
from cat_engine.store.questions import counterparts
from cat_engine.store.schema import plans, sessions, steps, withdrawals
from cat_engine.store.store import Store
from cat_engine.store.summaries import each, matching, named

MAX_REASON = 500


class Amended(NamedTuple):
    """What `withdraw_items` and `reinstate_items` did.

    Attributes:
        items: The ids.
        rescored: How many sessions were issued a new result.
    """

    items: list[str]
    rescored: int


class _Source(NamedTuple):
    """One version of a bank, under one name."""

    name: str
    bank: Bank

    def finds(self, item_id: str, other: "_Source") -> list[str]:
        return list(counterparts([item_id], self.bank, other.bank, self.name == other.name))


def withdraw(
    store: Store, ids: Sequence[str], bank: str | Bank | None, reason: str, drop: bool
) -> Amended:
    if len(reason) > MAX_REASON:
        raise InputError(f"a reason has at most {MAX_REASON} characters")
    sources = _sources(store, bank)
    found = {item_id: _holders(item_id, sources) for item_id in ids}
    if isinstance(bank, Bank):
        store.plans.save_bank(bank)
    with store.database.transaction() as connection:
        for item_id, holders in found.items():
            for name, holder in holders:
                key = {"item": item_id, "bank": name, "fingerprint": holder.fingerprint}
                row = withdrawals.update().filter_by(**key)
                news = {"dropped": withdrawals.c.dropped | drop} | (
                    {"reason": storable(reason)} if reason else {}
                )
                if not connection.execute(row.values(news)).rowcount:
                    details = {"reason": storable(reason), "dropped": drop, "at": time.time()}
                    connection.execute(withdrawals.insert(), key | details)
        announce(connection)
    dropped = [w for w in store.notices().withdrawals if w.dropped and w.item in found]
    return Amended(list(found), _rescore(store, dropped, drop=True) if drop else 0)


def reinstate(store: Store, ids: Sequence[str], bank: str | Bank | None) -> Amended:
    present, chosen = store.notices().withdrawals, list[Withdrawal]()
    sources = None if bank is None else _sources(store, bank)
    for item_id in ids:
        own = {w: _Source(w.bank, store.plans.bank(w.fingerprint)) for w in present}
        wanted = sources or [source for w, source in own.items() if w.item == item_id]
        holders = _holders(item_id, wanted) if wanted else []
        rows = [w for w in own if any(item_id in own[w].finds(w.item, h) for h in holders)]
        if not rows:
            raise InputError(f"item {item_id!r} is not withdrawn")
        chosen += rows
    # Rescoring comes before the rows go, so that an interrupted call can be repeated; and again
    # after, for the tests that ended meanwhile.
    put_back = partial(_rescore, store, [w for w in chosen if w.dropped], drop=False)
    rescored = put_back()
    with store.database.transaction() as connection:
        for w in chosen:
            key = {"item": w.item, "bank": w.bank, "fingerprint": w.fingerprint}
            connection.execute(withdrawals.delete().filter_by(**key))
        announce(connection)
    return Amended(list(dict.fromkeys(ids)), rescored + put_back())


def _sources(store: Store, bank: str | Bank | None) -> list[_Source]:
    """The versions of the bank chosen, or of all."""
    if isinstance(bank, Bank):
        return [_Source(storable(bank.name), bank)]
    every = store.database.rows(sql.select(*plans.c["id", "bank", "fingerprint"]))
    rows = [row for row in every if bank in (None, row.bank, row.fingerprint)]
    if bank is not None and not rows:
        labelled = store.catalogue().plans(bank)
        if not (rows := [row for row in every if row.id in labelled]):
            raise unknown("stored bank", bank, dict.fromkeys(row.bank for row in every))
    return list(dict.fromkeys(_Source(row.bank, store.plans.bank(row.fingerprint)) for row in rows))


def _holders(item_id: str, sources: list[_Source]) -> list[_Source]:
    """The versions that have an item, leaving out any that another finds it in by itself."""
    having = [source for source in sources if item_id in source.bank]
    if not having:
        raise unknown("item", item_id, (i for source in sources for i in source.bank.ids))
    if any(item_id not in having[0].finds(item_id, other) for other in having):
        banks = listing(f"{source.name} ({source.bank.fingerprint})" for source in having)
        raise InputError(
            f"{item_id!r} stands for different questions. Choose with `bank=`, by name, "
            f"fingerprint or file: {banks}"
        )
    return list({(source.name, source.bank[item_id]): source for source in having}.values())


def _rescore(store: Store, changed: list[Withdrawal], drop: bool) -> int:
    """Drop some items from the sessions that are over, or put them back."""
    notices, count = store.notices(), 0
    for plan in store.database.rows(plans.select()) if changed else ():
        if not (ids := notices.ids_in(store.plans.bank(plan.fingerprint), plan.bank, changed)):
            continue
        words = [*ids, "not_reached"] if is_fixed(store.plans[plan.id]) else ids
        query = matching(None, [plan.id], None).where(sessions.c.ended, _mentions(words))
        for summary in each(store.database, query):
            try:
                count += store.apply(summary.id, partial(amend, store.plans, set(ids), drop))
            except Unavailable:
                raise
            except InputError as error:
                warnings.warn(f"session {named(summary)} was not rescored: {error}", stacklevel=4)
    return count


def _mentions(words: Iterable[str]) -> sql.ColumnElement[bool]:
    """Searching the logs as text spares most sessions a replay."""
    quoted = (json.dumps(word, ensure_ascii=False) for word in words)
    has = sql.or_(*(steps.c.events.contains(q, autoescape=True) for q in quoted))
    return sql.exists().where(steps.c.session == sessions.c.serial, has)
