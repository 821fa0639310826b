"""The service under load on loopback, against a bare endpoint that commits one row.

Both run on one worker, with the same web server, connection pool and durability. Only the service
checks a token and writes a log. Its candidates are at every stage of the `standard` design, so the
answers include last ones, which issue a result.
"""

import asyncio
import json
import sys
import tempfile
import time
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

import numpy as np
import psutil
import sqlalchemy as sql
from fastapi import FastAPI
from pydantic import BaseModel

import cat_engine as cat
from cat_engine.server import run
from cat_engine.server.service import new_token
from cat_engine.store import schema
from cat_engine.store.service import digest
from simulations import services
from simulations.benchmarks.harness import Row
from simulations.benchmarks.store import copy_sessions, step

ORIGINALS, COPIES = 104, 51
"""Enough sessions that 5,000 are still open after a round of answers."""
CONNECTIONS, SLICES, STORED = 16, 5, 100_000

BARE = sql.Table(
    "bare",
    sql.MetaData(),
    sql.Column("session", sql.Text, primary_key=True),
    sql.Column("number", sql.Integer, primary_key=True),
    sql.Column("choice", sql.Text),
)


class Sent(BaseModel):
    number: int
    choice: str


def bare_app(db):
    app, database = FastAPI(), cat.open_store(db).database
    database.write(sql.schema.CreateTable(BARE))
    app.get("/health")(lambda: {})

    @app.post("/v1/sessions/{session}/answers")
    def answer(session: str, body: Sent) -> dict[str, bool]:
        return {"saved": database.add(BARE, session=session, **dict(body))}

    return app


class Seat(NamedTuple):
    session: str
    token: str
    number: int
    """Of the pending item."""
    length: int

    def request(self):
        body = json.dumps({"number": self.number, "choice": "ABCD"[hash(self) % 4]})
        return (
            f"POST /v1/sessions/{self.session}/answers HTTP/1.1\r\nHost: localhost\r\n"
            f"Authorization: Bearer {self.token}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}"
        ).encode()


def seats(store, test):
    """Open sessions, as many at each stage of the test. Most are copies, which is far quicker."""
    luck, originals = np.random.default_rng(0), []
    length = sum(test.start().lengths.values())
    for seed in range(ORIGINALS):
        session_id, number = store.add(test.start(seed)), seed % length + 1
        for _ in range(number):
            store.apply(session_id, partial(step, right=luck.random() < 0.65))
        originals.append(Seat(session_id, new_token(session_id), number, length))
    for copy in range(COPIES):
        group = originals
        if copy:
            copy_sessions(store, ORIGINALS, copy)
            group = [s._replace(session=f"{s.session[:8]}{copy:04}") for s in group]
            group = [s._replace(token=new_token(s.session)) for s in group]
        tokens = [
            {"digest": digest(s.token), "scope": "candidate", "session": s.session} for s in group
        ]
        store.database.write(schema.tokens.insert().values(tokens))
        yield from group


async def post_all(address, requests):
    """Each request's seconds. A client this bare leaves the processors to the server."""
    waiting, seconds, url = iter(requests), [], urlsplit(address)

    async def client():
        reader, writer = await asyncio.open_connection(url.hostname, url.port)
        for request in waiting:
            start = time.perf_counter()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            if not head.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(body)
            seconds.append(time.perf_counter() - start)
        writer.close()

    await asyncio.gather(*(client() for _ in range(CONNECTIONS)))
    return seconds


def round_of_answers(job, service, bare, everyone):
    """The two take turns, so that a busy moment on the machine falls on both."""
    totals, waits = [0.0, 0.0], [[], []]
    workers = [psutil.Process(server.process.pid) for server in (service, bare)]
    before = np.array([sum(worker.cpu_times()[:2]) for worker in workers])
    for part in range(SLICES):
        requests = [seat.request() for seat in everyone[part::SLICES]]
        for side, server in enumerate((service, bare)):
            start = time.perf_counter()
            waits[side] += asyncio.run(post_all(server.address, requests))
            totals[side] += time.perf_counter() - start
    ours, theirs = (total / len(everyone) for total in totals)
    p99 = [1000 * np.percentile(seconds, 99) for seconds in waits]
    cpu = 1000 * ([sum(worker.cpu_times()[:2]) for worker in workers] - before) / len(everyone)
    memory = workers[0].memory_info().rss / 2**20
    notes = (
        f"{1 / ours:,.0f} against {1 / theirs:,.0f} a second; 99th percentile {p99[0]:.0f} against "
        f"{p99[1]:.0f} ms; processor {cpu[0]:.2f} against {cpu[1]:.2f} ms; "
        f"{len(everyone):,} open sessions; worker {memory:.0f} MB"
    )
    return Row(job, ours, "a bare endpoint that commits one row", theirs, notes)


def load_rows(name, db, test):
    with cat.open_store(db) as store:
        everyone = list(seats(store, test))
    with services.serving("--db", db) as service, services.running(__name__, db) as bare:
        for state in ("replayed first, as after a restart", "in memory"):
            job = f"serve: an answer on {name}, session {state}"
            yield round_of_answers(job, service, bare, everyone)
            everyone = [s._replace(number=s.number + 1) for s in everyone if s.number < s.length]


def whole_tests(store, test):
    """Seconds for an answer, over whole tests."""
    ids = [store.add(test.start(seed)) for seed in range(4)]
    start = time.perf_counter()
    answers = sum(1 for i in ids for _ in iter(partial(store.apply, i, step), None))
    return (time.perf_counter() - start) / answers


def growth_row(folder, test):
    with cat.open_store(f"{folder}/new.db") as new, cat.open_store(f"{folder}/full.db") as full:
        for seed in range(100):
            session_id = full.add(test.start(seed))
            for _ in range(3):
                full.apply(session_id, step)
        for copy in range(1, STORED // 100):
            copy_sessions(full, 100, copy)
        turns = [[whole_tests(store, test) for store in (full, new)] for _ in range(9)]
    many, few = np.median(turns, axis=0)
    job = f"store: an answer on SQLite, among {STORED:,} sessions"
    return Row(job, many, "the same in a new store", few)


def rows():
    test = cat.AdaptiveTest("practice", "standard")
    with tempfile.TemporaryDirectory() as folder:
        yield from load_rows("SQLite", f"{folder}/load.db", test)
        yield growth_row(folder, test)
    if services.POSTGRES_PROGRAMS:
        with services.postgres() as cluster:
            yield from load_rows("PostgreSQL", cluster.new_database(), test)


if __name__ == "__main__":
    with run.listen("127.0.0.1", 0) as listener:
        print(f"http://127.0.0.1:{listener.getsockname()[1]}\nno-credential", flush=True)
        run.run(partial(bare_app, sys.argv[1]), listener, workers=1)
