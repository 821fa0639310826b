"""How far a result's numbers are rounded for people. Rounding never carries one across a cut."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from cat_engine.adaptive.result import Score
from cat_engine.scoring.composite import COMPOSITE
from cat_engine.scoring.cuts import reaches
from cat_engine.scoring.scale import Scale
from cat_engine.scoring.settings import Unit

_MOST_DIGITS = 6


def whole_percentile(percentile: float) -> int:
    """From 1 to 99. Rounded down, so that a score under a cut is never shown as reaching it."""
    return min(max(math.floor(percentile), 1), 99)


def percent_of(scale: Scale, percent: float) -> str:
    """`70% right`, or `70% of the points` with partial credit or ratings."""
    points = scale.in_points(*scale.sections or scale.bank.sections)
    return f"{percent:g}% {'of the points' if points else 'right'}"


class Figures(NamedTuple):
    """One scale's numbers, as text. A score is named by its section or `COMPOSITE`."""

    scale: Scale

    def score(self, name: str, score: Score) -> str:
        """The scaled score, or else θ."""
        decides = name == COMPOSITE or len(self.scale.sections) == 1
        if score.scaled is not None:
            return _rounded(score.scaled, self._digits(name), self._cuts("scaled") * decides)
        return _rounded(score.theta or 0.0, 2, self._cuts("theta") * decides, sign="+")

    def interval(self, name: str, score: Score) -> str:
        if score.scaled_interval:
            return " to ".join(_rounded(end, self._digits(name)) for end in score.scaled_interval)
        return " to ".join(_rounded(end, 2, sign="+") for end in score.interval or ())

    def scaled_at(self, name: str, theta: float) -> str:
        return _rounded(float(self.scale.scaled(name, theta)), self._digits(name))

    def percent(self, percent: float) -> str:
        return _rounded(percent, 0, self._cuts("percent"))

    def _digits(self, name: str) -> int:
        """Those of the scale's step, or else enough to tell a tenth of a unit of θ."""
        if step := self.scale.settings.step:
            return max(-int(Decimal(repr(step)).normalize().as_tuple().exponent), 0)
        slope, _ = self.scale.line(name) or (1, 0)
        return max(math.ceil(1 - math.log10(slope)), 0)

    def _cuts(self, unit: Unit) -> list[float]:
        return [cut.value for cut in self.scale.cuts if cut.unit == unit]


def _rounded(value: float, digits: int, cuts: Sequence[float] = (), sign: str = "") -> str:
    """With more digits where it takes them: 69.6 is not 70 if the pass mark is."""
    while digits < _MOST_DIGITS and any(
        reaches(round(value, digits), cut) != reaches(value, cut) for cut in cuts
    ):
        digits += 1
    return f"{value:{sign}z.{digits}f}"
