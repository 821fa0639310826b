"""From the first release's database to this one's, on SQLite and on PostgreSQL."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sql

import cat_engine as cat
from cat_engine.store import Unavailable, migration, schema
from tests.test_stored import STORED, check_finished, check_mid_test, restored


@pytest.fixture
def version_1(db, tmp_path):
    """The sample database, not yet migrated. PostgreSQL gets its rows in its own tables."""
    if "://" not in db:
        return str(restored(db, "sessions.sql"))
    rows = sqlite3.connect(restored(tmp_path / "rows.db", "sessions.sql"))
    with closing(rows), psycopg.connect(db) as connection:
        connection.execute(tables := (STORED / "tables-postgresql.sql").read_text("utf-8"))
        for table in re.findall(r"CREATE TABLE (\w+)", tables):
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows.execute(f"SELECT * FROM {table}"):
                    copy.write_row(row)
        connection.execute("SELECT setval('cat_sessions_serial_seq', 3)")
    return db


def layout(store):
    with store.database.transaction() as connection:
        found = sql.inspect(connection)
        return {
            table: (
                [(c["name"], str(c["type"]), c["nullable"]) for c in found.get_columns(table)],
                sorted(index["name"] for index in found.get_indexes(table)),
            )
            for table in found.get_table_names()
        }


def test_the_migration_is_whole_or_nothing_and_gives_a_new_database_s_tables(
    version_1, postgres, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(migration, "_FROM_VERSION_1", (*migration._FROM_VERSION_1, "BREAK OFF"))
        cat.open_store(version_1)
    with ThreadPoolExecutor(3) as pool:
        *others, store = pool.map(cat.open_store, [version_1] * 3)
    empty = tmp_path / "new.db" if store.database.is_sqlite else postgres.new_database()
    with others[0], others[1], store, cat.open_store(empty) as new:
        assert layout(store) == layout(new) and len(store.database.rows(schema.state.select())) == 1


def test_scores_stay_and_open_sessions_carry_on(version_1):
    with cat.open_store(version_1) as store:
        page = cat.page_of_sessions(store)
        assert [(s.answered, s.over) for s in page.sessions] == [(7, True), (7, True), (2, False)]
        finished, _, waiting = store.sessions()
        check_finished(store.load(finished.id))
        assert waiting.due is None and store.tokens.grant("a sample token").session == waiting.id
        store.apply(waiting.id, check_mid_test)
        new = store.add(cat.Session(store.plans[waiting.plan], store.load(waiting.id).candidate))
        assert [s.id for s in cat.page_of_sessions(store, page.cursor).sessions] == [
            waiting.id,
            new,
        ]


def test_time_that_ran_out_before_the_migration_is_noticed(version_1):
    pause = "DELETE FROM cat_steps WHERE events LIKE '%paused%'"
    connect = psycopg.connect if "://" in version_1 else sqlite3.connect
    with closing(connect(version_1)) as connection:
        connection.execute(pause)
        connection.commit()
    with cat.open_store(version_1) as store:
        [late] = cat.page_of_sessions(store, candidate="Mid-test").sessions
        assert "not_reached" in [event.kind for event in store.load(late.id).events]
