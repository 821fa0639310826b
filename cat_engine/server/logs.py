"""The log: a JSON object a line, on stderr. It never holds a header, a query, a body or a link."""

import json
import logging
import sys
import time
from datetime import UTC, datetime
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from cat_engine.server.metrics import REQUEST_SECONDS

logger = logging.getLogger("cat_engine.server")

# On a terminal, a line for each request would scroll the credential and the link away.
_LEVEL = "WARNING" if sys.stderr and sys.stderr.isatty() else "INFO"
CONFIG: dict[str, Any] = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "cat_engine.server.logs.JsonLines"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        **{name: {"level": _LEVEL} for name in (logger.name, "uvicorn.error")},
        # A command says how it read each file, in lines that are not JSON.
        "cat_engine.formats": {"level": "WARNING"},
    },
}


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "worker": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


class RequestLog:
    """Logs and times each request, and keeps replies, with their questions, out of caches."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, headers = message["status"], message["headers"]
                if all(name != b"cache-control" for name, _ in headers):
                    message["headers"] = [*headers, (b"cache-control", b"no-store")]
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            _note(scope, status, time.perf_counter() - start)


def _note(scope: Scope, status: int, seconds: float) -> None:
    route = scope.get("route")
    REQUEST_SECONDS.labels(getattr(route, "name", "other"), status).observe(seconds)
    # Outside the APIs a path may be a candidate's private link, even if it is mistyped.
    pattern = getattr(route, "path", "")
    path = scope["path"][:200] if pattern.startswith(("/v1/", "/ims/")) else pattern
    fields = {"method": scope["method"], "path": path, "status": status}
    logger.info("request", extra={"fields": fields | {"ms": round(1000 * seconds, 1)}})
