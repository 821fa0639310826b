"""How often the decision at a cut is right, and how often a retest would repeat it."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cat_engine.calibration.tails import normal_tail
from cat_engine.types import Floats

if TYPE_CHECKING:
    from cat_engine.scoring.scores import Scores


class DecisionQuality(NamedTuple):
    """The decisions at one cut. Each figure is a share of the people who have a score.

    Attributes:
        name: The cut's name.
        theta: Where it lies on the composite.
        passed: Those whose reported score reaches it.
        accuracy: Those whose true score is on the same side as the reported one.
        false_pass: Those who passed, with a true score below the cut.
        false_fail: Those who failed, with a true score that reaches it.
        consistency: Those who would get the same decision again, on items like theirs.
        kappa: Cohen's: the consistency less that of chance, over the most that it could be.
    """

    name: str
    theta: float
    passed: float
    accuracy: float
    false_pass: float
    false_fail: float
    consistency: float
    kappa: float


class Shrinkage(NamedTuple):
    """The prior toward which reported scores are drawn. For ML its variance is infinite."""

    mean: float
    variance: float


def measure_decision(
    name: str,
    theta: float,
    place: int,
    reported: "Scores",
    true: "Scores",
    prior: Shrinkage,
    mass: Floats,
) -> DecisionQuality:
    """At the cut in this `place` of the scores. `true` are posteriors under the people's own
    distribution.

    Accuracy is the mean posterior probability of the reported side (Guo, 2006). For consistency,
    a retest's score given θ is taken as normal, with mean μ + r (θ − μ) and variance r SE², where
    r = 1 − SE² / σ² under the prior N(μ, σ²). That is averaged over each person's posterior.
    """
    scored = np.isfinite(reported.composite)

    def share(values: Floats) -> float:
        return float(np.average(values[scored], weights=mass[scored]))

    passed, above = reported.passed[:, place].astype(float), true.cut_probabilities[:, place]
    false_pass, false_fail = share(passed * (1 - above)), share((1 - passed) * above)
    error = reported.composite_se**2
    r = np.maximum(1 - error / prior.variance, 1e-6)
    expected = prior.mean + r * (true.composite - prior.mean)
    threshold = theta
    if (passed != (reported.composite >= theta)).any() and 0 < share(passed) < 1:
        # The cut is on number right. The estimate that passes as many people stands in for it.
        estimates, failed = reported.composite[scored], 1 - share(passed)
        threshold = float(
            np.quantile(estimates, failed, weights=mass[scored], method="inverted_cdf")
        )
    again = normal_tail((threshold - expected) / np.sqrt(r * error + (r * true.composite_se) ** 2))
    consistency = share(passed * again + (1 - passed) * (1 - again))
    first, second = share(passed), share(again)
    chance = first * second + (1 - first) * (1 - second)
    kappa = (consistency - chance) / (1 - chance) if chance < 1 - 1e-6 else np.nan
    accuracy = 1 - false_pass - false_fail
    return DecisionQuality(name, theta, first, accuracy, false_pass, false_fail, consistency, kappa)
