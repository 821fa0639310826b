"""What one section's θ implies of the other sections, under their joint posterior."""

from collections.abc import Callable, Container, Iterator, Sequence
from functools import reduce
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.types import Floats

Singles = NDArray[np.float32]


class Given(NamedTuple):
    """At each node of one section, (rows, nodes)."""

    posterior: Singles
    """Its marginal posterior."""
    rest: Singles
    """The mean of the other sections' part of the composite."""
    variance: Singles
    """The variance of that."""
    means: list[Singles]
    """The mean of each other section's part."""


class _ByFactor(NamedTuple):
    """Some sections at each value of the general factor, given which they are independent."""

    weight: Floats
    """(rows, values)."""
    mean: Floats | float
    """Of their part of the composite, as is `variance`."""
    variance: Floats | float

    def joined(self, other: "_ByFactor") -> "_ByFactor":
        weight = self.weight * other.weight
        weight /= weight.sum(axis=1, keepdims=True)
        return _ByFactor(weight, self.mean + other.mean, self.variance + other.variance)


def given_theta(
    weights: Sequence[Floats],
    kernels: Sequence[Floats],
    prior: Floats,
    wanted: Container[int],
    each: bool,
) -> Iterator[tuple[int, Given]]:
    """For each section that is `wanted`, from every section's own posterior, (rows, nodes), and its
    kernel, (powers 0 to 2, nodes, general factor): see `Joint.kernels`, and `Joint.prior`.
    `each` asks for `Given.means`."""
    parts: dict[int, _ByFactor] = {}

    def part(k: int) -> _ByFactor:
        if k not in parts:
            total, first, second = weights[k] @ kernels[k]
            parts[k] = _ByFactor(total, mean := first / total, second / total - mean * mean)
        return parts[k]

    everything, nothing = range(len(weights)), np.zeros((), np.float32)
    for own, others in _all_but_each(_ByFactor(prior.T, 0.0, 0.0), everything, wanted, part):
        posterior, rest, variance, means = weights[own], nothing, nothing, []
        if len(weights) > 1:
            weight, mean, spread = others
            terms = [weight, weight * mean, weight * (spread + mean * mean)]
            terms += [weight * part(k).mean for k in everything if each and k != own]
            sums = np.concatenate(terms) @ kernels[own][0].T
            sums = sums.reshape(len(terms), len(posterior), -1)
            posterior = posterior * sums[0]
            sums[1:] /= sums[0]
            rest, square, *means = sums[1:].astype(np.float32)
            variance = abs(square - rest * rest)
        # The floor keeps clear of subnormal numbers, which are a hundred times slower than others.
        posterior = np.maximum(posterior / posterior.sum(axis=1, keepdims=True), 1e-12)
        yield own, Given(posterior.astype(np.float32), rest, variance, means)


def _all_but_each(
    outside: _ByFactor, among: range, wanted: Container[int], part: Callable[[int], _ByFactor]
) -> Iterator[tuple[int, _ByFactor]]:
    """Halving the sections joins each about log₂ S times, rather than S."""
    if len(among) == 1:
        yield among[0], outside
        return
    for near, far in permutations([among[: len(among) // 2], among[len(among) // 2 :]]):
        if any(k in wanted for k in near):
            joined = reduce(_ByFactor.joined, map(part, far), outside)
            yield from _all_but_each(joined, near, wanted, part)
