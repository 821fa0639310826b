"""Credentials, tokens, what a candidate can learn, and the limits on a request."""

import re

import pytest
from fastapi.testclient import TestClient

from cat_engine import InputError
from cat_engine.server import access
from cat_engine.server.access import SCOPE_PREFIX
from cat_engine.server.app import app_for
from cat_engine.server.bodies import LargeRoute, SmallRoute
from cat_engine.server.origins import read_origins
from cat_engine.store.service import Grant
from tests.server.support import IMS, SECRET, bearer, encoded, start

FOR_CANDIDATES = {"get_state", "get_item", "answer_item", "mark_item", "finish_session"}
GRANT = {"grant_type": "client_credentials"}


def operations(client, session):
    """Every guarded operation's name, method and URL, so that a new one is tested too."""
    for path, methods in client.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if path not in ("/health", "/oauth/token"):
                name = operation["operationId"]
                yield name, method, path.format(session=session, section="bbbbbbbbbbbb")


def allowed(client, headers, session="bbbbbbbbbbbb"):
    return {
        name
        for name, method, url in operations(client, session)
        if client.request(method, url, headers=headers, json={}).status_code not in (401, 403)
    }


def oauth_token(client, **form):
    return client.post("/oauth/token", data=GRANT | form, auth=("platform", SECRET))


def test_nothing_works_without_a_valid_token(client, store):
    store.tokens.add("expired", Grant("api", expires=1.0))
    anonymous = TestClient(client.app)
    for headers in ({}, bearer("wrong"), bearer("expired"), {"Authorization": SECRET}):
        assert allowed(anonymous, headers) == set()
    assert anonymous.get("/v1/tests").headers["WWW-Authenticate"] == "Bearer"
    assert anonymous.get("/health").json() == {"status": "ok"}


def test_a_candidate_reaches_a_few_operations_of_one_session(client):
    (mine, headers), (theirs, _) = start(client), start(client, "other")
    assert allowed(client, headers, theirs.split("/")[-1]) == set()
    assert allowed(client, headers, mine.split("/")[-1]) == FOR_CANDIDATES
    another = bearer(client.post(f"{mine}/tokens").json()["token"])
    assert [client.get(url, headers=another).status_code for url in (mine, theirs)] == [200, 403]


def test_a_candidate_sees_the_same_whether_right_wrong_or_on_a_tryout(client):
    transcripts = []
    for choice in "AB":
        url, headers = start(client, choice)
        replies = [client.get(f"{url}/item", headers=headers)]
        for number in range(1, 8):
            for body in (
                {"number": number, "choice": "Z"},
                {"number": number, "correct": True},
                {"item": "pilot-1", "choice": "A"},
                {"number": number, "choice": choice},
                {"number": number, "choice": "C"},
            ):
                replies.append(client.post(f"{url}/answers", json=body, headers=headers))
            late = {"number": number, "choice": "A"}
            replies.append(client.post(f"{url}/marks", json=late, headers=headers))
        assert [reply.status_code for reply in replies[1:]] == [422, 403, 403, 200, 409, 409] * 7
        text = "".join(reply.text for reply in replies).replace(url.split("/")[-1], "")
        transcripts.append(re.sub(r"Question \d+", "", text))
    assert transcripts[0] == transcripts[1]
    assert not re.search(r"pilot|tryout|verbal-|math-|theta|seed|\bkey", transcripts[0])


def test_a_candidate_cannot_test_a_choice_against_the_platform_s_marking(client):
    url, headers = start(client)
    client.get(f"{url}/item")
    client.post(f"{url}/answers", json={"number": 1, "correct": True})
    bodies = [{"number": 1, "choice": choice} for choice in "ABC"]
    assert len({client.post(f"{url}/answers", json=b, headers=headers).text for b in bodies}) == 1


