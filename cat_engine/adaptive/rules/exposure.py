"""The built-in exposure controls."""

from typing import Annotated, ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pydantic import Field

from cat_engine import draws
from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.rules.base import (
    Exposure,
    Selector,
    greatest,
    if_eligible,
    in_parts,
    register,
    top,
)
from cat_engine.adaptive.step import Step
from cat_engine.draws import Purpose
from cat_engine.errors import InputError
from cat_engine.scoring.scale import Scale
from cat_engine.spec import Spec
from cat_engine.types import Floats, Ints

_STRETCHES = 2**16
_CHUNK_DRAWS = 30_000  # that stay in a core's cache

register("none")(Exposure)


@register("randomesque")
class Randomesque(Exposure):
    """One of the `best` eligible items at random (Kingsbury and Zara, 1989)."""

    best: int = Field(5, ge=1, le=100)

    def choose(self, step: Step, selector: Selector) -> Ints:
        items = selector.best(step, self.best)
        found = (items != NONE).sum(axis=1)
        rank = (step.uniform(Purpose.EXPOSURE)[:, 0] * found).astype(np.intp)
        return np.take_along_axis(items, rank[:, None], axis=1)[:, 0]


@register("progressive")
class Progressive(Exposure):
    """Items are ranked by w × merit + (1 - w) × a random number, where w rises from 0 to 1 through
    the section: early items are nearly random, and the last is the best (Revuelta and Ponsoda,
    1998).
    """

    acceleration: float = Field(1.0, gt=0, le=100)
    """Merit's weight is the share of the section done, to this power."""

    def merit(self, step: Step, selector: Selector) -> Floats:
        merit, weight = selector.rough_merit(step), self._weight(step)
        return merit * weight[:, None] + _noise(step, _spread(step, merit)[1] * (1 - weight))

    def choose(self, step: Step, selector: Selector) -> Ints:
        def noisy(part: Step) -> Ints:
            """By `merit` over the weight, which ranks alike and is quicker."""
            merit, spread = _spread(part, selector.rough_merit(part))
            merit += _noise(part, spread * (1 / self._weight(part) - 1))
            return greatest(merit, 1)[:, 0]

        items, last = np.empty(len(step), np.intp), step.count >= max(step.length - 1, 1)
        if last.any():
            items[last] = super().choose(step.subset(last), selector)
        if not last.all():
            items[~last] = in_parts(step.subset(~last), noisy)
        return items

    def _weight(self, step: Step) -> Floats:
        return np.clip((step.count / max(step.length - 1, 1)) ** self.acceleration, 1e-12, 1)


def _spread(step: Step, merit: Floats) -> tuple[Floats, Floats]:
    """The merits `if_eligible`, and how widely they range for each examinee."""
    fit, rows = if_eligible(merit, step.eligible), np.arange(len(step))
    lowest = fit[rows, np.argmin(merit, axis=-1)]
    if len(others := np.flatnonzero(lowest == -np.inf)):  # The worst item is out of the question.
        lowest[others] = np.where((own := fit[others]) > -np.inf, own, np.inf).min(axis=1)
    spread = fit[rows, fit.argmax(axis=1)] - lowest
    return fit, np.where(spread > 0, spread, 1)


def _noise(step: Step, width: Floats) -> NDArray[np.float32]:
    """(examinees, items), from 0 to each examinee's `width`. A stretch of one long list of random
    numbers, from a place that is drawn, is far quicker than a draw for every item."""

    def stretches() -> NDArray[np.float32]:
        places = np.arange(_STRETCHES + len(step.items) - 1)
        numbers = draws.uniform(draws.keys(0, 0), Purpose.EXPOSURE, places).astype(np.float32)
        return sliding_window_view(numbers, len(step.items))

    starts = (step.uniform(Purpose.EXPOSURE)[:, 0] * _STRETCHES).astype(np.intp)
    noise = step.pool.table(None, "stretches", stretches)[starts]
    noise *= width.astype(np.float32)[:, None]
    return noise


class Fit(Spec):
    """The parameters of a `Capped` rule, which hold for one bank and design only."""

    fitted_to: str
    admission: dict[str, tuple[Annotated[float, Field(ge=0, le=1)], ...]]
    """By item, a factor from 0 to 1 for each range of θ. Other items have 1."""
    greatest_rate: float
    """The highest exposure in the last round of simulation."""


class Capped(Exposure):
    """A control that holds popular items back, each by a factor that is found by simulation."""

    max_rate: float = Field(1 / 3, gt=0, le=1)
    shifted_rate: float | None = Field(None, gt=0, le=1)
    """A second cap, for populations one SD above and below the design's."""
    best_effort: bool = False
    """Where the rate is out of reach, come close and warn instead of refusing the design."""
    fit: Fit | None = None

    rounds: ClassVar[tuple[int, ...]]
    """Examinees in each round of fitting: few while the popular items come to light, then many."""
    small_rounds: ClassVar[tuple[int, ...]]
    """The same where each choice is a solve. Their rates are rough, so each round makes only its
    part, in `gains`, of the correction (Robbins and Monro, 1951)."""
    gains: ClassVar[tuple[float, ...]]

    def correction(self, ratio: Floats, round_: int) -> Floats:
        """What to multiply the factors by, given each item's cap over its rate in this round."""
        return ratio


