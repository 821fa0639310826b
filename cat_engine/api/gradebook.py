"""The gradebook of stored sessions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from cat_engine.report.gradebook import Cells, Entry, Number, columns, entry, gradebook_text, titles
from cat_engine.report.text import Text
from cat_engine.store import Store
from cat_engine.store.attendance import Attendance
from cat_engine.store.catalogue import BankChoice
from cat_engine.store.results import latest_result, records
from cat_engine.types import Progress


class Gradebook:
    """Results for a person to read: a row for each session or absentee, by test and name."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = sorted(entries, key=lambda e: (e.test, (e.who["Name"] or "").casefold()))

    def frame(self) -> pl.DataFrame:
        """The table, with plain headers, rounded numbers and only the columns that apply."""
        tests = [row.test for row in self._entries]
        table: dict[str, list[Any]] = {"Test": tests} if len(set(tests)) > 1 else {}
        for group in zip(*(row.groups() for row in self._entries), strict=True):
            table |= columns(group)
        return pl.DataFrame([_series(header, cells) for header, cells in table.items()])

    def to_dict(self) -> dict[str, Any]:
        """The table's rows, under `sessions`."""
        return {"sessions": self.frame().to_dicts()}

    def text(self) -> Text:
        """For each test, tables that fit a terminal."""
        return gradebook_text(self._entries)


def gradebook(
    store: Store,
    progress: Progress | None = None,
    *,
    candidate: str | None = None,
    bank: BankChoice | None = None,
    over: bool | None = None,
) -> Gradebook:
    """Gather the results issued, for a person to read. `export_scores` is for programs.

    Args:
        store: From `open_store`.
        progress: Called as sessions are read.
        candidate: Only this candidate's sessions.
        bank: Only those on this bank, as for `Store.sessions`.
        over: Only those that have ended, or have not.

    Returns:
        Each session's name, status, level, scores, percent right, subscores, finish time and
        duration. One in progress has only its name and status. Unless `over` is given, so has
        each person who is invited and has `not begun`.

    Raises:
        InputError: Banks with different questions have the name `bank`.
        StoreError: The database cannot be read.
    """
    attendance, entries, tests = Attendance(store), [], []
    label = attendance.catalogue.label_of
    on = None if bank is None else attendance.catalogue.plans(bank)
    for record in records(store, candidate, None, over, progress, on=on):
        summary = record.summary
        who: Cells = {"Name": summary.candidate or summary.id, "Group": summary.group}
        result = latest_result(store, record) if summary.over else None
        entries.append(entry("", who, store.plans[summary.plan], record.events, result))
        tests.append((label(summary.plan), summary.design))
    for one in attendance.absent if over is None else ():
        plan = attendance.plan_of(one)
        if candidate in (None, one.candidate) and (on is None or plan in on):
            who = {"Name": one.candidate, "Group": one.terms.group, "Status": "not begun"}
            entries.append(Entry("", who, {}))
            tests.append((label(plan), one.design))
    title = titles(tests)
    return Gradebook([replace(e, test=title[t]) for e, t in zip(entries, tests, strict=True)])


def _series(header: str, cells: list[str | None]) -> pl.Series:
    texts, given = pl.Series(header, cells, pl.String), [cell for cell in cells if cell]
    if not all(isinstance(cell, Number) for cell in given):
        return texts
    return texts.cast(pl.Float64 if any("." in cell for cell in given) else pl.Int64)
