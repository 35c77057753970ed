"""An index's vectors on the model's device, for CLIPSERVE_SEARCH_ENGINE=torch."""

from collections.abc import Iterator, Sequence

import torch

from model.utils.numerics import Vectors
from service.gallery.vector_index.arrays import Positions, Ranking, sort_by_score


class TorchMatrix:
    """Uses fp32, so that the search is exact."""

    def __init__(self, dim: int, device: str) -> None:
        self._vectors = torch.empty((0, dim), device=device)

    def write(self, start: int, vectors: Vectors) -> None:
        if (end := start + len(vectors)) > len(self._vectors):
            # Copies, hence the headroom.
            self._vectors.resize_(end + end // 4, self._vectors.shape[1])
        self._vectors[start:end] = torch.tensor(vectors)

    def move(self, source: int, target: int) -> None:
        self._vectors[target] = self._vectors[source]

    def find_nearest(
        self, row_count: int, queries: Vectors, ks: Sequence[int], candidate_rows: Positions | None
    ) -> Iterator[Ranking]:
        query_tensor = self._vectors.new_tensor(queries)
        rows = torch.arange(row_count) if candidate_rows is None else torch.tensor(candidate_rows)
        rows = rows.to(query_tensor.device)
        all_scores = (query_tensor @ self._vectors[:row_count].T)[:, rows]
        top_rows = rows[all_scores.topk(min(max(ks), len(rows))).indices]  # [queries, k]
        for query, query_rows, k in zip(query_tensor, top_rows, ks, strict=True):
            scores = (self._vectors[query_rows[:k]] * query).sum(1)
            yield sort_by_score(query_rows[:k].cpu().numpy(), scores.cpu().numpy())
