"""Novelty detection: whether an image is as near a class's examples as they are to each other."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from model.scoring.background import BackgroundVocabulary
from model.scoring.few_shot.neighbours import (
    DUPLICATE_SIMILARITY,
    LeaveOneOutBatch,
    NearestExampleIndex,
    sum_by_class,
)
from model.utils.numerics import Floats, Indices, Vectors, normalize_vectors, select_per_row

# A threshold lies this many standard deviations below its class's mean score, which rejects
# about 7% of the class's images, because the scores have a heavy lower tail.
THRESHOLD_STDS, MIN_THRESHOLD_STDS = 2.5, 1.3
DESCRIPTION_WEIGHT = 1.5
MAX_CENTROID_DISTANCE_RATIO = 1.2  # of an example's labelled class to its nearest class
OUTLIER_STDS = 2.5  # below the class's median score
STD_PER_MEDIAN_DEVIATION = 1.4826  # in a normal distribution
# The prior threshold, which applies to a class with one example and loses weight as more arrive.
PRIOR_MIN_SIMILARITY = 0.65
PRIOR_DESCRIPTION_FRACTION = 0.5
UNRELATED_MARGIN = 0.05  # unrelated photos score at least this far below the prior threshold
PRIOR_STD_FRACTION = 0.4  # of the cosine distance to the nearest example
COSINE_ROUNDING_ERROR = 0.002  # of an engine
SELF_SIMILARITY = 0.999999
LOGIT_SCALE = 40.0


@dataclass(frozen=True)
class NoveltyDetector:
    """Scores an image by its cosine to a class's nearest example, plus that to its description.

    Any two photos are somewhat similar, so for a broad class the nearest example alone is a weak
    test. The description is a direction among text embeddings, which has only the class's subject.
    """

    index: NearestExampleIndex
    descriptions: Vectors  # [classes, dim], zero for a model with no background vocabulary
    thresholds: Floats  # [classes]
    inverse_head: Vectors | None = None  # maps a tuned head's output to the examples' space

    def compute_logits(self, images: Vectors, nearest: Vectors | None = None) -> Floats:
        """Return [images, classes]. `nearest` is a precomputed `compute_nearest_similarity`."""
        if self.inverse_head is not None:
            images = normalize_vectors(images @ self.inverse_head)
        if nearest is None:
            nearest = self.index.compute_nearest_similarity(images)
        return LOGIT_SCALE * (nearest + images @ self.descriptions.T - self.thresholds)

    def to_tensors(self) -> dict[str, NDArray[Any]]:
        tensors: dict[str, NDArray[Any]] = {
            "vectors": self.index.vectors.astype(np.float16),
            "classes": self.index.classes.astype(np.int64),
            "descriptions": self.descriptions,
            "thresholds": self.thresholds,
        }
        if self.inverse_head is not None:
            tensors["unmapping"] = np.ascontiguousarray(self.inverse_head)
        return tensors

    @classmethod
    def from_tensors(cls, tensors: dict[str, NDArray[Any]], class_count: int, dim: int) -> Self:
        if (shape := tensors["descriptions"].shape) != (class_count, dim):
            raise ValueError(f"`descriptions` has shape {shape}, not {(class_count, dim)}")
        vectors, classes = tensors["vectors"].astype(np.float32), tensors["classes"]
        index = NearestExampleIndex(vectors, classes, max_examples=len(classes))
        return cls(index, tensors["descriptions"], tensors["thresholds"], tensors.get("unmapping"))


def fit_novelty_detector(
    vectors: Vectors,
    classes: Indices,
    validation_rows: Indices,
    background: BackgroundVocabulary | None,
    prompt_embeddings: Vectors | None,
    *,
    is_trained_on_classes: bool = False,
) -> NoveltyDetector:
    """Index all of `vectors`, and calibrate the thresholds on `validation_rows`.

    A tower that `is_trained_on_classes` collapses most of each class to nearly one point. Its
    distinct images would count as duplicates, and its merely difficult ones as outliers.
    """
    duplicate_similarity = SELF_SIMILARITY if is_trained_on_classes else DUPLICATE_SIMILARITY
    index = NearestExampleIndex(vectors, classes)
    batch = index.compute_leave_one_out(
        vectors[validation_rows], classes[validation_rows], duplicate_similarity
    )
    class_sums, counts = sum_by_class(vectors, classes), np.bincount(classes)
    return calibrate_novelty_detector(
        index,
        class_sums,
        counts,
        batch,
        background,
        prompt_embeddings,
        exclude_outliers=not is_trained_on_classes,
    )


def calibrate_novelty_detector(
    index: NearestExampleIndex,
    class_sums: Floats,
    counts: Indices,
    batch: LeaveOneOutBatch,
    background: BackgroundVocabulary | None,
    prompt_embeddings: Vectors | None,
    *,
    exclude_outliers: bool = True,
) -> NoveltyDetector:
    """Set each class's threshold from the leave-one-out scores of `batch`.

    Mislabelled examples and outliers are excluded. The classes have one pooled standard
    deviation, so a single low score would lower the threshold of every class.
    """
    batch = batch.select(_is_label_plausible(batch, class_sums))
    _, vectors, classes, _ = batch
    nearest = select_per_row(batch.nearest_similarity, classes).astype(np.float64)
    descriptions, scores = np.zeros(class_sums.shape, np.float32), nearest
    if background:
        describe = background.describe_classes
        descriptions = DESCRIPTION_WEIGHT * describe(class_sums, prompt_embeddings)
        leave_one_out = describe(class_sums[classes] - vectors, prompt_embeddings)
        scores = nearest + DESCRIPTION_WEIGHT * (leave_one_out * vectors).sum(1)
    thresholds = PRIOR_DESCRIPTION_FRACTION * (descriptions * class_sums).sum(1) / counts
    thresholds += PRIOR_MIN_SIMILARITY
    if len(classes):
        if exclude_outliers:
            inliers = _is_inlier(scores, classes, PRIOR_STD_FRACTION * (1 - np.median(nearest)))
            scores, classes, nearest = scores[inliers], classes[inliers], nearest[inliers]
        prior_std = PRIOR_STD_FRACTION * (1 - nearest.mean())
        means, std = _estimate_moments(scores, classes, len(counts), prior_std)
        estimates = means - THRESHOLD_STDS * std
        if background:
            # Raise the estimate of a very broad class, which would lie among unrelated photos.
            max_estimates = means - MIN_THRESHOLD_STDS * std
            estimates = np.clip(thresholds - UNRELATED_MARGIN, estimates, max_estimates)
        thresholds += (estimates - thresholds) * (1 - 1 / counts**2)
    return NoveltyDetector(index, descriptions, thresholds)


def _is_label_plausible(batch: LeaveOneOutBatch, class_sums: Floats) -> NDArray[np.bool_]:
    """Return a mask that is false where an example is clearly nearer another class's centroid."""
    cosines = normalize_vectors(batch.vectors) @ normalize_vectors(class_sums).T
    distances = np.maximum(1 - cosines, COSINE_ROUNDING_ERROR)
    max_distances: Floats = MAX_CENTROID_DISTANCE_RATIO * distances.min(1)
    return select_per_row(distances, batch.classes) <= max_distances


