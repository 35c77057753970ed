"""Single characters, white on black, from MNIST, the simulated pen, fonts and displays."""

import math
import random

import cv2
import numpy as np
from numpy.typing import NDArray

from model.images.arrays import ImageArray, create_kernel, resize
from model.training.digits import styles
from model.training.digits.displays import DotMatrix, SevenSegment
from model.training.digits.fonts import LETTERS_AND_SIGNS, sample_font
from model.training.digits.letter_styles import LETTERS
from model.training.digits.strokes import CANVAS, draw_style, sample_pen_width

# Pairs of a digit and a cv2.flip code that yield a handwritten letter: a flipped 3 is an E.
LETTER_FLIPS = ((3, 1), (9, 1), (7, 1), (6, 0), (6, 0), (4, -1), (7, -1), (4, 0))
# Letters that resemble a digit have more styles, and so are sampled more often.
LETTER_STYLES = [style for forms in LETTERS.values() for style in forms]


class GlyphGenerator:
    """Each method returns a glyph centered in a square of side CANVAS."""

    def __init__(
        self, images: NDArray[np.uint8], digits: NDArray[np.int64], rng: random.Random
    ) -> None:
        self._mnist = [images[digits == digit] for digit in range(10)]
        self._rng = rng

    def sample_mnist(self, digit: int, pen_width: int | None = None) -> ImageArray:
        """Sample an MNIST image of `digit`, with its strokes redrawn at `pen_width` if given."""
        rng, images = self._rng, self._mnist[digit]
        image = images[rng.randrange(len(images))]
        large = cv2.resize(image, (CANVAS, CANVAS), interpolation=cv2.INTER_CUBIC)
        if pen_width is None:
            dilation = rng.choice((1, 1, 2, 4))
            large = cv2.dilate(large, create_kernel(dilation, dilation))
            return cv2.threshold(large, rng.uniform(40, 150), 255, cv2.THRESH_BINARY)[1]
        depth = cv2.distanceTransform((large > 90).astype(np.uint8), cv2.DIST_L2, 3)
        depth = cv2.GaussianBlur(depth, (0, 0), 1)
        ridge = (depth > 0.5) & (depth > 0.8 * cv2.dilate(depth, create_kernel(5, 5)))
        width = max(pen_width - 2, 1)
        return cv2.dilate(ridge * np.uint8(255), create_kernel(width, width))

    def draw_handwritten(self, digit: int) -> ImageArray:
        rng = self._rng
        if rng.random() < 0.45:
            style, aspect = rng.choice(styles.DIGITS[digit]), rng.uniform(0.35, 1)
            return draw_style(style, aspect, sample_pen_width(rng), rng.uniform(0.2, 1), rng)
        return self.sample_mnist(digit, None if rng.random() < 0.65 else 1)

    def draw_printed(self, digit: int) -> ImageArray:
        rng = self._rng
        if rng.random() < 0.75:
            return sample_font(rng).render(str(digit))
        style, aspect = rng.choice(styles.STENCIL_DIGITS[digit]), rng.uniform(0.4, 0.65)
        return draw_style(style, aspect, rng.randint(5, 13), 0.1, rng)

    def draw_segment_display(self, digit: int) -> ImageArray:
        """Draw `digit` as a seven-segment or dot-matrix display shows it."""
        display = SevenSegment if self._rng.random() < 0.8 else DotMatrix
        return display(self._rng).draw_digit(digit)

    def draw_handwritten_letter(self, pen_width: int | None = None) -> ImageArray:
        rng = self._rng
        style = rng.choice(LETTER_STYLES)
        pen_width = pen_width or rng.choice((sample_pen_width(rng), rng.randint(5, 13)))
        return draw_style(style, rng.uniform(0.55, 1.2), pen_width, rng.uniform(0.3, 1.2), rng)

    def draw_letter_from_mnist(self) -> ImageArray:
        """Derive a letter from MNIST, so that pen texture cannot separate letters from digits."""
        rng = self._rng
        if rng.random() < 0.65:
            digit, flip = rng.choice(LETTER_FLIPS)
            return cv2.flip(self.sample_mnist(digit), flip)
        zero = trim_glyph(self.sample_mnist(0))  # with one side cut off, it is C, U or n
        rows, columns = (int(side * rng.uniform(0.55, 0.68)) for side in zero.shape)
        part = rng.choice((zero[:, :columns], zero[:, :columns], zero[-rows:], zero[:rows]))
        return np.pad(resize(part, 64, 56), ((16, 16), (20, 20)))

    def draw_printed_letter(self) -> ImageArray:
        return sample_font(self._rng).render(self._rng.choice(LETTERS_AND_SIGNS))

    def draw_blob(self) -> ImageArray:
        rng, canvas = self._rng, np.zeros((CANVAS, CANVAS), np.uint8)
        for _ in range(rng.randint(1, 4)):
            centre = [CANVAS // 2 + rng.randint(-8, 8) for _ in "xy"]
            axes = rng.randint(20, 32), rng.randint(15, 28)
            cv2.ellipse(canvas, centre, axes, rng.gauss(0, 40), 0, 360, (255,), -1)
        return canvas

    def distort(self, glyph: ImageArray, amount: float) -> ImageArray:
        """Randomly rotate, shear and widen `glyph`, then crop it to its strokes."""
        rng = self._rng
        degrees, shear = amount * rng.gauss(0, 6), amount * rng.gauss(0.06, 0.16)
        return trim_glyph(warp_glyph(glyph, degrees, shear, math.exp(rng.gauss(0.03, 0.14))))


def warp_glyph(glyph: ImageArray, degrees: float, shear: float, x_scale: float) -> ImageArray:
    centre = CANVAS / 2
    matrix = cv2.getRotationMatrix2D((centre, centre), degrees, 0.9)
    matrix[0] = x_scale * matrix[0] - shear * matrix[1] + (0, 0, centre * (1.5 - x_scale + shear))
    return cv2.warpAffine(glyph, matrix, (3 * CANVAS // 2, CANVAS))


def trim_glyph(glyph: ImageArray) -> ImageArray:
    left, top, width, height = cv2.boundingRect(glyph)
    return glyph[top : top + max(height, 1), left : left + max(width, 1)]


def paste_glyph(canvas: ImageArray, glyph: ImageArray, left: int, top: int) -> None:
    """Draw `glyph` onto `canvas`, clipped to the page's bounds."""
    glyph = glyph[max(-top, 0) :, max(-left, 0) :]
    area = canvas[max(top, 0) :, max(left, 0) :][: glyph.shape[0], : glyph.shape[1]]
    np.maximum(area, glyph[: area.shape[0], : area.shape[1]], out=area)
