"""Other programs' tables of item parameters and attributes."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cat_engine.bank.item import OPTION_COLUMNS
from cat_engine.errors import InputError, listing
from cat_engine.formats.banks.columns import id_column, is_saved, standard_name
from cat_engine.formats.banks.imported import Imported, Reasons, none_usable
from cat_engine.formats.banks.steps import model_of
from cat_engine.formats.notation import Unsupported
from cat_engine.formats.tables import Columns
from cat_engine.formats.tables.records import from_python
from cat_engine.formats.tables.table import UNNAMED, Table, plain

FLEXMIRT = re.compile(r"\s*[01]\t[^\t\n]*[^\d\s.,-][^\t\n]*(\t\d+){3}(\t[^\t\n]+){2}")
"""How a `-prm.txt` file starts: type, label, group, factors, model and more."""
WINSTEPS = re.compile(r"^[; ]*ENTRY[ \xa0]+MEASURE\s", re.MULTILINE)

_OTHER_MODELS = r"PPC|NRM|NOMM|NOMINAL|GRSM|GGUM|SEQUENTIAL"
_POOL_MODELS = {"1PL": "b", "2PL": "ab", "3PL": "abc", "PC": "…", "GPC": "a…", "GR": "a…"}
"""The parameters in their order, with … for the steps. TestDesign also numbers these from 1."""
_IRTQ_MODELS = {"1PLM": "ab", "2PLM": "ab", "3PLM": "abc", "DRM": "abc"}
_IRTQ_MODELS |= {"GPCM": "a…", "GRM": "a…"}
_CATR_TABLES = (
    ("grm", {"a": "alphaj", "b1": "betaj1"}),
    ("gpcm", {"a": "alphaj", "b1": "deltaj1"}),
    ("grm", {"a": "alphaj", "b": "bj", "d1": "c1"}),
    ("pcm", {"b": "lambdaj", "tau1": "delta1"}),
    ("pcm", {"b1": "deltaj1"}),
)
_R_TABLES = (
    ("mirt", {"a": "a1", "intercept": "d", "c": "g", "d": "u"}),
    ("mirt", {"a": "a", "b": "b", "c": "g", "d": "u"}),
    ("ltm", {"a": "beta", "intercept": "betai"}),
    ("ltm", {"a": "z1", "intercept": "intercept"}),
)


def read_flexmirt(text: str, name: str) -> Imported:
    """An item's row has its type (1), label, group, factors, model and categories, and then its
    parameters."""
    rows, numbers, unsupported, seen = [], [], {}, set()
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if cells[0] in ("", "0"):  # The rest of a 0 row describes a group of people.
            continue
        if cells[0] != "1" or len(cells) < 8:
            raise InputError(f"{name}, row {number}: this is not a row of a flexMIRT -prm.txt file")
        _, label, _, factors, model, categories, *values = cells
        if (label, *values) in seen:  # Each group repeats the items that it shares.
            continue
        seen.add((label, *values))
        try:
            if factors != "1":
                raise Unsupported("several traits")
            rows.append({"id": label, **_flexmirt_item(model, int(categories) - 1, values)})
            numbers.append(number)
        except Unsupported as reason:
            unsupported[label] = str(reason)
        except ValueError:
            message = f"its {len(values)} parameters do not fit the model, or are not all numbers"
            raise InputError(f"{name}, row {number}: {message}") from None
    if not rows:
        raise none_usable(name, unsupported)
    table = replace(from_python(rows, name), rows=np.array(numbers))
    return Imported(table, unsupported, "flexMIRT", scaling=1)


def _flexmirt_item(model: str, steps: int, cells: list[str]) -> dict[str, float | str]:
    """Model 1, the 3PL, has the logit of c, the intercept and the slope. Model 2, graded response,
    has its intercepts and the slope. Model 3 is the nominal model of Thissen, Cai and Bock (2010),
    which is partial credit if it scores the categories 0, 1, 2…"""
    if model not in ("1", "2", "3"):
        raise Unsupported(f"flexMIRT's model {model[:9]}")
    values = list(map(float, cells))
    if model == "3" and len(values) > 2 * steps + 3:
        raise Unsupported("the nominal model, with contrasts of its own")
    if len(values) != {"1": 3, "2": steps + 1, "3": 2 * steps + 3}[model] or not 0 < steps < 99:
        raise ValueError
    if model == "1":
        return {"slope": values[2], "intercept": values[1], "c": (1 + np.tanh(values[0] / 2)) / 2}
    *intercepts, slope = values
    if model == "3":
        # Each set of contrasts follows its kind: 0 for a line and sines, or 1 for the identity.
        scores, slope = np.arange(1, steps + 1), values[steps + 1]
        trend = np.column_stack([scores, np.sin(np.pi * np.outer(scores, scores[:-1]) / steps)])
        alpha, gamma = values[1 : steps + 1], values[steps + 3 :]
        scoring = [*alpha[1:], steps * alpha[0]] if values[0] else trend @ alpha
        if not np.allclose(scoring, scores):
            raise Unsupported("the nominal model")
        intercepts = gamma if values[steps + 2] else (trend @ gamma).tolist()
    if steps == 1:
        return {"slope": slope, "intercept": intercepts[0], "c": 0.0}
    numbered = {f"intercept{k}": value for k, value in enumerate(intercepts, 1)}
    return {"slope": slope, "model": "grm" if model == "2" else "gpcm", **numbered}


def read_winsteps(text: str, name: str) -> Table:
    """An `IFILE=` with blanks between its fields. The last one, the name, may hold blanks too."""
    lines = text.split("\n")
    start = next(n for n, line in enumerate(lines) if WINSTEPS.match(line))
    if re.match(r";?\s*PERSON\b", lines[0]):
        raise InputError(f"{name} is Winsteps' table of people (PFILE), not of items (IFILE)")
    header, rows, numbers = lines[start].lstrip("; ").split(), [], []
    for number, line in enumerate(lines[start + 1 :], start + 2):
        # A semicolon starts the row of an item that was not measured.
        if cells := line.lstrip("; ").strip().split(None, len(header) - 1):
            if len(cells) < len(header) - (header[-1] == "NAME"):
                raise InputError(f"{name}, row {number}: a cell is missing")
            rows.append(dict(zip(header, cells, strict=False)))
            numbers.append(number)
    if not rows:
        raise InputError(f"{name} has no rows")
    return replace(from_python(rows, name), rows=np.array(numbers))


def recognised(table: Table, columns: Columns = None) -> Imported:
    """A table without its items of other models, and with what its program's format fixes."""
    if not table.has_header:
        return Imported(table, {})
    reasons = _other_models(table)
    if is_saved(table):
        found = Imported(table, {})
    elif table.find("model") and table.find("PAR1") and not table.find("b"):
        found = _pool(table, reasons)
    elif table.find("entry") and table.find("measure") and table.find("st", "status"):
        found = _winsteps(table, reasons)
    elif table.find("AXsi_.Cat1") and table.find("B.Cat1.Dim1") and not table.find("a", "b"):
        found = _tam(table, reasons)
    else:
        found = _catr(table) or _mirt_intercepts(table, reasons) or _from_r(table)
    ids = id_column(found.table, columns) if any(reasons) else None
    return found.without(reasons, found.roles.get("id") if ids is None else ids)


