"""Evaluates a Filter as a boolean mask, using columns of values cached in memory."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from service.gallery.domain.filters import (
    And,
    ColumnKey,
    Compare,
    Condition,
    Exists,
    Filter,
    In,
    Not,
    Or,
    TermQuery,
)
from service.gallery.vector_index.arrays import GrowableArray, Mask, RowIds, compute_isin_mask

CACHED_COLUMNS = 12
_COMPARE: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "prefix": np.strings.startswith,
}


# Returns batches of (row id, value) for the given row ids, or for all items if None.
LoadValues = Callable[[ColumnKey, Sequence[int] | None], Iterable[Sequence[tuple[int, Any]]]]
MatchTerms = Callable[[TermQuery], RowIds]  # returns the matching row ids


class ValueColumn:
    """Parallel arrays of row ids and values. An item may have any number of values."""

    def __init__(self, column_key: ColumnKey, is_ordered: bool) -> None:
        # Equality needs only a string's 64-bit hash, which is smaller and faster to compare.
        is_text = column_key.value_type not in ("number", "boolean", "presence")
        self._is_hashed = is_text and not is_ordered
        dtype = np.int64 if self._is_hashed else np.dtypes.StringDType() if is_text else np.float64
        self._row_ids, self._values = GrowableArray(np.int64), GrowableArray(dtype)
        self.removed_count = 0

    def __len__(self) -> int:
        return len(self._row_ids)

    def extend(self, batches: Iterable[Sequence[tuple[int, Any]]]) -> None:
        for batch in filter(None, batches):
            row_ids, values = zip(*batch, strict=True)
            self._row_ids.extend(row_ids)
            self._values.extend(self.to_keys(values))

    def remove(self, row_ids: Sequence[int]) -> None:
        is_removed = compute_isin_mask(self._row_ids.rows, row_ids)
        self._row_ids.rows[is_removed] = -1
        self.removed_count += int(np.count_nonzero(is_removed))

    def to_keys(self, values: Iterable[Any]) -> list[Any]:
        return list(map(hash, values) if self._is_hashed else values)

    def find_row_ids(self, predicate: Callable[[NDArray[Any]], Mask]) -> RowIds:
        return self._row_ids.rows[predicate(self._values.rows)]


class FilterEvaluator:
    """Loads each column when a filter first needs it."""

    def __init__(self, load_values: LoadValues, match_terms: MatchTerms) -> None:
        self._load_values, self._match_terms = load_values, match_terms
        self._columns = LRUCache[tuple[ColumnKey, bool], ValueColumn](CACHED_COLUMNS)

    def refresh(self, row_ids: Sequence[int]) -> None:
        """Reload the cached values of the changed items `row_ids`."""
        for (column_key, is_ordered), column in list(self._columns.items()):
            column.remove(row_ids)
            column.extend(self._load_values(column_key, row_ids))
            if column.removed_count > len(column) // 2:
                del self._columns[column_key, is_ordered]

    def compute_mask(self, item_filter: Filter, row_ids: RowIds) -> Mask:
        """Return for each of `row_ids` whether it matches `item_filter`."""
        mask = np.ones(len(row_ids), bool)
        if item_filter.labels:
            mask &= self._evaluate_in(ColumnKey("label"), item_filter.labels, row_ids)
        if item_filter.collections:
            mask &= self._evaluate_in(ColumnKey("collection"), item_filter.collections, row_ids)
        if item_filter.where:
            mask &= self._evaluate_condition(item_filter.where, row_ids)
        if item_filter.terms:
            mask &= compute_isin_mask(row_ids, self._match_terms(item_filter.terms))
        return mask

    def _evaluate_condition(self, condition: Condition, row_ids: RowIds) -> Mask:
        match condition:
            case Not(inner):
                return ~self._evaluate_condition(inner, row_ids)
            case And(parts) | Or(parts):
                join = np.logical_and if isinstance(condition, And) else np.logical_or
                mask = np.full(len(row_ids), isinstance(condition, And))
                for part in parts:
                    join(mask, self._evaluate_condition(part, row_ids), out=mask)
                return mask
            case Exists(key):
                return self._evaluate_in(ColumnKey("presence", key), [True], row_ids)
            case In(key, value_type, values):
                return self._evaluate_in(ColumnKey(value_type, key), values, row_ids)
            case Compare(key, value_type, name, value):
                column = self._get_column(
                    ColumnKey(value_type, key), is_ordered=value_type != "number"
                )
                matching = column.find_row_ids(lambda stored: _COMPARE[name](stored, value))
                return compute_isin_mask(row_ids, matching)

    def _evaluate_in(self, column_key: ColumnKey, values: Iterable[Any], row_ids: RowIds) -> Mask:
        column = self._get_column(column_key, is_ordered=False)
        keys = column.to_keys(values)
        matching = column.find_row_ids(lambda stored: np.isin(stored, keys, kind="sort"))
        return compute_isin_mask(row_ids, matching)

    def _get_column(self, column_key: ColumnKey, is_ordered: bool) -> ValueColumn:
        if (column := self._columns.get((column_key, is_ordered))) is None:
            column = ValueColumn(column_key, is_ordered)
            column.extend(self._load_values(column_key, None))
            self._columns[column_key, is_ordered] = column
        return column
