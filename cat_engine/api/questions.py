"""Whether a test's questions can be shown to a candidate."""

from cat_engine.adaptive.design import Design
from cat_engine.bank import Bank
from cat_engine.bank.review import unaskable
from cat_engine.errors import InputError, listing


def require_questions(bank: Bank, design: Design, pictures: bool = True) -> None:
    """Refuse a test that could come to an item that cannot be shown or marked."""
    given = design.givable(bank)

    def refuse(ids: list[str], fault: str, how: str = "") -> None:
        if ids:
            which = "its items have" if len(ids) == len(given) else f"{listing(ids)}:"
            raise InputError(f"the bank {bank.name!r} cannot be taken{how}: {which} {fault}")

    refuse(
        [given[problem.position].id for problem in unaskable(given)],
        "no question text or no options (the columns stem, option_a, option_b and so on, and key)",
    )
    refuse(
        [i.id for i in given if i.picture and not pictures],
        "a picture to show. Give the test in a browser: run `cat-engine serve` with the same "
        "bank and design, and then `cat-engine invite`",
        " in a terminal",
    )
