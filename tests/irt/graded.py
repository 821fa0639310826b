"""A slow, obvious graded response model, to show that the engine asks only what `ItemModel` has."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from cat_engine.irt import ItemModel


@dataclass(frozen=True, eq=False)
class Graded(ItemModel):
    """Items of two or three categories. The second threshold of one with two is infinite."""

    a: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def random(cls, count, seed=0):
        rng = np.random.default_rng(seed)
        low, gap = rng.normal(-1, 1, count), rng.uniform(0.5, 3, count)
        return cls(rng.uniform(1, 3, count), low, np.where(gap < 1, np.inf, low + gap))

    def __getitem__(self, index):
        return Graded(self.a[index], self.low[index], self.high[index])

    max_score = property(lambda self: 1 + np.isfinite(self.high))
    difficulty = property(lambda self: self.low)
    discrimination = property(lambda self: self.a)

    def columns(self):
        return {"a": self.a, "b1": self.low, "b2": self.high}

    def rescaled(self, slope, intercept):
        return Graded(self.a / slope, slope * self.low + intercept, slope * self.high + intercept)

    def perturbed(self, log_slope, difficulty, guessing):
        return Graded(self.a * np.exp(log_slope), self.low + difficulty, self.high + difficulty)

    def _logits(self, theta):
        return self.a * (theta - self.low), self.a * (theta - self.high)

    def log_likelihoods(self, theta):
        one, two = self._logits(theta)
        middle = expit(one) * expit(-two) * -np.expm1(self.a * (self.low - self.high))
        with np.errstate(divide="ignore"):
            return np.log([expit(-one), middle, expit(two)])

    def log_likelihood_slopes(self, theta):
        one, two = map(expit, self._logits(theta))
        return self.a * np.array([-one, 1 - one - two, 1 - two])

    def warm_term(self, theta):
        before, at, after = (self.probabilities(theta + h) for h in (-1e-3, 0, 1e-3))
        return (self.log_likelihood_slopes(theta) * (after - 2 * at + before)).sum(axis=0) * 1e6

    def information_bound(self, low, high):
        # Each threshold adds at most what a right-or-wrong item there would.
        nearest = (self.a * (np.clip(b, low, high) - b) for b in (self.low, self.high.clip(max=99)))
        return sum(self.a**2 * expit(z) * expit(-z) for z in nearest)

    def slope_bound(self, theta, direction):
        return self.a * np.ones_like(theta)

    def curvature_bound(self):
        return self.a**2 / 2

    def guess(self, uniform):
        return np.zeros(uniform.shape, np.int8)
