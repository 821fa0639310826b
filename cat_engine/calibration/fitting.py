"""Marginal maximum likelihood on one scale: responses in, parameters and a status per item out."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.categories import highest_scores, unused_scores
from cat_engine.calibration.estimates import Fit, Leads, Solution, Status, Statuses
from cat_engine.calibration.families import LearnedPriors
from cat_engine.calibration.faults import misfitted, not_rising, too_far, too_steep
from cat_engine.calibration.learning import learn, log_evidence
from cat_engine.calibration.likelihood import Likelihood, Point
from cat_engine.calibration.priors import Known, NormalPrior, item_priors, with_populations
from cat_engine.calibration.sample import PersonPriors, Sample, head_counts, informative
from cat_engine.calibration.search import TOLERANCE, Optimum, maximise
from cat_engine.errors import InputError, listing
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.coordinates import Model, Models, Priors, overlaid
from cat_engine.irt.models.item_types import GUESSING, SLOPE, ItemTypes
from cat_engine.threads import one_blas_thread
from cat_engine.types import Bools, Floats, Ints, Progress

MIN_ANSWERS = 100
"""The fewest answers that calibrate an item by themselves."""
MIN_ANSWERS_LEARNED = 10
"""The same, with priors learned from the other items."""

_MOST_ROUNDS = 12  # of fitting the items and learning their priors
_PILOT_ANSWERS, _LEAST_PILOT_ANSWERS = 1500, 200  # to each item; many items need fewer each
_PILOT_TOTAL = 300_000
_SETTLED = 0.004  # the squared move, in standard errors, that new priors give an average item
_MOST_TRIAL_ROUNDS, _SETTLED_TRIAL = 4, 0.1  # the same, for a model that may not be chosen
_MOST_RUNAWAY = 0.1  # the share of items; with more, the likelihood has no maximum to speak of


class FitOptions(NamedTuple):
    """How one fit is run, when it is one of several."""

    person_priors: PersonPriors | None = None
    earlier: Fit | None = None
    """A fit of the same responses, to start from."""
    tolerance: float | None = None
    """Looser than the search's own, for a fit that will be refined."""
    progress: Progress | None = None


def fit(
    responses: Responses,
    model: Model | Models | None = "3pl",
    *,
    priors: Priors | None = Priors(),  # noqa: B008 (immutable)
    known: Known | None = None,
    min_answers: int = MIN_ANSWERS,
    options: FitOptions = FitOptions(),  # noqa: B008 (immutable)
) -> Fit:
    """Estimate the items. θ has mean 0 in the first group, and SD 1 unless slopes are 1.
    If what is `known` of the items sets the scale, every group's mean and SD are estimated.

    `priors=None` learns the priors from the items. What `model` leaves open, the answers choose:
    the GPCM or the GRM for scores above 1, and with learned priors the 2PL or the 3PL.
    """
    models = model if isinstance(model, Models) else Models.named(model).completed()
    known = known or Known.nothing(len(responses.items))
    has = known.parameters.has_parameters
    known = known._replace(max_score=np.where(has, known.parameters.max_score, known.max_score))
    fitting = partial(_Fitting, known, priors, min_answers)
    with one_blas_thread():
        sample = _with_answers(responses, known, options.person_priors)
        if earlier := options.earlier:
            models = earlier.models
        first, *others = _candidates(models, sample, known, learned=priors is None)
        # A section fitted roughly, without the others, could teach the priors something false.
        rounds = 0 if options.tolerance else _MOST_ROUNDS
        if earlier is None and (others or (priors is None and rounds)):
            pilot = _pilot(sample, known)
            if others or pilot is not sample:
                earlier = _best(
                    lambda own: fitting(pilot, own).run(options, trial=True), first, others
                )
                rounds *= pilot is sample
        if earlier is None:
            return fitting(sample, first).run(options, rounds)
        found = fitting(sample, earlier.models).run(options._replace(earlier=earlier), rounds)
        return replace(found, leads=earlier.leads)


