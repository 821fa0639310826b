"""The store of sessions, from a path or a URL."""

import os
from pathlib import Path

from cat_engine.api import folders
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
