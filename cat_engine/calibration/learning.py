"""Learning the priors: a rough fit of the items and an update of their families, in turn.

With few answers an item's posterior is skewed, and its mode is biased. Over a whole bank the biases
add up, and would drag the family's mean slope and guessing far down. So each item's log-likelihood
is averaged over a normal posterior, as in variational Bayes (Opper and Archambeau, 2009), and the
search then finds that posterior's mean.
"""

from dataclasses import replace

import numpy as np

from cat_engine.calibration.covariance import own_covariances, own_information
from cat_engine.calibration.families import Evidence, LearnedPriors
from cat_engine.calibration.faults import moments, not_rising
from cat_engine.calibration.likelihood import Likelihood, Point, masked
from cat_engine.calibration.priors import NormalPrior, with_populations
from cat_engine.calibration.sample import design_effect
from cat_engine.irt.models import coordinates
from cat_engine.irt.models.item_types import SLOPE
from cat_engine.types import Floats, Ints

_TRUSTED = 2.0  # standard errors from an item's row, within which its quadratic is believed


def learn(
    priors: LearnedPriors, columns: Ints, likelihood: Likelihood, point: Point
) -> tuple[LearnedPriors, Likelihood, Floats, float]:
    """One round, from a fit of the items in `columns`. Returns the new priors, the likelihood and
    rows to go on with, and the squared move, in standard errors, that awaits an average item."""
    items, inflation = len(columns), design_effect(likelihood.sample.responses)
    information = own_information(likelihood, point)
    likelihood = _averaged(likelihood, point, information)
    slopes = likelihood.tables(point.rows, point.nodes)[1]
    rows, change = point.rows, np.eye(point.rows.shape[1])
    if not priors.known.has_scale:
        rows, change = _standardised(likelihood, point)
    back, free = np.linalg.inv(change), likelihood.free[:items]
    gradient = likelihood.gradient(point.counts, slopes)[:items] @ back
    information = back.T @ information @ back

    def awaited(prior: NormalPrior) -> tuple[Floats, Floats]:
        """Each item's pull from its answers and this prior, and the squared move that it asks."""
        offset = (rows[:items] - prior.mean) * likelihood.movable[:items]
        pull = (gradient[..., None] - prior.precision @ offset[..., None]) * free[..., None]
        step = np.linalg.solve(masked(information + prior.precision, free), pull)
        return pull[..., 0], (pull * step).sum(axis=(1, 2))

    # A flat item's quadratic can peak absurdly far off. Believed, it would widen the family's
    # spread, which sends the peak further still.
    pull, moves = awaited(priors.prior(columns))
    trusted = gradient - pull * (1 - _TRUSTED / np.sqrt(moves.clip(_TRUSTED**2)))[:, None]
    # A faulty item is no example of what the others are like.
    weight = ~not_rising(likelihood, point, clearly=True)[:, None] / inflation
    evidence = Evidence(rows[:items], trusted * weight, information * weight[..., None])
    priors = priors.learned(columns, evidence)
    prior = priors.prior(columns)
    moved = float(awaited(prior)[1].sum() / free.any(axis=1).sum())
    likelihood = replace(likelihood, prior=with_populations(prior, len(rows) - items))
    return priors, likelihood, rows, moved


def log_evidence(priors: LearnedPriors, likelihood: Likelihood, point: Point) -> float:
    """The log-probability of the answers with the items integrated out, by Laplace's method."""
    items, inflation = likelihood.sample.items, design_effect(likelihood.sample.responses)
    information = own_information(likelihood, point)
    prior, free = likelihood.prior.precision[:items], likelihood.free[:items]
    before, after = (
        np.linalg.slogdet(masked(precision, free))[1].sum()
        for precision in (prior, prior + information / inflation)
    )
    peak = point.log_likelihood / inflation + likelihood.log_prior(point.rows)[0].sum()
    return float(peak + (before - after) / 2 - priors.new.occam - priors.guessed.occam)


def _averaged(likelihood: Likelihood, point: Point, information: Floats) -> Likelihood:
    """The likelihood, averaged over the posterior that this `information` gives each item."""
    covariances = own_covariances(likelihood, point, information)
    varies = np.diagonal(covariances, axis1=1, axis2=2) > 0  # neither held nor at a bound
    spreads = np.asarray(np.linalg.cholesky(masked(covariances, varies)) * varies[..., None], float)
    # Going only halfway stops an extreme item's mean and spread from chasing each other.
    before = spreads if likelihood.spreads is None else likelihood.spreads
    return replace(likelihood, spreads=(before + spreads) / 2)


def _standardised(likelihood: Likelihood, point: Point) -> tuple[Floats, Floats]:
    """The rows with the people who set the scale at mean 0 and SD 1, and the items' matrix.

    The priors of many items outweigh a few people, and would otherwise keep any scale.
    """
    items = likelihood.sample.items
    mean, sd = moments(point.nodes, likelihood.sample.by_group(point.counts)[0])
    sloped = likelihood.free[:items, SLOPE].any() and likelihood.movable[:items, SLOPE].all()
    sd = sd if sloped else 1.0
    change = coordinates.on_standard_scale(mean, sd, point.rows.shape[1])
    rows = np.vstack([point.rows[:items] @ change.T, point.rows[items:]])
    rows[items + 1 :, 0] = (rows[items + 1 :, 0] - mean) / sd
    rows[items + 1 :, 1] -= np.log(sd)
    return rows, change
