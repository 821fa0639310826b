"""Pooling, items that do not belong, and awkward data."""

import json

import numpy as np
import polars as pl
import pytest

import cat_engine as cat
from cat_engine.dimensionality import from_prefixes, strands
from cat_engine.irt.estimators import as_answers
from simulations import nlsy79


def sample(correlation=0.95, people=2000, seed=0):
    return nlsy79.two_strands(correlation, people, (12, 10), seed)


def test_the_nlsy79_study_finds_what_was_planted():
    found, normed = nlsy79.analyse(*nlsy79.survey())
    assert found.pools == (("WK", "PC"), ("AR", "MK"))
    assert [misfit.item for misfit in found.misfits] == ["PC15"]
    assert len(normed.norms.cohorts) == 24
    assert list(normed.scales) == ["WK", "PC", "AR", "MK", "WK_PC", "AR_MK"]
    assert [own.strand for own in found.pooled_parameters] == ["WK", "PC", "AR", "MK"]
    assert "PC15" in found.pooled_parameters[1].items
    assert all(0 < own.gaps.max() < 0.03 for own in found.pooled_parameters)
    for scale in normed.scales.values():
        assert normed.gradient(scale.score) > 0.08
        assert abs(normed.gradient(scale.z)) < 0.003


@pytest.mark.parametrize(("truth", "verdict"), [(0.95, "pool"), (0.6, "keep apart")])
def test_the_verdict_holds_over_seeds(truth, verdict):
    pairs = [cat.dimensions(sample(truth, seed=seed)).pairs[0] for seed in range(8)]
    assert {pair.verdict for pair in pairs} == {verdict}
    assert np.mean([pair.correlation for pair in pairs]) == pytest.approx(truth, abs=0.015)
    assert sum(pair.interval[0] <= truth <= pair.interval[1] for pair in pairs) >= 6


def test_too_little_evidence_is_undecided_and_does_not_pool():
    found = cat.dimensions(sample(0.85, people=400))
    assert (found.pairs[0].verdict, found.pools) == ("undecided", (("A",), ("B",)))


def test_a_chain_of_close_strands_is_not_one_pool():
    def pair(names, correlation):
        verdict = "pool" if correlation > 0.85 else "keep apart"
        return strands.StrandPair(*names, 1000, correlation, 0, (correlation,) * 2, verdict)

    pairs = [pair("AB", 0.9), pair("BC", 0.93), pair("AC", 0.7)]
    assert strands.pools("ABC", pairs) == [("A",), ("B", "C")]


def test_an_easy_and_a_hard_strand_of_one_ability_pool_despite_guessing():
    rng = np.random.default_rng(0)
    items = cat.Parameters.of(2.5, np.linspace(-2, 2, 30), 0.25)
    right = (rng.random((6000, 30)) < items.probability(rng.normal(size=(6000, 1)))).astype(int)
    found = cat.dimensions(right, strands=["easy"] * 15 + ["hard"] * 15)
    assert found.structures["all items"].by_strand.correlations[0, 1] < 0.85
    assert found.pairs[0].correlation > 0.97
    assert not found.misfits
    unnamed = cat.dimensions(right)
    assert unnamed.structures["all items"].scree.factors > 1
    assert unnamed.verdicts[0].startswith("The items measure one thing")


def test_two_abilities_are_found_without_named_strands():
    found = cat.dimensions(sample(0.5).to_numpy())
    assert found.verdicts[0].startswith("The items measure more than one thing")
    sides = sorted(found.structures["all items"].sides(), key=len)
    assert sides == [list(found.items[12:]), list(found.items[:12])]
    assert all(item in found.verdicts[1] for item in found.items)


def test_misplaced_reversed_and_random_items_are_named():
    responses = sample(0.4, 4000).rename({"B02": "A13"})
    noise = np.random.default_rng(5).integers(0, 2, 4000)
    found = cat.dimensions(responses.with_columns(A03=1 - pl.col("A03"), B11=noise))
    reasons = {misfit.item: misfit.reason for misfit in found.misfits}
    assert reasons.keys() == {"A03", "A13", "B11"}
    assert "negatively" in reasons["A03"]
    assert "more on B" in reasons["A13"]
    assert "weakly" in reasons["B11"]


def test_unusable_items_and_pairs_are_named():
    row = pl.int_range(pl.len())
    responses = sample().with_columns(
        pl.when(row < 1000).then("A01").name.keep(),
        pl.when(row >= 1000).then("B01").name.keep(),
        A20=1,
        A21=pl.lit(None, pl.Int8),
        A22=pl.when(row < 5).then("A02"),
        C1="A03",
    )
    found = cat.dimensions(responses, blank="not-presented")
    assert found.left_out == {
        "A20": "everybody answered it alike",
        "A21": "never presented",
        "A22": "too few answers, or nearly all alike",
    }
    assert all(name in " ".join(found.notes) for name in ("A01–B01", "A03–C1", "more: C1"))
    assert found.pairs[0].verdict == "pool"


def test_strands_that_nobody_took_together_are_undecided():
    frame = sample()
    responses = pl.concat([frame[:1000, :12], frame[1000:, 12:]], how="diagonal")
    found = cat.dimensions(responses, blank="not-presented")
    assert (found.pairs[0].verdict, found.pairs[0].people) == ("undecided", 0)
    assert "Undecided" in found.report()


def test_a_long_table_equals_a_wide_one():
    wide = sample(people=500)
    long = wide.with_row_index("id").unpivot(
        index="id", variable_name="item", value_name="response"
    )
    one, other = (cat.dimensions(table, split=False) for table in (wide, long))
    assert other.polychorics == pytest.approx(one.polychorics)
    assert other.pairs[0].correlation == pytest.approx(one.pairs[0].correlation, abs=1e-4)


