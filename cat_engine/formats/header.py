"""Where a table starts in a grid of cells: below any title, and with a header or without."""

import re
from collections.abc import Sequence

from cat_engine.formats.spellings import BLANKS

Row = Sequence[str]

HEAD_ROWS = 100
"""How many rows are looked at."""

_TITLE_ROWS = 10
_NUMBER = re.compile(r"[+\-−]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_ID_NAME = re.compile(
    r"(?i)(person|student|examinee|candidate|subject|respondent|name)?[ _.]?(id)?"
)
_ANSWER_STRING = re.compile(r"[0-9A-H.*_-]{2,}|[0-9a-h.*_-]{6,}|(.* )?[0-9A-H.*_ -]{5,}")


def find_header(head: Sequence[Row]) -> tuple[int, bool]:
    """The index of the table's first row, and whether that row is a header."""
    rows = {n: [cell.strip() for cell in row] for n, row in enumerate(head)}
    widest = max((_filled(row) for row in rows.values() if not _is_comment(row, 0)), default=0)
    rows = {n: row for n, row in rows.items() if any(row) and not _is_comment(row, widest)}
    if not rows:
        return 0, False
    places, grid = list(rows), list(rows.values())
    widest = max(map(_filled, grid))
    first = next(n for n in range(len(grid)) if not _is_title(grid[n], grid[n + 1 :], widest))
    if not _is_data(grid[first], grid[first + 1 :]):
        return places[first], True
    # With no header below it, a short first row is not a title: no row is dropped on a guess.
    return places[0], not _is_data(grid[0], grid[1:])


def _is_comment(row: Row, widest: int) -> bool:
    """NumPy starts a header with # too, and that has a cell for each column."""
    return any(row) and row[0].startswith("#") and (_filled(row) != widest or widest == 1)


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _is_title(row: Row, below: Sequence[Row], widest: int) -> bool:
    if not below or _filled(row) == widest:
        return False
    row_names = not row[0] and bool(below[0][0])
    width = _filled(row) + row_names
    if width == 1 < widest or (width < _filled(below[0]) and 2 * width <= widest):
        return True
    for place, other in enumerate(below[:_TITLE_ROWS]):
        if _is_data(other, below[place + 1 :]):
            break
        if width < _filled(other) == widest:
            return not any(map(_NUMBER.fullmatch, other))
    return False


def is_value(cell: str) -> bool:
    """Whether a cell could be an answer or a parameter."""
    words = (*BLANKS, "TRUE", "FALSE")
    return len(cell) == 1 or cell.upper() in words or bool(_NUMBER.fullmatch(cell))


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """A header may look like data, as `a,b,c` and `id,1,2,3` do, but its names differ and are not
    found among the cells below."""
    if len(row) <= 2 and all(_ANSWER_STRING.fullmatch(r[-1][-200:]) for r in (row, *below[:1])):
        return True
    labelled = not (row[0] and is_value(row[0]))
    cells = [cell for cell in row[labelled:] if cell]
    if not cells or not all(map(is_value, cells)):
        return False
    counting = cells in [[str(start + n) for n in range(len(cells))] for start in (0, 1)]
    if (len(row[0]) > 1 and _ID_NAME.fullmatch(row[0])) or (
        counting and (len(cells) > 2 or not row[0])
    ):
        return False
    seen = {cell for other in below for cell in other[labelled:]}
    names = len(set(cells)) == len(cells) and all(c.isalnum() and c != "0" for c in cells)
    return not names or set(cells) <= seen or (not below and row[0].isdigit())
