"""Tables from JSON, and from the frames, arrays, lists and dicts of a Python program."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from cat_engine.bank import bank
from cat_engine.bank.item import OPTION_COLUMNS
from cat_engine.errors import InputError
from cat_engine.formats.tables.table import UNNAMED, Table, plain

_MAX_PADDED_CELLS = 100_000_000
_SCALARS = frozenset({str, int, float, bool, type(None)})
_SHAPES = "a list of rows, each an object or a list, or an object of equally long columns"


def read_json(text: str, name: str) -> Table:
    """Rows, columns or JSON Lines. Numbers keep their spelling, so ids such as 1.10 survive."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        "".join(found := dict(pairs)).encode()  # Raises for a lone surrogate, as in \ud800.
        if len(found) < len(pairs):
            twice = next(key for key, _ in pairs if found.pop(key, pairs) is pairs)
            raise InputError(f"{name}: an object has the key {twice!r} twice")
        return found

    decoder = json.JSONDecoder(parse_float=str, parse_int=str, object_pairs_hook=unique)
    try:
        try:
            value = decoder.decode(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
            value = decoder.decode("[" + text.strip().replace("}\n", "},\n") + "]")
        return from_python(value, name)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg})") from None
    except (RecursionError, UnicodeError):
        raise InputError(f"{name} is nested too deeply, or has half of a character") from None


def from_python(source: Any, name: str) -> Table:
    """A frame, an array, a dict of columns or a list of rows."""
    if isinstance(source, pl.LazyFrame):
        source = source.collect()
    if isinstance(source, pl.DataFrame):
        return _from_columns(source.to_dict(), name)
    if hasattr(source, "iloc"):
        return _from_pandas(source, name)
    if isinstance(source, Mapping):
        return _from_mapping(source, name)
    if isinstance(source, Sequence) and source and all(isinstance(r, Mapping) for r in source):
        return _from_records(source, name)
    return _from_matrix(source, name)


def _from_columns(columns: Mapping[Any, Any], name: str) -> Table:
    series = [_series(values).alias(str(n)) for n, values in enumerate(columns.values())]
    if len({len(column) for column in series}) != 1:
        raise InputError(f"{name} is not a table: it must be {_SHAPES}")
    return Table.of(name, pl.DataFrame(series), [str(column) for column in columns])


def _series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        return pl.Series(values)
    return pl.Series([v if type(v) is str else _cell(v) for v in values], dtype=pl.String)


def _cell(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list | dict):
        return json.dumps(value, default=str)
    return None if value != value else str(value).removesuffix(".0")


def _from_pandas(frame: Any, name: str) -> Table:
    if frame.ndim == 1:  # One person's answers, or a key.
        frame = frame.to_frame().T.reset_index(drop=True)
    if not frame.columns.is_unique:
        raise InputError(f"{name} has two columns with the same name")
    columns = {}
    if frame.index.name is not None or frame.index.dtype.kind not in "iu":
        named = frame.index.name not in (None, *frame.columns)
        columns[frame.index.name if named else UNNAMED] = frame.index.astype(str).to_numpy()
    for column, values in frame.items():
        numeric = isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf"
        cells = values.to_numpy() if numeric else values.astype(object).to_numpy(na_value=None)
        columns[UNNAMED if column == "Unnamed: 0" else column] = cells
    table = _from_columns(columns, name)
    if list(frame.columns) != list(range(frame.shape[1])):  # The labels that pandas gives an array.
        return table
    numbers = [str(n) for n in range(1, frame.shape[1] + 1)]
    names = ("id", *numbers) if len(columns) > len(numbers) else tuple(numbers)
    return replace(table, columns=names, has_header=False)


def _from_mapping(source: Mapping[Any, Any], name: str) -> Table:
    if "version" in source and str(source.get("format")) == bank.FORMAT:
        version = str(source["version"]).removesuffix(".0")
        if version not in map(str, bank.VERSIONS):
            raise InputError(
                f"{name} has version {version}: a newer release of cat-engine saved it"
            )
        rest = {key: value for key, value in source.items() if key != "version"}
        return replace(_from_mapping(rest, name), version=int(version))
    lists = [k for k, v in source.items() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) == 1:
        return _from_document(source, lists[0], name)
    values = list(source.values())
    if values and all(isinstance(value, Mapping) for value in values):
        inner = dict.fromkeys(key for value in values for key in value)
        if not all(str(key).isdigit() for key in inner):  # Rows by id.
            return _from_records([{UNNAMED: key, **row} for key, row in source.items()], name)
        return _from_columns({k: [v.get(row) for row in inner] for k, v in source.items()}, name)
    if all(np.iterable(value) and not isinstance(value, str | Mapping) for value in values):
        return _from_columns(source, name)
    return _from_records([source], name)


def _from_document(source: Mapping[Any, Any], rows: Any, name: str) -> Table:
    """A list of rows with settings beside it, as in our own format."""
    if not all(isinstance(row, Mapping) for row in source[rows]):
        raise InputError(f"{name}: each of the {rows} must be an object")
    shared = {key: value for key, value in source.items() if plain(str(key)) == "scaling"}
    return _from_records([{**shared, **row} for row in source[rows]], name)


def _from_records(records: Sequence[Mapping[Any, Any]], name: str) -> Table:
    records = [_flat(record) for record in records]
    keys = dict.fromkeys(chain.from_iterable(records))
    if len(keys) * len(records) > _MAX_PADDED_CELLS:
        raise InputError(f"{name} has too many rows with different keys; use a long table")
    return _from_columns({key: [record.get(key) for record in records] for key in keys}, name)


def _flat(record: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """With a list of options, and any inner object, spread over columns."""
    if _SCALARS.issuperset(map(type, record.values())):
        return record
    flat: dict[Any, Any] = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            flat |= {f"{key} {k}" if k in record or k in flat else k: v for k, v in value.items()}
        elif key in ("options", "choices") and isinstance(value, list | tuple):
            flat |= zip(OPTION_COLUMNS, value, strict=False)
        else:
            flat[key] = value
    return flat


def _from_matrix(source: Any, name: str) -> Table:
    if isinstance(source, np.ma.MaskedArray):
        source = np.where(np.ma.getmaskarray(source), None, source.data)  # type: ignore[call-overload]
    matrix = np.asarray(source) if hasattr(source, "__array__") else np.array(source, object)
    if matrix.ndim == 1 and not any(isinstance(row, list | tuple | dict) for row in matrix):
        strings = all(isinstance(cell, str) and len(cell) > 1 for cell in matrix)
        matrix = matrix[:, None] if strings else matrix[None]
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{name} is not a table: it must be {_SHAPES}")
    frame = _from_columns(dict(enumerate(matrix.T)), name).frame
    return Table.of(name, frame, None)
