"""Downscales stored images. Thumbnails of the default size are cached in the store."""

import asyncio
from contextlib import suppress
from functools import partial

from model.errors import InputError
from model.images.decode import THUMBNAIL_SIDE, ImageLimits, encode_thumbnail
from service.errors import ApiError
from service.gallery.duplicates.thumbnails_32 import load_thumbnails_32
from service.gallery.jobs.executors import BackgroundExecutor, StoreExecutor
from service.gallery.stores.queries.files import list_unreduced_heics, replace_image
from service.gallery.stores.queries.thumbnails import (
    add_thumbnail,
    find_missing_thumbnails,
    read_thumbnail,
)
from service.gallery.stores.store import Store
from service.gallery.sync.content import SMALL_FILE_BYTES, create_reduced_copy
from service.inference.decode_pool import DecodePool

MIN_PRECOMPUTE_BYTES = 32 << 10  # a smaller image is decoded fast enough on first request
BATCH_ITEMS = 10_000
IDLE_SECONDS = 3  # exceeds a slow model's interval between two commits of `index`


class ThumbnailService:
    def __init__(
        self,
        store: Store,
        executor: StoreExecutor,
        background: BackgroundExecutor,
        decode_pool: DecodePool,
        limits: ImageLimits,
    ) -> None:
        self._store, self._executor = store, executor
        self._background, self._decode_pool, self._limits = background, decode_pool, limits
        self._generation_slots = asyncio.Semaphore(2)  # each holds an image in memory
        self._max_row_id = 0  # as of the last check
        self._processed_row_id = 0  # items up to this row id are done

    async def generate_missing(self) -> None:
        """Generate missing default and 32 px thumbnails, newest first, while ingestion is idle."""
        call, previous_max_row_id = self._background.call, self._max_row_id
        if not await self._is_ingestion_idle() or previous_max_row_id <= self._processed_row_id:
            return
        async with self._background.try_job_lock("thumbnails") as is_acquired:
            if not is_acquired:
                return
            for end in range(previous_max_row_id, self._processed_row_id, -BATCH_ITEMS):
                start = max(self._processed_row_id, end - BATCH_ITEMS)
                for row_id in await call(
                    find_missing_thumbnails, self._store, start, end, MIN_PRECOMPUTE_BYTES
                ):
                    if not await self._is_ingestion_idle():
                        return
                    with suppress(InputError):  # reported when the image is requested
                        await self._generate(row_id, THUMBNAIL_SIDE)
                        await call(load_thumbnails_32, self._store, self._limits, [row_id])
            if await self._downscale_heics():
                self._processed_row_id = previous_max_row_id

    async def _downscale_heics(self) -> bool:
        """Downscale the HEIC files that `index` stored at full size for speed.

        Return False if interrupted by new items.
        """
        call, store = self._background.call, self._store
        if row_ids := await call(
            list_unreduced_heics, store, self._processed_row_id, SMALL_FILE_BYTES
        ):
            await asyncio.sleep(IDLE_SECONDS)
        for row_id in row_ids:
            if not await self._is_ingestion_idle():
                return False
            if data := await call(store.get_stored_image, row_id):
                with suppress(InputError):  # the full-size image is retained
                    copy = await self._decode_pool.run(data, partial(create_reduced_copy, data))
                    await call(replace_image, store, row_id, copy)
        return True

    async def _is_ingestion_idle(self) -> bool:
        previous_max_row_id = self._max_row_id
        self._max_row_id = await self._background.call(self._store.get_max_row_id)
        return self._max_row_id == previous_max_row_id

    async def get(self, item_id: str, side: int) -> bytes | None:
        """Return the item's image downscaled to `side` pixels, or None if there is no item."""
        while row := await self._executor.call(read_thumbnail, self._store, item_id):
            row_id, stored = row
            if stored and side == THUMBNAIL_SIDE:
                return bytes(stored)
            if generated := await self._generate(row_id, side):
                return generated
        return None

    async def resize(self, image: bytes, side: int) -> bytes:
        return await self._decode_pool.run(
            image, lambda _: encode_thumbnail(image, self._limits, side), side
        )

    async def _generate(self, row_id: int, side: int) -> bytes | None:
        """Return None if the item was replaced or deleted concurrently."""
        async with self._generation_slots:
            if (image := await self._executor.call(self._store.get_stored_image, row_id)) is None:
                return None
            generated = await self.resize(image, side)
        if side == THUMBNAIL_SIDE:
            with suppress(ApiError):  # a full disk must not prevent serving it
                await self._executor.call(add_thumbnail, self._store, row_id, generated)
        return generated
