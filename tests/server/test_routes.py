"""The JSON API, as a platform uses it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from cat_engine.adaptive.session import Session
from cat_engine.server import create_app
from cat_engine.server.app import app_for
from cat_engine.server.service import Service
from cat_engine.store import Unavailable
from tests.databases import small_bank, small_test
from tests.server.support import IMS, SECRET, bearer, start
from tests.support import exact_eap


def answer(client, url, number, **body):
    return client.post(f"{url}/answers", json={"number": number, **body})


def kinds(client, url):
    return [event["kind"] for event in client.get(f"{url}/events").json()]


@pytest.mark.parametrize("scorer", ["engine", "platform"])
def test_a_whole_test_gets_the_exact_score(client, scorer):
    url, _ = start(client, candidate="Ann", prior={"mean": 1, "sd": 0.5})
    state, right = client.get(f"{url}/item").json(), {}
    while item := state["item"]:
        assert item["options"] == {"A": "this", "B": "that", "C": "neither"}
        right[item["id"]] = correct = item["number"] % 3 > 0
        body = {"choice": "ba"[correct]} if scorer == "engine" else {"correct": correct}
        state = client.post(f"{url}/answers", json={"item": item["id"], **body}).json()
    result, bank = client.get(f"{url}/result").json(), small_bank()
    assert (state["status"], len(right), result["finished"]) == ("over", 7, True)
    for section, score in result["sections"].items():
        ids = [item_id for item_id in right if item_id.startswith(section)]
        exact = exact_eap(bank.parameters[bank.positions(ids)], [right[i] for i in ids])
        assert (score["theta"], score["se"]) == pytest.approx(exact, abs=0.001)


def test_a_retried_start_makes_one_session(client, store):
    assert start(client, candidate="Ann")[0] == start(client, candidate="Ann")[0]
    reused = client.post("/v1/sessions", json={}, headers={"Idempotency-Key": "key"})
    assert (reused.status_code, client.post("/v1/sessions", json={}).status_code) == (409, 422)
    assert [summary.candidate for summary in store.sessions()] == ["Ann"]


def test_json_is_read_whatever_its_content_type(client):
    headers = {"Idempotency-Key": "k", "Content-Type": "application/x-www-form-urlencoded"}
    assert client.post("/v1/sessions", content="{}", headers=headers).status_code == 201


def test_a_retried_answer_gets_the_same_reply_however_late(client):
    url, _ = start(client, design="timed")
    client.get(f"{url}/item")
    bodies = [{"choice": "A"}, {"correct": False}, {"skip": True}, *[{"choice": "b"}] * 4]
    replies = [answer(client, url, n, **body).json() for n, body in enumerate(bodies, 1)]
    trail = client.get(f"{url}/events").json()
    assert replies[0]["seconds_left"]["item"] == 60 and replies[-1]["status"] == "over"
    assert [answer(client, url, n, **body).json() for n, body in enumerate(bodies, 1)] == replies
    for number, other in ((1, {"choice": "B"}), (2, {"correct": True}), (3, {"correct": False})):
        assert answer(client, url, number, **other).json()["error"] == "conflict"
    assert client.get(f"{url}/events").json() == trail


def test_of_racing_answers_one_wins(client):
    url, _ = start(client)
    client.get(f"{url}/item")
    with ThreadPoolExecutor(6) as pool:
        codes = list(pool.map(lambda c: answer(client, url, 1, choice=c).status_code, "ABCABC"))
    [won] = [e["choice"] for e in client.get(f"{url}/events").json() if e["kind"] == "answered"]
    assert codes == [200 if choice == won else 409 for choice in "ABCABC"]


def test_an_answer_that_does_not_fit_changes_nothing(client):
    url, _ = start(client)
    client.get(f"{url}/item")
    refusals = [
        (422, {"number": 1, "correct": 6}),
        (422, {"number": 1, "choice": "D"}),
        (422, {"number": 1, "choice": "A", "correct": True}),
        (422, {"number": 1, "choice": "A", "now": "2020-01-01T00:00:00Z"}),
        (422, {"choice": "A"}),
        (409, {"number": 1, "skip": True}),
        (409, {"number": 2, "choice": "A"}),
        (409, {"item": "math-1", "correct": True}),
    ]
    for status, body in refusals:
        assert client.post(f"{url}/answers", json=body).status_code == status, body
    assert kinds(client, url) == ["shown"]
    assert client.get("/v1/sessions/bbbbbbbbbbbb").json()["error"] == "not_found"


def test_no_clock_starts_until_an_item_is_shown(client, wait):
    url, _ = start(client, design="timed", extended_time=1.5)
    wait(3600)
    assert client.get(url).json()["seconds_left"] == {}
    assert client.get(f"{url}/item").json()["seconds_left"] == {"item": 90, "test": 900}
    state = answer(client, url, 1, choice="A", show_next=False).json()
    assert (state["item"], state["seconds_left"]) == (None, {"test": 900})


def test_a_late_answer_is_refused_and_a_marked_choice_counts(client, wait):
    url, _ = start(client, design="timed")
    client.get(f"{url}/item")
    marked = client.post(f"{url}/marks", json={"number": 1, "choice": "a"}).json()
    assert marked["item"]["marked"] == "A"
    wait(61)
    assert answer(client, url, 1, choice="B").json()["message"] == "time ran out for item 1"
    last = client.get(f"{url}/events").json()[-1]
    assert (last["kind"], last["choice"], last["correct"]) == ("timed_out", "A", True)


def test_a_pause_stops_the_clock_and_hides_the_item(client, wait):
    url, _ = start(client, design="timed")
    before = client.get(f"{url}/item").json()
    client.post(f"{url}/pause")
    wait(3600)
    paused = client.get(f"{url}/item").json()
    assert (paused["status"], paused["item"]) == ("paused", None)
    assert answer(client, url, 1, choice="A").status_code == 409
    assert client.post(f"{url}/unpause").json() == before
    assert client.post(f"{start(client, 'untimed')[0]}/pause").status_code == 409


@pytest.mark.parametrize("whom", ["one", "all"])
def test_time_lost_to_an_outage_is_restored_once(client, wait, whom):
    url, _ = start(client, design="timed")
    client.get(f"{url}/item")
    wait(1000)
    for _ in range(2):
        lost = {"seconds": 990, "reason": "power cut"}
        assert client.post(f"{url if whom == 'one' else '/v1'}/time", json=lost).is_success
    assert client.get(url).json()["seconds_left"] == {"item": 50, "test": 590}
    assert kinds(client, url) == ["shown", "time_restored"]


def test_finishing_early_issues_the_interim_result(client):
    url, _ = start(client)
    client.get(f"{url}/item")
    for number in (1, 2):  # One may be the tryout item, which alone gives no score.
        answer(client, url, number, choice="A")
    interim = client.get(f"{url}/result").json()
    assert [client.post(f"{url}/finish").json()["status"] for _ in range(2)] == ["over"] * 2
    result = client.get(f"{url}/result").json()
    assert result["composite"] == interim["composite"] and not result["finished"]


def test_a_session_stays_on_its_bank_when_the_offer_changes(client, store):
    url, _ = start(client)
    corrected = create_app(store, [small_test(bank=small_bank(key="B"))])
    later = TestClient(corrected, headers=bearer(SECRET))
    assert start(later)[0] == url
    for session, correct in ((url, True), (start(later, "new")[0], False)):
        later.get(f"{session}/item")
        answer(later, session, 1, choice="A")
        assert later.get(f"{session}/events").json()[1]["correct"] is correct


def test_only_tests_on_offer_can_be_named(client, tmp_path):
    (path := tmp_path / "mine.toml").write_text("[stopping]\nmax_items = 2")
    assert [offer["design"] for offer in client.get("/v1/tests").json()] == ["short", "timed"]
    for body in ({"design": str(path)}, {"bank": "practice"}):
        reply = client.post("/v1/sessions", json=body, headers={"Idempotency-Key": "k"})
        assert "not on offer" in reply.json()["message"]


def test_a_database_that_is_down_is_a_503_that_does_not_name_it(caplog):
    def fail():
        raise Unavailable("cannot use the database /srv/secret.db")

    with TestClient(app_for(Service(fail, ())), headers=bearer(SECRET)) as client:
        replies = [client.get(path) for path in ("/health", "/v1/tests", f"{IMS}/a")]
    for reply in replies:
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
        assert "secret.db" not in reply.text
    assert "server_busy" in replies[-1].text and "secret.db" in caplog.text


def test_a_fault_shows_the_caller_nothing(client, monkeypatch):
    url, _ = start(client)
    monkeypatch.setattr(Session, "status", lambda *_: {}["the key is A"])
    quiet = TestClient(client.app, raise_server_exceptions=False, headers=client.headers)
    reply = quiet.get(url)
    assert reply.status_code == 500 and "key" not in reply.text


def test_a_newcomer_s_first_requests_lead_somewhere(client):
    session = client.post("/v1/sessions", headers={"Idempotency-Key": "no body"}).json()["session"]
    url = f"/v1/sessions/{session}"
    assert "get the pending item" in answer(client, url, 1, choice="A").json()["message"]
    unnamed = client.post(f"{url}/answers", json={"choice": "A"})
    assert unnamed.json()["message"] == "body: give either `number` or `item`"
