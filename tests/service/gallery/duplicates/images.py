"""Edited copies, and documents that share a layout and differ only in their words."""

import random
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

from tests.tiny import encode_image

TEXT = "rent water book shop lunch train today see you soon thanks where late home call me"
WORDS = TEXT.split()


def scale_image(image, factor):
    return image.resize([round(factor * side) for side in image.size], Image.Resampling.LANCZOS)


def crop_image(image, left, top, right, bottom):
    width, height = image.size
    return image.crop((left * width, top * height, (1 - right) * width, (1 - bottom) * height))


EDITS = {
    "half the size": lambda p: encode_image(scale_image(p, 0.5), "JPEG", quality=85),
    "JPEG quality 40": lambda p: encode_image(p, "JPEG", quality=40),
    "5% off each edge": lambda p: encode_image(
        crop_image(p, 0.05, 0.05, 0.05, 0.05), "JPEG", quality=90
    ),
    "10% off two edges": lambda p: encode_image(crop_image(p, 0.1, 0, 0, 0.1), "JPEG", quality=90),
    "cropped, smaller, WebP": lambda p: encode_image(
        scale_image(crop_image(p, *[0.03] * 4), 0.7), "WEBP"
    ),
}


class Canvas:
    def __init__(self, size, background, font, seed):
        self.image = Image.new("RGB", size, background)
        self.draw, self.random = ImageDraw.Draw(self.image), random.Random(seed)
        self._font = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font}.ttf")

    def write(self, position, text, size, colour="black", anchor="lm"):
        self.draw.text(position, text, colour, ImageFont.truetype(self._font, size), anchor)

    def sample_words(self, count):
        return " ".join(self.random.choices(WORDS, k=count))

    def sample_amount(self):
        return f"{self.random.uniform(10, 99):.2f}"


def draw_payment(seed, font="DejaVuSans"):
    canvas = Canvas((390, 840), "white", font, seed)
    canvas.draw.rectangle((0, 0, 390, 100), "#13795b")
    canvas.draw.rounded_rectangle((30, 700, 360, 760), 12, "#13795b")
    canvas.write((195, 70), "Transfer complete", 18, "white", "mm")
    canvas.write((195, 260), f"${canvas.sample_amount()}", 40, anchor="mm")
    canvas.write((195, 320), canvas.sample_words(2), 16, "grey", "mm")
    return canvas.image


def draw_receipt(seed, font="DejaVuSans"):
    """Draw a receipt. Every `seed` gives the same products at different prices."""
    canvas = Canvas((480, 900), "#f4f1e8", font, seed)
    canvas.write((240, 130), "CORNER STORE", 34, anchor="mm")
    for row, word in enumerate(WORDS[:12]):
        canvas.write((70, 220 + 42 * row), word.upper(), 22)
        canvas.write((410, 220 + 42 * row), canvas.sample_amount(), 22, anchor="rm")
    return canvas.image


def draw_form(seed, font="DejaVuSans"):
    """Draw an A4 form at 150 dpi, with two of its fields filled in."""
    canvas = Canvas((1240, 1754), "white", font, seed)
    canvas.write((150, 220), "Claim for expenses", 52)
    for row, word in enumerate(WORDS[:11]):
        canvas.write((150, 360 + 110 * row), word.title(), 26)
        canvas.draw.rectangle((400, 330 + 110 * row, 1090, 390 + 110 * row), None, "black", 2)
    canvas.write((420, 360), canvas.sample_words(2), 24, "navy")
    canvas.write((420, 690), canvas.sample_amount(), 24, "navy")
    return canvas.image


def draw_chat(seed, font="DejaVuSans"):
    """Draw a chat screenshot in dark colours. Every `seed` gives the same bubbles."""
    canvas = Canvas((750, 1624), "#101820", font, seed)
    canvas.draw.rectangle((0, 0, 750, 190), "#203040")
    for row in range(9):
        left, top = 50 + 200 * (row % 2), 240 + 140 * row
        colour = "#005c4b" if row % 2 else "#2a3942"
        canvas.draw.rounded_rectangle((left, top, left + 450, top + 100), 24, colour)
        canvas.write((left + 30, top + 50), canvas.sample_words(3), 30, "#e9edef")
    return canvas.image


DOCUMENTS = [draw_payment, draw_receipt, draw_form, draw_chat]
