"""Holding a form to a design's scale and cuts."""

from dataclasses import replace

import numpy as np

from cat_engine.forms.form import Form
from cat_engine.irt import Prior
from cat_engine.scoring.scale import WIDEST_POPULATION, Scale
from cat_engine.scoring.settings import Level


def form_scale(scale: Scale, form: Form) -> Scale:
    """The same scale for a form.

    An adaptive test's cut in percent is the θ at which that percent of the points is expected on
    its whole pool. The form keeps that θ, or else an easy form would pass more people than a
    hard one.
    """
    bank, settings, weights = scale.bank, scale.settings, scale.composite.weights
    positions = form.positions(bank)
    held = {bank.items[position].section for position in positions}
    sections = tuple(name for name in bank.sections if name in held)
    weights = {name: weights[name] for name in sections} if held <= weights.keys() else {}
    if not scale.fixed and any(cut.unit == "percent" for cut in scale.cuts):
        settings = settings.but(levels=levels_on_theta(scale))
    if len(sections) == 1 < len(scale.sections) and (line := scale.line(sections[0])):
        settings = settings.but(slope=line[0], intercept=line[1])  # It has no composite.
    return replace(
        scale,
        sections=sections,
        composite=scale.composite.but(weights=weights),
        settings=settings,
        items=positions,
        fixed=True,
        decides=False,
    )


def levels_on_theta(scale: Scale) -> tuple[Level, ...]:
    """The levels with their cuts as θ, by which any other test can be held to the same standard."""
    cuts = zip(scale.cuts, scale.cut_scores.tolist(), strict=True)
    starts = {cut.name: round(theta, 6) for cut, theta in cuts if cut.opens_level}
    return tuple(
        Level(name=level.name, message=level.message, theta=starts.get(level.name))
        for level in (scale.levels if starts else ())
    )


def targets(scale: Scale) -> dict[str, float]:
    """By cut, the θ at which each section should be most precise.

    To two decimals, which for the 31st and 50th percentiles gives Divgi's -0.5 and 0.
    """
    section, found = scale.population(scale.sections[0]), {}
    for cut, theta in zip(scale.cuts, scale.cut_scores.tolist(), strict=True):
        if not cut.opens_level and (not scale.norms or np.isnan(theta)):
            theta = section.inv_cdf(cut.value / 100)
        if not np.isnan(theta):
            found[cut.name] = round(theta, 2) + 0.0
    return found


def population_of(prior: Prior) -> tuple[float, float]:
    """The mean and SD of θ among the people for whom a test with this prior is meant.

    A very wide prior only says that little is assumed, so it stands for an SD of 1.
    """
    mean, sd = (values.item() for values in prior.arrays())
    return mean, sd if sd <= WIDEST_POPULATION else 1.0
