"""Approximate search: scans quantized codes, then rescores the best candidates exactly."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, chain
from typing import Any, NamedTuple

import faiss
import numpy as np

from model.utils.hardware import count_usable_cores
from model.utils.numerics import Vectors
from service.gallery.vector_index.arrays import Mask, Positions, Ranking, RowIds, sort_by_score
from service.gallery.vector_index.filter_evaluator import FilterEvaluator
from service.gallery.vector_index.index import VectorIndex
from service.gallery.vector_index.quantizer import Quantizer

SHARD_ROWS = 2**17  # shards are scanned in parallel, and loaded one at a time
MAX_EXACT_ROWS = 300  # reading this many filtered vectors is faster than a scan
CANDIDATE_COUNTS = (200, 3000)  # per shard, in addition to 2k: first attempt and retry
RESCORE_BATCH_SIZE = 48
ERROR_MARGIN = 3.5  # standard deviations of an estimate's error

# About four cores are needed to saturate the memory bandwidth.
_scan_executor = ThreadPoolExecutor(min(4, count_usable_cores()), "scan")


class Candidates(NamedTuple):
    """Items in descending order of estimated score. No other item's estimate exceeds `floor`."""

    row_ids: RowIds
    estimates: Vectors
    floor: float


class CompressedIndex(VectorIndex):
    """Rows are append-only. A removed row remains, with the row id -1."""

    def __init__(
        self,
        parameters: bytes,
        filter_evaluator: FilterEvaluator,
        read_vectors: Callable[[list[int]], Vectors],
    ) -> None:
        super().__init__(filter_evaluator)
        self._quantizer, self._read_vectors = Quantizer.from_bytes(parameters), read_vectors
        self._shards: list[Any] = []

    def load(self, batches: Iterable[Sequence[tuple[int, bytes]]]) -> None:
        """Fill an empty index from batches of (row id, stored code)."""
        pending, count = bytearray(), 0
        for batch in chain(batches, [()]):
            self._row_ids.extend([row_id for row_id, _ in batch])
            pending += b"".join([code for _, code in batch])
            count += len(batch)
            if count >= SHARD_ROWS or (count and not batch):
                codes = np.frombuffer(pending, np.uint8).reshape(count, -1)
                self._shards.append(self._quantizer.pack(codes))
                pending, count = bytearray(), 0

    def add(self, row_ids: Sequence[int], vectors: Vectors) -> None:
        codes = self._quantizer.encode(vectors)
        if self._shards and self._shards[-1].ntotal < SHARD_ROWS:
            self._quantizer.append(self._shards[-1], codes)
        else:
            self._shards.append(self._quantizer.pack(codes))
        self._row_ids.extend(row_ids)

    def _remove(self, rows: list[int]) -> None:
        self._row_ids.rows[rows] = -1
        self.removed_count += len(rows)

    def _find_nearest(
        self, queries: Vectors, ks: Sequence[int], rows: Positions | None
    ) -> Iterable[Ranking]:
        if rows is not None and len(rows) <= MAX_EXACT_ROWS:
            row_ids = self._row_ids.rows[rows]
            row_ids = row_ids[row_ids >= 0]
            vectors = self._read_vectors(row_ids.tolist())
            return [
                sort_by_score(row_ids, np.vecdot(vectors, q), k)
                for q, k in zip(queries, ks, strict=True)
            ]
        allowed, rankings = self._compute_allowed_mask(rows), []
        initial_candidates = self._scan(queries, CANDIDATE_COUNTS[0] + 2 * max(ks), allowed)
        for query, k, candidates in zip(queries, ks, initial_candidates, strict=True):
            ranking, is_complete = self._rescore(query, k, candidates)
            if not is_complete:
                [more_candidates] = self._scan(query[None], CANDIDATE_COUNTS[1] + 2 * k, allowed)
                ranking, _ = self._rescore(query, k, more_candidates)
            rankings.append(ranking)
        return rankings

    def _compute_allowed_mask(self, rows: Positions | None) -> Mask | None:
        present = self._row_ids.rows >= 0 if self.removed_count else None
        if rows is None:
            return present
        mask = np.zeros(len(self), bool)
        mask[rows] = True
        return mask if present is None else mask & present

    def _scan(self, queries: Vectors, count: int, allowed: Mask | None) -> Iterator[Candidates]:
        transformed = queries @ self._quantizer.query_transform

        def scan(shard: Any, start: int) -> tuple[Vectors, Positions]:
            faiss.omp_set_num_threads(1)  # the shards already have a thread each
            options = None
            if allowed is not None:
                bitmap = np.packbits(allowed[start : start + shard.ntotal], bitorder="little")
                selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
                options = faiss.SearchParameters()
                options.sel = selector
            scores, rows = shard.search(transformed, count, params=options)
            return scores, np.where(rows < 0, -1, rows + start)

        starts = accumulate((shard.ntotal for shard in self._shards), initial=0)
        shards = list(_scan_executor.map(scan, self._shards, starts))
        # Both have the shape [queries, shards, count].
        scores, rows = (np.stack(column, 1) for column in zip(*shards, strict=True))
        for query_scores, query_rows in zip(scores, rows, strict=True):
            # A shard that returned `count` rows may have more just below its last score.
            floor = query_scores[query_rows[:, -1] >= 0, -1].max(initial=-np.inf)
            is_candidate = (query_rows >= 0) & (query_scores >= floor)
            order = np.argsort(-query_scores[is_candidate])
            yield Candidates(
                self._row_ids.rows[query_rows[is_candidate][order]],
                query_scores[is_candidate][order],
                floor,
            )

    def _rescore(self, query: Vectors, k: int, candidates: Candidates) -> tuple[Ranking, bool]:
        """Rescore `candidates` in order, until the rest cannot reach the `k`-th best score.

        Also return whether that point was reached before the candidates ran out.
        """
        row_ids, estimates, floor = candidates
        scores, end = np.empty(0, np.float32), k + RESCORE_BATCH_SIZE
        while len(scores) < len(row_ids):
            vectors = self._read_vectors(row_ids[len(scores) : end].tolist())
            scores = np.append(scores, np.vecdot(vectors, query))
            errors = scores - estimates[:end]  # the mean includes the centring offset
            best_remaining = estimates[end] if end < len(row_ids) else floor
            if (
                best_remaining + errors.mean() + ERROR_MARGIN * errors.std()
                <= np.sort(scores)[-k:][0]
            ):
                return sort_by_score(row_ids, scores, k), True
            end += RESCORE_BATCH_SIZE
        return sort_by_score(row_ids, scores, k), not len(row_ids)
