"""A simulated pen, for letters and for digit styles that are rare or absent in MNIST."""

import math
import random
from functools import cache

import cv2
import numpy as np

from model.images.arrays import ImageArray

CANVAS = 96


def draw_style(
    style: str, aspect: float, pen_width: int, jitter: float, rng: random.Random
) -> ImageArray:
    """Draw a `style` from styles.py. `jitter` ranges from 0 (exact) to 1 (very irregular)."""
    coordinates = {
        point: [int(axis, 16) + rng.gauss(0, jitter / 2) for axis in point]
        for point in style.replace("|", " ").split()
    }
    strokes = [
        np.array([coordinates[point] for point in part.split()]) for part in style.split("|")
    ]
    return _draw_strokes(strokes, aspect, pen_width, min(1, 4 * jitter), rng)


def sample_pen_width(rng: random.Random) -> int:
    return round(1.2 * math.pow(10, rng.random()))


def draw_scribble(rng: random.Random) -> ImageArray:
    """Draw random strokes that are too complex to be a digit."""
    count = rng.choice((1, 1, 1, 2, 4))
    strokes = [
        np.array([[rng.uniform(0, 10), rng.uniform(0, 10)] for _ in range(length)])
        for length in (rng.randint(9, 26) // count + 1 for _ in range(count))
    ]
    if rng.random() < 0.4:  # with corners
        strokes = [
            stroke[index : index + 2] for stroke in strokes for index in range(len(stroke) - 1)
        ]
    return _draw_strokes(strokes, rng.uniform(0.7, 1.05), sample_pen_width(rng), 1, rng)


def _draw_strokes(
    strokes: list[ImageArray], aspect: float, pen_width: int, warp: float, rng: random.Random
) -> ImageArray:
    canvas = np.zeros((CANVAS, CANVAS), np.uint8)
    vertical_warp, taper = warp * rng.gauss(0, 0.2), warp * rng.gauss(0, 0.15)
    for points in strokes:
        x, y = (_make_spline_matrix(len(points)) @ points / 5 - 1).T
        x, y = aspect * x * (1 + taper * y), y + vertical_warp * (1 - y * y)
        curve = 16 * CANVAS * (0.5 + 0.35 * np.stack([x, y], 1))
        cv2.polylines(
            canvas, [curve.astype(np.int32)], False, (255,), pen_width, cv2.LINE_AA, shift=4
        )
    return canvas


@cache
def _make_spline_matrix(points: int) -> ImageArray:
    """Return the matrix that maps control points to the Catmull-Rom curve through them."""
    t = np.linspace(0, 1, 7)[:, None] ** np.arange(4)
    blend = t @ np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
    padded = np.eye(points)[[0, *range(points), -1]]
    return np.concatenate([blend @ padded[start : start + 4] for start in range(points - 1)])
