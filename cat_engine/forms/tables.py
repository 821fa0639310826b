"""Assembled forms, and the figures by which to judge and use them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cat_engine.bank import Bank
from cat_engine.errors import unknown
from cat_engine.forms.form import Form
from cat_engine.forms.scoring import FormScorer
from cat_engine.irt.estimators import Z_90
from cat_engine.scoring.composite import COMPOSITE, Composite
from cat_engine.scoring.scale import Scale
from cat_engine.types import Bools, Floats

SCALING = 1.7
"""The slopes of the item table are on this scaling, as Divgi's are. With partial credit or ratings
they are on scaling 1, as such banks are usually published."""


class Part(NamedTuple):
    """One section of a form, or the whole of it."""

    form: str
    section: str
    items: int
    minutes: float | None
    information: dict[str, float]
    """At each target. The whole of a form has none, as its sections measure different things."""
    reliability: float
    """Of θ from the total: its squared correlation with the true θ."""
    right_needed: dict[str, int | None]
    """The number right or the points, by cut: a percentile, or the level that it opens. None if no
    total reaches it, and for a level in one section of several."""


def pick(forms: list[Form] | tuple[Form, ...], name: str) -> Form:
    """The form of this name. A word of it will do: `B` for `EST B`."""
    exact = [form for form in forms if form.name.casefold() == name.casefold()]
    found = exact or [form for form in forms if name.casefold() in form.name.casefold().split()]
    if len(found) != 1:
        raise unknown("form", name, (form.name for form in forms))
    return found[0]


@dataclass(frozen=True, eq=False)
class Forms:
    """Some forms from one bank, with their summary and the rows of their tables."""

    bank: Bank
    forms: tuple[Form, ...]
    targets: dict[str, float]
    """The θs at which the tables describe items, by the suffix of their columns."""
    scale: Scale
    """That of the design, or of the bank. Each form's own follows from it."""
    placement: str = ""
    """The group or age for which the tables were made, if the design has several."""

    @property
    def composite(self) -> Composite:
        """The sections' weights, their correlation and the cuts at percentiles."""
        return self.scale.composite

    @cached_property
    def scorers(self) -> tuple[FormScorer, ...]:
        """One for each form."""
        return tuple(FormScorer(self.bank, form, scale=self.scale) for form in self.forms)

    @cached_property
    def in_points(self) -> bool:
        """Whether totals are in points, as with partial credit or ratings, or numbers right."""
        return any(scorer.scale.in_points(*scorer.sections) for scorer in self.scorers)

    @cached_property
    def summary(self) -> list[Part]:
        """The figures of each section of each form, and of the whole where it has several."""
        parts, thetas = [], np.array(list(self.targets.values()))
        for scorer, place, section in self._scores():
            several = place == len(scorer.sections)
            places = scorer.positions if several else scorer.scale.positions(section)
            minutes = float(self.bank.seconds[places].sum() / 60)
            information = self.bank.parameters[places].test_information(thetas).tolist()
            parts.append(
                Part(
                    scorer.form.name,
                    section,
                    len(places),
                    None if np.isnan(minutes) else minutes,
                    {} if several else dict(zip(self.targets, information, strict=True)),
                    scorer.conversions[place].reliability,
                    _right_needed(scorer, section, whole=several or len(scorer.sections) == 1),
                )
            )
        return parts

    def item_rows(self) -> Iterator[dict[str, Any]]:
        """A row for each item, with the columns of Divgi's tables 3 to 6."""
        thetas = np.array(list(self.targets.values()))
        used = self.bank.parameters[np.concatenate([f.positions(self.bank) for f in self.forms])]
        names = [name for name, values in used.columns().items() if np.isfinite(values).any()]
        if "d" in names and not (self.bank.parameters.columns()["d"] < 1).any():
            names.remove("d")
        scaling = 1.0 if self.in_points else SCALING
        for form in self.forms:
            items = self.bank.parameters[form.positions(self.bank)][:, None]
            expected, information = items.expected_score(thetas), items.information(thetas)
            for row, item in enumerate(map(self.bank.__getitem__, form.items)):
                values = {name: round(x, 12) for name, x in item.parameter_values.items()}
                values["a"] = round(values["a"] / scaling, 6)
                cells: dict[str, Any] = {"form": form.name, "position": row + 1}
                cells |= {"section": item.section, "id": item.id, "content": item.content}
                if self.in_points:
                    cells |= self._by_target("mean_score", expected[row].round(4))
                    cells["model"] = item.model or None
                else:
                    cells |= self._by_target("percent_correct", (100 * expected[row]).round(2))
                cells |= {name: values.get(name) for name in names} | {"scaling": scaling}
                yield cells | self._by_target("information", information[row].round(4))

    def conversion_rows(self) -> Iterator[dict[str, Any]]:
        """A row for each total, in each section of each form and in the whole."""
        unit = "points" if self.in_points else "right"
        for scorer, place, section in self._scores():
            scale, (theta, se, _) = scorer.scale, scorer.conversions[place].posterior
            columns: dict[str, Any] = {"theta": theta.round(4), "se": se.round(4)}
            if any(map(scale.line, (*scale.sections, COMPOSITE))):
                for key, z in (("scaled", 0), ("scaled_low", -Z_90), ("scaled_high", Z_90)):
                    columns[key] = scale.scaled(section, theta + z * se).round(4)
            # Rounding up could print a percentile that reaches a cut beside a score that does not.
            percent = scorer.percentiles(section).clip(0, 99.999)
            columns["percentile"] = np.floor(100 * percent) / 100
            if scale.levels:
                whole = place == len(scale.sections) or len(scale.sections) == 1
                names = np.array([*(level.name for level in scale.levels), None])
                levels = names[scale.level(scorer.by_total)] if whole else [None] * len(theta)
                columns["category" if scale.settings.levels == "afqt" else "level"] = levels
            for total, row in enumerate(zip(*map(_cells, columns.values()), strict=True)):
                labels = {"form": scorer.form.name, "section": section, unit: total}
                yield labels | dict(zip(columns, row, strict=True))

    def _scores(self) -> Iterator[tuple[FormScorer, int, str]]:
        """Each form's sections, and its composite if it has several, with their tables' places."""
        for scorer in self.scorers:
            names = [*scorer.sections, *[COMPOSITE] * (len(scorer.sections) > 1)]
            yield from ((scorer, place, name) for place, name in enumerate(names))

    def _by_target(self, name: str, values: Floats) -> dict[str, float]:
        return {f"{name}_{key}": x for key, x in zip(self.targets, values.tolist(), strict=True)}


def _right_needed(scorer: FormScorer, section: str, whole: bool) -> dict[str, int | None]:
    def least(reaches: Bools) -> int | None:
        return int(reaches.argmax()) if reaches.any() else None

    scale, needed = scorer.scale, dict[str, int | None]()
    ranked = any(scale.reference_group(name) is not None for name in scale.sections)
    for k, cut in enumerate(scale.cuts):
        if cut.opens_level:
            needed[cut.name] = least(scorer.by_total.passed[:, k]) if whole else None
        elif ranked:
            needed[cut.name] = least(scorer.percentiles(section) >= cut.value)
    return needed


def _cells(values: Any) -> list[Any]:
    """Plain values, with None for NaN."""
    return [None if value != value else value for value in np.asarray(values).tolist()]
