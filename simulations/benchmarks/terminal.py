"""`take` in a real terminal, replaying a session, and the `sessions` commands on a large store."""

import random
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace

import cat_engine as cat
from simulations.benchmarks.harness import Row, random_bank, timed
from simulations.terminal import Terminal, whole_test

_LIBRARIES = "import numpy, polars, pydantic, sqlalchemy, textual.app, typer"


def _first_screen(*arguments):
    with tempfile.TemporaryDirectory() as home, Terminal(*arguments, CAT_ENGINE_HOME=home) as t:
        return t.wait("Welcome") - t.started


def _take_rows():
    floor, _ = timed(lambda: subprocess.run([sys.executable, "-c", _LIBRARIES], check=True), 5)
    for job, arguments in (("take", ()), ("take --plain", ("--plain",))):
        seconds = statistics.median(_first_screen(*arguments) for _ in range(3))
        yield Row(f"{job}: first screen, first run", seconds, "importing the libraries", floor)
    twin = cat.AdaptiveTest("practice", "practice").start(1)
    with (
        tempfile.TemporaryDirectory() as home,
        Terminal("--seed", 1, CAT_ENGINE_HOME=home) as terminal,
    ):
        delays = whole_test(terminal, twin, settle=0.06)
    note = f"from Enter to drawn, with the commit; the slowest: {max(delays) * 1000:.0f} ms"
    yield Row("take: next item", statistics.median(delays), "the target", 0.05, note)


def _session_rows(name, test):
    def sit():
        session, rng = test.start(1), random.Random(0)
        while item := session.next_item():
            session.answer(item.id, correct=rng.random() < 0.6)
        return session

    live, session = timed(sit, 9)
    saved = session.to_json()
    jobs = {"resume": lambda: test.resume(saved), "rescore": lambda: session.rescore(test.bank)}
    for job, call in jobs.items():
        yield Row(f"`{job}`, {name}", timed(call, 9)[0], "taking the test", live)


def _store_rows(store, size):
    test, rng = cat.AdaptiveTest("practice", "practice"), random.Random(0)
    for seed in range(size):
        with store.change(store.add(test.start(seed))) as session:
            while item := session.next_item():
                session.answer(item.id, choice=rng.choice(item.key + item.letters))
    replay, _ = timed(lambda: [store.load(summary.id) for summary in store.sessions()], 1)
    jobs = (cat.list_sessions, cat.export_scores, cat.export_responses)
    for job in jobs:
        seconds, frame = timed(lambda job=job: job(store))
        name = f"{job.__name__}: {size:,} sessions"
        yield Row(name, seconds, "replaying each", replay, f"{len(frame):,} rows")
    bank = cat.Bank([*test.bank, cat.Item("new", "math", b=0.0)], test.bank.name)
    seconds, frame = timed(lambda: cat.rescore_sessions(store, bank), 1)
    moved = (frame["theta_after"] - frame["theta_before"]).abs().max()
    note = f"the same parameters move θ by {moved:.1g}"
    yield Row(f"rescore_sessions: {size:,} sessions", seconds, "replaying each", replay, note)


def rows():
    yield from _take_rows()
    yield from _session_rows("the practice test", cat.AdaptiveTest("practice", "practice"))
    items = (replace(item, section=f"s{n % 20}") for n, item in enumerate(random_bank(50_000)))
    large = cat.AdaptiveTest(cat.Bank(items), cat.Design(stopping={"total_items": 300}))
    yield from _session_rows("300 of 50,000 items in 20 sections", large)
    for size in (20, 500):
        with tempfile.TemporaryDirectory() as folder, cat.open_store(f"{folder}/s.db") as store:
            yield from _store_rows(store, size)
