"""Why the store did not do something. No message holds a password."""

from cat_engine.errors import InputError


class StoreError(InputError):
    """The base of the store's errors."""


class Unavailable(StoreError):
    """The database is full, locked, damaged or out of reach. The same call may work later."""


class Conflict(StoreError):
    """Another writer came first."""


class NotFound(StoreError):
    """Nothing is stored under that id."""