def _candidates(models: Models, sample: Sample, known: Known, learned: bool) -> list[Models]:
    """The models to try first, and then each model to try in place of one of them."""
    stepped, others = sample.max_score > 1, []
    if not models.ordinal and (stepped & ~known.parameters.has_parameters).any():
        others.append(Models(ordinal="grm"))
    if not models.logistic and learned and (~stepped & known.guessable).any():
        others.append(Models(logistic="3pl"))
    return [models.otherwise(Models("2pl" if learned or stepped.any() else "3pl", "gpcm")), *others]


def _best(trial: Callable[[Models], Fit], first: Models, others: list[Models]) -> Fit:
    """The trial fit of the models that the answers prefer. A rival that could not be fitted to the
    same items is passed over."""
    best = trial(first)
    for other in others:
        rival = trial(other.otherwise(best.models))
        both = best.solution, rival.solution
        if not (both[0] and both[1] and np.array_equal(both[0].columns, both[1].columns)):
            continue
        if other.ordinal:  # The two have as many parameters, so their likelihoods can be compared.
            lead = both[1].point.log_likelihood - both[0].point.log_likelihood
            leads = Leads(best.leads.logistic, abs(lead))
        else:
            assert best.learned and rival.learned
            lead = log_evidence(rival.learned, both[1].likelihood, both[1].point)
            lead -= log_evidence(best.learned, both[0].likelihood, both[0].point)
            leads = Leads(abs(lead), best.leads.ordinal)
        best = replace(rival if lead > 0 else best, leads=leads)
    return best


def _pilot(sample: Sample, known: Known) -> Sample:
    """The sample, or a random part of a large one: enough to choose the model and the priors."""
    responses = sample.responses
    # A row counts once, however many people it stands for.
    heads = sample.by_item(sample.head_counts).sum(axis=1)
    answers = heads[~known.fixed] / head_counts(responses).mean()
    if not len(answers) or answers.min() < _PILOT_ANSWERS:
        return sample
    enough = np.clip(_PILOT_TOTAL / len(answers), _LEAST_PILOT_ANSWERS, _PILOT_ANSWERS)
    if answers.min() < 2 * enough:
        return sample
    chosen = np.random.default_rng(0).random(len(responses)) < enough / answers.min()
    return Sample(replace(responses, groups=None).people(chosen), sample.max_score)


def _with_answers(responses: Responses, known: Known, person_priors: PersonPriors | None) -> Sample:
    """Without the people who have no answers or weight. The rest keep their row numbers as ids."""
    counted = informative(responses)
    if not counted.any():
        raise InputError("there are no answers to calibrate")
    if not counted.all():
        ids = np.arange(1, len(responses) + 1) if responses.ids is None else responses.ids
        responses = replace(responses, ids=ids).people(counted)
    if person_priors:
        person_priors = PersonPriors(*(values[counted] for values in person_priors))
    return Sample(
        responses, highest_scores(responses, known.max_score), person_priors, known.reference
    )