def test_weights_decide_whose_correlation_counts():
    responses = pl.concat([sample(0.95), sample(0.3)]).with_columns(
        weight=np.repeat([200, 1], 2000)
    )
    assert cat.dimensions(responses, weights="weight").pairs[0].correlation > 0.92


def test_adaptive_data_draw_a_warning_and_still_give_the_latent_correlation():
    rng = np.random.default_rng(0)
    theta = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 3000)
    items, columns = cat.Parameters.of(1.8, np.repeat([0, -1, 1], 8), 0.2), []
    for own in theta.T:
        right = (rng.random((3000, 24)) < items.probability(own[:, None])).astype(float)
        able = right[:, :8].sum(axis=1) > 4
        right[able, 8:16] = right[~able, 16:] = np.nan
        columns.append(right)
    with pytest.warns(UserWarning, match="depends on ability"):
        found = cat.dimensions(
            np.hstack(columns), strands="A" * 24 + "B" * 24, blank="not-presented"
        )
    assert found.pairs[0].correlation == pytest.approx(0.7, abs=0.04)


@pytest.mark.filterwarnings("error::UserWarning")
def test_booklets_and_patterns_with_frequencies(data):
    timss = cat.dimensions(data / "timss/scored.csv", ignore=["IDBOOK"], blank="not-presented")
    assert len(timss.items) == 174
    assert timss.structures["all items"].one_factor.adjusted.rmsea < 0.05
    lsat = cat.dimensions(data / "lsat/lsat7_patterns.csv")
    assert lsat.explored_on + lsat.confirmed_on == lsat.people == 1000


def test_a_banks_content_outranks_prefixes():
    responses = sample()
    items = [
        cat.Item(i, "verbal", "odd" if int(i[1:]) % 2 else "even", b=0) for i in responses.columns
    ]
    assert list(cat.dimensions(responses, cat.Bank(items)).strands) == ["odd", "even"]
    assert len(cat.dimensions(responses, cat.Bank(items), only=["odd"]).items) == 11


def test_prefixes():
    ids = ["WK-07", "wk8", "PC_a", "PC.2", "apple", "12", "13"]
    assert from_prefixes(ids) == ["WK", "WK", "PC", "PC", "", "", ""]


@pytest.mark.parametrize(
    ("shape", "message"), [((20, 10), "60 people"), ((300, 3), "4 items"), ((2, 1001), "limit")]
)
def test_too_little_or_too_much_is_refused(shape, message):
    with pytest.raises(cat.InputError, match=message):
        cat.dimensions(np.random.default_rng(0).integers(0, 2, shape))


def test_the_command(cli, tmp_path):
    path, report, out = tmp_path / "answers.csv", tmp_path / "r.html", tmp_path / "loadings.csv"
    sample(people=1500).rename({"A01": "A<b>$x^$"}).write_csv(path)
    ran = cli("dimensions", path, "--items", "*", "--report", report, "--out", out)
    assert "A and B can be pooled" in ran.out
    assert "RMSR 0.08" in ran.out
    assert "A&lt;b&gt;$x^$" in report.read_text("utf-8")
    assert pl.read_csv(out).filter(set="B").height == 10
    printed = json.loads(cli("dimensions", path, "--items", "*", "--json", "--whole-sample").out)
    assert (printed["pools"], printed["confirmed_on"]) == ([["A", "B"]], 1500)
    assert "is an input" in cli("dimensions", path, "--items", "*", "--out", path).err
    assert "same place" in cli("dimensions", path, "--items", "*", "--out", "-", "--json").err


def test_five_traits_and_seven_reversed_items_appear_in_the_bfi(data):
    keys = pl.read_csv(data / "bfi/keys.csv")
    answers = cat.load_responses(data / "bfi/responses.csv", blank="not-presented")
    found = cat.dimensions(answers, strands=[""] * 25, split=False)
    whole = found.structures["all items"]
    assert found.verdicts[0].startswith("The items measure more than one thing: 5 eigenvalues")
    assert sorted(whole.sides(5)) == sorted(keys.group_by("trait").agg("item")["item"].to_list())
    reasons = {misfit.item: misfit.reason for misfit in found.misfits}
    assert reasons == dict.fromkeys(keys.filter(reversed=1)["item"], strands.REVERSED)


def test_reversing_ratings_changes_only_signs():
    rng = np.random.default_rng(0)
    items = cat.irt.Graded.of(2, np.linspace(-1, 1, 10)[:, None] + [-1, 0, 1])
    theta = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 1500).repeat(5, axis=1)
    scores, seen = items.draw(theta, rng.random((1500, 10))), rng.random((1500, 10)) < 0.95
    signs = np.where(np.isin(range(10), [1, 3, 7]), -1, 1)
    plain, turned = (
        cat.dimensions(
            cat.Responses(tuple("abcdefghij"), as_answers(own, seen)), strands="XXXXXYYYYY"
        )
        for own in (scores, np.where(signs < 0, 3 - scores, scores))
    )
    assert turned.polychorics == pytest.approx(plain.polychorics * np.outer(signs, signs), abs=1e-4)
    assert turned.pairs[0].correlation == pytest.approx(plain.pairs[0].correlation)
    assert plain.pairs[0].correlation == pytest.approx(0.7, abs=0.04)
    assert turned.verdicts[0].startswith("2 eigenvalues exceed chance, and 2 exploratory")
    assert not plain.misfits and [misfit.item for misfit in turned.misfits] == ["b", "d", "h"]
