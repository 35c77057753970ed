"""Linear discriminant analysis with a shrunk covariance, and its exact leave-one-out distances."""

import numpy as np

from model.utils.numerics import Floats, Indices, Vectors

# The covariance has an isotropic prior, with the weight of this many examples per dimension.
SHRINKAGE = 0.4
MIN_VARIANCE = 1e-4  # for examples that are all duplicates


def invert_with_shrinkage(scatter: Floats, total_variance: float) -> Floats:
    """`total_variance` is the variance of an example, summed over all dimensions."""
    shrunk = scatter.copy()
    shrunk[np.diag_indices_from(shrunk)] += SHRINKAGE * max(total_variance, MIN_VARIANCE)
    return np.asarray(np.linalg.inv(shrunk), np.float64)


class LinearDiscriminant:
    """Squared Mahalanobis distances to the class means, under one pooled covariance."""

    def __init__(self, class_sums: Floats, counts: Indices, gram: Floats) -> None:
        """`class_sums` and `counts` are per class, and `gram` is X.T @ X of all examples."""
        self._counts = counts
        self.means: Floats = class_sums / counts[:, None]
        scatter = gram - class_sums.T @ self.means
        # The between-class variance counts as one example, in case the within-class one is zero.
        degrees_of_freedom = counts.sum() - len(counts) + 1
        total_variance = (np.trace(scatter) + self.means.var(0).sum()) / degrees_of_freedom
        self.precision = invert_with_shrinkage(scatter, total_variance)
        self._weights: Floats = self.means @ self.precision  # [classes, dim]
        self._squared_norms: Floats = (self._weights * self.means).sum(1)

    def score(self, images: Vectors) -> Floats:
        """Return [images, classes]: the negated distances, up to a constant for each image."""
        return 2 * images @ self._weights.T - self._squared_norms

    def compute_mean_separation(self) -> float:
        """Return the mean squared distance between two class means."""
        class_count = len(self._counts)
        variance = self._squared_norms.mean() - self._weights.mean(0) @ self.means.mean(0)
        return float(2 * variance * class_count / max(1, class_count - 1))

    def compute_leave_one_out_distances(self, vectors: Vectors, classes: Indices) -> Floats:
        """Return [examples, classes], as if each example had been left out of the fit.

        Leaving an example out moves its class's mean and subtracts a rank-one term from the
        scatter matrix, whose inverse the Sherman-Morrison formula updates. A class's only example
        has distance 0 to that class.
        """
        rows, counts = np.arange(len(classes)), self._counts[classes]
        residual_scale = counts / np.maximum(counts - 1, 1)
        weighted = vectors @ self.precision
        distances: Floats = (weighted * vectors).sum(1)[:, None] - 2 * weighted @ self.means.T
        distances += self._squared_norms
        residuals = weighted - self._weights[classes]
        cross_terms = (residuals * vectors).sum(1)[:, None] - residuals @ self.means.T
        leverage = residual_scale * distances[rows, classes]
        distances[rows, classes] *= residual_scale**2
        cross_terms[rows, classes] *= residual_scale
        distances += (residual_scale / (1 - leverage))[:, None] * cross_terms**2
        return distances
