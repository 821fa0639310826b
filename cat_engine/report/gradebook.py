"""The gradebook: what a teacher reads of each session, rounded and in plain words."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import groupby

from cat_engine.adaptive.events import (
    Event,
    Finished,
    Paused,
    Shown,
    Unpaused,
    answers,
    rescored_by,
    status_of,
)
from cat_engine.adaptive.plan import Plan
from cat_engine.adaptive.result import Result, Score
from cat_engine.report.figures import Figures, whole_percentile
from cat_engine.report.results import ASSUMED_GROUP, heading, is_t_score, sureness, was_guessed
from cat_engine.report.sessions import lacks_a_section, local
from cat_engine.report.text import Text, TextTable, ordinal
from cat_engine.scoring.composite import COMPOSITE

_WIDTH = 80
_NOT_ADAPTIVE = ("in_order", "random")
_MARKS = {"above": "↑", "below": "↓"}
_NOTES = {
    "practice estimate": "the questions' difficulties are predicted",
    "provisional": "few people have tried the questions, so a rescore may change it",
    "rest guessed": "what was left of the test is scored as blind guesses",
    "rescored": "the result first issued is in `cat-engine sessions show`",
}


class Number(str):
    """A number as it is shown, which a table stores as a number."""

    __slots__ = ()


Cells = dict[str, str | None]
"""By header."""
Columns = dict[str, list[str | None]]


@dataclass
class Entry:
    """One session's row, in the groups of columns that a terminal shows apart."""

    test: str
    who: Cells
    when: Cells
    result: Cells = field(default_factory=Cells)
    sections: Cells = field(default_factory=Cells)
    subscores: Cells = field(default_factory=Cells)
    versus_total: dict[str, str] = field(default_factory=dict)
    """By subscore."""
    reference_group: str = ""
    notes: tuple[str, ...] = ()
    adaptive: bool = False
    rated: bool = False
    """It is a questionnaire, in which nothing is stronger or weaker."""

    def groups(self) -> list[Cells]:
        """As a file has them."""
        areas: Cells = {f"{name} subscore": cell for name, cell in self.subscores.items()}
        above, below = ("Higher", "Lower") if self.rated else ("Stronger", "Weaker")
        apart: Cells = {f"{above} in": self._areas("above"), f"{below} in": self._areas("below")}
        notes: Cells = {"Percentiles are of": self.reference_group, "Notes": ", ".join(self.notes)}
        return [self.who, self.result, self.sections, areas, apart, self.when, notes]

    def _areas(self, side: str) -> str:
        return "; ".join(name for name, own in self.versus_total.items() if own == side)


def entry(test: str, who: Cells, plan: Plan, events: list[Event], result: Result | None) -> Entry:
    """`result` is the one issued. A session in progress has none yet."""
    row = Entry(test, who | {"Status": status_of(events)}, _times(events))
    if result is None:
        return row
    overall, guessed = result.composite, was_guessed(plan, result)
    row.rated = all(map(plan.scale.is_questionnaire, plan.scale.sections or plan.sections))
    applying = result.predicted, result.provisional, guessed, rescored_by(events)
    row.notes = tuple(note for note, applies in zip(_NOTES, applying, strict=True) if applies)
    row.result["Level"] = overall.level or overall.category
    row.result["Sure (%)"] = None if guessed else _percent(overall.level_probability)
    if not (result.decisions_only and overall.decisions):
        _add_scores(row, plan, result, _score)
        if not (row.rated or lacks_a_section(result)):
            header = "Points (%)" if plan.scale.in_points(*plan.sections) else "Right (%)"
            row.result[header] = Number(Figures(plan.scale).percent(_percent_right(result)))
        elif not result.sections and len(plan.sections) == 1:
            scores = [answer.score for answer in answers(events).values()]
            row.result |= {"Points": Number(sum(scores)), "Answered": Number(len(scores))}
        row.sections |= {} if result.sections else _number_right(plan, events)
        groups = dict.fromkeys(score.reference_group for score in result.sections.values())
        row.reference_group = "; ".join(filter(None, groups))
        selection = plan.design.selection.name
        row.adaptive = bool(plan.scored) and not row.rated and selection not in _NOT_ADAPTIVE
        return row
    _add_scores(row, plan, result, _scaled_score)
    if decisions := _decisions(result, guessed):
        row.result |= decisions
        row.reference_group = overall.reference_group or ASSUMED_GROUP
    return row


