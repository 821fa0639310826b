"""The engine beside Python mirt and catsim, and each rule beside the plain engine."""

from functools import partial

import numpy as np
from catsim import ItemBank
from catsim.estimation import NumericalSearchEstimator
from catsim.selection import MaxInfoSelector
from mirt.cat import CATEngine
from mirt.models import GeneralizedPartialCredit, GradedResponseModel

import cat_engine as cat
from cat_engine.irt.models.ordinal import ORDINAL_MODELS
from simulations.benchmarks.harness import Row, mirt_model, random_answers, random_bank, rmse, timed

LENGTH = 20
PLAIN = {"stopping": {"max_items": LENGTH}}
MIRT_MODELS = {
    "grm": (GradedResponseModel, "thresholds"),
    "gpcm": (GeneralizedPartialCredit, "steps"),
}


def session_theta(test, scores):
    session = test.start(0)
    while item := session.next_item():
        session.answer(item.id, score=scores[int(item.id) - 1])
    return session.result().composite.theta


def mirt_theta(engine, scores):
    engine.reset()
    for _ in range(LENGTH):
        state = engine.administer_item(scores[engine.select_next_item()])
    return state.theta


def mirt_engine(bank):
    return CATEngine(mirt_model(bank), se_threshold=1e-9, max_items=LENGTH, n_quadpts=61, seed=0)


def simulation(items, people, peer_people):
    """Our time includes building the tables. mirt's is scaled up from fewer examinees."""
    bank, theta = random_bank(items), np.random.default_rng(2).standard_normal(peer_people)
    peer, results = timed(lambda: mirt_engine(bank).run_batch_simulation(theta))
    peer_error = rmse([result.theta for result in results], theta)
    for workers in (1, 2):
        ours, run = timed(
            lambda w=workers: cat.simulate(bank, cat.Design(**PLAIN), examinees=people, workers=w)
        )
        yield Row(
            f"Simulate {people:,}, 20 of {items:,} items, {workers} core{'s' * (workers > 1)}",
            *(ours, "mirt", peer * people / peer_people),
            f"RMSE {rmse(run.theta, run.true_theta):.3f}; mirt {peer_error:.3f}",
        )


def live(items, selection="max_information", people=200):
    """Whole tests, start and result included, divided by their length."""
    bank = random_bank(items)
    theta, answers = random_answers(bank, people)
    test, engine = (
        cat.AdaptiveTest(bank, cat.Design(**PLAIN, selection=selection)),
        mirt_engine(bank),
    )
    p = bank.parameters
    pool = ItemBank(np.column_stack([p.a, p.b, p.c, p.d]))

    def ours(row):
        return session_theta(test, row)

    def mirt(row):
        return mirt_theta(engine, row)

    def catsim(row):
        selector, estimator, given, estimate = (
            MaxInfoSelector(),
            NumericalSearchEstimator(),
            [],
            0.0,
        )
        for _ in range(LENGTH):
            state = {"item_bank": pool, "administered_items": given, "est_theta": estimate}
            given.append(selector.select(**state))
            estimate = estimator.estimate(**state, response_vector=[bool(row[j]) for j in given])
        return estimate

    # They take turns, so that a slow spell of the machine falls on all three.
    runs = {"ours": [], "mirt": [], "catsim": []}
    for rows in answers.reshape(-1, 10, items).tolist():
        for sit in (ours, mirt, catsim):
            runs[sit.__name__].append(timed(lambda sit=sit, rows=rows: list(map(sit, rows)), 1))
    step = {name: np.median([s for s, _ in run]) / 10 / LENGTH for name, run in runs.items()}
    peer = min(("mirt", "catsim"), key=step.get)
    errors = "; ".join(f"{n} {rmse([t for _, t in run], theta):.3f}" for n, run in runs.items())
    job = f"Live step through `Session`, {items:,} items, {selection}"
    yield Row(job, step["ours"], f"{peer}, the faster", step[peer], f"RMSE: {errors}")


