"""`take` driven through a real terminal, for tests, drills and benchmarks."""

import os
import select
import subprocess
import sys
import termios
import time
from contextlib import suppress

import pyte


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

    def clear(self):
        """Forget what plain mode has printed, so that `wait` sees only what is new."""
        self._screen.reset()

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
