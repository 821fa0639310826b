"""The HTTP service: a small JSON API, and the 1EdTech CAT API, over one store."""

from cat_engine.server.app import create_app
from cat_engine.server.run import Options, serve

__all__ = ["Options", "create_app", "serve"]
