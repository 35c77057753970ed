"""Simulates a camera: uneven light, sensor noise and JPEG compression."""

import random
from functools import cache

import cv2
import numpy as np

from model.images.arrays import ImageArray

_NOISE_ARRAY_SIZE = 1024


def simulate_camera(
    intensities: ImageArray, contrast: float, rng: random.Random, noise: float = 0.05
) -> ImageArray:
    """Convert `intensities` in 0..1 to gray levels. Noise is at most `noise` * `contrast`."""
    height, width = intensities.shape
    light = 1 - rng.uniform(0, 0.2) * generate_smooth_noise(height, width, rng.randint(2, 3), rng)
    if rng.random() < 0.2:  # a shadow with an edge
        shade = (generate_smooth_noise(height, width, 2, rng) - 0.5) * rng.uniform(3, 20)
        light *= 1 - rng.uniform(0.1, 0.5) * shade.clip(0, 1)
    image = light * intensities + generate_gaussian_noise(height, width, rng) * (
        contrast * rng.uniform(0, noise)
    )
    grey = cv2.convertScaleAbs(np.maximum(image, 0), alpha=rng.uniform(120, 255))
    if rng.random() < 0.3:
        jpeg = cv2.imencode(".jpg", grey, [cv2.IMWRITE_JPEG_QUALITY, rng.randint(40, 90)])[1]
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE))
    return np.asarray(grey, np.uint8)


def blur_image(image: ImageArray, sigma: float) -> ImageArray:
    return cv2.GaussianBlur(image, (0, 0), sigma + 0.1)


def generate_smooth_noise(
    height: int, width: int, grid_size: int, rng: random.Random
) -> ImageArray:
    """Return random values from 0 to 1, interpolated from `grid_size` points along each axis."""
    return cv2.resize(
        (generate_gaussian_noise(grid_size, grid_size, rng) / 4 + 0.5).clip(0, 1), (width, height)
    )


def generate_gaussian_noise(height: int, width: int, rng: random.Random) -> ImageArray:
    """Return a random patch of a cached noise array, tiled if the array is too small."""
    top, left = (rng.randrange(max(_NOISE_ARRAY_SIZE - side, 1)) for side in (height, width))
    patch = _get_noise_array()[top : top + height, left : left + width]
    if patch.shape == (height, width):
        return patch
    return np.pad(patch, ((0, height - len(patch)), (0, width - patch.shape[1])), "wrap")


@cache
def _get_noise_array() -> ImageArray:
    return np.random.default_rng(0).standard_normal(
        (_NOISE_ARRAY_SIZE, _NOISE_ARRAY_SIZE), np.float32
    )