def five_categories(model, items=300, people=100_000, peer_people=1000):
    """mirt needs 151 nodes to come within 0.001 of the exact EAP."""
    rng = np.random.default_rng(1)
    a, steps = rng.lognormal(0.2, 0.3, items), rng.normal(0, 1, (items, 1)) + np.arange(4) - 1.5
    steps += rng.uniform(-0.3, 0.3, (items, 4))
    bank = cat.Bank.from_parameters(ORDINAL_MODELS[model].of(a, steps))
    theirs, name = MIRT_MODELS[model]
    theirs = theirs(n_items=items, n_categories=5)
    theirs.set_parameters(discrimination=a, **{name: steps})
    theirs._is_fitted = True
    engine = CATEngine(theirs, se_threshold=1e-9, max_items=LENGTH, n_quadpts=151, seed=0)
    design, theta = cat.Design(**PLAIN), np.random.default_rng(2).standard_normal(peer_people)
    peer, results = timed(lambda: engine.run_batch_simulation(theta))
    ours, run = timed(lambda: cat.simulate(bank, design, examinees=people, workers=1))
    errors = rmse(run.theta, run.true_theta), rmse([result.theta for result in results], theta)
    yield Row(
        f"Simulate {people:,}, 20 of {items} {model.upper()} items, 1 core",
        *(ours, "mirt", peer * people / peer_people, "RMSE {:.3f}; mirt {:.3f}".format(*errors)),
    )
    test = cat.AdaptiveTest(bank, design)
    answers = bank.parameters.draw(theta[:20, None], rng.random((20, items))).tolist()
    # They take turns, so that a slow spell of the machine falls on both.
    runs = np.array(
        [
            (*timed(partial(session_theta, test, row)), *timed(partial(mirt_theta, engine, row), 1))
            for row in answers
        ]
    )
    ours, _, peer, _ = np.median(runs, axis=0) / LENGTH
    note = f"θ differs by at most {abs(runs[:, 1] - runs[:, 3]).max():.4f}"
    yield Row(
        f"Live step through `Session`, {items} {model.upper()} items", ours, "mirt", peer, note
    )


def rules(items=500, people=10_000):
    bank = random_bank(items, seed=3)
    cuts = {"composite": {"cuts": [50]}, "scale": {"reference_group": "simulated examinees"}}
    designs = {
        **{name: {"selection": name} for name in ("posterior_information", "kullback_leibler")},
        **{name: {"selection": name} for name in ("min_variance", "nearest_difficulty")},
        **{name: {"selection": name} for name in ("a_stratified", "random")},
        "answer_value": {"selection": "answer_value"},
        "answer_value with a cut": {"selection": {"rule": "answer_value", "cuts": 0.2}, **cuts},
        **{name: {"exposure": name} for name in ("randomesque", "progressive", "sympson_hetter")},
        "prices": {"exposure": "prices"},
        "answer_value with prices": {"selection": "answer_value", "exposure": "prices"},
        "conditional sympson_hetter": {"exposure": {"rule": "sympson_hetter", "edges": [-1, 0, 1]}},
        "max_se": {"stopping": {"max_items": LENGTH, "max_se": 0.3}},
        "min_information": {"stopping": {"max_items": LENGTH, "min_information": 0.3}},
        "confident": {"stopping": {"max_items": LENGTH, "rules": ["confident"]}, **cuts},
        "sprt": {"stopping": {"max_items": LENGTH, "rules": ["sprt"]}, **cuts},
        "final WLE": {"scoring": {"estimator": "wle"}},
    }
    theta = np.random.default_rng(2).standard_normal(1000)
    peer, _ = timed(lambda: mirt_engine(bank).run_batch_simulation(theta))
    for name, settings in designs.items():
        design = cat.AdaptiveTest(bank, cat.Design(**PLAIN | settings)).design
        ours, run = timed(lambda d=design: cat.simulate(bank, d, examinees=people, workers=1))
        note = f"RMSE {rmse(run.theta, run.true_theta):.3f}"
        job = f"Simulate {people:,}, {items} items, {name}"
        yield Row(job, ours, "mirt, maximum information", peer * people / len(theta), note)


def unfinished(items=5000):
    """The first result on a plan, so with its tables, beside the same under the plainest rule."""
    bank, seconds = random_bank(items), []
    for selection in ("min_variance", "max_information"):
        design = cat.Design(selection=selection, stopping={"max_items": 30})
        session = cat.AdaptiveTest(bank, design).start(0)
        for place in range(5):
            session.answer(session.next_item().id, score=1 - place % 2)
        seconds.append(timed(session.result, 1)[0])
    job = f"Result of a test left after 5 of 30, {items:,} items, min_variance"
    return Row(job, seconds[0], "maximum information", seconds[1])


def rows():
    yield from simulation(300, 100_000, 5000)
    yield from simulation(300, 1_000_000, 5000)
    yield from simulation(3000, 500_000, 1500)
    for items in (300, 3000):
        yield from live(items)
    yield from live(300, "answer_value")
    for model in MIRT_MODELS:
        yield from five_categories(model)
    yield from rules()
    yield unfinished()
