"""The search for the shortest design that meets a need, or the best within a length.

Every design tried selects by the value of an answer, stops when none is worth a threshold λ, and
holds any cap on exposure by prices.

1. A ladder of small simulations gives the trade-off's shape. If both scores and decisions matter,
   the weight of the cuts moves until both needs bind together.
2. A large simulation at the λ that looks right gives the trade-off's height, and so corrects λ.
3. New examinees then check the design. If it falls short, they correct λ in turn.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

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
from cat_engine.simulation.needs import AIMS, MARGIN, Check, Need, checks_of, share_error
from cat_engine.simulation.performance import Performance
from cat_engine.simulation.tradeoff import (
    ERROR,
    ITEMS,
    WRONG,
    TradeOff,
    cost_of,
    expected,
    limits,
    observed,
)
from cat_engine.types import Floats, Progress

LONGEST, FEWEST = 300, 2
"""Unless the need says: the most items in a test, and the fewest in a section."""
_ROUNDS = range(len(Prices.rounds))
ROUGH, FINE = _ROUNDS[3:10:3], _ROUNDS[len(_ROUNDS) // 3 :]
"""Places in `Prices.rounds`: a few small ones, and the later ones, which settle the prices."""
_RATIO, _LOWEST = 2.5, 1e-8  # Between one λ and the next; and the last, as a share of the first.
_RUNG, _SOLVER_RUNG = 600, 60  # Examinees, without shadow tests and with them.
_FULLEST = 0.9  # Prices cannot hold a cap once a section's mean exposure is this near to it.
# A few examinees near a cut would go on for hundreds of items, to little gain. So tests start with
# a ceiling, which rises only when more than a share of them reach it.
_CEILING, _CEILING_BY_SECTION, _AT_CEILING = 60, 15, 0.1
_ANSWERS = 1_000_000  # In a check, which then takes about ten seconds.
_SOLVER_CHECK = 1000  # Examinees in a check that solves a shadow test for each answer.
_SLACK = 1.0  # Standard errors beyond the margin to aim at, so that most first checks pass.
_CHECKS, _MIXES = 6, 3


class Simulated(Protocol):
    performance: Performance
    scores: Scores


Simulate = Callable[[Design, int, int], Simulated]
"""Takes a design, the number of examinees, and the seed."""


class Candidates:
    """The designs to try. `base` gives all but the selection, stopping and cap on exposure."""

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


class Rung(NamedTuple):
    threshold: float
    figures: Floats
    fit: Fit | None
    longest: int
    """A `total_items` so high that hardly anyone at this rung would have reached it."""


class Ladder:
    """Small simulations of one selection rule at falling thresholds, which trace its trade-off.

    It is climbed only as far as is asked. Exposure prices are carried from rung to rung.
    """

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
            size = _SOLVER_RUNG if own.solves else _RUNG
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


class Found(NamedTuple):
    """The last design tried, and its check."""

    design: Design
    simulation: Simulated
    seed: int
    checks: tuple[Check, ...]
    tradeoff: TradeOff
    capped: bool
    """Whether the trade-off ends because longer tests would break the exposure cap."""


def search(own: Candidates, examinees: int | None, seed: int, progress: Progress) -> Found:
    need, asked = own.need, limits(own.need, len(own.plan.scale.cuts))
    progress(0, 1)
    ladder = _best_ladder(own, asked, seed)
    tradeoff, height = ladder.tradeoff(asked), np.ones(len(asked))
    threshold = tradeoff.choice(asked)
    examinees = examinees or _examinees(own, tradeoff.at(threshold)[ITEMS])
    # Prices rise faster than they fall, so they start from those of a shorter test.
    fit, settled, pooled = ladder.around(threshold)[0].fit, False, 0
    for attempt in range(1 + _CHECKS):  # The first is only a pilot.
        progress(1 - 0.7 * 0.5**attempt, 1)
        design = own.design(ladder.selection, threshold, ladder.around(threshold)[1].longest)
        if need.exposure and not settled:  # Settled prices stay, so that only λ moves the figures.
            fit, pooled = own.prices(design, fit, FINE), 0
        size = examinees if attempt else examinees // 2
        simulation = own.simulate(own.priced(design, fit), size, seed + 1 + attempt)
        checks = checks_of(need, own.plan, simulation.performance)
        figures, errors = observed(simulation.performance)
        # Errors are averaged with those of earlier runs. Costs are precise enough alone.
        pooled += size
        weight = np.where(np.arange(len(asked)) < ERROR, 1, size / pooled)
        height *= 1 + weight * (figures / tradeoff.at(threshold) - 1)
        shrink = math.sqrt(size / examinees)  # From this run's standard errors to a whole check's.
        most = np.maximum(asked - (MARGIN + _SLACK) * errors * shrink, asked / 10)
        tradeoff = ladder.tradeoff(most, height)
        step = tradeoff.choice(most) / threshold
        if attempt and _is_final(checks, step, hopeful=bool(tradeoff.meeting(most))):
            break
        settled = _holds_cap(own, checks, shrink) and _is_near(step)
        threshold *= step
    if need.exposure:
        design = own.priced(design, fit, min(round(checks[-1].value, 3), need.exposure))
    return Found(design, simulation, seed + 1 + attempt, checks, tradeoff, ladder.capped)


def _best_ladder(own: Candidates, most: Floats, seed: int) -> Ladder:
    """With two aims, that of the weights under which the test is shortest."""
    selection, tried = _selection(own), []
    for _ in range(_MIXES):
        tradeoff = (ladder := Ladder(own, selection, seed)).tradeoff(most)
        if not (own.need.reliability and own.need.wrong):
            return ladder
        row = tradeoff.at(tradeoff.choice(most))
        excess = row / most
        tried.append((max(1, *excess[ERROR:]), row[cost_of(own.need)], ladder))
        if 0.9 < (lean := excess[WRONG].max() / excess[ERROR]) < 1.1:
            break
        # Wrong decisions fall, and errors of score rise, only slowly with the cuts' weight.
        cuts = selection.cuts * np.clip(lean**5, 1 / 8, 8)
        selection = selection.but(cuts=significant(cuts, 2))
    return min(tried, key=lambda each: each[:2])[2]


def _selection(own: Candidates) -> AnswerValue:
    """Weights for what the need names. If it names neither aim, the base's or else the usual."""
    need, usual = own.need, AnswerValue()
    per = "item" if cost_of(need) == ITEMS else "minute"
    if not need.has_aim and isinstance(own.base.selection, AnswerValue):
        return own.base.selection.but(per=per)
    if need.wrong and not need.reliability:
        return usual.but(composite=0, cuts=1, per=per)
    decides = need.wrong or (own.plan.scale.cuts and not need.reliability)
    return usual.but(cuts=significant(usual.cuts * own.variance, 2) if decides else 0, per=per)


def _examinees(own: Candidates, length: float) -> int:
    """For a check. A rate of wrong decisions needs the most."""
    if own.solves:
        return _SOLVER_CHECK
    return int(np.clip(round(_ANSWERS / length, -3), 5000, 100_000 if own.need.wrong else 30_000))


def _holds_cap(own: Candidates, checks: tuple[Check, ...], shrink: float) -> bool:
    """If it would not in a whole check, prices aim lower from now on."""
    for check in checks:
        if check.kind == "exposure" and check.room < MARGIN * (error := check.error * shrink):
            lower = (check.limit - (MARGIN + _SLACK) * error) / check.value
            own.rate = max(own.rate * lower, check.limit / 4)
            return False
    return True


def _is_final(checks: tuple[Check, ...], step: float, hopeful: bool) -> bool:
    """Whether no further check is worth its time, given the factor by which λ would move next."""
    failed = {check.kind for check in checks if not check.met}
    if not failed:
        return _is_near(step)
    if failed <= set(AIMS):
        return not hopeful and (step > 1 or _is_near(step))
    return "exposure" not in failed and math.isclose(step, 1)


def _is_near(step: float) -> bool:
    """Length goes as about 1 / √λ, so this is within a tenth of it."""
    return 0.82 < step < 1.22
