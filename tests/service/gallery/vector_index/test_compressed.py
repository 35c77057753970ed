import sys
from contextlib import closing

import numpy as np
import pytest

from service.gallery.domain.filters import Filter, parse_where
from service.gallery.domain.items import Item, ItemWithBlobs, VectorQuery
from service.gallery.stores.queries.listing import read_page
from service.gallery.stores.sqlite import SqliteStore
from service.gallery.vector_index import compressed, compression
from service.gallery.vector_index.compression import run_compression_step
from service.gallery.vector_index.replica import IndexReplica
from service.gallery.vector_index.scan import scan_vectors

DIM = 66  # not a multiple of four, so codes are padded
VECTORS = np.random.default_rng(0).standard_normal((4000, DIM), np.float32) + 1
VECTORS /= np.linalg.norm(VECTORS, axis=1, keepdims=True)
CONDITIONS = [{}, {"n": {"$ne": 5}}, {"n": {"$lt": 700}}, {"n": {"$in": [3, 4, 5]}}, {"n": -1}]


@pytest.fixture
def store(tmp_path, monkeypatch):
    for name, value in {"MAX_EXACT_ITEMS": 1000, "MIN_DIM": 0, "STEP_VECTORS": 500}.items():
        monkeypatch.setattr(compression, name, value)
    monkeypatch.setattr(compression, "TRAINING_VECTORS", 700)
    monkeypatch.setattr(compressed, "SHARD_ROWS", 600)
    monkeypatch.setattr(compressed, "CANDIDATE_COUNTS", (5, 300))
    with closing(SqliteStore(tmp_path, "aa", DIM)) as store:
        store.prepare()
        yield store


def put(store, indices):
    items = [Item(str(n), None, "default", None, {"n": n}) for n in indices]
    store.put([ItemWithBlobs(item, b"x", {"aa": VECTORS[int(item.id)]}) for item in items])


def compress(store):
    while run_compression_step(store):
        pass


def is_compressed(replica):
    return replica.search([VectorQuery(VECTORS[0], 1, exact=True)]) == [None]


def assert_search_is_exact(replica, store):
    filters = [Filter(where=parse_where(where)) for where in CONDITIONS]
    queries = [
        VectorQuery(vector, 5, item_filter) for vector in VECTORS[::250] for item_filter in filters
    ]
    for query, result, exact in zip(
        queries, replica.search(queries), scan_vectors(store, queries), strict=True
    ):
        items = read_page(store, query.filter, len(VECTORS)).items
        best = sorted(items, key=lambda item: -VECTORS[int(item.id)] @ query.vector)[:5]
        assert [hit.item for hit in result.hits] == [hit.item for hit in exact.hits] == best
        scores = [VECTORS[int(item.id)] @ query.vector for item in best]
        assert [hit.similarity for hit in result.hits] == pytest.approx(scores, abs=1e-6)


def test_large_gallery_is_compressed_and_its_index_reflects_every_change(store):
    with closing(IndexReplica(store)) as replica:
        put(store, range(1000))
        assert not run_compression_step(store) and not is_compressed(replica)
        put(store, range(1000, 1300))
        assert (
            run_compression_step(store)
            and run_compression_step(store)
            and not is_compressed(replica)
        )
        compress(store)
        assert is_compressed(replica)

        put(store, range(1300, 1510))  # these have no stored code
        store.delete("250"), store.delete("4")
        store.update("500", lambda item: item._replace(metadata={"n": 3}))
        assert_search_is_exact(replica, store)
        with closing(IndexReplica(store)) as restarted:
            assert_search_is_exact(restarted, store)

        put(store, range(1510, 3000))
        compress(store)
        assert store.fetch_rows("SELECT quantizer, count(*) FROM gallery_codes GROUP BY 1") == [
            (2, 2998)
        ]
        assert is_compressed(replica)
        assert_search_is_exact(replica, store)

        with store.begin_write() as db:
            db.execute("DELETE FROM gallery_items WHERE number > 900")
        assert not is_compressed(replica)


def test_without_faiss_a_large_gallery_stays_exact(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "faiss", None)
    put(store, range(1100))
    with closing(IndexReplica(store)) as replica:
        assert not run_compression_step(store) and not is_compressed(replica)
