"""The options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

BankOption = Annotated[str, Option("--bank", help="A bundled bank's name, or a file.")]
ScalingOption = Annotated[
    float | None, Option("--scaling", help="1 or 1.7, for a bank file that does not say.")
]
DesignOption = Annotated[str, Option("--design", help="A bundled design's name, or a TOML file.")]
ExamineesOption = Annotated[int, Option("--examinees", min=1, help="How many people to simulate.")]
SeedOption = Annotated[int, Option("--seed", min=0, help="The same seed gives the same output.")]
WorkersOption = Annotated[
    int | None, Option("--workers", min=1, help="Cores to use.", show_default="all")
]
OutOption = Annotated[
    Path | None, Option("--out", help="A file, in the format of its extension; - is CSV on stdout.")
]
JsonOption = Annotated[bool, Option("--json", help="Print everything as JSON.")]
ReportOption = Annotated[
    Path | None, Option("--report", help="Write a self-contained HTML page with plots.")
]
EncodingOption = Annotated[
    str | None, Option("--encoding", help="The input's encoding, such as cp1250.")
]
DbOption = Annotated[
    str | None,
    Option("--db", help="A SQLite file or a database URL.", show_default="your data folder"),
]


def subcommand(help: str | None = None) -> typer.Typer:
    """The `app` of a command's module. `help` is for a group of commands."""
    return typer.Typer(add_completion=False, help=help, no_args_is_help=help is not None)
