"""The model's sample images, as a read-only collection in memory."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from model.artifact.samples import Sample
from service.gallery.domain.filters import ColumnKey, Filter, TermQuery
from service.gallery.domain.items import (
    SAMPLES_COLLECTION,
    Hit,
    Item,
    ItemPage,
    PageCursor,
    VectorQuery,
)
from service.gallery.text.analyzer import analyze_item
from service.gallery.vector_index.arrays import RowIds
from service.gallery.vector_index.filter_evaluator import FilterEvaluator
from service.gallery.vector_index.index import ExactIndex
from service.gallery.vector_index.matrix import NumpyMatrix
from service.inference.batcher import BatchedCall


class SampleCollection:
    """A sample's row id is its index in the model's list."""

    def __init__(self, samples: list[Sample], dim: int) -> None:
        self.index_by_id = {sample.id: index for index, sample in enumerate(samples)}
        self.items = [Item(sample.id, sample.label, SAMPLES_COLLECTION) for sample in samples]
        self.thumbnails = [sample.thumbnail for sample in samples]
        self.vectors = np.array([sample.vector for sample in samples], np.float32).reshape(-1, dim)
        self.label_counts = Counter(item.label for item in self.items)
        self._terms = list(map(analyze_item, self.items))
        self._filter_evaluator = FilterEvaluator(self._load_values, self._match_terms)
        self._index = ExactIndex(NumpyMatrix(dim), self._filter_evaluator)
        self._index.add(range(len(samples)), self.vectors)
        self.search = BatchedCall("sample_search", self._search, inline=True)

    def find_matching_indices(self, item_filter: Filter) -> list[int]:
        indices = np.arange(len(self.items))
        return list(map(int, indices[self._filter_evaluator.compute_mask(item_filter, indices)]))

    def get_page(self, item_filter: Filter, limit: int, cursor: PageCursor | None) -> ItemPage:
        indices, start = self.find_matching_indices(item_filter), cursor.row_id if cursor else 0
        end = start + limit
        items = [self.items[index] for index in indices[start:end]]
        return ItemPage(items, len(indices), PageCursor(end) if end < len(indices) else None)

    def _search(self, queries: list[VectorQuery]) -> list[list[Hit]]:
        return [
            list(map(Hit, map(self.items.__getitem__, indices), scores))
            for indices, scores in self._index.search(queries)
        ]

    def _match_terms(self, terms: TermQuery) -> RowIds:
        return np.flatnonzero([terms.matches(item_terms) for item_terms in self._terms])

    def _load_values(self, column_key: ColumnKey, _: object) -> list[Sequence[tuple[int, Any]]]:
        if column_key.value_type not in ("label", "collection"):
            return []
        return [list(enumerate(getattr(item, column_key.value_type) for item in self.items))]