def _add_scores(
    row: Entry, plan: Plan, result: Result, cells: Callable[[str, str, Score, Figures], Cells]
) -> None:
    figures, overall, sections = Figures(plan.scale), result.composite, result.sections
    if not (several := len(plan.scale.sections) > 1) and sections:
        row.result |= cells("", *next(iter(sections.items())), figures)
    elif overall.scaled is not None or overall.percentile is not None or overall.level:
        row.result |= cells("", COMPOSITE, overall, figures)
    for name, section in sections.items():
        prefix = f"{heading(name) or name} " if several else ""
        row.sections |= cells(prefix, name, section, figures) if prefix else {}
        for area, own in section.subscores.items():
            row.subscores[prefix + area] = Number(figures.score(name, own)) if own.items else None
            row.versus_total[prefix + area] = own.versus_total


def titles(tests: Iterable[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """For each bank's label and design's name: the label, with the design if it has several."""
    tests = dict.fromkeys(tests)
    designs = Counter(bank for bank, _ in tests)
    return {(b, design): f"{b} ({design})" if designs[b] > 1 else b for b, design in tests}


def columns(groups: Sequence[Cells]) -> Columns:
    """Each header that has a value in some row, with its cells."""
    headers = dict.fromkeys(header for cells in groups for header in cells)
    every = {header: [cells.get(header) or None for cells in groups] for header in headers}
    return {header: cells for header, cells in every.items() if any(cells)}


def gradebook_text(entries: Sequence[Entry]) -> Text:
    """For each test, tables that fit a terminal. The entries are in order of test."""
    text: Text = []
    for test, group in groupby(entries, lambda entry: entry.test):
        rows = list(group)
        names = {"Name": [row.who["Name"] for row in rows]}
        notes = _notes(rows)
        own = [", ".join(n for n in row.notes if not notes[n]) for row in rows]
        groups = [
            columns([row.who | row.result for row in rows]),
            columns([row.sections for row in rows]),
            columns([row.when | {"Notes": n} for row, n in zip(rows, own, strict=True)]),
        ]
        tables = groups[:1]
        for more in filter(None, groups[1:]):
            if _width(tables[-1] | more) > _WIDTH:
                tables.append(names)
            tables[-1] = tables[-1] | more
        text += [_table(tables[0], test), *map(_table, tables[1:]), *_subscore_text(names, rows)]
        text += filter(None, ["\n".join(remarks(rows))])
    return text


def remarks(rows: Sequence[Entry]) -> list[str]:
    """The sentences that explain one test's rows."""
    said = [
        f"{n.capitalize()}{' (all)' * every}: {_NOTES[n]}." for n, every in _notes(rows).items()
    ]
    if whom := dict.fromkeys(row.reference_group for row in rows if row.reference_group):
        said.append(f"Percentiles are of {'; '.join(whom)}.")
    if any(row.adaptive for row in rows):
        share = "Points (%)" if any("Points (%)" in row.result for row in rows) else "Right (%)"
        said.append(f"Abler candidates get harder questions, so {share} does not rank them.")
    return said


def _notes(rows: Sequence[Entry]) -> dict[str, bool]:
    """Each note that a row has, and whether every row with a result has it."""
    notes = dict.fromkeys(note for row in rows for note in row.notes)
    return {note: all(note in row.notes for row in rows if row.result) for note in notes}


def _subscore_text(names: Columns, rows: list[Entry]) -> Text:
    marked: list[Cells] = [
        {
            area: cell and cell + _MARKS.get(row.versus_total.get(area, ""), " ")
            for area, cell in row.subscores.items()
        }
        for row in rows
    ]
    if not (areas := columns(marked)):
        return []
    above, below = ("higher", "lower") if any(row.rated for row in rows) else ("stronger", "weaker")
    key = f"↑ is {above} than the total and ↓ {below}. The rest are too rough to tell."
    if "Name" in areas or _width(names | areas) > _WIDTH:
        key = "; ".join(f"{n} {area}" for n, area in enumerate(areas, 1)) + f".\n{key}"
        areas = {f"{n} ": cells for n, cells in enumerate(areas.values(), 1)}
    return [_table(names | areas, "Subscores"), key]


def _table(table: Columns, title: str = "") -> TextTable:
    rows = [[cell or "" for cell in row] for row in zip(*table.values(), strict=True)]
    return TextTable(list(table), rows, title)


def _width(table: Columns) -> int:
    return sum(2 + max(len(text or "") for text in (h, *cells)) for h, cells in table.items()) - 2


def _score(prefix: str, name: str, score: Score, figures: Figures) -> Cells:
    if score.theta is None:
        return {}
    unit = "T score" if is_t_score(figures.scale, name) else "score"
    cells = {"theta" if score.scaled is None else unit: figures.score(name, score)}
    if score.percentile is not None:
        cells["percentile"] = str(whole_percentile(score.percentile))
    return {prefix + h if prefix else h.capitalize(): Number(cell) for h, cell in cells.items()}


def _scaled_score(prefix: str, name: str, score: Score, figures: Figures) -> Cells:
    """All that is shown of a score in a test built for decisions."""
    if score.scaled is None:
        return {}
    return _score(prefix, name, replace(score, percentile=None), figures)


def _decisions(result: Result, guessed: bool) -> Cells:
    cells = Cells()
    for decision in result.composite.decisions:
        if decision.percentile is not None:
            rank = ordinal(decision.percentile)
            cells[f"{rank} percentile"] = "reached" if decision.passed else "not reached"
            cells[f"{rank}: sure (%)"] = None if guessed else _percent(sureness(decision))
    return cells


def _percent(probability: float | None) -> Number | None:
    """Nothing is certain, so it stops at 99."""
    return None if probability is None else Number(min(round(100 * probability), 99))


def _percent_right(result: Result) -> float:
    """The results of an earlier release have only their counts."""
    if result.composite.percent_right is not None:
        return result.composite.percent_right
    sections = result.sections.values()
    return 100 * sum(s.correct for s in sections) / max(sum(s.items for s in sections), 1)


def _number_right(plan: Plan, events: list[Event]) -> Cells:
    """In each section of a quiz without parameters."""
    given, cells = answers(events).values(), Cells()
    for name in plan.sections if len(plan.sections) > 1 else ():
        header = f"{heading(name) or name} {'points' if plan.scale.in_points(name) else 'right'}"
        cells[header] = Number(sum(answer.score for answer in given if answer.section == name))
    return cells


def _times(events: list[Event]) -> Cells:
    """When the test ended, in local time, and how long it took from its first item, less pauses."""
    if (end := next((e.at for e in events if isinstance(e, Finished)), None)) is None:
        return {}
    spent = sum((stop - start for start, stop in _spells(events)), timedelta())
    minutes = Number(f"{spent.total_seconds() / 60:.1f}")
    return {"Finished": local(end), "Minutes": minutes}


def _spells(events: list[Event]) -> Iterator[tuple[datetime, datetime]]:
    since = None
    for event in events:
        if isinstance(event, (Shown, Unpaused)):
            since = since or event.at
        elif since and isinstance(event, (Paused, Finished)):
            yield since, event.at
            since = None
