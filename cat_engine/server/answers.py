"""How the JSON API takes answers and drafts, each exactly once however often it is sent."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import takewhile
from typing import Annotated, Self

from fastapi import HTTPException
from pydantic import ConfigDict, Field, model_validator

from cat_engine.adaptive.events import (
    Answered,
    Closed,
    Declined,
    Event,
    Finished,
    Omitted,
    Shown,
    shown,
)
from cat_engine.adaptive.session import Session
from cat_engine.bank import marking
from cat_engine.delivery.questions import Question
from cat_engine.errors import InputError, SessionError
from cat_engine.server.bodies import Body

Choice = Annotated[
    str | None,
    Field(
        min_length=1,
        max_length=200,
        coerce_numbers_to_str=True,
        description="A letter as in `options`, several as in `A,C`, or a number as it was typed.",
    ),
]
Score = Annotated[
    int | None, Field(ge=0, strict=True, description="From 0 to `max_score`, if you mark the item.")
]
ShowNext = Annotated[bool, Field(strict=True, description="If false, no new clock starts.")]


class _ToItem(Body):
    number: int | None = Field(None, ge=1, strict=True, description="The item's `number`.")
    item: str | None = Field(None, max_length=1000, description="Or its `id`, for a platform.")

    @model_validator(mode="after")
    def _names_one_item(self) -> Self:
        if (self.number is None) == (self.item is None):
            raise ValueError("give either `number` or `item`")
        return self

    @property
    def is_marked_by_caller(self) -> bool:
        return any(getattr(self, name, None) is not None for name in ("correct", "score"))


class Mark(_ToItem):
    """Give `choice` or `score`. A `choice` of null clears the draft."""

    choice: Choice = None
    score: Score = None

    model_config = ConfigDict(json_schema_extra={"examples": [{"number": 1, "choice": "B"}]})

    @model_validator(mode="after")
    def _says_what_to_keep(self) -> Self:
        if not self.model_fields_set & {"choice", "score"}:
            raise ValueError("give `choice` or `score`; a `choice` of null clears the draft")
        return self


class Flag(_ToItem):
    flagged: bool = Field(True, strict=True)


class Submission(_ToItem):
    """Name any item of the module, so that a retry cannot submit the next one."""

    show_next: ShowNext = True


class Answer(_ToItem):
    """Name the item, and give one of `choice`, `correct`, `score` and `skip`."""

    choice: Choice = None
    correct: bool | None = Field(None, strict=True, description="If you mark it right or wrong.")
    score: Score = None
    skip: bool = Field(False, strict=True, description="Where the design allows.")
    show_next: ShowNext = True

    model_config = ConfigDict(json_schema_extra={"examples": [{"number": 1, "choice": "B"}]})

    @model_validator(mode="after")
    def _gives_one_answer(self) -> Self:
        if sum(x is not None for x in (self.choice, self.correct, self.score)) + self.skip != 1:
            raise ValueError("give one of `choice`, `correct`, `score` and `skip`")
        return self


def take_answer(
    answer: Answer, is_candidate: bool, session: Session, now: datetime
) -> tuple[Session, datetime]:
    """The session to reply with, and the time to reply as of."""
    with _naming(session, answer, is_candidate) as item_id:
        for index, event in enumerate(session.events):
            if isinstance(event, (Answered, Omitted, Declined)) and event.item == item_id:
                if not _repeats(session, answer, event):
                    raise SessionError(f"item {item_id!r} already has a different answer")
                # The first reply holds the question that came next, which may be closed by now.
                if is_candidate or session.withdrawn or session.plan.multistage:
                    if answer.show_next and not shown(session.events[index:]):
                        show_next(session, now)
                    return session, now
                return _just_after(session, index), event.at
        if answer.skip:
            session.skip(item_id, now)
        else:
            choice = _in_bank_letters(session, item_id, answer.choice)
            session.answer(
                item_id, choice=choice, correct=answer.correct, score=answer.score, now=now
            )
    if answer.show_next:
        session.next_stage(now)
    return session, now


def take_draft(mark: Mark, is_candidate: bool, session: Session, now: datetime) -> None:
    with _naming(session, mark, is_candidate) as item_id:
        choice = _in_bank_letters(session, item_id, mark.choice)
        session.mark(item_id, choice, now, score=mark.score)


def take_flag(flag: Flag, is_candidate: bool, session: Session, now: datetime) -> None:
    with _naming(session, flag, is_candidate) as item_id:
        session.flag(item_id, flag.flagged, now)


def take_submission(sent: Submission, is_candidate: bool, session: Session, now: datetime) -> None:
    """A module that is closed already, by an earlier try or by its deadline, stays as it is."""
    session.status(now)
    shown_in = {
        e.item: (e.section, e.module or e.item) for e in session.events if isinstance(e, Shown)
    }
    with _naming(session, sent, is_candidate) as item_id:
        if item_id not in shown_in:
            raise SessionError(f"item {item_id!r} has not been shown")
        if session.pending and shown_in[session.pending.id] == shown_in[item_id]:
            session.submit(now)
    if sent.show_next and shown_in[item_id] == next(reversed(shown_in.values())):
        show_next(session, now)


def show_next(session: Session, now: datetime) -> None:
    if not session.status(now).paused:
        session.next_stage(now)


def show_item(session: Session, now: datetime) -> None:
    """For a client that takes a module an item at a time, and so never submits it."""
    if not session.status(now).paused:
        session.next_item(now)


def _in_bank_letters(session: Session, item_id: str, choice: str | None) -> str | None:
    if choice is None or item_id not in session.plan.bank:
        return choice
    item = session.plan.bank[item_id]
    if item.shuffle and item.options:
        return Question(session, item).choice(choice)
    return marking.read_choice(item, choice)


def _repeats(session: Session, answer: Answer, event: Answered | Omitted | Declined) -> bool:
    """A choice is compared only with a choice, or the reply would tell whether it is right."""
    if not isinstance(event, Answered):
        return answer.skip
    if answer.choice or event.choice:
        return _in_bank_letters(session, event.item, answer.choice) == event.choice
    return event.score == (answer.correct if answer.score is None else answer.score)


@contextmanager
def _naming(session: Session, target: _ToItem, is_candidate: bool) -> Iterator[str]:
    """The id of the item meant. Refusals then name items as the caller did."""
    if is_candidate and target.is_marked_by_caller:
        raise HTTPException(403, "a candidate's token cannot report a score; send `choice`")
    if target.number is None:
        if is_candidate:
            raise HTTPException(403, "a candidate's token names an item by `number`")
        yield target.item or ""
        return
    ids = shown(session.events)
    if target.number > len(ids):
        raise SessionError(f"item {target.number} has not been shown; get the pending item first")
    try:
        yield ids[target.number - 1]
    except InputError as error:
        message = str(error)
        for number, item_id in enumerate(ids, 1):
            message = message.replace(repr(item_id), str(number))
        raise type(error)(message) from None


def _just_after(session: Session, index: int) -> Session:
    """A copy of the session up to one answer, with the events that followed from it."""
    events = session.events

    def is_consequence(event: Event) -> bool:
        return event.at == events[index].at and isinstance(event, (Closed, Shown, Finished))

    log = [*events[: index + 1], *takewhile(is_consequence, events[index + 1 :])]
    return Session(session.plan, session.candidate).follow(log)
