"""Local dependence: pairs of items whose answers agree more than θ explains."""

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.answer_tables import AnswerTable, answer_tables
from cat_engine.calibration.diagnostics.people import People
from cat_engine.calibration.estimates import Solution
from cat_engine.calibration.sample import effective_mass, even_part, ratio, slices
from cat_engine.calibration.tails import normal_tail
from cat_engine.irt import ItemModel
from cat_engine.threads import side_by_side
from cat_engine.types import Floats, Ints

# Past these, an even part of the people is used: in sparse data, and in dense data.
_MOST_PAIRS_OF_ANSWERS = 2e7
_MOST_ANSWERS, _MOST_CELLS = 1.5e6, 6e6
_LEAST_PEOPLE_PER_PAIR = 50
_BLOCK_PEOPLE = 1000  # in dense data


class Pairs(NamedTuple):
    """Arrays with a value per pair of items that enough people answered."""

    first: Ints
    second: Ints
    q3: Floats
    """The residuals' correlation, less the mean of all pairs."""
    p: Floats


def local_dependence(solution: Solution, people: People) -> Pairs:
    """Yen's (1984) Q3, and a test of the residuals' product.

    Q3 itself is biased where one answer decides who sees the other item. So the test uses the
    posterior mean of the product, whose expectation is zero in any design.
    """
    counts, *others = _sums_over_people(solution, people)
    first, second = _enough(counts)
    if not len(first):
        return Pairs(first, second, np.empty(0), np.empty(0))
    n, both_ways = counts[first, second].astype(float), ((first, second), (second, first))
    means, squares = (np.array([sums[way] / n for way in both_ways]) for sums in others[:2])
    crossed, product, variance = (sums[first, second] for sums in others[2:])
    spread = np.sqrt((squares - means**2).prod(axis=0).clip(0))
    q3 = np.nan_to_num(ratio(crossed / n - means.prod(axis=0), spread))
    z = ratio(product, np.sqrt(variance))
    return Pairs(first, second, q3 - np.average(q3, weights=n), normal_tail(z))


def _sums_over_people(solution: Solution, people: People) -> list[Any]:
    """Tables by pair, (items, items), over the people who answered both: of 1, the first's residual
    and its square, the residuals' product, and the test's statistic and variance."""
    sample, mass = solution.sample, effective_mass(solution.sample.responses)
    if sample.sparse:
        share = _MOST_PAIRS_OF_ANSWERS / (sample.lengths**2.0).sum()
    else:
        share = min(_MOST_ANSWERS / sample.lengths.sum(), _MOST_CELLS / (len(mass) * sample.items))
    chosen = even_part(len(mass), share)
    chosen = chosen[sample.lengths[chosen] > 0]  # Some answered only items that left the fit.

    def sums_of(part: slice) -> list[Any]:
        rows = chosen[part]
        shown, residual, averaged, sd = _residual_tables(
            solution, sample.responses.people(rows), people.theta[rows], people.se[rows]
        )
        weights = mass[rows].astype(sample.precision)

        def summed(left: Any, right: Any) -> Any:
            return (left * weights) @ right.T

        counts = summed(shown, shown)
        if sample.sparse and not len(_enough(counts)[0]):
            return [counts]
        sums = summed(residual, shown), summed(residual**2, shown), summed(residual, residual)
        product = summed(averaged, averaged) + summed(sd, sd)
        return [counts, *sums, product, summed(averaged**2, averaged**2)]

    parts = list(slices(len(chosen), len(chosen) if sample.sparse else _BLOCK_PEOPLE))
    return reduce(lambda sums, more: list(map(add, sums, more)), side_by_side(sums_of, parts))


def _enough(counts: Any) -> tuple[Ints, Ints]:
    """The pairs that enough people answered, in order."""
    first, second = (counts >= _LEAST_PEOPLE_PER_PAIR).nonzero()
    return first[first < second], second[first < second]


def _residual_tables(solution: Solution, responses: Responses, theta: Floats, se: Floats) -> Any:
    """Each of `_residual_terms` as a table, (items, people), sparse if the sample is."""
    sample, shape, parts = solution.sample, responses.answers.shape[::-1], []
    for answers in answer_tables(responses):
        items, own = solution.parameters[answers.item], answers.people
        terms = _residual_terms(answers, items, theta[own], se[own])
        cells = np.broadcast_arrays(answers.item, own)
        parts.append(
            [
                np.array(v, kind).reshape(len(v), -1)
                for v, kind in ((terms, sample.precision), (cells, np.intp))
            ]
        )
    values, (item, person) = map(np.hstack, zip(*parts, strict=True))
    if sample.sparse:
        from scipy.sparse import csr_array

        return [csr_array((row, (item, person)), shape) for row in values]
    tables, places = np.zeros((len(values), *shape), values.dtype), item * len(theta) + person
    for table, row in zip(tables, values, strict=True):
        table.ravel()[places] = row
    return tables


def _residual_terms(
    answers: AnswerTable, items: ItemModel, theta: Floats, se: Floats
) -> list[Floats]:
    """For each answer: 1, its residual at θ, and the residual's mean and SD over the posterior, by
    three-point Gauss-Hermite integration. A reversed item's are turned round, so that a positive
    residual always points to a higher θ."""
    way = np.where((items.discrimination < 0) & (items.max_score > 1), -1.0, 1.0)
    score = answers.score.astype(float)
    low, middle, high = (
        way * (score - items.expected_score(theta + z * np.sqrt(3) * se)) for z in (-1, 0, 1)
    )
    return [np.ones_like(middle), middle, (low + 4 * middle + high) / 6, (low - high) / np.sqrt(12)]
