"""Newton's method for smooth criteria whose second derivatives are at hand.

`scipy.optimize` takes longer to import than a linking takes to run, and its trust regions cost more
for each step than these criteria do.
"""

from collections.abc import Callable

import numpy as np

from cat_engine.types import Floats

Quadratic = tuple[float, Floats, Floats]
"""A criterion's value at a point, its gradient, and a Hessian without negative curvature, such as
Gauss and Newton's."""

_MOST_STEPS = 200
_LEAST_DAMPING = 1e-10  # Keeps a direction that the criterion does not depend on in its place.


def minimum(
    criterion: Callable[[Floats], Quadratic], start: Floats, tolerance: float
) -> tuple[Floats, bool]:
    """The point, and whether it converged: no parameter would move by more than `tolerance`.

    A step that fails is shortened and turned toward the gradient (Levenberg and Marquardt).
    """
    x, damping, identity = start, _LEAST_DAMPING, np.eye(len(start))
    value, gradient, hessian = criterion(x)
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(hessian + damping * (hessian.max() or 1) * identity, -gradient)
        if abs(step).max() < tolerance:
            return x + step, True
        if (trial := criterion(x + step))[0] < value:
            x, (value, gradient, hessian) = x + step, trial
            damping = max(damping / 10, _LEAST_DAMPING)
        else:
            damping = max(damping * 10, 1e-3)
    return x, False
