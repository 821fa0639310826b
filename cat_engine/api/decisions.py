"""The decisions that a design would make of the people in a calibration."""

from collections.abc import Mapping

import numpy as np

from cat_engine.adaptive.design import Design
from cat_engine.bank import Bank, Responses
from cat_engine.calibration.diagnostics.decisions import (
    DecisionQuality,
    Shrinkage,
    measure_decision,
)
from cat_engine.calibration.sections import Section
from cat_engine.errors import InputError, listing
from cat_engine.irt import Prior
from cat_engine.scoring.batch import score_responses


def decisions(
    design: Design, bank: Bank, responses: Responses, sections: Mapping[str, Section]
) -> tuple[DecisionQuality, ...]:
    """At each of the design's cuts, for these people, scored as the design scores."""
    scored = [name for name in design.sections or bank.sections if len(bank.scored(name))]
    own = design.scoring
    fitted = {name: found for name, section in sections.items() if (found := section.fit.solution)}
    if missing := [name for name in scored if name not in fitted]:
        raise InputError(
            f"the design decides on {listing(missing)} too, which nobody here answered"
        )
    scale = design.scale_on(bank, scored)
    if not len(scale.cut_scores):
        raise InputError(f"the design {design.name} has no cut at which to check decisions")
    by_cohort = own.norms and len(own.norms.cohorts) > 1
    if own.personal_prior or (by_cohort and any(cut.unit == "percentile" for cut in scale.cuts)):
        raise InputError("decisions cannot be checked where cuts or priors vary by age or group")
    reported = score_responses(responses, scale, scale.prior, own.estimator)
    if not np.isfinite(reported.composite).any():
        raise InputError(f"nobody answered all of {listing(scored)}, so nobody gets a decision")
    population = Prior(*scale.shares @ [fitted[name].moments for name in scored])
    true = score_responses(responses, scale, population)
    sd = own.prior_sd * design.composite.population_sd(scored)
    shrinkage = Shrinkage(own.prior_mean, sd**2 if own.estimator in ("eap", "map") else np.inf)
    return tuple(
        measure_decision(cut.name, theta, place, reported, true, shrinkage, responses.mass)
        for place, (cut, theta) in enumerate(
            zip(scale.cuts, scale.cut_scores.tolist(), strict=True)
        )
    )
