"""Parallel forms: each meets the same blueprint, and is as informative and as hard at target θs.

The blueprint's model is laid side by side, once for each form, with a row for each item that keeps
it to one of them. HiGHS finds forms that meet it, and `matching` then evens them out.
"""

import warnings
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from cat_engine.bank import Bank
from cat_engine.blueprint import Blueprint, Count, Model, constraint_model
from cat_engine.blueprint.model import Constraint
from cat_engine.errors import InputError, unknown
from cat_engine.forms.form import Form
from cat_engine.forms.matching import matched
from cat_engine.forms.strata import (
    Layout,
    Theta,
    capacities,
    enemy_groups,
    printing_order,
    stratify,
)
from cat_engine.types import Bools, Floats, Ints, Progress

MAX_CHOICES = 500_000
"""Forms × items."""
_NOTABLE_MISMATCH = 0.1


class ParallelRecipe(Layout):
    """How many parallel forms to build, to what blueprint, and the θs at which they match."""

    forms: int = Field(default=2, ge=1, le=100)
    thetas: tuple[Theta, ...] = Field(default=(-1.0, 0.0, 1.0), min_length=1, max_length=43)
    content: Blueprint | None = None
    """Without it, every form has the same number of items from each strand."""
    items: tuple[str, ...] = ()
    """Which items may be used. By default, all."""

    @model_validator(mode="after")
    def _has_lengths(self) -> Self:
        if self.content is not None and not self.counts:
            raise ValueError("with content, give counts: each section's length")
        if self.content and self.content.sets and self.content.sets.per_section:
            raise ValueError("parallel forms cannot hold a number of sets: remove sets.per_section")
        return self

    def all(self, bank: Bank, progress: Progress | None = None) -> tuple[Form, ...]:
        """The forms. They share no item but those that the blueprint requires."""
        model = self._model(bank)
        if self.forms * len(model.positions) > MAX_CHOICES:
            raise InputError(
                f"{self.forms} forms from {len(model.positions):,} items is past the limit of "
                f"{MAX_CHOICES:,} for forms × items"
            )
        items, thetas = bank.parameters[model.positions][:, None], np.array(self.thetas)
        information = _by_section(model, items.information(thetas))
        expected = _by_section(model, items.expected_score(thetas))
        start = _feasible(model, information, self.forms)
        held = matched(model, information, expected, start, progress)
        if (apart := mismatch(held @ information)) > _NOTABLE_MISMATCH:
            warnings.warn(
                f"the forms differ by up to {apart:.0%} in information at the target θs; "
                "fewer forms or looser constraints would match better",
                stacklevel=2,
            )
        sets = [model.positions[columns] for columns in model.sets]
        return tuple(
            Form(f"Form {number}", printing_order(bank, model.positions[row].tolist(), sets))
            for number, row in enumerate(held, 1)
        )

    def _model(self, bank: Bank) -> Model:
        strata = stratify(bank, self.sections)
        if self.items:
            allowed = bank.positions(self.items)
            strata = {stratum: items[np.isin(items, allowed)] for stratum, items in strata.items()}
        parts: dict[str, list[Ints]] = {}
        for stratum, items in strata.items():
            parts.setdefault(stratum.section, []).append(items)
        blueprint, lengths = self.content, self.counts
        if blueprint is None:
            capacity = capacities(strata, enemy_groups(bank), self.forms)
            quotas = self.quotas(capacity)
            self.check(capacity, quotas, f"{self.forms} forms")
            lengths = {
                s: sum(n for stratum, n in quotas.items() if stratum.section == s) for s in parts
            }
            blueprint = Blueprint(
                counts=tuple(
                    Count(section=section, where={"content": (strand,)}, min=count, max=count)
                    for (section, strand), count in quotas.items()
                    if strand and lengths[section]
                )
            )
        for name in lengths:
            if name not in parts:
                raise unknown("section", name, parts)
        pools = {s: np.sort(np.concatenate(parts[s])) for s in parts if lengths.get(s)}
        return constraint_model(blueprint, bank, pools, {name: lengths[name] for name in pools})


def mismatch(information: Floats) -> float:
    """The widest range between forms as a share of their mean, from (forms, targets)."""
    return float((np.ptp(information, axis=0) / np.maximum(information.mean(axis=0), 1e-9)).max())


def _by_section(model: Model, table: Floats) -> Floats:
    """From (items, thetas) to (items, sections × thetas): an item counts in its section alone."""
    own = model.sections[:, None] == np.arange(len(model.lengths))
    return np.asarray(own[:, :, None] * table[:, None, :]).reshape(len(table), -1)


def _feasible(model: Model, information: Floats, forms: int) -> Bools:
    """Informative forms that meet the model, (forms, items)."""
    from cat_engine.blueprint.solver import best_listed, gains, require_feasible

    require_feasible(model)
    merit = gains((information / np.maximum(information.sum(axis=0), 1e-9)).sum(axis=1))
    merit, listed = np.tile(merit, forms), np.tile(_shortlist(model, merit, forms), forms)
    # The first solution will do: proving one the best of so many symmetric ones could take hours.
    held = best_listed(_side_by_side(model, forms), merit, listed, np.inf, f"no {forms} forms")
    return held.reshape(forms, -1)


def _shortlist(model: Model, merit: Floats, forms: int) -> Bools:
    """(items,): several times as many of the best as are needed, which is usually enough."""
    listed = model.mask("required", "together", "set")
    for section, length in enumerate(model.lengths):
        columns = np.flatnonzero(model.sections == section)
        best = np.argsort(-merit[columns], kind="stable")[: max(500, 3 * forms * length)]
        listed[columns[best]] = True
    return listed


def _side_by_side(model: Model, forms: int) -> Model:
    """The model of one long test whose sections are those of every form."""
    size, sections = len(model.positions), len(model.lengths)
    starts = np.arange(forms) * size
    copies = [
        constraint._replace(items=constraint.items + start)
        for part in (model.constraints[:sections], model.constraints[sections:])
        for start in starts
        for constraint in part
    ]
    once = [
        Constraint("no item on two forms", "enemies", column + starts, 0, 1)
        for column in np.flatnonzero(~model.mask("required"))
    ]
    numbered = (model.sections + sections * np.arange(forms)[:, None]).ravel()
    return Model(np.tile(model.positions, forms), numbered, model.lengths * forms, (*copies, *once))
