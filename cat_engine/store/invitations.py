"""Who is invited to which test, their links, and the attempts that they have made.

Only a hash of a link is stored, so a link cannot be shown twice. Instead an invitation can have
several, which all lead to the same attempts.
"""

import time
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import groupby
from typing import Any, NamedTuple

import sqlalchemy as sql
from pydantic import AwareDatetime, Field

from cat_engine.adaptive.events import Candidate
from cat_engine.spec import Spec
from cat_engine.store.database import Database
from cat_engine.store.schema import attempts, invitations, is_id, links, plans, sessions, site
from cat_engine.store.service import digest
from cat_engine.store.summaries import SUMMARIES, Summary, summary_of

MAX_ATTEMPTS = 1000


class Terms(Spec):
    """What a roster says of a person, and when and how often they may take the test."""

    name: str
    id: str = ""
    email: str = ""
    roster: str = ""
    """The name of the list that they came from."""
    group: str | None = None
    birth_date: date | None = None
    extended_time: float = 1.0
    opens: AwareDatetime | None = None
    closes: AwareDatetime | None = None
    attempts: int = Field(default=1, ge=1, le=MAX_ATTEMPTS)

    def candidate(self) -> Candidate:
        """For a session that is only looked at, and never stored."""
        own = self.model_dump(include={"group", "birth_date", "extended_time"})
        return Candidate(seed=0, examinee=0, **own)


class Site(Spec):
    """What the service that last started tells `invite`, which is another program."""

    address: str
    """Where candidates reach it."""
    tests: tuple[tuple[str, str], ...]
    """The names of each bank and design that it started with."""


class Invitation(NamedTuple):
    id: str
    plan: str
    """The version on offer when they were last invited. An attempt gets the one on offer then."""
    bank: str
    design: str
    candidate: str
    """What their sessions are filed under: the name, with more if someone else has it too."""
    terms: Terms
    sessions: tuple[str, ...] = ()
    """One for each attempt, in order."""


_ALL = (
    sql.select(*invitations.c["id", "plan"], *plans.c["bank", "design"])
    .add_columns(*invitations.c["candidate", "terms"], attempts.c.session)
    .select_from(invitations.join(plans).outerjoin(attempts))
    .order_by(invitations.c.created, invitations.c.id, attempts.c.number)
)
_BY_LINK = _ALL.join(links, links.c.invitation == invitations.c.id).where(
    links.c.digest == sql.bindparam("digest")
)


class Invitations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, invited: Mapping[str, Invitation]) -> None:
        """Add or renew these invitations, each with a link by its secret: all of them, or none."""
        now, insert = time.time(), self._database.insert(invitations)
        renewed = {name: insert.excluded[name] for name in ("plan", "terms")}
        rows = [
            {"id": one.id, "plan": one.plan, "candidate": one.candidate}
            # A microsecond apart, so that they stay in this order.
            | {"terms": one.terms.model_dump_json(), "created": now + 1e-6 * place}
            for place, one in enumerate(invited.values())
        ]
        ways_in = [{"digest": digest(key), "invitation": one.id} for key, one in invited.items()]
        with self._database.transaction() as connection:
            connection.execute(
                insert.on_conflict_do_update(index_elements=["id"], set_=renewed), rows
            )
            connection.execute(links.insert(), ways_in)

    def amend(self, key: str, terms: Terms) -> None:
        """An attempt under way keeps the extra time that it began with."""
        row = invitations.update().where(invitations.c.id == key)
        self._database.write(row, terms=terms.model_dump_json())

    def all(self) -> list[Invitation]:
        """Oldest first."""
        return _gathered(self._database.rows(_ALL))

    def attempts(self) -> dict[str, Summary]:
        """By id, the sessions that were begun at a link, as they were last stored."""
        query = SUMMARIES.join(attempts, attempts.c.session == sessions.c.id)
        return {summary.id: summary for summary in map(summary_of, self._database.rows(query))}

    def get(self, key: str) -> Invitation | None:
        rows = self._database.rows(_ALL.where(invitations.c.id == key)) if is_id(key) else ()
        return next(iter(_gathered(rows)), None)

    def by_link(self, secret: str) -> Invitation | None:
        return next(iter(_gathered(self._database.rows(_BY_LINK, digest=digest(secret)))), None)

    def replace_links(self, key: str, secret: str) -> None:
        """Make this link the only one that works."""
        self._database.add(links, digest=digest(secret), invitation=key)
        others = links.c.digest != digest(secret)
        self._database.write(links.delete().where(links.c.invitation == key, others))

    def spend(self, key: str, attempt: int, session_id: str) -> str:
        """Record an attempt, and return its session: of two calls for one, the first's."""
        self._database.add(attempts, invitation=key, number=attempt, session=session_id)
        row = (attempts.c.invitation == key) & (attempts.c.number == attempt)
        return str(self._database.rows(sql.select(attempts.c.session).where(row))[0].session)

    def site(self) -> Site | None:
        query = sql.select(site.c.value).where(site.c.name == "site")
        return next((Site.model_validate_json(v) for (v,) in self._database.rows(query)), None)

    def set_site(self, latest: Site) -> None:
        if not self._database.add(site, name="site", value=(value := latest.model_dump_json())):
            self._database.write(site.update().where(site.c.name == "site"), value=value)


def _gathered(rows: Sequence[sql.Row[Any]]) -> list[Invitation]:
    """From a row for each attempt."""
    return [
        Invitation._make(
            (*names, Terms.model_validate_json(terms), tuple(r.session for r in own if r.session))
        )
        for (*names, terms), own in groupby(rows, lambda row: row[:-1])
    ]
