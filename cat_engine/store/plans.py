"""Banks and resolved designs, each stored once and named by a hash of what it holds."""

import hashlib
import json
import threading
from functools import lru_cache

import sqlalchemy as sql

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.transitions import saved_plan
from cat_engine.bank import Bank
from cat_engine.errors import printable
from cat_engine.store.cache import Recent
from cat_engine.store.database import Database, NotFound, naming_damage
from cat_engine.store.schema import banks, plans

_KEPT = 64


class Plans:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._built: Recent[Plan] = Recent(_KEPT)
        self._banks: Recent[Bank] = Recent(_KEPT)
        self._building = threading.Lock()

    def save(self, plan: Plan) -> str:
        """Store a plan's bank and design, and return the id that gets them back."""
        key = _key(plan)
        if self._built.get(key) is None:
            # A design that could not be read back would strand its sessions.
            Design(**plan.saved_design)
            self.save_bank(plan.bank)
            self._database.add(
                plans,
                id=key,
                fingerprint=plan.bank.fingerprint,
                bank=storable(plan.bank.name),
                design=storable(plan.design.name),
                settings=json.dumps(plan.saved_design),
            )
            self._built.put(key, plan)
        return key

    def __getitem__(self, key: str) -> Plan:
        if plan := self._built.get(key):
            return plan
        with self._building:  # Threads that need the same plan build it only once.
            plan = self._built.get(key) or self._build(key)
            self._built.put(key, plan)
        return plan

    def save_bank(self, bank: Bank) -> None:
        known = sql.select(banks.c.fingerprint).where(banks.c.fingerprint == bank.fingerprint)
        if not self._database.rows(known):
            self._database.add(banks, fingerprint=bank.fingerprint, body=bank.to_json())

    def bank(self, fingerprint: str) -> Bank:
        """The bank that a session began with, or that a rescore used."""
        if bank := self._banks.get(fingerprint):
            return bank
        query = sql.select(banks.c.body).where(banks.c.fingerprint == fingerprint)
        for (body,) in self._database.rows(query):
            with naming_damage(f"bank {fingerprint}"):
                self._banks.put(fingerprint, bank := Bank.from_json(body))
            return bank
        raise NotFound(f"there is no bank {fingerprint!r} in {self._database.name}")

    def _build(self, key: str) -> Plan:
        for row in self._database.rows(sql.select(plans).where(plans.c.id == key)):
            bank = self.bank(row.fingerprint)
            bank = bank if bank.name == row.bank else Bank(bank, row.bank)
            with naming_damage(f"the design {row.design!r}"):
                return saved_plan(bank, json.loads(row.settings))
        raise NotFound(f"there is no plan {key!r} in {self._database.name}")


@lru_cache(maxsize=_KEPT)
def _key(plan: Plan) -> str:
    # Not with sorted keys: the order of a design's tables may matter.
    text = json.dumps([plan.bank.fingerprint, plan.bank.name, plan.saved_design])
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def storable(name: str) -> str:
    """Without what a database refuses as text, which even a file's name can hold."""
    return printable(name).encode(errors="replace").decode()
