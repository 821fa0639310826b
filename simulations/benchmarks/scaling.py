"""`dimensions`, `link` and `norm`, as library calls and as commands."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, owens_t

import cat_engine as cat
from cat_engine.dimensionality.polychoric import polychorics
from simulations import nlsy79
from simulations.benchmarks.harness import Row, mirt_model, random_bank, timed


def rows():
    yield _tetrachorics()
    for people in (1_000, 11_000):
        yield _dimensions(people)
    for items in (36, 3_000):
        yield _link(items)
        yield _link(items, error=0.1)
    for people in (11_000, 1_000_000):
        yield _norm(people)
    with tempfile.TemporaryDirectory() as folder:
        yield from _commands(Path(folder))


def _pair_by_pair(right):
    """One root-finding for each pair, on Owen's formula for the bivariate normal."""
    share, found = right.mean(axis=0), np.eye(right.shape[1])
    both, limits = right.T @ right / len(right), ndtri(share)

    def miss(r, h, k, target):
        root = np.sqrt(1 - r * r)
        owen = owens_t(h, (k - r * h) / (h * root)) + owens_t(k, (h - r * k) / (k * root))
        return (ndtr(h) + ndtr(k) - (h * k < 0)) / 2 - owen - target

    for i, j in zip(*np.triu_indices(len(share), 1), strict=True):
        found[i, j] = found[j, i] = brentq(miss, -0.999, 0.999, (limits[i], limits[j], both[i, j]))
    return found


def _tetrachorics():
    frame = nlsy79.survey()[0]
    responses = cat.load_responses(frame)
    ours, table = timed(lambda: polychorics(responses))
    theirs, slow = timed(lambda: _pair_by_pair(frame.to_numpy().astype(float)))
    gap = f"differ by {abs(table.correlations - slow).max():.0e}"
    return Row("tetrachorics, 11,000 × 105", ours, "SciPy, pair by pair", theirs, gap)


def _dimensions(people):
    """No Python peer does the whole analysis. Its four calibrations alone are the baseline."""
    import mirt

    frame = nlsy79.survey(people)[0]
    ours, found = timed(lambda: cat.dimensions(frame))
    strands = [frame[list(items)].to_numpy().astype(int) for items in found.strands.values()]
    options = {"model": "3PL", "n_quadpts": 61, "compute_standard_errors": False}
    theirs, _ = timed(lambda: [mirt.fit_mirt(strand, **options) for strand in strands])
    accuracy = f"WK with PC {found.pairs[0].correlation:.3f} (true {nlsy79.WITHIN})"
    return Row(
        f"dimensions, {people:,} × 105", ours, "mirt, the four 3PL fits alone", theirs, accuracy
    )


def _shifted(bank, error=0.0, slope=1.2, intercept=-0.4):
    """On another scale, with errors of this SD in log a and b."""
    errors = np.random.default_rng(1).normal(0, error, (len(bank), 2))
    items = (
        replace(item, a=item.a * slope * np.exp(of_a), b=(item.b + of_b - intercept) / slope)
        for item, (of_a, of_b) in zip(bank, errors, strict=True)
    )
    return cat.Bank(items, "new")


def _link(items, error=0.0):
    """Without errors every search starts at its answer, which no real linking does."""
    from mirt.equating import link

    base = random_bank(items)
    new, anchors = _shifted(base, error), list(range(items))
    models = mirt_model(base), mirt_model(new)
    ours, linking = timed(lambda: cat.link(new, to=base, common="id"), 7)
    methods = "mean_mean", "mean_sigma", "haebara", "stocking_lord"
    theirs, _ = timed(lambda: [link(*models, anchors, anchors, method=m) for m in methods], 7)
    miss = abs(np.subtract(list(linking.links[0].constants.values()), (1.2, -0.4))).max()
    job = f"link by four methods and pool, {items:,} common items{' with errors' * bool(error)}"
    note = f"A and B within {miss:.0e} of the truth"
    return Row(job, ours, "mirt, without pooling", theirs, note)


def _sample(people):
    rng = np.random.default_rng(0)
    born = np.datetime64("1957-01-01") + rng.integers(0, 8 * 365, people)
    theta, weight = rng.normal(size=people).round(6), rng.lognormal(0, 0.5, people)
    return pl.DataFrame({"theta": theta, "birth_date": born, "weight": weight})


def _by_pandas(frame):
    born = frame["birth_date"].dt
    frame = frame.assign(cohort=born.year * 3 + (born.month - 1) // 4)
    tied = frame.groupby(["cohort", "theta"])["weight"].sum()
    cohorts = tied.groupby("cohort")
    percentile = 100 * (cohorts.cumsum() - tied / 2) / cohorts.transform("sum")
    return frame.join(percentile.rename("percentile"), on=["cohort", "theta"])["percentile"]


def _norm(people):
    import pandas as pd

    sample = _sample(people)
    frame = pd.DataFrame({name: sample[name].to_numpy() for name in sample.columns})
    ours, normed = timed(lambda: cat.norm(sample, by="birth"))
    theirs, expected = timed(lambda: _by_pandas(frame))
    gap = abs(normed.scales["theta"].percentile - expected.to_numpy()).max()
    accuracy = f"differ by {gap:.0e}; table of {len(normed.norms.model_dump_json()) >> 10} kB"
    return Row(f"norm, {people:,} people", ours, "pandas, percentiles alone", theirs, accuracy)


def _commands(folder):
    def run(*arguments):
        command = [sys.executable, *arguments]
        return timed(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))[
            0
        ]

    nlsy79.survey()[0].write_csv(folder / "answers.csv")
    _sample(11_000).write_csv(folder / "scores.csv")
    cat.save_bank(random_bank(36), folder / "base.csv")
    cat.save_bank(_shifted(random_bank(36)), folder / "new.csv")
    floor = run("-c", "import polars, scipy.optimize; polars.read_csv('answers.csv')")
    for job, command in {
        "11,000 × 105": "dimensions answers.csv",
        "36 items": "link new.csv --to base.csv --common id --out pooled.csv",
        "11,000 people": "norm scores.csv --by birth --out norms.json",
    }.items():
        seconds = run("-m", "cat_engine", *command.split())
        name = f"cat-engine {command.split()[0]}, {job}"
        yield Row(name, seconds, "starting Polars and SciPy", floor)
