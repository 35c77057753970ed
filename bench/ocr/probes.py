"""Lists labelled files, and composes numbers from single digits. Training uses none of this."""

import csv

import numpy as np
from PIL import Image, ImageOps

from bench.digit_probes import encode_image

TILE_HEIGHT = 64
MIN_COLOR_DISTANCE = 120  # Euclidean, in RGB


def list_labelled_files(directory):
    """Return (path, label) pairs, from `labels.csv` or else from class subdirectories."""
    if (labels_path := directory / "labels.csv").exists():
        rows = csv.DictReader(labels_path.read_text().splitlines())
        return [(directory / row["file"], row["label"]) for row in rows]
    return [(file, file.parent.name) for file in sorted(directory.glob("*/*"))]


def split_halves(directory):
    """Return the labelled files with even numbers (development) and with odd ones (held out)."""
    files = list_labelled_files(directory)
    return [
        [(file, label) for file, label in files if int(file.stem) % 2 == half] for half in (0, 1)
    ]


def load_tile(file):
    """Return the image as RGB on a white background, resized to TILE_HEIGHT."""
    with Image.open(file) as image:
        image.draft(None, (4 * TILE_HEIGHT, 4 * TILE_HEIGHT))
        layer = ImageOps.exif_transpose(image).convert("RGBA")
    canvas = Image.alpha_composite(Image.new("RGBA", layer.size, "white"), layer).convert("RGB")
    return canvas.resize((round(TILE_HEIGHT * canvas.width / canvas.height), TILE_HEIGHT))


def compose_rows(files, count, lengths=(2, 8)):
    """Return `count` (PNG, text) pairs, each a horizontal concatenation of random `files`."""
    rng, cases = np.random.default_rng(0), []
    for _ in range(count):
        digit_count = rng.integers(lengths[0], lengths[1] + 1)
        samples = [files[index] for index in rng.integers(len(files), size=digit_count)]
        canvas = np.hstack([load_tile(file) for file, _ in samples])
        cases.append((encode_image(canvas), "".join(label for _, label in samples)))
    return cases


def join_digits(images, gap):
    """Concatenate MNIST `images` without their side margins, `gap` pixels apart."""
    line_image, left = np.zeros((28, 28 * len(images) + 8), np.uint8), 4
    for image in images:
        columns = np.flatnonzero(image.max(0) > 100)
        digit = image[:, columns[0] : columns[-1] + 1]
        area = line_image[:, left : left + digit.shape[1]]
        np.maximum(area, digit, out=area)
        left += digit.shape[1] + gap
    return line_image[:, : left - gap + 4]


def generate_handwritten_numbers(images, digits, count, lengths=(2, 8)):
    """Yield `count` (pixels, text) pairs from MNIST `images` and their labels, `digits`."""
    rng = np.random.default_rng(0)
    for _ in range(count):
        indices = rng.integers(len(images), size=rng.integers(lengths[0], lengths[1] + 1))
        yield join_digits(images[indices], rng.integers(0, 6)), "".join(map(str, digits[indices]))


def generate_colored_images(images):
    """Yield each image as a PNG in two random colors, at least MIN_COLOR_DISTANCE apart."""
    rng = np.random.default_rng(0)
    for image in images:
        foreground = background = np.zeros(3)
        while np.linalg.norm(foreground - background) < MIN_COLOR_DISTANCE:
            foreground, background = (
                rng.choice((0, 255), (2, 3)) if rng.random() < 0.3 else rng.integers(0, 256, (2, 3))
            )
        mask = np.asarray(Image.fromarray(image).resize((112, 112)))[..., None] / 255
        yield encode_image((mask * foreground + (1 - mask) * background).astype(np.uint8))
