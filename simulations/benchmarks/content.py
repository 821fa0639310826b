"""Content balancing and shadow tests."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

import cat_engine as cat
from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort, block_size
from cat_engine.adaptive.plan import Plan
from cat_engine.simulation.answering import model_answers
from cat_engine.simulation.exposure import fitted
from simulations.benchmarks.harness import Row, mirt_model, random_bank, rmse, timed
from tests.blueprint.checker import faults
from tests.blueprint.science import LENGTH, science_content

DATA = Path(__file__).parents[3] / "shared" / "data"
STRANDS = [{"where": {"content": f"s{k}"}, "min": 4, "max": 6} for k in range(4)]
LEVELS = [{"where": {"level": k}, "min": 6, "max": 8} for k in range(3)]
FITS = [
    (rule, words, sizes, {"counts": STRANDS} | content)
    for rule, words, sizes, content in (
        (
            "sympson_hetter",
            "4 of each passage's 5, of mixed strands",
            (5, 5),
            {"sets": {"items": 4}},
        ),
        ("sympson_hetter", "whole passages of 3 to 7, of mixed strands", (3, 7), {"sets": {}}),
        (
            "prices",
            "3 to 5 of each passage, of mixed strands",
            (5, 8),
            {"sets": {"items": {"min": 3, "max": 5}}},
        ),
        ("prices", "strands and a tight time budget", (1, 1), {"test_seconds": 900}),
    )
]


def with_strands(bank, strands, enemies=False):
    """Items take the strands in turn. With `enemies`, half are in groups of three."""
    groups = np.random.default_rng(2).permutation(len(bank)) // 3
    paired = enemies & (groups < len(bank) // 6)
    return cat.Bank(
        replace(item, content=f"s{n % strands}", enemy_group=f"e{groups[n]}" if paired[n] else "")
        for n, item in enumerate(bank)
    )


def abilities(examinees):
    return np.random.default_rng(1).standard_normal(examinees)


def run(plan, examinees):
    """The items given, (examinees, length), and the estimates."""
    theta, states = abilities(examinees), []
    for rows in np.array_split(np.arange(examinees), -(-examinees // block_size(plan))):
        cohort = Cohort(plan, draws.keys(1, rows))
        cohort.run(model_answers(plan.bank.parameters, theta[rows, None]))
        states.append((cohort.states[0].given, cohort.states[0].theta))
    return [np.concatenate(part) for part in zip(*states, strict=True)]


def accuracy(bank, content, given, estimates):
    checked = given[:1000]
    broken = sum(bool(faults(bank, content, [bank.items[j] for j in test])) for test in checked)
    error = rmse(estimates, abilities(len(given)))
    return f"{broken} of {len(checked):,} tests break a constraint; RMSE {error:.3f}"


def ours(bank, content, length, examinees):
    """Seconds an examinee, with the design's set-up, and the accuracy."""
    design = cat.Design(content=content, stopping={"max_items": length})
    seconds, result = timed(lambda: run(Plan(bank, design), examinees), 1)
    return seconds / examinees, accuracy(bank, content, *result)


def mirt_shadow(bank, length, examinees, **constraints):
    """Seconds an examinee."""
    from mirt.cat import CATEngine, ShadowTestSelection

    engine = CATEngine(
        mirt_model(bank),
        item_selection=ShadowTestSelection(**constraints),
        se_threshold=1e-9,
        max_items=length,
        n_quadpts=61,
    )
    return timed(lambda: engine.run_batch_simulation(abilities(examinees)), 1)[0] / examinees


def shadow_rows():
    from mirt.cat import ContentArea, ContentBlueprint

    for size, examinees in ((300, 4), (3000, 1)):
        bank = with_strands(random_bank(size), 10)
        areas = [ContentArea(f"s{k}", set(range(k, size, 10)), 2, 4) for k in range(10)]
        peer = mirt_shadow(bank, 30, examinees, blueprint=ContentBlueprint(areas))
        counts = [{"where": {"content": f"s{k}"}, "min": 2, "max": 4} for k in range(10)]
        job = f"30 of {size:,} items, ten strands"
        seconds, notes = ours(bank, {"counts": counts, "method": "shadow"}, 30, 100)
        yield Row(f"Shadow test on HiGHS, {job}", seconds, "mirt", peer, notes)
        seconds, notes = ours(bank, {"counts": counts}, 30, 20_000)
        yield Row(f"The same by counting, as by default, {job}", seconds, "mirt", peer, notes)
        if size == 300 and DATA.is_dir():
            pool, about = (
                DATA / f"science-pool/item{x}_science_1000.csv" for x in ("pool", "attrib")
            )
            content = science_content(DATA) | {"order": "LEVEL"}
            seconds, notes = ours(cat.load_bank(pool, attributes=about), content, LENGTH, 1000)
            job = "Shadow test, science pool: 30 of 1,000 mixed items, all 36 constraints"
            yield Row(job, seconds, "mirt on 300 items and ten strands", peer, notes)


