"""How well one item's parameters are known."""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from math import isqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cat_engine.irt.scale_error import ScaleError
from cat_engine.types import Floats

_MAX_VARIANCE = 1e4
_ROUNDING = 2e-3  # of a correlation matrix's eigenvalues, when entries are saved to 4 digits


class Uncertainty(NamedTuple):
    """The posterior covariance of an item's parameters. The fields are columns of a bank.

    The posterior is taken as normal about the item's own values, in the coordinates slope (a, on
    scaling 1), intercept (-ab) and guessing (the logit of c / d).

    It has two parts. The first six fields are the item's own error, given the scale, which averages
    out over a test. The last three are the error of the scale itself, which all items share and
    no test's length reduces: the population's θ is (1 + unit) × θ + origin, with errors `unit` and
    `origin` of mean 0.

    Attributes:
        var_slope: The slope's variance.
        var_intercept: The intercept's.
        var_guessing: The guessing coordinate's.
        cov_slope_intercept: The covariance of the two.
        cov_slope_guessing: Likewise.
        cov_intercept_guessing: Likewise.
        var_unit: The variance of the relative error in the scale's unit.
        var_origin: The variance of the error in its origin.
        cov_unit_origin: The covariance of the two.
    """

    var_slope: float = 0.0
    var_intercept: float = 0.0
    var_guessing: float = 0.0
    cov_slope_intercept: float = 0.0
    cov_slope_guessing: float = 0.0
    cov_intercept_guessing: float = 0.0
    var_unit: float = 0.0
    var_origin: float = 0.0
    cov_unit_origin: float = 0.0

    @classmethod
    def of(cls, own: ArrayLike, scale: ArrayLike = ((0, 0), (0, 0))) -> "Uncertainty":
        """From the two covariance matrices, to the 6 digits that a bank keeps.

        Args:
            own: (3, 3), of slope, intercept and guessing.
            scale: (2, 2), of unit and origin.

        Returns:
            Values that are checked only when they enter a `Bank`.
        """
        return cls(*_packed(own, scale))

    @property
    def own(self) -> Floats:
        """The covariance of slope, intercept and guessing, (3, 3)."""
        return matrices(np.array(self, float))[0]

    @property
    def scale(self) -> Floats:
        """The covariance of the scale's unit and origin, (2, 2)."""
        return matrices(np.array(self, float))[1]

    def rescaled(
        self, slope: float, intercept: float, link: ArrayLike = ((0, 0), (0, 0))
    ) -> "Uncertainty":
        """The same on the scale θ* = slope × θ + intercept.

        Args:
            slope: Above 0.
            intercept: Any number.
            link: The covariance of (slope, intercept), (2, 2), which adds to the scale's error.

        Returns:
            The uncertainty of the rescaled item.
        """
        return Uncertainty.of(*rescaled(self.own, self.scale, slope, intercept, link))

    def with_scale(self, scale: ArrayLike = ((0, 0), (0, 0))) -> "Uncertainty":
        """The item's own error, with another for its scale.

        Args:
            scale: The covariance of unit and origin, (2, 2). By default, none.

        Returns:
            A changed copy.
        """
        return Uncertainty.of(self.own, scale)

    def columns(self) -> dict[str, float]:
        """The values under their names in a bank."""
        return dict(zip(self._fields, map(float, self), strict=True))

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each column whose value cannot be part of a covariance, and why."""
        return _problems(self.columns())


class StepUncertainty(tuple[float, ...]):
    """What `Uncertainty` is for a right-or-wrong item, for one with m steps.

    The coordinates are the slope and an intercept for each step, -a b_k. The values are those of
    the columns `StepUncertainty.names(m)`: the variances, the covariances, then the scale's error.
    """

    __slots__ = ()

    @classmethod
    def of(cls, own: ArrayLike, scale: ArrayLike = ((0, 0), (0, 0))) -> "StepUncertainty":
        """From the two covariance matrices, to the 6 digits that a bank keeps.

        Args:
            own: (1 + m, 1 + m), of the slope and the intercepts.
            scale: (2, 2), of unit and origin.

        Returns:
            Values that are checked only when they enter a `Bank`.
        """
        return cls(_packed(own, scale))

    @staticmethod
    @cache
    def names(steps: int) -> tuple[str, ...]:
        """The columns of a bank, such as `var_intercept2` and `cov_slope_intercept2`.

        Args:
            steps: How many the item has.

        Returns:
            The names, in the order of the values.
        """
        own = ("slope", *(f"intercept{k}" for k in range(1, steps + 1)))
        pairs = (f"cov_{one}_{other}" for one, other in combinations(own, 2))
        return (*(f"var_{name}" for name in own), *pairs, *ScaleError._fields)

    @property
    def steps(self) -> int:
        """How many the item has."""
        return isqrt(2 * max(len(self) - 3, 0)) - 1

    @property
    def own(self) -> Floats:
        """The covariance of the slope and the intercepts, (1 + m, 1 + m)."""
        size = self.steps + 1
        matrix, upper = np.diag(np.array(self[:size], float)), np.triu_indices(size, 1)
        matrix[upper] = matrix.T[upper] = self[size:-3]
        return matrix

    @property
    def scale(self) -> Floats:
        """The covariance of the scale's unit and origin, (2, 2)."""
        unit, origin, both = self[-3:]
        return np.array([[unit, both], [both, origin]], float)

    def rescaled(
        self, slope: float, intercept: float, link: ArrayLike = ((0, 0), (0, 0))
    ) -> "StepUncertainty":
        """The same on the scale θ* = slope × θ + intercept.

        Args:
            slope: Above 0.
            intercept: Any number.
            link: The covariance of (slope, intercept), (2, 2), which adds to the scale's error.

        Returns:
            The uncertainty of the rescaled item.
        """
        return self.of(*rescaled(self.own, self.scale, slope, intercept, link, self.steps))

    def with_scale(self, scale: ArrayLike = ((0, 0), (0, 0))) -> "StepUncertainty":
        """The item's own error, with another for its scale.

        Args:
            scale: The covariance of unit and origin, (2, 2). By default, none.

        Returns:
            A changed copy.
        """
        return self.of(self.own, scale)

    def columns(self) -> dict[str, float]:
        """The values under their names in a bank."""
        return dict(zip(self.names(self.steps), map(float, self), strict=True))

    def problems(self) -> Iterator[tuple[str, str]]:
        """Each column whose value cannot be part of a covariance, and why."""
        return _problems(self.columns())


