"""`calibrate` against the peers mirt and theta-irt, and against reading its input."""

import compileall
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import cat_engine as cat
from cat_engine.irt import Graded, PartialCredit
from cat_engine.irt.models.mixed import Arrays
from simulations.benchmarks.harness import Row, random_answers, random_bank, rmse, timed
from simulations.calibration_defaults import five_categories


def recovery(found, bank):
    truth = bank.parameters
    return ", ".join(f"{rmse(getattr(found, k), getattr(truth, k)):.3f}" for k in "abc")


def log_likelihood(items, scores):
    """Of any program's estimates, on one fine grid."""
    nodes = np.linspace(-7, 7, 141)
    logs = sum((scores == k) @ own for k, own in enumerate(items[:, None].log_likelihoods(nodes)))
    weights = np.exp(-(nodes**2) / 2)
    return float(np.log(np.exp(logs) @ weights / weights.sum()).sum())


def with_steps(model, people=10_000):
    import mirt

    truth, scores = five_categories(model, people, 1)
    ours, result = timed(lambda: cat.calibrate(scores, model=model.name, standard_errors=False), 7)
    options = {"n_categories": 5, "n_quadpts": 61, "compute_standard_errors": False}
    theirs, peer = timed(
        lambda: mirt.fit_mirt(scores, model=model.name.upper(), accelerate="squarem", **options)
    )
    found = peer.model.parameters
    items = model.of(found["discrimination"], found["thresholds" if model is Graded else "steps"])
    plain = cat.calibrate(scores, model=model.name, priors=False, standard_errors=False).bank
    errors = [
        ", ".join(f"{rmse(Arrays.of(own)[k], Arrays.of(truth)[k]):.3f}" for k in (1, 2))
        for own in (result.bank.parameters, items)
    ]
    gains = [
        log_likelihood(bank.parameters, scores) - log_likelihood(items, scores)
        for bank in (result.bank, plain)
    ]
    note = (
        f"RMSE of a, b: {errors[0]}; mirt {errors[1]}. Log-likelihood {gains[0]:+.2f} against "
        f"mirt's, or {gains[1]:+z.2f} without priors"
    )
    job = f"{model.name.upper()} calibration, {people:,} × 30 of five categories"
    return Row(job, ours, "mirt, SQUAREM, 61 nodes", theirs, note)


def mirt_3pl(right):
    import mirt

    options = {"n_quadpts": 61, "compute_standard_errors": False}
    return timed(lambda: mirt.fit_mirt(right, model="3PL", **options))


def against_mirt(bank, people):
    right = random_answers(bank, people)[1]
    ours, result = timed(lambda: cat.calibrate(right, standard_errors=False), 5)
    theirs, peer = mirt_3pl(right)
    found = peer.model.parameters
    items = cat.Parameters.of(found["discrimination"], found["difficulty"], found["guessing"])
    note = (
        f"RMSE of a, b, c: {recovery(result.bank.parameters, bank)}; mirt {recovery(items, bank)}"
    )
    job = f"3PL calibration, {people:,} × {len(bank)}"
    yield Row(job, ours, "mirt, 61 nodes", theirs, note)
    everything, result = timed(lambda: cat.calibrate(right).to_dict(), 1)
    errors = np.array([[item[f"se_{k}"] for k in "abc"] for item in result["items"]])
    note = "RMS standard errors: " + ", ".join(f"{rmse(se, 0):.3f}" for se in errors.T)
    yield Row(
        f"{job}, with SEs and all diagnostics", everything, "mirt, the fit alone", theirs, note
    )


def against_theta(bank, people):
    import theta

    items = bank.parameters
    right = random_answers(cat.Bank.from_parameters(cat.Parameters.of(items.a, items.b)), people)[1]
    theta.fit(right, "2PL")  # compiles
    theirs, peer = timed(lambda: theta.fit(right, "2PL"))
    ours, result = timed(lambda: cat.calibrate(right, model="2pl", standard_errors=False), 5)
    gain = log_likelihood(result.bank.parameters, right) - log_likelihood(
        cat.Parameters.of(peer.a, peer.b), right
    )
    note = f"log-likelihood {gain:+.2f} against the peer's"
    return Row(f"2PL calibration, {people:,} × {len(bank)}", ours, "theta-irt, warm", theirs, note)


