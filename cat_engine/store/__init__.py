"""Saved sessions, in SQLite or PostgreSQL."""

from cat_engine.store.database import Conflict, Damaged, NotFound, Refused, StoreError, Unavailable
from cat_engine.store.store import Store
from cat_engine.store.summaries import Summary

__all__ = [
    "Conflict",
    "Damaged",
    "NotFound",
    "Refused",
    "Store",
    "StoreError",
    "Summary",
    "Unavailable",
]
