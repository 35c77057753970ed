"""Find pairs of similar items. Only short descriptors stay in memory; the rest is read on demand.

An item is addressed by its index in `row_ids`, and indices are compared a tile at a time.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from model.utils.batches import batched
from model.utils.numerics import Vectors
from service.gallery.duplicates.alignment import ImageBatch, build_resampling_matrix
from service.gallery.duplicates.groups import UnionFind
from service.gallery.duplicates.pixels import PairResults
from service.gallery.vector_index.arrays import Positions, RowIds

ReadVectors = Callable[[RowIds], Vectors]
GetDescriptors = Callable[[Positions], Vectors]  # all of one norm

TILE_SIZE = 1024
PCA_DIM, PCA_SAMPLE_SIZE = 64, 4096
COSINE_TOLERANCE = 1e-5  # rounding can leave identical images this far below a cosine of 1

NEIGHBOUR_COUNT = 2  # of each item, whose pixels are compared with its own
DERIVED_NEIGHBOUR_COUNT = 32  # the same, for a cropped or smaller image
MAX_MEMBERS_CHECKED = 8  # of a group, before a derived image joins it with a source image
MIN_LAYOUT_CORRELATION = 0.7
_LAYOUT_RESAMPLING = build_resampling_matrix(4)


class ItemAccess(NamedTuple):
    """Each function takes row ids."""

    read_vectors: ReadVectors
    read_thumbnails: Callable[[RowIds], ImageBatch]
    compare_pixels: Callable[[RowIds, RowIds], PairResults]


def join_similar(
    read_vectors: ReadVectors,
    min_similarity: float,
    row_ids: RowIds,
    first_new_index: int,
    groups: UnionFind,
) -> None:
    """Join every pair whose cosine is at least `min_similarity`."""
    min_similarity -= COSINE_TOLERANCE
    # A cosine is 1 - distance²/2, and projecting can only shorten a distance. So for projected
    # points p and q it is at most p·q + (1 - p²)/2 + (1 - q²)/2, which is left[p]·right[q].
    points = _project_with_pca(row_ids, read_vectors, PCA_DIM)
    slack = (1 - np.vecdot(points, points)[:, None]) / 2
    left = np.hstack([points, slack, np.ones_like(slack)])
    right = np.hstack([points, np.ones_like(slack), slack])
    for rows in _iterate_tiles(first_new_index, len(row_ids)):
        vectors = read_vectors(row_ids[rows])
        for columns in _iterate_tiles(0, rows[-1] + 1):
            upper_bounds = left[rows] @ right[columns].T
            column_mask = upper_bounds.max(0) >= min_similarity  # excludes nearly every column
            columns = columns[column_mask]
            is_candidate = upper_bounds[:, column_mask] >= min_similarity
            is_candidate &= groups.are_disjoint(rows[:, None], columns)
            if is_candidate.any():
                row_mask, columns = is_candidate.any(1), columns[is_candidate.any(0)]
                cosines = vectors[row_mask] @ read_vectors(row_ids[columns]).T
                row, column = np.nonzero(cosines >= min_similarity)
                groups.join(rows[row_mask][row], columns[column])


def join_duplicates(
    access: ItemAccess,
    min_similarity: float,
    row_ids: RowIds,
    first_new_index: int,
    groups: UnionFind,
) -> None:
    """Join the pairs whose cosine is at least `min_similarity`, and whose pixels match too."""
    _DuplicateSearch(access, min_similarity, row_ids, groups).run(first_new_index)


class _DuplicateSearch:
    def __init__(
        self, access: ItemAccess, min_similarity: float, row_ids: RowIds, groups: UnionFind
    ) -> None:
        self._access, self._min_similarity = access, min_similarity - COSINE_TOLERANCE
        self._row_ids, self._groups = row_ids, groups
        tiles = _iterate_tiles(0, len(row_ids))
        self._layouts = np.vstack(
            [_compute_layouts(access.read_thumbnails(row_ids[tile])) for tile in tiles]
        )
        self._near_duplicates = set[tuple[int, int]]()  # pairs that differ only in their details
        self._derived = set[int]()  # items that are cropped or smaller than a near duplicate

    def run(self, first_new_index: int) -> None:
        points = _project_with_pca(self._row_ids, self._access.read_vectors, PCA_DIM // 2)
        descriptors = np.hstack([self._layouts, _normalize_rows(points - points.mean(0))])
        new_indices = range(first_new_index, len(self._row_ids))
        self._compare_with_neighbours(new_indices, lambda rows: descriptors[rows], NEIGHBOUR_COUNT)
        # Those descriptors cannot distinguish two receipts. All pixels of the thumbnail mostly can.
        unresolved = {row for row, _ in self._near_duplicates}
        self._compare_with_neighbours(unresolved, self._read_grey_pixels, NEIGHBOUR_COUNT)
        # But not after cropping or downscaling, so such an image is compared with many others.
        self._compare_with_neighbours(
            self._derived, self._read_vectors, DERIVED_NEIGHBOUR_COUNT, include_later=True
        )

    def _compare_with_neighbours(
        self,
        indices: Iterable[int],
        get_descriptors: GetDescriptors,
        count: int,
        include_later: bool = False,
    ) -> None:
        """Neighbours are searched among the lower indices, or among all with `include_later`."""
        for rows in map(np.array, batched(sorted(indices), TILE_SIZE)):
            ends = np.full_like(rows, len(self._row_ids)) if include_later else rows
            for neighbours in _find_neighbours(get_descriptors, rows, ends, count):
                pairs = self._select_candidates(rows, neighbours)
                if len(pairs):
                    self._join_if_duplicates(pairs)

    def _select_candidates(self, first: Positions, second: Positions) -> Positions:
        """Return [pairs, 2]: the pairs that are undecided, and pass the layout and cosine tests."""
        mask = np.vecdot(self._layouts[first], self._layouts[second]) >= MIN_LAYOUT_CORRELATION
        mask &= self._groups.are_disjoint(first, second)
        mask &= [pair not in self._near_duplicates for pair in zip(first, second, strict=True)]
        first, second = first[mask], second[mask]
        cosines = np.vecdot(self._read_vectors(first), self._read_vectors(second))
        return np.column_stack([first, second]).compress(cosines >= self._min_similarity, 0)

    def _join_if_duplicates(self, pairs: Positions) -> None:
        results = self._access.compare_pixels(*self._row_ids[pairs.T])
        self._near_duplicates.update(map(tuple, pairs[results.is_near_duplicate]))
        self._derived.update(pairs[results.is_near_duplicate[:, None] & results.is_derived])
        has_derived = results.is_derived.any(1)
        self._groups.join(*pairs[results.is_duplicate & ~has_derived].T)
        for index in np.flatnonzero(results.is_duplicate & has_derived):
            derived, source = pairs[index] if results.is_derived[index, 0] else pairs[index, ::-1]
            if not self._has_conflicting_member(derived, source):
                self._groups.join(np.array([derived]), np.array([source]))

    def _has_conflicting_member(self, derived: int, source: int) -> bool:
        """Return whether the group of `derived` holds a mere near duplicate of `source`.

        A thumbnail of one filled-in form matches every such form, and must not join them all.
        """
        members = self._groups.get_members(derived)
        member_ids = self._row_ids[members[members != derived][:MAX_MEMBERS_CHECKED]]
        if not len(member_ids):
            return False
        source_ids = np.full_like(member_ids, self._row_ids[source])
        return bool(self._access.compare_pixels(member_ids, source_ids).is_near_duplicate.any())

    def _read_vectors(self, rows: Positions) -> Vectors:
        return self._access.read_vectors(self._row_ids[rows])

    def _read_grey_pixels(self, rows: Positions) -> Vectors:
        """Return the thumbnails in grey, normalized so that a dot product is a correlation."""
        pixels = self._access.read_thumbnails(self._row_ids[rows]).mean(1).reshape(len(rows), -1)
        return _normalize_rows(pixels - pixels.mean(1, keepdims=True))


def _iterate_tiles(start: int, end: int) -> Iterator[Positions]:
    return (np.arange(first, min(first + TILE_SIZE, end)) for first in range(start, end, TILE_SIZE))


def _find_neighbours(
    get_descriptors: GetDescriptors, rows: Positions, ends: Positions, count: int
) -> Positions:
    """Return [count, rows]: each row's nearest indices below its end, padded with its own."""
    positions, queries = np.arange(len(rows)), get_descriptors(rows)
    indices, scores = [], []  # of the best `count` in each tile
    for columns in _iterate_tiles(0, max(ends.max(), 1)):
        similarities = queries @ get_descriptors(columns).T
        if columns[-1] >= ends.min():
            similarities[columns >= ends[:, None]] = -np.inf
        for _ in range(count):
            best = similarities.argmax(1)
            scores.append(similarities[positions, best])
            indices.append(np.where(np.isfinite(scores[-1]), columns[best], rows))
            similarities[positions, best] = -np.inf
    order = np.argsort(-np.array(scores), axis=0, kind="stable")
    return np.take_along_axis(np.array(indices), order[:count], axis=0)


def _compute_layouts(thumbnails: ImageBatch) -> Vectors:
    """Return 4 x 4 pixels, which a small crop barely changes. A dot product is a correlation."""
    pixels = (_LAYOUT_RESAMPLING @ thumbnails @ _LAYOUT_RESAMPLING.T).reshape(len(thumbnails), -1)
    # The offset of 0.1 makes two uniform images match.
    return _normalize_rows(pixels - pixels.mean(1, keepdims=True) + 0.1)


def _project_with_pca(row_ids: RowIds, read_vectors: ReadVectors, dim: int) -> Vectors:
    sample = read_vectors(row_ids[:: 1 + len(row_ids) // PCA_SAMPLE_SIZE])
    centred = sample - sample.mean(0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, -dim:].copy()
    tiles = _iterate_tiles(0, len(row_ids))
    return np.vstack([read_vectors(row_ids[tile]) @ axes for tile in tiles])


def _normalize_rows(rows: Vectors) -> Vectors:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9), np.float32)
