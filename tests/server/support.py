"""What the service's tests share."""

import base64
import json

import pytest

from cat_engine.server.service import offered

SECRET = "a-credential-that-is-only-for-tests"
IMS = "/ims/cat/v1p0/sections"
on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
"""For tests in which the database plays no part."""


def offer(client, *tests):
    service = client.app.state.service
    service.offers = offered(service.store, tests)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def encoded(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return base64.b64encode(text.encode()).decode()


def start(client, key="key", **body):
    """A session's URL, and its candidate's headers."""
    reply = client.post("/v1/sessions", json=body, headers={"Idempotency-Key": key})
    assert reply.status_code == 201, reply.text
    return f"/v1/sessions/{reply.json()['session']}", bearer(reply.json()["token"])
