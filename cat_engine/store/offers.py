"""The tests on offer, with every version that each has had."""

import time
import warnings
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import sqlalchemy as sql

from cat_engine.adaptive.plan import Plan
from cat_engine.errors import InputError, listing
from cat_engine.store.database import Database
from cat_engine.store.plans import Plans, storable
from cat_engine.store.schema import offers, plans, sessions

Names = tuple[str, str]
"""A test is known by the names of its bank and its design."""

_ALL = (
    sql.select(offers, *plans.c["bank", "design", "fingerprint"])
    .select_from(offers.join(plans))
    .order_by(offers.c.serial)
)
_COUNTS = sql.select(
    sessions.c.plan, sql.func.count(), sql.func.count(sql.case((~sessions.c.ended, 1)))
).group_by(sessions.c.plan)


class Version(NamedTuple):
    """One version of a test.

    Attributes:
        bank: The bank's name.
        design: The design's name.
        version: From 1, among the tests with these names.
        plan: The key of the bank and the design themselves, in `Store.plans`.
        fingerprint: The bank's.
        published: When, in UTC.
        on_offer: Whether new sessions get it.
        sessions: How many began on this bank and design. Only `list_tests` counts them.
        open: How many of those are not yet stored as over.
    """

    bank: str
    design: str
    version: int
    plan: str
    fingerprint: str
    published: datetime
    on_offer: bool
    sessions: int = 0
    open: int = 0


class Offers:
    """A service offers the tests that it was started with, its `own`, and all that are published.
    Of each it offers the latest version."""

    def __init__(self, database: Database, stored: Plans) -> None:
        self._database, self._plans = database, stored

    def at_start(self, given: Iterable[Plan]) -> None:
        """Offer a service's own tests. Files that it last started with, or that have been published
        since, are no news: they undo nothing that was published or retired after them."""
        now = time.time()
        for plan in given:
            names, key, alike = _names(plan), self._plans.save(plan), self._same_files(plan)
            with self._database.transaction() as connection:
                rows = _by_test(connection.execute(_ALL).all()).get(names, [])
                last_start = max((n for n, row in enumerate(rows) if row.at_start), default=0)
                if not (known := [row for row in rows[last_start:] if row.plan in {key, *alike}]):
                    _add(connection, rows, key, now, at_start=True)
                    continue
                _update(connection, known[0], at_start=True)
                _update(connection, rows[-1], offered=now)
            if rows[-1].retired:
                warnings.warn(f"{_words(names)} is retired; publish it again", stacklevel=2)

    def publish(self, plan: Plan) -> Version:
        key, names = self._plans.save(plan), _names(plan)
        with self._database.transaction() as connection:
            rows = _by_test(connection.execute(_ALL).all()).get(names, [])
            _add(connection, rows, key, time.time(), everywhere=True)
            return _versions(_by_test(connection.execute(_ALL).all())[names])[-1]

    def retire(self, bank: str, design: str | None) -> Version:
        version = self.only(bank, design)
        rows = _by_test(self._database.rows(_ALL))[version.bank, version.design]
        with self._database.transaction() as connection:
            _update(connection, rows[-1], retired=True)
        return version._replace(on_offer=False)

    def versions(self) -> list[Version]:
        counts = {row.plan: row[1:] for row in self._database.rows(_COUNTS)}
        tests = _by_test(self._database.rows(_ALL)).values()
        found = (version for rows in tests for version in _versions(rows))
        return [Version._make((*v[:-2], *counts.get(v.plan, (0, 0)))) for v in found]

    def on_offer(self, own: Sequence[Names] | None = None) -> list[Version]:
        """A service's own tests, and then those published. Without `own`, all, the latest first."""
        tests = _by_test(self._database.rows(_ALL))
        if own is None:
            order = sorted(tests, key=lambda names: -tests[names][-1].offered)
        else:
            order = [(storable(bank), storable(design)) for bank, design in own]
            order += [names for names, rows in tests.items() if any(r.everywhere for r in rows)]
        latest = (_versions(tests[names])[-1] for names in dict.fromkeys(order) if names in tests)
        return [version for version in latest if version.on_offer]

    def find(
        self, bank: str | None = None, design: str | None = None, own: Sequence[Names] | None = None
    ) -> Version:
        """The first test on offer with these names."""
        return self._named(bank, design, own)[0]

    def only(self, bank: str | None, design: str | None) -> Version:
        """The one test on offer with these names."""
        if len(named := self._named(bank, design, None)) > 1:
            raise InputError(f"choose a test with `bank=` and `design=`: {_choices(named)}")
        return named[0]

    def _same_files(self, plan: Plan) -> list[str]:
        """The plans once offered that differ from this one at most in their fit of exposure
        control, which another machine or release may work out a little differently."""
        rows = _by_test(self._database.rows(_ALL)).get(_names(plan), [])
        keys = (row.plan for row in rows if row.fingerprint == plan.bank.fingerprint)
        return [key for key in keys if _unfitted(self._plans[key]) == _unfitted(plan)]

    def _named(
        self, bank: str | None, design: str | None, own: Sequence[Names] | None
    ) -> list[Version]:
        if not (offered := self.on_offer(own)):
            raise InputError("no test is on offer; publish one")
        if named := [v for v in offered if bank in (None, v.bank) and design in (None, v.design)]:
            return named
        raise InputError(f"that test is not on offer; choose {_choices(offered)}")


def _add(
    connection: sql.Connection, rows: list[sql.Row[Any]], key: str, now: float, **how: bool
) -> None:
    """Make a plan the latest version of the test that has these rows, unless it is already."""
    if rows and rows[-1].plan == key:
        _update(connection, rows[-1], offered=now, retired=False, **how)
    else:
        connection.execute(offers.insert(), {"plan": key, "published": now, "offered": now, **how})


def _update(connection: sql.Connection, row: sql.Row[Any], **values: object) -> None:
    connection.execute(offers.update().where(offers.c.serial == row.serial), values)


def _by_test(rows: Iterable[sql.Row[Any]]) -> dict[Names, list[sql.Row[Any]]]:
    tests: dict[Names, list[sql.Row[Any]]] = {}
    for row in rows:
        tests.setdefault((row.bank, row.design), []).append(row)
    return tests


def _versions(rows: list[sql.Row[Any]]) -> list[Version]:
    return [
        Version(
            *(row.bank, row.design, number, row.plan, row.fingerprint),
            published=datetime.fromtimestamp(row.published, UTC),
            on_offer=number == len(rows) and not row.retired,
        )
        for number, row in enumerate(rows, 1)
    ]


def _unfitted(plan: Plan) -> dict[str, Any]:
    return plan.saved_design | {"exposure": plan.saved_design["exposure"] | {"fit": None}}


def _names(plan: Plan) -> Names:
    return storable(plan.bank.name), storable(plan.design.name)


def _words(names: Names) -> str:
    return "bank {!r} with design {!r}".format(*names)


def _choices(versions: Iterable[Version]) -> str:
    return listing(_words((version.bank, version.design)) for version in versions)
