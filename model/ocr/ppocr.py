"""PP-OCR's text detector and recognizer, from the model files that RapidOCR ships.

RapidOCR's code, which can download models, is never imported.
"""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from model.images.arrays import ImageArray, resize
from model.network.symbols import BLANK, LETTER
from model.ocr.ctc import ALPHABET, CtcOutput, decode_greedy
from model.ocr.geometry import Crop, transform_boxes
from model.ocr.tokens import normalize_character
from model.utils.extras import make_missing_package_error

DETECTOR_FILE, RECOGNIZER_FILE = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"
INPUT_HEIGHT, TIMESTEP_STRIDE = 48, 8  # of the recognizer, in pixels
TIMESTEP_OFFSET = 2  # pixels by which the recognizer emits a character right of its center
# OpenVINO compiles kernels for each input shape, so inputs are padded to a few widths.
INPUT_WIDTHS = (*range(64, 256, 32), *range(256, 768, 64), *range(768, 1536, 128), 1536, 1792, 2048)
BAND_PIXELS, BAND_OVERLAP = 450_000, 32  # the detector allocates 250 bytes for each pixel
DETECTOR_KERNEL_CACHE_SIZE = 200  # the kernels for one input shape take 4 MB
_SPACE = "\N{NO-BREAK SPACE}"  # the recognizer's space, because " " is the CTC blank
_HOMOGLYPHS = str.maketrans("一。·、\N{FRACTION SLASH}", "-..,/")


class Glyph(NamedTuple):
    """A character of the greedy transcript."""

    character: str
    symbol: str  # its class in ALPHABET
    probability: float
    x: float  # of its center in the image


class Transcript(NamedTuple):
    glyphs: list[Glyph]
    output: CtcOutput


class PpOcr:
    """Thread-safe."""

    def __init__(self, threads: int, force_fp32: bool) -> None:
        """Unless `force_fp32` is set, the recognizer runs in bf16 on a CPU that supports it."""
        # A worker that serves from a GPU imports OpenVINO only for its first OCR page.
        from model.engines.openvino.runtime import CompiledGraph, get_core, has_bf16

        if not (package := find_spec("rapidocr")) or not package.origin:
            raise make_missing_package_error("rapidocr", "Reading")
        directory = Path(package.origin).with_name("models")
        recognizer = get_core().read_model(directory / RECOGNIZER_FILE)
        characters = recognizer.get_rt_info()["framework"]["character"].value.splitlines()
        normalized = [normalize_character(text.translate(_HOMOGLYPHS)) for text in characters]
        self._characters = [BLANK, *normalized, _SPACE]
        symbols = np.array([_get_symbol(character) for character in self._characters])
        # Nearly all of the 18,710 characters are letters, so their sum is taken as the remainder.
        self._symbol_columns = [
            np.flatnonzero((symbols == symbol) & (symbol != LETTER)) for symbol in ALPHABET
        ]
        self._detector = CompiledGraph(
            directory / DETECTOR_FILE, "fp32", threads, DETECTOR_KERNEL_CACHE_SIZE
        )
        precision = "bf16" if has_bf16() and not force_fp32 else "fp32"
        # One line is too small to parallelize.
        self._recognizer = CompiledGraph(recognizer, precision, threads=1)

    def compute_text_map(self, image: ImageArray) -> ImageArray:
        """Return each pixel's probability of lying in a line's core. Sides are multiples of 32."""
        height, width = image.shape[:2]
        row_count = 32 * math.ceil(height / 32 / math.ceil(height * width / BAND_PIXELS))
        # All bands have one shape, because compiling kernels for another takes as long as a band.
        band_height, bands = min(row_count + 2 * BAND_OVERLAP, height), []
        for top in range(0, height, row_count):
            start = min(max(top - BAND_OVERLAP, 0), height - band_height)
            text_map = self._detector(_to_input(image[start : start + band_height]))[0, 0]
            bands.append(text_map[top - start :][:row_count])
        return np.vstack(bands)

    def transcribe(self, crop: Crop, stretch: float = 1) -> Transcript:
        """Recognize one text line, whose aspect ratio is first multiplied by `stretch`."""
        aspect_ratio = stretch * crop.pixels.shape[1] / len(crop.pixels)
        width = min(max(round(aspect_ratio * INPUT_HEIGHT), 1), INPUT_WIDTHS[-1])
        padded_width = next(size for size in INPUT_WIDTHS if size >= 0.95 * width)
        width = min(width, padded_width)
        batch = np.zeros((1, 3, INPUT_HEIGHT, padded_width), np.float32)
        batch[..., :width] = _to_input(resize(crop.pixels, INPUT_HEIGHT, width))
        scores = self._recognizer(batch)[0]

        sums = [scores.take(columns, axis=1).sum(1) for columns in self._symbol_columns]
        probabilities = np.column_stack(sums).astype(float)
        probabilities[:, ALPHABET.index(LETTER)] = (1 - probabilities.sum(1)).clip(0)
        edges = (np.arange(len(scores) + 1) * TIMESTEP_STRIDE - TIMESTEP_OFFSET).clip(0, width - 1)
        boxes = np.column_stack(np.broadcast_arrays(edges[:-1] / width, 0, edges[1:] / width, 1))
        output = CtcOutput(probabilities, transform_boxes(boxes, crop.to_image))
        xs, glyphs = output.center_xs.tolist(), []
        for character, probability, timestep in decode_greedy(scores, self._characters):
            if (symbol := _get_symbol(character)) not in (LETTER, BLANK):  # sum over homoglyphs
                probability = probabilities[timestep, ALPHABET.index(symbol)]
            glyphs.append(
                Glyph(character[0].replace(_SPACE, " "), symbol, probability, xs[timestep])
            )
        return Transcript(glyphs, output)


def _get_symbol(character: str) -> str:
    """Return the class of `character` in ALPHABET. One that cannot change a value is BLANK."""
    if character in ALPHABET and character != LETTER:
        return character
    return LETTER if character.isalnum() else BLANK


def _to_input(image: ImageArray) -> ImageArray:
    """Return [1, 3, height, width] in BGR, from -1 to 1."""
    bgr = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_RGB2BGR)
    return np.asarray(cv2.dnn.blobFromImage(bgr, 2 / 255, mean=(255 / 2,) * 3))
