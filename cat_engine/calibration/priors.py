"""What is known before the answers are seen, as a normal prior on each item and each group."""

from typing import NamedTuple

import numpy as np

from cat_engine.irt import ItemModel
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.coordinates import Models, Priors
from cat_engine.irt.models.item_types import ItemTypes
from cat_engine.types import Bools, Floats, Ints

_EXACT = 1e-8  # added to variances, so that one of 0 has an inverse


class Known(NamedTuple):
    """What a bank holds about the items."""

    parameters: ItemModel
    """Blank for an item that has none."""
    fixed: Bools
    """The anchors. Other items with parameters are shrunk toward them."""
    covariances: Floats | None = None
    """Of the items' rows, (items, width, width). NaN where the bank states none."""
    has_scale: bool = True
    """False if the bank has no parameters, or only ratings: then the people set the scale."""
    guessed: Bools | None = None
    """The items whose covariances come from no answers."""
    answers: Floats | float = 0.0
    """How many earlier answers the covariances come from."""
    max_score: Ints | int = 0
    """The highest score of each item without parameters, or 0 where only the answers can tell."""
    guessable: Bools | bool = True
    """The right-or-wrong items that have a lower asymptote, if the model is the 3PL."""
    reference: str | None = None
    """The group that comes first, and sets a new scale. By default it is the largest."""
    scored_by_option: frozenset[str] = frozenset()
    """The ids of the items whose options have scores in the bank."""

    @classmethod
    def nothing(cls, items: int) -> "Known":
        return cls(coordinates.blank_items(items), np.zeros(items, bool), None, False)

    def under(self, models: Models, max_score: Ints) -> "Known":
        """With these highest scores, and the models' own for each new item that has steps."""
        has = self.parameters.has_parameters
        own = self.parameters.models
        names = np.where((own == "") & (max_score > 1), models.in_bank, own)
        types = ItemTypes(names, max_score, np.ones(len(has)))
        parameters = coordinates.overlaid(types.blank(), has, self.parameters[has])
        if (stated := self.covariances) is None:
            return self._replace(parameters=parameters)
        more = 0, types.width - stated.shape[1]
        return self._replace(
            parameters=parameters, covariances=np.pad(stated, ((0, 0), more, more))
        )

    @property
    def stated(self) -> Bools:
        """The items that have a covariance."""
        if self.covariances is None:
            return np.zeros_like(self.fixed)
        return np.isfinite(self.covariances[:, 0, 0]) & self.parameters.has_parameters

    @property
    def guesses(self) -> Bools:
        """The items whose parameters are of unknown worth."""
        doubted = ~self.stated if self.guessed is None else ~self.stated | self.guessed
        return self.parameters.has_parameters & ~self.fixed & doubted

    @property
    def measured(self) -> Bools:
        """The anchors, and the items whose posterior comes from earlier answers."""
        return self.parameters.has_parameters & ~self.guesses

    @property
    def on_scale(self) -> Bools:
        """The items that hold the bank's scale: the measured ones, or failing those the guesses."""
        return (self.measured if self.measured.any() else self.guesses) & self.has_scale

    @property
    def errors(self) -> Floats:
        """The covariances, with a prediction's where none is stated. NaN without parameters."""
        assumed = coordinates.covariances_of(self.parameters, np.full((len(self.fixed), 3), np.nan))
        if self.covariances is None:
            return assumed
        return np.where(self.stated[:, None, None], self.covariances, assumed)


class NormalPrior(NamedTuple):
    mean: Floats
    """(rows, width)."""
    precision: Floats
    """(rows, width, width)."""
    shared: Floats
    """U, (rows, width, effects). A mean that was learned from the rows cannot resist their moving
    together, so for standard errors their joint precision is that of each row, less U Uᵀ."""


def item_priors(models: Models, priors: Priors, known: Known, on_gaps: Bools) -> NormalPrior:
    """Centred on the bank's values where it has any, and as `common_prior` says elsewhere."""
    types, has = ItemTypes.of(known.parameters), known.parameters.has_parameters
    mean, precision = coordinates.common_prior(models, types, priors, on_gaps)
    if has.any():
        mean[has] = coordinates.to_coordinates(known.parameters)[has]
        precision[has] = np.linalg.inv(known.errors[has] + _EXACT * np.eye(types.width))
    precision[known.fixed] = 0
    return NormalPrior(mean, precision, np.zeros((*mean.shape, 0)))


def with_populations(items: NormalPrior, groups: int) -> NormalPrior:
    """Add rows of (mean, log SD, unused…), just firm enough to keep a tiny group's finite."""
    people = [np.zeros((groups, *values.shape[1:])) for values in items]
    people[1][:, 0, 0], people[1][:, 1, 1] = 5.0**-2, 1.0
    return NormalPrior(*map(np.concatenate, zip(items, people, strict=True)))
