"""The pages after the end: scores in plain words, and the review."""

from collections.abc import Container, Iterable
from dataclasses import replace

from cat_engine.adaptive.events import Answered, Omitted, Outcome, shown
from cat_engine.adaptive.session import Session
from cat_engine.bank import Bank, Item, marking
from cat_engine.delivery import progress
from cat_engine.delivery.content import AGAIN, Action, Note, Page, Place
from cat_engine.delivery.pages import noun
from cat_engine.delivery.questions import Question
from cat_engine.errors import SessionError
from cat_engine.report.results import Card, account, count

_TO_REVIEW = Action("Review your answers", "review-1")
_GO_ON = "For a sharper score, take it again today: sittings are scored together."


def results(
    session: Session,
    scores: bool = True,
    review: bool = False,
    earlier: Iterable[Session] = (),
    again: bool = False,
) -> Page:
    """`earlier` has the candidate's other sittings, and `again` says that they may have another.
    Both count only if the design has `feedback.progress`."""
    buttons = (_TO_REVIEW,) * review
    if not scores:
        text = "Your answers are saved. Whoever invited you has the result."
        return Page("results", "You have finished", (text,), buttons=buttons)
    result = session.result_if_scored()
    told = account(session, result)
    title = "Your results" if result else "No score"
    feedback, cards = session.plan.design.feedback, told.cards
    sharpens = bool(feedback.progress and result and result.sections and not result.decisions_only)
    if result and sharpens:
        cards = _with_progress(cards, session, list(result.sections), earlier)
    go_on = bool(again and sharpens and result and result.finished)
    return Page(
        "results",
        f"{title} (unfinished {noun(session)})" if result and not result.finished else title,
        (*told.caveats, *[feedback.note] * bool(result and feedback.note), *[_GO_ON] * go_on),
        cards=cards,
        footnote=told.footnote,
        buttons=buttons,
        commands={AGAIN: Action("Take it again", AGAIN)} if again and feedback.progress else {},
    )


def _with_progress(
    cards: tuple[Card, ...], session: Session, sections: list[str], earlier: Iterable[Session]
) -> tuple[Card, ...]:
    """The sections' cards are the last, after any for the whole test."""
    sittings, start = progress.comparable(session, earlier), len(cards) - len(sections)
    own = (
        card._replace(sentences=(*card.sentences, *progress.sentences(session, sittings, name)))
        for card, name in zip(cards[start:], sections, strict=True)
    )
    return *cards[:start], *own


def to_review(session: Session, bank: Bank, withdrawn: Container[str] = ()) -> list[Item]:
    """The questions that were shown, with `bank`'s keys. A withdrawn one is never shown again."""
    if not session.over:
        raise SessionError("no key is shown before the test is over")
    ids = (i for i in shown(session.events) if i not in session.withdrawn and i not in withdrawn)
    return [bank[item_id] for item_id in ids if item_id in bank]


def review(session: Session, items: list[Item], number: int) -> Page:
    """One of `to_review`'s questions, from 1, with the answer given and the right one."""
    item = items[number - 1]
    first = (e for e in session.events if isinstance(e, Outcome) and e.item == item.id)
    question, answer = Question(session, item), session.answers().get(item.id, next(first, None))
    page, given = question.page(), question.shown(answer and answer.choice)
    verdict = _verdict(item, answer)
    counts = (item.scored or not session.plan.scored) and item.id not in session.dropped
    commands = {"results": Action("Back to the results", "results")}
    if number > 1:
        commands["previous"] = Action("Previous", f"review-{number - 1}")
    if number < len(items):
        commands["next"] = Action("Next", f"review-{number + 1}")
    return replace(
        page,
        kind="review",
        title=verdict if counts else f"{verdict} (not scored)",
        entry="",
        hint="",
        points=_numbers(item, given) if item.kind == "number" else (),
        notes=_notes(question, given) if item.options else {},
        explanation=item.explanation,
        place=Place("Review", number, len(items)),
        buttons=(commands["next"],) if "next" in commands else (),
        commands=commands,
    )


def _verdict(item: Item, answer: Outcome | None) -> str:
    if item.is_rating:
        return "Answered" if answer and (answer.choice or answer.score) else "Not answered"
    if answer is None:
        return "Not reached"
    if not answer.choice and not isinstance(answer, Answered):
        return "Skipped" if isinstance(answer, Omitted) else "Out of time"
    full = answer.score == item.max_score
    word = "Right" if full else "Partly right" if answer.score else "Wrong"
    return f"{word}: {_points(answer.score, item)}" if item.max_score > 1 else word


def _points(score: int, item: Item) -> str:
    return f"{score} of {count(item.max_score, 'point')}"


def _numbers(item: Item, given: str) -> tuple[tuple[str, str], ...]:
    key = item.key + (f", give or take {item.tolerance:.12g}" if item.tolerance else "")
    return ("Your answer", given or "none"), ("The right answer", key)


def _notes(question: Question, given: str) -> dict[str, Note]:
    """By shown letter, for the options that were chosen or are right."""
    item, chosen = question.item, given.split(",") if given else []
    if item.is_rating:
        return dict.fromkeys(chosen, Note("your answer"))
    scores = {letter: item.scores[p] for p, letter in enumerate(item.letters) if item.scores}
    best = [letter for letter in scores if scores[letter] == max(item.scores)]
    right = question.shown(",".join(best) or marking.key_of(item)).split(",")
    notes = dict.fromkeys(right, Note(f"{'a' if len(right) > 1 else 'the'} right answer", "right"))
    for letter in chosen:
        if letter in right:
            notes[letter] = Note("your answer, right", "right")
        elif score := scores.get(question.choice(letter), 0):
            notes[letter] = Note(f"your answer, {_points(score, item)}")
        else:
            notes[letter] = Note("your answer", "wrong")
    return notes
