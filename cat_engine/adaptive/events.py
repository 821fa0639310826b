"""A session's log: the kinds of event, what a log shows without a replay, and its stored form.

What each event does to a session is in `transitions.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AliasChoices,
    AwareDatetime,
    ConfigDict,
    Field,
    TypeAdapter,
    field_serializer,
    field_validator,
)

from cat_engine.adaptive.result import Result
from cat_engine.spec import Spec, explained


@dataclass(frozen=True, slots=True)
class _Event:
    # A stored event may hold the fields of the other kinds too, as nulls.
    __pydantic_config__ = ConfigDict(extra="ignore", allow_inf_nan=False)

    at: AwareDatetime


@dataclass(frozen=True, slots=True)
class Shown(_Event):
    """An item was shown.

    Attributes:
        at: When, in UTC. Every event has this, and `kind`, its name in the audit trail.
        section: The item's section.
        item: Its id.
        deadline: When the first of the running time limits ends, if there is one.
        module: In a multistage test, its module, by the route that led there: `1 > 2E`.
    """

    section: str
    item: str
    deadline: datetime | None = None
    module: str | None = None
    kind: Literal["shown"] = field(default="shown", repr=False)


@dataclass(frozen=True, slots=True)
class Marked(_Event):
    """An answer was selected but not confirmed: a draft, which counts if time ends.

    Attributes:
        section: The item's section.
        item: Its id.
        choice: The option's letter, or what was typed.
        score: In place of `choice`. With neither, the draft was cleared.
    """

    section: str
    item: str
    choice: str | None = None
    score: Annotated[int, Field(ge=0)] | None = None
    kind: Literal["marked"] = field(default="marked", repr=False)


@dataclass(frozen=True, slots=True)
class Flagged(_Event):
    """The candidate set or took away a reminder to come back to an item of a module.

    Attributes:
        section: The item's section.
        item: Its id.
        on: Whether it is now flagged.
    """

    section: str
    item: str
    on: bool
    kind: Literal["flagged"] = field(default="flagged", repr=False)


@dataclass(frozen=True, slots=True)
class Outcome(_Event):
    """An item got its score: the base of `Answered`, `Omitted` and `TimedOut`.

    Attributes:
        section: The item's section.
        item: Its id.
        score: From 0 to the item's maximum, which is 1 if it is right or wrong.
        choice: The option's letter, if the answer was given as one.
        theta: The section's EAP estimate after the answer. None for a tryout item.
        se: Its standard error.
    """

    section: str
    item: str
    score: Annotated[int, Field(ge=0, validation_alias=AliasChoices("score", "correct"))]
    choice: str | None = None
    theta: float | None = None
    se: float | None = None

    @property
    def correct(self) -> bool:
        """The score as right or wrong: whether it is above 0."""
        return self.score > 0


@dataclass(frozen=True, slots=True)
class Answered(Outcome):
    """An answer was confirmed in time. Its attributes are those of `Outcome`."""

    kind: Literal["answered"] = field(default="answered", repr=False)


@dataclass(frozen=True, slots=True)
class Omitted(Outcome):
    """An item was skipped, and scores 0. Its attributes are those of `Outcome`."""

    kind: Literal["omitted"] = field(default="omitted", repr=False)


@dataclass(frozen=True, slots=True)
class TimedOut(Outcome):
    """Time ended on an item, which scores as its draft, or else 0. See `Outcome`."""

    kind: Literal["timed_out"] = field(default="timed_out", repr=False)


@dataclass(frozen=True, slots=True)
class Declined(_Event):
    """An item of a questionnaire was left unanswered. It has no score, not even 0.

    Attributes:
        section: The item's section.
        item: Its id.
    """

    section: str
    item: str
    kind: Literal["declined"] = field(default="declined", repr=False)


@dataclass(frozen=True, slots=True)
class Withdrawn(_Event):
    """Items were taken out of the test. Answers already given to them still count.

    Attributes:
        items: Their ids.
    """

    items: tuple[str, ...]
    kind: Literal["withdrawn"] = field(default="withdrawn", repr=False)


@dataclass(frozen=True, slots=True)
class NotReached(_Event):
    """A section was cut short. What is left of it is scored as `scoring.unfinished` says.

    Attributes:
        section: Its name.
        reason: `time` or `quit`.
        item: The id of the item that was on show, if there was one.
    """

    section: str
    reason: str
    item: str | None = None
    kind: Literal["not_reached"] = field(default="not_reached", repr=False)


@dataclass(frozen=True, slots=True)
class Closed(_Event):
    """A section will give no more scored items.

    Attributes:
        section: Its name.
        reason: The stopping rule's name, or another of a result's `stop_reason`s.
    """

    section: str
    reason: str
    kind: Literal["closed"] = field(default="closed", repr=False)


@dataclass(frozen=True, slots=True)
class Paused(_Event):
    """The clocks were stopped."""

    kind: Literal["paused"] = field(default="paused", repr=False)


@dataclass(frozen=True, slots=True)
class Unpaused(_Event):
    """The clocks were started again."""

    kind: Literal["unpaused"] = field(default="unpaused", repr=False)


@dataclass(frozen=True, slots=True)
class TimeRestored(_Event):
    """The running deadlines were put back.

    Attributes:
        seconds: By how much.
        reason: Why, if the caller said.
    """

    seconds: float
    reason: str | None = None
    kind: Literal["time_restored"] = field(default="time_restored", repr=False)


@dataclass(frozen=True, slots=True)
class Finished(_Event):
    """The test ended.

    Attributes:
        result: The result issued. None if there were no answers to score.
    """

    result: Result | None = None
    kind: Literal["finished"] = field(default="finished", repr=False)


@dataclass(frozen=True, slots=True)
class Rescored(_Event):
    """A new result was issued, from corrected keys or new parameters.

    Attributes:
        bank: The fingerprint of the bank that was used.
        corrections: By item id, the new score of each answer that differs from its first: true
            or false, for an item that is right or wrong.
        result: The new result. None if there were no answers to score.
        dropped: The ids of the items whose answers no longer count.
    """

    bank: str
    corrections: dict[str, bool | int]
    result: Result | None = None
    dropped: tuple[str, ...] = ()
    kind: Literal["rescored"] = field(default="rescored", repr=False)


Event = (
    Shown
    | Marked
    | Flagged
    | Answered
    | Omitted
    | TimedOut
    | Declined
    | Withdrawn
    | NotReached
    | Closed
    | Paused
    | Unpaused
    | TimeRestored
    | Finished
    | Rescored
)
"""Any row of the audit trail."""


def answers(events: Sequence[Event]) -> dict[str, Outcome]:
    """What the candidate did with each item, by id and in order, as last scored."""
    outcomes: dict[str, Outcome] = {e.item: e for e in events if isinstance(e, Outcome)}
    if events and isinstance(last := events[-1], Rescored):
        for item_id, score in last.corrections.items():
            outcomes[item_id] = replace(outcomes[item_id], score=int(score))
        for item_id in last.dropped:
            outcomes.pop(item_id, None)
    return outcomes


def dropped(events: Sequence[Event]) -> tuple[str, ...]:
    """The ids of the items that the latest rescore left out."""
    return last.dropped if isinstance(last := ending(events), Rescored) else ()


def routes(events: Sequence[Event]) -> dict[str, str]:
    """By section of a multistage test, the route taken so far."""
    return {e.section: e.module for e in events if isinstance(e, Shown) and e.module}


def shown(events: Sequence[Event]) -> list[str]:
    """The ids of the items shown, in order."""
    return [event.item for event in events if isinstance(event, Shown)]


def ending(events: Sequence[Event]) -> Finished | Rescored | None:
    """The event that issued the latest result, or None while the test is in progress."""
    return last if events and isinstance(last := events[-1], (Finished, Rescored)) else None


def rescored_by(events: Sequence[Event]) -> str | None:
    """The fingerprint of the bank that the latest rescore used, if there was one."""
    return last.bank if isinstance(last := ending(events), Rescored) else None


def status_of(events: Sequence[Event]) -> str:
    if not ending(events):
        return "in progress"
    if not any(isinstance(event, Outcome) for event in events):
        return "no answers"
    cut = [event.reason for event in events if isinstance(event, NotReached)]
    return "quit" if "quit" in cut else "out of time" if cut else "finished"


@dataclass(slots=True)
class EventRecord:
    """An event as it is stored, sent and printed: one flat row, with room for every kind.

    An outcome's `score` is given only if it is above 1. Otherwise `correct` says it.
    """

    kind: str
    at: datetime
    section: str | None = None
    item: str | None = None
    choice: str | None = None
    correct: bool | None = None
    theta: float | None = None
    se: float | None = None
    deadline: datetime | None = None
    reason: str | None = None
    seconds: float | None = None
    result: Result | None = None
    bank: str | None = None
    corrections: dict[str, bool | int] | None = None
    score: int | None = None
    module: str | None = None
    on: bool | None = None
    items: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()


def record(event: Event) -> EventRecord:
    row = EventRecord(**{name: getattr(event, name) for name in event.__match_args__})
    if isinstance(event, Outcome):
        row.correct, row.score = event.correct, event.score if event.score > 1 else None
    return row


_Log = list[Annotated[Event, Field(discriminator="kind")]]


class Candidate(Spec):
    """What is fixed when a session starts."""

    seed: int = Field(ge=0, lt=2**64, strict=True, repr=False)
    examinee: int = Field(0, ge=0, lt=2**63)
    prior: tuple[float, float] | None = None
    extended_time: float = Field(1.0, ge=1, le=100)
    birth_date: date | None = None
    test_date: date | None = None
    group: str | None = Field(default=None, max_length=200, coerce_numbers_to_str=True)
    exclude: tuple[str, ...] = Field(default=(), max_length=1_000_000, repr=False)

    @field_validator("*", mode="before")
    @classmethod
    def _from_numpy(cls, value: object) -> object:
        return value.tolist() if isinstance(value, (np.generic, np.ndarray)) else value


class Saved(Spec):
    """A whole session, as `Session.to_json` writes it."""

    format: Literal["cat-engine/session"] = "cat-engine/session"
    version: Literal[1] = 1
    bank: str
    """The bank's fingerprint."""
    design: dict[str, Any]
    candidate: Candidate
    events: _Log

    @field_serializer("events")
    def _as_records(self, events: list[Event]) -> Any:
        return _writer().dump_python(list(map(record, events)), exclude_defaults=True)


def dump_events(events: Sequence[Event]) -> str:
    """Events as a JSON array, for a store that keeps the rest of a session apart."""
    return _writer().dump_json(list(map(record, events)), exclude_defaults=True).decode()


def load_events(text: str | bytes) -> list[Event]:
    with explained("saved session"):
        return _reader().validate_json(text)


@cache
def _writer() -> TypeAdapter[list[EventRecord]]:
    return TypeAdapter(list[EventRecord])


@cache
def _reader() -> TypeAdapter[list[Event]]:
    return TypeAdapter(_Log)
