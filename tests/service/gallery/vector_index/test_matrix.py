import numpy as np
import pytest

from service.gallery.vector_index.matrix import select_top_k


@pytest.mark.parametrize("row_count", [0, 1, 9, 10, 4100, 20_011])
@pytest.mark.parametrize("ks", [[1], [9, 1, 40], [3, 30_000]])
@pytest.mark.parametrize("distinct_count", [3, 10**6])
def test_top_k_equals_a_full_sort(row_count, ks, distinct_count):
    rng = np.random.default_rng(row_count)
    scores = rng.integers(distinct_count, size=(row_count, len(ks))).astype(np.float32)
    scores[-1:] = distinct_count  # the last row may belong to no group
    for column, k, rows in zip(scores.T, ks, select_top_k(scores, ks), strict=True):
        assert len(set(rows)) == len(rows)
        assert sorted(column[rows]) == sorted(column)[-k:]
