"""Divgi's linking without common items, from linear equatings of total scores.

The base's parameters give the mean and SD of its scores in a standard normal population. The
equating turns them into those of the new form, and A and B are found that reproduce these. A form
so linked can then be the reference of the next.
"""

from collections.abc import Sequence
from typing import Self

from pydantic import PositiveFloat, model_validator

from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing, unknown
from cat_engine.irt import ItemModel
from cat_engine.linking.common import Common, match
from cat_engine.linking.constants import by_score_moments, score_moments
from cat_engine.linking.pool import Link, Pool, PooledBank
from cat_engine.spec import Spec

DIVGI = "divgi"


class Equating(Spec):
    """Two forms' means and SDs in one group of people, or in equivalent groups.

    Forms are named as their banks are. `6X/7X` stands for forms that were equated as one.
    """

    form: str = ""
    """May be left out if only one is being linked."""
    mean: float
    sd: PositiveFloat
    to: str = ""
    """The reference form: the base, unless it names another."""
    to_mean: float | None = None
    to_sd: PositiveFloat | None = None
    """Without these two, `mean` and `sd` are already those of the base's population."""
    to_slope: PositiveFloat = 1.0
    to_intercept: float = 0.0
    """These turn the reference's total score into the units of `to_mean` and `to_sd`."""
    section: str = ""
    also: str = ""
    """Forms calibrated on an equivalent sample: the same A and B."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.to_mean is None) != (self.to_sd is None) or (self.to and self.to_sd is None):
            raise ValueError("an equating needs both to_mean and to_sd")
        return self

    def target(self, reference: Sequence[ItemModel]) -> tuple[float, float]:
        """The form's mean and SD in the base's population."""
        if self.to_mean is None or self.to_sd is None:
            return self.mean, self.sd
        mean, sd = score_moments(reference)
        units = self.to_slope * sum(f.max_score.sum() for f in reference) / len(reference)
        if not 0 < self.to_mean - self.to_intercept < units:
            raise InputError(
                f"to_mean is {self.to_mean:g}, which no group can score on the reference form; "
                "for standard scores give to_slope and to_intercept"
            )
        slope = self.sd / self.to_sd
        mean = self.to_slope * mean + self.to_intercept
        return self.mean + slope * (mean - self.to_mean), slope * self.to_slope * sd


def link_by_equating(
    forms: Sequence[Bank], base: Bank, equatings: Sequence[Equating], common: Common = None
) -> PooledBank:
    """Link each form by its equating. Only the items that `common` names count as shared."""
    chain, waiting = _Chain(forms, base), list(equatings)
    while waiting:
        ready = next((equating for equating in waiting if chain.reaches(equating)), None)
        if ready is None:
            raise InputError(f"no chain of equatings leads from {waiting[0].to} to {base.name}")
        waiting.remove(ready)
        chain.link(ready)
    for form in forms:
        links = chain.links[form.name]
        if missing := [section for section in form.sections if section not in links]:
            raise InputError(f"no equating links section {listing(missing)} of {form.name}")
        chain.pool.add(form, links, match(form, chain.pool.known, common)[0] if common else {})
    return chain.pool.result()


class _Chain:
    """The links made so far. An equating can be applied once its reference is on the scale."""

    def __init__(self, forms: Sequence[Bank], base: Bank) -> None:
        self.pool, self.base = Pool(base), base
        self.forms = {form.name: form for form in forms}
        self.links: dict[str, dict[str, Link]] = {name: {} for name in self.forms}
        self.on_scale = {(base.name, s): _scored(base, s) for s in base.sections}
        """By form and the base's section."""

    def reaches(self, equating: Equating) -> bool:
        return all(key in self.on_scale for key in self._references(equating))

    def link(self, equating: Equating) -> None:
        forms = self._named(equating.form)
        mean, sd = equating.target([self.on_scale[key] for key in self._references(equating)])
        own = [_scored(form, self._section(form, equating)) for form in forms]
        constants = {DIVGI: by_score_moments(own, mean, sd)}
        equated = "/".join(form.name for form in forms)
        basis = f"the equating of {equated} to {equating.to or self.base.name}"
        for form in forms + (self._named(equating.also) if equating.also else []):
            section = self._section(form, equating)
            if section in self.links[form.name]:
                raise InputError(f"two equatings link section {section} of {form.name}")
            target = self.pool.section_for(form, section)
            scored = _scored(form, section)
            link = Link(form.name, target, DIVGI, constants, basis, scored, moments=(mean, sd))
            self.links[form.name][section] = link
            self.on_scale[form.name, target] = link.parameters.rescaled(*link.chosen)

    def _references(self, equating: Equating) -> list[tuple[str, str]]:
        form = self._named(equating.form)[0]
        section = self.pool.section_for(form, self._section(form, equating))
        if equating.to in ("", self.base.name):
            return [(self.base.name, section)]
        return [(reference.name, section) for reference in self._named(equating.to)]

    def _named(self, text: str) -> list[Bank]:
        if not text and len(self.forms) > 1:
            raise InputError("with several forms, each equating must name its `form`")
        names = [name.strip() for name in text.split("/")] if text else list(self.forms)
        for name in names:
            if name not in self.forms:
                raise unknown("new form", name, self.forms)
        return [self.forms[name] for name in names]

    @staticmethod
    def _section(form: Bank, equating: Equating) -> str:
        if not equating.section and len(form.sections) > 1:
            raise InputError(f"{form.name} has several sections, so an equating must name its own")
        return equating.section or form.sections[0]


def _scored(form: Bank, section: str) -> ItemModel:
    return form.parameters[form.scored(section)]
