"""Schemathesis finds no server error in either API. `FUZZ_EXAMPLES=500 pytest ...` digs deeper."""

import functools
import json
import os

import hypothesis
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error

from cat_engine.server.ims.replies import PREFIX
from tests.server.support import IMS, encoded

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "3"))
SETTINGS = hypothesis.settings(
    max_examples=EXAMPLES, suppress_health_check=list(hypothesis.HealthCheck)
)


def live_ids(client):
    """Without real ids, nearly every request would stop at a 404."""
    section = client.post(IMS, json={"sectionConfiguration": encoded({"design": "timed"})}).json()
    session = client.post(f"{IMS}/{section['sectionIdentifier']}/sessions", json={}).json()
    return {
        **dict.fromkeys(("section", "sectionIdentifier"), section["sectionIdentifier"]),
        **dict.fromkeys(("session", "sessionIdentifier"), session["sessionIdentifier"]),
    }


@functools.cache
def requests(description):
    """For each operation, valid and invalid requests, and whether each is to get real ids.

    Both databases' tests share them, since drawing them takes most of the time.
    """
    groups = []

    @SETTINGS
    @hypothesis.given(drawn=st.data())
    def draw(strategy, drawn):
        case = drawn.draw(strategy)
        groups[-1].append((case, case.path_parameters and drawn.draw(st.integers(0, 4)) < 4))

    for found in schemathesis.openapi.from_dict(json.loads(description)).get_all_operations():
        for mode in list(GenerationMode)[: 2 if found.ok().body else 1]:
            groups.append([])
            draw(found.ok().as_strategy(generation_mode=mode))
    return groups


def fuzz(client, description, prefix=""):
    """The statuses that came back."""
    statuses = set()
    for group in requests(description):
        ids = live_ids(client)
        for case, is_live in group:
            if is_live:
                case.path_parameters = {name: ids[name] for name in case.path_parameters}
            case.headers["Authorization"] = client.headers["Authorization"]
            reply = case.call(app=client.app, base_url=f"http://localhost{prefix}")
            case.validate_response(reply, checks=[not_a_server_error])
            statuses.add(reply.status_code)
    return statuses


def test_the_service_s_own_description(client):
    assert {200, 201, 400, 422} <= fuzz(client, client.get("/openapi.json").text)


def test_the_standard_s_description(client, data):
    standard = (data / "cat-api" / "openapi.json").read_text(encoding="utf-8")
    assert {200, 201, 204, 400} <= fuzz(client, standard, PREFIX)
