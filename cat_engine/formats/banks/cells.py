"""Items from the cells of a table whose columns have their roles."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import compress, repeat
from typing import Any

import numpy as np
import polars as pl

from cat_engine.bank import TRYOUT, Item, Problem
from cat_engine.bank.item import (
    COLUMNS,
    QUESTION_COLUMNS,
    TEXT_COLUMNS,
    UNCERTAINTY_COLUMNS,
    Attributes,
    is_field,
    items_of,
)
from cat_engine.errors import InputError
from cat_engine.formats.banks.columns import RATINGS, SCALED, is_saved
from cat_engine.formats.banks.pictures import Folder
from cat_engine.formats.banks.questions import Questions
from cat_engine.formats.banks.steps import STEP_ROLES, Steps, form_of, model_of, read_steps
from cat_engine.formats.tables.spellings import first_spellings, is_blank
from cat_engine.formats.tables.table import UNNAMED, Table, brief, plain
from cat_engine.irt import StepUncertainty, Uncertainty
from cat_engine.irt.models.logistic import MAX_DIFFICULTY
from cat_engine.types import Bools, Floats, Ints

SCALINGS = (1.0, 1.7, 1.702)
NUMBERS = (*"abcd", "intercept", "scaling", "seconds", *UNCERTAINTY_COLUMNS, *STEP_ROLES)
_TEXTS = (*TEXT_COLUMNS, "explanation", "alt")
UNITS = (
    "If the difficulties are in a scale's own points, where points = intercept + slope × θ, give "
    '`units="SLOPE,INTERCEPT"`, such as 10,200 for RIT'
)
_SCALE = ("scale_slope", "scale_intercept")
_FAR, _STEEP, _FLAT = 6, 5, 0.05
"""No real bank's median item has a |b|, or a slope on scaling 1, beyond these."""


def checked_units(units: str | Sequence[float] | None) -> tuple[float, float] | None:
    if units is None:
        return None
    try:
        slope, intercept = map(float, units.split(",") if isinstance(units, str) else units)
    except (TypeError, ValueError):
        slope = intercept = math.nan
    if not (0 < slope < math.inf and math.isfinite(intercept)):
        raise InputError(
            f"`units=` takes a slope above 0 and an intercept, such as 10,200, not {brief(units)}"
        )
    return slope, intercept


def attribute_columns(table: Table, columns: Mapping[str, str]) -> list[str]:
    """Those without a role, but for any that has a role's name and was passed over."""
    taken = {*columns.values(), *COLUMNS, "scaling", UNNAMED}
    return [column for column in table.columns if table.has_header and column not in taken]


