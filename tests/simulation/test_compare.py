"""Study files, and what the comparison says."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import cat_engine as cat
from cat_engine.api.contest import numbered
from cat_engine.report.text import ordinal
from tests.adaptive.kit import make_bank

STUDIES = Path(__file__).parents[2] / "simulations"
UNCAPPED = {"exposure": ["none"]}  # Fitting exposure to a new bank takes seconds.
BANK = make_bank(sections=("verbal", "math"))


def design(length, **more):
    return {"name": f"CAT {length}", "stopping": {"max_items": length}, **more}


def compare(**settings):
    return cat.compare(**{"bank": BANK, "forms": [], "examinees": 1000, **settings})


def test_a_form_and_a_design_of_the_same_items_agree():
    items = BANK.ids[30:10:-1]
    same = {"items": items, "selection": "in_order", "stopping": {"max_items": "all"}}
    same["composite"] = {"weights": {"verbal": 2, "math": 1}, "correlation": 0.5}
    result = compare(forms=[{"items": items}], designs=[same])
    assert result.test("Form").metrics == pytest.approx(
        result.test("design").metrics, abs=1e-4, nan_ok=True
    )
    paper = result.test("Form", "number right")
    assert paper.metrics["passed_31"] == pytest.approx(0.69, abs=0.06)
    gap, error = result.test("Form").difference(paper, "reliability")
    assert gap > 3 * error
    assert error < paper.errors["reliability"]


def test_a_sweep_tries_every_combination():
    sweep = {"stopping": {"total_items": [4, 8]}, "selection": ["random", "max_information"]}
    result = compare(designs=[design(10)], sweep=sweep)
    frame = result.frame()
    assert frame["test"][0] == "CAT 10, total_items 4, random"
    assert frame["items"].to_list() == frame["stopping.total_items"].to_list() == [4, 4, 8, 8]
    assert frame["reliability"].arg_max() == 3


def test_a_sweep_reaches_into_a_rule():
    sure = {"stopping": {"max_items": 25, "rules": ["confident"]}, "composite": {"cuts": [50]}}
    sure["interleave"] = True
    result = compare(designs=[sure], sweep={"stopping.rules.0.confidence": [0.6, 0.99]})
    few, many = result.frame()["items"]
    assert many > 2 * few


def test_replications_are_new_people_and_their_errors_include_the_stray():
    fixed = compare(designs=[design(5)], examinees=500, replications=20).test("CAT 5")
    whole = compare(designs=[design(5)], examinees=10_000).test("CAT 5")
    assert fixed.metrics == pytest.approx(whole.metrics, nan_ok=True)
    truth = {"stray": {"a": 0.2, "b": 0.5, "c": 0.3}}
    strayed = compare(designs=[design(5)], examinees=500, replications=20, truth=truth)
    assert strayed.test("CAT 5").metrics["rmse"] > fixed.metrics["rmse"]
    assert strayed.test("CAT 5").errors["bias"] > 2 * fixed.errors["bias"]


def test_files_are_found_beside_the_study_and_its_settings_reproduce_it(tmp_path):
    cat.save_bank(BANK, tmp_path / "bank.csv")
    (tmp_path / "people.csv").write_text("theta\n-1\n0.5\n")
    (tmp_path / "form.csv").write_text("id\nq1\nq2\nq3\n")
    (tmp_path / "mine.toml").write_text("[stopping]\nmax_items = 3\n")
    (tmp_path / "study.toml").write_text("""
        banks = ["bank.csv"]
        examinees = 200
        designs = ["mine.toml", { base = "mine.toml", exposure = { rule = "randomesque" } }]
        forms = ["form.csv", { kind = "est", counts = { verbal = 5, math = 5 } }, { length = 6 }]
        populations = [{ kind = "file", file = "people.csv" }, { kind = "uniform" }]
        truth = { bank = "bank.csv", stray = { b = 0.1 } }
        sweep.scoring.estimator = ["eap", "wle"]
    """)
    result = cat.compare(tmp_path / "study.toml")
    assert len(result.frame()) == 2 * (6 + 4)
    assert result.test("mine, eap (2)").curves[""]["theta"].tolist() == [-1, 0.5]
    (tmp_path / "again.toml").write_text(result.settings)
    assert cat.compare(tmp_path / "again.toml").frame().equals(result.frame())


@pytest.mark.parametrize(
    ("designs", "forms", "words"),
    [
        ([design(30)], [{"length": 10}], ["is more reliable than", "makes fewer wrong"]),
        ([design(1)], [{"length": 80}], ["is less reliable than", "makes more wrong"]),
        ([design(5), design(5)], [], ["is about as reliable as"]),
        ([design(2), design(9)], [], ['"CAT 9" is more reliable than "CAT 2"']),
        ([design(5)], [], ["has a reliability of"]),
        ([], [{"length": 10}], ['"Fixed" by EAP has a reliability of']),
    ],
)
def test_the_verdict_follows_the_figures(designs, forms, words):
    verdict = compare(designs=designs, forms=forms).verdict
    assert all(phrase in verdict for phrase in words), verdict


def test_no_verdict_goes_beyond_the_figures():
    assert "at least 100" in compare(designs=[design(5)], examinees=1).verdict
    assert (
        "least error" in compare(designs=[design(5)], populations=[{"sd": 0, "mean": 1.3}]).verdict
    )
    with pytest.warns(UserWarning, match="left out of the verdict"):
        result = compare(designs=[design(5), design(20, sections=["math"])])
    assert "CAT 20" not in result.verdict


@pytest.mark.parametrize(("size", "sections"), [(1, "a"), (3, "ab"), (30, "a"), (60, "abcde")])
def test_the_default_comparison_runs_on_any_bank(size, sections):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(too small|left out)")
        result = cat.compare(bank=make_bank(size, sections), examinees=150, sweep=UNCAPPED)
    for name in ("Fixed", "Best form", "standard", "efficient", "screening"):
        name += ", none" * name.islower()
        assert 1 <= result.test(name).metrics["items"] <= size
    assert "Minutes" not in result.text()[0].header


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("examines = 5", "examines: unknown key"),
        ("version = 2", "version"),
        ("banks = [3]", "bank's name"),
        ("designs = 'standard'", "must be a list"),
        ("designs = [3]", "designs.0"),
        ("designs = []\nforms = []", "give a design or a form"),
        ("designs = [{ base = 'standard', stoping = 1 }]", "stoping: unknown key"),
        ("forms = [{ lenght = 3 }]", "lenght: unknown key"),
        ("sweep.stopping.max_items = 3", "needs a list"),
        ("sweep.stopping.max_item = [3]", "max_item: unknown key"),
        ("sweep.stopping.max_items = [3000]", "3000 items"),
        ("populations = [{ file = 'a.csv' }]", "takes no file"),
        ("populations = [{ kind = 'file', file = 'a.csv' }]", "a.csv"),
        ("seed = ", "not valid TOML"),
        ("", "has no settings"),
    ],
)
def test_a_bad_study_is_refused(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(cat.InputError, match=message):
        cat.compare(tmp_path / "study.toml")


def test_names():
    assert numbered(["a", "a (2)", "a", "b"]) == ["a", "a (2)", "a (3)", "b"]
    assert [*map(ordinal, (1, 11, 22, 31.5, 93))] == ["1st", "11th", "22nd", "31.5th", "93rd"]


def test_every_study_file_loads():
    assert all(cat.load_study(path).designs for path in STUDIES.glob("*.toml"))


def test_the_bundled_designs_keep_their_promises():
    result = cat.compare(examinees=2500, seed=2, forms=["fixed", "est-a"])
    standard, efficient, screening = result.conditions[0].tests[-3:]

    def no_worse(test, form, metric, sign, allowed):
        gap, error = test.difference(form, metric)
        return sign * gap < allowed + 2 * error

    assert standard.metrics["items"] <= 26
    assert efficient.metrics["items"] <= 31.5
    assert screening.metrics["items"] <= 16.5
    assert no_worse(efficient, result.test("Fixed"), "reliability", -1, 0.002)
    for cut in ("wrong_31", "wrong_50"):
        assert no_worse(efficient, result.test("Fixed"), cut, 1, 0.002)
        assert no_worse(screening, result.test("EST A", "number right"), cut, 1, 0)
    assert list(standard.categories.values()) == pytest.approx(
        [0.10, 0.06, 0.05, 0.10, 0.19, 0.15, 0.28, 0.07], abs=0.02
    )
    for test in (standard, efficient, screening):
        assert test.metrics["max_exposure"] <= 0.39
        assert 0.88 <= test.metrics["coverage"] <= 0.92
        for curve in test.calibration.values():
            noise = np.sqrt(curve["chance"] * (1 - curve["chance"]) / curve["examinees"])
            assert (abs(curve["reached"] - curve["chance"]) < 0.005 + 3.5 * noise).all()


@pytest.mark.parametrize(("strands", "cost"), [(1, 0.03), (0.95, 0.05)])
def test_dropping_pc_saves_time_and_costs_more_if_it_is_its_own_ability(strands, cost):
    truth = {"strand_correlation": strands}
    result = cat.compare(STUDIES / "drop_pc.toml", examinees=4000, truth=truth)
    for pair in (("35 WK + 15 PC", "35 WK"), ("CAT, 9 WK + 6 PC", "CAT, 15 WK")):
        both, words = (result.test(name).metrics for name in pair)
        assert words["minutes"] < 0.6 * both["minutes"]
        assert words["reliability"] > both["reliability"] - cost


def test_pooling_ar_and_mk_widens_the_range_measured_well():
    result = cat.compare(STUDIES / "pool_math.toml", examinees=5000)
    ar, mk, both = (test.information["math"]["information"] for test in result.conditions[0].tests)
    low, high = 4, 22  # θ = -2 and 2.5
    assert mk[low] < 9 < both[low]
    assert ar[high] < 9 < both[high]


def test_the_legend_tells_apart_the_names_of_a_sweep():
    design, sweep = {"name": "cat", "stopping": {"max_items": 2}}, {"stopping.max_items": [2, 3]}
    result = cat.compare(designs=[design], sweep=sweep, forms=[{"length": 4}], examinees=20)
    assert 'Adaptive designs: "cat, max_items 2", "cat, max_items 3".' in result.text()[-1]
