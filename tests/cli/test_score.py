import json

import polars as pl
import pytest

import cat_engine as cat


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bank.csv").write_text("id,a,b,c\np,1,-1,.2\nq,1,0,.2\nr,1,1,.2\n")
    (tmp_path / "key.csv").write_text("item,key\np,A\nq,B\nr,C\n")
    (tmp_path / "answers.csv").write_text("id,r,q,p\n007,C,B,A\n=1+1,A,X,B\n")
    return "answers.csv", "--bank", "bank.csv", "--scaling", 1, "--key", "key.csv", "--omitted", "X"


def test_a_short_table_json_and_a_file_agree(cli, files):
    rows = [line.split() for line in cli("score", *files).out.splitlines()[2:]]
    assert [row[0] for row in rows] == ["007", "=1+1"]
    figures = [float(cell) for row in rows for cell in row[1:3]]
    assert figures == pytest.approx([0.695, 0.899, -0.959, 0.812], abs=0.0011)
    assert cli("score", *files, "--out", "scores.parquet").out == ""
    assert json.loads(cli("score", *files, "--json").out) == (
        pl.read_parquet("scores.parquet").to_dicts()
    )
    assert cli("score", *files, "--out", "-").out.splitlines()[2].startswith("'=1+1,-0.95")


def test_a_prior_may_have_a_negative_mean(cli, files):
    printed = json.loads(cli("score", *files, "--prior", -1, 2, "--estimator", "MAP", "--json").out)
    bank, options = cat.load_bank("bank.csv", 1), {"key": "key.csv", "omitted": "X"}
    scores = cat.score("answers.csv", bank, prior=cat.Prior(-1, 2), estimator="map", **options)
    assert printed == scores.to_dicts()


@pytest.mark.parametrize("name", ["answers.csv", "bank.csv", "key.csv"])
def test_no_input_is_overwritten(cli, files, tmp_path, name):
    before = (tmp_path / name).read_text()
    ran = cli("score", *files, "--out", name)
    assert (ran.code, (tmp_path / name).read_text()) == (1, before)
    assert "is an input" in ran.err


def test_an_unexplained_code_writes_nothing(cli, files, tmp_path):
    ran = cli("score", *files[:-2], "--out", "scores.csv")
    assert ran.code == 1 and "answers.csv, row 3, column q: 'X'" in ran.err
    assert not (tmp_path / "scores.csv").exists()


def test_two_results_cannot_share_stdout(cli, files):
    ran = cli("score", *files, "--out", "-", "--json")
    assert (ran.code, ran.out) == (1, "") and "the same place" in ran.err
