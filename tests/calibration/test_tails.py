import numpy as np
import pytest
from scipy.special import chdtrc, ndtr

from cat_engine.calibration.tails import chi_square_tail, normal_tail


@pytest.mark.filterwarnings("error")
def test_tails_match_scipy():
    z = np.array([-np.inf, -9, -1, 0, 0.3, 4, 30, np.inf, np.nan])
    assert normal_tail(z) == pytest.approx(ndtr(-z), rel=1e-10, abs=0, nan_ok=True)
    statistic = np.array([0, 1e-9, 0.5, 3.84, 50, 900, 1100, 1e7, np.nan])[:, None]
    df = np.array([1, 2, 3, 4, 51, 1000, np.nan])
    expected = pytest.approx(chdtrc(df, statistic), rel=1e-10, abs=0, nan_ok=True)
    assert chi_square_tail(statistic, df) == expected
    assert chi_square_tail(-0.1, 2) == 1
