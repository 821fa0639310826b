import json
from datetime import date

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm, spearmanr, truncnorm

import cat_engine as cat
from tests.support import random_parameters

pytestmark = pytest.mark.filterwarnings("ignore:percentiles among only")

SUBTESTS = {"AR": 30, "WK": 35, "PC": 15, "MK": 25, "NO": 50}


def people(count=600, years=1, seed=0):
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=count)
    raw = {name: rng.binomial(length, norm.cdf(theta)) for name, length in SUBTESTS.items()}
    born = np.datetime64("1957-01-01") + rng.integers(0, 365 * years, count)
    weight = rng.lognormal(0, 0.6, count)
    return pl.DataFrame({"theta": theta, **raw, "birth_date": born, "weight": weight})


def slow_percentiles(scores, weights, cohorts=0):
    scores, weights = np.array(scores, float), np.array(weights, float)
    peers = np.broadcast_to(np.equal.outer(cohorts, cohorts), (len(scores),) * 2)
    difference = np.subtract.outer(scores, scores)
    below = (difference > 1e-7) + (abs(difference) <= 1e-7) / 2
    return 100 * (below * peers) @ weights / (peers @ weights)


def cohorts(frame, months):
    return ((frame["birth_date"].dt.month() - 1) // months).to_numpy()


@given(st.lists(st.tuples(st.integers(-3, 3), st.floats(0.1, 50)), min_size=1, max_size=40))
def test_percentiles_are_weighted_with_half_weight_for_ties(rows):
    scores, weights = zip(*rows, strict=True)
    found = cat.norm({"theta": scores, "weight": weights}, weights="weight").scales["theta"]
    assert found.percentile == pytest.approx(slow_percentiles(scores, weights))


def test_what_people_weigh_is_not_taken_for_a_sampling_weight():
    sample = {"theta": [0.0, 1.0], "weight": [60, 90]}
    with pytest.raises(cat.InputError, match=r'what people weigh.*`weights="none"`'):
        cat.norm(sample)
    for weights, expected in ("none", [25, 75]), ("weight", [20, 70]):
        found = cat.norm(sample, weights=weights).scales["theta"]
        assert found.percentile == pytest.approx(expected)


def test_a_grade_saved_with_a_point_keeps_its_name():
    normed = cat.norm({"theta": [0.0, 1.0], "grade": ["4.0", "4"]}, group="grade", min_cohort=1)
    published = [{"grade": "4.0", "reading_theta": 0, "percentile": 50, "reference_group": "all"}]
    assert normed.norms.label(0) == cat.load_norms(published).label(0) == "grade 4"


def test_birth_cohorts_are_four_months_wide():
    frame = people()
    normed = cat.norm(frame, by="birth")
    expected = slow_percentiles(frame["theta"], frame["weight"], cohorts(frame, 4))
    assert [c.born_from for c in normed.norms.cohorts] == [date(1957, m, 1) for m in (1, 5, 9)]
    assert normed.frame()["percentile"].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert normed.frame()["z"].to_numpy() == pytest.approx(norm.ppf(expected / 100), abs=1e-6)


@pytest.mark.parametrize("tied", [7, 8])
def test_more_than_seven_ties_get_the_expected_normal_value(tied):
    z = cat.norm({"theta": [*np.linspace(-2, 1, 100 - tied), *[2.0] * tied]}).scales["theta"].z
    tail = truncnorm(norm.isf(tied / 100), np.inf).mean()
    assert z[-1] == pytest.approx(tail if tied > 7 else norm.isf(tied / 200))


def test_ties_in_the_middle_take_their_own_fractile():
    z = cat.norm({"theta": [-1] * 10 + [0] * 30 + [1] * 60}).scales["theta"].z
    assert z[20] == pytest.approx(truncnorm(*norm.ppf([0.1, 0.4])).mean())
    assert z.mean() == pytest.approx(0)


def test_afqt_3_follows_the_paper():
    frame = people()

    def rank(scores):
        return slow_percentiles(scores, frame["weight"], cohorts(frame, 3))

    verbal = rank(rank(frame["WK"]) + rank(frame["PC"]))
    expected = rank(rank(frame["MK"]) + rank(frame["AR"]) + 2 * verbal)
    normed = cat.norm(frame, "afqt-3")
    assert len(normed.norms.cohorts) == 4
    assert normed.scales["afqt"].percentile == pytest.approx(expected)
    again = cat.norm(frame[:50], "afqt-3", norms=normed.norms)
    assert again.scales["afqt"].percentile == pytest.approx(expected[:50])


def test_afqt_1_and_2_ignore_age():
    frame = people()
    ar, wk, pc, mk, no = (frame[name].to_numpy() for name in SUBTESTS)
    first = cat.norm(frame.rename({"NO": "speed"}), "afqt-1", columns=["NO=speed"]).scales["afqt"]
    assert first.percentile == pytest.approx(
        slow_percentiles(ar + wk + pc + no / 2, frame["weight"])
    )
    linear = {"subtest": ["VE", "AR", "MK"], "slope": [1, 1.5, 2], "intercept": [10, 20, 25]}
    lookup = [
        {"subtest": name, "raw": raw, "standard": slope * raw + intercept}
        for name, slope, intercept in zip(*linear.values(), strict=True)
        for raw in range(51)
    ]
    total = 2 * (wk + pc + 10) + 1.5 * ar + 20 + 2 * mk + 25
    for conversions in (linear, lookup):
        second = cat.norm(frame, "afqt-2", conversions=conversions).scales["afqt"]
        assert second.score == pytest.approx(total)
        assert second.percentile == pytest.approx(slow_percentiles(total, frame["weight"]))
    published = {"afqt_sum": [0, 400], "percentile": [0, 100]}
    looked_up = cat.norm(frame, "afqt-2", conversions=linear, norms=published).scales["afqt"]
    assert looked_up.percentile == pytest.approx(total / 4)
    with pytest.raises(cat.InputError, match="no VE score of 0"):
        cat.norm(frame, "afqt-2", conversions=lookup[1:])
    with pytest.raises(cat.InputError, match="needs `conversions=`"):
        cat.norm(frame, "afqt-2")


def test_real_scores_rank_as_the_published_afqt_does(data):
    frame = pl.read_csv(data / "nlsy79/scores.csv")
    ours = cat.norm(frame, "afqt-3", months=0).scales["afqt"].percentile
    assert spearmanr(ours, frame["AFQT_percentile"]).statistic > 0.96


def test_births_out_of_range_join_an_end_cohort_only_if_near_or_if_a_range_is_stated():
    frame = people()
    strays = frame[:2].with_columns(birth_date=pl.Series([date(1931, 6, 1), date(1958, 2, 1)]))
    frame = pl.concat([strays, frame])
    stated = cat.norm(frame, born=(date(1957, 1, 1), date(1957, 12, 31)))
    assert stated.cohort[:2].tolist() == [0, 2]
    with pytest.warns(UserWarning, match="far outside.*: 1"):
        inferred = cat.norm(frame, by="birth")
    assert inferred.cohort[:2].tolist() == [-1, 2]
    assert inferred.norms == cat.norm(frame[1:], born=(None, date(1957, 12, 31))).norms


def test_people_without_a_score_a_date_or_a_weight():
    frame = people()
    extra = frame[:3].with_columns(
        theta=pl.Series([None, 0.0, 9.0]),
        birth_date=pl.Series([date(1957, 1, 1), None, date(1957, 1, 1)]),
        weight=pl.Series([1.0, 1.0, 0.0]),
    )
    with pytest.warns(UserWarning, match="without a birth date"):
        normed = cat.norm(pl.concat([extra, frame]), by="birth")
    assert normed.norms == cat.norm(frame, by="birth").norms
    assert normed.frame()["z"][:3].is_finite().to_list() == [None, None, True]


def test_facts_are_matched_by_id_and_dates_may_be_a_year_and_a_month():
    frame = people().with_row_index("id")
    born = pl.col("birth_date").dt
    facts = frame.select("id", "weight", year=born.year(), month=born.month()).reverse()
    joined = cat.norm(frame["id", "theta"], people=facts, birth_date="year,month", by="birth")
    assert joined.norms == cat.norm(frame, by="birth").norms
    renamed = facts.rename({"id": "Participant ID"})
    again = cat.norm(frame["id", "theta"], people=renamed, birth_date="year,month", by="birth")
    assert again.norms == joined.norms
    with pytest.raises(cat.InputError, match="'599' is not in"):
        cat.norm(frame["id", "theta"], people=facts[1:], by="none")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"AR": -4}, {"procedure": "afqt-3"}, "column AR.*if it is a code"),
        ({"theta": -999}, {}, "if it is a code"),
        ({"weight": -1}, {"by": "none"}, "negative"),
        ({"id": pl.lit("Total")}, {}, "delete that row"),
        ({"theta": None}, {"by": "birth"}, "nobody"),
        ({}, {"columns": ["theta", "AR"]}, "separate"),
        ({}, {"procedure": "afqt-1", "months": 3}, "not by age"),
    ],
)
def test_unusable_scores_are_refused(change, options, message):
    with pytest.raises(cat.InputError, match=message):
        cat.norm(people().with_columns(**change), **options)


