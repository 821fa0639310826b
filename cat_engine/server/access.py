"""Who is calling, and whether they may."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer

from cat_engine.server.service import Service, service_of
from cat_engine.store.tokens import CREDENTIAL, Grant

_TRUSTED_SECONDS = 5
"""How long a worker goes without asking the database whether a token has been revoked."""


class Caller(NamedTuple):
    service: Service
    is_candidate: bool


def requiring(*scopes: str) -> Callable[..., Awaitable[Caller]]:
    """A dependency that admits the credential, the scope `api`, and any of these."""
    allowed = {CREDENTIAL, "api", *scopes}

    class Guard(HTTPBearer):
        async def __call__(self, request: Request) -> Caller:  # type: ignore[override]
            service, bearer = service_of(request), await super().__call__(request)
            grant = await _grant(service, bearer.credentials) if bearer else None
            if grant is None:
                message = "send a valid token in the header `Authorization: Bearer TOKEN`"
                raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
            mine = grant.session in (None, request.path_params.get("session"))
            if not mine or allowed.isdisjoint(grant.scope.split()):
                raise HTTPException(403, "this token does not allow that")
            return Caller(service, grant.session is not None)

    return Guard(scheme_name="bearer", auto_error=False)


async def _grant(service: Service, token: str) -> Grant | None:
    known, now = service.grants.get(token), time.time()
    if known and now < known[1]:
        return known[0]
    if grant := await run_in_threadpool(lambda: service.store.tokens.grant(token)):
        # Nothing revokes a candidate's token, so it is good until it expires.
        until = math.inf if grant.session else now + _TRUSTED_SECONDS
        service.grants.put(token, (grant, min(until, grant.expires or until)))
    return grant
