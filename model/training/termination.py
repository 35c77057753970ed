"""Deferring SIGTERM until the trainer has saved a checkpoint."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class TerminatedError(Exception):
    """Training stopped on SIGTERM, after saving a checkpoint."""


@contextmanager
def defer_sigterm() -> Iterator[threading.Event]:
    """Yield an event that SIGTERM sets. If the block then ends normally, the signal is resent."""
    received = threading.Event()
    previous_handler = signal.signal(signal.SIGTERM, lambda *_: received.set())
    try:
        yield received
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
    if received.is_set():
        signal.raise_signal(signal.SIGTERM)
