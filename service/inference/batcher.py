"""Dynamic batching without a timer: each engine call takes all queued jobs that fit."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter
from typing import Any, Generic, NamedTuple, TypeVar

from service import metrics
from service.errors import ApiError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_BATCH = 64
# An engine faster than this runs on the event loop, since a thread switch takes as long.
INLINE_SECONDS = 0.001
# The target duration of a batch, which bounds how long the next request waits.
BATCH_SECONDS = 0.4
# Requests that arrive together take a few iterations of the event loop to reach a queue. Waiting
# for them doubles the mean batch size under load.
MAX_IDLE_LOOP_ITERATIONS = 4

log = logging.getLogger(__name__)


class Job(NamedTuple):
    items: Sequence[Any]
    cost: int
    future: asyncio.Future[Any]


class Batcher(Generic[Item, Result]):
    """Merges jobs into calls of `run`, which returns one result for each item."""

    def __init__(
        self, name: str, run: Callable[[list[Item]], Sequence[Result]], limit: int, inline: bool
    ) -> None:
        self.limit, self.inline = limit, inline
        self._run = run
        self._executor = None if self.inline else ThreadPoolExecutor(1, name)
        self._queue: deque[Job] = deque()
        self._is_busy = False
        self._batch_size = metrics.BATCH_SIZE.labels(name)
        self._queue_depth = metrics.QUEUE_DEPTH.labels(name)

    def submit(self, items: Sequence[Item], cost: int) -> asyncio.Future[Sequence[Result]]:
        """Queue `items`, whose `cost` counts toward `limit`. Cancelling the future drops them."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._queue.append(Job(items, cost, future))
        if self._executor:
            self._queue_depth.set(len(self._queue))
        if not self._is_busy:
            self._is_busy = True
            loop.call_soon(self._wait_for_more_jobs, 0, 0)
        return future

    def _wait_for_more_jobs(self, previous_length: int, idle_iterations: int) -> None:
        """Start a batch once the queue is full or has stopped growing. A single job never waits."""
        queue_length = len(self._queue)
        idle_iterations = idle_iterations + 1 if queue_length == previous_length else 0
        if 1 < queue_length < self.limit and idle_iterations < MAX_IDLE_LOOP_ITERATIONS:
            asyncio.get_running_loop().call_soon(
                self._wait_for_more_jobs, queue_length, idle_iterations
            )
        else:
            self._start_batch()

    def _start_batch(self) -> None:
        jobs, remaining_capacity = list[Job](), self.limit
        while self._queue and (not jobs or self._queue[0].cost <= remaining_capacity):
            if not (job := self._queue.popleft()).future.cancelled():
                jobs.append(job)
                remaining_capacity -= job.cost
        if self._executor:
            self._queue_depth.set(len(self._queue))
        if not jobs:
            self._is_busy = False
            return
        items = [item for job in jobs for item in job.items]
        self._batch_size.observe(len(items))
        if self._executor:
            batch_future = asyncio.get_running_loop().run_in_executor(
                self._executor, self._run_batch, items
            )
            batch_future.add_done_callback(lambda done: self._finish_batch(jobs, done.result()))
        else:
            self._finish_batch(jobs, self._run_batch(items))

    def _run_batch(self, items: list[Item]) -> Sequence[Result] | None:
        try:
            return self._run(items)
        except Exception:
            log.exception("The engine failed on a batch of %d", len(items))
            return None

    def _finish_batch(self, jobs: list[Job], results: Sequence[Result] | None) -> None:
        start = 0
        for items, _, future in jobs:
            if future.cancelled():
                pass
            elif results is None:
                future.set_exception(make_engine_error("The model failed on this request's batch"))
            else:
                future.set_result(results[start : start + len(items)])
            start += len(items)
        self._is_busy = bool(self._queue)
        if self._is_busy:
            asyncio.get_running_loop().call_soon(self._start_batch)


class BatchedCall(Generic[Item, Result]):
    """Batches concurrent calls, such as commits. If `run` raises, every caller gets the error."""

    def __init__(
        self, name: str, run: Callable[[list[Item]], Sequence[Result]], inline: bool = False
    ) -> None:
        """`run` executes in a dedicated thread, or on the event loop if `inline` is set."""

        def run_capturing_errors(items: list[Item]) -> Sequence[Result | Exception]:
            try:
                return run(items)
            except Exception as error:
                return [error] * len(items)

        self._batcher = Batcher(name, run_capturing_errors, MAX_BATCH, inline)

    async def __call__(self, item: Item) -> Result:
        (result,) = await self._batcher.submit([item], 1)
        if isinstance(result, Exception):
            raise result
        return result


def make_engine_error(cause: str) -> ApiError:
    return ApiError(500, "engine_failed", f"{cause}. Try again, or see the server's log.")


def choose_batch_policy(item_seconds: float) -> tuple[int, bool]:
    """Return the batch size for `item_seconds` per item, and whether to run inline."""
    return max(1, min(MAX_BATCH, int(BATCH_SECONDS / item_seconds))), item_seconds < INLINE_SECONDS


def measure_warm_latency(run: Callable[[], object]) -> float:
    """Call `run` once to warm it up, then return its minimum duration in seconds."""
    run()
    durations: list[float] = []
    while len(durations) < 10 and sum(durations) < 0.05:
        start = perf_counter()
        run()
        durations.append(perf_counter() - start)
    return min(durations)
