"""Every error as a reply, in the form of the API that was called."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from cat_engine.errors import InputError, SessionError, listing
from cat_engine.server.ims.replies import PREFIX, status_info
from cat_engine.server.logs import logger
from cat_engine.store import Conflict, NotFound, StoreError

_STATUSES = {NotFound: 404, Conflict: 409, SessionError: 409, InputError: 422}


class Failure(BaseModel):
    error: str = Field(description="The status in words, such as `conflict`.")
    message: str


def handle_failures(app: FastAPI) -> None:
    for kind in (InputError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return _reply(request, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return _reply(request, 422, listing(_problem(e["loc"], e["msg"]) for e in error.errors()))
    if isinstance(error, StoreError) and type(error) not in _STATUSES:
        # The cause names the database, which is for the operator's log alone.
        logger.error("%s", error)
        message = "the database is unavailable; send the same request again"
        return _reply(request, 503, message, {"Retry-After": "1"})
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return _reply(request, status, str(error)[:2000])
    return _reply(request, 500, "the server failed, and its log says why")


def _problem(place: tuple[str | int, ...], message: str) -> str:
    return f"{'.'.join(map(str, place))[:200]}: {message.removeprefix('Value error, ')}"


def _reply(
    request: Request, status: int, message: str, headers: Mapping[str, str] | None = None
) -> JSONResponse:
    if PREFIX in request.scope["path"]:
        status = 400 if status == 422 else status
        return JSONResponse(status_info(status, message), status, headers)
    name = {413: "too_large", 422: "invalid"}.get(status, HTTPStatus(status).name.lower())
    return JSONResponse(Failure(error=name, message=message).model_dump(), status, headers)
