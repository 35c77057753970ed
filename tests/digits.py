"""Digits for tests, from the shipped model's samples."""

import struct
from functools import cache
from io import BytesIO

import numpy as np
from PIL import Image

from model.artifact.loading import load_artifact
from model.artifact.samples import read_samples
from model.images.preprocessing import preprocess_glyph
from weights import DIGITS


@cache
def load_sample_digits():
    """Return images [1000, 28, 28], white on black, and their digits."""
    samples = read_samples(DIGITS)
    images = [np.asarray(Image.open(BytesIO(s.thumbnail)).convert("L")) for s in samples]
    return np.stack(images), np.array([int(sample.label) for sample in samples])


def load_sample_pixels(count):
    """Return the first `count` samples, preprocessed for the shipped model."""
    preprocessing = load_artifact(DIGITS).config.preprocessing
    return np.stack(
        [preprocess_glyph(image, preprocessing) for image in load_sample_digits()[0][:count]]
    )


def shorten_digits_training(monkeypatch):
    """Make a digits run on 160 images short, but with a line tower stage of two steps per epoch."""
    source = "model.training.digits.source"
    monkeypatch.setattr(f"{source}.SAMPLES_PER_DIGIT", 1)
    monkeypatch.setattr(f"{source}.TOKENIZER_STEP_COUNT", 10)
    monkeypatch.setattr(f"{source}.VALIDATION_FRACTION", 0.4)  # lines need every digit
    monkeypatch.setattr("model.training.plan.MIN_LINE_TOWER_EPOCHS", 1)
    monkeypatch.setattr("model.training.digits.lines.trainer.LINES_PER_EPOCH", 1)


def write_small_mnist(root, count=900):
    """Write the samples in MNIST's format: `count` (at most 900) to train on, and 100 to test."""
    images, digits = load_sample_digits()
    raw = root / "MNIST" / "raw"
    raw.mkdir(parents=True)
    for split, rows in (("train", slice(count)), ("t10k", slice(900, None))):
        for name, array in (("images-idx3", images[rows]), ("labels-idx1", digits[rows])):
            header = struct.pack(f">{1 + array.ndim}i", 0x800 + array.ndim, *array.shape)
            (raw / f"{split}-{name}-ubyte").write_bytes(header + array.astype(np.uint8).tobytes())
    return root
