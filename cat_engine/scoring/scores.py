"""Many people's scores, however they were tested: live, simulated, on a form or in a file."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.types import Bools, Floats, Ints


class Scores(NamedTuple):
    """Arrays with a row per person. Someone who answered nothing in a section has NaN there and
    for the composite, and has passed no cut.

    Attributes:
        theta: (people, sections): the estimates.
        se: (people, sections): their standard errors.
        at_bound: (people, sections): ML or WLE found no interior maximum.
        items: (people, sections): scored items answered.
        right: (people, sections): the summed score, which is the number right unless items
            give partial credit.
        out_of: (people, sections): the highest summed score on the items answered.
        composite: (people,): the estimate of the weighted mean of the sections' abilities.
        composite_se: (people,): its standard error.
        percentile: (people,): the composite's, or NaN where it has none.
        percent_right: (people,): the percent of the points, over all the sections.
        cut_probabilities: (people, cuts): that the true composite reaches each cut.
        passed: (people, cuts): whether the reported score does.
        subscores: (people, subscores): records of `theta`, `se`, the interval's `low` and `high`,
            `items`, `right`, `out_of` and `versus_total`, which is +1 for above, -1 for below and
            0 if it is too rough to tell.
    """

    theta: Floats
    se: Floats
    at_bound: Bools
    items: Ints
    right: Ints
    out_of: Ints
    composite: Floats
    composite_se: Floats
    percentile: Floats
    percent_right: Floats
    cut_probabilities: Floats
    passed: Bools
    subscores: NDArray[np.void]

    def without(self, unscored: Bools) -> "Scores":
        """Blank these sections, (people, sections), and those people's composites, in place."""
        if np.count_nonzero(unscored):
            people = unscored.any(axis=1)
            self.theta[unscored] = self.se[unscored] = np.nan
            self.composite[people] = self.composite_se[people] = self.percent_right[people] = np.nan
            self.percentile[people] = self.cut_probabilities[people] = np.nan
            self.at_bound[unscored] = self.passed[people] = False
        return self

    @classmethod
    def gathered(cls, parts: Sequence[tuple[slice | Ints, "Scores"]], people: int) -> "Scores":
        """Everyone's scores, from those of some rows at a time."""
        first = parts[0][1]
        # Column by column, which a data frame can use without a copy.
        whole = cls(*(np.empty((people, *f.shape[1:]), f.dtype, order="F") for f in first))  # type: ignore[arg-type]
        for rows, part in parts:
            for target, values in zip(whole, part, strict=True):
                target[rows] = values
        return whole
