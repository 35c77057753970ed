import numpy as np
import pytest

from service.gallery.domain.filters import Filter
from service.gallery.domain.items import VectorQuery
from service.gallery.vector_index.filter_evaluator import FilterEvaluator
from service.gallery.vector_index.index import ExactIndex
from service.gallery.vector_index.matrix import NumpyMatrix
from service.gallery.vector_index.torch_matrix import TorchMatrix


@pytest.mark.parametrize("count", [1, 70, 4097, 30_000])
@pytest.mark.parametrize("width", [1, 3, 130])
@pytest.mark.parametrize("matching_fraction", [None, 0.6, 0.1, 0])
def test_nearest_equals_a_full_sort(count, width, matching_fraction, monkeypatch):
    monkeypatch.setattr("service.gallery.vector_index.matrix.MAX_BATCH_SCORES", 50 * count)
    random = np.random.default_rng(count)
    # Small integers multiply exactly and tie often. These scores are negative.
    matrix = random.integers(1, 50, (count, 8)).astype(np.float32)
    queries = random.integers(-50, 0, (width, 8)).astype(np.float32)
    candidate_rows = (
        None
        if matching_fraction is None
        else np.flatnonzero(random.random(count) < matching_fraction)
    )
    allowed = np.arange(count) if candidate_rows is None else candidate_rows
    ks = random.choice([1, 5, 64, 1000], width).tolist()
    stored = NumpyMatrix(8)
    stored.write(0, matrix)

    for query, k, (rows, scores) in zip(
        queries, ks, stored.find_nearest(count, queries, ks, candidate_rows), strict=True
    ):
        assert scores == np.sort(matrix[allowed] @ query)[::-1][:k].tolist()
        assert scores == (matrix[rows] @ query).tolist()
        assert len(set(rows)) == len(rows) and np.isin(rows, allowed).all()


@pytest.mark.parametrize("device", [None, "cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_index_reflects_adds_and_removals_with_and_without_a_filter(device):
    random, vector_by_row_id = np.random.default_rng(0), {}

    def load_labels(_, row_ids):
        return [[(n, str(n % 3)) for n in row_ids or vector_by_row_id if n in vector_by_row_id]]

    index = ExactIndex(
        TorchMatrix(4, device) if device else NumpyMatrix(4), FilterEvaluator(load_labels, None)
    )
    filters = [Filter(frozenset(labels)) for labels in ("", "1", "02", "x")]
    for start in range(0, 12_000, 2000):
        added = list(range(start, start + 2000))
        vector_by_row_id |= zip(added, random.standard_normal((2000, 4), np.float32), strict=True)
        removed = {*random.choice(list(vector_by_row_id), 300).tolist(), added[-1]}
        vector_by_row_id = {
            row_id: vector_by_row_id[row_id] for row_id in vector_by_row_id.keys() - removed
        }
        changed = list({*added, *removed, *random.choice(list(vector_by_row_id), 50).tolist()})
        new = index.update(changed, [row_id for row_id in changed if row_id in vector_by_row_id])
        index.add(new, np.array([vector_by_row_id[row_id] for row_id in new]))

        queries = [VectorQuery(random.standard_normal(4, np.float32), 7, f) for f in filters * 2]
        for query, (row_ids, _) in zip(queries, index.search(queries), strict=True):
            labels = query.filter.labels or "012"
            scores = {
                n: vector_by_row_id[n] @ query.vector
                for n in vector_by_row_id
                if str(n % 3) in labels
            }
            assert row_ids == sorted(scores, key=scores.get)[::-1][:7]
    assert len(index) == len(vector_by_row_id)
