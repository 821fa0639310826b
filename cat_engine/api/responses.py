"""People's answers from files, data frames and arrays."""

from typing import TypeAlias, Unpack

from cat_engine.api.banks import BankSource, load_bank
from cat_engine.bank import Responses
from cat_engine.formats.responses.reading import (
    load_sheet,
    read_responses,
    shared_columns,
)
from cat_engine.formats.responses.rules import Reading
from cat_engine.formats.responses.sheet import person_column, person_ids
from cat_engine.types import TableSource

__all__ = [
    "Reading",
    "ResponseSource",
    "load_responses",
    "load_sheet",
    "person_column",
    "person_ids",
    "shared_columns",
]

ResponseSource: TypeAlias = Responses | TableSource
"""`Responses`, or a table of answers: a path, a data frame, an array, rows or columns."""


def load_responses(
    source: ResponseSource, bank: BankSource | None = None, **reading: Unpack[Reading]
) -> Responses:
    """Read and mark people's answers.

    A line that says how each table's columns were used is logged at level INFO, on the logger
    `cat_engine.formats`.

    Args:
        source: A wide table with a row for each person, a long table of id, item and response,
            or answer strings.
        bank: If given, each column must be one of its items, and its keys mark any letters.
        **reading: Which column is which, the key, and what blanks and codes mean. See `Reading`.

    Returns:
        The scored answers, with any ids, groups, weights and frequencies.

    Raises:
        InputError: If the source cannot be read, or a cell or column is not explained.
    """
    return read_responses(source, None if bank is None else load_bank(bank), reading)
