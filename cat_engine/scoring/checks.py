"""What would make new scores mislead. A stored session may hold it, and must still carry on."""

import warnings
from statistics import median

import numpy as np

from cat_engine.errors import InputError
from cat_engine.irt import Prior
from cat_engine.scoring.scale import WIDEST_POPULATION, Scale
from cat_engine.scoring.settings import pass_mark

_STUDY_CUTS = (31, 50)  # Where `standard` is judged in studies, on any bank.
_REACH = 4.0  # SDs of a prior


def check_for_new_scores(scale: Scale, prior: Prior | None) -> None:
    """`prior` is the one that the scores will rest on, if they rest on any."""
    cuts = scale.composite.cuts
    if cuts and not scale.sections:
        raise InputError(
            "composite.cuts are percentiles, which questions without parameters do not have. "
            f"For a pass mark in percent right, write {pass_mark('percent', cuts[0])}"
        )
    if like_theta := [cut for cut in cuts if cut < 1 or (cut < 4 and cut % 1)]:
        raise InputError(
            f"composite.cuts are percentiles, but {like_theta[0]:g} looks like a θ. Give it its "
            f"unit, theta or percentile, as in {pass_mark('theta', like_theta[0])}"
        )
    flat = scale.prior.arrays()[1].max() > WIDEST_POPULATION
    if flat and scale.settings.reference_group and not scale.norms:
        raise InputError(
            "scale.reference_group takes its percentiles from the prior, and this one is too wide "
            "to describe anyone. Give the group's SD as scoring.prior_sd, or give scoring.norms"
        )
    if cuts not in ((), _STUDY_CUTS) and 0 not in scale.reported_cuts:
        warnings.warn(
            "composite.cuts are percentiles of no named group, so a person's result leaves them "
            "out; name one in scale.reference_group, or give scale.levels in another unit",
            stacklevel=3,
        )
    if prior:
        for section in scale.sections:
            _check_reach(scale, section, prior)


def _check_reach(scale: Scale, section: str, prior: Prior) -> None:
    """A prior far from the items would give everyone its own mean, whatever they answered."""
    bank, (mean, sd) = scale.bank, prior.arrays()
    middle = median(bank.parameters.difficulty[scale.positions(section)].tolist())
    reach = _REACH * np.maximum(sd, 1)
    if not (mean - reach).min() <= middle <= (mean + reach).max():
        raise InputError(
            f"the difficulties of section {section!r} in the bank {bank.name!r} lie around "
            f"{middle:.3g}, out of reach of a prior with mean {mean.mean():g} and SD {sd.max():g}. "
            "If they are scaled scores, give the scale's slope and intercept as `units=`. If they "
            "are θ, set scoring.prior_mean and scoring.prior_sd in the design"
        )
