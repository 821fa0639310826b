"""Where blocks run: here, in a second thread, in other processes, or on a Dask cluster.

A step is many short NumPy calls, between which threads wait for Python's global interpreter lock.
So a second thread adds only part of a core, and a third nothing. A process adds a whole one, but is
slow to start.
"""

import pickle
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar, cast

import cloudpickle  # Unlike pickle, it carries a rule that was defined in a notebook.

from cat_engine.errors import InputError
from cat_engine.threads import one_blas_thread, usable_cores

J = TypeVar("J")
B = TypeVar("B")
R = TypeVar("R")
MAX_WORKERS = 1024
CONNECT_SECONDS = 10
_SAMPLE_SECONDS = 0.05
_START_SECONDS = 0.7  # Each new process needs this much work left to be worth starting.
_QUEUED = 2  # Blocks for each process, so that none waits for its next.


def cores(workers: int | None) -> int:
    if workers is None:
        return usable_cores()
    if not isinstance(workers, int) or not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}")
    return workers


def on_cores(
    work: Callable[[J, B], R],
    tasks: Iterable[tuple[J, B]],
    count: int,
    workers: int,
    seconds: float = 0.0,
) -> Generator[R, None, None]:
    """`work(job, block)` for each of `count` tasks, in order.

    This thread sets to work at once, and a second one helps. Processes take that one's place if the
    work looks long enough: by `seconds`, the least that it is known to take, or else by the first
    blocks. They take blocks only once they are ready, so a short job never waits for them.
    """
    line, helped, done = _Line(work, tasks, 8 * _QUEUED * workers), False, 0
    ready = threading.Event()  # That a process is.
    with one_blas_thread(), ExitStack() as stack:
        if min(workers, count) > 1 and seconds < _START_SECONDS:
            stack.enter_context(_second_thread(line, until=ready))
        while True:
            if done <= 1:  # The first block also builds tables.
                started, first = time.perf_counter(), line.begun
            elif (spent := time.perf_counter() - started) > _SAMPLE_SECONDS:
                seconds = spent * (count - line.begun) / max(1, line.begun - first)
            others = min(workers - 1, count - line.begun - 1, int(seconds / _START_SECONDS))
            if others > 0 and not helped:
                helped = True
                stack.enter_context(_helping(line, others, ready))
            if task := line.take(patient=False):
                task.result.set_result(work(task.job, task.block))
                done += 1
            elif not line.taken:
                return
            else:
                wait([line.taken[0].result])
            while line.taken and line.taken[0].result.done():
                yield line.next_result()


class _Task(NamedTuple):
    job: Any
    block: Any
    result: Future[Any]


class _Line(Generic[R]):
    """Tasks that threads take in order, with at most `limit` whose results are not handed on."""

    def __init__(
        self, work: Callable[..., R], tasks: Iterable[tuple[Any, Any]], limit: int
    ) -> None:
        self.work, self._tasks, self._limit = work, iter(tasks), limit
        self.taken: deque[_Task] = deque()
        self.begun = 0
        self._change = threading.Condition()

    def take(self, patient: bool) -> _Task | None:
        """None if there are no more or, unless it is `patient`, no room."""
        with self._change:
            room = self._change.wait_for(
                lambda: len(self.taken) < self._limit, None if patient else 0
            )
            if not room or (following := next(self._tasks, None)) is None:
                return None
            self.taken.append(task := _Task(*following, Future()))
            self.begun += 1
            return task

    def serve(self, work: Callable[[Any, Any], R], until: Callable[[], bool] = bool) -> None:
        """Do tasks in this way, while there are any."""
        while not until() and (task := self.take(patient=True)):
            try:
                task.result.set_result(work(task.job, task.block))
            except BaseException as error:  # Such as a job that cannot be pickled.
                task.result.set_exception(error)

    def next_result(self) -> R:
        """A block that failed elsewhere runs again here, where a rule's error is easier to read."""
        with self._change:
            job, block, result = self.taken.popleft()
            self._change.notify()
        return self.work(job, block) if result.exception() else cast(R, result.result())

    def close(self) -> None:
        with self._change:
            self._tasks, self._limit = iter(()), sys.maxsize
            self._change.notify_all()


@contextmanager
def _second_thread(line: _Line[Any], until: threading.Event) -> Iterator[None]:
    with ThreadPoolExecutor(1) as threads:
        serving = threads.submit(line.serve, line.work, until.is_set)
        try:
            yield
        finally:
            line.close()
    serving.result()


@contextmanager
def _helping(line: _Line[Any], count: int, ready: threading.Event) -> Iterator[None]:
    """Other processes, which threads keep fed while this one is busy with a block of its own."""
    packed = lru_cache(maxsize=2)(cloudpickle.dumps)

    def send(job: object, block: object) -> Any:
        return executor.submit(_unpacked_work, line.work, packed(job), block).result()

    def feed(loaded: Future[None]) -> None:
        wait([loaded])
        ready.set()
        line.serve(send)

    with ThreadPoolExecutor(_QUEUED * count) as threads, _processes(count) as executor:
        try:
            loads = [executor.submit(_load, line.work.__module__) for _ in range(count)]
            feeders = [threads.submit(feed, loaded) for loaded in loads * _QUEUED]
            yield
        finally:
            line.close()
    for feeder in feeders:
        feeder.result()


def on_cluster(
    work: Callable[[J, B], R], tasks: Iterable[tuple[J, B]], address: str
) -> Generator[R, None, None]:
    """`work(job, block)` for each task, in order. Only a few results are ever waiting."""
    waiting: deque[Future[R]] = deque()
    packed = lru_cache(maxsize=1)(cloudpickle.dumps)
    with _dask(address) as (executor, slots):
        for job, block in tasks:
            waiting.append(executor.submit(_unpacked_work, work, packed(job), block))
            if len(waiting) >= 4 * slots:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


_unpacked = lru_cache(maxsize=2)(pickle.loads)


def _unpacked_work(work: Callable[[Any, B], R], job: bytes, block: B) -> R:
    return work(_unpacked(job), block)


def _load(module: str) -> None:
    import_module(module)
    import_module("scipy.special")


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    """Unlike `multiprocessing`, loky neither forks nor runs the user's script again."""
    from loky import ProcessPoolExecutor

    single = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    # Ctrl-C is for the parent, which then ends its workers.
    ignore_interrupt = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
    executor = ProcessPoolExecutor(count, env=single, **ignore_interrupt)
    try:
        yield executor
    finally:
        executor.shutdown(kill_workers=True)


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
