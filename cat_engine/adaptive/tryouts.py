"""Where the unscored items go, live and simulated. They enter no posterior, so touch no score."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.pool import NONE, Pool
from cat_engine.adaptive.state import DONE, OPEN, CohortState, SectionState
from cat_engine.bank import Bank
from cat_engine.blueprint import Blueprint
from cat_engine.blueprint.building import enemy_groups
from cat_engine.blueprint.conditions import Columns
from cat_engine.errors import InputError, listing
from cat_engine.types import Bools, Ints, Keys


class Enemies:
    """The enemies of tryout items, among a test's sections, which are lists of bank positions.

    The scored test never gives way to a tryout, so a tryout that has a scored enemy waits until
    that enemy can no longer come, and is dropped if it did.
    """

    def __init__(self, bank: Bank, blueprint: Blueprint, sections: list[list[int]]) -> None:
        positions = np.concatenate(sections)
        section = np.repeat(np.arange(len(sections)), [len(part) for part in sections])
        scored = np.isin(positions, bank.scored())
        self.last_section = np.full(len(bank), -1)
        """For each tryout, the last section that has a scored enemy of it, or -1."""
        self._groups = np.full((len(bank) + 1, 0), -1)  # The last row is for NONE.
        counts = np.zeros(len(bank), np.intp)
        for number, (_, members) in enumerate(
            enemy_groups(blueprint, Columns(bank, blueprint.match_case), positions)
        ):
            if scored[members].all():
                continue
            group = positions[members]
            last = section[members][scored[members]].max(initial=-1)
            tryouts = group[~scored[members]]
            self.last_section[tryouts] = np.maximum(self.last_section[tryouts], last)
            if counts[group].max() == self._groups.shape[1]:
                self._groups = np.pad(self._groups, ((0, 0), (0, 1)), constant_values=-1)
            self._groups[group, counts[group]] = number
            counts[group] += 1

    def __bool__(self) -> bool:
        return bool(self._groups.size)

    def among(self, tryouts: Ints, others: Ints) -> Bools:
        """Whether each of `tryouts`, (rows,), has an enemy in its row of `others`, (rows, k)."""
        own, theirs = self._groups[tryouts][:, None, :, None], self._groups[others][:, :, None]
        return np.asarray(((own == theirs) & (own >= 0)).any(axis=(1, 2, 3)))


@dataclass(eq=False)
class Seeding:
    """A cohort's tryout items: a column for each, section by section and in the order given."""

    positions: Ints
    """(examinees, tryouts): the items' positions in the bank, or NONE once given or dropped."""
    after: Ints
    """(examinees, tryouts): how many scored items come first. If the section stops sooner, the
    item comes at its end."""
    sections: Ints
    """(tryouts,)."""
    enemies: Enemies | None
    interleave: bool
    states: Sequence[SectionState]
    current: Ints
    """These two are the cohort's own, which change as it runs."""

    def reached(self) -> Bools:
        """(examinees, tryouts): those still to give whose place in their section has come."""
        counts = np.array([state.count for state in self.states]).T
        closed = np.array([state.reason != OPEN for state in self.states]).T
        reached = (self.after <= counts[:, self.sections]) | closed[:, self.sections]
        return np.asarray(reached & (self.positions != NONE))

    def is_due(self, rows: Ints | int, column: int) -> Bools:
        """Whether it is the turn of this tryout, for some examinees or for one."""
        section, positions = self.sections.item(column), self.positions[rows, column]
        state, current = self.states[section], self.current[rows]
        closed = state.reason[rows] != OPEN
        behind = closed & ((current == DONE) | (section < current))
        due = behind | (section == current)
        if self.enemies:
            waits = self.enemies.last_section[positions] >= 0
            due = np.where(waits, current == DONE if self.interleave else behind, due)
        reached = closed | (self.after[rows, column] <= state.count[rows])
        return np.asarray(due & reached & (positions != NONE))

    def note_shown(self, shown: Ints) -> None:
        """Drop the tryouts that are enemies of these items, (examinees, k)."""
        if self.enemies:
            for column in self.positions.T:
                column[self.enemies.among(column, shown)] = NONE

    # For a cohort of one.

    def due(self) -> int:
        """The bank position of the first tryout whose turn it is, or NONE."""
        if not len(self.sections):
            return NONE
        due = (k for k in np.flatnonzero(self.reached()).tolist() if self.is_due(0, k))
        return next((int(self.positions[0, column]) for column in due), NONE)

    def waiting_in(self, section: int) -> bool:
        """Whether a section has a tryout to give before any more scored items."""
        return bool(len(self.sections) and self.reached()[0, self.sections == section].any())

    def count_in(self, section: int) -> int:
        """How many tryouts a section may still give."""
        if not len(self.sections):
            return 0
        return int((self.positions[0, self.sections == section] != NONE).sum())

    def note_given(self, position: int) -> None:
        self.positions[self.positions == position] = NONE

    def drop_section(self, section: int) -> None:
        """The section was cut short, and gives no more."""
        self.positions[:, self.sections == section] = NONE


