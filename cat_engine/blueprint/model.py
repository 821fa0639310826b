"""A blueprint's constraints on one bank, and the same as linear rows over 0/1 item variables.

A column is an item's place in `Model.positions`. Where the number of sets is limited, each set has
a column too, after the items', which is 1 if the test holds any of it. Every weight and limit is a
whole number, so a test either meets a row or misses it by at least 1, whatever the tolerance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from cat_engine.types import Bools, Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csc_array

Kind = Literal[
    "length", "count", "share", "required", "excluded", "enemies", "together", "set", "set count",
    "time",
]  # fmt: skip


class Constraint(NamedTuple):
    """A test holds from `low` to `high` of the columns `items`, each counted by its weight.

    For the kinds `together` and `set`, it may also hold none of them. The kind `set count` counts
    the sets that these columns make up.
    """

    name: str
    kind: Kind
    items: Ints
    low: float
    high: float
    weights: Floats | None = None
    share: float = 0.0
    """For the kind `share`: the proportion of its section that the blueprint asked for."""
    table: int = 0
    """For the kind `share`: which of the blueprint's tables of proportions it comes from."""


class Row(NamedTuple):
    """One linear inequality: `low <= weights @ x[items] <= high`."""

    name: str
    items: Ints
    weights: Floats
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Model:
    """A test, as a 0/1 vector `x`, meets the blueprint if `lower <= matrix @ x <= upper`."""

    positions: Ints
    """Each column's position in the bank."""
    sections: Ints
    """Each column's section, as a place in `lengths`."""
    lengths: tuple[int, ...]
    constraints: tuple[Constraint, ...]
    """The sections' lengths come first, in order."""
    ranks: Ints | None = None
    """If items come in an order: each column's place in it, from 0, which others may share."""
    tight: bool = False
    """Whether every set and every tally has a column. The same tests meet the rows either way, but
    far fewer fractions of tests do, which a solver needs."""

    def of(self, *kinds: Kind) -> list[Constraint]:
        return [constraint for constraint in self.constraints if constraint.kind in kinds]

    def mask(self, *kinds: Kind) -> Bools:
        """The columns that are in any constraint of these kinds."""
        mask = np.zeros(len(self.positions), bool)
        for constraint in self.of(*kinds):
            mask[constraint.items] = True
        return mask

    @property
    def sets(self) -> list[Ints]:
        """The columns of each set whose items are given one after another."""
        return [constraint.items for constraint in self.of("set")]

    @cached_property
    def counted_sets(self) -> list[Ints]:
        """The sets that have a column of their own, in the order of those columns."""
        counted = self.mask("set count")
        return [members for members in self.sets if self.tight or counted[members[0]]]

    @cached_property
    def tallies(self) -> list[Ints]:
        """In a tight model: groups of sets, as places in `sets`, with a column for how many of them
        a test holds. They are the sets within a length, a count or a share, and those of one size.

        Twenty places hold six and two thirds sets of three. A search that asks "six or seven?" is
        done at once, whereas one that asks about single sets finds another to split each time.
        """
        if not self.tight:
            return []
        sets, groups = self.of("set"), dict[bytes, Ints]()
        owner = np.full(len(self.positions), len(sets))
        for number, found in enumerate(sets):
            owner[found.items] = number
        sizes = np.array([len(found.items) for found in sets])
        kinds = np.array([(self.sections[found.items[0]], found.low) for found in sets])
        masks = [
            np.bincount(owner[constraint.items], minlength=len(sets))[: len(sets)] == sizes
            for constraint in self.of("length", "count", "share")
            if len(constraint.items) > sizes.min()
        ]
        masks += [(kinds == kind).all(axis=1) for kind in np.unique(kinds, axis=0)]
        for mask in masks:
            if mask.sum() > 1:
                groups[mask.tobytes()] = np.flatnonzero(mask)
        return list(groups.values())

    @cached_property
    def rows(self) -> list[Row]:
        own = np.full(len(self.positions), -1)
        for column, members in enumerate(self.counted_sets, len(self.positions)):
            own[members] = column
        rows = [row for constraint in self.constraints for row in _rows(constraint, own)]
        items = len(self.positions)
        for column, sets in enumerate(self.tallies, items + len(self.counted_sets)):
            weights = np.append(np.ones(len(sets)), -1)
            rows.append(Row("tally", np.append(items + sets, column), weights, 0, 0))
        return rows

    @cached_property
    def lower(self) -> Floats:
        return np.array([row.low for row in self.rows], float)

    @cached_property
    def upper(self) -> Floats:
        return np.array([row.high for row in self.rows], float)

    @cached_property
    def matrix(self) -> "csc_array[np.float64]":
        """(rows, columns)."""
        from scipy.sparse import csr_array

        starts = np.cumsum([0, *(len(row.items) for row in self.rows)])
        weights = np.concatenate([row.weights for row in self.rows])
        items = np.concatenate([row.items for row in self.rows])
        shape = len(self.rows), len(self.positions) + len(self.counted_sets) + len(self.tallies)
        return csr_array((weights, items, starts), shape).tocsc()

    def violations(self, columns: Ints) -> list[str]:
        """The constraints that a test of these columns breaks. Their order is not checked."""
        held = np.bincount(columns, minlength=len(self.positions))
        totals = self.matrix @ np.append(held, [held[s].any() for s in self.counted_sets])
        broken = np.flatnonzero((totals < self.lower) | (totals > self.upper))
        return list(dict.fromkeys(self.rows[row].name for row in broken))

    def linked(self) -> list[list[int]]:
        """The sections that give items, grouped so that no constraint spans two groups."""
        group = np.arange(len(self.lengths))
        for constraint in self.constraints if len(group) > 1 else ():
            joined = group[self.sections[constraint.items]]
            if constraint.kind != "excluded" and (joined != joined[:1]).any():
                group[np.isin(group, joined)] = joined.min()
        firsts = sorted(set(group[np.flatnonzero(self.lengths)].tolist()))
        return [np.flatnonzero(group == first).tolist() for first in firsts]


def _rows(constraint: Constraint, own: Ints) -> Iterator[Row]:
    """`own` is the column of each item's set, or -1 if that has none."""
    name, kind, items, low, high, weights, *_ = constraint
    ones = np.ones(len(items))
    if kind == "set count":
        sets = np.unique(own[items])
        yield Row(name, sets, np.ones(len(sets)), low, high)
    elif kind not in ("together", "set"):
        yield Row(name, items, ones if weights is None else weights, low, high)
    elif kind == "set" and own[items[0]] >= 0:
        # With y for the set's own column: low × y ≤ its items ≤ high × y, and each item ≤ y.
        columns = np.append(items, own[items[0]])
        yield Row(name, columns, np.append(ones, -low), 0, 0 if low == high else np.inf)
        if low < high < len(items):
            yield Row(name, columns, np.append(ones, -high), -np.inf, 0)
        for item in items:
            yield Row(name, np.array([item, columns[-1]]), np.array([1.0, -1.0]), -np.inf, 0)
    elif low > len(items):
        yield Row(name, items, ones, 0, 0)
    elif low == len(items):
        for other in items[1:]:
            yield Row(name, np.array([items[0], other]), np.array([1.0, -1.0]), 0, 0)
    else:
        # At most `high`, and at least `low` as soon as any one is in.
        yield Row(name, items, ones, 0, high)
        for item in items if low > 1 else ():
            yield Row(name, items, ones - low * (items == item), 0, np.inf)
