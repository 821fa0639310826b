"""Text tables, with commas, semicolons, tabs, bars or blanks between cells, read in batches.

Polars reads each batch that is tidy. Python's own reader takes the others, such as those with a
quote inside a cell, and names the row that is at fault.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import TextIO

import numpy as np
import polars as pl

from cat_engine.errors import InputError
from cat_engine.formats.tables.header import HEAD_ROWS, find_header, is_value
from cat_engine.formats.tables.spellings import FORMULA
from cat_engine.formats.tables.table import MAX_COLUMNS, Table

BATCH_CHARACTERS = 2**23
_HEAD_CHARACTERS, _LONGEST_HEAD = 2**16, 2**20
_BATCH_CELLS = 2**24
_SPACE, _MARKS = " ", "\t;|,"

CodeColumns = Callable[[Table], Iterable[str]]
"""Given a table's first rows, names the columns in which `01` and `1` mean the same."""


def read_delimited(
    text: TextIO,
    name: str,
    codes: CodeColumns | None = None,
    file_rows: int = 0,
    spaces: bool = True,
) -> Iterator[Table]:
    """The columns that `codes` names are read as small integers, which is three times as fast."""
    block = _block(text, name, _HEAD_CHARACTERS, HEAD_ROWS)
    lines = block.split("\n", HEAD_ROWS)[:HEAD_ROWS]
    separator = _separator(lines, spaces)
    head = _split(lines, separator)
    start, has_header = find_header(head)
    if not any(map(str.strip, chain(*head))):
        raise InputError(f"{name} is empty")
    header = [re.sub(f"^'({FORMULA})", r"\1", cell) for cell in head[start]] if has_header else None
    width = len(header) if header else max(map(len, head[start:]))
    if header and _has_row_names(head[start:], separator, lines[start]):
        header, width = ["", *header], width + 1
    if width > MAX_COLUMNS:
        raise InputError(f"{name} has more than the limit of {MAX_COLUMNS:,} columns")
    rest = io.StringIO(block)
    skipping = csv.reader(rest, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        list(islice(skipping, start + has_header))
    reader = _Reader(text, name, separator, width, start + has_header + 1)
    block, small = rest.read(), None
    while block or small is None:
        first_row = reader.row
        table = Table.of(name, reader.frame(block, small or set()), header, first_row)
        table = replace(table, separator=separator, encoding=text.encoding, file_rows=file_rows)
        yield table
        if small is None:
            small = {table[column].name for column in codes(table)} if codes else set()
        block = _block(text, name, BATCH_CHARACTERS)


def _block(text: TextIO, name: str, characters: int, lines: int = 0) -> str:
    """Whole lines: at least this many characters, and lines if they are not very long."""
    block = text.read(characters) + text.readline()
    while lines and block.count("\n") < lines and len(block) < _LONGEST_HEAD:
        if not (more := text.read(characters) + text.readline()):
            break
        block += more
    if "\0" in block:
        raise InputError(f'{name} has NUL characters; if it is UTF-16, give `encoding="utf-16-le"`')
    return block.removesuffix("\x1a")  # DOS ends a file with it.


def _split(lines: list[str], separator: str) -> list[list[str]]:
    """A first look at the cells, which stops without an error at a line that it cannot read."""
    rows: list[list[str]] = []
    if separator == _SPACE:
        lines = [line.replace("\t", _SPACE).strip() for line in lines]
    with suppress(csv.Error):
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            rows.append(row)  # noqa: PERF402, RUF100 (the rows before an error are kept)
    return rows


def _separator(lines: list[str], spaces: bool) -> str:
    """The mark that gives the most rows the same number of cells, or else blanks."""
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]
    best = _best_mark(lines)
    split = [len(row) > 1 for row in _split(lines, best)]
    if 2 * sum(split) >= len(split) or not spaces:
        return best
    rows = _split(lines, _SPACE)
    even = (
        len({len(row) for row in (rows[1:] if len(rows) > 2 else rows)}) == 1 and len(rows[-1]) > 1
    )
    # Uneven rows are answer strings with blanks in them, unless their parts are plainly cells.
    cells = [cell for row in rows for cell in row]
    return (
        _SPACE if even or sum(map(is_value, cells)) > max(0.8 * len(cells), 2 * len(rows)) else best
    )


