"""Assembling forms and scoring them."""

import subprocess
import sys

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

import cat_engine as cat
from cat_engine.forms import NAMED, FormScorer, ParallelRecipe
from cat_engine.forms.parallel import mismatch
from simulations.benchmarks.harness import Row, mirt_model, random_answers, random_bank, timed

THETAS = np.array([-1.0, 0.0, 1.0])


def rows():
    yield command()
    for size in (500, 100_000):
        yield from building(size)
    for people in (1_000, 100_000):
        yield from scoring(people)
    yield parallel(items=300, forms=2, length=30)
    yield parallel(items=1000, forms=8, length=40)


def command():
    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], check=True, capture_output=True)

    ours, _ = timed(lambda: run("-m", "cat_engine", "assemble"))
    floor, _ = timed(lambda: run("-m", "cat_engine", "bank", "show", "asvab-like"))
    return Row("`assemble`, from the shell", ours, "`bank show` on the same bank", floor)


def building(size):
    floor, bank = timed(lambda: random_bank(size))
    for method in ("est", "fixed"):
        ours, summary = timed(lambda method=method: cat.assemble(bank, method).summary)
        job = f"Assemble `{method}` with its tables, {size:,} items"
        yield Row(job, ours, "making the bank", floor, f"reliability {summary[0].reliability:.3f}")


def scoring(people):
    import mirt

    pool = random_bank(500)
    form = NAMED["fixed"].build(pool)
    bank = cat.Bank(pool[item] for item in form.items)
    theta, answers = random_answers(bank, people)
    right, model = answers == 1, mirt_model(bank)
    peer, theirs = timed(lambda: mirt.fscores(model, answers, method="EAP", n_quadpts=61).theta)

    def fit(estimates):
        return f"{np.corrcoef(np.ravel(estimates), theta)[0, 1] ** 2:.4f}"

    for name, method in (("EAP", FormScorer.eap), ("number right", FormScorer.number_right)):
        ours, scores = timed(lambda method=method: method(FormScorer(bank, form), right))
        accuracy = f"reliability {fit(scores.composite)}; mirt {fit(theirs)}"
        yield Row(f"Score a form by {name}, {people:,} × 105", ours, "mirt, EAP", peer, accuracy)


def parallel(items, forms, length):
    bank = random_bank(items)
    information = bank.parameters.information(THETAS[:, None])
    ours, built = timed(lambda: ParallelRecipe(forms=forms, length=length).all(bank))
    totals = np.array([information[:, form.positions(bank)].sum(axis=1) for form in built])
    peer, held = timed(lambda: one_programme(information, forms, length), repeats=1)
    accuracy = "; ".join(
        f"{who}information {table.mean():.1f}, forms {mismatch(table):.1%} apart"
        for who, table in (("", totals), ("baseline: ", held @ information.T))
    )
    job = f"{forms} parallel forms of {length} from {items:,} items"
    return Row(job, ours, "one integer programme, to a 1% gap or 10 s", peer, accuracy)


def one_programme(information, forms, length):
    """The usual model: at each θ, raise the least information of any form and narrow its range."""
    targets, items = information.shape
    each, every = sparse.eye(forms), np.ones((forms, 1))
    by_form = sparse.kron(each, information / information.mean(axis=1, keepdims=True))
    limit = -sparse.kron(every, sparse.eye(targets))
    blocks = [
        ([sparse.kron(each, np.ones((1, items))), None, None], forms, length, length),
        ([sparse.kron(every.T, sparse.eye(items)), None, None], items, 0, 1),
        ([by_form, limit, None], forms * targets, 0, np.inf),
        ([by_form, None, limit], forms * targets, -np.inf, 0),
    ]
    matrix, sizes, lower, upper = zip(*blocks, strict=True)
    binary = np.arange(forms * items + 2 * targets) < forms * items
    solution = milp(
        np.repeat([0, -2, 1], [forms * items, targets, targets]),
        constraints=LinearConstraint(
            sparse.bmat(matrix), np.repeat(lower, sizes), np.repeat(upper, sizes)
        ),
        integrality=binary,
        bounds=Bounds(0, np.where(binary, 1, np.inf)),
        options={"mip_rel_gap": 0.01, "time_limit": 10},
    )
    return solution.x[binary].round().reshape(forms, items)
