"""Renders a glyph on a signboard or in a utility meter, tightly cropped as by a detector."""

import random

import cv2
import numpy as np

from model.images.arrays import ImageArray, create_kernel, resize
from model.training.digits.camera import blur_image, generate_smooth_noise, simulate_camera
from model.training.digits.glyphs import paste_glyph


def render_on_signboard(glyph: ImageArray, neighbour: ImageArray, rng: random.Random) -> ImageArray:
    """Render `glyph` bold and often stretched to the frame, between parts of `neighbour`."""
    height = rng.randint(40, 72)
    width = round(height * rng.choice((1, 1, rng.uniform(0.6, 1))))
    rows = round(height * rng.uniform(0.62, 1.02))
    natural_width = rows * glyph.shape[1] / glyph.shape[0]
    columns = round(min(natural_width * rng.uniform(0.95, 1.9), width * rng.uniform(0.75, 1)))
    canvas, left, top = _center_glyph(glyph, (height, width), (rows, columns), rng)
    neighbour, gap = resize(neighbour, rows, max(columns, rows // 2)), rng.randint(2, height // 6)
    max_visible_width = neighbour.shape[1] * 2 // 5  # more would make a two-digit number
    if rng.random() < 0.3:
        paste_glyph(canvas, neighbour, min(left - gap, max_visible_width) - neighbour.shape[1], top)
    if rng.random() < 0.3:
        paste_glyph(canvas, neighbour, max(left + columns + gap, width - max_visible_width), top)
    foreground = canvas / np.float32(max(canvas.max(), 1))
    if rng.random() < 0.3:  # worn paint or chalk
        foreground *= 1 - rng.uniform(0.2, 0.8) * generate_smooth_noise(
            height, width, rng.randint(4, 30), rng
        )
    if rng.random() < 0.25:  # an outline or a drop shadow
        shift = np.array([[1, 0, rng.randint(-3, 3)], [0, 1, rng.randint(-2, 3)]], np.float32)
        outline = cv2.warpAffine(
            cv2.dilate(foreground, create_kernel(3, 3)), shift, (width, height)
        )
        foreground += (1 - foreground) * outline * rng.uniform(-0.7, 0.5)
    if rng.random() < 0.2:
        _add_borders(foreground, 0.3, rng)
    return _simulate_exposure(foreground, rng.random() < 0.5, rng)


def render_in_utility_meter(glyph: ImageArray, rng: random.Random) -> ImageArray:
    """Render `glyph` in a tall window with a border, shading and a wheel's tick marks."""
    height = rng.randint(32, 84)
    width = round(height * rng.uniform(0.48, 0.7))
    rows = round(height * rng.uniform(0.5, 0.88))
    natural_width = rows * glyph.shape[1] / glyph.shape[0]
    columns = round(min(natural_width * rng.uniform(0.7, 1.1), width * rng.uniform(0.55, 0.85)))
    canvas, left, top = _center_glyph(glyph, (height, width), (rows, columns), rng)
    if rng.random() < 0.25:
        x, spacing = rng.choice((0, width - 2, width - 4)), rng.randint(4, height // 3)
        for y in range(rng.randrange(spacing), height, spacing):
            canvas[y : y + spacing // 2, x : x + 3] = 255
    if rng.random() < 0.12:  # a decimal point
        cv2.circle(canvas, (left + columns + 3, top + rows), 1 + height // 40, (255,), -1)
    foreground = canvas / np.float32(max(canvas.max(), 1))
    foreground += rng.gauss(0, 0.35) * np.linspace(-1, 1, height, dtype=np.float32)[:, None] ** 2
    _add_borders(foreground, 0.45, rng)
    return _simulate_exposure(foreground, rng.random() < 0.4, rng)


def _center_glyph(
    glyph: ImageArray, frame: tuple[int, int], size: tuple[int, int], rng: random.Random
) -> tuple[ImageArray, int, int]:
    """Return an image with `glyph` near its center, and the glyph's left and top."""
    top, left = (round((a - b) * rng.betavariate(3, 3)) for a, b in zip(frame, size, strict=True))
    canvas = np.zeros(frame, np.uint8)
    paste_glyph(canvas, resize(glyph, *size), left, top)
    return canvas, left, top


def _add_borders(foreground: ImageArray, probability: float, rng: random.Random) -> None:
    """Draw a band of a random intensity along each edge of `foreground`, with `probability`."""
    intensity = rng.uniform(-1.2, 1.8)
    for view in (foreground, foreground[::-1], foreground.T, foreground.T[::-1]):
        if rng.random() < probability:
            end = rng.randint(1, max(2, len(view) // 7))
            view[rng.choice((0, 0, end // 2)) : end] = intensity * rng.uniform(0.6, 1.2)


def _simulate_exposure(
    foreground: ImageArray, light_on_dark: bool, rng: random.Random
) -> ImageArray:
    height, width = foreground.shape
    foreground += rng.uniform(0, 0.35) * (
        generate_smooth_noise(height, width, rng.randint(2, 16), rng) - 0.5
    )
    foreground = blur_image(foreground, height * 0.045 * rng.random() ** 2)
    if rng.random() < 0.25:  # a camera's sharpening
        foreground += rng.uniform(0.5, 2) * (foreground - blur_image(foreground, height / 25))
    contrast = rng.uniform(0.12, 0.8)
    dark_level = rng.uniform(0.05, 1 - contrast)
    intensities = dark_level + contrast * (foreground if light_on_dark else 1 - foreground)
    return simulate_camera(intensities, contrast, rng, noise=0.08)
