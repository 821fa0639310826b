"""Prometheus metrics. A label is an operation's name or a status, and never a caller's text.

Several workers keep their counts in files of one folder, and whichever is asked adds them up.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_registry = CollectorRegistry()

REQUEST_SECONDS = Histogram(
    "cat_request_seconds",
    "Time taken to reply.",
    ["operation", "status"],
    buckets=(0.005, 0.025, 0.1, 0.25, 1, 5),
    registry=_registry,
)
ANSWERS = Counter("cat_answers", "Items answered, skipped or timed out.", registry=_registry)
FINISHED = Counter("cat_sessions_finished", "Sessions that ended.", registry=_registry)


def exposition(open_sessions: int) -> bytes:
    """The counts of all workers since the service started, in Prometheus's text format."""
    registry = CollectorRegistry()
    if _FOLDER_VARIABLE in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_registry)
    registry.register(_OpenSessions(open_sessions))
    return generate_latest(registry)


class _OpenSessions(Collector):
    def __init__(self, count: int) -> None:
        self._count = count

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("cat_sessions_open", "Sessions that have not ended.", self._count)


@contextmanager
def shared_by_workers() -> Iterator[None]:
    """Workers spawned in this block count together. The library reads the variable at import."""
    with tempfile.TemporaryDirectory(prefix="cat-engine-metrics-") as folder:
        os.environ[_FOLDER_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[_FOLDER_VARIABLE]
