"""Synthetic images of one text line, cropped approximately as text detection crops it."""

import math
import random
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from model.images.arrays import ImageArray, resize
from model.training.digits import paper, signs, styles
from model.training.digits.glyphs import GlyphGenerator, paste_glyph
from model.training.digits.lines import backgrounds, rows, texts
from model.training.digits.lines.rows import BASELINE, DIGIT_HEIGHT, TOP, GlyphRow
from model.training.digits.strokes import draw_style

IMAGE_HEIGHT = 44


class SyntheticLine(NamedTuple):
    image: ImageArray
    text: str
    boxes: ImageArray  # [characters, 4], as fractions of the image's size; 0 if unknown


class _Projection(NamedTuple):
    """A row after the camera's affine transform."""

    foreground: ImageArray
    boxes: ImageArray
    matrix: ImageArray  # from row coordinates to image coordinates

    @property
    def digit_height(self) -> float:
        return float(DIGIT_HEIGHT * self.matrix[1, 1])


class LineGenerator:
    def __init__(
        self, mnist_images: NDArray[np.uint8], digits: NDArray[np.int64], seed: str
    ) -> None:
        self._rng = random.Random(seed)
        self._glyphs = GlyphGenerator(mnist_images, digits, self._rng)

    def sample_line(self) -> SyntheticLine:
        weights = {
            self._draw_handwritten: 47,
            self._draw_segment_display: 21,
            self._draw_printed: 7,
        }
        weights |= {self._draw_in_cells: 7, self._draw_tiled: 16, self._draw_background: 2}
        return self._rng.choices([*weights], [*weights.values()])[0]()

    def _draw_handwritten(self) -> SyntheticLine:
        rng = self._rng
        row = rows.draw_handwritten(texts.sample_written_number(rng), self._glyphs, rng)
        self._add_neighbouring_lines(row)
        projection = self._project_row(row, rng.gauss(0.12, 0.22), math.exp(rng.gauss(0.12, 0.22)))
        return _make_line(
            row,
            projection,
            backgrounds.render_on_paper(projection.foreground, projection.digit_height, rng),
        )

    def _draw_printed(self) -> SyntheticLine:
        rng = self._rng
        row = rows.draw_printed(texts.sample_written_number(rng), rng)
        self._add_neighbouring_lines(row)
        projection = self._project_row(row, rng.gauss(0.02, 0.08), math.exp(rng.gauss(-0.05, 0.2)))
        render = (
            backgrounds.render_on_paper if rng.random() < 0.7 else backgrounds.render_on_display
        )
        return _make_line(
            row, projection, render(projection.foreground, projection.digit_height, rng)
        )

    def _draw_segment_display(self) -> SyntheticLine:
        rng = self._rng
        row = rows.draw_segment_display(texts.sample_displayed_number(rng), rng)
        for _ in range(rng.choice((0, 0, 1, 2))):
            caption = rows.draw_small_print(rng.randint(8, 15), rng)
            above, below = TOP - len(caption) - rng.randint(2, 6), BASELINE + rng.randint(2, 6)
            top = rng.choice((above, below))
            paste_glyph(row.canvas, caption, rng.randint(0, row.end), top)
        if rng.random() < 0.12:  # indicators before the number
            for top in (TOP, TOP + 22):
                icon = resize(rows.draw_small_print(16, rng)[:, :16], 17, rng.randint(10, 16))
                paste_glyph(row.canvas, rng.choice((icon, 255 - icon)), DIGIT_HEIGHT - 18, top)
        if rng.random() < 0.4:
            unit = rows.draw_small_print(rng.randint(9, 19), rng)
            left = row.end + rng.randint(3, 10)
            paste_glyph(
                row.canvas, unit, left, rng.choice((TOP, TOP, TOP + 5, BASELINE - len(unit)))
            )
            row.end = left + rng.randint(0, unit.shape[1] // 2)
        x_scale = rng.choice((rng.uniform(0.8, 1.5), rng.uniform(1.3, 2.7)))
        projection = self._project_row(
            row, rng.uniform(-0.06, 0.22) * x_scale, x_scale, has_wide_margin=True
        )
        return _make_line(
            row,
            projection,
            backgrounds.render_on_display(projection.foreground, projection.digit_height, rng),
        )

    def _draw_in_cells(self) -> SyntheticLine:
        rng = self._rng
        text = texts.sample_digit_string(rng)[: rng.choice((4, 5, 8))]
        pitch = round(DIGIT_HEIGHT * rng.choice((1, rng.uniform(0.7, 1.3), rng.uniform(1, 2.2))))
        row = rows.draw_in_cells(text, pitch, self._glyphs, rng)
        fill = min(max(DIGIT_HEIGHT / pitch * rng.uniform(0.7, 1.2), 0.36), 1)
        projection = self._project_row(row, 0, 1, fill=fill)
        edges = [
            projection.matrix[0] @ (x, TOP + DIGIT_HEIGHT / 2, 1)
            for x in range(DIGIT_HEIGHT, row.end + 1, pitch)
        ]
        return _make_line(
            row,
            projection,
            backgrounds.render_in_boxes(projection.foreground, edges, projection.digit_height, rng),
        )

    def _draw_tiled(self) -> SyntheticLine:
        """Concatenate images of single digits, each with its own lighting and background."""
        rng, glyphs = self._rng, self._glyphs
        text = texts.sample_digit_string(rng)[: rng.choice((3, 5, 7))]
        kinds: dict[tuple[Callable[[int], ImageArray], Callable[[ImageArray], ImageArray]], int] = {
            (self._draw_regular_or_cursive, lambda glyph: _stretch_glyph(glyph, rng)): 6,
            (
                glyphs.draw_handwritten,
                lambda glyph: _make_dark_on_light(paper.render_on_screen(glyph, rng)),
            ): 4,
            (
                glyphs.draw_handwritten,
                lambda glyph: paper.render_as_photo(glyph, rng, is_boxed=False),
            ): 4,
            (
                glyphs.draw_printed,
                lambda glyph: paper.render_as_photo(glyph, rng, is_boxed=True),
            ): 2,
            (glyphs.draw_printed, lambda glyph: signs.render_on_signboard(glyph, glyph, rng)): 4,
            (glyphs.draw_printed, lambda glyph: signs.render_in_utility_meter(glyph, rng)): 3,
            (
                glyphs.draw_segment_display,
                lambda glyph: signs.render_in_utility_meter(glyph, rng),
            ): 1,
        }
        ((draw_glyph, render),) = rng.choices([*kinds], [*kinds.values()])
        gap, tiles = rng.choice((0, 0, rng.randint(2, 12))), []
        for digit in text:
            tile = render(glyphs.distort(draw_glyph(int(digit)), amount=0.6))
            tile = resize(tile, IMAGE_HEIGHT, IMAGE_HEIGHT * tile.shape[1] // len(tile))
            tiles.append(np.pad(tile, ((0, 0), (0, gap)), constant_values=round(np.median(tile))))
        image = np.hstack(tiles)
        margin = rng.choice((0, 0, rng.randint(2, 10)))
        image = np.pad(image, margin, constant_values=np.median(image)) if margin else image
        return SyntheticLine(image, text, np.zeros((len(text), 4)))

    def _draw_regular_or_cursive(self, digit: int) -> ImageArray:
        rng = self._rng
        if rng.random() < 0.75:
            return self._glyphs.draw_handwritten(digit)
        style = rng.choice(styles.CURSIVE_DIGITS[digit])
        return draw_style(style, rng.uniform(0.5, 1), rng.randint(3, 9), rng.random(), rng)

    def _draw_background(self) -> SyntheticLine:
        rng = self._rng
        blank = np.zeros((IMAGE_HEIGHT, rng.randint(50, 200)), np.float32)
        empty = rng.choice((backgrounds.render_on_paper, backgrounds.render_on_display))(
            blank, 30, rng
        )
        image = rng.choice(
            (paper.draw_clutter(rng), paper.draw_clutter(rng), paper.draw_noise(rng), empty)
        )
        return SyntheticLine(image, "", np.zeros((0, 4)))

    def _add_neighbouring_lines(self, row: GlyphRow) -> None:
        """Add the edge of a text line above or below."""
        rng = self._rng
        if rng.random() < 0.1:
            offset = rng.choice((-1, 1)) * (DIGIT_HEIGHT + rng.randint(8, 16))
            paste_glyph(
                row.canvas,
                row.canvas[:, row.end :: -1].copy(),
                rng.randint(0, DIGIT_HEIGHT),
                offset,
            )

    def _project_row(
        self,
        row: GlyphRow,
        shear: float,
        x_scale: float,
        *,
        fill: float = 0,
        has_wide_margin: bool = False,
    ) -> _Projection:
        """Project `row` into an image. `fill` is a digit's height as a fraction of the image's."""
        rng, length = self._rng, row.end - DIGIT_HEIGHT
        tilt = rng.gauss(0, min(0.04, (1.5 if fill else rng.choice((3, 8))) / length))
        shape = np.array([[x_scale, -shear], [tilt, 1]])
        boxes = (
            np.array([box for _, box in row.characters])
            - [DIGIT_HEIGHT, TOP + DIGIT_HEIGHT / 2] * 2
        )
        centres, half_sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
        centres, half_sizes = centres @ shape.T, half_sizes @ np.abs(shape.T * [[1, 1], [0.6, 1]])
        low, high = (centres - half_sizes).min(0), (centres + half_sizes).max(0)
        low[0], high[0] = min(low[0], 0), max(high[0], x_scale * length)

        height = max(
            DIGIT_HEIGHT / (fill or rng.triangular(0.42, 1, 0.78)), 0.97 * (high[1] - low[1])
        )
        top = low[1] - (height - high[1] + low[1]) * rng.betavariate(2.5, 2.5)
        max_margin = DIGIT_HEIGHT * (
            rng.choice((0, 0, 0.6)) if fill else rng.choice((0.3, 0.7, 1.2))
        )
        before, after = (rng.uniform(0, max_margin) for _ in "ab")
        before += has_wide_margin * rng.choice((0, 0, rng.uniform(0, 2.5 * DIGIT_HEIGHT)))
        scale, origin = IMAGE_HEIGHT / height, np.array([low[0] - before, top])
        width = max(round(scale * (high[0] + after - origin[0])), IMAGE_HEIGHT // 2)

        shift = -origin - shape @ (DIGIT_HEIGHT, TOP + DIGIT_HEIGHT / 2)
        matrix = scale * np.column_stack([shape, shift])
        source: ImageArray = row.canvas[:, : row.end + 3 * DIGIT_HEIGHT]
        source = cv2.blur(source, (2, 2)) if scale < 0.7 else source
        foreground = cv2.warpAffine(source, matrix, (width, IMAGE_HEIGHT)) / np.float32(255)
        boxes = np.hstack([centres - half_sizes - origin, centres + half_sizes - origin])
        return _Projection(foreground, scale * boxes / ([width, IMAGE_HEIGHT] * 2), matrix)


def _stretch_glyph(glyph: ImageArray, rng: random.Random) -> ImageArray:
    padding = max(len(glyph) // 2 - glyph.shape[1], 0) // 2  # otherwise a 1 would fill its square
    return cv2.bitwise_not(
        paper.stretch_to_square(np.pad(glyph, ((0, 0), (padding, padding))), rng)
    )


def _make_dark_on_light(image: ImageArray) -> ImageArray:
    return image if image.mean() > 127 else cv2.bitwise_not(image)


def _make_line(row: GlyphRow, projection: _Projection, image: ImageArray) -> SyntheticLine:
    return SyntheticLine(
        image, "".join(character for character, _ in row.characters), projection.boxes
    )
