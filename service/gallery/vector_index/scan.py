"""Exact search of a compressed gallery, which streams the vectors from the store in blocks."""

from collections.abc import Sequence

import numpy as np

from service.gallery.domain.items import Hit, SearchResult, VectorQuery
from service.gallery.stores.sql.rows import read_items
from service.gallery.stores.sqlite import SqliteStore
from service.gallery.stores.sqlite.index_queries import iter_vector_blocks


def scan_vectors(store: SqliteStore, queries: Sequence[VectorQuery]) -> list[SearchResult]:
    """Return the result of each query. Queries with equal filters share one pass."""
    best = [(np.empty(0, np.int64), np.empty(0, np.float32))] * len(queries)
    with store.begin_snapshot() as db:
        for item_filter in {query.filter for query in queries}:
            indices = [index for index, query in enumerate(queries) if query.filter == item_filter]
            for block_row_ids, vectors in iter_vector_blocks(store, db, item_filter):
                for index in indices:
                    query, (row_ids, scores) = queries[index], best[index]
                    row_ids = np.append(row_ids, block_row_ids)
                    scores = np.append(scores, np.vecdot(vectors, query.vector))
                    order = np.lexsort((row_ids, -scores))[: query.k]
                    best[index] = row_ids[order], scores[order]
        items = read_items(db, list({row_id for row_ids, _ in best for row_id in row_ids.tolist()}))
        counts = store.read_counts(db)
    return [
        SearchResult(
            list(map(Hit, map(items.__getitem__, row_ids.tolist()), scores.tolist())), counts
        )
        for row_ids, scores in best
    ]
