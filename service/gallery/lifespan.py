"""Opens a worker's gallery, and starts its background jobs."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from functools import partial
from typing import TYPE_CHECKING, cast

from model.artifact.samples import read_samples
from model.runtime import Model
from service.gallery.domain.items import Search, SearchResult, VectorQuery
from service.gallery.duplicates.finder import DuplicateFinder
from service.gallery.gallery import Gallery
from service.gallery.jobs.backfill import Backfill
from service.gallery.jobs.executors import BackgroundExecutor, StoreExecutor
from service.gallery.jobs.thumbnails import ThumbnailService
from service.gallery.samples import SampleCollection
from service.gallery.stores.factory import open_store
from service.gallery.stores.sqlite import SqliteStore
from service.gallery.vector_index.compression import run_compression_step
from service.gallery.vector_index.replica import IndexReplica
from service.gallery.vector_index.scan import scan_vectors
from service.inference.batcher import BatchedCall
from service.inference.embedder import Embedder
from service.settings import Settings

if TYPE_CHECKING:
    from service.gallery.stores.postgres import PostgresStore

STORE_THREAD_COUNT = 3  # each has a connection, as do the insert thread and the background thread


@asynccontextmanager
async def open_gallery(settings: Settings, embedder: Embedder) -> AsyncIterator[Gallery]:
    model = embedder.model
    samples = SampleCollection(
        read_samples(model.artifact.path) if settings.samples else [], model.config.dim
    )
    async with AsyncExitStack() as exit_stack:
        store = open_store(settings, model.fingerprint, model.config.dim)
        exit_stack.callback(store.close)
        threads = exit_stack.enter_context(StoreExecutor(store, STORE_THREAD_COUNT, "gallery"))
        background = BackgroundExecutor(store)
        if isinstance(store, SqliteStore):
            search = _create_in_memory_search(store, settings, model, background, exit_stack)
        else:
            search = partial(threads.call, cast("PostgresStore", store).search)
        exit_stack.push_async_callback(background.stop)
        backfill = Backfill(store, embedder, background)
        thumbnails = ThumbnailService(
            store, threads, background, embedder.decode_pool, settings.image_limits
        )
        if settings.background_work:
            background.repeat(backfill.run)
            background.repeat(thumbnails.generate_missing)
        else:
            background.repeat(backfill.embed_priority_collections)
        finder = DuplicateFinder(store, settings.image_limits)
        gallery = Gallery(store, search, samples, threads, backfill, thumbnails, finder)
        background.repeat(gallery.trash.expire)
        with closing(gallery):
            yield gallery


def _create_in_memory_search(
    store: SqliteStore,
    settings: Settings,
    model: Model,
    background: BackgroundExecutor,
    exit_stack: AsyncExitStack,
) -> Search:
    create_matrix = None
    if settings.search_engine == "torch":
        from service.gallery.vector_index.torch_matrix import TorchMatrix  # slow to import

        create_matrix = partial(TorchMatrix, model.config.dim, model.engine.device)
    replica = exit_stack.enter_context(closing(IndexReplica(store, create_matrix)))
    replica.search([])  # loads the vectors before the first request
    search_inline = BatchedCall("quick_search", replica.try_search_inline, inline=True)
    search_in_thread = BatchedCall("gallery_search", replica.search)
    scan_store = BatchedCall("exact_search", partial(scan_vectors, store))
    background.repeat(partial(background.call, store.reclaim_space))
    if settings.background_work and not create_matrix:
        background.repeat(partial(background.call, run_compression_step, store))

    async def search(query: VectorQuery) -> SearchResult:
        # A small, current index is searched on the event loop.
        if result := await search_inline(query):
            return result
        # Otherwise a thread applies the change log, and searches the index.
        if result := await search_in_thread(query):
            return result
        # A compressed index cannot serve an exact query, which scans the stored vectors.
        return await scan_store(query)

    return search
