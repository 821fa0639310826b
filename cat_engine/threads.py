"""Sharing the cores."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import TypeVar

import numpy  # noqa: F401 (the controller finds only the libraries that are loaded)
from threadpoolctl import ThreadpoolController

Part = TypeVar("Part")
Result = TypeVar("Result")
_MOST_THREADS = 8  # Beyond this they only wait for Python's lock.
_controller = cache(ThreadpoolController)  # Finding the libraries takes milliseconds.


def usable_cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager[object]:
    """Hold BLAS to one thread. Our matrices are small, so it is blocks that run side by side."""
    limit: AbstractContextManager[object] = _controller().limit(limits=1)
    return limit


def side_by_side(
    job: Callable[[Part], Result], parts: Sequence[Part], fewest: int = 8
) -> Iterator[Result]:
    """Like `map`, on several cores if there are the `fewest` parts that repay starting threads.

    Results come in order, so their sum never varies.
    """
    if len(parts) < fewest:
        yield from map(job, parts)
        return
    with one_blas_thread(), ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as threads:
        yield from threads.map(job, parts)
