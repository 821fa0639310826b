"""Finding sessions in a large store, against the least that each job could take."""

import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import sqlalchemy as sql

import cat_engine as cat
from cat_engine.store import schema
from simulations import services
from simulations.benchmarks.harness import Row, timed

ORIGINALS, STORED = 100, 100_000

_KEPT = "plan, candidate, start, started, last_step, updated, answered, ended, due, served"
_COPY_SESSIONS = sql.text(
    f"INSERT INTO cat_sessions (serial, id, change, {_KEPT}) "
    f"SELECT serial + :shift, substr(id, 1, 8) || :ending, change + 3 * :shift, {_KEPT} "
    "FROM cat_sessions WHERE serial <= :originals"
)
_COPY_STEPS = sql.text(
    "INSERT INTO cat_steps SELECT session + :shift, position, at, answered, ended, events, due, "
    "served FROM cat_steps WHERE session <= :originals ORDER BY session, position"
)


def copy_sessions(store, originals, copy):
    """Store the first sessions again with their logs, under ids that end in the copy's number."""
    values = {"originals": originals, "shift": originals * copy, "ending": f"{copy:04}"}
    for statement in (_COPY_SESSIONS, _COPY_STEPS):
        store.database.write(statement, **values)


def step(session, right=True):
    """Answer the pending item, if there is one, and show the next."""
    if session.pending:
        session.answer(session.pending.id, correct=right)
    return session.next_item()


def fill(store, test):
    """All are over but one in a hundred. Returns the cursor before the last hundred.

    Those, which the jobs read, are whole tests. The rest are copies of tests of one item, or they
    would take minutes to make.
    """
    luck, sqlite = np.random.default_rng(0), store.database.is_sqlite
    # Only reading is timed, so filling need not wait for the disk.
    store.database.write(
        sql.text("PRAGMA synchronous = 0" if sqlite else "SET synchronous_commit = 0")
    )
    brief = cat.Design(name="brief", sections=test.bank.sections[:1], stopping={"max_items": 1})
    brief = cat.AdaptiveTest(test.bank, brief)
    for seed in range(ORIGINALS):
        with store.change(store.add(brief.start(seed), f"Candidate {seed}")) as session:
            item = session.next_item()
            if seed:
                session.answer(item.id, correct=True)
    if not sqlite:  # The copies bring along what the triggers would work out, row by row.
        store.database.write(sql.text("SET session_replication_role = replica"))
    for copy in range(1, STORED // ORIGINALS - 1):
        copy_sessions(store, ORIGINALS, copy)
    if not sqlite:
        store.database.write(sql.text("RESET session_replication_role"))
        for sequence, used in (("cat_sessions_serial_seq", STORED), ("cat_changes", 3 * STORED)):
            store.database.rows(sql.text(f"SELECT setval('{sequence}', {used})"))
    cursor = cat.page_of_sessions(store, candidate="nobody").cursor
    for seed in range(ORIGINALS):
        session_id = store.add(test.start(seed))
        while store.apply(session_id, partial(step, right=luck.random() < 0.65)):
            pass
    if not sqlite:
        store.database.write(sql.text("ANALYZE"))  # As the server would, within a minute.
    return cursor


def command(*arguments):
    subprocess.run(
        [sys.executable, "-m", "cat_engine", *arguments], check=True, capture_output=True
    )


def store_rows(name, db, empty, test):
    among = f"among {STORED:,} on {name}"
    with cat.open_store(db) as store:
        cursor = fill(store, test)
        last = schema.sessions.c.change > int(cursor)
        read = schema.steps.select().join(schema.sessions).where(last)
        floor, _ = timed(partial(store.database.rows, read), 5)
        for which, arguments in (("", {"cursor": cursor}), (" in progress", {"over": False})):
            seconds, page = timed(partial(cat.page_of_sessions, store, **arguments), 5)
            job = f"store: a page of {len(page.sessions)} sessions{which}, {among}"
            yield Row(job, seconds, "reading 100 logs, unparsed", floor)
    cat.open_store(empty).close()
    full, none = (timed(partial(command, "sessions", "list", "--db", d))[0] for d in (db, empty))
    yield Row(f"`sessions list`, {among}", full, "the same on an empty store", none)


def rows():
    test = cat.AdaptiveTest("practice", "standard")
    with tempfile.TemporaryDirectory() as folder:
        yield from store_rows("SQLite", f"{folder}/full.db", f"{folder}/empty.db", test)
    if services.POSTGRES_PROGRAMS:
        with services.postgres() as cluster:
            yield from store_rows(
                "PostgreSQL", cluster.new_database(), cluster.new_database(), test
            )
