"""Newton's method with a Hessian that is only roughly right."""

import numpy as np
import pytest

from cat_engine.newton import minimum


@pytest.mark.parametrize("curvature", [1, 0.5001, 0.1, 5])
def test_the_minimum_is_found_even_if_each_step_overshoots_to_the_other_side(curvature):
    def bowl(x):
        return x @ x / 2, x, curvature * np.eye(2)

    x, converged = minimum(bowl, np.array([0.3, -0.2]), 1e-6)
    assert converged and x == pytest.approx(0, abs=1e-5)
