"""A saved norm table: from a score to its percentile among people of the same age."""

from bisect import bisect_right
from datetime import date
from itertools import pairwise
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from cat_engine.arrays import Floats
from cat_engine.errors import InputError, listing
from cat_engine.spec import Spec


class Distribution(Spec):
    """Percentiles at rising scores. Between them it is linear, and beyond them level."""

    scores: tuple[float, ...] = Field(min_length=1)
    percentiles: tuple[float, ...]

    @model_validator(mode="after")
    def _rises(self) -> Self:
        if len(self.scores) != len(self.percentiles):
            raise ValueError("scores and percentiles differ in number")
        if (np.diff(self.scores) <= 0).any() or (np.diff([0, *self.percentiles, 100]) < 0).any():
            raise ValueError("scores must rise, and percentiles rise with them from 0 to 100")
        return self

    def percentile(self, score: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(score, float), self.scores, self.percentiles))

    def score_at(self, percent: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(percent, float), self.percentiles, self.scores))


class AgeCohort(Spec):
    born_from: date = date.min
    scales: dict[str, Distribution]
    """By section name, and `composite`."""


class Norms(Spec):
    format: Literal["cat-engine/norms"] = "cat-engine/norms"
    version: Literal[1] = 1
    reference_group: str = "the norming sample"
    cohorts: tuple[AgeCohort, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        for older, younger in pairwise(self.cohorts):
            if older.born_from >= younger.born_from or older.scales.keys() != younger.scales.keys():
                raise ValueError("cohorts must be in order of birth, and have the same scales")
        return self

    def require(self, sections: list[str]) -> None:
        """Refuse a table that lacks one of these sections."""
        held = self.cohorts[0].scales
        if missing := [name for name in sections if name not in held]:
            raise InputError(f"the norms have no scale {listing(missing)}, only {listing(held)}")

    def scales(self, birth_date: date | None) -> dict[str, Distribution]:
        """The scales for someone born on this date. Dates out of range go to the end cohorts."""
        if birth_date is None and len(self.cohorts) > 1:
            raise InputError("these norms are by age, so they need a birth date")
        after = bisect_right(self.cohorts, birth_date or date.min, key=lambda c: c.born_from)
        return self.cohorts[max(after - 1, 0)].scales
