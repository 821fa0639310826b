import runpy
from collections import Counter

import numpy as np

import cat_engine as cat
from cat_engine import draws
from cat_engine.adaptive.cohort import Cohort
from cat_engine.adaptive.scores import final_scores
from cat_engine.api import folders
from cat_engine.irt.estimators import Z_90
from cat_engine.simulation.answering import model_answers
from simulations import practice
from tests.adaptive.kit import sit


def test_every_sitting_has_all_strands_and_a_retake_is_new():
    test, rng = cat.AdaptiveTest("practice", "practice"), np.random.default_rng(0)

    def correct(item):
        return bool(rng.random() < item.c + (1 - item.c) / (1 + np.exp(item.a * (item.b - 0.5))))

    sittings = [sit(test.start(seed), correct) for seed in range(10)]
    limits = test.design.timing.section_minutes
    for ids in sittings:
        items = [test.bank[item_id] for item_id in ids]
        strands = Counter(item.content for item in items)
        assert (strands["WK"], strands["PC"]) == (15, 5)
        assert (strands["AR"], strands["MK"]) == (10, 10)
        for section, minutes in limits.items():
            assert 1.5 * sum(i.seconds for i in items if i.section == section) < 60 * minutes
    seen = set(sittings[0])
    for seed in range(3):
        ids = sit(test.start(seed, exclude=seen), correct)
        assert seen.isdisjoint(ids)
        seen.update(ids)


def test_intervals_hold_for_the_reference_groups_and_for_graduates(data):
    """True difficulties stray by the measured residual. Graduates stand 1 SD up."""
    build = runpy.run_path(str(folders.BUNDLED / "practice" / "build.py"))
    prediction = build["predict"](data, build["read"](build["BANK"]))
    design = cat.load_design("practice").but(scale={})  # Its subscores would go unused.
    plan, covered = cat.AdaptiveTest("practice", design).plan, []
    for seed in range(20):
        theta = np.random.default_rng([seed, 1]).normal([[[0, 0]], [[1, 1]]], size=(2, 250, 2))
        theta = theta.reshape(-1, 2)
        cohort = Cohort(plan, draws.keys(seed, np.arange(len(theta))))
        cohort.run(model_answers(prediction.strayed(seed, False), theta))
        scores = final_scores(cohort)
        covered.append((abs(scores.theta - theta) < Z_90 * scores.se).reshape(2, -1, 2))
    coverage = np.mean(covered, axis=(0, 2))
    print(f"(verbal, math) coverage in the reference groups, and of graduates: {coverage.tolist()}")
    assert ((coverage > 0.87) & (coverage < 0.93)).all()


def test_the_interval_is_narrower_than_the_first_release_s_and_going_on_narrows_it_more(data):
    figures, _ = practice.study(data, people=25, mean=0)
    for name in practice.SECTIONS:
        first, _, one, two = (width for (_, own), (width, _) in figures.items() if own == name)
        assert first > one > 1.2 * two
