"""Synthetic images of one digit, and negatives that must not be classified as one."""

import random

import numpy as np
from numpy.typing import NDArray

from model.images.arrays import ImageArray, resize
from model.training.digits import paper, signs
from model.training.digits.glyphs import GlyphGenerator, paste_glyph
from model.training.digits.strokes import draw_scribble

NO_DIGIT = 10


class DigitImageGenerator:
    """Generates images from MNIST handwriting, a simulated pen, fonts and displays."""

    def __init__(
        self, mnist_images: NDArray[np.uint8], digits: NDArray[np.int64], seed: str
    ) -> None:
        self._rng = random.Random(seed)
        self._glyphs = GlyphGenerator(mnist_images, digits, self._rng)

    def sample_image(self) -> tuple[ImageArray, int]:
        """Return a grey image and its digit, or NO_DIGIT for a negative."""
        digit = self._rng.randrange(10)
        if self._rng.random() < 0.71:
            digit_weights = {
                self._draw_handwritten: 55,
                self._draw_printed: 35,
                self._draw_segment_display: 10,
            }
            return self._rng.choices([*digit_weights], [*digit_weights.values()])[0](digit), digit
        negative_weights = {
            self._draw_letter: 46,
            self._draw_multi_digit_number: 22,
            self._draw_rotated: 14,
            self._draw_background: 18,
        }
        return self._rng.choices([*negative_weights], [*negative_weights.values()])[0](), NO_DIGIT

    def _draw_handwritten(self, digit: int) -> ImageArray:
        return self._render_handwriting(
            self._glyphs.distort(self._glyphs.draw_handwritten(digit), amount=0.8)
        )

    def _draw_printed(self, digit: int) -> ImageArray:
        return self._render_print(
            self._glyphs.distort(self._glyphs.draw_printed(digit), amount=0.55)
        )

    def _draw_segment_display(self, digit: int) -> ImageArray:
        glyph = self._glyphs.distort(self._glyphs.draw_segment_display(digit), amount=0.4)
        is_in_meter = self._rng.random() < 0.7
        return (
            signs.render_in_utility_meter(glyph, self._rng) if is_in_meter else self._render(glyph)
        )

    def _draw_letter(self) -> ImageArray:
        glyphs, random_value = self._glyphs, self._rng.random()
        if random_value < 0.12:
            return self._render_print(glyphs.distort(glyphs.draw_printed_letter(), amount=0.5))
        draw_glyph = (
            glyphs.draw_letter_from_mnist if random_value < 0.3 else glyphs.draw_handwritten_letter
        )
        glyph = glyphs.distort(
            glyphs.draw_blob() if random_value > 0.98 else draw_glyph(), amount=1
        )
        return self._render(glyph) if self._rng.random() < 0.9 else self._render_on_signboard(glyph)

    def _draw_multi_digit_number(self) -> ImageArray:
        """Draw two or more digits, some of them touching, or a digit with a minus sign."""
        rng, glyphs = self._rng, self._glyphs
        draw_glyph = rng.choices(
            (glyphs.draw_handwritten, glyphs.draw_printed, glyphs.draw_segment_display), (16, 3, 1)
        )[0]
        canvas, left = np.zeros((56, 600), np.uint8), 0
        count, gap = rng.choice((1, 2, 2, 2, 2, 2, 2, 3, 3, 5)), rng.choice((0, 3, 6, 12, 24))
        if count == 1:
            top, left = rng.randint(22, 32), rng.randint(14, 32)
            canvas[top : top + rng.randint(2, 6), :left] = 255
            left += rng.randint(4, 14)
        for _ in range(count):
            glyph = glyphs.distort(draw_glyph(rng.choice((1, *range(10)))), amount=0.6)
            height = rng.randint(40, 50)
            glyph = resize(glyph, height, min(height * glyph.shape[1] // glyph.shape[0], 60))
            paste_glyph(canvas, glyph, left, rng.randint(0, 56 - height))
            space = gap + rng.randint(0, 5) - 2 * (glyph.shape[1] > 20)
            left += glyph.shape[1] + space
        return self._render(canvas[:, : left - space])

    def _draw_rotated(self) -> ImageArray:
        rng, glyphs = self._rng, self._glyphs
        is_printed = rng.random() < 0.25
        digit = rng.randint(1, 9)  # a 0 rotated by 90 degrees is still a 0
        glyph = glyphs.distort(
            (glyphs.draw_printed if is_printed else glyphs.draw_handwritten)(digit), amount=0.6
        )
        glyph = np.ascontiguousarray(np.rot90(glyph, rng.choice((1, 3))))
        return self._render_print(glyph) if is_printed else self._render_handwriting(glyph)

    def _draw_background(self) -> ImageArray:
        rng = self._rng
        random_value, empty_glyph = rng.random(), np.zeros((1, 1), np.uint8)
        if random_value < 0.45:
            return paper.draw_clutter(rng)
        if random_value < 0.57:
            return paper.draw_noise(rng)
        if random_value < 0.65:
            return paper.render_as_photo(empty_glyph, rng, is_boxed=rng.random() < 0.3)
        return self._render(self._glyphs.distort(draw_scribble(rng), amount=1))

    def _render_handwriting(self, glyph: ImageArray) -> ImageArray:
        random_value, (height, width) = self._rng.random(), glyph.shape
        if random_value < 0.18 and 0.3 < width / height < 3:
            return paper.stretch_to_square(glyph, self._rng)
        if random_value > 0.9:
            return self._render_on_signboard(glyph)
        if random_value > 0.86:
            return self._render(paper.add_frame(glyph, self._rng))
        return self._render(glyph, is_boxed=self._rng.random() < 0.08)

    def _render_print(self, glyph: ImageArray) -> ImageArray:
        random_value = self._rng.random()
        if random_value < 0.35:
            return self._render_on_signboard(glyph)
        if random_value < 0.62:
            return signs.render_in_utility_meter(glyph, self._rng)
        if random_value < 0.64:
            return self._render(paper.add_frame(glyph, self._rng))
        return self._render(glyph, is_boxed=self._rng.random() < 0.65)

    def _render_on_signboard(self, glyph: ImageArray) -> ImageArray:
        neighbour = self._glyphs.distort(
            self._glyphs.draw_printed(self._rng.randrange(10)), amount=0.3
        )
        return signs.render_on_signboard(glyph, neighbour, self._rng)

    def _render(self, glyph: ImageArray, *, is_boxed: bool = False) -> ImageArray:
        if not is_boxed and self._rng.random() < 0.42:
            return paper.render_on_screen(glyph, self._rng)
        return paper.render_as_photo(glyph, self._rng, is_boxed=is_boxed)
