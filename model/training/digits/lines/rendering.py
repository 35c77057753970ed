"""Renders a chunk of synthetic lines as normalized line images."""

import math
import random
from typing import NamedTuple

import numpy as np

from model.images.arrays import ImageArray
from model.images.line_normalization import HEIGHT, normalize_line
from model.training.digits.chunks import Chunk
from model.training.digits.lines.generator import LineGenerator, SyntheticLine
from model.training.digits.lines.texts import MAX_CHARACTERS

WIDTHS = (48, 80, 112, 160, 224)  # each line is stretched to one of these, so none needs padding
MAX_COMPRESSION = 1.45  # a line that would need more compression is discarded


class RenderedLines(NamedTuple):
    """Lines packed into a few large arrays, which are faster to pickle than many small ones."""

    images: ImageArray  # [height, all widths], side by side
    widths: list[int]
    texts: list[str]
    boxes: ImageArray  # [lines, MAX_CHARACTERS, 4]


def render_lines(chunk: Chunk) -> RenderedLines:
    generator, width_rng = LineGenerator(*chunk.mnist, chunk.seed), random.Random(0)
    line_images, widths, texts = [], [], []
    boxes = np.zeros((chunk.image_count, MAX_CHARACTERS, 4), np.float32)
    for row in range(chunk.image_count):
        line, width = _sample_line_within_width(generator, width_rng)
        line_images.append(normalize_line(line.image, width))
        widths.append(width)
        texts.append(line.text)
        boxes[row, : len(line.text)] = line.boxes
    return RenderedLines(np.hstack(line_images), widths, texts, boxes)


def _sample_line_within_width(
    generator: LineGenerator, width_rng: random.Random
) -> tuple[SyntheticLine, int]:
    while True:
        line = generator.sample_line()
        natural_width = HEIGHT * line.image.shape[1] / line.image.shape[0]
        if natural_width < MAX_COMPRESSION * WIDTHS[-1]:
            target_log_width = math.log(natural_width) + width_rng.gauss(0, 0.06)
            return line, min(WIDTHS, key=lambda width: abs(math.log(width) - target_log_width))