class _Fitting:
    """Fits, leaves out the items that would spoil the others, and fits again."""

    def __init__(
        self, known: Known, priors: Priors | None, min_answers: int, sample: Sample, models: Models
    ) -> None:
        self.sample, self.models, self.min_answers = sample, models, min_answers
        self.known = known = known.under(models, sample.max_score)
        self.types, self.responses = ItemTypes.of(known.parameters), sample.responses
        self.items = sample.items
        self.seen: Bools = sample.by_item(sample.head_counts) > 0
        """(items, groups)."""
        self.counts = sample.by_score(sample.head_counts.sum(axis=1)).round(6)
        self.answers = self.counts.sum(axis=0)
        on_gaps = np.asarray(unused_scores(self.counts, sample.max_score).any(0) | (priors is None))
        self.prior = item_priors(models, priors or Priors(), known, on_gaps)
        self.linked = known.has_scale
        self.in_bank = known.parameters.has_parameters
        self.start = coordinates.starting_rows(
            models, self.counts, known.parameters, known.fixed, known.guessable
        )
        self.free = coordinates.free_coordinates(models, self.types, self.start)
        self.learned = None
        if priors is None:
            self.learned = LearnedPriors.initial(known, self.prior, self.start, self.free)
        self.iterations = 0

    def run(
        self, options: FitOptions, rounds: int = _MOST_TRIAL_ROUNDS, trial: bool = False
    ) -> Fit:
        """`rounds` limits the learning of priors. A `trial` goes just far enough to judge them."""
        status = self._screened()
        # An item that the bank holds stays in however few its answers are: in an adaptive test
        # they chose the next item, and leaving them out would bias the rest.
        active = (status == Status.ESTIMATED) | (self.in_bank & (self.answers > 0))
        start = np.vstack([self.start, np.zeros((len(self.sample.groups), self.types.width))])
        if (earlier := options.earlier) and earlier.solution:
            columns, found = earlier.solution.columns, earlier.solution.point.rows
            start[columns], start[self.items :] = found[: len(columns)], found[len(columns) :]
            self.iterations, self.learned = earlier.iterations, earlier.learned
        while (obstacle := self._obstacle(active)) is None:
            columns = np.flatnonzero(active)
            rows = self._with_groups(columns)
            solution, converged = self._solve(columns, start[rows], options, rounds, trial)
            likelihood, point = solution.likelihood, solution.point
            start[rows] = point.rows
            judged = status[columns] == Status.ESTIMATED
            steep = columns[too_steep(likelihood, point)]
            backward = columns[judged & misfitted(likelihood, point)]
            status[steep], status[backward] = [Status.RUNAWAY], [Status.NOT_RISING]
            active[steep] = active[backward] = False
            if not (len(steep) or len(backward)):
                # A flat or falling curve is a true maximum, so it stays in the likelihood.
                status[columns[judged & too_far(likelihood, point)]] = [Status.RUNAWAY]
                falling = not_rising(likelihood, point, clearly=self.learned is not None)
                status[columns[judged & falling]] = [Status.NOT_RISING]
                few = (status == Status.RUNAWAY).sum() <= max(_MOST_RUNAWAY * self.items, 1)
                return self._fit(status, solution, converged and bool(few))
        status[status == Status.ESTIMATED] = [obstacle]
        return self._fit(status, None, False)

    def _screened(self) -> Statuses:
        """Each item's status from its counts alone."""
        status = np.empty(self.items, object)
        status[:] = [Status.ESTIMATED]
        # A few answers may well all agree, and a prior then keeps the estimate finite.
        held = self.known.stated | ((self.learned is not None) & (self.answers < MIN_ANSWERS))
        alike = ((self.counts > 0).sum(axis=0) == 1) & ~held
        status[alike] = [Status.ALL_ALIKE]
        status[alike & ~self.types.ordinal & (self.counts[1] > 0)] = [Status.ALL_RIGHT]
        status[alike & ~self.types.ordinal & (self.counts[0] > 0)] = [Status.ALL_WRONG]
        too_few = self.answers + self.known.answers < self.min_answers
        status[too_few | (self.answers == 0)] = [Status.TOO_FEW]
        status[self.known.fixed] = [Status.FIXED]
        linking = (self.answers + self.known.answers * ~self.known.fixed)[self.in_bank]
        if self.linked and linking[self.answers[self.in_bank] > 0].sum() < self.min_answers:
            status[status == Status.ESTIMATED] = [Status.UNLINKED]
        return status

    def _solve(
        self, columns: Ints, start: Floats, options: FitOptions, rounds: int, trial: bool
    ) -> tuple[Solution, bool]:
        """The maximum and whether it was reached, after learning any priors from rough fits."""
        likelihood = self._likelihood(columns)
        settled = _SETTLED_TRIAL if trial else _SETTLED
        rough = options._replace(tolerance=min(settled, 0.02) * max(len(columns), 10))
        if self.learned and rounds and likelihood.free[: len(columns)].any():
            for _ in range(rounds):
                point = self._search(likelihood, start, rough).point
                self.learned, likelihood, start, moved = learn(
                    self.learned, columns, likelihood, point
                )
                if moved < settled:
                    break
        point, _, converged = self._search(likelihood, start, rough if trial else options)
        if likelihood.spreads is not None:
            likelihood = replace(likelihood, spreads=None)
            point = likelihood.at(point.rows, point.nodes)
        return Solution(columns, likelihood, point), converged

    def _search(
        self, likelihood: Likelihood, start: Floats, options: FitOptions, again: bool = True
    ) -> Optimum:
        def interrupt(point: Point, remaining: float) -> bool:
            if progress := options.progress:
                # The distance left starts near the sample's size and falls about geometrically.
                first = np.log(likelihood.sample.mass.sum() / TOLERANCE)
                progress(np.clip(first - np.log(max(remaining / TOLERANCE, 1)), 0, first), first)
            return bool(too_steep(likelihood, point).any())

        near = likelihood.spreads is not None  # only a later round averages
        result = maximise(likelihood, start, interrupt, options.tolerance, near)
        self.iterations += result.iterations
        if self._upside_down(likelihood, result.point):
            rows = result.point.rows.copy()
            rows[:, SLOPE] *= -1  # and the groups' means, which have the same place
            return self._search(likelihood, rows, options, False) if again else result
        return result

    def _upside_down(self, likelihood: Likelihood, point: Point) -> bool:
        """Whether most slopes are negative where nothing else says which end of θ is up."""
        items = likelihood.sample.items
        if self.linked or not likelihood.free[:items, SLOPE].all():
            return False
        return bool(2 * (point.rows[:items, SLOPE] < 0).sum() > items)

    def _prior(self, columns: Ints) -> NormalPrior:
        stated = NormalPrior(*(values[columns] for values in self.prior))
        prior = self.learned.prior(columns) if self.learned else stated
        return with_populations(prior, len(self.sample.groups))

    def _obstacle(self, active: Bools) -> Status | None:
        """Why these items cannot be fitted, or None if they can."""
        if self.linked:
            return None if (active & self.in_bank).any() else Status.UNLINKED
        together = min(active.sum(), self.sample.lengths.max())
        return Status.TOO_SHORT if together < coordinates.fewest_items(self.free) else None

    def _with_groups(self, columns: Ints) -> Ints:
        return np.append(columns, self.items + np.arange(len(self.sample.groups)))

    def _likelihood(self, columns: Ints) -> Likelihood:
        sample = self.sample
        if len(columns) < self.items:
            kept = self.responses.columns([self.responses.items[c] for c in columns])
            sample = Sample(kept, sample.max_score[columns], sample.person_priors, sample.groups[0])
        self._check_groups(columns)
        free = self.free & ~self.known.fixed[:, None]
        types = self.types[columns]
        groups = np.tile(np.arange(self.types.width) < GUESSING, (len(sample.groups), 1))
        groups[0, :2] = self.linked, self.linked or self.models.unit_slopes(types).any()
        shared = self.models.shared_slopes(types) & (not self.linked)
        return Likelihood(
            sample, types, self._prior(columns), np.vstack([free[columns], groups]), shared
        )

    def _check_groups(self, columns: Ints) -> None:
        """A group's level can be told from its items' difficulty only through shared items."""
        seen, groups = self.seen[columns], np.array(self.sample.groups)
        reached = seen[self.in_bank[columns]].any(axis=0) if self.linked else groups == groups[0]
        for _ in groups:
            reached = reached | seen[seen[:, reached].any(axis=1)].any(axis=0)
        if (apart := ~reached & seen.any(axis=0)).any():
            raise InputError(
                f"the group {listing(map(repr, groups[apart].tolist()))} shares no items with the "
                "others, so they cannot be put on one scale; leave out the groups if they are "
                "random samples of one population"
            )

    def _fit(self, status: Statuses, solution: Solution | None, converged: bool) -> Fit:
        found, estimated = self.known.parameters, status == Status.ESTIMATED
        if not (kept := self.known.fixed).all():
            rows = np.full(self.start.shape, np.nan)
            if solution:
                rows[solution.columns] = solution.rows
            rows[~estimated] = np.nan
            found = overlaid(self.types.parameters(rows), kept, found[kept])
        estimates = self.responses, self.models, tuple(status), found, self.counts, self.known
        return Fit(*estimates, solution, self.iterations, converged, self.learned)
