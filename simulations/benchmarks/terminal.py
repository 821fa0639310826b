"""`take` in a real terminal, and the `sessions` commands on a store of many sessions."""

import os
import random
import select
import statistics
import subprocess
import sys
import tempfile
import termios
import threading
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import pyte

import cat_engine as cat
from cat_engine.api import records
from simulations.benchmarks.harness import Row, random_bank, timed

_LIBRARIES = "import numpy, polars, pydantic, sqlalchemy, textual.app, typer"


class Terminal:
    """`cat-engine take` on a pseudo-terminal of 80 × 24, and what its screen shows."""

    def __init__(self, *arguments, **environment):
        self._end, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        self._screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self._screen)
        self.output = b""
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            [sys.executable, "-m", "cat_engine", "take", *map(str, arguments)],
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            env={**inherited, "TERM": "xterm-256color", **environment},
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        self.hang_up()

    @property
    def text(self):
        return " ".join(" ".join(self._screen.display).split())

    def hang_up(self):
        if self._end is not None:
            os.close(self._end)
            self._end = None

    def press(self, keys):
        """Type, and return the time."""
        os.write(self._end, keys.encode())
        return time.perf_counter()

    def wait(self, *texts, settle=0.0):
        """The time at which the screen came to show these texts. Raises `EOFError` if the program
        ends first. Output is gathered until a lull of `settle`, since emulating it is slow."""
        give_up, seen = time.perf_counter() + 30, None

        def shown():
            screen = self.text
            return all(text in screen for text in texts)

        while not shown():
            if time.perf_counter() > give_up:
                raise TimeoutError(f"{texts} never showed on: {self.text}")
            for arrived, chunk in self._read(settle):
                self.output += chunk
                self._stream.feed(chunk)
                seen = seen or (shown() and arrived)
        return seen

    def _read(self, settle):
        chunks = []
        while select.select([self._end], [], [], settle if chunks else 1)[0]:
            chunk = b""
            with suppress(OSError):  # How Linux reports that the other end has closed.
                chunk = os.read(self._end, 65536)
            if not chunk and not chunks:
                raise EOFError(self.text)
            if not chunk:
                break
            chunks.append((time.perf_counter(), chunk))
        return chunks


def signs_of(session):
    """What the screen shows of a twin session's next item."""
    opening = " ".join(session.next_item().stem.split()[:4])
    return f"Question {session.status().answered + 1} of", opening


def whole_test(terminal, twin, settle=0.0):
    """Answer as `twin` does from the welcome to the results. Returns each next item's delay."""
    for page in ("Welcome", "sample"):
        terminal.wait(page)
        terminal.press("\r")
    delays, section, pressed = [], None, None
    while item := twin.next_item():
        if item.section != section:
            terminal.wait("Begin")
            pressed, section = terminal.press("\r"), item.section
        delays.append(terminal.wait(*signs_of(twin), settle=settle) - pressed)
        choice = item.key if len(delays) % 3 else "A"
        terminal.press(choice.lower())
        terminal.wait(f"● {choice}", settle=settle)
        twin.answer(item.id, choice=choice)
        pressed = terminal.press("\r")
    terminal.wait("Your results", "Close")
    return delays


