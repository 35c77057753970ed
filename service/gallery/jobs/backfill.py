"""Embeds, in the background, the items that have no vector from the served model.

The remaining work is derived from the store, so it resumes after any interruption.
"""

import logging
from time import monotonic

from model.errors import ClipserveError
from model.utils.batches import batch_by_bytes
from model.utils.numerics import Vectors
from service.errors import ApiError
from service.gallery.domain.items import ItemCounts
from service.gallery.jobs.executors import BackgroundExecutor
from service.gallery.stores.queries.bulk import ItemRef
from service.gallery.stores.store import Store
from service.inference.embedder import Embedder

RETRY_SECONDS = 600  # until failed items are retried
BATCH_ITEMS, BATCH_BYTES = 64, 16 << 20

log = logging.getLogger(__name__)


class Backfill:
    def __init__(self, store: Store, embedder: Embedder, background: BackgroundExecutor) -> None:
        self._store, self._embedder, self._background = store, embedder, background
        self._failed_row_ids: set[int] = set()  # skipped until `_retry_at`
        self._ever_failed_row_ids: set[int] = set()
        self._priority_collections: set[str] = set()  # whose examples a request is waiting for
        self._retry_at = monotonic() + RETRY_SECONDS
        self._counts_when_stalled: ItemCounts | None = (
            None  # set while only failed items are pending
        )
        self.failure_count = 0  # pending items that this process failed to embed

    def prioritize_pending_examples(self, collection: str) -> bool:
        """Return whether `collection` has pending examples with no failed attempt.

        If so, they are embedded next. Runs blocking SQL.
        """
        if not self._store.get_counts().pending:
            return False
        failed_row_ids = set(self._ever_failed_row_ids)
        pending_rows = self._store.list_pending(0, len(failed_row_ids) + 1, True, collection)
        if has_untried := any(row_id not in failed_row_ids for row_id, _, _ in pending_rows):
            self._priority_collections.add(collection)
        return has_untried

    async def embed_priority_collections(self) -> None:
        """Embed requested examples without the job lock, which can be held for hours."""
        while self._priority_collections:
            await self._embed_pending(True, self._priority_collections.pop())

    async def run(self) -> None:
        await self.embed_priority_collections()
        if monotonic() > self._retry_at:
            self._counts_when_stalled, self._retry_at = None, monotonic() + RETRY_SECONDS
            self._failed_row_ids.clear()
        counts = await self._background.call(self._store.get_counts)
        if not counts.pending:
            self.failure_count = 0
        elif counts != self._counts_when_stalled:
            async with self._background.try_job_lock("embedding") as is_acquired:
                is_stalled = is_acquired and not await self._embed_all()
                self._counts_when_stalled = counts if is_stalled else None

    async def _embed_all(self) -> int:
        """Embed examples first, since classifiers need them. Return the number embedded."""
        example_count, _ = await self._embed_pending(examples_only=True)
        other_count, self.failure_count = await self._embed_pending(examples_only=False)
        if embedded_count := example_count + other_count:
            log.info("Embedded %d pending gallery items", embedded_count)
        return embedded_count

    async def _embed_pending(
        self, examples_only: bool, collection: str | None = None
    ) -> tuple[int, int]:
        """Return the numbers of items that were embedded and that remain pending."""
        call, after_row_id, embedded_count, pending_count = self._background.call, 0, 0, 0
        while rows := await call(
            self._store.list_pending, after_row_id, BATCH_ITEMS, examples_only, collection
        ):
            after_row_id, pending_count = rows[-1][0], pending_count + len(rows)
            untried = [ItemRef(*row) for row in rows if row[0] not in self._failed_row_ids]
            for batch in batch_by_bytes(
                untried, lambda item_ref: item_ref.size, BATCH_BYTES, BATCH_ITEMS
            ):
                if vectors := await self._embed_images(await call(self._read_images, batch)):
                    await call(self._store.add_vectors, vectors)
                    embedded_count += len(vectors)
            if collection is None:
                await self.embed_priority_collections()
        return embedded_count, pending_count - embedded_count

    def _read_images(self, batch: list[ItemRef]) -> dict[ItemRef, bytes]:
        """Return the stored image of each item of `batch` that still exists."""
        return {
            item: image for item in batch if (image := self._store.get_stored_image(item.row_id))
        }

    async def _embed_images(self, images: dict[ItemRef, bytes]) -> list[tuple[int, Vectors]]:
        results: list[Vectors | ClipserveError]
        try:
            results = [*await self._embedder.embed_images(list(images.values()))]
        except ApiError as error:
            if len(images) > 1:  # one image can fail the entire batch
                return [
                    vector
                    for item_ref, image in images.items()
                    for vector in await self._embed_images({item_ref: image})
                ]
            results = [error]
        vectors = []
        for (row_id, item_id, _), result in zip(images, results, strict=True):
            if isinstance(result, ClipserveError):
                log.warning("Gallery item %a stays pending: %s", item_id, result)
                self._failed_row_ids.add(row_id)
                self._ever_failed_row_ids.add(row_id)
            else:
                vectors.append((row_id, result))
        return vectors