class Tryouts:
    """The tryout items of each section, and the places among which theirs are drawn."""

    def __init__(
        self, bank: Bank, design: Design, members: dict[str, list[int]], pools: Sequence[Pool]
    ) -> None:
        self._enemies: Enemies | None = None
        self._in_order, self._interleave = design.selection.name == "in_order", design.interleave
        self._sections: list[tuple[int, Ints, Ints, int]] = []
        if design.tryout is None or all(item.scored for item in bank):
            return
        self._enemies = Enemies(bank, design.content, list(members.values()))
        for section, (pool, positions) in enumerate(zip(pools, members.values(), strict=True)):
            places = np.flatnonzero([not bank.items[p].scored for p in positions])
            if not design.interleave:
                late = self._enemies.last_section[positions][places] > section
                if ids := listing(bank.ids[positions[place]] for place in places[late]):
                    warnings.warn(
                        f"a tryout with a scored enemy in a later section is never given: {ids}",
                        stacklevel=2,
                    )
                places = places[~late]
            if not len(places):
                continue
            items = np.array(positions)[places]
            count = len(items) if design.tryout.count == "all" else design.tryout.count
            count = min(count, len(items))
            total = pool.length + count
            whole_form = self._in_order and count == len(items) and len(positions) <= total
            if design.tryout.positions:
                places = np.unique(design.tryout.positions) - 1
            elif design.stop_rules(pool.name):  # Among the places that everyone reaches.
                places = np.arange(max(pool.min_items, min(count, pool.length)) + count)
            elif not whole_form:  # There, each keeps the place that it has among the items.
                places = np.arange(total)
            if len(places) < count or places.max() >= total:
                raise InputError(
                    f"tryout.positions needs at least {count} different places from 1 to "
                    f"{total} for section {pool.name!r}"
                )
            self._sections.append((section, items, places, count))

    def seeding(self, cohort: CohortState, seen: Ints) -> Seeding:
        """Draw each examinee's items and places, every one as likely as any other. Items at the
        positions `seen` come only if there are too few others."""
        keys = cohort.keys
        positions = after = np.empty((len(keys), 0), np.intp)
        sections: list[int] = []
        for section, items, places, count in self._sections:
            chosen = _sample(keys, np.isin(items, seen), count, 2 * section)
            at = np.sort(_sample(keys, np.zeros(len(places), bool), count, 2 * section + 1), axis=1)
            given = items[chosen]
            if self._enemies:
                for k in range(count):
                    earlier = np.hstack([positions, given[:, :k]])
                    given[self._enemies.among(given[:, k], earlier), k] = NONE
            if self._in_order:
                given = np.take_along_axis(given, chosen.argsort(axis=1), axis=1)
            positions = np.hstack([positions, given])
            after = np.hstack([after, places[at] - np.arange(count)])
            sections += [section] * count
        return Seeding(
            positions,
            after,
            np.array(sections, np.intp),
            self._enemies,
            self._interleave,
            cohort.states,
            cohort.current,
        )


def _sample(keys: Keys, last: Bools, count: int, stream: int) -> Ints:
    """For each key, `count` places at random. Those that `last` marks come only if need be."""
    luck = draws.uniform(keys[:, None], draws.Purpose.TRYOUT, (stream << 32) + np.arange(len(last)))
    return (luck + last).argsort(axis=1)[:, :count]
