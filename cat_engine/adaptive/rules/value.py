"""Selection by the value of an answer: what it is worth to the things that the test will report.

Let g be a reported quantity: the composite, a section's θ, or the indicator that a cut is reached.
An answer to an item with category curves Pₖ lowers g's expected posterior variance by
Σₖ Cov(g, Pₖ)² / P̄ₖ, under the joint posterior of all the sections. An item's value is a weighted
sum of that over the g, divided by its cost.

An item depends only on its own section's θ, so Cov(g, Pₖ) = Cov(E[g | θ], Pₖ), which is one product
with a table of the curves. To find E[g | θ] for a cut, the other sections' part of the composite is
taken as normal given θ. That is an approximation, but no reported score rests on it.
"""

import math
from collections.abc import Container, Iterator
from functools import partial, reduce
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from cat_engine.adaptive.rules.base import Exposure, Selector, StopRule, register
from cat_engine.adaptive.rules.conditioning import Given, Singles, given_theta
from cat_engine.adaptive.rules.exposure import Prices
from cat_engine.adaptive.state import BARRED, OPEN, CohortState, SectionState
from cat_engine.adaptive.step import Step
from cat_engine.errors import InputError, listing
from cat_engine.scoring.scale import Scale
from cat_engine.types import Bools, Floats, Ints

_CHUNK_CELLS = 240_000  # examinees × items: enough to hide Python, few enough to stay in cache
_SPACING, _LONGEST_STRIDE = 1.5, 4  # Nodes are at most this many posterior SDs, and nodes, apart.
# The product with the curves is in single precision, for speed. Both factors are rounded to whole
# numbers so small that every sum is exact, and so the same in any block. That errs by about 0.1%.
_CURVE_UNITS, _ROW_UNITS = 2.0**11, 2.0**13
_SCORE_UNITS = 2000.0  # A little fewer, as a rounded posterior can sum to over 1.
_ONE = _CURVE_UNITS * _ROW_UNITS  # A probability of 1, in the product.
_LEAST = 3e-4  # Added to a probability, so that its rounding error cannot bring it to 0.


class _Section(NamedTuple):
    """A section's tables, on as few of its grid's nodes as will serve to rank items."""

    nodes: slice
    part: Floats
    """Its share of the composite at each node."""
    kernel: Floats
    """(powers 0 to 2, nodes, general factor): see `Joint.kernels`."""
    curves: Singles
    """(scores, nodes, items): each probability, in `_SCORE_UNITS`. If every item is right or wrong,
    only that of a right answer, less ½ and in `_CURVE_UNITS`."""