def time_row():
    times = np.random.default_rng(3).integers(10, 90, 300).astype(float)
    bank = cat.Bank(replace(i, seconds=s) for i, s in zip(random_bank(300), times, strict=True))
    peer = mirt_shadow(bank, 20, 3, item_costs=times, max_cost=700)
    seconds, notes = ours(bank, {"test_seconds": 700}, 20, 50)
    return Row("Shadow test, 20 of 300 items, a tight time budget", seconds, "mirt", peer, notes)


def with_passages(size, fewest, most):
    """Each item has one of four strands, one of three levels and a time, all at random."""
    rng = np.random.default_rng(4)
    passages = np.repeat(np.arange(size), rng.integers(fewest, most + 1, size))
    return cat.Bank(
        replace(
            item,
            passage=f"p{passage}",
            content=f"s{rng.integers(4)}",
            seconds=float(rng.integers(20, 90)),
            attributes={"level": str(rng.integers(3))},
        )
        for item, passage in zip(random_bank(size), passages[:size], strict=True)
    )


def fitting_row(rule, words, sizes, content, examinees=500):
    bank = with_passages(500, *sizes)
    exposure = {"rule": rule, "max_rate": 0.2}
    design = cat.Design(content=content, stopping={"max_items": 20}, exposure=exposure)
    seconds, design = timed(lambda: fitted(Plan(bank, design), design), 1)
    baseline, (given, estimates) = timed(lambda: run(Plan(bank, design), examinees), 1)
    rates = np.sort(np.bincount(given.ravel())) / examinees
    notes = accuracy(bank, content, given, estimates)
    notes += f"; the ten most used items average {rates[-10:].mean():.3f}, for a cap of 0.2"
    job = f"Fit {rule}, 20 of 500 items, {words}"
    return Row(job, seconds, f"simulating {examinees:,} such tests", baseline, notes)


def passages_row(size):
    content = {"sets": {"items": {"min": 3, "max": 5}}, "counts": STRANDS}
    seconds, notes = ours(with_passages(size, 5, 8), content, 20, 100)
    baseline, _ = ours(with_passages(size, 5, 8), {"counts": STRANDS + LEVELS}, 20, 100)
    job = f"Shadow test, 20 of {size:,} items in passages, 3 to 5 of each, four strands"
    return Row(job, seconds, "strands and levels, without passages", baseline, notes)


def operational_row(size, examinees=20_000):
    bank = with_strands(random_bank(size), 4, enemies=True)
    shares = {"s0": 0.4, "s1": 0.3, "s2": 0.2, "s3": 0.1}
    content = {"proportions": [{"section": "main", "shares": shares}]}
    plain = cat.Design(stopping={"max_items": 20})
    exposure = {"rule": "sympson_hetter", "max_rate": 1 / 3}
    full = cat.AdaptiveTest(bank, plain.but(content=content, exposure=exposure)).plan
    bare = Plan(random_bank(size), plain)
    baseline, _ = timed(lambda: run(bare, examinees), 5)
    seconds, (given, estimates) = timed(lambda: run(full, examinees), 5)
    notes = accuracy(bank, content, given, estimates)
    notes += f"; greatest exposure {np.bincount(given.ravel()).max() / examinees:.3f}"
    job = f"Sympson-Hetter, proportions and enemies, 20 of {size:,} items ({seconds / baseline:.2f}"
    return Row(f"{job} times the cost)", seconds, "the plain engine", baseline, notes)


def rows():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield from map(operational_row, (300, 3000))
        yield from shadow_rows()
        yield time_row()
        yield from map(passages_row, (500, 5000))
        yield from (fitting_row(*case) for case in FITS)
