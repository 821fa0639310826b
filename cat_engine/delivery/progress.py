"""A result beside the candidate's earlier ones: the change, and the sittings scored together.

This is only ever said on a page. Each sitting keeps the score that it was issued.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import islice, takewhile

import numpy as np

from cat_engine.adaptive.events import Outcome, rescored_by
from cat_engine.adaptive.result import SectionScore
from cat_engine.adaptive.session import Session
from cat_engine.irt import Scorer
from cat_engine.irt.estimators import Z_90
from cat_engine.report.figures import Figures, whole_percentile
from cat_engine.report.text import ordinal

SAME_ABILITY = timedelta(hours=24)
"""Sittings this near in time are scored together, unless their scores clearly differ."""
_LATEST = 10
"""Earlier sittings looked at, since each has to be replayed."""


def comparable(session: Session, earlier: Iterable[Session]) -> list[Session]:
    """Those of the earlier sittings, newest first, whose θ means the same as this one's."""

    def basis(sitting: Session) -> tuple[object, ...]:
        bank = rescored_by(sitting.events) or sitting.plan.bank.fingerprint
        return sitting.plan.bank.fingerprint, bank, sitting.plan.design.scoring

    return [s for s in islice(earlier, _LATEST) if s.over and basis(s) == basis(session)]


def sentences(session: Session, earlier: Sequence[Session], section: str) -> Iterator[str]:
    """What the `comparable` sittings add to a section's score. Only finished ones are used."""
    scored = [(sitting, score) for sitting in earlier if (score := _finished(sitting, section))]
    if not (scored and (own := _finished(session, section))):
        return
    last, before = scored[0]
    then = last.events[-1].at.astimezone()
    verdict = {
        1: "You have risen by more than the test's error.",
        -1: "You have fallen by more than the test's error.",
        0: "Any change may be only chance.",
    }[change(before, own)]
    was = _said(session, section, before.theta or 0.0)
    yield f"Last time ({then.day} {then:%B}): {was}{_unit(session, section)}. {verdict}"
    seen = {*session.candidate.exclude, *(item for s in earlier for item in s.answers())}
    if repeats := sum(answer.item in seen for answer in _answers(session, section)):
        yield f"You had met {repeats} of these questions before, which may flatter you."
    since = session.events[-1].at - SAME_ABILITY
    run = takewhile(lambda s: s[0].events[-1].at > since and not change(s[1], own), scored)
    sittings = [session, *(sitting for sitting, _ in run)]
    if len(sittings) > 1 and not rescored_by(session.events):  # Its parameters may be others.
        theta, se, items = together(sittings, section)
        low, middle, high = (_said(session, section, theta + z * se) for z in (-Z_90, 0, Z_90))
        yield (
            f"All {items} questions of {len(sittings)} sittings: "
            f"{middle}{_unit(session, section)}, likely {low} to {high}."
        )


def change(before: SectionScore, after: SectionScore) -> int:
    """+1 or -1 if the 90% interval of the difference, ± 1.645 √(SE₁² + SE₂²), leaves out 0.

    The sittings have different items, so their errors are taken as independent.
    """
    gain = (after.theta or 0.0) - (before.theta or 0.0)
    return int(np.sign(gain)) * (abs(gain) > Z_90 * math.hypot(before.se or 0, after.se or 0))


def together(sittings: Sequence[Session], section: str) -> tuple[float, float, int]:
    """θ, its error and the number of items, from all the answers of sittings given newest first.

    An item that came twice counts the first time only, as its key may have been reviewed since.
    """
    plan, scoring = sittings[0].plan, sittings[0].plan.design.scoring
    scores = {a.item: a.score for sitting in sittings for a in _answers(sitting, section)}
    scorer = Scorer(plan.bank.parameters[plan.bank.positions(scores)], plan.scale.prior)
    answers = np.array([[score or -1 for score in scores.values()]], np.int8)
    theta, se, _ = scorer.estimate(answers, scoring.estimator)
    return theta.item(), se.item(), len(scores)


def _answers(session: Session, section: str) -> list[Outcome]:
    given = session.answers().values()
    return [a for a in given if a.section == section and session.plan.bank[a.item].scored]


def _finished(session: Session, section: str) -> SectionScore | None:
    result = session.result_if_scored()
    score = result.sections.get(section) if result else None
    return score if score and score.finished else None


def _said(session: Session, section: str, theta: float) -> str:
    """In the units that lead the section's card: scaled, or else a percentile, or else θ."""
    scale = session.scale
    if scale.line(section):
        return Figures(scale).scaled_at(section, theta)
    if _unit(session, section):
        return ordinal(whole_percentile(scale.percentile(section, theta).item()))
    return f"{theta:+z.2f}"


def _unit(session: Session, section: str) -> str:
    ranked = session.scale.reference_group(section) is not None
    return " percentile" * (ranked and not session.scale.line(section))
