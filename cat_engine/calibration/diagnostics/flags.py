"""Which items need a look, in words.

A flag needs both significance and an effect large enough to matter. The level is 5% for each kind
of test over a whole section (Bonferroni).
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from cat_engine.calibration.diagnostics.dependence import Pairs
from cat_engine.calibration.diagnostics.section import Diagnostics
from cat_engine.calibration.estimates import Status
from cat_engine.calibration.tails import normal_tail
from cat_engine.errors import listing
from cat_engine.types import Bools, Floats

LEVEL = 0.05
LEAST_ANSWERS = 30
LEAST_PER_SCORE = 5  # people
LEAST_GAP = 0.05  # in probability, or as a share of the highest score
LEAST_Q3 = 0.2
WEAK_SLOPE = 0.35  # per SD of θ: a loading of 0.2
WEAK_CORRELATION = 0.1


class Flag(NamedTuple):
    item: str
    kind: str
    """miskey, reversed, sparse, weak, misfit, drift, dif or dependence."""
    text: str


def find_flags(found: Diagnostics, kinds: Collection[str] | None = None) -> list[Flag]:
    """In the order of the items."""
    checks = {
        "miskey": _miskeys,
        "reversed": _reversed,
        "sparse": _sparse,
        "weak": _weak,
        "misfit": _misfit,
        "drift": _drift,
        "dif": _dif,
        "dependence": _dependence,
    }
    flags = [
        (column, Flag(found.fit.responses.items[column], kind, text))
        for kind, check in checks.items()
        if kinds is None or kind in kinds
        for column, text in check(found)
        if found.fit.answers[column] >= LEAST_ANSWERS
    ]
    return [flag for _, flag in sorted(flags, key=lambda pair: pair[0])]


def dependent_pairs(pairs: Pairs) -> list[int]:
    """The places of the flagged pairs, closest first."""
    flagged = _where(_significant(pairs.p) & (pairs.q3 > LEAST_Q3))
    return sorted(flagged, key=lambda k: -pairs.q3[k])


Findings = Iterator[tuple[int, str]]


def _significant(p: Floats) -> Bools:
    return np.asarray(p < LEVEL / max(np.isfinite(p).sum(), 1))


def _where(mask: Bools) -> list[int]:
    return [int(place) for place in np.flatnonzero(mask)]


def _backward(found: Diagnostics) -> Bools:
    size, _, right, *_ = found.classical
    return _significant(normal_tail(-right.correlation * np.sqrt(size)))


def _miskeys(found: Diagnostics) -> Findings:
    size, _, right, options, key = found.classical
    keyed_once = found.fit.max_score == 1
    backward = _backward(found) & keyed_once
    if options is not None and key is not None:
        labels, r = found.fit.responses.options, options.correlation
        preferred = _significant(normal_tail(r * np.sqrt(size[:, None])))
        preferred &= (r > np.nan_to_num(right.correlation)[:, None]) & (r > WEAK_CORRELATION)
        preferred &= (np.arange(len(labels)) != key[:, None]) & (options.proportion > 0.05)
        preferred &= keyed_once[:, None]
        backward &= ~preferred.any(axis=1)
        for j in _where(np.asarray(preferred.any(axis=1))):
            best = np.where(preferred[j], r[j], -1).argmax()
            keyed = (
                f"the key {labels[key[j]]} (r = {r[j, key[j]]:.2f})" if key[j] >= 0 else "the key"
            )
            text = f"abler people choose {labels[best]} (r = {r[j, best]:.2f}), not {keyed}"
            yield j, f"likely miskeyed: {text}"
    for j in _where(backward):
        yield j, f"likely miskeyed: abler people do worse on it (r = {right.correlation[j]:.2f})"


def _reversed(found: Diagnostics) -> Findings:
    """Where nearly half of a scale is reversed, every item can correlate negatively with the total
    of the rest. So the fitted slope decides, unless the item was held at the bank's."""
    sd = found.solution.moments[1]
    falling = found.fit.having(Status.NOT_RISING) & (found.slopes * sd < -WEAK_SLOPE)
    falling |= found.fit.having(Status.FIXED) & _backward(found)
    for j in _where(falling & (found.fit.max_score > 1)):
        yield j, "runs against the rest: if it is worded the other way, reverse its scores"


