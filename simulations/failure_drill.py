"""Timed tests on two workers while things break: `python -m simulations.failure_drill [SESSIONS]`.

Clients retry, post twice and race themselves. Meanwhile workers are killed with SIGKILL; the
database is away for longer than an item's time limit (PostgreSQL crashes, SQLite is locked); items
on show are withdrawn; and a new bank is published. Nobody restores any time. Afterwards each stored
session is compared with what its client saw, and with the same test run in memory.
"""

import math
import random
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import tomli_w
from pydantic import TypeAdapter

import cat_engine as cat
from cat_engine.adaptive.events import shown
from cat_engine.api.designs import read_toml
from cat_engine.api.folders import bundled_designs
from simulations import services

CLIENTS = 8
PATIENCE_SECONDS = 120
ITEM_SECONDS, OUTAGE_SECONDS = 6, 7
SLACK_SECONDS = 1
"""A client may be this far into an outage before it has an answer to send."""
FAULTS = (
    LOST := "answers lost or doubled",
    TIME := "sessions that lost time",
    LEAKED := "withdrawn items given",
    VERSION := "sessions on the wrong bank",
    DIFFER := "replies that differ",
    RACE := "races without one winner",
    WRONG := "wrong results",
)
RESULT = TypeAdapter(cat.Result)


@dataclass
class Sitting:
    """What one client saw."""

    asked: float
    admitted: float
    id: str
    token: str
    choices: dict[int, str | None] = field(default_factory=dict)
    """By item number, the choice acknowledged, or None if it was refused."""
    given: dict[int, float] = field(default_factory=dict)
    """By item number, when the last request whose reply held it was sent."""
    result: bytes = b""


