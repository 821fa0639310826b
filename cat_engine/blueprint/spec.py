"""A design's `[content]` table."""

from cat_engine.spec import Spec


class Blueprint(Spec):
    """What a test must and must not hold."""
