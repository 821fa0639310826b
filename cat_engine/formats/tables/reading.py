"""The one way in for tables. A file's first bytes say what it is, whatever its name."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import BinaryIO, TypeGuard

import polars as pl

from cat_engine.errors import InputError
from cat_engine.formats.files import MAX_TEXT_BYTES, PathLike, decoded, open_binary, split_sheet
from cat_engine.formats.tables.delimited import CodeColumns, count_lines, read_delimited
from cat_engine.formats.tables.header import HEAD_ROWS, check_last_row
from cat_engine.formats.tables.records import from_python, read_json
from cat_engine.formats.tables.table import MAX_CELLS, MAX_ROWS, Table
from cat_engine.types import Progress

Batches = Iterator[tuple[Table, int, int]]
"""Each batch, the bytes read so far, and the file's size."""

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = {
    rb"\$FL[23]": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"\0{12}|HEADER RECORD\*": "a SAS file",
    rb"RD[AX][23]\n": "an R workspace",
    rb"\x1f\x8b|\xfd7zXZ|BZh\d1AY": "compressed, as .gz and R's .rds and .RData are",
    rb"%PDF": "a PDF",
    rb"(?i)(\xef\xbb\xbf)?\s*<(html|!doctype|table[ >]|\?xml)": "HTML or XML",
}
_JSON = re.compile(r"""\s*(\{\s*["'}/]|\[\s*[\[\]{"\d/])""")


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def read_table(
    source: object,
    encoding: str | None = None,
    most_rows: int = MAX_ROWS,
    of_items: bool = False,
    spaces: bool = True,
) -> Table:
    """A whole table, without its empty rows. `of_items` and `spaces` are as for `read_batches`."""
    batches: list[Table] = []
    for batch in read_batches(source, encoding, of_items=of_items, spaces=spaces):
        batches.append(batch.without_empty_rows() if is_path(source) else batch)
        if sum(map(len, batches)) > most_rows:
            raise InputError(f"{batch.name} has more than the limit of {most_rows:,} rows")
    if not len(table := Table.joined(batches)):
        raise InputError(f"{table.name} has no rows")
    return table


def read_batches(
    source: object,
    encoding: str | None = None,
    codes: CodeColumns | None = None,
    progress: Progress | None = None,
    of_items: bool = False,
    spaces: bool = True,
) -> Iterator[Table]:
    """A file, a data frame or an array as one or more tables with the same columns.

    Cells under no header and a last row that looks like a total are refused, unless the rows are
    items (`of_items`), whose readers judge those for themselves. Items have prose, too, by which
    more encodings can be told. `spaces` may stand between cells, unless the cells are names.
    """
    if is_path(source):
        text = partial(_read_text, encoding=encoding, codes=codes, prose=of_items, spaces=spaces)
        batches = _one_ahead(_read_file(source, text))
    else:
        table = source if isinstance(source, Table) else from_python(source, "the table")
        batches = iter([(table, 1, 1)])
    if not of_items:
        batches = ((_all_named(batch), done, size) for batch, done, size in batches)
    batch, done, size = next(batches)
    for following, done, size in batches:
        yield batch
        batch = following
        if progress:
            progress(done, size)
    if not of_items:
        check_last_row(batch)
    yield batch


def _all_named(table: Table) -> Table:
    for column in table.nameless:
        table.refuse(table.filled(column), column, "{} is in a column without a name")
    return table


def _one_ahead(batches: Batches) -> Batches:
    """Parse each batch of a long file while the caller works on the one before."""
    yield (first := next(batches))
    if first[1] == first[2]:
        yield from batches
        return
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch


def _read_file(source: PathLike, read_text: Callable[[BinaryIO, str], Iterable[Table]]) -> Batches:
    name, (path, sheet) = str(source), split_sheet(source)
    with open_binary(path) as stream:
        start, size = stream.read(100), stream.seek(0, os.SEEK_END)
        stream.seek(max(size - 4, 0))
        end, rows = stream.read(), 0
        stream.seek(0)
        for pattern, what in _OTHER_FORMATS.items():
            if re.match(pattern, start):
                raise InputError(f"{name} is {what}; save it as CSV or as a plain .xlsx")
        tables: Iterable[Table]
        if start.startswith(_WORKBOOKS):
            from cat_engine.formats.tables.workbooks import read_workbook

            tables = [read_workbook(stream.read(), name, sheet)]
        elif start[:4] == end == b"PAR1":
            tables = [_read_parquet(stream.read(), name)]
        else:
            tables = read_text(stream, name)
        for table in tables:
            rows += len(table)
            _check_size(name, max(rows, table.file_rows), len(table.columns))
            yield table, stream.tell(), size


def _read_text(
    stream: BinaryIO,
    name: str,
    encoding: str | None,
    codes: CodeColumns | None,
    prose: bool,
    spaces: bool,
) -> Iterator[Table]:
    file_rows = sum(map(count_lines, iter(lambda: stream.read(2**18), b""))) - HEAD_ROWS
    size = stream.tell()
    stream.seek(0)
    with decoded(stream, name, encoding, prose) as text:
        start = text.tell()
        is_json = _JSON.match(text.read(1000)) or name.lower().endswith((".json", ".jsonl"))
        text.seek(start)
        if not is_json:
            yield from read_delimited(text, name, codes, file_rows, spaces)
        elif size > MAX_TEXT_BYTES:
            raise InputError(f"{name} is past the limit of {MAX_TEXT_BYTES >> 20} MB for JSON")
        else:
            yield replace(read_json(text.read(), name), encoding=text.encoding)


def _read_parquet(content: bytes, name: str) -> Table:
    try:
        scan = pl.scan_parquet(content)
        _check_size(name, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return from_python(scan.collect().drop("__index_level_0__", strict=False), name)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from None


def _check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise InputError(f"{name} is past the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")
