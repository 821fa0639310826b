"""Provisional parameters, with a wide posterior, for questions that nobody has answered yet."""

import re
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from cat_engine.bank.bank import Bank
from cat_engine.bank.item import PROVISIONAL, Item
from cat_engine.errors import InputError, listing
from cat_engine.irt import PartialCredit, StepUncertainty, Uncertainty
from cat_engine.types import Bools, Floats

_WORDS = {
    word: float(level)
    for level, words in enumerate(
        (
            ("very easy",),
            ("easy", "e", "low", "basic", "beginner"),
            ("medium", "m", "med", "moderate", "average", "intermediate"),
            ("hard", "h", "high", "difficult", "advanced", "challenging"),
            ("very hard", "very difficult", "expert"),
        ),
        1,
    )
    for word in words
}
_PROPORTIONS = ("proportion correct", "percent correct", "p value", "p", "facility")
_COLUMNS = (
    *(_PROPORTIONS[0], "rating", *_PROPORTIONS[1:]),
    *("difficulty", "difficulty level", "difficulty rating", "level"),
)
_MOST_POINTS = 10

# What is assumed of questions, for people whose θ is standard normal. `improve` learns the means
# and SDs from the answers, so these hold only at the first sitting.
_SLOPE, _SLOPE_SD = 1.2, 0.4
_DIFFICULTY_SD = 1.1
_RATING_VALIDITY = 0.6  # the correlation of ratings with true difficulties
_PROPORTION_ERROR = 0.5  # the SD of b given a proportion correct from some other group
_GUESSING_SD = 0.4  # of the logit of c
_STEP_GAP, _STEP_SD = 0.6, 0.8  # between the steps of partial credit, and of each about its place
_UNIT_SD, _ORIGIN_SD = 0.1, 0.25  # all the questions may be steeper, or harder, than assumed


def provisional_bank(bank: Bank) -> Bank:
    """Give provisional parameters to the questions of each section that has none at all.

    They come from a column of ratings or of proportions correct, if the bank has one. A section
    that has a scale is left alone: its tryout items are calibrated onto that scale instead. So is
    a questionnaire, whose scores would mean nothing until it has been calibrated.

    Args:
        bank: Questions without parameters.

    Returns:
        A bank that can adapt. Its results say that they are provisional.

    Raises:
        InputError: The column of ratings has a cell that is no rating, or an item's
            options skip a score.
    """
    scaled = {item.section for item in bank if item.has_parameters} | bank.questionnaires
    new = [item for item in bank if item.section not in scaled]
    if not new:
        return bank
    guessing = np.array([_guessing(item) for item in new])
    rows = zip(new, *_difficulties(new, guessing), guessing, strict=True)
    rated = {item.id: _rated(item, *values) for item, *values in rows}
    return Bank((rated.get(item.id, item) for item in bank), bank.name)


def rating_column(items: Sequence[Item]) -> str | None:
    """The attribute that says how hard the items are, if there is one."""
    columns = {_plain(name): name for item in items for name in item.attributes}
    for name in _COLUMNS:
        column = columns.get(name)
        # A `level` may as well be a year group or a kind of thinking.
        if column and (name != "level" or _are_ratings(_cells(items, column))):
            return column
    return None


def _cells(items: Sequence[Item], column: str) -> list[str]:
    return [item.attributes.get(column, "").strip() for item in items]


def _are_ratings(cells: list[str]) -> bool:
    filled = list(filter(None, cells))
    return _has_words(filled) or bool(filled and _read("level", filled)[2].all())


def _has_words(cells: list[str]) -> bool:
    return any(_plain(cell) in _WORDS for cell in set(cells))


def _guessing(item: Item) -> float:
    """The probability that a blind guess is right. Partial credit has no lower asymptote."""
    if not item.options or item.max_score > 1:
        return 0.0
    if item.kind == "several":
        return 1 / (2.0 ** len(item.options) - 1)
    return (sum(item.scores) or 1) / len(item.options)


