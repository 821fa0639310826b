"""Sessions on two workers while things break: `python -m simulations.failure_drill [SESSIONS]`.

Clients retry, post twice and race themselves. Meanwhile workers are killed with SIGKILL and the
database is crashed and restarted; for SQLite, that means killing every worker at once. Afterwards
each stored session is compared with what was acknowledged, and with the same test run in memory.
"""

import itertools
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
from pydantic import TypeAdapter

import cat_engine as cat
from simulations import services

CLIENTS = 8
PATIENCE_SECONDS = 120
FAULTS = ("lost or doubled", "replies that differ", "races without one winner", "wrong results")


class Drill:
    def __init__(self, service, postgres, sessions, blows):
        self._service, self._postgres = service, postgres
        self._blows = {sessions * (n + 1) // (blows + 1): n for n in range(blows)}
        self._http = httpx.Client(base_url=service.address, timeout=30, trust_env=False)
        self._twins = ThreadPoolExecutor(2 * CLIENTS)
        self._counting, self._breaking = threading.Lock(), threading.Lock()
        self.counts = Counter(dict.fromkeys(FAULTS, 0))

    def sit(self, index):
        """One candidate's test: its id, the choices acknowledged, and the result."""
        luck, credential = random.Random(index), self._service.credential
        start = ("POST", "/v1/sessions", credential, {"candidate": str(index)}, f"sitting {index}")
        admission = self._together(start, start)[0].raise_for_status().json()
        url, token, choices = f"/v1/sessions/{admission['session']}", admission["token"], []
        state = self._send("GET", f"{url}/item", token).raise_for_status().json()
        while item := state["item"]:
            if item["number"] == 2 and index in self._blows:
                self._strike(self._blows[index])
            choice, state = self._answer(url, token, item, luck)
            choices.append(choice)
        result = self._send("GET", f"{url}/result", credential).raise_for_status()
        return admission["session"], choices, result.content

    def count(self, name, amount=1):
        with self._counting:
            self.counts[name] += amount

    def _answer(self, url, token, item, luck):
        choice, rival = luck.sample(sorted(item["options"]), 2)
        sent = luck.choices([[choice], [choice, choice], [choice, rival]], [8, 1, 1])[0]
        bodies = ({"number": item["number"], "choice": letter} for letter in sent)
        replies = self._together(*(("POST", f"{url}/answers", token, body) for body in bodies))
        if rival in sent:
            self.count("races")
            self.count(FAULTS[2], sorted(reply.status_code for reply in replies) != [200, 409])
        elif len(sent) == 2:
            self.count("duplicates")
            self.count(FAULTS[1], replies[0].content != replies[1].content)
        winner = 0 if replies[0].is_success else -1
        self.count("answers")
        return sent[winner], replies[winner].raise_for_status().json()

    def _together(self, *requests):
        return list(self._twins.map(lambda request: self._send(*request), requests))

    def _send(self, method, url, token, body=None, key=""):
        headers = {"Authorization": f"Bearer {token}", "Idempotency-Key": key}
        if random.random() < 0.2:  # A new connection may reach the other worker.
            headers["Connection"] = "close"
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                reply = self._http.request(method, url, headers=headers, json=body)
                if reply.status_code != 503:
                    return reply
            self.count("retries")
            time.sleep(0.1)
        raise TimeoutError(f"{method} {url} got no answer")

    def _strike(self, blow):
        """Every third blow falls on the database, starting with the first."""
        with self._breaking:
            on_database = blow % 3 == 0
            self.count("database restarts", on_database)
            if on_database and self._postgres:
                self._postgres.crash()
                self._postgres.start()
                return
            services.wait_for(lambda: len(self._service.workers()) == 2)
            for worker in self._service.workers()[: 2 if on_database else 1]:
                worker.kill()
                self.count("workers killed")
            services.wait_for(lambda: len(self._service.workers()) < 2)


def drill(db, postgres=None, sessions=1000, blows=15, options=()):
    """The counts of what happened. Those named in `FAULTS` must be 0."""
    with services.serving("--db", db, "--workers", 2, *options) as service:
        run = Drill(service, postgres, sessions, blows)
        with ThreadPoolExecutor(CLIENTS) as clients:
            sat = list(clients.map(run.sit, range(sessions)))
    with cat.open_store(db) as store:
        stored = Counter(summary.id for summary in store.sessions())
        run.count("sessions", stored.total())
        run.count(FAULTS[0], stored != Counter(session_id for session_id, _, _ in sat))
        for session_id, choices, result in sat:
            session = store.load(session_id)
            logged = [event.choice for event in session.events if event.kind == "answered"]
            run.count(FAULTS[0], logged != choices)
            run.count(FAULTS[3], not is_reproduced(session, choices, result))
    return run.counts


RESULT = TypeAdapter(cat.Result)


def is_reproduced(stored, choices, result):
    """Whether the same seed and choices, with no store or server, give the same test and result."""
    fresh = cat.Session(stored.plan, stored.candidate)
    for choice in itertools.takewhile(lambda _: fresh.next_item(), choices):
        fresh.answer(fresh.pending.id, choice=choice)
    same_items = list(fresh.answers()) == list(stored.answers())
    return same_items and fresh.result() == stored.result() == RESULT.validate_json(result)


def main(sessions=1000):
    with tempfile.TemporaryDirectory() as folder, services.postgres() as cluster:
        runs = {
            "SQLite": drill(f"{folder}/drill.db", None, sessions),
            "PostgreSQL": drill(cluster.new_database(), cluster, sessions),
        }
    for name, counts in runs.items():
        print(f"{name}: " + ", ".join(f"{what} {count:,}" for what, count in counts.items()))
    return any(counts[fault] for counts in runs.values() for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
