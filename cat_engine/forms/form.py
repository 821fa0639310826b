"""A form: the same items, in the same order, for everyone."""

from collections import Counter
from dataclasses import dataclass

from cat_engine.bank import Bank
from cat_engine.blueprint import canonical_values
from cat_engine.errors import InputError, listing
from cat_engine.types import Ints


@dataclass(frozen=True, slots=True)
class Form:
    """The same items, in the same order, for everyone.

    Attributes:
        name: What tables and reports call it.
        items: Ids, in the order in which they are printed.

    Raises:
        InputError: There are no items, or one is listed twice.
    """

    name: str
    items: tuple[str, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "items", tuple(map(str, self.items)))
        if not self.items:
            raise InputError(f"the form {self.name!r} has no items")
        if twice := [item for item, count in Counter(self.items).items() if count > 1]:
            raise InputError(f"the form {self.name!r} has {listing(map(repr, twice))} twice")

    def __len__(self) -> int:
        return len(self.items)

    def positions(self, bank: Bank) -> Ints:
        """Find the items in a bank.

        Args:
            bank: The bank.

        Returns:
            Each item's position there, in the form's order.

        Raises:
            InputError: The bank lacks an item, or holds it as a tryout item.
        """
        positions = bank.positions(self.items)
        if unscored := [bank.ids[p] for p in positions.tolist() if not bank.items[p].scored]:
            raise InputError(
                f"the form {self.name!r} has tryout items, which cannot be scored: "
                + listing(map(repr, unscored))
            )
        return positions

    def contents(self, bank: Bank) -> str:
        """Say what the form holds.

        Args:
            bank: The bank that holds its items.

        Returns:
            Its counts by strand, such as `35 WK, 15 PC, 30 AR, 25 MK`.
        """
        strands = canonical_values(bank, "content")
        counts = Counter(strands[p] or bank.items[p].section for p in bank.positions(self.items))
        return listing(f"{count} {name}" for name, count in counts.items())
