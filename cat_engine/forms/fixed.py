"""A conventional form: a count from each strand, spread in difficulty as the population is.

Items are chosen by difficulty alone. Their slopes are then a fair sample of the bank's, so the form
is neither the best that the bank could give nor a poor one.
"""

import warnings
from collections.abc import Mapping
from statistics import NormalDist
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from cat_engine.arrays import Floats, Ints
from cat_engine.bank import Bank
from cat_engine.errors import InputError, unknown
from cat_engine.forms.form import Form
from cat_engine.forms.shelves import Count, Shelf, apportion, by_section, rivals, shelves
from cat_engine.spec import Spec

AFQT = {"WK": 35, "PC": 15, "AR": 30, "MK": 25}
"""The paper AFQT's items by strand."""


class FixedRecipe(Spec):
    """Without `counts` or `length`: the paper AFQT, or the nearest that the bank allows."""

    kind: Literal["fixed"] = "fixed"
    name: str = "Fixed"
    sections: tuple[str, ...] = ()
    """Those to draw on. By default, all."""
    counts: dict[str, Count] = Field(default_factory=dict)
    """By strand or section. A section's count includes those of its strands."""
    length: Count | None = None
    """In place of `counts`: shared among the strands in proportion to their sizes."""

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.counts and self.length:
            raise ValueError("give either counts or a length")
        return self

    def build(self, bank: Bank) -> Form:
        stock, rival = shelves(bank, self.sections), rivals(bank)
        room = {shelf: len(np.unique(rival[items])) for shelf, items in stock.items()}
        asked = self.counts or ({} if self.length else _default_counts(room))
        quotas = apportion(self.length, room) if self.length else _quotas(asked, room)
        chosen = _choose(bank.parameters.b, rival, stock, quotas)
        taken = {shelf: len(items) for shelf, items in chosen.items()}
        held = {name: _total(name, taken) for name in asked}
        if self.length and sum(taken.values()) < self.length:
            raise _too_few(bank, self.length, "scored", sum(taken.values()))
        for name, count in self.counts.items():
            if held[name] < count:
                raise _too_few(bank, count, name, held[name])
        order = [p for shelf in stock for p in _printed(bank, chosen[shelf])]
        form = Form(self.name, tuple(bank.ids[position] for position in order))
        if held != asked:
            warnings.warn(
                f"the bank is too small for a fixed form of {sum(asked.values())} items, "
                f"so it has {len(form)} ({form.contents(bank)})",
                stacklevel=2,
            )
        return form


def _default_counts(room: Mapping[Shelf, int]) -> dict[str, int]:
    sections = dict.fromkeys(shelf.section for shelf in room)
    afqt = {name: count for name, count in AFQT.items() if _total(name, room)}
    covered = {shelf.section for shelf in room if afqt.keys() & set(shelf)}
    if covered == sections.keys() and list(afqt) in (list(AFQT), ["WK", "PC"], ["AR", "MK"]):
        return afqt
    return by_section(sections, verbal=AFQT["WK"] + AFQT["PC"], math=AFQT["AR"] + AFQT["MK"])


def _total(name: str, counts: Mapping[Shelf, int]) -> int:
    """The sum over the section of this name, or else over the strand."""
    whole = [count for shelf, count in counts.items() if shelf.section == name]
    return sum(whole or (count for shelf, count in counts.items() if shelf.strand == name))


def _quotas(asked: Mapping[str, int], room: Mapping[Shelf, int]) -> dict[Shelf, int]:
    """Strands get their counts, and a section's other strands share what is left of its own."""
    sections = {shelf.section for shelf in room}
    quotas = dict.fromkeys(room, 0)
    strands = [name for name in asked if name not in sections]
    for name in strands:
        if not (sizes := {shelf: n for shelf, n in room.items() if name and shelf.strand == name}):
            known = dict.fromkeys(part for shelf in room for part in shelf if part)
            raise unknown("strand or section", name, known)
        quotas |= apportion(asked[name], sizes)
    for name in [name for name in asked if name in sections]:
        if (left := asked[name] - _total(name, quotas)) < 0:
            raise InputError(f"the strands of {name} add up to more than its {asked[name]} items")
        rest = {s: n for s, n in room.items() if s.section == name and s.strand not in strands}
        quotas |= apportion(left, rest)
    return quotas


def _choose(
    b: Floats, rival: Ints, stock: Mapping[Shelf, Ints], quotas: Mapping[Shelf, int]
) -> dict[Shelf, list[int]]:
    """For each quantile of N(0, 1), from the middle outward, the nearest item that is free."""
    used = np.zeros(len(b), bool)
    chosen: dict[Shelf, list[int]] = {shelf: [] for shelf in stock}
    # Strands with least to spare go first, in case their items have enemies in other strands.
    for shelf in sorted(stock, key=lambda shelf: len(stock[shelf]) - quotas[shelf]):
        items, count = stock[shelf], quotas[shelf]
        difficulty, groups = b[items], rival[items]
        for target in sorted(
            (NormalDist().inv_cdf((k + 0.5) / count) for k in range(count)), key=abs
        ):
            nearest = np.where(used[groups], np.inf, abs(difficulty - target)).argmin()
            if not used[groups[nearest]]:
                used[groups[nearest]] = True
                chosen[shelf].append(int(items[nearest]))
    return chosen


def _printed(bank: Bank, positions: list[int]) -> list[int]:
    """Easiest first, with the items of one passage together."""
    together: dict[str | int, list[int]] = {}
    for position in sorted(positions, key=lambda p: (bank.parameters.b[p], p)):
        together.setdefault(bank.items[position].passage or position, []).append(position)
    return [position for group in together.values() for position in group]


def _too_few(bank: Bank, asked: int, name: str, held: int) -> InputError:
    enemies = " with enemies kept apart" if any(item.enemy_group for item in bank) else ""
    return InputError(
        f"the form asks for {asked} {name} items, but the bank {bank.name!r} can give "
        f"only {held}{enemies}"
    )
