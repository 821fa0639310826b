"""How many things a set of items measures, and which of its strands can be pooled.

The name is not `dimensions`, because importing that would hide the function of the same name.
"""

from cat_engine.dimensionality.analysis import ALL, Findings, Structure, analyse
from cat_engine.dimensionality.confirmatory import Indices
from cat_engine.dimensionality.strands import POOL_AT, REVERSED, from_prefixes

__all__ = [
    "ALL",
    "POOL_AT",
    "REVERSED",
    "Findings",
    "Indices",
    "Structure",
    "analyse",
    "from_prefixes",
]