def sparse_answers(bank, people, length):
    """Each person answers one item from each of `length` parts of the bank."""
    rng, part = np.random.default_rng(2), len(bank) // length
    item = rng.integers(part, size=(people, length)) + part * np.arange(length)
    chance = bank.parameters[item].probability(rng.standard_normal((people, 1)))
    signs = np.where(rng.random(item.shape) < chance, 1, -1).astype(np.int8)
    starts = np.arange(people + 1) * length
    table = csr_array((signs.ravel(), item.ravel(), starts), (people, len(bank)))
    return cat.Responses(bank.ids, table)


def sparse(people=200_000, length=30):
    bank, form = random_bank(2010), random_bank(length)
    responses, right = sparse_answers(bank, people, length), random_answers(form, people)[1]
    ours, result = timed(lambda: cat.calibrate(responses))
    checks, _ = timed(result.to_dict, 1)
    tracemalloc.start()  # It slows what it watches, so this run is not timed.
    cat.calibrate(responses).to_dict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    dense, _ = timed(lambda: cat.calibrate(right))
    note = (
        f"peak {peak / 1e6:.0f} MB allocated; diagnostics {checks:.1f} s more; "
        f"RMSE of a, b, c: {recovery(result.bank.parameters, bank)}"
    )
    job = f"Sparse 3PL with SEs, {people:,} × {length} of {len(bank):,}"
    return Row(job, ours, "ours, as many answers on one form", dense, note)


def tenfold():
    """The fit and every diagnostic, against ten runs on a tenth of the answers."""

    def right(people, items):
        return random_answers(random_bank(items), people)[1]

    def grouped(people):
        signs, ids = 2 * right(people, 55) - 1, random_bank(55).ids
        return cat.Responses(ids, signs, groups=(np.arange(people) % 5).astype(str))

    jobs = {
        "600,000 × 55": lambda size: right(60_000 * size, 55),
        "20,000 × 550": lambda size: right(20_000, 55 * size),
        "200,000 × 30 graded": lambda size: five_categories(Graded, 20_000 * size, 1)[1],
        "200,000 × 55 in five groups": lambda size: grouped(20_000 * size),
    }
    for name, answers in jobs.items():
        small, large = (
            timed(lambda given=given: cat.calibrate(given).to_dict(), 1)[0]
            for given in map(answers, (1, 10))
        )
        yield Row(f"Calibration and diagnostics, {name}", large, "ours, ten of a tenth", 10 * small)


def command(bank, people, peer=False):
    job, right = f"`calibrate`, {people:,} × {len(bank)}", random_answers(bank, people)[1]
    compileall.compile_dir(Path(cat.__file__).parent, quiet=1)  # As installing does.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "answers.csv"
        pl.DataFrame(right, list(bank.ids)).rename(lambda name: f"q{name}").write_csv(path)

        def run(*arguments):
            return subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

        ours, _ = timed(lambda: run("-m", "cat_engine", "calibrate", path))
        floor, _ = timed(lambda: run("-c", f"import numpy, polars; polars.read_csv({str(path)!r})"))
    if peer:
        note = f"Python takes {floor:.2f} s to start and read the file"
        return Row(job, ours, "mirt, the fit alone", mirt_3pl(right)[0], note)
    return Row(job, ours, "Python reads the file", floor)


def rows():
    bank = random_bank(55)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the peers'
        for people in (11_000, 100_000):
            yield from against_mirt(bank, people)
        yield against_theta(bank, 11_000)
        yield from map(with_steps, (Graded, PartialCredit))
        yield command(bank, 60_000, peer=True)
    yield sparse()
    yield from tenfold()
    yield command(bank, 500)
