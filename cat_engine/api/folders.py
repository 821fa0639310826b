"""Where things are: the banks and designs that ship with the package, and the user's own data."""

import csv
import os
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

from cat_engine.bank import Bank, Item

_PACKAGE = Path(__file__).parent.parent
# A wheel holds the folder inside the package; a checkout holds it beside the package.
BUNDLED = next(p for root in (_PACKAGE, _PACKAGE.parent) if (p := root / "item_banks").is_dir())


def bundled_banks() -> dict[str, Path]:
    return {path.parent.name: path for path in sorted(BUNDLED.glob("*/bank.csv"))}


def bundled_designs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("designs/*.toml"))}


def bundled_bank(name: str) -> Bank:
    return _read_own(bundled_banks()[name], name)


def earlier_bank(name: str, fingerprint: str) -> Bank | None:
    """A bundled bank as an earlier release had it, which is kept for the sessions saved on it."""
    for path in BUNDLED.glob("*/earlier/*.csv"):
        if (path.parent.parent.name, path.stem) == (name, fingerprint):
            return _read_own(path, name)
    return None


def _read_own(path: Path, name: str) -> Bank:
    """Our own files are known to be clean, so a test's start need not wait for the table reader."""
    items = []
    with path.open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            record: dict[str, Any] = {column: cell for column, cell in row.items() if cell}
            record |= {k: float(record[k]) for k in ("a", "b", "c", "d", "seconds") if k in record}
            record["a"] *= float(record.pop("scaling"))
            items.append(Item.from_record(record))
    return Bank(items, name)


def home() -> Path:
    """The folder for sessions and fitted exposure controls. `CAT_ENGINE_HOME` moves it."""
    return Path(os.environ.get("CAT_ENGINE_HOME") or user_data_path("cat-engine", appauthor=False))


def database() -> Path:
    """The store of sessions that is used unless another is named."""
    return home() / "sessions.db"
