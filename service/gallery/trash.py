"""The asynchronous interface to the trash. Its SQL runs on the store's threads."""

import time

from service.gallery.domain.items import TrashEntry
from service.gallery.jobs.executors import StoreExecutor
from service.gallery.jobs.thumbnails import ThumbnailService
from service.gallery.stores.queries.bulk import erase_batch, restore_batch
from service.gallery.stores.queries.trash_selection import (
    TrashFilter,
    plan_trash_batches,
    read_trash_page,
    read_trashed_image,
)
from service.gallery.stores.store import Store


class Trash:
    def __init__(self, store: Store, threads: StoreExecutor, thumbnails: ThumbnailService) -> None:
        self._store, self._threads, self._thumbnails = store, threads, thumbnails

    async def list_page(
        self, trash_filter: TrashFilter, limit: int, before_entry: int | None
    ) -> tuple[list[TrashEntry], int]:
        """Return up to `limit` matching items, newest first, and the total that match."""
        return await self._threads.call(
            read_trash_page, self._store, trash_filter, limit, before_entry
        )

    async def get_thumbnail(self, entry: int, max_side: int) -> bytes | None:
        image = await self._threads.call(read_trashed_image, self._store, entry)
        return image and await self._thumbnails.resize(image, max_side)

    async def restore(self, trash_filter: TrashFilter) -> int:
        """Return the count restored. An id selects only its latest entry, to undo one delete."""
        latest_per_id = bool(trash_filter.ids)
        batches = await self._threads.call(
            plan_trash_batches, self._store, trash_filter, latest_per_id
        )
        return await self._threads.sum_over_batches(batches, restore_batch)

    async def erase(self, trash_filter: TrashFilter) -> int:
        """Erase the matching items permanently, and return their count."""
        batches = await self._threads.call(plan_trash_batches, self._store, trash_filter)
        erased_count = await self._threads.sum_over_batches(batches, erase_batch)
        if erased_count:
            await self._threads.reclaim_space()
        return erased_count

    async def expire(self) -> None:
        await self.erase(TrashFilter(expiring_by=int(time.time())))
