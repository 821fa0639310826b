"""The tests on offer: listing, publishing and retiring them, and their real exposure."""

import tempfile
import threading
import warnings
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from fastapi import Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field
from starlette.datastructures import FormData

from cat_engine.api import operating
from cat_engine.api.exposure import real_exposure
from cat_engine.server import uploads
from cat_engine.server.access import Operator
from cat_engine.server.bodies import Body, Bounded, Line, Moment, json_router
from cat_engine.store import Store
from cat_engine.store.offers import Version

router = json_router("For the operator")
form_router = json_router("For the operator", APIRoute)
_one_at_a_time = threading.Lock()


class Edition(BaseModel):
    version: int
    fingerprint: str = Field(description="The bank's.")
    published: datetime
    sessions: int = Field(description="How many began on it.")
    open: int = Field(description="How many of those are not over.")


class Offer(BaseModel):
    bank: str
    design: str
    version: int = Field(description="The latest, which new sessions get.")
    on_offer: bool


class History(Offer):
    versions: list[Edition] = Field(description="Oldest first.")


class Published(Offer):
    warnings: list[str] = Field(description="What was noticed in the files.")


class Named(Body):
    bank: Line
    design: Line | None = Field(None, description="If the bank is offered with several.")


class Sample(Body):
    bank: Line | None = Field(None, description="If there are several tests.")
    design: Line | None = None
    since: Moment | None = Field(None, description="Only sessions begun since.")


@router.get("/tests")
def list_tests(caller: Operator, all: bool = False) -> list[History]:
    """The tests on offer, with every version. `all` adds retired ones and other services'."""
    store, versions = caller.service.store, operating.list_tests(caller.service.store)
    latest = {(v.bank, v.design): v for v in store.tests.on_offer(caller.service.offers)}
    latest |= {(v.bank, v.design): v for v in versions if all}
    return [
        History(
            **version._asdict(),
            versions=[Edition(**v._asdict()) for v in versions if (v.bank, v.design) == names],
        )
        for names, version in latest.items()
    ]


@form_router.post("/tests", status_code=201, openapi_extra={"requestBody": uploads.DESCRIPTION})
async def publish_test(caller: Operator, request: Request) -> Published:
    """Offer a test on every worker, in place of any with the same names. Open sessions keep theirs.

    Fitting exposure control can take a minute.
    """
    # Read here and not by the framework, which would take in the files before it checked the token.
    bounded = Bounded(request.scope, request.receive)
    bounded.limit = uploads.MAX_BYTES
    async with bounded.form() as form:
        return await run_in_threadpool(_publish, caller.service.store, form)


def _publish(store: Store, form: FormData) -> Published:
    with (
        _one_at_a_time,  # Catching warnings changes the whole process.
        warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught,
        tempfile.TemporaryDirectory(prefix="cat-engine-upload-") as folder,
    ):
        tests = uploads.tests_from(form, Path(folder), store)
        version, *others = [operating.publish_test(store, test) for test in tests]
        notes = [uploads.without_folder(note.message, Path(folder)) for note in caught]
    notes += [
        f"also published with the design {v.design!r}, as version {v.version}" for v in others
    ]
    return Published(**version._asdict(), warnings=notes)


@router.post("/retirements")
def retire_test(caller: Operator, body: Named) -> Offer:
    """Stop offering a test. Open sessions carry on."""
    return _offer(operating.retire_test(caller.service.store, body.bank, body.design))


@router.get("/exposure")
def get_exposure(caller: Operator, query: Annotated[Sample, Query()]) -> dict[str, Any]:
    """How often each item of a test's latest version was given, against the design's `cap`.

    Each of `items` has `item`, `section`, `shown`, `rate`, `over_cap` and `withdrawn`.
    `population` has each section's mean and SD of θ among the people who came.
    """
    return real_exposure(caller.service.store, **dict(query)).to_dict()


@router.post("/refits", status_code=201)
def refit_exposure(caller: Operator, body: Sample) -> Offer:
    """Fit exposure control to the people who came, and publish that as the next version."""
    store = caller.service.store
    with _one_at_a_time:
        return _offer(operating.publish_test(store, real_exposure(store, **dict(body)).refit()))


def _offer(version: Version) -> Offer:
    return Offer(**version._asdict())
