"""The estimates' covariance, from the observed information (Louis, 1982) and the priors.

Observed information is the complete-data information less the missing information: the variance,
over each person's posterior, of their log-likelihood's slopes. The slopes are smooth in θ, so their
variance is the sum of their squared projections on the posterior's first orthogonal polynomials.

Where that is too much work, and for a bank to keep, the covariance has two parts: each item's own,
given the scale, and that of the scale's unit and origin, which all items share.
"""

from collections.abc import Iterator

import numpy as np

from cat_engine.calibration.likelihood import Likelihood, Point, inverse, masked
from cat_engine.calibration.sample import Posteriors, design_effect
from cat_engine.irt.models.coordinates import at_bound, scale_moves
from cat_engine.irt.models.item_types import INTERCEPT, SLOPE
from cat_engine.types import Bools, Floats

_MOST_JOINT = 1200  # parameters in one matrix
_MOST_WORK = 2e10  # people × parameters²
# SDs that keep variances finite where there is no prior: of slope, intercept, guessing and gaps.
_VAGUE_SDS = np.array([5.0, 10.0, 2.0, 5.0])
_RIDGE = 1e-9


def covariances(likelihood: Likelihood, point: Point, own: Floats, scale: Floats) -> Floats:
    """Of each row, with zero for what is not estimated. `own` and `scale` are the items' two
    parts, which serve where the whole cannot be worked out. The groups' are then zero."""
    sample, free = likelihood.sample, likelihood.movable.copy()
    free[: sample.items] &= ~at_bound(point.rows[: sample.items])
    size = free.sum()
    small = size <= _MOST_JOINT and len(sample.mass) * size**2 <= _MOST_WORK
    joint = _jointly(likelihood, point, free) if small and not sample.person_priors else None
    if joint is not None:
        return joint * design_effect(sample.responses)
    moves = _unit_and_origin(point.rows[: sample.items]) * free[: sample.items, :, None]
    return np.pad(own + moves @ scale @ moves.mT, ((0, len(sample.groups)), (0, 0), (0, 0)))


def own_information(likelihood: Likelihood, point: Point) -> Floats:
    """About each item's row when the others are known.

    If θ has posterior variance v, the missing information is about M = v Σ s′ s′ᵀ, where s′ is the
    change of an answer's slopes along θ. I (I + M)⁻¹ I is I - M to that order, and stays positive.
    """
    items, slopes = likelihood.sample.items, point.slopes
    change = np.gradient(slopes, point.nodes[1] - point.nodes[0], axis=2)
    missing = likelihood.sample.by_item((change * point.counts[:, None]) @ change.mT)
    complete, ridge = point.information[:items], _RIDGE * np.eye(slopes.shape[1])
    total = complete + missing * _posterior_variance(likelihood, point) + ridge
    own = complete @ np.linalg.solve(total, complete)
    return np.asarray((own + own.mT) / 2)


def own_covariances(likelihood: Likelihood, point: Point, information: Floats) -> Floats:
    """Of each item's row given the scale, from `own_information` and the priors."""
    items = likelihood.sample.items
    free = likelihood.free[:items] & ~at_bound(point.rows[:items])
    prior = likelihood.prior.precision[:items]
    vague = np.diag(_VAGUE_SDS.take(np.arange(free.shape[1]), mode="clip") ** -2)
    blocks = inverse(information + prior + vague * (prior == 0), free)
    return np.asarray(blocks * design_effect(likelihood.sample.responses))


def newton_covariances(likelihood: Likelihood, point: Point) -> Floats:
    """`point.row_covariances` from each item's observed information. A step by these is Newton's,
    but in no direction over four times as long as Fisher scoring's."""
    items, free = likelihood.sample.items, likelihood.free
    observed = point.information + likelihood.prior.precision
    observed[:items] += own_information(likelihood, point) - 2 * point.information[:items]
    observed[:items] += _curvature(likelihood, point)[:items]
    root = np.linalg.cholesky(masked(point.row_covariances, free)) * free[:, :, None]
    ratios, axes = np.linalg.eigh(root.mT @ observed @ root)
    axes = root @ axes
    return np.asarray(axes / np.maximum(np.abs(ratios), 1 / 4)[:, None] @ axes.mT)


def scale_covariance(
    likelihood: Likelihood, point: Point, information: Floats, on_scale: Bools
) -> Floats:
    """Of the scale's unit and origin, (2, 2).

    Where N people of reliability r set the scale, the variances are 1 / (2 N r²) and 1 / (N r).
    Where the items `on_scale` do, it is the error of the link through them.
    """
    items = likelihood.sample.items
    if on_scale.any():
        free, information = likelihood.free[:items][on_scale], information[on_scale]
        # An item that is free to move takes up part of any move of the scale.
        prior = likelihood.prior.precision[:items][on_scale] + _RIDGE * np.eye(free.shape[1])
        total = masked(information + prior, free)
        taken = information * free[:, :, None]
        resisted = information - taken.mT @ np.linalg.solve(total, taken)
        moves = _unit_and_origin(point.rows[:items][on_scale])
        precision = (moves.mT @ resisted @ moves).sum(axis=0)
    else:
        variance = likelihood.populations(point.rows)[1][0] ** 2
        reliability = max(1 - _posterior_variance(likelihood, point) / variance, 0)
        people = likelihood.sample.by_group(point.counts)[0].sum()
        precision = people * np.diag([2 * reliability**2, reliability / variance])
    # Slopes that are not estimated fix the unit.
    sloped = likelihood.movable[:items, SLOPE]
    free = np.array([sloped.any() if on_scale.any() else sloped.all(), True])
    both = free[:, None] & free
    covariance = np.linalg.inv(precision * both + np.eye(2)) * both
    return np.asarray(covariance * design_effect(likelihood.sample.responses))


