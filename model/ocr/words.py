"""The result of the second stage: words with boxes, from a text layer or from recognition."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from model.images.arrays import Box, ImageArray
from model.ocr.calibration import Evidence, calibrate
from model.ocr.geometry import RotatedRect, transform_boxes

_WORD_BOUNDARY = re.compile(
    r"""[ \t]+ | $
    | (?:(?<=[^\W\d_][:=]) | (?<=[^\W\d_]\.:))(?=\S{0,30}\d) | (?<=[\d%]=)   # Date:12/03
    | (?<=[-._…]{2})(?<!-\.)(?=[^-._…\s]) | (?<=\w)(?=[-._…]{3})   # Total.....12
    | (?<=[^\W\d_]{4})(?=\d+[.,]\d\d\b)                       # Total12.50
    | (?<=\d)(?=[xX×@*]\D?\d+[.,]\d\d\b) | (?<=\d[xX×@*])(?=\D?\d+[.,]\d\d\b)   # 2x1.19
    """,  # noqa: RUF001
    re.VERBOSE,
)


class Hypothesis(NamedTuple):
    text: str
    evidence: Evidence | None  # None for a text layer

    @property
    def probability(self) -> float:
        return calibrate(self.evidence)


class Word(NamedTuple):
    text: str
    rect: RotatedRect  # as tall as its text line, with the direction of the text
    box: Box  # tight, if the word has digits
    digit_boxes: ImageArray  # [digits, 4]
    digit_height: float = 0
    hypotheses: Sequence[Hypothesis] = ()  # best first; only for digits recognized from pixels

    def transform(self, matrix: ImageArray) -> "Word":
        """Apply an affine `matrix` that rotates, scales uniformly and translates."""
        (cos, negative_sin, shift_x), (sin, y_scale, shift_y) = matrix.tolist()
        scale, (x, y, width, height, angle) = math.hypot(cos, sin), self.rect
        center = cos * x + negative_sin * y + shift_x, sin * x + y_scale * y + shift_y
        rect = RotatedRect(*center, scale * width, scale * height, angle + math.atan2(sin, cos))
        boxes = transform_boxes(np.vstack([self.box, self.digit_boxes]), matrix)
        box, digit_height = Box(*boxes[0].tolist()), scale * self.digit_height
        return Word(self.text, rect, box, boxes[1:], digit_height, self.hypotheses)

    @property
    def probability(self) -> float:
        """That of the best hypothesis, or 1 if the word has none."""
        return self.hypotheses[0].probability if self.hypotheses else 1

    @property
    def rotation(self) -> int:
        """The clockwise rotation that makes it upright: 0, 90, 180 or 270 degrees."""
        return 90 * round(-2 * self.rect.angle / math.pi) % 360


def find_word_slices(line: str) -> list[slice]:
    """Split `line` at spaces, and where a label or an operator touches a number."""
    edges = [0, *(edge for match in _WORD_BOUNDARY.finditer(line) for edge in match.span())]
    return [
        slice(*span) for span in zip(edges[::2], edges[1::2], strict=False) if span[0] < span[1]
    ]
