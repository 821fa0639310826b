"""`cat-engine next`."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from cat_engine.cli.bank_options import BankOptions, with_bank_options
from cat_engine.cli.options import BankOption, DbOption, subcommand
from cat_engine.cli.output import print_json, progress
from cat_engine.errors import InputError, listing

if TYPE_CHECKING:
    from cat_engine.bank import Bank

app = subcommand()


@app.command("next")
@with_bank_options
def next_(
    bank: BankOption,
    answers: Annotated[
        list[str] | None,
        Argument(metavar="ITEM=ANSWER...", help="In the order given, as in q7=B q2=A,C q9=3/4."),
    ] = None,
    scores: Annotated[
        bool, Option("--scores", help="The answers are scores, as in q7=1 q2=0.")
    ] = False,
    design: Annotated[
        str | None,
        Option(help="A bundled design's name, or a TOML file.", show_default="to suit the bank"),
    ] = None,
    seed: Annotated[
        int | None, Option(min=0, help="The one that this candidate's first call printed.")
    ] = None,
    group: Annotated[str | None, Option(help="For norms or starting priors by group.")] = None,
    exclude: Annotated[
        list[str] | None,
        Option(metavar="ITEM", help="Seen before, so avoided. Repeat it for more."),
    ] = None,
    db: DbOption = None,
    *,
    bank_options: BankOptions,
) -> None:
    """The score of any answers and the next item, as JSON. Nothing is stored."""
    from cat_engine.adaptive.assessment import assess
    from cat_engine.api.designs import AdaptiveTest, default_design

    given, items = _read(answers or [], scores), bank_options.load(bank)
    with progress("Fitting exposure control") as report:
        test = AdaptiveTest(items, design or default_design(items), report)
    candidate = test.start(seed, group=group, exclude=exclude or ()).candidate
    result, item, seed = assess(test.plan, candidate, given, _withdrawn(test.bank, db))
    print_json({"next_item": item and item.id, "seed": seed, "result": result})


def _withdrawn(bank: "Bank", db: str | None) -> list[str]:
    from cat_engine.api import folders
    from cat_engine.cli.sessions import existing_store

    if db is None and not folders.database().exists():
        return []
    with existing_store(db) as store:
        return store.withdrawn(bank)


def _read(answers: list[str], scores: bool) -> dict[str, int | str]:
    pairs = [answer.rpartition("=")[::2] for answer in answers]
    for answer, (item_id, value) in zip(answers, pairs, strict=True):
        if not item_id:
            raise InputError(f"write each answer as ITEM=ANSWER, not {answer!r}")
        if scores and not (value.isdecimal() and len(value) < 9):
            raise InputError(f"a score is a whole number from 0, not {answer!r}")
    if twice := [i for i, count in Counter(i for i, _ in pairs).items() if count > 1]:
        raise InputError(f"there are two answers to {listing(twice)}")
    return {item_id: int(value) if scores else value for item_id, value in pairs}
