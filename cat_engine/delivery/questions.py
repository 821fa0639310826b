"""A question as the candidate sees it, and their reply as the bank letters it."""

from cat_engine.adaptive.session import Session
from cat_engine.bank import Item, marking
from cat_engine.delivery.content import Entry, Page
from cat_engine.errors import InputError

_ENTRIES: dict[str, Entry] = {"": "one", "several": "several", "number": "number"}
HINTS = {"several": "Choose all that apply.", "number": "Type a number, such as 12, -2.5 or 3/4."}


class Unreadable(InputError):
    """A reply that is no answer to its question. The message is for the candidate."""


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
