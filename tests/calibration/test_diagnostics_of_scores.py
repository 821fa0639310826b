"""Diagnostics of partial credit items and ratings."""

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

import cat_engine as cat
from cat_engine.calibration.diagnostics.classical import coefficient_alpha
from cat_engine.calibration.diagnostics.dif import mantel_haenszel
from cat_engine.irt.estimators import as_answers
from simulations import flag_rates

BANK = cat.Bank(
    [
        cat.Item("1", a=1.3, b=0.2, c=0.2),
        cat.Item("2", a=0.8, model="gpcm", steps=(0.9, -0.6, 1.1)),
        cat.Item("3", a=1.9, model="grm", steps=(-1.0, 0.7)),
        cat.Item("4", a=1.0, b=-0.5),
        cat.Item("5", a=1.5, model="grm", steps=(-1.5, -0.2, 0.6, 1.4)),
    ]
)


def drawn(people, seed=0):
    rng = np.random.default_rng(seed)
    return BANK.parameters.draw(rng.normal(size=(people, 1)), rng.random((people, len(BANK))))


def ratings(frame, **fields):
    scores = frame.to_numpy().astype(float)
    answers = as_answers(np.nan_to_num(scores), np.isfinite(scores))
    return cat.Responses(tuple(frame.columns), answers, **fields)


@pytest.fixture(scope="module")
def bfi(data):
    return pl.read_csv(data / "bfi/responses.csv")


def test_classical_statistics_mean_squares_and_q3_match_the_obvious_way():
    scores = drawn(500)
    result = cat.diagnose(cat.Responses(BANK.ids, as_answers(scores)), BANK)
    frame, found = result.frame(), result.sections["main"].diagnostics
    rest = scores.sum(axis=1, keepdims=True) - scores
    assert frame["mean"].to_numpy() == pytest.approx(scores.mean(axis=0))
    assert frame["n_2"].fill_nan(None).to_list() == [
        None,
        *(scores[:, 1:3] == 2).sum(axis=0),
        None,
        sum(scores[:, 4] == 2),
    ]
    assert frame["correlation"].to_numpy() == pytest.approx(
        np.corrcoef(scores.T, rest.T).diagonal(5)
    )
    covariance = np.cov(scores.T)
    alpha = 5 / 4 * (1 - covariance.trace() / covariance.sum())
    sparse = coefficient_alpha(cat.Responses(BANK.ids, csr_array(as_answers(scores))))
    assert (found.alpha.value, sparse.value) == pytest.approx((alpha, alpha))
    residuals = scores - BANK.parameters.expected_score(found.people.theta[:, None])
    q3 = np.corrcoef(residuals.T)[found.pairs.first, found.pairs.second]
    assert found.pairs.q3 == pytest.approx(q3 - q3.mean())

    ((mean, sd),), z = found.fit.populations.values(), np.linspace(-7, 7, 281)
    p = BANK.parameters[:, None].probabilities(mean + sd * z)
    posterior = p[scores, np.arange(5)].prod(axis=1) * np.exp(-z * z / 2)
    posterior /= posterior.sum(axis=1, keepdims=True)
    for j in range(5):
        expected = np.arange(5) @ p[:, j]
        variance = np.arange(5) ** 2 @ p[:, j] - expected**2
        squares = posterior * (scores[:, j, None] - expected) ** 2
        infit, outfit = (
            squares.sum() / (posterior @ variance).sum(),
            (squares @ (1 / variance)).mean(),
        )
        assert frame["infit", "outfit"].row(j) == pytest.approx((infit, outfit), abs=1e-3)


def test_s_x2_is_a_chi_square_on_a_mixed_form():
    samples = (cat.Responses(BANK.ids, as_answers(drawn(1000, seed))) for seed in range(25))
    tests = [cat.diagnose(own, BANK).sections["main"].diagnostics.item_fit for own in samples]
    statistics, df = np.array([test[:2] for test in tests]).mean(axis=0)
    assert statistics == pytest.approx(df, rel=0.2)
    assert statistics.sum() == pytest.approx(df.sum(), rel=0.08)


