"""What a simulation assumes: strands, time, calibration error and the population."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.api.conditions import Sampler
from cat_engine.forms import Form
from cat_engine.simulation.arms import FormArm
from cat_engine.simulation.examinees import Block
from cat_engine.simulation.run import Runner, Trial
from cat_engine.simulation.truth import Truth
from tests.adaptive.kit import make_bank, mixed_bank

PLAIN = make_bank(120)
STRANDED = cat.Bank(replace(item, content="xxxxyz"[n % 6]) for n, item in enumerate(PLAIN))
TIMED = cat.Bank(replace(item, seconds=30 + n % 3 * 30) for n, item in enumerate(PLAIN))
TWENTY = cat.Design(stopping={"max_items": 20})


def strand_abilities(population, correlation, design=None, examinees=100_000):
    truth = Truth(strand_correlation=correlation)
    people = Sampler(STRANDED, design, truth=truth, seed=1).people(population, examinees)
    block = Block(people, STRANDED)
    return block.theta[:, 0], people.strands.abilities(block.keys, block.theta)[:, 1:]


@pytest.mark.parametrize("correlation", [0, 0.6, 0.95])
def test_strands_correlate_as_stated_and_theta_is_their_weighted_mean(correlation):
    theta, strands = strand_abilities(cat.Population(mean=2, sd=1.5), correlation)
    assert strands @ [4 / 6, 1 / 6, 1 / 6] == pytest.approx(theta)
    assert (theta.mean(), theta.std()) == pytest.approx((2, 1.5), abs=0.02)
    assert np.corrcoef(strands.T)[np.triu_indices(3, 1)] == pytest.approx(correlation, abs=0.01)
    assert strands.mean(axis=0) == pytest.approx(2, abs=0.02)
    assert np.ptp(strands.std(axis=0)) < 0.02


@pytest.mark.parametrize(
    ("shares", "weights"),
    [
        ({"X": 0.5, "z": 0.5}, [0.5, 0, 0.5]),
        ({"z": 0.5}, [0.4, 0.1, 0.5]),
        ({"x": 0.25, "X": 0.25}, [0.5, 0.25, 0.25]),
    ],
)
def test_a_blueprints_proportions_weigh_the_strands(shares, weights):
    design = TWENTY.but(content={"proportions": shares})
    theta, strands = strand_abilities(cat.Population(), 0.5, design, 50)
    assert strands @ weights == pytest.approx(theta)


def test_sections_with_strands_of_one_name_keep_their_own_proportions():
    bank = cat.Bank(replace(item, section="ab"[n // 6 % 2]) for n, item in enumerate(STRANDED))
    design = TWENTY.but(content={"proportions": {"section": "a", "shares": {"z": 0.5}}})
    first, second = Sampler(bank, design).people().strands.weights.values()
    assert [*first, *second] == pytest.approx([0.4, 0.1, 0.5, 4 / 6, 1 / 6, 1 / 6])


def test_a_design_has_the_same_figures_alone_and_in_a_study():
    design = TWENTY.but(content={"proportions": {"z": 0.5}}, composite={"cuts": [31, 50]})
    settings = {"examinees": 200, "truth": {"strand_correlation": 0.5}}
    alone = cat.simulate(STRANDED, design, **settings)
    study = cat.compare(bank=STRANDED, designs=[design], forms=[], **settings)
    assert alone.metrics == pytest.approx(study.test(design.name).metrics, nan_ok=True)


def test_strands_change_nothing_at_a_correlation_of_1_or_on_a_bank_without_any():
    def scores(bank, **truth):
        return cat.simulate(bank, TWENTY, examinees=200, truth=truth).composite.tolist()

    assert scores(STRANDED, strand_correlation=1) == scores(PLAIN) != scores(STRANDED)
    assert scores(PLAIN, strand_correlation=0.3) == scores(PLAIN)


def test_a_form_that_neglects_strands_measures_only_its_own():
    """Strand y's squared correlation with θ is (ρ + (1 - ρ) w)² / (ρ + (1 - ρ) Σw²)."""
    form = Form("y", STRANDED.ids[4::6])
    found = [
        cat.simulate(STRANDED, form, truth={"strand_correlation": rho}).metrics["reliability"]
        for rho in (1, 0.7)
    ]
    assert found[1] / found[0] == pytest.approx(0.75**2 / 0.85, abs=0.03)


