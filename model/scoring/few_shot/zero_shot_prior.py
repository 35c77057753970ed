"""Evidence from the labels' text, weighted by how well the examples agree with it."""

import numpy as np

from model.utils.numerics import Floats, Indices, Vectors, select_per_row, sigmoid, softmax

PRIOR_ODDS = 10.0  # that a label's text describes its class
LABEL_NOISE = 0.1  # so that one mislabelled example cannot discredit the text of all labels


class ZeroShotPrior:
    """Zero-shot probabilities, corrected by a confusion matrix.

    If the examples of "type B" are classified zero-shot as "apple", then "apple" is evidence for
    both labels, and only the examples distinguish them.
    """

    def __init__(self, scaled_prompts: Vectors, class_means: Floats, counts: Indices) -> None:
        """`scaled_prompts` are the prompt embeddings times the model's logit scale."""
        self._weights, self._counts = scaled_prompts.T, counts
        self._mean_logits = class_means @ self._weights
        self._confusion = _estimate_confusion(self._mean_logits, np.arange(len(counts)))

    def estimate_reliability(self, vectors: Vectors, classes: Indices) -> float:
        """Return the probability that the text predicts `classes` better than chance."""
        true_probability = select_per_row(softmax(vectors @ self._weights), classes)
        likelihood_ratios = (1 - LABEL_NOISE) * true_probability * len(self._counts) + LABEL_NOISE
        return float(sigmoid(np.log(likelihood_ratios).sum()))

    def compute_error_rate(self, vectors: Vectors, classes: Indices) -> float:
        return float(((vectors @ self._weights).argmax(1) != classes).mean())

    def score(self, images: Vectors) -> Floats:
        """Return log-likelihoods of shape [images, classes]."""
        return _compute_safe_log(softmax(images @ self._weights) @ self._confusion.T)

    def score_leave_one_out(self, vectors: Vectors, classes: Indices) -> Floats:
        """As `score`, with each example left out of its class's row of the confusion matrix."""
        logits, counts = vectors @ self._weights, self._counts[classes, None]
        mean_logits = (counts * self._mean_logits[classes] - logits) / np.maximum(counts - 1, 1)
        true_likelihood = (softmax(logits) * _estimate_confusion(mean_logits, classes)).sum(1)
        log_likelihoods = self.score(vectors)
        log_likelihoods[np.arange(len(classes)), classes] = _compute_safe_log(true_likelihood)
        return log_likelihoods


def _estimate_confusion(mean_logits: Floats, classes: Indices) -> Floats:
    """For each of `classes`, mix its label with the zero-shot prediction for its mean example."""
    rows, predicted = np.arange(len(classes)), softmax(mean_logits)
    odds = PRIOR_ODDS * predicted[rows, classes] * predicted.shape[1]
    confusion: Floats = predicted / (1 + odds[:, None])
    confusion[rows, classes] += odds / (1 + odds)
    return confusion


def _compute_safe_log(probability: Floats) -> Floats:
    return np.log(probability + 1e-30)
