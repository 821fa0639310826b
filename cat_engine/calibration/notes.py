"""What a fit decided by itself, and what its user must know of it, in words."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from cat_engine.calibration.categories import unused_scores
from cat_engine.calibration.estimates import Fit, Status
from cat_engine.errors import listing

_CLEAR_LEAD = 3.0  # the log of a ratio of 20
_FEW_ANSWERS = 30  # the median per item, below which the summary warns that estimates are rough


def describe_scale(found: Fit) -> str:
    """What was held fixed and what defines the scale, in a line."""
    if found.solution is None:
        return "Nothing could be fitted."
    known, columns = found.known, found.solution.columns
    fixed = int(known.fixed[columns].sum())
    shrunk = int(known.parameters.has_parameters[columns].sum()) - fixed
    if fixed:
        rest = f" {_items(shrunk)} shrunk toward the bank's values." if shrunk else ""
        return f"{_items(fixed)} held fixed, which keeps the bank's scale.{rest}"
    if known.has_scale:
        return (
            f"Nothing was held fixed. {_items(shrunk)} shrunk toward the bank's values, which "
            "keeps the bank's scale on average."
        )
    if found.in_logits:
        return f"Nothing was held fixed. θ is in logits, with mean 0 among {_sample(found)}."
    return f"Nothing was held fixed. θ has mean 0 and SD 1 among {_sample(found)}."


def reference_group(found: Fit) -> str:
    """The people in whom a new scale's θ is standard normal. On one of logits there are none."""
    return "" if found.in_logits else _sample(found)


def fit_notes(found: Fit) -> Iterator[str]:
    if not found.estimated.any():
        return
    yield from _choices(found)
    if found.in_logits and not found.known.has_scale:
        sd = next(iter(found.populations.values()))[1]
        yield f"The people's SD is {sd:.2f} logits: put scoring.prior_sd = {sd:.2f} in a design."
    yield from _reversed(found)
    yield from _categories(found)
    if found.learned and (guesses := found.known.guesses & found.estimated).sum() > 1:
        family = found.learned.guessed
        miss = np.sqrt(np.mean(found.learned.items.spread[guesses, 1] ** 2)) * family.multipliers[1]
        varied = np.ptp(found.learned.items.centre[guesses, 1]) > 0
        weight = f" are weighted by {family.weight:.2f} and" if varied else ""
        yield f"The guessed difficulties{weight} miss by about {miss:.2f}."
    answers = np.median((found.answers + found.known.answers)[found.estimated])
    if answers < _FEW_ANSWERS:
        yield f"A typical item has only {answers:.0f} answers, so the estimates are rough."


def _choices(found: Fit) -> Iterator[str]:
    (logistic, ordinal), stepped = found.leads, found.types.ordinal
    whose = "their model" if stepped.any() and not stepped.all() else "the model"
    if ordinal is not None:
        names = ["graded response model (GRM)", "generalised partial credit model (GPCM)"]
        chosen, other = names if found.models.ordinal == "grm" else names[::-1]
        how = "better" if ordinal > _CLEAR_LEAD else "only a little better"
        items = "Items have" if stepped.all() else f"{stepped.sum():,} of the items have"
        yield (
            f"{items} scores above 1. The {chosen} fits them {how} than the {other}, "
            f"so it is {whose}."
        )
    if logistic is not None:
        seen = "guessing" if found.models.logistic == "3pl" else "no guessing"
        verb = "show" if logistic > _CLEAR_LEAD else "weakly suggest"
        answers = "right-or-wrong answers" if stepped.any() else "answers"
        yield f"The {answers} {verb} {seen}, so {whose} is the {found.models.logistic.upper()}."


def _reversed(found: Fit) -> Iterator[str]:
    falling = found.types.ordinal & found.having(Status.NOT_RISING)
    by_remedy: dict[str, list[str]] = {}
    for item in compress(found.responses.items, falling):
        if item in found.responses.reversed_from:
            remedy = "Calibrate again without them in `reverse=`"
        elif item in found.known.scored_by_option:
            remedy = (
                "If they are worded the other way, reverse them in the bank and calibrate again: "
                "write yes in a column `reversed`, or turn their options' scores round"
            )
        else:
            remedy = "If they are worded the other way, calibrate again with `reverse=` naming them"
        by_remedy.setdefault(remedy, []).append(item)
    for remedy, names in by_remedy.items():
        yield f"Scores fall as the others rise on {', '.join(names)}: left unscored. {remedy}."


def _categories(found: Fit) -> Iterator[str]:
    unused = unused_scores(found.score_counts, found.max_score) & found.estimated
    items = [
        f"{item} ({', '.join(map(str, np.flatnonzero(own)))})"
        for item, own in zip(found.responses.items, unused.T, strict=True)
        if own.any()
    ]
    if items:
        yield (
            f"Nobody got these scores, counting from 0: {listing(items, 12)}. They stay possible, "
            "with steps that rest on a prior."
        )
    read = found.estimated & (found.known.max_score == 0)
    tops = found.max_score[read & found.types.ordinal]
    if (read & unused[found.max_score, np.arange(len(read))]).any() or len(set(tops)) > 1:
        span = " to ".join(map(str, sorted({tops.min(), tops.max()})))
        yield f"The highest scores ({span}) were judged from the answers; `max_score=` states them."


def _sample(found: Fit) -> str:
    groups = list(found.populations)
    if len(groups) > 1:
        return f"group {groups[0]} of the calibration sample"
    return f"the {found.responses.sample_size:,.0f} people of the calibration sample"


def _items(count: int) -> str:
    return "1 item was" if count == 1 else f"{count:,} items were"
