"""Finding Sympson-Hetter parameters by simulation."""

import hashlib
import json
import warnings
from collections.abc import Callable

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort, block_size, model_answers
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.exposure import Fit, SympsonHetter
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.rules import NONE
from cat_engine.arrays import Floats
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.scales.composite import correlated_abilities

Progress = Callable[[float, float], None]

_SEED = 1985
_ROUNDS = (*[512] * 12, *[2048] * 6, *[8192] * 4)
"""Examinees in each round: few while the popular items come to light, many to settle the odds."""
_TOLERANCE = 0.03


def fit_key(bank: Bank, design: Design) -> str | None:
    """A hash of all that the parameters depend on, or None for a design that needs none."""
    if not isinstance(design.exposure, SympsonHetter):
        return None
    ignored = {"name": True, "scoring": {"norms"}, "timing": True, "exposure": {"fit"}}
    settings = design.model_dump(mode="json", exclude=ignored)  # type: ignore[arg-type]
    text = bank.fingerprint + json.dumps(settings, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def with_fit(design: Design, fit: Fit | None) -> Design:
    return design.model_copy(update={"exposure": design.exposure.model_copy(update={"fit": fit})})


def fitted(bank: Bank, design: Design, progress: Progress | None = None) -> Design:
    """The design with exposure parameters for this bank. The same input gives the same ones."""
    rule = design.exposure
    if not isinstance(rule, SympsonHetter):
        return design
    fit, key = rule.fit, fit_key(bank, design) or ""
    if fit is None or fit.fitted_to != key:
        fit = _fit(Plan(bank, with_fit(design, None)), rule, key, progress)
    if fit.greatest_rate > rule.max_rate + _TOLERANCE:
        problem = (
            f"the bank {bank.name!r} is too small for exposure.max_rate = {rule.max_rate:.2f} at "
            f"this length and content: its most used item goes to {fit.greatest_rate:.0%} of "
            "examinees"
        )
        if not rule.best_effort:
            raise InputError(f"{problem}. Raise the rate, or set exposure.best_effort = true")
        warnings.warn(problem, stacklevel=4)
    return with_fit(design, fit)


def _fit(plan: Plan, rule: SympsonHetter, key: str, progress: Progress | None) -> Fit:
    ids = [item_id for pool in plan.pools for item_id in pool.ids]
    admission = np.ones((len(rule.edges) + 1, len(ids)))
    rounds = [size * len(admission) for size in _ROUNDS]
    named = np.isin(ids, plan.design.start.items)
    done, rates = 0, np.zeros_like(admission)
    for size in rounds:
        for pool, start in zip(plan.pools, plan.offsets, strict=False):
            chances = admission[:, start : start + len(pool.ids)]
            items = np.flatnonzero((chances < 1).any(axis=0))
            pool.tables["admission"] = items, chances[:, items]
        rates = _rates(plan, rule, range(done, done + size))
        # No control can bring every item below its pool's mean rate.
        target = np.concatenate(
            [
                np.full(part.shape, np.maximum(rule.max_rate, part.mean(axis=1)[:, None] + 0.01))
                for part in np.split(rates, plan.offsets[1:-1], axis=1)
                if part.size
            ],
            axis=1,
        )
        admission = np.clip(admission * target / np.maximum(rates, 1e-9), 0.001, 1)
        done += size
        if progress:
            progress(done, sum(rounds))
    controlled = np.flatnonzero((admission < 1).any(axis=0) & ~named)
    return Fit(
        fitted_to=key,
        admission={ids[j]: tuple(admission[:, j].round(4).tolist()) for j in controlled},
        greatest_rate=round(float(rates.mean(axis=0)[~named].max(initial=0)), 3),
    )


def _rates(plan: Plan, rule: SympsonHetter, examinees: range) -> Floats:
    """(ranges of θ, items): the share of the examinees in each range who get each item."""
    ranges = len(rule.edges) + 1
    counts = np.zeros((ranges, len(plan.positions)))
    people = np.zeros_like(counts)
    for first in examinees[:: block_size(plan)]:
        keys = draws.keys(_SEED, np.arange(first, min(first + block_size(plan), examinees.stop)))
        z = correlated_abilities(keys, len(plan.pools), plan.design.composite.correlation)
        theta = plan.design.scoring.prior_mean + z
        cohort = Cohort(plan, keys)
        cohort.run(model_answers(plan.bank.parameters, theta))
        for section, track in enumerate(cohort.tracks):
            columns = slice(*plan.offsets[section : section + 2])
            groups = np.searchsorted(rule.edges, theta[:, section])
            cells = (groups[:, None] * len(track.pool.ids) + track.given)[track.given != NONE]
            tally = np.bincount(cells, minlength=counts[:, columns].size)
            counts[:, columns] += tally.reshape(ranges, -1)
            people[:, columns] += np.bincount(groups, minlength=ranges)[:, None]
    return counts / np.maximum(people, 1)
