"""Statistics that need no model: counts, means, correlations, distractors and coefficient alpha."""

from typing import Any, NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.diagnostics.people import People, on_one_form
from cat_engine.calibration.estimates import Fit
from cat_engine.calibration.sample import (
    AnswerList,
    answer_blocks,
    effective_mass,
    head_counts,
    ratio,
)
from cat_engine.irt.estimators import total_score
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
    rest = _RestScore(fit, people)
    heads, sums = head_counts(responses), np.zeros((4, items * width * scores))
    for answers in answer_blocks(responses):
        cell = answers.item.astype(np.intp) * width
        if responses.choices is not None:
            choices: Any = responses.choices[answers.rows]
            cell += choices[answers.person, answers.item] if len(cell) else 0
        cell = cell * scores + answers.score
        weight, ability = answers.of(mass), rest(answers)
        terms = weight, weight * ability, weight * ability * ability, answers.of(heads)
        for place, values in enumerate(terms):
            sums[place] += np.bincount(cell, values, sums.shape[1])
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
    marks = np.random.default_rng(0).integers(
        2**52 // len(responses.items), size=len(responses.items)
    )
    keys = np.concatenate([a.by_person(marks[a.item]) for a in answer_blocks(responses)])
    form = np.unique(keys, return_inverse=True)[1]
    people = np.bincount(form, head_counts(responses))
    taken = np.flatnonzero(people >= min(LEAST_ON_A_FORM, people.sum()))
    alphas = np.array([_alpha(responses.people(form == own)) for own in taken])
    sizes, alphas = people[taken][np.isfinite(alphas)], alphas[np.isfinite(alphas)]
    if (share := float(sizes.sum() / people.sum())) <= 0.5:
        return None
    mean = float(np.average(alphas, weights=sizes))
    return Alpha(mean, float(alphas.min()), float(alphas.max()), len(alphas), share)


def _alpha(responses: Responses) -> float:
    """Of people who all answered the same items."""
    answers: Any = responses.answers
    scores, shares = answers * (answers > 0), responses.mass / responses.mass.sum()
    means, length = shares @ scores, np.count_nonzero(responses.dense(slice(1)))
    of_items = (shares @ (scores.astype(np.int16) * scores)).sum() - means @ means
    of_total = shares @ (total_score(answers) - means.sum()) ** 2
    return float(ratio(length, length - 1) * (1 - ratio(of_items, of_total)))


class _RestScore:
    """For each answer, the person's score on their other items: their total on one form, or θ."""

    def __init__(self, fit: Fit, people: People) -> None:
        self.people, self.one_form = people, on_one_form(fit.responses)
        self.max_score = fit.max_score
        assert fit.solution is not None
        self.items, self.place = fit.solution.parameters, np.full(len(fit.answers), -1)
        self.place[fit.solution.columns] = np.arange(len(self.items))

    def __call__(self, answers: AnswerList) -> Floats:
        if self.one_form:
            # As a share of the points on offer, so that a blank does not count as a low score.
            score, most = (
                answers.by_person(own)[answers.person] - own
                for own in (answers.score, self.max_score[answers.item])
            )
            return np.where(most > 0, score / np.maximum(most, 1), 0.5)
        # One Newton step takes this answer back out of the posterior, if its item is in the fit.
        theta, place = answers.of(self.people.theta), self.place[answers.item]
        items, fitted = self.items[place], place >= 0
        slope = items.log_likelihood_slopes(theta)[answers.score * fitted, np.arange(len(theta))]
        precision = answers.of(self.people.se) ** -2
        precision = np.maximum(precision - items.information(theta), precision / 2)
        return np.asarray(theta - fitted * slope / precision)
