"""A worker's in-memory index of the SQLite store's vectors, synchronized before each search."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from model.utils.batches import batched
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import Hit, Item, ItemCounts, SearchResult, VectorQuery
from service.gallery.stores.sql.rows import read_changes_since, read_items, read_revision
from service.gallery.stores.sqlite.codes import (
    QuantizerState,
    read_codes,
    read_parameters,
    read_quantizer_states,
)
from service.gallery.stores.sqlite.index_queries import (
    BLOCK_ROWS,
    filter_embedded,
    iter_vector_blocks,
    read_matches,
    read_values,
    resize_page_cache,
)
from service.gallery.stores.sqlite.store import SqliteStore, translate_sqlite_errors
from service.gallery.vector_index.compression import should_compress
from service.gallery.vector_index.filter_evaluator import FilterEvaluator
from service.gallery.vector_index.index import ExactIndex, VectorIndex
from service.gallery.vector_index.matrix import Matrix, NumpyMatrix

# A search up to this size takes a few milliseconds, like a batch of small images.
MAX_INLINE_FLOATS = 2**23
MAX_INLINE_RESULTS = 512
CACHED_ITEMS = 2048


class IndexReplica:
    def __init__(
        self, store: SqliteStore, create_matrix: Callable[[], Matrix] | None = None
    ) -> None:
        """With `create_matrix`, the index holds the full vectors in that matrix at any size."""
        self._store = store
        self._db = store.connect()
        self._read_vectors = partial(store.read_vectors, self._db)
        self._lock = threading.Lock()
        self._create_matrix = create_matrix
        self._quantizer_id: int | None = None  # set while the index is compressed
        self._index: VectorIndex = ExactIndex(
            NumpyMatrix(store.dim), self._create_filter_evaluator()
        )
        self._item_cache: dict[int, Item] = {}  # recent hits
        self._counts = ItemCounts(0, 0)
        self._revision: int | None = None  # of the change log

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def search(self, queries: Sequence[VectorQuery]) -> Sequence[SearchResult | None]:
        """Run a blocking search that reflects every write committed before the call.

        The result of an exact query is None if the index is compressed.
        """
        with self._lock, translate_sqlite_errors(), self._db as db:
            db.execute("BEGIN")  # one snapshot for the index and the items
            if (revision := read_revision(db)) != self._revision:
                self._apply_change_log()
                self._revision = revision
            if self._quantizer_id is None:
                return self._search_index(queries)
            results = iter(self._search_index([query for query in queries if not query.exact]))
            return [None if query.exact else next(results) for query in queries]

    def try_search_inline(self, queries: Sequence[VectorQuery]) -> Sequence[SearchResult | None]:
        """Search only if that is fast enough for the event loop. Otherwise each result is None."""
        if self._lock.acquire(blocking=False):
            try:
                if self._can_search_inline(queries):
                    # Checking the revision afterwards covers the item reads without a transaction.
                    # A KeyError means that a hit was deleted concurrently.
                    with translate_sqlite_errors(), suppress(KeyError):
                        results = self._search_index(queries)
                        if read_revision(self._db) == self._revision:
                            return results
            finally:
                self._lock.release()
        return [None] * len(queries)

    def _can_search_inline(self, queries: Sequence[VectorQuery]) -> bool:
        filters = {query.filter for query in queries}
        return (
            self._quantizer_id is None
            and len(filters) * len(self._index) * self._store.dim <= MAX_INLINE_FLOATS
            and sum(query.k for query in queries) <= MAX_INLINE_RESULTS
            and all(map(self._index.is_filter_cached, filters))
        )

    def _search_index(self, queries: Sequence[VectorQuery]) -> list[SearchResult]:
        rankings, items = self._index.search(queries), self._item_cache
        if missing := {
            row_id for row_ids, _ in rankings for row_id in row_ids if row_id not in items
        }:
            items |= read_items(self._db, list(missing))
            if len(items) > CACHED_ITEMS:
                self._item_cache = {}
        return [
            SearchResult(list(map(Hit, map(items.__getitem__, row_ids), scores)), self._counts)
            for row_ids, scores in rankings
        ]

    def _apply_change_log(self) -> None:
        last_revision = self._revision
        self._revision = None  # forces a full reload after a failure
        self._item_cache = {}
        self._counts = self._store.read_counts(self._db)
        quantizer_state = self._find_usable_quantizer()
        if (
            last_revision is None
            or (quantizer_state and quantizer_state.quantizer) != self._quantizer_id
            or self._index.removed_count > len(self._index) // 4
            or (changed := read_changes_since(self._db, last_revision)) is None
        ):
            self._load_all(quantizer_state)
            return
        embedded = filter_embedded(self._db, self._store.fingerprint, changed)
        for row_ids in batched(self._index.update(changed, embedded), BLOCK_ROWS):
            self._index.add(row_ids, self._read_vectors(row_ids))

    def _find_usable_quantizer(self) -> QuantizerState | None:
        if self._create_matrix or not should_compress(self._counts.embedded, self._store.dim):
            return None
        quantizers = read_quantizer_states(self._db, self._store.fingerprint)
        return max((state for state in quantizers if state.is_usable), default=None)

    def _load_all(self, quantizer_state: QuantizerState | None) -> None:
        matrix = self._create_matrix() if self._create_matrix else NumpyMatrix(self._store.dim)
        # Frees the old index first.
        self._index = ExactIndex(matrix, self._create_filter_evaluator())
        self._quantizer_id = quantizer_state.quantizer if quantizer_state else None
        if quantizer_state:
            self._index = self._load_compressed_index(quantizer_state.quantizer)
        coded_to = quantizer_state.coded_to_serial if quantizer_state else 0
        for row_ids, vectors in iter_vector_blocks(self._store, self._db, Filter(), coded_to):
            self._index.add(row_ids, vectors)

    def _create_filter_evaluator(self) -> FilterEvaluator:
        return FilterEvaluator(partial(read_values, self._db), partial(read_matches, self._db))

    def _load_compressed_index(self, quantizer_id: int) -> VectorIndex:
        from service.gallery.vector_index.compressed import CompressedIndex  # needs faiss

        parameters = read_parameters(self._db, quantizer_id)
        index = CompressedIndex(parameters, self._create_filter_evaluator(), self._read_vectors)
        resize_page_cache(self._db, self._counts.embedded)
        index.load(read_codes(self._db, quantizer_id))
        return index
