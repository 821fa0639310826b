"""What the JSON API shows of a session. A candidate never sees an item's id or its scoring."""

from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from cat_engine.adaptive.events import shown, status_of
from cat_engine.adaptive.result import Result
from cat_engine.adaptive.session import Session
from cat_engine.bank import Item
from cat_engine.delivery import Page, questions
from cat_engine.delivery.markup import to_html
from cat_engine.report.results import account


class Texts(BaseModel):
    passage: str
    stem: str
    options: dict[str, str] = Field(
        description="By letter, in this session's order. Empty if the bank holds no text."
    )


class _Content(Texts):
    number: int = Field(description="Its place in this session, from 1.")
    picture: str | None = Field(description="A `data:` URI, for an `img` element.")
    alt: str = Field(description="The picture in words.")
    html: Texts | None = Field(
        description="If the text is Markdown, the same as safe HTML, with formulas in MathML."
    )


class Question(_Content):
    id: str | None = Field(description="Its id in the bank. Null for a candidate's token.")
    kind: Literal["one", "several", "number"] = Field(
        description="What `choice` is: a letter, letters such as `A,C`, or a typed number."
    )
    max_score: int | None = Field(description="1 if right or wrong. Null for a candidate's token.")
    marked: str | int | None = Field(
        description="The draft: a choice that is not yet confirmed, or a platform's score."
    )


class Reviewed(_Content):
    verdict: str = Field(description="Such as `Right`, `Wrong` or `Skipped`.")
    notes: dict[str, str] = Field(description="On the options chosen or right, or on a number.")
    explanation: str = Field(description="As safe HTML.")


class State(BaseModel):
    session: str
    status: Literal["open", "paused", "over"]
    ended: str | None = Field(
        description="Once it is over: `finished`, `quit`, `out of time` or `no answers`."
    )
    section: str | None = Field(description="Where the pending or next item belongs.")
    answered: int = Field(description="Items answered in that section or, at the end, in all.")
    most: int = Field(description="The most items that the section, or the test, shows.")
    seconds_left: dict[str, float] = Field(
        description="For each limit that is running: `item`, `module`, `section`, `test`."
    )
    item: Question | None = Field(description="The item shown and not yet answered, if any.")
    stage: int = Field(description="In a multistage test, the module's, from 1. Otherwise 0.")
    stages: int = Field(description="The most that the section has.")
    unanswered: list[int] = Field(description="The numbers of the items on show without a draft.")
    flagged: list[int] = Field(description="The numbers of those that are flagged.")


class Module(State):
    items: list[Question] = Field(description="All that are on show.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Report(Result):
    """A result, with `words`: the same in plain English, as lines that a platform can show."""

    words: list[str]


def state_of(session_id: str, session: Session, is_candidate: bool, now: datetime) -> State:
    status, stage = session.status(now), session.stage
    item = None if status.paused else session.pending
    numbers, answered, most = _numbers(session), status.answered, status.most
    if session.over:
        answered, most = len(session.answers()), sum(session.lengths.values())
    return State(
        session=session_id,
        status="over" if session.over else "paused" if status.paused else "open",
        ended=status_of(session.events) if session.over else None,
        section=status.section,
        answered=answered,
        most=most,
        seconds_left=status.seconds_left,
        item=_question(session, item, numbers[item.id], is_candidate) if item else None,
        stage=status.stage,
        stages=status.stages,
        unanswered=[numbers[blank.id] for blank in stage.unanswered],
        flagged=sorted(numbers[item_id] for item_id in stage.flagged),
    )


def module_of(session_id: str, session: Session, is_candidate: bool, now: datetime) -> Module:
    state, numbers = state_of(session_id, session, is_candidate, now), _numbers(session)
    on_show = session.stage.items if state.item else ()
    items = [_question(session, item, numbers[item.id], is_candidate) for item in on_show]
    return Module(**dict(state), items=items)


def report_of(session: Session, is_candidate: bool) -> Report:
    result = session.result()
    values = {field.name: getattr(result, field.name) for field in fields(result)}
    if is_candidate:  # The estimate's ups and downs would tell which answers were right.
        values["sections"] = {name: replace(s, path=()) for name, s in result.sections.items()}
    return Report(**values, words=account(session, result).lines())


def reviewed(page: Page, number: int) -> Reviewed:
    return Reviewed(
        **_content(page, dict(page.options), number),
        verdict=page.title,
        notes=dict(page.points) | {letter: note.text for letter, note in page.notes.items()},
        explanation=to_html(page.explanation, page.markup),
    )


def _numbers(session: Session) -> dict[str, int]:
    return {item_id: number for number, item_id in enumerate(shown(session.events), 1)}


def _question(session: Session, item: Item, number: int, is_candidate: bool) -> Question:
    draft, order = session.stage.drafts.get(item.id), session.option_order(item)
    options = {letter: item.options[p] for letter, p in zip(item.letters, order, strict=True)}
    if isinstance(draft, str):
        draft = questions.Question(session, item).shown(draft) if item.options else draft
    elif is_candidate:  # A platform's score would tell them whether they are right.
        draft = None
    return Question(
        **_content(item, options, number),
        # An id such as `pilot-7` or `hard-12` would tell a candidate what an item is.
        id=None if is_candidate else item.id,
        kind=item.kind or "one",  # type: ignore[arg-type]
        max_score=None if is_candidate else item.max_score,
        marked=draft,
    )


def _content(source: Item | Page, options: dict[str, str], number: int) -> dict[str, Any]:
    html = None
    if source.markup:
        html = Texts(
            passage=to_html(source.passage, True),
            stem=to_html(source.stem, True),
            options={letter: to_html(text, True, inline=True) for letter, text in options.items()},
        )
    texts = {"passage": source.passage, "stem": source.stem, "options": options, "html": html}
    return texts | {"number": number, "picture": source.picture or None, "alt": source.alt}
