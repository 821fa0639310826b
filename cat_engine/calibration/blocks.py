"""Work on the people, block by block."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from cat_engine.threads import one_blas_thread

Part, Result = TypeVar("Part"), TypeVar("Result")
_MOST_THREADS = 4  # Beyond this they only wait for Python's lock.
_FEWEST_PARTS = 8  # that repay starting the threads


def side_by_side(job: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
    """Like `map`, on several cores. Results come in order, so their sum never varies."""
    if len(parts) < _FEWEST_PARTS:
        yield from map(job, parts)
        return
    with one_blas_thread(), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        yield from threads.map(job, parts)
