"""Scales, levels, subscores and groups, through both APIs."""

import pytest

from tests.report.licensure import exam, quiz
from tests.server.support import IMS, encoded, offer, on_sqlite, start
from tests.server.test_ims import OWN, begin, create, next_of, outcomes, scored, stored, submit

pytestmark = on_sqlite
GRADES = {"priors": {"3": [-1.5, 1], "8": [1.5, 1]}}


@pytest.fixture
def tests(client):
    tests = {"exam": exam(start=GRADES), "quiz": quiz()}
    offer(client, *tests.values())
    return tests


def knows(item_id):
    return int(item_id[1:]) % 3 != 1


def test_the_json_api_takes_a_group_and_reports_in_fields_and_in_words(client, store, tests):
    url, _ = start(client, group=8, test_date="2026-05-04")
    state = client.get(f"{url}/item").json()
    assert tests["exam"].bank[state["item"]["id"]].b == pytest.approx(1.5, abs=0.05)
    while item := state["item"]:
        assert state["ended"] is None
        answer = {"item": item["id"], "correct": knows(item["id"])}
        state = client.post(f"{url}/answers", json=answer).json()
    result, session = client.get(f"{url}/result").json(), stored(store, url)
    overall = result["composite"]
    assert (state["ended"], overall["level"], overall["percentile"]) == ("finished", "Pass", None)
    assert overall["scaled"] == session.result().composite.scaled
    assert result["words"][0].startswith(f"Pass: Score {overall['scaled']:.0f}, likely")
    assert result["sections"]["main"]["subscores"]["Ethics"]["versus_total"] == "below"
    assert (session.candidate.group, str(session.candidate.test_date)) == ("8", "2026-05-04")
    refused = client.post("/v1/sessions", json={"group": 5}, headers={"Idempotency-Key": "other"})
    assert refused.status_code == 422 and "3, 8" in refused.json()["message"]


def test_a_session_without_an_answer_says_so_and_has_no_result(client):
    url, _ = start(client)
    assert client.post(f"{url}/finish").json()["ended"] == "no answers"
    assert client.get(f"{url}/result").status_code == 409


def finish(client, url, item):
    while item:
        reply = submit(client, url, scored(item, str(int(knows(item))))).json()
        item = next_of(reply)
    return outcomes(reply)


def test_1edtech_outcomes_are_the_result_s(client, store, tests):
    url, item = begin(client, create(client), priorData=[{"key": "group", "value": 3}])
    assert tests["exam"].bank[item].b == pytest.approx(-1.5, abs=0.05)
    final, overall = finish(client, url, item), stored(store, url).result().composite
    assert (final["SCALED_LOW"], final["SCALED_HIGH"]) == overall.scaled_interval
    assert (final["SCALED"], final["LEVEL"]) == (overall.scaled, "Fail") and overall.scaled < 650
    assert final["MESSAGE"] == "Retake in 45 days." and not final["REACHED.Pass"]
    assert final["LEVEL_PROBABILITY"] == pytest.approx(1 - final["CUT_CHANCE.Pass"])
    assert final["VERSUS_TOTAL.main.Ethics"] == "below" and "SCALED.main.Ethics" in final
    assert not {"PERCENTILE", "CATEGORY"} & final.keys()


@pytest.mark.usefixtures("tests")
def test_a_quiz_has_its_percent_and_level_but_no_theta(client):
    final = finish(client, *begin(client, create(client, {"bank": "quiz"})))
    assert (final["LEVEL"], final["PERCENT_RIGHT"]) == ("Not yet", pytest.approx(200 / 3))
    assert "THETA" not in final


def test_a_platform_s_own_design_is_checked_like_any_other(client):
    design = {**OWN["design"], "composite": {"cuts": [0.5]}}
    reply = client.post(IMS, json={"sectionConfiguration": encoded({**OWN, "design": design})})
    assert reply.status_code == 400 and "looks like a θ" in reply.text


@pytest.mark.usefixtures("tests")
def test_a_finished_quiz_has_its_number_right(client):
    url, _ = start(client, bank="quiz")
    state, right = client.get(f"{url}/item").json(), []
    while item := state["item"]:
        right.append(knows(item["id"]))
        state = client.post(
            f"{url}/answers", json={"item": item["id"], "correct": right[-1]}
        ).json()
    assert state["answered"] == state["most"] == len(right)
    assert f"{sum(right)} of {len(right)}" in " ".join(client.get(f"{url}/result").json()["words"])
    [listed] = client.get("/v1/sessions").json()["sessions"]
    assert (listed["points"], listed["answered"]) == (sum(right), len(right))