def test_oauth_scopes_limit_a_token(client):
    def granted(scope):
        return allowed(client, bearer(oauth_token(client, scope=scope).json()["access_token"]))

    assert granted(SCOPE_PREFIX + "configure") == {"create_section", "get_section", "end_section"}
    assert granted("deliver") == {"create_session", "end_session", "submit_results"}
    assert len(granted("configure deliver")) == 6
    assert granted(SCOPE_PREFIX + "api") == granted("") == allowed(client, bearer(SECRET))
    for scope in ("credential", "candidate", "api admin"):
        assert oauth_token(client, scope=scope).json()["error"] == "invalid_scope"


def test_only_the_credential_gets_an_oauth_token(client):
    def ask(secret, **form):
        form = GRANT | {"client_id": "platform", "client_secret": secret} | form
        return client.post("/oauth/token", data=form)

    token = ask(SECRET).json()
    assert (token["token_type"], token["expires_in"]) == ("Bearer", 3600)
    for secret in ("", "wrong", token["access_token"], start(client)[1]["Authorization"][7:]):
        assert (ask(secret).status_code, ask(secret).json()["error"]) == (401, "invalid_client")
    assert ask(SECRET, grant_type="password").json()["error"] == "unsupported_grant_type"
    assert oauth_token(client, client_id="another name").is_success
    refused = client.post("/oauth/token", data=GRANT, auth=("platform", "wrong"))
    assert (refused.status_code, refused.headers["WWW-Authenticate"][:12]) == (401, "Basic realm=")


def test_a_revoked_credential_stops_working(client, store, monkeypatch):
    monkeypatch.setattr(access, "_TRUSTED_SECONDS", 0)
    assert client.get("/v1/tests").is_success
    store.tokens.set_credential("another")
    assert client.get("/v1/tests").status_code == 401


@pytest.mark.parametrize(
    ("path", "limit", "form"),
    [("/v1/sessions", SmallRoute.limit, "message"), (IMS, LargeRoute.limit, "imsx_description")],
)
def test_bodies_past_the_limits_are_refused(client, path, limit, form):
    bodies = [
        (413, b" " * (limit + 1)),
        (413, iter([b" " * limit, b" "])),
        (400, b"[" * 30_000 + b"]" * 30_000),
        (400, b'{"candidate": "\\ud800"}'),
        (400, b'{"extended_time": NaN}'),
        (400, b"\xff"),
    ]
    for status, body in bodies:
        reply = client.post(path, content=body)
        assert (reply.status_code, form in reply.json()) == (status, True)


def test_a_section_may_be_larger_than_other_bodies(client):
    body = {"sectionConfiguration": encoded({}), "qtiMetadata": "a" * 2 * SmallRoute.limit}
    assert client.post(IMS, json=body).status_code == 201


def test_the_docs_page_loads_nothing_from_elsewhere(client):
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(links) >= 2 and all(re.match(r"/\w", link) for link in links)
    assert all(client.get(link).is_success for link in links)


def test_only_listed_sites_may_call_from_a_browser(client):
    def admitted(app, origin, path="/v1/sessions"):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        headers["Access-Control-Request-Headers"] = "authorization,content-type,idempotency-key"
        reply = TestClient(app).options(path, headers=headers)
        return reply.is_success and reply.headers.get("Access-Control-Allow-Origin") == origin

    site = "https://exams.example.org"
    opened = app_for(client.app.state.service, read_origins(["HTTPS://Exams.example.org:443/"]))
    assert admitted(opened, site) and not admitted(client.app, site)
    assert not admitted(opened, f"{site}.example.com") and not admitted(opened, site, "/organiser")
    refusal = TestClient(opened).get("/v1/tests", headers={"Origin": site})
    assert (refusal.status_code, refusal.headers["Access-Control-Allow-Origin"]) == (401, site)
    for wrong in ("*", "null", "example.org", f"{site}/test", "https://*.example.org"):
        with pytest.raises(InputError, match="origin"):
            read_origins([wrong])


def test_operations_have_readable_ids_of_their_own(client):
    names = [name for name, _, _ in operations(client, "")]
    assert len(set(names)) == len(names) and all(re.fullmatch("[a-z_]{5,24}", n) for n in names)
