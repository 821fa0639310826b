"""Simulations that rest on the reference data."""

import runpy

import numpy as np

import cat_engine as cat
from cat_engine.api.bundled import FOLDER


def test_the_practice_banks_intervals_cover_when_true_difficulties_stray(data):
    true_bank = runpy.run_path(str(FOLDER / "practice" / "build.py"))["true_bank"]
    test = cat.AdaptiveTest("practice", "standard")
    runs = [
        cat.simulate(test.bank, test.design, examinees=500, seed=n, true_bank=true_bank(data, n))
        for n in range(20)
    ]
    for name in ("verbal_coverage", "math_coverage", "coverage"):
        assert 0.88 < np.mean([run.metrics[name] for run in runs]) < 0.92
