"""Any table, from a file or from memory."""

from typing import Any, TypeAlias

from cat_engine.formats.reading import read_table
from cat_engine.formats.table import Table

TableSource: TypeAlias = Any
"""A path, a Polars or pandas frame, an array, a list of rows or a dict of columns."""


def load_table(source: TableSource, encoding: str | None = None) -> Table:
    """A table whose columns can be asked for as text, numbers or dates."""
    return read_table(source, encoding)
