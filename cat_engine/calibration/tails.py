"""p-values. SciPy has them, but importing it would add a tenth to the time of a calibration."""

from math import erfc, exp, lgamma, log, nan, sqrt

import numpy as np
from numpy.typing import ArrayLike

from cat_engine.types import Floats


def normal_tail(z: ArrayLike) -> Floats:
    """The probability that a standard normal value exceeds z."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.frompyfunc(erfc, 1, 1)(np.asarray(z) / sqrt(2)) / 2, float)


def chi_square_tail(statistic: ArrayLike, df: ArrayLike) -> Floats:
    """The probability that χ² exceeds the statistic, on a whole number of degrees of freedom."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.frompyfunc(_chi_square_tail, 2, 1)(statistic, df), float)


def _chi_square_tail(statistic: float, df: float) -> float:
    """With h half the statistic, two more degrees of freedom add exp(-h) h^(df/2) / Γ(df/2 + 1)."""
    if not (df > 0 and (half := min(statistic, 1e300) / 2) > 0):
        return 1.0 if df > 0 and statistic <= 0 else nan
    odd = int(df) % 2
    terms = (exp(k / 2 * log(half) - half - lgamma(k / 2 + 1)) for k in range(odd, int(df), 2))
    return min(odd * erfc(sqrt(half)) + sum(terms), 1.0)
