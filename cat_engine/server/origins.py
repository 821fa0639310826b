"""Which other sites' pages may call the APIs from a browser (CORS). By default, none."""

import re
from collections.abc import Iterable

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from cat_engine.errors import InputError

_ORIGIN = re.compile(r"(https?)://([a-z0-9.-]+|\[[0-9a-f:]+\])(:[0-9]+)?/?")


def read_origins(given: Iterable[str]) -> tuple[str, ...]:
    """As browsers send them: in lower case, with no final slash and no default port."""
    origins = []
    for text in given:
        if not (found := _ORIGIN.fullmatch(text.lower())):
            raise InputError(f"{text!r} is not one site's origin, such as https://example.org")
        scheme, host, port = found.groups("")
        is_default = (scheme, port) in (("http", ":80"), ("https", ":443"))
        origins.append(f"{scheme}://{host}{'' if is_default else port}")
    return tuple(origins)


class CrossOrigin(CORSMiddleware):
    """Opens the two APIs alone. The service's own pages stay closed to other sites."""

    def __init__(self, app: ASGIApp, origins: tuple[str, ...]) -> None:
        super().__init__(
            app,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["Authorization", "Idempotency-Key"],
            expose_headers=["Retry-After"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "").removeprefix(scope.get("root_path", ""))
        handle = super().__call__ if path.startswith(("/v1/", "/ims/")) else self.app
        await handle(scope, receive, send)
