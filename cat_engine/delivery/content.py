"""What a page holds, whichever way it is drawn."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from cat_engine.report.results import Card

AGAIN = "again"
"""Another sitting. It needs a new session, so it is the front end that takes this step."""
BEGIN = "begin"
"""The step that shows the first question of a test, a part or a module, and starts its clocks."""
CARRY_ON = "continue"
DRAFT = "draft"
END = "end"
LEAVE = "leave"
SUBMIT = "submit"

Entry = Literal["", "one", "several", "number"]


class Action(NamedTuple):
    label: str
    step: str


class Note(NamedTuple):
    """What a review says of an option."""

    text: str
    tone: Literal["right", "wrong", ""] = ""


class Place(NamedTuple):
    """Question `number` of `most`, or of at most that many if the section can end sooner."""

    section: str
    number: int
    most: int
    exact: bool = True

    def __str__(self) -> str:
        count = f"Question {self.number} of {'' if self.exact else 'up to '}{self.most}"
        return f"{self.section}: {count}" if self.section else count


class Slot(NamedTuple):
    """One question of a module, and the step that goes to it."""

    number: int
    step: str
    answered: bool
    flagged: bool
    current: bool

    @property
    def state(self) -> str:
        return ("answered" if self.answered else "not answered") + ", flagged" * self.flagged


@dataclass(frozen=True)
class Page:
    """Two pages are equal if they differ only in what changes while the candidate looks at one."""

    kind: Literal["welcome", "notice", "menu", "sample", "question", "results", "review"]
    title: str = ""
    paragraphs: tuple[str, ...] = ()
    points: tuple[tuple[str, str], ...] = ()
    """A list of labels and their texts. It comes after any stem."""
    cards: tuple[Card, ...] = ()
    test: str = ""
    remark: str = ""
    """Feedback on the previous page, shown above the title."""
    footnote: str = ""
    place: Place | None = None

    passage: str = ""
    stem: str = ""
    picture: str = ""
    """A `data:` URI."""
    alt: str = ""
    options: dict[str, str] = field(default_factory=dict)
    """By the letters shown, which are not the bank's if the item is shuffled."""
    explanation: str = ""
    markup: bool = False
    """Whether the passage, stem, options and explanation are Markdown. All else is plain text."""
    entry: Entry = ""
    hint: str = ""
    notes: dict[str, Note] = field(default_factory=dict)

    at: int = 0
    """Which page this is, for `Flow.act`: on a question, its place among all that have been shown,
    and otherwise how many have been."""
    buttons: tuple[Action, ...] = ()
    """The main one first."""
    commands: dict[str, Action] = field(default_factory=dict, compare=False)
    """What else the candidate can do, by the word for it."""
    chosen: str = field(default="", compare=False)
    """The draft: shown letters, or a number as it was typed."""
    problem: str = field(default="", compare=False)
    slots: tuple[Slot, ...] = field(default=(), compare=False)
    clocks: dict[str, float] = field(default_factory=dict, compare=False)
    """The seconds left on each limit that is running: `question`, `module`, `part`, `test`."""

    def put_back(self, reply: str | None, error: Exception) -> "Page":
        """The page again, with a reply that could not be read, and why."""
        problem = str(error)
        return replace(self, chosen=reply or "", problem=problem[:1].upper() + problem[1:])


def to(name: str, number: int) -> str:
    """The step with this name and, unless it is 0, this number."""
    return f"{name}-{number}" if number else name


def parts(step: str) -> tuple[str, int]:
    """The inverse of `to`, for any text."""
    name, _, number = step.partition("-")
    return name, int(number) if number.isdecimal() and len(number) < 7 else 0
