"""The enemies of tryout items. The scored test never gives way to a tryout, so a tryout that has a
scored enemy waits until that enemy can no longer come, and is dropped if it did."""

import numpy as np

from cat_engine.arrays import Bools, Ints
from cat_engine.bank import Bank
from cat_engine.blueprint import Blueprint
from cat_engine.blueprint.building import enemy_groups
from cat_engine.blueprint.conditions import Columns


class Enemies:
    """Among the items of a test's sections, which are lists of bank positions."""

    def __init__(self, bank: Bank, blueprint: Blueprint, sections: list[list[int]]) -> None:
        positions = np.concatenate(sections)
        section = np.repeat(np.arange(len(sections)), [len(part) for part in sections])
        scored = np.isin(positions, bank.scored())
        self.last_section = np.full(len(bank), -1)
        """For each tryout, the last section that has a scored enemy of it, or -1."""
        self._groups = np.full((len(bank) + 1, 0), -1)  # The last row is for NONE.
        counts = np.zeros(len(bank), np.intp)
        for number, (_, members) in enumerate(enemy_groups(blueprint, Columns(bank), positions)):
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
