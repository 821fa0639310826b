"""From what a file's cells mean to the items' scores, once the whole file has been seen.

Whether 1 is the lowest score or the second, and whether 9 is a score at all, hangs on the other
cells. What they leave open is put to the user.
"""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_engine.bank import Item
from cat_engine.bank.reversal import REVERSED
from cat_engine.errors import InputError, listing
from cat_engine.formats.responses.marking import (
    HIGHEST,
    NOT_PRESENTED,
    RIGHT,
    ZERO,
    Codes,
    Marker,
    advice,
    known_max_score,
)
from cat_engine.formats.responses.rules import Rules
from cat_engine.formats.tables import Roles, Table, pick
from cat_engine.types import Ints

Places = dict[tuple[str, int], tuple[int, str]]
"""For an item and a code above `RIGHT`: the first row that has it, and that cell in words."""

_RARE = 20
"""If no more people than this gave an item's highest answer, its scale may go on above."""
_ENOUGH = 100
"""Among this many answers, a score that only one person has is likelier a slip."""


def place_of(table: Table, position: int, column: str) -> tuple[int, str]:
    place = f"{table.place(position, column)}: {table.cell(position, column)}"
    return int(table.rows[position]), place


def plainly_scores(array: NDArray[Any], limits: Sequence[int | None]) -> bool:
    """Whether (people, items) are whole scores about which `_Check` would have no doubt: every item
    has a 0 and keeps to any limit, and each score up to at most 7 is held by several people."""
    if array.dtype.kind not in "iu" or array.min(axis=0).any():
        return False
    if (array.max(axis=0) > [limit or 7 for limit in limits]).any():
        return False
    return all(limits) or bool((np.bincount(array.ravel().astype(np.intp, copy=False)) > 1).all())


class Scoring:
    """Turns the codes of some items into their scores, as `Responses.answers` holds them."""

    def __init__(self, items: Sequence[str], rules: Rules, marker: Marker) -> None:
        self.items, self.rules, self.marker = items, rules, marker
        self.known = [rules.bank[i] if rules.bank and i in rules.bank else None for i in items]
        self.reversed = set(pick(rules.reading.get("reverse"), items, "`reverse=`", "item"))
        self.right = marker.right(items)
        self.reversed_from: dict[str, int] = {}
        """For each reversed item, the score that becomes 0."""
        self.notes: list[str] = []
        """For the line that says how the table was read."""
        self._scores: Codes | None = None
        """(items, 256), by code. None while every answer is simply right or wrong."""

    def settle(
        self, roles: Roles, places: Places, blocks: Iterable[tuple[Codes, Ints | None]]
    ) -> None:
        """Note what is in doubt, and fix each code's score. A block has codes with the item of
        each, or else a column for each item."""
        self._doubt_reversal(roles)
        graded = any(item and (item.max_score > 1 or item.scores) for item in self.known)
        if not (places or graded or self.reversed):
            return
        counts = np.zeros((len(self.items), 256), np.int64)
        for codes, columns in blocks:
            if columns is None:
                counts += [np.bincount(cells, minlength=256) for cells in codes.view(np.uint8).T]
            else:
                cells = columns * 256 + codes.view(np.uint8)
                counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
        check = _Check(self, roles, places, counts[:, ZERO : ZERO + HIGHEST + 1])
        shift = check.shift()
        check.ranges(shift)
        self.reversed_from = check.reversed_from(shift)
        self._scores = np.array([self._row(n, shift) for n in range(len(self.items))], np.int8)
        if used := np.flatnonzero(check.counts.any(axis=0)).tolist():
            lowest, highest = (self.marker.lowest + n for n in (used[0], used[-1]))
            counted = (
                f", where {first} is a score of 0" if (first := self.marker.lowest + shift) else ""
            )
            self.notes.append(f"{lowest} to {highest}{counted}")
        if self.reversed:
            self.notes.append(f"reversed: {listing(i for i in self.items if i in self.reversed)}")

    def _doubt_reversal(self, roles: Roles) -> None:
        """The next file from the same survey is as raw as the one that the bank came from."""
        turned = [i.id for i in self.known if i and i.attributes.get(REVERSED) and not i.scores]
        said = self.marker.key or self.rules.reading.get("answers_are") == "scores"
        if not said and not self.reversed.issuperset(turned):
            roles.doubt(
                f"the bank was calibrated with {listing(turned)} reversed. Give "
                f'`reverse="{",".join(turned[:30])}"` again, or `answers_are="scores"` if these '
                "answers are reversed already, as exported and simulated ones are"
            )

    def answers(self, codes: Codes, columns: Ints | None = None) -> Codes:
        """The score of each code, with -1 for a score of 0, and 0 for an item not presented."""
        if self._scores is not None:
            rows = np.arange(len(self.items)) if columns is None else columns
            return self._scores[rows, codes.view(np.uint8)]
        alike = (self.right == RIGHT).all()
        right = RIGHT if alike else self.right if columns is None else self.right[columns]
        marked: Codes = (codes == right).view(np.int8)
        marked += marked
        marked -= (codes != NOT_PRESENTED).view(np.int8)
        return marked

    def _row(self, column: int, shift: int) -> Codes:
        item, name = self.known[column], self.items[column]
        options = item.scores if item and item.scores else ()
        scores, chosen = np.zeros(256, np.int8), slice(1, ZERO + HIGHEST + 1)
        scores[self.right[column]] = 1
        scores[1 : 1 + len(options)] = options or scores[1:1]
        given = options if options and self.marker.by_place else range(HIGHEST + 1 - shift)
        scores[ZERO + shift : ZERO + shift + len(given)] = given
        scores[ZERO : ZERO + shift] = 0
        if name in self.reversed:
            if options and (self.marker.key or self.marker.by_place):
                raise InputError(
                    f"the bank scores the options of {name}; leave it out of `reverse=`"
                )
            if item and options and not item.has_parameters and options[0] <= options[-1]:
                raise InputError(  # Or it would be calibrated one way, and given the other.
                    f"the bank scores the options of {name}, so reverse it there in place of "
                    "`reverse=`: write yes in a column `reversed`, or turn its scores round"
                )
            scores[chosen] = self.reversed_from[name] - scores[chosen]
        scores[scores <= 0] = -1
        scores[NOT_PRESENTED] = 0
        if item and item.is_rating:  # It has no wrong answer for a skip to count as.
            scores[chosen.stop :] = 0
        return scores


