"""What all the pages share: templates, static files, headers, forms and refusals.

Every address in a page is relative, so that a proxy may serve the site under any path.
"""

import hashlib
import math
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from cat_engine.delivery.markup import to_html
from cat_engine.delivery.pages import NOT_SAVED
from cat_engine.errors import InputError
from cat_engine.server.bodies import Bounded
from cat_engine.server.logs import logger

FROM_SCRIPT = "X-Page"
"""A header on the requests of `test.js`, and on every reply, by which the script knows ours."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    FROM_SCRIPT: "1",
}
_FORM_BYTES = 16 * 1024
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_STATIC = {
    path.name: (path.read_bytes(), _TYPES[path.suffix])
    for path in (Path(__file__).parent / "static").iterdir()
    if path.suffix in _TYPES
}


class Refusal(Exception):
    """A page that says why there is no other, and what to do."""

    def __init__(self, status: int, title: str, *paragraphs: str) -> None:
        self.status, self.title, self.paragraphs = status, title, paragraphs


def _clock(seconds: float) -> str:
    minutes, rest = divmod(math.ceil(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    auto_reload=False,
)
_templates.filters["html"] = lambda *text, **how: Markup(to_html(*text, **how))
_templates.filters["clock"] = _clock
# A file's address changes with its contents, so that browsers may keep it.
_templates.globals["static"] = {
    name: f"static/{name}?{hashlib.sha256(body).hexdigest()[:12]}"
    for name, (body, _) in _STATIC.items()
}


def render(request: Request, template: str, status: int = 200, /, **values: object) -> Response:
    path = request.scope["path"].removeprefix(request.scope["root_path"])
    root = "../" * (path.count("/") - 1)
    return HTMLResponse(_templates.get_template(template).render(root=root, **values), status)


def message(
    request: Request, status: int, title: str, *paragraphs: str, **more: object
) -> Response:
    values = {"title": title, "paragraphs": paragraphs, "resend": None, "links": {}} | more
    return render(request, "message.html", status, **values)


async def form_of(request: Request) -> QueryParams:
    """A form is encoded as a query is."""
    return QueryParams(await request.body())


def number_in(fields: QueryParams, name: str) -> int:
    """A whole number from 0, or else -1."""
    text = fields.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 9 else -1


class PageRoute(APIRoute):
    """Adds the headers, and makes a page of each error where the APIs would reply in JSON."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(original: Request) -> Response:
            request = Bounded(original.scope, original.receive)
            request.limit = _FORM_BYTES
            try:
                response = await handle(request)
            except Refusal as refusal:
                response = message(request, refusal.status, refusal.title, *refusal.paragraphs)
            except HTTPException as error:
                response = message(request, error.status_code, "That did not work", error.detail)
            except InputError as error:  # Such as a database that is down, which it would name.
                logger.error("%s", error)
                response = await _try_again(request)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded


async def _try_again(request: Request) -> Response:
    form = await form_of(request)
    if "step" in form:
        return message(request, 503, *NOT_SAVED, resend=form.multi_items())
    advice = "Wait a moment, and then reload this page. Saved answers are safe."
    return message(request, 503, "The service cannot be used just now", advice)


router = APIRouter(route_class=PageRoute)


@router.get("/")
async def front_page(request: Request) -> Response:
    advice = "To take a test, open the whole link that you were given. It is for you alone."
    links = {"organiser/": "For the organiser: results", "docs": "For developers: the API"}
    return message(request, 200, "Tests are by invitation", advice, links=links)


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in _STATIC:
        raise HTTPException(404, "There is no such file.")
    body, media_type = _STATIC[name]
    return Response(body, 200, {"Cache-Control": "max-age=31536000, immutable"}, media_type)
