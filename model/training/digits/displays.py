"""The digits of seven-segment and dot-matrix displays."""

import random

import cv2
import numpy as np

from model.images.arrays import ImageArray, create_kernel
from model.training.digits.strokes import CANVAS

HEIGHT = 60

# The standard names: a is the top bar, b to f follow clockwise, and g is the middle bar.
SEGMENT_ENDS = {
    "a": ((0, 0), (1, 0)),
    "b": ((1, 0), (1, 0.5)),
    "c": ((1, 0.5), (1, 1)),
    "d": ((0, 1), (1, 1)),
    "e": ((0, 0.5), (0, 1)),
    "f": ((0, 0), (0, 0.5)),
    "g": ((0, 0.5), (1, 0.5)),
}
LIT_SEGMENTS = (
    *(["abcdef"], ["bc"], ["abged"], ["abgcd"], ["fgbc"], ["afgcd"]),
    *(["afgcde", "afgcde", "fgcde"], ["abc", "abc", "fabc"], ["abcdefg"]),
    ["abfgcd", "abfgcd", "abfgc"],
)
# Seven rows of five dots. Each row is one base-32 digit.
DOT_ROWS = (
    *(["ehhhhhe", "ehjlphe"], ["4c4444e"], ["eh1248v", "eh1eggv"], ["v2421he", "eh161he"]),
    *(["26aiv22"], ["vgu11he"], ["68guhhe"], ["v124888"], ["ehhehhe"], ["ehhf12c"]),
)


class SevenSegment:
    """One display's proportions, and its choice of forms for 6, 7 and 9."""

    def __init__(self, rng: random.Random) -> None:
        self.width = HEIGHT * rng.uniform(0.36, 0.62)
        self._half_thickness = HEIGHT * rng.uniform(0.03, 0.085)  # half of a segment's thickness
        self._gap = rng.choice((-self._half_thickness, 0, 1, 1, 1.5, 2.5))
        self._unlit_level = rng.choice((0, 0, 0, rng.randint(10, 45)))
        self._is_hollow = rng.random() < 0.06
        self._lit_segments = [rng.choice(forms) for forms in LIT_SEGMENTS]

    def draw_digit(self, digit: int) -> ImageArray:
        canvas = np.zeros((CANVAS, CANVAS), np.uint8)
        size = np.array([self.width, HEIGHT])
        for name in sorted(SEGMENT_ENDS, key=self._lit_segments[digit].__contains__):
            if level := 255 if name in self._lit_segments[digit] else self._unlit_level:
                start, end = SEGMENT_ENDS[name] * size + (CANVAS - size) / 2
                cv2.fillConvexPoly(canvas, self._make_hexagon(start, end), (level,), cv2.LINE_AA, 4)
        if self._is_hollow:
            return cv2.morphologyEx(canvas, cv2.MORPH_GRADIENT, create_kernel(3, 3))
        return canvas

    def _make_hexagon(self, start: ImageArray, end: ImageArray) -> ImageArray:
        direction = np.sign(end - start)
        start, end = start + self._gap * direction, end - self._gap * direction
        tip, side = self._half_thickness * direction, self._half_thickness * direction[::-1]
        corners = [start, start + tip + side, end - tip + side, end, end - tip - side]
        return np.array(16 * np.array([*corners, start + tip - side]), np.int32)


class DotMatrix:
    def __init__(self, rng: random.Random) -> None:
        size = rng.randint(6, 9)
        self._dot = np.pad(np.full((size, size), 255, np.uint8), (0, 9 - size))
        self._rows = [rng.choice(forms) for forms in DOT_ROWS]

    def draw_digit(self, digit: int) -> ImageArray:
        bits = [[int(bit) for bit in f"{int(row, 32):05b}"] for row in self._rows[digit]]
        return np.pad(np.kron(np.array(bits, np.uint8), self._dot), ((17, 16), (26, 25)))
