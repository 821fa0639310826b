"""How often items were really given, and exposure control refitted to the people who came."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
import sqlalchemy as sql

from cat_engine.adaptive.events import Outcome, answers, ending, shown
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.pool import Pool
from cat_engine.adaptive.rules.exposure import Capped
from cat_engine.api.designs import AdaptiveTest
from cat_engine.api.operating import moment
from cat_engine.errors import InputError, listing
from cat_engine.irt import Prior
from cat_engine.irt.grid import weights_from_logs
from cat_engine.report.exposure import ItemExposure, exposure_text
from cat_engine.report.text import Text
from cat_engine.simulation.exposure import fit_key, refit, with_fit
from cat_engine.store import Store, schema
from cat_engine.store.results import records
from cat_engine.types import Progress

if TYPE_CHECKING:
    import polars as pl

LEAST_PEOPLE = 30
"""With fewer, the mean's standard error is above 0.2 SD, and a refit would chase chance."""
_MOST_PEOPLE = 5000


@dataclass(frozen=True)
class RealExposure:
    """What `real_exposure` returns.

    Attributes:
        bank: The bank's name.
        design: The design's name.
        sessions: How many have ended after being shown an item.
        in_progress: How many more have begun. They count only in `shown`.
        cap: The design's `exposure.max_rate`, if it has one.
        items: The most used first, each with `item`, `section`, `shown` (to how many people),
            `rate` (the share of `sessions`), `over_cap` (by more than chance) and `withdrawn`.
        population: By section, the mean and SD of these people's true θ, if 30 have answered.
    """

    bank: str
    design: str
    sessions: int
    in_progress: int
    cap: float | None
    items: list[ItemExposure]
    population: dict[str, tuple[float, float]]
    _plan: Plan = field(repr=False)

    def frame(self) -> "pl.DataFrame":
        """A row for each item."""
        import polars as pl

        return pl.DataFrame(self.to_dict()["items"])

    def to_dict(self) -> dict[str, Any]:
        """Every attribute."""
        own = {name: value for name, value in vars(self).items() if name != "_plan"}
        return own | {"items": [item._asdict() for item in self.items]}

    def text(self) -> Text:
        """The most used items, and whether the cap holds."""
        counts = self.sessions, self.in_progress
        return exposure_text(self._plan, *counts, self.cap, self.items, self.population)

    def refit(self, progress: Progress | None = None) -> AdaptiveTest:
        """Fit the exposure control to `population`, and to the items that are not withdrawn.

        Args:
            progress: Called as the fit goes on.

        Returns:
            The test, for `publish_test`. It scores as before.

        Raises:
            InputError: The design has no cap, too few people have answered, or the bank cannot
                keep the cap for people like these.
        """
        plan, rule = self._plan, self._plan.design.exposure
        if not isinstance(rule, Capped):
            raise InputError(f"the design {self.design!r} has no cap on exposure to refit")
        if len(self.population) < len(plan.scored):
            raise InputError(
                f"a refit needs {LEAST_PEOPLE} ended sessions with answers in every section"
            )
        mean, sd = np.array([self.population.get(name, (0, 1)) for name in plan.sections]).T
        gone = {row.item for row in self.items if row.withdrawn}
        fit = refit(
            *(plan, rule.but(fit=None), range(len(rule.rounds))),
            key=fit_key(plan.bank, plan.design) or "",
            progress=progress,
            population=(mean, sd),
            available=np.array([item.id not in gone for item in plan.bank]),
        )
        return AdaptiveTest(plan.bank, with_fit(plan.design, fit))


