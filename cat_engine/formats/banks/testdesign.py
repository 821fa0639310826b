"""TestDesign's constraints as a design file, read as its `loadConstraints` reads them."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import tomli_w

from cat_engine.bank import Bank
from cat_engine.blueprint import Blueprint, Columns, Count
from cat_engine.errors import InputError
from cat_engine.formats.banks.imported import check_supported
from cat_engine.formats.banks.r_conditions import Attributes, Selection, Where
from cat_engine.formats.notation import Unsupported
from cat_engine.formats.tables import Table, read_table
from cat_engine.formats.tables.table import plain
from cat_engine.spec import explained

MAX_CONSTRAINTS = 10_000
STIMULUS = "STID"
"""The attribute that says which passage an item belongs to."""

_TYPES = {
    **dict.fromkeys(("number", "count"), "counts"),
    "include": "required",
    **dict.fromkeys(("exclude", "not", "notinclude"), "excluded"),
    **dict.fromkeys(("enemy", "xor", "mutuallyexclusive"), "enemies"),
    **dict.fromkeys(("allornone", "iif"), "all_or_none"),
}
_STIMULI = ("stimulus", "passage", "set", "testlet")
_PER_TEST = ("", "test", "per test")
_PER_STIMULUS = tuple(f"per {word}" for word in _STIMULI)


def constraints_as_design(
    source: object, bank: Bank, encoding: str | None, skip_unsupported: bool
) -> str:
    """The text of a design file with the test's length and its content rules."""
    table = read_table(source, encoding, MAX_CONSTRAINTS)
    design, unsupported = _Design(bank), {}
    for name, row in _rows(table):
        try:
            design.add(name, row)
        except Unsupported as reason:
            unsupported[name] = str(reason)
    check_supported(table.name, "constraints", unsupported, skip_unsupported)
    if not design.length:
        raise InputError(f"{table.name} needs a Number of Item, without a condition, with LB = UB")
    if "sets" in design.content and "items" not in design.content["sets"]:
        raise InputError(
            f"{table.name} has constraints on stimuli, so it needs a Number of Item with the "
            "condition Per Stimulus; limits in a table of stimuli are not read"
        )
    with explained(table.name):
        Blueprint.model_validate(design.content)
    stopping = {"total_items": design.length}
    return tomli_w.dumps({"version": 1, "stopping": stopping, "content": design.content})


def _rows(table: Table) -> Iterator[tuple[str, Table]]:
    """Each constraint that is switched on: its name, and a table of its row alone."""
    named, switch = table.find("CONSTRAINT_ID", "CONSTRAINT"), table.find("ONOFF")
    for number in table.rows:
        row = table.filter(table.rows == number)
        if not (switch and _cell(row, switch).upper() == "OFF"):
            yield (named and _cell(row, named)) or f"row {number}", row


def _cell(row: Table, column: str) -> str:
    return str(row.text(row.require(column))[0])


def _limits(row: Table) -> dict[str, int]:
    limits = {}
    for limit, column in (("min", row.require("LB")), ("max", row.require("UB"))):
        value = row.numbers(column)
        row.refuse((value < 0) | (value % 1 != 0), column, "{} is not a number of items")
        limits[limit] = int(value[0])
    if limits["min"] > limits["max"]:
        raise row.error(0, row.require("LB"), "LB is above UB")
    return limits


class _Design:
    """A length and a `[content]` table, which grow by a constraint at a time."""

    def __init__(self, bank: Bank) -> None:
        self.bank, self.attributes, self.columns = bank, Attributes(bank), Columns(bank)
        self.length, self.content = 0, dict[str, Any]()

    def add(self, name: str, row: Table) -> None:
        kind, what, condition = (_cell(row, column) for column in ("TYPE", "WHAT", "CONDITION"))
        key, scope = _TYPES.get(plain(kind)), " ".join(condition.lower().split())
        of_items = what.lower() == "item"
        if plain(kind) == "order" and of_items:
            if (column := self.attributes.find(condition)) is None:
                raise row.error(
                    0, row.require("CONDITION"), f"the bank has no column {condition!r}"
                )
            self.content["order"] = column
            return
        if key is None or not (of_items or what.lower() in _STIMULI):
            raise Unsupported(f"{kind} of {what}")
        if key == "counts" and scope in _PER_TEST and of_items:
            self._set_length(row)
        elif key == "counts" and scope in (_PER_STIMULUS if of_items else _PER_TEST):
            self._limit_sets(row, "items" if of_items else "per_section")
        elif not of_items:
            raise Unsupported(f"{kind} of {what}, with a condition on the table of stimuli")
        else:
            limits = _limits(row) if key == "counts" else {}
            for where in self._wheres(row, by_value=bool(limits)):
                entry = {"name": name, "where": where, **limits} if limits else where
                self.content.setdefault(key, []).append(entry)

    def _set_length(self, row: Table) -> None:
        low, high = _limits(row).values()
        if low != high or self.length not in (0, high):
            raise row.error(0, row.require("UB"), "a test has one length, with LB = UB")
        self.length = high

    def _limit_sets(self, row: Table, key: str) -> None:
        if (column := self.attributes.find(STIMULUS)) is None:
            message = f"stimuli need the attribute {STIMULUS}: give `attributes=`"
            raise row.error(0, row.require("WHAT"), message)
        sets, limits = self.content.setdefault("sets", {"by": column}), _limits(row)
        held = sets.get(key, limits)  # Both of two such rows must hold.
        sets[key] = {"min": max(held["min"], limits["min"]), "max": min(held["max"], limits["max"])}

    def _wheres(self, row: Table, by_value: bool) -> list[Where]:
        """The row's condition; or, for a count of a column's bare name, one for each value."""
        condition = _cell(row, "CONDITION")
        try:
            if by_value and (column := self.attributes.find(condition)):
                selections = self.attributes.by_value(column)
            else:
                selections = [self.attributes.select(condition)]
        except InputError as error:
            raise row.error(0, row.require("CONDITION"), str(error)) from None
        if not all(selection.true.any() for selection in selections):
            raise Unsupported("a condition that no item of the bank meets")
        return list(map(self._where, selections))

    def _where(self, selection: Selection) -> Where:
        """In the condition's own terms if a design reads those as R does, or else by id."""
        if selection.where:
            try:
                with warnings.catch_warnings(action="error"):
                    matched = self.columns.matching(Count(where=selection.where, min=1).where)
                if np.array_equal(matched, selection.true):
                    return selection.where
            except (InputError, UserWarning, ValueError):
                pass
        return {"id": [self.bank.ids[position] for position in np.flatnonzero(selection.true)]}