def _sparse(found: Diagnostics) -> Findings:
    """A score that is never the likeliest, as disordered steps make it, is no fault."""
    fit = found.fit
    for j in _where(fit.estimated & (fit.max_score > 1)):
        counts = enumerate(found.classical.counts[: fit.max_score[j] + 1, j])
        if few := [f"score {score} has {n:.0f}" for score, n in counts if n < LEAST_PER_SCORE]:
            yield j, f"sparse: too few answers to place a step well ({listing(few)})"


def _weak(found: Diagnostics) -> Findings:
    sd, a = found.solution.moments[1], found.fit.parameters.discrimination
    r = found.classical.right.correlation
    flat = found.fit.estimated & (found.slopes * sd < WEAK_SLOPE)
    for j in _where(flat):
        yield j, f"barely tells people apart (a = {a[j]:.2f})"
    # A 3PL fits an item that measures nothing as one too hard for everybody.
    for j in _where((found.steepest * sd < WEAK_SLOPE) & found.fit.usable & ~flat):
        yield j, f"barely tells these people apart (r = {r[j]:.2f})"


def _misfit(found: Diagnostics) -> Findings:
    test = found.item_fit
    for j in _where(_significant(test.p) & (test.size > LEAST_GAP)):
        yield j, f"the answers stray from its curve by about {_amount(found, j, test.size[j])}"


def _amount(found: Diagnostics, item: int, share: float, sign: str = "") -> str:
    """A share of an item's highest score, in its own points."""
    top = found.fit.max_score[item]
    return f"{share * top:{sign}.2f}{' points' if top > 1 else ''}"


def _way(found: Diagnostics, item: int, up: bool) -> str:
    words = ("harder", "easier") if found.fit.max_score[item] == 1 else ("lower", "higher")
    return "scored " * int(found.fit.max_score[item] > 1) + words[int(up)]


def _drift(found: Diagnostics) -> Findings:
    test, gap = found.drift, found.gap
    for j in _where(_significant(test.p) & (test.size > LEAST_GAP)):
        if abs(gap[j]) > test.size[j] / 2:
            size = _amount(found, j, gap[j], "+")
            size += " in proportion right" if found.fit.max_score[j] == 1 else ""
            yield j, f"drift: {_way(found, j, gap[j] > 0)} than the bank says ({size})"
        else:
            apart = _amount(found, j, test.size[j])
            yield j, f"drift: its slope is not the bank's (curves {apart} apart)"


def _dif(found: Diagnostics) -> Findings:
    if (dif := found.dif) is None:
        return
    mh, curves, classes = dif.mh, dif.curves, dif.mh.ets_class
    # Where groups differ in ability, matching on a fallible score makes steep items look biased.
    # The model's test has no such fault, so it must agree.
    uniform = np.isin(classes, ["B", "C"]) & _significant(mh.p) & (curves.level_p < LEVEL)
    for group, j in np.argwhere(uniform).tolist():
        way = _way(found, j, mh.delta[group, j] > 0)
        size = f"MH D-DIF {mh.delta[group, j]:+.2f}, class {classes[group, j]}"
        yield j, f"DIF: {way} for group {dif.focal[group]} than for {dif.reference} ({size})"
    crossing = _significant(curves.slope_p) & (curves.slope_gap > LEAST_GAP)
    for group, j in np.argwhere(crossing).tolist():
        z = curves.slope[group, j]
        way, size = "steeper" if z > 0 else "flatter", z**2
        text = f"{way} in group {dif.focal[group]} than in {dif.reference} (χ² = {size:.1f})"
        yield j, f"non-uniform DIF: {text}"


def _dependence(found: Diagnostics) -> Findings:
    """Each item with its closest partner."""
    pairs, partners = found.pairs, {}
    for k in reversed(dependent_pairs(pairs)):
        first, second = int(pairs.first[k]), int(pairs.second[k])
        partners[first], partners[second] = (second, pairs.q3[k]), (first, pairs.q3[k])
    for j, (partner, q3) in partners.items():
        yield j, f"not independent of {found.fit.responses.items[partner]} (Q3 = {q3:.2f})"
