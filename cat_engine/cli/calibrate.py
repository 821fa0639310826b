"""`cat-engine calibrate`: from answers to a bank, with diagnostics."""

from typing import Annotated, Any

from typer import Option

from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.options import JsonOption, OutOption, ReportOption, subcommand
from cat_engine.cli.output import progress, say
from cat_engine.cli.response_options import Reading, ResponsesArgument, with_response_options
from cat_engine.errors import InputError

app = subcommand()


@app.command()
@with_response_options
@with_bank_options
def calibrate(
    responses: ResponsesArgument,
    bank: Annotated[
        str | None, Option("--bank", help="Stay on this bank's scale, and keep its text.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            "--model",
            metavar="MODEL",
            help="rasch, 1pl, 2pl or 3pl; for scores above 1, pcm, gpcm or grm; or as in 3pl+gpcm.",
            show_default="the bank's, or as the answers show",
        ),
    ] = None,
    multiple_choice: Annotated[
        str | None,
        Option(
            "--multiple-choice",
            metavar="ID,ID,…",
            help="The only items that can be guessed, which follow the 3PL.",
        ),
    ] = None,
    max_score: Annotated[
        str | None,
        Option(
            "--max-score",
            metavar="N | ID=N,…",
            help="The highest score, from 0, of all items or of some.",
            show_default="the bank's, or as the answers show",
        ),
    ] = None,
    reference_group: Annotated[
        str | None,
        Option(
            "--reference-group",
            help="The one of --groups that sets the scale.",
            show_default="the largest",
        ),
    ] = None,
    no_priors: Annotated[
        bool, Option("--no-priors", help="Plain maximum likelihood, without priors.")
    ] = False,
    anchors: Annotated[
        str | None,
        Option(
            "--anchors",
            metavar="ID,ID,…",
            help="The bank's items to hold fixed, or none.",
            show_default="all but predicted, uncertain and tryout items",
        ),
    ] = None,
    keep_drifted: Annotated[
        bool, Option("--keep-drifted", help="Trust the bank even on items that have drifted.")
    ] = False,
    drop_miskeyed: Annotated[
        bool, Option("--drop-miskeyed", help="Leave likely miskeyed items unscored.")
    ] = False,
    min_answers: Annotated[
        int | None,
        Option(
            "--min-answers",
            min=10,
            help="The fewest that calibrate an item.",
            show_default="10, or 100 with --no-priors",
        ),
    ] = None,
    diagnose: Annotated[
        bool, Option("--diagnose", help="Only check the bank against the answers.")
    ] = False,
    design: Annotated[
        str | None, Option("--design", help="Check the decisions at this design's cuts.")
    ] = None,
    out: OutOption = None,
    json: JsonOption = False,
    report: ReportOption = None,
    *,
    reading: Reading,
    bank_options: BankOptions,
) -> None:
    """Estimate item parameters from answers, and flag the items that need a look."""
    import cat_engine as cat
    from cat_engine.api import folders
    from cat_engine.calibration import Status
    from cat_engine.cli.results import Results
    from cat_engine.formats.tables import check_table_output
    from cat_engine.report.calibration import calibration_notes

    given: dict[str, Any] = {
        "model": model,
        "min_answers": min_answers,
        "anchors": _ids(anchors),
        "multiple_choice": _ids(multiple_choice),
        "reference_group": reference_group,
        "max_score": _max_score(max_score),
    }
    given |= {"keep_drifted": keep_drifted or None, "drop_miskeyed": drop_miskeyed or None}
    settings = {name: value for name, value in given.items() if value is not None}
    if diagnose and (bank is None or settings or no_priors or out):
        raise InputError("--diagnose needs --bank, and takes no option that estimates or saves one")
    inputs = (responses, bank, design, reading.get("key"), *folders.bundled_banks().values())
    check_table_output(out, inputs)
    results = Results(inputs, [], report, json, [out])
    loaded = None if bank is None else bank_options.load(bank)
    with progress("Calibrating") as advance:
        if diagnose and loaded is not None:
            result = cat.diagnose(responses, loaded, design=design, progress=advance, **reading)
        else:
            settings |= {"priors": not no_priors, "design": design, "progress": advance}
            result = cat.calibrate(responses, loaded, **settings, **reading)
        items = result.to_dict()["items"]  # The diagnostics take time too.
    if out:
        cat.save_bank(result.bank, out, inputs)
    results.emit(result)
    if not (json or results.stdout_is_free):
        for section in result.sections.values():
            say("\n".join(calibration_notes(section)))
    if not diagnose and all(item["status"] == Status.FIXED for item in items):
        say("Every item is an anchor, so the bank is unchanged. --anchors names those to hold.")


def _max_score(text: str | None) -> int | dict[str, int] | None:
    if text is None:
        return None
    try:
        if "=" not in text:
            return int(text)
        pairs = (pair.rpartition("=") for pair in _ids(text) or ())
        return {item.strip(): int(highest) for item, _, highest in pairs}
    except ValueError:
        raise InputError(f"--max-score takes a number or q1=2,q5=3, not {text!r}") from None


def _ids(text: str | None) -> list[str] | None:
    if text is None:
        return None
    return [] if text == "none" else [name.strip() for name in text.split(",") if name.strip()]
