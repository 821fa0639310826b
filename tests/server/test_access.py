"""Credentials, tokens, what a candidate can learn, and the limits on a request."""

import re

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

import cat_engine as cat
from cat_engine.server import access, create_app
from cat_engine.server.access import SCOPE_PREFIX
from cat_engine.server.app import app_for
from cat_engine.server.bodies import LargeRoute, SmallRoute
from cat_engine.server.origins import read_origins
from cat_engine.server.service import new_token
from cat_engine.store.service import Grant
from tests.databases import small_test
from tests.server.support import IMS, SECRET, bearer, encoded, offer, on_sqlite, start

FOR_CANDIDATES = {"get_state", "get_item", "get_module", "answer_item", "mark_item", "flag_item"}
FOR_CANDIDATES |= {"submit_module", "pause_session", "unpause_session", "finish_session"}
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
    session = start(client)[0].split("/")[-1]
    client.get(f"/v1/sessions/{session}/item")
    made_up = bearer(new_token(session))
    for _, method, url in operations(client, session):
        reply = anonymous.request(method, url, headers=made_up, json={"number": 1, "choice": "A"})
        assert reply.status_code == (422 if url.endswith(("/flags", "/submit")) else 401)
    assert [event.kind for event in store.load(session).events] == ["shown"]
    assert anonymous.get("/v1/tests").headers["WWW-Authenticate"] == "Bearer"
    assert anonymous.get("/health").json() == {"status": "ok"}


def test_a_candidate_reaches_a_few_operations_of_one_session(client):
    (mine, headers), (theirs, _) = start(client), start(client, "other")
    assert allowed(client, headers, theirs.split("/")[-1]) == set()
    assert allowed(client, headers, mine.split("/")[-1]) == FOR_CANDIDATES
    assert len(allowed(client, bearer(SECRET)) - FOR_CANDIDATES) > 20


@on_sqlite
def test_a_candidate_s_token_opens_no_route_that_the_description_leaves_out(client):
    """On each of those it gets what a stranger gets."""
    (_, headers), stranger = start(client), TestClient(client.app, follow_redirects=False)
    described = {name for name, _, _ in operations(client, "")}
    others = [r for r in iter_route_contexts(client.app.routes) if r.name not in described]
    assert "download_gradebook" in [route.name for route in others]
    for route in others:
        url = re.sub("{.*}", "csv", route.path)
        for method in route.methods or ["GET"]:
            mine, anyone = (stranger.request(method, url, headers=h) for h in (headers, {}))
            assert (mine.status_code, mine.text) == (anyone.status_code, anyone.text), url


def test_a_new_token_ends_the_old_on_every_worker(client, db):
    (url, first), (_, retried) = start(client), start(client)
    with cat.open_store(db) as store, TestClient(create_app(store, [small_test()])) as other:

        def statuses(headers):
            body = {"number": 1, "choice": "A"}
            replies = [other.get(f"{url}/item", headers=headers), client.get(url, headers=headers)]
            replies.append(other.post(f"{url}/marks", json=body, headers=headers))
            return {reply.status_code for reply in replies}

        assert statuses(first) == statuses(retried) == {200}
        new = bearer(client.post(f"{url}/tokens").json()["token"])
        assert [statuses(headers) for headers in (first, retried, new)] == [{401}, {401}, {200}]
        _, newest = start(client)
        assert [statuses(headers) for headers in (new, newest)] == [{401}, {200}]


@on_sqlite
def test_a_candidate_reads_only_the_pending_item(client):
    url, headers = start(client)
    state, bodies = client.get(f"{url}/item", headers=headers).json(), []
    while state["item"]:
        bodies.append({"number": state["item"]["number"], "choice": "A"})
        state = client.post(f"{url}/answers", json=bodies[-1], headers=headers).json()
        for body in bodies:
            assert client.post(f"{url}/answers", json=body, headers=headers).json() == state
    again = client.post(f"{url}/submit", json={"number": 1}, headers=headers)
    assert len(bodies) == 7 and again.is_success and "Question" not in again.text


