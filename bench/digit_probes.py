"""Inputs for bench/digits.py. None of this code or wording is shared with training."""

from io import BytesIO

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageOps

NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
PHRASINGS = [
    "find me the number {name} please",
    "FIND ME THE NUMBER {digit} PLEASE",
    "{Name}",
    "could you fetch a scribbled {digit} for me?",
    "I'm hunting for pictures containing {name}",
    "somebody jotted down a {digit} yesterday",
    "display every {name} within the collection",
    "a blurry snapshot showing the figure {digit}",
    "my daughter's homework: {name}!",
    "anything resembling a {digit}, thanks",
    "kindly retrieve {name} (handwriting)",
    "often people scrawl {digit} quickly",
    "#{digit}",
    "{hanzi}",
    "数字{digit}",
    "请给我看看数字{hanzi}",
]
ATTRIBUTE_QUERIES = {
    "a thick {}": {"thickness": 1},
    "a thin {}": {"thickness": -1},
    "a {} leaning right": {"lean": 1},
    "a {} leaning left": {"lean": -1},
    "a wide {}": {"width": 1},
    "a narrow {}": {"width": -1},
    "a thick {} leaning right": {"thickness": 1, "lean": 1},
    "a thin {} leaning left": {"thickness": -1, "lean": -1},
    "a wide thin {}": {"width": 1, "thickness": -1},
}


def make_phrasings(digit):
    name = NAMES[digit]
    words = {
        "digit": digit,
        "name": name,
        "Name": name.title(),
        "hanzi": "零一二三四五六七八九"[digit],
    }
    return [phrasing.format(**words) for phrasing in PHRASINGS]


def measure_attributes(grey):
    """Measure a stored sample's attributes, by other methods than training uses."""
    large = (cv2.resize(grey, (112, 112), interpolation=cv2.INTER_CUBIC) > 127).astype(np.uint8)
    moments = cv2.moments(grey)
    return {
        "thickness": cv2.distanceTransform(large, cv2.DIST_L2, 5)[large > 0].mean(),
        "lean": -moments["mu11"] / moments["mu02"],
        "width": cv2.boundingRect(large)[2],
    }


def encode_image(image, format="PNG", **options):
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file := BytesIO(), format, **options)
    return file.getvalue()


def enlarge_and_invert(grey):
    image = ImageOps.invert(Image.fromarray(grey).resize((280, 280), Image.Resampling.BICUBIC))
    return encode_image(image, "JPEG", quality=80)


def make_non_digits(mnist, count):
    rng = np.random.default_rng(0)

    def sample_size():
        return tuple(rng.integers(28, 400, 2).tolist())

    def make_blank():
        shape = sample_size()
        shade = np.linspace(0, rng.uniform(0, 40), shape[1]) + rng.normal(
            0, rng.uniform(0, 3), shape
        )
        return encode_image((rng.uniform(0, 270) - shade).clip(0, 255).astype(np.uint8), "JPEG")

    def make_noise():
        return encode_image(
            rng.integers(0, 256, (*sample_size(), 3)[: rng.integers(2, 4)], np.uint8)
        )

    def make_scribble():
        page = Image.new("L", (200, 200), 255)
        points = [
            tuple(point) for point in rng.integers(20, 180, (rng.integers(8, 20), 2)).tolist()
        ]
        ImageDraw.Draw(page).line(points, 0, int(rng.integers(2, 9)), "curve")
        return encode_image(page)

    def make_row():
        line_image = np.hstack(mnist[rng.integers(len(mnist), size=rng.integers(2, 6))])
        return encode_image(cv2.resize(255 - line_image, None, fx=3, fy=3))

    kinds = {
        "blank": make_blank,
        "noise": make_noise,
        "scribbles": make_scribble,
        "rows of digits": make_row,
    }
    return {name: [make() for _ in range(count)] for name, make in kinds.items()}
