"""Lays out characters in a row, white on black, and records each one's box."""

import math
import random
from itertools import pairwise

import cv2
import numpy as np

from model.images.arrays import Box, ImageArray, create_kernel, resize
from model.network.symbols import DIGITS, LETTER, PUNCTUATION
from model.training.digits import styles
from model.training.digits.displays import DotMatrix, SevenSegment
from model.training.digits.fonts import LETTERS, Font, sample_font
from model.training.digits.glyphs import GlyphGenerator, paste_glyph, trim_glyph, warp_glyph
from model.training.digits.strokes import draw_style

DIGIT_HEIGHT = 40  # a digit's usual height
TOP, BASELINE, ROW_HEIGHT = 20, 60, 80
ROW_WIDTH = 1400
GLYPH_HEIGHT = 66  # the height at which glyphs are drawn


class GlyphRow:
    def __init__(self) -> None:
        self.canvas = np.zeros((ROW_HEIGHT, ROW_WIDTH), np.uint8)
        self.characters: list[tuple[str, Box]] = []
        self.end = DIGIT_HEIGHT  # where the last character ends

    def add_glyph(self, character: str, glyph: ImageArray, left: float, top: float) -> None:
        """Draw `glyph`. With an empty `character`, it is a distractor that gets no label."""
        left, top = round(left), round(top)
        paste_glyph(self.canvas, glyph, left, top)
        self.end = left + glyph.shape[1]
        if character:
            self.characters.append((character, Box(left, top, self.end, top + len(glyph))))

    def add_punctuation(
        self, symbol: str, pen_width: int, gap: float, jitter: float, rng: random.Random
    ) -> None:
        def add_jitter(value: float) -> int:
            return round(value + jitter * rng.gauss(0, 3))

        canvas = np.zeros((ROW_HEIGHT, 80), np.uint8)
        x, dot_size = 20, max(3, pen_width + rng.randint(0, 2))
        low = x, add_jitter(BASELINE - dot_size / 2)
        middle = add_jitter(TOP + 0.55 * DIGIT_HEIGHT)
        strokes = {
            ".": [(low, (low[0] + round(jitter * rng.randint(0, 2)), low[1]), dot_size)],
            ",": [(low, (x - rng.randint(2, 6), low[1] + rng.randint(7, 13)), max(pen_width, 2))],
            ":": [
                ((x, y), (x, y), dot_size) for y in (add_jitter(TOP + 12), add_jitter(BASELINE - 8))
            ],
            "-": [
                (
                    (x, middle),
                    (x + rng.randint(11, 18 + int(14 * jitter)), add_jitter(middle)),
                    pen_width,
                )
            ],
            "/": [
                (
                    (x, BASELINE + add_jitter(8)),
                    (x + rng.randint(16, 26), TOP - add_jitter(7)),
                    pen_width,
                )
            ],
        }
        strokes["="] = [
            ((x, y), (x + 12, add_jitter(y)), pen_width) for y in (middle - 4, middle + 4)
        ]
        for start, end, thickness in strokes[symbol]:
            cv2.line(canvas, start, end, (255,), max(thickness - 1, 1), cv2.LINE_AA)
        top = cv2.boundingRect(canvas)[1]
        self.add_glyph(symbol.replace("=", "-"), trim_glyph(canvas), self.end + gap, top)

    def find_touching_left(self, glyph: ImageArray, top: int) -> int:
        """Return the x at which `glyph` would touch the row, since slanted digits overlap."""
        start = max(self.end - DIGIT_HEIGHT, 0)
        row_mask = self.canvas[max(top, 0) : top + len(glyph), start : self.end] > 100
        glyph_mask = glyph[: len(row_mask)] > 100
        shared_rows = row_mask.any(1) & glyph_mask.any(1)
        min_gap = (row_mask[:, ::-1].argmax(1) + glyph_mask.argmax(1))[shared_rows].min(
            initial=DIGIT_HEIGHT
        )
        return self.end - min(int(min_gap), glyph.shape[1] // 3, DIGIT_HEIGHT // 5)


def draw_handwritten(text: str, glyphs: GlyphGenerator, rng: random.Random) -> GlyphRow:
    """Lay out `text` as one writer would: one pen, one spacing and one style for each digit."""
    row, pen_width = GlyphRow(), round(2.4 * 3.8 ** rng.random() ** 1.4)
    mnist_probability, cursive_probability = rng.choice((0, 0.3, 0.6, 1)), rng.choice((0, 0.4, 0.7))
    digit_styles = [
        rng.choice(
            (styles.CURSIVE_DIGITS if rng.random() < cursive_probability else styles.DIGITS)[digit]
        )
        for digit in range(10)
    ]
    aspect, irregularity = rng.uniform(0.45, 1), rng.uniform(0.03, 0.16)
    spacing = rng.choice((rng.uniform(-3, 5), rng.uniform(2, 10), rng.uniform(5, 24)))
    zero_size = rng.choice((1, 0.85, rng.uniform(0.45, 0.85)))
    zero_width = rng.choice((1, 1, rng.uniform(1, 1.7)))  # writers widen consecutive zeros
    for character in text:
        gap = spacing + rng.gauss(0, 1.5 + spacing / 5 * (spacing > 0))
        if character == " ":
            row.end += rng.randint(8, 24)
            continue
        if character in PUNCTUATION + "=":
            row.add_punctuation(
                character, round(pen_width * DIGIT_HEIGHT / GLYPH_HEIGHT), max(gap, 2), 1, rng
            )
            row.end += 2
            continue
        size = math.exp(rng.gauss(0, irregularity)) * (zero_size if character == "0" else 1)
        size, x_scale = min(size, 1.3), math.exp(rng.gauss(0, 0.12))
        x_scale *= zero_width if character == "0" else 1
        glyph_pen_width = round(pen_width / size)
        if character == LETTER:
            glyph = glyphs.draw_handwritten_letter(glyph_pen_width)
        elif rng.random() < mnist_probability:
            glyph = glyphs.sample_mnist(int(character), None if pen_width > 6 else glyph_pen_width)
            x_scale *= 0.45 + 0.7 * aspect
        else:
            glyph_aspect = min(aspect / size**0.7, 1.2)
            glyph = draw_style(
                digit_styles[int(character)],
                glyph_aspect,
                glyph_pen_width,
                rng.uniform(0.3, 1.1),
                rng,
            )
        glyph = _scale_to_height(
            warp_glyph(glyph, rng.gauss(0, 4), rng.gauss(0, 0.08), x_scale), size * DIGIT_HEIGHT
        )
        sampled_top = (
            TOP
            + (DIGIT_HEIGHT - len(glyph)) * rng.uniform(0.3, 1)
            + rng.gauss(0, 20 * irregularity)
        )
        top = min(max(round(sampled_top), 0), ROW_HEIGHT - len(glyph))
        min_width = min(
            glyph.shape[1], row.end - row.characters[-1][1].left if row.characters else 0
        )
        row.add_glyph(
            character, glyph, row.find_touching_left(glyph, top) + max(gap, 4 - min_width / 2), top
        )
    if rng.random() < 0.35:
        _add_ligatures(row, round(pen_width * DIGIT_HEIGHT / GLYPH_HEIGHT), rng)
    return row


def draw_printed(text: str, rng: random.Random) -> GlyphRow:
    row, font, gap = GlyphRow(), sample_font(rng), rng.choice((1, 3, 4, 6, 10, 18))
    _, top, _, height = cv2.boundingRect(font.render("8"))
    scale = DIGIT_HEIGHT / height
    if rng.random() < 0.1:
        currency = Font("DejaVuSans", 0).render(rng.choice("$€£#"))
        row.add_glyph("", _scale_to_height(currency, DIGIT_HEIGHT + 4), DIGIT_HEIGHT, TOP - 2)
    lacks_punctuation = font.name.startswith("cm")
    for character in text:
        if character == " ":
            row.end += DIGIT_HEIGHT // 3
        elif character == "=" or (
            character in PUNCTUATION and (lacks_punctuation or rng.random() < 0.2)
        ):
            row.add_punctuation(character, 3 + font.boldness, gap + 1, 0, rng)
        else:
            glyph = font.render(rng.choice(LETTERS) if character == LETTER else character)
            _, glyph_top, _, glyph_height = cv2.boundingRect(glyph)
            side_bearing = rng.choice((0, 4)) if character == "1" else 0
            glyph = _scale_to_height(glyph, glyph_height * scale)
            row.add_glyph(
                character, glyph, row.end + gap + side_bearing, TOP + (glyph_top - top) * scale
            )
            row.end += side_bearing
    return row


def draw_segment_display(text: str, rng: random.Random) -> GlyphRow:
    """Lay out `text` at a fixed pitch. A meter may have smaller decimals, and then a unit."""
    row = GlyphRow()
    display = SevenSegment(rng) if rng.random() < 0.92 else DotMatrix(rng)
    left, top, width, height = cv2.boundingRect(display.draw_digit(8))
    thinning = create_kernel(1, rng.choice((1, 1, 2, 3)))
    gap, digit_height = rng.uniform(3, 13), DIGIT_HEIGHT
    decimals_height = rng.choice((DIGIT_HEIGHT, DIGIT_HEIGHT, DIGIT_HEIGHT, rng.randint(20, 32)))
    for character in text:
        end = row.end
        if character in DIGITS:
            cell = display.draw_digit(int(character))[top : top + height, left : left + width]
            cell = cv2.erode(cell, thinning) if cell.mean() > 45 else cell
            cell = resize(cell, digit_height, digit_height * width // height)
            x, _, lit_width, _ = cv2.boundingRect(cv2.compare(cell, 100, cv2.CMP_GT))  # type: ignore[call-overload]
            paste_glyph(row.canvas, cell, round(end + gap), BASELINE - digit_height)
            row.add_glyph(
                character, cell[:, x : x + lit_width], round(end + gap) + x, BASELINE - digit_height
            )
            row.end = round(end + gap) + cell.shape[1]
        elif character == ".":
            gap, digit_height = max(gap, 6), decimals_height
            row.add_punctuation(".", rng.randint(3, 5), gap / 2 - 2, 0, rng)
            row.end = end + rng.choice((0, 0, 4))
        else:
            row.add_punctuation(character, rng.randint(3, 6), gap, 0, rng)
    return row


def draw_in_cells(text: str, pitch: int, glyphs: GlyphGenerator, rng: random.Random) -> GlyphRow:
    """Lay out `text` with one character per cell, as in a form's boxes or a meter's wheels."""
    row = GlyphRow()
    (draw_glyph,) = rng.choices((glyphs.draw_handwritten, glyphs.draw_printed), (7, 3))
    stretch, irregularity = pitch <= DIGIT_HEIGHT + 2 and rng.random() < 0.4, rng.uniform(0, 0.35)
    for cell, character in enumerate(text):
        glyph = glyphs.distort(draw_glyph(int(character)), amount=0.6)
        glyph = _scale_to_height(
            glyph, DIGIT_HEIGHT * (1 - (0 if stretch else irregularity) * rng.random())
        )
        fills_cell = glyph.shape[1] > (0.3 * DIGIT_HEIGHT if stretch else pitch - 3)
        glyph = resize(glyph, len(glyph), pitch - rng.randint(0, 2)) if fills_cell else glyph
        margin = pitch - glyph.shape[1]
        left = DIGIT_HEIGHT + cell * pitch + margin * (0.5 + irregularity * rng.uniform(-1, 1))
        top = (
            TOP
            + (DIGIT_HEIGHT - len(glyph)) / 2
            + irregularity * rng.gauss(0, pitch / 5) * (not stretch)
        )
        row.add_glyph(character, glyph, left, top)
    row.end = DIGIT_HEIGHT + len(text) * pitch
    return row


def draw_small_print(height: int, rng: random.Random) -> ImageArray:
    """Draw a unit or a caption that is too small to be part of the number."""
    word = rng.choice(("kWh", "kW h", "kW", "kVAh", "CUM", "MD", "kg", "V", "°C", "Total", "Hz"))
    font = Font(rng.choice(("DejaVuSans", "DejaVuSans-Bold", "Aileron")), rng.randint(0, 2))
    letters = [font.render(letter)[:, 16:-16] for letter in word]
    return _scale_to_height(np.hstack(letters), height)


def _scale_to_height(glyph: ImageArray, height: float) -> ImageArray:
    glyph = trim_glyph(glyph)
    scale = min(height / len(glyph), 1.7 * max(height, DIGIT_HEIGHT) / glyph.shape[1])
    return resize(glyph, round(scale * len(glyph)), round(scale * glyph.shape[1]))


def _add_ligatures(row: GlyphRow, pen_width: int, rng: random.Random) -> None:
    """Add the ligatures that a pen leaves between a 0, 5 or 2 and the next digit."""
    for (first, a), (second, b) in pairwise(row.characters):
        if second in DIGITS and rng.random() < {"0": 0.75, "5": 0.5, "2": 0.3}.get(first, 0.04):
            start = (a.left + 0.7 * (a.right - a.left), a.bottom - 2 if first == "2" else a.top + 2)
            end = (b.left + 0.4 * (b.right - b.left), b.top + 2 + 14 * (first == "2"))
            middle = ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2 + rng.uniform(-1, 5))
            points = np.array([start, middle, end], np.int32)
            cv2.polylines(row.canvas, [points], False, (230,), max(pen_width - 1, 1), cv2.LINE_AA)
