"""Scoring many people's answers to one form, by their pattern (EAP) or by their total.

The total is the summed score: the number right, or the points on partial credit items and ratings.
By it, θ is the posterior mean given the total alone (Thissen and Orlando, 2001). The percentile is
the total's own rank in the population, so a cut on it passes the intended share.
Where percentiles are of some other group than the prior's, as with norms, it is that of the θ.
"""

from collections.abc import Sequence
from functools import cached_property
from math import comb
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cat_engine.bank import Bank
from cat_engine.errors import InputError
from cat_engine.forms.form import Form
from cat_engine.forms.standards import form_scale
from cat_engine.irt import Estimate, Prior, Scorer
from cat_engine.irt.estimators import as_answers
from cat_engine.irt.scale_error import ScaleError
from cat_engine.irt.summed import summed_scores
from cat_engine.scoring.batch import SectionsScorer, counts
from cat_engine.scoring.composite import COMPOSITE, Composite, Joint, Moments
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.scores import Scores
from cat_engine.types import Answers, Bools, Floats, Ints

MAX_ITEMS, MAX_POINTS = 1000, 2000


class Conversion(NamedTuple):
    """Each array has a value for every total, from 0."""

    share: Floats
    """Of the population, who get this total."""
    posterior: Moments

    @classmethod
    def of(cls, sums: Floats, error: ScaleError) -> "Conversion":
        """From the integrals of 1, θ, θ² and θ³ over those with each total, (4, scores)."""
        m1, m2, m3 = sums[1:] / sums[0]
        variance = m2 - m1 * m1
        skew = (m3 - m1 * (3 * variance + m1 * m1)) / variance**1.5
        return cls(sums[0] / sums[0].sum(), Moments(m1, np.sqrt(variance), skew).widened(error))

    @property
    def percentile(self) -> Floats:
        """The percent who get a lower total, and half of those who get the same."""
        return np.asarray(100 * (self.share.cumsum() - self.share / 2))

    @property
    def reliability(self) -> float:
        """The squared correlation of the table's θ with the true θ."""
        theta, se, _ = self.posterior
        explained = np.nansum(self.share * (theta - np.nansum(self.share * theta)) ** 2)
        return float(explained / (explained + np.nansum(self.share * se**2)))

    def cut_scores(self, cuts: Sequence[float]) -> Ints:
        """The least total that reaches each percentile; past the last, if none does."""
        return np.searchsorted(self.percentile, cuts)


def conversions(scorers: Sequence[Scorer], joint: Joint) -> list[Conversion]:
    """A table for each section, and last one from the whole total to the composite."""
    if (length := sum(len(scorer.items) for scorer in scorers)) > MAX_ITEMS:
        raise InputError(f"scoring tables are for up to {MAX_ITEMS:,} items, not {length:,}")
    if (points := sum(scorer.items.max_score.sum() for scorer in scorers)) > MAX_POINTS:
        raise InputError(f"scoring tables are for up to {MAX_POINTS:,} points, not {points:,}")
    tables = []
    whole = np.zeros((4, len(joint.prior), 1))
    whole[0] = joint.prior
    for scorer, kernel in zip(scorers, joint.kernels, strict=True):
        nodes = scorer.grid.nodes
        weights = summed_scores(scorer.items[:, None].probabilities(nodes))
        weights *= np.exp(scorer.prior.log_density(nodes))
        sums = np.vander(nodes, 4, increasing=True).T @ weights.T
        tables.append(Conversion.of(sums, scorer.grid.scale_error))
        whole = _added(whole, (kernel @ weights.T).reshape(4, len(joint.prior), -1))
    return [*tables, Conversion.of(whole.sum(axis=1), joint.scale_error)]


def _added(first: Floats, second: Floats) -> Floats:
    """Join two parts of a form. Each array is (powers 0 to 3, general factor, total).

    Given the general factor the parts are independent, so their totals convolve, and the
    powers of the sum of their shares of the composite follow from the binomial theorem.
    """
    total = np.zeros((*first.shape[:2], first.shape[2] + second.shape[2] - 1))
    for power in range(4):
        for k in range(power + 1):
            for right, column in enumerate(comb(power, k) * second[k].T):
                total[power, :, right : right + first.shape[2]] += (
                    first[power - k] * column[:, None]
                )
    return np.asarray(total / total[0].max())


