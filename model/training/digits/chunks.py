"""Splits the digits preset's data into chunks that each depend only on their arguments.

Any process can therefore generate any chunk, and the data is the same on any number of cores.
"""

from collections.abc import Iterable
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.artifact.config import InkPreprocessing
from model.images.arrays import ImageArray
from model.images.preprocessing import Pixels, preprocess_glyph
from model.training.digits.generator import DigitImageGenerator

IMAGES_PER_CHUNK = 500
# Sending all MNIST images to a worker would take longer than rendering its chunk.
MNIST_IMAGES_PER_CHUNK = 2000


class MnistSubset(NamedTuple):
    images: NDArray[np.uint8]
    digits: NDArray[np.int64]

    def split_into_shards(self) -> list["MnistSubset"]:
        count = max(1, len(self.digits) // MNIST_IMAGES_PER_CHUNK)
        images, digits = np.array_split(self.images, count), np.array_split(self.digits, count)
        return list(map(MnistSubset, images, digits))


class Chunk(NamedTuple):
    mnist: MnistSubset  # the source of handwritten glyphs
    seed: str
    image_count: int


class PreprocessedChunk(NamedTuple):
    pixels: Pixels
    digits: NDArray[np.int64]


def split_into_chunks(mnist: MnistSubset, seed: str, image_count: int) -> list[Chunk]:
    """Split the work into chunks, which cycle through the shards of the shuffled `mnist`."""
    shards = cycle(mnist.split_into_shards())
    return [
        Chunk(next(shards), f"{seed} from {start}", min(IMAGES_PER_CHUNK, image_count - start))
        for start in range(0, image_count, IMAGES_PER_CHUNK)
    ]


def preprocess_mnist(mnist: MnistSubset, preprocessing: InkPreprocessing) -> PreprocessedChunk:
    return _preprocess_examples(zip(*mnist, strict=True), preprocessing)


def render_digit_images(chunk: Chunk, preprocessing: InkPreprocessing) -> PreprocessedChunk:
    generator = DigitImageGenerator(*chunk.mnist, chunk.seed)
    return _preprocess_examples(
        (generator.sample_image() for _ in range(chunk.image_count)), preprocessing
    )


def _preprocess_examples(
    examples: Iterable[tuple[ImageArray, int]], preprocessing: InkPreprocessing
) -> PreprocessedChunk:
    """Apply the same preprocessing as serving does."""
    pixels, digits = [], []
    for image, digit in examples:
        pixels.append(preprocess_glyph(image, preprocessing))
        digits.append(digit)
    return PreprocessedChunk(np.array(pixels), np.array(digits))
