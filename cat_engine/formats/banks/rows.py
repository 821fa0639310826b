"""The rows of a table of items that are not items: repeats, and means or totals."""

from collections.abc import Sequence

import polars as pl

from cat_engine.bank import Item, Problem
from cat_engine.bank.item import parameters_of
from cat_engine.formats.banks.cells import NUMBERS
from cat_engine.formats.banks.columns import is_saved
from cat_engine.formats.tables import Table
from cat_engine.formats.tables.header import SUMMARY
from cat_engine.types import Bools

_MOST_SUMMARIES = 20


def without_repeats(table: Table, columns: dict[str, str], notes: list[str]) -> Table:
    """Official tables have a row for each booklet that an item is in. Rows that agree in every
    role are one item, without the columns that tell them apart."""
    if "id" not in columns or (ids := table.text(columns["id"])).is_unique().all():
        return table

    def first(names: Sequence[str]) -> Bools:
        cells = (_comparable(table, c, c in numeric).alias(str(n)) for n, c in enumerate(names))
        rows = pl.DataFrame(list(cells)).to_struct()
        return (rows.is_first_distinct() | (ids == "")).to_numpy()

    used = list(columns.values())
    numeric = {column for role, column in columns.items() if role in NUMBERS}
    kept = first(used)
    if kept.all():
        return table
    same = [c for c in table.columns if c in used or first([*used, c]).sum() == kept.sum()]
    notes.append(f"{(~kept).sum():,} repeated rows merged")
    return table.select(same).filter(kept)


def _comparable(table: Table, column: str, numeric: bool) -> pl.Series:
    """With 0.5 and 0.50 alike."""
    text = table.text(column)
    if not numeric:
        return text
    values = pl.Series(table.try_numbers(column)[0], nan_to_null=True)
    return values.cast(pl.String).zip_with(values.is_not_null(), text)


def summary_rows(table: Table, ids: str | None, items: Sequence[Item]) -> list[Problem]:
    """The rows of means or totals. An item may be called `mean` too, so such a row has no question,
    and is at the foot of the table or holds the mean difficulty of the rows above it. In a bank
    that we saved it must do both."""
    found, enough = [], all if is_saved(table) else any
    labels = table.text(table.columns[0] if ids is None else ids)
    suspects = labels.str.contains(f"(?i)^({SUMMARY}|(min|max):?)$")
    suspects &= labels.is_unique() | (ids is not None)
    for count, position in enumerate(reversed(suspects.arg_true().to_list()[-_MOST_SUMMARIES:]), 1):
        at_foot = position == len(items) - count
        if position and not items[position].stem and enough((at_foot, _is_mean(items, position))):
            message = "the row seems to sum up the others (if it is an item, rename it)"
            found.append(Problem(position, "id", message))
    return found


def _is_mean(items: Sequence[Item], position: int) -> bool:
    own = items[position]
    alike = [i for i in items[:position] if i.has_parameters and i.section == own.section]
    above = parameters_of(alike).difficulty
    return len(above) > 1 and bool(abs(above.mean() - parameters_of([own]).difficulty[0]) < 0.006)
