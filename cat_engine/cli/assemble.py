"""`cat-engine assemble`: fixed forms, or the panels of a multistage test, from a bank."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.compare import AgeOption, GroupOption
from cat_engine.cli.options import (
    BankOption,
    JsonOption,
    ReportOption,
    subcommand,
)
from cat_engine.cli.output import print_text, progress
from cat_engine.errors import InputError

app = subcommand()

_LAYOUT, _EST, _PARALLEL = "What the forms hold", "EST forms", "Parallel forms"
_PANELS = "Multistage panels"


@app.command()
@with_bank_options
def assemble(
    method: Annotated[
        str,
        Argument(
            metavar="METHOD",
            help="est, fixed, best or parallel; a file of a form's items; or a multistage "
            "panel's shape, such as 1-3-3.",
        ),
    ] = "est",
    bank: BankOption = "asvab-like",
    count: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=N",
            help="Items from a section, or (fixed, parallel) a strand. Repeat it.",
            rich_help_panel=_LAYOUT,
        ),
    ] = None,
    length: Annotated[
        int | None,
        Option(min=1, help="Items in all, in place of --count.", rich_help_panel=_LAYOUT),
    ] = None,
    minutes: Annotated[
        float | None,
        Option(
            min=0.1,
            help="The most that an est or best form is expected to take.",
            show_default="45 for est",
            rich_help_panel=_LAYOUT,
        ),
    ] = None,
    section: Annotated[
        list[str] | None, Option(help="Use only this section. Repeat it.", rich_help_panel=_LAYOUT)
    ] = None,
    strand: Annotated[
        list[str] | None,
        Option(
            help="Use only this strand. Repeat it.", show_default="all but PC", rich_help_panel=_EST
        ),
    ] = None,
    overlength: Annotated[
        bool, Option("--overlength", help="Half as long again, for a tryout.", rich_help_panel=_EST)
    ] = False,
    seed: Annotated[
        int | None,
        Option(min=0, help="For dealing pairs to A and B.", show_default="0", rich_help_panel=_EST),
    ] = None,
    forms: Annotated[
        int | None, Option(min=1, help="How many.", show_default="2", rich_help_panel=_PARALLEL)
    ] = None,
    theta: Annotated[
        list[float] | None,
        Option(
            help="Match information here; or aim est forms here. Repeat it.",
            show_default="-1, 0, 1",
            rich_help_panel=_PARALLEL,
        ),
    ] = None,
    panels: Annotated[
        int | None,
        Option(min=1, help="How many in parallel.", show_default="1", rich_help_panel=_PANELS),
    ] = None,
    routing: Annotated[
        str | None,
        Option(
            help="theta, number_right or information.",
            show_default="theta",
            rich_help_panel=_PANELS,
        ),
    ] = None,
    shares: Annotated[
        list[str] | None,
        Option(
            metavar="25,50,25",
            help="Of people, for a stage's modules, easiest first. Repeat it for each stage.",
            show_default="equal",
            rich_help_panel=_PANELS,
        ),
    ] = None,
    stage_shares: Annotated[
        str | None,
        Option(
            metavar="2,1,1",
            help="Of the items, for each stage.",
            show_default="equal",
            rich_help_panel=_PANELS,
        ),
    ] = None,
    design: Annotated[
        str | None,
        Option(
            help="Take its scale, cuts and content; for parallel forms and panels, its lengths."
        ),
    ] = None,
    group: GroupOption = None,
    age: AgeOption = None,
    reference_group: Annotated[
        str | None, Option(help="Whom percentiles compare with, if the bank does not say.")
    ] = None,
    percentile: Annotated[
        list[float] | None,
        Option(help="A cut, at which EST forms aim. Repeat it.", show_default="31, 50"),
    ] = None,
    correlation: Annotated[
        float | None, Option(help="Between sections' abilities.", show_default="0.8")
    ] = None,
    form: Annotated[str | None, Option(help="Keep only this form, such as A or 2.")] = None,
    out: Annotated[
        Path | None,
        Option(
            help="The items, in the format of the extension; - is CSV on stdout, "
            "and .toml is a design that gives the form or the panels live."
        ),
    ] = None,
    conversion: Annotated[
        Path | None, Option(help="A file for the table from number right to scores and levels.")
    ] = None,
    as_json: JsonOption = False,
    report: ReportOption = None,
    form_columns: Annotated[
        str | None,
        Option(metavar="ROLE=COLUMN,…", help="A form file's columns: item, form and position."),
    ] = None,
    *,
    bank_options: BankOptions,
) -> None:
    """Build EST screening forms, a paper-style form, the best form, parallel forms or panels."""
    from cat_engine.api import assembly
    from cat_engine.cli.results import Results
    from cat_engine.formats.tables import write_table
    from cat_engine.simulation.panels.recipe import SHAPE

    inputs = (bank, design, assembly.form_path(method)[0])
    assembly.check_form_output(out, inputs)
    # `--out` can also be a design, so `save` writes it rather than `emit`.
    results = Results(inputs, [None, conversion], report, as_json, [out])
    settings: dict[str, Any] = {
        "counts": _counts(count or []),
        "length": length,
        "minutes": minutes,
        "sections": section,
        "strands": strand,
        "overlength": overlength,
        "seed": seed,
        "forms": forms,
        "thetas": theta,
        "panels": panels,
        "routing": routing,
        "shares": [_numbers(text, "--shares") for text in shares or []],
        "stage_shares": stage_shares and _numbers(stage_shares, "--stage-shares"),
    }
    settings = {name: value for name, value in settings.items() if value}
    if SHAPE.fullmatch(method):
        from cat_engine.api.panels import PanelSettings, assemble_panels

        for_forms: dict[str, object] = {
            "form": form,
            "percentile": percentile,
            "correlation": correlation,
        }
        for_forms |= {"reference_group": reference_group, "conversion": conversion}
        given = {name for name, value in for_forms.items() if value is not None} | set(settings)
        if unused := sorted(given - set(PanelSettings.__annotations__)):
            repeated = unused[0] in ("sections", "strands", "thetas")  # Each option takes one.
            raise InputError(f"`{unused[0][: -1 if repeated else None]}=` does not apply to panels")
        with progress("Assembling") as on_progress:
            built = assemble_panels(
                bank_options.load(bank),
                method,
                design=design,
                group=group,
                age=age,
                progress=on_progress,
                **settings,
            )
        if out:
            built.save(out, inputs)
        results.emit(built)
        if not (out or as_json or report):
            print_text("--out panels.toml saves the design, to take, serve or compare.")
        return
    with progress("Assembling") as on_progress:
        result = assembly.assemble(
            bank_options.load(bank),
            method,
            form=form,
            percentiles=percentile,
            correlation=correlation,
            reference_group=reference_group,
            design=design,
            group=group,
            age=age,
            encoding=bank_options.encoding,
            form_columns=form_columns,
            progress=on_progress,
            **settings,
        )
        table = result.conversion()
    if out:
        result.save(out, inputs)
    if conversion:
        write_table(table, conversion, inputs)
    results.emit(result)
    if not (out or conversion or as_json or report):
        print_text("--out saves the items, and --conversion the table for scoring on paper.")


def _numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part.strip().removesuffix("%")) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers, such as 25,50,25, not {text!r}") from None


def _counts(texts: list[str]) -> dict[str, int]:
    counts = {}
    for text in texts:
        name, _, number = (part.strip() for part in text.rpartition("="))
        if not (name and number.isdecimal() and len(number) < 10):
            raise InputError(f"--count takes a name and a number, such as WK=35, not {text!r}")
        if name in counts:
            raise InputError(f"--count names {name} twice")
        counts[name] = int(number)
    return counts