def test_a_saved_table_is_compact_and_close():
    scores = np.minimum(np.random.default_rng(0).normal(size=100_000), 2).round(6)
    normed = cat.norm({"theta": scores})
    small, share = normed.norms.scales()["theta"], normed.scales["theta"].percentile / 100
    assert len(small.scores) < 100
    allowed = np.maximum(np.sqrt(share * (1 - share)) / 2, 1e-3)
    assert (abs(small.percentile(scores) - 100 * share) <= allowed + 1e-9).all()


@pytest.mark.parametrize("suffix", [".json", ".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize(
    "options",
    [
        {"by": "birth"},
        {"months": 0},
        {"columns": ["AR"], "by": "birth"},
        {"test_date": "1967-01-01"},
    ],
)
def test_a_table_reads_back_from_every_format(tmp_path, suffix, options):
    normed = cat.norm(people(200), reference_group="=recruits, 1980", **options)
    normed.save(tmp_path / f"norms{suffix}")
    loaded = cat.load_norms(tmp_path / f"norms{suffix}")
    assert (loaded.kind, loaded.reference_group) == (normed.norms.kind, "=recruits, 1980")
    for own, other in zip(loaded.cohorts, normed.norms.cohorts, strict=True):
        assert own.but(scales={}) == other.but(scales={})
        for name, scale in other.scales.items():
            assert own.scales[name].scores == pytest.approx(scale.scores, abs=1e-12)
            assert own.scales[name].percentiles == pytest.approx(scale.percentiles, abs=1e-12)


def test_newer_or_broken_tables_are_refused(tmp_path):
    path = tmp_path / "norms.json"
    path.write_text(json.dumps({"format": "cat-engine/norms", "version": 3}))
    for source, message in [
        (path, "newer release"),
        ({"theta": [0], "percentile": [50], "version": [3]}, "newer release"),
        ({"theta": [0, 1], "percentile": [60, 40]}, "row 2"),
        ({"theta": [0, 1], "percentile": [0.5, 0.84]}, "0 to 100"),
    ]:
        with pytest.raises(cat.InputError, match=message):
            cat.load_norms(source)


def test_scales_match_sections_in_any_case():
    norms = cat.norm(people().select(MATH_THETA="theta", COMPOSITE_THETA="theta")).norms
    norms.require(["math"])
    assert list(norms.scales(None, ["math"])) == ["math", "composite"]


def test_norms_of_raw_scores_are_never_applied_to_theta():
    raw = cat.norm(people().select(main="AR"), columns=["main"]).norms
    bank = cat.Bank.from_parameters(random_parameters(10))
    with pytest.raises(cat.InputError, match="norms of raw scores"):
        cat.AdaptiveTest(bank, cat.Design(stopping={"max_items": 5}, scoring={"norms": raw}))
    with pytest.raises(cat.InputError, match="norms of raw scores"):
        cat.norm(people(), norms=raw)


@pytest.mark.parametrize("sections", [["math"], ["verbal", "math"]])
def test_score_norm_and_a_session_agree(cli, tmp_path, monkeypatch, sections):
    monkeypatch.chdir(tmp_path)
    frame, items = people(), random_parameters(12)
    bank = cat.Bank(
        cat.Item(f"q{n}", sections[n % len(sections)], a=items.a[n], b=items.b[n], c=items.c[n])
        for n in range(12)
    )
    cat.save_bank(bank, "bank.csv")
    chance = items.probability(frame["theta"].to_numpy()[:, None])
    right = np.random.default_rng(1).random(chance.shape) < chance
    answers = pl.DataFrame(right.astype(int), bank.ids).with_row_index("id")
    answers.with_columns(frame["birth_date"]).write_csv("answers.csv")
    frame["birth_date", "weight"].with_row_index("id").write_csv("people.csv")
    scoring = "score", "answers.csv", "--bank", "bank.csv"
    assert cli(*scoring, "--out", "scores.csv").code == 0
    outputs = "--out", "norms.csv", "--scores-out", "normed.csv", "--report", "r.html"
    assert (
        "3 cohorts"
        in cli("norm", "scores.csv", "--people", "people.csv", "--by", "birth", *outputs).out
    )
    assert cli(*scoring, "--norms", "norms.csv", "--out", "again.csv").code == 0
    column = "composite_percentile" if sections[1:] else "percentile"
    own, again = (pl.read_csv(name)[column].to_numpy() for name in ("normed.csv", "again.csv"))
    assert again == pytest.approx(own, abs=0.26)
    design = f'[stopping]\nmax_items = {12 // len(sections)}\n[scoring]\nnorms = "norms.csv"'
    (tmp_path / "design.toml").write_text(design)
    test = cat.AdaptiveTest(bank, "design.toml")
    for person in range(5):
        session = test.start(birth_date=frame["birth_date"][person])
        while item := session.next_item():
            session.answer(item.id, correct=bool(right[person, bank.ids.index(item.id)]))
        assert session.result().composite.percentile == pytest.approx(again[person], abs=0.02)
    assert (
        json.loads(cli("norm", "scores.csv", "--by", "none", "--json").out)["norms"]["kind"]
        == "theta"
    )


def test_a_cut_is_reached_by_every_score_that_has_its_percentile():
    table = cat.load_norms({"theta": [-2, -1, 1, 2], "percentile": [5, 50, 50, 95]})
    levels = [{"name": "Fail"}, {"name": "Pass", "percentile": 50}]
    design = cat.Design(stopping={"max_items": 2}, scale={"levels": levels})
    bank = cat.Bank([cat.Item("one", b=-1), cat.Item("two", b=1)])
    scores = cat.score(np.array([[1, 0]]), bank, design=design, norms=table)
    assert scores.select("percentile", "level").row(0) == (50, "Pass")
