"""What the rest of the package may ask of an item model."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cat_engine.irt.scale_error import ScaleError
from cat_engine.types import Bools, Floats, Ints


class ItemModel(ABC):
    """The parameters of some items, whose answers are scores from 0 to `max_score`.

    Every method broadcasts θ against the items, so `theta[:, None]` gives a table of shape
    (thetas, items). A result "by score" has one more axis in front, at least as long as the item
    with most categories needs. A model writes the abstract methods, and may replace others with
    faster ones.
    """

    @abstractmethod
    def __getitem__(self, index: Any) -> "ItemModel":
        """Some of the items, by any NumPy index. `items[:, None]` is a column of them."""

    @property
    @abstractmethod
    def max_score(self) -> Ints:
        """Each item's highest score: 1 if it is right or wrong."""

    @property
    @abstractmethod
    def difficulty(self) -> Floats:
        """Where each item lies on the scale of θ. NaN for an item without parameters."""

    @property
    @abstractmethod
    def discrimination(self) -> Floats:
        """Each item's slope, on scaling 1."""

    @abstractmethod
    def columns(self) -> dict[str, Floats]:
        """The parameters under their names in a bank, for code that only shows or stores them.
        NaN where an item has no such parameter."""

    @abstractmethod
    def rescaled(self, slope: float, intercept: float) -> Self:
        """The same items on the scale θ* = slope × θ + intercept."""

    @abstractmethod
    def perturbed(self, log_slope: Floats, difficulty: Floats, guessing: Floats) -> "ItemModel":
        """The items with these errors added to log a, to b or every step, and to logit c."""

    @abstractmethod
    def log_likelihoods(self, theta: ArrayLike) -> Floats:
        """By score, log P: exact far into the tails, and -inf above an item's `max_score`."""

    @abstractmethod
    def log_likelihood_slopes(self, theta: ArrayLike) -> Floats:
        """By score, the derivative of log P along θ."""

    @abstractmethod
    def warm_term(self, theta: ArrayLike) -> Floats:
        """J = Σ P′P″ / P over the scores, which Warm's (1989) estimator needs."""

    @abstractmethod
    def information_bound(self, low: ArrayLike, high: ArrayLike) -> Floats:
        """No less than the information at any θ from `low` to `high`, which may be infinite.

        Large cohorts skip the items whose bound cannot win, so a bound that is too low would part
        simulated tests from live ones. Information can have several peaks.
        """

    @abstractmethod
    def slope_bound(self, theta: ArrayLike, direction: int) -> Floats:
        """The most that an answer can raise the log-likelihood, per unit of θ, at θ or beyond it
        in a direction (+1 or -1)."""

    @abstractmethod
    def curvature_bound(self) -> Floats:
        """The most that an answer can add to the precision of a posterior."""

    @abstractmethod
    def guess(self, uniform: Floats) -> Ints:
        """The scores of someone who knows nothing, given a draw in [0, 1) for each item."""

    def __len__(self) -> int:
        return len(self.difficulty)

    @property
    def models(self) -> NDArray[np.str_]:
        """Each item's `model` in a bank: "gpcm", "grm", or "" if it is logistic."""
        return np.full(np.shape(self.difficulty), "")

    @property
    def has_parameters(self) -> Bools:
        """False for a tryout item that has yet to be calibrated."""
        return np.asarray(np.isfinite(self.difficulty))

    @property
    def steepness(self) -> Floats:
        """The slope of a right-or-wrong item whose curve turns as sharply, which a grid must
        resolve. Steps that lie close, or out of order, act together as one steeper step."""
        return np.asarray(2 * np.sqrt(self.curvature_bound()))

    @property
    def scale_error(self) -> ScaleError:
        """The error that the items of one section share, which adds to that of every score."""
        return ScaleError()

    @property
    def plain(self) -> "ItemModel":
        """The same curves with nothing else attached, which are quicker to index."""
        return self

    def probabilities(self, theta: ArrayLike) -> Floats:
        """By score, its probability.

        Args:
            theta: A number or an array, which broadcasts against the items.

        Returns:
            For each score from 0, a value for each θ and item.
        """
        return np.exp(self.log_likelihoods(theta))

    def expected_score(self, theta: ArrayLike) -> Floats:
        """The mean score at θ.

        Args:
            theta: A number or an array, which broadcasts against the items.

        Returns:
            A value for each θ and item.
        """
        probabilities = self.probabilities(theta)
        return np.tensordot(np.arange(len(probabilities)), probabilities, 1)

    def information(self, theta: ArrayLike) -> Floats:
        """Fisher information, Σ P′² / P over the scores.

        Args:
            theta: A number or an array, which broadcasts against the items.

        Returns:
            A value for each θ and item.
        """
        terms = self.probabilities(theta) * self.log_likelihood_slopes(theta) ** 2
        return np.asarray(terms.sum(axis=0))

    def draw(self, theta: ArrayLike, uniform: Floats) -> Ints:
        """Simulated scores, given a draw in [0, 1) for each. A lower draw gives a higher score."""
        return np.asarray(np.sum([uniform < p for p in self.reached(theta)], axis=0, dtype=np.int8))

    def reached(self, theta: ArrayLike) -> Floats:
        """P(score ≥ k), for each k from 1."""
        reached = self.probabilities(theta)[1:]
        for k in range(len(reached) - 1, 0, -1):  # much quicker than cumsum along a short axis
            reached[k - 1] += reached[k]
        return reached

    @cached_property
    def first_row(self) -> Ints:
        """Item j's score k is row `first_row[j] + k` of a table."""
        return np.cumsum(self.max_score + 1) - (self.max_score + 1)

    def table(self, by_score: Floats) -> Floats:
        """From (scores, items, nodes) to a row for each score that an item has, (rows, nodes)."""
        return by_score.swapaxes(0, 1)[np.arange(len(by_score)) <= self.max_score[:, None]]

    def log_table(self, nodes: Floats) -> Floats:
        """The table of log-likelihoods at these values of θ, (rows, nodes)."""
        return self.table(self[:, None].log_likelihoods(nodes))

    def test_information(self, theta: ArrayLike) -> Floats:
        """The information of all the items together.

        Args:
            theta: A number or an array.

        Returns:
            A value for each θ.
        """
        return np.asarray(self.information(np.asarray(theta)[..., None]).sum(axis=-1))

    def standard_error(self, theta: ArrayLike) -> Floats:
        """1 / √I(θ) for the whole test.

        Args:
            theta: A number or an array.

        Returns:
            A value for each θ.
        """
        return 1 / np.sqrt(self.test_information(theta))

    def reliability(self, theta: ArrayLike) -> Floats:
        """I / (I + 1) for the whole test: reliability along θ in a population of unit variance.

        Args:
            theta: A number or an array.

        Returns:
            A value for each θ.
        """
        information = self.test_information(theta)
        return information / (information + 1)
