"""Does recalibrating on adaptive sessions make later scores better?

    python -m simulations.recalibration [--replications 5]

The `practice` bank's predicted parameters stand in for wrong ones: each replication draws true
parameters that stray from them. Simulated people take the `standard` design, the bank is
recalibrated once from their answers, and fresh people are scored with each bank.
"""

import argparse
from dataclasses import replace

import numpy as np

import cat_engine as cat

DIFFICULTY_SD = 0.53  # by how much the bank's predictions missed on items that people had answered
SLOPE_SD, GUESSING_SD = 0.3, 0.05  # of log a and of c: assumptions


def strayed(bank, seed):
    rng = np.random.default_rng(seed)
    return cat.Bank(
        replace(
            item,
            a=item.a * rng.lognormal(0, SLOPE_SD),
            b=rng.normal(item.b, DIFFICULTY_SD),
            c=float(np.clip(rng.normal(item.c, GUESSING_SD), 0.05, 0.4)),
            source="simulated",
        )
        for item in bank
    )


def replicate(bank, design, seed, sessions=3000, later=10_000, mean=0.0):
    """The later scores' RMSE, bias and 90% coverage by bank, and the number of items calibrated.

    `mean` is the true mean θ of the people whose answers recalibrate the bank.
    """
    truth, rng = strayed(bank, seed), np.random.default_rng([seed, 1])
    first = cat.simulate(bank, design, examinees=sessions, seed=seed, true_bank=truth)
    theta = first.true_theta + mean
    sat = cat.simulate(bank, design, theta=theta, seed=seed, true_bank=truth, keep="answers")
    recalibrated = cat.calibrate(sat.responses, bank).bank
    results, later_seed = {}, int(rng.integers(2**31))
    for name, believed in {"predicted": bank, "recalibrated": recalibrated, "true": truth}.items():
        run = cat.simulate(believed, design, examinees=later, seed=later_seed, true_bank=truth)
        error = run.theta - run.true_theta
        results[name] = (
            np.sqrt(np.mean(error**2)),
            error.mean(),
            np.mean(abs(error) < 1.645 * run.se),
        )
    return results, sum(item.source == "calibrated" for item in recalibrated)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replications", type=int, default=5)
    seeds = range(parser.parse_args().replications)
    bank = cat.load_bank("practice")
    print("| Sessions' mean θ | Bank | RMSE | Its range | Bias | 90% intervals cover |")
    print("|--:|---|--:|---|--:|--:|")
    for mean in (0.0, 0.7):
        runs, counts = zip(*(replicate(bank, "standard", s, mean=mean) for s in seeds), strict=True)
        for name in runs[0]:
            rmse, bias, covered = np.array([run[name] for run in runs]).T
            note = f" ({np.mean(counts):.0f} of {len(bank)} items)" * (name == "recalibrated")
            print(
                f"| {mean} | {name}{note} | {rmse.mean():.3f} | {rmse.min():.3f} to "
                f"{rmse.max():.3f} | {bias.mean():+.3f} | {covered.mean():.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
