"""Renders a glyph (white on black) as the kinds of image that users send."""

import random

import cv2
import numpy as np

from model.images.arrays import ImageArray, resize
from model.training.digits.camera import (
    blur_image,
    generate_gaussian_noise,
    generate_smooth_noise,
    simulate_camera,
)


def stretch_to_square(glyph: ImageArray, rng: random.Random) -> ImageArray:
    """Resize `glyph` to fill a small square and binarize it, as form scanners do."""
    side = rng.choice((16, 16, 16, 20, 28, 48))
    small = cv2.resize(glyph, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.threshold(small, rng.uniform(0.15, 0.6) * small.max(), 255, cv2.THRESH_BINARY)[1]


def add_frame(glyph: ImageArray, rng: random.Random) -> ImageArray:
    """Surround `glyph` with a complete box, as on a form."""
    height, width = glyph.shape
    rows = [round(height * rng.uniform(0.1, 0.4)) for _ in range(2)]
    padding = max(height - width, 0) / 3  # a narrow digit's box has the usual width
    columns = [round(padding + height * rng.uniform(0.1, 0.3)) for _ in range(2)]
    inside = np.pad(glyph, (rows, columns))
    return np.pad(inside, rng.randint(1, 5), constant_values=rng.randint(120, 255))


def render_on_screen(glyph: ImageArray, rng: random.Random) -> ImageArray:
    """Render `glyph` as a canvas drawing or a clean scan, with or without a margin."""
    side = rng.choice((16, 16, 16, 28, 28, 40, 64))
    fill = 1 if side == 16 or rng.random() < 0.15 else rng.uniform(0.5, 1)
    foreground = _position_glyph(glyph, side, side, fill, rng)
    if side > 16 and rng.random() < 0.3:
        foreground = cv2.GaussianBlur(foreground, (0, 0), side * rng.uniform(0.015, 0.03))
    image = cv2.convertScaleAbs(foreground, alpha=rng.uniform(255, 450))
    return image if rng.random() < 0.5 else cv2.bitwise_not(image)


def render_as_photo(glyph: ImageArray, rng: random.Random, *, is_boxed: bool) -> ImageArray:
    """Render `glyph` on ruled or boxed paper, with uneven light, blur and noise."""
    height = int(26 * 5 ** rng.random())
    width = int(height * rng.uniform(*((0.95, 1.05) if is_boxed else (0.7, 1.35))))
    fill = rng.uniform(max(0.3, 15 / height), 0.8 if is_boxed else 1)
    foreground = _position_glyph(glyph, height, width, fill, rng)
    fading = rng.uniform(0, 0.6) * generate_smooth_noise(height, width, rng.randint(3, 9), rng)
    foreground *= 1 - fading  # uneven pen pressure
    if is_boxed:
        foreground = np.maximum(foreground, _draw_box_edges(height, width, rng))
    elif rng.random() < 0.4:
        foreground = np.maximum(foreground, draw_ruled_lines(height, width, fill, rng))
    for _ in range(rng.choice((0, 0, 0, 1, 3))):
        speck_centre = (rng.randrange(width), rng.randrange(height))
        cv2.circle(foreground, speck_centre, rng.randint(0, height // 50), (rng.random(),), -1)
    out_of_focus = rng.random() < (0.5 if is_boxed else 0.12)
    blur = fill * height * (rng.uniform(0.05, 0.11) if out_of_focus else rng.uniform(0, 0.04))
    foreground = blur_image(foreground, blur)

    contrast = rng.uniform(0.15, 0.85)
    image = simulate_camera(1 - contrast * foreground / max(foreground.max(), 0.1), contrast, rng)
    return image if rng.random() < 0.9 else cv2.bitwise_not(image)


def draw_noise(rng: random.Random) -> ImageArray:
    height, width = (int(16 * 8 ** rng.random()) for _ in range(2))
    noise = cv2.GaussianBlur(
        generate_gaussian_noise(height, width, rng), (0, 0), 0.2 * 12 ** rng.random()
    )
    light = (generate_smooth_noise(height, width, 2, rng) - 0.5) * 150 ** rng.random()
    levels = rng.uniform(0, 255) + light + noise * 0.5 * 1000 ** rng.random()
    return np.asarray(levels.clip(0, 255), np.uint8)


def draw_clutter(rng: random.Random) -> ImageArray:
    """Draw overlapping shapes of every size, which have the statistics of natural images."""
    height, width = rng.randint(48, 110), rng.randint(48, 110)
    image = generate_smooth_noise(height, width, rng.randint(2, 12), rng) * rng.uniform(0.05, 0.9)
    position_std = rng.choice((0.08, 0.15, 0.5))  # one subject on a background, or a full frame
    for _ in range(int(5 * 16 ** rng.random())):
        centre = (
            int(width * rng.gauss(0.5, position_std)),
            int(height * rng.gauss(0.5, position_std)),
        )
        axes = [int(1 + height * 0.3 * rng.random() ** 3) for _ in range(2)]
        intensity = rng.random()
        if rng.random() < 0.7:
            cv2.ellipse(image, centre, axes, rng.uniform(0, 180), 0, 360, (intensity,), -1)
        else:
            cv2.rectangle(image, (*centre, 2 * axes[0], 2 * axes[1]), (intensity,), -1)
    image += (generate_smooth_noise(height, width, rng.randint(8, 40), rng) - 0.5) * rng.uniform(
        0.03, 0.4
    )
    return cv2.convertScaleAbs(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 1)), alpha=255)


def _position_glyph(
    glyph: ImageArray, height: int, width: int, fill: float, rng: random.Random
) -> ImageArray:
    """Return coverage in 0..1, with `glyph` spanning the fraction `fill` of the frame."""
    scale = fill * min(height / glyph.shape[0], width / glyph.shape[1])
    rows, columns = (max(1, int(side * scale)) for side in glyph.shape)
    top, left = (
        round(margin * rng.betavariate(3, 3)) for margin in (height - rows, width - columns)
    )
    canvas = np.zeros((height, width), np.float32)
    small = resize(glyph, rows, columns)
    canvas[top : top + rows, left : left + columns] = small / max(small.max(), 1)
    return canvas


def draw_ruled_lines(height: int, width: int, fill: float, rng: random.Random) -> ImageArray:
    spacing, tilt = height * fill * rng.uniform(0.35, 1.5), rng.gauss(0, 0.04)
    y_positions = np.arange(rng.uniform(0, spacing), height, spacing).tolist()
    x_positions = np.arange(rng.uniform(0, spacing), width, spacing).tolist()
    is_grid = rng.random() < 0.35
    thickness = 1 + height // 100
    lines = draw_straight_lines(
        height, width, y_positions, x_positions if is_grid else [], tilt, thickness
    )
    return lines * rng.uniform(0.15, 0.6 if is_grid else 0.9)


def _draw_box_edges(height: int, width: int, rng: random.Random) -> ImageArray:
    x, y = rng.gauss(0, 0.06), rng.gauss(0, 0.06)
    y_positions, x_positions = [height * y, height * (y + 0.97)], [width * x, width * (x + 0.97)]
    thickness = rng.randint(1, 1 + height // 16)
    lines = draw_straight_lines(
        height, width, y_positions, x_positions, rng.gauss(0, 0.02), thickness
    )
    return lines * rng.uniform(0.3, 1.5)


def draw_straight_lines(
    height: int,
    width: int,
    y_positions: list[float],
    x_positions: list[float],
    tilt: float,
    thickness: int,
) -> ImageArray:
    ends = [[(0, y), (width, y + tilt * width)] for y in y_positions]
    ends += [[(x, 0), (x - tilt * height, height)] for x in x_positions]  # type: ignore[list-item]
    lines = np.zeros((height, width), np.uint8)
    cv2.polylines(lines, list(np.array(ends, np.int32)), False, (255,), thickness, cv2.LINE_AA)
    return lines / np.float32(255)
