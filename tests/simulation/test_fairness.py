"""Tests are compared on equal terms, in simulations and on real answers."""

import tomllib

import numpy as np
import polars as pl
import pytest

import cat_engine as cat
from cat_engine.bank import Responses
from cat_engine.cli.output import print_parts
from tests.adaptive.kit import make_bank

BANK = make_bank(60, "a")
PLAIN = {"name": "CAT", "stopping": {"max_items": 10}}
pytestmark = pytest.mark.filterwarnings("ignore:the bank is too small")


def difficulty(test, bank=BANK):
    return np.mean([bank[item].b for item in test.exposure])


@pytest.fixture(scope="module")
def answers():
    return cat.simulate(BANK, cat.Form("all", BANK.ids), examinees=600, keep="answers").responses


def test_forms_are_built_for_each_population():
    forms = [{"length": 10}, {"kind": "best", "length": 10}]
    populations = [{"mean": -1.5, "sd": 0.5}, {"kind": "uniform", "low": 1, "high": 2}]
    low, high = cat.compare(
        bank=BANK, forms=forms, designs=[PLAIN], populations=populations, examinees=50
    ).conditions
    for name in ("Fixed", "Best form"):
        assert difficulty(low.test(name)) < -0.7 < 0.7 < difficulty(high.test(name))


def test_without_a_design_forms_are_scored_for_the_population():
    study = {"forms": [{"length": 10}], "designs": [], "populations": [{"mean": 2}]}
    assert abs(cat.compare(bank=BANK, examinees=2000, **study).test("Fixed").metrics["bias"]) < 0.05


def test_est_forms_aim_at_the_studys_cuts():
    study = {"bank": BANK, "forms": [{"kind": "est", "length": 6}], "designs": [PLAIN]}
    low, high = (cat.compare(cuts=[c], examinees=10, **study).test("EST A") for c in (5, 95))
    assert difficulty(high) > difficulty(low) + 1.5


def test_the_best_form_has_the_ests_length_and_beats_it():
    forms = ["best", {"kind": "est", "length": 12}]
    result = cat.compare(bank=BANK, forms=forms, designs=[PLAIN], examinees=2000)
    gap, error = result.test("Best form").difference(result.test("EST A"), "reliability")
    assert result.test("Best form").metrics["items"] == 12 and gap > 3 * error


def test_a_forms_time_limit_is_simulated(capsys):
    forms = [{"kind": "est", "minutes": 45}, "est-b"]
    result = cat.compare(forms=forms, designs=[], examinees=500)
    assert 0.2 < result.test("EST A").metrics["out_of_time"] < 0.5
    assert "out_of_time" not in result.test("EST B").metrics
    print_parts(result.text()[:1])
    assert max(map(len, capsys.readouterr().out.splitlines())) <= 80


def test_a_design_for_decisions_is_not_blamed_for_its_reliability():
    sure = {"name": "sure", "stopping": {"max_items": 20, "rules": ["confident"]}}
    sure["composite"] = {"cuts": [50]}
    result = cat.compare(bank=BANK, forms=[{"length": 20}], designs=[sure], examinees=500)
    assert result.verdict.startswith('For pass or fail, "sure"') and "reliab" not in result.verdict


def test_real_answers_are_judged_by_items_that_no_test_used(answers):
    result = cat.compare(bank=BANK, responses=answers, designs=[PLAIN], forms=["fixed", "best"])
    (condition,) = result.conditions
    used = {item for test in condition.tests for item in test.exposure}
    assert len(used) == 40 and "20 items that no test could use" in condition.criterion
    form, held = (
        cat.forms.FormScorer(BANK, cat.Form("", ids)).eap(answers.columns(ids).dense()).composite
        for ids in (list(result.test("Best form").exposure), sorted(set(BANK.ids) - used))
    )
    agreement = result.test("Best form").metrics["correlation"]
    assert agreement == pytest.approx(np.corrcoef(form, held)[0, 1], abs=1e-4)
    assert result.frame()["reliability"].is_null().all()
    assert "true ability" not in (result.report() + str(result.text())).lower()


def test_a_test_of_every_item_leaves_all_the_answers_as_the_criterion(answers):
    result = cat.compare(bank=BANK, responses=answers, designs=[PLAIN, "whole-bank"], forms=[])
    assert "all their answers" in result.conditions[0].criterion
    assert result.test("whole-bank").metrics["correlation"] == pytest.approx(1)


def test_with_gaps_every_test_still_has_the_same_people(answers):
    signs = answers.dense() * (np.random.default_rng(0).random((600, 60)) < 0.2)
    gappy = Responses(answers.items, signs.astype(np.int8))
    result = cat.compare(bank=BANK, responses=gappy, designs=[PLAIN], forms=[{"length": 6}])
    form, design = result.conditions[0].tests
    assert form.scoring == "eap" and 100 < form.examinees == design.examinees < 600


def test_a_file_is_calibrated_on_half_and_its_settings_reproduce_it(cli, tmp_path, answers):
    table = pl.DataFrame((answers.dense()[:, :18] > 0).astype(int), orient="row")
    table.with_columns(room=pl.lit(7)).write_csv(tmp_path / "real.csv")
    (tmp_path / "mine.toml").write_text("stopping.max_items = 5")
    options = ["--responses", tmp_path / "real.csv", "--design", tmp_path / "mine.toml"]
    ran = cli("compare", *options, "--ignore", "room")
    assert "300 real examinees (300 others calibrated the items)" in ran.out
    assert "is an input" in cli("compare", *options, "--out", tmp_path / "real.csv").err
    result = cat.compare(responses=options[1], designs=[options[3]], reading={"ignore": "room"})
    (tmp_path / "again.toml").write_text(result.settings)
    assert cli("compare", tmp_path / "again.toml").out == ran.out


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"examinees": 5}, "drop examinees"),
        ({"truth": {"calibration": 200}}, "drop truth"),
        ({"reading": {"blnk": "wrong"}}, "blnk"),
    ],
)
def test_what_cannot_apply_to_real_answers_is_refused(answers, changes, message):
    with pytest.raises(cat.InputError, match=message):
        cat.compare(bank=BANK, responses=answers, **changes)


def ratings():
    steps = np.linspace(-1, 1, 24)[:, None] + [-0.5, 0.5]
    return cat.Bank(
        cat.Item(f"q{n}", model="grm", a=2, steps=tuple(b)) for n, b in enumerate(steps)
    )


@pytest.mark.filterwarnings("ignore:the bank")
def test_ratings_that_are_calibrated_on_the_way_get_no_exams_cuts_designs_or_forms():
    bank = ratings()
    answers = cat.simulate(bank, cat.Form("all", bank.ids), examinees=400, keep="answers").responses
    found = cat.compare(responses=answers)
    (condition,) = found.conditions
    lengths = {test.name: test.metrics["items"] for test in condition.tests}
    assert [*lengths] == ["Fixed", "Best form", "questionnaire"]
    assert (lengths["Best form"], condition.cuts) == (12, [])
    again = cat.compare(cat.Study(**tomllib.loads(found.settings)), responses=answers)
    assert again.frame().equals(found.frame())


@pytest.mark.filterwarnings("ignore:the bank")
def test_a_questionnaire_beside_an_exam_has_its_own_design_and_legend():
    found = cat.compare(banks=[ratings(), "asvab-like"], examinees=20, forms=[])
    rated, exam = found.conditions
    assert ([test.name for test in rated.tests], rated.cuts) == (["questionnaire"], [])
    assert (len(exam.tests), exam.cuts) == (3, [31, 50])
    assert "wrongly passed" in str(found.text())
