"""The entry point. It loads only the subcommand that was asked for."""

import atexit
import gc
import logging
import os
import sys
import warnings
from importlib import import_module
from io import TextIOWrapper
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cat_engine.cli.output import say
from cat_engine.errors import InputError, unknown
from cat_engine.version import __version__

COMMANDS = (
    *("take", "compare", "simulate", "design", "score", "next", "assemble"),
    *("calibrate", "improve", "dimensions", "link", "norm", "bank", "sessions", "tests"),
    *("serve", "invite"),
)
"""Each names a module of this package whose `app` is a Typer."""


class _Lazy(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(str(unknown("command", cmd_name, COMMANDS)))
        command = typer.main.get_command(import_module(f"cat_engine.cli.{cmd_name}").app)
        command.name = cmd_name
        return command


# Typer's own tracebacks print local variables, among them answer keys.
app = typer.Typer(
    cls=_Lazy, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _version(asked: bool) -> None:
    if asked:
        print(f"cat-engine {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Print it.")
    ] = False,
) -> None:
    """Computer adaptive testing: take a test, compare designs, build a bank, serve it."""


class _Notes(logging.Handler):
    """Shows how each file was read."""

    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def main(arguments: list[str] | None = None) -> None:
    # Imports make many objects and no garbage, and the system frees them faster at the end.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    # Looking for pydantic's plugins reads every installed package, and they would see answer keys.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):  # A Windows pipe could not otherwise carry θ.
            stream.reconfigure(encoding="utf-8", errors="replace")
    files = logging.getLogger("cat_engine.formats")
    files.setLevel(logging.INFO)
    files.handlers = [_Notes()]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            app(arguments, prog_name="cat-engine")
    except (InputError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(1)
