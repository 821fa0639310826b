"""Stored sessions as tables, and rescoring them.

Each call takes a store from `open_store`. `candidate`, `bank` (a name or a fingerprint) and `over`
choose sessions, as in `Store.sessions`.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import cache
from typing import Any, TypedDict, Unpack

import polars as pl

from cat_engine.adaptive.log import Event, answers
from cat_engine.adaptive.result import Result, Score
from cat_engine.adaptive.session import Session
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.bank import Bank, Item
from cat_engine.errors import InputError, SessionError, listing
from cat_engine.store import Store, Summary

Progress = Callable[[float, float], None]
_SAME_QUESTION = 0.8
"""How alike, by `difflib`, a corrected item's text must be to the one that was given."""


class Choice(TypedDict, total=False):
    candidate: str | None
    bank: str | None
    over: bool | None


def list_sessions(store: Store, **choice: Unpack[Choice]) -> pl.DataFrame:
    """A row per session, oldest first."""
    logs = store.logs(**choice)
    return _frame(_about(summary, _up_to_date(store, summary, events)) for summary, events in logs)


def export_scores(
    store: Store, progress: Progress | None = None, **choice: Unpack[Choice]
) -> pl.DataFrame:
    """A row per session, with its latest scores. Where `finished` is false, the rest of the test
    is scored as guessed."""
    rows = []
    for summary, events in _logs(store, choice, progress):
        if _is_over(events):
            result = events[-1].result
        else:
            session = store.load(summary.id)
            result, events = current_result(session), session.events
        about = _about(summary, events)
        finished = result.finished if result else about["status"] == "finished"
        rows.append({**about, "finished": finished, **_scores(result)})
    return _frame(rows)


def export_responses(
    store: Store, progress: Progress | None = None, **choice: Unpack[Choice]
) -> pl.DataFrame:
    """`id, item, response`: 1 or 0 for each item answered, skipped or timed out, as last marked.

    Refuses sessions in which one item id stands for different questions or keys.
    """
    banks = cache(store.plans.bank)
    identity = cache(lambda item_id, fingerprint: _identity(item_id, banks(fingerprint)))
    first: dict[str, tuple[tuple[str, str], Summary]] = {}
    ids, items, marks = [], [], []
    for summary, events in _logs(store, choice, progress):
        fingerprint = _rescored_by(events) or summary.fingerprint
        for item_id, answer in answers(_up_to_date(store, summary, events)).items():
            item = identity(item_id, fingerprint)
            known, earlier = first.setdefault(item_id, (item, summary))
            if item != known:
                raise _mixed(item_id, earlier, summary)
            ids.append(summary.id)
            items.append(item_id)
            marks.append(int(bool(answer.correct)))
    schema = {"id": pl.String, "item": pl.String, "response": pl.Int8}
    return pl.DataFrame([ids, items, marks], schema, orient="col")


def rescore_sessions(
    store: Store,
    bank: BankSource,
    ids: Sequence[str] | None = None,
    *,
    save: bool = True,
    progress: Progress | None = None,
) -> pl.DataFrame:
    """Score sessions again by corrected keys or new parameters, and return what changed.

    Without `ids`, it is every session on a bank of the same name. If one of them does not fit the
    bank, none is changed. A session that this bank has scored already is passed over.
    """
    bank = load_bank(bank)
    ids = list(dict.fromkeys(ids)) if ids is not None else sessions_on(store, bank.name)
    rows, waiting = [], []
    for done, session_id in enumerate(ids):
        session = store.load(session_id)
        session.status()  # Time may have run out since it was stored.
        if not session.over:
            waiting.append(session_id)
        elif (_rescored_by(session.events) or session.plan.bank.fingerprint) != bank.fingerprint:
            rows.append(_try_rescoring(session_id, session, bank))
        if progress:
            progress(done, len(ids) * (1 + save))
    for done, row in enumerate(rows if save else ()):
        store.rescore(row["id"], bank)
        if progress:
            progress(len(rows) + done, 2 * len(rows))
    if waiting:
        warnings.warn(f"not rescored, being still in progress: {listing(waiting)}", stacklevel=2)
    return _frame(rows)


def sessions_on(store: Store, bank: str) -> list[str]:
    """The ids of the sessions that began on a bank, given by name or fingerprint."""
    if ids := [summary.id for summary in store.sessions(bank=bank)]:
        return ids
    known = listing(dict.fromkeys(summary.bank for summary in store.sessions())) or "none"
    raise InputError(
        f"no session was taken on a bank named {bank!r}; name the sessions, or their bank with "
        f"--taken-on (stored: {known})"
    )


