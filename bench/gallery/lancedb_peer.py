"""LanceDB on the same vectors, with its fastest settings that reach the target recall."""

import json
from functools import cache, partial

import lancedb
import numpy as np
import pyarrow as pa
from lancedb.index import Bitmap, BTree, IvfRq, IvfSq

from bench.gallery.inputs import FILTERS, K, create_metadata, measure_search

TARGET_RECALL = 0.99
PARTITIONS = 256
TUNING_QUERIES = 30
# Each index type, and its refine factors: multiples of k to rescore exactly.
INDEXES = {"IVF_RQ": (IvfRq, [5, 20, 50, 150]), "IVF_SQ": (IvfSq, [2])}


@cache
def open_table(inputs, count, index):
    db = lancedb.connect(inputs.work_directory / f"lance-{count}")
    if index not in db.list_tables().tables:
        vectors = inputs.get_vectors(count)
        columns = pa.Table.from_pylist([create_metadata(n) | {"position": n} for n in range(count)])
        column = pa.FixedSizeListArray.from_arrays(np.asarray(vectors).ravel(), vectors.shape[1])
        table = db.create_table(index, columns.append_column("vector", column))
        table.create_index("side", config=Bitmap())
        table.create_index("price", config=BTree())
        config = INDEXES[index][0]("l2", PARTITIONS, max_iterations=10, sample_rate=100)
        table.create_index("vector", config=config)
    return db.open_table(index)


def search(table, sql, probes, refine, vector):
    query = table.search(vector).select(["position", "_distance"]).limit(K)
    if sql:
        query = query.where(sql, prefilter=True)
    query = query.nprobes(probes).refine_factor(refine) if probes else query.bypass_vector_index()
    return query.to_arrow()["position"].to_pylist()


def tune_indexes(inputs, count):
    """Build the indexes, and record the best settings for each filter and kind of query."""
    best_settings = {}
    for name, (_, sql, _) in FILTERS.items():
        for kind, queries in inputs.queries.items():
            truth, candidates = inputs.get_ground_truth(count, kind, name), []

            def measure_settings(index, probes, refine, sql=sql, queries=queries, truth=truth):
                run_search = partial(search, open_table(inputs, count, index), sql, probes, refine)
                return measure_search(run_search, queries[:TUNING_QUERIES], truth)

            for index, (_, refines) in INDEXES.items():
                for refine in refines:
                    for probes in (PARTITIONS, 192, 128, 96, 64, 32, 16, 8):
                        recall, ms = measure_settings(index, probes, refine)
                        if recall < TARGET_RECALL:
                            break
                        candidates.append((ms, index, probes, refine))
                    if recall >= TARGET_RECALL or probes < PARTITIONS:
                        break  # the target is reached, and a higher factor only adds time
            # These filters leave few enough rows for a brute-force search.
            if name in ("1%", "0.01%") or not candidates:
                candidates.append((measure_settings("IVF_SQ", 0, 0)[1], "IVF_SQ", 0, 0))
            best_settings[f"{name} {kind}"] = min(candidates)[1:]
            print(name, kind, sorted(candidates), flush=True)
    (inputs.work_directory / f"lance-{count}.json").write_text(json.dumps(best_settings))


def report_search(inputs, count, name, kind, queries, truth):
    best_settings = json.loads((inputs.work_directory / f"lance-{count}.json").read_text())
    index, probes, refine = best_settings[f"{name} {kind}"]
    run_search = partial(search, open_table(inputs, count, index), FILTERS[name][1], probes, refine)
    settings = f"{index}, {probes} probes, refine {refine}" if probes else "no index"
    return (
        "{:.3f} in {:.1f} ms".format(*measure_search(run_search, queries, truth)) + f" ({settings})"
    )
