"""Array types and operations that the vector indexes share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from model.utils.numerics import Vectors

RowIds = NDArray[np.int64]  # -1 marks a removed row
Positions = NDArray[np.intp]
Mask = NDArray[np.bool_]
Ranking = tuple[list[int], list[float]]  # positions or row ids, and their scores, best first


class GrowableArray:
    """An array with amortized appends. `extend` invalidates earlier views of `rows`."""

    def __init__(self, dtype: DTypeLike, *row_shape: int) -> None:
        self._array: NDArray[Any] = np.empty((0, *row_shape), dtype)
        self.rows = self._array[:0]

    def __len__(self) -> int:
        return len(self.rows)

    def extend(self, rows: ArrayLike) -> None:
        new_rows = np.asarray(rows, self._array.dtype)
        start, end = len(self), len(self) + len(new_rows)
        if end > len(self._array):  # realloc remaps the pages of a large array, and copies none
            self._array.resize((end + 1024, *self._array.shape[1:]), refcheck=False)
        self._array[start:end] = new_rows
        self.rows = self._array[:end]

    def truncate(self, count: int) -> None:
        self.rows = self._array[:count]


def sort_by_score(keys: Positions | RowIds, scores: Vectors, k: int | None = None) -> Ranking:
    order = (-scores).argsort()[:k]
    return keys[order].tolist(), scores[order].tolist()


def compute_isin_mask(row_ids: RowIds, members: RowIds | Sequence[int]) -> Mask:
    """Equivalent to `np.isin`, which is five times slower for a million row ids."""
    members = np.asarray(members, np.int64)
    span = int(members.max(initial=0)) + 2
    if span > 64 * (len(row_ids) + 1024):  # sparse row ids, after many replacements
        return np.isin(row_ids, members[members >= 0])
    lookup_table = np.zeros(span, bool)  # the last entry represents -1 and all larger row ids
    lookup_table[members] = True
    lookup_table[-1] = False
    return lookup_table.take(np.minimum(row_ids, span - 1))
