"""Backgrounds for a row of characters.

Each function takes `foreground`, the stroke coverage from 0 to 1, and returns grey levels.
"""

import math
import random

import cv2
import numpy as np

from model.images.arrays import ImageArray
from model.training.digits.camera import blur_image, generate_smooth_noise, simulate_camera
from model.training.digits.paper import draw_ruled_lines, draw_straight_lines


def render_on_paper(foreground: ImageArray, digit_height: float, rng: random.Random) -> ImageArray:
    """Render on plain, ruled or cheque-patterned paper. `digit_height` is in pixels."""
    height, width = foreground.shape
    foreground = foreground * (
        1 - rng.uniform(0, 0.65) * generate_smooth_noise(height, width, rng.randint(4, 20), rng)
    )
    foreground /= max(float(foreground.max()), 0.3)
    if (random_value := rng.random()) < 0.2:
        foreground = np.maximum(
            foreground, 0.75 * draw_ruled_lines(height, width, 1.5 * digit_height / height, rng)
        )
    elif random_value < 0.6:
        foreground += (
            (1 - foreground) * _draw_security_pattern(height, width, rng) * rng.uniform(0.04, 0.33)
        )
    if rng.random() < 0.35:  # the line to write on, or the edges of a field
        rows = [height * rng.uniform(0.72, 1), height * rng.uniform(0, 0.12)]
        columns = [rng.choice((1, width - 2))] if rng.random() < 0.15 else []
        tilt, thickness = rng.gauss(0, 0.01), rng.choice((1, 1, 2))
        line = draw_straight_lines(
            height, width, rows[: rng.randint(1, 2)], columns, tilt, thickness
        )
        foreground = np.maximum(foreground, line * rng.uniform(0.2, 1))
    _add_specks(foreground, rng)
    contrast = rng.uniform(0.2, 0.9)
    intensities = 1 - contrast * blur_image(foreground, digit_height * 0.04 * rng.random() ** 2)
    return simulate_camera(intensities, contrast, rng, noise=rng.choice((0.01, 0.08)))


def render_on_display(
    foreground: ImageArray, digit_height: float, rng: random.Random
) -> ImageArray:
    """Render `foreground` on a display: often faint, with glare, dirt and a part of the bezel."""
    height, width = foreground.shape
    if rng.random() < 0.3:  # liquid crystal casts a shadow on its backing
        shadow = np.roll(foreground, (rng.randint(0, 2), rng.randint(-3, 3)), (0, 1))
        foreground = np.maximum(foreground, rng.uniform(0.2, 0.6) * shadow)
    foreground = foreground * (
        1 - rng.uniform(0, 0.8) * generate_smooth_noise(height, width, rng.randint(2, 8), rng)
    )
    foreground = blur_image(foreground, digit_height * 0.06 * rng.random() ** 1.7)
    if rng.random() < 0.4:  # motion blur
        foreground = cv2.blur(foreground, (rng.randint(2, 2 + int(digit_height / 6)), 1))
    contrast = 0.05 * 14 ** rng.random()
    foreground = contrast * foreground / max(float(foreground.max()), 0.2)
    intensities = (
        rng.uniform(contrast, 0.9) - foreground if rng.random() < 0.8 else 0.15 + foreground
    )
    for cells in (rng.randint(2, 5), rng.randint(6, 30)):
        noise_amplitude = min(contrast, 0.2) * 3 * rng.random() ** 2 / math.sqrt(cells)
        intensities += noise_amplitude * (generate_smooth_noise(height, width, cells, rng) - 0.5)
    artifacts = np.zeros_like(intensities)
    _add_specks(artifacts, rng)
    for _ in range(rng.choice((0, 0, 0, 1, 2))):  # scratches and glints
        x, y = rng.randrange(width), rng.randrange(height)
        end = (x + rng.randint(-30, 30), y + rng.randint(-15, 15))
        cv2.line(artifacts, (x, y), end, (rng.uniform(-1.2, 0.4),))
    intensities -= contrast * blur_image(artifacts, 0.6)
    bezel = blur_image(_draw_bezel(height, width, rng), rng.uniform(0.3, 1.5))
    intensities += bezel * (rng.choice((0.05, 0.1, rng.random())) - intensities)
    return simulate_camera(intensities, min(contrast, 0.25), rng, noise=0.16)


