"""`cat-engine serve`, as a real process on loopback."""

import json
import signal
import socket
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import httpx
import pytest

import cat_engine as cat
from cat_engine.server import run
from cat_engine.store import schema
from simulations import failure_drill, services
from tests.databases import small_bank, small_test
from tests.server.support import SECRET, bearer, start


@pytest.fixture
def small(tmp_path):
    """The options that offer a short test."""
    cat.save_bank(small_bank(), bank := tmp_path / "small.csv")
    (design := tmp_path / "short.toml").write_text("[stopping]\nmax_items = 3\n[tryout]\n")
    return "--bank", bank, "--design", design


@pytest.fixture
def launch(cli, small, tmp_path, monkeypatch):
    """Run the command as far as the point where it would serve."""
    monkeypatch.setattr(run, "run", lambda *_: None)
    monkeypatch.setattr(run.logging.config, "dictConfig", lambda _: None)
    return lambda *options: cli("serve", "--port", 0, "--db", tmp_path / "a.db", *small, *options)


def accepted(tmp_path, *secrets):
    with cat.open_store(tmp_path / "a.db") as store:
        return [store.tokens.grant(secret) is not None for secret in secrets]


def test_the_credential_is_shown_once_and_can_be_replaced(launch, tmp_path, monkeypatch):
    first = launch().out.split()
    assert first[2].startswith("http://127.0.0.1:") and "Credential" not in launch().out
    assert accepted(tmp_path, first[-1]) == [True]
    assert first[-1].encode() not in (tmp_path / "a.db").read_bytes()
    second = launch("--new-credential").out.split()[-1]
    assert accepted(tmp_path, first[-1], second) == [False, True]
    monkeypatch.setenv(run.CREDENTIAL_VARIABLE, "short")
    assert "32 to 200" in launch().err
    monkeypatch.setenv(run.CREDENTIAL_VARIABLE, SECRET)
    assert SECRET not in str(launch()) and accepted(tmp_path, second, SECRET) == [False, True]


def test_a_start_that_fails_does_not_use_up_the_credential(launch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "cannot listen" in launch("--port", taken.getsockname()[1]).err
    assert "--restore-time" in launch("--restore-time", -5, "outage").err
    assert "Credential" in launch().out


def test_time_is_restored_before_any_request(launch, tmp_path):
    with cat.open_store(tmp_path / "a.db") as store:
        session_id = store.add(small_test(timing={"test_minutes": 10}).start())
        store.apply(session_id, lambda s: s.next_item(datetime.now(UTC) - timedelta(hours=1)))
        launch("--restore-time", 3600, "power cut")
        assert store.load(session_id).status().seconds_left["test"] == pytest.approx(600, abs=60)


def test_banks_and_designs_must_pair_up(launch, small):
    assert "same bank and design" in launch(*small[:2]).err
    assert "3 banks need" in launch(*small, *small[:2]).err


def test_without_the_extra_it_says_what_to_install():
    code = "import sys; sys.modules['fastapi'] = None; import cat_engine.cli.app as a; a.main()"
    ran = subprocess.run([sys.executable, "-c", code, "serve"], capture_output=True, text=True)
    assert 'pip install ".[server]"' in ran.stderr and "Traceback" not in ran.stderr


def test_it_logs_json_without_secrets_and_finishes_requests_before_it_stops(small, tmp_path):
    with (
        services.serving("--db", tmp_path / "a.db", "--invite", "Me", *small) as service,
        httpx.Client(base_url=service.address, headers=bearer(service.credential)) as client,
    ):
        url, candidate = start(client)
        client.get(f"{url}/item?token={service.credential}", headers=candidate)
        for path in ("/t/private-link", "/t/private-link/mistyped/", "/private-link"):
            client.get(path)

        def interrupted():
            yield b'{"number": 1, '
            assert client.get(url).is_success  # By now the server has begun on the answer too.
            service.process.send_signal(signal.SIGTERM)
            with pytest.raises(subprocess.TimeoutExpired):
                service.process.wait(0.5)
            yield b'"choice": "A"}'

        assert client.post(f"{url}/answers", content=interrupted()).json()["answered"] == 1
        assert service.process.wait(30) == 0
        text = service.log.read_text()
    lines = [json.loads(line) for line in text.splitlines() if line.startswith("{")]
    assert (f"{url}/answers", 200) in [(line.get("path"), line.get("status")) for line in lines]
    assert service.credential not in text and candidate["Authorization"][7:] not in text
    assert "private-link" not in text and "Read the table" not in text


def test_no_answer_or_time_is_lost_when_things_break(db, request):
    cluster = request.getfixturevalue("postgres") if db.startswith("postgresql") else None
    design, blows = {"stopping": {"max_items": 3}}, ["withdraw", "outage", "publish", "kill"]
    counts = failure_drill.drill(db, cluster, small_bank(), design, 40, blows)
    assert not {fault: counts[fault] for fault in failure_drill.FAULTS if counts[fault]}
    assert (counts["sessions"], counts["answers"]) == (40, 240)
    assert 240 - failure_drill.CLIENTS <= counts["answers in the metrics"] <= 240
    happened = ["workers killed", "retries", "races", "duplicates", "withdrawn while on show"]
    happened += ["sessions held up past their deadline", "sessions on the new bank"]
    assert [what for what in happened if not counts[what]] == []


def test_questions_without_parameters_are_served_whole(cli, launch, tmp_path):
    (quiz := tmp_path / "quiz.csv").write_text("id,stem,option_a,option_b,key\nq,é,a,b,A", "cp1252")
    ran = cli("serve", "--port", 0, "--db", tmp_path / "a.db", "--bank", quiz, "--encoding=cp1252")
    assert ran.code == 0, ran.err
    with cat.open_store(tmp_path / "a.db") as store:
        [(key,)] = store.database.rows(schema.plans.select().with_only_columns(schema.plans.c.id))
        plan = store.plans[key]
    assert (plan.design.name, plan.bank["q"].stem) == ("whole-bank", "é")
