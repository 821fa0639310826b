from itertools import combinations

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.stats import spearmanr

import cat_engine as cat
from cat_engine.calibration import Priors, fit
from cat_engine.calibration import sample as layout
from cat_engine.calibration.diagnostics import Diagnostics
from cat_engine.calibration.diagnostics.classical import coefficient_alpha
from cat_engine.calibration.diagnostics.people import _spearman, reversals
from cat_engine.calibration.tails import chi_square_tail
from simulations import flag_rates
from tests.calibration.kit import answers, as_responses
from tests.support import random_parameters

ITEMS = random_parameters(15)


def test_sat12_item_32_is_flagged_and_still_scored(data):
    result = cat.calibrate(
        data / "sat12" / "raw.csv", key=data / "sat12" / "key.csv", omitted=["8"]
    )
    miskeys = [flag for flag in result.sections["main"].flags if flag.kind == "miskey"]
    assert [flag.item for flag in miskeys] == ["Item.32"]
    assert "choose 3" in miskeys[0].text and "key 5" in miskeys[0].text
    assert result.bank["Item.32"].scored and "check the key: Item.32" in result.text()[-1]


def test_s_x2_matches_mirt(data):
    responses = cat.load_responses(data / "kolen-brennan" / "responses_X.csv")
    test = Diagnostics(fit(responses, priors=Priors(None, None, (-1.4, 0.5)))).item_fit
    expected = pl.read_csv(data / "expected" / "kolen_brennan_X_mirt_3pl.csv")
    # The two programs join thin cells differently.
    assert np.median(abs(test.statistic - expected["s_x2"].to_numpy())) < 0.5
    assert abs(test.df - expected["df"].to_numpy()).max() <= 2


def test_classical_statistics_and_q3_match_numpy():
    right = answers(ITEMS, 700) > 0
    found = cat.calibrate(right.astype(int)).sections["main"].diagnostics
    rest = right.sum(axis=1, keepdims=True) - right
    correlations = [np.corrcoef(x, y)[0, 1] for x, y in zip(right.T, rest.T, strict=True)]
    assert found.classical.right.proportion == pytest.approx(right.mean(axis=0))
    assert found.classical.right.correlation == pytest.approx(correlations)
    residuals = right - found.fit.parameters.probability(found.people.theta[:, None])
    q3 = np.corrcoef(residuals.T)[found.pairs.first, found.pairs.second]
    assert len(q3) == 105 and found.pairs.q3 == pytest.approx(q3 - q3.mean())


def test_reversals_and_rank_correlations_match_the_obvious_way():
    rng = np.random.default_rng(0)
    right, times = rng.integers(8, size=40), rng.integers(1, 4, 40)
    theta = (right + rng.normal(0, 2, 40)).round()
    people = list(zip(np.repeat(right, times), np.repeat(theta, times), strict=True))
    gaps = [
        (abs(r - s), (r - s) * (t - u) < 0) for (r, t), (s, u) in combinations(people, 2) if r != s
    ]
    expected = np.mean([flipped for _, flipped in gaps]), max(g for g, flipped in gaps if flipped)
    assert reversals(right, theta, times) == pytest.approx(expected)
    assert _spearman(right, theta, times) == pytest.approx(spearmanr(people).statistic)


def test_reliability_is_the_squared_correlation_with_the_truth():
    rng = np.random.default_rng(4)
    theta = rng.standard_normal(6000)
    right = rng.random((6000, 15)) < ITEMS.probability(theta[:, None])
    found = cat.calibrate(right.astype(int)).sections["main"].diagnostics
    truth = np.corrcoef(found.people.theta, theta)[0, 1] ** 2
    assert found.reliability.marginal == pytest.approx(truth, abs=0.02)


def test_sparse_data_give_the_same_diagnostics(monkeypatch):
    bank, responses = flag_rates.sample((1500, 24, 14, False), True, 0)
    dense = cat.diagnose(responses, bank)
    columns = dense.frame().select(pl.selectors.float()).to_numpy()
    flags, fits = dense.flags, dense.sections["main"].diagnostics.people.fit
    monkeypatch.setattr(layout, "_SPARSE_BELOW", 1.0)
    stored = {"answers": csr_array(responses.answers), "choices": csr_array(responses.choices)}
    sparse = cat.diagnose(cat.Responses(**vars(responses) | stored), bank)
    assert sparse.flags == flags and flags
    found = sparse.frame().select(pl.selectors.float()).to_numpy()
    assert found == pytest.approx(columns, nan_ok=True, abs=1e-6)
    assert sparse.sections["main"].diagnostics.people.fit == pytest.approx(fits, abs=1e-6)


@pytest.mark.parametrize("design", [(3000, 30, 30, False), (16000, 60, 30, False)])
def test_flags_find_planted_faults_and_little_else(design):
    rates = flag_rates.rates(design, range(2))
    alarms, power = rates.pop("person")
    assert 0.004 < alarms < 0.015 and power > 0.08
    assert {kind: power for kind, (_, power) in rates.items()} == dict.fromkeys(rates, 1)
    assert rates.pop("weak")[0] < 0.05
    assert sum(alarms for alarms, _ in rates.values()) < 0.02


