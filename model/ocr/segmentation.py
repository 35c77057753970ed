"""Splits the transcript of a text line into spans, each of which becomes one word."""

import re
import statistics
from itertools import pairwise
from typing import NamedTuple

from model.network.symbols import BLANK, DIGITS, LETTER
from model.ocr.geometry import RotatedRect
from model.ocr.ppocr import Glyph
from model.ocr.words import find_word_slices

MIN_GLYPH_CONFIDENCE = 0.9  # PP-OCR reaches this for nearly all print, and for little handwriting
MIN_WORD_CONFIDENCE = 0.8  # a mean; cursive digits that are transcribed as letters score less
MIN_COLUMN_GAP_PITCHES, MIN_COLUMN_GAP_HEIGHTS = 2.6, 0.7  # between two characters' centers


class Span(NamedTuple):
    glyphs: list[Glyph]
    left: float  # its bounds in the image, which reach halfway to its neighbors
    right: float
    follows_leader: bool  # as in Total-----45, where the last dash is no minus

    @property
    def text(self) -> str:
        return "".join(glyph.character for glyph in self.glyphs)


def has_digits(glyphs: list[Glyph]) -> bool:
    return any(glyph.symbol in DIGITS for glyph in glyphs)


def is_high_confidence(glyphs: list[Glyph]) -> bool:
    return all(
        glyph.probability >= MIN_GLYPH_CONFIDENCE or glyph.character == " " for glyph in glyphs
    )


def compute_mean_confidence(glyphs: list[Glyph]) -> float:
    return statistics.fmean([glyph.probability for glyph in glyphs] or [0])


def has_legible_letters(glyphs: list[Glyph]) -> bool:
    letters = [glyph for glyph in glyphs if glyph.symbol == LETTER]
    is_legible = sum(glyph.probability >= MIN_GLYPH_CONFIDENCE for glyph in letters) >= 2
    return is_legible and compute_mean_confidence(letters) >= MIN_WORD_CONFIDENCE


def split_line(glyphs: list[Glyph], line: RotatedRect, is_printed_line: bool) -> list[Span]:
    """Return spans from left to right. A line with no glyphs is one span, for the line tower."""
    glyphs = _insert_column_gaps(glyphs, line.height)
    text, slices = "".join(glyph.character for glyph in glyphs), list[slice]()
    for word in find_word_slices(text):
        is_adjacent = slices and text[slices[-1].stop : word.start] == " "
        if is_adjacent and _is_same_number(
            glyphs[slices[-1]], glyphs[word.start - 1], glyphs[word], is_printed_line
        ):
            word = slice(slices.pop().start, word.stop)
        slices.append(word)
    # Where there is a space, the boundary is at it: a character may spread over two timesteps.
    boundaries = [
        statistics.fmean(
            glyph.x
            for glyph in glyphs[first.stop : second.start]
            or glyphs[first.stop - 1 : first.stop + 1]
        )
        for first, second in pairwise(slices)
    ]
    bounds = pairwise([line.left, *boundaries, line.right])
    return [
        Span(glyphs[word], *bound, text[: word.start].endswith("--"))
        for word, bound in zip(slices or [slice(0, 0)], bounds, strict=True)
    ]


def _is_same_number(
    first: list[Glyph], space: Glyph, second: list[Glyph], is_printed_line: bool
) -> bool:
    """In handwriting and on displays, PP-OCR may emit a space anywhere within a number."""
    if is_printed_line:  # an uncertain space stays in the token, which makes it ambiguous
        is_between_digits = all(glyph.symbol in DIGITS for glyph in [first[-1], *second])
        return is_between_digits and space.probability < MIN_WORD_CONFIDENCE
    if has_legible_letters(first) or has_legible_letters(second):
        return False
    text = "".join(glyph.character for glyph in first + second)
    are_digit_groups = first[-1].symbol in DIGITS and re.fullmatch(r"[\d ]+([.,]\d+)?", text)
    return bool(are_digit_groups) or not is_high_confidence(first + second)


def _insert_column_gaps(glyphs: list[Glyph], line_height: float) -> list[Glyph]:
    """Insert a tab wherever two characters are too far apart to belong to one word."""
    pairs = list(pairwise(glyph for glyph in glyphs if glyph.character != " "))
    steps = [second.x - first.x for first, second in pairs]
    pitch = statistics.median_low(steps) if len(steps) > 1 else line_height
    gaps = [
        Glyph("\t", BLANK, 1, (first.x + second.x) / 2)
        for first, second in pairs
        if second.x - first.x
        > max(MIN_COLUMN_GAP_PITCHES * pitch, MIN_COLUMN_GAP_HEIGHTS * line_height)
        and min(first.probability, second.probability) > 0.5  # else faint digits may lie between
    ]
    return sorted(glyphs + gaps, key=lambda glyph: glyph.x)
