"""The steps of partial-credit and graded items, from each of the forms that programs print.

b1…          the steps themselves
b, d1…       b_k = b − d_k, as in NAEP, TIMSS and PARSCALE (Muraki, 1992)
b, tau1…     b_k = b + τ_k, as in the rating scale model (Andrich, 1978)
intercept1…  −a b_k in the graded model, and −a (b_1 + … + b_k) in partial credit
"""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cat_engine.bank.item import STEP_COLUMNS
from cat_engine.errors import InputError, listing
from cat_engine.formats.tables import Roles, Table, option, plain
from cat_engine.formats.tables.spellings import is_blank
from cat_engine.formats.tables.table import brief
from cat_engine.irt import StepUncertainty
from cat_engine.types import Bools, Floats

FORMS = {
    form: tuple(f"{form}{k}" for k in range(1, len(STEP_COLUMNS) + 1))
    for form in ("b", "d", "tau", "intercept")
}
STEP_ROLES = tuple(role for roles in FORMS.values() for role in roles)
MODELS = ("gpcm", "pcm", "grm")

_WORDS = {
    "grm": r"m?grm?|gradedresponse(model)?|graded|samejima",
    "gpcm": r"gpcm?|gpcmirt|generali[sz]edpartialcredit(model)?",
    "pcm": r"pcm?|rsm|partialcredit(model)?|ratingscale(model)?",
}
_RIGHT_OR_WRONG = ["drm", *(f"{count}pl{end}" for count in "1234" for end in ("", "m"))]
_NAME = re.compile(
    r"(?:nu|irt|item|param)*(?:(?P<d>d|step(?=\d+d[ij]))|(?P<b>c?b)|(?P<intercept>intercept)|"
    r"(?P<tau>tau)|beta|delta|step|threshold|axsi)(?:cat|[ij])?(?P<k>\d\d?)(?:d[ij]\d\d?)?"
)
_LOCATIONS = ("b", "location", "difficulty", "location bj", "b parameter", "irt b", "bj")
_ROUNDING = 0.02


def checked_model(model: str | None) -> str:
    if model is not None and not model_of(str(model)):
        raise InputError(f"`model=` is one of {listing(MODELS)}, not {brief(model)}")
    return model_of(model or "")


def model_of(word: str) -> str:
    """One of `MODELS`, from any program's name for it, or else ""."""
    return next((model for model, words in _WORDS.items() if re.fullmatch(words, plain(word))), "")


def models_in(table: Table, column: str | None) -> NDArray[np.str_]:
    return np.array(table.meanings(column, model_of) if column else [""] * len(table), "U4")


def form_of(columns: Collection[str]) -> str:
    """The form of steps among a table's roles, or "" if it has none."""
    return next((form for form, roles in FORMS.items() if roles[0] in columns), "")


def step_columns(table: Table) -> dict[str, list[str]]:
    """The numbered columns that are named as steps are, by what stands before their number."""
    series: dict[str, dict[int, str]] = {}
    for column in table.columns:
        if named := _NAME.fullmatch(plain(column[:100])):
            stem = next((f for f in FORMS if named[f]), plain(column[:100])[: named.start("k")])
            series.setdefault(stem, {})[int(named["k"])] = column
    return {stem: [found[k] for k in sorted(found) if k] for stem, found in series.items()}


def find_steps(roles: Roles, saved: bool) -> None:
    """Give the steps' columns their roles, all but those of b."""
    table, found = roles.table, roles.found
    column = found.get("model") or ("model" not in roles.absent and table.find("model")) or None
    named = bool((models_in(table, column) != "").any())
    if not form_of(found) and "b1" not in roles.absent:
        _usual_steps(roles, saved, named)
    if form := form_of(found):
        _continue_series(roles, FORMS[form])
        for name in StepUncertainty.names(sum(role in found for role in FORMS[form])):
            if name in table.columns and name not in found.values():
                roles.take(name, name)
    if column and (named or form):
        roles.take("model", column)


def _usual_steps(roles: Roles, saved: bool, named: bool) -> None:
    table = roles.table
    series = {
        stem: columns
        for stem, columns in step_columns(table).items()
        if any(_has_numbers(table, c) for c in columns if named or _number(c) > 1)
        and (stem == "b" and named if saved else True)
    }
    if not series:
        return
    stem = next((form for form in ("b", "d") if form in series), next(iter(series)))
    columns = series[stem]
    if columns[0] not in roles.unused or _number(columns[0]) > 1:
        roles.doubt(
            f"{brief(columns[-1])} looks like a step of a partial-credit item; name the first step "
            f"with {option('b1', 'COLUMN')}, or give {option('b1', 'none')}"
        )
        return
    values = np.column_stack([table.try_numbers(column)[0] for column in columns])
    location = roles.found.get("b") or next(iter(roles.usual(*_LOCATIONS)), None)
    b = table.try_numbers(location)[0] if location else np.full(len(table), np.nan)
    rows = (~np.isnan(values)).sum(axis=1) > 1
    means, b = np.nanmean(values[rows], axis=1), b[rows]
    located = bool(location) and (~is_blank(table.text(location or "")))[rows].any()
    if stem == "intercept":
        choices = ["intercept"]
    elif stem == "d" and located:
        choices = ["d"] if (abs(means) < _ROUNDING).all() else ["d", "b", "intercept"]
    elif stem == "d":
        choices = ["intercept", "b"]
    elif saved or not located or not (abs(means - b) > _ROUNDING).any():
        choices = ["b"]  # Any b beside them is then their mean.
    else:
        choices = ["b", "d", "tau"]
    roles.take(FORMS[choices[0]][0], columns[0])
    if len(choices) > 1:
        meanings = {
            "b": "the steps themselves",
            "d": "taken from b",
            "tau": "added to b",
            "intercept": "intercepts",
        }
        ways = (f"{option(f + '1', columns[0])} if they are {meanings[f]}" for f in choices)
        roles.doubt(f"for {listing(map(brief, columns), 3)}, give {', or '.join(ways)}")


