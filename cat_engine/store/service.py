"""What only the HTTP service stores: its tokens, and the sections of the 1EdTech API."""

import hashlib
import secrets
import time
from typing import NamedTuple

import sqlalchemy as sql

from cat_engine.store.database import Database, NotFound
from cat_engine.store.schema import is_id, members, new_id, plans, sections, tokens

CREDENTIAL = "credential"
"""The scope of the operator's own secret, which does not expire."""

_GRANT = sql.select(*tokens.c["scope", "session", "expires"]).where(
    tokens.c.digest == sql.bindparam("digest")
)


class Grant(NamedTuple):
    scope: str
    """Names separated by spaces, as in OAuth."""
    session: str | None = None
    """The only session that a candidate's token reaches."""
    expires: float | None = None


class Tokens:
    """Who may call the service. Secrets are long and random, so a plain hash keeps them safe."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def grant(self, token: str) -> Grant | None:
        """What a token allows, or None if it is unknown or has expired."""
        for row in self._database.rows(_GRANT, digest=digest(token)):
            if row.expires is None or row.expires > time.time():
                return Grant(*row)
        return None

    def add(self, token: str, grant: Grant) -> None:
        self._database.add(tokens, digest=digest(token), **grant._asdict())

    def replace(self, token: str, grant: Grant) -> None:
        """Add a candidate's token, and end the session's others."""
        with self._database.transaction() as connection:
            connection.execute(tokens.delete().where(tokens.c.session == (grant.session or "")))
            connection.execute(tokens.insert(), {"digest": digest(token), **grant._asdict()})

    def revoke(self, token: str) -> None:
        self._database.write(tokens.delete().where(tokens.c.digest == digest(token)))

    def drop_expired(self) -> None:
        self._database.write(tokens.delete().where(tokens.c.expires < time.time()))

    def has_credential(self) -> bool:
        return bool(self._database.rows(sql.select(1).where(tokens.c.scope == CREDENTIAL)))

    def set_credential(self, secret: str) -> None:
        """Revoke any other credential and its OAuth tokens. Candidates' tokens stay valid."""
        if self.grant(secret) != Grant(CREDENTIAL):
            self._database.write(tokens.delete().where(tokens.c.session.is_(None)))
            self.add(secret, Grant(CREDENTIAL))


def new_secret() -> str:
    return f"cat_{secrets.token_urlsafe(32)}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


_MEMBER = sql.select(members.c.session).where(
    members.c.section == sql.bindparam("section"), members.c.session == sql.bindparam("session")
)


class Section(NamedTuple):
    plan: str
    configuration: str
    """What the platform sent, to give back."""
    ended: bool


class Sections:
    """A 1EdTech section is a plan, and the sessions that a platform has open on it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, plan: str, configuration: str) -> str:
        section = Section(plan, configuration, ended=False)._asdict()
        while not self._database.add(sections, id=(section_id := new_id()), **section):
            pass
        return section_id

    def get(self, section_id: str) -> Section:
        """A section that is open, or still has sessions to end."""
        query = sql.select(*sections.c[Section._fields]).where(sections.c.id == section_id)
        for row in self._database.rows(query) if is_id(section_id) else ():
            if not row.ended or self.sessions(section_id):
                return Section._make(row)
        raise NotFound(f"there is no section {section_id[:40]!r}")

    def banks_sent_with(self, beginning: str) -> list[str]:
        """The fingerprints of the banks of all sections whose configuration begins so."""
        same = sql.func.substr(sections.c.configuration, 1, len(beginning)) == beginning
        query = sql.select(plans.c.fingerprint).select_from(sections.join(plans)).where(same)
        return [row.fingerprint for row in self._database.rows(query.distinct())]

    def end(self, section_id: str) -> None:
        self._database.write(sections.update().where(sections.c.id == section_id), ended=True)

    def sessions(self, section_id: str) -> list[str]:
        query = sql.select(members.c.session).where(members.c.section == section_id)
        return [row.session for row in self._database.rows(query)]

    def join(self, section_id: str, session_id: str) -> None:
        self._database.add(members, section=section_id, session=session_id)

    def require(self, section_id: str, session_id: str) -> None:
        valid = is_id(section_id) and is_id(session_id)
        if not (valid and self._database.rows(_MEMBER, section=section_id, session=session_id)):
            raise NotFound(f"there is no session {session_id[:40]!r} in this section")

    def leave(self, section_id: str, session_id: str) -> None:
        row = (members.c.section == section_id) & (members.c.session == session_id)
        self._database.write(members.delete().where(row))
