"""What a test must do, and whether a simulation shows that it does."""

import math
from typing import NamedTuple

from pydantic import Field, field_validator

from cat_engine.adaptive.design import MAX_LENGTH
from cat_engine.adaptive.plan import Plan
from cat_engine.irt.estimators import Z_90
from cat_engine.simulation.performance import CutKey, Performance, cut_metric
from cat_engine.spec import Spec

MARGIN = Z_90
"""Monte Carlo standard errors by which a figure must clear its limit: one-sided, 95%."""
AIMS, COSTS = ("reliability", "wrong"), ("items", "minutes")


class Need(Spec):
    """What is asked of a test. See `find_design`."""

    reliability: float | None = Field(default=None, gt=0, lt=1)
    wrong: float | None = Field(default=None, gt=0, lt=0.5)
    items: float | None = Field(default=None, ge=1, le=MAX_LENGTH)
    minutes: float | None = Field(default=None, gt=0)
    exposure: float | None = Field(default=None, gt=0, le=1)
    min_items: int | None = Field(default=None, ge=1, le=MAX_LENGTH)
    max_items: int | None = Field(default=None, ge=1, le=MAX_LENGTH)

    @field_validator("reliability", "wrong", "exposure", mode="before")
    @classmethod
    def _is_a_share(cls, share: object) -> object:
        if isinstance(share, int | float) and 1 < share <= 100:
            raise ValueError(f"give a share, such as {share / 100:g} for {share:g}%")
        return share

    @property
    def has_aim(self) -> bool:
        """Whether it asks for the shortest test that is good enough, not the best that fits."""
        return bool(self.reliability or self.wrong)


class Check(NamedTuple):
    """One part of a need, beside the figure that a simulation gave.

    Attributes:
        kind: `reliability`, `wrong`, `items`, `minutes` or `exposure`.
        cut: For `wrong`, the percentile or the level.
        limit: What was asked for: the least reliability, or the most of anything else.
        value: The simulated figure.
        error: Its Monte Carlo standard error.
    """

    kind: str
    cut: CutKey | None
    limit: float
    value: float
    error: float

    @property
    def room(self) -> float:
        """How far the figure is on the right side of its limit. Below 0 on the wrong side."""
        return (self.value - self.limit) * (1 if self.kind == "reliability" else -1)

    @property
    def met(self) -> bool:
        """Whether it is on the right side by 1.645 standard errors."""
        return self.room >= MARGIN * self.error


def checks_of(need: Need, plan: Plan, test: Performance) -> tuple[Check, ...]:
    checks = []
    for kind in (*AIMS, *COSTS):
        for cut in test.cuts if kind == "wrong" else [None]:
            if limit := getattr(need, kind):
                metric = kind if cut is None else cut_metric(kind, cut)
                value, error = test.metrics[metric], test.errors[metric]
                if kind == "wrong":  # A few errors, or none, would understate their own spread.
                    error = max(error, share_error(limit, test.examinees))
                checks.append(Check(kind, cut, limit, value, error))
    if need.exposure:
        top = top_exposure(plan, test)
        checks.append(Check("exposure", None, need.exposure, top, share_error(top, test.examinees)))
    return tuple(checks)


def top_exposure(plan: Plan, test: Performance) -> float:
    """Among scored items, but for those that the design gives to everyone."""
    rates = [0.0]
    for section in plan.scored:
        pool = plan.pools[section]
        fixed = {*pool.first, *plan.content[section].required(section)}
        rates += [test.exposure.get(i, 0.0) for j, i in enumerate(pool.ids) if j not in fixed]
    return max(rates)


def share_error(share: float, examinees: int) -> float:
    return math.sqrt(share * (1 - share) / examinees)
