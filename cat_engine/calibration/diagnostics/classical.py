"""Statistics that need no model: counts, means, correlations, distractors and coefficient alpha."""

from typing import Any, NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.answer_tables import (
    AnswerTable,
    answer_tables,
    each_table,
    rows_by_value,
    sums_at,
)
from cat_engine.calibration.diagnostics.people import People, on_one_form
from cat_engine.calibration.estimates import Fit
from cat_engine.calibration.faults import theta_without
from cat_engine.calibration.sample import effective_mass, head_counts, ratio
from cat_engine.types import Floats, Ints

LEAST_ON_A_FORM = 30  # people, for its alpha, unless it is the only form


class Shares(NamedTuple):
    """Of an item's score over its highest, (items,), or of choosing an option, (items, options)."""

    proportion: Floats
    correlation: Floats
    """With the total of the other items or, where people saw different ones, with θ."""


class Classical(NamedTuple):
    size: Floats
    """(items,): the effective number of answers."""
    counts: Floats
    """(scores, items): how many people got each score, whatever their sampling weights."""
    right: Shares
    options: Shares | None
    key: Ints | None
    """(items,): the place of the option that got full marks, or -1 if nobody chose it."""


def classical_statistics(fit: Fit, people: People) -> Classical:
    responses, highest = fit.responses, fit.max_score
    items, mass = len(responses.items), effective_mass(responses)
    width, scores = 1 + len(responses.options), int(highest.max()) + 1
    rest, heads = _RestScore(fit, people), head_counts(responses)

    def sums_of(answers: AnswerTable) -> Floats:
        rows, item, score = answers
        cell = item * width * scores + score
        if responses.choices is not None:
            choices: Any = responses.choices[rows]
            places = np.broadcast_arrays(np.arange(len(rows)), item)
            chosen = choices[places[0].ravel(), places[1].ravel()].astype(np.intp)
            cell += scores * chosen.reshape(cell.shape)
        weight, ability = mass[rows], rest(answers)
        terms = weight, weight * ability, weight * ability * ability, heads[rows]
        return sums_at(cell, terms, items * width * scores)

    sums = np.asarray(sum(each_table(sums_of, responses)))
    table, counts = np.split(sums.reshape(4, items, width, scores), [3])
    counts = counts[0].sum(axis=1).T
    by_score, credit = table.sum(axis=2), np.arange(scores) / highest[:, None]
    whole, squares = by_score.sum(axis=2), (by_score[0] * credit**2).sum(axis=1)
    right = _shares((by_score * credit).sum(axis=2), squares, whole)
    if responses.choices is None or width == 1:
        return Classical(whole[0], counts, right, None, None)
    keyed, chose = table[0, np.arange(items), 1:, highest], table[:, :, 1:].sum(axis=3)
    key = np.where(keyed.any(axis=1), keyed.argmax(axis=1), -1)
    return Classical(whole[0], counts, right, _shares(chose, chose[0], whole[..., None]), key)


def _shares(part: Floats, squares: Floats, whole: Floats) -> Shares:
    """`whole` sums 1, ability and its square over the answers, and `part` each of those times the
    outcome. `squares` sums the outcome's own square."""
    proportion, mean = ratio(part[0], whole[0]), ratio(whole[1], whole[0])
    variances = (ratio(squares, whole[0]) - proportion**2) * (ratio(whole[2], whole[0]) - mean**2)
    covariance = ratio(part[1], whole[0]) - proportion * mean
    return Shares(proportion, ratio(covariance, np.sqrt(np.where(variances > 1e-12, variances, 0))))


class Alpha(NamedTuple):
    """Coefficient alpha of the total. A form is a set of items that some people all answered."""

    value: float
    """With several forms, their mean, weighted by their people."""
    lowest: float
    highest: float
    forms: int
    share: float
    """Of the people, those who took one of these forms."""


def coefficient_alpha(responses: Responses) -> Alpha | None:
    """Cronbach's (1951) k / (k − 1) × (1 − Σ the items' variances / the total's). For
    right-or-wrong items that is KR-20.

    None unless most people share their items with enough others: in an adaptive test few do.
    """
    # Sums of random numbers tell sets of items apart, and these are small enough to add exactly.
    items, keys = len(responses.items), np.zeros(len(responses), np.intp)
    marks = np.random.default_rng(0).integers(2**62 // items, size=items)
    for answers in answer_tables(responses):
        keys[answers.people] = marks[answers.item].sum(axis=0)
    form = np.unique(keys, return_inverse=True)[1]
    people = np.bincount(form, head_counts(responses))
    taken = people >= min(LEAST_ON_A_FORM, people.sum())
    rows = np.flatnonzero(taken[form])
    alphas = np.array([_alpha(responses.people(rows[own])) for own in rows_by_value(form[rows])])
    sizes, alphas = people[taken][np.isfinite(alphas)], alphas[np.isfinite(alphas)]
    if (share := float(sizes.sum() / people.sum())) <= 0.5:
        return None
    mean = float(np.average(alphas, weights=sizes))
    return Alpha(mean, float(alphas.min()), float(alphas.max()), len(alphas), share)


def _alpha(responses: Responses) -> float:
    """Of people who all answered the same items."""
    shares, length = (
        responses.mass / responses.mass.sum(),
        np.count_nonzero(responses.dense(slice(1))),
    )
    means, squares, total_squares = np.zeros(length), 0.0, 0.0
    for people, _, score in answer_tables(responses):
        values, share = score.astype(float), shares[people]
        means += values @ share
        squares += (values**2 @ share).sum()
        total_squares += values.sum(axis=0) ** 2 @ share
    of_items, of_total = squares - means @ means, total_squares - means.sum() ** 2
    return float(ratio(length, length - 1) * (1 - ratio(of_items, of_total)))


class _RestScore:
    """For each answer, the person's score on their other items: their total on one form, or θ."""

    def __init__(self, fit: Fit, people: People) -> None:
        self.people, self.one_form = people, on_one_form(fit.responses)
        self.max_score = fit.max_score
        assert fit.solution is not None
        self.items, self.place = fit.solution.parameters, np.full(len(fit.answers), -1)
        self.place[fit.solution.columns] = np.arange(len(self.items))

    def __call__(self, answers: AnswerTable) -> Floats:
        if self.one_form:
            # As a share of the points on offer, so that a blank does not count as a low score.
            points = answers.score, self.max_score[answers.item]
            score, most = (own.sum(axis=0) - own for own in points)
            return np.asarray((score + 0.5 * (most == 0)) / np.maximum(most, 1.0))
        theta, se = self.people.theta[answers.people], self.people.se[answers.people]
        place = self.place[answers.item]
        return np.where(place >= 0, theta_without(answers, self.items[place], theta, se), theta)
