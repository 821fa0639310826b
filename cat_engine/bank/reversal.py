"""What a bank must remember of items whose answers were reversed as they were read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cat_engine.bank.bank import Bank
from cat_engine.bank.item import Item
from cat_engine.bank.problems import Problem
from cat_engine.bank.responses import Responses
from cat_engine.errors import InputError

REVERSED = "calibrated_reversed"
"""The attribute of an item whose answers were reversed on their way into its calibration."""


def keeping_reversal(responses: Responses, highest: Mapping[str, int]) -> dict[str, int]:
    """The stated highest scores, with those that items were reversed from. Later answers are
    reversed from the bank's highest score, and would all be shifted if that were another."""
    tops = {item: top for item, top in responses.reversed_from.items() if item in responses.items}
    for item, top in tops.items():
        if highest.get(item, top) != top:
            raise InputError(
                f"{item} was reversed from a highest score of {top}, not {highest[item]}. Give "
                "`coded_to=`, or a bank that lists each item's options"
            )
    return {**highest, **tops}


def noting_reversal(bank: Bank, responses: Responses) -> Bank:
    """A bank calibrated on these responses, with a note on the items that were reversed, so that
    later answers are not scored the other way unnoticed. Options' scores need no such note."""
    if not (turned := responses.reversed_from):
        return bank
    noted = (
        replace(i, attributes={**i.attributes, REVERSED: "yes"})
        if i.id in turned and not i.scores
        else i
        for i in bank
    )
    return Bank(noted, bank.name)


def unreversed(items: Sequence[Item]) -> Iterator[Problem]:
    """Items that were calibrated reversed, and later given options whose scores rise."""
    for position, item in enumerate(items):
        if item.scores and REVERSED in item.attributes and item.scores[0] < item.scores[-1]:
            yield Problem(
                position,
                REVERSED,
                "the item was calibrated reversed, but its options' scores rise: write yes in a "
                "column `reversed`, or empty this cell if the options are listed the other way",
            )
