"""How a factor model's fit depends on its parameters, and on each person's answers.

The model gives two items the correlation λᵢ Φ λⱼ, and is fitted by weighted least squares. Nothing
here has a row for each pair of items: every sum over pairs is a product of (items, items) matrices.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cat_engine.bank import Responses
from cat_engine.calibration.sample import head_counts
from cat_engine.dimensionality.polychoric import Polychorics
from cat_engine.types import Floats, Ints

Singles = NDArray[np.float32]

_BLOCK = 2048  # people
_ORDER_SEED = 0


class Sampling:
    """How each person's answers move the known correlations of a table."""

    def __init__(self, responses: Responses, table: Polychorics) -> None:
        self.responses, self.known = responses, table.known
        first, second = np.nonzero(np.triu(self.known))
        self.pairs, self.people = len(first), float(table.people[first, second].mean())
        self._squared_mass = responses.mass**2 / np.maximum(head_counts(responses), 1e-300)
        moves = table.influence(first, second)
        in_cells = table.cells(first, second) * table.mass[first, second]
        # Unequal weights inflate every variance by Kish's design effect.
        effect = self._squared_mass.sum() / responses.sample_size
        self.precisions = np.zeros(self.known.shape)
        """(items, items): 1 / each correlation's variance, or 0 if there is none."""
        self.precisions[first, second] = 1 / (effect * (in_cells * moves**2).sum(axis=(0, 1)))
        self.precisions += self.precisions.T
        self.influence = np.zeros((len(self.known), len(moves)) * 2, np.float32)
        """(items, scores, items, scores): how a person with these two scores moves the pair's."""
        self.influence[first, :, second], self.influence[second, :, first] = (
            moves.transpose(2, 0, 1),
            moves.T,
        )

    def blocks(self) -> Iterator[tuple[Singles, Singles]]:
        """People in a random order: a 1 at each score that they got, (items, scores, people), and
        the root of their weight in a variance, (people,)."""
        order = np.random.default_rng(_ORDER_SEED).permutation(count := len(self.responses))
        codes = np.array([-1, *range(1, self.influence.shape[1])], np.int8)[:, None]
        for rows in np.array_split(order, -(-count // _BLOCK)):
            answers = self.responses.people(rows).dense().T.copy()
            got = (answers[:, None] == codes).astype(np.float32)
            yield got, np.sqrt(self._squared_mass[rows], dtype=np.float32)

    def weighted(self, weights: Floats) -> Singles:
        """`influence`, with each pair's times its weight."""
        return self.influence * weights.astype(np.float32)[:, None, :, None]


def looked_up(tables: Singles, got: Singles, others: Ints | slice = slice(None)) -> Singles:
    """For each item and person, the sum of their cells in its tables with the other items.

    `tables` is (items, scores, others, scores). Products with 0s and 1s pick out a cell faster than
    indexing would, and give 0 unless both items were seen.
    """
    sums = tables.reshape(got[..., 0].size, -1) @ got[others].reshape(-1, got.shape[2])
    return np.asarray(np.einsum("isp,isp->ip", sums.reshape(got.shape), got))


@dataclass(frozen=True, eq=False)
class FactorModel:
    """Its parameters are the free loadings, and then the correlations of each two factors."""

    pattern: Floats
    """(items, factors): Λ."""
    correlations: Floats
    """(factors, factors): Φ."""
    free: tuple[Ints, Ints]
    """The item and the factor of each free loading."""
    weights: Floats
    """(items, items): each pair's, in the sum of squares."""

    @property
    def implied(self) -> Floats:
        return self._structure @ self.pattern.T

    def gradient(self, pulls: Floats) -> Floats:
        """Of half the sum of squares, (parameters, …), given (W ∘ residuals) Λ as (factors, items,
        …)."""
        (items, factors), (one, other) = self.free, self._upper
        phi, pattern = self.correlations.astype(pulls.dtype), self.pattern.astype(pulls.dtype)
        turned = (phi @ pulls.reshape(len(phi), -1)).reshape(pulls.shape)
        between = pattern.T @ pulls.reshape(*pulls.shape[:2], -1)
        between = between[one, other].reshape(-1, *pulls.shape[2:])
        return np.concatenate([turned[factors, items], between])

    def information(self) -> Floats:
        """J W Jᵀ, (parameters, parameters), where J has the implied correlations' slopes."""
        (i, f), (a, b) = self.free, self._upper
        pattern, structure, weights = self.pattern, self._structure, self.weights
        count, factors = pattern.shape

        def summed(one: Floats, other: Floats) -> Floats:
            products = (one[:, :, None] * other[:, None]).reshape(count, -1)
            return (weights @ products).reshape(count, factors, factors)

        across = structure[i][:, f]
        loadings = weights[i][:, i] * across * across.T
        row, column = np.nonzero(i[:, None] == i)
        loadings[row, column] += summed(structure, structure)[i[row], f[row], f[column]]
        mixed = pattern[i, :, None] * summed(structure, pattern)[i, f, None]
        mixed = mixed[:, a, b] + mixed[:, b, a]
        four = np.tensordot(
            pattern[:, :, None] * pattern[:, None], summed(pattern, pattern), (0, 0)
        )
        between = four[a[:, None], a, b[:, None], b] + four[a[:, None], b, b[:, None], a]
        return np.vstack([np.hstack([loadings, mixed]), np.hstack([mixed.T, between])])

    def moved_by(self, sampling: Sampling) -> Callable[[Singles], Floats]:
        """From a block of people to how each moves the gradient, (parameters, people)."""
        tables, parts = sampling.weighted(self.weights), []
        for loadings in self.pattern.T.astype(np.float32):
            own = np.flatnonzero(loadings)
            parts.append((tables.take(own, axis=2) * loadings[own, None], own))
        return lambda got: self.gradient(np.array([looked_up(t, got, own) for t, own in parts]))

    @cached_property
    def _structure(self) -> Floats:
        return self.pattern @ self.correlations

    @cached_property
    def _upper(self) -> tuple[Ints, ...]:
        return np.nonzero(~np.tri(len(self.correlations), dtype=bool))
