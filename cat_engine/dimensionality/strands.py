"""Which strands can be pooled, and which items do not belong to their strand.

Guessing lowers the correlations of hard items in every strand, so factors of the correlations
follow difficulty as much as content. Pooling is decided under an item response model instead.
Each strand is calibrated alone, and two strands' latent correlation is the one under which a
bivariate normal ability makes both sets of answers most likely.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import ndtri

from cat_engine import calibration
from cat_engine.bank import Responses
from cat_engine.calibration.sample import head_counts, slices
from cat_engine.dimensionality.exploratory import solution
from cat_engine.dimensionality.polychoric import Polychorics
from cat_engine.irt.estimators import answered, as_answers
from cat_engine.irt.grid import weights_from_logs
from cat_engine.irt.models.base import ItemModel
from cat_engine.types import Bools, Floats, Ints

POOL_AT = 0.85
REVERSED = "runs against the rest of its strand"
FEWEST_ITEMS, FEWEST_PEOPLE = 4, 50
_NODES = np.linspace(-4.5, 4.5, 61)
_HIGHEST = 0.995  # Beyond it the bivariate normal is narrower than the nodes can follow.
_FLOOR = 1e-11  # Keeps products of three float32s out of the subnormal range, which is slow.
_MARGIN = 0.1  # How much more an item must load on another strand to belong there.

Verdict = Literal["pool", "keep apart", "undecided"]


@dataclass(frozen=True)
class StrandPair:
    """The latent correlation of two strands."""

    first: str
    second: str
    people: float
    """How many answered items of both."""
    correlation: float
    """NaN, as are `se` and `interval`, if too few did."""
    se: float
    interval: tuple[float, float]
    """95%."""
    verdict: Verdict


@dataclass(frozen=True)
class Misfit:
    """An item that does not belong to its strand."""

    item: str
    strand: str
    loading: float
    """On its own strand, in the whole sample."""
    reason: str


@dataclass(frozen=True, eq=False)
class PooledParameters:
    """One strand's parameters, calibrated alone and together with the rest of its pool.

    Both calibrations are of the same people, so they are on nearly the same scale.
    """

    pool: str
    strand: str
    items: tuple[str, ...]
    """Those that have parameters both ways."""
    separate: dict[str, Floats]
    """`a`, `b` and, if any item is right or wrong, `c`, each (items,). An item with several steps
    has their mean as its `b`."""
    pooled: dict[str, Floats]
    gaps: Floats
    """(items,): the root mean square difference between the two curves, as a share of the
    highest score."""

    def correlation(self, name: str) -> float:
        return float(np.corrcoef(self.separate[name], self.pooled[name])[0, 1])

    def difference(self, name: str) -> float:
        """The root mean square of pooled less separate."""
        return float(np.sqrt(np.mean((self.pooled[name] - self.separate[name]) ** 2)))


@dataclass(frozen=True, eq=False)
class Calibrated:
    """One strand under the 3PL with partial credit, or as ratings under the graded model."""

    name: str
    items: tuple[str, ...]
    parameters: ItemModel
    """Of the strand's items: NaN for one that the model cannot describe."""
    converged: bool
    likelihoods: NDArray[np.float32]
    """(people, nodes), each row up to a factor."""
    answered: Bools
    """(people,): who answered any of the items."""


def from_prefixes(items: Sequence[str]) -> list[str]:
    """`WK-07` and `wk7` are in the strand WK. Ids without a shared prefix are in none."""
    prefixes = [re.split(r"[\W\d_]", item, maxsplit=1)[0].upper() for item in items]
    counts = Counter(prefixes)
    return [prefix if counts[prefix] > 1 else "" for prefix in prefixes]


def aligned(responses: Responses, loadings: Floats, max_score: Ints) -> Responses:
    """With the scores turned round on each rating that loads negatively, as a reversed item does.

    A right-or-wrong item stays as it is, since a wrong key cannot be mended so.
    """
    if not (turned := (loadings < 0) & (max_score > 1)).any():
        return responses
    answers = responses.dense().copy()
    own = answers[:, turned]
    answers[:, turned] = as_answers(max_score[turned] - own.clip(0), own != 0)
    return replace(responses, answers=answers)


