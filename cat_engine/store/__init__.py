"""Saved sessions, in SQLite or PostgreSQL."""

from cat_engine.store.errors import Conflict, NotFound, StoreError, Unavailable
from cat_engine.store.records import Summary
from cat_engine.store.store import Store

__all__ = ["Conflict", "NotFound", "Store", "StoreError", "Summary", "Unavailable"]
