"""Out-of-distribution detection from pixel statistics, for models trained from scratch.

A tower trained on a small dataset maps unrelated photos onto its classes, so their embeddings look
ordinary. Their colour and texture statistics do not. The statistics come from a fixed filter bank,
so they are the same for every architecture, engine and precision.

A model stores the distribution of these features. Changing them needs a new model format.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from model.images.preprocessing import Pixels
from model.scoring.few_shot.discriminant import LinearDiscriminant
from model.scoring.few_shot.gram import compute_gram_matrix
from model.scoring.few_shot.neighbours import sum_by_class
from model.utils.batches import batched
from model.utils.numerics import Floats, Indices, Vectors

IMAGE_SIZE = 32
# Rows: luminance, red against green, and yellow against blue.
RGB_TO_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [0.5, -0.5, 0], [0.25, 0.25, -0.5]], np.float32)
HUE_ANGLES = np.arange(8, dtype=np.float32) * (np.pi / 4)
OPPONENT_TO_HUES = np.stack([np.cos(HUE_ANGLES), np.sin(HUE_ANGLES)], 1)
MIN_FEATURE_STD = 0.05  # keeps a constant feature, such as the hue of grey scans, from dominating
ACCEPTED_FRACTION = 0.93  # of the training images, each left out of the fit
LOGIT_SCALE = 5.0  # per unit of the logarithm of the distance


@dataclass(frozen=True)
class InputDistribution:
    """A Gaussian over the pixel features of each class, with one pooled covariance."""

    whitening: Floats  # [features, features], scaled so that the threshold distance is 1
    means: Floats  # [classes, features], whitened

    def compute_logits(self, images: Sequence[Pixels]) -> Floats:
        """Return for each preprocessed image the logit that it is in the distribution."""
        distances = np.concatenate([self._compute_distances(batch) for batch in batched(images)])
        logits: Floats = -LOGIT_SCALE * np.log(distances + 1e-12)
        return logits

    def _compute_distances(self, images: Sequence[Pixels]) -> Floats:
        """Return each image's squared Mahalanobis distance to the nearest class mean."""
        offsets = (extract_pixel_features(images) @ self.whitening)[:, None] - self.means
        distances: Floats = np.vecdot(offsets, offsets).min(1)
        return distances

    def to_tensors(self) -> dict[str, NDArray[Any]]:
        return {"input_whitening": np.ascontiguousarray(self.whitening), "input_means": self.means}

    @classmethod
    def from_tensors(cls, tensors: dict[str, NDArray[Any]]) -> Self:
        return cls(tensors["input_whitening"], tensors["input_means"])


def fit_input_distribution(features: Vectors, classes: Indices) -> InputDistribution:
    """`features` are from `extract_pixel_features`. Some class must have two of them."""
    feature_stds = features.std(0) + MIN_FEATURE_STD
    scaled, counts = features / feature_stds, np.bincount(classes)
    discriminant = LinearDiscriminant(
        sum_by_class(scaled, classes), counts, compute_gram_matrix(scaled)
    )
    rows = counts[classes] > 1  # a class's only image cannot be left out
    distances = discriminant.compute_leave_one_out_distances(scaled[rows], classes[rows]).min(1)
    # This is the conformal quantile, which also holds for a small sample.
    rank = min(math.ceil(ACCEPTED_FRACTION * (len(distances) + 1)), len(distances))
    threshold = max(np.sort(distances)[rank - 1], 1e-6)
    whitening = np.linalg.cholesky(discriminant.precision / threshold)
    return InputDistribution(whitening / feature_stds[:, None], discriminant.means @ whitening)


def resize_for_features(image: Pixels) -> Pixels:
    resized = cv2.resize(image, (IMAGE_SIZE, IMAGE_SIZE), interpolation=cv2.INTER_AREA)
    return np.asarray(resized, np.uint8)


def extract_pixel_features(images: Sequence[Pixels] | Pixels) -> Vectors:
    """Return [images, 42]: the log mean and log standard deviation of 21 filter responses.

    The filters are luminance, 8 rectified hues, and the absolute vertical and horizontal gradients
    of 3 opponent colour channels at 2 scales.
    """
    count = len(images)
    rgb = np.array([resize_for_features(image) for image in images], np.float32)
    opponent = RGB_TO_OPPONENT @ rgb.reshape(count, -1, 3).transpose(0, 2, 1)
    responses = [opponent[:, :1], np.maximum(OPPONENT_TO_HUES @ opponent[:, 1:], 0)]
    fine = opponent.reshape(count, 3, IMAGE_SIZE, IMAGE_SIZE)
    row_pairs = fine[:, :, ::2] + fine[:, :, 1::2]
    coarse = (row_pairs[..., ::2] + row_pairs[..., 1::2]) / 4
    responses += [
        np.abs(np.diff(planes, axis=axis)).reshape(count, 3, -1)
        for planes in (fine, coarse)
        for axis in (2, 3)
    ]
    features: Vectors = np.log1p(np.concatenate(list(map(_compute_moments, responses)), 1))
    return features


def _compute_moments(responses: Vectors) -> Vectors:
    """Reduce [images, filters, pixels] to the filters' means followed by their deviations."""
    means = responses.mean(2)
    centred = responses - means[..., None]
    variances = np.vecdot(centred, centred) / responses.shape[2]  # faster than np.var
    return np.concatenate([means, np.sqrt(variances)], 1)
