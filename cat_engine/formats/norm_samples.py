"""What norming reads: people's scores, dates, groups and weights, and AFQT conversions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cat_engine.errors import InputError, listing, unknown
from cat_engine.formats.norms import LARGEST_THETA, theta_scale
from cat_engine.formats.responses.columns import (
    BIRTH_DATES,
    PERSON_IDS,
    TEST_DATES,
    USUAL,
    may_be_body_weight,
)
from cat_engine.formats.tables import Columns, parse_columns
from cat_engine.formats.tables.spellings import DateOrder, is_blank
from cat_engine.formats.tables.table import Table, brief
from cat_engine.norming.cohorts import Dates
from cat_engine.norming.procedures import Conversions, Linear, Lookup
from cat_engine.types import Floats, Ints

ROLES = ("id", "birth_date", "test_date", "group", "weight", "freq")
"""What a column may say of a person."""
_LARGEST_SCORE = 1e9


def split_columns(given: Columns | Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The columns of scores that are only named, and those that are given a role, by role."""
    if given is None or isinstance(given, Mapping):
        return [], parse_columns(given)
    entries = [given] if isinstance(given, str) else list(given)
    roles = parse_columns(",".join(entry for entry in entries if "=" in entry) or None)
    return [entry for entry in entries if "=" not in entry], roles


def read_scores(
    table: Table,
    columns: Sequence[str],
    roles: Mapping[str, str],
    subtests: Sequence[str],
    missing: Sequence[float],
) -> tuple[bool, dict[str, Floats]]:
    """Whether the scores are θ, and each scale's, (people,), with NaN for those who have none.

    `roles` gives the columns of subtests, or of θ under other names.
    """
    known = [name.lower() for name in subtests] or [r for r in roles if theta_scale(r)]
    for role in roles:
        if role not in known:
            raise unknown("role", role, [*(subtests or ["theta", "SECTION_theta"]), *ROLES])
    if subtests:
        for name in {column.strip().upper() for column in columns} - set(subtests):
            raise unknown("subtest", name, subtests)
        chosen = {name: table.require(roles.get(name.lower(), name)) for name in subtests}
        thetas = set()
    else:
        found = {c: c for c in map(table.require, columns)}
        found |= {role: table.require(column) for role, column in roles.items()}
        found = found or {column: column for column in table.columns if theta_scale(column)}
        if not found:
            raise InputError(
                f"{table.name} has no column theta or SECTION_theta among "
                f"{listing(table.columns)}; "
                'give `columns="theta=NAME"` for θ, `columns="NAME"` for a raw score, '
                "or an AFQT `procedure=`"
            )
        chosen = {theta_scale(role) or role: column for role, column in found.items()}
        if len(thetas := {bool(theta_scale(column)) for column in found}) > 1:
            raise InputError("θ and other scores need separate norm tables")
    scores = {}
    for name, column in chosen.items():
        values = table.numbers(column, blank=True)
        values[np.isin(values, missing)] = np.nan
        if subtests or any(thetas):
            wrong = values < 0 if subtests else abs(values) > LARGEST_THETA
            what = "number right" if subtests else "θ"
            table.refuse(
                wrong, column, f"{{}} is no {what}; if it is a code, give it as `missing=`"
            )
        table.refuse(abs(values) > _LARGEST_SCORE, column, "{} is too large for a score")
        scores[name] = values
    return any(thetas), scores


