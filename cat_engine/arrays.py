"""Names for the array types."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Keys: TypeAlias = NDArray[np.uint64]

Signs: TypeAlias = "NDArray[np.int8] | csr_array[np.int8, tuple[int, int]]"
"""Answers, (people, items): +1 right, -1 wrong, 0 not presented. Dense or sparse alike."""