def _is_inlier(scores: Floats, classes: Indices, min_std: float) -> NDArray[np.bool_]:
    """Return a mask that is false where a score lies far below the median of its class."""
    # The overall median counts as two examples of each class. Otherwise an outlier and its only
    # classmate, which both score low, would define their class's median.
    prior = [np.median(scores)] * 2
    residuals = scores.copy()
    for class_index in np.unique(classes):
        mask = classes == class_index
        residuals[mask] -= np.median([*scores[mask], *prior])
    std = STD_PER_MEDIAN_DEVIATION * float(np.median(np.abs(residuals)))
    return residuals >= -OUTLIER_STDS * max(std, min_std, COSINE_ROUNDING_ERROR)


def _estimate_moments(
    scores: Floats, classes: Indices, class_count: int, prior_std: float
) -> tuple[Floats, float]:
    """Return each class's mean, shrunk toward the overall mean, and the pooled deviation."""
    counts = np.bincount(classes, minlength=class_count)
    totals: Floats = np.bincount(classes, scores, class_count) + scores.mean()
    residuals = scores - (totals[classes] - scores) / counts[classes]  # leave-one-out
    std = math.sqrt((residuals @ residuals + prior_std**2) / (len(residuals) + 1))
    return totals / (counts + 1), max(std, COSINE_ROUNDING_ERROR)
