import numpy as np

from model.scoring.few_shot.discriminant import SHRINKAGE, LinearDiscriminant, invert_with_shrinkage
from model.scoring.few_shot.gram import compute_gram_matrix
from model.scoring.few_shot.neighbours import sum_by_class
from tests.model.scoring.few_shot.clusters import DIM, sample_clusters


def test_leave_one_out_distances_equal_refitted_distances():
    vectors, classes = sample_clusters([2, 5, 30], seed=0)
    discriminant = LinearDiscriminant(
        sum_by_class(vectors, classes), np.bincount(classes), compute_gram_matrix(vectors)
    )

    def compute_scatter_and_means(rows):
        means = sum_by_class(vectors[rows], classes[rows]) / np.bincount(classes[rows])[:, None]
        residuals = vectors[rows] - means[classes[rows]]
        return residuals.T @ residuals, means

    all_rows = np.arange(len(classes))
    ridge = np.linalg.inv(discriminant.precision) - compute_scatter_and_means(all_rows)[0]
    np.testing.assert_allclose(ridge, ridge[0, 0] * np.eye(DIM), atol=1e-9)
    for row, distances in enumerate(discriminant.compute_leave_one_out_distances(vectors, classes)):
        scatter, means = compute_scatter_and_means(all_rows != row)
        offsets = vectors[row] - means
        expected = (offsets @ np.linalg.inv(scatter + ridge) * offsets).sum(1)
        np.testing.assert_allclose(distances, expected, rtol=1e-6)


def test_shrinkage_is_added_to_the_diagonal():
    rows = np.random.default_rng(0).normal(size=(40, 301))
    scatter, identity = rows.T @ rows, np.eye(301)
    product = invert_with_shrinkage(scatter, 0.1) @ (scatter + 0.1 * SHRINKAGE * identity)
    np.testing.assert_allclose(product, identity, atol=1e-9)
