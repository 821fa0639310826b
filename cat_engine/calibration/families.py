"""Priors learned from the bank itself: empirical Bayes.

Items form two families: those that are new, and those whose parameters were guessed, by a rating
or a prediction. Within a family an item's traits, (a, b, logit c), are independent normals,

    traits ~ N(centre + X × effects, (multipliers × spread)²).

`centre` and `spread` are what was expected beforehand: the guess and its error, or a typical item.
The four effects shift each trait and change the weight of the guessed b. Effects and multipliers
are set where the answers are most probable, with the items integrated out by Laplace's method
(MacKay, 1992). They have priors of their own, which decide what a few items or people cannot.

The search needs a normal prior on an item's row, whose intercept is -ab. So rows are taken as
linear in the traits, about each item's latest estimate. About the family's mean instead, a steep
item's intercept would be held as tightly as a typical one's, which would flatten it.

For an item with several steps, b is their mean. The gaps between them keep their stated prior.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cat_engine.calibration.likelihood import shortened
from cat_engine.calibration.priors import Known, NormalPrior
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.item_types import GAPS, SLOPE, TRAITS
from cat_engine.types import Bools, Floats, Ints

_EFFECT_SDS = np.array([0.5, 1.2, 0.7, 0.5])
"""The effects' prior SDs: a's shift as a share of a, b's in logits, logit c's, and b's weight."""
_PRIOR_ITEMS = np.array([4.0, 3.0, 8.0])
"""How many items' worth of belief holds each multiplier near 1: a scaled inverse χ² prior."""
_LEAST_SLOPE_SHARE = 0.2  # of the expected slope, below which a family's mean slope cannot go
_MOST_STEPS, _SETTLED = 50, 0.01
# The evidence is a quadratic only nearby, so one round may change an effect by this many of its
# prior SDs, and a multiplier by this factor.
_REACH, _MOST_FACTOR = 0.8, 2.0
_NEAR = 3.0  # SDs from the expected b
_EXACT = 1e4  # the information that stands for an anchor's
_REVERSED = np.diag([3.0**-2, 4.0**-2, 0])  # the precision of a reversed item's traits, about 0


class Evidence(NamedTuple):
    """Each item's log-likelihood as a quadratic about its row."""

    rows: Floats
    gradient: Floats
    information: Floats
    """Zero for an item that says nothing about its family."""

    def of_traits(self, prior: NormalPrior) -> "Evidence":
        """About the first three coordinates alone: gaps are integrated out under their prior."""
        rows, gradient, information = self
        precision = prior.precision[:, GAPS, GAPS]
        total = information[:, GAPS, GAPS] + precision + 1e-9 * np.eye(precision.shape[1])
        gain = information[:, TRAITS, GAPS] @ _inverse(total)
        pull = gradient[:, GAPS] - np.matvec(precision, (rows - prior.mean)[:, GAPS])
        left = information[:, TRAITS, TRAITS] - gain @ information[:, GAPS, TRAITS]
        return Evidence(rows[:, TRAITS], gradient[:, TRAITS] - np.matvec(gain, pull), left)


class Members(NamedTuple):
    """Some items of a family. Arrays are (items, 3), but for the last."""

    centre: Floats
    spread: Floats
    free: Bools
    """The traits that are estimated."""
    latest: Floats
    """Their rows as last estimated, or NaN."""
    information: Floats
    """What their answers said then about their intercepts, (items,)."""

    @classmethod
    def unanswered(cls, centre: Floats, spread: Floats, free: Bools | bool = True) -> "Members":
        latest, information = np.full(centre.shape, np.nan), np.zeros(len(centre))
        return cls(centre, spread, np.broadcast_to(free, centre.shape), latest, information)

    def part(self, places: Bools | Ints) -> "Members":
        return Members._make(values[places] for values in self)


