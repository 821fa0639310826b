"""The most reliable form that a bank allows at a given length.

A form is worth the composite's posterior variance, averaged over the population:

    V = E[w' (Σ⁻¹ + diag I(θ))⁻¹ w]

for section weights w, the sections' covariance Σ, and each section's test information I at its own
θ. V is convex in the items' 0/1 variables. The method of Frank and Wolfe (1956) finds its minimum
with fractions of items allowed, the solver rounds that to a form, and exchanges of items finish it.
"""

from statistics import NormalDist
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from cat_engine import draws
from cat_engine.bank import Bank
from cat_engine.blueprint import Model
from cat_engine.errors import InputError, unknown
from cat_engine.forms.est import usual_lengths
from cat_engine.forms.form import Form
from cat_engine.forms.strata import (
    Lengths,
    Minutes,
    Theta,
    apportion,
    capacities,
    enemy_groups,
    stratify,
)
from cat_engine.forms.terms import Terms
from cat_engine.scoring.composite import correlated_abilities
from cat_engine.types import Floats, Ints

_PEOPLE = 256
_ROUNDS = 12
_CANDIDATES = 40
"""In each section, how many of the most promising items an exchange may bring in."""


class BestRecipe(Lengths):
    """The form whose EAP scores are most reliable in a population, under a blueprint.

    Its length is by default 65 or half of the bank, whichever is less. Without `counts`, that is
    shared among the sections as serves best.
    """

    kind: Literal["best"] = "best"
    name: str = "Best form"
    population: tuple[Theta, PositiveFloat] | None = None
    """The mean and SD of θ. By default the study's or the design's, or 0 and 1."""
    minutes: Minutes | None = None
    """A time limit, which the items' expected times add up to no more than."""

    def build(self, bank: Bank) -> Form:
        return self.under(Terms.of(bank))

    def under(self, terms: Terms) -> Form:
        pool, capacity = terms.pool, dict[str, int]()
        strata = stratify(pool, self.sections)
        for stratum, most in capacities(strata, enemy_groups(pool)).items():
            capacity[stratum.section] = capacity.get(stratum.section, 0) + most
        for name in self.counts.keys() - capacity.keys():
            raise unknown("section", name, capacity)
        sections = [name for name in capacity if name in (self.counts or capacity)]
        variance = _Variance(terms, sections, self.population or terms.population)
        usual = min(sum(usual_lengths(sections).values()), sum(capacity.values()) // 2)
        total = sum(self.counts.values()) or self.length or max(usual, len(sections))
        if total < len(sections):
            raise InputError(f"a length of {total} leaves a section without items")
        lengths = {name: self.counts[name] for name in sections if self.counts}
        lengths = lengths or _shared(total, variance, terms, capacity)
        model = terms.model(self.name, lengths, self.minutes)
        if self.minutes and not self.counts:
            model = self._in_time(model, terms, lengths, capacity)
        if (given := sum(model.lengths)) < total and (self.counts or self.length):
            raise InputError(
                f"the bank is too small for a form of {total} items: it can give {given} "
                "(enemies count as one)"
            )
        return terms.form(self.name, model, _best(model, variance))

    def _in_time(
        self, model: Model, terms: Terms, lengths: dict[str, int], capacity: dict[str, int]
    ) -> Model:
        """Move places from the slowest section to the quickest, until the limit can be met."""
        from cat_engine.blueprint.solver import is_feasible

        pool, moved = terms.pool, model
        pace = {name: pool.seconds[pool.scored(name)].mean() for name in lengths}
        quick, slow = min(pace, key=pace.__getitem__), max(pace, key=pace.__getitem__)
        while not is_feasible(moved):
            if quick == slow or lengths[slow] == 1 or lengths[quick] == capacity[quick]:
                return model
            lengths = lengths | {slow: lengths[slow] - 1, quick: lengths[quick] + 1}
            moved = terms.model(self.name, lengths, self.minutes)
        return moved


class _Variance:
    """V, from each section's test information at the θ of some typical people."""

    def __init__(self, terms: Terms, sections: list[str], population: tuple[float, float]) -> None:
        composite, (mean, sd) = terms.scale.composite, population
        self.bank, self.sections, rho = terms.scale.bank, sections, composite.correlation
        weights = np.array([composite.weights.get(name, 1.0) for name in sections])
        self._weights = (weights / weights.sum())[:, None]
        # Σ⁻¹ has `_own` on its diagonal, less `_common` everywhere.
        self._own = 1 / (sd**2 * (1 - rho))
        self._common = self._own * rho / (1 + (len(sections) - 1) * rho)
        # Each section has exactly the normal's quantiles, in an order that correlates them.
        drawn = correlated_abilities(draws.keys(0, np.arange(_PEOPLE)), len(sections), rho)
        normal = NormalDist(mean, sd)
        quantiles = np.array([normal.inv_cdf((k + 0.5) / _PEOPLE) for k in range(_PEOPLE)])
        self._theta = quantiles[drawn.argsort(axis=0).argsort(axis=0)].T

    def information(self, positions: Ints, section: int | Ints) -> Floats:
        """(items, people)."""
        return self.bank.parameters[positions][:, None].information(self._theta[section])

    def at(self, information: Floats) -> tuple[float, Floats, Floats]:
        """V, and for each section and person the posterior covariance of its θ with the composite,
        and its own variance. By Sherman and Morrison's formula, from (sections, people)."""
        alone = 1 / (information + self._own)
        shared = self._common / (1 - self._common * alone.sum(axis=0))
        covariance = alone * (self._weights + shared * (alone * self._weights).sum(axis=0))
        value = (self._weights * covariance).sum(axis=0).mean()
        return float(value), covariance, alone * (1 + shared * alone)


def _fall(added: Floats, covariance: Floats, own: Floats) -> Floats:
    """By how much V falls when a section gains this information, (..., people)."""
    return np.asarray((covariance**2 * added / (1 + added * own)).mean(axis=-1))


def _shared(
    total: int, variance: _Variance, terms: Terms, capacity: dict[str, int]
) -> dict[str, int]:
    """The sections' lengths in a form that takes the best item each time, one from each first."""
    sections, pool = variance.sections, terms.pool
    if len(sections) == 1 or total >= sum(capacity.values()):
        return apportion(total, capacity) if len(sections) > 1 else {sections[0]: total}
    held, lengths = np.zeros((len(sections), _PEOPLE)), dict.fromkeys(sections, 0)
    tables = [
        variance.information(variance.bank.positions(pool.ids[p] for p in pool.scored(name)), k)
        for k, name in enumerate(sections)
    ]
    for step in range(total):
        _, covariance, _ = variance.at(held)
        worth = [table @ weights**2 for table, weights in zip(tables, covariance, strict=True)]
        roomy = [k for k, name in enumerate(sections) if lengths[name] < capacity[name]]
        k = step if step < len(sections) else max(roomy, key=lambda k: worth[k].max())
        held[k] += tables[k][worth[k].argmax()]
        tables[k][worth[k].argmax()] = 0
        lengths[sections[k]] += 1
    return lengths


def _best(model: Model, variance: _Variance) -> Ints:
    """The columns of the form with the least V that was found."""
    from cat_engine.blueprint.solver import Solver, gains, require_feasible

    solver, columns = Solver(model), np.arange(len(model.positions))
    table = variance.information(model.positions, model.sections)
    of_section = model.sections == np.arange(len(model.lengths))[:, None]

    def at(held: Floats) -> tuple[float, Floats, Floats]:
        return variance.at((of_section * held) @ table)

    def slopes(covariance: Floats) -> Floats:
        return np.asarray((table @ covariance.T**2)[columns, model.sections])

    def solved(merit: Floats) -> Floats:
        if (chosen := solver.best(gains(merit), columns, solver.limits, gap=0.02)) is None:
            require_feasible(model, who="no form")
        return np.bincount(np.asarray(chosen), minlength=len(columns)).astype(float)

    fractions = (np.array(model.lengths) / of_section.sum(axis=1))[model.sections]
    found = []
    for step in range(_ROUNDS):
        found.append(solved(slopes(at(fractions)[1])))
        fractions += (found[-1] - fractions) * 2 / (step + 2)
    held = min([solved(fractions), *found], key=lambda form: at(form)[0])
    while True:
        value, covariance, own = at(held)
        slope, exchanges = slopes(covariance), []
        for k, inside in enumerate(of_section):
            out, spare = np.flatnonzero(inside & (held > 0)), np.flatnonzero(inside & (held == 0))
            out = out[slope[out].argsort(kind="stable")[:_CANDIDATES]]
            spare = spare[(-slope[spare]).argsort(kind="stable")[:_CANDIDATES]]
            fall = _fall(table[spare] - table[out, None], covariance[k], own[k])
            exchanges += [
                (fall[i, j], out[i], spare[j]) for i, j in np.argwhere(fall > 1e-6 * value)
            ]
        for _, old, new in sorted(exchanges, reverse=True):
            held[[old, new]] = 0, 1
            if not model.violations(np.flatnonzero(held)):
                break
            held[[old, new]] = 1, 0
        else:
            return np.flatnonzero(held)
