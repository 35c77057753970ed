"""Each image's nearest example in each class, and helpers that group examples by class."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.utils.numerics import Floats, Indices, Vectors, normalize_vectors, select_per_row

DUPLICATE_SIMILARITY = 0.9995  # from this cosine up, two embeddings are of the same image
MASKED_SIMILARITY = -1.0
MAX_INDEXED_EXAMPLES = 20_000  # every request scans them all
MIN_INDEXED_PER_CLASS = 20


class LeaveOneOutBatch(NamedTuple):
    """Examples, each compared with the support set less itself and its duplicates."""

    indices: Indices  # into the examples given to `compute_leave_one_out`
    vectors: Vectors
    classes: Indices
    nearest_similarity: Vectors  # [examples, classes]

    def select(self, mask: NDArray[np.bool_]) -> "LeaveOneOutBatch":
        return LeaveOneOutBatch(
            self.indices[mask],
            self.vectors[mask],
            self.classes[mask],
            self.nearest_similarity[mask],
        )


def group_rows_by_class(classes: Indices) -> list[Indices]:
    """`classes` must contain every index from 0 to its maximum."""
    return np.split(np.argsort(classes, kind="stable"), np.bincount(classes).cumsum()[:-1])


def sum_by_class(vectors: Vectors | Floats, classes: Indices) -> Floats:
    groups = group_rows_by_class(classes)
    return np.array([vectors[rows].sum(0, dtype=np.float64) for rows in groups])


def sample_stratified(classes: Indices, max_count: int) -> Indices:
    """Return at most `max_count` rows, with each class in proportion to its size."""
    rows = np.argsort(classes, kind="stable")
    return rows[np.linspace(0, len(rows) - 1, min(max_count, len(rows)), dtype=np.intp)]


class NearestExampleIndex:
    def __init__(
        self, vectors: Vectors, classes: Indices, max_examples: int = MAX_INDEXED_EXAMPLES
    ) -> None:
        """Past `max_examples`, index only an equal number of each class's last rows."""
        if len(classes) > max_examples:
            groups = group_rows_by_class(classes)
            max_per_class = max(max_examples // len(groups), MIN_INDEXED_PER_CLASS)
            retained_rows = np.concatenate([rows[-max_per_class:] for rows in groups])
            vectors, classes = vectors[retained_rows], classes[retained_rows]
        self.vectors, self.classes = vectors, classes
        self._class_order, counts = np.argsort(classes, kind="stable"), np.bincount(classes)
        self._class_offsets = counts.cumsum() - counts
        # A bf16 engine gives norms too far from 1 to detect a duplicate by the dot product alone.
        self._norms = np.sqrt(np.vecdot(vectors, vectors))[self._class_order].clip(min=1e-12)

    def compute_nearest_similarity(self, images: Vectors) -> Vectors:
        """Return [images, classes]: the cosine to each class's nearest example."""
        return np.maximum.reduceat(self._compute_cosines(images), self._class_offsets, 1)

    def compute_leave_one_out(
        self, vectors: Vectors, classes: Indices, duplicate_similarity: float = DUPLICATE_SIMILARITY
    ) -> LeaveOneOutBatch:
        """Compare indexed examples with the others. Omit any that has no other in its class."""
        cosines = self._compute_cosines(vectors)
        cosines[cosines >= duplicate_similarity] = MASKED_SIMILARITY
        nearest = np.maximum.reduceat(cosines, self._class_offsets, 1)
        batch = LeaveOneOutBatch(np.arange(len(classes)), vectors, classes, nearest)
        return batch.select(select_per_row(nearest, classes) > MASKED_SIMILARITY)

    def _compute_cosines(self, images: Vectors) -> Vectors:
        """Return [images, examples], with the examples sorted by class."""
        cosines: Vectors = (normalize_vectors(images) @ self.vectors.T).take(self._class_order, 1)
        cosines /= self._norms
        return cosines
