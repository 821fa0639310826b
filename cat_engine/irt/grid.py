"""Evenly spaced nodes on which any posterior of a test integrates to within 0.001.

The grid is worked out from the items, the test's length and the prior, for the worst answers
possible. Its range ends where the log-posterior must have fallen by `_DROP`. Its spacing follows
the narrowest posterior: on a bell of width s, a sum over nodes h apart errs by about
exp(-2π² s² / h²).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cat_engine.errors import InputError
from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.scale_error import ScaleError
from cat_engine.types import Floats, Ints

_DROP = 13.0
_WIDEST_SPACING = 0.25
MAX_TABLE_CELLS = 100_000_000

# Linux's allocator hands freed memory back to the system, and so maps every temporary array afresh,
# until it has seen a larger block freed (M_MMAP_THRESHOLD in `man mallopt`). That is up to a third
# of a simulation's time. This block is freed at once, and its memory is never touched.
np.empty(30_000_000, np.uint8)


class Prior(NamedTuple):
    """A normal prior for θ. Each field is a number, or has a value for each examinee.

    Attributes:
        mean: Within ±100.
        sd: From 0.01 to 1000.
    """

    mean: ArrayLike = 0.0
    sd: ArrayLike = 1.0

    def arrays(self, people: int | None = None) -> tuple[Floats, Floats]:
        """The checked mean and SD, each of shape (1,) or (people,)."""
        try:
            mean, sd = np.broadcast_arrays(*(np.array(x, float, ndmin=1) for x in self))
        except (TypeError, ValueError):
            raise InputError("a prior needs a numeric mean and SD, of equal lengths") from None
        if not ((np.abs(mean) <= 100).all() and ((sd >= 0.01) & (sd <= 1000)).all()):
            raise InputError("a prior needs a mean within ±100 and an SD from 0.01 to 1000")
        if mean.ndim > 1 or (people is not None and len(mean) not in (1, people)):
            raise InputError(f"the prior has {mean.size} values for {people} examinees")
        return mean, sd

    def part(self, rows: slice | Ints) -> "Prior":
        """The prior of some of the examinees."""
        if np.size(self.mean) == np.size(self.sd) == 1:
            return self
        mean, sd = np.broadcast_arrays(self.mean, self.sd)
        return Prior(mean[rows], sd[rows])

    def log_density(self, nodes: Floats) -> Floats:
        """Up to a constant, in shape (1, nodes) or (people, nodes)."""
        mean, sd = (np.asarray(values, float).reshape(-1, 1) for values in self)
        return np.asarray(-0.5 * ((nodes - mean) / sd) ** 2)


@dataclass(frozen=True, slots=True, eq=False)
class Grid:
    nodes: Floats
    powers: Floats
    """(3, nodes, 1): 1, θ, and θ² plus the scale's variance. Three vector products beat one thin
    matrix product."""
    scale_error: ScaleError

    @classmethod
    def covering(cls, items: ItemModel, length: int, prior: Prior, finest: float = 1.0) -> "Grid":
        """For up to `length` answers to these items. It also resolves an SD of `finest`."""
        mean, sd = prior.arrays()
        precision = min(sd.min(), finest) ** -2 + float(_greatest(items.curvature_bound(), length))
        spacing = min(1.3 / np.sqrt(precision), 2 / items.steepness.max(initial=1), _WIDEST_SPACING)
        low = _reach(items, length, mean.min(), sd.max(), -1)
        high = _reach(items, length, mean.max(), sd.max(), +1)
        if (high - low) / spacing * len(items) > MAX_TABLE_CELLS:
            raise InputError(
                f"scoring {len(items):,} items from θ = {low:.0f} to {high:.0f} in steps of "
                f"{spacing:.2g} needs too large a table; use a narrower prior or fewer items"
            )
        nodes = np.arange(np.floor(low / spacing), np.ceil(high / spacing) + 1) * spacing
        powers = nodes[:, None] ** np.arange(3)[:, None, None]
        powers[2, :, 0] += items.scale_error.variance(nodes)
        return cls(nodes, powers, items.scale_error)

    def moments(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """The total weight, mean and SD of each row of `weights` (people, nodes). The SD
        includes the scale's error."""
        sums = weights @ self.powers
        total = sums[0, :, 0]
        mean = sums[1, :, 0] / total
        return total, mean, np.sqrt(abs(sums[2, :, 0] / total - mean * mean))


def weights_from_logs(logs: Floats) -> Floats:
    """exp of each row, scaled so that its greatest is 1. Overwrites `logs`."""
    logs -= logs.max(axis=1, keepdims=True)
    # Subnormal floats are a hundred times slower than others, and weigh nothing.
    np.maximum(logs, -600.0, out=logs)
    return np.exp(logs, out=logs)


def _greatest(values: Floats, count: int) -> Floats:
    """The sum of the `count` greatest values along the last axis."""
    rest = values.shape[-1] - count
    greatest = np.partition(values, rest - 1)[..., rest:] if rest > 0 else values
    return np.asarray(greatest.sum(axis=-1))


def _reach(items: ItemModel, length: int, mean: float, sd: float, direction: int) -> float:
    """Walk out from the prior's mean until even the most extreme answers leave no weight."""
    distance, drop, stride = 0.0, 0.0, sd / 4
    strides = np.full(min(32, 1 + 20_000 // (len(items) + 1)), stride)  # Several at a time.
    while True:
        ends = np.append(distance, strides).cumsum()
        slopes = items.slope_bound(mean + direction * ends[:-1, None], direction)
        falls = np.maximum(0, (ends[:-1] + stride / 2) / sd**2 - _greatest(slopes, length))
        drops = drop + stride * falls.cumsum()
        if drops[-1] >= _DROP:
            return mean + direction * float(ends[1 + drops.searchsorted(_DROP)])
        distance, drop = ends[-1], drops[-1]
