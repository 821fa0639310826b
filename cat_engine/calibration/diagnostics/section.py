"""Every diagnostic of one fitted scale. Each is worked out when it is first asked for."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cat_engine.calibration.diagnostics.classical import (
    Alpha,
    Classical,
    classical_statistics,
    coefficient_alpha,
)
from cat_engine.calibration.diagnostics.dependence import Pairs, local_dependence
from cat_engine.calibration.diagnostics.dif import Curves, Dif, MantelHaenszel, measure_dif
from cat_engine.calibration.diagnostics.items import FitTest, MeanSquares, Residuals
from cat_engine.calibration.diagnostics.people import (
    MISFIT_BELOW,
    People,
    Rankings,
    Reliability,
    compare_rankings,
    measure_people,
    measure_reliability,
)
from cat_engine.calibration.diagnostics.totals import has_totals, s_x2
from cat_engine.calibration.estimates import Fit, Status
from cat_engine.calibration.fitting import MIN_ANSWERS
from cat_engine.calibration.sample import ratio
from cat_engine.types import Floats, Ints


class Diagnostics:
    """Arrays by item follow `fit.responses.items`, and have NaN for an item outside the fit."""

    def __init__(self, fit: Fit) -> None:
        if fit.solution is None:
            raise ValueError("nothing was fitted")
        self.fit, self.solution = fit, fit.solution
        self.sample = fit.solution.sample

    @cached_property
    def ids(self) -> NDArray[Any]:
        """The people's ids, or their row numbers."""
        responses = self.fit.responses
        return np.arange(1, len(responses) + 1) if responses.ids is None else responses.ids

    @cached_property
    def people(self) -> People:
        """In the order of `fit.responses`, which leaves out anyone who answered nothing."""
        return measure_people(self.solution)

    @cached_property
    def classical(self) -> Classical:
        return classical_statistics(self.fit, self.people)

    @cached_property
    def alpha(self) -> Alpha | None:
        """Of all the items that were answered, whether or not they could be estimated."""
        return coefficient_alpha(self.fit.responses)

    @cached_property
    def mean_squares(self) -> MeanSquares:
        return MeanSquares(*map(self._by_item, self.residuals.mean_squares()))

    @cached_property
    def residuals(self) -> Residuals:
        """Of the items in the fit."""
        return Residuals(self.solution)

    @property
    def item_fit_name(self) -> str:
        return "S-X²" if has_totals(self.solution) else "shape"

    @cached_property
    def item_fit(self) -> FitTest:
        """S-X² where nearly everyone took one form; otherwise a test of the curve's shape."""
        if self.item_fit_name == "shape":
            return FitTest(*map(self._by_item, self.residuals.shape()))
        return FitTest(*map(self._by_item, s_x2(self.solution, self.residuals)))

    @cached_property
    def drift(self) -> FitTest:
        """Of the items held fixed, from the bank's curves."""
        return FitTest(*map(self._if_fixed, self.residuals.drift()))

    @cached_property
    def gap(self) -> Floats:
        """The mean score of the items held fixed less what the bank expects, as a share of the
        highest."""
        return self._if_fixed(self.residuals.gap)

    @cached_property
    def slopes(self) -> Floats:
        """On the footing of a right-or-wrong item's, whatever the model."""
        return self._by_item(self.residuals.slopes())

    @cached_property
    def steepest(self) -> Floats:
        """An upper bound on each item's slope among the people who answered it."""
        return self._by_item(self.residuals.steepest())

    @cached_property
    def dif(self) -> Dif | None:
        if len(self.sample.groups) < 2:
            return None
        dif = measure_dif(self.residuals)
        mh, curves = map(self._by_item, dif.mh), map(self._by_item, dif.curves)
        return dif._replace(mh=MantelHaenszel(*mh), curves=Curves(*curves))

    @cached_property
    def pairs(self) -> Pairs:
        pairs, columns = local_dependence(self.solution, self.people), self.solution.columns
        return pairs._replace(first=columns[pairs.first], second=columns[pairs.second])

    @cached_property
    def reliability(self) -> Reliability:
        return measure_reliability(self.solution, self.people)

    @cached_property
    def rankings(self) -> Rankings | None:
        """Only where everyone took one form of right-or-wrong items."""
        plain = self.sample.complete and self.fit.max_score.max() == 1
        if not plain or self.fit.responses.sample_size < MIN_ANSWERS:
            return None
        return compare_rankings(self.sample.responses, MIN_ANSWERS)

    @property
    def misfitting(self) -> Ints:
        """The rows whose answers fit worst, worst first."""
        order = np.argsort(self.people.fit, kind="stable")
        return order[self.people.fit[order] < MISFIT_BELOW]

    @property
    def judged(self) -> float:
        """How many people answered enough for their fit to be judged."""
        return float(self.sample.mass[np.isfinite(self.people.fit)].sum())

    @property
    def misfit_share(self) -> float:
        return float(ratio(self.sample.mass[self.misfitting].sum(), self.judged))

    def _by_item(self, values: Floats) -> Floats:
        spread = np.full((*values.shape[:-1], len(self.fit.status)), np.nan)
        spread[..., self.solution.columns] = values
        return spread

    def _if_fixed(self, values: Floats) -> Floats:
        return np.where(self.fit.having(Status.FIXED), self._by_item(values), np.nan)
