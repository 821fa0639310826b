"""`take` killed with SIGKILL, again and again: `python -m simulations.kill_drill [KILLS]`."""

import os
import random
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import cat_engine as cat
from simulations.benchmarks.harness import random_bank
from simulations.terminal import Terminal, signs_of


def survive_kills(folder, kills, seed=0):
    """Kill `take` at random moments while it is answering as fast as it can, by turns in the app
    and in plain mode. Checks the store after each kill, and returns the answers kept."""
    rng, db = random.Random(seed), Path(folder) / "killed.db"
    timing = {"test_minutes": 600}
    text = {"options": ("w", "x", "y", "z"), "key": "A"}
    bank = cat.Bank(replace(item, stem=f"Item {item.id}?", **text) for item in random_bank(1000))
    test = cat.AdaptiveTest(bank, cat.Design(stopping={"max_items": 500}, timing=timing))
    twin = test.start(seed)
    with cat.open_store(db) as store:
        session_id = store.add(test.start(seed))
    for kill in range(kills):
        with Terminal("--db", db, "--resume", session_id, *["--plain"] * (kill % 2)) as terminal:
            terminal.wait("Welcome back", "Enter")
            terminal.press("\r")
            if not kill:
                terminal.wait("Begin")
                terminal.press("\r")
            terminal.wait(*signs_of(twin))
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
    return len(twin.answers())


def _choices(session):
    return [(item, answer.choice) for item, answer in session.answers().items()]


def main(kills=50):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CAT_ENGINE_HOME"] = folder
        kept = survive_kills(folder, kills)
    print(f"{kills} SIGKILLs: the same pending item each time, and all {kept} answers kept")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
