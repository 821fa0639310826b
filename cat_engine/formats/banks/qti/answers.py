"""A question's key, scores and explanation, found by trying answers on its own scoring rules."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

from cat_engine.bank.item import LETTERS, STEP_COLUMNS
from cat_engine.formats.banks.qti.package import Question
from cat_engine.formats.notation import Unsupported

Answer = frozenset[str] | Fraction
"""The identifiers of the choices, or a number."""
UNREAD = "a way of scoring that is not read"
_MOST_LIMITS = 50


class Outcome(NamedTuple):
    points: float
    feedback: tuple[str, ...] = ()


Scorer = Callable[[Answer], Outcome]


def number(text: str) -> Fraction | None:
    plain = re.fullmatch(r"[-+]?(\d{1,30}\.?\d{0,30}|\.\d{1,30})([eE][-+]?\d\d?)?", text.strip())
    return Fraction(plain[0]) if plain else None


def feedback_reader(text: Callable[[Element], str]) -> Callable[[Element], str]:
    """An item is of use without its feedback, so one that text cannot show is only named."""

    def read(feedback: Element) -> str:
        try:
            return text(feedback)
        except Unsupported as reason:
            return f"[Left out: {reason}]"

    return cache(read)


def check_choices(question: Question) -> None:
    identifiers = {choice.identifier for choice in question.choices}
    if not 2 <= len(question.choices) <= len(LETTERS):
        raise Unsupported(f"fewer than 2 or more than {len(LETTERS)} options")
    if len(identifiers) < len(question.choices):
        raise Unsupported("options that share an identifier")
    if not identifiers >= set(question.right):
        raise Unsupported("a right answer that is not one of its options")


def one_choice(question: Question, scorer: Scorer, may_be_rating: bool = False) -> Question:
    """Points become the smallest whole scores in the same proportions. A penalty counts as 0."""
    check_choices(question)
    outcomes = [scorer(frozenset([choice.identifier])) for choice in question.choices]
    points = [outcome.points for outcome in outcomes]
    steps = {math.copysign(1, b - a) if a != b else 0 for a, b in pairwise(points)}
    rating = may_be_rating and len(points) > 2 and steps in ({1}, {-1})
    floor, top = min(points) if rating else 0, max(points)
    if top <= floor or min(points) > floor:
        raise Unsupported("no single right answer")
    shares = [Fraction(max(p - floor, 0) / (top - floor)).limit_denominator(20) for p in points]
    whole = math.lcm(*(share.denominator for share in shares))
    if whole > len(STEP_COLUMNS):
        raise Unsupported("partial credit in points that no small whole scores match")
    scores = tuple(int(share * whole) for share in shares)
    best = [c.identifier for c, p in zip(question.choices, points, strict=True) if p == top]
    labels = [f"“{choice.text}”" for choice in question.choices]
    return replace(
        question,
        right=() if rating else tuple([i for i in question.right if i in best] or best)[:1],
        scores=scores if sum(map(bool, scores)) > 1 else (),
        points=top,
        explanation=_explanation(outcomes, labels),
    )


def several_choices(question: Question, scorer: Scorer) -> Question:
    """`question.right` must earn points, and no answer that differs from it by one choice."""
    check_choices(question)
    right = frozenset(question.right)
    others = (right ^ {choice.identifier} for choice in question.choices)
    best, *rest = outcomes = [scorer(answer) for answer in (right, *others) if answer]
    if not right or best.points <= 0:
        raise Unsupported("no single right answer")
    if any(outcome.points > 0 for outcome in rest):
        raise Unsupported("partial credit for some of several options")
    return replace(question, kind="several", points=best.points, explanation=_explanation(outcomes))


def typed_number(question: Question, scorer: Scorer, limits: Iterable[Fraction]) -> Question:
    """`limits` are all the numbers at which the points could change. Both ends of the range that
    earns them count as right."""
    ends = sorted(set(limits))
    if not 0 < len(ends) <= _MOST_LIMITS:
        raise Unsupported(UNREAD)
    spans = [(ends[0] - 2, ends[0]), (ends[0], ends[0])]
    for low, high in pairwise(ends):
        spans += [(low, high), (high, high)]
    spans.append((ends[-1], ends[-1] + 2))
    outcomes = [scorer((low + high) / 2) for low, high in spans]
    earning = [n for n, outcome in enumerate(outcomes) if outcome.points > 0]
    if len({outcomes[n].points for n in earning}) > 1:
        raise Unsupported("partial credit for a number")
    if not earning or earning != list(
        range(max(earning[0], 1), min(earning[-1], len(spans) - 2) + 1)
    ):
        raise Unsupported("right numbers that are not one range")
    low, high = spans[earning[0]][0], spans[earning[-1]][1]
    return replace(
        question,
        kind="number",
        # Programs write 5 - 0.05 as 4.949999999999999.
        right=(f"{float((low + high) / 2):.14g}",),
        tolerance=float(f"{float((high - low) / 2):.10g}"),
        points=outcomes[earning[0]].points,
        explanation=_explanation(outcomes),
    )


def _explanation(outcomes: Sequence[Outcome], labels: Sequence[str] = ()) -> str:
    """One text for everyone, so feedback that only some answers get says which they are."""
    top, lines = max(outcome.points for outcome in outcomes), []
    right = {n for n, outcome in enumerate(outcomes) if outcome.points == top}
    for text in dict.fromkeys(text for outcome in outcomes for text in outcome.feedback if text):
        shown = {n for n, outcome in enumerate(outcomes) if text in outcome.feedback}
        if len(shown) == len(outcomes):
            lines.append(text)
        elif shown == right or not (shown & right or (labels and len(shown | right) < len(labels))):
            lines.append(f"If {'right' if shown == right else 'wrong'}: {text}")
        elif labels:
            lines.append(f"If {' or '.join(labels[n] for n in sorted(shown))}: {text}")
        else:
            lines.append(text)
    return "\n".join(lines)
