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

    No parameter moves by more than 1 at a time, lest it leap to where the criterion is flat.
    After a step that gains far less than it promised, the next is shorter and turned toward the
    gradient (Levenberg and Marquardt).
    """
    x, damping = start, _LEAST_DAMPING
    value, gradient, hessian = criterion(x)
    for _ in range(_MOST_STEPS):
        step = newton_step(gradient, hessian, damping)
        if (length := abs(step).max()) < tolerance:
            return x, True
        step /= max(length, 1)
        trial = criterion(x + step)
        gain, promised = value - trial[0], -step @ (gradient + hessian @ step / 2)
        if gain > 0:
            x, (value, gradient, hessian) = x + step, trial
        if gain > promised / 4:
            damping = max(damping / 10, _LEAST_DAMPING)
        else:
            damping = max(damping * 10, 1e-3)
    return x, False


def newton_step(gradient: Floats, hessian: Floats, damping: float = _LEAST_DAMPING) -> Floats:
    """To the minimum of a quadratic, or of each of a stack of them."""
    ridge = damping * (hessian.max() or 1) * np.eye(hessian.shape[-1])
    return np.asarray(np.linalg.solve(hessian + ridge, -gradient[..., None])[..., 0])
