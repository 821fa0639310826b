"""`take` killed with SIGKILL, again and again: `python -m simulations.kill_drill [KILLS]`."""

import os
import random
import sys
import tempfile
import threading
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import cat_engine as cat
from simulations.benchmarks.harness import random_bank
from simulations.terminal import Terminal, signs_of

_KEYS = {"clear": "\x1b[3~\r", "flag": "!\r", "back": "\x1b[D"}
_WORDS = {"clear": "clear\r\r", "flag": "flag\r\r", "back": "previous\r"}


def survive_kills(folder, kills, seed=0):
    """Kill `take` at random moments while it is answering as fast as it can, by turns in the app
    and in plain mode. Checks the store after each kill, and returns the answers kept."""
    rng, db = random.Random(seed), Path(folder) / "killed.db"
    timing = {"test_minutes": 600}
    test = cat.AdaptiveTest(_bank(1000), cat.Design(stopping={"max_items": 500}, timing=timing))
    twin = test.start(seed)
    with cat.open_store(db) as store:
        session_id = store.add(test.start(seed))
    for kill in range(kills):
        with _resumed(db, session_id, kill) as terminal:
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


def drafts_survive_kills(folder, kills, seed=0, size=60):
    """The same within one module, while the candidate goes to and fro, answering, changing,
    clearing and flagging. Returns how many such changes were kept."""
    rng, db, bank = random.Random(seed), Path(folder) / "drafts.db", _bank(size)
    panel = {"modules": [{"name": "1", "stage": 1, "items": list(bank.ids)}]}
    test = cat.AdaptiveTest(bank, cat.Design(panels=[panel]))
    with cat.open_store(db) as store:
        session_id = store.add(test.start(seed))
    seen, changes = [("", False)] * size, 0  # Each draft and flag, as the screen has confirmed it.
    for kill in range(kills):
        keys = _WORDS if kill % 2 else _KEYS
        with _resumed(db, session_id, kill) as terminal:
            place = [draft for draft, _ in seen].index("")
            terminal.wait(f"Question {place + 1} of")
            with suppress(EOFError, OSError):
                for moves in count():
                    (draft, flagged), typed = seen[place], rng.choice("ABCD")
                    ways = [
                        *[(f"{typed}\r", (typed, flagged), 1)] * 3,
                        (keys["clear"], ("", flagged), 1),
                        (keys["flag"], (draft, not flagged), 1),
                    ] * (place < size - 1) + [(keys["back"], seen[place], -1)] * 3 * (place > 0)
                    press, state, move = rng.choice(ways)
                    unconfirmed = [*seen[:place], state, *seen[place + 1 :]]
                    if kill % 2:
                        terminal.clear()
                    pressed = terminal.press(press)
                    step = terminal.wait(f"Question {place + move + 1} of") - pressed
                    changes += unconfirmed != seen
                    seen, place = unconfirmed, place + move
                    if moves == 3:
                        threading.Timer(rng.uniform(0, 6 * step), terminal.process.kill).start()
        with cat.open_store(db) as store:
            stage = store.load(session_id).stage
        stored = [(stage.drafts.get(item.id, ""), item.id in stage.flagged) for item in stage.items]
        assert stored in (seen, unconfirmed), f"kill {kill} lost or changed a draft or a flag"
        seen = stored
    return changes


def _bank(size):
    text = {"options": ("w", "x", "y", "z"), "key": "A"}
    return cat.Bank(replace(item, stem=f"Item {item.id}?", **text) for item in random_bank(size))


@contextmanager
def _resumed(db, session_id, kill):
    with Terminal("--db", db, "--resume", session_id, *["--plain"] * (kill % 2)) as terminal:
        terminal.wait("Welcome back", "Enter")
        terminal.press("\r")
        if not kill:
            terminal.wait("Begin")
            terminal.press("\r")
        yield terminal


def _choices(session):
    return [(item, answer.choice) for item, answer in session.answers().items()]


def main(kills=50):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["CAT_ENGINE_HOME"] = folder
        kept, changes = survive_kills(folder, kills), drafts_survive_kills(folder, kills)
    print(f"{kills} SIGKILLs: the same pending item each time, and all {kept} answers kept")
    print(f"{kills} SIGKILLs within a module: all {changes} changes to drafts and flags kept")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
