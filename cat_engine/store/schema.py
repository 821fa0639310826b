"""The tables and their ids. A session's log is only ever added to, each time by one statement."""

import re
import secrets

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    false,
)

VERSION = 2

_CONSONANTS = "bcdfghjkmnpqrstvwxz"
_LATER = _CONSONANTS + "23456789"

is_id = re.compile("[a-z][a-z0-9]{11}").fullmatch


def new_id() -> str:
    """Short enough to type. It begins with a letter, because the 1EdTech API needs an XML name."""
    number, first = divmod(secrets.randbits(128), len(_CONSONANTS))
    base = len(_LATER)
    return _CONSONANTS[first] + "".join([_LATER[number // base**n % base] for n in range(11)])


metadata = MetaData()

about = Table("cat_schema", metadata, Column("version", Integer, nullable=False))

# SQLite numbers the rows itself only if the type is spelt INTEGER.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")

# It has one row.
state = Table(
    "cat_state",
    metadata,
    # Drawn anew whenever `withdrawals` or `outages` change, so that a copy of them can be checked.
    Column("notices", BigInteger, nullable=False, server_default="0"),
    # The last change's number, in SQLite. PostgreSQL has a sequence.
    Column("changes", BigInteger, nullable=False, server_default="0"),
    # When a service was last able to write.
    Column("beat", Double),
)

# Empty but for a moment, when a row is written to see whether there is room for one.
probe = Table("cat_probe", metadata, Column("padding", LargeBinary))

outages = Table(
    "cat_outages",
    metadata,
    Column("began", Double, nullable=False),
    Column("ended", Double, nullable=False),
)

banks = Table(
    "cat_banks",
    metadata,
    Column("fingerprint", Text, primary_key=True),
    Column("body", Text, nullable=False),
)

plans = Table(
    "cat_plans",
    metadata,
    Column("id", Text, primary_key=True),
    Column("fingerprint", ForeignKey(banks.c.fingerprint), nullable=False),
    Column("bank", Text, nullable=False),
    Column("design", Text, nullable=False),
    Column("settings", Text, nullable=False),
)

sessions = Table(
    "cat_sessions",
    metadata,
    Column("serial", _SERIAL, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("request", Text, unique=True),
    Column("plan", ForeignKey(plans.c.id), nullable=False),
    Column("candidate", Text, nullable=False, index=True),
    Column("start", Text, nullable=False),
    Column("started", Double, nullable=False),
    # The triggers of `migration.py` copy the rest from the latest step, and number each change.
    Column("last_step", Integer, nullable=False, server_default="-1"),
    Column("updated", Double, nullable=False, server_default="0"),
    Column("answered", Integer, nullable=False, server_default="0"),
    Column("ended", Boolean, nullable=False, server_default=false()),
    Column("due", Double),
    Column("served", Boolean, nullable=False, server_default=false()),
    Column("change", BigInteger, nullable=False, server_default="0", index=True),
)
Index("ix_cat_sessions_plan", sessions.c.plan, sessions.c.serial)

# A row holds the events of one change. `position` counts the events before it, so two writers
# that saw the same log claim the same key, and the database lets one of them win.
steps = Table(
    "cat_steps",
    metadata,
    Column("session", ForeignKey(sessions.c.serial), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("at", Double, nullable=False),
    Column("answered", Integer, nullable=False),
    Column("ended", Boolean, nullable=False),
    Column("events", Text, nullable=False),
    # The first deadline that is running.
    Column("due", Double),
    # Whether the candidate depends on the service, and so is owed the time of its outages.
    Column("served", Boolean, nullable=False, server_default=false()),
)

withdrawals = Table(
    "cat_withdrawals",
    metadata,
    Column("item", Text, primary_key=True),
    Column("bank", Text, primary_key=True),
    Column("fingerprint", ForeignKey(banks.c.fingerprint), primary_key=True),
    Column("reason", Text, nullable=False),
    Column("dropped", Boolean, nullable=False),
    Column("at", Double, nullable=False),
)

# A row is one version of a test. A test is known by the names of its plan's bank and design.
offers = Table(
    "cat_offers",
    metadata,
    Column("serial", _SERIAL, primary_key=True),
    Column("plan", ForeignKey(plans.c.id), nullable=False),
    Column("published", Double, nullable=False),
    # When it was last published, or a service was last started with this test.
    Column("offered", Double, nullable=False),
    Column("at_start", Boolean, nullable=False, server_default=false()),
    Column("everywhere", Boolean, nullable=False, server_default=false()),
    Column("retired", Boolean, nullable=False, server_default=false()),
)

tokens = Table(
    "cat_tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("scope", Text, nullable=False),
    Column("session", Text, index=True),
    Column("expires", Double, index=True),
)

sections = Table(
    "cat_sections",
    metadata,
    Column("id", Text, primary_key=True),
    Column("plan", ForeignKey(plans.c.id), nullable=False),
    Column("configuration", Text, nullable=False),
    Column("ended", Boolean, nullable=False),
)

members = Table(
    "cat_section_sessions",
    metadata,
    Column("section", ForeignKey(sections.c.id), primary_key=True),
    Column("session", ForeignKey(sessions.c.id), primary_key=True),
)

invitations = Table(
    "cat_invitations",
    metadata,
    Column("id", Text, primary_key=True),
    Column("plan", ForeignKey(plans.c.id), nullable=False),
    Column("candidate", Text, nullable=False, index=True),
    Column("created", Double, nullable=False),
    Column("terms", Text, nullable=False),
)

links = Table(
    "cat_links",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("invitation", ForeignKey(invitations.c.id), nullable=False, index=True),
)

attempts = Table(
    "cat_attempts",
    metadata,
    Column("invitation", ForeignKey(invitations.c.id), primary_key=True),
    Column("number", Integer, primary_key=True),
    # Not a foreign key: an attempt stays spent when its session is erased.
    Column("session", Text, nullable=False),
)

# What a service leaves for other programs to read: its address, and when it was last stopped.
site = Table(
    "cat_site",
    metadata,
    Column("name", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
