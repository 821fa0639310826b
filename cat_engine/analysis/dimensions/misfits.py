"""The items that do not belong to their strand."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from cat_engine.analysis.dimensions.exploratory import solution
from cat_engine.analysis.dimensions.tetrachoric import Tetrachorics
from cat_engine.arrays import Bools, Floats, Ints
from cat_engine.irt import Parameters

_MARGIN = 0.1
"""How much more an item must load on another strand to belong there."""


@dataclass(frozen=True)
class Misfit:
    item: str
    strand: str
    loading: float
    """On its own strand, in the whole sample."""
    reason: str


def misfits(
    items: tuple[str, ...],
    table: Tetrachorics,
    strands: Mapping[str, Ints],
    calibrated: Mapping[str, Parameters],
) -> Iterator[Misfit]:
    """An item is weak if it loads less than half as much as its strand's median item."""
    loadings, errors = _loadings(table, strands)
    for place, (name, columns) in enumerate(strands.items()):
        own = loadings[columns, place]
        typical = float(np.nanmedian(own))
        hard = _merely_hard(calibrated[name], table.right.diagonal()[columns])
        for column, loading, excused in zip(columns, own.tolist(), hard, strict=True):
            error, best = errors[column, place], int(np.nan_to_num(loadings[column]).argmax())
            gain = max(_MARGIN, 3 * np.hypot(error, errors[column, best]))
            if loadings[column, best] > max(loading + gain, typical / 2):
                reason = f"loads more on {list(strands)[best]} ({loadings[column, best]:.2f})"
            elif loading < -2 * error:
                reason = "loads negatively; check its key"
            elif loading + error < typical / 2 and not (excused and loading > 2 * error):
                reason = f"loads weakly; the median in {name} is {typical:.2f}"
            else:
                continue
            yield Misfit(items[column], name, loading, reason)


def _loadings(table: Tetrachorics, strands: Mapping[str, Ints]) -> tuple[Floats, Floats]:
    """Every item's loading on every strand's factor, and its rough error, (items, strands)."""
    pattern = np.zeros((len(table.mass), len(strands)))
    for place, columns in enumerate(strands.values()):
        pattern[columns, place] = solution(table.among(columns), 1).loadings[:, 0]
    weights, right = table.people * table.known, table.right.diagonal()
    with np.errstate(invalid="ignore", divide="ignore"):
        loadings = (np.nan_to_num(table.correlations) * weights) @ pattern / (weights @ pattern**2)
        people = np.column_stack([weights[:, columns].max(axis=1) for columns in strands.values()])
        # That of a biserial correlation with a score whose reliability is about .8.
        errors = 1.4 / (4 * right * (1 - right))[:, None] ** 0.3 / np.sqrt(people)
    return loadings, errors


def _merely_hard(items: Parameters, right: Floats) -> Bools:
    """Guessing alone gives a sound but hard item a low loading: most right answers are luck."""
    return np.asarray((items.b > 1) & (items.a > 0.6) & (right < 0.45) & (items.c > right / 2))
