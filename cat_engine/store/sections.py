"""The sections of the 1EdTech API: each a plan, and the sessions that a platform has open on it."""

from typing import NamedTuple

import sqlalchemy as sql

from cat_engine.store.database import Database
from cat_engine.store.errors import NotFound
from cat_engine.store.records import is_id, new_id
from cat_engine.store.schema import members, sections

_MEMBER = sql.select(members.c.session).where(
    members.c.section == sql.bindparam("section"), members.c.session == sql.bindparam("session")
)


class Section(NamedTuple):
    plan: str
    configuration: str
    """What the platform sent, to give back."""
    ended: bool


class Sections:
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
