"""Running a testing window over HTTP. The library's own tests cover each call in depth."""

import sqlite3
import tempfile
from contextlib import closing
from datetime import UTC, datetime

import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import cat_engine as cat
from cat_engine.server import create_app, uploads
from cat_engine.store import database
from tests.databases import small_bank, small_test
from tests.server.support import SECRET, bearer, offer, on_sqlite, start
from tests.server.test_ims import begin, create, next_of, scored, submit
from tests.support import exact_eap

SHORT = ("short.toml", "[stopping]\nmax_items = 3\n")


def sit(client, key, **settings):
    """A whole test, with every other answer right: its URL, and the items given."""
    url, _ = start(client, key, **settings)
    state, ids = client.get(f"{url}/item").json(), []
    while item := state["item"]:
        ids.append(item["id"])
        body = {"item": item["id"], "score": len(ids) % 2}
        state = client.post(f"{url}/answers", json=body).json()
    return url, ids


def as_upload(bank, folder):
    cat.save_bank(bank, path := folder / f"{bank.name}.csv")
    return path.name, path.read_bytes()


def test_a_withdrawn_item_is_not_given_again_even_to_a_retry(client):
    url, _ = start(client)
    client.get(f"{url}/item")
    first = {"number": 1, "choice": "A"}
    leaked = client.post(f"{url}/answers", json=first).json()["item"]["id"]
    assert client.post("/v1/withdrawals", json={"items": [leaked], "reason": "leak"}).is_success
    late = client.post(f"{url}/answers", json={"number": 2, "choice": "A"})
    assert late.json()["message"] == "item 2 has been withdrawn, and does not count"
    assert f'"{leaked}"' not in client.post(f"{url}/answers", json=first).text
    assert client.get(f"{url}/item").json()["item"]["number"] == 3
    assert leaked not in sit(client, "new")[1]
    assert [(w["item"], w["reason"]) for w in client.get("/v1/withdrawals").json()] == [
        (leaked, "leak")
    ]
    assert client.post("/v1/withdrawals", json={"items": ["nothing"]}).status_code == 422


@on_sqlite
def test_a_1edtech_session_passes_over_a_withdrawn_item(client):
    url, item = begin(client, create(client))
    client.post("/v1/withdrawals", json={"items": [item]})
    reply = submit(client, url, scored(item)).json()
    assert next_of(reply) not in (item, None) and reply == submit(client, url, scored(item)).json()


@on_sqlite
def test_an_item_is_dropped_from_past_scores_and_put_back(client):
    url, ids = sit(client, "key")
    before, bank = client.get(f"{url}/result").json(), small_bank()
    reply = client.post("/v1/withdrawals", json={"items": ids[-1:], "drop": True})
    assert reply.json() == {"items": ids[-1:], "rescored": 1}
    math = client.get(f"{url}/result").json()["sections"]["math"]
    exact = exact_eap(bank.parameters[bank.positions(ids[4:6])], [1, 0])
    assert (math["theta"], math["se"]) == pytest.approx(exact, abs=0.001)
    assert client.post("/v1/reinstatements", json={"items": ids[-1:]}).json()["rescored"] == 1
    after = client.get(f"{url}/result").json()
    assert after["composite"]["theta"] == pytest.approx(before["composite"]["theta"])


def test_a_published_bank_reaches_another_worker_and_open_sessions_keep_theirs(
    client, db, tmp_path
):
    with cat.open_store(db) as store:
        other = TestClient(create_app(store, [small_test()]), headers=bearer(SECRET))
        old, _ = start(other, "old")
        files = {"bank": as_upload(small_bank(key="B"), tmp_path), "design": SHORT}
        for _ in range(2):
            assert client.post("/v1/tests", files=files).json()["version"] == 2
        for url, correct in ((old, True), (start(other, "new")[0], False)):
            other.get(f"{url}/item")
            other.post(f"{url}/answers", json={"number": 1, "choice": "A"})
            assert other.get(f"{url}/events").json()[1]["correct"] is correct
        [listed] = other.get("/v1/tests").json()
    assert [(v["version"], v["open"]) for v in listed["versions"]] == [(1, 1), (2, 1)]
    client.post("/v1/retirements", json={"bank": "small", "design": "short"})
    assert [test["design"] for test in client.get("/v1/tests").json()] == ["timed"]
    every = client.get("/v1/tests?all=true").json()
    assert [test["on_offer"] for test in every] == [True, False]