def test_s_x2_of_ratings_matches_mirt(bfi):
    """mirt 1.46.1: `itemfit` on the complete rows."""
    result = cat.calibrate(ratings(bfi.select("^N.$").drop_nulls()), model="grm", priors=False)
    test = result.sections["main"].diagnostics.item_fit
    assert test.statistic == pytest.approx([99.19, 138.75, 88.97, 114.46, 115.41], abs=0.15)
    assert test.df.tolist() == [56, 55, 64, 71, 72]


def test_mantels_test_matches_r_and_a_few_blanks_leave_one_form(bfi):
    """coin 1.4.3: `independence_test(score ~ group | total)`."""
    responses = ratings(bfi.select("^N.$"), groups=bfi["group"].to_numpy())
    result, rows = cat.calibrate(responses, model="grm"), bfi.select("group", "^N.$").drop_nulls()
    found = result.frame()
    expected = [24.9664405, 0.0992884645, 4.32388117, 49.1410434, 82.4666896]
    assert found["dif_chi_square"].to_list() == pytest.approx(expected)
    rows = rows.with_columns(total=pl.sum_horizontal("^N.$"))
    with_rest = rows.select(pl.corr("N1", pl.col("total") - pl.col("N1"))).item()
    assert found["correlation"][0] == pytest.approx(with_rest, abs=0.005)
    assert result.sections["main"].diagnostics.item_fit_name == "S-X²"
    women = rows.filter(group="female").group_by("total").agg(matched=pl.mean("N5"))
    men = rows.filter(group="male").join(women, "total")
    assert found["dif_smd"][4] == pytest.approx((men["N5"] - men["matched"]).mean())


def test_the_cumulative_odds_ratio_and_its_error_hold_in_thin_strata():
    rng, cuts = np.random.default_rng(0), np.array([-np.inf, -1, 0, 1.5, np.inf])
    below = 1 / (
        1 + np.exp(np.linspace(-2, 2, 40)[:, None] - cuts + np.reshape([0, -0.8], (2, 1, 1)))
    )
    counts = [
        rng.multinomial(n, np.diff(own), (3000, 40)) for n, own in zip((9, 4), below, strict=True)
    ]
    found = mantel_haenszel(*(own.transpose(2, 0, 1) * 1.0 for own in counts), 3)
    assert found.delta.mean() == pytest.approx(-2.35 * 0.8, abs=0.03)
    assert found.se.mean() == pytest.approx(found.delta.std(), rel=0.04)


def test_a_reversed_item_is_flagged_and_its_partners_are_not(bfi):
    given, turned = (
        cat.calibrate(ratings(own), model="gpcm", priors=False).sections["main"]
        for own in (bfi.select("^A.$"), bfi.select("^A.$").with_columns(A1=5 - pl.col("A1")))
    )
    assert [flag.item for flag in given.flags if flag.kind == "reversed"] == ["A1"]
    assert not {"reversed", "weak", "miskey"} & {flag.kind for flag in turned.flags}
    assert given.diagnostics.pairs.q3 == pytest.approx(turned.diagnostics.pairs.q3, abs=1e-3)
    scores = drawn(400)
    scores[:, 4] = 4 - scores[:, 4]
    flags = cat.diagnose(cat.Responses(BANK.ids, as_answers(scores)), BANK).sections["main"].flags
    assert [flag.item for flag in flags if flag.kind in ("reversed", "miskey")] == ["5"]


def test_sparse_scores_are_flagged_and_disordered_steps_are_not():
    bank, responses = flag_rates.sample((1500, 8, 8, False, "gpcm"), False, 0)
    assert any(item.steps != tuple(sorted(item.steps)) for item in bank)
    column = responses.answers[:, 2]
    column[np.flatnonzero(column == 2)[3:]] = 1
    result = cat.calibrate(responses, model="gpcm")
    assert [(flag.item, flag.text[-15:]) for flag in result.sections["main"].flags] == [
        ("3", "(score 2 has 3)")
    ]
    page = result.report()
    assert "How many people got each score" in page and "number right" not in page


def test_flags_find_planted_faults_in_ratings_and_little_else():
    rates = flag_rates.rates(flag_rates.DESIGNS["graded, 3,000 × 12"], range(2))
    alarms, power = rates.pop("person")
    assert 0.004 < alarms < 0.015 and power > 0.5
    assert {kind: power for kind, (_, power) in rates.items()} == dict.fromkeys(rates, 1)
    assert sum(alarms for alarms, _ in rates.values()) == 0
