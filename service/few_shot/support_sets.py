"""In-memory support sets of the collections, synchronized through the store's change log."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from cachetools import LRUCache

from model.errors import InputError
from model.utils.numerics import Vectors
from service.gallery.domain.items import Item
from service.gallery.stores.queries.examples import Example, count_examples, read_examples
from service.gallery.stores.sql.rows import Connection, read_changes_since, read_revision
from service.gallery.stores.store import Store

MAX_EXAMPLES = 100_000  # in one collection, and in all cached collections together
MAX_CACHED_COLLECTIONS = 64


@dataclass(frozen=True, eq=False)
class SupportSet:
    """A collection's items that have a label or tags, oldest first, and their embeddings."""

    items: list[Item]
    vectors: Vectors

    def select(self, mask: Sequence[bool]) -> "SupportSet":
        if all(mask):  # avoids copying the vectors
            return self
        return SupportSet(list(compress(self.items, mask)), self.vectors[list(mask)])


@dataclass(frozen=True)
class CachedSupportSet:
    revision: int
    indices: dict[int, int]  # from an item's row id to its index in `support_set`
    support_set: SupportSet


class SupportSetCache:
    """Returns the same `SupportSet` object for as long as a collection's examples are unchanged."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries = LRUCache[str, CachedSupportSet](MAX_EXAMPLES, _compute_cache_cost)
        self._cache_lock, self._load_lock = threading.Lock(), threading.Lock()

    def get_if_current(self, collection: str) -> SupportSet | None:
        """Return the cached set if the store's revision is unchanged. Never waits for a load."""
        with self._store.get_connection() as db:
            revision = read_revision(db)
        with self._cache_lock:
            entry = self._entries.get(collection)
        return entry.support_set if entry and entry.revision == revision else None

    def load(self, collection: str) -> SupportSet:
        if support_set := self.get_if_current(collection):
            return support_set
        with self._load_lock, self._store.begin_snapshot() as db:
            with self._cache_lock:
                entry = self._entries.get(collection)
            entry = self._apply_change_log(db, collection, entry)
            with self._cache_lock:
                self._entries[collection] = entry
            return entry.support_set

    def _apply_change_log(
        self, db: Connection, collection: str, cached: CachedSupportSet | None
    ) -> CachedSupportSet:
        revision = read_revision(db)
        if cached is None or (changed_row_ids := read_changes_since(db, cached.revision)) is None:
            _check_example_count(count_examples(self._store, db, collection))
            return _create_entry(revision, read_examples(self._store, db, collection))
        updated = read_examples(self._store, db, collection, row_ids=changed_row_ids)
        stale_row_ids = cached.indices.keys() & changed_row_ids
        if not (updated or stale_row_ids):
            return replace(cached, revision=revision)
        unchanged = {
            row_id: Example(cached.support_set.items[index], cached.support_set.vectors[index])
            for row_id, index in cached.indices.items()
            if row_id not in stale_row_ids
        }
        _check_example_count(len(unchanged) + len(updated))
        return _create_entry(revision, unchanged | updated)


def _create_entry(revision: int, examples: dict[int, Example]) -> CachedSupportSet:
    indices = {row_id: index for index, row_id in enumerate(sorted(examples))}
    items = [examples[row_id].item for row_id in indices]
    vectors = np.array([examples[row_id].vector for row_id in indices], np.float32)
    return CachedSupportSet(revision, indices, SupportSet(items, vectors))


def _check_example_count(count: int) -> None:
    if count > MAX_EXAMPLES:
        raise InputError(
            "too_many_examples",
            f"The collection has {count:,} items with a label or tags, over the limit of "
            f"{MAX_EXAMPLES:,} examples. Use a smaller collection.",
        )


def _compute_cache_cost(entry: CachedSupportSet) -> int:
    return max(len(entry.indices), MAX_EXAMPLES // MAX_CACHED_COLLECTIONS)
