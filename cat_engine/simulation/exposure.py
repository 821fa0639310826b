"""Fitting an exposure control to a bank and a design, by simulation."""

import hashlib
import json
import warnings
from collections.abc import Iterable
from copy import copy
from typing import NamedTuple

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort, block_size
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.rules.content.shadow import Shadow
from cat_engine.adaptive.rules.content.sparing import Sparing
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
    groups, start = _groups(plan.with_exposure(rule)), rule.fit.admission if rule.fit else {}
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
        samples, caps = {0: examinees}, [aim]
        if rule.shifted_rate:
            samples |= dict.fromkeys((-1, 1), examinees[::3])
            caps += [rule.shifted_rate] * 2
        tally = _Tally(plan, edges, population, available)
        for number, group in enumerate(groups):  # They share each sample equally.
            shares = {shift: own[number :: len(groups)] for shift, own in samples.items()}
            tally.add(group._replace(plan=group.plan.with_exposure(rule)), shares)
        tallies = [*tallies[1 - _POOLED :], tally] if small else [tally]
        controlled: dict[str, Floats] = {}
        for section in plan.scored:
            own, ids = admission[section], plan.pools[section].ids
            ratio = np.min(
                [tally.ratio(section, *cap) for cap in zip(samples, caps, strict=True)], 0
            )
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
        rule = rule.but(fit=Fit(fitted_to="", admission=so_far, greatest_rate=1))
        if progress:
            progress(done + size, sum(sizes))
    greatest = 0.0
    for section, pool in enumerate(plan.pools):
        rates = np.sum([tally.counts[section][0] for tally in tallies], axis=(0, 1, 2))
        rates /= sum(tally.people[section, 0].sum() for tally in tallies)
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


class _Group(NamedTuple):
    """Examinees who start alike."""

    plan: Plan
    scale: Scale
    prior: Prior | None


def _groups(plan: Plan) -> list[_Group]:
    groups = []
    for scale, prior in _starts(plan):
        own = copy(plan.for_prior(prior))
        own.content = [
            Sparing(rule.model, rule.sections, rule.may_stop) if type(rule) is Shadow else rule
            for rule in own.content
        ]
        groups.append(_Group(own, scale, prior))
    return groups


def _starts(plan: Plan) -> list[tuple[Scale, Prior | None]]:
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
    """How often each item is given, by the population's shift in SDs (0, 1 or -1), the range of
    true θ, and the range of θ at the time."""

    def __init__(
        self,
        plan: Plan,
        edges: tuple[float, ...],
        population: tuple[Floats, Floats] | None,
        available: Bools | None,
    ) -> None:
        self.edges, self.population, self.available = np.array(edges), population, available
        ranges = len(edges) + 1
        self.counts = [np.zeros((3, ranges, ranges, len(pool.ids))) for pool in plan.pools]
        self.people = np.zeros((len(plan.pools), 3, ranges))

    def add(self, group: _Group, samples: dict[int, range]) -> None:
        """Test these examinees of a group, by shift."""
        keys = np.concatenate([draws.keys(_SEED, sample) for sample in samples.values()])
        shifts = np.repeat(list(samples), [len(sample) for sample in samples.values()])
        for start in range(0, len(keys), size := block_size(group.plan)):
            self._block(group, keys[start : start + size], shifts[start : start + size, None])

    def ratio(self, section: int, shift: int, max_rate: float) -> Floats:
        """Each cap over its rate, (ranges, items)."""
        counts = self.counts[section][shift]
        given = counts.sum(axis=1)
        rates = given / np.maximum(self.people[section, shift], 1)[:, None]
        # No control can bring every item below its pool's mean rate.
        target = np.maximum(max_rate, rates.mean(axis=1, keepdims=True) + 0.01)
        # The limit is on true θ, but admission goes by the estimate. So each range of estimates
        # takes the strictest correction of the true ranges that often get the item while in it.
        answerable = counts >= given[:, None] / (2 * len(counts))
        factors = (target / np.maximum(rates, 1e-9))[:, None]
        return np.asarray(np.where(answerable, factors, np.inf).min(axis=0))

    def _block(self, group: _Group, keys: Keys, shifts: Ints) -> None:
        plan, scale, prior = group
        z = correlated_abilities(keys, len(plan.pools), plan.design.composite.correlation)
        mean, sd = self.population or (prior or plan.design.scoring.population).arrays()
        theta, ranges = mean + sd * (z + shifts), len(self.edges) + 1
        answers, true_range = (
            model_answers(plan.bank.parameters, theta),
            self.edges.searchsorted(theta),
        )
        np.add.at(self.people, (np.arange(len(plan.pools)), shifts, true_range), 1)
        first_cell = (shifts % 3 * ranges + true_range) * ranges

        def respond(step: Step, items: Ints) -> Ints:
            cells = first_cell[step.view, step.section] + self.edges.searchsorted(step.theta)
            np.add.at(self.counts[step.section].ravel(), cells * len(step.items) + items, 1.0)
            return answers(step, items)

        available = None if self.available is None else np.tile(self.available, (len(keys), 1))
        Cohort(plan, keys, prior, available, scale).run(respond)
