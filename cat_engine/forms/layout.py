"""How many items a form takes from each strand."""

import warnings
from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from cat_engine.errors import InputError, unknown
from cat_engine.forms.shelves import Count, Shelf, apportion, by_section
from cat_engine.spec import Spec

AFQT = {"WK": 35, "PC": 15, "AR": 30, "MK": 25}
"""The paper AFQT's items by strand."""

Sizes = Mapping[Shelf, int]


class Layout(Spec):
    """Without `counts` or `length`: the paper AFQT, or the nearest that the bank allows."""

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

    def quotas(self, room: Sizes) -> dict[Shelf, int]:
        """What to take from each shelf, given the most that it can spare."""
        if self.length:
            return apportion(self.length, room)
        return _quotas(self.counts or _default_counts(room), room)

    def check(self, room: Sizes, taken: Sizes, what: str) -> None:
        """Refuse to fall short of what was asked for, and warn on falling short of the default."""
        total = sum(taken.values())
        held = {name: (count, _total(name, taken)) for name, count in self.counts.items()}
        for name, (asked, given) in (held or {"scored": (self.length or 1, total)}).items():
            if given < asked:
                raise InputError(
                    f"the bank is too small for {what} with {asked} {name} items: "
                    f"it can give {given} a form (enemies count as one)"
                )
        usual = sum(_default_counts(room).values())
        if not (self.counts or self.length) and total < usual:
            warnings.warn(
                f"the bank is too small for {what} of {usual} items; using {total}", stacklevel=3
            )


def _default_counts(room: Sizes) -> dict[str, int]:
    sections = dict.fromkeys(shelf.section for shelf in room)
    afqt = {name: count for name, count in AFQT.items() if any(name in shelf for shelf in room)}
    covered = {shelf.section for shelf in room if afqt.keys() & set(shelf)}
    if covered == sections.keys() and list(afqt) in (list(AFQT), ["WK", "PC"], ["AR", "MK"]):
        return afqt
    return by_section(sections, verbal=AFQT["WK"] + AFQT["PC"], math=AFQT["AR"] + AFQT["MK"])


def _total(name: str, counts: Sizes) -> int:
    """The sum over the section of this name, or else over the strand."""
    whole = [count for shelf, count in counts.items() if shelf.section == name]
    return sum(whole or (count for shelf, count in counts.items() if shelf.strand == name))


def _quotas(asked: Mapping[str, int], room: Sizes) -> dict[Shelf, int]:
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
        rest = {s: n for s, n in room.items() if s.section == name and s.strand not in strands}
        left = asked[name] - _total(name, quotas)
        if left < 0 or (left and not rest):
            raise InputError(
                f"the strands of {name} add up to {asked[name] - left} items, not {asked[name]}"
            )
        quotas |= apportion(left, rest)
    return quotas
