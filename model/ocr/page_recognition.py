"""Recognizes the words of an image: a crop of one line, or a page in any of four orientations."""

import math
import statistics
from collections.abc import Callable
from functools import cache
from heapq import nlargest

import numpy as np

from model.images.arrays import ImageArray
from model.ocr.detection import detect_lines
from model.ocr.geometry import RotatedRect, crop_rect
from model.ocr.line_recognition import LineRecognizer
from model.ocr.line_tower import LineTowerRecognizer, OcrModel
from model.ocr.ppocr import Glyph, PpOcr, Transcript
from model.ocr.segmentation import (
    MIN_GLYPH_CONFIDENCE,
    compute_mean_confidence,
    has_legible_letters,
)
from model.ocr.words import Word

MAX_LINE_IMAGE_HEIGHT = 128  # an image up to this height is first recognized as one line
MIN_CROP_DIGIT_HEIGHT = 0.45  # as a fraction of the image's height
MIN_CROP_PROBABILITY = 0.2
CROP_SCORE_MARGIN = 1.2  # by which the whole image must beat its detected lines
UPRIGHT_CONFIDENCE = 0.97  # a mean over the longest lines, at which no other orientation is tried
MIN_PRINTED_LINES = 3  # with legible words, for a page to have a typical height of print
MAX_PRINT_HEIGHT_RATIO = 1.3  # to that typical height
ORIENTATION_LINE_COUNT = 4  # the longest lines, which are transcribed in each orientation
MIN_ORIENTATION_MARGIN = 6  # in confident characters, so that a lone 6 or 9 is never rotated

Transcriber = Callable[[RotatedRect], Transcript]


class PageRecognizer:
    """Thread-safe."""

    def __init__(self, model: OcrModel, threads: int) -> None:
        self._ppocr = PpOcr(threads, force_fp32=model.engine.precision == "fp32")
        tower = LineTowerRecognizer(model) if model.config.line_tower else None
        self._line_recognizer = LineRecognizer(self._ppocr, tower)

    def recognize_words(self, image: ImageArray) -> list[Word]:
        """Return the words of a gray or RGB `image`, in its coordinates."""
        # The detector is least accurate on crops, so those are recognized without it.
        crop_words = self._recognize_crop(image) if len(image) <= MAX_LINE_IMAGE_HEIGHT else []
        if any(_is_full_height(word, len(image)) for word in crop_words):
            return crop_words
        lines, transcribe = detect_lines(self._ppocr, image), self._create_transcriber(image)
        if quarter_turns := self._detect_orientation(image, lines, transcribe):
            return self._recognize_rotated(image, quarter_turns)
        if not lines:
            return crop_words or self._recognize_crop(image)
        words = self._recognize_lines(image, lines, transcribe)
        if len(lines) == 1 and not _score_words(words):  # the line may be a part of one digit
            crop_words = crop_words or self._recognize_crop(image)
        is_crop_better = _score_words(crop_words) > CROP_SCORE_MARGIN * _score_words(words)
        return crop_words if is_crop_better else words

    def _create_transcriber(self, image: ImageArray) -> Transcriber:
        """Memoized, because the orientation is detected from a few of the same lines."""
        return cache(lambda line: self._ppocr.transcribe(crop_rect(image, line)))

    def _recognize_crop(self, image: ImageArray) -> list[Word]:
        lines = [RotatedRect.from_box((0, 0, *image.shape[1::-1]))]
        return self._recognize_lines(image, lines, self._create_transcriber(image))

    def _recognize_rotated(self, image: ImageArray, quarter_turns: int) -> list[Word]:
        upright = _rotate_image(image, quarter_turns)
        lines = detect_lines(self._ppocr, upright)
        words = self._recognize_lines(upright, lines, self._create_transcriber(upright))
        axes = RotatedRect(0, 0, 0, 0, -quarter_turns * math.pi / 2).axes.round()
        shift = (image.shape[1::-1] - axes @ upright.shape[1::-1]) / 2
        return [word.transform(np.column_stack([axes, shift])) for word in words]

    def _recognize_lines(
        self, image: ImageArray, lines: list[RotatedRect], transcribe: Transcriber
    ) -> list[Word]:
        heights = [line.height for line in lines if has_legible_letters(transcribe(line).glyphs)]
        print_height = statistics.median(heights) if len(heights) >= MIN_PRINTED_LINES else 0
        max_print_height = MAX_PRINT_HEIGHT_RATIO * print_height
        return [
            word
            for line in lines
            for word in self._line_recognizer.recognize_words(
                image, line, transcribe(line), is_printed_line=line.height < max_print_height
            )
        ]

    def _detect_orientation(
        self, image: ImageArray, lines: list[RotatedRect], transcribe: Transcriber
    ) -> int:
        """Return the number of clockwise quarter turns that make `image` upright."""
        glyphs = _transcribe_longest(lines, transcribe)
        scores, quarter_turns = {0: _count_confident_glyphs(glyphs) + MIN_ORIENTATION_MARGIN}, 0
        if _is_sideways(lines):  # the boxes of vertical lines are too inexact to transcribe
            image, quarter_turns = _rotate_image(image, 1), 1
            lines, transcribe = detect_lines(self._ppocr, image), self._create_transcriber(image)
            scores[1] = _count_confident_glyphs(_transcribe_longest(lines, transcribe))
        elif compute_mean_confidence(glyphs) > UPRIGHT_CONFIDENCE:
            return 0
        inverted = [line._replace(angle=line.angle - math.pi) for line in lines]
        glyphs = _transcribe_longest(inverted, transcribe)
        scores[quarter_turns + 2] = _count_confident_glyphs(glyphs)
        return max(scores, key=scores.__getitem__)


def _rotate_image(image: ImageArray, quarter_turns: int) -> ImageArray:
    return np.ascontiguousarray(np.rot90(image, -quarter_turns))


def _is_sideways(lines: list[RotatedRect]) -> bool:
    """Return whether the vertical lines are longer in total than the horizontal ones."""
    vertical_length = sum(line.height for line in lines if line.height > 2 * line.width)
    return vertical_length > sum(line.width for line in lines if line.width > 2 * line.height)


def _transcribe_longest(lines: list[RotatedRect], transcribe: Transcriber) -> list[Glyph]:
    lines = [line for line in lines if line.width > 2 * line.height]
    lines = nlargest(ORIENTATION_LINE_COUNT, lines, key=lambda line: line.width)
    return [glyph for line in lines for glyph in transcribe(line).glyphs]


def _count_confident_glyphs(glyphs: list[Glyph]) -> int:
    return sum(
        glyph.character.isalnum() and glyph.probability >= MIN_GLYPH_CONFIDENCE for glyph in glyphs
    )


def _is_full_height(word: Word, image_height: int) -> bool:
    """Return whether `word` is a probable number that leaves no room for a second line."""
    return (
        word.probability > MIN_CROP_PROBABILITY
        and word.digit_height >= MIN_CROP_DIGIT_HEIGHT * image_height
    )


def _score_words(words: list[Word]) -> float:
    """Score one segmentation of an image. One that misses some digits scores less."""
    return sum(
        len(word.digit_boxes) * math.sqrt(word.probability)
        for word in words
        if word.probability > MIN_CROP_PROBABILITY
    )
