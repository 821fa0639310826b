"""`cat-engine sessions`."""

import sys
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.options import DbOption, JsonOption, subcommand
from cat_engine.cli.output import print_json, print_parts, progress, say
from cat_engine.errors import InputError, listing
from cat_engine.report.text import TextTable

if TYPE_CHECKING:
    from cat_engine.bank import Bank
    from cat_engine.store import Store
    from cat_engine.store.catalogue import BankChoice

app = subcommand("List, watch, export, rescore, back up and erase saved sessions.")

Name = Annotated[str | None, Option("--name", help="Only this candidate's sessions.")]
TakenOn = Annotated[
    list[str] | None,
    Option("--bank", help="Only those on this bank: its name in the list, or its file."),
]
Over = Annotated[
    bool | None, Option("--over/--in-progress", help="Only those that have ended, or have not.")
]


def time_option(help: str) -> Any:
    # The forms with a zone are those of this program's own JSON.
    clock = ("T%H:%M", " %H:%M", "T%H:%M:%S", " %H:%M:%S", "T%H:%M:%S%z", "T%H:%M:%S.%f%z")
    formats = [f"%Y-%m-%d{time}" for time in ("", *clock)]
    return Option(formats=formats, metavar="YYYY-MM-DD[THH:MM]", help=f"{help} In local time.")


class Contents(StrEnum):
    scores = "scores"
    responses = "responses"
    gradebook = "gradebook"


@app.command("list")
def list_(
    name: Name = None,
    bank: TakenOn = None,
    over: Over = None,
    json: JsonOption = False,
    db: DbOption = None,
) -> None:
    """The latest sessions."""
    from cat_engine.api.sessions import about
    from cat_engine.report.sessions import MAX_ROWS, list_text
    from cat_engine.store.results import records

    with existing_store(db) as store:
        found = records(store, name, chosen_banks(bank), over, newest_first=True)
        rows = [about(store, record) for record in islice(found, None if json else MAX_ROWS + 1)]
    if json:
        return print_json(rows[::-1])
    if not rows:
        return say("No sessions found. Begin one with: cat-engine take")
    print_parts(list_text(rows[:MAX_ROWS][::-1]))
    if len(rows) > MAX_ROWS:
        say(f"These are the latest {MAX_ROWS}; --json and `sessions export` have them all.")


@app.command()
def page(
    cursor: Annotated[str | None, Option(help="From the page before: what changed since.")] = None,
    limit: Annotated[int, Option(help="The most sessions, up to 1,000.")] = 100,
    name: Name = None,
    bank: TakenOn = None,
    design: Annotated[str | None, Option(help="Only those with a design of this name.")] = None,
    over: Over = None,
    changed_since: Annotated[datetime | None, time_option("Only those changed since.")] = None,
    db: DbOption = None,
) -> None:
    """Sessions and their results as JSON, in the order of their last change, with a cursor."""
    from cat_engine.api.operating import page_of_sessions

    with existing_store(db) as store:
        found = page_of_sessions(
            *(store, cursor),
            limit=limit,
            candidate=name,
            bank=chosen_banks(bank),
            design=design,
            over=over,
            changed_since=changed_since,
        )
    print_json(found._asdict() | {"sessions": [row._asdict() for row in found.sessions]})


@app.command()
def watch(bank: TakenOn = None, json: JsonOption = False, db: DbOption = None) -> None:
    """Who is testing, and when they last answered."""
    from cat_engine.api.operating import watch_sessions
    from cat_engine.report.sessions import MAX_ROWS, span

    with existing_store(db) as store:
        active, now = watch_sessions(store, bank=chosen_banks(bank)), datetime.now(UTC)
    if json:
        return print_json([one._asdict() for one in active])
    rows = [
        [
            *(one.id, one.candidate, one.bank, one.answered),
            one.last_answer and f"{span(now - one.last_answer)} ago",
            "paused" if one.paused else one.deadline and span(one.deadline - now),
        ]
        for one in active[:MAX_ROWS]
    ]
    if rows:
        header = ["Session", "Candidate", "Bank", "Answered", "Last answer", "Time left"]
        print_parts([TextTable(header, rows)])
    say(f"In progress: {len(active):,}." + " --json has them all." * (len(active) > MAX_ROWS))


@app.command()
def show(
    session_id: Annotated[str, Argument(metavar="ID")],
    json: JsonOption = False,
    db: DbOption = None,
) -> None:
    """A session's scores and its audit trail."""
    from cat_engine.adaptive.events import record, status_of
    from cat_engine.report.sessions import session_text

    with existing_store(db) as store:
        summary, session = store.summary(session_id), store.check_out(session_id, True).session
        bank = store.catalogue().label(summary)
    if not json:
        return print_parts(
            session_text(session, summary.id, summary.candidate, bank, summary.started)
        )
    result, events = session.result_if_scored(), session.events
    about = {**summary._asdict(), "bank": bank, "over": session.over, "status": status_of(events)}
    extra = {"extended_time": session.candidate.extended_time, "result": result}
    print_json({**about, **extra, "events": [record(event) for event in events]})


