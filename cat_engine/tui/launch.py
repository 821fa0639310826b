"""Chooses a front end, runs it, and leaves the session in order."""

import io
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from cat_engine.errors import InputError
from cat_engine.tui import plain
from cat_engine.tui.proctor import Proctor

_ENDINGS = [getattr(signal, name) for name in ("SIGHUP", "SIGTERM") if hasattr(signal, name)]


def front_end(line_by_line: bool) -> ModuleType:
    """`app` or `plain`. Each has `HOW_TO_ANSWER` and `run(proctor)`."""
    if not (sys.stdin and sys.stdout and sys.stderr):
        raise InputError("a test needs standard input and output, and one of them is closed")
    able = sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()
    if line_by_line or not able or os.environ.get("TERM") == "dumb":
        return plain
    return import_module("cat_engine.tui.app")


def run_test(proctor: Proctor, front: ModuleType) -> str:
    """Run until the candidate finishes or leaves, and return any parting message."""
    for stream in (sys.stdin, sys.stdout):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in _ENDINGS}
    try:
        front.run(proctor)
    except (EOFError, KeyboardInterrupt):
        with suppress(OSError):
            print(flush=True)
    finally:
        for number in _ENDINGS:  # A closing terminal sends more than one.
            signal.signal(number, signal.SIG_IGN)
        farewell = proctor.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)
    return farewell
