"""Erasing people from the database's files, and copying a live SQLite database."""

import os
import sqlite3
import tempfile
import unicodedata
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sql

from cat_engine.errors import InputError
from cat_engine.store.database import WAIT_SECONDS, Database, Unavailable
from cat_engine.store.invitations import Terms
from cat_engine.store.schema import attempts, invitations, links, members, sessions, steps, tokens

_PERSONAL = steps, members, tokens, sessions, links, attempts, invitations
_AT_ONCE = 5000


class Erased(NamedTuple):
    """How many `erase_sessions` removed.

    Attributes:
        sessions: With their logs and tokens.
        invitations: With their links.
    """

    sessions: int
    invitations: int


def erase(database: Database, candidate: str | None, before: float | None, save: bool) -> Erased:
    own: list[sql.ColumnElement[bool]] = []
    invited: list[sql.ColumnElement[bool]] = []
    if candidate is not None:
        own.append(sessions.c.candidate == candidate)
        invited.append(invitations.c.candidate == candidate)
    if before is not None:
        # A rescore changes a session, but does not make it any younger.
        ended_by_then = steps.c.session == sessions.c.serial, steps.c.ended, steps.c.at < before
        finished = (sessions.c.started < before) & sql.exists().where(*ended_by_then)
        own.append(old := (sessions.c.updated < before) | finished)
        kept = attempts.c.session == sessions.c.id, ~old
        in_use = sql.exists().where(attempts.c.invitation == invitations.c.id, *kept)
        invited += invitations.c.created < before, ~in_use
    with database.transaction() as connection:
        # Locking the rows keeps their logs from growing meanwhile.
        chosen = sql.select(*sessions.c["serial", "id"]).where(*own).with_for_update()
        found = connection.execute(chosen).all()
        asked = connection.execute(sql.select(*invitations.c["id", "terms"]).where(*invited))
        people = [key for key, terms in asked if before is None or _dated_before(terms, before)]
        if not save:
            return Erased(len(found), len(people))
        serials, ids = [row.serial for row in found], [row.id for row in found]
        for column, values in (
            *((steps.c.session, serials), (members.c.session, ids), (tokens.c.session, ids)),
            *((sessions.c.serial, serials), (links.c.invitation, people)),
            *((attempts.c.invitation, people), (invitations.c.id, people)),
        ):
            for start in range(0, len(values), _AT_ONCE):
                some = column.in_(values[start : start + _AT_ONCE])
                connection.execute(column.table.delete().where(some))
    try:
        _rewrite(database)
    except Unavailable as error:
        raise Unavailable(
            f"the rows are erased, but may linger in the files until you erase again: {error}"
        ) from None
    return Erased(len(found), len(people))


def _dated_before(terms: str, before: float) -> bool:
    """An invitation to a later test is not old, however early it was sent."""
    window = Terms.model_validate_json(terms)
    return all(end.timestamp() < before for end in (window.opens, window.closes) if end)


def names_like(database: Database, name: str) -> list[str]:
    """Other stored names that may be the same person's: they contain it, in any case or spacing."""

    def plain(text: str) -> str:
        return "".join(unicodedata.normalize("NFC", text).casefold().split())

    stored = database.rows(sql.union(*(sql.select(t.c.candidate) for t in (sessions, invitations))))
    return sorted(other for (other,) in stored if other != name and plain(name) in plain(other))


def _rewrite(database: Database) -> None:
    """Deleted rows stay in free pages, indexes and logs until these are written afresh."""
    if not database.is_sqlite:
        for table in _PERSONAL:  # With new statistics, since those hold samples.
            database.write(sql.text(f"VACUUM (FULL, ANALYZE) {table.name}"))
        return
    database.write(sql.text("VACUUM"))
    # This waits for readers, and reports instead of failing if one stays.
    if database.rows(sql.text("PRAGMA wal_checkpoint(TRUNCATE)"))[0][0]:
        raise Unavailable(f"another program is reading {database.name}")


def back_up(database: Database, path: Path) -> int:
    """Copy one moment of the database, which holds up no writer, and count its sessions."""
    if not database.is_sqlite:
        raise InputError("only SQLite is backed up here; for PostgreSQL, use pg_dump")
    if path.exists() or str(path.absolute()).startswith(f"{database.name}-"):
        raise InputError(f"{path} exists already; a backup needs a new file name")
    try:
        # A copy that is cut short must not pass for a backup, so it gets its name last.
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".backup-") as folder:
            (copy := Path(folder, "copy")).touch(mode=0o600)
            with closing(sqlite3.connect(database.name, WAIT_SECONDS)) as source:
                source.execute("VACUUM INTO ?", [str(copy.absolute())])
            with closing(sqlite3.connect(copy)) as made:
                count: int = made.execute(f"SELECT count(*) FROM {sessions.name}").fetchone()[0]
            with copy.open("r+b") as file:
                os.fsync(file.fileno())
            copy.rename(path)
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise InputError(f"cannot write the backup {path}: {cause}") from None
    return count
