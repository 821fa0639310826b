"""The banks and designs that ship with the package."""

import csv
from pathlib import Path
from typing import Any

from cat_engine.bank import Bank, Item

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the folder inside the package; a checkout holds it beside the package.
FOLDER = next(p for root in (_PACKAGE, _PACKAGE.parent) if (p := root / "item_banks").is_dir())


def banks() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(FOLDER.glob("*/bank.csv"))}


def designs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("designs/*.toml"))}


def bank(name: str) -> Bank:
    """Our own files are known to be clean, so a test's start need not wait for the table reader."""
    items = []
    with banks()[name].open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            record: dict[str, Any] = {column: cell for column, cell in row.items() if cell}
            record |= {k: float(record[k]) for k in ("a", "b", "c", "d", "seconds") if k in record}
            record["a"] *= float(record.pop("scaling"))
            items.append(Item.from_record(record))
    return Bank(items, name)
