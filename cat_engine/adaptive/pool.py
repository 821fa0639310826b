"""One section's scored items, with the tables that every examinee shares."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.irt import Grid, Prior
from cat_engine.types import Floats, Ints

T = TypeVar("T")
NONE = -1
"""In place of an item: none is left to give, or none has been given in this place."""


class Pool:
    """Within the engine, an item is its place in its pool.

    The pools of a test lie side by side in one table of columns, and this one starts at `offset`.
    `finest` is the least SD that the grid must resolve, and `first` the ids that open the test.
    """

    def __init__(
        self,
        name: str,
        bank: Bank,
        positions: Ints,
        *,
        offset: int,
        length: int,
        min_items: int,
        first: Sequence[str],
        prior: Prior,
        finest: float,
    ) -> None:
        self.name, self.positions, self.prior = name, positions, prior
        self.length, self.min_items = length, min(min_items, length)
        self.offset, self.columns = offset, slice(offset, offset + len(positions))
        self.ids = tuple(bank.ids[position] for position in positions)
        self.places = {item_id: place for place, item_id in enumerate(self.ids)}
        self.items, self.seconds = bank.parameters[positions], bank.seconds[positions]
        self.max_score = np.append(self.items.max_score, 0).astype(np.int8)
        """Each item's highest score, and last a 0 for NONE."""
        self.answers_wanted = bank.answers_wanted[positions]
        self.provisional = bool(self.answers_wanted.any())
        self.first = np.array([self.places[i] for i in first if i in self.places], int)
        if len(self.first) > length:
            raise InputError(f"start.items has more {name} items than its length of {length}")
        self.grid = Grid.covering(self.items, length, prior, finest)
        self.centre = round(prior.arrays()[0].mean())
        """About where the examinees are, on the scale of θ."""
        self._tables: dict[tuple[type, str], list[tuple[object, Any]]] = {}

    @cached_property
    def likelihood(self) -> Floats:
        """At each node. Item j's score k is row `items.first_row[j] + k`."""
        # With this floor, no one answer can make a whole posterior underflow.
        table = self.items.table(self.items[:, None].probabilities(self.grid.nodes))
        return np.maximum(table, 1e-148, out=table)

    def table(self, owner: object, name: str, build: Callable[[], T]) -> T:
        """What `build` returns, worked out once for this name and all owners equal to this one.

        Threads that race build the same value.
        """
        built: list[tuple[object, T]] = self._tables.setdefault((type(owner), name), [])
        for known, table in reversed(built):
            if known is owner or known == owner:
                return table
        built.append((owner, table := build()))
        return table
