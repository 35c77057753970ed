"""Find a store's duplicates. The last results are cached, so only changed items are compared."""

import threading
from functools import partial

import numpy as np
from cachetools import LRUCache

from model.errors import InputError
from model.images.decode import ImageLimits
from model.runtime import DuplicateThresholds
from model.utils.numerics import Vectors
from service.gallery.domain.filters import Filter
from service.gallery.duplicates.alignment import ImageBatch
from service.gallery.duplicates.groups import EMPTY_GROUPING, Grouping, JoinPairs, update_grouping
from service.gallery.duplicates.pairs import ItemAccess, join_duplicates, join_similar
from service.gallery.duplicates.pixels import PairResults, compare_pixels
from service.gallery.duplicates.thumbnails_32 import load_thumbnails_32
from service.gallery.stores.queries.duplicates import list_embedded_row_ids
from service.gallery.stores.store import Store, create_unavailable_error
from service.gallery.vector_index.arrays import RowIds

MAX_ITEMS = 250_000  # the time grows with the square of the item count


class DuplicateFinder:
    """Not thread-safe, except for `stopping`."""

    def __init__(self, store: Store, limits: ImageLimits) -> None:
        self._store, self._limits = store, limits
        self._cache = LRUCache[tuple[Filter, DuplicateThresholds], Grouping](4)
        self.stopping = threading.Event()

    def find(self, item_filter: Filter, thresholds: DuplicateThresholds) -> Grouping:
        min_similarity, min_correlation = thresholds
        join_pairs: JoinPairs = partial(join_similar, self._read_vectors, min_similarity)
        if min_correlation:
            compare = partial(self._compare_pixels, min_correlation)
            access = ItemAccess(self._read_vectors, self._read_thumbnails, compare)
            join_pairs = partial(join_duplicates, access, min_similarity)
        previous = self._cache.get((item_filter, thresholds), EMPTY_GROUPING)
        grouping = update_grouping(previous, self._list_row_ids(item_filter), join_pairs)
        self._cache[item_filter, thresholds] = grouping
        return grouping

    def _list_row_ids(self, item_filter: Filter) -> RowIds:
        row_ids = list_embedded_row_ids(self._store, item_filter, MAX_ITEMS + 1)
        if len(row_ids) > MAX_ITEMS:
            raise InputError(
                "too_many_items",
                f"More than {MAX_ITEMS:,} items match, which is the limit for finding duplicates. "
                "Narrow the filters.",
            )
        return np.sort(np.array(row_ids, np.int64))

    def _read_vectors(self, row_ids: RowIds) -> Vectors:
        self._check_running()
        with self._store.get_connection() as db:
            return self._store.read_vectors(db, row_ids.tolist())

    def _read_thumbnails(self, row_ids: RowIds) -> ImageBatch:
        self._check_running()
        return load_thumbnails_32(self._store, self._limits, row_ids.tolist())

    def _compare_pixels(
        self, min_correlation: float, first_ids: RowIds, second_ids: RowIds
    ) -> PairResults:
        def read_files(pair: int) -> tuple[bytes, bytes]:
            self._check_running()
            first, second = (
                self._store.get_stored_image(int(ids[pair])) for ids in (first_ids, second_ids)
            )
            return first or b"", second or b""

        thumbnails = self._read_thumbnails(first_ids), self._read_thumbnails(second_ids)
        return compare_pixels(*thumbnails, read_files, self._limits, min_correlation)

    def _check_running(self) -> None:
        if self.stopping.is_set():
            raise create_unavailable_error("The server is stopping. Retry the request.")