def current_result(session: Session) -> Result | None:
    """`Session.result`, or None for a test that has only a number right."""
    try:
        return session.result()
    except SessionError:
        return None


def scoring_bank(store: Store, session: Session) -> Bank:
    """The bank whose keys last marked a session."""
    fingerprint = _rescored_by(session.events)
    return store.plans.bank(fingerprint) if fingerprint else session.plan.bank


def status_of(events: Sequence[Event]) -> str:
    if not _is_over(events):
        return "in progress"
    cut = [event.reason for event in events if event.kind == "not_reached"]
    return "quit" if "quit" in cut else "out of time" if cut else "finished"


def _logs(
    store: Store, choice: Choice, progress: Progress | None
) -> Iterator[tuple[Summary, list[Event]]]:
    total = sum(1 for _ in store.sessions(**choice)) if progress else 0
    for done, log in enumerate(store.logs(**choice)):
        if progress:
            progress(done, total)
        yield log


def _up_to_date(store: Store, summary: Summary, events: list[Event]) -> list[Event]:
    """A log with the deadlines that have passed since it was stored, which takes a replay."""
    if _is_over(events) or not any(event.deadline for event in events):
        return events
    session = store.load(summary.id)
    session.status()
    return session.events


def _is_over(events: Sequence[Event]) -> bool:
    return bool(events) and events[-1].kind in ("finished", "rescored")


def _rescored_by(events: Sequence[Event]) -> str | None:
    return events[-1].bank if events else None


def _about(summary: Summary, events: list[Event]) -> dict[str, Any]:
    marks = [bool(answer.correct) for answer in answers(events).values()]
    return {
        "id": summary.id,
        "candidate": summary.candidate,
        "bank": summary.bank,
        "design": summary.design,
        "started": summary.started.isoformat(timespec="seconds"),
        "status": status_of(events),
        "answered": len(marks),
        "right": sum(marks),
        "rescored": bool(_rescored_by(events)),
    }


def _scores(result: Result | None) -> dict[str, Any]:
    """`theta, se, percentile`, with a prefix for each score where there are several sections."""
    if result is None:
        return {}
    scores: dict[str, Score] = {f"{name}_": score for name, score in result.sections.items()}
    scores["composite_"] = result.composite
    if len(result.sections) == 1:
        scores = {"": next(iter(scores.values()))}
    columns = {
        prefix + name: getattr(score, name)
        for prefix, score in scores.items()
        for name in ("theta", "se", "percentile")
    }
    return {**columns, "category": result.composite.category, "predicted": result.predicted}


def _try_rescoring(session_id: str, copy: Session, bank: Bank) -> dict[str, Any]:
    marks, before = copy.answers(), current_result(copy)
    try:
        for item_id in marks:
            if item_id in bank and not _alike(copy.plan.bank[item_id], bank[item_id]):
                raise InputError(f"item {item_id!r} is another question in this bank")
        copy.rescore(bank)
    except InputError as error:
        raise InputError(f"nothing was rescored, because in session {session_id} {error}") from None
    new_marks, after = copy.answers(), current_result(copy)
    return {
        "id": session_id,
        "marks_changed": sum(marks[i].correct != new_marks[i].correct for i in marks),
        "right_before": sum(bool(answer.correct) for answer in marks.values()),
        "right_after": sum(bool(answer.correct) for answer in new_marks.values()),
        "theta_before": before and before.composite.theta,
        "theta_after": after and after.composite.theta,
    }


def _text(item: Item) -> str:
    return "\n".join((item.passage, item.stem, *item.options)).strip()


def _alike(given: Item, corrected: Item) -> bool:
    old, new = _text(given), _text(corrected)
    return old == new or SequenceMatcher(None, old, new, autojunk=False).ratio() >= _SAME_QUESTION


def _identity(item_id: str, bank: Bank) -> tuple[str, str]:
    """An item is its text and key or, lacking text, belongs to its bank's name."""
    return _text(bank[item_id]) or bank.name, bank[item_id].key


def _mixed(item_id: str, *sessions: Summary) -> InputError:
    where = " and ".join(f"{s.id} (bank {s.bank}, {s.fingerprint})" for s in sessions)
    return InputError(
        f"item {item_id!r} is not the same in the sessions {where}. Choose one bank with --bank "
        "NAME or FINGERPRINT; if one corrects the other, rescore with it and export with --over"
    )


def _frame(rows: Iterable[dict[str, Any]]) -> pl.DataFrame:
    rows = list(rows)
    return pl.DataFrame(rows, infer_schema_length=None) if rows else pl.DataFrame({"id": []})