def _best_mark(lines: list[str]) -> str:
    """CleverCSV only breaks ties: it is slow to load, and may pick a mark that the header lacks."""
    widths = {m: Counter(len(row) for row in _split(lines, m) if len(row) > 1) for m in _MARKS}
    agreeing = {mark: max(counts.values(), default=0) for mark, counts in widths.items()}
    marks = [mark for mark in _MARKS if agreeing[mark] == max(agreeing.values())]
    if len(marks) > 1 and agreeing[marks[0]]:
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(lines), delimiters=marks)
        if dialect and dialect.delimiter in marks:
            return str(dialect.delimiter)
    return marks[0]


def _has_row_names(rows: list[list[str]], separator: str, line: str) -> bool:
    """R's `write.table` has no header cell above the row names."""
    longer = all(len(row) == len(rows[0]) + 1 and row[-1].strip() for row in rows[1:] if row)
    counted = len(rows) > 3 and all(row[0] == str(n) for n, row in enumerate(rows[1:], 1) if row)
    return any(rows[1:]) and longer and (separator in " \t" or line.startswith('"') or counted)


@dataclass
class _Reader:
    text: TextIO
    name: str
    separator: str
    width: int
    row: int
    """The number of the next row."""

    def frame(self, block: str, small: set[str]) -> pl.DataFrame:
        """The rows that start in this block. The columns in `small` may come as integers."""
        if not self.text_follows():  # A table copied from Markdown ends with a fence.
            block = block.rstrip("\n").removesuffix("\n```")
        if self.separator == _SPACE:
            block = _single_spaced(block)
        # The first line fixes the width, and keeps Polars from taking the text for an archive.
        data = (self.separator * (self.width - 1) + "\n" + block).encode()
        if count_lines(data) * self.width > max(_BATCH_CELLS, 8 * len(block)):
            raise InputError(f"{self.name}: most rows from {self.row} on lack most of their cells")
        frame = self._with_polars(data, small)
        frame = self._with_csv(block) if frame is None else frame
        # With blanks between cells, any of them may be the missing one.
        if self.separator == _SPACE:
            first, last = (frame[:, n].cast(pl.String).fill_null("") != "" for n in (0, -1))
            if (short := (first & ~last).arg_true()).len():
                raise InputError(f"{self.name}, row {self.row + short[0]}: a cell is missing")
        self.row += len(frame)
        return frame

    def text_follows(self) -> bool:
        place = self.text.tell()
        follows = bool(self.text.read(1))
        self.text.seek(place)
        return follows

    def _with_polars(self, data: bytes, small: set[str]) -> pl.DataFrame | None:
        if b'"' in data and not _tidy_quotes(data, self.separator):
            return None
        for integers in (small, set()) if small else (small,):
            names = (str(n) for n in range(1, self.width + 1))
            schema = {n: pl.Int8() if n in integers else pl.String() for n in names}
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(data, has_header=False, separator=self.separator, schema=schema)
                return frame[1:]
        return None

    def _with_csv(self, block: str) -> pl.DataFrame:
        lines = list(io.StringIO(block))
        closing = re.compile(rf'(?<=[^"]") +(?=[{self.separator}]|$)')
        source = (closing.sub("", line) for line in chain(lines, iter(self.text.readline, "")))
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
        rows: list[list[str]] = []
        try:
            while reader.line_num < len(lines):
                rows.append(self._padded(next(reader), self.row + len(rows)))
        except csv.Error:
            raise InputError(
                f"{self.name}, row {self.row + len(rows)}: a cell starts with a quote but does not "
                "end with one"
            ) from None
        schema = {str(n): pl.String() for n in range(1, self.width + 1)}
        return pl.DataFrame(rows, schema, orient="row")

    def _padded(self, cells: list[str], row: int) -> list[str]:
        if any(map(str.strip, cells[self.width :])):
            raise InputError(
                f"{self.name}, row {row}: there are {len(cells)} cells for {self.width} columns; "
                f"a cell with {self.separator!r} in it needs quotes"
            )
        return cells[: self.width] + [""] * (self.width - len(cells))


def count_lines(data: bytes) -> int:
    """Several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


def _single_spaced(block: str) -> str:
    block = block.replace("\t", _SPACE)
    if "  " in block:
        block = re.sub("  +", _SPACE, block)
    return block.replace(" \n", "\n").replace("\n ", "\n").strip(_SPACE)


def _tidy_quotes(data: bytes, separator: str) -> bool:
    """Whether every quote starts a cell, ends one or is doubled."""
    codes = np.frombuffer(data + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = codes[np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    return len(quotes) % 2 == 0 and bool(np.isin(outside, list(f'"\n{separator}'.encode())).all())
