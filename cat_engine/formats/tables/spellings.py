"""Blanks, numbers and dates as people and spreadsheets spell them."""

from collections.abc import Iterable
from functools import cache
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from cat_engine.types import Bools, Floats

DateOrder = Literal["dmy", "mdy"]
ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")
BLANKS = ("", ".", "NA", "N/A", "#N/A", "<NA>", "NAN", "NULL", "#NULL!")
"""In upper case. They are blanks where a number, a date or an answer is expected, not in text."""
FORMULA = r"'*[=+\-@\t\r]"
"""How a cell starts if a spreadsheet would run it. In CSV it gets an apostrophe before it."""

_TIME = r"[ t,]+\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|[+-]\d\d:?\d\d)?$"
_CLEAR_DATES = ("%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d")
_DATES = {"dmy": (*_CLEAR_DATES, "%d %m %Y"), "mdy": (*_CLEAR_DATES, "%m %d %Y")}
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"


def is_blank(text: pl.Series) -> Bools:
    return text.str.to_uppercase().is_in(BLANKS).to_numpy()


def first_spellings(text: pl.Series) -> pl.Series:
    """Each cell as the first that differs from it only in case, spaces, Unicode form, a final
    point, or the zeros around a whole number."""
    if not text.str.contains("[^0-9a-z_-]|^0[0-9]").any():
        return text
    folded = pl.first().str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s|\.$", "")
    folded = folded.str.replace(r"^0*(\d+?)(\.0+)?$", "$1")
    return text.to_frame().select(pl.first().first().over(folded)).to_series()


def decimal_mark(cells: pl.Series, semicolons: bool) -> str | None:
    """The mark that settles `1,234` and `1.234` in a table with these cells, if they show it."""
    cells = cells.str.strip_chars()
    clear = cells.filter(~cells.str.contains(_EITHER_MARK))
    shown = [m for m in ".," if clear.str.contains(rf"^[+\-−]?\d*[{m}]\d+$").any()]
    if len(shown) == 1:
        return shown[0]
    return "," if semicolons and not shown and cells.str.contains(r"^\d+,\d+$").any() else None


def numbers(text: pl.Series, mark: str | None) -> tuple[Floats, Bools]:
    """The values, with NaN for what is none, and the cells that can be read in two ways."""
    values = text.cast(pl.Float64, strict=False)
    if mark != "," and values.null_count() == (text == "").sum():
        return values.to_numpy(writable=True), np.zeros(len(text), bool)
    text = text.str.replace("^[−–]", "-")
    # 1.234 is taken as written unless the table has decimal commas, and 1,234 only if it has.
    unclear = text.str.contains(_EITHER_MARK) & text.str.contains(r"\." if mark == "," else ",")
    for point, thousands in ((".", ","), (",", r"\.")):
        grouped = text.str.contains(
            rf"^[+-]?[1-9]\d?\d?([{thousands}\s'’]\d{{3}})+([{point}]\d+)?$"
        )
        grouped &= ~text.str.contains(_EITHER_MARK)
        text = text.str.replace_all(rf"[{thousands}\s'’]", "").zip_with(grouped, text)
    values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    return np.where(unclear.to_numpy(), np.nan, values.to_numpy()), unclear.to_numpy()


def dates(text: pl.Series, orders: Iterable[DateOrder]) -> list[NDArray[np.datetime64]]:
    """The days by each order, with NaT for what is none.

    A year needs all four digits, since a guessed century would change someone's age.
    """
    spellings = text.unique()
    parts = (
        spellings.str.to_lowercase()
        .str.replace(_TIME, "")
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1 $2 $3")
        .str.replace(r"(\d)(st|nd|rd|th)\b", "$1")
        .str.replace(r"([a-z]{3})\p{L}*", " $1 ")
        .str.replace_all(r"\W+", " ")
        .str.strip_chars()
    )
    parts = parts.set(~parts.str.contains(r"^\w+ \w+ [1-9]\d{3}$|^[1-9]\d{3} \w+ \w+$"), None)
    read = cache(lambda form: parts.str.to_date(form, strict=False))
    places = text.cast(pl.Enum(spellings)).to_physical().to_numpy()
    days = (pl.select(pl.coalesce(map(read, _DATES[order]))).to_series() for order in orders)
    return [found.to_numpy()[places] for found in days]