def test_times_are_lognormal_about_the_banks_seconds_and_the_same_in_any_block():
    people = Sampler(TIMED).people(examinees=50_000)
    block, part = Block(people, TIMED), Block(people[700:900], TIMED)
    seconds = block.seconds(block.rows, np.arange(3))
    assert seconds.mean(axis=0) == pytest.approx([30, 60, 90], rel=0.01)
    expected = 0.3**2 + 0.5**2 * np.eye(3)
    assert np.cov(np.log(seconds).T) == pytest.approx(expected, abs=0.006)
    assert abs(np.corrcoef(block.theta[:, 0], seconds[:, 0])[0, 1]) < 0.015
    assert np.array_equal(part.seconds(part.rows, np.array([2])), seconds[700:900, 2:])


def test_a_tight_limit_costs_reliability_and_a_loose_one_nothing():
    def run(**timing):
        return cat.simulate(TIMED, TWENTY.but(timing=timing), examinees=500)

    free, loose, tight = run(), run(test_minutes=500), run(test_minutes=5)
    assert loose.composite.tolist() == free.composite.tolist()
    assert loose.minutes == pytest.approx(free.minutes)
    assert (loose.metrics["out_of_time"], tight.metrics["out_of_time"]) == (0, 1)
    assert tight.metrics["reliability"] < free.metrics["reliability"] - 0.2
    assert tight.metrics["bias"] < -0.5
    assert "Out of time: 100.0%" in tight.text()[-1]
    assert run(test_minutes=20).metrics["out_of_time"] == np.mean(free.minutes >= 20)


def test_an_unfinished_score_does_not_depend_on_the_block(monkeypatch):
    design = TWENTY.but(stopping={"max_items": 20, "max_se": 0.35}, timing={"test_minutes": 9})
    means = np.linspace(-1, 1, 60)
    design = design.but(scoring={"personal_prior": True})

    def scores():
        return cat.simulate(TIMED, design, theta=means, prior=cat.Prior(means, 1)).composite

    whole = scores()
    monkeypatch.setattr("cat_engine.simulation.arms.block_size", lambda *_: 7)
    assert np.array_equal(scores(), whole, equal_nan=True)


def test_few_copies_score_unfinished_tests_nearly_as_all_do(monkeypatch):
    design = TWENTY.but(timing={"test_minutes": 12})
    few = cat.simulate(TIMED, design, examinees=100).composite
    monkeypatch.setattr("cat_engine.simulation.arms.COPIES", 1024)
    gap = few - cat.simulate(TIMED, design, examinees=100).composite
    assert abs(gap.mean()) < 0.015
    assert 0 < gap.std() < 0.13


def test_a_form_with_a_limit_is_guessed_from_where_time_ends():
    bank = cat.Bank(replace(item, c=0, section="ab"[n % 2]) for n, item in enumerate(TIMED))
    form, kept = Form("backwards", bank.ids[11::-1]), []
    people = Sampler(bank, truth=Truth(speed_sd=0, time_sd=0)).people(cat.Population(mean=40), 5)
    arm = FormArm(cat.simulate(bank, form, examinees=1).performance.scale, form, "eap", 4.9)
    (found,) = Runner().run([Trial(arm, people)], "answers", kept.append)
    assert set(kept[0].given[0][kept[0].signs[0] > 0]) == {11, 10, 9, 8}
    assert (found.metrics["minutes"], found.metrics["out_of_time"]) == (pytest.approx(4.9), 1)


@pytest.mark.parametrize("bank", [PLAIN, cat.Bank([*TIMED.items[:-1], PLAIN.items[-1]])])
def test_limits_are_said_not_to_be_simulated_without_seconds(bank):
    with pytest.warns(UserWarning, match="time limits of design are not simulated"):
        run = cat.simulate(bank, TWENTY.but(timing={"test_minutes": 1}), examinees=5)
    assert "not simulated" in run.assumed
    assert "out_of_time" not in run.metrics


