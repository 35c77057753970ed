"""Normalize an image of one text line to a fixed height and uniform contrast."""

import cv2
import numpy as np
from numpy.typing import NDArray

from model.images.arrays import ImageArray, resize

HEIGHT = 32
TIMESTEP_STRIDE = 4  # input columns per timestep of the line recognizer
WIDTH_STEP = 16  # an engine compiles kernels for each width, so widths are quantized
MIN_WIDTH, MAX_WIDTH = 32, 2048
BACKGROUND_LEVEL = 128  # the foreground is brighter
LEVELS_PER_DEVIATION = 32
MIN_DEVIATION = 1.0  # grey levels; lower contrast is not amplified, so a blank stays blank


def compute_line_width(height: float, width: float) -> int:
    steps = round(HEIGHT * width / height / WIDTH_STEP + 0.25)
    return min(max(steps * WIDTH_STEP, MIN_WIDTH), MAX_WIDTH)


def normalize_line(grey: ImageArray, width: int) -> NDArray[np.uint8]:
    """Return each pixel's difference from the local mean, divided by the local deviation.

    The difference keeps its sign, so a wrong guess about the polarity loses nothing.
    """
    image = resize(grey, HEIGHT, width).astype(np.float32)
    high_pass = image - cv2.blur(image, (HEIGHT - 1, HEIGHT // 2 + 1))
    centre_rows = high_pass[HEIGHT // 5 : -HEIGHT // 5]
    squares = centre_rows * centre_rows
    variance = cv2.blur(squares.mean(0, keepdims=True), (3 * HEIGHT // 2 + 1, 1))
    deviation = np.sqrt(variance + (0.15 * variance.mean() + MIN_DEVIATION**2))
    sign = 1 if np.vdot(squares, centre_rows) > 0 else -1  # the foreground is the side of the skew
    levels = high_pass * (sign * LEVELS_PER_DEVIATION / deviation) + BACKGROUND_LEVEL
    return np.asarray(levels.clip(0, 255), np.uint8)
