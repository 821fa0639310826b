"""The four-parameter logistic model, of which the 1PL, 2PL and 3PL are special cases.

    P(θ) = c + (d - c) / (1 + exp(-a (θ - b)))

Only this package knows the formula. Every method broadcasts θ against the items, so
`theta[:, None]` gives a table of shape (thetas, items). Results are finite at any θ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cat_engine.arrays import Floats

# NumPy is quicker with these than with Python's floats. exp(2 × 300) is still finite.
_ONE, _LOWEST_LOGIT, _HIGHEST_LOGIT = np.array(1.0), np.array(-300.0), np.array(300.0)


@dataclass(frozen=True, eq=False)
class Parameters:
    """Slope, difficulty, and lower and upper asymptotes: four arrays of one shape."""

    a: Floats
    b: Floats
    c: Floats
    d: Floats

    @classmethod
    def of(
        cls, a: ArrayLike = 1.0, b: ArrayLike = 0.0, c: ArrayLike = 0.0, d: ArrayLike = 1.0
    ) -> "Parameters":
        """Read-only parameters from numbers or sequences, on scaling 1."""
        table = np.array(np.broadcast_arrays(np.atleast_1d(a), b, c, d), dtype=np.float64)
        table.flags.writeable = False
        return cls(*table)

    def __len__(self) -> int:
        return len(self.b)

    def __getitem__(self, index: Any) -> "Parameters":
        return Parameters(self.a[index], self.b[index], self.c[index], self.d[index])

    def rescaled(self, slope: float, intercept: float) -> "Parameters":
        """The same items on the scale θ* = slope × θ + intercept."""
        return Parameters.of(self.a / slope, slope * self.b + intercept, self.c, self.d)

    def probability(self, theta: ArrayLike) -> Floats:
        """The chance of a right answer."""
        return self.c + (self.d - self.c) / (1 + self._odds_against(theta))

    def information(self, theta: ArrayLike) -> Floats:
        """Fisher information, P′² / (P Q)."""
        rise, p, q = self._parts(theta)
        return rise * rise / (p * q)

    def log_likelihoods(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        """log P and log Q, exact far into the tails."""
        z = self.a * (np.asarray(theta) - self.b)
        with np.errstate(divide="ignore"):
            total = np.logaddexp(0, z)
            right = np.logaddexp(np.log(self.c), np.log(self.d) + z)
            wrong = np.logaddexp(np.log1p(-self.c), np.log1p(-self.d) + z)
        return right - total, wrong - total

    def scores(self, theta: ArrayLike) -> tuple[Floats, Floats]:
        """The slopes of log P and log Q along θ."""
        rise, p, q = self._parts(theta)
        return rise / p, -rise / q

    def score_bound(self, theta: ArrayLike, direction: int) -> Floats:
        """The most that an answer can raise the log-likelihood, per unit of θ, at θ or beyond it
        in a direction (+1 or -1)."""
        return self.a / (1 + self._odds_against(theta) ** -direction)

    def curvature_bound(self) -> Floats:
        """The most that an answer can add to the precision of a posterior."""
        return self.a**2 / 4

    def bend(self, theta: ArrayLike) -> Floats:
        """P″ / P′, which Warm's estimator needs."""
        e = self._odds_against(theta)
        return self.a * (e - 1) / (e + 1)

    def peak(self) -> Floats:
        """The θ at which each item informs most (Magis, 2013; Birnbaum's formula when d = 1)."""
        c, d = self.c, self.d
        u = -3 / 4 + (c + d - 2 * c * d) / 2
        v = (c + d - 1) / 4
        angle = np.arccos(np.clip(-v / 2 * np.sqrt(27 / -(u**3)), -1, 1))
        p = 2 * np.sqrt(-u / 3) * np.cos(angle / 3 + 4 * np.pi / 3) + 1 / 2
        return np.asarray(self.b + np.log((p - c) / (d - p)) / self.a)

    def test_information(self, theta: ArrayLike) -> Floats:
        """The information of all the items together, in θ's shape."""
        return np.asarray(self.information(np.asarray(theta)[..., None]).sum(axis=-1))

    def standard_error(self, theta: ArrayLike) -> Floats:
        """1 / √I(θ) for the whole test, in θ's shape."""
        return 1 / np.sqrt(self.test_information(theta))

    def reliability(self, theta: ArrayLike) -> Floats:
        """I / (I + 1) for the whole test: reliability along θ in a population of unit variance."""
        information = self.test_information(theta)
        return information / (information + 1)

    def _parts(self, theta: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """P′, P and Q, each times 1 + e, in a form that loses nothing in the tails."""
        e = self._odds_against(theta)
        rise, slip, miss = self._constants
        return rise * e / (_ONE + e), self.d + self.c * e, slip + miss * e

    @cached_property
    def _constants(self) -> tuple[Floats, Floats, Floats]:
        return self.a * (self.d - self.c), 1 - self.d, 1 - self.c

    def _odds_against(self, theta: ArrayLike) -> Floats:
        z: Floats = self.a * (self.b - np.asarray(theta))
        np.minimum(z, _HIGHEST_LOGIT, out=z)
        np.maximum(z, _LOWEST_LOGIT, out=z)
        return np.exp(z, out=z)