@on_sqlite
def test_an_upload_is_read_as_a_file_is_and_names_nothing_on_the_server(
    client, tmp_path, monkeypatch
):
    bank, rasch = as_upload(small_bank(), tmp_path), ("rasch.csv", "id,b\nx,0\ny,1\nz,2\n")
    norms = f'{SHORT[1]}[scoring]\nnorms = "{tmp_path / "small.csv"}"'
    refusals = [
        ("as a file", {"design": SHORT}, {"bank": str(tmp_path / "small.csv")}),
        ("as a file", {"bank": bank}, {"design": "short.toml"}),
        ("outside", {"bank": (f"../{bank[0]}", bank[1]), "design": SHORT}, {}),
        ("outside", {"bank": bank, "design": ("normed.toml", norms)}, {}),
        ("short.toml is not valid TOML", {"bank": bank, "design": (SHORT[0], "[")}, {}),
        ("scalng", {"bank": bank, "design": SHORT}, {"scalng": "1"}),
    ]
    for words, files, fields in refusals:
        reply = client.post("/v1/tests", files=files, data=fields)
        assert reply.status_code == 422 and words in reply.text, reply.text
        assert "cat-engine-upload" not in reply.text
    corrected = {"bank": as_upload(small_bank(key="B"), tmp_path)}
    assert "the design 'timed', as version 2" in client.post("/v1/tests", files=corrected).text
    files = {"bank": rasch, "design": SHORT}
    assert client.post("/v1/tests", files=files, data={"scaling": "1"}).json()["bank"] == "rasch"
    monkeypatch.setattr(uploads, "MAX_BYTES", 100)
    assert client.post("/v1/tests", files=files).status_code == 413


@on_sqlite
def test_a_retake_avoids_what_was_seen_or_is_excluded(client):
    def scored_items(key, **settings):
        return set(sit(client, key, **settings)[1]) - {"pilot-1"}

    first = scored_items("1", candidate="Ann")
    assert first.isdisjoint(scored_items("2", candidate="Ann"))
    assert first.isdisjoint(scored_items("3", exclude=sorted(first)))
    assert first & scored_items("4", candidate="Ann", avoid_seen=False)
    assert start(client, "1", candidate="Ann")


@on_sqlite
def test_a_host_s_own_answers_get_the_exact_score_and_the_next_item(client, store):
    def assess(*answers, **more):
        return client.post("/v1/assessments", json={"answers": answers, **more})

    given = {"item": "verbal-11", "score": 1}, {"item": "verbal-0", "choice": "b"}
    reply, bank = assess(*given).json(), small_bank()
    exact = exact_eap(bank.parameters[bank.positions(["verbal-11", "verbal-0"])], [1, 0])
    verbal = reply["result"]["sections"]["verbal"]
    assert (verbal["theta"], verbal["se"]) == pytest.approx(exact, abs=0.001)
    assert assess(*given, seed=reply["seed"]).json() == reply and assess().json()["result"] is None
    client.post("/v1/withdrawals", json={"items": [reply["next_item"]], "bank": "small"})
    assert assess(*given, seed=reply["seed"]).json()["next_item"] not in (reply["next_item"], None)
    for wrong in (given[0], {"item": "x", "score": 1}, {"item": "math-1", "score": 2}):
        assert assess(*given, wrong).status_code == 422
    assert not list(store.sessions())


def test_a_cursor_brings_each_change_with_its_result(client):
    def page(**query):
        return client.get("/v1/sessions", params=query).raise_for_status().json()

    (waiting, _), (done, _) = start(client, candidate="Ann"), sit(client, "2", candidate="Bo")
    first = page(limit=1)
    second = page(cursor=first["cursor"])
    assert [(p["sessions"][0]["candidate"], p["more"]) for p in (first, second)] == [
        ("Ann", True),
        ("Bo", False),
    ]
    issued = client.get(f"{done}/result").json()["composite"]
    assert second["sessions"][0]["result"]["composite"] == issued
    assert page(over=True)["sessions"] == page(candidate="Bo")["sessions"] == second["sessions"]
    since = datetime.now(UTC).isoformat()
    assert page(cursor=second["cursor"])["sessions"] == []
    client.get(f"{waiting}/item")
    client.post(f"{waiting}/answers", json={"number": 1, "choice": "A"})
    for query in ({"cursor": second["cursor"]}, {"changed_since": since}):
        assert [(s["candidate"], s["answered"]) for s in page(**query)["sessions"]] == [("Ann", 1)]
    assert client.get(f"/v1/sessions?changed_since={since}").json()["sessions"], "a bare +"
    [active] = client.get("/v1/activity").json()
    assert active["candidate"] == "Ann" and active["last_answer"]
    for query in ("cursor=x", "limit=0", "changed_since=2020-01-01T00:00", "ovr=1", "bank=%00"):
        assert client.get(f"/v1/sessions?{query}").status_code == 422, query


