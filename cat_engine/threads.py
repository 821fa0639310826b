"""Sharing the cores."""

from contextlib import AbstractContextManager
from functools import cache

import numpy  # noqa: F401 (the controller finds only the libraries that are loaded)
from threadpoolctl import ThreadpoolController

_controller = cache(ThreadpoolController)  # Finding the libraries takes milliseconds.


def one_blas_thread() -> AbstractContextManager[object]:
    """Hold BLAS to one thread. Our matrices are small, so it is blocks that run side by side."""
    limit: AbstractContextManager[object] = _controller().limit(limits=1)
    return limit
