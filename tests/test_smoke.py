"""A short use of every dependency. `make lowest` runs it at their oldest allowed versions."""

import asyncio
import io
import json
import sys

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient

import cat_engine as cat
from cat_engine.server import create_app
from cat_engine.tui.app import TakeApp
from cat_engine.tui.lock import SessionLock
from cat_engine.tui.proctor import Proctor
from tests.support import exact_eap, random_parameters

ITEMS = random_parameters(10)
IDS = [f"{strand}{number}" for strand in "AB" for number in range(5)]
RNG = np.random.default_rng(0)
RIGHT = ITEMS.draw(RNG.normal(size=(400, 1)), RNG.random((400, 10)))


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a command that must succeed, in a folder with a bank and answers, and give its output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAT_ENGINE_HOME", str(tmp_path))
    pl.DataFrame({"id": IDS, "scaling": 1, **ITEMS.columns()}).write_csv("bank.csv")
    pl.DataFrame(RIGHT, IDS, orient="row").write_csv("answers.csv")

    def succeed(command):
        ran = cli(*command.split())
        assert ran.code == 0, ran.err
        return ran.out

    return succeed


def short_test():
    return cat.AdaptiveTest(cat.load_bank("practice"), cat.Design(stopping={"max_items": 2}))


@pytest.mark.parametrize("command", ["", "take", "calibrate", "norm", "sessions export"])
def test_help(run, command):
    assert "Usage" in run(f"{command} --help")


def test_a_test_in_plain_mode_is_stored_and_exported(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("A\n" * 40))
    assert "Question 20 of 20" in run("take --plain --name Ann")
    run("sessions export scores --out scores.csv")
    assert pl.read_csv("scores.csv")["candidate"].to_list() == ["Ann"]


def test_a_test_in_the_terminal_app(tmp_path):
    async def answer_everything(app):
        async with app.run_test() as pilot:
            await pilot.press("enter", "enter", *["enter", "b", "enter", "b", "enter"] * 2)

    with cat.open_store(tmp_path / "sessions.db") as store:
        proctor = Proctor(SessionLock(store, "Ann"), "Answer.")
        proctor.welcome(short_test().start(1))
        asyncio.run(answer_everything(app := TakeApp(proctor)))
        assert app.crash is None and proctor.results
        assert store.load(proctor.lock.id).result().finished
        proctor.close()


def test_a_test_over_http(tmp_path):
    with cat.open_store(tmp_path / "sessions.db") as store:
        store.tokens.set_credential(secret := "a-credential-that-is-only-for-tests")
        headers = {"Authorization": f"Bearer {secret}", "Idempotency-Key": "first"}
        with TestClient(create_app(store, [short_test()]), headers=headers) as client:
            url = "/v1/sessions/" + client.post("/v1/sessions", json={}).json()["session"]
            state = client.get(f"{url}/item").json()
            while item := state["item"]:
                body = {"item": item["id"], "choice": "A"}
                state = client.post(f"{url}/answers", json=body).json()
            assert client.get(f"{url}/result").json()["finished"]
            assert "/v1/sessions" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet"])
def test_scores_are_written_and_read_back_for_norms(run, kind):
    run(f"score answers.csv --bank bank.csv --out scores.{kind}")
    run(f"norm scores.{kind} --scores-out normed.csv")
    theta = pl.read_csv("normed.csv")["theta"]
    assert theta[0] == pytest.approx(exact_eap(ITEMS, RIGHT[0])[0], abs=1e-3)


def test_a_bank_as_a_european_spreadsheet_saves_it(run, tmp_path):
    rows = [f"q{n};1,5;0,{n};1;Quelle est la réponse à la dernière énigme ?" for n in range(5)]
    (tmp_path / "saved.csv").write_text("\n".join(["id;a;b;scaling;stem", *rows]), "cp1252")
    item = cat.load_bank("saved.csv")["q3"]
    assert item.b == 0.3 and "réponse à la dernière" in item.stem


def test_a_workbook_keeps_all_17_digits(tmp_path):
    cat.save_bank(cat.Bank([cat.Item("q", b=0.1 + 0.2)]), tmp_path / "bank.xlsx")
    assert cat.load_bank(tmp_path / "bank.xlsx")["q"].b == 0.1 + 0.2


def test_broken_xml_is_an_input_error(tmp_path):
    (tmp_path / "item.xml").write_text("<assessmentItem><itemBody></assessmentItem>")
    with pytest.raises(cat.InputError, match="XML"):
        cat.load_bank(tmp_path / "item.xml")


def test_calibration_and_dimensions(run):
    run("calibrate answers.csv --model 2pl --out found.csv")
    assert np.corrcoef(cat.load_bank("found.csv").parameters.b, ITEMS.b)[0, 1] > 0.8
    assert json.loads(run("dimensions answers.csv --json"))["structures"]["A"]["one_factor"]["df"]


def test_a_form_from_the_solver(run):
    run("assemble parallel --bank bank.csv --forms 2 --length 4 --out forms.csv")
    assert pl.read_csv("forms.csv")["id"].n_unique() == 8


def test_a_comparison_and_its_report(run, tmp_path):
    (tmp_path / "study.toml").write_text(
        'banks = ["bank.csv"]\nforms = ["fixed"]\n'
        'designs = [{ name = "brief", stopping.max_items = 4 }]'
    )
    assert "brief" in run("compare study.toml --examinees 200 --report report.html")
    assert "data:image/svg+xml" in (tmp_path / "report.html").read_text("utf-8")
