"""The memory that a worker's requests share with the OCR networks."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from service.errors import ApiError, make_overloaded_error

BODY_COPY_FACTOR = 1.5  # a body is copied as it is joined and parsed
OCR_BYTES = 600 << 20  # the networks, their cached kernels, and the recognition of one page


class MemoryBudget:
    """Counts the bytes of request bodies and decoded images. Thread-safe.

    The request limits alone are planned to fit the worker's memory, because many services never
    use OCR. The budget therefore rejects nothing until `reserve_for_ocr`.
    """

    def __init__(self) -> None:
        self.available_bytes = math.inf  # for requests and OCR together
        self._capacity_bytes = math.inf  # for requests
        self._reserved_bytes = 0.0
        self._lock = threading.Lock()

    def set_worker_memory(self, total_bytes: int) -> None:
        """Call it once the model and the gallery are loaded, since their memory is subtracted."""
        import psutil  # an embedded server does not need it

        self.available_bytes = total_bytes - psutil.Process().memory_info().rss

    def check_capacity(self, byte_count: float) -> None:
        """Raise a 429 if `byte_count` more bytes do not fit now, or a 503 if they never will."""
        if self._reserved_bytes + byte_count > self._capacity_bytes:
            raise _make_rejection("The request", byte_count, self._capacity_bytes)

    def reserve(self, byte_count: float, *, can_reject: bool = True) -> None:
        with self._lock:
            if can_reject:
                self.check_capacity(byte_count)
            self._reserved_bytes += byte_count

    def release(self, byte_count: float) -> None:
        with self._lock:
            self._reserved_bytes -= byte_count

    @contextmanager
    def reserve_temporarily(self, byte_count: float) -> Iterator[None]:
        self.reserve(byte_count)
        try:
            yield
        finally:
            self.release(byte_count)

    def reserve_for_ocr(self) -> None:
        """Subtract OCR_BYTES from the capacity, permanently. Call it before the networks load."""
        with self._lock:
            if self._reserved_bytes + OCR_BYTES > self.available_bytes:
                raise _make_rejection("OCR", OCR_BYTES, self.available_bytes)
            self._capacity_bytes = self.available_bytes - OCR_BYTES


def _make_rejection(subject: str, byte_count: float, capacity_bytes: float) -> ApiError:
    if byte_count <= capacity_bytes:
        return make_overloaded_error()
    return ApiError(
        503,
        "out_of_memory",
        f"{subject} needs {byte_count / 2**20:,.0f} MiB, and the worker has "
        f"{max(capacity_bytes, 0) / 2**20:,.0f} MiB for it. Give the server more memory.",
    )
