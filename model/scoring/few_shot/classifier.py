"""A classifier fitted on labelled embeddings. Leave-one-out cross-validation sets its weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from model.scoring.background import BackgroundVocabulary
from model.scoring.few_shot.discriminant import LinearDiscriminant
from model.scoring.few_shot.logistic import fit_nonnegative
from model.scoring.few_shot.neighbours import (
    DUPLICATE_SIMILARITY,
    LeaveOneOutBatch,
    NearestExampleIndex,
    sample_stratified,
    sum_by_class,
)
from model.scoring.few_shot.novelty import calibrate_novelty_detector
from model.scoring.few_shot.zero_shot_prior import ZeroShotPrior
from model.scoring.labels import Scores
from model.utils.numerics import (
    Floats,
    Indices,
    Vectors,
    log_softmax,
    normalize_vectors,
    select_per_row,
    softmax,
)

# Leaving an example out scans all the others, so these budgets shrink a large set's sample.
MAX_VALIDATION_PRODUCTS, MAX_VALIDATION_SCORES = 10**9, 2**18
MIN_VALIDATION_SIZE, MAX_VALIDATION_SIZE = 128, 1024
# The prior mean of the discriminant's weight is interpolated from the zero-shot error rate,
# because examples have little to correct where the text already classifies all of them.
ZERO_SHOT_ERROR_RATES, DISCRIMINANT_PRIOR_MEANS = (0.0, 0.25), (2.0, 8.0)
WEIGHT_PRIOR_STDS = (8.0, 20.0, 20.0, 0.4)  # discriminant, nearest example, centroid, text
DUPLICATE_LOGIT = 1000.0  # a duplicate of an example always gets that example's label


class CrossValidationBatch(NamedTuple):
    rows: Indices
    log_probabilities: Floats  # [examples, classes]
    in_distribution_logits: Floats  # [examples, classes]


class FewShotClassifier:
    """A weighted sum of four scores for each label.

    The linear discriminant is the most accurate on most sets. The nearest example handles a
    multimodal class, the centroid is robust to wrong labels, and the text needs no examples.
    """

    def __init__(
        self,
        labels: list[str],
        vectors: Vectors,
        classes: Indices,
        gram: Floats,
        prompt_embeddings: Vectors | None,
        logit_scale: float,
        background: BackgroundVocabulary | None,
    ) -> None:
        """`classes` are indices into `labels`, and `gram` is `compute_gram_matrix(vectors)`."""
        self.labels, self.classes, self._vectors = labels, classes, vectors
        self.counts, class_sums = np.bincount(classes), sum_by_class(vectors, classes)
        self._discriminant = LinearDiscriminant(class_sums, self.counts, gram)
        self._class_sums, self._centroids = class_sums, normalize_vectors(class_sums)
        self._index = NearestExampleIndex(vectors, classes)
        size = min(MAX_VALIDATION_PRODUCTS // vectors.size, MAX_VALIDATION_SCORES // len(labels))
        rows = sample_stratified(classes, np.clip(size, MIN_VALIDATION_SIZE, MAX_VALIDATION_SIZE))
        self._zero_shot, text_reliability, text_error_rate = None, 0.0, 1.0
        if prompt_embeddings is not None:
            scaled_prompts = logit_scale * prompt_embeddings
            self._zero_shot = ZeroShotPrior(scaled_prompts, self._discriminant.means, self.counts)
            text_reliability = self._zero_shot.estimate_reliability(vectors[rows], classes[rows])
            text_error_rate = self._zero_shot.compute_error_rate(vectors[rows], classes[rows])

        batch = self._index.compute_leave_one_out(vectors[rows], classes[rows])
        distances = self._discriminant.compute_leave_one_out_distances(batch.vectors, batch.classes)
        self._fit_distance_scale(
            select_per_row(distances, batch.classes), self.counts[batch.classes]
        )
        discriminant_mean = np.interp(
            text_error_rate, ZERO_SHOT_ERROR_RATES, DISCRIMINANT_PRIOR_MEANS
        )
        self.weights = fit_nonnegative(
            self._compute_leave_one_out_features(batch, distances),
            batch.classes,
            (discriminant_mean, 0.0, 0.0, text_reliability),
            WEIGHT_PRIOR_STDS,
        )
        self._novelty = calibrate_novelty_detector(
            self._index, class_sums, self.counts, batch, background, prompt_embeddings
        )

    def score(
        self,
        images: Vectors,
        columns: Indices | slice = slice(None),
        max_logits: Floats | None = None,
    ) -> Scores:
        """Score `images` against the labels at `columns`.

        `max_logits` bounds each image's in-distribution logit, unless it duplicates an example.
        """
        nearest = self._index.compute_nearest_similarity(images)
        discriminant = self._discriminant.score(images) + self._variance / self.counts
        logits = self.weights[0] / self._distance_scale * discriminant + self.weights[1] * nearest
        logits += self.weights[2] * (images @ self._centroids.T)
        if self._zero_shot and self.weights[3]:
            logits += self.weights[3] * self._zero_shot.score(images)
        duplicate_logits = DUPLICATE_LOGIT * (nearest >= DUPLICATE_SIMILARITY)
        probability = softmax((logits + duplicate_logits)[:, columns])
        in_distribution = self._novelty.compute_logits(images, nearest)
        if max_logits is not None:
            in_distribution = np.minimum(in_distribution, max_logits[:, None])
        in_distribution += duplicate_logits
        similarity = np.minimum(nearest[:, columns], 1)  # rounding can exceed 1
        best_columns = probability.argmax(1)
        return Scores(
            similarity, probability, select_per_row(in_distribution[:, columns], best_columns)
        )

    def cross_validate(self) -> Iterator[CrossValidationBatch]:
        """Yield the leave-one-out scores of all examples, in batches."""
        for start in range(0, len(self.classes), MIN_VALIDATION_SIZE):
            rows = slice(start, start + MIN_VALIDATION_SIZE)
            batch = self._index.compute_leave_one_out(self._vectors[rows], self.classes[rows])
            indices, vectors, classes, nearest = batch
            distances = self._discriminant.compute_leave_one_out_distances(vectors, classes)
            logits = self._compute_leave_one_out_features(batch, distances) @ self.weights
            in_distribution = self._novelty.compute_logits(vectors, nearest)
            yield CrossValidationBatch(start + indices, log_softmax(logits), in_distribution)

    def _fit_distance_scale(self, distances: Floats, counts: Indices) -> None:
        """Set the scale to the mean leave-one-out distance of an example from its class's mean.

        The distance between class means counts as one observation, for sets that have no other.
        """
        separation = self._discriminant.compute_mean_separation() + 1e-9
        self._distance_scale = (distances.sum() + separation) / (len(distances) + 1)
        # A mean of n examples has an error of variance / n, which would penalize a small class.
        self._variance = (distances @ (1 - 1 / counts) + separation / 2) / (len(distances) + 1)

    def _compute_leave_one_out_features(self, batch: LeaveOneOutBatch, distances: Floats) -> Floats:
        """Return [examples, classes, 4]: the scores that `score` sums."""
        _, vectors, classes, nearest = batch
        counts = self.counts - (classes[:, None] == np.arange(len(self.labels)))
        discriminant = (self._variance / counts - distances) / self._distance_scale
        text = np.zeros_like(discriminant)
        if self._zero_shot:
            text = self._zero_shot.score_leave_one_out(vectors, classes)
        centroid = vectors @ self._centroids.T
        true_centroids = normalize_vectors(self._class_sums[classes] - vectors)
        centroid[np.arange(len(classes)), classes] = (true_centroids * vectors).sum(1)
        return np.stack([discriminant, nearest, centroid, text], -1)