def survive_kills(folder, kills, seed=0):
    """Kill `take` at random moments while it is answering as fast as it can, by turns in the app
    and in plain mode. Returns the answers kept, and the seconds to each resumed item."""
    rng, db = random.Random(seed), Path(folder) / "killed.db"
    timing = {"test_minutes": 600}
    text = {"options": ("w", "x", "y", "z"), "key": "A"}
    bank = cat.Bank(replace(item, stem=f"Item {item.id}?", **text) for item in random_bank(1000))
    test = cat.AdaptiveTest(bank, cat.Design(stopping={"max_items": 500}, timing=timing))
    twin, restarts = test.start(seed), []
    with cat.open_store(db) as store:
        session_id = store.add(test.start(seed))
    for kill in range(kills):
        with Terminal("--db", db, "--resume", session_id, *["--plain"] * (kill % 2)) as terminal:
            terminal.wait("Welcome back", "Enter")
            terminal.press("\r")
            if not kill:
                terminal.wait("Begin")
                terminal.press("\r")
            restarts.append(terminal.wait(*signs_of(twin)) - terminal.started)
            with suppress(EOFError, OSError):
                for answered in count():
                    typed = rng.choice("ABCD")
                    pressed = terminal.press(f"{typed}\r")
                    step = terminal.wait(f"Question {twin.status().answered + 2} of") - pressed
                    twin.answer(twin.next_item().id, choice=typed)
                    if not answered:  # Anywhere in the next few steps, however fast the machine.
                        threading.Timer(rng.uniform(0, 3 * step), terminal.process.kill).start()
        with cat.open_store(db) as store:
            stored = store.load(session_id)
        if len(stored.answers()) > len(twin.answers()):  # It was committed, but not yet shown.
            twin.answer(twin.next_item().id, choice=typed)
        assert _choices(stored) == _choices(twin), f"kill {kill} lost or changed an answer"
        assert stored.pending == twin.next_item(), f"kill {kill} changed the pending item"
    return len(twin.answers()), restarts


def _choices(session):
    return [(item, answer.choice) for item, answer in session.answers().items()]


def _first_screen(*arguments):
    with tempfile.TemporaryDirectory() as home, Terminal(*arguments, CAT_ENGINE_HOME=home) as t:
        return t.wait("Welcome") - t.started


def _take_rows():
    floor, _ = timed(lambda: subprocess.run([sys.executable, "-c", _LIBRARIES], check=True), 5)
    for job, arguments in (("take", ()), ("take --plain", ("--plain",))):
        seconds = statistics.median(_first_screen(*arguments) for _ in range(3))
        yield Row(f"{job}: first screen, first run", seconds, "importing the libraries", floor)
    twin = cat.AdaptiveTest("practice", "practice").start(1)
    with Terminal("--seed", 1, "--new") as terminal:
        delays = whole_test(terminal, twin, settle=0.06)
    note = f"from Enter to drawn, with the commit; slowest of 30: {max(delays) * 1000:.0f} ms"
    yield Row("take: next item", statistics.median(delays), "the target", 0.05, note)
    with tempfile.TemporaryDirectory() as folder:
        kept, restarts = survive_kills(folder, 50)
    note = f"50 SIGKILLs: the same pending item each time, all {kept} answers kept"
    seconds = statistics.median(restarts[::2])
    yield Row("take --resume: to the pending item", seconds, "importing the libraries", floor, note)


def _store_rows(store, size):
    test, rng = cat.AdaptiveTest("practice", "practice"), random.Random(0)
    for seed in range(size):
        with store.change(store.add(test.start(seed))) as session:
            while item := session.next_item():
                session.answer(item.id, choice=rng.choice(item.key + item.letters))
    replay, _ = timed(lambda: [store.load(summary.id) for summary in store.sessions()], 1)
    jobs = (records.list_sessions, records.export_scores, records.export_responses)
    for job in jobs:
        seconds, frame = timed(lambda job=job: job(store))
        name = f"{job.__name__}: {size:,} sessions"
        yield Row(name, seconds, "replaying each", replay, f"{len(frame):,} rows")
    bank = cat.Bank([*test.bank, cat.Item("new", "math", b=0.0)], test.bank.name)
    seconds, frame = timed(lambda: records.rescore_sessions(store, bank), 1)
    moved = (frame["theta_after"] - frame["theta_before"]).abs().max()
    note = f"checks all, then commits each; the same parameters move θ by {moved:.1g}"
    yield Row(f"rescore_sessions: {size:,} sessions", seconds, "replaying each", replay, note)


def rows():
    yield from _take_rows()
    for size in (20, 500):
        with tempfile.TemporaryDirectory() as folder, cat.open_store(f"{folder}/s.db") as store:
            yield from _store_rows(store, size)
