"""Search in a large SQLite gallery, compared with exact in-memory search and LanceDB."""

import json
import tempfile
import time
from contextlib import closing
from functools import partial

import numpy as np
import psutil

from bench.gallery.inputs import FILTERS, MODEL, K, measure_search
from service.gallery.domain.filters import Filter, parse_where
from service.gallery.domain.items import VectorQuery
from service.gallery.stores.sqlite import SqliteStore
from service.gallery.vector_index.compression import run_compression_step
from service.gallery.vector_index.matrix import NumpyMatrix
from service.gallery.vector_index.replica import IndexReplica
from service.gallery.vector_index.scan import scan_vectors
from tests.service.serving import serve

EXACT_QUERIES = 15


def prepare_store(inputs, count):
    store = SqliteStore(inputs.work_directory / f"state-{count}", inputs.fingerprint, 768)
    store.prepare()
    inputs.fill_store(store, count)
    start, steps = time.process_time(), 0
    while run_compression_step(store):
        steps += 1
    if steps:
        print(f"Compressed in {time.process_time() - start:.0f} s of CPU")
    return store


def compare_searches(inputs, count):
    """clipserve's time includes the revision check and item reads. Peers return only indices."""
    report_lancedb = _load_lancedb_reporter(inputs, count)
    matrix = NumpyMatrix(768)
    matrix.write(0, inputs.get_vectors(count))
    with closing(prepare_store(inputs, count)) as store, closing(IndexReplica(store)) as replica:
        for name, (where, _, predicate) in FILTERS.items():
            item_filter = Filter(where=parse_where(where))
            rows = np.flatnonzero(predicate(np.arange(count))) if where else None

            def search_replica(vector, item_filter=item_filter):
                return [
                    int(hit.item.id)
                    for hit in replica.search([VectorQuery(vector, K, item_filter)])[0].hits
                ]

            def search_exactly(vector, rows=rows):
                return next(matrix.find_nearest(count, vector[None], [K], rows))[0]

            for kind, queries in inputs.queries.items():
                truth = inputs.get_ground_truth(count, kind, name)
                recall, milliseconds = measure_search(search_replica, queries, truth)
                line = f"clipserve {recall:.3f} in {milliseconds:.1f} ms"
                _, milliseconds = measure_search(search_exactly, queries[:EXACT_QUERIES], truth)
                line += f", exact {milliseconds:.1f} ms"
                if report_lancedb:
                    line += ", LanceDB " + report_lancedb(name, kind, queries, truth)
                print(f"{name:>6} {kind:>6}: {line}", flush=True)
        start = time.perf_counter()
        scan_vectors(store, [VectorQuery(inputs.queries["texts"][0], K)])
        print(f"exact=true, from the store: {time.perf_counter() - start:.2f} s")


def _load_lancedb_reporter(inputs, count):
    if not (inputs.work_directory / f"lance-{count}.json").exists():
        return None
    from bench.gallery import lancedb_peer

    return partial(lancedb_peer.report_search, inputs, count)


def measure_restart(inputs, count):
    """Measure through HTTP, relative to the same server with an empty gallery."""
    prepare_store(inputs, count).close()
    with tempfile.TemporaryDirectory() as empty:
        _start_and_search(empty)  # warms the model's files
        base_seconds, base_bytes, _ = _start_and_search(empty)
    seconds, unfiltered_bytes, filtered_bytes = _start_and_search(
        inputs.work_directory / f"state-{count}"
    )
    print(f"Start to first search: {seconds:.1f} s; {base_seconds:.1f} s with an empty gallery")
    print(
        f"A worker's memory per item: {(unfiltered_bytes - base_bytes) / count:.0f} bytes, and "
        f"{(filtered_bytes - base_bytes) / count:.0f} after searches with every filter"
    )


def _start_and_search(state):
    start = time.perf_counter()
    with serve(model=MODEL, state_dir=state) as server:
        server.client.get("/similar?text=a+dog").raise_for_status()
        seconds = time.perf_counter() - start
        workers = psutil.Process(server.process.pid).children()
        memory = [max(worker.memory_info().rss for worker in workers)]
        for where, _, _ in [*FILTERS.values()] * 5:
            options = {"text": "a dog", "where": json.dumps(where)}
            server.client.get("/similar", params=options).raise_for_status()
        return seconds, *memory, max(worker.memory_info().rss for worker in workers)