def test_flags_say_which_way():
    bank, responses = flag_rates.sample((3000, 30, 30, False), True, 0)
    flags = cat.diagnose(responses, bank).flags
    assert any(text.startswith("drift: easier") for text in flags["4"])
    assert any(text.startswith("DIF: harder for group focal") for text in flags["5"])
    assert any(text.startswith("not independent of 7") for text in flags["6"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("people", "count"), [(1, 15), (300, 1), (1, 1), (3, 2)])
def test_a_bank_can_be_checked_against_very_little(people, count):
    bank = cat.Bank.from_parameters(ITEMS)
    result = cat.diagnose(as_responses(answers(ITEMS, people)[:, :count]), bank)
    assert result.bank == bank and len(result.to_dict()["items"]) == count


def test_misfitting_people_keep_their_row_numbers():
    items = cat.Parameters.of(2, np.linspace(-2, 2, 20))
    signs = answers(items, 400)
    signs[:3], signs[9] = 0, np.where(items.b > 0, 1, -1)
    summary = cat.diagnose(as_responses(signs), cat.Bank.from_parameters(items)).to_dict()
    assert summary["sections"]["main"]["misfitting_people"][0]["id"] == "10"


def slow_alpha(right):
    covariance, k = np.cov(right.T), right.shape[1]
    return k / (k - 1) * (1 - covariance.trace() / covariance.sum())


def test_alpha_of_one_form_of_booklets_and_of_neither():
    signs = answers(ITEMS, 600)
    assert coefficient_alpha(as_responses(signs)).value == pytest.approx(slow_alpha(signs > 0))
    each = slow_alpha(signs[:400, 5:] > 0), slow_alpha(signs[400:590, :9] > 0)
    signs[:400, :5] = signs[400:, 9:] = signs[590:, 0] = 0
    expected = np.average(each, weights=[400, 190]), min(each), max(each), 2, 590 / 600
    assert coefficient_alpha(as_responses(csr_array(signs))) == pytest.approx(expected)
    assert coefficient_alpha(as_responses(answers(ITEMS, 600, shown=0.5))) is None


def test_infit_and_outfit_match_the_obvious_way():
    signs = answers(ITEMS, 300, shown=0.8)
    found = cat.calibrate(as_responses(signs), model="1pl").sections["main"].diagnostics
    theta = np.linspace(-7, 7, 281)
    p = found.fit.parameters.probability(theta[:, None])
    posterior = np.exp((signs > 0) @ np.log(p).T + (signs < 0) @ np.log(1 - p).T - theta**2 / 2)
    posterior /= posterior.sum(axis=1, keepdims=True)
    for j, (own, chance) in enumerate(zip(signs.T, p.T, strict=True)):
        weights, variance = posterior[own != 0], chance * (1 - chance)
        squares = weights * ((own[own != 0, None] > 0) - chance) ** 2
        expected = squares.sum() / (weights @ variance).sum(), (squares @ (1 / variance)).mean()
        assert np.array(found.mean_squares)[:, j] == pytest.approx(expected, abs=1e-3)


def test_a_summary_does_not_read_better_than_the_fit():
    items = random_parameters(40)
    result = cat.calibrate(as_responses(answers(items, 15)), model="2pl", min_answers=10)
    told = result.text()
    assert "flattered" in told[0] and "No item could be checked" in told[-1]
    signs = answers(ITEMS, 500)
    signs[5:, :3] = 0
    told = cat.calibrate(as_responses(signs), model="3pl").text()
    assert "NO PARAMETERS for 3 of the 15 items" in told[0] and "Only 12 of 15" in told[-1]


def test_the_page_of_a_rasch_fit_has_every_statistic():
    result = cat.calibrate(as_responses(answers(ITEMS[:6], 200)), model="rasch", design="standard")
    page = result.report()
    assert all(word in page for word in ("Rasch", "Outfit", "Coefficient alpha", "Consistency"))


def test_infit_and_outfit_match_tam(data):
    """TAM 4.3: `msq.itemfit(tam.mml(x))`. Its Rasch model has a free SD, as the 1PL has."""
    result = cat.calibrate(data / "kolen-brennan/responses_X.csv", model="1pl", priors=False)
    found = result.frame()[[0, 1, 2, 34, 35]]
    infit, outfit = [0.9924, 0.9419, 1.05, 1.1217, 1.0343], [1.0442, 0.9113, 1.0865, 1.3868, 1.1649]
    assert (
        pytest.approx(np.array([infit, outfit]), abs=5e-4) == found["infit", "outfit"].to_numpy().T
    )


def test_a_part_of_the_people_misses_no_booklet_that_is_dealt_in_turn():
    for booklets in range(2, 21):
        counts = np.bincount(layout.even_part(60_000, 1 / booklets) % booklets)
        assert counts == pytest.approx([60_000 / booklets**2] * booklets, rel=0.05)


def test_rankings_count_sampling_weights():
    signs, times = answers(ITEMS, 400), np.tile([1.0, 9.0], 200)
    weighted, repeated = (
        cat.calibrate(as_responses(signs, **{name: times})).sections["main"].diagnostics.rankings
        for name in ("weights", "frequencies")
    )
    assert weighted.models[0].reversed == pytest.approx(repeated.models[0].reversed, rel=1e-3)


def test_a_person_who_answered_only_an_item_that_leaves_the_fit():
    rng = np.random.default_rng(0)
    right = (rng.logistic(size=(1001, 10)) < rng.normal(size=(1001, 1))) * 1.0
    right[:, 0], right[-1, 1:] = 1, np.nan
    found, without = (cat.calibrate(rows, blank="not-presented") for rows in (right, right[:-1]))
    pairs = (result.sections["main"].diagnostics.pairs.p for result in (found, without))
    assert next(pairs) == pytest.approx(next(pairs), rel=0.01)


def test_an_infinite_chi_square_is_significant():
    assert [chi_square_tail(np.inf, df) for df in (1, 2, 5)] == [0, 0, 0]
