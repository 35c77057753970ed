"""Printed characters, in the open fonts that come with Matplotlib, Pillow and OpenCV."""

import random
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from model.images.arrays import ImageArray
from model.training.digits.strokes import CANVAS

PILLOW_FONT = "Aileron"
OPENCV_FONT = "Rubik"
FONTS = (
    *(f"DejaVu{face}{bold}" for face in ("Sans", "SansMono", "Serif") for bold in ("", "-Bold")),
    *("STIXGeneral", "STIXGeneralBol", "STIXGeneralItalic", "STIXGeneralBolIta"),
    *("cmr10", "cmb10", "cmss10", "cmtt10", "cmti10"),
    *[PILLOW_FONT] * 5,  # sans-serif faces are oversampled, as most signs and forms use them
    *[OPENCV_FONT] * 3,
)
SANS_DIGITS = {"STIXGeneral": 0x1D7E2, "STIXGeneralBol": 0x1D7EC}  # a second face in each
LETTERS = "ACEFHJKLMNPRTUVWXYacdefhkmnprtuvwxy#"  # none resembles a digit
LETTERS_AND_SIGNS = LETTERS + "%+=@*?&"


class Font(NamedTuple):
    name: str
    boldness: int
    zero_code_point: int = ord("0")

    def render(self, character: str) -> ImageArray:
        if character.isdigit():
            character = chr(self.zero_code_point + int(character))
        return _render_character(character, self.name, self.boldness)


def sample_font(rng: random.Random) -> Font:
    boldness = rng.choice((0, 0, 0, 1, 2, 3, 4))
    if rng.random() < 0.22:
        name, zero_code_point = rng.choice(list(SANS_DIGITS.items()))
        return Font(name, boldness, zero_code_point)
    name = rng.choice(FONTS)
    return Font(name, min(boldness, 2) if "Bol" in name else boldness)


@cache
def _render_character(character: str, name: str, boldness: int) -> ImageArray:
    size = int(0.8 * CANVAS)
    if name == OPENCV_FONT:
        pixels, face = np.zeros((CANVAS, CANVAS), np.uint8), cv2.FontFace("sans")
        origin = (CANVAS // 5, 3 * CANVAS // 4)
        cv2.putText(pixels, character, origin, (255,), face, size - 6, 350 + 120 * boldness)
        return pixels
    canvas, centre = Image.new("L", (CANVAS, CANVAS)), (CANVAS / 2, CANVAS / 2)
    font = _open_font(name, size)
    ImageDraw.Draw(canvas).text(centre, character, 255, font, "mm", stroke_width=boldness)
    return np.asarray(canvas)


@cache
def _open_font(name: str, size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    if name == PILLOW_FONT:
        return ImageFont.load_default(size)
    return ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf"), size)
