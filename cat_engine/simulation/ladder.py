"""Small simulations of one selection rule at falling thresholds, which trace its trade-off."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cat_engine.adaptive.rules.exposure import Fit
from cat_engine.adaptive.rules.value import AnswerValue
from cat_engine.simulation.candidates import LONGEST, ROUGH, Candidates
from cat_engine.simulation.tradeoff import ERROR, TradeOff, expected
from cat_engine.types import Floats

_RATIO, _LOWEST = 2.5, 1e-8  # Between one λ and the next; and the last, as a share of the first.
_EXAMINEES, _SOLVER_EXAMINEES = 600, 60
_FULLEST = 0.9  # Prices cannot hold a cap once a section's mean exposure is this near to it.
# A few examinees near a cut would go on for hundreds of items, to little gain. So tests start with
# a ceiling, which rises only when more than a share of them reach it.
_CEILING, _CEILING_BY_SECTION, _AT_CEILING = 60, 15, 0.1


class Rung(NamedTuple):
    threshold: float
    figures: Floats
    fit: Fit | None
    longest: int
    """A `total_items` so high that hardly anyone at this rung would have reached it."""


class Ladder:
    """It is climbed only as far as is asked. Exposure prices are carried from rung to rung."""

    def __init__(self, candidates: Candidates, selection: AnswerValue, seed: int) -> None:
        self.candidates, self.selection = candidates, selection
        self.capped = False
        """Whether it ended because longer tests would break the exposure cap."""
        self._rest = self._rungs(seed)
        self.rungs = [next(self._rest)]

    def tradeoff(self, most: Floats, height: Floats | float = 1.0) -> TradeOff:
        """Its figures times `height`, as far as the limits `most` call for, or the bank allows."""
        while not self._is_past(self.rungs[-1].figures * height / most):
            if (rung := next(self._rest, None)) is None:
                break
            self.rungs.append(rung)
        rows = [rung.figures * height for rung in self.rungs]
        return TradeOff.of([rung.threshold for rung in self.rungs], rows)

    def around(self, threshold: float) -> tuple[Rung, Rung]:
        """The nearest rungs with shorter tests and with longer."""
        place = sum(rung.threshold > threshold for rung in self.rungs)
        return self.rungs[max(place - 1, 0)], self.rungs[min(place, len(self.rungs) - 1)]

    def _is_past(self, excess: Floats) -> bool:
        if self.candidates.need.has_aim:
            return bool((excess[ERROR:] < 0.95).all())
        return bool((excess[:ERROR] > 1.05).any())

    def _rungs(self, seed: int) -> Iterator[Rung]:
        """From about the shortest test there is, until more items no longer help."""
        own, selection, need = self.candidates, self.selection, self.candidates.need
        first = (selection.cuts + (selection.composite + selection.sections) * own.variance) / 4
        least = len(own.sizes) * max(_CEILING_BY_SECTION, 2 * (need.min_items or 0))
        ceiling, highest = max(_CEILING, least), need.max_items or min(LONGEST, own.sizes.sum())
        threshold, last, crowded = first, None, False
        while threshold > _LOWEST * first:
            ceiling = need.max_items or min(ceiling, int(highest))
            design = own.design(selection, threshold, ceiling)
            fit = own.prices(design, last.fit if last else None, ROUGH)
            size = _SOLVER_EXAMINEES if own.solves else _EXAMINEES
            run = own.simulate(own.priced(design, fit), size, seed)
            counts = run.scores.items
            fullness = (counts.mean(axis=0) / own.sizes).max() / own.rate
            if last and need.exposure and fullness > _FULLEST:
                if last.threshold / threshold < 1.2:
                    self.capped = True
                    return
                threshold, crowded = math.sqrt(threshold * last.threshold), True
                continue
            usual = math.ceil(np.quantile(counts, 0.995, axis=0).max())
            longest = need.max_items or min(ceiling, int(np.minimum(own.sizes, usual).sum()))
            rung = Rung(threshold, expected(run.performance, run.scores), fit, longest)
            yield rung
            room = np.minimum(own.sizes, ceiling / len(own.sizes))
            full = (counts >= 0.9 * room).any(axis=1).mean()
            if last and full and ceiling == highest and not crowded and _is_flat(last, rung):
                return
            if full > _AT_CEILING or (last and full and _is_flat(last, rung)):
                ceiling = ceiling * 3 // 2
            ceiling = max(ceiling, math.ceil(2.5 * counts.sum(axis=1).mean()))
            threshold, last = threshold / (_RATIO**0.25 if crowded else _RATIO), rung


def _is_flat(last: Rung, rung: Rung) -> bool:
    return bool((rung.figures >= 0.98 * last.figures)[ERROR:].all())
