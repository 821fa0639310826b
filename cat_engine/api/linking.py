"""Link separately calibrated banks, and pool them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from cat_engine import linking
from cat_engine.api.banks import BankSource, load_bank
from cat_engine.bank import Bank
from cat_engine.errors import InputError, listing, unknown
from cat_engine.formats.files import split_sheet
from cat_engine.formats.tables import Columns, Roles, Table, parse_columns, plain, read_table
from cat_engine.formats.tables.roles import SharedColumns
from cat_engine.linking import COMMON_ITEM_METHODS, DIVGI, Common, Equating, Quadrature
from cat_engine.report.linking import linking_page, linking_text
from cat_engine.report.text import Text
from cat_engine.spec import explained
from cat_engine.types import TableSource

METHODS = (*COMMON_ITEM_METHODS, DIVGI)
_WORKINGS = ("parameters", "error")
_REMARKS = ("note", "notes", "remarks", "comment", "comments", "source")


@dataclass(frozen=True)
class Linking(linking.PooledBank):
    """What `link` returns.

    Attributes:
        bank: The pooled bank: the base's items unchanged, then the others on its scale.
        base: The name of the bank whose scale was kept.
        links: One for each section of each form. `chosen` holds the A and B that were applied,
            `constants` those of every method, `standard_errors` theirs, and `common` the common
            items.
        renamed: By bank, the pooled id of each item whose own id means another item elsewhere.
    """

    def frame(self) -> pl.DataFrame:
        """The constants as a table.

        Returns:
            A row for each link and method: `form`, `section`, `method`, `A`, `B`, `applied`, and
            the standard errors `se_A` and `se_B`, which Divgi's method lacks.
        """
        rows = [
            (
                link.form,
                link.section,
                method,
                *found,
                method == link.method,
                *link.errors_of(method),
            )
            for link in self.links
            for method, found in link.constants.items()
        ]
        columns = ["form", "section", "method", "A", "B", "applied", "se_A", "se_B"]
        return pl.DataFrame(rows, columns, orient="row").fill_nan(None)

    def to_dict(self) -> dict[str, Any]:
        """Everything but the bank, as plain values.

        Returns:
            `base`, the number of `items`, the `links` with their common items, and `renamed`.
        """
        links = [
            {name: value for name, value in vars(link).items() if name not in _WORKINGS}
            | link.chosen._asdict()
            | {"common": [item._asdict() for item in link.common]}
            | {"constants": {method: own._asdict() for method, own in link.constants.items()}}
            | {"standard_errors": {m: own._asdict() for m, own in link.standard_errors.items()}}
            for link in self.links
        ]
        return {"base": self.base, "items": len(self.bank), "links": links, "renamed": self.renamed}

    def text(self) -> Text:
        """What the command prints.

        Returns:
            A table of constants and any remarks for each link, then a closing line.
        """
        return linking_text(self)

    def report(self) -> str:
        """The constants, with plots of the forms and their common items.

        Returns:
            A self-contained HTML page.
        """
        return linking_page(self)


def link(
    *forms: BankSource,
    to: BankSource,
    method: str | None = None,
    common: Common | TableSource = None,
    drop: Sequence[str] = (),
    keep_drifted: bool = False,
    quadrature: TableSource | None = None,
    equating: TableSource | None = None,
    scaling: float | None = None,
    columns: Columns = None,
    units: str | Sequence[float] | None = None,
    encoding: str | None = None,
    skip_unsupported: bool = False,
) -> Linking:
    """Put the forms on the scale of the bank `to`, each section apart, and pool their items.

    Args:
        *forms: The banks to rescale. Each is linked to the base and to the forms before it.
        to: The base: the bank whose scale is kept.
        method: `"stocking-lord"` (the default), `"haebara"`, `"mean-mean"` or `"mean-sigma"`.
            With `equating` it is `"divgi"`, which needs no common items.
        common: The shared items: `"id"`, ids such as `"q3,q6"`, the name of a column, a dict from
            new to base ids, or a table with the columns `new` and `base`. By default, those marked
            in a column `common`, or else those with the same id.
        drop: Common items to leave out of the constants.
        keep_drifted: Whether common items that have drifted still count. By default they do not.
        quadrature: A table of `theta` and one or two columns of weights (new, base), for Haebara
            and Stocking-Lord. The default is the standard normal.
        equating: For Divgi's method, a table of `form`, `mean`, `sd`, `to`, `to_mean` and `to_sd`.
        scaling: The scaling constant of banks that do not state theirs: 1 or 1.7.
        columns: The tables' own names by role, as in `"id=Code,b=Measure,new=Item"`. Each bank or
            other table takes the pairs whose column it has.
        units: As for `load_bank`, and for every bank. Load one first if it alone needs them.
        encoding: The files' text encoding.
        skip_unsupported: As for `load_bank`.

    Returns:
        The pooled bank, and the constants of each link.

    Raises:
        InputError: If a file cannot be read, the common items are too few or in doubt, or no
            constants reproduce an equating.
    """
    method = method or (DIVGI if equating is not None else "stocking-lord")
    chosen = next((name for name in METHODS if plain(name) == plain(method)), None)
    if chosen is None:
        raise unknown("method", method, METHODS)
    if (chosen == DIVGI) != (equating is not None):
        raise InputError("Divgi's method needs `equating=`, and no other method takes it")
    if chosen == DIVGI and (drop or keep_drifted or quadrature is not None):
        raise InputError(
            "`drop=`, `keep_drifted=True` and `quadrature=` are for the common-item methods"
        )
    if not forms:
        raise InputError("there is no form to link")
    named = SharedColumns(columns, parse_columns(columns))
    load = partial(
        load_bank, columns=named, units=units, encoding=encoding, skip_unsupported=skip_unsupported
    )
    base, *banks = _distinct([load(source, scaling) for source in (to, *forms)])
    shared = _common(common, encoding, named)
    equatings = None if equating is None else _equatings(read_table(equating, encoding), named)
    nodes = None if quadrature is None else _quadrature(read_table(quadrature, encoding), named)
    if unused := [f"{role}={name}" for role, name in named.items() if role not in named.taken]:
        raise InputError(f"`columns=` fits none of the tables with {listing(unused)}")
    if equatings is not None:
        return Linking(**vars(linking.link_by_equating(banks, base, equatings, shared)))
    dropped = [drop] if isinstance(drop, str) else [str(item) for item in drop]
    pooled = linking.link_by_items(banks, base, chosen, shared, dropped, nodes, keep_drifted)
    return Linking(**vars(pooled))


def _distinct(banks: list[Bank]) -> list[Bank]:
    """Forms go by their names, so a second `bank` becomes `bank-2`."""
    named: dict[str, Bank] = {}
    for place, bank in enumerate(banks, 1):
        name = bank.name
        while name in named:
            name = f"{name}-{place}"
        named[name] = bank if name == bank.name else Bank(bank, name)
    return list(named.values())


def _common(source: Any, encoding: str | None, columns: Columns) -> Common:
    if source is None or (isinstance(source, Mapping) and not source.keys() >= {"new", "base"}):
        return source
    if isinstance(source, str) and not os.path.isfile(split_sheet(source)[0]):  # noqa: PTH113
        return source  # Path.is_file would raise on a list of ids too long to be a file's name.
    table = read_table(source, encoding)
    roles = Roles(table, columns, ("new", "base"))
    own, other = roles.require("new"), roles.require("base")
    ids = table.text(own, blank=False)
    table.refuse(~ids.is_first_distinct().to_numpy(), own, "{} is listed twice")
    return dict(zip(ids, table.text(other, blank=False), strict=True))


def _quadrature(table: Table, named: Columns) -> Quadrature:
    """θ, then one column of weights for both groups, or the new group's and the base's."""
    roles = Roles(table, named, ("theta", "new", "base"))
    theta = roles.require("theta")
    columns = [column for column in table.columns if column not in (theta, "")]
    if len(columns) not in (1, 2) or len(table) < 2:
        raise InputError(f"{table.name} needs rows of theta and one or two weights (new, base)")
    weights = []
    for column in (roles.find("new") or columns[0], roles.find("base") or columns[-1]):
        values = table.numbers(column)
        table.refuse(values < 0, column, "a weight cannot be negative")
        if np.count_nonzero(values) < 2:
            raise InputError(f"{table.name}, column {column}: two weights must be above 0")
        weights.append(values / values.sum())
    return Quadrature(table.numbers(theta), *weights)


def _equatings(table: Table, columns: Columns) -> list[Equating]:
    roles = Roles(table, columns, Equating.model_fields)
    fields = {name: column for name in Equating.model_fields if (column := roles.find(name))}
    roles.require("mean"), roles.require("sd")
    # A misspelt column would otherwise be taken for one that was left out.
    known = [*fields.values(), *(table.find(name) for name in _REMARKS)]
    if strangers := [column for column in table.columns if column and column not in known]:
        raise InputError(
            f"{table.name}: an equating has no {listing(map(repr, strangers))}; "
            f"its columns are {listing(Equating.model_fields, 12)}"
        )
    cells = {
        name: table.text(column).to_list()
        if Equating.model_fields[name].annotation is str
        else table.numbers(column, blank=True).tolist()
        for name, column in fields.items()
    }
    equatings = []
    for place, row in enumerate(table.rows):
        with explained(f"{table.name}, row {row}"):
            given = {name: own[place] for name, own in cells.items() if own[place] == own[place]}
            equatings.append(Equating(**given))
    return equatings
