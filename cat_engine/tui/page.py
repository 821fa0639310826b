"""What a candidate sees at one moment, whichever way it is drawn."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Place(NamedTuple):
    """Question `number` of `most`, or of at most that many if the section can end sooner."""

    section: str
    number: int
    most: int
    exact: bool = True

    def __str__(self) -> str:
        count = f"Question {self.number} of {'' if self.exact else 'up to '}{self.most}"
        return f"{self.section}: {count}" if self.section else count


class Card(NamedTuple):
    """One score, in words and in the figures that can be drawn."""

    title: str
    headline: str
    sentences: tuple[str, ...]
    percentiles: tuple[int, int, int] | None = None
    """The interval's low end, the score and the high end."""
    path: tuple[float, ...] = ()


@dataclass(frozen=True)
class Page:
    kind: Literal["welcome", "notice", "menu", "sample", "question", "results", "review"]
    title: str = ""
    paragraphs: tuple[str, ...] = ()
    points: tuple[tuple[str, str], ...] = ()
    """A list of labels and their texts."""
    cards: tuple[Card, ...] = ()
    passage: str = ""
    stem: str = ""
    options: dict[str, str] = field(default_factory=dict)
    """By key: letters for answers, and digits in menus, so that no stray answer is a command."""
    notes: dict[str, str] = field(default_factory=dict)
    """What a review says of some options."""
    place: Place | None = None
    remark: str = ""
    """A last word on the page before."""
    footnote: str = ""
    button: str = "Continue"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """`2 minutes 30 seconds`."""
    minutes, rest = divmod(math.ceil(round(seconds, 3)), 60)
    units = zip((*divmod(minutes, 60), rest), ("hour", "minute", "second"), strict=True)
    return " ".join(count(n, unit) for n, unit in units if n) or "no time"


def heading(section: str) -> str:
    """A section's name as a title. A bank that names no sections has only `main`."""
    return "" if section == "main" else section[:1].upper() + section[1:]