def _unit_and_origin(rows: Floats) -> Floats:
    """How the rows change with the scale's unit and origin, (items, width, 2)."""
    return np.moveaxis(scale_moves(rows)[::-1], 0, -1)


def _posterior_variance(likelihood: Likelihood, point: Point) -> float:
    """Of a typical person's θ: the inverse of the prior's precision plus the mean information."""
    sample, answers = likelihood.sample, slice(likelihood.sample.answer_events)
    by_theta = point.slopes[answers, INTERCEPT] * point.rows[sample.item_of, SLOPE, None]
    information = (point.counts[answers] * by_theta**2).sum()
    information += point.information[sample.items :, 0, 0].sum()
    return float(sample.by_group(point.counts).sum() / information)


def _jointly(likelihood: Likelihood, point: Point, free: Bools) -> Floats | None:
    """By inverting the observed information of all the estimates at once, if it has an inverse."""
    row, column = np.nonzero(free)
    own = _curvature(likelihood, point) + likelihood.prior.precision
    observed = own[row[:, None], column[:, None], column] * (row[:, None] == row)
    observed -= _missing_information(likelihood, point, free)
    observed -= likelihood.prior.shared[free] @ likelihood.prior.shared[free].T
    shared = (likelihood.movable & ~likelihood.free)[free]
    basis = np.eye(len(row))[:, ~shared]
    if shared.any():
        basis = np.column_stack([basis, shared])
    try:
        root = np.linalg.inv(np.linalg.cholesky(basis.T @ observed @ basis)) @ basis.T
    except np.linalg.LinAlgError:
        return None
    spread = np.zeros((*free.shape, len(root)))
    spread[free] = root.T
    return np.asarray(spread @ spread.mT)


def _curvature(likelihood: Likelihood, point: Point, step: float = 1e-7) -> Floats:
    """Minus the second derivatives with the E-step's counts held, (rows, width, width)."""

    def gradient(shift: Floats) -> Floats:
        slopes = likelihood.tables(point.rows + shift, point.nodes)[1]
        return likelihood.gradient(point.counts, slopes)

    here, shifts = likelihood.gradient(point.counts, point.slopes), np.eye(point.rows.shape[1])
    return np.stack([here - gradient(step * shift) for shift in shifts], axis=1) / step


def _missing_information(likelihood: Likelihood, point: Point, free: Bools) -> Floats:
    """The information lost by not observing θ, (free, free)."""
    sample, (row, column) = likelihood.sample, np.nonzero(free)
    logs, slopes = point.logs, point.slopes
    # A group is like an item on which its members score 0 and others are not asked.
    first = np.append(sample.first, sample.answer_events + np.arange(len(sample.groups)))[row]
    top = np.append(sample.max_score, np.zeros(len(sample.groups), int))[row]
    tables = [slopes[first + np.minimum(score, top), column] for score in range(top.max() + 1)]
    tables = [table.astype(sample.precision) for table in tables]
    # Wide posteriors need more. So do the skewed ones at the ends of a rating scale, and a group's
    # SD, whose information is mostly missing.
    more = likelihood.types.ordinal.any() or free[sample.items :].any()
    degree = min(2 + int(25 // np.median(sample.lengths)) + int(more), 8)

    def lost_in(block: Posteriors) -> Floats:
        rows, lost = block.rows, np.zeros((len(row), len(row)))
        member = sample.group[rows] == np.arange(len(sample.groups))[:, None]
        answers = np.vstack([sample.responses.dense(rows).T, -member.astype(np.int8)])[row]
        got = [(answers == (score or -1)).astype(sample.precision) for score in range(len(tables))]
        roots = np.sqrt(sample.mass[rows]).astype(sample.precision)
        for weights in _polynomials(block.table.T, point.nodes, degree):
            weights = weights * roots
            projection = tables[0] @ weights * got[0]
            for table, own in zip(tables[1:], got[1:], strict=True):
                projection += table @ weights * own
            lost += projection @ projection.T
        return lost

    return np.asarray(sum(sample.each_block(lost_in, logs, exact=False)))


def _polynomials(posterior: Floats, nodes: Floats, degree: int) -> Iterator[Floats]:
    """Each person's orthonormal polynomials of degree 1 and up, times their posterior, which is
    (nodes, people). This is the recurrence of Stieltjes, on polynomials times its square root."""
    root, nodes = np.sqrt(posterior), nodes.astype(posterior.dtype)
    before, current, norm = root, root, np.zeros_like(root[0])
    for _ in range(degree):
        following = (nodes[:, None] - nodes @ current**2) * current - norm * before
        norm = np.sqrt(np.einsum("np,np->p", following, following)) + 1e-15
        before, current = current, following / norm
        yield root * current