def _other_models(table: Table) -> Reasons:
    """Why each item is of no model that we have, or ""."""
    reasons = np.full(len(table), "", object)
    saved = is_saved(table)
    for column in table.columns:
        name = re.sub("^(nu|irt|item|param)+", "", plain(column))
        # A bank that we saved may have an attribute of nearly any name.
        if saved and not re.fullmatch("a2", plain(column)):
            continue
        if re.fullmatch(r"(a|slope|z)[2-9]", name) and table.find(column[:-1] + "1", column[:-1]):
            loads = np.nan_to_num(table.try_numbers(column)[0]) != 0
            reasons[loads] = f"several traits (a further slope in {column})"
    if model := table.find("model"):
        models = table.text(model).str.to_uppercase()
        other = models.str.contains(_OTHER_MODELS)
        reasons[other.to_numpy()] = ("the model " + models).filter(other)
    return reasons


def _pool(table: Table, reasons: Reasons) -> Imported:
    """TestDesign and irtQ number an item's parameters, in an order that its model sets."""
    models = table.text(table.require("model")).str.to_uppercase()
    models = models.replace({str(n): model for n, model in enumerate(_POOL_MODELS, 1)})
    orders = _POOL_MODELS | _IRTQ_MODELS
    unknown = ~models.is_in(list(orders)).to_numpy()
    reasons[unknown] = ("the model " + models).filter(unknown)
    count = sum(bool(re.fullmatch(r"par\d+", plain(column))) for column in table.columns)
    blank = pl.repeat("", len(table), eager=True)
    cells = {"a": blank + "1", "b": blank, "c": blank + "0"}
    for model, order in orders.items():
        if (rows := models == model).any():
            steps = [f"b{k}" for k in range(1, count - len(order) + 2) if "…" in order]
            for number, name in enumerate([*order.rstrip("…"), *steps], 1):
                values = table.text(table.require(f"PAR{number}"))
                cells[name] = values.zip_with(rows, cells.get(name, blank))
    if "b1" in cells:
        cells["model"] = models.replace_strict({model: model_of(model) for model in set(models)})
    own = [c for c in table.columns if not re.fullmatch(r"model|cats|(par|se)\d+", plain(c))]
    table = without_na(table.select(own)).with_columns(cells)
    if models.is_in(list(_IRTQ_MODELS)).any():  # Its functions take D as an argument.
        return Imported(table, {}, "irtQ", {"d": None})
    return Imported(table, {}, "TestDesign", {"d": None}, scaling=1)


