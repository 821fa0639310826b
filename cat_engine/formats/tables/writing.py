"""Tables out, in the format that a file's extension names."""

import re
import sys
import warnings
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from io import BytesIO
from pathlib import Path

import polars as pl
import polars.selectors as cs

from cat_engine.errors import InputError, listing, printable
from cat_engine.formats.files import STDOUT, PathLike, check_output, replacing
from cat_engine.formats.tables.reading import read_batches
from cat_engine.formats.tables.spellings import FORMULA
from cat_engine.formats.tables.table import plain

_PLAIN_NUMBER = r"^[+-]?\d*\.?\d+$"
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_PICTURE_POINTS = 60
_DIFFICULTY = re.compile(
    r"(?i)(.*(par|param|parameter|irt|pl)[\W_]*)?"
    r"(b1?|a1|par1|beta|diff|dffclt|difficulty|location|threshold|intercept|measure)"
    r"([\W_]*(par|param|parameter|value|est))?"
)
_QUESTION = (
    {"stem", "question", "questiontext", "prompt"},
    {"key", "optiona", "option1", "answer"},
)


def check_table_output(path: PathLike | None, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any long work, a path that `write_table` would refuse."""
    if path is not None and str(path) != STDOUT and Path(path).suffix.lower() not in _WRITERS:
        raise InputError(f"cannot write {path}: its name must end in one of {listing(_WRITERS)}")
    check_output(path, inputs)


def protect_bank(path: PathLike | None) -> None:
    """Refuse to put anything but a bank in the place of one, which may be the only copy."""
    if path is None or str(path) == STDOUT or not Path(path).is_file():
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            columns = next(read_batches(path, of_items=True)).columns
    except InputError:  # It is no table.
        return
    if _is_bank(columns):
        raise InputError(f"{path} is a bank; write this to another file, or delete that one first")


def _is_bank(columns: Sequence[str]) -> bool:
    """Whether a table has difficulties or questions. A list of forms only repeats a bank's."""
    names = set(map(plain, columns))
    if tuple(columns[:2]) == ("form", "position"):
        return False
    if {"id", "section", "scaling"} <= names:
        return True
    return any(_DIFFICULTY.fullmatch(c[:100]) for c in columns) or all(names & n for n in _QUESTION)


def write_table(frame: pl.DataFrame, path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Write a table whole or not at all: never over an input, and only a bank over a bank.

    `-` is CSV on stdout.
    """
    check_table_output(path, inputs)
    if not _is_bank(frame.columns):
        protect_bank(path)
    frame = frame.with_columns(cs.float().fill_nan(None))
    if str(path) == STDOUT:
        for start in range(0, max(len(frame), 1), 100_000):
            text = _inert(frame[start : start + 100_000]).write_csv(include_header=not start)
            sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
        return
    with replacing(path) as temporary:
        _WRITERS[temporary.suffix.lower()](frame, temporary)


def _inert(frame: pl.DataFrame) -> pl.DataFrame:
    texts = frame.select(cs.string() | cs.categorical() | cs.enum())
    frame = frame.with_columns(_quoted(text) for text in texts)
    names = _quoted(pl.Series(frame.columns, dtype=pl.String))
    return frame.rename(dict(zip(frame.columns, names, strict=True)))


def _quoted(text: pl.Series) -> pl.Series:
    distinct = text if text.dtype == pl.String else text.unique().cast(pl.String)
    if not distinct.str.contains(f"^{FORMULA}").any():
        return text
    text = text.cast(pl.String)
    safe = ~text.str.contains(f"^{FORMULA}") | text.str.contains(_PLAIN_NUMBER)
    return text.zip_with(safe, "'" + text)


class _Exact(float):
    """XlsxWriter asks a float for 16 digits, and some need 17."""

    def __format__(self, spec: str) -> str:
        return repr(self)


def _without_pictures(frame: pl.DataFrame) -> tuple[pl.DataFrame, dict[int, BytesIO]]:
    """Those of a bank's pictures that a cell can show, by row. As text, few would fit in one."""
    if frame.schema.get("picture") != pl.String:
        return frame, {}
    from xlsxwriter.image import Image

    cells, found = frame["picture"].to_list(), {}
    for place, cell in enumerate(cells):
        with suppress(Exception):  # XlsxWriter has errors of every type for what it cannot place.
            content = b64decode(cell.partition(",")[2], validate=True)
            kind = Image(BytesIO(content)).image_type.lower()
            if kind != "bmp" and cell == f"data:image/{kind};base64,{b64encode(content).decode()}":
                cells[place], found[place + 1] = None, BytesIO(content)
    return frame.with_columns(pl.Series("picture", cells, pl.String)), found


def _write_xlsx(frame: pl.DataFrame, path: Path) -> None:
    from xlsxwriter import Workbook

    frame, pictures = _without_pictures(frame)
    texts = frame.select(cs.string())
    longest = {t.name: int(t.str.len_chars().fill_null(0).to_numpy().max(initial=0)) for t in texts}
    too_long = max(longest.values(), default=0) > _CELL_LENGTH
    if len(frame) > _SHEET_ROWS or frame.width > _SHEET_COLUMNS or too_long:
        raise InputError("the table or one of its cells is too large for Excel; use .csv")
    settings = {"constant_memory": True, "nan_inf_to_errors": True, "remove_timezone": True}
    with Workbook(path, settings | {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        # Text is never taken for a formula or a link, and what is typed beside it stays text.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.add_write_handler(float, lambda s, r, c, x, _=None: s.write_number(r, c, _Exact(x)))
        as_text = book.add_format({"num_format": "@"})
        for place, name in enumerate(frame.columns):
            width = min(max(len(name), longest.get(name, 0), 10) + 2, 50)
            sheet.set_column(place, place, width, as_text if name in longest else None)
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        for row, cells in enumerate(frame.iter_rows(), 1):
            sheet.write_row(row, 0, cells)
            if picture := pictures.get(row):
                sheet.set_row(row, _PICTURE_POINTS)
                sheet.embed_image(
                    row, frame.columns.index("picture"), f"{row}", {"image_data": picture}
                )


_WRITERS: dict[str, Callable[[pl.DataFrame, Path], None]] = {
    ".csv": lambda frame, path: _inert(frame).write_csv(path),
    ".tsv": lambda frame, path: _inert(frame).write_csv(path, separator="\t"),
    ".xlsx": _write_xlsx,
    ".parquet": lambda frame, path: frame.write_parquet(path),
    ".json": lambda frame, path: frame.write_json(path),
}
