"""Filtered in-memory search over one model's vectors. Not thread-safe."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from cachetools import LRUCache

from model.utils.numerics import Vectors
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import VectorQuery
from service.gallery.vector_index.arrays import GrowableArray, Positions, Ranking, compute_isin_mask
from service.gallery.vector_index.filter_evaluator import FilterEvaluator
from service.gallery.vector_index.matrix import Matrix

CACHED_FILTERS, CACHED_ROWS = 256, 4_000_000
EXTRA_RESULTS = 4  # beyond the k-th, so that a tie at the cutoff rarely needs a second search
SCORE_TOLERANCE = 1e-5  # closer scores may swap order, depending on the matrix product's rounding


class VectorIndex(ABC):
    """Each row belongs to one item, which is identified by its row id in the store."""

    removed_count = 0  # rows whose item was removed

    def __init__(self, filter_evaluator: FilterEvaluator) -> None:
        self._row_ids = GrowableArray(np.int64)
        self._filter_evaluator = filter_evaluator
        self._filter_cache = LRUCache[Filter, Positions | None](CACHED_ROWS, _compute_cache_cost)

    def __len__(self) -> int:
        return len(self._row_ids)

    @abstractmethod
    def add(self, row_ids: Sequence[int], vectors: Vectors) -> None: ...

    @abstractmethod
    def _remove(self, rows: list[int]) -> None: ...

    @abstractmethod
    def _find_nearest(
        self, queries: Vectors, ks: Sequence[int], rows: Positions | None
    ) -> Iterable[Ranking]:
        """Return for each query the row ids and scores of its best items, among any `rows`."""

    def update(self, changed: Sequence[int], embedded: Sequence[int]) -> list[int]:
        """Refresh the `changed` items, and return those of `embedded` that the caller must `add`.

        `embedded` are the changed items that have a vector.
        """
        self._filter_cache.clear()
        self._filter_evaluator.refresh(changed)
        rows = np.flatnonzero(compute_isin_mask(self._row_ids.rows, changed))
        row_by_id = dict(zip(self._row_ids.rows[rows].tolist(), rows.tolist(), strict=True))
        self._remove([row_by_id[row_id] for row_id in row_by_id.keys() - set(embedded)])
        return [row_id for row_id in embedded if row_id not in row_by_id]

    def is_filter_cached(self, item_filter: Filter) -> bool:
        """Return whether a search with `item_filter` needs no loading or evaluation."""
        return item_filter.accepts_all or item_filter in self._filter_cache

    def search(self, queries: Sequence[VectorQuery]) -> list[Ranking]:
        """Return row ids and scores for each query. Queries with equal filters share one pass."""
        rankings: list[Ranking] = [([], [])] * len(queries)
        indices_by_filter: dict[Filter, list[int]] = defaultdict(list)
        for index, query in enumerate(queries if len(self) else ()):
            indices_by_filter[query.filter].append(index)
        for item_filter, indices in indices_by_filter.items():
            rows = self._get_matching_rows(item_filter)
            vectors = np.array([queries[index].vector for index in indices])
            ks = [queries[index].k + EXTRA_RESULTS for index in indices]
            for index, ranking in zip(indices, self._find_nearest(vectors, ks, rows), strict=True):
                rankings[index] = self._resolve_ties(queries[index], ranking, rows)
        return rankings

    def _resolve_ties(
        self, query: VectorQuery, ranking: Ranking, rows: Positions | None
    ) -> Ranking:
        """Order equal scores by row id, so that result pages never overlap."""
        (row_ids, scores), k = ranking, query.k
        result_count = k + EXTRA_RESULTS
        while len(scores) == result_count and scores[k - 1] - scores[-1] < SCORE_TOLERANCE:
            result_count = k + 16 * (result_count - k)  # until the entire tie is included
            [(row_ids, scores)] = self._find_nearest(query.vector[None], [result_count], rows)
        if len(set(scores)) < len(scores):
            order = np.lexsort((np.array(row_ids), np.negative(scores))).tolist()
            row_ids = [row_ids[index] for index in order]
        return row_ids[:k], scores[:k]

    def _get_matching_rows(self, item_filter: Filter) -> Positions | None:
        """Return the positions that match `item_filter`, or None if all do."""
        if item_filter.accepts_all:
            return None
        try:
            return self._filter_cache[item_filter]
        except KeyError:
            mask = self._filter_evaluator.compute_mask(item_filter, self._row_ids.rows)
        rows = self._filter_cache[item_filter] = None if mask.all() else np.flatnonzero(mask)
        return rows


class ExactIndex(VectorIndex):
    """Holds the full vectors, in contiguous unordered rows."""

    def __init__(self, matrix: Matrix, filter_evaluator: FilterEvaluator) -> None:
        super().__init__(filter_evaluator)
        self._matrix = matrix

    def add(self, row_ids: Sequence[int], vectors: Vectors) -> None:
        self._matrix.write(len(self), vectors)
        self._row_ids.extend(row_ids)

    def _remove(self, rows: list[int]) -> None:
        for row in sorted(rows, reverse=True):  # the last row replaces the removed one
            last = len(self) - 1
            self._matrix.move(last, row)
            self._row_ids.rows[row] = self._row_ids.rows[last]
            self._row_ids.truncate(last)

    def _find_nearest(
        self, queries: Vectors, ks: Sequence[int], rows: Positions | None
    ) -> Iterable[Ranking]:
        get_row_id = self._row_ids.rows.item
        for best, scores in self._matrix.find_nearest(len(self), queries, ks, rows):
            yield list(map(get_row_id, best)), scores


def _compute_cache_cost(rows: Positions | None) -> int:
    return min(CACHED_ROWS, max(CACHED_ROWS // CACHED_FILTERS, 0 if rows is None else len(rows)))
