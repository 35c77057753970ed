"""Synthetic embeddings: unit vectors around class centres."""

import numpy as np

from model.scoring.few_shot.classifier import FewShotClassifier
from model.scoring.few_shot.gram import compute_gram_matrix
from model.utils.numerics import normalize_vectors

DIM = 48
CENTRES = normalize_vectors(np.random.default_rng(0).normal(size=(12, DIM)))


def sample_clusters(counts, seed, noise=0.6):
    """Return `counts[c]` vectors around centre c, and their classes."""
    classes = np.repeat(np.arange(len(counts)), counts)
    offsets = np.random.default_rng([1, seed]).normal(size=(len(classes), DIM)) / DIM**0.5
    return normalize_vectors(CENTRES[classes] + noise * offsets), classes


def fit_classifier(vectors, classes, prompts=None):
    labels = list(map(str, range(classes.max() + 1)))
    return FewShotClassifier(
        labels, vectors, classes, compute_gram_matrix(vectors), prompts, 30.0, None
    )


def compute_accuracy(classifier, vectors, classes):
    return (classifier.score(vectors).probability.argmax(1) == classes).mean()
