"""An arm of a study: an adaptive design, or a form with one way of scoring it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort, block_size
from cat_engine.adaptive.design import Design
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.pool import NONE
from cat_engine.adaptive.scores import completed_scores, final_scores
from cat_engine.adaptive.step import Step
from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.forms import Form, FormScorer
from cat_engine.forms.standards import form_scale
from cat_engine.irt import Prior
from cat_engine.irt.estimators import as_answers
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.scores import Scores
from cat_engine.scoring.settings import Level
from cat_engine.simulation.branching import BRANCHING_BLOCK, branched, may_branch
from cat_engine.simulation.examinees import Block, People, section_places
from cat_engine.simulation.placement import Placement
from cat_engine.simulation.timing import TimedCohort
from cat_engine.types import Bools, Floats, Ints

FormScoring = Literal["number right", "eap"]
_SOLVER_BLOCK = 64  # Under a second of shadow tests, so that work spreads and Ctrl-C is prompt.
_SLOW_SECONDS = 1e-4  # The least that a solve takes, or a whole test by the value of answers.
COPIES = 16
"""An unfinished test is scored from copies that guess the rest. A simulation makes this many."""


def comparable(scale: Scale, other: Scale) -> bool:
    """Whether two scales have the same sections, weights and cuts."""
    mine, theirs = (dict(zip(s.sections, s.shares, strict=True)) for s in (scale, other))
    if mine.keys() != theirs.keys() or [c.name for c in scale.cuts] != [c.name for c in other.cuts]:
        return False
    values = [*map(theirs.__getitem__, mine), *other.cut_scores]
    return np.allclose([*mine.values(), *scale.cut_scores], values, atol=1e-5)


class Outcomes(NamedTuple):
    """What a block of examinees was given, and how they scored."""

    scores: Scores
    reasons: Ints
    """(people, the scale's sections): why each stopped."""
    given: list[Ints]
    """For each section, bank positions in order, (people, length), or NONE. Last, the tryouts."""
    signs: list[Ints]
    """The answers to `given`, coded as in `Responses`."""
    minutes: Floats
    timed_out: Ints | None = None
    """If time limits applied, how many items each lost to the limit for an item or a module."""
    hurried: Bools | bool = False
    """Who ran out of time though no section was cut short, since it was in a last module."""
    routes: Sequence[Ints] = ()
    """By section of a multistage test, each one's place in the arm's `routes`."""


class Judging(NamedTuple):
    """What a study asks of every design."""

    cuts: tuple[float, ...]
    """Percentiles, in place of the design's."""
    placement: Placement = Placement()
    levels: tuple[Level, ...] = ()
    """For a design that has none of its own."""
    subscores: bool = True
    """False spares the work, where nobody's own scores are kept."""


class AdaptiveArm:
    """A design, with exposure already fitted. It stops by its own cuts, however it is judged."""

    adaptive = True

    def __init__(self, plan: Plan, judging: Judging, prior: Prior | None = None) -> None:
        bank, design = plan.bank, plan.design
        self.bank, self.name, self.scoring = bank, design.name, design.scoring.estimator
        if prior:  # Only the extreme priors shape the grid, so workers are sent just those.
            prior = Prior(*([values.min(), values.max()] for values in prior.arrays()))
        self._arguments = bank, design, judging, prior
        if not plan.scored:
            raise InputError(f"the design {design.name!r} gives no scored items to simulate")
        self.placed = judging.placement.on(design, plan.scale)
        self._prior = prior or self.placed.start
        plan = vars(self)["plan"] = plan.for_prior(self._prior)
        scale = self.placed.scale
        settings = scale.settings if judging.subscores else scale.settings.but(subscores=())
        if judging.levels and not any(cut.opens_level for cut in scale.cuts):
            settings = settings.but(levels=judging.levels)
        self.scale = replace(scale, settings=settings).with_cuts(judging.cuts)
        self.reasons = plan.reasons
        self.routes = [[route.name for route in routing.routes] for routing in plan.routing]
        solves = any(content.solves for content in plan.content)
        self._branches = may_branch(plan) and not solves
        size = block_size(plan, BRANCHING_BLOCK) if self._branches else block_size(plan)
        self.block_size = _SOLVER_BLOCK if solves else size
        solved = (pool.length for pool, c in zip(plan.pools, plan.content, strict=True) if c.solves)
        self.least_seconds = _SLOW_SECONDS * (sum(solved) + design.selection.chooses_section)
        """Of computing, for each examinee. It tells how soon other processes are worth starting."""
        self.design, self.limited = design, design.timing.limited
        if self.limited and (design.timing.item_seconds or plan.multistage):
            _check_not_rated(plan.scale, self.name)
        tryouts = np.flatnonzero([bool(design.tryout) and not item.scored for item in bank])
        tryouts = tryouts[[bank.items[p].section in plan.sections for p in tryouts]]
        self.has_seconds = not np.isnan(bank.seconds[np.append(plan.positions, tryouts)]).any()
        """Whether every item that it may give has its `seconds`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _adaptive_arm, self._arguments  # A plan may hold a solver, which cannot be pickled.

    @cached_property
    def plan(self) -> Plan:
        """Built again after `release`, so that a study need not hold every arm's tables."""
        return Plan(self.bank, self.design).for_prior(self._prior)

    def release(self) -> None:
        vars(self).pop("plan", None)

    def administer(self, block: Block) -> Outcomes:
        def respond(step: Step, items: Ints) -> Ints:
            return block.scores(step.rows, step.positions[items])

        available = None if block.signs is None else block.signs != 0
        prior, scale = block.people.prior or self.placed.start, self.placed.scale
        if is_timed(self, block.people):
            timed = TimedCohort(self.plan, block.keys, prior, available, scale)
            timed.run_timed(respond, block.seconds)
            return self._timed_outcomes(timed, block)
        cohort = None
        if self._branches and available is None and not block.people.prior:
            cohort = branched(self.plan, block.keys, block.scores, prior, scale)
        cohort = cohort or Cohort(self.plan, block.keys, prior, available, scale)
        cohort.run(respond)
        given, signs = _scored_answers(cohort)
        tryouts = cohort.tryouts
        if tryouts.enemies:
            tryouts.note_shown(np.hstack(given))
        reached = tryouts.reached()
        given.append(np.where(reached, tryouts.positions, NONE))
        signs.append(block.answers(tryouts.positions) * reached)
        scores = final_scores(cohort, self.scale)
        minutes, routes = block.minutes(given), cohort.routes_taken()
        return Outcomes(scores, _reasons(cohort), given, signs, minutes, routes=routes)

    def _timed_outcomes(self, cohort: TimedCohort, block: Block) -> Outcomes:
        given, signs = _scored_answers(cohort)
        answers = block.answers(cohort.tryouts_given) * (cohort.tryouts_given != NONE)
        given.append(cohort.tryouts_given)
        signs.append(np.where(cohort.tryouts_late, -abs(answers), answers))
        scores = completed_scores(cohort, COPIES, self.scale)
        silent = ~scores.items.any(axis=1, keepdims=True)  # A session gives them no result.
        scores = scores.without(np.broadcast_to(silent, scores.items.shape))
        minutes, routes = cohort.elapsed / 60, cohort.routes_taken()
        late = cohort.timed_out, cohort.hurried
        return Outcomes(scores, _reasons(cohort), given, signs, minutes, *late, routes)


def _adaptive_arm(bank: Bank, design: Design, judging: Judging, prior: Prior | None) -> AdaptiveArm:
    return AdaptiveArm(Plan(bank, design), judging, prior)


def _check_not_rated(scale: Scale, name: str) -> None:
    if any(map(scale.is_questionnaire, scale.sections)):
        raise InputError(
            f"{name!r} cannot be simulated with these time limits: they would count a "
            "questionnaire's unanswered items as wrong"
        )


def _scored_answers(cohort: Cohort) -> tuple[list[Ints], list[Ints]]:
    given = [state.positions for state in cohort.scored]
    return given, [as_answers(state.scores, state.given != NONE) for state in cohort.scored]


def _reasons(cohort: Cohort) -> Ints:
    return np.column_stack([state.reason for state in cohort.scored])


class FormArm:
    """A form, scored by EAP or by number right. Within any limit of `minutes`, people work in the
    printed order, and guess the items that they do not reach."""

    adaptive = False
    least_seconds = 0.0
    reasons = ("max_items", "time")
    routes: Sequence[list[str]] = ()

    def __init__(
        self, scale: Scale, form: Form, scoring: FormScoring, minutes: float | None = None
    ) -> None:
        self.bank = bank = scale.bank
        self.name, self.scoring = form.name, scoring
        self._arguments = scale, form, scoring, minutes
        self._printed = form.positions(bank)
        sections = section_places(bank)
        self._by_section = sections[self._printed].argsort(kind="stable")
        self._positions = self._printed[self._by_section]
        self._starts = np.unique(sections[self._positions], return_index=True)[1]
        self._form = Form(form.name, tuple(bank.ids[position] for position in self._positions))
        self.scale = form_scale(scale, self._form)
        self.block_size = int(np.clip(2**18 // len(form), 64, 2048))
        self._limit, self.limited = 60 * (minutes or np.inf), bool(minutes)
        self.has_seconds = not np.isnan(bank.seconds[self._printed]).any()
        if self.limited:
            _check_not_rated(self.scale, self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return FormArm, self._arguments

    @cached_property
    def _scorer(self) -> FormScorer:
        return FormScorer(self.bank, self._form, scale=self._arguments[0])

    def release(self) -> None:
        vars(self).pop("_scorer", None)

    def administer(self, block: Block) -> Outcomes:
        positions, timed = self._positions, is_timed(self, block.people)
        answers = block.answers(positions)
        given = np.where(answers, positions, NONE)
        reasons = np.zeros((len(answers), len(self._starts)), np.intp)
        if timed:
            ends = block.seconds(block.rows, self._printed).cumsum(axis=1)
            unreached = ends[:, self._by_section] >= self._limit
            luck = draws.uniform(block.keys[:, None], draws.Purpose.ANSWER, positions)
            guesses = as_answers(block.people.parameters[positions].guess(luck))
            answers = np.where(unreached, guesses, answers)
            reasons += np.logical_or.reduceat(unreached, self._starts, axis=1)
            minutes = np.minimum(ends[:, -1], self._limit) / 60
        else:
            minutes = block.minutes([given])
        score = self._scorer.eap if self.scoring == "eap" else self._scorer.number_right
        edges = [*self._starts[1:], len(positions)]  # The last part, for tryouts, is empty.
        signs: list[Ints] = [*np.hsplit(answers, edges)]
        timed_out = np.zeros(len(answers), np.intp) if timed else None
        return Outcomes(score(answers), reasons, np.hsplit(given, edges), signs, minutes, timed_out)


Arm = AdaptiveArm | FormArm


def is_timed(arm: Arm, people: People) -> bool:
    """Whether the arm has time limits that can be simulated for these people."""
    return arm.limited and arm.has_seconds and people.times is not None
