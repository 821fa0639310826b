"""A block reduced to sums, so that memory does not grow with the number of examinees."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.adaptive.pool import NONE
from cat_engine.irt.estimators import Z_90
from cat_engine.scoring.composite import COMPOSITE
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.scores import Scores
from cat_engine.simulation.arms import Arm, Outcomes
from cat_engine.simulation.examinees import Block
from cat_engine.types import Floats, Ints

Tally = dict[tuple[str, int], Floats]
"""Sums by topic, and by score or cut. Score 0 is the composite, then the sections."""

GROUPS = 100
"""Examinees fall in these at random, and Monte Carlo errors come from leaving out each in turn."""
CURVE_STEP, NEAR_STEP, REACH, PROBABILITY_BINS = 0.25, 0.05, 24, 10
"""Curves have a bin every step, to REACH steps on each side of the prior's mean or a cut."""


class Records(NamedTuple):
    """Arrays with a row per examinee: their scores, and what only a simulation knows."""

    scores: Scores
    true_theta: Floats
    true_composite: Floats
    reasons: Ints
    minutes: Floats
    given: Ints
    """Without columns, as is `signs`, unless answers are kept."""
    signs: Ints

    @classmethod
    def of(cls, arm: Arm, block: Block, outcomes: Outcomes, answers: bool) -> "Records":
        true = block.theta[:, [arm.bank.sections.index(name) for name in arm.scale.sections]]
        composite = block.people.composite
        empty = np.empty((len(true), 0), np.int8)
        return cls(
            outcomes.scores,
            true,
            (true * arm.scale.shares).sum(1) if composite is None else composite,
            outcomes.reasons.astype(np.int8),
            outcomes.minutes,
            np.hstack(outcomes.given).astype(np.int32) if answers else empty,
            np.hstack(outcomes.signs) if answers else empty,
        )

    def arrays(self) -> list[NDArray[Any]]:
        return [*self.scores, *self[1:]]

    def mapped(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "Records":
        return Records(Scores._make(map(change, self.scores)), *map(change, self[1:]))


def true_levels(scale: Scale, composite: Floats) -> Ints:
    """The place in `scale.levels` of each true composite, as `Scale.level` gives the reported."""
    if scale.settings.levels == "afqt":
        starts = [level.percentile or 0 for level in scale.levels]
        return np.searchsorted(starts, scale.percentile(COMPOSITE, composite), side="right") - 1
    return np.searchsorted(scale.cut_scores[len(scale.composite.cuts) :], composite, side="right")


def tally_of(arm: Arm, block: Block, outcomes: Outcomes, records: Records, stride: int) -> Tally:
    """Those without a score are left out. Information is taken for one examinee in `stride`."""
    keys, given, batch = block.keys, outcomes.given, block.people.batch
    group = (keys % GROUPS).astype(np.intp) if batch is None else np.full(len(keys), batch % GROUPS)
    tally: Tally = {}
    if outcomes.timed_out is not None:  # Of everyone, since time may leave someone without a score.
        cut_short = (outcomes.reasons == arm.reasons.index("time")).any(axis=1) | outcomes.hurried
        tally["limits", 0] = _sums(group, GROUPS, cut_short, outcomes.timed_out)
    for section, (names, taken) in enumerate(zip(arm.routes, outcomes.routes, strict=True)):
        tally["routes", section] = _sums(taken[taken != NONE], len(names))
    if not (scored := ~np.isnan(records.scores.composite)).all():
        records = records.mapped(lambda values: values[scored])
        keys, group, given = keys[scored], group[scored], [part[scored] for part in given]
    scores = records.scores
    items = scores.items.sum(axis=1)
    longest = sum(part.shape[1] for part in given[:-1])
    scale, true = arm.scale, records.true_composite
    tally |= {
        ("time", 0): _sums(group, GROUPS, records.minutes),
        ("lengths", 0): _sums(items, longest + 1),
        ("reasons", 0): _sums(records.reasons.ravel(), len(arm.reasons)),
        ("exposure", 0): _sums(np.concatenate(given, axis=None) + 1, len(arm.bank) + 1)[:, 1:],
    }
    if scale.levels:
        reported, due = scale.level(scores), true_levels(scale, true)
        tally["levels", 0] = np.vstack([_sums(own, len(scale.levels)) for own in (reported, due)])
        tally["misplaced", 0] = _sums(group, GROUPS, reported != due)
    if scale.line(COMPOSITE):
        scaled = scale.scaled(COMPOSITE, scores.composite)
        error = scaled - scale.scaled(COMPOSITE, true)
        tally["scaled", 0] = _sums(group, GROUPS, scaled, scaled**2, error**2)
    centre = round(scale.prior.arrays()[0].item())
    measured = [(true, scores.composite, scores.composite_se, items)]
    if len(arm.scale.sections) > 1:
        parts = records.true_theta.T, scores.theta.T, scores.se.T, scores.items.T
        measured += zip(*parts, strict=True)
    for number, (theta, estimate, se, count) in enumerate(measured):
        error = estimate - theta
        shared = theta, error, error * error, se, count
        covered = abs(error) <= Z_90 * se
        tally["accuracy", number] = _sums(group, GROUPS, *shared, theta**2, theta * error, covered)
        tally["curve", number] = _binned(theta - centre, CURVE_STEP, *shared)
    for cut, score in enumerate(arm.scale.cut_scores):
        passed, reached = scores.passed[:, cut], true >= score
        probability = scores.cut_probabilities[:, cut]
        tally["decisions", cut] = _sums(group, GROUPS, passed & ~reached, reached & ~passed, passed)
        tally["near", cut] = _binned(true - score, NEAR_STEP, true, passed)[:, 1:-1]
        bins = np.minimum((probability * PROBABILITY_BINS).astype(np.intp), PROBABILITY_BINS - 1)
        tally["calibration", cut] = _sums(bins, PROBABILITY_BINS, probability, reached)
    sample = np.flatnonzero(keys % stride == 0)
    for section, part in enumerate(given[:-1]):
        theta, items = records.true_theta[sample, section], part[sample]
        information = block.people.parameters[items].information(theta[:, None])
        total = information.sum(axis=1, where=items != NONE)
        tally["information", section + 1] = _binned(theta - centre, CURVE_STEP, theta, total)
    return tally


def added(first: Tally, second: Tally) -> Tally:
    return {key: first[key] + sums for key, sums in second.items()} if first else second


def _sums(bins: Ints, size: int, *values: NDArray[Any]) -> Floats:
    """(1 + values, size): how many fall in each bin, and the sum of each value there."""
    return np.array([np.bincount(bins, weights, size) for weights in (None, *values)], float)


def _binned(x: Floats, step: float, *values: NDArray[Any]) -> Floats:
    bins = np.clip(np.rint(x / step), -REACH, REACH).astype(np.intp) + REACH
    return _sums(bins, 2 * REACH + 1, *values)
