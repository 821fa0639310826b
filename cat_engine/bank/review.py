"""What a valid bank holds, how well it measures, and what in it deserves a second look."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from cat_engine.bank import Bank, Item, Problem
from cat_engine.bank.item import OPTION_COLUMNS, parameters_of
from cat_engine.bank.marking import can_mark
from cat_engine.errors import listing
from cat_engine.irt import ItemModel
from cat_engine.types import Floats

TEST_LENGTH = 30
"""Precision is that of the best items at each θ, as many as a long adaptive section has."""
THIN_SE = 0.5
"""A reliability of .80."""
THETAS = np.arange(-3, 3.5, 0.5)
NO_ALT = (
    "the picture has no alt text: in a column `alt`, say what it shows, for those who cannot see it"
)
PICTURE_NAME = re.compile(r"(?i)\.(png|jpe?g|gif|svg|webp|bmp|tiff?|heic|emf|wmf)$")


class Finding(NamedTuple):
    """One problem of a bank.

    Attributes:
        level: A bank with an `"error"` does not load, or has questions that cannot be taken. A
            `"warning"` deserves a second look.
        message: What is wrong.
        row: The row as a spreadsheet numbers it, if the problem lies in one.
        column: The file's own name for the column, if it lies in one.
        item: The item's id, if it concerns one.
    """

    level: Literal["error", "warning"]
    message: str
    row: int | None = None
    column: str | None = None
    item: str | None = None


class Strand(NamedTuple):
    """The items of one content area. `items` counts the scored ones, which the means describe.
    The b of an item with steps is their mean."""

    section: str
    content: str
    items: int
    tryouts: int
    mean_a: float
    mean_b: float
    lowest_b: float
    highest_b: float
    mean_c: float
    source: str


class Precision(NamedTuple):
    """Arrays along θ."""

    theta: Floats
    information: Floats
    """Of the whole section."""
    se: Floats
    """With its `TEST_LENGTH` most informative items at that θ, as is `reliability`."""
    reliability: Floats


def strands(bank: Bank) -> list[Strand]:
    members: dict[tuple[str, str], list[Item]] = {}
    for item in bank:
        members.setdefault((item.section, item.content), []).append(item)
    return [_strand(items) for items in members.values()]


def _strand(items: Sequence[Item]) -> Strand:
    scored = parameters_of(item for item in items if item.scored)
    figures = scored.discrimination, scored.difficulty, _guessing(scored)
    a, b, c = figures if len(scored) else np.full((3, 1), np.nan)
    sources = listing(dict.fromkeys(item.source for item in items if item.source), 4)
    return Strand(
        items[0].section,
        items[0].content,
        items=len(scored),
        tryouts=len(items) - len(scored),
        mean_a=float(a.mean()),
        mean_b=float(b.mean()),
        lowest_b=float(b.min()),
        highest_b=float(b.max()),
        mean_c=float(c.mean()),
        source=sources,
    )


def precision(bank: Bank, theta: Floats = THETAS) -> dict[str, Precision]:
    """For each section that has scored items."""
    found = {}
    for section in bank.sections:
        if not len(positions := bank.scored(section)):
            continue
        table = np.sort(bank.parameters[positions].information(theta[:, None]), axis=1)
        best = np.maximum(table[:, -TEST_LENGTH:].sum(axis=1), 1e-12)
        found[section] = Precision(theta, table.sum(axis=1), best**-0.5, best / (best + 1))
    return found


def thin_coverage(bank: Bank) -> Iterator[str]:
    """Where a section cannot measure the middle 95% of people well."""
    for section, curve in precision(bank, THETAS[abs(THETAS) <= 2]).items():
        if (thin := curve.se > THIN_SE).any():
            places = ", ".join(f"{theta:g}" for theta in curve.theta[thin])
            yield (
                f"section {section} is thin at θ = {places}: "
                f"its best items leave a standard error of up to {curve.se.max():.2f}"
            )


def unaskable(items: Sequence[Item]) -> Iterator[Problem]:
    """The items that a test could not put to a candidate."""
    for position, item in enumerate(items):
        if not (item.stem or item.passage or item.picture):
            yield Problem(position, "stem", "the item has no question, so it cannot be taken")
        elif not item.options and item.kind != "number":
            yield Problem(position, "option_a", "the item has no options, so it cannot be taken")
        elif not can_mark(item):
            yield Problem(position, "key", "the item has no key or scores, so it cannot be marked")


def item_warnings(items: Sequence[Item]) -> list[Problem]:
    """What a valid item may have, but is more often a mistake, in the items' order."""
    found = [*_odd_questions(items), *_unlikely_parameters(items)]
    return sorted(found, key=lambda problem: problem.position)


def _odd_questions(items: Sequence[Item]) -> Iterator[Problem]:
    asked: dict[tuple[str, ...], Item] = {}
    for position, item in enumerate(items):
        if item.stem:
            stem = " ".join(item.stem.casefold().split())
            if (first := asked.setdefault((stem, item.passage, item.picture), item)) is not item:
                yield Problem(position, "stem", f"the stem is the same as that of {first.id}")
            for column, value in item.attributes.items():
                if PICTURE_NAME.search(value):
                    message = "a test shows a picture only from the column `picture`, beside `alt`"
                    yield Problem(position, column, message)
        for place, text in enumerate(item.options[: len(OPTION_COLUMNS)]):
            if text and text in item.options[:place]:
                message = "the option is the same as an earlier one"
                yield Problem(position, OPTION_COLUMNS[place], message)
        if item.picture and not item.alt:
            yield Problem(position, "alt", NO_ALT)


def _unlikely_parameters(items: Sequence[Item]) -> Iterator[Problem]:
    model = parameters_of(items)
    a, b, c = model.discrimination, model.difficulty, _guessing(model)
    for column, values, odd, message in (
        ("a", a, a < 0.2, "a slope of {:.2g} on scaling 1 measures almost nothing"),
        ("a", a, a > 8, "a slope of {:.3g} on scaling 1 is rarely real"),
        ("b", b, abs(b) > 6, "a difficulty of {:.3g} is far from almost everyone"),
        ("c", c, c > 0.5, "a lower asymptote of {:.2g} is above any chance of guessing"),
    ):
        for position in np.flatnonzero(odd).tolist():
            if items[position].has_parameters:
                yield Problem(position, column, message.format(values[position]))


def _guessing(items: ItemModel) -> Floats:
    return np.nan_to_num(items.columns().get("c", np.zeros(len(items))))
