"""Checks of people's scores: person fit, reliability, and how the models rank them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.answer_tables import AnswerTable, each_table
from cat_engine.calibration.estimates import Solution
from cat_engine.calibration.fitting import fit
from cat_engine.calibration.sample import answer_counts, even_part, ratio
from cat_engine.irt import ItemModel, Scorer
from cat_engine.irt.models.coordinates import Model
from cat_engine.types import Floats, Ints

_LEAST_ANSWERS, _LEAST_POINTS = 5, 10  # for a person's fit to be judged
_LEAST_COMPLETE = 0.9  # the share of people with no blank, on one form
MISFIT_BELOW = -2.326  # one person in a hundred, when the model holds
_MOST_RANKED = 12_000  # past it, an even sample is used
_RANKED_BY: tuple[Model, ...] = ("2pl", "3pl")


class People(NamedTuple):
    """Arrays with a value per person."""

    theta: Floats
    """EAP, under the estimated distribution of the person's group."""
    se: Floats
    fit: Floats
    """About standard normal, and low for answers that are unlikely together, as when someone
    missed easy items yet solved hard ones."""


def measure_people(solution: Solution) -> People:
    sample, items = solution.sample, solution.parameters
    theta, se = solution.likelihood.abilities(solution.point)
    fit = np.full(len(theta), np.nan)

    def judge(answers: AnswerTable) -> None:
        if len(answers.score) >= _LEAST_ANSWERS:
            own, rows = items[answers.item], answers.people
            enough = own.max_score.sum(axis=0) >= _LEAST_POINTS
            fit[rows] = np.where(enough, _person_fit(answers, own, theta[rows]), np.nan)

    list(each_table(judge, sample.responses))
    return People(theta, se, fit)


def on_one_form(responses: Responses) -> bool:
    """Whether nearly everyone answered every item, so that totals can be compared."""
    complete = answer_counts(responses) == len(responses.items)
    return bool(np.average(complete, weights=responses.mass) >= _LEAST_COMPLETE)


def _person_fit(answers: AnswerTable, items: ItemModel, theta: Floats) -> Floats:
    """Snijders' (2001) lz*, with its skew taken out by Wilson and Hilferty's cube root.

    It standardises the log-likelihood of the answers, less the part that goes with its own slope,
    which estimating θ has already used up. So written, it holds for items with any scores.
    """
    p, slopes = items.probabilities(theta), items.log_likelihood_slopes(theta)
    terms = np.log(np.maximum(p, 1e-9))
    terms -= (p * terms).sum(axis=0)
    rises = p * slopes
    terms -= ratio(_by_person(rises, terms), _by_person(rises, slopes)) * slopes
    weighted = p * terms
    sd = np.sqrt(_by_person(weighted, terms))
    z = ratio(answers.given(terms).sum(axis=0), sd)
    skew = np.minimum(ratio(_by_person(weighted * terms, terms), sd**3), -1e-3).clip(-2)
    return np.asarray(6 / skew * (np.cbrt(1 + skew * z / 2) - 1) + skew / 6)


def _by_person(left: Floats, right: Floats) -> Floats:
    """The sum of the products of two arrays, (scores, answers, people)."""
    return np.asarray(np.einsum("sap,sap->p", left, right))


class Reliability(NamedTuple):
    marginal: float
    """The share of θ's variance in this sample that the scores capture."""
    theta: Floats
    whole: Floats
    """Along θ, for someone who answers every item."""
    as_taken: Floats
    """Along θ, for the people who scored there, on the items that they answered."""


def measure_reliability(solution: Solution, people: People) -> Reliability:
    items, mass = solution.parameters, solution.sample.mass
    scores, se, _ = people
    if solution.sample.person_priors:  # a section's reported score rests on its own items
        scores, se = solution.own_abilities
    mean = np.average(scores, weights=mass)
    captured = np.average((scores - mean) ** 2, weights=mass)
    variance = captured + np.average(se**2, weights=mass)
    steps = np.arange(-12, 13)
    theta = (np.rint(mean * 4) + steps * max(np.rint(np.sqrt(variance)), 1)) / 4
    information = items.test_information(theta) * variance
    place = np.rint((scores - theta[0]) / (theta[1] - theta[0])).astype(int)
    inside = (place >= 0) & (place < len(theta))
    errors, counts = (
        np.bincount(place[inside], values[inside], len(theta)) for values in (mass * se**2, mass)
    )
    as_taken = 1 - ratio(errors, counts) / variance
    return Reliability(float(captured / variance), theta, information / (information + 1), as_taken)


class Ranking(NamedTuple):
    """How one model's θ ranks people, against their numbers right."""

    model: Model
    correlation: float
    """Spearman's, with the number right."""
    reversed: float
    """Of the pairs of people whose numbers right differ, the share that θ ranks the other way."""
    widest: int
    """The largest difference in number right among the reversed pairs."""


class Rankings(NamedTuple):
    models: tuple[Ranking, ...]
    between: float
    """Spearman's correlation of the 2PL with the 3PL."""


def compare_rankings(responses: Responses, min_answers: int) -> Rankings | None:
    """Do number right, the 2PL and the 3PL rank people alike? After Ing, Lunney and Olsen.

    For people who all answered every item, right or wrong. None unless both models can be fitted.
    """
    rows = even_part(len(responses), _MOST_RANKED / len(responses))
    responses = replace(responses.people(rows), groups=None)
    fits = [fit(responses, model, min_answers=min_answers) for model in _RANKED_BY]
    usable = fits[0].usable & fits[1].usable
    if not (usable.any() and all(found.converged for found in fits)):
        return None
    signs, mass = responses.dense()[:, usable], responses.mass
    right = (signs > 0).sum(axis=1)
    thetas = [Scorer(found.parameters[usable]).estimate(signs).theta.round(9) for found in fits]
    models = (
        Ranking(model, _spearman(right, theta, mass), *reversals(right, theta, mass))
        for model, theta in zip(_RANKED_BY, thetas, strict=True)
    )
    return Rankings(tuple(models), _spearman(thetas[0], thetas[1], mass))


def reversals(right: Ints, theta: Floats, mass: Floats) -> tuple[float, int]:
    """The share of reversed pairs, and the widest reversal."""
    order = np.lexsort((right, theta))  # so that a tie in θ is no reversal
    right, mass = right[order], mass[order]
    pairs = 0.0
    for score in np.unique(right):
        ahead_in_right = np.cumsum(mass * (right > score))
        pairs += float((mass * ahead_in_right)[right == score].sum())
    unequal = (mass.sum() ** 2 - (np.bincount(right, mass) ** 2).sum()) / 2
    return pairs / max(float(unequal), 1), int((np.maximum.accumulate(right) - right).max())


def _spearman(x: Ints | Floats, y: Floats, mass: Floats) -> float:
    covariance = np.cov(_ranks(x, mass), _ranks(y, mass), aweights=mass)
    return float(covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1]))


def _ranks(values: Ints | Floats, mass: Floats) -> Floats:
    place = np.unique(values, return_inverse=True)[1]
    tied = np.bincount(place, mass)
    return np.asarray((tied.cumsum() - tied / 2)[place], float)
