"""The model's line tower as a CTC recognizer. It beats PP-OCR on handwriting and displays."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from model.artifact.config import ModelConfig
from model.engines import Engine
from model.images.arrays import ImageArray, to_grey
from model.images.line_normalization import (
    HEIGHT,
    TIMESTEP_STRIDE,
    compute_line_width,
    normalize_line,
)
from model.network.symbols import BOX_EDGES, DIGITS, LOGIT_SCALE
from model.ocr.ctc import CtcOutput
from model.ocr.geometry import Crop, transform_boxes
from model.utils.numerics import Vectors, softmax

MIN_BACKLIGHT_CHROMA = 30  # levels between the means of the brightest and the darkest channel


class OcrModel(Protocol):
    """The part of `Model` that OCR uses."""

    config: ModelConfig
    engine: Engine

    def encode_prompts(self, texts: Sequence[str]) -> Vectors: ...


def find_backlight_channel(pixels: ImageArray) -> int | None:
    """Return the brightest color channel, if `pixels` are as saturated as a lit display."""
    means = cv2.mean(pixels)[:3]
    is_saturated = pixels.ndim == 3 and max(means) - min(means) > MIN_BACKLIGHT_CHROMA
    return int(np.argmax(means)) if is_saturated else None


class LineTowerRecognizer:
    def __init__(self, model: OcrModel) -> None:
        self._engine = model.engine
        self.digit_embeddings = model.encode_prompts(
            model.config.format_prompts(list(DIGITS), None)
        )

    def recognize(self, crop: Crop, stretch: float = 1) -> CtcOutput:
        """Recognize one text line, whose aspect ratio is first multiplied by `stretch`."""
        # On a backlit display, glare hides the digits least in the backlight's channel.
        channel = find_backlight_channel(crop.pixels)
        gray = to_grey(crop.pixels) if channel is None else cv2.extractChannel(crop.pixels, channel)
        width = compute_line_width(len(gray), stretch * gray.shape[1])
        # Each timestep has an embedding, its similarities to the non-digit symbols, and a box.
        output = self._engine.encode_line(normalize_line(gray, width)[None])[0]
        dimension = self.digit_embeddings.shape[1]
        embeddings, symbol_similarities, boxes = np.split(output, [dimension, -BOX_EDGES], axis=1)
        similarities = np.hstack([embeddings @ self.digit_embeddings.T, symbol_similarities])
        centers = (np.arange(len(output))[:, None] + 0.5) * TIMESTEP_STRIDE
        boxes = boxes.astype(float)
        boxes[:, ::2] = (centers + HEIGHT * boxes[:, ::2]) / width
        boxes[:, 1::2] += 0.5
        return CtcOutput(softmax(LOGIT_SCALE * similarities), transform_boxes(boxes, crop.to_image))
