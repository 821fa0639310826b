"""Norm tables as files: versioned JSON, or an ordinary table with a row for each score."""

import json
from collections.abc import Callable, Iterable
from datetime import date
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np
import polars as pl

from cat_engine.errors import InputError
from cat_engine.formats.files import PathLike, read_text, replacing
from cat_engine.formats.tables import protect_bank
from cat_engine.formats.tables.reading import read_table
from cat_engine.formats.tables.spellings import DateOrder
from cat_engine.formats.tables.table import Table, plain
from cat_engine.formats.tables.writing import write_table
from cat_engine.scoring.norms import (
    ONLY_SECTION,
    VERSIONS,
    Distribution,
    NormCohort,
    Norms,
    group_key,
    group_name,
)
from cat_engine.spec import explained
from cat_engine.types import Ints

GROUPS = ("group", "grade")
"""The usual names of a column of groups."""
LARGEST_THETA = 50
_NEWER = "was saved by a newer release of cat-engine"
_COHORT_KEYS = {"born_from": date, "months_from": int, "months_to": int, "group": str}
_SETTINGS = ("kind", "reference_group", "grouping")
_YEARS = ("age", "age_from", "age_to")
_NORMAL_Z = np.linspace(-3.5, 3.5, 71)
"""Where a normal distribution is tabled. Between these, it is within 0.04 of a percentile."""


def theta_scale(column: str) -> str | None:
    """The scale whose θ a column holds, going by its name: `verbal_theta` holds `verbal`."""
    if plain(column) in ("theta", "θ"):
        return ONLY_SECTION
    return column[:-6] if column[-6:].lower() in ("_theta", " theta", ".theta") else None


def read_norms(source: object, encoding: str | None, order: DateOrder | None) -> Norms:
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".json":
        try:
            saved = json.loads(read_text(source, encoding))
        except (json.JSONDecodeError, RecursionError) as error:
            raise InputError(f"{source} is not valid JSON: {error}") from None
        if isinstance(saved, dict):
            if saved.get("format") != Norms.model_fields["format"].default:
                raise InputError(f"{source} is not a norm table, as `norm --out` writes them")
            if saved.get("version") not in VERSIONS:
                raise InputError(f"{source} {_NEWER}")
            with explained(str(source)):
                return Norms.model_validate(saved)
    return _from_table(read_table(source, encoding), order)


def write_norms(norms: Norms, path: PathLike, inputs: Iterable[object] = ()) -> None:
    if Path(path).suffix.lower() != ".json":
        write_table(norms_frame(norms), path, inputs)
        return
    protect_bank(path)
    with replacing(path, inputs) as temporary:
        temporary.write_text(norms.model_dump_json() + "\n", "utf-8")


def norms_frame(norms: Norms) -> pl.DataFrame:
    keys = list(norms.cohorts[0].model_dump(exclude={"scales"}))
    rows = [
        (name, *(None if v == date.min else v for v in map(dict(cohort).get, keys)), *point)
        for cohort in norms.cohorts
        for name, scale in cohort.scales.items()
        for point in zip(scale.scores, scale.percentiles, strict=True)
    ]
    schema = {"scale": str, **{key: _COHORT_KEYS[key] for key in keys}}
    shared = norms.model_dump(exclude={"format", "version", "cohorts"}) | {"version": norms.version}
    frame = pl.DataFrame(rows, schema | {"score": float, "percentile": float}, orient="row")
    return frame.with_columns(pl.lit(value).alias(name) for name, value in shared.items())


def _from_table(table: Table, order: DateOrder | None) -> Norms:
    if (version := table.find("version")) and not np.isin(table.numbers(version), VERSIONS).all():
        raise InputError(f"{table.name} {_NEWER}")
    settings = _settings(table)
    if grade := not table.find("group") and table.find("grade"):
        settings.setdefault("grouping", grade.lower())
    read = _normal_scales if table.find("theta_mean") else _tabled_scales
    column, scale = read(table)
    settings.setdefault("kind", "theta" if theta_scale(column) else "raw")
    names = [theta_scale(column) or ONLY_SECTION] * len(table)
    if named := table.find("scale", "section"):
        names = table.text(named, blank=False).to_list()
    rows: dict[tuple[tuple[str, Any], ...], dict[str, list[int]]] = {}
    for row, (keys, name) in enumerate(zip(_cohort_keys(table, order), names, strict=True)):
        rows.setdefault(tuple(keys.items()), {}).setdefault(name, []).append(row)
    with explained(table.name):
        cohorts = [
            NormCohort(**dict(keys), scales={name: scale(own) for name, own in scales.items()})
            for keys, scales in rows.items()
        ]
        cohorts.sort(key=lambda cohort: (cohort.born_from, cohort.months_from or 0))
        return Norms.model_validate({**settings, "cohorts": cohorts})


