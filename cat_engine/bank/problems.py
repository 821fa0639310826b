"""What makes a list of items unusable as a bank. Every problem is found in one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cat_engine.bank.item import (
    KINDS,
    LETTERS,
    MARKUPS,
    OPTION_COLUMNS,
    RESERVED,
    SCORE_COLUMNS,
    TRYOUT,
    Item,
    is_field,
)
from cat_engine.bank.marking import question_problems
from cat_engine.errors import InputError
from cat_engine.irt import StepUncertainty
from cat_engine.irt.models.logistic import impossible_values
from cat_engine.irt.models.ordinal import MAX_STEPS, ORDINAL_MODELS, impossible_steps

_SHOWN = 20


class Problem(NamedTuple):
    position: int
    """The item's place in the list, from 0."""
    column: str
    message: str


class BankError(InputError):
    """Carries the problems, so that a reader can give them with its file's row numbers."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = problems
        lines = [f"item {p.position + 1}, {p.column}: {p.message}" for p in problems[:_SHOWN]]
        if len(problems) > _SHOWN:
            lines.append(f"and {len(problems) - _SHOWN:,} more problems")
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[type["BankError"], tuple[Sequence[Problem]]]:
        return BankError, (self.problems,)


def find_problems(items: Sequence[Item]) -> list[Problem]:
    """In the items' order."""
    extended = [(position, item) for position, item in enumerate(items) if item.extended]
    found = [*_names(items), *_attributes(items, bool(extended))]
    for check, checked in (
        (_parameters, enumerate(items)),
        (_options, ((n, item) for n, item in enumerate(items) if item.options or item.key)),
        *((check, extended) for check in (_scores, _question, question_problems)),
    ):
        found += [Problem(n, *fault) for n, item in checked for fault in check(item)]
    return sorted(found, key=lambda problem: problem.position)


def _names(items: Sequence[Item]) -> Iterator[Problem]:
    seen: set[str] = set()
    for n, item in enumerate(items):
        if item.id in seen:
            yield Problem(n, "id", f"the id {item.id!r} is used twice")
        seen.add(item.id)
        if not (isinstance(item.id, str) and item.id.strip()):
            yield Problem(n, "id", "the id must be text and not blank")
        if not (isinstance(item.section, str) and item.section.strip()):
            yield Problem(n, "section", "the section must be text and not blank")
        elif item.section == "composite":
            message = "the name 'composite' is kept for the score across sections"
            yield Problem(n, "section", message)


def _attributes(items: Sequence[Item], extended: bool) -> Iterator[Problem]:
    """Once stored, an attribute must not hide one of the item's fields, or be read back as one."""
    for n, item in enumerate(items):
        if item.attributes and not RESERVED.isdisjoint(item.attributes):
            taken = {"scaling", *replace(item, attributes={}).record()}
            for name, value in item.attributes.items():
                if name in taken or is_field(name, value, extended):
                    yield Problem(n, name, "an attribute cannot have the name of a standard column")


def _parameters(item: Item) -> Iterator[tuple[str, str]]:
    if item.seconds is not None and not 0 < item.seconds <= 86_400:
        yield "seconds", f"the expected time must be above 0 and within a day, not {item.seconds:g}"
    if item.model and item.model not in ORDINAL_MODELS:
        yield "model", f"the model must be gpcm or grm, or blank for 1PL to 4PL, not {item.model!r}"
    elif item.steps and not item.model:
        yield "model", "an item with steps needs a model: gpcm or grm"
    elif item.model and (item.b is not None or item.c != 0 or item.d != 1):
        column = "b" if item.b is not None else "c" if item.c != 0 else "d"
        yield column, f"a {item.model} item has a slope and steps b1, b2…, and no {column}"
    elif item.steps:
        yield from impossible_steps(item.model, item.a, item.steps)
    elif item.b is not None:
        yield from impossible_values(item.a, item.b, item.c, item.d)
    elif item.scored:
        column, what = ("b1", "steps are") if item.model else ("b", "difficulty is")
        yield column, f"the {what} missing (an unscored item needs source = {TRYOUT})"
    if stated := item.uncertainty:
        if isinstance(stated, StepUncertainty):
            fits = bool(item.steps) and len(stated) == len(stated.names(len(item.steps)))
        else:
            fits = not item.steps
        unfit = "var_slope", "the uncertainty is that of an item with other parameters"
        yield from stated.problems() if fits else [unfit]


def _options(item: Item) -> Iterator[tuple[str, str]]:
    options, key = item.options, item.key
    if len(options) == 1 or len(options) > len(LETTERS):
        yield "option_a", f"an item needs 2 to {len(LETTERS)} options, not {len(options)}"
    if not all(map(str.strip, options)):
        lettered = zip(OPTION_COLUMNS, options, strict=False)
        yield from ((name, "the option is blank") for name, text in lettered if not text.strip())
    if item.kind:
        return
    letters = item.letters or LETTERS
    if not key and not item.scores and item.max_score == 1:
        yield "key", "the key is missing"
    elif key and key not in tuple(letters):
        yield "key", f"the key {key!r} is not among the options A to {letters[-1]}"


def _scores(item: Item) -> Iterator[tuple[str, str]]:
    scores, first = item.scores, SCORE_COLUMNS[0]
    if not scores:
        if item.max_score > 1 and (item.options or item.key):
            yield first, f"the item is scored 0 to {item.max_score}, so each option needs a score"
        return
    wrong = [
        (column, f"a score must be a whole number from 0 to {MAX_STEPS}, not {score:g}")
        for column, score in zip(SCORE_COLUMNS, scores, strict=False)
        if score not in range(MAX_STEPS + 1)
    ]
    most = len(item.steps) or 1
    if wrong:
        yield from wrong
    elif item.kind:
        yield first, f"a question of the kind {item.kind!r} is right or wrong, and takes no scores"
    elif len(scores) != (options := len(item.options) or min(len(scores), len(LETTERS))):
        yield first, f"there are {len(scores)} scores for {options} options"
    elif min(scores) != 0 or max(scores) == 0:
        yield first, f"scores must start at 0 and rise, not run from {min(scores)} to {max(scores)}"
    elif item.has_parameters and set(scores) != set(range(most + 1)):
        found = ", ".join(map(str, sorted(set(scores))))
        yield first, f"the parameters are for each score from 0 to {most}, but options have {found}"
    elif item.key and dict(zip(LETTERS, scores, strict=False)).get(item.key) != max(scores):
        yield "key", f"the key {item.key!r} must be an option with the highest score"


def _question(item: Item) -> Iterator[tuple[str, str]]:
    for column, value, known in (("kind", item.kind, KINDS), ("markup", item.markup, MARKUPS)):
        if value not in known:
            yield column, f"the {column} must be {' or '.join(known[1:])}, or blank, not {value!r}"
    if item.picture and not item.picture.startswith("data:"):
        yield "picture", "the picture must be a data: URI"
