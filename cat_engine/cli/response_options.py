"""The options of every command that reads a response file."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from cat_engine.cli.options import EncodingOption

if TYPE_CHECKING:
    from cat_engine.api.responses import Reading as Reading
else:
    Reading = dict  # The library loads only once a command runs.

ResponsesArgument = Annotated[
    Path,
    Argument(metavar="RESPONSES", help="A row per person, or a long table of id, item, response."),
]
ColumnsOption = Annotated[
    str | None,
    Option("--columns", metavar="ROLE=COLUMN,…", help="Say which column is which."),
]
DateOrderOption = Annotated[
    Literal["dmy", "mdy"] | None,
    Option("--date-order", help="Whether 01/02/2004 has the day or the month first."),
]


def _option(kind: Any, flag: str, metavar: str | None, help: str) -> Any:
    panel = "The response file"
    return Annotated[kind | None, Option(flag, metavar=metavar, help=help, rich_help_panel=panel)]


_OPTIONS = {
    "columns": _option(
        list[str], "--columns", "ROLE=COLUMN,…", "Which column is which, as in id=Pupil,item=Task."
    ),
    "items": _option(list[str], "--items", "NAMES", "The items, as in q1:q40 or 'Q* Marks'."),
    "key": _option(str, "--key", "FILE", "The right options: a table of item and key, or ABDC…"),
    "answers_are": _option(
        Literal["scores", "options"], "--answers-are", None, "If they could be either, like TRUE."
    ),
    "blank": _option(Literal["wrong", "not-presented"], "--blank", None, "What a blank means."),
    "omitted": _option(list[str], "--omitted", "CODES", "Codes that count as wrong."),
    "missing": _option(list[str], "--missing", "CODES", "Codes for an item not presented."),
    "coded_from": _option(int, "--coded-from", "N", "The file's lowest score, such as 1."),
    "coded_to": _option(int, "--coded-to", "N", "Its highest score, if no bank says."),
    "reverse": _option(list[str], "--reverse", "NAMES", "Items whose scores run the other way."),
    "respelled": _option(
        Literal["same", "different"], "--respelled", None, "Whether ann and ANN are one name."
    ),
    "id_column": _option(str, "--id", "COLUMN", "The people's ids, if not in `id`."),
    "weights": _option(str, "--weights", "COLUMN", "Sampling weights, if not in `weight`."),
    "frequencies": _option(str, "--frequencies", "COLUMN", "People per row, if not in `freq`."),
    "groups": _option(str, "--groups", "COLUMN", "Each person's group."),
    "ignore": _option(list[str], "--ignore", "NAMES", "Columns to leave unused."),
    "encoding": EncodingOption,
}


def with_response_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options above, gathered into its parameter `reading`.

    `--columns` serves the command's bank too, unless `--bank-columns` is given.
    """

    @wraps(command)
    def gathered(**given: Any) -> None:
        reading = {name: value for name in _OPTIONS if (value := given.pop(name)) is not None}
        if "columns" in reading:
            from cat_engine.api.responses import shared_columns

            reading["columns"] = shared_columns(",".join(reading["columns"]))
            if "bank_columns" in given and not given["bank_columns"]:
                given["bank_columns"] = reading["columns"]
        command(**given, reading=reading)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _OPTIONS.items()
    ]
    gathered.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    gathered.__annotations__ = {p.name: p.annotation for p in own + added}
    return gathered
