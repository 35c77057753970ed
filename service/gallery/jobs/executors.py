"""Thread pools for the store's blocking calls: one for requests, one for background jobs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import NoReturn, TypeVar

from service.errors import ApiError
from service.gallery.stores.store import Store

Result = TypeVar("Result")

POLL_SECONDS = 1  # another worker or replica may create work at any time

log = logging.getLogger(__name__)


class StoreExecutor(ThreadPoolExecutor):
    """A thread pool in which each thread has a store connection."""

    def __init__(self, store: Store, thread_count: int, name: str) -> None:
        super().__init__(thread_count, name)
        self._store = store

    async def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.wrap_future(self.submit(function, *arguments))

    async def sum_over_batches(
        self, batches: Iterable[object], change: Callable[..., int], *arguments: object
    ) -> int:
        """Return the sum of `change(store, batch, *arguments)`, yielding between batches."""
        return sum([await self.call(change, self._store, batch, *arguments) for batch in batches])

    async def reclaim_space(self) -> None:
        with suppress(ApiError):  # the deletion is committed, and a background job retries this
            await self.call(self._store.reclaim_space)


class BackgroundExecutor(StoreExecutor):
    """A single thread that all background jobs share."""

    def __init__(self, store: Store) -> None:
        super().__init__(store, 1, "background")
        self._tasks: list[asyncio.Task[NoReturn]] = []

    def repeat(self, job: Callable[[], Awaitable[object]]) -> None:
        """Run `job` every POLL_SECONDS, and again immediately while it returns a true value."""
        self._tasks.append(asyncio.create_task(_repeat(job)))

    async def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.shutdown()

    @asynccontextmanager
    async def try_job_lock(self, job: str) -> AsyncIterator[bool]:
        """See `Store.try_job_lock`."""
        exit_stack = ExitStack()
        try:
            yield await self.call(lambda: exit_stack.enter_context(self._store.try_job_lock(job)))
        finally:
            self.submit(exit_stack.close)  # not awaited, so that it also runs at shutdown


async def _repeat(job: Callable[[], Awaitable[object]]) -> NoReturn:
    while True:
        try:
            if await job():
                continue
        except ApiError:  # the store is unavailable or full, which requests report
            pass
        except Exception:
            log.exception("A gallery background job failed")
        await asyncio.sleep(POLL_SECONDS)
