"""Studies and forms take a design's scale, levels, prior and norms."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import cat_engine as cat
from cat_engine.forms import FormScorer

BANK = cat.Bank(
    cat.Item(f"q{n}", a=1.2, b=b, content="AB"[n % 2])
    for n, b in enumerate(np.linspace(-1, 7, 160).tolist())
)
NORMS = cat.load_norms({"grade": [3, 4, 5], "theta_mean": [2, 3, 4], "theta_sd": [1, 1, 1.2]})
CUTS = [{"theta": 2.8}, {"scaled": 228}, {"percent": 50}, {"percentile": 40}]


def design(cut=CUTS[0], **changes):
    levels = [{"name": "Fail"}, {"name": "Pass", **cut}]
    scale = {"slope": 10, "intercept": 200, "step": 1, "levels": levels, "subscores": "content"}
    scale |= {"reference_group": "pupils"} if "percentile" in cut else {}
    settings = {"stopping": {"max_items": 15}, "scoring": {"prior_mean": 3, "prior_sd": 1.5}}
    return cat.Design(**{"name": "growth", "scale": scale} | settings | changes)


GRADED = design({"percentile": 40}, scoring={"prior_mean": 3, "prior_sd": 1.5, "norms": NORMS})


@pytest.mark.parametrize("cut", CUTS)
def test_a_simulation_s_figures_are_those_of_its_examinees(cut):
    run = cat.simulate(BANK, design(cut), examinees=400, workers=1)
    frame, figures = run.frame(), run.metrics
    assert run.population == "normal, mean 3, SD 1.5"
    wrong = (frame["level"] != frame["true_level"]).mean()
    assert figures["wrong_Pass"] == pytest.approx(wrong) == figures["misplaced"]
    assert 0.03 < wrong < 0.2
    assert run.performance.categories["Pass"] == pytest.approx((frame["level"] == "Pass").mean())
    error = frame["scaled"] - np.floor(200.5 + 10 * frame["true_theta"])
    assert figures["scaled_rmse"] == pytest.approx((error**2).mean() ** 0.5)
    assert frame["percentile"].null_count() == (0 if "percentile" in cut else 400)


def test_a_simulated_pupil_is_tested_and_reported_as_a_live_one():
    run = cat.simulate(BANK, GRADED, group=5, examinees=4, keep="answers", workers=1)
    assert run.population == "grade 5; normal, mean 4, SD 1.2"
    test = cat.AdaptiveTest(BANK, GRADED)
    for given, signs, row in zip(run.given, run.signs, run.frame().rows(named=True), strict=True):
        session = test.start(group="5")
        for position, sign in zip(given, signs, strict=True):
            assert session.next_item().id == BANK.ids[position]
            session.answer(BANK.ids[position], correct=bool(sign > 0))
        live = session.result().composite
        assert (live.scaled, live.level) == (row["scaled"], row["level"])
        assert live.percentile == pytest.approx(row["percentile"])
        assert row["percentile"] == pytest.approx(100 * norm.cdf(row["theta"], 4, 1.2), abs=0.05)
        assert {"A_subscore", "B_subscore_scaled", "level_probability"} <= row.keys()


def test_an_assumed_group_or_age_is_named_and_a_useless_one_refused():
    assert "grade 4 (assumed)" in cat.simulate(BANK, GRADED, examinees=5).text()[-1]
    starts = design(start={"priors": {"K": (0, 1), "1": (1, 1)}})
    assert cat.simulate(BANK, starts, examinees=5, group=1).population.startswith("group 1; ")
    ages = cat.load_norms({"age": [8, 9], "theta_mean": [2, 3], "theta_sd": [1, 1]})
    aged = design(scoring={"prior_mean": 3, "norms": ages})
    assert cat.simulate(BANK, aged, examinees=5, age=9.5).population.startswith("aged 9; ")
    for chosen, who, message in [
        (aged, {"age": 30}, "outside the norms"),
        (aged, {"group": 3}, "needs a design with start.priors"),
        (GRADED, {"age": 9}, "norms by age"),
        (GRADED, {"group": 9}, "no grade '9'"),
    ]:
        with pytest.raises(cat.InputError, match=message):
            cat.simulate(BANK, chosen, examinees=5, **who)


@pytest.mark.parametrize("cut", CUTS)
def test_every_test_of_a_comparison_is_held_to_one_standard(cut):
    plain = design(name="plain", scale={})
    forms = [{"length": 30}, {"kind": "est", "length": 30}]
    result = cat.compare(
        bank=BANK, designs=[design(cut), plain], forms=forms, examinees=600, workers=1
    )
    tests = result.conditions[0].tests
    assert {test.cuts for test in tests} == {("Pass",)}
    assert np.ptp([test.true_categories["Pass"] for test in tests]) == 0
    assert result.test("Fixed").metrics["reliability"] > 0.88
    assert abs(result.test("Fixed", "number right").metrics["bias"]) < 0.06
    assert result.test("EST A").metrics["wrong_Pass"] < result.test("Fixed").metrics["wrong_Pass"]
    assert "For pass or fail" in result.verdict


def test_designs_with_different_levels_are_shown_side_by_side():
    levels = [{"name": "Low"}, {"name": "Mid", "theta": 2}, {"name": "<High>", "theta": 4}]
    designs = [design(), design(name="three", scale={"levels": levels})]
    with pytest.warns(UserWarning, match="cuts or norms of 'three' differ"):
        result = cat.compare(bank=BANK, designs=designs, forms=[], examinees=200, workers=1)
    assert result.frame()["wrong_Mid"].is_null().to_list() == [True, False]
    page = result.report()
    assert "at &lt;High&gt;" in page
    assert "categor" not in page


@pytest.mark.parametrize("method", ["est", "fixed", "parallel"])
@pytest.mark.parametrize("cut", CUTS)
def test_the_table_the_scorer_and_the_saved_design_agree(tmp_path, method, cut):
    length = {} if method == "parallel" else {"length": 15}
    made = cat.assemble(BANK, method, design=design(cut), **length)
    form = made.forms[0]
    table = made.conversion().filter(form=form.name)
    needed = made.summary[0].right_needed["Pass"]
    assert table["level"].to_list() == ["Fail"] * needed + ["Pass"] * (16 - needed)
    standard = cat.AdaptiveTest(BANK, design(cut)).plan.scale.cut_scores[0]
    assert table["theta"][needed - 1] - 0.03 < standard < table["theta"][needed] + 0.03
    right = np.tri(16, 15, -1, bool)
    scores = FormScorer(BANK, form, scale=made.scale).number_right(right)
    assert scores.passed[:, 0].tolist() == (table["level"] == "Pass").to_list()
    cat.assemble(BANK, form, design=design(cut)).save(tmp_path / "form.toml")
    assert cat.assemble(BANK, tmp_path / "form.toml").conversion().equals(table)
    # With equal slopes the number right is sufficient, so a live score is the table's.
    session = cat.AdaptiveTest(BANK, tmp_path / "form.toml").start()
    for place, item in enumerate(form.items):
        assert session.next_item().id == item
        session.answer(item, correct=place < 12)
    live = session.result().composite
    assert (live.scaled, live.level) == table.select("scaled", "level").row(12)


def test_a_fixed_design_s_percent_is_the_form_s_own():
    quiz = design({"percent": 70}, stopping={"max_items": "all"})
    assert cat.assemble(BANK, "fixed", design=quiz, length=20).summary[0].right_needed == {
        "Pass": 14
    }


def test_a_table_has_percentiles_only_of_a_named_group(tmp_path):
    def percentiles(**settings):
        return cat.assemble(BANK, "fixed", length=20, **settings).conversion()

    plain = percentiles(design=design())
    assert plain["percentile"].null_count() == 21
    assert "category" not in plain.columns
    assert percentiles(design=design(), reference_group="pupils")["percentile"].null_count() == 0
    normed = design(scoring={"prior_mean": 3, "norms": NORMS})
    assert percentiles(design=normed)["percentile"].null_count() == 21
    third = percentiles(design=normed, group=3).filter(pl.col("theta") < 5)
    assert third["percentile"].to_numpy() == pytest.approx(
        100 * norm.cdf(third["theta"], 2), abs=0.06
    )
    cat.assemble(BANK, "fixed", design=normed, length=20).save(tmp_path / "form.toml")
    assert cat.load_design(tmp_path / "form.toml").scoring.norms == NORMS


def test_forms_leave_out_what_the_design_excludes():
    retired = design(content={"excluded": [{"content": "b"}]})
    for method in ("est", "fixed"):
        form = cat.assemble(BANK, method, design=retired, length=10).forms[0]
        assert {BANK[item].content for item in form.items} == {"A"}


def test_strands_and_enemies_are_one_whatever_their_case():
    bank = cat.Bank(
        cat.Item(f"q{n}", b=n / 10, content=["Sea", "sea "][n % 2], enemy_group=enemy)
        for n, enemy in enumerate(["Tides", "tides", "", ""])
    )
    assert cat.assemble(bank, "fixed", counts={"SEA": 3}).forms[0].contents(bank) == "3 Sea"
    with pytest.raises(cat.InputError, match="can give 3"):
        cat.assemble(bank, "fixed", length=4)


def test_columns_of_banks_and_abilities_can_be_named(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = {"Code": [f"q{n}" for n in range(30)], "Hard": np.linspace(-2, 2, 30)}
    pl.DataFrame(items).write_csv("bank.csv")
    pl.DataFrame({"Skill": [-1.0, 0.5]}).write_csv("people.csv")
    bank = "--bank", "bank.csv", "--scaling", "1", "--columns"
    assert cli("assemble", "fixed", "--length", "9", *bank, "id=Code,b=Hard").code == 0
    options = "--form", "fixed", "--thetas", "people.csv", "--out", "out.csv"
    assert cli("simulate", *bank, "id=Code,b=Hard,theta=Skill", *options).code == 0
    assert pl.read_csv("out.csv")["true_theta"].to_list() == [-1, 0.5]
    assert "no table takes" in cli("simulate", "--columns", "theta=Skill").err


@pytest.mark.parametrize("column", ["Grade", "group"])
def test_a_form_is_scored_from_a_file_as_its_table_says(column):
    made = cat.assemble(BANK, "fixed", design=GRADED, group=4, length=12)
    form, table = made.forms[0], made.conversion()
    answers = pl.DataFrame(np.tri(13, 12, -1, int), form.items, orient="row")
    scores = cat.score(
        answers.with_columns(pl.lit(4).alias(column)), BANK, form=form, design=GRADED
    )
    for name in ("scaled", "level"):
        assert scores[f"{name}_by_right"].to_list() == table[name].to_list()
    with pytest.raises(cat.InputError, match=r"by grade.*`groups=`"):
        cat.score(answers, BANK, design=GRADED)


def test_a_form_of_one_section_is_judged_on_that_section_s_scale():
    scale = {
        "slope": {"verbal": 10, "math": 40, "composite": 15},
        "intercept": 100,
        "levels": [{"name": "No"}, {"name": "Yes", "scaled": 110}],
    }
    both = cat.Design(stopping={"max_items": 8}, scale=scale)
    made = cat.assemble("asvab-like", "fixed", design=both, counts={"math": 20})
    table = made.conversion()
    assert (table["level"] == "Yes").equals(table["scaled"] >= 110, check_names=False)
    assert "no account of verbal" in made.text()[-1]