@pytest.mark.parametrize("model", [{}, {"a": 1.0, "c": 0.0}])
def test_a_calibration_recovers_the_banks_scale_and_improves_with_answers(model):
    bank = cat.Bank(replace(item, **model).rescaled(1 if model else 2, 3) for item in TIMED)
    design, errors = TWENTY.but(scoring={"prior_mean": 3, "prior_sd": 2}), []
    for answers in (100, 1500):
        found = Sampler(bank, design, truth=Truth(calibration=answers)).tested
        assert (found.ids, found.uncertain) == (bank.ids, True)
        assert found.seconds.tolist() == bank.seconds.tolist()
        theta = np.array([[1], [3], [5]])
        gaps = found.parameters.expected_score(theta) - bank.parameters.expected_score(theta)
        errors.append(np.sqrt(np.mean(gaps**2)))
    assert errors[1] < min(errors[0] / 2, 0.02)


def test_calibration_error_costs_reliability_and_the_intervals_allow_for_it():
    exact, rough = (
        cat.simulate(PLAIN, TWENTY.but(stopping={"max_items": 8}), truth=truth)
        for truth in ({}, {"calibration": 100})
    )
    assert np.array_equal(rough.true_theta, exact.true_theta)
    assert rough.metrics["reliability"] < exact.metrics["reliability"] - 0.01
    assert "estimated from 100 answers an item" in rough.assumed
    assert rough.metrics["coverage"] == pytest.approx(0.9, abs=0.03)


def test_a_comparison_gives_every_test_the_same_estimates_as_a_simulation():
    truth = {"calibration": 50, "strand_correlation": 0.8}
    alone = cat.simulate(STRANDED, TWENTY, examinees=300, truth=truth)
    study = {"designs": [TWENTY], "forms": [{"length": 9}], "examinees": 300, "truth": truth}
    tests = cat.compare(bank=STRANDED, **study).conditions[0].tests
    assert {test.scale.bank for test in tests} == {alone.bank} != {STRANDED}
    assert tests[-1].metrics["rmse"] == pytest.approx(alone.metrics["rmse"])


def test_the_population_is_the_designs_own_and_the_output_says_all_that_was_assumed():
    design = TWENTY.but(scoring={"prior_mean": 3, "prior_sd": 2}, timing={"test_minutes": 90})
    run = cat.simulate("asvab-like", design, examinees=2000)
    assert (run.true_theta.mean(), run.true_theta.std()) == pytest.approx((3, 2), abs=0.1)
    assert run.assumed == (
        "Assumed: normal, mean 3, SD 2; sections correlate 0.8; strands correlate 0.95; "
        "no calibration error; log times have SDs of 0.3 by person and 0.5 by item; "
        "time limits apply."
    )
    assert run.assumed in run.text()[-1]
    assert run.assumed in cat.compare(designs=[design], forms=["fixed"], examinees=50).text()


def test_memory_hardly_grows_with_arms():
    def peak(arms):
        sweep = {"stopping.max_items": list(range(10, 10 + arms))}
        tracemalloc.start()
        try:
            cat.compare(designs=[TWENTY], forms=[], sweep=sweep, examinees=20, workers=1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(12) - peak(2) < 10 * 400_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"truth": {"strand_correlation": 1.1}}, "strand_correlation"),
        ({"truth": {"calibration": 5}}, "calibration"),
        ({"truth": {"calibration": 200}, "true_bank": PLAIN}, "no true bank"),
        ({"truth": {"bank": PLAIN}, "true_bank": PLAIN}, "once"),
        ({"truth": {"strands": 1}}, "strands"),
    ],
)
def test_bad_assumptions_are_refused(options, message):
    with pytest.raises(cat.InputError, match=message):
        cat.simulate(PLAIN, TWENTY, **options)


def test_calibration_error_is_simulated_for_items_with_steps():
    bank, design = cat.Bank(mixed_bank().items[:24]), cat.Design(stopping={"max_items": 8})
    exact, rough = (
        cat.simulate(bank, design, examinees=2000, truth=truth)
        for truth in (None, {"calibration": 300})
    )
    assert [item.max_score for item in rough.bank] == [item.max_score for item in bank]
    assert rough.bank.fingerprint != bank.fingerprint
    assert exact.metrics["rmse"] < rough.metrics["rmse"] < 1.3 * exact.metrics["rmse"]


def test_a_true_bank_must_have_the_same_scores():
    bank = cat.Bank(cat.Item(f"q{n}", b=0) for n in range(3))
    true = cat.Bank([*bank.items[:2], cat.Item("q2", model="gpcm", steps=(0, 1))])
    with pytest.raises(cat.InputError, match="another highest score for 'q2'"):
        cat.simulate(bank, cat.Design(stopping={"max_items": 2}), true_bank=true)
