"""Inspects a span that may be a number: whether it is print, its affixes and its boxes."""

import numpy as np

from model.images.arrays import ImageArray
from model.network.symbols import BLANK, DIGITS, LETTER, SYMBOLS
from model.ocr.components import find_character_boxes
from model.ocr.ctc import CtcOutput, decode_greedy
from model.ocr.ensemble import normalize_symbols
from model.ocr.geometry import RotatedRect, crop_rect, enclose_boxes, transform_boxes
from model.ocr.line_tower import find_backlight_channel
from model.ocr.ppocr import Glyph
from model.ocr.segmentation import (
    Span,
    has_legible_letters,
    is_high_confidence,
)
from model.ocr.words import Hypothesis, Word

MAX_PRINT_MISALIGNMENT = 0.04  # of printed digits' tops and bottoms, as a fraction of their height
DIGIT_HOMOGLYPHS = "OoIl"  # letters that may be digits even in print


class SpanAnalysis:
    """The geometry of a span that may be a number, and the affixes around its numeric core."""

    def __init__(
        self, image: ImageArray, line: RotatedRect, span: Span, is_printed_line: bool
    ) -> None:
        self.span, self.is_printed_line, self._line = span, is_printed_line, line
        margin = line.height / 2
        self.rect = line.slice(
            max(span.left - margin, line.left), min(span.right + margin, line.right)
        )
        self._crop = crop_rect(image, self.rect)
        self.is_backlit = find_backlight_channel(self._crop.pixels) is not None
        self._glyphs = [glyph for glyph in span.glyphs if glyph.character != " "]
        self._is_digit = np.array([glyph.symbol in DIGITS for glyph in self._glyphs], bool)
        self._boxes, self.is_print = np.empty((0, 4)), is_printed_line
        self._has_raised_cents = False
        self._start, self._stop, self.bounds = 0, len(self._glyphs), (span.left, span.right)
        if self._is_digit.any():
            self._boxes = find_character_boxes(self._crop, [glyph.x for glyph in self._glyphs])
            self._inspect_alignment(self._boxes * (2 * self._crop.pixels.shape[1::-1]))
            self._exclude_affixes()

    def build_word(self, hypotheses: list[Hypothesis], tower_outputs: list[CtcOutput]) -> Word:
        boxes = self._locate_digits(sum(map(str.isdigit, hypotheses[0].text)), tower_outputs)
        hypotheses = [
            hypothesis._replace(text=self._add_affixes(hypothesis.text))
            for hypothesis in hypotheses
        ]
        text = hypotheses[0].text
        is_punctuation = [
            glyph.symbol in text and glyph.symbol not in DIGITS + BLANK for glyph in self._glyphs
        ]
        punctuation = self._boxes[is_punctuation] if len(self._boxes) else self._boxes
        box = enclose_boxes(
            [*boxes.tolist(), *transform_boxes(punctuation, self._crop.to_image).tolist()]
        )
        rect = fit_span_rect(self._line, self.span) if self._is_digit.any() else self._line
        return Word(
            text, rect, box, boxes, max(float(np.median(boxes[:, 3] - boxes[:, 1])), 1), hypotheses
        )

    def _inspect_alignment(self, boxes: ImageArray) -> None:
        """Detect print, whose digits are aligned, and raised cents. `boxes` are in pixels."""
        edges = boxes[self._is_digit, 1::2]
        height = max(np.median(edges[:, 1] - edges[:, 0]), 1)
        # One digit in four may deviate, because its box may include a comma.
        deviations = np.sort(np.abs(edges - np.median(edges, axis=0)).max(1))
        is_aligned = deviations[-1 - len(edges) // 4] - 0.5 <= MAX_PRINT_MISALIGNMENT * height
        has_closing_stroke = self._glyphs[-1].symbol == "-" and boxes[-1, 2] - boxes[-1, 0] > height
        self.is_print |= is_aligned and is_high_confidence(self._glyphs) and not has_closing_stroke
        if len(edges) > 2 and self.span.text.replace(" ", "")[-3:].isdigit():
            top, bottom = edges[:-2, 0].max(), edges[:-2, 1].min()  # of the integer digits
            is_raised = (
                edges[-2:, 1].max() < bottom - (bottom - top) / 4
                and edges[-2:, 0].max() < top + (bottom - top) / 4
            )
            is_level = np.ptp(edges[-2:], axis=0).max() - 1 <= MAX_PRINT_MISALIGNMENT * height
            # Digits that reach the crop's edge may have merged with the next line, or with a rule.
            is_merged = self.is_printed_line and round(bottom) == len(self._crop.pixels)
            self._has_raised_cents = is_raised and is_level and not is_merged

    def _exclude_affixes(self) -> None:
        """Narrow the core to exclude letters and symbols, which the tower takes for digits."""
        glyphs, (left, right) = self._glyphs, self.bounds
        first, last = np.flatnonzero(self._is_digit)[[0, -1]].tolist()
        for index, glyph in enumerate(glyphs):
            is_letter = glyph.symbol == LETTER  # its hyphen or full stop is part of the affix
            if index < first and self._is_affix(glyph, glyphs[:first]):
                self._start = index + 1 + (is_letter and glyphs[index + 1].symbol in "-.")
                left = (glyphs[self._start - 1].x + glyphs[self._start].x) / 2
            elif last < index < self._stop and self._is_affix(glyph, glyphs[last:]):
                self._stop = index - (is_letter and glyphs[index - 1].symbol == "-")
                right = (glyphs[self._stop - 1].x + glyphs[self._stop].x) / 2
        self.bounds = left, right

    def _is_affix(self, glyph: Glyph, neighbors: list[Glyph]) -> bool:
        if glyph.symbol == LETTER:  # in handwriting, a single letter is more often a digit
            is_printed_letter = self.is_print and glyph.character not in DIGIT_HOMOGLYPHS
            return is_printed_letter or has_legible_letters(neighbors)
        is_unknown_to_tower = glyph.symbol == BLANK or glyph.symbol not in SYMBOLS
        may_be_crossed_7 = glyph.symbol == "+" and neighbors[0].symbol in DIGITS
        is_legible = is_high_confidence([glyph]) and not may_be_crossed_7
        return is_unknown_to_tower and (self.is_print or is_legible)

    def _add_affixes(self, core: str) -> str:
        """Return the whole token. Print keeps PP-OCR's transcript, if that has the same core."""
        characters = [glyph.character for glyph in self._glyphs]
        symbols = "".join(glyph.symbol for glyph in self._glyphs[self._start : self._stop])
        core = core.lstrip("-") if self.span.follows_leader else core
        if self._has_raised_cents and core[-3:].isdigit() and "." not in core:
            core = f"{core[:-2]}.{core[-2:]}"
        if self.is_print and normalize_symbols(symbols.replace(BLANK, ""), True)[0] == core:
            return self.span.text
        return "".join([*characters[: self._start], core, *characters[self._stop :]])

    def _locate_digits(self, count: int, tower_outputs: list[CtcOutput]) -> ImageArray:
        """Return [count, 4]: from connected components for print, otherwise from the tower."""
        for output in [] if self.is_print else tower_outputs:
            timesteps = [
                decoded.timestep
                for decoded in decode_greedy(output.probabilities)
                if decoded.symbol in DIGITS
            ]
            if len(timesteps) == count:
                return output.boxes[timesteps]
        if self._is_digit.sum() == count:
            return transform_boxes(self._boxes[self._is_digit], self._crop.to_image)
        xs = np.linspace(*self.bounds, 2 * count + 1)[1::2].tolist()
        return transform_boxes(find_character_boxes(self._crop, xs), self._crop.to_image)


def fit_span_rect(line: RotatedRect, span: Span) -> RotatedRect:
    """Return the part of `line` that the glyphs of `span` cover."""
    first, last = span.glyphs[0].x, span.glyphs[-1].x
    pitch = (last - first) / (len(span.glyphs) - 1) if len(span.glyphs) > 2 else line.height / 2
    return line.slice(max(first - pitch / 2, span.left), min(last + pitch / 2, span.right))
