"""Who may call the service. Secrets are long and random, so a plain hash keeps them safe."""

import hashlib
import secrets
import time
from typing import NamedTuple

import sqlalchemy as sql

from cat_engine.store.database import Database
from cat_engine.store.schema import tokens

CREDENTIAL = "credential"
"""The scope of the operator's own secret, which does not expire."""

_GRANT = sql.select(*tokens.c["scope", "session", "expires"]).where(
    tokens.c.digest == sql.bindparam("digest")
)


class Grant(NamedTuple):
    scope: str
    """Names apart by spaces, as in OAuth."""
    session: str | None = None
    """The only session that a candidate's token reaches."""
    expires: float | None = None


class Tokens:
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

    def drop_expired(self) -> None:
        self._database.write(tokens.delete().where(tokens.c.expires < time.time()))

    def has_credential(self) -> bool:
        return bool(self._database.rows(sql.select(1).where(tokens.c.scope == CREDENTIAL)))

    def set_credential(self, secret: str) -> None:
        """Revoke any other credential and its OAuth tokens. Candidates carry on."""
        if self.grant(secret) != Grant(CREDENTIAL):
            self._database.write(tokens.delete().where(tokens.c.session.is_(None)))
            self.add(secret, Grant(CREDENTIAL))


def new_secret() -> str:
    return f"cat_{secrets.token_urlsafe(32)}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
