"""The Gram matrix X.T @ X of a support set: the slowest part of a fit, but additive over rows."""

from collections.abc import Sequence

import numpy as np

from model.utils.numerics import Floats, Vectors

ROW_BATCH_SIZE = 2048
KEY_DIMENSIONS = 8  # with the id, these distinguish an example from the one that it replaced


def compute_gram_matrix(vectors: Vectors) -> Floats:
    """Uses float64, so that examples can be added and subtracted without drift."""
    gram = np.zeros((vectors.shape[1],) * 2)
    for start in range(0, len(vectors), ROW_BATCH_SIZE):
        rows = vectors[start : start + ROW_BATCH_SIZE].astype(np.float64)
        gram += rows.T @ rows
    return gram


class IncrementalGram:
    def __init__(
        self, ids: Sequence[str], vectors: Vectors, previous: "IncrementalGram | None"
    ) -> None:
        """Given `previous`, multiply only the rows that were added or removed since."""
        prefixes = map(np.ndarray.tobytes, vectors[:, :KEY_DIMENSIONS])
        self._rows = {key: row for row, key in enumerate(zip(ids, prefixes, strict=True))}
        self._vectors = vectors
        self.matrix = self._update(previous) if previous else compute_gram_matrix(vectors)

    def _update(self, previous: "IncrementalGram") -> Floats:
        added = [row for key, row in self._rows.items() if key not in previous._rows]
        removed = [row for key, row in previous._rows.items() if key not in self._rows]
        if len(added) + len(removed) >= len(self._rows):
            return compute_gram_matrix(self._vectors)
        matrix: Floats = previous.matrix + compute_gram_matrix(self._vectors[added])
        return matrix - compute_gram_matrix(previous._vectors[removed]) if removed else matrix
