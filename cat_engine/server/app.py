"""The ASGI application, and the replies that its errors become."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from cat_engine.api.designs import AdaptiveTest
from cat_engine.errors import InputError, SessionError, listing
from cat_engine.server import access, assessments, metrics, operating, publishing, routes, web
from cat_engine.server.bodies import Failure
from cat_engine.server.ims import routes as ims
from cat_engine.server.ims.replies import PREFIX, status_info
from cat_engine.server.logs import RequestLog, logger
from cat_engine.server.origins import CrossOrigin, read_origins
from cat_engine.server.service import Service, offered, service_of
from cat_engine.store import Conflict, Damaged, NotFound, Refused, Store, StoreError, Unavailable
from cat_engine.version import __version__

_STATUSES = {NotFound: 404, Conflict: 409, SessionError: 409, InputError: 422}
_ROUTERS = (
    *(routes.candidate, routes.platform, assessments.router),
    *(publishing.router, publishing.form_router, operating.router),
    *(ims.router, access.router),
)


def create_app(store: Store, tests: Iterable[AdaptiveTest], origins: Iterable[str] = ()) -> FastAPI:
    """The service, to run or mount yourself. `store.tokens.set_credential` sets its secret.

    Pages of the sites in `origins`, such as `https://exams.example.org`, may call it.
    """
    return app_for(Service(lambda: store, offered(store, tests)), read_origins(origins))


def app_for(service: Service, origins: tuple[str, ...] = ()) -> FastAPI:
    app = FastAPIOffline(
        title="cat-engine",
        version=__version__,
        summary="Computer adaptive tests over HTTP.",
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
        strict_content_type=False,
        generate_unique_id_function=lambda route: route.name,
        lifespan=_lifespan,
    )
    app.state.service = service
    for router in _ROUTERS:
        app.include_router(router)
    app.get("/health", tags=["Monitoring"])(get_health)
    app.get("/metrics", tags=["Monitoring"], response_class=PlainTextResponse)(get_metrics)
    web.install(app)
    _handle_failures(app)
    if origins:
        app.add_middleware(CrossOrigin, origins)
    app.add_middleware(RequestLog)
    return app


def get_health(request: Request) -> dict[str, str]:
    """200 if an answer could be saved now, or else 503. It needs no token."""
    service_of(request).store.check()
    return {"status": "ok"}


def get_metrics(caller: access.Operator) -> Response:
    """For Prometheus: the counts of all this service's workers."""
    return Response(
        metrics.exposition(caller.service.store.count(over=False)), media_type=CONTENT_TYPE_LATEST
    )


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    service: Service = app.state.service
    retrying = None if _prepared(service) else asyncio.create_task(_keep_trying(service))
    yield
    if retrying:
        retrying.cancel()
    service.close()


def _prepared(service: Service) -> bool:
    with suppress(Unavailable):
        service.prepare()
        return True
    return False


async def _keep_trying(service: Service) -> None:
    """An outage lasts until the heartbeat starts, so that must not wait for a request."""
    while not await run_in_threadpool(_prepared, service):
        await asyncio.sleep(1)


def _handle_failures(app: FastAPI) -> None:
    for kind in (InputError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _handle)


async def _handle(request: Request, error: Exception) -> JSONResponse:
    """The reply, in the form of the API that was called."""
    if isinstance(error, Refused):
        error = access.unauthorised()
    if isinstance(error, HTTPException):
        return _reply(request, error.status_code, error.detail, error.headers)
    if isinstance(error, RequestValidationError):
        return _reply(request, 422, listing(_problem(e["loc"], e["msg"]) for e in error.errors()))
    if isinstance(error, StoreError) and type(error) not in _STATUSES:
        # The cause names the database, which is for the operator's log alone.
        logger.error("%s", error)
        if isinstance(error, Damaged):  # No retry will mend it.
            return _reply(request, 500, "stored data is damaged, and the server's log says where")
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
