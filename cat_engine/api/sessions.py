"""Stored sessions: opening the store, its sessions as tables, and rescoring them.

Polars is imported only to make a table, so that a test can start without it.
"""

import os
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cat_engine.adaptive.events import answers, rescored_by, routes, status_of
from cat_engine.api import folders
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.bank import Bank, marking
from cat_engine.errors import InputError
from cat_engine.report.sessions import score_columns
from cat_engine.store import Store, Summary, Unavailable
from cat_engine.store.amendments import rescore, to_rescore
from cat_engine.store.catalogue import BankChoice
from cat_engine.store.database import Database, parse_location
from cat_engine.store.questions import Likeness, compare_banks, compare_items, marked_alike
from cat_engine.store.results import Record, has_points, latest_result, records, tally
from cat_engine.types import Progress

if TYPE_CHECKING:
    import polars as pl


def open_store(db: str | os.PathLike[str] | None = None) -> Store:
    """Open the database of saved sessions, making its tables on first use.

    Args:
        db: A SQLite file or a `postgresql://` URL. By default, `sessions.db` in the user's data
            folder.

    Returns:
        The store. Use it in a `with` block, or close it.

    Raises:
        StoreError: The database is out of reach, another program's, or a newer release's.
    """
    if db is None:
        db = folders.database()
        try:
            db.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Unavailable(f"cannot make the folder {db.parent}: {error.strerror}") from None
    return Store(Database(parse_location(db if isinstance(db, str) else Path(db))))


def list_sessions(
    store: Store,
    *,
    candidate: str | None = None,
    bank: BankChoice | None = None,
    over: bool | None = None,
) -> "pl.DataFrame":
    """List the stored sessions.

    Args:
        store: From `open_store`.
        candidate: Only this candidate's sessions.
        bank: Only those on this bank, as for `Store.sessions`.
        over: Only those that have ended, or have not.

    Returns:
        A row per session, oldest first: `id`, `candidate`, `bank`, `design`, `started`, `status`,
        `answered`, `right` and `rescored`; and `points` and `max_points` for a bank with partial
        credit or ratings. Banks that share a name but not their questions are labelled `quiz:1`,
        `quiz:2` and so on. A damaged session is named in a warning and left out, as in the exports.

    Raises:
        InputError: `bank` is such a shared name.
        StoreError: The database cannot be read.
    """
    return _frame(about(store, record) for record in records(store, candidate, bank, over))


def export_scores(
    store: Store,
    progress: Progress | None = None,
    *,
    candidate: str | None = None,
    bank: BankChoice | None = None,
    over: bool | None = None,
) -> "pl.DataFrame":
    """Tabulate the sessions' latest scores.

    Args:
        store: From `open_store`.
        progress: Called as sessions are read.
        candidate: Only this candidate's sessions.
        bank: Only those on this bank, as for `Store.sessions`.
        over: Only those that have ended, or have not.

    Returns:
        The columns of `list_sessions`, and the scores, named as `score` names them. Someone who
        answered nothing has none. For a session in progress they are what finishing now would give.

    Raises:
        InputError: Banks with different questions have the name `bank`.
        StoreError: The database cannot be read.
    """
    rows = []
    for record in records(store, candidate, bank, over, progress):
        result = latest_result(store, record)
        group = {} if record.summary.group is None else {"group": record.summary.group}
        scores = score_columns(result) if result else {}
        finished = {"finished": bool(result and result.finished)}
        taken = routes(record.events)
        several = bool(taken) and len(store.plans[record.summary.plan].sections) > 1
        route = {f"{section}_route" if several else "route": own for section, own in taken.items()}
        rows.append(about(store, record) | group | route | finished | scores)
    return _frame(rows)