class _Check:
    """The doubts about a file's scores. `counts` is (items, scores), as the cells have them."""

    def __init__(self, scoring: Scoring, roles: Roles, places: Places, counts: Ints) -> None:
        self.scoring, self.roles, self.places, self.counts = scoring, roles, places, counts
        self.marker, self.reading = scoring.marker, scoring.rules.reading
        self.highest = np.where(counts > 0, np.arange(counts.shape[1]), -1).max(axis=1)
        self.limits = np.array([self._limit(item) for item in scoring.known])
        self.open = (self.limits < 0) & (self.highest >= 0)
        """The items whose highest score only the file can tell."""

    def _limit(self, item: Item | None) -> int:
        if item and item.scores and self.marker.by_place:
            return len(item.scores) - 1
        if item and (known := known_max_score(item)):
            return known
        stated = self.reading.get("coded_to")
        return -1 if stated is None else stated - self.marker.lowest

    def reversed_from(self, shift: int) -> dict[str, int]:
        """The highest score of each item to reverse. One too low would shift its scores."""
        items, reverse = self.scoring.items, self.scoring.reversed
        turned = np.array([item in reverse for item in items])
        top = self.highest[self.open].max(initial=0)
        rare = self.counts[np.arange(len(items)), self.highest] <= _RARE
        if short := list(compress(items, turned & self.open & (self.highest < top) & rare)):
            coded = top + self.marker.lowest
            self.roles.doubt(
                f"other items reach {coded}, but {listing(short)} may or may not, and reversing "
                f"needs the highest score. Give `coded_to={coded}` if all have one scale, or else "
                "a bank that lists each item's options"
            )
        tops = np.where(self.limits < 0, self.highest - shift, self.limits).clip(1)
        return dict(compress(zip(items, tops.tolist(), strict=True), turned))

    def shift(self) -> int:
        """1 if the file counts from 1 and the user has not said so."""
        answered, zeros = self.highest >= 0, self.counts[:, 0].any()
        if zeros or self.marker.key or self.reading.get("coded_from") is not None:
            return 0
        banked = np.array([bool(i and known_max_score(i)) for i in self.scoring.known]) & answered
        over = (self.highest == self.limits + 1) & banked
        # Where an item has a key, or two categories, the numbers may as well be options.
        sure = over & (self.limits > 1) & [bool(i and not i.key) for i in self.scoring.known]
        if sure.sum() > 1 and 2 * sure.sum() >= banked.sum() and self.counts[:, 1].any():
            return 1
        plain = (self.limits == 1) & banked & ~over
        if plain.any() or not (banked.any() or self.highest.max() > 1):
            return 0
        self.roles.doubt(
            "no answer is 0, so the scores may count from 0 or from 1; give `coded_from=1` or "
            f"`coded_from=0`. {self.marker.if_an_option}".strip()
        )
        return 1  # For now, so that the other doubts are found too.

    def ranges(self, shift: int) -> None:
        scores = np.arange(self.counts.shape[1])
        limits, used = self.limits[:, None], self.counts > 0
        over = used & (limits >= 0) & (scores > limits + shift)
        if found := self._first(over):
            column, score, place = found
            low, item = self.marker.lowest + shift, self.scoring.items[column]
            recode = score == int(self.limits[column]) + 1 and not low
            self.roles.doubt(
                f"{place} is out of range: {item} runs from {low} to {low + self.limits[column]}."
                f"{self._others(over)} "
                + "If the file counts from 1, give `coded_from=1`, and any 0 as `missing=`. "
                * recode
                + advice(str(score + self.marker.lowest), self.marker.if_an_option)
            )
        if self.open.any():
            self._doubt_codes(used & self.open[:, None])

    def _doubt_codes(self, used: Ints) -> None:
        """With no range to go by: scores that stand apart from the rest, or that surveys use as
        codes, and columns that look like facts about people."""
        values = np.flatnonzero(used.any(axis=0))
        top, lowest = int(values[-1]), self.marker.lowest
        if top < 2:
            return
        scores = np.arange(used.shape[1])
        suspects = scores > min((v for v in values if v + 1 not in values), default=top)
        suspects |= np.isin(scores + lowest, (8, 9)) & (top + lowest <= 9)
        holders = self.counts[self.open, top]
        suspects[top] |= holders.sum() == 1 and self.counts[used[:, top]].sum() >= _ENOUGH
        # Beside items of 0 to 10, one of 0 to 4 may still have 9 for no answer.
        nine = 9 - lowest
        odd = used & suspects
        if 3 <= nine <= top:
            odd[:, nine] |= (
                (self.highest == nine) & self.open & ~used[:, nine - 3 : nine].any(axis=1)
            )
        settle = f"`coded_to={top + lowest}`"
        if found := self._first(odd):
            _, score, place = found
            self.roles.doubt(
                f"{place} may be no score.{self._others(odd)} If it is one, give {settle}. "
                + advice(str(score + lowest), self.marker.if_an_option)
            )
        elif 2 * (self.highest == 1).sum() > len(self.highest):
            facts = self.open & (self.highest > 1) & ~used[:, 0]
            if names := list(compress(self.scoring.items, facts)):
                self.roles.doubt(
                    f"nobody has 0 in {listing(names)}, beside right-or-wrong items. If that is no "
                    f"item, pick the items with `items=`; if it is one, give {settle}"
                )

    def _first(self, cells: Ints) -> tuple[int, int, str] | None:
        """The item, score and place of the first cell that has one of these (item, score)."""
        found = [
            (*self.places[key], column, score)
            for column, score in np.argwhere(cells).tolist()
            if (key := (self.scoring.items[column], ZERO + score)) in self.places
        ]
        if not found:
            return None
        _, place, column, score = min(found, key=lambda cell: cell[0])
        return column, score, place

    def _others(self, cells: Ints) -> str:
        names = list(compress(self.scoring.items, cells.sum(axis=1)))
        values = np.flatnonzero(cells.any(axis=0)) + self.marker.lowest
        several = len(names) > 1 or len(values) > 1
        return f" Such cells have {listing(values)}, in {listing(names)}." * several