class FormScorer:
    """Builds its tables once, and then scores any number of blocks of answers.

    Args:
        bank: The bank that holds the form's items.
        form: The form.
        composite: The sections' weights, their correlation and the cuts.
        prior_mean: The mean of the normal prior of each section's θ.
        prior_sd: Its standard deviation.
        scale: In place of the last three, an assembly's or a design's: it also gives scaled
            scores, levels and norms.

    Raises:
        InputError: The bank lacks an item of the form, or holds it as a tryout item.
    """

    def __init__(
        self,
        bank: Bank,
        form: Form,
        composite: Composite | None = None,
        prior_mean: float = 0.0,
        prior_sd: float = 1.0,
        *,
        scale: Scale | None = None,
    ) -> None:
        self.form, self.positions = form, form.positions(bank)
        of_item = np.array([bank.items[position].section for position in self.positions])
        self.sections = tuple(sorted(set(of_item.tolist()), key=bank.sections.index))
        """Those on the form, in the bank's order."""
        if scale is None:
            prior = Prior(prior_mean, prior_sd)
            scale = Scale(bank, self.sections, composite or Composite(), prior=prior)
        self.scale = form_scale(scale, form)
        self._max_score = bank.parameters.max_score[self.positions]
        self._columns = [np.flatnonzero(of_item == section) for section in self.sections]
        positions = [self.positions[columns] for columns in self._columns]
        self._scorer = SectionsScorer(self.scale, positions, scale.prior)

    @cached_property
    def conversions(self) -> list[Conversion]:
        """A table of totals for each section, and last the whole form's."""
        return conversions(self._scorer.scorers, self._scorer.joint)

    @cached_property
    def by_total(self) -> Scores:
        """The composite's scores and decisions for each total, from 0."""
        whole, scale = self.conversions[-1], self.scale
        right = np.arange(len(whole.share))[:, None]
        unknown = np.full(right.shape, np.nan)
        above = whole.posterior.probability_above(scale.cut_scores)
        sections = Estimate(unknown, unknown, np.zeros(right.shape, bool))
        items = np.full(right.shape, len(self.form))
        out_of = np.full(right.shape, self._max_score.sum())
        scores = scale.scores(sections, whole.posterior, above, items, right, out_of=out_of)
        scores.percentile[:] = self.percentiles(COMPOSITE)
        for k, cut in enumerate(scale.cuts):
            if cut.unit == "percentile" and self._is_prior(COMPOSITE):
                scores.passed[:, k] = whole.percentile >= cut.value
        return scores

    def percentiles(self, name: str) -> Floats:
        """Look up the percentile of each total.

        Args:
            name: A section, or `composite`.

        Returns:
            A percentile for each total from 0, or NaNs if the score has no reference group.
        """
        table = self.conversions[[*self.sections, COMPOSITE].index(name)]
        if self.scale.reference_group(name) is not None and self._is_prior(name):
            return table.percentile
        return self.scale.percentile(name, table.posterior.mean)

    def eap(self, answers: "Answers | Bools") -> Scores:
        """As a session that gave these items scores them. Items not presented are left out.

        Args:
            answers: (people, the form's items): true for right, or coded as in `Responses`.

        Returns:
            Each person's scores.

        Raises:
            InputError: The answers have another shape, or a score that its item lacks.
        """
        return self._scorer.scores(self._by_section(answers))

    def number_right(self, answers: "Answers | Bools") -> Scores:
        """By the tables of totals, which hold only for someone who was given every item.

        Args:
            answers: (people, the form's items): true for right, or coded as in `Responses`.

        Returns:
            Each person's scores.

        Raises:
            InputError: The answers have another shape, or a score that its item lacks.
        """
        parts = self._by_section(answers)
        items, right = counts(parts)
        tables = self.conversions[:-1]
        theta, se, _ = np.stack(
            [np.array(table.posterior)[:, right[:, k]] for k, table in enumerate(tables)], axis=2
        )
        total, subscores = right.sum(axis=1), self._scorer.subscores(parts, theta)
        scores = Scores._make(column[total] for column in self.by_total)._replace(
            theta=theta,
            se=se,
            at_bound=np.zeros(theta.shape, bool),
            items=items,
            right=right,
            out_of=self._scorer.out_of(parts),
        )
        if subscores:
            scores = scores._replace(subscores=np.hstack(subscores))
        return scores.without(items < [part.shape[1] for part in parts])

    def _is_prior(self, name: str) -> bool:
        """Whether a score's percentiles are of the population for which the tables were made."""
        scale = self.scale
        mean, sd = (values.item() for values in scale.prior.arrays())
        spread = scale.composite.population_sd(self.sections) if name == COMPOSITE else 1.0
        return not scale.norms and scale.population(name) == NormalDist(mean, sd * spread)

    def _by_section(self, answers: "Answers | Bools") -> list[Answers]:
        if answers.ndim != 2 or answers.shape[1] != len(self.form):
            raise InputError(
                f"the form {self.form.name!r} needs answers of shape (people, {len(self.form)}), "
                f"not {answers.shape}"
            )
        dense = answers if isinstance(answers, np.ndarray) else answers.toarray()
        if dense.dtype == bool and self._max_score.max() > 1:
            raise InputError(f"the form {self.form.name!r} needs scores, not true or false")
        if (over := dense.max(axis=0, initial=0) > self._max_score).any():
            item = over.argmax()
            raise InputError(
                f"{self.form.items[item]} is scored 0 to {self._max_score[item]}, "
                f"but someone has {dense[:, item].max()}"
            )
        coded = (
            as_answers(dense.view(np.int8))
            if dense.dtype == bool
            else dense.astype(np.int8, copy=False)
        )
        return [coded.take(columns, axis=1) for columns in self._columns]
