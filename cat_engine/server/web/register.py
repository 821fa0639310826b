"""What the organiser's page lists: for each test, a row for each attempt or unused invitation."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlencode

from cat_engine.adaptive.events import answers, ending, status_of
from cat_engine.report.gradebook import Cells, Entry, columns, entry, remarks
from cat_engine.report.invitations import conditions, extra_time
from cat_engine.report.results import count
from cat_engine.store import Store
from cat_engine.store.invitations import Invitation, Invitations
from cat_engine.store.results import Record, latest_result, records

_STATUSES = ("Finished", "Testing", "Invited", "Expired", "Unavailable")


class Row(NamedTuple):
    invitation: str
    attempt: int
    """From 1, or 0 if none has begun."""
    name: str
    about: str
    conditions: str
    status: str
    progress: str
    entry: Entry | None
    changes: list[str]
    """What the organiser can do. Only a person's latest attempt has any."""

    @property
    def cells(self) -> Cells:
        return self.entry.result | self.entry.sections | self.entry.when if self.entry else {}


class Register(NamedTuple):
    title: str
    tally: str
    headers: list[str]
    rows: list[Row]
    remarks: list[str]
    download: str
    """The query that gets its gradebook, once anyone has begun."""


def registers(store: Store, now: datetime) -> list[Register]:
    """The test with the latest invitation comes first."""
    invitations = Invitations(store.database).all()
    ids = [session_id for one in invitations for session_id in one.sessions]
    found = {record.summary.id: record for record in records(store, ids=ids)}
    # Two weeks' quizzes of one name are two tests, which the labels of their banks tell apart.
    labels = {record.summary.plan: record.bank for record in found.values()}
    tests: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for one in reversed(invitations):
        # An attempt may have been erased. The last has a row anyway, as it has the buttons.
        made = {n: found.get(key) for n, key in enumerate(one.sessions, 1)} or {0: None}
        for number, record in made.items():
            if record is None and number < len(one.sessions):
                continue
            bank = record.bank if record else labels.get(one.plan, one.bank)
            tests[bank, one.design].append(_row(store, one, number, record, now))
    designs = Counter(bank for bank, _ in tests)
    return [
        _register(f"{bank} ({design})" if designs[bank] > 1 else bank, bank, rows)
        for (bank, design), rows in tests.items()
    ]


def _register(title: str, bank: str, rows: list[Row]) -> Register:
    rows.sort(key=lambda row: (row.name.casefold(), row.invitation, row.attempt))
    people = Counter({row.invitation: row.status for row in rows}.values())
    tally = ", ".join(f"{people[s]} {s.lower()}" for s in _STATUSES if people[s])
    headers = list(columns([row.cells for row in rows]))
    headers.sort(key=lambda header: header in ("Finished", "Minutes"))
    entries = [row.entry for row in rows if row.entry]
    download = urlencode({"bank": bank}) if entries else ""
    return Register(title, tally, headers, rows, remarks(entries), download)


def _row(store: Store, one: Invitation, number: int, record: Record | None, now: datetime) -> Row:
    terms, over = one.terms, bool(record and ending(record.events))
    closed = bool(terms.closes and now > terms.closes)
    status, progress, scores = "Expired" if closed else "Invited", "", None
    if number and not record:
        status, progress = "Unavailable", "erased or damaged"
    elif record:
        summary, bank, events = record
        result = latest_result(store, record) if over else None
        scores = entry(bank, {}, store.plans[summary.plan], events, result)
        status = "Finished" if over else "Testing"
        how = [status_of(events)] if status_of(events) != "finished" else []
        idle = f"last active {summary.updated.astimezone():%Y-%m-%d %H:%M}"
        so_far = f"{count(len(answers(events)), 'answer')}, {idle}"
        progress = ", ".join([*how, *scores.notes]) if over else so_far
    possible = {
        "link": True,
        "reopen": closed,
        "attempt": over and number >= terms.attempts,
        "end": bool(record) and not over,
    }
    changes = [name for name, can in possible.items() if can and number == len(one.sessions)]
    about = (
        terms.group,
        extra_time(terms.extended_time),
        f"attempt {number}" * (len(one.sessions) > 1),
    )
    allowed = conditions(terms.attempts, terms.opens, terms.closes)
    said = ", ".join(filter(None, about)), allowed, status, progress
    return Row(one.id, number, one.candidate, *said, scores, changes)
