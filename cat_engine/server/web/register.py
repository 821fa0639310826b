"""What the organiser's page lists: for each test, a row for each attempt or unused invitation.

Everyone is counted, but only the logs of the rows on show are read.
"""

from collections import Counter, defaultdict
from datetime import datetime
from typing import NamedTuple
from urllib.parse import urlencode

from cat_engine.adaptive.events import answers, status_of
from cat_engine.report.gradebook import Cells, Entry, columns, entry, remarks, titles
from cat_engine.report.invitations import conditions, extra_time
from cat_engine.report.results import count
from cat_engine.report.sessions import local
from cat_engine.store import Store, Summary
from cat_engine.store.attendance import Attendance
from cat_engine.store.invitations import Invitation
from cat_engine.store.results import Record, latest_result, records

ROWS = 300
"""The most on one page."""
_STATUSES = ("Finished", "Testing", "Invited", "Expired", "Unavailable")


class View(NamedTuple):
    """Which rows to show."""

    find: str = ""
    """Only those with this in their name or group."""
    test: str = ""
    """Only those of the test with this title."""
    skip: int = 0

    @property
    def query(self) -> str:
        return urlencode({name: value for name, value in self._asdict().items() if value})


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
    cells: Cells
    changes: list[str]
    """What the organiser can do. Only a person's latest attempt has any."""


class Register(NamedTuple):
    title: str
    tally: str
    headers: list[str]
    rows: list[Row]
    remarks: list[str]
    download: str
    """The query that gets its gradebook."""
    left: int
    """How many rows come after these."""
    more: str
    """The query that shows the next of them."""


class _Attempt(NamedTuple):
    invitation: Invitation
    number: int
    summary: Summary | None
    """None if it has not begun, or has been erased."""

    def status(self, now: datetime) -> str:
        if self.summary:
            return "Finished" if self.summary.over else "Testing"
        return "Unavailable" if self.number else "Expired" if self.closed(now) else "Invited"

    def closed(self, now: datetime) -> bool:
        return bool((closes := self.invitation.terms.closes) and now > closes)

    def has(self, text: str) -> bool:
        words = self.invitation.candidate, self.invitation.terms.group or ""
        return any(text.casefold() in word.casefold() for word in words)


def registers(store: Store, now: datetime, view: View) -> list[Register]:
    """The test with the latest invitation comes first."""
    tests, listed, room = _by_test(store), [], ROWS
    for (bank, design), title in titles(tests).items():
        if view.test not in ("", title):
            continue
        attempts = tests[bank, design]
        found = [attempt for attempt in attempts if attempt.has(view.find)][view.skip :]
        shown, room = found[:room], max(room - len(found), 0)
        ids = [attempt.summary.id for attempt in shown if attempt.summary]
        logs = {record.summary.id: record for record in records(store, ids=ids)}
        rows = [_row(store, a, a.summary and logs.get(a.summary.id), now) for a in shown]

        statuses = {(a.invitation.id, a.number): a.status(now) for a in attempts}
        statuses |= {(row.invitation, row.attempt): row.status for row in rows}
        people = Counter({person: status for (person, _), status in statuses.items()}.values())
        headers = columns([row.cells for row in rows])
        listed.append(
            Register(
                title,
                ", ".join(f"{people[s]:,} {s.lower()}" for s in _STATUSES if people[s]),
                sorted(headers, key=lambda header: header in ("Finished", "Minutes")),
                rows,
                remarks([row.entry for row in rows if row.entry]),
                urlencode({"bank": bank}),
                len(found) - len(shown),
                View(view.find, title, view.skip + len(shown)).query,
            )
        )
    return listed


def _by_test(store: Store) -> dict[tuple[str, str], list[_Attempt]]:
    """By the bank's label and the design's name, in order of name."""
    attendance, tests = Attendance(store), defaultdict[tuple[str, str], list[_Attempt]](list)
    for one in reversed(attendance.invitations):
        made = {n: attendance.attempts.get(key) for n, key in enumerate(one.sessions, 1)}
        for number, summary in (made or {0: None}).items():
            # An attempt may have been erased. The last has a row anyway, as it has the buttons.
            if summary or number == len(one.sessions):
                plan = summary.plan if summary else attendance.plan_of(one)
                attempt = _Attempt(one, number, summary and store.as_of_now(summary))
                tests[attendance.catalogue.label_of(plan), one.design].append(attempt)
    for attempts in tests.values():
        attempts.sort(key=lambda a: (a.invitation.candidate.casefold(), a.invitation.id, a.number))
    return tests


def _row(store: Store, attempt: _Attempt, record: Record | None, now: datetime) -> Row:
    one, number, _ = attempt
    status = attempt._replace(summary=record and record.summary).status(now)
    terms, progress, scores = one.terms, "erased or damaged" if number else "", None
    if record:
        summary, bank, events = record
        result = latest_result(store, record) if summary.over else None
        scores = entry(bank, {}, store.plans[summary.plan], events, result)
        how = [status_of(events)] if status_of(events) != "finished" else []
        so_far = f"{count(len(answers(events)), 'answer')}, last active {local(summary.updated)}"
        progress = ", ".join([*how, *scores.notes]) if summary.over else so_far
    possible = {
        "link": True,
        "reopen": attempt.closed(now),
        "attempt": status == "Finished" and number >= terms.attempts,
        "end": status == "Testing",
    }
    changes = [name for name, can in possible.items() if can and number == len(one.sessions)]
    which = f"attempt {number}" if len(one.sessions) > 1 else ""
    about = ", ".join(filter(None, (terms.group, extra_time(terms.extended_time), which)))
    allowed = conditions(terms.attempts, terms.opens, terms.closes)
    cells = scores.result | scores.sections | scores.when if scores else {}
    return Row(
        one.id, number, one.candidate, about, allowed, status, progress, scores, cells, changes
    )
