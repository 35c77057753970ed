"""The recall of pgvector's index. The server comes from CLIPSERVE_TEST_POSTGRES_BIN."""

import os
from contextlib import closing

from bench.gallery.inputs import FILTERS, K, measure_search
from service.gallery.domain.filters import Filter, parse_where
from service.gallery.domain.items import VectorQuery
from service.gallery.stores.postgres import PostgresStore
from tests.service.gallery.postgres_server import PostgresServer


def measure_pgvector(inputs, count):
    with (
        PostgresServer(os.environ["CLIPSERVE_TEST_POSTGRES_BIN"]) as database,
        closing(PostgresStore(database.create(), inputs.fingerprint, 768)) as store,
    ):
        fill_store(store, lambda: inputs.fill_store(store, count))
        report_recall(inputs, store, count)


def fill_store(store, add_items):
    """Build the HNSW index after inserting, as a restore does, which is several times faster."""
    [(name, definition)] = store.fetch_rows(
        "SELECT indexname::text, indexdef FROM pg_indexes WHERE strpos(indexdef, 'hnsw') > 0"
    )
    with store.get_connection() as db:
        db.execute(f"DROP INDEX {name}")
    add_items()
    with store.get_connection() as db:
        db.timeout_seconds = 3600
        db.execute("SET maintenance_work_mem = '1GB'; SET max_parallel_maintenance_workers = 0")
        db.execute(f"{definition}; ANALYZE")


def report_recall(inputs, store, count):
    for name, (where, _, _) in FILTERS.items():
        for kind, queries in inputs.queries.items():

            def search(vector, where=where, has_text=kind == "texts"):
                query = VectorQuery(vector, K, Filter(where=parse_where(where)), has_text=has_text)
                return [int(hit.item.id) for hit in store.search(query).hits]

            query_subset = queries if name == "all" else queries[:30]
            recall, ms = measure_search(
                search, query_subset, inputs.get_ground_truth(count, kind, name)
            )
            print(
                f"{name:>6} {len(query_subset)} {kind}: recall@{K} {recall:.3f}, {ms:.0f} ms",
                flush=True,
            )
