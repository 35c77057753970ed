"""The vector storage of an exact index, with top-k search by dot product."""

import math
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from model.utils.numerics import Vectors
from service.gallery.vector_index.arrays import (
    GrowableArray,
    Positions,
    Ranking,
    sort_by_score,
)

MAX_BATCH_SCORES = 2**24
MAX_COPY_FRACTION = 1 / 8  # copying more of the rows is slower than scoring them all
MAX_UNGROUPED_ROWS = 4096  # for so few, grouping costs more than it saves


class Matrix(Protocol):
    def write(self, start: int, vectors: Vectors) -> None:
        """Write `vectors` from row `start`, and discard any later rows."""

    def move(self, source: int, target: int) -> None: ...

    def find_nearest(
        self, row_count: int, queries: Vectors, ks: Sequence[int], candidate_rows: Positions | None
    ) -> Iterator[Ranking]:
        """Yield each query's top k of the first `row_count` rows, or of `candidate_rows`.

        A matrix product's rounding depends on the row's position and the batch size. The best rows
        are therefore rescored individually, so that equal vectors get equal scores.
        """


class NumpyMatrix:
    def __init__(self, dim: int) -> None:
        self._vectors = GrowableArray(np.float32, dim)

    def write(self, start: int, vectors: Vectors) -> None:
        self._vectors.truncate(start)
        self._vectors.extend(vectors)

    def move(self, source: int, target: int) -> None:
        self._vectors.rows[target] = self._vectors.rows[source]

    def find_nearest(
        self, row_count: int, queries: Vectors, ks: Sequence[int], candidate_rows: Positions | None
    ) -> Iterator[Ranking]:
        step = max(1, MAX_BATCH_SCORES // row_count)
        for start in range(0, len(queries), step):
            batch = queries[start : start + step]
            scores = self._compute_scores(row_count, batch, candidate_rows)
            top_rows = select_top_k(scores, ks[start : start + step])
            for query, rows in zip(batch, top_rows, strict=True):
                rows = rows if candidate_rows is None else candidate_rows[rows]
                yield sort_by_score(rows, np.vecdot(self._vectors.rows.take(rows, 0), query))

    def _compute_scores(
        self, row_count: int, queries: Vectors, candidate_rows: Positions | None
    ) -> Vectors:
        """Return the shape [candidate rows, queries], for which BLAS is up to twice as fast."""
        vectors = self._vectors.rows[:row_count]
        if candidate_rows is None:
            return vectors @ queries.T
        if len(candidate_rows) <= MAX_COPY_FRACTION * row_count:
            return vectors[candidate_rows] @ queries.T
        return (vectors @ queries.T).take(candidate_rows, 0)


def select_top_k(scores: Vectors, ks: Sequence[int]) -> Iterator[Positions]:
    """Yield for each column of `scores` the rows of its k highest values, unordered.

    The rows form interleaved groups. The k highest values lie in the k groups with the highest
    maxima, so one vectorized pass over `scores` leaves few candidates for each column.
    """
    if len(scores) <= MAX_UNGROUPED_ROWS:
        yield from map(_select_highest, scores.T, ks)
        return
    group_size = max(1, math.isqrt(len(scores) // max(ks)))
    group_count = len(scores) // group_size
    grouped_count = group_size * group_count
    maxima = scores[:grouped_count].reshape(group_size, group_count, len(ks)).max(0)
    group_offsets = np.arange(group_size)[:, None] * group_count
    ungrouped_rows = np.arange(grouped_count, len(scores))
    for column, k in enumerate(ks):
        rows = np.append(_select_highest(maxima[:, column], k) + group_offsets, ungrouped_rows)
        yield rows[_select_highest(scores[rows, column], k)]


def _select_highest(values: Vectors, k: int) -> Positions:
    return values.argpartition(-k)[-k:] if k < len(values) else np.arange(len(values))
