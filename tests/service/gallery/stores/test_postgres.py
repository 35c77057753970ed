import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from model.errors import ClipserveError
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import Item, ItemWithBlobs, VectorQuery
from service.gallery.stores.factory import open_store
from service.settings import Settings
from tests.service.gallery.api_helpers import add_item, find_similar_ids, get_status_and_code
from tests.service.gallery.postgres_server import PASSWORD
from tests.service.serving import serve, wait_until
from tests.tiny import make_random_png

postgres = pytest.importorskip(
    "service.gallery.stores.postgres.store", reason="needs the postgres extra"
)

FORCE_LOW_RECALL_HNSW = "SET enable_sort = off; SET hnsw.ef_search = 1"


def test_replicas_see_all_writes_and_recover_from_an_outage(database, tiny_model):
    settings = {"model": tiny_model, "database_url": database.create()}
    with serve(**settings) as first:
        add_item(first, 1, id="one")
        database.stop("immediate")
        try:
            with serve(**settings) as second:  # it starts while the database is down
                for server in (first, second):
                    client, image = server.client, make_random_png(0)
                    for response in (
                        client.post("/gallery", content=image),
                        client.post("/similar", content=image),
                        client.get("/gallery"),
                        client.get("/gallery/one/image"),
                        client.delete("/gallery/one"),
                    ):
                        assert get_status_and_code(response) == (503, "gallery_unavailable")
                        assert response.headers["Retry-After"]
                    assert client.get("/ready").status_code == 503
                    assert client.post("/classify?labels=a", content=image).status_code == 200
                    assert client.get("/health").is_success and client.get("/metrics").is_success

                database.start()
                for server in (first, second):
                    wait_until(lambda server=server: server.client.get("/gallery").is_success)
                add_item(second, 2, id="two")
                assert find_similar_ids(first, 2) == find_similar_ids(second, 2) == ["two", "one"]
                first.client.delete("/gallery/two")
                assert find_similar_ids(second, 2) == ["one"]
                assert "PostgreSQL is unavailable" in second.log
                assert PASSWORD not in first.log + second.log
        finally:
            if not database.running:
                database.start()


def test_database_restart_between_calls_is_transparent(database):
    with closing(postgres.PostgresStore(database.create(), "aa", 2)) as store:
        assert store.get_counts().items == 0
        database.stop()
        database.start()
        assert store.get_counts().items == 0


def test_unresponsive_connection_is_replaced(database, monkeypatch):
    monkeypatch.setattr(postgres, "PING_SECONDS", 0.2)
    with closing(postgres.PostgresStore(database.create(), "aa", 2)) as store:
        backend = psutil.Process(store._get_thread_connection().info.backend_pid)
        backend.suspend()
        try:
            assert store.get_counts().items == 0
        finally:
            backend.resume()


