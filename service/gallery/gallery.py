"""An asynchronous facade over the user's stored items and the model's samples."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, NoReturn, TypeVar

from model.images.decode import THUMBNAIL_SIDE
from model.runtime import DuplicateThresholds
from model.utils.numerics import Vectors
from service.errors import ApiError, OptionError
from service.gallery.domain.fields import get_field_values
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import (
    SAMPLES_COLLECTION,
    Item,
    ItemCounts,
    ItemPage,
    ItemWithBlobs,
    PageCursor,
    Search,
    SearchResult,
    SortOrder,
    VectorQuery,
)
from service.gallery.duplicates.finder import DuplicateFinder
from service.gallery.duplicates.groups import Grouping
from service.gallery.jobs.backfill import Backfill
from service.gallery.jobs.executors import StoreExecutor
from service.gallery.jobs.thumbnails import ThumbnailService
from service.gallery.samples import SampleCollection
from service.gallery.stores.queries import bulk, listing
from service.gallery.stores.queries.collections import (
    LabelCountsByCollection,
    begin_rename,
    count_labels,
    finish_rename,
    is_rename_unfinished,
)
from service.gallery.stores.queries.trash_selection import TrashFilter
from service.gallery.stores.store import Store
from service.gallery.trash import Trash
from service.inference.batcher import BatchedCall
from service.inference.disconnect import CancelOnDisconnect

Result = TypeVar("Result")

MAX_TIMESTAMP = 2**62  # as `expiring_by`, selects every trashed item that has an expiry


class DeletionCounts(NamedTuple):
    live: int
    trashed: int  # items that were already in the trash, and are now erased


class Gallery:
    def __init__(
        self,
        store: Store,
        search: Search,
        samples: SampleCollection,
        executor: StoreExecutor,
        backfill: Backfill,
        thumbnails: ThumbnailService,
        finder: DuplicateFinder,
    ) -> None:
        self.store, self._search, self.samples, self._executor = store, search, samples, executor
        self._backfill, self._thumbnails = backfill, thumbnails
        self._finder, self._finder_executor = finder, ThreadPoolExecutor(1, "duplicates")
        self.trash = Trash(store, executor, thumbnails)
        self._field_summaries = listing.FieldSummaryCache(store)
        self._put = BatchedCall("gallery_add", self._put_requests)

    def close(self) -> None:
        self._finder.stopping.set()
        self._finder_executor.shutdown(cancel_futures=True)

    async def call(self, function: Callable[..., Result], *arguments: object) -> Result:
        """Run a blocking `function` on a thread that has a store connection."""
        return await self._executor.call(function, *arguments)

    async def count_items(self) -> int:
        """Return the number of stored items, which excludes the samples."""
        return (await self.call(self.store.get_counts)).items

    async def is_ready(self) -> bool:
        """Return whether embedding was attempted for every item. Raises if the store is down."""
        return (await self.call(self.store.get_counts)).pending <= self._backfill.failure_count

    async def search(self, query: VectorQuery) -> SearchResult:
        if not _is_samples_filter(query.filter):
            result = await self._search(query)
            if result.counts.items or query.filter.collections:
                return result
        return SearchResult(await self.samples.search(query), ItemCounts(0, 0))

    async def list_items(
        self, item_filter: Filter, limit: int, cursor: PageCursor | None, sort: SortOrder | None
    ) -> ItemPage:
        if await self._should_use_samples(item_filter):
            return self.samples.get_page(item_filter, limit, cursor)
        return await self.call(listing.read_page, self.store, item_filter, limit, cursor, sort)

    async def summarize_fields(
        self, item_filter: Filter, max_values: int
    ) -> list[listing.FieldSummary]:
        if await self._should_use_samples(item_filter):
            return []
        return await self.call(self._field_summaries.summarize, item_filter, max_values)

    async def count_group_sizes(
        self, items: Sequence[Item], key: str, item_filter: Filter
    ) -> list[int]:
        """Return for each of `items` how many matching items share its first value of `key`."""
        values = {
            item.id: value for item in items for value in get_field_values(item.metadata, key)[:1]
        }
        counts = await self.call(
            listing.count_items_by_value, self.store, item_filter, key, list(values.values())
        )
        count_by_id = dict(zip(values, counts, strict=True))
        return [count_by_id.get(item.id) or 1 for item in items]

    async def list_collections(self) -> LabelCountsByCollection:
        stored = await self.call(count_labels, self.store)
        return stored | (
            {SAMPLES_COLLECTION: dict(self.samples.label_counts)} if self.samples.items else {}
        )

    async def has_collection(self, name: str) -> bool:
        if name == SAMPLES_COLLECTION:
            return bool(self.samples.items)
        return await self.call(self.store.has_collection, name)

    async def rename_collection(self, old_name: str, new_name: str) -> int:
        """Return the number of items moved, or 0 if the collection does not exist.

        Items move in many transactions, so repeating an interrupted rename completes it.
        """
        _check_not_samples(old_name)
        _check_not_samples(new_name)
        if not await self.has_collection(old_name):
            return 0
        is_resumed = await self.call(is_rename_unfinished, self.store, old_name, new_name)
        if new_name != old_name and not is_resumed and await self.has_collection(new_name):
            message = f"The collection {new_name!r} already exists. Choose another name."
            raise ApiError(409, "name_taken", message)
        await self.call(begin_rename, self.store, old_name, new_name)
        item_filter = Filter(collections=frozenset([old_name]))
        count = await self.update_all(item_filter, lambda item: item._replace(collection=new_name))
        await self.call(finish_rename, self.store, old_name)
        return count

    async def prioritize_pending_examples(self, collection: str) -> bool:
        """See `Backfill.prioritize_pending_examples`."""
        return await self.call(self._backfill.prioritize_pending_examples, collection)

    async def find_duplicates(
        self, item_filter: Filter, thresholds: DuplicateThresholds
    ) -> Grouping:
        """Group the stored items. Calls run serially, and one that has started always finishes."""
        with CancelOnDisconnect():
            future = self._finder_executor.submit(self._finder.find, item_filter, thresholds)
            return await asyncio.wrap_future(future)

    async def get(self, item_id: str) -> Item:
        item = await self.call(self.store.get, item_id)
        return item or self.samples.items[self._get_sample_index(item_id)]

    async def get_vectors(self, item_ids: Sequence[str]) -> dict[str, Vectors]:
        """Return the vectors of stored items and samples by id, omitting pending items."""
        sample_vectors = {
            item_id: self.samples.vectors[self.samples.index_by_id[item_id]]
            for item_id in self.samples.index_by_id.keys() & item_ids
        }
        return sample_vectors | await self.call(self.store.get_vectors, item_ids)

    async def get_vector(self, item_id: str) -> Vectors:
        if (vector := (await self.get_vectors([item_id])).get(item_id)) is not None:
            return vector
        await self.get(item_id)  # raises if the item does not exist
        message = f"This model has not embedded the item {item_id!r} yet. Try again later."
        raise ApiError(409, "pending", message)

    async def get_image(self, item_id: str, side: int) -> bytes:
        """Return the item's image as a WebP whose longer side is at most `side` pixels."""
        if image := await self._thumbnails.get(item_id, side):
            return image
        sample = self.samples.thumbnails[self._get_sample_index(item_id)]
        return sample if side >= THUMBNAIL_SIDE else await self._thumbnails.resize(sample, side)

    def check_writable(self, item: Item) -> None:
        _check_not_samples(item.collection)
        if item.id in self.samples.index_by_id:
            self._reject_sample_or_unknown_id(item.id)

    async def add(self, entries: Sequence[ItemWithBlobs]) -> None:
        """Return once `entries` are durable. Concurrent calls share one commit."""
        if entries:
            await self._put(entries)

    async def update(self, item_id: str, edit: bulk.ItemEdit) -> Item:
        item = await self.call(self.store.update, item_id, _wrap_with_samples_check(edit))
        return item or self._reject_sample_or_unknown_id(item_id)

    async def update_all(self, item_filter: Filter, edit: bulk.ItemEdit) -> int:
        _check_not_samples(*item_filter.collections)
        checked_edit = _wrap_with_samples_check(edit)
        batches = await self.call(bulk.plan_edit, self.store, item_filter, checked_edit)
        return await self._executor.sum_over_batches(batches, bulk.edit_batch, item_filter, edit)

    async def delete(self, item_id: str, to_trash: bool) -> None:
        if to_trash:
            batch = await self.call(bulk.plan_single_removal, self.store, item_id)
            count = await self.call(bulk.trash_batch, self.store, batch, Filter())
        else:
            count = await self.call(self.store.delete, item_id)
            count += await self.trash.erase(TrashFilter(ids=[item_id], expiring_by=MAX_TIMESTAMP))
        if not count:
            self._reject_sample_or_unknown_id(item_id)
        await self._executor.reclaim_space()

    async def delete_all(self, item_filter: Filter, to_trash: bool) -> DeletionCounts:
        """Without `to_trash`, matching trashed items that have an expiry are erased too."""
        _check_not_samples(*item_filter.collections)
        batches = await self.call(bulk.plan_removal, self.store, item_filter)
        remove = bulk.trash_batch if to_trash else bulk.delete_batch
        live_count = await self._executor.sum_over_batches(batches, remove, item_filter)
        trashed_count = 0
        if not to_trash:
            trashed_count = await self.trash.erase(
                TrashFilter(item_filter, expiring_by=MAX_TIMESTAMP)
            )
        await self._executor.reclaim_space()
        return DeletionCounts(live_count, trashed_count)

    async def _should_use_samples(self, item_filter: Filter) -> bool:
        return _is_samples_filter(item_filter) or not (
            item_filter.collections or await self.count_items()
        )

    def _get_sample_index(self, item_id: str) -> int:
        if item_id not in self.samples.index_by_id:
            raise create_not_found_error(item_id)
        return self.samples.index_by_id[item_id]

    def _reject_sample_or_unknown_id(self, item_id: str) -> NoReturn:
        if item_id not in self.samples.index_by_id:
            raise create_not_found_error(item_id)
        raise _create_read_only_error(f"The id {item_id!r}")

    def _put_requests(self, requests: list[Sequence[ItemWithBlobs]]) -> Sequence[ApiError | None]:
        """Return for each of `requests` the error that `BatchedCall` is to raise, if any."""
        try:
            self.store.put([entry for entries in requests for entry in entries])
        except ApiError as error:
            if error.status != 409 or len(requests) == 1:
                return [error] * len(requests)
            # Retry separately, so that only the conflicting requests fail.
            return [self._put_requests([entries])[0] for entries in requests]
        return [None] * len(requests)


def create_not_found_error(item_id: str) -> ApiError:
    message = f"No gallery item has the id {item_id[:64]!r}. GET /gallery lists the items."
    return ApiError(404, "not_found", message)


def _is_samples_filter(item_filter: Filter) -> bool:
    if SAMPLES_COLLECTION in item_filter.collections and len(item_filter.collections) > 1:
        message = (
            f"The collection `{SAMPLES_COLLECTION}` cannot be combined with other collections."
        )
        raise OptionError("bad_option", "collection", message)
    return SAMPLES_COLLECTION in item_filter.collections


def _check_not_samples(*collection_names: str) -> None:
    if SAMPLES_COLLECTION in collection_names:
        raise _create_read_only_error(f"The collection `{SAMPLES_COLLECTION}`")


def _wrap_with_samples_check(edit: bulk.ItemEdit) -> bulk.ItemEdit:
    def apply_checked_edit(item: Item) -> Item:
        edited = edit(item)
        _check_not_samples(edited.collection)
        return edited

    return apply_checked_edit


def _create_read_only_error(subject: str) -> ApiError:
    return ApiError(
        409,
        "read_only",
        f"{subject} belongs to the model's samples, which are read-only. "
        "CLIPSERVE_SAMPLES=false hides them.",
    )
