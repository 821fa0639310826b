"""The designs that a search tries. Each selects by the value of an answer, stops when none is worth
a threshold λ, and holds any cap on exposure by prices."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cat_engine.adaptive.design import Design, Stopping
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.rules.base import Exposure
from cat_engine.adaptive.rules.exposure import Capped, Fit, Prices
from cat_engine.adaptive.rules.value import AnswerValue
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.scoring.scores import Scores
from cat_engine.simulation.exposure import fit_key, refit, with_fit
from cat_engine.simulation.needs import Need, share_error
from cat_engine.simulation.performance import Performance

LONGEST, FEWEST = 300, 2
"""Unless the need says: the most items in a test, and the fewest in a section."""
_ROUNDS = range(len(Prices.rounds))
ROUGH, FINE = _ROUNDS[3:10:3], _ROUNDS[len(_ROUNDS) // 3 :]
"""Places in `Prices.rounds`: a few small ones, and the later ones, which settle the prices."""


class Simulated(Protocol):
    performance: Performance
    scores: Scores


Simulate = Callable[[Design, int, int], Simulated]
"""Takes a design, the number of examinees, and the seed."""


class Candidates:
    """`base` gives all but the selection, the stopping and a cap on exposure."""

    def __init__(self, bank: Bank, base: Design, need: Need, simulate: Simulate) -> None:
        self.bank, self.base, self.need, self.simulate = bank, base, need, simulate
        try:
            self.plan = Plan(bank, self.design(AnswerValue(), 1.0, need.max_items or LONGEST))
        except InputError as error:
            if need.max_items or not str(error).startswith("content:"):
                raise
            raise InputError(
                f"{error}\nThat is the longest test that the search would try. Give `max_items=` "
                "a length that the blueprint allows"
            ) from None
        self.sizes = np.array([len(self.plan.pools[section].ids) for section in self.plan.scored])
        self.variance = base.scoring.population.arrays()[1].item() ** 2
        self.solves = any(content.solves for content in self.plan.content)
        cap = need.exposure or 1
        self._rounds = Prices.small_rounds if self.solves else Prices.rounds
        self.rate = max(cap - 1.5 * share_error(cap, self._rounds[-1]), cap / 2)
        """What prices are fitted to. The top rate of many items lies above it, by a fit's noise."""

    def design(self, selection: AnswerValue, threshold: float, longest: int) -> Design:
        base, cap = self.base, self.need.exposure
        exposure = Exposure() if isinstance(base.exposure, Capped) else base.exposure
        if cap:
            own = dict(base.exposure) if isinstance(base.exposure, Prices) else {}
            exposure = Prices.model_validate(own).but(max_rate=cap, best_effort=False, fit=None)
        stopping = Stopping(
            total_items=longest,
            min_items=self.need.min_items or FEWEST,
            min_value=significant(threshold, 3),
        )
        return base.but(selection=selection, stopping=stopping, exposure=exposure)

    def prices(self, design: Design, fit: Fit | None, rounds: range) -> Fit | None:
        """On from `fit`, and again while the top rate is higher than noise would explain."""
        if not isinstance(rule := design.exposure, Capped):
            return None
        plan, noise = Plan(self.bank, design), share_error(self.rate, self._rounds[rounds[-1]])
        for _ in range(3):
            fit = refit(plan, rule.but(max_rate=self.rate, fit=fit), rounds)
            if fit.greatest_rate < self.rate + 3 * noise:
                break
        return fit

    def priced(self, design: Design, fit: Fit | None, top: float = 0) -> Design:
        """With these prices as its own, so that nothing fits them again. A check finds `top`."""
        key = fit_key(self.bank, design)
        return with_fit(design, fit.but(fitted_to=key, greatest_rate=top)) if fit else design


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