def calibrate(name: str, responses: Responses) -> Calibrated:
    fit = _fit(responses)
    used = np.flatnonzero(fit.parameters.has_parameters)
    answers: Any = responses.answers[:, used]
    by_score = np.nan_to_num(fit.parameters[used, None].log_likelihoods(_NODES), neginf=-1e3)
    likelihoods = np.empty((len(responses), len(_NODES)), np.float32)
    for rows in slices(len(responses), 2048):
        logs = sum((answers[rows] == (k or -1)) @ table for k, table in enumerate(by_score))
        likelihoods[rows] = np.maximum(weights_from_logs(np.asarray(logs)), _FLOOR)
    took = answered(answers) > 0
    return Calibrated(name, responses.items, fit.parameters, fit.converged, likelihoods, took)


def _fit(responses: Responses) -> calibration.Fit:
    answers: Any = responses.answers
    model: Any = "grm" if ((answers > 1).sum(axis=0) > 0).all() else "3pl"
    return calibration.fit(replace(responses, groups=None), model, min_answers=FEWEST_PEOPLE)


def correlate(one: Calibrated, other: Calibrated, people: Responses, pool_at: float) -> StrandPair:
    """The ρ that maximises Σ w log ∬ L₁(θ₁) L₂(θ₂) φ(θ₁, θ₂; ρ), from -.995 to .995.

    Its standard error is a sandwich estimate, which takes the item parameters as known.
    """
    rows = np.flatnonzero(one.answered * other.answered * people.mass)
    counts = head_counts(people)[rows]
    names = one.name, other.name, float(counts.sum())
    if counts.sum() < FEWEST_PEOPLE:
        return StrandPair(*names, np.nan, np.nan, (np.nan, np.nan), "undecided")
    first, second, mass = one.likelihoods[rows], other.likelihoods[rows], people.mass[rows]

    def logs(correlation: float) -> Floats:
        return np.asarray(np.log(np.vecdot(first @ _bivariate(correlation), second), dtype=float))

    limit = float(np.arctanh(_HIGHEST))
    found = minimize_scalar(
        lambda z: -float(mass @ logs(np.tanh(z))), bounds=(-limit, limit), options={"xatol": 2e-3}
    )
    correlation, step = float(np.tanh(found.x)), 1e-3
    slopes = (logs(correlation + step) - logs(correlation - step)) / (2 * step)
    se = float(np.sqrt(mass**2 / counts @ slopes**2) / (mass @ slopes**2))
    low, high = max(correlation - 1.96 * se, -1), min(correlation + 1.96 * se, 1)
    verdict: Verdict = "pool" if low >= pool_at else "keep apart" if high < pool_at else "undecided"
    return StrandPair(*names, correlation, se, (low, high), verdict)


def pools(strands: Iterable[str], pairs: Iterable[StrandPair]) -> list[tuple[str, ...]]:
    """Groups in which every two strands can be pooled, joining the closest first."""
    pool_of: dict[str, tuple[str, ...]] = {name: (name,) for name in strands}
    close = sorted((p for p in pairs if p.verdict == "pool"), key=lambda p: -p.correlation)
    allowed = {frozenset((pair.first, pair.second)) for pair in close}
    for pair in close:
        one, other = pool_of[pair.first], pool_of[pair.second]
        if all(frozenset((a, b)) in allowed for a in one for b in other):
            joined = tuple(name for name in pool_of if name in one + other)
            pool_of |= dict.fromkeys(joined, joined)
    return list(dict.fromkeys(pool_of.values()))


def compare_pooled(pool: Sequence[Calibrated], people: Responses) -> Iterator[PooledParameters]:
    """Calibrate a pool's strands as one, to see how far that moves each strand's parameters."""
    items = [item for strand in pool for item in strand.items]
    name, together = " + ".join(strand.name for strand in pool), _fit(people.columns(items))
    weights = np.exp(-(_NODES**2) / 2)
    for strand in pool:
        pooled = together.parameters[np.isin(items, strand.items)]
        known = strand.parameters.has_parameters & pooled.has_parameters
        if known.sum() < FEWEST_ITEMS:
            continue
        both = strand.parameters[known], pooled[known]
        alone, joined = (own.expected_score(_NODES[:, None]) / own.max_score for own in both)
        gaps = np.sqrt(np.average((joined - alone) ** 2, axis=0, weights=weights))
        first, second = map(_compared, both)
        names = tuple(compress(strand.items, known))
        yield PooledParameters(name, strand.name, names, first, second, gaps)


