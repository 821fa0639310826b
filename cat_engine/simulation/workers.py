"""Where blocks run: here, on threads, in processes, or on a Dask cluster."""

import os
import pickle
import signal
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from cat_engine.errors import InputError

J = TypeVar("J")
B = TypeVar("B")
R = TypeVar("R")
MAX_WORKERS = 1024
CONNECT_SECONDS = 10


def cores(workers: int | None) -> int:
    if workers is None:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )
    if not isinstance(workers, int) or not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}")
    return workers


def in_order(
    work: Callable[[J, B], R],
    tasks: Iterable[tuple[J, B]],
    workers: int,
    cluster: str | None = None,
    processes: bool = False,
) -> Generator[R, None, None]:
    """`work(job, block)` for each task. Only a few results are ever waiting, and other processes
    unpack each job once."""
    with threadpool_limits(1):  # The blocks are what runs side by side.
        if workers == 1 and not cluster:
            yield from (work(job, block) for job, block in tasks)
        elif cluster or processes:
            import cloudpickle  # It also carries a rule that was defined in a notebook.

            packed = lru_cache(maxsize=1)(cloudpickle.dumps)
            calls = ((_unpacked_work, work, packed(job), block) for job, block in tasks)
            with _dask(cluster) if cluster else _processes(workers) as (executor, slots):
                yield from _results(executor, calls, slots)
        else:
            with _threads(workers) as executor:
                yield from _results(executor, ((work, *task) for task in tasks), workers)


def _results(executor: Executor, calls: Iterable[tuple[Any, ...]], slots: int) -> Iterator[Any]:
    waiting: deque[Future[Any]] = deque()
    for call in calls:
        waiting.append(executor.submit(*call))
        if len(waiting) >= 4 * slots:
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()


_unpacked = lru_cache(maxsize=4)(pickle.loads)


def _unpacked_work(work: Callable[[Any, B], R], job: bytes, block: B) -> R:
    return work(_unpacked(job), block)


@contextmanager
def _threads(workers: int) -> Iterator[Executor]:
    executor = ThreadPoolExecutor(workers)
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


@contextmanager
def _processes(workers: int) -> Iterator[tuple[Executor, int]]:
    """Unlike `multiprocessing`, loky neither forks nor runs the user's script again."""
    from loky import ProcessPoolExecutor

    single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    executor = ProcessPoolExecutor(workers, initializer=_ignore_interrupts, env=single)
    try:
        yield executor, workers
    finally:
        executor.shutdown(kill_workers=True)


def _ignore_interrupts() -> None:
    """Ctrl-C is for the parent, which then ends its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def _dask(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask: in a clone, pip install '.[cluster]'") from None
    try:
        client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            warnings.warn(f"the cluster at {address} has no workers yet; waiting", stacklevel=2)
        yield client.get_executor(pure=False), max(threads, 16)