class Drill:
    """`plan` has, by the session's index, the name of what happens as it starts."""

    def __init__(self, service, db, postgres, folder, plan):
        self._service, self._db, self._postgres = service, db, postgres
        self._folder, self._plan = folder, plan
        self._http = httpx.Client(base_url=service.address, timeout=90, trust_env=False)
        self._twins = ThreadPoolExecutor(2 * CLIENTS)
        self._counting, self._breaking = threading.Lock(), threading.Lock()
        self.counts = Counter(dict.fromkeys(FAULTS, 0))
        self._outages, self._withdrawals = [], []
        """Each from just after it began to just before it ended; each from request to reply."""
        self._withdrawn, self._publication = {}, (math.inf, math.inf)

    def count(self, name, amount=1):
        with self._counting:
            self.counts[name] += amount

    def metric(self, name):
        """A worker that is killed between a commit and its count leaves that answer out."""
        lines = self._send("GET", "/metrics").text.splitlines()
        return sum(int(float(line.split()[1])) for line in lines if line.startswith(name))

    def sit(self, index):
        luck, blow = random.Random(index), self._plan.get(index)
        if blow and blow != "withdraw":
            with self._breaking:
                getattr(self, f"_{blow}")()
        start = {"json": {"candidate": str(index)}, "key": f"sitting {index}"}
        asked, reply = time.time(), self._together("/v1/sessions", None, [start, start])[0]
        admission = reply.raise_for_status().json()
        sitting = Sitting(asked, time.time(), admission["session"], admission["token"])
        url, item = f"/v1/sessions/{sitting.id}", self._pending(sitting)
        while item:
            if blow == "withdraw" and item["number"] == 2:
                self._withdraw(url)
            item = self._answer(sitting, item, luck)
        sitting.result = self._send("GET", f"{url}/result").raise_for_status().content
        return sitting

    def _pending(self, sitting):
        return _item_in(
            self._send("GET", f"/v1/sessions/{sitting.id}/item", sitting.token), sitting
        )

    def _answer(self, sitting, item, luck):
        """Returns the next item."""
        choice, rival = luck.sample(sorted(item["options"]), 2)
        sent = luck.choices([[choice], [choice, choice], [choice, rival]], [8, 1, 1])[0]
        requests = [{"json": {"number": item["number"], "choice": letter}} for letter in sent]
        began = time.time()
        replies = self._together(f"/v1/sessions/{sitting.id}/answers", sitting.token, requests)
        taken = [(c, reply) for c, reply in zip(sent, replies, strict=True) if reply.is_success]
        sitting.choices[item["number"]] = taken[0][0] if taken else None
        if not taken:
            return self._pending(sitting)
        self.count("answers")
        following = [_item_in(reply, sitting) for _, reply in taken]
        if rival in sent:
            self.count("races")
            self.count(RACE, sorted(reply.status_code for reply in replies) != [200, 409])
        elif len(sent) == 2 and all(end < began for _, end in self._withdrawals):
            self.count("duplicates")
            self.count(DIFFER, following != following[:1] * 2)
        return following[0]

    def _together(self, url, token, requests):
        return list(self._twins.map(lambda more: self._send("POST", url, token, **more), requests))

    def _send(self, method, url, token=None, key="", **body):
        """The reply, with `sent`, the time of the try that got it."""
        token = token or self._service.credential
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
        if random.random() < 0.2:  # A new connection may reach the other worker.
            headers["Connection"] = "close"
        deadline = time.time() + PATIENCE_SECONDS
        while (sent := time.time()) < deadline:
            with suppress(httpx.TransportError):
                reply = self._http.request(method, url, headers=headers, **body)
                if reply.status_code != 503:
                    reply.sent = sent
                    return reply
            self.count("retries")
            time.sleep(0.1)
        raise TimeoutError(f"{method} {url} got no answer")

    def _withdraw(self, url):
        """The item that this session has on show."""
        if item := self._send("GET", url).json()["item"]:
            self._withdrawals.append(span := [time.time(), math.inf])
            self._send("POST", "/v1/withdrawals", json={"items": [item["id"]]}).raise_for_status()
            span[1] = self._withdrawn.setdefault(item["id"], time.time())
            self.count("withdrawals")

    def _publish(self):
        paths = {"bank": self._folder / "new" / "bank.csv", "design": self._folder / "timed.toml"}
        files = {name: (path.name, path.read_bytes()) for name, path in paths.items()}
        began = time.time()
        self._send("POST", "/v1/tests", files=files).raise_for_status()
        self._publication = began, time.time()

    def _outage(self):
        """Every second time, the workers die too."""
        with self._database_away():
            began = time.time()
            if len(self._outages) % 2:
                self._kill(2)
            time.sleep(max(began + OUTAGE_SECONDS - time.time(), 0))
            self._outages.append((began, time.time()))
        self.count("outages")

    @contextmanager
    def _database_away(self):
        if self._postgres:
            self._postgres.crash()
            yield
            self._postgres.start()
        else:
            with closing(sqlite3.connect(self._db, PATIENCE_SECONDS)) as connection:
                connection.execute("BEGIN IMMEDIATE")
                yield

    def _kill(self, how_many=1):
        services.wait_for(lambda: len(self._service.workers()) == 2)
        for worker in self._service.workers()[:how_many]:
            worker.kill()
            self.count("workers killed")
        services.wait_for(lambda: len(self._service.workers()) < 2)

    def check(self, sitting, session, is_on_new_bank):
        """Count the faults of one stored session."""
        events, ids = session.events, shown(session.events)
        choices = {ids[number - 1]: choice for number, choice in sitting.choices.items()}
        taken = [(item, choice) for item, choice in choices.items() if choice]
        refused = [item for item, choice in choices.items() if not choice]
        self.count(LOST, [(e.item, e.choice) for e in events if e.kind == "answered"] != taken)
        self.count(LOST, sum(item not in self._withdrawn for item in refused))
        self.count("withdrawn while on show", len(refused))

        given = [(ids[number - 1], at) for number, at in sitting.given.items()]
        given += [(e.item, e.at.timestamp()) for e in events if e.kind == "shown"]
        self.count(LEAKED, sum(at > self._withdrawn.get(item, math.inf) for item, at in given))

        times = [e.at.timestamp() for e in events if e.kind in ("shown", "answered")]
        held_up = [min(end, times[-1]) - max(began, times[0]) for began, end in self._outages]
        owed = sum(max(seconds - SLACK_SECONDS, 0) for seconds in held_up)
        restored = sum(e.seconds for e in events if e.kind == "time_restored")
        late = any(e.kind in ("timed_out", "not_reached") for e in events)
        self.count(TIME, late or restored < owed)
        self.count("sessions held up past their deadline", max(held_up, default=0) > ITEM_SECONDS)

        began, ended = self._publication
        self.count(VERSION, sitting.admitted < began if is_on_new_bank else sitting.asked > ended)
        self.count("sessions on the new bank", is_on_new_bank)
        self.count(WRONG, not is_reproduced(session, dict(taken), sitting.result))


