"""Who is calling, and whether they may: bearer tokens, and OAuth 2 client credentials.

In OAuth, the client's secret is the operator's credential, and its id is only a label.
"""

import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Annotated, Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl, unquote_plus, urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBasic, HTTPBearer
from oauthlib.oauth2 import (
    BackendApplicationServer,
    OAuth2Error,
    RequestValidator,
)

from cat_engine.adaptive.session import Session
from cat_engine.server.bodies import SmallRoute
from cat_engine.server.service import Service, service_of
from cat_engine.store.service import CREDENTIAL, Grant, new_secret

_TRUSTED_SECONDS = 5
"""How long a worker goes without asking the database whether a token has been revoked."""
T = TypeVar("T")


class Caller(NamedTuple):
    service: Service
    token: str | None
    """A candidate's. It counts for nothing until `apply` has had the store check it."""
    now: datetime
    """When the request came, which is what a deadline goes by."""

    @property
    def is_candidate(self) -> bool:
        return self.token is not None

    def apply(self, session_id: str, action: Callable[[Session], T]) -> T:
        return self.service.apply(session_id, action, self.token)


def requiring(*scopes: str) -> Callable[..., Awaitable[Caller]]:
    """A dependency that admits the credential, the scope `api`, and any of these."""
    allowed = {CREDENTIAL, "api", *scopes}

    class Guard(HTTPBearer):
        async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
            service, now = service_of(request), datetime.now(UTC)
            bearer = await super().__call__(request)
            token, session = (
                bearer.credentials if bearer else "",
                request.path_params.get("session"),
            )
            if (
                "candidate" in allowed
                and token.startswith("cat_")
                and token.endswith(f".{session}")
            ):
                return Caller(service, token, now)
            if not token or (grant := await grant_of(service, token)) is None:
                raise unauthorised()
            if grant.session not in (None, session) or allowed.isdisjoint(grant.scope.split()):
                raise HTTPException(403, "this token does not allow that")
            return Caller(service, token if grant.session else None, now)

    return Guard(scheme_name="bearer", auto_error=False)


Operator = Annotated[Caller, Depends(requiring())]


def unauthorised() -> HTTPException:
    message = "send a valid token in the header `Authorization: Bearer TOKEN`"
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})


async def grant_of(service: Service, token: str) -> Grant | None:
    known, now = service.grants.get(token), time.time()
    if known and now < known[1]:
        return known[0]
    if grant := await run_in_threadpool(lambda: service.store.tokens.grant(token)):
        # `Caller.apply` has a candidate's token checked again each time.
        until = math.inf if grant.session else now + _TRUSTED_SECONDS
        service.grants.put(token, (grant, min(until, grant.expires or until)))
    return grant


SCOPE_PREFIX = "https://purl.imsglobal.org/cat/v1p0/scope/"
SCOPES = ("api", "configure", "deliver")
TOKEN_SECONDS = 3600

_FORM = {
    "type": "object",
    "required": ["grant_type"],
    "properties": {
        "grant_type": {"type": "string", "enum": ["client_credentials"]},
        **{name: {"type": "string"} for name in ("scope", "client_id", "client_secret")},
    },
}
router = APIRouter(tags=["OAuth 2"], route_class=SmallRoute)
_basic = HTTPBasic(auto_error=False)


@router.post(
    "/oauth/token",
    openapi_extra={
        "requestBody": {"content": {"application/x-www-form-urlencoded": {"schema": _FORM}}}
    },
)
async def get_oauth_token(request: Request) -> Response:
    """Exchange the credential, as HTTP Basic's password or as `client_secret`, for a token."""
    basic = None
    with suppress(HTTPException):  # A malformed header is then refused as no header is.
        basic = await _basic(request)
    validator = _Validator(service_of(request), unquote_plus(basic.password) if basic else "")
    server = BackendApplicationServer(validator, lambda _: new_secret(), TOKEN_SECONDS)
    # A parameter without a value counts as left out (RFC 6749, section 3.2).
    form = urlencode(parse_qsl((await request.body()).decode("latin-1")))
    try:
        headers, body, status = await run_in_threadpool(
            server.create_token_response, "/oauth/token", "POST", form
        )
    except OAuth2Error as error:
        headers, body, status = error.headers, error.json, error.status_code
    if status == 401:  # The challenge names the scheme that clients log in by (section 5.2).
        headers = {**headers, "WWW-Authenticate": 'Basic realm="cat-engine"'}
    return Response(body, status, headers, "application/json")


class _Validator(RequestValidator):
    def __init__(self, service: Service, password: str) -> None:
        self._service, self._password = service, password

    def authenticate_client(self, request: Any, *args: Any, **kwargs: Any) -> bool:
        request.client = SimpleNamespace(client_id=request.client_id or "client")
        secret = self._password or request.client_secret or ""
        return self._service.store.tokens.grant(secret) == Grant(CREDENTIAL)

    def validate_grant_type(self, *args: Any, **kwargs: Any) -> bool:
        return True

    def get_default_scopes(self, *args: Any, **kwargs: Any) -> list[str]:
        return [SCOPE_PREFIX + "api"]

    def validate_scopes(self, client_id: str, scopes: list[str], *args: Any, **kwargs: Any) -> bool:
        return _short(scopes) <= set(SCOPES)

    def save_bearer_token(self, token: Any, request: Any, *args: Any, **kwargs: Any) -> None:
        tokens, scope = self._service.store.tokens, " ".join(sorted(_short(request.scopes)))
        tokens.drop_expired()
        tokens.add(token["access_token"], Grant(scope, expires=time.time() + TOKEN_SECONDS))


def _short(scopes: list[str]) -> set[str]:
    return {scope.removeprefix(SCOPE_PREFIX) for scope in scopes}
