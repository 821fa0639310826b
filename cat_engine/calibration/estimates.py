"""What a fit found: each item's status, parameters and errors, and the populations."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cat_engine.bank import Responses
from cat_engine.calibration import covariance
from cat_engine.calibration.families import LearnedPriors, Members
from cat_engine.calibration.likelihood import Likelihood, Point, inverse
from cat_engine.calibration.priors import Known
from cat_engine.calibration.sample import Sample
from cat_engine.irt import Parameters
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.coordinates import (
    SLOPE,
    Model,
)
from cat_engine.threads import one_blas_thread
from cat_engine.types import Bools, Floats, Ints


class Status(StrEnum):
    """What became of an item in a fit."""

    ESTIMATED = "estimated"
    FIXED = "held fixed"
    TOO_FEW = "too few answers"
    ALL_RIGHT = "everybody right"
    ALL_WRONG = "nobody right"
    NOT_RISING = "slope not positive"
    RUNAWAY = "runaway estimates"
    TOO_SHORT = "too few items answered together"
    UNLINKED = "no link to the bank's scale"
    NOT_ESTIMATED = "no parameters"


Statuses = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Solution:
    """The maximum, over the items that stayed in the fit."""

    columns: Ints
    likelihood: Likelihood
    point: Point

    @property
    def parameters(self) -> Parameters:
        return coordinates.to_parameters(self.point.rows[: len(self.columns)], self.likelihood.d)

    @property
    def sample(self) -> Sample:
        return self.likelihood.sample

    @property
    def nodes(self) -> Floats:
        return self.point.nodes

    @property
    def counts(self) -> Floats:
        """How many people got each score at each node, (scores, items, nodes)."""
        return self.sample.by_score(self.point.counts)

    @cached_property
    def counts_by_group(self) -> Floats:
        """`counts` in each group, (groups, scores, items, nodes)."""
        counts = self.sample.counts_by_group(self._logs)
        return np.array([self.sample.by_score(own) for own in counts])

    @cached_property
    def population(self) -> Floats:
        """The groups' densities, mixed by their sizes, (nodes,)."""
        sizes = self.sample.by_group(self.point.counts).sum(axis=1)
        return np.asarray(sizes @ np.exp(self.sample.by_group(self._logs)) / sizes.sum())

    @cached_property
    def pooled_theta(self) -> Floats:
        """Each person's EAP with `population` as the prior, whatever their group, (people,)."""
        logs = np.zeros_like(self._logs)
        logs[: self.sample.answer_events] = self._logs[: self.sample.answer_events]
        self.sample.by_group(logs)[:] = np.log(self.population.clip(1e-300))
        return np.concatenate([own @ self.nodes for _, own, _ in self.sample.posteriors(logs)])

    @property
    def free_per_item(self) -> Ints:
        """How many parameters were estimated for each item by itself."""
        return np.asarray(self.likelihood.free[: len(self.columns)].sum(axis=1))

    @cached_property
    def _logs(self) -> Floats:
        return self.likelihood.tables(self.point.rows, self.nodes)[0]

    @cached_property
    def information(self) -> Floats:
        """About each item's row when the others are known, (items, 3, 3)."""
        slopes = self.likelihood.tables(self.point.rows, self.point.nodes)[1]
        return covariance.own_information(self.likelihood, self.point, slopes)


@dataclass(frozen=True, eq=False)
class Fit:
    """Arrays have a value for each of `responses.items`."""

    responses: Responses
    model: Model
    status: tuple[Status, ...]
    parameters: Parameters
    """NaN for an item that was neither estimated nor held fixed."""
    answers: Floats
    known: Known
    solution: Solution | None = None
    """None when no item could be used."""
    iterations: int = 0
    converged: bool = False
    learned: LearnedPriors | None = None
    """None if the priors were given."""
    lead: float | None = None
    """If the answers chose the model, the log of its Bayes factor over the other."""

    @property
    def usable(self) -> Bools:
        """Which items have parameters."""
        return self.parameters.has_parameters

    @property
    def max_score(self) -> Ints:
        return np.ones(len(self.status), np.intp)

    @property
    def model_name(self) -> str:
        return "Rasch" if self.model == "rasch" else self.model.upper()

    @property
    def one_slope(self) -> bool:
        return self.model in ("rasch", "1pl")

    @property
    def populations(self) -> dict[str, tuple[float, float]]:
        """Each group's mean and SD, from the largest group down."""
        if self.solution is None:
            return {}
        likelihood = self.solution.likelihood
        mean, sd = likelihood.populations(self.solution.point.rows)
        pairs = zip(mean.tolist(), sd.tolist(), strict=True)
        return dict(zip(likelihood.sample.groups, pairs, strict=True))

    @property
    def log_likelihood(self) -> float:
        """Of the answers to the items that stayed in the fit, without the priors."""
        return float(self.solution.point.log_likelihood) if self.solution else np.nan

    @property
    def free_parameters(self) -> int:
        if self.solution is None:
            return 0
        return int(self.solution.likelihood.free.sum()) + self.solution.likelihood.common_slope

    @property
    def aic(self) -> float:
        return 2 * self.free_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        penalty = float(np.log(max(self.responses.sample_size, 1)))
        return penalty * self.free_parameters - 2 * self.log_likelihood

    @property
    def estimated(self) -> Bools:
        return np.array([status is Status.ESTIMATED for status in self.status])

    @cached_property
    def own_covariances(self) -> Floats:
        """Of each item's row given the scale, (items, 3, 3). Zero for what was not estimated."""
        blocks = np.zeros((len(self.status), 3, 3))
        if found := self.solution:
            blocks[found.columns] = covariance.own_covariances(
                found.likelihood, found.point, found.information
            )
        return blocks

    @cached_property
    def scale_covariance(self) -> Floats:
        """Of the unit and origin, (2, 2): against the people's, or with a bank against its own."""
        if (found := self.solution) is None:
            return np.zeros((2, 2))
        on_scale, information = self.known.on_scale[found.columns], found.information
        return covariance.scale_covariance(found.likelihood, found.point, information, on_scale)

    @cached_property
    def standard_errors(self) -> Floats:
        """Of a, b and c, (items, 3). NaN for whatever was not estimated."""
        errors = np.full((len(self.status), 3), np.nan)
        if (found := self.solution) and self.estimated.any():
            with one_blas_thread():
                parts = self.own_covariances[found.columns], self.scale_covariance
                blocks = covariance.covariances(found.likelihood, found.point, *parts)
            errors[found.columns] = coordinates.standard_errors(found.parameters, blocks)
            errors[~self.estimated] = np.nan
        return errors

    def revised(self, guesses: Parameters, covariances: Floats) -> tuple[Parameters, Floats]:
        """Guessed items outside the fit, given what guesses turned out to be worth."""
        if not (self.learned and self.solution and self.known.guesses.any()):
            return guesses, covariances
        unseen = Members.unanswered(*coordinates.guessed_traits(guesses, covariances))
        rows, precision = self.learned.guessed.prior(unseen)
        rows = coordinates.within_model(
            self.model, coordinates.guessing_like(rows, guesses), self.solution.point.rows[0, SLOPE]
        )
        free = coordinates.free_coordinates(self.model, rows)
        return coordinates.to_parameters(rows, coordinates.upper_asymptotes(guesses)), inverse(
            precision, free
        )
