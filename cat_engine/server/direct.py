"""A short way through the framework, for the routes that every answer takes.

FastAPI's general handling of arguments and replies costs as much as choosing the next item does.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_type_hints

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError

from cat_engine.server.bodies import Bounded

# One for each connection to the database. An operator's long calls cannot use them up.
_THREADS = ThreadPoolExecutor(8, "session")


class DirectRoute(APIRoute):
    """For a plain function of `caller`, `session` and perhaps `body`, in that order."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        hints = get_type_hints(self.endpoint)
        model, dump = hints.get("body"), TypeAdapter(hints["return"]).dump_json
        [guard] = (found.call for found in self.dependant.dependencies if found.call)

        async def handle(request: Request) -> Response:
            arguments = [await guard(request), request.path_params["session"]]
            if model:
                sent = await Bounded(request.scope, request.receive).json()
                try:
                    arguments.append(model.model_validate(sent))
                except ValidationError as error:
                    problems = [e | {"loc": ("body", *e["loc"])} for e in error.errors()]
                    raise RequestValidationError(problems) from None
            loop = asyncio.get_running_loop()
            reply = await loop.run_in_executor(_THREADS, self.endpoint, *arguments)
            return Response(dump(reply), media_type="application/json")

        return handle