def _item_in(reply, sitting):
    if item := reply.raise_for_status().json()["item"]:
        sitting.given[item["number"]] = max(reply.sent, sitting.given.get(item["number"], 0))
    return item


def is_reproduced(stored, choices, result):
    """Whether the same seed, choices and withdrawals, with no store or server, give the same items
    and result."""
    fresh, now = cat.Session(stored.plan, stored.candidate), stored.events[0].at
    for event in stored.events:
        if event.kind == "withdrawn":
            fresh.withdraw(event.items, now)
        elif event.kind == "shown" and fresh.next_item(now) != stored.plan.bank[event.item]:
            return False
        elif event.kind == "answered" and event.item in choices:
            fresh.answer(event.item, choice=choices[event.item], now=now)
    return fresh.result(now) == stored.result() == RESULT.validate_json(result)


def drill(db, postgres, bank, design, sessions, blows):
    """The counts of what happened. Those named in `FAULTS` must be 0.

    `design` has a TOML file's tables. `blows` come evenly spaced, and each is `outage`, `kill`,
    `withdraw` or `publish`.
    """
    plan = {sessions * number // (len(blows) + 1): blow for number, blow in enumerate(blows, 1)}
    timing = {"item_seconds": ITEM_SECONDS, "test_minutes": 5}
    with tempfile.TemporaryDirectory() as name:
        (new := (folder := Path(name)) / "new").mkdir()
        (folder / "timed.toml").write_text(tomli_w.dumps(design | {"timing": timing}))
        cat.save_bank(bank, folder / "bank.csv")
        cat.save_bank(cat.Bank([item.rescaled(1, 0.1) for item in bank]), new / "bank.csv")
        options = "--bank", folder / "bank.csv", "--design", folder / "timed.toml"
        with services.serving("--db", db, "--workers", 2, *options) as service:
            run = Drill(service, db, postgres, folder, plan)
            with ThreadPoolExecutor(CLIENTS) as clients:
                sat = list(clients.map(run.sit, range(sessions)))
            run.count("answers in the metrics", run.metric("cat_answers_total"))
        fingerprint = cat.load_bank(new / "bank.csv").fingerprint
    with cat.open_store(db) as store:
        stored = Counter(summary.id for summary in store.sessions())
        run.count("sessions", stored.total())
        run.count(LOST, stored != Counter(sitting.id for sitting in sat))
        for sitting in sat:
            session = store.load(sitting.id)
            run.check(sitting, session, session.plan.bank.fingerprint == fingerprint)
    return run.counts


def main(sessions=1000):
    blows = ["outage", "withdraw", "kill", "withdraw"] * 2
    test = cat.load_bank("practice"), read_toml(bundled_designs()["standard"])
    settings = *test, sessions, [*blows, "publish", *blows]
    with tempfile.TemporaryDirectory() as folder, services.postgres() as cluster:
        runs = {
            "SQLite": drill(f"{folder}/drill.db", None, *settings),
            "PostgreSQL": drill(cluster.new_database(), cluster, *settings),
        }
    for name, counts in runs.items():
        print(f"{name}: " + ", ".join(f"{what} {count:,}" for what, count in counts.items()))
    return any(counts[fault] for counts in runs.values() for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
