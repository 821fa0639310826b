"""Fitting several sections jointly.

An adaptive battery chooses one section's items, and when to stop, from the answers in the others.
Fitted alone, such a section comes out badly wrong: who saw which item says something about θ that
its own answers do not. So the sections' θs are taken as jointly normal. Each section's answers
become a normal likelihood for each person, each section is fitted under what the others imply
(expectation propagation; Minka, 2001), and this repeats until their correlations settle.

θ is in standard units of the person's group throughout.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from cat_engine.bank import Responses
from cat_engine.calibration.estimates import Fit
from cat_engine.calibration.fitting import FitOptions
from cat_engine.calibration.sample import PersonPriors, even_part, informative
from cat_engine.types import Floats, Progress

_MOST_SWEEPS = 30
_FIRST_CORRELATION = 0.75  # typical of abilities; from 0 it takes a dozen sweeps
_LOOSE_TOLERANCE = 0.03  # the search's tolerance until the last pass
_SETTLED = 0.002  # the change in any correlation
_MOST_CORRELATION = 0.97
_MOST_PEOPLE = 20_000  # from whom the correlations are estimated
_LEAST_PEOPLE = 30

Fitter = Callable[[Responses, FitOptions], Fit]


def fit_together(
    parts: Sequence[Responses], fit_one: Fitter, progress: Progress | None
) -> list[Fit]:
    """A fit for each of `parts`: one section's responses each, from the same people."""
    if len(parts) == 1:
        return [fit_one(parts[0], FitOptions(progress=progress))]
    stages = _stages(progress, len(parts))
    fits = [fit_one(part, FitOptions(None, None, _LOOSE_TOLERANCE, next(stages))) for part in parts]
    person_priors: list[PersonPriors | None] = [None] * len(parts)
    chosen = [s for s, found in enumerate(fits) if _may_be_adaptive(found)]
    sites = np.stack([_site(*pair) for pair in zip(parts, fits, strict=True)], axis=-1)
    settled = not chosen or ((sites[0] > 0).sum(axis=1) > 1).sum() < _LEAST_PEOPLE
    correlation, sweeps = np.where(np.eye(len(parts)), 1, _FIRST_CORRELATION), 0
    while not settled and (sweeps := sweeps + 1) <= _MOST_SWEEPS:
        for s in chosen:
            person_priors[s] = _implied(sites, correlation, s)
            fits[s] = fit_one(
                parts[s], FitOptions(person_priors[s], fits[s], _LOOSE_TOLERANCE, next(stages))
            )
            sites[..., s] = _site(parts[s], fits[s])
        before, correlation = correlation, _correlation(sites, parts[0].mass, correlation)
        settled = np.abs(correlation - before).max() < _SETTLED
    fits = [
        fit_one(part, FitOptions(own, rough, None, next(stages)))
        for part, own, rough in zip(parts, person_priors, fits, strict=True)
    ]
    return fits if settled else [replace(found, converged=False) for found in fits]


def _stages(progress: Progress | None, sections: int) -> Iterator[Progress | None]:
    """Progress for each of an unknown number of fits: each takes a share of what is left."""
    kept = 0.7 ** (1 / sections)

    def report(stage: int, done: float, total: float) -> None:
        if progress:
            progress(1 - kept ** (stage + done / total), 1)

    return (partial(report, stage) for stage in count())


def _may_be_adaptive(found: Fit) -> bool:
    """Whether people saw different items, and the bank had parameters to choose them by."""
    if found.solution is None:
        return False
    had_parameters = bool(found.known.parameters.has_parameters.any())
    return had_parameters and not found.solution.likelihood.sample.complete


def _site(responses: Responses, found: Fit) -> Floats:
    """The normal curve that stands in for each person's likelihood in this section, as its
    precision and precision × mean: (2, people)."""
    site = np.zeros((2, len(responses)))
    if found.solution is not None:
        likelihood, point = found.solution.likelihood, found.solution.point
        mean, sd = (
            values[likelihood.sample.group] for values in likelihood.populations(point.rows)
        )
        theta, se = likelihood.abilities(point)
        prior_mean, prior_variance = likelihood.sample.person_priors or (0.0, 1.0)
        precision = np.maximum((sd / se) ** 2, 1 / prior_variance)
        weighted_mean = precision * (theta - mean) / sd - prior_mean / prior_variance
        site[:, informative(responses)] = precision - 1 / prior_variance, weighted_mean
    return site


def _posterior(sites: Floats, correlation: Floats) -> tuple[Floats, Floats]:
    """Means, (people, sections), and covariances, (people, sections, sections)."""
    own = sites[0][:, :, None] * np.eye(len(correlation))
    covariance = np.linalg.inv(np.linalg.inv(correlation) + own)
    return (covariance @ sites[1][:, :, None])[..., 0], covariance


def _implied(sites: Floats, correlation: Floats, section: int) -> PersonPriors:
    """The mean and variance of each person's θ in one section, from the other sections alone."""
    mean, covariance = _posterior(sites * (np.arange(len(correlation)) != section), correlation)
    return PersonPriors(mean[:, section], covariance[:, section, section])


def _correlation(sites: Floats, mass: Floats, start: Floats) -> Floats:
    """The sections' correlations, by EM from `start`."""
    rows = even_part(len(mass), _MOST_PEOPLE / len(mass))
    sites, mass, correlation = sites[:, rows], mass[rows], start
    identity = np.eye(len(start))
    for _ in range(200):
        mean, covariance = _posterior(sites, correlation)
        moments = (mean.T * mass) @ mean + np.tensordot(mass, covariance, 1)
        moments /= np.sqrt(np.outer(moments.diagonal(), moments.diagonal()))
        highest = max(np.abs(moments - identity).max(), _MOST_CORRELATION)
        before = correlation
        correlation = identity + (moments - identity) * _MOST_CORRELATION / highest
        if np.abs(correlation - before).max() < _SETTLED / 10:
            break
    return correlation
