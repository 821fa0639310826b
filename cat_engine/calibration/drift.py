"""Which of the items that hold a bank's scale no longer behave as the bank says.

The test is of the likelihood's gradient g in slope, intercept and gaps, at the bank's values. With
information I, and a covariance Σ stated for those values, g has variance I + I Σ I. For exact
anchors this is the Lagrange multiplier test (Glas, 1999).
"""

import numpy as np

from cat_engine.calibration.estimates import Fit
from cat_engine.calibration.likelihood import masked
from cat_engine.calibration.sample import design_effect
from cat_engine.calibration.tails import chi_square_tail
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.item_types import GUESSING, SLOPE

_LEVEL = 0.05  # over all the items tested (Bonferroni)
_LEAST_GAP = 0.05  # between the curves, as a share of the highest score
_LEAST_ANSWERS = 30
_RIDGE = 0.25  # the information of one more answer, so that one surprise is not significant


def worst_drifted(found: Fit) -> list[str]:
    """The items to let go before looking again, worst first.

    One that has drifted pulls the scale along, which makes sound items seem to drift a little the
    other way. So only those at least half as bad as the worst are named.
    """
    if found.solution is None:
        return []
    known, likelihood, point = found.known, found.solution.likelihood, found.solution.point
    tested = (known.measured & (found.answers >= _LEAST_ANSWERS))[found.solution.columns]
    if not tested.any():
        return []
    rows, columns = np.flatnonzero(tested), found.solution.columns[tested]
    sample, own = likelihood.sample, found.types.used[columns]
    own[:, SLOPE], own[:, GUESSING] = found.models.own_slopes(found.types)[columns], False
    inflation = design_effect(found.responses)
    information = point.information[rows] / inflation
    moved = point.rows[rows] - coordinates.to_coordinates(known.parameters)[columns]
    moved *= likelihood.movable[rows]
    gradient = likelihood.gradient(point.counts, point.slopes)[rows, :, None] / inflation
    gradient = (gradient + information @ moved[..., None]) * own[..., None]
    stated = known.errors[columns] * known.stated[columns, None, None]
    exact = information + _RIDGE * np.eye(own.shape[1])
    statistic, apart = (
        (gradient.mT @ np.linalg.solve(masked(variance, own), gradient))[:, 0, 0]
        for variance in (exact + information @ stated @ information, exact)
    )
    df, shown = own.sum(axis=1), sample.by_item(point.counts)[rows] / inflation
    p = np.exp(point.logs[: sample.answer_events])
    share = (sample.score_of / sample.max_score[sample.item_of])[:, None]
    spread = (sample.by_item(p * share**2) - sample.by_item(p * share) ** 2)[rows].clip(0)
    gap = np.sqrt((apart - df).clip(0) * (shown * spread).sum(axis=1)) / shown.sum(axis=1)
    statistic *= (chi_square_tail(statistic, df) < _LEVEL / len(rows)) & (gap > _LEAST_GAP)
    worst = np.argsort(-statistic, kind="stable")[: (statistic > statistic.max() / 2).sum()]
    return [found.responses.items[column] for column in columns[worst]]
