"""`cat-engine invite`."""

import re
from contextlib import suppress
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cat_engine.cli.options import DbOption, EncodingOption, JsonOption, subcommand
from cat_engine.cli.output import say
from cat_engine.errors import InputError

app = subcommand()


@app.command()
def invite(
    roster: Annotated[
        str, Argument(help="A table with a column `name`, and perhaps email, group and extra_time.")
    ],
    bank: Annotated[str | None, Option(help="The test's bank, if several are served.")] = None,
    design: Annotated[str | None, Option(help="The test's design, if several are served.")] = None,
    opens: Annotated[
        str | None, Option(metavar="WHEN", help="Such as 2030-03-05, or '2030-03-05 09:00'.")
    ] = None,
    closes: Annotated[
        str | None, Option(metavar="WHEN", help="A day counts to its end.", show_default="never")
    ] = None,
    attempts: Annotated[
        int | None, Option(help="How often each person may take the test.", show_default="1")
    ] = None,
    url: Annotated[
        str | None, Option(help="Where candidates reach the service.", show_default="as it says")
    ] = None,
    columns: Annotated[
        str | None, Option(help="The roster's columns by role, such as name=Pupil,group=Year.")
    ] = None,
    encoding: EncodingOption = None,
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, Option(help="For birth dates such as 01/02/2014.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The file of links; - is CSV on stdout.", show_default="ROSTER-BANK-links.csv"),
    ] = None,
    json: JsonOption = False,
    db: DbOption = None,
) -> None:
    """Write a private link for each person on a list, to the test that `serve` is serving."""
    from cat_engine.api import invitations
    from cat_engine.api.sessions import open_store
    from cat_engine.cli.results import Results
    from cat_engine.formats.files import STDOUT, split_sheet

    Results([roster], [out], None, json)  # A file that cannot be written is refused first.
    with open_store(db) as store:
        invited = invitations.invite(
            store,
            roster,
            bank=bank,
            design=design,
            opens=_when(opens, "--opens"),
            closes=_when(closes, "--closes"),
            attempts=attempts,
            url=url,
            columns=columns,
            encoding=encoding,
            date_order=date_order,
        )
    if not (out or json):
        path, sheet = split_sheet(roster)
        name = "-".join(filter(None, (path.stem, sheet, invited.test, "links")))
        out = Path(re.sub(r"[^\w.-]+", "-", name).lstrip("-") + ".csv")
    results = Results([roster], [out], None, json)
    if out and str(out) != STDOUT:
        out.touch(mode=0o600)  # A new file is for its owner alone.
    results.emit(invited)
    if out and str(out) != STDOUT:
        say(f"The links are in {out}.")


def _when(text: str | None, option: str) -> date | None:
    if text is None:
        return None
    for read in (date.fromisoformat, datetime.fromisoformat):
        with suppress(ValueError):
            return read(text.strip())
    raise InputError(f"{option} takes a day or a time, as in 2030-03-05 or '2030-03-05 09:00'")