@register("answer_value")
class AnswerValue(Selector):
    """The answer that is worth most. In an interleaved test it chooses the section too."""

    spreads: ClassVar[bool] = True
    chooses_section: ClassVar[bool] = True

    composite: float = Field(default=1.0, ge=0)
    """The weight of the composite's variance."""
    sections: float = Field(default=0.0, ge=0)
    """The weight of each section's."""
    cuts: float = Field(default=0.2, ge=0)
    """The weight of p (1 - p) at each cut, where p is the probability of reaching it."""
    per: Literal["item", "minute"] = "item"
    """The cost of an item: 1, or its expected minutes."""

    @model_validator(mode="after")
    def _values_something(self) -> Self:
        if not (self.composite or self.sections or self.cuts):
            raise ValueError("one of composite, sections and cuts must be above 0")
        return self

    @property
    def decides(self) -> bool:
        return not (self.composite or self.sections)

    def check(self, scale: Scale) -> None:
        if self.decides and not scale.cuts:
            raise InputError("selection by cuts alone needs scale.levels or composite.cuts")
        positions = np.concatenate([*map(scale.positions, scale.sections), []]).astype(np.intp)
        if self.per == "minute" and len(
            untimed := positions[np.isnan(scale.bank.seconds[positions])]
        ):
            ids = listing(scale.bank.ids[position] for position in untimed)
            raise InputError(f'selection.per = "minute" needs the bank\'s seconds for {ids}')

    def merit(self, step: Step) -> Floats:
        self.work_ahead(step)
        return np.asarray(self._kept(step.cohort, step.state)[0][step.view])

    def work_ahead(self, step: Step, everywhere: bool = False) -> None:
        # Stopping, the choice of a section and that of an item all ask, so values are kept until
        # the next answer.
        cohort, view = step.cohort, step.view
        kept = {
            own: self._kept(cohort, state)
            for own, state in enumerate(cohort.scored)
            if (OPEN in state.reason[view] if everywhere else state is step.state)
        }
        answered, stale = reduce(np.add, (state.count[view] for state in cohort.scored)), False
        for _, after in kept.values():
            stale, after[view] = stale | (after[view] != answered), answered
        if not np.count_nonzero(stale):
            return
        strides = _strides(step, due := step.rows[stale])
        size, first = max(16, _CHUNK_CELLS // len(step.items)), cohort.scored[0].pool
        for stride in set(strides.tolist()):
            tables = first.table(self, f"stride {stride}", partial(_tables, cohort, stride))
            alike = due[strides == stride]
            if len(alike) > 1:  # Neighbours' posteriors are 0 at the same nodes.
                alike = alike[step.state.theta[alike].argsort()]
            for start in range(0, len(alike), size):
                rows = alike[start : start + size]
                for own, given in self._given(cohort, tables, rows, kept):
                    moments = self._moments(cohort, tables[own], own, given)
                    kept[own][0][rows] = self._values(cohort, tables[own], own, rows, moments)

    def best(self, step: Step, count: int = 1) -> Ints:
        if len(step) == 1:  # A live step would only be slowed.
            return super().best(step, count)
        distinct, like = step.distinct()
        self.work_ahead(distinct)
        return super().best(distinct, count)[like]

    def _kept(self, cohort: CohortState, state: SectionState) -> tuple[Singles, Ints]:
        """A section's values for the whole cohort, and after how many answers each row holds."""
        memory = state.memory
        if (name := f"value {id(self)}") not in memory:
            memory[name] = np.empty((cohort.size, len(state.pool.ids)), np.float32)
            memory[f"{name} after"] = np.full(cohort.size, -1)
        return memory[name], memory[f"{name} after"]

    def _given(
        self, cohort: CohortState, tables: list[_Section], rows: Ints, wanted: Container[int]
    ) -> Iterator[tuple[int, Given]]:
        each = zip(cohort.scored, tables, strict=True)
        weights = [cohort.selection_weights(state, rows, own.nodes) for state, own in each]
        kernels = [own.kernel for own in tables]
        return given_theta(weights, kernels, cohort.joint.prior, wanted, bool(self.sections))

    def _values(
        self, cohort: CohortState, section: _Section, own: int, rows: Ints, moments: Singles
    ) -> Singles:
        """(rows, items), with 0 for an item that can no longer be given."""
        pool = cohort.scored[own].pool
        unit = abs(moments[1:]).sum(axis=2, keepdims=True).max(axis=0) / _ROW_UNITS + 1e-12
        moments[0] *= _ROW_UNITS
        moments[1:] /= unit
        whole = np.rint(moments, out=moments).reshape(-1, moments.shape[2])
        used = slice(None)
        if len(rows) > 1:
            places = np.flatnonzero(np.einsum("rn,rn->n", whole, whole))
            used = slice(places[0], places[-1] + 1)
        terms = whole[:, used] @ section.curves[:, used]
        terms = terms.reshape(-1, *moments.shape[:2], len(pool.ids))
        mean, covariance = terms[:, 0], terms[:, 1:]
        if len(terms) == 1:  # Right or wrong: the two scores' covariances differ only in sign.
            terms *= terms
            value = covariance[0, 0]
            for square in covariance[0, 1:]:
                value += square
            value /= np.subtract((1 / 4 + _LEAST) * _ONE**2, mean[0], out=mean[0])  # P̄ (1 - P̄)
        else:
            covariance *= covariance
            mean += _LEAST * _ONE
            value = (covariance.sum(axis=1) / mean).sum(axis=0) / (_SCORE_UNITS * _ROW_UNITS)
        value *= (unit * _ROW_UNITS) ** 2
        if self.per == "minute":
            value *= (60 / pool.seconds).astype(np.float32)
        value *= (cohort.barred[rows, pool.columns] != BARRED).astype(np.float32)
        return np.asarray(value)

    def _moments(self, cohort: CohortState, section: _Section, own: int, given: Given) -> Singles:
        """(1 + quantities, rows, nodes): the section's marginal posterior, and then that times
        √weight × (E[g | θ] - E[g]) for each quantity g."""
        part, (posterior, rest, variance, means) = section.part.astype(np.float32), given
        composite = part + rest
        quantities = [(self.composite, composite)] if self.composite else []
        if self.sections:
            weights = (self.sections / cohort.scale.shares**2).tolist()
            quantities += zip(weights, [*means[:own], part, *means[own:]], strict=True)
        if self.cuts:
            # A node stands for the cell around it, which adds a variance of its own.
            spread = np.sqrt(variance + (part[1] - part[0]) ** 2 / 12)
            cuts = [cut for cut in cohort.scale.cut_scores.tolist() if not math.isnan(cut)]
            quantities += [
                (self.cuts, _nearly_normal_cdf((composite - cut) / spread)) for cut in cuts
            ]
        moments = np.empty((1 + len(quantities), *posterior.shape), np.float32)
        moments[0] = posterior
        for row, (weight, quantity) in zip(moments[1:], quantities, strict=True):
            np.multiply(posterior, quantity, out=row)
            row -= posterior * row.sum(axis=1, keepdims=True)
            row *= math.sqrt(weight)
        return moments


def _nearly_normal_cdf(z: Singles) -> Singles:
    """Φ(z) - ½ to within 0.02, by a polynomial: the biweight distribution of variance 1."""
    t = np.clip(z / math.sqrt(7), -1, 1)
    square = t * t
    return np.asarray(t * (15 / 16 + square * (3 / 16 * square - 10 / 16)))


def _strides(step: Step, rows: Ints) -> Ints:
    """For each row, take one node in so many: enough for its narrowest posterior, for the steepest
    curve and for the correlation. The grid itself is for the narrowest that there could be."""
    cohort = step.cohort

    def limits() -> tuple[list[float], float]:
        finest = cohort.scale.composite.finest(cohort.scale.prior.arrays()[1].item())
        spacings = [float(np.diff(state.pool.grid.nodes[:2])[0]) for state in cohort.scored]
        slopes = [state.pool.items.steepness.max() for state in cohort.scored]
        widest = [min(2.5 / slope, _SPACING * finest if len(slopes) > 1 else 1) for slope in slopes]
        return spacings, min(_LONGEST_STRIDE, *np.divide(widest, spacings))

    spacings, longest = step.table("strides", limits)
    each = (_SPACING / h * state.se[rows] for state, h in zip(cohort.scored, spacings, strict=True))
    return np.asarray(np.maximum(reduce(np.minimum, each, longest), 1), np.intp)


def _tables(cohort: CohortState, stride: int) -> list[_Section]:
    tables, joint = [], cohort.joint
    for state, part, kernel in zip(cohort.scored, joint.parts, joint.kernels, strict=True):
        nodes = slice(None, None, stride)
        powers = kernel.reshape(4, len(joint.prior), -1)[:3, :, nodes].swapaxes(1, 2).copy()
        curves = state.pool.items.probabilities(state.pool.grid.nodes[nodes, None])
        curves = (curves[1:] - 0.5) * _CURVE_UNITS if len(curves) == 2 else curves * _SCORE_UNITS
        whole = np.rint(curves).astype(np.float32)
        tables.append(_Section(nodes, part[nodes], powers, whole))
    return tables


class MinValue(StopRule):
    """No answer in the section is worth `limit`. It is a design's `stopping.min_value`."""

    selector: AnswerValue
    exposure: Exposure
    limit: PositiveFloat

    @property
    def name(self) -> str:
        return "min_value"

    def stop(self, step: Step) -> Bools:
        return self._nothing_worth_it(step)

    def _nothing_worth_it(self, step: Step) -> Bools:
        values = self.selector.merit(step)
        if isinstance(self.exposure, Prices):  # An item that is priced out keeps no test going.
            values = values * self.exposure.factors(step)
        return np.asarray(values.max(axis=1) < self.limit)


class MinValueInTest(MinValue):
    """No answer in any open section is. Until then none closes, as its values can rise again."""

    ends_test: ClassVar[bool] = True

    def stop(self, step: Step) -> Bools:
        stop = np.ones(len(step), bool)
        for section, state in enumerate(step.cohort.states):
            if len(asked := np.flatnonzero(stop & (state.reason[step.view] == OPEN))):
                there = Step(step.cohort, section, step.rows[asked])
                stop[asked] = self._nothing_worth_it(there)
        return stop