@dataclass(frozen=True)
class People:
    """Facts about the people of `scores`: from its own columns, or by id from `facts`."""

    scores: Table
    facts: Table | None
    id_name: str | None = None
    """The column of ids in either table, if it is not `id`."""
    used: dict[str, str] = field(default_factory=dict)
    """The columns that have been read, by what they gave."""

    def ids(self) -> pl.Series:
        if self.id_name:
            self._find([self.id_name], required=True)
        if column := self._id_column(self.scores):
            return self.scores.text(column)
        return pl.int_range(1, len(self.scores) + 1, eager=True).cast(pl.String)

    def has(self, *names: str) -> str | None:
        """The first of these columns that either table has."""
        tables = (self.scores,) if self.facts is None else (self.facts, self.scores)
        return next(filter(None, (table.find(*names) for table in tables)), None)

    def weights(self, name: str | None) -> Floats:
        weights = self._amounts("weight", "weight", name)
        return np.asarray(weights / weights.max())

    def counts(self, name: str | None) -> Floats:
        """How many people each row stands for."""
        return self._amounts("frequency", "freq", name)

    def groups(self, names: Sequence[str]) -> NDArray[np.object_]:
        """From the first of these columns, with "" for a blank."""
        found = self._find(names, required=True)
        assert found
        table, self.used["group"], rows = found
        text = table.text(self.used["group"])
        # Among numbers NA is a blank, but among words it may be a name.
        if text.filter(~is_blank(text)).str.contains(r"^\d+(\.\d+)?$|^.$").all():
            text = text.set(pl.Series(is_blank(text)), "")
        return text.to_numpy()[rows]

    def tested(
        self, given: str | date | None, order: DateOrder | None, born: Dates
    ) -> Dates | None:
        """The day of each person's test: from a column, or one date for everyone."""
        names = [given] if isinstance(given, str) else TEST_DATES
        dated = isinstance(given, date) or (given and given[0].isdigit() and not self.has(given))
        if dated:
            one = Table.of("`test_date=`", pl.DataFrame([[str(given)]]), ["date"])
            days = np.repeat(one.dates("date", order), len(born))
            self.used["test date"] = str(days[0])
            if (days < born).any():
                raise InputError(f"`test_date=` is before the birth date {born[days < born][0]}")
            return days
        if not (found := self._find(names, required=bool(given))):
            return None
        table, column, rows = found
        self.used["test date"] = column
        days = table.dates(column, order, blank=True)[rows]
        early = np.isin(np.arange(len(table)), rows[days < born])
        table.refuse(early, column, "{} is before this person's birth date")
        return days

    def born(self, name: str | None, order: DateOrder | None) -> Dates | None:
        """`name` is a column of dates, or two columns as `YEAR,MONTH`."""
        names = [name] if name else BIRTH_DATES
        if name and "," in name and not self._find(names, required=False):
            self.used["birth date"] = name
            year, month = name.split(",", 1)
            months = (self._whole(year, 1800, 2200) - 1970) * 12 + self._whole(month, 1, 12) - 1
            return months.astype("datetime64[M]").astype("datetime64[D]")
        if not (found := self._find(names, required=bool(name))):
            return None
        table, column, rows = found
        self.used["birth date"] = column
        return table.dates(column, order, blank=True)[rows]

    def _amounts(self, what: str, role: str, name: str | None) -> Floats:
        names = [name] if name else [role, *USUAL[role]]
        if (name or "").lower() == "none" or not (found := self._find(names, bool(name))):
            return np.ones(len(self.scores))
        table, column, rows = found
        amounts = table.numbers(column)
        if not name and may_be_body_weight(table, column):
            raise InputError(
                f"{table.name}: {brief(column)} could be what people weigh; give "
                f'`weights="{column}"` if it is a sampling weight, or else `weights="none"`'
            )
        self.used[what] = column
        table.refuse(amounts < 0, column, f"a {what} cannot be negative")
        if not amounts[rows].any():
            raise InputError(f"{table.name}: every {what} is 0")
        return np.asarray(amounts[rows])

    def _whole(self, name: str, low: int, high: int) -> Floats:
        found = self._find([name.strip()], required=True)
        assert found
        table, column, rows = found
        values = table.numbers(column, blank=True)
        wrong = (values < low) | (values > high) | (values % 1 > 0)
        table.refuse(wrong, column, f"{{}} is not a whole number from {low} to {high}")
        return values[rows]

    def _find(self, names: Sequence[str], required: bool) -> tuple[Table, str, Ints] | None:
        """The table and column that hold a fact, and each person's row there."""
        if self.facts is not None and (column := self.facts.find(*names)):
            return self.facts, column, self._rows
        if column := self.scores.find(*names):
            return self.scores, column, np.arange(len(self.scores))
        if required:
            (self.scores if self.facts is None else self.facts).require(*names)
        return None

    def _id_column(self, table: Table) -> str | None:
        return (self.id_name and table.find(self.id_name)) or table.id_column(*PERSON_IDS)

    @cached_property
    def _rows(self) -> Ints:
        """Each person's in `facts`."""
        facts = self.scores if self.facts is None else self.facts
        own, column = (
            self._id_column(table) or table.require("id") for table in (self.scores, facts)
        )
        known = facts.text(column, blank=False)
        facts.refuse(~known.is_first_distinct().to_numpy(), column, "the id {} is used twice")
        rows = self.scores.text(own).replace_strict(known, np.arange(len(facts)), default=-1)
        self.scores.refuse((rows < 0).to_numpy(), own, f"the id {{}} is not in {facts.name}")
        return rows.to_numpy()


def read_conversions(table: Table) -> Conversions:
    """`subtest, raw, standard` with a row for each score, or `subtest, slope, intercept`."""
    column = table.require("subtest")
    names = table.text(column, blank=False).str.to_uppercase().replace("VERBAL", "VE").to_numpy()
    conversions: dict[str, Callable[[Floats], Floats]] = {}
    if table.find("slope"):
        slope, intercept = (table.numbers(table.require(name)) for name in ("slope", "intercept"))
        table.refuse(slope <= 0, table.require("slope"), "a slope must be above 0")
        table.refuse(~pl.Series(names).is_first_distinct().to_numpy(), column, "{} is given twice")
        return dict(zip(names, map(Linear, slope.tolist(), intercept.tolist()), strict=True))
    raw, standard = (table.numbers(table.require(name)) for name in ("raw", "standard"))
    repeated = ~pl.DataFrame({"name": names.tolist(), "raw": raw}).to_struct().is_first_distinct()
    table.refuse(repeated.to_numpy(), table.require("raw"), "the score {} is given twice")
    for name in set(names):
        own = names == name
        conversions[name] = Lookup(name, dict(zip(raw[own], standard[own], strict=True)))
    return conversions
