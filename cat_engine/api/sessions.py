"""What the front ends that give tests share: the store, and what a design will ask."""

import os
from pathlib import Path

from cat_engine.adaptive.design import Design
from cat_engine.api import folders
from cat_engine.bank import Bank, Item
from cat_engine.store import Store, Unavailable
from cat_engine.store.database import Database, parse_location


def open_store(db: str | os.PathLike[str] | None = None) -> Store:
    """Open a SQLite file or a `postgresql://` URL, making its tables on first use.

    The default is `sessions.db` in the user's data folder.
    """
    if db is None:
        db = folders.home() / "sessions.db"
        try:
            db.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Unavailable(f"cannot make the folder {db.parent}: {error.strerror}") from None
    return Store(Database(parse_location(db if isinstance(db, str) else Path(db))))


def default_design(bank: Bank) -> str:
    """Questions without parameters cannot adapt, so they are all given."""
    return "standard" if any(item.scored for item in bank) else "whole-bank"


def givable(bank: Bank, design: Design) -> list[Item]:
    """The items that a test could come to, known before any of its tables is built."""
    listed, sections = set(design.items) or bank, design.sections or bank.sections
    return [
        item
        for item in bank
        if item.id in listed and item.section in sections and (item.scored or design.tryout)
    ]
