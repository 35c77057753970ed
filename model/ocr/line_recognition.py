"""Turns a transcribed text line into words. Both recognizers vote on each word that has digits."""

import numpy as np

from model.images.arrays import ImageArray
from model.ocr.ctc import CtcOutput
from model.ocr.ensemble import Posterior, rank_hypotheses
from model.ocr.geometry import RotatedRect, crop_rect
from model.ocr.line_tower import LineTowerRecognizer
from model.ocr.ppocr import PpOcr, Transcript
from model.ocr.segmentation import (
    has_digits,
    has_legible_letters,
    split_line,
)
from model.ocr.span_analysis import SpanAnalysis, fit_span_rect
from model.ocr.words import Word

RERUN_THRESHOLD = 0.9  # a less probable number is recognized again
TYPICAL_PITCH = 0.8  # from one digit to the next, as a fraction of their height
MAX_STRETCH = 1.7
# Horizontal and vertical margins around the digits, as fractions of their height.
TIGHT_MARGINS, LOOSE_MARGINS = (0.5, 0.12), (1, 0.2)
LOOSE_STRETCH = 0.75  # the line tower finds a display's decimal point best in a narrowed crop


class LineRecognizer:
    def __init__(self, ppocr: PpOcr, tower: LineTowerRecognizer | None) -> None:
        self._ppocr, self._tower = ppocr, tower

    def recognize_words(
        self,
        image: ImageArray,
        line: RotatedRect,
        transcript: Transcript,
        is_printed_line: bool = False,
    ) -> list[Word]:
        spans, words = split_line(transcript.glyphs, line, is_printed_line), []
        for span in spans:
            # PP-OCR may transcribe a whole line of cursive digits as letters, or as nothing.
            may_be_cursive = len(spans) == 1 and not (
                is_printed_line or has_legible_letters(span.glyphs)
            )
            word = None
            if has_digits(span.glyphs) or may_be_cursive:
                word = self._recognize_number(
                    image, SpanAnalysis(image, line, span, is_printed_line), transcript.output
                )
            if not word and span.glyphs and not has_digits(span.glyphs):
                rect = fit_span_rect(line, span)
                word = Word(span.text, rect, rect.deskew(0), np.empty((0, 4)))
            words += [word] if word else []
        return words

    def _recognize_number(
        self, image: ImageArray, analysis: SpanAnalysis, output: CtcOutput
    ) -> Word | None:
        ppocr = Posterior(analysis.is_print)
        tower = Posterior(analysis.is_print, analysis.span.text if analysis.is_print else "")
        # One or two handwritten digits are often aligned by chance.
        is_print = analysis.is_printed_line or (analysis.is_print and len(analysis.span.glyphs) > 2)

        def run_tower(*passes: tuple[RotatedRect, float]) -> Word | None:
            """Add a pass for each rectangle and stretch, and return the word so far."""
            for rect, stretch in passes:
                if self._tower:
                    tower_output = self._tower.recognize(crop_rect(image, rect), stretch)
                    tower.add(tower_output.slice(*analysis.bounds))
            hypotheses = rank_hypotheses(ppocr, tower, is_print, analysis.is_backlit)
            return analysis.build_word(hypotheses, tower.outputs) if hypotheses else None

        ppocr.add(output.slice(*analysis.bounds))
        word = run_tower((analysis.rect, 1))
        if not word or (analysis.is_printed_line and word.probability >= RERUN_THRESHOLD):
            return word
        # The digits are now located, so crop them deskewed, with typical margins and pitch.
        digits = _fit_line(word.digit_boxes)
        stretch = TYPICAL_PITCH * len(word.digit_boxes) * digits.height / digits.width
        rect, stretch = digits.pad(*TIGHT_MARGINS), min(max(stretch, 1 / MAX_STRETCH), MAX_STRETCH)
        word = run_tower((rect, stretch), (digits.pad(*LOOSE_MARGINS), LOOSE_STRETCH))
        if not word or word.probability >= RERUN_THRESHOLD:
            return word
        output = self._ppocr.transcribe(crop_rect(image, rect), stretch).output
        ppocr.add(output.slice(*analysis.bounds))
        return run_tower()


def _fit_line(boxes: ImageArray) -> RotatedRect:
    """Return the rectangle through the centers of [n, 4] character boxes."""
    xs, ys = (boxes[:, :2] + boxes[:, 2:]).T / 2
    height = max(float(np.percentile(boxes[:, 3] - boxes[:, 1], 75)), 1)
    slope = np.polyfit(xs, ys, 1)[0] if len(boxes) > 2 and np.ptp(xs) > 2 * height else 0
    line = RotatedRect(float(xs.mean()), float(ys.mean()), 0, height, float(np.arctan(slope)))
    return line.slice(float(boxes[:, 0].min()), float(boxes[:, 2].max()) + 1)
