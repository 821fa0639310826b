"""Where the user's own data lives."""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    """The folder for sessions and fitted exposure controls. `CAT_ENGINE_HOME` moves it."""
    return Path(os.environ.get("CAT_ENGINE_HOME") or user_data_path("cat-engine", appauthor=False))
