"""Response tables, wide or long, read a batch at a time."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cat_engine.bank import Bank, Responses
from cat_engine.bank.reversal import REVERSED
from cat_engine.errors import InputError, unknown
from cat_engine.formats.responses.columns import ROLES, named_roles
from cat_engine.formats.responses.keys import read_key
from cat_engine.formats.responses.long_tables import LongTable, is_long
from cat_engine.formats.responses.marking import known_max_score
from cat_engine.formats.responses.rules import Reading as Reading
from cat_engine.formats.responses.rules import Rules
from cat_engine.formats.responses.scores import plainly_scores
from cat_engine.formats.responses.sheet import Sheet, with_people
from cat_engine.formats.responses.wide_tables import WideTable
from cat_engine.formats.tables import Columns, Table, is_path, pick, read_batches
from cat_engine.formats.tables.roles import SharedColumns
from cat_engine.types import Progress, TableSource

_NO_COLUMNS = Table("the responses", pl.DataFrame(), (), np.arange(0))


def shared_columns(columns: Columns) -> SharedColumns:
    """`columns=` for a bank, a form and a key to take their part of, before the answers do."""
    return (
        columns if isinstance(columns, SharedColumns) else SharedColumns(columns, (*ROLES, "key"))
    )


def load_sheet(
    source: Responses | TableSource,
    bank: Bank | None,
    reading: Reading,
    form: Sequence[str] = (),
    progress: Progress | None = None,
    **named: object,
) -> Sheet:
    """The answers, and the columns about each person. `named` names more of those, by role."""
    return _load(source, _rules(reading, bank, form, named), progress)


def read_responses(
    source: Responses | TableSource, bank: Bank | None, reading: Reading
) -> Responses:
    """The answers with their people's ids, groups and weights, for an analysis."""
    rules = replace(_rules(reading, bank, (), {}), weighted=reading.get("weights") is None)
    return with_people(_load(source, rules, None), reading)


def _rules(
    reading: Reading, bank: Bank | None, form: Sequence[str], named: dict[str, object]
) -> Rules:
    if unknown_names := set(reading) - set(Reading.__annotations__):
        raise unknown("option", min(unknown_names), Reading.__annotations__)
    named |= {role: reading.get(role) for role in ("weights", "frequencies", "groups")}
    named["id"] = reading.get("id_column")
    columns, encoding = shared_columns(reading.get("columns")), reading.get("encoding")
    key = reading.get("key")
    return Rules(
        reading | {"columns": columns},
        bank,
        form,
        None if key is None else read_key(key, encoding, columns),
        {role: name for role, name in named.items() if isinstance(name, str)},
    )


def _load(source: Responses | TableSource, rules: Rules, progress: Progress | None) -> Sheet:
    if isinstance(source, np.ndarray):
        source = _already_scored(source, rules) or source
    if not isinstance(source, Responses):
        return _from_table(source, rules, progress)
    if given := rules.reading.get("items"):
        source = source.columns(pick(given, source.items, "the responses", "item"))
    columns = shared_columns(rules.reading.get("columns"))
    if unused := [role for role in columns if role not in columns.taken]:
        raise InputError(f"these responses have no columns, so `columns=` has no {unused[0]}")
    if rules.bank:
        rules.bank.positions(source.items)
        _check_range(source, rules.bank)
    if rules.reading.get("reverse"):
        raise InputError("these responses are scored already; give `reverse=` to `load_responses`")
    return Sheet(source, _NO_COLUMNS, {})


def _check_range(responses: Responses, bank: Bank) -> None:
    cells = responses.answers
    if not cells.size or cells.max() <= 1:
        return
    highest = cells.max(axis=0) if isinstance(cells, np.ndarray) else cells.max(axis=0).toarray()
    for item, score in zip(responses.items, highest.ravel().tolist(), strict=True):
        if score > (top := known_max_score(bank[item]) or score):
            raise InputError(
                f"the responses have a score of {score} on {item}, which runs to {top}"
            )


def _already_scored(array: NDArray[Any], rules: Rules) -> Responses | None:
    """A plain array of scores needs no table, if they leave nothing to ask."""
    if type(array) is not np.ndarray or array.ndim != 2 or array.dtype.kind not in "biuf":
        return None
    said = ("columns", "items", "ignore", "answers_are", "coded_from", "coded_to", "reverse")
    if rules.key or rules.named or any(rules.reading.get(name) for name in said):
        return None
    if any(rules.reading.get(name) is not None for name in ("omitted", "missing")):
        return None
    if any(item.scores or REVERSED in item.attributes for item in rules.bank or ()):
        return None
    items = rules.by_place(array.shape[1])
    if len(items) != array.shape[1] or not array.size:
        return None
    limits = (known_max_score(rules.bank[item]) if rules.bank else None for item in items)
    right = array == 1
    binary = np.count_nonzero(right) + np.count_nonzero(array == 0) == array.size
    if binary and not (right.all() and any(limit != 1 for limit in limits if limit)):
        answers = right.view(np.int8)
        answers += answers
        answers -= 1
        return Responses(tuple(items), answers)
    if not plainly_scores(array, list(limits)):
        return None
    answers = array.astype(np.int8, order="C")
    answers -= answers == 0
    return Responses(tuple(items), answers)


def _from_table(source: TableSource, rules: Rules, progress: Progress | None) -> Sheet:
    layouts: list[LongTable | WideTable] = []

    def layout(first: Table) -> LongTable | WideTable:
        """Worked out once: for a text file, as soon as its first rows are parsed."""
        if not layouts:
            sample = first.without_empty_rows()
            if not len(sample if is_path(source) else first):
                raise InputError(f"{first.name} has no rows")
            roles = named_roles(sample if len(sample) else first, rules)
            layouts.append((LongTable if is_long(roles, rules) else WideTable)(roles, rules))
        return layouts[0]

    encoding = rules.reading.get("encoding")
    batches = read_batches(source, encoding, lambda first: layout(first).code_columns, progress)
    first = next(batches)
    return layout(first).read(chain([first], batches), is_path(source))
