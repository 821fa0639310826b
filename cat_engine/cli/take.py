"""`cat-engine take`."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.options import DbOption, subcommand
from cat_engine.cli.output import progress, say
from cat_engine.errors import InputError

if TYPE_CHECKING:
    from cat_engine.adaptive.design import Design
    from cat_engine.bank import Bank
    from cat_engine.tui.lock import SessionLock

app = subcommand()


@app.command()
@with_bank_options
def take(
    bank: Annotated[
        str | None, Option(help="A bundled bank's name, or a file.", show_default="practice")
    ] = None,
    design: Annotated[
        str | None,
        Option(help="A bundled design's name, or a TOML file.", show_default="to suit the bank"),
    ] = None,
    name: Annotated[
        str | None, Option(help="The candidate's name.", show_default="your login")
    ] = None,
    norms: Annotated[Path | None, Option(help="A norm table, for the percentiles.")] = None,
    birth_date: Annotated[
        datetime | None, Option(formats=["%Y-%m-%d"], help="For norms by age.")
    ] = None,
    test_date: Annotated[
        datetime | None,
        Option(formats=["%Y-%m-%d"], help="The day of that age.", show_default="today"),
    ] = None,
    group: Annotated[
        str | None, Option(help="Such as a grade, for norms or starting priors by group.")
    ] = None,
    extended_time: Annotated[
        float | None, Option(min=1, max=100, help="Multiply every time limit, such as by 1.5.")
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="The same seed and answers bring the same questions.")
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="ID", help="Carry on with a session, or see its results.")
    ] = None,
    new: Annotated[bool, Option("--new", help="Do not offer an unfinished test.")] = False,
    review: Annotated[bool, Option("--review", help="Offer the right answers at the end.")] = False,
    plain: Annotated[bool, Option("--plain", help="Line by line, for screen readers.")] = False,
    db: DbOption = None,
    *,
    bank_options: BankOptions,
) -> None:
    """Take a test in the terminal. Every answer is saved, so you can leave and come back."""
    from cat_engine.api.designs import AdaptiveTest
    from cat_engine.api.sessions import open_store
    from cat_engine.tui.launch import front_end, run_test
    from cat_engine.tui.lock import SessionLock
    from cat_engine.tui.proctor import Proctor

    front = front_end(plain)
    settings = (design, norms, birth_date, test_date, group, extended_time, seed)
    if resume and (new or bank_options.given or any(setting is not None for setting in settings)):
        raise InputError("a session keeps the settings that it began with: give --resume alone")
    with open_store(db) as store:
        lock = SessionLock(store, name or _login(), avoid_seen=seed is None)
        proctor = Proctor(lock, front.HOW_TO_ANSWER, review)
        if resume:
            proctor.resume(store.summary(resume).id)
        else:
            items = _bank(bank or "practice", bank_options, lock)
            chosen = _design(design, items, norms, bundled=bank in (None, "practice"))
            with progress("Preparing the test") as report:
                test = AdaptiveTest(items, chosen, report)
            fresh = test.start(
                seed,
                extended_time=extended_time or 1,
                birth_date=birth_date and birth_date.date(),
                test_date=test_date and test_date.date(),
                group=group,
            )
            if not new and (earlier := lock.unfinished(bank and items.name)):
                proctor.offer(earlier, fresh, name)
            else:
                proctor.welcome(fresh, name)
        farewell = run_test(proctor, front)
    if farewell and lock.id:
        with suppress(OSError):  # The terminal may be gone.
            say(f"{farewell}\n  {_command(lock.id, db)}{' --review' * review}{' --plain' * plain}")


def _bank(source: str, options: BankOptions, lock: "SessionLock") -> "Bank":
    try:
        return options.load(source)
    except InputError as error:
        if earlier := lock.unfinished(Path(source).stem):
            hint = f"Your unfinished test does not need the file: use --resume {earlier.id}"
            raise InputError(f"{error}\n{hint}") from None
        raise


def _design(source: str | None, bank: "Bank", norms: Path | None, bundled: bool) -> "Design":
    from cat_engine.api.designs import default_design, load_design
    from cat_engine.api.questions import require_questions

    design = load_design(source or ("practice" if bundled else default_design(bank)))
    require_questions(bank, design, pictures=False)
    if norms:
        from cat_engine.api.norms import load_norms

        design = design.but(scoring=design.scoring.but(norms=load_norms(norms)))
    return design


def _login() -> str:
    """The default name. It is never empty, or `take` would offer a server's unnamed sessions."""
    from getpass import getuser

    with suppress(KeyError, OSError):  # A container's user may have no name.
        return getuser()
    return "terminal"


def _command(session_id: str, db: str | None) -> str:
    from shlex import quote

    where = "" if db is None else " --db URL" if "://" in db else f" --db {quote(db)}"
    return f"cat-engine take --resume {session_id}{where}"