def real_exposure(
    store: Store,
    bank: str | None = None,
    design: str | None = None,
    *,
    since: datetime | date | None = None,
) -> RealExposure:
    """Count how often each item has been given, in the latest version of a test.

    Args:
        store: From `open_store`.
        bank: The bank's name, if the store has several tests.
        design: The design's name, if the bank has several.
        since: Only sessions begun at or after this time, which is local if it has no zone.

    Returns:
        Each item's rate against the design's cap, and the abilities of those who came.

    Raises:
        InputError: No test has these names, or several have.
    """
    key, first = _latest_plan(store, bank, design), since and moment(since)
    plan, everyone, ended = store.plans[key], Counter[str](), Counter[str]()
    people, begun = list[dict[str, Outcome]](), 0
    for summary, _, events in records(store, on=[key]):
        if (ids := set(shown(events))) and not (first and summary.started < first):
            begun += 1
            everyone.update(ids)
            if ending(events):
                ended.update(ids)
                people.append(answers(events))
    rule, size, withdrawn = plan.design.exposure, len(people), set(store.withdrawn(plan.bank))
    cap = rule.max_rate if isinstance(rule, Capped) else None
    # Three standard errors, since the greatest of many rates is the one that gets looked at.
    limit = cap * size + 3 * np.sqrt(cap * (1 - cap) * size) if cap else np.inf
    pooled = (item_id for pool in plan.pools for item_id in pool.ids)
    items = [
        ItemExposure(
            *(i, plan.bank[i].section, everyone[i], ended[i] / size if size else None),
            over_cap=bool(plan.bank[i].scored and ended[i] > limit),
            withdrawn=i in withdrawn,
        )
        for i in dict.fromkeys([*pooled, *everyone])
    ]
    items.sort(key=lambda row: (-(row.rate or 0), -row.shown))
    pools, prior = (plan.pools[index] for index in plan.scored), plan.prior
    found = {pool.name: _population(pool, prior, people[-_MOST_PEOPLE:]) for pool in pools}
    population = {name: moments for name, moments in found.items() if moments}
    names = plan.bank.name, plan.design.name
    return RealExposure(*names, size, begun - size, cap, items, population, plan)


def _latest_plan(store: Store, bank: str | None, design: str | None) -> str:
    """The version last offered or, of a test that never was, the one last taken."""
    plans, last = schema.plans, sql.func.max(schema.sessions.c.serial)
    taken = sql.select(*plans.c["bank", "design", "id"]).select_from(plans.join(schema.sessions))
    taken = taken.group_by(*plans.c["bank", "design", "id"]).order_by(last)
    tests: dict[tuple[str, str], str] = {row[:2]: row.id for row in store.database.rows(taken)}
    tests |= {(version.bank, version.design): version.plan for version in store.tests.versions()}
    named = [names for names in tests if bank in (None, names[0]) and design in (None, names[1])]
    if len(named) == 1:
        return tests[named[0]]
    if not tests:
        raise InputError("no test has been taken or published")
    known = listing(f"{b!r} with {d!r}" for b, d in named or tests)
    raise InputError(f"choose a test with `bank=` and `design=`: {known}")


def _population(
    pool: Pool, prior: Prior, people: list[dict[str, Outcome]]
) -> tuple[float, float] | None:
    """The normal distribution of θ under which these answers are likeliest, by EM (Mislevy, 1984).

    The scores themselves would understate both a shift and the spread, being shrunk to the prior.
    """
    nodes, first_row = pool.grid.nodes, pool.items.first_row
    table = pool.items.log_table(nodes)
    rows = (
        [first_row[pool.places[i]] + answer.score for i, answer in own.items() if i in pool.places]
        for own in people
    )
    logs = np.array([table[own].sum(axis=0) for own in rows if own])
    if len(logs) < LEAST_PEOPLE:
        return None
    likelihood = weights_from_logs(logs)
    mean, sd = (float(np.mean(value)) for value in prior.arrays())
    for _ in range(200):
        density = np.exp(-0.5 * ((nodes - mean) / sd) ** 2) + 1e-300
        share = density * ((1 / (likelihood @ density)) @ likelihood) / len(logs)
        mean = float(share @ nodes)
        sd = max(float(np.sqrt(share @ (nodes - mean) ** 2)), 0.1)
    return mean, sd