def _number(column: str) -> int:
    return int(re.findall(r"\d+", column)[-1])


def _has_numbers(table: Table, column: str) -> bool:
    return not np.isnan(table.try_numbers(column)[0]).all()


def _continue_series(roles: Roles, names: tuple[str, ...]) -> None:
    """After `Step 1` come `Step 2` and so on, and after `PAR2`, `PAR3`."""
    parts = re.split(r"(\d{1,9})", roles.found[names[0]])
    for k, role in enumerate(names[1:], 1):
        following = "".join(str(int(p) + k).zfill(len(p)) if p.isdecimal() else p for p in parts)
        if role not in roles.found:
            if role in roles.absent or not (columns := roles.usual(following)):
                return
            roles.take(role, columns[0])


class Steps(NamedTuple):
    """A table's steps, before their units are converted."""

    models: NDArray[np.str_]
    """One of `MODELS`, or "" for an item that is right or wrong."""
    values: Floats
    """(items, steps), with NaN after an item's last."""
    faults: list[tuple[Bools, str, str]]
    """The rows that are wrong in some way, the role of their column and the message."""
    unsure: str = ""
    """The doubt, if the table does not say which model they are of."""


def read_steps(
    table: Table, columns: Mapping[str, str], numbers: Mapping[str, Floats], given: str
) -> Steps:
    """`numbers` has the cells of a, b and the steps' roles, and `given` is `model=`."""
    form, models = form_of(columns), models_in(table, columns.get("model"))
    roles = [role for role in FORMS.get(form, ()) if role in columns]
    values = np.column_stack([numbers[role] for role in roles] or [np.full(len(table), np.nan)])
    faults: list[tuple[Bools, str, str]] = []
    if not np.isnan(values).any() and len(roles) > 1:
        padding = np.logical_and.accumulate(values[:, ::-1] == 0, axis=1)[:, ::-1]
        if form in ("d", "tau") and padding[:, -2].any():  # As PISA's tables do.
            values[padding] = np.nan
        elif len(roles) > 2 and "model" not in columns:
            message = "the steps end in zeros; leave a step blank if the item has none"
            faults.append((padding[:, -2] & ~padding[:, 0], roles[-1], message))
    filled = ~np.isnan(values)
    for role, gap in zip(roles, (~filled[:, :-1] & filled[:, 1:]).T, strict=False):
        message = "the step is blank, but a later one is not; number them without a gap"
        faults.append((gap, role, message))
    several = filled.sum(axis=1) > 1
    if form in ("d", "tau"):
        faults.append((several & np.isnan(numbers["b"]), "b", "the steps need this location"))
        values = numbers["b"][:, None] + (values if form == "tau" else -values)
    if "model" in columns:
        words = np.array(table.meanings(columns["model"], plain), object)
        logistic = np.isin(words, _RIGHT_OR_WRONG)
        faults.append((several & logistic, "model", "a {} item has one difficulty, not steps"))
        models[several & (logistic | (words == "rasch"))] = "gpcm"
        other = (models != "") & ((models == "grm") != (given == "grm")) & bool(given)
        faults.append((other, "model", f"the model is {{}}, but `model=` says {given}"))
    if count := table.find("cats", "ncat", "ncats", "ncategories"):
        wrong = np.nan_to_num(table.try_numbers(count)[0] - 1 - filled.sum(axis=1).clip(1)) > 0
        faults.append((wrong, roles[0] if roles else "b", f"there are too few steps for {count}"))
    unsure, lacking = "", several & (models == "")
    if lacking.any() and not given:
        disordered = (np.diff(values[lacking], axis=1) < 0).any(axis=1)
        # A graded item's thresholds rise. One that does not may be a slip, but not this many.
        if form == "intercept" or disordered.sum() < max(2, lacking.sum() / 4):
            first = int(lacking.argmax())
            which = f"row {table.rows[first]}" if "model" in columns else "it"
            unsure = (
                f'{which} does not say which model its steps are of. Give `model="grm"` for graded '
                'response, as in PROMIS, or `model="gpcm"` for partial credit, as in NAEP, TIMSS '
                "and Rasch programs; or add a column `model`"
            )
    models[lacking] = given or "gpcm"
    if form == "intercept":
        own = np.where((models == "grm")[:, None], values, np.diff(values, axis=1, prepend=0))
        a = numbers["a"]
        with np.errstate(over="ignore"):
            values = -own / np.where(np.isnan(a) | (a == 0), 1, a)[:, None]
    return Steps(models, values, faults, unsure)
