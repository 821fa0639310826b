"""S-X²: whether the people with each total score answer an item as the model expects.

It is Orlando and Thissen's (2000) test, as Kang and Chen (2008) generalised it to items with
several scores.
"""

from operator import add

import numpy as np

from cat_engine.calibration.answer_tables import counts_by_stratum
from cat_engine.calibration.diagnostics.items import FitTest, Residuals
from cat_engine.calibration.diagnostics.people import on_one_form
from cat_engine.calibration.estimates import Solution
from cat_engine.calibration.sample import effective_mass
from cat_engine.irt.estimators import total_score
from cat_engine.irt.summed import scores_by_total
from cat_engine.types import Floats

_MOST_ITEMS, _MOST_POINTS = 500, 1000
_LEAST_EXPECTED = 1.0  # in each cell

Row = list[float]


def has_totals(solution: Solution) -> bool:
    """Whether nearly everyone took one form, of a length that S-X² can manage."""
    sample = solution.sample
    short = sample.items <= _MOST_ITEMS and solution.parameters.max_score.sum() <= _MOST_POINTS
    return bool(short and on_one_form(sample.responses) and not sample.person_priors)


def s_x2(solution: Solution, residuals: Residuals) -> FitTest:
    """Pearson's χ² over each item's table of scores by totals, among those who answered every item.

    Each row gives one degree of freedom fewer than its cells, and each parameter takes one away.
    """
    responses, highest = solution.sample.responses, residuals.max_score
    joint = scores_by_total(residuals.probabilities, solution.population)
    mass = effective_mass(responses) * (solution.sample.lengths == len(highest))
    observed = counts_by_stratum(responses, mass, total_score(responses.answers), joint.shape)
    expected = joint / joint.sum(axis=0).clip(1e-14) * observed.sum(axis=0)
    tables = (
        (_by_total(observed[: top + 1, j]), _by_total(expected[: top + 1, j]))
        for j, top in enumerate(highest.tolist())
    )
    statistic, df = np.array([_pearson(*table) for table in tables]).T
    return residuals.test(statistic, df - solution.free_per_item)


def _by_total(table: Floats) -> list[Row]:
    """From (scores, totals) to a row for each total. The lowest and highest totals settle the
    answer, so are left out. Those near them rule out some scores, so are joined."""
    inner, top = table.T[1:-1], len(table) - 1
    if not len(inner):
        return []
    starts = [0, *range(top, len(inner) - top + 1)]
    rows: list[Row] = np.add.reduceat(inner, starts).tolist()
    return rows


def _pearson(observed: list[Row], expected: list[Row]) -> tuple[float, int]:
    """The statistic and its degrees of freedom. Neighbouring totals are joined until a row has two
    cells that expect enough."""
    rows: list[tuple[Row, Row]] = []
    waiting = None
    for seen, due in zip(observed, expected, strict=True):
        waiting = _sum(waiting, seen, due)
        if len(_joined(*waiting)[0]) > 1:
            rows.append(waiting)
            waiting = None
    if not rows:
        return np.nan, 0
    rows[-1] = _sum(waiting, *rows[-1])
    cells = [cell for row in rows for cell in zip(*_joined(*row), strict=True)]
    return sum((seen - due) ** 2 / due for seen, due in cells), len(cells) - len(rows)


def _sum(row: tuple[Row, Row] | None, seen: Row, due: Row) -> tuple[Row, Row]:
    return (list(map(add, row[0], seen)), list(map(add, row[1], due))) if row else (seen, due)


def _joined(seen: Row, due: Row) -> tuple[Row, Row]:
    """A row, with each score that expects too little joined to its smaller neighbour."""
    while len(due) > 1 and (least := min(due)) < _LEAST_EXPECTED:
        k = due.index(least)
        if k == len(due) - 1 or (k and due[k - 1] < due[k + 1]):
            k -= 1
        seen, due = ([*row[:k], row[k] + row[k + 1], *row[k + 2 :]] for row in (seen, due))
    return seen, due