def _difficulties(items: Sequence[Item], guessing: Floats) -> tuple[Floats, Floats]:
    """The mean and SD of each item's b."""
    mean, sd = np.zeros(len(items)), np.full(len(items), _DIFFICULTY_SD)
    if (column := rating_column(items)) is None:
        return mean, sd
    cells = _cells(items, column)
    values, are_proportions, rated = _read(_plain(column), cells)
    rows = zip(items, cells, rated, strict=True)
    if wrong := [f"{cell!r} (item {item.id})" for item, cell, ok in rows if cell and not ok]:
        raise InputError(
            f"the column {column!r} has {listing(wrong)}. Fill it with Easy, Medium and Hard, or "
            f"with points up to {_MOST_POINTS} where more is harder, or with proportions correct "
            "from 0 to 1; or rename it, if it does not say how hard the questions are"
        )
    if are_proportions:
        # In a standard normal population, the share who solve an item is Φ(-b / √(1 + (1.7/a)²)).
        solved = np.clip((values - guessing) / (1 - guessing), 0.05, 0.97)[rated]
        z = np.array([NormalDist().inv_cdf(share) for share in solved])
        kept = 1 - (_PROPORTION_ERROR / _DIFFICULTY_SD) ** 2
        mean[rated], sd[rated] = -kept * z * np.hypot(1, 1.7 / _SLOPE), _PROPORTION_ERROR
    elif spread := values[rated].std():
        z = np.clip((values[rated] - values[rated].mean()) / spread, -2.5, 2.5)
        mean[rated] = _RATING_VALIDITY * _DIFFICULTY_SD * z
        sd[rated] = _DIFFICULTY_SD * np.sqrt(1 - _RATING_VALIDITY**2)
    return mean, sd


def _read(name: str, cells: list[str]) -> tuple[Floats, bool, Bools]:
    """A column's numbers, whether they are proportions correct, and which of them can be used.

    The name `rating`, or one for proportions, says which way they run. Under any other name, such
    as `difficulty`, whole points rise with the difficulty and fractions are proportions correct.
    """
    values = np.array([_number(cell) for cell in cells])
    percent = any("%" in cell for cell in cells)
    if name in _PROPORTIONS:
        # Under `percent correct` too, 65% may come as 0.65: a workbook stores it so.
        if (values > 1).sum() > (values <= 1).sum():
            values = np.array([_number(cell.removesuffix("%")) for cell in cells]) / 100
    elif _has_words(cells):
        values = np.array([_WORDS.get(_plain(cell), np.nan) for cell in cells])
        return values, False, ~np.isnan(values)
    elif name == "rating":
        return values, False, np.isfinite(values)
    elif not (percent or ((values > 0) & (values < 1)).any()):
        return values, False, np.isin(values, range(_MOST_POINTS + 1))
    return values, True, (values >= 0) & (values <= 1)


def _rated(item: Item, b: float, sd: float, c: float) -> Item:
    scale, item = np.diag([_UNIT_SD**2, _ORIGIN_SD**2]), replace(item, source=PROVISIONAL, d=1.0)
    if (most := item.max_score) == 1:
        own = np.diag([0, 0, _GUESSING_SD**2 if c else 0])
        own[:2, :2] = _covariance(1, np.array([b]), np.array([[sd**2]]))
        b, c = round(float(b), 4) + 0.0, round(float(c), 4)
        return replace(item, model="", a=_SLOPE, b=b, c=c, uncertainty=Uncertainty.of(own, scale))
    if skipped := set(range(most)) - set(item.scores):
        raise InputError(
            f"no option of item {item.id!r} scores {listing(map(str, sorted(skipped)))}, and an "
            f"adaptive test needs every score from 0 to {most}. Renumber its scores, or give the "
            "whole bank with the design `whole-bank`"
        )
    # The more points an item has, the less each tells.
    share, steps = most**-0.5, b + _STEP_GAP * (np.arange(most) - (most - 1) / 2)
    own = _covariance(share, steps, sd**2 + _STEP_SD**2 * (np.eye(most) - 1 / most))
    return replace(
        item,
        model=PartialCredit.name,
        a=round(_SLOPE * share, 4),
        c=0.0,
        steps=tuple((steps.round(4) + 0.0).tolist()),
        uncertainty=StepUncertainty.of(own, scale),
    )


def _covariance(share: float, steps: Floats, of_steps: Floats) -> Floats:
    """Of the slope a and the intercepts -ab, where a is independent of the b, and is this share
    of the usual slope."""
    along = np.append(1, -steps)
    covariance = _SLOPE_SD**2 * np.outer(along, along)
    covariance[1:, 1:] += (_SLOPE**2 + _SLOPE_SD**2) * of_steps
    return np.asarray(share**2 * covariance)


def _plain(text: str) -> str:
    return re.sub(r"[\s_-]+", " ", text).strip().casefold()


def _number(cell: str) -> float:
    text = cell.strip().replace(",", ".")
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return np.nan
