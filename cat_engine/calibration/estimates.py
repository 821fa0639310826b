"""What a fit found: each item's status, parameters and errors, and the populations."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.bank import Responses
from cat_engine.calibration import covariance
from cat_engine.calibration.families import LearnedPriors, Members
from cat_engine.calibration.faults import moments
from cat_engine.calibration.likelihood import Likelihood, Point, inverse
from cat_engine.calibration.priors import Known
from cat_engine.calibration.sample import Sample
from cat_engine.irt import ItemModel
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.coordinates import Model, Models
from cat_engine.irt.models.item_types import GUESSING, NO_GUESSING, SLOPE, TRAITS, ItemTypes
from cat_engine.irt.models.mixed import Arrays
from cat_engine.threads import one_blas_thread
from cat_engine.types import Bools, Floats, Ints


class Status(StrEnum):
    """What became of an item in a fit."""

    ESTIMATED = "estimated"
    FIXED = "held fixed"
    TOO_FEW = "too few answers"
    ALL_RIGHT = "everybody right"
    ALL_WRONG = "nobody right"
    ALL_ALIKE = "everybody got one score"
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
    def rows(self) -> Floats:
        """The items' alone."""
        return self.point.rows[: len(self.columns)]

    @cached_property
    def parameters(self) -> ItemModel:
        """Falling curves too."""
        return self.likelihood.types.parameters(self.rows)

    @cached_property
    def log_likelihood(self) -> float:
        return self.sample.log_likelihood(self.point.logs)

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
        counts = self.sample.counts_by_group(self.point.logs)
        return np.array([self.sample.by_score(own) for own in counts])

    @cached_property
    def population(self) -> Floats:
        """The groups' densities, mixed by their sizes, (nodes,)."""
        sizes = self.sample.by_group(self.point.counts).sum(axis=1)
        return np.asarray(sizes @ np.exp(self.sample.by_group(self.point.logs)) / sizes.sum())

    @property
    def moments(self) -> tuple[float, float]:
        """The mean and SD of `population`."""
        return moments(self.nodes, self.population)

    @cached_property
    def pooled_theta(self) -> Floats:
        """Each person's EAP with `population` as the prior, whatever their group, (people,)."""
        logs = np.zeros_like(self.point.logs)
        logs[: self.sample.answer_events] = self.point.logs[: self.sample.answer_events]
        self.sample.by_group(logs)[:] = np.log(self.population.clip(1e-300))
        return self.sample.means(logs, self.nodes)

    @cached_property
    def own_abilities(self) -> tuple[Floats, Floats]:
        """Each person's posterior mean and SD from this section's answers alone."""
        sample = self.sample
        if sample.person_priors:
            sample = Sample(sample.responses, sample.max_score, None, sample.groups[0])
        alone = replace(self.likelihood, sample=sample)
        return alone.abilities(alone.at(self.point.rows, self.nodes))

    @property
    def free_per_item(self) -> Ints:
        """How many parameters were estimated for each item by itself."""
        return np.asarray(self.likelihood.free[: len(self.columns)].sum(axis=1))

    @cached_property
    def information(self) -> Floats:
        """About each item's row when the others are known, (items, width, width)."""
        return covariance.own_information(self.likelihood, self.point)


class Leads(NamedTuple):
    """Where the answers chose a model, by how much. None where they did not."""

    logistic: float | None = None
    """The log of the Bayes factor between the 2PL and the 3PL."""
    ordinal: float | None = None
    """The difference in log-likelihood between the GPCM and the GRM."""


