"""The four-parameter logistic model, of which the 1PL, 2PL and 3PL are special cases."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cat_engine.irt.models.base import ItemModel
from cat_engine.types import Floats, Ints

MAX_SLOPE = 50.0
MAX_DIFFICULTY = 50.0

# NumPy is quicker with these than with Python's floats. exp(2 × 300) is still finite.
_ONE, _LOWEST_LOGIT, _HIGHEST_LOGIT = np.array(1.0), np.array(-300.0), np.array(300.0)


@dataclass(frozen=True, eq=False)
class Parameters(ItemModel):
    """Right-or-wrong items, with P(θ) = c + (d - c) / (1 + exp(-a (θ - b))).

    Make them with `Parameters.of`, or take `bank.parameters`. Methods broadcast θ against the
    items, and their results are finite at any θ.

    Attributes:
        a: Slopes, on scaling 1.
        b: Difficulties. NaN for an item without parameters.
        c: Lower asymptotes: the probability of guessing rightly.
        d: Upper asymptotes.
    """

    a: Floats
    b: Floats
    c: Floats
    d: Floats

    @classmethod
    def of(
        cls, a: ArrayLike = 1.0, b: ArrayLike = 0.0, c: ArrayLike = 0.0, d: ArrayLike = 1.0
    ) -> "Parameters":
        """Read-only parameters from numbers or sequences, which broadcast together.

        Args:
            a: Slopes, on scaling 1.
            b: Difficulties.
            c: Lower asymptotes.
            d: Upper asymptotes.

        Returns:
            At least one item. Values are checked only when they enter a `Bank`.
        """
        table = np.array(np.broadcast_arrays(np.atleast_1d(a), b, c, d), dtype=np.float64)
        table.flags.writeable = False
        return cls(*table)

    def __getitem__(self, index: Any) -> "Parameters":
        return Parameters(self.a[index], self.b[index], self.c[index], self.d[index])

    @property
    def max_score(self) -> Ints:
        return np.ones(np.shape(self.b), np.intp)

    @property
    def difficulty(self) -> Floats:
        return self.b

    @property
    def discrimination(self) -> Floats:
        return self.a

    def columns(self) -> dict[str, Floats]:
        return {"a": self.a, "b": self.b, "c": self.c, "d": self.d}

    def rescaled(self, slope: float, intercept: float) -> "Parameters":
        return Parameters.of(self.a / slope, slope * self.b + intercept, self.c, self.d)

    def perturbed(self, log_slope: Floats, difficulty: Floats, guessing: Floats) -> "Parameters":
        odds = self.c / (1 - self.c) * np.exp(guessing)
        c = np.minimum(odds / (1 + odds), self.d)
        return Parameters.of(self.a * np.exp(log_slope), self.b + difficulty, c, self.d)

    def probability(self, theta: ArrayLike) -> Floats:
        """The probability of a right answer at θ.

        Args:
            theta: A number or an array, which broadcasts against the items.

        Returns:
            A value for each θ and item.
        """
        return self.c + (self.d - self.c) / (1 + self._odds_against(theta))

    def expected_score(self, theta: ArrayLike) -> Floats:
        return self.probability(theta)

    def probabilities(self, theta: ArrayLike) -> Floats:
        e = self._odds_against(theta)
        both = np.empty((2, *e.shape))
        np.divide(self.d - self.c, _ONE + e, out=both[1, ...])  # P - c
        np.multiply(both[1], e, out=both[0, ...])  # d - P, exact where P is near d
        both[0] += 1 - self.d
        both[1] += self.c
        return both

    def draw(self, theta: ArrayLike, uniform: Floats) -> Ints:
        return np.asarray(uniform < self.probability(theta)).view(np.int8)

    def guess(self, uniform: Floats) -> Ints:
        return np.asarray(uniform < self.c).view(np.int8)

    def information(self, theta: ArrayLike) -> Floats:
        # P′² / (P (1 - P))
        rise, p, q = self._parts(theta)
        return rise * rise / (p * q)

    def log_likelihoods(self, theta: ArrayLike) -> Floats:
        z = self.a * (np.asarray(theta) - self.b)
        with np.errstate(divide="ignore"):
            wrong = np.logaddexp(np.log1p(-self.c), np.log1p(-self.d) + z)
            right = np.logaddexp(np.log(self.c), np.log(self.d) + z)
        return np.asarray(np.stack([wrong, right]) - np.logaddexp(0, z))

    def log_likelihood_slopes(self, theta: ArrayLike) -> Floats:
        rise, p, q = self._parts(theta)
        return np.stack([-rise / q, rise / p])

    def warm_term(self, theta: ArrayLike) -> Floats:
        e = self._odds_against(theta)
        return self.information(theta) * (self.a * (e - 1) / (e + 1))  # The bracket is P″ / P′.

    def information_bound(self, low: ArrayLike, high: ArrayLike) -> Floats:
        return self.information(np.clip(self.peak, np.asarray(low), np.asarray(high)))

    def slope_bound(self, theta: ArrayLike, direction: int) -> Floats:
        return self.a / (1 + self._odds_against(theta) ** -direction)

    def curvature_bound(self) -> Floats:
        return self.a**2 / 4

    @cached_property
    def peak(self) -> Floats:
        """The one θ at which each item informs most (Magis, 2013; Birnbaum's formula if d = 1)."""
        c, d = self.c, self.d
        u = -3 / 4 + (c + d - 2 * c * d) / 2
        v = (c + d - 1) / 4
        angle = np.arccos(np.clip(-v / 2 * np.sqrt(27 / -(u**3)), -1, 1))
        p = 2 * np.sqrt(-u / 3) * np.cos(angle / 3 + 4 * np.pi / 3) + 1 / 2
        return np.asarray(self.b + np.log((p - c) / (d - p)) / self.a)

    def _parts(self, theta: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """P′, P and 1 - P, each times 1 + e, in a form that loses nothing in the tails."""
        e = self._odds_against(theta)
        rise, slip, miss = self._constants
        return rise * e / (_ONE + e), self.d + self.c * e, slip + miss * e

    @cached_property
    def _constants(self) -> tuple[Floats, Floats, Floats]:
        return self.a * (self.d - self.c), 1 - self.d, 1 - self.c

    def _odds_against(self, theta: ArrayLike) -> Floats:
        """e = exp(-a (θ - b))."""
        z: Floats = np.asarray(self.a * (self.b - np.asarray(theta)))
        np.minimum(z, _HIGHEST_LOGIT, out=z)
        np.maximum(z, _LOWEST_LOGIT, out=z)
        return np.exp(z, out=z)


def impossible_values(a: float, b: float, c: float, d: float) -> Iterator[tuple[str, str]]:
    """Each of one item's parameters that is out of its range, and why. NaN fails every test."""
    if not 0 < a <= MAX_SLOPE:
        yield "a", f"the slope must be above 0 and at most {MAX_SLOPE:g}, not {a:g}"
    if not abs(b) <= MAX_DIFFICULTY:
        yield "b", f"the difficulty must be within ±{MAX_DIFFICULTY:g}, not {b:g}"
    if not 0 <= c < 1:
        yield "c", f"the lower asymptote must be at least 0 and below 1, not {c:g}"
    elif not c < d <= 1:
        yield "d", f"the upper asymptote must be above c and at most 1, not {d:g}"