def _winsteps(table: Table, reasons: Reasons) -> Imported:
    """Rasch measures. Its DISCRM, LOWER and UPPER describe misfit, and are not parameters."""
    status = table.numbers(table.require("st", "status"))
    in_logits = True
    if (count := table.find("count")) and (score := table.find("score")):
        people, right = table.try_numbers(count)[0], table.try_numbers(score)[0]
        graded = right > people
        if group := table.find("g", "grouping"):  # A group shares one rating scale, unless it is 0.
            groups = table.text(group).to_numpy()
            graded |= np.isin(groups, groups[graded]) & (groups != "0")
        else:
            graded |= graded.any()
        reasons[graded] = "partial credit or a rating scale (SCORE is above COUNT)"
        measured = ~graded & (status > 0) & (right > 0) & (right < people)
        if (error := table.find("modlse", "error")) and measured.any():
            # In logits, the standard error is 1 to 2 times 1 / √(n p q). USCALE= multiplies it.
            n, r = people[measured], right[measured]
            ratio = np.median(table.try_numbers(error)[0][measured] * np.sqrt(r * (n - r) / n))
            in_logits = not ratio > 3
    reasons[status <= 0] = "no measure in Winsteps (an extreme score, or deleted)"
    ids = table.find("name")
    if ids is None or not (table.filled(ids).all() and table.text(ids).is_unique().all()):
        ids = table.require("entry")
    roles = {"id": ids, "b": table.require("measure"), **dict.fromkeys("acd")}
    return Imported(table, {}, "Winsteps", roles, scaling=1, in_theta=in_logits)


def _tam(table: Table, reasons: Reasons) -> Imported:
    """The logit is B θ - AXsi, so `xsi.item` is the difficulty only where B is 1."""
    if table.find("B.Cat1.Dim2"):
        reasons[:] = "several traits"
    slope, cells = table.require("B.Cat1.Dim1"), dict[str, Any]()
    while column := table.find(f"AXsi_.Cat{(k := len(cells) + 1)}"):
        cells[f"intercept{k}"] = -table.numbers(column, True)
        own = table.numbers(table.require(f"B.Cat{k}.Dim1"), True)
        uneven = abs(own / k - table.numbers(slope, True)) > 0.002
        reasons[uneven & ~np.isnan(cells[f"intercept{k}"])] = "the nominal model"
    if len(cells) == 1:
        cells = {"intercept": cells["intercept1"]}
    first = next(iter(cells))
    roles = {"a": slope, first: first, "d": None} | ({"b": None} if len(cells) > 1 else {})
    return Imported(table.with_columns(cells), {}, "TAM", roles, scaling=1, model="gpcm")


