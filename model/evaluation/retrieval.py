"""Top-k retrieval: ranking the candidates of each query, and checking them against the labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.utils.numerics import Floats, Vectors

TOP_K = 5
MAX_BLOCK_SCORES = 2**22


@dataclass(frozen=True)
class RetrievalResult:
    """With fewer than TOP_K candidates, the arrays have as many columns as there are candidates."""

    top_indices: NDArray[np.int64]  # [queries, TOP_K], best first
    is_correct: NDArray[np.bool_]  # [queries, TOP_K]
    top_score: Floats  # [queries]
    score_gap: Floats  # [queries], the top score minus that of the best correct candidate
    has_relevant: NDArray[np.bool_]  # [queries], whether any candidate is correct

    def compute_recall(self, k: int) -> float:
        """Return the fraction of queries with a correct candidate among their first `k`."""
        return float(self.is_correct[self.has_relevant, :k].any(1).mean())


def rank_candidates(
    scores: Iterable[NDArray[Any]], true_indices: list[list[int]]
) -> RetrievalResult:
    """For each query, `scores` has a row, and `true_indices` lists the correct candidates."""
    top_indices, is_correct, top_scores, score_gaps = [], [], [], []
    for row, correct_indices in zip(scores, true_indices, strict=True):
        count = min(TOP_K, len(row))
        unranked = np.sort(np.argpartition(-row, count - 1)[:count])
        ranked = unranked[np.argsort(-row[unranked], kind="stable")]
        top_indices.append(ranked)
        is_correct.append([index in correct_indices for index in ranked.tolist()])
        top_scores.append(row[ranked[0]])
        score_gaps.append(row[ranked[0]] - row[correct_indices].max(initial=-1))
    has_relevant = [bool(correct_indices) for correct_indices in true_indices]
    return RetrievalResult(
        *map(np.array, (top_indices, is_correct, top_scores, score_gaps, has_relevant))
    )


def iter_row_blocks(row_count: int, column_count: int) -> Iterator[slice]:
    """Split the rows of a score matrix into blocks of about MAX_BLOCK_SCORES values."""
    block_size = max(1, MAX_BLOCK_SCORES // column_count)
    return (slice(start, start + block_size) for start in range(0, row_count, block_size))


def iter_similarities(queries: Vectors, candidates: Vectors) -> Iterator[Vectors]:
    for block in iter_row_blocks(len(queries), len(candidates)):
        yield from queries[block] @ candidates.T
