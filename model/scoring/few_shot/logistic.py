"""Softmax regression with a few weights, which combines and calibrates scores in one fit."""

import numpy as np
from numpy.typing import ArrayLike

from model.utils.numerics import Floats, Indices, log_softmax, select_per_row

MAX_NEWTON_STEPS = 50
TOLERANCE = 1e-4  # of the expected decrease in the loss


def fit_softmax(
    features: Floats, targets: Indices, prior_mean: ArrayLike, prior_std: ArrayLike
) -> Floats:
    """Return the maximum a posteriori weights of softmax(features @ weights), by Newton's method.

    `features` is [examples, classes, weights]. The normal prior of each weight dominates when the
    examples are few or separable.
    """
    mean, precision = np.asarray(prior_mean, float), 1 / np.asarray(prior_std, float) ** 2
    flat = features.reshape(-1, len(mean))

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        log_probabilities = log_softmax((flat @ weights).reshape(features.shape[:2]))
        penalty = precision @ (weights - mean) ** 2 / 2
        return penalty - select_per_row(log_probabilities, targets).sum(), np.exp(log_probabilities)

    weights = mean
    loss, probabilities = evaluate(weights)
    for _ in range(MAX_NEWTON_STEPS):
        expected = (probabilities[:, None] @ features)[:, 0]
        gradient = (expected - select_per_row(features, targets)).sum(0) + precision * (
            weights - mean
        )
        hessian = (flat.T * probabilities.ravel()) @ flat - expected.T @ expected
        step = np.linalg.solve(hessian + np.diag(precision), gradient)
        while gradient @ step > TOLERANCE and (trial := evaluate(weights - step))[0] >= loss:
            step /= 2
        if gradient @ step <= TOLERANCE:
            break
        weights, (loss, probabilities) = weights - step, trial
    return weights


def fit_nonnegative(
    features: Floats, targets: Indices, prior_mean: ArrayLike, prior_std: ArrayLike
) -> Floats:
    """As `fit_softmax`, but set each negative weight to zero and refit the others."""
    mean, std = np.asarray(prior_mean), np.asarray(prior_std)
    weights, active = np.zeros(len(mean)), np.ones(len(mean), bool)
    while active.any():
        weights[active] = fit_softmax(features[..., active], targets, mean[active], std[active])
        if weights.min() >= 0:
            break
        active &= weights >= 0
        weights[~active] = 0
    return weights
