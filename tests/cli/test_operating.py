"""The operator's commands. What they do is tested in `tests/store/`."""

import json
from pathlib import Path

import pytest

import cat_engine as cat
from tests.databases import sit, small_bank, small_test


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAT_ENGINE_HOME", str(tmp_path))
    with cat.open_store() as store:
        yield store


def test_a_new_file_replaces_a_bank_and_keeps_its_design_and_withdrawals(store, cli):
    cat.publish_test(store, small_test())
    cat.save_bank(small_bank("B"), "march.csv")
    assert cli("tests", "withdraw", "math-1", "--reason", "[b]leaked").code == 0
    said = cli("tests", "publish", "--bank", "march.csv", "--as", "small").err
    assert "design short, version 2" in said and "Still withdrawn: math-1" in said
    assert "Already" in cli("tests", "publish", "--bank", "march.csv", "--as", "small").err
    assert "[b]leaked" in cli("tests", "withdrawn").out
    assert "Reinstated" in cli("tests", "reinstate", "math-1", "--bank", "march.csv").err
    assert "no cap" in cli("tests", "exposure", "--refit").err
    assert "Retired" in cli("tests", "retire", "--bank", "small").err
    assert [v["on_offer"] for v in json.loads(cli("tests", "list", "--json").out)] == [False] * 2


def test_paging_watching_and_erasing(store, cli):
    names = "Ann Lee", "ann lee (2)", "Bo"
    ids = [
        sit(store, small_test(), answers, name)
        for answers, name in zip((7, 2, 7), names, strict=True)
    ]
    page = json.loads(cli("sessions", "page", "--limit", 2).out)
    rest = json.loads(cli("sessions", "page", "--cursor", page["cursor"]).out)
    assert [s["id"] for s in page["sessions"] + rest["sessions"]] == ids
    since = cli("sessions", "page", "--changed-since", rest["sessions"][0]["updated"]).out
    assert json.loads(since)["sessions"] == rest["sessions"]
    assert [i in cli("sessions", "watch").out for i in ids] == [False, True, False]
    assert "3 sessions" in cli("sessions", "backup", "copy.db").err
    asked = cli("sessions", "erase", "--name", "Ann Lee")
    assert asked.code == 1 and "--yes" in asked.err and "ann lee (2)" in asked.err
    assert store.count() == 3 and cli("sessions", "erase", "--name", "Ann Lee", "--yes").code == 0
    assert store.count() == 2 and ids[0] in cli("sessions", "list", "--db", "copy.db").out


def test_a_host_gets_the_score_and_the_next_item_that_is_not_withdrawn(store, cli):
    cat.save_bank(small_bank(), "small.csv")
    Path("short.toml").write_text("stopping.max_items = 3")

    def ask(*answers):
        return cli("next", "--bank", "small.csv", "--design", "short.toml", "--seed", 1, *answers)

    told = json.loads(ask("verbal-0=a", "verbal-11=B").out)
    known = cat.AdaptiveTest("small.csv", "short.toml").assess({"verbal-0": 1, "verbal-11": 0}, 1)
    assert told["result"]["sections"]["verbal"]["theta"] == known.result.sections["verbal"].theta
    assert told["next_item"] == known.next_item.id
    cli("tests", "withdraw", known.next_item.id, "--bank", "small.csv")
    again = json.loads(ask("--scores", "verbal-0=1", "verbal-11=0").out)
    assert again["result"] == told["result"] and again["next_item"] != told["next_item"]
    for wrong in (["verbal-0"], ["verbal-0=1"], ["verbal-0=A", "verbal-0=B"], ["--scores", "a=B"]):
        assert ask(*wrong).code == 1
