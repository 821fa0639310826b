"""What the JSON API shows of a session. Nothing else reaches a candidate."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from cat_engine.adaptive.session import Session


class Question(BaseModel):
    number: int = Field(description="Its place in this session, from 1.")
    id: str | None = Field(description="Its id in the bank. Null for a candidate's token.")
    passage: str
    stem: str
    options: dict[str, str] = Field(description="By letter. Empty if the bank holds no text.")
    marked: str | None = Field(description="The choice selected, but not yet confirmed.")


class State(BaseModel):
    session: str
    status: Literal["open", "paused", "over"]
    section: str | None = Field(description="Where the pending or next item belongs.")
    answered: int = Field(description="Items answered in that section.")
    most: int = Field(description="The most items that the section shows.")
    seconds_left: dict[str, float] = Field(
        description="For each limit that is running: `item`, `section`, `test`."
    )
    item: Question | None = Field(description="The item shown and not yet answered, if any.")


def state_of(session_id: str, session: Session, is_candidate: bool, now: datetime) -> State:
    status, question = session.status(now), None
    if (item := session.pending) and not status.paused:
        question = Question(
            number=len(shown(session)),
            # An id such as `pilot-7` or `hard-12` would tell a candidate what an item is.
            id=None if is_candidate else item.id,
            passage=item.passage,
            stem=item.stem,
            options=dict(zip(item.letters, item.options, strict=True)),
            marked=session.marked,
        )
    return State(
        session=session_id,
        status="over" if session.over else "paused" if status.paused else "open",
        section=status.section,
        answered=status.answered,
        most=status.most,
        seconds_left=status.seconds_left,
        item=question,
    )


def shown(session: Session) -> list[str]:
    """The ids of the items shown, in order."""
    return [event.item or "" for event in session.events if event.kind == "shown"]
