"""`cat-engine simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from cat_engine.cli import options, output
from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.compare import (
    AgeOption,
    ClusterOption,
    ExamineesOption,
    GroupOption,
    RulesOption,
)
from cat_engine.cli.response_options import Reading, with_response_options
from cat_engine.errors import InputError

app = options.subcommand()


@app.command()
@with_response_options
@with_bank_options
def simulate(
    bank: options.BankOption = "asvab-like",
    design: Annotated[
        str | None, Option(help="A design's name, or a TOML file.", show_default="standard")
    ] = None,
    form: Annotated[
        str | None,
        Option(help="fixed, est-a, est-b or a form's file, on the scale of any --design."),
    ] = None,
    rules: RulesOption = None,
    examinees: ExamineesOption = None,
    group: GroupOption = None,
    age: AgeOption = None,
    seed: options.SeedOption = 0,
    thetas: Annotated[
        Path | None, Option(help="True abilities: a column `theta`, or `SECTION_theta` for each.")
    ] = None,
    true_bank: Annotated[
        str | None, Option(help="The parameters by which examinees really answer.")
    ] = None,
    strand_correlation: Annotated[
        float | None,
        Option(min=0, max=1, help="Between the strands of a section.", show_default="0.95"),
    ] = None,
    calibration: Annotated[
        int | None,
        Option(help="Give the test with parameters estimated from this many answers an item."),
    ] = None,
    responses: Annotated[
        Path | None, Option(help="Replay these real answers in place of simulated ones.")
    ] = None,
    workers: options.WorkersOption = None,
    cluster: ClusterOption = None,
    out: Annotated[
        Path | None, Option(help="A table with a row for each examinee; - is CSV on stdout.")
    ] = None,
    answers: Annotated[
        Path | None, Option(help="A response table of id, item and response.")
    ] = None,
    json: options.JsonOption = False,
    report: options.ReportOption = None,
    *,
    reading: Reading,
    bank_options: BankOptions,
) -> None:
    """Give one test to simulated people, or replay real answers through it."""
    import cat_engine as cat
    from cat_engine.api.assembly import form_design, form_path, load_form
    from cat_engine.api.studies import load_rules
    from cat_engine.cli.results import Results
    from cat_engine.formats.tables import write_table

    if not responses and reading.keys() - {"encoding", "columns"}:
        raise InputError("the options for a response file need --responses")
    form_file = form and form_path(form)[0]
    inputs = [bank, design, form_file, rules, thetas, true_bank, responses, reading.get("key")]
    results = Results(inputs, [out, answers], report, json)
    if rules:
        load_rules(rules)
    items, columns = bank_options.load(bank), reading.get("columns")
    given = {"strand_correlation": strand_correlation, "calibration": calibration}
    truth = {key: value for key, value in given.items() if value is not None}
    with output.progress("Simulating") as progress:
        simulation = cat.simulate(
            items,
            load_form(form, items, reading.get("encoding"), columns) if form else design,
            examinees=examinees,
            seed=seed,
            theta=thetas,
            columns=None if responses else columns,
            group=group,
            age=age,
            scale=(design or form_design(form)) if form else None,
            true_bank=bank_options.load(true_bank) if true_bank else None,
            truth=truth or None,
            responses=cat.load_responses(responses, items, **reading) if responses else None,
            keep="answers" if answers else "scores" if out else "summary",
            workers=workers,
            cluster=cluster,
            progress=progress,
        )
    if answers:
        write_table(simulation.answers(), answers)
    results.emit(simulation)
