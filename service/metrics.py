"""Prometheus metrics. Under `clipserve serve` they are stored in files shared by all workers."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, values
from prometheus_client.exposition import generate_latest
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"  # prometheus_client also reads it on each use

# prometheus_client names a process's files by this id, and opens new ones when it changes.
_file_id = f"{os.getpid()}-0"
if os.environ.get(DIRECTORY_VARIABLE):
    Path(os.environ[DIRECTORY_VARIABLE]).mkdir(mode=0o700, parents=True, exist_ok=True)
    values.ValueClass = values.MultiProcessValue(lambda: _file_id)  # type: ignore[no-untyped-call]

REQUESTS = Counter("clipserve_requests", "Requests completed", ["method", "route", "status"])
LATENCY = Histogram(
    "clipserve_request_seconds",
    "Time from a request's headers to its response",
    ["route"],
    buckets=[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30],
)
BATCH_SIZE = Histogram(
    "clipserve_batch_size", "Items in a batch", ["queue"], buckets=[1, 2, 4, 8, 16, 32, 64]
)
QUEUE_DEPTH = Gauge(
    "clipserve_queue_depth", "Jobs waiting for a batch", ["queue"], multiprocess_mode="livesum"
)
GALLERY_SIZE = Gauge(
    "clipserve_gallery_items", "Items in the gallery", multiprocess_mode="mostrecent"
)
MODEL_INFO = Gauge(
    "clipserve_model_info",
    "1 for each model that a live worker serves",
    ["name", "fingerprint", "engine", "precision"],
    multiprocess_mode="livemax",
)
PREDICTIONS = Counter("clipserve_predictions", "Images classified", ["confident"])
RELOADS = Counter("clipserve_reloads", "Reloads on SIGHUP", ["outcome"])
WORKER_RESTARTS = Counter("clipserve_worker_restarts", "Workers replaced after they died")

_model_labels: list[str] = []


def set_model_info(name: str, fingerprint: str, engine: str, precision: str) -> None:
    _model_labels[:] = name, fingerprint, engine, precision
    MODEL_INFO.labels(*_model_labels).set(1)


def count_request(method: str, route: str, status: int, seconds: float) -> None:
    requests, latency = _get_request_series(method, route, status)
    requests.inc()
    latency.observe(seconds)


@cache  # a label lookup is slower than an increment
def _get_request_series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
    return REQUESTS.labels(method, route, status), LATENCY.labels(route)


def ensure_metric_files() -> None:
    """Create new metric files after a fork, or if a temporary-file cleaner has deleted them."""
    global _file_id
    if not (directory := os.environ.get(DIRECTORY_VARIABLE)):
        return
    is_current_process = _file_id.startswith(f"{os.getpid()}-")
    if not (is_current_process and Path(directory, f"counter_{_file_id}.db").exists()):
        with suppress(OSError):
            Path(directory).mkdir(mode=0o700, parents=True, exist_ok=True)
            _file_id = f"{os.getpid()}-{uuid4().hex[:8]}"
            # Open the files now, and not during a request.
            _get_request_series("GET", "/health", 200)[0].inc(0)
            if _model_labels:
                set_model_info(*_model_labels)


def remove_worker_gauges(pid: int | None) -> None:
    """Remove a dead worker's gauges. Its counters stay in the totals."""
    with suppress(FileNotFoundError):
        mark_process_dead(f"{pid}-*")  # type: ignore[no-untyped-call]


def render_metrics() -> bytes:
    if not os.environ.get(DIRECTORY_VARIABLE):
        return generate_latest(REGISTRY)
    ensure_metric_files()
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