def render_in_boxes(
    foreground: ImageArray, edges: list[float], digit_height: float, rng: random.Random
) -> ImageArray:
    """Render `foreground` in the boxes of a form or on meter wheels, which `edges` divide."""
    height, width = foreground.shape
    if rng.random() < 0.55:
        half_height = digit_height * rng.uniform(0.55, 0.9)
        rows = [height / 2 - half_height, height / 2 + half_height]
        columns = [edge + rng.gauss(0, 0.7) for edge in edges]
        if rng.random() < 0.25:
            columns += [edge + 4 for edge in edges]
        lines = draw_straight_lines(height, width, rows, columns, 0, rng.choice((1, 1, 2, 3)))
        if rng.random() < 0.6:
            lines[: max(int(rows[0]), 0)] = lines[int(rows[1]) + 2 :] = 0
        if rng.random() < 0.15:  # a comb field, whose dividers are short ticks
            lines[: int(height / 2 + half_height / 3)] = 0
        foreground = np.maximum(foreground, lines * rng.uniform(0.25, 1.2))
    contrast, variation = rng.uniform(0.25, 0.8), rng.choice((0, 0.3, 1))
    cells = np.searchsorted(edges, np.arange(width))
    random_values = np.array(
        [[rng.random() for _ in "ab"] for _ in range(len(edges) + 1)], np.float32
    )
    background, fading = variation * random_values[cells].T
    foreground = blur_image(foreground, digit_height * 0.07 * rng.random() ** 2)
    intensities = (1 - 0.35 * background) * (1 - contrast * (1 - 0.7 * fading) * foreground)
    if rng.random() < 0.1:  # the last wheels have other colours
        is_last_wheel = cells >= len(edges) - rng.randint(1, 3)
        intensities[:, is_last_wheel] = rng.uniform(1.2, 1.6) - intensities[:, is_last_wheel]
    return simulate_camera(intensities, contrast, rng, noise=rng.choice((0, 0.05)))


def _draw_security_pattern(height: int, width: int, rng: random.Random) -> ImageArray:
    """Return one or two families of fine wavy lines, with values from 0 to 1."""
    y, x = np.arange(height, dtype=np.float32)[:, None], np.arange(width, dtype=np.float32)
    pattern = np.zeros((height, width), np.float32)
    for _ in range(rng.randint(1, 2)):
        waves = rng.uniform(0, 9) * np.sin(x / rng.uniform(6, 40) + rng.uniform(0, 7))
        angle, spacing = rng.gauss(0, 0.6), rng.uniform(2.8, 8)
        phase = ((y + waves) * math.cos(angle) + x * math.sin(angle)) * (2 * math.pi / spacing)
        pattern = np.maximum(pattern, np.sin(phase))
    return pattern * pattern


def _draw_bezel(height: int, width: int, rng: random.Random) -> ImageArray:
    mask = np.zeros((height, width), np.float32)
    for view in (mask, mask[::-1]):
        if rng.random() < 0.3:
            left, right = rng.uniform(-0.12, 0.15), rng.uniform(-0.12, 0.15)
            depths = height * np.linspace(left, right, width)
            view[np.arange(height)[:, None] < depths] = 1
    for view in (mask, mask[:, ::-1]):
        if rng.random() < 0.12:
            view[:, : rng.randint(1, 5)] = 1
    return mask


def _add_specks(foreground: ImageArray, rng: random.Random) -> None:
    """Add specks in the upper half, where they cannot be mistaken for a decimal point."""
    height, width = foreground.shape
    for _ in range(rng.choice((0, 0, 0, 1, 3))):
        centre = rng.randrange(width), rng.randrange(height // 2)
        cv2.circle(foreground, centre, rng.randint(0, 1), (rng.uniform(0.2, 0.9),), -1)
