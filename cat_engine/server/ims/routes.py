"""The standard's six operations."""

import json
from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Header

from cat_engine.adaptive.events import Answered, shown
from cat_engine.adaptive.session import Session
from cat_engine.errors import InputError, SessionError, listing
from cat_engine.server.access import Caller, requiring
from cat_engine.server.bodies import LargeRoute
from cat_engine.server.ims.configuration import plan_of
from cat_engine.server.ims.replies import (
    PREFIX,
    Json,
    assessment_result,
    item_identifiers,
    require_xml_names,
    stage,
)
from cat_engine.server.ims.requests import (
    ItemResult,
    ResultsRequest,
    SectionRequest,
    SessionRequest,
    settings_of,
)
from cat_engine.server.service import Service
from cat_engine.store import NotFound, Store
from cat_engine.store.service import Section

Configurer = Annotated[Caller, Depends(requiring("configure"))]
Deliverer = Annotated[Caller, Depends(requiring("deliver"))]

router = APIRouter(
    prefix=f"{PREFIX}/sections",
    tags=["1EdTech CAT 1.0"],
    route_class=LargeRoute,
    responses={"default": {"description": "A refusal, as the standard's `imsx_StatusInfo`."}},
)


@router.post("", status_code=201)
def create_section(caller: Configurer, body: SectionRequest) -> Json:
    store = caller.service.store
    plan = plan_of(body, caller.service)
    require_xml_names(item_identifiers(plan))
    # The metadata is not used, and clients send it in forms that a reply may not take.
    sent = body.model_dump(by_alias=True, exclude={"qti_metadata"}, exclude_defaults=True)
    return {"sectionIdentifier": store.sections.add(store.plans.save(plan), json.dumps(sent))}


@router.get("/{section}")
def get_section(caller: Configurer, section: str) -> Json:
    found = _open_section(caller.service.store, section)
    plan = caller.service.store.plans[found.plan]
    ids = item_identifiers(plan)
    return {"section": json.loads(found.configuration), "items": {"itemIdentifiers": ids}}


@router.delete("/{section}", status_code=204)
def end_section(caller: Configurer, section: str) -> None:
    """End the section and its sessions. If it is cut off, a retry ends the rest."""
    store = caller.service.store
    store.sections.get(section)
    store.sections.end(section)
    for session in store.sections.sessions(section):
        _end(caller.service, section, session)


@router.post("/{section}/sessions", status_code=201)
def create_session(
    caller: Deliverer,
    section: str,
    body: SessionRequest | None = None,
    idempotency_key: Annotated[str | None, Header(max_length=200)] = None,
) -> Json:
    """The standard makes a new session each time. With an `Idempotency-Key`, a retry does not."""
    store = caller.service.store
    plan = store.plans[_open_section(store, section).plan]
    settings = settings_of(body or SessionRequest.model_validate({}), plan.design)
    request = f"{section} {idempotency_key}" if idempotency_key else None
    session_id = caller.service.start(plan, settings, request)
    store.sections.join(section, session_id)
    _open_section(store, section)  # It may have ended meanwhile, without seeing this session.

    def first_stage(session: Session) -> Json:
        session.next_item()
        return {"sessionIdentifier": session_id, **stage(session)}

    return caller.service.apply(session_id, first_stage)


@router.delete("/{section}/sessions/{session}", status_code=204)
def end_session(caller: Deliverer, section: str, session: str) -> None:
    """The rest is scored as `scoring.unfinished` says. The session stays in the store."""
    caller.service.store.sections.require(section, session)
    _end(caller.service, section, session)


@router.post("/{section}/sessions/{session}/results", status_code=201)
def submit_results(caller: Deliverer, section: str, session: str, body: ResultsRequest) -> Json:
    store, now = caller.service.store, datetime.now(UTC)
    store.sections.require(section, session)

    def reply(current: Session) -> Json:
        _take_results(current, body.assessment_result.item_result, now)
        return {**stage(current), "assessmentResult": assessment_result(section, current)}

    return caller.service.apply(session, reply)


def _open_section(store: Store, section_id: str) -> Section:
    if (section := store.sections.get(section_id)).ended:
        raise NotFound(f"section {section_id!r} has ended")
    return section


def _end(service: Service, section_id: str, session_id: str) -> None:
    service.apply(session_id, Session.finish)
    service.store.sections.leave(section_id, session_id)


def _take_results(session: Session, results: list[ItemResult], now: datetime) -> None:
    """Count the pending item's result, if it is there, and show the next item.

    A platform's results may be cumulative, repeated, or span other sections.
    """
    session.status(now)  # It logs the deadlines that have passed.
    given, earlier = set(shown(session.events)), session.answers()
    # Of several attempts at an item, the last counts.
    final = {r.identifier: r for r in results if r.is_final and r.identifier in given}
    for item_id, result in final.items():
        event = earlier.get(item_id)
        if isinstance(event, Answered) and event.correct != result.correct():
            raise SessionError(f"item {item_id!r} already has a different result")
    if (item := session.pending) and item.id in final:
        session.answer(item.id, correct=final[item.id].correct(), now=now)
    elif item:
        _refuse_unexpected(session, results, item.id, retry=bool(final))
    session.next_item(now)


def _refuse_unexpected(
    session: Session, results: list[ItemResult], pending: str, retry: bool
) -> None:
    """Without the pending item's result, a post makes sense only if it is empty or a retry."""
    if any(result.identifier == pending for result in results):
        raise InputError(f"the result for item {pending!r} needs sessionStatus `final`")
    unshown = set(session.plan.bank.ids).difference(shown(session.events))
    unexpected = [
        r.identifier for r in results if not retry or (r.is_final and r.identifier in unshown)
    ]
    if unexpected:
        raise InputError(f"the pending item is {pending!r}, not {listing(map(repr, unexpected))}")