@register("prices")
class Prices(Capped):
    """Items are ranked by log merit, less the item's price, plus Gumbel noise that is fixed for
    each examinee and item. A price is minus the log of its factor. Merits must be above 0."""

    noise: float = Field(0.15, gt=0, le=2)
    """The noise's scale. Without any, an item would go to everyone of some ability or to nobody."""

    rounds: ClassVar[tuple[int, ...]] = (*[256] * 10, *[768] * 4, *[2048] * 2)
    small_rounds: ClassVar[tuple[int, ...]] = (*[48] * 10, *[160] * 2, *[320] * 4)
    gains: ClassVar[tuple[float, ...]] = (*[1.2] * 10, 1, 0.8, 0.8, 0.6, 0.4, 0.3)

    def correction(self, ratio: Floats, round_: int) -> Floats:
        # A rate goes as about the factor to the power 1 / noise, so the steps shrink to that.
        power = max(self.noise, 0.7 * 0.85**round_)
        return np.asarray(np.minimum(ratio, 1.5) ** power)

    def merit(self, step: Step, selector: Selector) -> Floats:
        memory = step.state.memory
        if "priced" not in memory:
            memory["priced"] = self._priced(step)
        merit = selector.rough_merit(step)
        if step.count[0] == 0 and np.min(merit) < 0:
            raise InputError(
                f"exposure by prices needs merits above 0, which {selector.name} lacks"
            )
        return np.asarray(merit * memory["priced"][step.view])

    def choose(self, step: Step, selector: Selector) -> Ints:
        selector.work_ahead(step)
        return top(lambda chunk: self.merit(chunk, selector), step, 1)[:, 0]

    def _priced(self, step: Step) -> NDArray[np.float32]:
        """What each merit is multiplied by, (the whole cohort, items)."""
        gumbel = ((-np.log((np.arange(1024) + 0.5) / 1024)) ** -self.noise).astype(np.float32)
        keys, size = step.cohort.keys[:, None], _CHUNK_DRAWS // len(step.items) + 1
        priced = np.empty((len(keys), len(step.items)), np.float32)
        for start in range(0, len(keys), size):
            luck = draws.uniform(keys[start : start + size], Purpose.EXPOSURE, step.positions)
            noise = gumbel.take((luck * len(gumbel)).astype(np.intp))
            np.multiply(noise, self.factors(step), out=priced[start : start + size])
        return priced

    def factors(self, step: Step) -> NDArray[np.float32]:
        """Each item's, (items,)."""

        def build() -> NDArray[np.float32]:
            admission = self.fit.admission if self.fit else {}
            return np.array([admission.get(item_id, (1,))[0] for item_id in step.ids], np.float32)

        return step.pool.table(self, "factors", build)


@register("sympson_hetter")
class SympsonHetter(Capped):
    """Each popular item is admitted to an examinee's test by a lottery, with its factor as the
    probability (Sympson and Hetter, 1985). With `edges`, the rate holds within each range of θ
    (Stocking and Lewis, 2000)."""

    edges: tuple[float, ...] = Field((), max_length=15)

    rounds: ClassVar[tuple[int, ...]] = (*[512] * 12, *[2048] * 6, *[8192] * 4)
    small_rounds: ClassVar[tuple[int, ...]] = (*[40] * 12, *[96] * 6, *[256] * 4)
    gains: ClassVar[tuple[float, ...]] = (
        *[1.2] * 12,
        *(1, 0.7, 0.5, 0.4, 0.35, 0.3),
        *(0.4, 0.3, 0.25, 0.2),
    )

    def check(self, scale: Scale) -> None:
        if (np.diff(self.edges) <= 0).any():
            raise InputError("exposure.edges must rise")

    def withhold(self, step: Step) -> None:
        items, admission = step.table("admission", lambda: self._admission(step))
        if not len(items):
            return
        # One draw per item lasts the whole test, so only a change of range changes the outcome.
        held = step.memory("exposure range", NONE)
        ranges = np.searchsorted(self.edges, step.theta) if self.edges else 0
        moved = np.flatnonzero(held[step.rows] != ranges)
        if len(moved):
            held[step.rows] = ranges
            step = step.subset(moved)
            luck = draws.uniform(step.keys[:, None], Purpose.EXPOSURE, step.positions[items])
            step.withhold(items, luck >= admission[held[step.rows]])

    def _admission(self, step: Step) -> tuple[Ints, Floats]:
        """This section's controlled items, and their probabilities, (ranges, items)."""
        admission = self.fit.admission if self.fit else {}
        items = [j for j, item_id in enumerate(step.ids) if item_id in admission]
        return np.array(items, np.intp), np.array([admission[step.ids[j]] for j in items]).T
