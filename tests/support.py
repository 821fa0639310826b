"""Plain helpers for tests, and slow, obvious versions of the fast paths."""

import os

import numpy as np
import pytest

from cat_engine.irt import Parameters


def need(present, what):
    """Skip without something that users may lack. CI has everything, so there it fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def random_parameters(count, seed=0):
    rng = np.random.default_rng(seed)
    return Parameters.of(
        rng.lognormal(0.2, 0.3, count), rng.normal(0, 1.1, count), rng.beta(5, 17, count)
    )


def slow_log_likelihood(items, right, theta):
    total = np.zeros_like(theta)
    with np.errstate(over="ignore", divide="ignore"):
        for a, b, c, d, x in zip(items.a, items.b, items.c, items.d, right, strict=True):
            if x:
                total += np.log(c + (d - c) / (1 + np.exp(-a * (theta - b))))
            else:
                total += np.log(1 - d + (d - c) / (1 + np.exp(a * (theta - b))))
    return total


def exact_eap(items, right, mean=0.0, sd=1.0):
    """The posterior mean and SD on a needlessly wide and fine grid."""
    theta = np.arange(min(-25, mean - 9 * sd), max(25, mean + 9 * sd), 0.004)
    logs = slow_log_likelihood(items, right, theta) - 0.5 * ((theta - mean) / sd) ** 2
    weights = np.exp(logs - logs.max())
    eap = np.average(theta, weights=weights)
    return eap, np.sqrt(np.average((theta - eap) ** 2, weights=weights))
