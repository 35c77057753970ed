"""Few-shot tags: a ridge regression for each tag, combined with its zero-shot logit."""

import numpy as np
from numpy.typing import NDArray

from model.scoring.background import BackgroundVocabulary
from model.scoring.few_shot.discriminant import invert_with_shrinkage
from model.scoring.few_shot.gram import compute_gram_matrix
from model.scoring.few_shot.logistic import fit_softmax
from model.scoring.few_shot.neighbours import (
    DUPLICATE_SIMILARITY,
    MAX_INDEXED_EXAMPLES,
    sample_stratified,
)
from model.scoring.few_shot.novelty import fit_novelty_detector
from model.scoring.labels import LabelSet
from model.utils.numerics import Floats, Vectors, normalize_vectors

# Normal priors of the weights of the regression, the zero-shot logit and the bias.
WEIGHT_PRIOR_MEANS = (12.0, 0.7, 0.0)
WEIGHT_PRIOR_STDS = (4.0, 0.3, 3.0)
OMISSION_BIAS = 0.7  # users omit true tags far more often than they add false ones
MAX_VALIDATION_SIZE = 512
DUPLICATE_LOGIT = 20.0  # a duplicate of an example always gets that example's tags


class FewShotTagger:
    def __init__(
        self,
        zero_shot: LabelSet,
        vectors: Vectors,
        has_tag: NDArray[np.bool_],
        background: BackgroundVocabulary | None,
    ) -> None:
        """`has_tag` is [examples, labels], oldest first, with an example for each label."""
        self.labels, self._zero_shot = zero_shot.labels, zero_shot
        self._recent_vectors = normalize_vectors(vectors[-MAX_INDEXED_EXAMPLES:])
        self._recent_tags = has_tag[-MAX_INDEXED_EXAMPLES:]
        rows, tags = np.nonzero(has_tag)
        validation_rows = sample_stratified(tags, MAX_VALIDATION_SIZE)
        self._novelty = fit_novelty_detector(
            vectors[rows], tags, validation_rows, background, zero_shot.prompt_embeddings
        )
        self._mean = vectors.mean(0, dtype=np.float64)
        leave_one_out = self._fit_ridge((vectors - self._mean).astype(np.float32), has_tag)
        features = _stack_features(leave_one_out, zero_shot.compute_presence_logits(vectors))
        self._weights = np.array(list(map(_fit_weights, features.swapaxes(0, 1), has_tag.T)))

    def compute_presence_logits(self, images: Vectors, max_logits: Floats | None = None) -> Floats:
        """Return [images, labels]: the logit that each tag is present.

        `max_logits` bounds each image's logits, unless it duplicates an example.
        """
        zero_shot = self._zero_shot.compute_presence_logits(images)
        regression = (images - self._mean) @ self._coefficients
        features = _stack_features(regression, zero_shot)
        logits: Floats = (features * self._weights).sum(-1) + OMISSION_BIAS
        # Far from all examples the regression extrapolates, so the text or an example must agree.
        logits = np.minimum(logits, np.maximum(zero_shot, self._novelty.compute_logits(images)))
        if max_logits is not None:
            logits = np.minimum(logits, max_logits[:, None])
        is_duplicate = normalize_vectors(images) @ self._recent_vectors.T >= DUPLICATE_SIMILARITY
        for image, example in np.argwhere(is_duplicate):
            logits[image] = np.where(self._recent_tags[example], DUPLICATE_LOGIT, -DUPLICATE_LOGIT)
        return logits

    def _fit_ridge(self, centred: Vectors, has_tag: NDArray[np.bool_]) -> Floats:
        """Return each example's leave-one-out prediction, less the tag's frequency."""
        count, scatter = len(centred), compute_gram_matrix(centred)
        weighted = centred @ invert_with_shrinkage(scatter, np.trace(scatter) / count)
        targets = has_tag - has_tag.mean(0)
        self._coefficients = weighted.T @ targets
        residuals = targets - centred @ self._coefficients
        leverage = (weighted * centred).sum(1) + 1 / count
        leave_one_out: Floats = targets - residuals / np.maximum(1 - leverage, 1e-9)[:, None]
        leave_one_out += targets / max(count - 1, 1)  # leaves the example out of the frequency too
        return leave_one_out


def _stack_features(regression: Floats, zero_shot: Floats) -> Floats:
    return np.stack([regression, zero_shot, np.ones_like(regression)], -1)


def _fit_weights(features: Floats, has_tag: NDArray[np.bool_]) -> Floats:
    if has_tag.all():  # with no negative example, only the similarity to the examples decides
        return np.array([0, 0, DUPLICATE_LOGIT])
    binary_features = np.stack([np.zeros_like(features), features], 1)  # absent, present
    return fit_softmax(
        binary_features, has_tag.astype(np.intp), WEIGHT_PRIOR_MEANS, WEIGHT_PRIOR_STDS
    )