def export_responses(
    store: Store,
    progress: Progress | None = None,
    *,
    candidate: str | None = None,
    bank: BankChoice | None = None,
    over: bool | None = None,
) -> "pl.DataFrame":
    """Tabulate the sessions' answers, for `calibrate`.

    Args:
        store: From `open_store`.
        progress: Called as sessions are read.
        candidate: Only this candidate's sessions.
        bank: Only those on this bank, as for `Store.sessions`.
        over: Only those that have ended, or have not.

    Returns:
        `id`, `item` and `response`: the latest score of each item answered, skipped or timed out.

    Raises:
        InputError: One item id stands for different questions or keys in the sessions chosen.
        StoreError: The database cannot be read.
    """
    banks, several = store.plans.bank, isinstance(bank, (list, tuple))
    versions = cache(lambda old, new: compare_banks(banks(old), banks(new)).likeness)

    @cache
    def is_one_item(item_id: str, old: str, new: str) -> bool:
        first, second = banks(old)[item_id], banks(new)[item_id]
        likeness = compare_items(first, second)
        if likeness == Likeness.UNSURE and (several or versions(old, new) == Likeness.SAME):
            likeness = Likeness.SAME
        return likeness == Likeness.SAME and marked_alike(first, second)

    first: dict[str, Summary] = {}
    rows = []
    for summary, _, events in records(store, candidate, bank, over, progress):
        scored = summary._replace(fingerprint=rescored_by(events) or summary.fingerprint)
        for item_id, answer in answers(events).items():
            earlier = first.setdefault(item_id, scored)
            old, new = earlier.fingerprint, scored.fingerprint
            if old != new and not is_one_item(item_id, old, new):
                raise _mixed(store, item_id, earlier, scored)
            rows.append((summary.id, item_id, answer.score))
    return _responses(rows)


def responses_on(store: Store, bank: Bank) -> "pl.DataFrame":
    """`export_responses` of all who had this bank's questions, for its items and by its keys."""
    rows = []
    for summary, _, events in records(store, bank=bank):
        for item_id, answer in answers(events).items():
            if item_id in bank:
                item, score = bank[item_id], answer.score
                if answer.choice and marking.can_mark(item):
                    score = marking.score_of(item, answer.choice)
                rows.append((summary.id, item_id, score))
    return _responses(rows)


def rescore_sessions(
    store: Store,
    bank: BankSource,
    ids: Sequence[str] | None = None,
    *,
    taken_on: str | None = None,
    save: bool = True,
    progress: Progress | None = None,
) -> "pl.DataFrame":
    """Score sessions again, by corrected keys or new parameters. The old results are kept.

    Sessions in progress, and those that this bank has scored already, are passed over.

    Args:
        store: From `open_store`.
        bank: The corrected bank.
        ids: The sessions. By default, those that had its questions, on a bank of its name if
            there is one.
        taken_on: In place of `ids`, the name, label or fingerprint of the bank that they were
            taken on. It also vouches that a reworded question is still the same one.
        save: If false, only report what would change.
        progress: Called as sessions are scored and saved.

    Returns:
        A row per session changed: `id`, `candidate`, `marks_changed`, `right_before`,
        `right_after`, `theta_before` and `theta_after`; and the same for `points`, `scaled` and
        `level`, if any.

    Raises:
        InputError: There is no such session, or one does not fit the bank. None is changed then.
        StoreError: The database cannot be used.
    """
    bank = load_bank(bank)
    return _frame(rescore(store, bank, to_rescore(store, bank, ids, taken_on), save, progress))


def about(store: Store, record: Record) -> dict[str, Any]:
    """A row of `list_sessions`."""
    summary, bank, events = record
    marked_by = store.plans.bank(rescored_by(events) or summary.fingerprint)
    counts = tally(answers(events), marked_by)
    points = {"points": counts.points, "max_points": counts.most} if has_points(marked_by) else {}
    return {
        "id": summary.id,
        "candidate": summary.candidate,
        "bank": bank,
        "design": summary.design,
        "started": summary.started.isoformat(timespec="seconds"),
        "status": status_of(events),
        "answered": counts.answered,
        "right": counts.right,
        **points,
        "rescored": bool(rescored_by(events)),
    }


def _mixed(store: Store, item_id: str, *sessions: Summary) -> InputError:
    label = store.catalogue().label
    where = " and ".join(f"{s.id} (bank {label(s)}, {s.fingerprint})" for s in sessions)
    return InputError(
        f"item {item_id!r} is not the same in the sessions {where}. Choose one bank with `bank=`. "
        "If one corrects the other, rescore with it and export with `over=True`. If the item is "
        "only reworded, or has no text to compare, choose both banks"
    )


def _responses(rows: list[tuple[str, str, int]]) -> "pl.DataFrame":
    import polars as pl

    schema = {"id": pl.String, "item": pl.String, "response": pl.Int8}
    return pl.DataFrame(rows, schema, orient="row")


def _frame(rows: Iterable[dict[str, Any]]) -> "pl.DataFrame":
    import polars as pl

    rows = list(rows)
    frame = pl.DataFrame(rows, infer_schema_length=None) if rows else pl.DataFrame({"id": [""]})[:0]
    return frame.cast({pl.Null: pl.Float64})