def _catr(table: Table) -> Imported | None:
    """The names that `genPolyMatrix` gives each model's columns."""
    for model, roles in _CATR_TABLES:
        if set(roles.values()) <= set(table.columns) and not table.find("a", "model"):
            return Imported(table, {}, "catR", {**roles, "c": None, "d": None}, model=model)
    return None


def _mirt_intercepts(table: Table, reasons: Reasons) -> Imported | None:
    """A graded item has d1, d2…; one of partial credit has d0 too, and its scores as ak0, ak1…"""
    names = set(table.columns)
    if not {"a1", "d1"} <= names or table.find("b", "b1"):
        return None
    scoring = [column for column in table.columns if re.fullmatch(r"ak\d\d?", column)]
    for column in scoring:
        reasons[abs(table.numbers(column, True) - int(column[2:])) > 1e-9] = "the nominal model"
    if "c" in names:
        reasons[~np.isnan(table.numbers("c", True))] = "a rating scale model of mirt's"
    zeros = table.numbers("d0", True) if "d0" in names else np.full(len(table), np.nan)
    reasons[abs(zeros) > 0] = "a d0 other than 0"
    if not table.find("model"):
        models = np.where(np.isnan(zeros), "grm", "gpcm")
        models[np.isnan(table.numbers("d1", True))] = ""
        table = table.with_columns({"model": models})
    table = table.select([c for c in table.columns if c not in (*scoring, "d0")])
    others = {"intercept": "d", "c": "g", "d": "u"}
    roles = {role: column if column in names else None for role, column in others.items()}
    return Imported(table, {}, "mirt", {"a": "a1", "intercept1": "d1", **roles}, scaling=1)


def _from_r(table: Table) -> Imported:
    """The tables of coefficients that have the names of mirt's or of ltm's."""
    ids = id_column(table)
    names = {plain(column): column for column in table.columns if column not in (ids, UNNAMED)}
    for program, roles in _R_TABLES:
        # Only a table with an intercept is distinctive enough to be known among other columns.
        others = {n for n in names if not re.fullmatch(r"b\d+", n)} - set(roles.values())
        if set(roles.values()) <= set(names) and not (
            others & {*"abc"} if "intercept" in roles else others
        ):
            own = {role: names[name] for role, name in roles.items()}
            return Imported(table, {}, program, own, scaling=1)
    return Imported(table, {})


class Joined(NamedTuple):
    """What a second table gave, so that a fault in it is told in its name."""

    name: str
    columns: list[str]
    rows: dict[str, int]
    """By id."""


def with_attributes(table: Table, attributes: Table, columns: Columns) -> tuple[Table, Joined]:
    """The table with the other's columns beside it, matched by id."""
    own, theirs = (id_column(t, columns) for t in (table, attributes))
    own = table.require("id") if own is None else own
    theirs = attributes.require("id") if theirs is None else theirs
    ids = attributes.text(theirs, blank=False)
    attributes.refuse(~ids.is_first_distinct().to_numpy(), theirs, "the id {} is used twice")
    rows = table.text(own).replace_strict(ids, pl.int_range(len(ids), eager=True), default=None)
    table.refuse(rows.is_null().to_numpy(), own, f"the item {{}} is not in {attributes.name}")
    added = [column for column in attributes.columns if column not in (theirs, UNNAMED)]
    if both := [column for column in added if column in table.columns]:
        raise InputError(f"{table.name} and {attributes.name} both have the column {listing(both)}")
    joined = Joined(attributes.name, added, dict(zip(ids, attributes.rows.tolist(), strict=True)))
    attributes = without_na(attributes)
    return table.with_columns({name: attributes[name].gather(rows) for name in added}), joined


def without_na(table: Table) -> Table:
    """R writes NA for no value. Only an id, an option or a key may be that word."""
    frame, ids = table.frame.clone(), id_column(table)
    for place, column in enumerate(table.columns):
        cells = table[column]
        literal = column == ids or standard_name(column) in ("key", *OPTION_COLUMNS)
        if cells.dtype == pl.String and not literal:
            frame.replace_column(place, cells.set(table.text(column) == "NA", None))
    return replace(table, frame=frame)
