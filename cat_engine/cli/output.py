"""What commands print. Results go to stdout; progress, warnings and errors to stderr."""

import json
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cat_engine.errors import printable
from cat_engine.report.text import Text, cell_text, is_numeric


def say(message: str) -> None:
    """Tell the user something that is not a result."""
    print(printable(with_flags(message)), file=sys.stderr)


def with_flags(message: str) -> str:
    """A library's message with its arguments spelt as the command line's options.

    `scaling=` becomes --scaling, `blank="wrong"` --blank wrong, and `dry_run=True` --dry-run.
    """

    def flag(argument: re.Match[str]) -> str:
        name, value = argument[1].replace("_", "-"), argument[2].strip('"')
        return f"--{name}" if value in ("", "True") else f"--{name} {shlex.quote(value)}"

    return re.sub(r"`([a-z][a-z_]*)=([^`\n]*)`", flag, message)


def print_parts(text: Text) -> None:
    """Print a result's paragraphs and tables, with a blank line between them."""
    for place, part in enumerate(text):
        if place:
            print()
        if isinstance(part, str):
            print_text(with_flags(part))
        else:
            print_table(*part)


def print_text(text: str) -> None:
    """Print a paragraph of a result, wrapped to the terminal."""
    from rich.console import Console
    from rich.text import Text as Plain

    Console(soft_wrap=not sys.stdout.isatty()).print(Plain(printable(text)))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    """Print a short table. Floats get three decimals, and columns of numbers align right."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text as Plain

    cells = [[printable(cell_text(value)) for value in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for column, name in enumerate(header):
        numeric = is_numeric(row[column] for row in cells)
        table.add_column(
            Plain(printable(name)), justify="right" if numeric else "left", overflow="fold"
        )
    console = Console(width=None if sys.stdout.isatty() else 200)
    columns = list(zip(header, *cells, strict=True))
    width = sum(max(map(cell_len, column)) + 3 for column in columns)
    if cells and width <= console.width and all("".join(row).isprintable() for row in cells):
        # Nothing wraps, and Rich draws one row of tall cells far sooner than many rows.
        cells = [["\n".join(column[1:]) for column in columns]]
    for row in cells:
        table.add_row(*map(Plain, row))
    if title:
        console.print(Plain(printable(title), style="bold"))
    console.print(table)


def print_json(value: Any) -> None:
    """Print strict JSON: arrays become lists, and NaN becomes null."""
    from pydantic_core import to_json

    text = to_json(value, inf_nan_mode="null", fallback=lambda array: array.tolist())
    print(json.dumps(json.loads(text), indent=2))


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """Show a bar on a terminal while a job runs. Call what it yields with (done, total)."""
    if not sys.stderr.isatty():
        yield _reporter(description)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _reporter(description: str) -> Callable[[float, float], None]:
    """Progress for a log: a line every few seconds."""
    due = time.monotonic() + 2

    def report(done: float, total: float) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + 5
            say(f"{description}: {done / max(total, 1):.0%}")

    return report
