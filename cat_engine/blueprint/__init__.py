"""Content constraints and their solver."""

from cat_engine.blueprint.spec import Blueprint

__all__ = ["Blueprint"]
