"""Fitting an exposure control to a bank and a design, by simulation."""

import hashlib
import json
import warnings
from collections.abc import Iterable
from functools import partial

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort, block_size
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.rules.exposure import Capped, Fit, SympsonHetter
from cat_engine.adaptive.step import Step
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.irt import Prior
from cat_engine.scoring.composite import correlated_abilities
from cat_engine.scoring.scale import Scale
from cat_engine.simulation.answering import model_answers
from cat_engine.types import Bools, Floats, Ints, Keys, Progress

_SEED = 1985
_TOLERANCE = 0.03
_POOLED = 4  # of the last small rounds, to find the greatest rate


def fit_key(bank: Bank, design: Design) -> str | None:
    """A hash of all that the parameters depend on, or None for a design that needs none."""
    if not isinstance(design.exposure, Capped):
        return None
    ignored = dict.fromkeys(("name", "timing", "feedback", "panels"), True) | {"exposure": {"fit"}}
    settings = design.model_dump(mode="json", exclude=ignored)
    del settings["scoring"]["unfinished"], settings["scale"]["questionnaire"]
    if not (design.stopping.rules or design.selection.chooses_section):  # They look at the cuts.
        del settings["scale"]
    text = bank.fingerprint + json.dumps(settings, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def with_fit(design: Design, fit: Fit | None) -> Design:
    return design.model_copy(update={"exposure": design.exposure.model_copy(update={"fit": fit})})


def fitted(plan: Plan, design: Design, progress: Progress | None = None) -> Design:
    """The design with exposure parameters for its plan. The same input gives the same ones."""
    bank, rule = plan.bank, design.exposure
    if not isinstance(rule, Capped):
        return design
    fit, key = rule.fit, fit_key(bank, design) or ""
    if fit is None or fit.fitted_to != key:
        fit = refit(plan, rule.but(fit=None), range(len(rule.rounds)), key, progress)
    sampling = 2.5 / np.sqrt(rule.rounds[-1])  # The most that chance adds to the greatest rate.
    if _solves(plan):
        sampling = 4 * _rate_error(rule.max_rate, sum(rule.small_rounds[-_POOLED:]))
    if fit.greatest_rate > rule.max_rate + max(_TOLERANCE, sampling):
        problem = (
            f"the bank {bank.name!r} is too small for exposure.max_rate = {rule.max_rate:.2f} at "
            f"this length and content: its most used item goes to {fit.greatest_rate:.0%} of "
            "examinees"
        )
        if not rule.best_effort:
            raise InputError(f"{problem}. Raise the rate, or set exposure.best_effort = true")
        warnings.warn(problem, stacklevel=5)
    return with_fit(design, fit)


def refit(
    plan: Plan,
    rule: Capped,
    rounds: Iterable[int],
    key: str = "",
    progress: Progress | None = None,
    *,
    population: tuple[Floats, Floats] | None = None,
    available: Bools | None = None,
) -> Fit:
    """Carry on from any fit that the rule has, through these places in `rule.rounds`.

    `population` is the mean and SD of true θ in each of the plan's sections, if not the design's.
    `available` says which of the bank's items can still be given.
    """
    plan, start = plan.with_exposure(rule), rule.fit.admission if rule.fit else {}
    edges = rule.edges if isinstance(rule, SympsonHetter) else ()
    ranges = len(edges) + 1
    admission = [
        np.array([start.get(item, (1.0,) * ranges) for item in pool.ids]).reshape(-1, ranges).T
        for pool in plan.pools
    ]
    sizes, aim, tallies = rule.rounds, rule.max_rate, list[_Tally]()
    if small := _solves(plan):
        sizes, aim = rule.small_rounds, aim - _rate_error(aim, sum(rule.small_rounds))
    for round_ in rounds:
        done, size = sum(sizes[:round_]), sizes[round_]
        examinees = range(done * ranges, (done + size) * ranges)
        tallied = partial(_Tally, plan, edges, population, available)
        tallies = [*tallies[1 - _POOLED :], tallied(examinees)] if small else [tallied(examinees)]
        caps = [(tallies[-1], aim)]
        for shift in (-1, 1) if rule.shifted_rate else ():
            caps.append((tallied(examinees[::3], shift), rule.shifted_rate or 1))
        controlled: dict[str, Floats] = {}
        for section in plan.scored:
            own, ids = admission[section], plan.pools[section].ids
            ratio = np.min([each.ratio(section, cap) for each, cap in caps], axis=0)
            correction = rule.correction(ratio, round_)
            if small:
                # A set's lotteries multiply, whereas its prices are averaged.
                lottery = isinstance(rule, SympsonHetter)
                gain = rule.gains[round_] / (plan.content[section].tied(section) if lottery else 1)
                # Near 1 this is the ratio to the gain's power, but a rate of 0 cannot blow up.
                correction = (3 / (1 + 2 / correction)) ** (1.5 * gain)
            own[:] = np.clip(own * correction, 0.001, 1)
            controlled |= {ids[j]: own[:, j].copy() for j in np.flatnonzero((own < 1).any(axis=0))}
        so_far = {item: tuple(values.tolist()) for item, values in controlled.items()}
        plan = plan.with_exposure(
            rule.but(fit=Fit(fitted_to="", admission=so_far, greatest_rate=1))
        )
        if progress:
            progress(done + size, sum(sizes))
    greatest = 0.0
    for section, pool in enumerate(plan.pools):
        rates = np.sum([tally.counts[section] for tally in tallies], axis=(0, 1, 2))
        rates /= sum(tally.people[section].sum() for tally in tallies)
        for j in (*pool.first, *plan.content[section].required(section)):  # These go to everyone.
            rates[j] = 0
            controlled.pop(pool.ids[j], None)
        greatest = max(greatest, rates.max(initial=0))
    final = {item: tuple(values.round(4).tolist()) for item, values in controlled.items()}
    return Fit(fitted_to=key, admission=final, greatest_rate=round(greatest, 3))


def _solves(plan: Plan) -> bool:
    return any(content.solves for content in plan.content)


def _rate_error(rate: float, examinees: int) -> float:
    return float(np.sqrt(rate * (1 - rate) / examinees))


def _groups(plan: Plan) -> list[tuple[Scale, Prior | None]]:
    """The scale and the starting prior of each group, or else of everyone."""
    design, scale = plan.design, plan.scale
    if design.start.priors:
        by_group = scale.norms and scale.norms.by == "group"
        scales = {
            name: scale.for_cohort(scale.norms.cohort(group=name))
            if scale.norms and by_group
            else scale
            for name in design.start.priors
        }
        return [(own, design.starting_prior(own, name)) for name, own in scales.items()]
    cohorts = map(scale.for_cohort, range(len(scale.norms.cohorts) if scale.norms else 0))
    found = [(own, prior) for own in cohorts if (prior := design.starting_prior(own, None))]
    return [*found] or [(scale, None)]


class _Tally:
    """How often each item is given, by the range of true θ and of θ at the time."""

    def __init__(
        self,
        plan: Plan,
        edges: tuple[float, ...],
        population: tuple[Floats, Floats] | None,
        available: Bools | None,
        examinees: range,
        shift: float = 0,
    ) -> None:
        """The population is moved by `shift` SDs. Groups with starts share it equally."""
        self.plan, self.edges, self.shift = plan, np.array(edges), shift
        self.population, self.available = population, available
        ranges = len(edges) + 1
        self.counts = [np.zeros((ranges, ranges, len(pool.ids))) for pool in plan.pools]
        self.people = np.zeros((len(plan.pools), ranges))
        size, groups = block_size(self.plan), _groups(self.plan)
        for number, (scale, prior) in enumerate(groups):
            share = examinees[number :: len(groups)]
            for start in range(0, len(share), size):
                self._block(draws.keys(_SEED, share[start : start + size]), scale, prior)

    def ratio(self, section: int, max_rate: float) -> Floats:
        """Each cap over its rate, (ranges, items)."""
        counts = self.counts[section]
        given = counts.sum(axis=1)
        rates = given / np.maximum(self.people[section], 1)[:, None]
        # No control can bring every item below its pool's mean rate.
        target = np.maximum(max_rate, rates.mean(axis=1, keepdims=True) + 0.01)
        # The limit is on true θ, but admission goes by the estimate. So each range of estimates
        # takes the strictest correction of the true ranges that often get the item while in it.
        answerable = counts >= given[:, None] / (2 * len(counts))
        factors = (target / np.maximum(rates, 1e-9))[:, None]
        return np.asarray(np.where(answerable, factors, np.inf).min(axis=0))

    def _block(self, keys: Keys, scale: Scale, prior: Prior | None) -> None:
        plan = self.plan.for_prior(prior)
        z = correlated_abilities(keys, len(plan.pools), plan.design.composite.correlation)
        mean, sd = self.population or (prior or plan.design.scoring.population).arrays()
        theta = mean + sd * (z + self.shift)
        true_range, answers = (
            self.edges.searchsorted(theta),
            model_answers(plan.bank.parameters, theta),
        )
        np.add.at(self.people, (np.arange(len(plan.pools)), true_range), 1)

        def respond(step: Step, items: Ints) -> Ints:
            counts = self.counts[step.section]
            cells = true_range[step.view, step.section] * len(counts) + self.edges.searchsorted(
                step.theta
            )
            counts.ravel()[:] += np.bincount(cells * len(step.items) + items, minlength=counts.size)
            return answers(step, items)

        available = None if self.available is None else np.tile(self.available, (len(keys), 1))
        Cohort(plan, keys, prior, available, scale).run(respond)