def test_an_erased_candidate_is_gone(client):
    (url, headers), _ = start(client, candidate="Ann"), start(client, "2", candidate="Bo")
    client.get(f"{url}/item", headers=headers)
    assert client.post("/v1/erasures", json={}).status_code == 422
    for save in (False, True):
        erased = client.post("/v1/erasures", json={"candidate": "Ann", "save": save}).json()
        assert erased["sessions"] == 1
    assert [client.get(url, headers=h).status_code for h in (headers, None)] == [401, 404]
    assert [s["candidate"] for s in client.get("/v1/sessions").json()["sessions"]] == ["Bo"]


def test_a_backup_is_a_download_that_leaves_no_copy(client, db, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    url, ids = sit(client, "key")
    reply = client.get("/v1/backup")
    assert not list(scratch.iterdir())
    if db.startswith("postgresql"):
        assert reply.status_code == 422 and "pg_dump" in reply.text
        return
    (copy := tmp_path / "copy.db").write_bytes(reply.content)
    with cat.open_store(copy) as restored:
        assert list(restored.load(url.split("/")[-1]).answers()) == ids


@on_sqlite
def test_exposure_is_counted_and_refitted(client, store):
    exposure = {"rule": "sympson_hetter", "max_rate": 0.6}
    test = small_test("capped", exposure=exposure)
    offer(client, test)
    assert client.post("/v1/refits", json={"design": "capped"}).status_code == 422
    ids = []
    for seed in range(30):
        with store.change(store.add(test.start(seed))) as session:
            while item := session.next_item():
                session.answer(item.id, correct=item.b is None or item.b < seed / 20)
                ids.append(item.id)
    real = client.get("/v1/exposure?design=capped").json()
    assert (real["sessions"], real["cap"]) == (30, 0.6)
    assert all(row["rate"] == ids.count(row["item"]) / 30 for row in real["items"])
    assert client.post("/v1/refits", json={"design": "capped"}).json()["version"] == 2


@on_sqlite
def test_health_tells_whether_an_answer_could_be_saved(db, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    with cat.open_store(db) as store, TestClient(create_app(store, [small_test()])) as client:
        with closing(sqlite3.connect(db)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert client.get("/health").status_code == 503
        assert client.get("/health").status_code == 200


@on_sqlite
def test_metrics_count_what_happened_and_name_nobody(client):
    def counts():
        families = text_string_to_metric_families(text := client.get("/metrics").text)
        assert "Ann" not in text and "/v1" not in text
        samples = [sample for family in families for sample in family.samples]
        answered = {"operation": "answer_item", "status": "200"}
        return [
            sum(s.value for s in samples if s.name == name and s.labels in ({}, answered))
            for name in (
                "cat_answers_total",
                "cat_request_seconds_count",
                "cat_sessions_finished_total",
            )
        ]

    before, (url, _) = counts(), sit(client, "key", candidate="Ann")
    client.post(f"{url}/answers", json={"number": 1, "score": 1})
    client.get("/Ann")
    assert [new - old for new, old in zip(counts(), before, strict=True)] == [7, 8, 1]
    start(client, "open")
    assert "cat_sessions_open 1.0" in client.get("/metrics").text


@on_sqlite
def test_someone_whose_time_ran_out_while_away_is_over(client, store):
    session_id = store.add(small_test(timing={"test_minutes": 10}).start())
    store.apply(session_id, lambda s: s.next_item(datetime(2020, 1, 1, tzinfo=UTC)))
    assert client.get("/v1/activity").json() == []
    assert [s["id"] for s in client.get("/v1/sessions?over=true").json()["sessions"]] == [
        session_id
    ]
