"""Detects a second digit for /classify, whose image tower takes the 1 of 14 for a box's edge."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from model.images.preprocessing import Pixels
from model.network.symbols import DIGITS
from model.ocr.ctc import decode_greedy
from model.ocr.geometry import Crop
from model.ocr.line_tower import LineTowerRecognizer, OcrModel
from model.utils.numerics import Floats, Vectors

RECHECK_MARGIN = 0.09  # above `min_similarity`; most single digits score higher, few numbers do
FOREGROUND_THRESHOLD = 25  # gray levels; low, because a thin stroke is faint after downscaling
MIN_DIGIT_HEIGHT, MIN_PARALLEL_STROKE_HEIGHT = 8, 12  # rows, of the 28 of a digits model
ROW_MARGIN = 3  # above and below the foreground, in the line tower's input
STRETCH = 1.25  # separates digits that touch
_GAMMA_TABLE = np.sqrt(255 * np.arange(256)).astype(np.uint8)  # amplifies faint strokes


class MultiDigitDetector:
    """Needs a model with a line tower, which it runs on few of the images."""

    def __init__(self, model: OcrModel) -> None:
        self._tower = LineTowerRecognizer(model)
        self._min_similarity = model.config.calibration.min_similarity

    def compute_logit_upper_bounds(
        self, images: Sequence[Pixels], embeddings: Vectors
    ) -> Floats | None:
        """Return each preprocessed image's log odds of having no second digit.

        It is infinite for an image that needs no check, and the result is None if none does.
        """
        similarities = embeddings.dot(self._tower.digit_embeddings.T).tolist()
        bounds = [
            self._compute_single_digit_logit(image)
            if 0 <= max(row) - self._min_similarity < RECHECK_MARGIN
            else math.inf
            for image, row in zip(images, similarities, strict=True)
        ]
        return np.array(bounds) if min(bounds) < math.inf else None

    def _compute_single_digit_logit(self, image: Pixels) -> float:
        """`image` has two channels: the cropped glyph, and an overview of the uncropped image."""
        glyph, overview = image[..., 0], image[..., -1]
        logit = self._run_tower(glyph) if _has_parallel_strokes(glyph) else math.inf
        # The crop leaves out a second digit that is faint or distant.
        background = np.partition(overview, overview.size // 2, axis=None)[overview.size // 2]
        overview = overview - np.minimum(overview, background)
        if logit > 0 and _count_tall_components(overview) > 1:
            logit = min(logit, self._run_tower(overview))
        return logit

    def _run_tower(self, pixels: Pixels) -> float:
        """Return the log odds against the second most probable digit."""
        rows = np.flatnonzero(pixels.max(1) > FOREGROUND_THRESHOLD)
        line = _GAMMA_TABLE[pixels[max(rows[0] - ROW_MARGIN, 0) : rows[-1] + 1 + ROW_MARGIN]]
        output = self._tower.recognize(Crop(line, np.eye(2, 3)), STRETCH)
        symbols = decode_greedy(output.probabilities)
        probabilities = sorted(
            decoded.probability for decoded in symbols if decoded.symbol in DIGITS
        )
        if len(probabilities) < 2:
            return math.inf
        return math.log(max(1 - probabilities[-2], 1e-6) / probabilities[-2])


def _count_tall_components(pixels: Pixels) -> int:
    """Count those that could be digits. One that spans the image is the edge of a box."""
    mask = (pixels > FOREGROUND_THRESHOLD).view(np.uint8)
    heights = cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_HEIGHT].tolist()
    return sum(MIN_DIGIT_HEIGHT <= height < len(mask) for height in heights)


def _has_parallel_strokes(pixels: Pixels) -> bool:
    """Return whether many rows cross two strokes, as they do in adjacent or touching digits."""
    mask = pixels > FOREGROUND_THRESHOLD
    stroke_counts = (mask[:, 1:] > mask[:, :-1]).sum(1)
    return bool(np.count_nonzero(stroke_counts > 1) >= MIN_PARALLEL_STROKE_HEIGHT)
