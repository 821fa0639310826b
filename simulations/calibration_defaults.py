"""Does `calibrate` do the right thing when it is told nothing?

    python -m simulations.calibration_defaults [--banks 20]

Each study draws true parameters afresh for each bank, and calibrates with the defaults.
"""

import argparse
from dataclasses import replace

import numpy as np

import cat_engine as cat
from cat_engine.irt import Graded, PartialCredit
from cat_engine.irt.models.mixed import Arrays
from simulations.benchmarks.harness import random_answers, random_bank


def without_guessing(items, seed):
    return cat.Bank(replace(item, c=0.0) for item in random_bank(items, seed))


def few_people(seed):
    """15 people answer 300 items: how their scores correlate with the truth."""
    theta, right = random_answers(without_guessing(300, seed), 15, seed + 100)
    bank = cat.calibrate(right).bank
    scores = cat.score(right, bank)["theta"].to_numpy()
    estimated = np.mean([item.scored for item in bank])
    return {"correlation": np.corrcoef(scores, theta)[0, 1], "share of items estimated": estimated}


def _recovery(bank, seed, model):
    result = cat.calibrate(random_answers(bank, 1000, seed + 100)[1])
    items = result.frame()
    error = items["b"].to_numpy() - bank.parameters.b
    return {
        f"share given the {model.upper()}": result.sections["main"].fit.model == model,
        "bias of b": np.nanmean(error),
        "95% intervals of b cover": np.mean(abs(error) < 1.96 * items["se_b"].to_numpy()),
    }


def no_guessing(seed):
    """1,000 people answer 30 items that cannot be guessed."""
    return _recovery(without_guessing(30, seed), seed, "2pl")


def guessing(seed):
    """1,000 people answer 30 items that can."""
    return _recovery(random_bank(30, seed), seed, "3pl")


def five_categories(model, people, seed):
    """30 items, and people's scores on them. With seed 1 this is the benchmarks' workload."""
    rng = np.random.default_rng(seed)
    a, b = rng.lognormal(0.2, 0.3, 30), rng.normal(0, 0.7, (30, 1))
    items = model.of(a, b + np.arange(-1.5, 2) + rng.uniform(-0.3, 0.3, (30, 4)))
    theta, uniform = rng.normal(size=(people, 1)), rng.random((people, 30))
    return items, (items.probabilities(theta).cumsum(axis=0)[:4] < uniform).sum(axis=0)


def _step_recovery(model, seed):
    items, scores = five_categories(model, 300, seed)
    result = cat.calibrate(scores, max_score=4)
    found, truth = result.frame(), Arrays.of(items)
    errors = found["a"].to_numpy() - truth.a, found.select("^b[1-4]$").to_numpy() - truth.steps
    stated = found["se_a"].to_numpy(), found.select("^se_b[1-4]$").to_numpy()
    covered = [np.mean(abs(e) < 1.96 * se) for e, se in zip(errors, stated, strict=True)]
    return {
        f"share given the {model.name.upper()}": result.sections["main"].fit.model == model.name,
        "bias of a": errors[0].mean(),
        "95% intervals of a cover": covered[0],
        "95% intervals of steps cover": covered[1],
    }


def graded(seed):
    """300 people answer 30 graded items of five categories."""
    return _step_recovery(Graded, seed)


def partial_credit(seed):
    """300 people answer 30 partial-credit items of five categories."""
    return _step_recovery(PartialCredit, seed)


def leaked_anchors(seed):
    """2 of 10 anchors have become easier by 1.5, and 2,000 people answer them and 20 new items."""
    truth = without_guessing(30, seed)
    anchors = [replace(i, b=i.b + 1.5 * (n < 2)) for n, i in enumerate(truth.items[:10])]
    bank = cat.Bank([*anchors, *(cat.Item(i.id, source="tryout") for i in truth.items[10:])])
    right = random_answers(truth, 2000, seed + 100)[1]
    result, kept = cat.calibrate(right, bank), cat.calibrate(right, bank, keep_drifted=True)
    bias = [np.mean((r.bank.parameters.b - truth.parameters.b)[10:]) for r in (result, kept)]
    return {
        "share with just those let go": result.sections["main"].let_go == ["1", "2"],
        "bias of the new items' b": bias[0],
        "the same if they are kept": bias[1],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--banks", type=int, default=20)
    seeds = range(parser.parse_args().banks)
    for study in few_people, no_guessing, guessing, graded, partial_credit, leaked_anchors:
        print(study.__doc__)
        runs = [study(seed) for seed in seeds]
        for name in runs[0]:
            values = np.array([run[name] for run in runs], float)
            print(f"  {name}: {values.mean():.3f} ({values.min():.3f} to {values.max():.3f})")


if __name__ == "__main__":
    main()
