"""The banks that sessions were taken on, told apart by their questions and not by their names."""

import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TypeAlias

import sqlalchemy as sql

from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing
from cat_engine.store.database import Damaged, Database
from cat_engine.store.plans import Plans
from cat_engine.store.questions import Comparison, Likeness, compare_banks, has_text
from cat_engine.store.schema import plans, sessions
from cat_engine.store.summaries import Summary

BankChoice: TypeAlias = str | Bank | Sequence[str | Bank]
"""A stored bank's name, label or fingerprint; a `Bank` with its questions; or several of these."""

_any = sessions.alias()
_FIRST = sql.select(sql.func.min(_any.c.serial)).where(_any.c.plan == plans.c.id).scalar_subquery()
_IN_USE = (
    sql.select(*plans.c["id", "bank", "fingerprint"], sessions.c.started)
    .select_from(plans.join(sessions, sessions.c.serial == _FIRST))
    .order_by(sessions.c.serial)
)
_AWAITED = sql.select(*plans.c["id", "bank", "fingerprint"], sql.null().label("started"))


@dataclass(eq=False)
class StoredBank:
    """One name and one set of questions, through all its corrections and new parameters."""

    name: str
    first_used: datetime | None
    """None if people are only invited to it."""
    label: str = ""
    """The name or, if other banks have it too, `quiz:1`, `quiz:2`... in order of first use."""
    plans: dict[str, str] = field(default_factory=dict)
    """By the key of each plan on it, the fingerprint of that version."""

    def __str__(self) -> str:
        if self.first_used is None:
            return f"{self.label} (not yet taken)"
        return f"{self.label} (first taken {self.first_used.astimezone():%Y-%m-%d %H:%M})"


class Catalogue:
    """A view of the store as it is now. A bank's items are read only when they are compared.

    `awaited` has the keys of plans to include even if they have no session. They come last.
    """

    def __init__(self, database: Database, stored: Plans, awaited: Sequence[str] = ()) -> None:
        self._database, self._awaited = database, awaited
        self.bank = stored.bank
        self._labels: dict[str, str] = {}

    @cached_property
    def banks(self) -> list[StoredBank]:
        banks: list[StoredBank] = []
        rows = [*self._database.rows(_IN_USE)]
        for key in self._awaited:
            if all(row.id != key for row in rows):
                rows += self._database.rows(_AWAITED.where(plans.c.id == key))
        for row in rows:
            earlier = (b for b in banks if b.name == row.bank and self._holds(b, row.fingerprint))
            if (bank := next(earlier, None)) is None:
                first_used = row.started and datetime.fromtimestamp(row.started, UTC)
                banks.append(bank := StoredBank(row.bank, first_used))
            bank.plans[row.id] = row.fingerprint
        namesakes, so_far = Counter(bank.name for bank in banks), Counter[str]()
        for bank in banks:
            so_far[bank.name] += 1
            bank.label = bank.name + f":{so_far[bank.name]}" * (namesakes[bank.name] > 1)
        return banks

    def label(self, session: Summary) -> str:
        """What to call a session's bank."""
        return self.label_of(session.plan)

    def label_of(self, plan: str) -> str:
        if plan not in self._labels:  # Its first session began after the banks were read.
            vars(self).pop("banks", None)
            self._labels = {key: bank.label for bank in self.banks for key in bank.plans}
        return self._labels[plan]

    def plans(self, choice: BankChoice) -> list[str]:
        """The keys of the plans on the banks chosen. A name must stand for one bank."""
        if isinstance(choice, Bank):
            chosen = self.with_questions_of(choice)
            if others := self._left_out(self._named(choice.name), chosen, choice):
                warnings.warn(f"left out: the sessions on {others}", stacklevel=3)
            return _plans_of(chosen)
        if not isinstance(choice, str):
            return [plan for one in choice for plan in self.plans(one)]
        if len(named := self._named(choice)) > 1:
            raise InputError(
                f"{len(named)} banks with different questions are named {choice!r}. "
                f"Choose with `bank=`: {listing(named)}"
            )
        return _plans_of(named) or self._with_fingerprint(choice)

    def with_questions_of(self, bank: Bank) -> list[StoredBank]:
        """The stored banks that ask this one's questions, whatever they are called.

        Items without text cannot be compared. Then it is the only bank with its name and its ids.
        """
        same = [b for b in self.banks if self._compare(b, bank).likeness == Likeness.SAME]
        if same or any(map(has_text, bank)):
            return same
        possible = [b for b in self._named(bank.name) if self._compare(b, bank).likeness]
        return possible if len(possible) == 1 else []

    def to_rescore(self, corrected: Bank, taken_on: str | None) -> list[str]:
        """The keys of the plans whose sessions a corrected bank is for."""
        if taken_on and (exact := self._with_fingerprint(taken_on)):
            return exact
        named, same = self._named(taken_on or corrected.name), self.with_questions_of(corrected)
        chosen = [bank for bank in named if bank in same]
        if taken_on and not chosen:  # The user's word settles a doubt, if it can mean one bank.
            possible = [b for b in named if len(named) == 1 or self._compare(b, corrected).likeness]
            chosen = possible if len(possible) == 1 else []
        elif not chosen and len(same) == 1:
            chosen = same
        others = self._left_out(named, chosen, corrected)
        if not chosen:
            raise InputError(self._none_to_rescore(corrected, taken_on, others, bool(same)))
        if others:
            warnings.warn(f"not rescored: the sessions on {others}", stacklevel=4)
        return _plans_of(chosen)

    def _none_to_rescore(
        self, bank: Bank, taken_on: str | None, others: str, any_same: bool
    ) -> str:
        if others:
            return (
                f"nothing was rescored: the sessions with that bank's name are on {others}. If a "
                "question was only reworded, or there is no text, name the bank with `taken_on=`"
            )
        if taken_on:
            cause = f"no session was taken on a bank named {taken_on!r}"
        else:
            cause = f"{'several banks have' if any_same else 'no session had'} the questions of "
            cause += repr(bank.name)
        known = listing(stored.label for stored in self.banks) or "none"
        return f"{cause}; name the sessions, or their bank with `taken_on=` (stored: {known})"

    def _left_out(self, named: list[StoredBank], chosen: list[StoredBank], bank: Bank) -> str:
        others = (stored for stored in named if stored not in chosen)
        return listing(f"{b}, where {self._compare(b, bank).reason}" for b in others)

    def _named(self, name: str) -> list[StoredBank]:
        """A bank without namesakes is also `quiz:1`, as the gradebook calls it once people are
        invited to the next."""
        return [bank for bank in self.banks if name in (bank.name, bank.label, f"{bank.label}:1")]

    def _with_fingerprint(self, fingerprint: str) -> list[str]:
        return [key for b in self.banks for key, own in b.plans.items() if own == fingerprint]

    def _holds(self, stored: StoredBank, fingerprint: str) -> bool:
        if fingerprint in stored.plans.values():
            return True
        with suppress(Damaged):
            return self._compare(stored, self.bank(fingerprint)).likeness == Likeness.SAME
        return False

    def _compare(self, stored: StoredBank, bank: Bank) -> Comparison:
        """With the closest version, unless another version gives an id to another question."""
        versions = dict.fromkeys(stored.plans.values())
        if bank.fingerprint in versions:
            return Comparison(Likeness.SAME)
        found = [compare_banks(self.bank(fingerprint), bank) for fingerprint in versions]
        return max(found) if min(found).likeness else min(found)


def _plans_of(banks: Iterable[StoredBank]) -> list[str]:
    return [plan for bank in banks for plan in bank.plans]
