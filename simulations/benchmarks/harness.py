"""What every benchmark shares. Each module has `rows()`, which yields `Row`s."""

import statistics
import time
from typing import NamedTuple

import numpy as np

import cat_engine as cat


class Row(NamedTuple):
    job: str
    seconds: float
    """Ours, for the same amount of work as the baseline's."""
    baseline: str
    """A peer, or a stated floor such as reading the file."""
    baseline_seconds: float
    accuracy: str = ""


def timed(job, repeats=3):
    """The median seconds of a call, and what it returned. A slow call runs once."""
    seconds = []
    while len(seconds) < repeats and sum(seconds) < 5:
        start = time.perf_counter()
        value = job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), value


def random_bank(items, seed=0):
    """a ~ lognormal(0.2, 0.3), b ~ N(0, 1.1), c ~ Beta(5, 17), on scaling 1."""
    rng = np.random.default_rng(seed)
    drawn = rng.lognormal(0.2, 0.3, items), rng.normal(0, 1.1, items), rng.beta(5, 17, items)
    return cat.Bank.from_parameters(cat.Parameters.of(*drawn))


def random_answers(bank, people, seed=1):
    """True abilities, (people,), and answers of 0 or 1, (people, items)."""
    rng = np.random.default_rng(seed)
    theta = rng.standard_normal(people)
    chance = bank.parameters.probability(theta[:, None])
    return theta, (rng.random(chance.shape) < chance).astype(np.int8)


def mirt_model(bank):
    """The bank as a model of the peer `mirt`."""
    from mirt.models import ThreeParameterLogistic

    items = bank.parameters
    model = ThreeParameterLogistic(n_items=len(bank))
    model.set_parameters(
        discrimination=items.a.copy(), difficulty=items.b.copy(), guessing=items.c.copy()
    )
    model._is_fitted = True
    return model


def rmse(estimates, truth):
    return float(np.sqrt(np.mean((np.ravel(estimates) - np.ravel(truth)) ** 2)))