def _settings(table: Table) -> dict[str, str]:
    """What holds for the whole table."""
    settings = {}
    for name in _SETTINGS:
        if column := table.find(name):
            if len(values := set(table.text(column)) - {""}) > 1:
                raise InputError(f"{table.name}: every row must have the same {name}")
            if values:
                settings[name] = values.pop()
    return settings


def _cohort_keys(table: Table, order: DateOrder | None) -> list[dict[str, Any]]:
    """Each row's cohort, as the fields of a `NormCohort`."""

    def whole(name: str, most: int) -> Ints:
        values = table.numbers(column := table.require(name))
        wrong = (values < 0) | (values > most) | (values % 1 > 0)
        table.refuse(wrong, column, f"{{}} is not a whole number from 0 to {most}")
        return values.astype(int)

    keys: dict[str, list[Any]] = {}
    if born := table.find("born_from"):
        days = table.dates(born, order, blank=True).tolist()
        keys["born_from"] = [day or date.min for day in days]
    if table.find("months_from", "months_to"):
        keys |= {key: whole(key, 1800).tolist() for key in ("months_from", "months_to")}
    elif table.find(*_YEARS):
        first, last = ("age", "age") if table.find("age") else ("age_from", "age_to")
        keys["months_from"] = (12 * whole(first, 150)).tolist()
        keys["months_to"] = (12 * whole(last, 150) + 11).tolist()
    if group := table.find(*GROUPS):
        spellings: dict[str, str] = {}
        names = table.text(group, blank=False)
        keys["group"] = [spellings.setdefault(group_key(name), group_name(name)) for name in names]
    return [{key: values[row] for key, values in keys.items()} for row in range(len(table))]


def _tabled_scales(table: Table) -> tuple[str, Callable[[list[int]], Distribution]]:
    """The column of scores, and what makes a distribution of some rows."""
    percent = table.require("percentile")
    # A published table often names its one other column for the score.
    known = {percent, "", *map(table.find, (*_COHORT_KEYS, *_YEARS, *GROUPS, *_SETTINGS))}
    others = [column for column in table.columns if column not in known]
    column = others[0] if len(others) == 1 else table.require("score", "theta")
    scores, percentiles = table.numbers(column), table.numbers(percent)
    table.refuse((percentiles < 0) | (percentiles > 100), percent, "{} is not from 0 to 100")
    if len(table) > 1 and percentiles.max() <= 1:
        raise InputError(f"{table.name}: percentiles run from 0 to 100, not from 0 to 1")

    def scale(rows: list[int]) -> Distribution:
        rising = np.array(rows)[np.argsort(scores[rows], kind="stable")]
        wrong = (np.diff(scores[rising]) == 0) | (np.diff(percentiles[rising]) < 0)
        if wrong.any():
            message = "each score needs one percentile, no lower than that of a lower score"
            raise table.error(int(rising[1:][wrong][0]), percent, message)
        return Distribution(
            scores=scores[rising].tolist(), percentiles=percentiles[rising].tolist()
        )

    return column, scale


def _normal_scales(table: Table) -> tuple[str, Callable[[list[int]], Distribution]]:
    """The same for a table that gives each cohort only a mean and an SD of θ."""
    mean, sd = table.require("theta_mean"), table.require("theta_sd")
    means, sds = table.numbers(mean), table.numbers(sd)
    table.refuse(abs(means) > LARGEST_THETA, mean, "{} is no θ")
    table.refuse(sds < 0.01, sd, "an SD must be at least 0.01")
    percentiles = [round(100 * NormalDist().cdf(z), 4) for z in _NORMAL_Z]

    def scale(rows: list[int]) -> Distribution:
        if rows[1:]:
            raise table.error(rows[1], mean, "an earlier row has the same cohort and scale")
        scores = (means[rows[0]] + sds[rows[0]] * _NORMAL_Z).round(6)
        return Distribution(scores=scores.tolist(), percentiles=tuple(percentiles))

    return "theta", scale