def matrices(fields: Floats) -> tuple[Floats, Floats]:
    """From the fields of `Uncertainty`, (..., 9), to its `own` and `scale` matrices."""
    return fields[..., [[0, 3, 4], [3, 1, 5], [4, 5, 2]]], fields[..., [[6, 8], [8, 7]]]


def rescaled(
    own: Floats,
    scale: Floats,
    slope: float,
    intercept: float,
    link: ArrayLike = ((0, 0), (0, 0)),
    steps: int = 1,
) -> tuple[Floats, Floats]:
    """Both covariances, of one item or many, on the scale θ* = slope × θ + intercept. In `own`,
    the slope is followed by an intercept for each of `steps`."""
    # A line in θ, such as the logit or an error of the scale, as a line in θ*.
    line = np.array([[1 / slope, 0], [-intercept / slope, 1]])
    item = np.eye(own.shape[-1])
    item[0, 0], item[1 : 1 + steps, 0] = line[:, 0]
    return item @ own @ item.T, line @ (slope**2 * scale + np.asarray(link, float)) @ line.T


def _packed(own: ArrayLike, scale: ArrayLike) -> list[float]:
    """The variances and then the covariances of each matrix, to 6 digits."""
    values: list[float] = []
    for matrix in np.asarray(own, float).tolist(), np.asarray(scale, float).tolist():
        values += (row[k] for k, row in enumerate(matrix))
        values += (value for k, row in enumerate(matrix) for value in row[k + 1 :])
    return [float(f"{value:.6g}") + 0.0 for value in values]


def _problems(columns: dict[str, float]) -> Iterator[tuple[str, str]]:
    out_of_range = [
        (name, f"it must be from {least:g} to {_MAX_VARIANCE:g}, not {value:g}")
        for name, value in columns.items()
        if not (least := 0 if name.startswith("var") else -_MAX_VARIANCE) <= value <= _MAX_VARIANCE
    ]
    yield from out_of_range
    for name, value in () if out_of_range else columns.items():
        if name.startswith("cov"):
            _, one, other = name.split("_")
            if value * value > columns[f"var_{one}"] * columns[f"var_{other}"] * (1 + _ROUNDING):
                yield (
                    name,
                    f"{value:g} is too large for its variances: the correlation is beyond ±1",
                )