def test_filtered_search_returns_k_when_the_hnsw_scan_ends_early(database, monkeypatch):
    monkeypatch.setattr(postgres, "MAX_EXACT_ITEMS", 0)
    vectors = np.random.default_rng(0).standard_normal((1000, 8), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = vectors[np.argsort(-vectors[:, 0])]
    items = [Item(str(n), "far" if n >= 900 else "near", "default") for n in range(1000)]
    with closing(postgres.PostgresStore(database.create(), "aa", 8)) as store:
        store.put(
            [
                ItemWithBlobs(item, b"x", {"aa": vector})
                for item, vector in zip(items, vectors, strict=True)
            ]
        )
        # As in a large gallery: the planner uses HNSW, and the scan ends before the matches.
        store._get_thread_connection().execute(
            "SET enable_sort = off; SET hnsw.iterative_scan = off"
        )
        hits = store.search(
            VectorQuery(np.eye(8, dtype=np.float32)[0], 5, Filter(frozenset(["far"])))
        ).hits
    assert [hit.item for hit in hits] == items[900:905]


def test_selective_filter_uses_exact_search(database, monkeypatch):
    monkeypatch.setattr(postgres, "MAX_EXACT_ITEMS", 600)
    vectors = np.random.default_rng(0).standard_normal((1000, 64), np.float32)
    items = [Item(str(n), str(n % 2), "default") for n in range(1000)]
    with closing(postgres.PostgresStore(database.create(), "aa", 64)) as store:
        store.put(
            [
                ItemWithBlobs(item, b"x", {"aa": vector})
                for item, vector in zip(items, vectors, strict=True)
            ]
        )
        store._get_thread_connection().execute(FORCE_LOW_RECALL_HNSW)
        for query in vectors[1:20:2]:
            best = 2 * np.argsort(-vectors[::2] @ query)[:5]
            hits = store.search(VectorQuery(query, 5, Filter(frozenset("0")))).hits
            assert [int(hit.item.id) for hit in hits] == best.tolist()


def test_hnsw_pages_order_ties_consistently(database, monkeypatch):
    monkeypatch.setattr(postgres, "MAX_EXACT_ITEMS", 0)
    vectors = np.random.default_rng(0).standard_normal((600, 8), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[::10] = vectors[0]
    with closing(postgres.PostgresStore(database.create(), "aa", 8)) as store:
        store.put(
            [ItemWithBlobs(Item(str(n), None, "c"), b"x", {"aa": v}) for n, v in enumerate(vectors)]
        )
        store._get_thread_connection().execute("SET enable_seqscan = off")
        for k in (1, 7, 25, 60):
            hits = store.search(VectorQuery(vectors[0], k)).hits
            assert [int(hit.item.id) for hit in hits] == list(range(0, 10 * k, 10))


def test_filtered_hnsw_results_are_sorted_despite_relaxed_order(database, monkeypatch):
    monkeypatch.setattr(postgres, "MAX_EXACT_ITEMS", 0)
    vectors = np.random.default_rng(0).standard_normal((1000, 64), np.float32)
    items = [Item(str(n), str(n % 2), "c") for n in range(1000)]
    with closing(postgres.PostgresStore(database.create(), "aa", 64)) as store:
        store.put([ItemWithBlobs(item, b"x", {"aa": vectors[int(item.id)]}) for item in items])
        # As in a large gallery: the plan keeps the index order, and the scan iterates.
        store._get_thread_connection().execute(
            "ANALYZE; SET random_page_cost = 1.1; SET enable_seqscan = off;"
            "SET enable_hashjoin = off; SET enable_mergejoin = off; SET hnsw.ef_search = 4"
        )
        for vector in vectors[:10]:
            hits = store.search(VectorQuery(vector, 100, Filter(frozenset("0")))).hits
            similarities = [hit.similarity for hit in hits]
            assert len(hits) == 100 and similarities == sorted(similarities, reverse=True)


def test_newer_format_is_rejected_unmodified(database):
    url = database.create()
    with closing(postgres.PostgresStore(url, "aa", 2).connect()) as db:
        db.execute("UPDATE gallery_format SET version = 99")
        with pytest.raises(ClipserveError, match=r"format 99.*Upgrade clipserve"):
            postgres.PostgresStore(url, "bb", 2).prepare()
        assert db.execute("SELECT to_regclass('gallery_vectors_bb')").fetchone() == (None,)


def test_authentication_failure_is_logged_without_the_password(database, caplog):
    postgres.PostgresStore(database.create().replace(PASSWORD, "secret"), "aa", 2).prepare()
    assert "password authentication failed" in caplog.text and "secret" not in caplog.text


@pytest.mark.parametrize(
    "url",
    [
        "postgres//me:secret@127.0.0.1/db",
        "postgresql+asyncpg://me:secret@127.0.0.1/db",
        "postgresql://me:very@secret@127.0.0.1/db",
        "postgresql://me:secret/very@127.0.0.1/db",
        "postgresql://me:secret%zz@127.0.0.1/db",
    ],
)
def test_malformed_url_is_rejected_without_quoting_it(url):
    with pytest.raises(ClipserveError, match="CLIPSERVE_DATABASE_URL is not valid") as raised:
        postgres.PostgresStore(url, "aa", 2)
    assert "secret" not in str(raised.value) and raised.value.__context__ is None


def test_missing_extra_error_has_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    monkeypatch.delitem(sys.modules, "service.gallery.stores.postgres")
    monkeypatch.delitem(sys.modules, "service.gallery.stores.postgres.store")
    with pytest.raises(ClipserveError, match=r"pip install '\.\[postgres\]'"):
        open_store(Settings(database_url="postgresql://"))


def test_old_pgvector_error_has_its_version(database):
    url = database.create()
    with closing(postgres.PostgresStore(url, "aa", 2).connect()) as db:
        db.execute("UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'")
    with pytest.raises(ClipserveError, match=r"has pgvector 0\.7\.4.*ALTER EXTENSION"):
        postgres.PostgresStore(url, "aa", 2).prepare()


def test_a_recreated_database_is_set_up_again(database):
    import psycopg

    server, _, name = (url := database.create()).rpartition("/")
    entry = ItemWithBlobs(Item("a", None, "default"), b"x", {"aa": np.ones(2, np.float32)})
    with closing(postgres.PostgresStore(url, "aa", 2)) as store:
        store.put([entry])
        with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
            db.execute(f"DROP DATABASE {name} WITH (FORCE)")
            db.execute(f"CREATE DATABASE {name}")
        assert store.get_counts().items == 0
        store.put([entry])
        assert store.get_counts() == (1, 1)


@pytest.mark.parametrize("option", ["exact", "has_text"])
def test_exact_and_low_dimensional_text_queries_bypass_hnsw(database, monkeypatch, option):
    monkeypatch.setattr(postgres, "MAX_EXACT_ITEMS", 0)
    vectors = np.random.default_rng(0).standard_normal((500, 64), np.float32)
    with closing(postgres.PostgresStore(database.create(), "aa", 64)) as store:
        store.put(
            [ItemWithBlobs(Item(str(n), None, "c"), b"x", {"aa": v}) for n, v in enumerate(vectors)]
        )
        store._get_thread_connection().execute(FORCE_LOW_RECALL_HNSW)
        for query in -vectors[:10]:
            hits = store.search(VectorQuery(query, 5, **{option: True})).hits
            assert [int(hit.item.id) for hit in hits] == np.argsort(-vectors @ query)[:5].tolist()
