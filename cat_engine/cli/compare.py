"""`cat-engine compare`."""

from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from cat_engine.cli import options, output
from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.response_options import Reading, with_response_options
from cat_engine.errors import InputError

app = options.subcommand()

ClusterOption = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="A Dask scheduler to do the work.")
]
ExamineesOption = Annotated[
    int | None, Option(min=1, help="How many people to simulate.", show_default="10000")
]
GroupOption = Annotated[
    str | None, Option(help="The examinees' group, for a design with norms or starts by group.")
]
AgeOption = Annotated[
    float | None, Option(min=0, help="Their age in years, for a design with norms by age.")
]
RulesOption = Annotated[
    Path | None,
    Option("--rules", metavar="FILE.py", help="Run this first, to register rules of your own."),
]


@app.command()
@with_response_options
@with_bank_options
def compare(
    study: Annotated[
        Path | None, Argument(metavar="[STUDY]", help="A study file in TOML.", show_default=False)
    ] = None,
    bank: Annotated[
        str | None, Option(help="A bundled bank's name, or a file.", show_default="asvab-like")
    ] = None,
    design: Annotated[
        list[str] | None,
        Option(
            help="A design's name or file; repeat for more.",
            show_default="standard, efficient, screening",
        ),
    ] = None,
    responses: Annotated[
        Path | None,
        Option(help="Replay these real answers. Without --bank, half the people calibrate one."),
    ] = None,
    rules: RulesOption = None,
    examinees: ExamineesOption = None,
    group: GroupOption = None,
    age: AgeOption = None,
    seed: Annotated[
        int | None, Option(min=0, help="The same seed gives the same output.", show_default="0")
    ] = None,
    workers: options.WorkersOption = None,
    cluster: ClusterOption = None,
    out: options.OutOption = None,
    json: options.JsonOption = False,
    report: options.ReportOption = None,
    *,
    reading: Reading,
    bank_options: BankOptions,
) -> None:
    """Compare fixed forms and adaptive tests on the same people, simulated or real."""
    import cat_engine as cat
    from cat_engine.api.studies import load_rules, study_inputs
    from cat_engine.cli.results import Results

    if rules:
        load_rules(rules)
    settings = cat.load_study(study, designs=design or None, responses=responses)
    if settings.responses is None:
        if reading.keys() - {"encoding", "columns"}:
            raise InputError("the options for a response file need --responses")
        bank_options, reading = BankOptions(dict(reading) | bank_options.given), {}
    elif not bank and bank_options.given.get("columns") is reading.get("columns"):
        bank_options.given.pop("columns", None)
    # A study names its banks and their scaling, so only other options need the bank read here.
    scaling, others = bank_options.given.get("scaling"), bank_options.given.keys() - {"scaling"}
    if others and not bank:
        raise InputError("the options for a bank's file, but for --scaling, need --bank")
    items = bank_options.load(bank) if bank and others else bank
    settings = cat.load_study(
        settings,
        bank=items,
        scaling=scaling,
        reading=cast(Reading, settings.reading | reading),
        examinees=examinees,
        seed=seed,
        group=group,
        age=age,
    )
    results = Results([study, bank, rules, *study_inputs(settings)], [out], report, json)
    with output.progress("Simulating") as progress:
        comparison = cat.compare(settings, workers=workers, cluster=cluster, progress=progress)
    results.emit(comparison)
