"""The parity check: a faster engine or precision must match fp32 torch on these real inputs."""

from pathlib import Path

import numpy as np

from model.artifact.config import InkPreprocessing, ModelConfig
from model.artifact.samples import read_samples
from model.images.decode import open_image
from model.images.line_normalization import normalize_line
from model.images.preprocessing import Pixels, preprocess_image
from model.utils.numerics import Vectors
from weights import DIGITS

MIN_MEAN_COSINE, MIN_COSINE = 0.999, 0.995
PHOTO_DIRECTORY = Path(__file__).with_name("photos")
DIGIT_COUNT = 64
PARITY_TEXTS = (
    "7",
    "a photo of a dog",
    "two children in red coats are running along a beach",
    "a thick 2 leaning right",
    "Stainless steel kettle, 1.7 L (model K-200)",
    "an old man sells fruit at a crowded market while a woman on a bicycle waits behind him",
)


def load_parity_images(config: ModelConfig) -> Pixels:
    """Return preprocessed handwritten digits for "ink" preprocessing, and otherwise photos."""
    if isinstance(config.preprocessing, InkPreprocessing):
        encoded_images = [sample.thumbnail for sample in read_samples(DIGITS)[:DIGIT_COUNT]]
    else:
        encoded_images = [photo.read_bytes() for photo in sorted(PHOTO_DIRECTORY.glob("*.jpg"))]
    return np.stack(
        [preprocess_image(open_image(data), config.preprocessing) for data in encoded_images]
    )


def load_parity_lines() -> Pixels:
    """Return three line images of four handwritten digits each."""
    encoded_images = [sample.thumbnail for sample in read_samples(DIGITS)[:12]]
    digits = [np.asarray(open_image(data).convert("L")) for data in encoded_images]
    return np.stack([normalize_line(np.hstack(digits[row::3]), 128) for row in range(3)])


def compute_cosines(actual: Vectors, expected: Vectors) -> Vectors:
    norms = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    return np.asarray(np.vecdot(actual, expected) / norms)


def is_within_tolerance(actual: Vectors, expected: Vectors) -> bool:
    similarities = compute_cosines(actual, expected)  # a NaN fails both comparisons
    return bool(similarities.mean() >= MIN_MEAN_COSINE and similarities.min() >= MIN_COSINE)