@dataclass(frozen=True, eq=False)
class Family:
    """What has been learned of one family."""

    slope: float
    difficulty: float
    """The middle of the centres. The guessed b is weighted about it."""
    free_effects: Bools
    effects: Floats = field(default_factory=lambda: np.zeros(4))
    multipliers: Floats = field(default_factory=lambda: np.ones(3))
    last_step: Floats = field(default_factory=lambda: np.zeros(4))
    occam: float = 0.0
    """What having learned the effects and multipliers takes from the log evidence."""

    def expected(self, centre: Floats) -> Floats:
        """The items' traits before their own answers are seen, (items, 3)."""
        traits = centre + self._design(centre) @ self.effects
        traits[:, 0] = np.maximum(traits[:, 0], _LEAST_SLOPE_SHARE * centre[:, 0])
        return np.asarray(traits)

    def prior(self, items: Members) -> tuple[Floats, Floats]:
        """Of the items' rows: the mean, (items, 3), and the precision, (items, 3, 3). Only the
        traits that are free have a prior."""
        (rows, change, tilt), sds = self._linear(items), self.multipliers * items.spread
        root = np.linalg.inv(change) * (items.free / sds)[:, :, None]
        return rows + np.matvec(change, tilt * sds**2), np.asarray(root.mT @ root)

    def shared(self, items: Members) -> Floats:
        """`NormalPrior.shared`, where the effects were learned from the traits that are free."""
        design = self._design(items.centre)
        weighted = design * (items.free / (self.multipliers * items.spread) ** 2)[:, :, None]
        precision = np.eye(4) + (design.mT @ weighted).sum(axis=0)
        change = self._linear(items)[1]
        root = np.linalg.inv(np.linalg.cholesky(precision))
        return np.asarray(np.linalg.solve(change.mT, weighted) @ root.T)

    def learned(self, items: Members, evidence: Evidence) -> "Family":
        """The family that best explains the evidence about the items' free traits."""
        centre, spread, free, *_ = items
        expected, design = self.expected(centre), self._design(centre)
        rows, change, tilt = self._linear(items)
        offset = expected - centre + _solve(change, evidence.rows - rows)
        information = (
            change.mT @ evidence.information @ change * (free[:, :, None] & free[:, None, :])
        )
        # With offsets from the centre as x, a log-likelihood is x · linear - x · information x / 2.
        linear = (
            np.matvec(change.mT, evidence.gradient) * free + np.matvec(information, offset) + tilt
        )
        multipliers = self.multipliers
        for _ in range(_MOST_STEPS):
            precision = (multipliers * spread) ** -2
            covariance = _inverse(information + precision[:, :, None] * np.eye(3))
            gain = design.mT @ (precision[:, :, None] * covariance)
            curvature = np.eye(4) + (gain @ information @ design).sum(axis=0)
            step = _solve(curvature, np.matvec(gain, linear).sum(axis=0)) - self.effects
            overshot = step @ self.last_step < 0
            step = shortened(step, np.abs(self.last_step).max() / 2 if overshot else _REACH, None)
            effects = self.effects + step
            residual = np.matvec(covariance, linear - np.matvec(information, design @ effects))
            # Each item counts for the share of its prior variance that its answers removed.
            counted = (1 - precision * covariance.diagonal(0, 1, 2)).sum(axis=0)
            squares = ((residual / spread) ** 2).sum(axis=0)
            before = multipliers
            multipliers = np.sqrt((_PRIOR_ITEMS + squares) / (_PRIOR_ITEMS + counted))
            multipliers = multipliers.clip(
                self.multipliers / _MOST_FACTOR, self.multipliers * _MOST_FACTOR
            )
            if np.abs(multipliers / before - 1).max() < _SETTLED:
                break
        occam = effects @ effects + np.linalg.slogdet(curvature)[1]
        occam += _PRIOR_ITEMS @ (multipliers**-2 - 1 + 2 * np.log(multipliers))
        return replace(
            self, effects=effects, multipliers=multipliers, last_step=step, occam=float(occam) / 2
        )

    @property
    def weight(self) -> float:
        """How far b moves for each unit of the guessed b."""
        return float(1 + self.effects[3] * _EFFECT_SDS[3])

    def _linear(self, items: Members) -> tuple[Floats, Floats, Floats]:
        """Near `latest`: the rows of the expected traits, how rows change with traits, and the
        gradient of the log of the Jacobian, 1 / a, that a density of rows has.

        So far as the answers leave the intercept open, integrating it out cancels that Jacobian.
        """
        expected = self.expected(items.centre)
        sd = self.multipliers[1] * items.spread[:, 1]
        about, tilt, reach = expected.copy(), np.zeros(expected.shape), _NEAR * sd
        own = items.free[:, 0] & ~np.isnan(items.latest[:, 0])
        # The b of a flat or falling curve could be anything, so the point stays near the family.
        a = np.maximum(items.latest[:, 0], expected[:, 0])
        b = np.clip(-items.latest[:, 1] / a, expected[:, 1] - reach, expected[:, 1] + reach)
        told = items.information * (a * sd) ** 2
        about[own, 0], about[own, 1], tilt[own, 0] = a[own], b[own], (-told / (1 + told) / a)[own]
        rows, change = coordinates.rows_of_traits(about)
        return rows + np.matvec(change, expected - about), change, tilt

    def _design(self, centre: Floats) -> Floats:
        """X, (items, 3, 4), for effects in units of their prior SDs."""
        design = np.zeros((len(centre), 3, 4))
        design[:, 0, 0], design[:, 1, 1], design[:, 2, 2] = centre[:, 0], 1 / self.slope, 1
        design[:, 1, 3] = centre[:, 1] - self.difficulty
        return np.asarray(design * _EFFECT_SDS * self.free_effects)


