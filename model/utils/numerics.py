"""Array types, and numerical functions shared by zero-shot and few-shot scoring."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Reals = NDArray[np.floating[Any]]
Scalar = TypeVar("Scalar", bound=np.generic)


def select_per_row(values: NDArray[Scalar], columns: Indices) -> NDArray[Scalar]:
    """Return `values[row, columns[row]]` for each row."""
    return values[np.arange(len(columns)), columns]


def normalize_vectors(vectors: Reals) -> Vectors:
    """Scale each vector on the last axis to an L2 norm of 1."""
    norms = np.sqrt(np.vecdot(vectors, vectors))[..., None]
    return np.asarray(vectors / np.maximum(norms, 1e-12), np.float32)


def softmax(logits: Reals) -> Floats:
    probabilities: Floats = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
    probabilities /= probabilities.sum(-1, keepdims=True)
    return probabilities


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)  # unlike 1 / (1 + exp(-x)), this cannot overflow