@app.command()
def export(
    contents: Annotated[
        Contents,
        Argument(help="A row per session, a row per answer for `calibrate`, or a table to read."),
    ] = Contents.scores,
    out: Annotated[
        Path | None,
        Option(
            help="A file, in the format of its extension; - is CSV on stdout.", show_default="-"
        ),
    ] = None,
    name: Name = None,
    bank: TakenOn = None,
    over: Over = None,
    db: DbOption = None,
) -> None:
    """Write the scores, the responses or the gradebook, which a terminal shows as tables."""
    from cat_engine.api.gradebook import gradebook
    from cat_engine.api.sessions import export_responses, export_scores
    from cat_engine.formats.tables import check_table_output, write_table

    to_read, out, book = out is None and sys.stdout.isatty(), out or Path("-"), None
    with existing_store(db) as store, progress("Exporting") as report:
        inputs = [Path(store.database.name), *(bank or ())]
        check_table_output(out, inputs)
        if contents == Contents.gradebook:
            book = gradebook(store, report, candidate=name, bank=chosen_banks(bank), over=over)
            frame = book.frame()
        else:
            table = export_scores if contents == Contents.scores else export_responses
            frame = table(store, report, candidate=name, bank=chosen_banks(bank), over=over)
    if frame.is_empty():
        what = "sessions" if book else contents
        raise InputError(f"there are no {what} to export; see `cat-engine sessions list`")
    if book and to_read:
        return print_parts(book.text())
    write_table(frame, out, inputs)
    if contents == Contents.scores and (unfinished := (~frame["finished"]).sum()):
        say(
            f"Unfinished: {unfinished} of {len(frame)}. Unless the design says otherwise, any θ of "
            "theirs counts the rest as guessed."
        )


@app.command()
@with_bank_options
def rescore(
    bank: Annotated[str, Option(help="The bank with the corrected keys or new parameters.")],
    ids: Annotated[
        list[str] | None, Argument(help="The sessions.", show_default="all that had its questions")
    ] = None,
    taken_on: Annotated[
        str | None,
        Option(help="Their bank's name in the list, if the questions alone do not tell."),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would change.")] = False,
    json: JsonOption = False,
    db: DbOption = None,
    *,
    bank_options: BankOptions,
) -> None:
    """Issue new results after a corrected key or new parameters. The originals are kept."""
    from cat_engine.api.sessions import rescore_sessions
    from cat_engine.report.sessions import rescoring_text
    from cat_engine.store.amendments import to_rescore

    corrected = bank_options.load(bank)
    with existing_store(db) as store, progress("Rescoring") as report:
        chosen = to_rescore(store, corrected, ids or None, taken_on and _name(taken_on))
        frame = rescore_sessions(store, corrected, chosen, save=not dry_run, progress=report)
    if json:
        print_json(frame.to_dicts())
    else:
        print_parts(rescoring_text(frame))
    verb = "Would rescore" if dry_run else "Rescored"
    rest = "" if len(frame) == len(chosen) else " The rest are up to date or in progress."
    say(f"{verb} {len(frame):,} of {len(chosen):,} sessions.{rest}")


@app.command()
def erase(
    name: Name = None,
    before: Annotated[datetime | None, time_option("Only those ended or left before.")] = None,
    yes: Annotated[bool, Option("--yes", help="Erase. Without it, only count.")] = False,
    db: DbOption = None,
) -> None:
    """Erase a candidate, or everything older than a date, with invitations. There is no undo."""
    from cat_engine.api.operating import erase_sessions
    from cat_engine.report.results import count
    from cat_engine.store.upkeep import names_like

    if not (name or before):
        raise InputError("say what to erase, with --name or --before")
    with existing_store(db) as store:
        erased = erase_sessions(store, candidate=name, before=before, save=yes)
        if name and (others := names_like(store.database, name)):
            say(f"Not included, as they are not exactly that name: {listing(map(repr, others))}.")
    what = f"{count(erased.sessions, 'session')} and {count(erased.invitations, 'invitation')}"
    if not any(erased):
        raise InputError("no session or invitation matches")
    if not yes:
        raise InputError(f"nothing was erased. To erase {what} for good, add --yes")
    say(f"Erased {what}. Backups and exports keep their copies.")


@app.command()
def backup(
    path: Annotated[Path, Argument(metavar="FILE", help="A new file.")], db: DbOption = None
) -> None:
    """Copy a SQLite database while it is in use. Copying its file would lose sessions."""
    from cat_engine.api.operating import back_up
    from cat_engine.report.results import count

    with existing_store(db) as store:
        say(f"Copied {count(back_up(store, path), 'session')} to {path}.")


def existing_store(db: str | None) -> "Store":
    """Reading from a mistyped file name must not make an empty database."""
    from cat_engine.api.sessions import open_store
    from cat_engine.store.database import parse_location

    url = parse_location(db) if db else None
    if url and url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        raise InputError(f"there is no database {url.database}")
    return open_store(db)


def chosen_banks(banks: list[str] | None) -> "BankChoice | None":
    chosen = [questions_of(bank) for bank in banks or ()]
    return chosen[0] if len(chosen) == 1 else chosen or None


def questions_of(bank: str) -> "Bank | str":
    """A file stands for its questions or, if it takes options to read, for its name."""
    if Path(bank).is_file():
        from cat_engine.api.banks import load_bank

        with suppress(InputError):
            return load_bank(bank)
    return _name(bank)


def _name(bank: str) -> str:
    return Path(bank).stem if Path(bank).is_file() else bank
