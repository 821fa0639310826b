"""The values that Calamine finds in a sheet, as text.

A bank's fingerprint depends on how each is spelled, so the spellings must not change.
"""

from datetime import date, datetime, time, timedelta
from itertools import islice, repeat
from typing import Any

import numpy as np
import polars as pl
import python_calamine as calamine

from cat_engine.formats.tables.cells import Place
from cat_engine.formats.tables.spellings import BLANKS
from cat_engine.types import Bools, Floats, Ints

BATCH_CELLS = 2**18
_BLANK, _TEXT, _NUMBER, _TRUTH, _OTHER = range(5)
_KINDS = {type(None): _BLANK, str: _TEXT, float: _NUMBER, int: _NUMBER, bool: _TRUTH}
_DAY_ZERO = datetime(1899, 12, 31)


def stored_values(sheet: Any) -> tuple[pl.DataFrame, Bools, dict[Place, str]]:
    """The values as text from row 1, in columns named by their numbers; which of them are numbers
    or truth values, (rows, columns); and what is wrong with any formula."""
    rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    first, width, top = sheet.start[1] + 1, sheet.width, 1
    texts, masks, errors = [], [], {}
    while batch := list(islice(rows, BATCH_CELLS // width + 1)):
        text, kinds, faults = _texts(batch)
        for n, fault in faults.items():
            errors[top + n // width, first + n % width] = f"gives the error {fault[:12]}"
        texts.append(text)
        masks.append(np.isin(kinds, (_NUMBER, _TRUTH)))
        top += len(batch)
    every = pl.concat(texts, rechunk=True)
    frame = pl.DataFrame({str(first + n): every.gather_every(width, n) for n in range(width)})
    return frame, np.concatenate(masks).reshape(-1, width), errors


def _texts(rows: list[list[Any]]) -> tuple[pl.Series, Ints, dict[int, str]]:
    """The text and the kind of each cell, row after row, and any errors by their places."""
    if rows.count([None] * len(rows[0])) == len(rows):  # A million may lie above a stray cell.
        kinds = np.full(len(rows) * len(rows[0]), _BLANK, np.int8)
        return pl.repeat(None, len(kinds), dtype=pl.String, eager=True), kinds, {}
    cells, errors = np.array(rows, object).ravel(), {}
    kinds = np.fromiter(map(_KINDS.get, map(type, cells), repeat(_OTHER)), np.int8)
    numeric, text = np.flatnonzero(kinds == _NUMBER), cells.copy()
    text[kinds != _TEXT] = None
    for n in np.flatnonzero(kinds >= _TRUTH).tolist():
        if not isinstance(cell := cells[n], calamine.CellError):
            text[n] = str(cell).lower() if isinstance(cell, bool) else _moment(cell)
        elif cell.value not in BLANKS:
            errors[n] = cell.value
    numbers = _numbers(cells[numeric].astype(float))
    return pl.Series(text.tolist(), dtype=pl.String).scatter(numeric, numbers), kinds, errors


def _numbers(values: Floats) -> pl.Series:
    """With every digit, and without an exponent wherever nine decimals will do."""
    text, size = pl.Series(values).cast(pl.String).str.strip_suffix(".0"), abs(values)
    extreme = np.flatnonzero((size > 1e15) | ((size < 1e-4) & (size > 0))).tolist()
    in_full = {n: f"{values[n]:.9f}".rstrip("0").rstrip(".") for n in extreme}
    exact = {n: digits for n, digits in in_full.items() if float(digits) == values[n]}
    return text.scatter(list(exact), list(exact.values())) if exact else text


def _moment(value: date | time | timedelta) -> str:
    """As `2024-01-02 13:30:00`. To Excel, a time or a duration counts from the day zero."""
    if isinstance(value, time):
        value = datetime.combine(_DAY_ZERO, value)
    elif isinstance(value, timedelta):
        value = _DAY_ZERO + value
    elif not isinstance(value, datetime):
        value = datetime.combine(value, time())
    return value.isoformat(" ", "milliseconds").removesuffix(".000")
