"""How well the 3PL is recovered over many drawn banks, and how well it could be.

One bank's RMSE says as much about the bank as about the estimator: a few very easy items, whose
guessing nobody shows, make most of it. The floor is the posterior mean of someone who is told every
θ and the distributions that the items were drawn from. No estimator beats that on average;
it is found by Monte Carlo, which adds a little error of its own.

    python -m simulations.recovery --banks 24
"""

import argparse
from dataclasses import astuple

import numpy as np
from scipy.optimize import minimize

import cat_engine as cat
from cat_engine.irt.models.item_types import ItemTypes
from simulations.benchmarks.harness import random_answers, random_bank, rmse

ITEMS, PEOPLE = 55, 11_000
NODES = np.linspace(-4, 4, 81)
PRIORS = {
    "Learned priors, the default": True,
    "The fixed priors of `Priors()`": cat.Priors(),
    "A prior on c alone": cat.Priors(None, None),
    "Normal priors with the banks' own moments": cat.Priors((1.28, 0.39), (0, 1.47), (-1.3, 0.53)),
}


def table(items):
    return np.array([items.a, items.b, items.c])


class Oracle:
    """Weighs items drawn as the banks' are by the likelihood of each item's answers."""

    def __init__(self, draws=200_000):
        items = random_bank(draws, seed=10**6).parameters
        self.values = table(items)
        self.logs = np.hstack([*items[:, None].log_likelihoods(NODES)[::-1]])

    def means(self, counts):
        logs = self.logs @ counts
        weights = np.exp(np.maximum(logs - logs.max(axis=0), -50))
        return self.values @ weights / weights.sum(axis=0)


def counts_by_theta(theta, right):
    """The right answers at each node, then the wrong ones: (2 × nodes, items)."""
    nearest = np.abs(theta[:, None] - NODES).argmin(axis=1)[:, None] == np.arange(len(NODES))
    return np.vstack([nearest.T @ answers.astype(float) for answers in (right, 1 - right)])


def modes(counts, priors=cat.Priors()):  # noqa: B008 (immutable)
    """What fixed priors would give if it knew every θ."""
    mean, sd = np.array(astuple(priors)).T

    one = ItemTypes.of(cat.Parameters.of())

    def cost(row, own):
        logs, slopes = (table[::-1] for table in one.tables(row[None, None], NODES))
        z = (row - mean) / sd
        return z @ z / 2 - own @ logs.ravel(), z / sd - own @ slopes.mT.reshape(-1, 3)

    rows = np.array([minimize(cost, mean, (own,), jac=True).x for own in counts.T])
    return table(one[np.zeros(len(rows), int)].parameters(rows))


def errors(seed, oracle):
    """Each estimator's RMSE of a, b and c on one bank. Seed 0 is the benchmark's."""
    bank = random_bank(ITEMS, seed)
    theta, right = random_answers(bank, PEOPLE, seed + 1)
    found = {
        name: table(cat.calibrate(right, priors=priors, standard_errors=False).bank.parameters)
        for name, priors in PRIORS.items()
    }
    counts = counts_by_theta(theta, right)
    found["The fixed priors, told every θ"] = modes(counts)
    found["The floor"] = oracle.means(counts)
    return {name: list(map(rmse, own, table(bank.parameters))) for name, own in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--banks", type=int, default=24)
    oracle = Oracle()
    runs = [errors(seed, oracle) for seed in range(parser.parse_args().banks)]
    print("| RMSE: mean (range) | a | b | c | The benchmark's bank |\n|---|---|---|---|---|")
    for name in runs[0]:
        columns = np.array([run[name] for run in runs]).T
        cells = [f"{own.mean():.3f} ({own.min():.3f} to {own.max():.3f})" for own in columns]
        first = ", ".join(f"{own[0]:.3f}" for own in columns)
        print(f"| {name} | {' | '.join(cells)} | {first} |")


if __name__ == "__main__":
    main()
