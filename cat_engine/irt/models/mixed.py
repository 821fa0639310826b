"""Items of several models on one scale."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cat_engine.irt.models.base import ItemModel
from cat_engine.irt.models.logistic import Parameters
from cat_engine.irt.models.ordinal import ORDINAL_MODELS, STEP_COLUMNS
from cat_engine.irt.scale_error import ScaleError
from cat_engine.types import Floats, Ints


def joined(parts: Sequence[tuple[ArrayLike, ItemModel]]) -> ItemModel:
    """One model of all the items, from (places, items) pairs whose places together are 0 to n - 1.
    A part's places rise. If only one part has any items, it is the result."""
    filled = [(np.asarray(places), items) for places, items in parts if len(items)]
    if len(filled) < 2:
        return (filled or parts)[0][1]
    which, spread = np.zeros(sum(len(items) for _, items in filled), np.int8), []
    for number, (places, items) in enumerate(filled):
        index = np.full(len(which), items.has_parameters.argmax())
        index[places], which[places] = np.arange(len(items)), number
        spread.append(items[index])
    return Mixed(which, tuple(spread))


class Arrays(NamedTuple):
    """Any mixture of items as plain arrays, for code that estimates them. Nothing is checked."""

    models: NDArray[np.str_]
    a: Floats
    steps: Floats
    """(items, most steps), padded with NaN. A right-or-wrong item's b is its first step."""
    c: Floats
    d: Floats
    max_score: Ints | None = None
    """Needed only where an item of several categories has no parameters."""

    @classmethod
    def of(cls, items: ItemModel) -> "Arrays":
        columns, logistic = items.columns(), items.models == ""
        steps = np.full((len(items), items.max_score.max(initial=1)), np.nan)
        for step, name in zip(steps.T, STEP_COLUMNS, strict=False):
            step[:] = columns.get(name, np.nan)
        steps[:, 0] = np.where(logistic, columns.get("b", np.nan), steps[:, 0])
        c, d = (np.where(logistic, columns.get(name, x), x) for name, x in (("c", 0.0), ("d", 1.0)))
        return cls(items.models, np.array(columns["a"]), steps, c, d, items.max_score)

    def items(self) -> ItemModel:
        models, a, steps, c, d, max_score = self
        own = np.flatnonzero(models == "")
        parts: list[tuple[Ints, ItemModel]] = [
            (own, Parameters.of(a[own], steps[own, 0], c[own], d[own]))
        ]
        for name, model in ORDINAL_MODELS.items():
            own = np.flatnonzero(models == name)
            rows = (steps[j, : None if max_score is None else max_score[j]] for j in own)
            parts.append((own, model.of(a[own], rows)))
        return joined(parts)


@dataclass(frozen=True, eq=False)
class Mixed(ItemModel):
    """Made by `joined`. Every part has the shape of the whole, with a stand-in wherever the item
    is another part's, so that parts index and broadcast alike. `which` says whose value counts."""

    which: NDArray[np.int8]
    parts: tuple[ItemModel, ...]

    def __getitem__(self, index: Any) -> ItemModel:
        """Items that are all of one part come back in that part's class, which is quicker."""
        which = np.asarray(self.which[index])
        if (first := int(which.max(initial=0))) <= which.min(initial=len(self.parts)):
            return self.parts[first][index]
        return Mixed(which, tuple(part[index] for part in self.parts))

    @property
    def models(self) -> NDArray[np.str_]:
        return self._each(lambda part: part.models)

    @property
    def max_score(self) -> Ints:
        return self._each(lambda part: part.max_score)

    @property
    def difficulty(self) -> Floats:
        return self._each(lambda part: part.difficulty)

    @property
    def discrimination(self) -> Floats:
        return self._each(lambda part: part.discrimination)

    @property
    def scale_error(self) -> ScaleError:
        shares = np.bincount(self.which.ravel(), minlength=len(self.parts)) / self.which.size
        errors = [part[self.which == n].scale_error for n, part in enumerate(self.parts)]
        return ScaleError(*(shares @ np.array(errors)).tolist())

    @property
    def plain(self) -> "Mixed":
        return Mixed(self.which, tuple(part.plain for part in self.parts))

    def columns(self) -> dict[str, Floats]:
        found: dict[str, Floats] = {}
        for number, part in enumerate(self.parts):
            for name, values in part.columns().items():
                found[name] = np.where(self.which == number, values, found.get(name, np.nan))
        return found

    def rescaled(self, slope: float, intercept: float) -> "Mixed":
        return Mixed(self.which, tuple(part.rescaled(slope, intercept) for part in self.parts))

    def perturbed(self, log_slope: Floats, difficulty: Floats, guessing: Floats) -> "Mixed":
        parts = (part.perturbed(log_slope, difficulty, guessing) for part in self.parts)
        return Mixed(self.which, tuple(parts))

    def probabilities(self, theta: ArrayLike) -> Floats:
        return self._by_score(lambda part: part.probabilities(theta), 0)

    def log_likelihoods(self, theta: ArrayLike) -> Floats:
        return self._by_score(lambda part: part.log_likelihoods(theta), -np.inf)

    def log_likelihood_slopes(self, theta: ArrayLike) -> Floats:
        return self._by_score(lambda part: part.log_likelihood_slopes(theta), 0)

    def expected_score(self, theta: ArrayLike) -> Floats:
        return self._each(lambda part: part.expected_score(theta))

    def information(self, theta: ArrayLike) -> Floats:
        return self._each(lambda part: part.information(theta))

    def warm_term(self, theta: ArrayLike) -> Floats:
        return self._each(lambda part: part.warm_term(theta))

    def information_bound(self, low: ArrayLike, high: ArrayLike) -> Floats:
        return self._each(lambda part: part.information_bound(low, high))

    def slope_bound(self, theta: ArrayLike, direction: int) -> Floats:
        return self._each(lambda part: part.slope_bound(theta, direction))

    def curvature_bound(self) -> Floats:
        return self._each(lambda part: part.curvature_bound())

    def draw(self, theta: ArrayLike, uniform: Floats) -> Ints:
        return self._each(lambda part: part.draw(theta, uniform))

    def guess(self, uniform: Floats) -> Ints:
        return self._each(lambda part: part.guess(uniform))

    def _each(self, ask: Callable[[ItemModel], NDArray[Any]]) -> NDArray[Any]:
        values = ask(self.parts[0])
        for number, part in enumerate(self.parts[1:], 1):
            values = np.where(self.which == number, ask(part), values)
        return values

    def _by_score(self, ask: Callable[[ItemModel], Floats], lacking: float) -> Floats:
        """`lacking` is the value of a score that an item does not have."""
        tables = [ask(part) for part in self.parts]
        values = np.full(max(table.shape for table in tables), lacking, float)
        for number, table in enumerate(tables):
            np.copyto(values[: len(table)], table, where=self.which == number)
        return values