def _compared(items: ItemModel) -> dict[str, Floats]:
    found = {"a": items.discrimination, "b": items.difficulty}
    if (items.max_score == 1).any():
        found["c"] = items.expected_score(-1e3) / items.max_score
    return found


def own_loadings(table: Polychorics, strands: Mapping[str, Ints]) -> Floats:
    """Each item's loading on one factor for its own strand, and 0 elsewhere, (items, strands)."""
    pattern = np.zeros((len(table.mass), len(strands)))
    for place, columns in enumerate(strands.values()):
        pattern[columns, place] = solution(table.among(columns), 1).loadings[:, 0]
    return pattern


def misfits(
    items: tuple[str, ...],
    table: Polychorics,
    strands: Mapping[str, Ints],
    pattern: Floats,
    calibrated: Mapping[str, ItemModel],
) -> Iterator[Misfit]:
    """The items that load more on another strand, load negatively, or are weak.

    An item is weak if its loading and its slope are both under half of its strand's medians. A
    rating may be worded either way, so only the size of its loadings counts in that.
    """
    loadings, errors = _loadings(table, strands, pattern)
    ratings = table.max_score > 1
    sizes = np.where(ratings[:, None], abs(loadings), loadings)
    for place, (name, columns) in enumerate(strands.items()):
        typical = float(np.nanmedian(sizes[columns, place]))
        for column, sound in zip(columns, _sound(calibrated[name]), strict=True):
            loading, size = float(loadings[column, place]), sizes[column, place]
            error, best = errors[column, place], int(np.nan_to_num(sizes[column]).argmax())
            gain = max(_MARGIN, 3 * np.hypot(error, errors[column, best]))
            if sizes[column, best] > max(size + gain, typical / 2):
                reason = f"loads more on {list(strands)[best]} ({loadings[column, best]:.2f})"
            elif size < -2 * error:
                reason = "loads negatively; check its key"
            elif size + error < typical / 2 and not (sound and size > error):
                reason = f"loads weakly, {loading:.2f} against a median of {typical:.2f}"
            elif loading < -2 * error:
                reason = REVERSED
            else:
                continue
            yield Misfit(items[column], name, loading, reason)


def _bivariate(correlation: float) -> NDArray[np.float32]:
    x, y = _NODES[:, None], _NODES
    exponent = (x * x - 2 * correlation * x * y + y * y) / (2 * (1 - correlation**2))
    density = np.exp(-exponent)
    return np.asarray(np.maximum(density / density.sum(), _FLOOR), np.float32)


def _loadings(
    table: Polychorics, strands: Mapping[str, Ints], pattern: Floats
) -> tuple[Floats, Floats]:
    """Every item's loading on every strand's factor, and its rough error, (items, strands)."""
    weights = table.people * table.known
    with np.errstate(invalid="ignore", divide="ignore"):
        loadings = (np.nan_to_num(table.correlations) * weights) @ pattern / (weights @ pattern**2)
        people = np.column_stack([weights[:, columns].max(axis=1) for columns in strands.values()])
        # The standard error of a polyserial correlation near 0, with a score of reliability .8.
        density = np.exp(-(ndtri(table.margins.clip(0, 1)) ** 2) / 2).sum(axis=0)
        errors = (np.sqrt(2 * np.pi * table.variances) / density)[:, None] / np.sqrt(0.8 * people)
    return loadings, errors


def _sound(items: ItemModel) -> Bools:
    """The items whose slope is good, even if guessing has lowered their loading.

    The slope of an item more than three SDs from the mean is mostly its prior, so does not count.
    """
    slopes = np.nan_to_num(items.discrimination)
    return np.asarray((slopes > np.median(slopes) / 2) & (abs(items.difficulty) < 3))
