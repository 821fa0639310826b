"""Where the unscored items go. They never enter the cohort, so they cannot touch a score."""

from typing import NamedTuple

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.design import Design
from cat_engine.arrays import Ints, Keys
from cat_engine.bank import Bank
from cat_engine.errors import InputError


class Seeding(NamedTuple):
    """One section's tryout items for a cohort. Both arrays are (examinees, count)."""

    section: int
    after: Ints
    """How many scored items come first. A section that stops sooner leaves the item out."""
    positions: Ints
    """The items' positions in the bank."""


class Tryouts:
    def __init__(
        self, bank: Bank, design: Design, members: dict[str, list[int]], lengths: dict[str, int]
    ) -> None:
        self._in_order = design.selection.name == "in_order"
        self._sections: list[tuple[int, Ints, Ints, int]] = []
        if design.tryout is None:
            return
        for section, (name, positions) in enumerate(members.items()):
            places = np.flatnonzero([not bank.items[p].scored for p in positions])
            if not len(places):
                continue
            items = np.array(positions)[places]
            count = len(items) if design.tryout.count == "all" else design.tryout.count
            count = min(count, len(items))
            if design.tryout.positions:
                places = np.unique(design.tryout.positions) - 1
            elif not (
                self._in_order and count == len(items) and len(positions) <= lengths[name] + count
            ):
                places = np.arange(lengths[name] + count)
            if len(places) < count or places.max() >= lengths[name] + count:
                raise InputError(
                    f"tryout.positions needs at least {count} different places from 1 to "
                    f"{lengths[name] + count} for section {name!r}"
                )
            self._sections.append((section, items, places, count))

    def seedings(self, keys: Keys) -> list[Seeding]:
        """Each examinee's items and places, every one as likely as any other."""
        seedings = []
        for section, items, places, count in self._sections:
            chosen = _sample(keys, items, count, 2 * section)
            at = np.sort(_sample(keys, places, count, 2 * section + 1), axis=1)
            given = np.sort(chosen, axis=1) if self._in_order else chosen
            seedings.append(Seeding(section, places[at] - np.arange(count), items[given]))
        return seedings


def _sample(keys: Keys, values: Ints, count: int, stream: int) -> Ints:
    counters = (stream << 32) + np.arange(len(values))
    return draws.uniform(keys[:, None], draws.Purpose.TRYOUT, counters).argsort(axis=1)[:, :count]
