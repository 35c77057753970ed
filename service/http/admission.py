"""Admission control: limits on a worker's concurrent requests and on the bytes they buffer."""

from dataclasses import dataclass

from service.errors import make_overloaded_error
from service.inference.memory_budget import BODY_COPY_FACTOR, MemoryBudget
from service.settings import Limits


@dataclass(slots=True)
class InFlightUsage:
    """The request count and buffered bytes of one worker."""

    limits: Limits
    memory_budget: MemoryBudget
    request_count: int = 0
    byte_count: int = 0

    @property
    def is_under_memory_pressure(self) -> bool:
        return self.byte_count > self.limits.max_bytes_in_flight / 2

    def check_capacity(self, size: int = 0) -> None:
        """Raise a 429 or 503 unless one more request of `size` bytes is within the limits."""
        if self.request_count >= self.limits.max_requests_in_flight:
            raise make_overloaded_error()
        if size:
            if self.byte_count + size > self.limits.max_bytes_in_flight:
                raise make_overloaded_error()
            self.memory_budget.check_capacity(BODY_COPY_FACTOR * size)


@dataclass(slots=True)
class Reservation:
    """One request's part of the worker's usage.

    It counts toward `max_requests_in_flight` only while its handler runs, so slow clients cannot
    exhaust that limit. Its body and response count as bytes while they are in memory.
    """

    usage: InFlightUsage
    is_active: bool = False
    byte_count: int = 0

    def start_processing(self) -> None:
        self.usage.check_capacity()
        self.usage.request_count += 1
        self.is_active = True

    def add(self, size: int, *, can_reject: bool = True) -> None:
        if can_reject and self.usage.byte_count + size > self.usage.limits.max_bytes_in_flight:
            raise make_overloaded_error()
        self.usage.memory_budget.reserve(BODY_COPY_FACTOR * size, can_reject=can_reject)
        self.usage.byte_count += size
        self.byte_count += size

    def release(self) -> None:
        self.usage.request_count -= self.is_active
        if self.byte_count:
            self.usage.byte_count -= self.byte_count
            self.usage.memory_budget.release(BODY_COPY_FACTOR * self.byte_count)
        self.is_active, self.byte_count = False, 0
