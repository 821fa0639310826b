"""Taking a platform's results, which may be cumulative, repeated, or span other sections."""

from datetime import datetime

from cat_engine.adaptive.session import Session
from cat_engine.errors import InputError, SessionError, listing
from cat_engine.server.ims.requests import ItemResult
from cat_engine.server.views import shown


def take_results(session: Session, results: list[ItemResult], now: datetime) -> None:
    """Count the pending item's result, if it is there, and show the next item."""
    session.status(now)  # It logs the deadlines that have passed.
    given, earlier = set(shown(session)), session.answers()
    # Of several attempts at an item, the last counts.
    final = {r.identifier: r for r in results if r.is_final and r.identifier in given}
    for item_id, result in final.items():
        event = earlier.get(item_id)
        if event and event.kind == "answered" and event.correct != result.correct():
            raise SessionError(f"item {item_id!r} already has a different result")
    if (item := session.pending) and item.id in final:
        session.answer(item.id, correct=final[item.id].correct(), now=now)
    elif item:
        _refuse_strays(session, results, item.id, retry=bool(final))
    session.next_item(now)


def _refuse_strays(session: Session, results: list[ItemResult], pending: str, retry: bool) -> None:
    """Without the pending item's result, a post makes sense only if it is empty or a retry."""
    if any(result.identifier == pending for result in results):
        raise InputError(f"the result for item {pending!r} needs sessionStatus `final`")
    unshown = set(session.plan.bank.ids).difference(shown(session))
    strays = [
        r.identifier for r in results if not retry or (r.is_final and r.identifier in unshown)
    ]
    if strays:
        raise InputError(f"the pending item is {pending!r}, not {listing(map(repr, strays))}")
