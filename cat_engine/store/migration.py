"""Making the tables, or bringing an earlier release's up to date, inside one transaction."""

import sqlalchemy as sql
from sqlalchemy import Connection
from sqlalchemy.schema import CreateColumn

from cat_engine.store import schema

_FOLLOW_STEP = """
    UPDATE cat_sessions SET last_step = NEW.position, updated = NEW.at, answered = NEW.answered,
        ended = NEW.ended, due = NEW.due, served = NEW.served, change = {}
    WHERE serial = NEW.session;"""

# Triggers keep a session's row level with its steps, so that an answer is still one statement.
#
# They also number the changes. SQLite has one writer at a time, so its numbers commit in order.
# PostgreSQL's may not. There a writer holds a shared lock from taking its number until it commits,
# so whoever gets that lock alone knows that every number given out is settled: see `last_change`.
_LOCK = "'cat_changes'::regclass::oid::bigint"
_TRIGGERS = {
    "sqlite": (
        """CREATE TRIGGER cat_session_added AFTER INSERT ON cat_sessions BEGIN
            UPDATE cat_state SET changes = changes + 1;
            UPDATE cat_sessions SET updated = started, change = (SELECT changes FROM cat_state)
            WHERE serial = NEW.serial;
        END""",
        f"""CREATE TRIGGER cat_step_added AFTER INSERT ON cat_steps BEGIN
            UPDATE cat_state SET changes = changes + 1;
            {_FOLLOW_STEP.format("(SELECT changes FROM cat_state)")}
        END""",
    ),
    "postgresql": (
        "CREATE SEQUENCE cat_changes OWNED BY cat_sessions.change",
        "SELECT setval('cat_changes', changes + 1) FROM cat_state",
        f"""CREATE OR REPLACE FUNCTION cat_session_added() RETURNS trigger AS $$ BEGIN
            PERFORM pg_advisory_xact_lock_shared({_LOCK});
            NEW.updated = NEW.started;
            NEW.change = nextval('cat_changes');
            RETURN NEW;
        END $$ LANGUAGE plpgsql""",
        f"""CREATE OR REPLACE FUNCTION cat_step_added() RETURNS trigger AS $$ BEGIN
            PERFORM pg_advisory_xact_lock_shared({_LOCK});
            {_FOLLOW_STEP.format("nextval('cat_changes')")}
            RETURN NULL;
        END $$ LANGUAGE plpgsql""",
        "CREATE TRIGGER cat_session_added BEFORE INSERT ON cat_sessions"
        " FOR EACH ROW EXECUTE FUNCTION cat_session_added()",
        "CREATE TRIGGER cat_step_added AFTER INSERT ON cat_steps"
        " FOR EACH ROW EXECUTE FUNCTION cat_step_added()",
    ),
}

_FROM_VERSION_1 = (
    "UPDATE cat_sessions SET change = serial, updated = started,"
    " last_step = coalesce((SELECT max(position) FROM cat_steps WHERE session = serial), -1)",
    "UPDATE cat_sessions SET (updated, answered, ended) = (SELECT at, answered, ended"
    " FROM cat_steps WHERE session = serial AND position = last_step) WHERE last_step >= 0",
    # Only a replay tells the deadline. One that seems to have passed gets the session replayed.
    "UPDATE cat_sessions SET due = updated WHERE NOT ended AND EXISTS (SELECT 1 FROM cat_steps"
    """ WHERE session = serial AND events LIKE '%"deadline":"%')""",
)

_PERSONAL = (
    *(("cat_sessions", column) for column in ("candidate", "start")),
    *(("cat_invitations", column) for column in ("candidate", "terms")),
)
"""PostgreSQL's planner must keep no samples of these, since they would outlive an erasure."""


def upgrade(connection: Connection, version: int) -> None:
    """`version` is what the database has now: 0 if it is empty."""
    if version == schema.VERSION:
        return
    postgresql = connection.dialect.name == "postgresql"
    schema.metadata.create_all(connection)
    if version:
        _add_what_is_missing(connection)
        for statement in _FROM_VERSION_1:
            connection.execute(sql.text(statement))
    # Declaring a partial index in the schema would load PostgreSQL's dialect at every start.
    connection.exec_driver_sql(
        "CREATE INDEX ix_cat_sessions_due ON cat_sessions (due) WHERE due IS NOT NULL"
    )
    changes = connection.scalar(sql.select(sql.func.max(schema.sessions.c.change)))
    connection.execute(schema.state.insert(), {"changes": changes or 0})
    for statement in _TRIGGERS[connection.dialect.name]:
        connection.exec_driver_sql(statement)
    if postgresql:
        for table, column in _PERSONAL:  # Setting the type drops the samples taken so far.
            connection.exec_driver_sql(
                f"ALTER TABLE {table} ALTER {column} SET STATISTICS 0, ALTER {column} TYPE text"
            )
    if version and postgresql:
        connection.exec_driver_sql("ANALYZE cat_sessions")
    connection.execute(schema.about.delete())
    connection.execute(schema.about.insert(), {"version": schema.VERSION})


def last_change(is_sqlite: bool) -> sql.Executable:
    """The query for a number up to which every change has been committed, or never will be."""
    if is_sqlite:
        return sql.select(schema.state.c.changes)
    return sql.text(f"SELECT nextval('cat_changes') FROM pg_advisory_xact_lock({_LOCK})")


def _add_what_is_missing(connection: Connection) -> None:
    for table in (schema.sessions, schema.steps, schema.tokens):
        present = {column["name"] for column in sql.inspect(connection).get_columns(table.name)}
        for column in (column for column in table.c if column.name not in present):
            definition = CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {table.name} ADD COLUMN {definition}")
        for index in table.indexes:
            index.create(connection, checkfirst=True)
