"""Prometheus metrics. A label is an operation's name or a status, and never a caller's text.

Several workers keep their counts in files of one folder, and whichever is asked adds them up.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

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


def exposition() -> bytes:
    """The counts of all workers since the service started, in Prometheus's text format."""
    if _FOLDER_VARIABLE not in os.environ:
        return generate_latest(_registry)
    MultiProcessCollector(everyone := CollectorRegistry())  # type: ignore[no-untyped-call]
    return generate_latest(everyone)


@contextmanager
def shared_by_workers() -> Iterator[None]:
    """Workers spawned in this block count together. The library reads the variable at import."""
    with tempfile.TemporaryDirectory(prefix="cat-engine-metrics-") as folder:
        os.environ[_FOLDER_VARIABLE] = folder
        try:
            yield
        finally:
            del os.environ[_FOLDER_VARIABLE]