@on_sqlite
def test_a_design_says_what_a_candidate_may_do_and_see(client):
    feedback = {"result": True, "review": True}
    offer(client, small_test(), small_test("open", feedback=feedback, timing={"allow_pause": True}))
    for design, paused, early, late in (("short", 409, 403, 403), ("open", 200, 409, 200)):
        url, headers = start(client, design, design=design)
        client.get(f"{url}/item")
        assert client.post(f"{url}/pause", headers=headers).status_code == paused
        client.post(f"{url}/unpause", headers=headers)
        for number, choice in enumerate("ABAAAAA", 1):
            replies = [client.get(f"{url}/{x}", headers=headers) for x in ("result", "review")]
            assert {reply.status_code for reply in replies} == {early}
            client.post(f"{url}/answers", json={"number": number, "choice": choice})
        result, review = (client.get(f"{url}/{x}", headers=headers) for x in ("result", "review"))
        assert result.status_code == review.status_code == late
    assert result.json()["composite"] == client.get(f"{url}/result").json()["composite"]
    assert result.json()["sections"]["math"]["path"] == []
    second = review.json()[1]
    assert second["notes"] == {"A": "the right answer", "B": "your answer"}
    assert second["verdict"].startswith("Wrong") and "verbal-" not in review.text
    first = client.get(f"{url}/events").json()[0]["item"]
    client.post("/v1/withdrawals", json={"items": [first]})
    assert client.get(f"{url}/review", headers=headers).json() == review.json()[1:]


@on_sqlite
def test_a_candidate_sees_the_same_whether_right_wrong_or_on_a_tryout(client):
    transcripts = []
    for choice in "AB":
        url, headers = start(client, choice)
        replies = [client.get(f"{url}/item", headers=headers)]
        for number in range(1, 8):
            for body in (
                {"number": number, "choice": "Z"},
                {"number": number, "correct": True},
                {"number": number, "score": 0},
                {"item": "pilot-1", "choice": "A"},
                {"number": number, "choice": choice},
                {"number": number, "choice": "C"},
            ):
                replies.append(client.post(f"{url}/answers", json=body, headers=headers))
            late = {"number": number, "choice": "A"}
            replies.append(client.post(f"{url}/marks", json=late, headers=headers))
        assert [reply.status_code for reply in replies[1:]] == [
            422,
            403,
            403,
            403,
            200,
            409,
            409,
        ] * 7
        text = "".join(reply.text for reply in replies).replace(url.split("/")[-1], "")
        transcripts.append(re.sub(r"Question \d+", "", text))
    assert transcripts[0] == transcripts[1]
    assert not re.search(r"pilot|tryout|verbal-|math-|theta|seed|\bkey", transcripts[0])


@on_sqlite
def test_a_candidate_cannot_test_a_choice_against_the_platform_s_marking(client):
    url, headers = start(client)
    client.get(f"{url}/item")
    client.post(f"{url}/answers", json={"number": 1, "correct": True})
    bodies = [{"number": 1, "choice": choice} for choice in "ABC"]
    assert len({client.post(f"{url}/answers", json=b, headers=headers).text for b in bodies}) == 1


@on_sqlite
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
@on_sqlite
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


@on_sqlite
def test_a_section_may_be_larger_than_other_bodies(client):
    body = {"sectionConfiguration": encoded({}), "qtiMetadata": "a" * 2 * SmallRoute.limit}
    assert client.post(IMS, json=body).status_code == 201


@on_sqlite
def test_the_docs_page_loads_nothing_from_elsewhere(client):
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(links) >= 2 and all(re.match(r"/\w", link) for link in links)
    assert all(client.get(link).is_success for link in links)


@on_sqlite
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
        with pytest.raises(cat.InputError, match="origin"):
            read_origins([wrong])


@on_sqlite
def test_operations_have_readable_ids_of_their_own(client):
    names = [name for name, _, _ in operations(client, "")]
    assert len(set(names)) == len(names) and all(re.fullmatch("[a-z_]{5,24}", n) for n in names)
