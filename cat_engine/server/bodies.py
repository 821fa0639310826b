"""What both APIs share: request bodies, read as JSON and within bounds."""

import json
import re
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Annotated, Any, get_type_hints

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, create_model
from pydantic_core import from_json
from starlette.exceptions import HTTPException

from cat_engine.spec import Spec

ItemId = Annotated[str, Field(max_length=1000, coerce_numbers_to_str=True)]
Line = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
"""Text for a query. PostgreSQL refuses a NUL in one."""
Moment = Annotated[
    AwareDatetime,
    # In a query, the + of an offset arrives as a space unless it was escaped.
    BeforeValidator(lambda t: re.sub(r"(?<=:\d\d) |(?<=\d{3}) ", "+", t) if type(t) is str else t),
]


class Body(Spec):
    model_config = ConfigDict(defer_build=False)


class Failure(BaseModel):
    error: str = Field(description="The status in words, such as `conflict`.")
    message: str


def as_object(record: type, **nested: Any) -> Any:
    """A reply's model for one of the library's named tuples, which JSON would make an array."""
    fields: dict[str, Any] = {k: (v, ...) for k, v in (get_type_hints(record) | nested).items()}
    return create_model(record.__name__, __doc__=record.__doc__, **fields)


def parse_json(data: bytes) -> Any:
    """Unlike the standard parser, this one stops at 200 levels, and refuses NaN and bad Unicode.

    A file saved on Windows may begin with a byte-order mark.
    """
    try:
        return from_json(data.decode(json.detect_encoding(data)), allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(400, f"not valid JSON: {error}") from None


class Bounded(Request):
    """In place of the framework's own limit, which replies in plain text."""

    limit = 64 * 1024

    async def stream(self) -> AsyncGenerator[bytes, None]:
        size = 0
        async for chunk in super().stream():
            if (size := size + len(chunk)) > self.limit:
                raise HTTPException(413, f"the body is larger than {self.limit:,} bytes")
            yield chunk

    async def json(self) -> Any:
        return parse_json(await self.body())


class SmallRoute(APIRoute):
    limit = Bounded.limit

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def within_bounds(request: Request) -> Response:
            # A body is read as JSON whatever it claims to be: `curl -d` calls it a form. With no
            # cookies in use, another site's pages cannot forge a request this way.
            headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
            request.scope["headers"] = headers
            bounded = Bounded(request.scope, request.receive)
            bounded.limit = self.limit
            return await handle(bounded)

        return within_bounds


class LargeRoute(SmallRoute):
    """For the 1EdTech API, where a section can carry a bank and results can be cumulative."""

    limit = 4 * 1024 * 1024


def json_router(tag: str, route_class: type[APIRoute] = SmallRoute) -> APIRouter:
    """For a part of the JSON API."""
    refusal = {"model": Failure, "description": "A refusal. After 503, try again."}
    return APIRouter(
        prefix="/v1", tags=[tag], route_class=route_class, responses={"default": refusal}
    )