@dataclass(frozen=True, eq=False)
class LearnedPriors:
    """The two families of one fit. Arrays have a row for each of its items."""

    known: Known
    stated: NormalPrior
    """Serves for the items that the bank has measured."""
    items: Members
    new: Family
    guessed: Family

    @classmethod
    def initial(
        cls, known: Known, stated: NormalPrior, start: Floats, free: Bools
    ) -> "LearnedPriors":
        """Before any answers, when the search is to begin at the rows `start`."""
        has, guessed = known.parameters.has_parameters, known.guesses
        slope = float(np.median(start[:, SLOPE]))
        difficulty = float(known.parameters.difficulty[has].mean()) if has.any() else 0.0
        typical = coordinates.typical_traits(slope, difficulty)
        centre, spread = (np.tile(values, (len(has), 1)) for values in typical)
        if guessed.any():
            centre[guessed], spread[guessed] = coordinates.guessed_traits(
                known.parameters[guessed], known.errors[guessed]
            )
        centre[:, 0] = np.where(free[:, SLOPE], centre[:, 0], start[:, SLOPE])
        # Guesses that alone hold a bank's scale must stay right on average, or it would float.
        movable = not (known.has_scale and (known.on_scale == guessed).all())
        effects = np.ones(4, bool), np.full(4, movable)
        families = (Family(slope, difficulty, own) for own in effects)
        items = Members.unanswered(centre, spread, free[:, TRAITS])
        return cls(known, stated, items, *families)

    def prior(self, columns: Ints) -> NormalPrior:
        """Of these items: the stated one if the bank has measured them, or else their family's.
        A reversed item with steps belongs to none, so that it shows its true slope."""
        mean, precision, _ = (values[columns] for values in self.stated)
        items, shared, measured = self.items.part(columns), [], self.known.measured[columns]
        precision[~measured, TRAITS] = precision[~measured, :, TRAITS] = 0
        falling = (items.latest[:, SLOPE] < 0) & (self.known.parameters.models[columns] != "")
        falling &= ~measured
        mean[falling, TRAITS], precision[falling, TRAITS, TRAITS] = 0, _REVERSED
        for family, members in self._families(columns):
            own = members & ~measured & ~falling
            if own.any():
                mean[own, TRAITS], precision[own, TRAITS, TRAITS] = family.prior(items.part(own))
                loadings = family.shared(items._replace(free=items.free & members[:, None]))
                shared.append(np.zeros((*mean.shape, loadings.shape[2])))
                shared[-1][own, TRAITS] = loadings[own]
        return NormalPrior(mean, precision, np.dstack([self.stated.shared[columns], *shared]))

    def learned(self, columns: Ints, evidence: Evidence) -> "LearnedPriors":
        """From these items. Measured ones show, at their values, what a new item may be like."""
        items, measured = Members._make(map(np.copy, self.items)), self.known.measured[columns]
        evidence = evidence.of_traits(NormalPrior(*(values[columns] for values in self.stated)))
        items.latest[columns] = evidence.rows
        items.information[columns] = evidence.information[:, 1, 1]
        evidence = Evidence(
            evidence.rows,
            evidence.gradient * ~measured[:, None],
            np.where(measured[:, None, None], _EXACT * np.eye(3), evidence.information),
        )
        new, guessed = (
            family.learned(items.part(columns[own]), Evidence(*(v[own] for v in evidence)))
            if (own & ~measured).any()
            else family
            for family, own in self._families(columns)
        )
        return replace(self, items=items, new=new, guessed=guessed)

    def _families(self, columns: Ints) -> list[tuple[Family, Bools]]:
        guesses = self.known.guesses[columns]
        return [(self.new, ~guesses), (self.guessed, guesses)]


def _solve(matrices: Floats, vectors: Floats) -> Floats:
    return np.asarray(np.linalg.solve(matrices, vectors[..., None])[..., 0], float)


def _inverse(matrices: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrices), float)