class Cells:
    """Reads a table's items. It notes each cell that cannot be read, and goes on."""

    def __init__(
        self,
        table: Table,
        columns: dict[str, str],
        scaling: float | None,
        units: tuple[float, float] | None,
        model: str,
    ) -> None:
        self.model, self.saved = model, is_saved(table)
        self.table, self.columns, self.scaling, self.units = table, columns, scaling, units
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        """For the line that says how the table was read."""
        self.implausible = ""
        """Why the parameters as a whole cannot be on the scale of θ."""
        self.unsure = ""
        """The doubt about which model the steps are of, if there is one."""

    def items(self, numbers: Sequence[int], folder: Folder) -> list[Item]:
        """`numbers` are the ids of a table that has none."""
        count, fields = len(self.table), dict[str, Sequence[Any]](self._texts())
        if "id" not in fields:
            fields["id"] = list(map(str, numbers))
        # Someone's questions, not yet calibrated.
        if not {"b", "intercept"} & set(self.columns) and not form_of(self.columns):
            fields["source"] = [source or TRYOUT for source in fields.get("source", [""] * count)]
            self.notes.append("no parameters, so the questions are not yet calibrated")
        fields |= self._parameters()
        questions = Questions(self.table, self.columns, fields, self.saved)
        questions.read(folder)
        self.problems += questions.problems
        self.notes += questions.notes
        if attributes := self._attributes(fields):
            fields["attributes"] = attributes
        return items_of(fields)

    def _note(self, wrong: Bools, role: str, message: str) -> None:
        """`{}` in the message stands for the cell."""
        for n in np.flatnonzero(wrong).tolist():
            cell = self.table.cell(n, self.columns[role]) if role in self.columns else ""
            problem = message.replace("{}", cell)
            self.problems.append(Problem(n, "b" if role == "intercept" else role, problem))

    def _texts(self) -> dict[str, list[str]]:
        roles = [role for role in self.columns if role in _TEXTS]
        texts = dict(zip(roles, self.table.texts([self.columns[r] for r in roles]), strict=True))
        if any(texts.get("section", ())):  # `Math` beside `math` would be a scale of its own.
            sections = pl.Series(texts["section"]).str.normalize("NFC")
            respelled = (first_spellings(sections) != sections) & sections.is_first_distinct()
            message = "{} is spelled in another way in an earlier row"
            self._note(respelled.to_numpy(), "section", message)
            texts["section"] = sections.to_list()
        else:
            texts.pop("section", None)
        if "source" in texts:
            tryouts = {source for source in set(texts["source"]) if plain(source) == TRYOUT}
            texts["source"] = [TRYOUT if s in tryouts else s for s in texts["source"]]
        if not self.saved:  # R's NA would tie all the items without one together.
            for role in {"passage", "enemy_group", "explanation"} & set(texts):
                texts[role] = ["" if text == "NA" else text for text in texts[role]]
        return texts

    def _attributes(self, fields: Mapping[str, Sequence[Any]]) -> list[Attributes]:
        names = {column: column for column in attribute_columns(self.table, self.columns)}
        for column in filter(None, map(self.table.find, _SCALE)):
            names[f"scale_{plain(column).removeprefix('scale')}"] = names.pop(column, column)
        names |= {
            name: self.columns[role] for role, name in RATINGS.items() if role in self.columns
        }
        cells = dict(zip(names, self.table.texts(list(names.values())), strict=True))
        for name, value in zip(_SCALE, self.units or (), strict=False):
            cells[name] = [f"{value:.12g}"] * len(self.table)
        if column := self.columns.get("model", ""):  # Such as 3PL, which is no field of an item.
            words = zip(self.table.text(column), fields["model"], strict=True)
            name = "model" if plain(column) == "model" and "model" not in cells else column
            cells[name] = ["" if m or model_of(w) else w for w, m in words]
        if any(any(fields.get(name, ())) for name in ("model", "scores", *QUESTION_COLUMNS)):
            self._step_aside(cells, fields)
        rows = zip(*cells.values(), strict=True)
        return [Attributes(compress(zip(cells, row, strict=True), row)) for row in rows]

    def _step_aside(self, cells: dict[str, list[str]], fields: Mapping[str, Sequence[Any]]) -> None:
        """Rename a bank's own column where, once saved, it would be taken for an item's field."""
        for name in {"model", *QUESTION_COLUMNS} & set(cells):
            pairs = list(zip(cells[name], fields.get(name) or repeat(""), strict=False))
            if self.saved:
                pairs = [("" if cell == field else cell, field) for cell, field in pairs]
                cells[name] = [cell for cell, _ in pairs]
            if any(cell and (field or is_field(name, cell)) for cell, field in pairs):
                cells[f"own_{name}"] = cells.pop(name)
                self.notes.append(f"its own column {name} is the attribute own_{name}")

    def _parameters(self) -> dict[str, Sequence[Any]]:
        a, b, c, d = map(self._numbers, "abcd")
        if "b" not in self.columns:
            with np.errstate(all="ignore"):
                b = -self._numbers("intercept") / np.where(np.isnan(a) | (a == 0), 1, a)
        steps = self._steps(a, b)
        first, ordinal = steps.values[:, 0], steps.models != ""
        stepped = ordinal & ~np.isnan(first)
        b = np.where(stepped, np.nan, np.where(np.isnan(b), first, b))
        if form_of(self.columns):  # With two categories, every model is the 2PL.
            steps.models[~np.isnan(b)] = ""
        known = ~np.isnan(b) | stepped
        if 0 < np.isnan(a).sum() < len(a):
            self._note(
                known & self._blank("a") & (steps.models != "pcm"), "a", "the slope is missing"
            )
        if "c" in self.columns and (model := self.table.find("model")):
            guesses = self.table.text(model).str.contains("(?i)^[34]PL").to_numpy()
            self._note(known & guesses & self._blank("c"), "c", "the lower asymptote is missing")
        scaling, (slope, intercept) = self._scaling(known), self._units(known)
        with np.errstate(over="ignore", invalid="ignore"):
            # Without a slope of its own, an item has a slope of 1 for each unit of θ.
            a, b = np.where(np.isnan(a), 1, a * slope) * scaling, (b - intercept) / slope
            on_theta = (steps.values - intercept[:, None]) / slope[:, None]
            places = b.copy()
            places[stepped] = np.nanmean(on_theta[stepped], axis=1)
        if (known.any() and not self.saved) or (slope != 1).any():
            self._judge(a[known], places[known], bool((slope != 1).any() or intercept.any()))
        values = {
            "a": np.where(known, a, 1.0),
            "b": b,
            "c": np.where(known & ~np.isnan(c), c, 0.0),
            "d": np.where(known & ~np.isnan(d), d, 1.0),
            "seconds": self._numbers("seconds"),
        }
        fields: dict[str, Sequence[Any]] = {
            role: np.where(np.isnan(v), None, v).tolist()  # type: ignore[call-overload]
            for role, v in values.items()
        }
        fields["model"] = np.where(steps.models == "pcm", "gpcm", steps.models).tolist()
        counts = stepped * (~np.isnan(on_theta)).sum(axis=1)
        if stepped.any():
            rows = zip(on_theta.tolist(), counts.tolist(), strict=True)
            fields["steps"] = [tuple(row[:count]) for row, count in rows]
            found = np.unique(fields["model"], return_counts=True)
            self.notes += [f"{n:,} {name}" for name, n in zip(*found, strict=True) if name]
        if any(role.startswith(("var_", "cov_")) for role in self.columns):
            fields["uncertainty"] = self._uncertainties(counts, scaling, slope, intercept)
        return fields

    def model_doubt(self) -> str:
        return self._steps(self._numbers("a"), self._numbers("b")).unsure

    def _steps(self, a: Floats, b: Floats) -> Steps:
        numbers = {role: self._numbers(role) for role in self.columns if role in STEP_ROLES}
        unreadable = self.problems.copy()
        steps = read_steps(self.table, self.columns, numbers | {"a": a, "b": b}, self.model)
        for fault in steps.faults:
            self._note(*fault)
        self.problems += unreadable  # A cell's last problem is the one told, and these are causes.
        self.unsure = steps.unsure
        return steps

    def _uncertainties(self, counts: Ints, *units: Floats) -> list[Any]:
        """`counts` are each item's steps, and `units` its scaling and its scale's two numbers."""
        found: list[Any] = [None] * len(counts)
        stated = cache(lambda name: np.nan_to_num(self._numbers(name)))
        for count in np.unique(counts).tolist():
            names = StepUncertainty.names(count) if count else UNCERTAINTY_COLUMNS
            rows = np.flatnonzero(counts == count)
            cells = np.column_stack([*map(stated, names), *units])[rows].tolist()
            for row, (*values, scaling, slope, intercept) in zip(rows.tolist(), cells, strict=True):
                own = StepUncertainty(values) if count else Uncertainty(*values)
                found[row] = _converted(own, scaling, slope, intercept)
        return found

    def _judge(self, a: Floats, b: Floats, converted: bool) -> None:
        """Catch parameters in the wrong units, even where each would pass alone."""
        if not len(b):
            return
        slope, place = float(np.median(a)), float(np.median(b))
        if converted and abs(place) > _FAR:
            self.implausible = (
                f"on the scale of θ, the median difficulty would be {place:.3g}. Check the slope "
                "and intercept of the units, or leave them out if the difficulties are on θ already"
            )
        elif converted and not _FLAT < slope < _STEEP:
            self.implausible = (
                f"on the scale of θ, the median slope would be {slope:.3g}. With `units=`, a slope "
                "is for one point of the scale: divide one that is for a unit of θ by the scale's "
                'slope, or give `columns="a=none"` for a Rasch bank'
            )
        elif abs(b).min() > 2 * _FAR or (
            abs(b).max() > MAX_DIFFICULTY and np.median(abs(b)) > _FAR
        ):
            self.implausible = f"the median difficulty is {place:.4g}, far from any θ. {UNITS}"

    def _scaling(self, known: Bools) -> Floats:
        """Each row's own, or the one that the other rows or the caller state."""
        name, given, stated = self.table.name, self.scaling, self._numbers("scaling")
        self._note(~np.isnan(stated) & ~np.isin(stated, SCALINGS), "scaling", "{} is not 1 or 1.7")
        found = set(stated[np.isin(stated, SCALINGS)].tolist())
        if given is not None and found - {given}:
            other = max(found - {given})
            raise InputError(f"{name} is on scaling {other:g}, but `scaling=` says {given:g}")
        if len(found) > 1:
            self._note(known & self._blank("scaling"), "scaling", "the scaling is missing")
        scaling = np.where(np.isin(stated, SCALINGS), stated, given or max(found, default=1))
        if known.any():
            used = (f"{value:g}" for value in np.unique(scaling[known]))
            self.notes.append(f"scaling {' and '.join(used)}")
        return scaling

    def _units(self, known: Bools) -> tuple[Floats, Floats]:
        """Each row's slope and intercept of its scale, or 1 and 0 where its b is on θ."""
        table, scaled = self.table, known & (self.units is not None)
        if "units" in self.columns:
            words = table.text(self.columns["units"]).str.to_lowercase()
            wrong = ~words.is_in(["", "theta", SCALED]).to_numpy()
            table.refuse(wrong, self.columns["units"], "{} is neither scaled nor theta")
            if (words != "").any():  # Like a scaling, it need only be stated once.
                scaled = known & (words != "theta").to_numpy() & (words == SCALED).any()
        if not scaled.any():
            return np.ones(len(table)), np.zeros(len(table))
        line = []
        for name, given in zip(_SCALE, self.units or (None, None), strict=True):
            column = table.find(name)
            values = np.full(len(table), np.nan) if column is None else table.numbers(column, True)
            stated = np.unique(values[~np.isnan(values)])
            if given is not None and (stated != given).any():
                other = stated[stated != given][0]
                raise InputError(f"{table.name} has {name} {other:g}, but `units=` says {given:g}")
            if given is not None or len(stated) == 1:
                values[:] = stated[0] if given is None else given
            if np.isnan(values[scaled]).any() or (name == _SCALE[0] and (values <= 0).any()):
                raise InputError(
                    f"{table.name} is in scaled units, so each item needs a scale_slope above 0 "
                    'and a scale_intercept; or give `units="SLOPE,INTERCEPT"`'
                )
            line.append(values)
        slope, intercept = line
        first = scaled.argmax()
        self.notes.append(f"converted from points of {intercept[first]:g} + {slope[first]:g} × θ")
        return np.where(scaled, slope, 1), np.where(scaled, intercept, 0)

    def _blank(self, role: str) -> Bools:
        return is_blank(self.table.text(self.columns[role]))

    def _numbers(self, role: str) -> Floats:
        if (column := self.columns.get(role)) is None:
            return np.full(len(self.table), np.nan)
        values, faults = self.table.try_numbers(column)
        for wrong, message in faults:
            self._note(wrong, role, message)
        return values


def _converted(
    stated: Uncertainty | StepUncertainty, scaling: float, slope: float, intercept: float
) -> Uncertainty | StepUncertainty:
    """The slope and the intercepts are all multiplied by the scaling, and guessing by nothing."""
    if (scaling, slope, intercept) == (1, 1, 0):
        return stated
    factors = np.full(len(stated.own), scaling)
    if isinstance(stated, Uncertainty):
        factors[-1] = 1
    on_scaling_1 = stated.of(stated.own * np.outer(factors, factors), stated.scale)
    return on_scaling_1.rescaled(1 / slope, -intercept / slope)
