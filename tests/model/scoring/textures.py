"""Synthetic images with distinct colour and texture statistics."""

import cv2
import numpy as np

RED, BLUE, GREEN = (180, 60, 60), (60, 60, 180), (60, 180, 60)


def generate_textures(count, colour, seed, cells=8, size=32):
    """Return images of smooth noise around `colour`. More `cells` make a finer texture."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(colour, 20, (count, cells, cells, 3)) + rng.normal(0, 8, (count, 1, 1, 3))
    return np.array([cv2.resize(x, (size, size)) for x in noise.clip(0, 255).astype(np.uint8)])
