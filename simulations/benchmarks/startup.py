"""How soon a new process answers, with bytecode compiled."""

import subprocess
import sys

from simulations.benchmarks.harness import Row, timed

FIRST_ITEM = "import cat_engine as cat; cat.AdaptiveTest(cat.load_bank({!r})).start().next_item()"


def seconds(*arguments):
    command = [sys.executable, *arguments]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True), 7)[0]


def rows():
    floor = seconds("-c", "import typer.rich_utils")
    yield Row(
        "`cat-engine --help`", seconds("-m", "cat_engine", "--help"), "importing Typer", floor
    )
    floor = seconds("-c", "import numpy; from pydantic import BaseModel")
    for bank in ("asvab-like", "practice"):
        ours = seconds("-c", FIRST_ITEM.format(bank))
        job = f"`import cat_engine` to the first item of {bank}"
        yield Row(job, ours, "importing NumPy and pydantic", floor)
