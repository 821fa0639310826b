"""`cat-engine tests`."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.options import BankOption, DbOption, JsonOption, OutOption, subcommand
from cat_engine.cli.output import print_json, print_table, progress, say
from cat_engine.cli.sessions import existing_store, questions_of, time_option
from cat_engine.errors import listing

if TYPE_CHECKING:
    from cat_engine.api.operating import Amended, Version

app = subcommand("Publish tests, withdraw items and watch exposure, while candidates are testing.")

Items = Annotated[list[str], Argument(metavar="ITEM...", help="The items' ids.")]
Source = Annotated[
    str | None, Option("--bank", help="Their bank's name or file, if other banks have these ids.")
]
DesignName = Annotated[
    str | None, Option("--design", help="The design's name, if the bank has several.")
]


@app.command("list")
def list_(json: JsonOption = False, db: DbOption = None) -> None:
    """Every version of the tests that have been served or published."""
    from cat_engine.api.operating import list_tests
    from cat_engine.report.sessions import local

    with existing_store(db) as store:
        versions = list_tests(store)
    if json:
        return print_json([version._asdict() for version in versions])
    if not versions:
        return say("No test has been served or published.")
    rows = [
        [
            *(v.bank, v.design, v.version, local(v.published)),
            *("yes" if v.on_offer else "no", v.sessions, v.open),
        ]
        for v in versions
    ]
    print_table(["Bank", "Design", "Version", "Published", "On offer", "Sessions", "Open"], rows)


@app.command()
@with_bank_options
def publish(
    bank: BankOption,
    design: Annotated[
        str | None,
        Option(
            help="A bundled design's name, or a TOML file.",
            show_default="each that this bank is offered with",
        ),
    ] = None,
    name: Annotated[
        str | None, Option("--as", help="The name of the bank that it replaces, if not its file's.")
    ] = None,
    db: DbOption = None,
    *,
    bank_options: BankOptions,
) -> None:
    """Offer a new bank or design, with no restart. Open sessions keep theirs."""
    from cat_engine.api.operating import publish_test, tests_to_publish
    from cat_engine.bank import Bank

    items = bank_options.load(bank)
    items = Bank(items, name) if name else items
    with existing_store(db) as store, progress("Fitting exposure control") as report:
        before = store.tests.on_offer()
        tests = tests_to_publish(store, items, design, report)
        versions, withdrawn = [publish_test(store, test) for test in tests], store.withdrawn(items)
    for version in versions:
        unchanged = any(old.plan == version.plan for old in before)
        say(f"{'Already on offer' if unchanged else 'Published'}: {_words(version)}.")
    if before and not any(old[:2] == versions[0][:2] for old in before):
        others = listing(f"{old.bank} ({old.design})" for old in before)
        say(f"It replaces no test. Also on offer, until `tests retire`: {others}.")
    if withdrawn:
        say(f"Still withdrawn: {listing(withdrawn)}.")


@app.command()
def retire(
    bank: Annotated[str, Option(help="The bank's name in the list.")],
    design: DesignName = None,
    db: DbOption = None,
) -> None:
    """Stop offering a test. Open sessions carry on."""
    from cat_engine.api.operating import retire_test

    with existing_store(db) as store:
        say(f"Retired: {_words(retire_test(store, bank, design))}.")


@app.command()
def withdraw(
    items: Items,
    bank: Source = None,
    reason: Annotated[str, Option(help="Why, for the list of withdrawn items.")] = "",
    drop: Annotated[
        bool, Option("--drop", help="Also rescore everyone who answered them, without them.")
    ] = False,
    db: DbOption = None,
) -> None:
    """Give these items to nobody again, in open sessions too."""
    from cat_engine.api.operating import withdraw_items

    with existing_store(db) as store:
        source = questions_of(bank) if bank else None
        done = withdraw_items(store, items, bank=source, reason=reason, drop=drop)
    _report("Withdrawn", done, drop)
    if not drop:
        say("Answers already given still count, unless you use --drop.")


@app.command()
def reinstate(items: Items, bank: Source = None, db: DbOption = None) -> None:
    """Let new sessions have withdrawn items again, and put dropped ones back in the scores."""
    from cat_engine.api.operating import reinstate_items

    with existing_store(db) as store:
        done = reinstate_items(store, items, bank=questions_of(bank) if bank else None)
    _report("Reinstated", done, done.rescored > 0)


@app.command()
def withdrawn(json: JsonOption = False, db: DbOption = None) -> None:
    """The items that are withdrawn."""
    from cat_engine.api.operating import list_withdrawn
    from cat_engine.report.sessions import local

    with existing_store(db) as store:
        found = list_withdrawn(store)
    if json:
        return print_json([one._asdict() for one in found])
    if not found:
        return say("No item is withdrawn.")
    rows = [(w.item, w.bank, local(w.at), "yes" if w.dropped else "no", w.reason) for w in found]
    print_table(["Item", "Bank", "Since", "Dropped", "Reason"], dict.fromkeys(rows))


@app.command()
def exposure(
    bank: Annotated[str | None, Option(help="The bank's name, if there are several.")] = None,
    design: DesignName = None,
    since: Annotated[datetime | None, time_option("Only sessions begun since.")] = None,
    refit: Annotated[
        bool, Option("--refit", help="Fit the control to these people, and publish the result.")
    ] = False,
    out: OutOption = None,
    json: JsonOption = False,
    db: DbOption = None,
) -> None:
    """How often each item has really been given, against the design's cap."""
    from cat_engine.api.exposure import real_exposure
    from cat_engine.api.operating import publish_test
    from cat_engine.cli.results import Results

    with existing_store(db) as store:
        results = Results([store.database.name], [out], None, json)
        results.emit(found := real_exposure(store, bank, design, since=since))
        if refit:
            with progress("Fitting exposure control") as report:
                say(f"Published: {_words(publish_test(store, found.refit(report)))}.")


def _words(version: "Version") -> str:
    return f"bank {version.bank} with design {version.design}, version {version.version}"


def _report(verb: str, done: "Amended", rescored: bool) -> None:
    say(f"{verb}: {listing(done.items)}." + f" Sessions rescored: {done.rescored:,}." * rescored)
