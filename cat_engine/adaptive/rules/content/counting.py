"""Content balancing by counting, for sections whose strands make that safe."""

import numpy as np

from cat_engine.adaptive.rules.base import Picker
from cat_engine.adaptive.rules.content.base import Barring
from cat_engine.adaptive.rules.content.shadow import Shadow
from cat_engine.adaptive.state import BARRED
from cat_engine.adaptive.step import Step
from cat_engine.blueprint import Model
from cat_engine.blueprint.strands import Strands
from cat_engine.types import Bools, Ints


class Counting(Shadow):
    """A strand that closes never opens again, so its items are barred and selection runs as usual.

    An examinee with so few items available that counting is unsafe gets shadow tests instead, or
    no balancing if the strands are not `binding`.
    """

    solves = False

    def __init__(
        self,
        model: Model,
        sections: list[int],
        may_stop: bool,
        strands: list[Strands],
        binding: bool,
    ) -> None:
        super().__init__(model, sections, may_stop)
        self._binding = binding
        self._span = slice(*model.sections.searchsorted((sections[0], sections[-1] + 1)))
        self._strands = dict(zip(sections, strands, strict=True))
        self._strand = {s: of.strand[model.sections == s] for s, of in self._strands.items()}
        self._stocked = {s: sorted(set(own[own >= 0].tolist())) for s, own in self._strand.items()}

    def begin(self, step: Step) -> None:
        if step.section == self.sections[0] and step.cohort.barred[:, self._span].any():
            missing = step.cohort.barred != 0
            for strands in self._strands.values():
                counts = [missing[:, strands.strand == s].sum(1) for s in range(len(strands.low))]
                self._unsafe(step)[:] |= ~strands.safe(np.column_stack(counts))
            self.check_available(step, np.flatnonzero(self._unsafe(step) & self._binding))
        Barring.begin(self, step)
        self._close(step)

    def choose(self, step: Step, picker: Picker) -> Ints:
        unsafe = self._unsafe(step)[step.view]
        if not np.count_nonzero(unsafe):
            return self.pick(step, picker)
        items = np.empty(len(step), np.intp)
        short = step.subset(unsafe)
        items[unsafe] = super().choose(short, picker) if self._binding else picker.pick(short)
        if not unsafe.all():
            items[~unsafe] = self.pick(step.subset(~unsafe), picker)
        return items

    def unmet(self, step: Step) -> Bools | None:
        unmet = super().unmet(step)
        return unmet if unmet is None or self._binding else unmet & ~self._unsafe(step)[step.view]

    def observe(self, step: Step, items: Ints) -> None:
        super().observe(step, items)
        counts, _ = self._tallies(step)
        counts.ravel()[self._strand[step.section][items] * step.cohort.size + step.rows] += 1
        self._close(step)

    def catch_up(self, step: Step, items: Ints) -> None:
        if self._pacing or self._ranged:
            for item in items[:, None]:
                super().observe(step, item)
        else:  # Only enemies are barred, and their order does not matter.
            self._bar_enemies(step, step.rows.repeat(len(items)), items + step.pool.offset)
        np.add.at(self._tallies(step)[0][:, 0], self._strand[step.section][items], 1)
        self._close(step)  # Once is enough, as a strand never opens again.

    def _close(self, step: Step) -> None:
        """Bar each strand that is full, or has its least while every place left is owed."""
        strands, (counts, is_open) = self._strands[step.section], self._tallies(step)
        counts = counts[:, step.view]
        low, high = (limit.astype(np.int32)[:, None] for limit in (strands.low, strands.high))
        tight = np.maximum(counts, low).sum(axis=0, dtype=np.int32) >= strands.length
        closing = ((counts >= high) | (tight & (counts >= low))) & is_open[:, step.view]
        if np.count_nonzero(closing):
            closing &= (step.count < step.length) & ~self._unsafe(step)[step.view]
            is_open[:, step.view] &= ~closing
            barred = step.cohort.barred[:, step.pool.columns]
            for strand in np.flatnonzero(closing.any(axis=1)):
                members = self._strand[step.section] == strand
                barred[step.rows[closing[strand]]] |= members * np.uint8(BARRED)

    def _tallies(self, step: Step) -> tuple[Ints, Bools]:
        """Each strand's count and whether it is open, (strands, cohort): that way round, NumPy's
        inner loops are long."""
        memory = step.state.memory
        if "strand counts" not in memory:
            shape = step.cohort.size, len(self._strands[step.section].low)
            memory["strand counts"] = np.zeros(shape, np.int32, order="F")
            memory["strand open"] = np.zeros(shape, bool, order="F")
            memory["strand open"][:, self._stocked[step.section]] = True
        return memory["strand counts"].T, memory["strand open"].T

    def _unsafe(self, step: Step) -> Bools:
        return Step(step.cohort, self.sections[0], step.rows).memory("content unsafe", False)
