"""What any program's file gives: a table of the items that we can use, and why not the others."""

import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cat_engine.errors import InputError, listing
from cat_engine.formats.tables import Table
from cat_engine.types import Ints

Reasons: TypeAlias = NDArray[np.object_]
"""For each row, why it cannot be used, or else empty text."""


class Imported(NamedTuple):
    table: Table
    """The items that we can use."""
    unsupported: dict[str, str]
    """Why each of the others cannot be used, by id."""
    program: str = ""
    roles: Mapping[str, str | None] = MappingProxyType({})
    """The columns whose roles the program's format fixes, and None for a role that it lacks."""
    scaling: float | None = None
    """The only one that the program uses."""
    in_theta: bool = True
    """False if the difficulties are plainly in some scale's own units."""
    numbers: Ints | None = None
    """Each item's place in the file, from 1, if some were left out."""
    model: str = ""
    """That of its items with steps, if the program has only one for such a table."""

    def without(self, reasons: Reasons, ids: str | None) -> "Imported":
        """With the items that have a reason moved to `unsupported`. `ids` is their column."""
        table, lacking = self.table, reasons != ""
        if not lacking.any():
            return self
        numbers = np.arange(1, len(table) + 1) if self.numbers is None else self.numbers
        labels = numbers if ids is None else table.text(ids).to_numpy()
        added = zip(map(str, labels[lacking]), reasons[lacking], strict=True)
        unsupported = self.unsupported | dict(added)
        if lacking.all():
            raise none_usable(table.name, unsupported)
        return self._replace(
            table=table.filter(~lacking), unsupported=unsupported, numbers=numbers[~lacking]
        )


def _by_reason(unsupported: dict[str, str]) -> str:
    """A line for each reason, with its items."""
    items: dict[str, list[str]] = {}
    for item, reason in unsupported.items():
        items.setdefault(reason, []).append(item)
    lines = [f"{reason}: {listing(ids, 20)}" for reason, ids in items.items()]
    more = [f"and {len(lines) - 20:,} more reasons"] * (len(lines) > 20)
    return "".join(f"\n  {line}" for line in lines[:20] + more)


def check_supported(name: str, what: str, unsupported: dict[str, str], skip: bool) -> None:
    """Refuse a file with unsupported items or constraints, or warn that they are left out."""
    if unsupported and not skip:
        raise InputError(f"{name}: {cannot_use(what, unsupported)}")
    if unsupported:
        told = f"{name}: cat-engine cannot use {len(unsupported):,} of the {what}"
        warnings.warn(f"{told}, and left them out{_by_reason(unsupported)}", stacklevel=5)


def cannot_use(what: str, unsupported: dict[str, str]) -> str:
    told = f"cat-engine cannot use {len(unsupported):,} of the {what}{_by_reason(unsupported)}"
    return f"{told}\n`skip_unsupported=True` leaves them out."


def none_usable(name: str, unsupported: dict[str, str]) -> InputError:
    return InputError(f"{name} has no items that cat-engine can use{_by_reason(unsupported)}")
