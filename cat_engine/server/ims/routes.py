"""The standard's six operations."""

import json
from datetime import datetime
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
    return {"sectionIdentifier": store.sections.add(store.plans.save(plan), body.as_stored())}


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
    caller.service.store.sections.require(section, session)

    def reply(current: Session) -> Json:
        _take_results(current, body.assessment_result.item_result, caller.now)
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
    """Count the results for what is on show, and show what comes next.

    A platform's results may be cumulative, repeated, or span other sections.
    """
    session.status(now)  # It logs the deadlines that have passed.
    given, bank = set(shown(session.events)), session.plan.bank
    # Of several attempts at an item, the last counts.
    final = {r.identifier: r for r in results if r.is_final and r.identifier in given}
    for event in session.events:
        if (
            isinstance(event, Answered)
            and event.item in final
            and event.score != final[event.item].score(bank[event.item])
        ):
            raise SessionError(f"item {event.item!r} already has a different result")
    on_show = session.stage.items
    if scores := {item.id: final[item.id].score(item) for item in on_show if item.id in final}:
        _count(session, scores, now)
    elif on_show:
        _refuse_unexpected(session, results, retry=bool(final))
    # A module is done once no result is awaited, which a withdrawal can also bring about.
    awaited = (item for item in session.stage.unanswered if item.id not in scores)
    if session.plan.multistage and on_show and not any(awaited):
        session.submit(now)
    session.next_stage(now)


def _count(session: Session, scores: dict[str, int | None], now: datetime) -> None:
    """A module's results may come one at a time, and are drafts until the last has come."""
    for item_id, score in scores.items():
        if session.plan.multistage:
            session.mark(item_id, score=score, now=now)
        elif score is None:
            session.skip(item_id, now)
        else:
            session.answer(item_id, score=score, now=now)


def _refuse_unexpected(session: Session, results: list[ItemResult], retry: bool) -> None:
    """Without a result for what is on show, a post makes sense only if it is empty or a retry."""
    pending = [item.id for item in session.stage.items]
    for result in results:
        if result.identifier in pending:
            raise InputError(f"the result for {result.identifier!r} needs sessionStatus `final`")
    unshown = set(session.plan.bank.ids).difference(shown(session.events))
    unexpected = [
        r.identifier for r in results if not retry or (r.is_final and r.identifier in unshown)
    ]
    if unexpected:
        sent, awaited = (listing(map(repr, ids)) for ids in (unexpected, pending))
        raise InputError(f"a result is awaited for {awaited}, not {sent}")
