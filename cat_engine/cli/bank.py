"""`cat-engine bank`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.options import JsonOption, ReportOption, subcommand
from cat_engine.cli.output import print_json, print_parts, say

app = subcommand("Look at a bank, check it, convert it, or start your own.")

BankArgument = Annotated[str, Argument(metavar="BANK", help="A bundled bank's name, or a file.")]


@app.command()
@with_bank_options
def show(
    bank: BankArgument,
    items: Annotated[bool, Option("--items", help="List every item, without its key.")] = False,
    as_json: JsonOption = False,
    report: ReportOption = None,
    *,
    bank_options: BankOptions,
) -> None:
    """What a bank holds, and how precisely it measures along θ."""
    from cat_engine.api.banks import BankSummary
    from cat_engine.cli.results import Results

    results = Results([bank], [], report, as_json)
    results.emit(BankSummary(bank_options.load(bank), items))


@app.command()
@with_bank_options
def check(
    bank: BankArgument,
    as_json: JsonOption = False,
    *,
    bank_options: BankOptions,
) -> None:
    """List every problem with its row and column. Errors give exit code 1."""
    from cat_engine.api.banks import check_bank

    findings = check_bank(bank, **bank_options.given)
    if as_json:  # A bare list, which is what scripts read.
        print_json(findings.to_dict()["findings"])
    else:
        print_parts(findings.text())
    raise Exit(int(any(finding.level == "error" for finding in findings)))


@app.command()
@with_bank_options
def convert(
    bank: BankArgument,
    out: Annotated[Path, Option(help="The new bank: .csv, .tsv, .xlsx, .parquet, .json or -.")],
    attributes: Annotated[
        Path | None, Option(help="A second table about the same items, matched by id.")
    ] = None,
    constraints: Annotated[Path | None, Option(help="TestDesign's table of constraints.")] = None,
    design_out: Annotated[
        Path | None, Option(help="The design file to write those constraints to.")
    ] = None,
    *,
    bank_options: BankOptions,
) -> None:
    """Save any bank in our formats: from mirt, irtQ, Winsteps, TestDesign, QTI and others."""
    from cat_engine.api.banks import convert_bank

    converted = convert_bank(
        bank, out, constraints, design_out, attributes=attributes, **bank_options.given
    )
    if str(out) != "-":
        design = f", and their constraints to {design_out}" if design_out else ""
        say(f"Wrote {len(converted):,} items to {out}{design}.")


@app.command()
def new(
    file: Annotated[Path, Argument(help="The spreadsheet to write, such as questions.xlsx.")],
) -> None:
    """Write a starter spreadsheet for your own questions."""
    from shlex import quote

    from cat_engine.api.banks import new_bank

    new_bank(file)
    name = quote(str(file))
    say(
        f"Wrote {file}. Type over its examples, a row for each question. A key may be a letter, "
        "several such as A,C, or a number to type. Then:\n"
        f"  cat-engine bank check {name}\n"
        f"  cat-engine take --bank {name}\n"
        "Once enough people have answered, `cat-engine calibrate` makes it an adaptive bank."
    )
