import json

import numpy as np
import polars as pl
import pytest

import cat_engine as cat
from tests.calibration.kit import answers
from tests.support import random_parameters

NAMES = [f"<b>$x$[i]q{n}" for n in range(1, 13)]


@pytest.fixture
def file(tmp_path):
    right = answers(random_parameters(12), 400) > 0
    right[:, 1] = True
    table = pl.DataFrame(right.astype(int), NAMES).with_columns(site=np.array(["n", "s"] * 200))
    table.drop("site").write_csv(tmp_path / "answers.csv")
    table.write_csv(tmp_path / "sites.csv")
    return tmp_path / "answers.csv"


def test_a_questionnaire_from_its_answers_to_a_simulation(cli, tmp_path):
    rng, file, bank = np.random.default_rng(0), tmp_path / "ratings.csv", tmp_path / "bank.csv"
    items = cat.Graded.of(2, rng.normal(0, 0.3, (5, 1)) + np.array([-1, 0, 1]))
    ratings = 1 + items.draw(rng.standard_normal((300, 1)), rng.random((300, 5)))
    ratings[:, 1] = 5 - ratings[:, 1]
    pl.DataFrame(ratings, list("vwxyz")).with_columns(
        site=np.repeat(["n", "s"], [200, 100])
    ).write_csv(file)
    reading = file, "--coded-from", "1", "--groups", "site"
    assert "on w: left unscored" in (out := cli("calibrate", *reading).out) and "--reverse" in out
    options = "--model", "GPCM", "--max-score", "z=4", "--reference-group", "s", "--json"
    ran = cli("calibrate", *reading, "--reverse", "w", *options, "--out", bank)
    section = json.loads(ran.out)["sections"]["main"]
    assert section["model"] == "gpcm" and section["populations"]["s"]["mean"] == 0
    assert 0.1 < section["populations"]["n"]["se_mean"] < 0.2
    assert [item.max_score for item in cat.load_bank(bank)] == [3, 3, 3, 3, 4]
    assert "--reverse" in cli("score", *reading, "--bank", bank).err
    assert cli("score", *reading, "--bank", bank, "--reverse", "w").code == 0
    assert cli("simulate", "--bank", bank, "--examinees", "50").code == 0
    assert "takes a number" in cli("calibrate", *reading, "--max-score", "four").err


def test_the_bank_that_it_writes_scores_people(cli, file, tmp_path):
    ran = cli("calibrate", file, "--out", tmp_path / "bank.csv")
    assert ran.code == 0 and NAMES[4] in ran.out and "Converged" in ran.out
    assert f"Not estimated, everybody right: {NAMES[1]}." in ran.out
    assert cat.load_bank(tmp_path / "bank.csv") == cat.calibrate(file).bank
    assert cli("score", file, "--bank", tmp_path / "bank.csv").code == 0
    checked = cli("calibrate", file, "--bank", tmp_path / "bank.csv", "--diagnose")
    assert "11 items were held fixed" in checked.out and "drift" not in checked.out


def test_it_says_why_nothing_was_estimated_or_checked(cli, file, tmp_path):
    pl.read_csv(file).drop(NAMES[1]).write_csv(file)
    assert "--anchors" not in cli("calibrate", file, "--out", tmp_path / "bank.csv").err
    pl.read_csv(file).head(20).write_csv(file)
    ran = cli(
        "calibrate", file, "--bank", tmp_path / "bank.csv", "--anchors", ",".join(NAMES[2::2])
    )
    assert "6 of 11 items estimated" in ran.out
    cat.save_bank(cat.calibrate(file, standard_errors=False).bank, tmp_path / "exact.csv")
    ran = cli("calibrate", file, "--bank", tmp_path / "exact.csv")
    assert "--anchors" in ran.err and "Not checked, under 30 answers: 11 of the items" in ran.out


def test_json_and_csv_have_stdout_to_themselves(cli, file):
    summary = json.loads(cli("calibrate", file, "--json", "--model", "2PL").out)
    assert summary["sections"]["main"]["parameters"] == 22
    assert summary["items"][1]["b"] is None
    ran = cli("calibrate", file, "--out", "-")
    assert pl.read_csv(ran.out.encode())["id"].to_list() == NAMES
    assert f"everybody right: {NAMES[1]}" in ran.err


def test_the_report_keeps_text_as_text(cli, file, tmp_path):
    report = tmp_path / "report.html"
    assert (
        cli("calibrate", tmp_path / "sites.csv", "--groups", "site", "--report", report).code == 0
    )
    html = report.read_text("utf-8")
    assert "&lt;b&gt;$x$[i]" in html and "<b>$x" not in html and "sites.csv" in html
    assert html.count("data:image/svg") == 3 and "Group s: mean" in html and "MH D-DIF" in html


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--min-answers", "500"], "needs 500 answers (--min-answers)"),
        (["--diagnose"], "needs --bank"),
        (["--anchors", "q3"], "--bank"),
        (["--json", "--out", "-"], "same place"),
        (["--out", "bank.docx"], "docx"),
    ],
)
def test_refusals_name_the_cause(cli, file, options, message):
    ran = cli("calibrate", file, *options)
    assert (ran.code, ran.out) == (1, "") and message in ran.err


def test_it_never_overwrites_its_input(cli, file):
    before = file.read_bytes()
    assert cli("calibrate", file, "--out", file).code == 1
    assert file.read_bytes() == before


def test_the_result_has_the_common_shape(file):
    result = cat.calibrate(file)
    assert result.frame()["id"].to_list() == [i["id"] for i in result.to_dict()["items"]] == NAMES
    head, table, findings = result.text()
    assert "11 of 12 items estimated" in head and f"everybody right: {NAMES[1]}" in findings
    assert [row[0] for row in table.rows] == NAMES
    with pytest.raises(cat.InputError, match="`min_answers=`"):
        cat.calibrate(file, min_answers=500)