@dataclass(frozen=True, eq=False)
class Fit:
    """Arrays have a value for each of `responses.items`."""

    responses: Responses
    models: Models
    status: tuple[Status, ...]
    parameters: ItemModel
    """NaN for an item that was neither estimated nor held fixed."""
    score_counts: Floats
    """How many people got each score, (scores, items)."""
    known: Known
    solution: Solution | None = None
    """None when no item could be used."""
    iterations: int = 0
    converged: bool = False
    learned: LearnedPriors | None = None
    """None if the priors were given."""
    leads: Leads = Leads()  # noqa: RUF009 (immutable)

    @property
    def usable(self) -> Bools:
        """Which items have parameters."""
        return self.parameters.has_parameters

    @cached_property
    def answers(self) -> Floats:
        return np.asarray(self.score_counts.sum(axis=0))

    @cached_property
    def types(self) -> ItemTypes:
        return ItemTypes.of(self.known.parameters)

    @property
    def max_score(self) -> Ints:
        return self.types.max_score

    @property
    def model(self) -> Model:
        """Such as "2pl", "grm" or "3pl+gpcm"."""
        return self.models.name(self.types)

    @property
    def model_name(self) -> str:
        """Such as "Rasch" or "3PL and GPCM"."""
        return self.model.upper().replace("RASCH", "Rasch").replace("+", " and ")

    @cached_property
    def item_models(self) -> list[str]:
        """Each item's model, such as "2pl" for one without guessing among the 3PL's."""
        logistic = self.models.logistic.replace("3pl", "2pl")
        guessed = Arrays.of(self.parameters).c > 0
        names = np.where(self.types.ordinal, self.types.models, np.where(guessed, "3pl", logistic))
        return [
            name.replace("gpcm", "pcm") if self.models.ordinal == "pcm" else name
            for name in names.tolist()
        ]

    @property
    def one_slope(self) -> bool:
        return not self.models.own_slopes(self.types).any()

    @property
    def in_logits(self) -> bool:
        """Whether slopes of 1 set θ's unit, so that the people's SD is estimated."""
        return bool(self.models.unit_slopes(self.types).any())

    @property
    def populations(self) -> dict[str, tuple[float, float]]:
        """Each group's mean and SD, with the reference group first."""
        if self.solution is None:
            return {}
        likelihood = self.solution.likelihood
        mean, sd = likelihood.populations(self.solution.point.rows)
        pairs = zip(mean.tolist(), sd.tolist(), strict=True)
        return dict(zip(likelihood.sample.groups, pairs, strict=True))

    @property
    def log_likelihood(self) -> float:
        """Of the answers to the items that stayed in the fit, without the priors."""
        return self.solution.log_likelihood if self.solution else np.nan

    @property
    def free_parameters(self) -> int:
        if self.solution is None:
            return 0
        likelihood = self.solution.likelihood
        return int(likelihood.free.sum()) + int(likelihood.shared_slope.any())

    @property
    def aic(self) -> float:
        return 2 * self.free_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        penalty = float(np.log(max(self.responses.sample_size, 1)))
        return penalty * self.free_parameters - 2 * self.log_likelihood

    def having(self, status: Status) -> Bools:
        return np.array([own is status for own in self.status])

    @cached_property
    def estimated(self) -> Bools:
        return self.having(Status.ESTIMATED)

    @cached_property
    def own_covariances(self) -> Floats:
        """Of each item's row given the scale. Zero for what was not estimated."""
        blocks = np.zeros((len(self.status), self.types.width, self.types.width))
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
        """Of the parameters `types.names`, (items, names). NaN for whatever was not estimated."""
        errors = np.full((len(self.status), len(self.types.names)), np.nan)
        if (found := self.solution) and self.estimated.any():
            blocks = self._covariances[: len(found.columns)]
            own = coordinates.standard_errors(found.likelihood.types, found.rows, blocks)
            errors[found.columns, : own.shape[1]] = own
            errors[~(self.estimated | self.reversed)] = np.nan
        return errors

    @property
    def population_errors(self) -> dict[str, tuple[float, float]]:
        """The standard errors of `populations`. NaN for what is held, and in very large fits."""
        errors = np.full((len(self.populations), 2), np.nan)
        if (found := self.solution) and found.likelihood.free[len(found.columns) :].any():
            variances = self._covariances[len(found.columns) :].diagonal(0, 1, 2)[:, :2]
            errors = np.sqrt(np.where(variances > 0, variances, np.nan))
            errors[:, 1] *= found.likelihood.populations(found.point.rows)[1]  # from the log SD's
        return dict(zip(self.populations, map(tuple, errors.tolist()), strict=True))

    @cached_property
    def _covariances(self) -> Floats:
        found = self.solution
        assert found is not None
        with one_blas_thread():
            parts = self.own_covariances[found.columns], self.scale_covariance
            return covariance.covariances(found.likelihood, found.point, *parts)

    @cached_property
    def reversed(self) -> Bools:
        """The items with steps whose slopes are negative. `solution.parameters` has them."""
        falling = np.zeros(len(self.status), bool)
        if found := self.solution:
            falling[found.columns] = found.rows[:, SLOPE] < 0
        return falling & self.types.ordinal & self.having(Status.NOT_RISING)

    def revised(self, guesses: ItemModel, covariances: Floats) -> tuple[ItemModel, Floats]:
        """Guessed items outside the fit, given what guesses turned out to be worth."""
        if not (self.learned and self.solution and self.known.guesses.any()):
            return guesses, covariances
        types, rows = ItemTypes.of(guesses), coordinates.to_coordinates(guesses)
        guessable = rows[:, GUESSING] > NO_GUESSING
        precision = np.asarray(np.linalg.pinv(covariances, hermitian=True), float)
        precision[:, TRAITS] = precision[:, :, TRAITS] = 0
        unseen = Members.unanswered(*coordinates.guessed_traits(guesses, covariances))
        rows[:, TRAITS], precision[:, TRAITS, TRAITS] = self.learned.guessed.prior(unseen)
        shared = self.solution.rows[self.solution.likelihood.shared_slope.argmax(), SLOPE]
        rows = coordinates.within_model(self.models, types, rows, shared, guessable)
        free = coordinates.free_coordinates(self.models, types, rows)
        return types.parameters(rows), inverse(precision, free & precision.any(axis=2))
