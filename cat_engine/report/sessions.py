"""Stored sessions for people and programs: the list, the scores, an audit trail, a rescore."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from cat_engine.adaptive.events import EventRecord, Finished, Outcome, Rescored, record, status_of
from cat_engine.adaptive.result import Result, Score, SectionScore, Subscore
from cat_engine.adaptive.session import Session
from cat_engine.bank import Bank, Item
from cat_engine.errors import listing
from cat_engine.report.results import account, cut_chances
from cat_engine.report.text import Text, TextTable

if TYPE_CHECKING:
    import polars as pl

MAX_ROWS = 40


def list_text(sessions: Sequence[dict[str, Any]]) -> Text:
    """Rows of `list_sessions`."""
    rows = [
        [
            *(row["id"], local(datetime.fromisoformat(row["started"]))),
            *(row["candidate"], row["bank"], row["status"], _marks(row)),
        ]
        for row in sessions
    ]
    marks = "Points" if any("points" in row for row in sessions) else "Right"
    return [TextTable(["Session", "Started", "Candidate", "Bank", "Status", marks], rows)]


def _marks(row: dict[str, Any]) -> str:
    if "points" in row:
        return f"{row['points']}/{row['max_points']}"
    return f"{row['right']}/{row['answered']}"


def rescoring_text(changes: "pl.DataFrame") -> Text:
    """The rows of `rescore_sessions` with the most marks changed. Someone unnamed has their id."""
    if changes.is_empty():
        return []
    shown = {"candidate": "Candidate", "marks_changed": "Marks changed"}
    marks = "points" if "points_after" in changes else "right"
    for name in (marks, "scaled" if "scaled_after" in changes else "theta", "level"):
        pair = f"{name}_before", f"{name}_after"
        if any(changes[column].count() for column in pair if column in changes):
            shown |= zip(pair, (f"{name.capitalize()} before", "after"), strict=True)
    rows = []
    most = changes.sort("marks_changed", descending=True, maintain_order=True).head(MAX_ROWS)
    for row in most.to_dicts():
        row["candidate"] = row["candidate"] or row["id"]
        rows.append([f"{row[c]:g}" if "scaled" in c and row[c] else row[c] for c in shown])
    rest = [f"These are {MAX_ROWS} of {len(changes):,}; --json has them all."]
    return [TextTable(list(shown.values()), rows), *rest * (len(changes) > MAX_ROWS)]


def score_columns(result: Result) -> dict[str, Any]:
    """A result as a row, with the columns of `Scale.columns` and its flags.

    With one section, its number right is `scored_right` and its points are `scored_points`, since
    `right` and `points` count tryout items too.
    """
    overall, row = result.composite, dict[str, Any]()
    several = len(result.sections) > 1 or lacks_a_section(result)
    for name, section in result.sections.items():
        own = _numbers(section) | {"percentile": (section if several else overall).percentile}
        own |= _counts(section, "" if several else "scored_")
        own["at_bound"] = section.at_bound
        for area, part in section.subscores.items():
            cells = _numbers(part, section) | _counts(part)
            cells["versus_total"] = part.versus_total if part.items else None
            own[f"{area}_subscore"] = cells.pop("theta")
            own |= {f"{area}_subscore_{key}": value for key, value in cells.items()}
        row |= {f"{name}_{key}" if several else key: value for key, value in own.items()}
    if several:
        own = _numbers(overall) | {"percentile": overall.percentile}
        row |= {f"composite_{key}": value for key, value in own.items()}
    for key in ("percent_right", "level", "level_probability", "category"):
        row |= {} if (value := getattr(overall, key)) is None else {key: value}
    row |= {f"chance_{cut}": chance for cut, chance in cut_chances(overall).items()}
    flags = "predicted", "provisional", "decisions_only"
    return row | {flag: getattr(result, flag) for flag in flags}


def lacks_a_section(result: Result) -> bool:
    """A section whose answers were all dropped or declined is left out, and with it the whole."""
    return bool(result.sections) and result.composite.theta is None


def _counts(score: SectionScore | Subscore, prefix: str = "") -> dict[str, int]:
    if score.out_of is None:
        return {"items": score.items, f"{prefix}right": score.correct}
    return {"items": score.items, f"{prefix}points": score.correct, "out_of": score.out_of}


def _numbers(score: Score, whole: Score | None = None) -> dict[str, Any]:
    """A subscore without items has blanks in the columns that its `whole` section has."""
    row = {"theta": score.theta, "se": score.se}
    if (whole or score).scaled is not None:
        low, high = score.scaled_interval or (None, None)
        row |= {"scaled": score.scaled, "scaled_low": low, "scaled_high": high}
    return row


def session_text(
    session: Session, session_id: str, name: str, bank: str, started: datetime
) -> Text:
    """Every result issued, and then the audit trail."""
    so_far, events = session.result_if_scored(), session.events
    plan, factor = session.plan, session.candidate.extended_time
    answers = session.answers()
    given = {"group": session.candidate.group, "test date": session.candidate.test_date}
    heading = (
        f"Session {session_id}, {name or 'no name'}: {status_of(events)}, "
        f"{_marks_in_words(answers, plan.bank)}\n"
        f"Bank {bank} ({plan.bank.fingerprint}), design {plan.design.name}\n"
        f"Started {local(started)} {started.astimezone():%Z}"
        + "".join(f", {key} {value}" for key, value in given.items() if value)
        + (f", with time extended {factor:g} times" if factor > 1 else "")
    )
    results = [
        part
        for e in events
        if isinstance(e, (Finished, Rescored)) and e.result
        for part in _result_text(
            session, e.result, _title(e, any(isinstance(o, Outcome) for o in events))
        )
    ]
    if not results:
        results = _result_text(session, so_far, "Result" if session.over else "If it ended now")
    header = ["Time", "Event", "Item", "Choice", "Mark", "Theta", "SE", "Note"]
    trail = [_audit_row(record(event), started, plan.bank) for event in events]
    return [heading, *results, TextTable(header, trail, "Audit trail")]


def _marks_in_words(answers: dict[str, Outcome], bank: Bank) -> str:
    points, items = sum(a.score for a in answers.values()), [bank[i] for i in answers]
    if any(map(_in_points, items)):
        return f"{points} of {sum(item.max_score for item in items)} points"
    return f"{points} of {len(items)} answers right"


def local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def span(time: timedelta) -> str:
    """In its largest unit that gives at least 2: `75 s`, `12 min`, `3 days`."""
    seconds = max(time.total_seconds(), 0)
    units = (86_400, "days"), (3600, "h"), (60, "min")
    size, unit = next((u for u in units if seconds >= 2 * u[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit}"


def _title(event: Finished | Rescored, answered: bool) -> str:
    title = f"{'Issued' if isinstance(event, Finished) else 'Rescored'} {local(event.at)}"
    return title if answered else f"{title}, but no longer reported, since nothing was answered"


def _result_text(session: Session, result: Result | None, title: str) -> Text:
    """In the words that the candidate gets, and then the estimates behind them."""
    words = "\n".join([f"{title}:", *account(session, result).lines()])
    if result is None or result.decisions_only or not result.sections:
        return [words]
    composite = {"composite": result.composite} if len(result.sections) > 1 else {}
    rows = [[name, s.theta, s.se] for name, s in {**result.sections, **composite}.items()]
    return [words, TextTable(["Score", "Theta", "SE"], rows)]


def _audit_row(event: EventRecord, started: datetime, bank: Bank) -> list[object]:
    def since_start(moment: datetime) -> str:
        minutes, seconds = divmod(max(round((moment - started).total_seconds()), 0), 60)
        return f"{minutes}:{seconds:02}"

    notes = [
        event.reason,
        event.module and f"module {event.module}",
        event.deadline and f"due {since_start(event.deadline)}",
        event.seconds and f"{event.seconds:.0f} s",
        event.bank and f"bank {event.bank[:8]}",
        event.on is False and "taken away",
        listing(event.items),
        *(f"{i} now {_mark(bank[i], score)}" for i, score in (event.corrections or {}).items()),
        *(f"{item_id} dropped" for item_id in event.dropped),
    ]
    score = event.correct if event.score is None else event.score
    mark = "" if score is None or event.item is None else _mark(bank[event.item], score)
    estimate = ("" if value is None else value for value in (event.theta, event.se))
    return [
        *(since_start(event.at), event.kind.replace("_", " "), event.item or event.section or ""),
        *(event.choice or "", mark, *estimate),
        ", ".join(str(note) for note in notes if note),
    ]


def _mark(item: Item, score: int) -> str:
    if _in_points(item):
        return f"{int(score)} of {item.max_score}"
    return "right" if score else "wrong"


def _in_points(item: Item) -> bool:
    return item.max_score > 1 or item.is_rating
