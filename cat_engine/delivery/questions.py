"""A question as the candidate sees it, and their reply as the bank letters it."""

from cat_engine.adaptive.design import Design
from cat_engine.adaptive.session import Session
from cat_engine.api.sessions import givable
from cat_engine.bank import Bank, Item, marking
from cat_engine.delivery.content import Entry, Page
from cat_engine.errors import InputError, listing

_ENTRIES: dict[str, Entry] = {"": "one", "several": "several", "number": "number"}
HINTS = {"several": "Choose all that apply.", "number": "Type a number, such as 12, -2.5 or 3/4."}


class Unreadable(InputError):
    """A reply that is no answer to its question. The message is for the candidate."""


def require_questions(bank: Bank, design: Design, pictures: bool = True) -> None:
    """Refuse a test that could come to an item that cannot be shown or marked."""
    given = givable(bank, design)

    def refuse(ids: list[str], fault: str, how: str = "") -> None:
        if ids:
            which = "its items have" if len(ids) == len(given) else f"{listing(ids)}:"
            raise InputError(f"the bank {bank.name!r} cannot be taken{how}: {which} {fault}")

    refuse(
        [i.id for i in given if not _has_text(i)],
        "no question text or no options (the columns stem, option_a, option_b and so on, and key)",
    )
    refuse(
        [i.id for i in given if i.picture and not pictures],
        "a picture to show. Give the test in a browser: run `cat-engine serve` with the same "
        "bank and design, and then `cat-engine invite`",
        " in a terminal",
    )


def _has_text(item: Item) -> bool:
    answerable = item.options or item.kind == "number"
    return bool(answerable and (item.stem or item.passage or item.picture))


class Question:
    """An item, with its options in the order in which this candidate gets them."""

    def __init__(self, session: Session, item: Item) -> None:
        self.item = item
        # A rescore's bank may word the item otherwise, which must not move what was shown.
        given = session.plan.bank[item.id]
        self._order = marking.option_order(
            given if given.letters == item.letters else item, session.candidate.seed
        )
        self._in_bank = {item.letters[at]: item.letters[p] for at, p in enumerate(self._order)}

    def page(self) -> Page:
        item = self.item
        return Page(
            "question",
            passage=item.passage,
            stem=item.stem,
            picture=item.picture,
            alt=item.alt,
            options={item.letters[at]: item.options[p] for at, p in enumerate(self._order)},
            markup=bool(item.markup),
            entry=_ENTRIES[item.kind],
            hint=HINTS.get(item.kind, ""),
        )

    def choice(self, reply: str) -> str:
        """The choice to log for a reply. Raises `Unreadable`."""
        typed = self.item.kind == "number"
        if not (typed or reply.strip()):
            raise Unreadable("choose an answer first")
        try:
            read = marking.read_choice(self.item, reply)
        except InputError as error:
            raise Unreadable(error) from None
        return read if typed else ",".join(sorted(map(self._in_bank.__getitem__, read.split(","))))

    def shown(self, choice: object) -> str:
        """The inverse of `choice`. A draft that a host gave as a score shows as none."""
        if not isinstance(choice, str):
            return ""
        if self.item.kind == "number":
            return choice
        return ",".join(at for at, own in self._in_bank.items() if own in choice)
