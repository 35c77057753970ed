"""Builds words from the characters of a PDF's text layer, and keeps those that a reader sees."""

import math
from itertools import pairwise

import cv2
import numpy as np

from model.images.arrays import Box, ImageArray
from model.ocr.geometry import (
    RotatedRect,
    compute_border_color,
    enclose_boxes,
    get_height,
    slice_image,
    transform_boxes,
)
from model.ocr.tokens import normalize_character
from model.ocr.words import Word, find_word_slices

MAX_LETTER_GAP = 0.15  # a larger gap is a space; as a fraction of the font's height
MAX_ANGLE = 0.02  # radians from a multiple of 90 degrees; other text is left to OCR
MIN_TEXT_CONTRAST = 8  # gray levels by which a visible character changes the rendering
UNMAPPED = "\N{REPLACEMENT CHARACTER}"


def build_words(
    characters: list[tuple[str, float, Box, Box]],
    to_page: ImageArray,
    is_visible_mask: ImageArray,
    to_mask: ImageArray,
) -> list[Word]:
    """Return the trusted words in page coordinates.

    `characters` are in PDF coordinates, which the affine `to_page` and `to_mask` transform.
    `is_visible_mask` is nonzero where drawing the text changes the page.
    """
    texts, angles, font_boxes, tight_boxes = (
        np.array(column) for column in zip(*characters, strict=True)
    )
    is_visible = _count_pixels(is_visible_mask, transform_boxes(tight_boxes, to_mask)) > 0
    angles = angles + math.atan2(to_page[1, 0], to_page[0, 0])
    words = []
    for angle in np.arange(4) * math.pi / 2:
        indices = np.flatnonzero(
            (np.cos(angles - angle) > math.cos(MAX_ANGLE)) & (is_visible | np.char.isspace(texts))
        )
        axes = RotatedRect(0, 0, 0, 0, angle).axes.round()
        boxes = (
            transform_boxes(boxes[indices], axes.T @ to_page).tolist()
            for boxes in (font_boxes, tight_boxes)
        )
        upright = _group_characters(
            texts[indices].tolist(), *([Box(*box) for box in group] for group in boxes)
        )
        words += (
            [word.transform(np.column_stack([axes, (0, 0)])) for word in upright]
            if angle
            else upright
        )
    return _drop_overprinted([word for word in words if UNMAPPED not in word.text])


def erase_words(
    pixels: ImageArray,
    words: list[Word],
    to_pixels: ImageArray,
    background: ImageArray | None = None,
) -> None:
    """Fill each word's box from `background`, or else with the surrounding color."""
    boxes = np.array([word.box for word in words]).reshape(-1, 4)
    for box in np.add(transform_boxes(boxes, to_pixels), (-1, -1, 1, 1)).tolist():
        if (window := slice_image(pixels, box)).size:
            window[:] = (
                compute_border_color(window) if background is None else slice_image(background, box)
            )


def _count_pixels(mask: ImageArray, boxes: ImageArray) -> ImageArray:
    sums = cv2.integral(mask)
    edges = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
    left, top, right, bottom = edges.clip(0, 2 * mask.shape[::-1]).astype(int).T
    return np.asarray(sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left])


def _group_characters(
    texts: list[str], font_boxes: list[Box], tight_boxes: list[Box]
) -> list[Word]:
    """Split upright characters, in drawing order, wherever one does not follow the last."""
    line, indices = [normalize_character(text) for text in texts[:1]], [0]
    for index, (previous, box) in enumerate(pairwise(font_boxes), 1):
        height = get_height(previous)
        # A character from a fallback font may have a much taller box.
        is_same_line = abs(box.bottom - previous.bottom) < max(height, get_height(box)) / 4
        is_adjacent = previous.left - 1 <= box.left < previous.right + MAX_LETTER_GAP * height
        if not (is_same_line and is_adjacent):
            line.append(" ")
            indices.append(index)
        # A no-break or thin space between digits is a thousands separator.
        is_separator = (
            texts[index].isspace()
            and not (texts[index - 1] + "".join(texts[index + 1 : index + 4])).isdigit()
        )
        line.append(" " if is_separator else normalize_character(texts[index]))
        indices.append(index)
    text, words = "".join(line), []
    for word in find_word_slices(text):
        font_box = enclose_boxes(font_boxes[index] for index in indices[word])
        digits = [tight_boxes[index] for index in indices[word] if texts[index].isdecimal()]
        box = enclose_boxes(tight_boxes[index] for index in indices[word])
        height = max(map(get_height, digits), default=0)
        words.append(
            Word(
                text[word], RotatedRect.from_box(font_box), box, np.reshape(digits, (-1, 4)), height
            )
        )
    return words


def _drop_overprinted(words: list[Word]) -> list[Word]:
    """Leave to OCR the words that lie on another word: one of them may be covered by a patch."""
    words = list(
        {
            (word.text, round(word.rect.x / 3), round(word.rect.y / 3)): word for word in words
        }.values()
    )
    words.sort(key=lambda word: word.rect.y)
    xs, ys = np.reshape([word.rect[:2] for word in words], (-1, 2)).T
    overprinted = set()
    for index, word in enumerate(words):
        margin = get_height(word.box) / 3
        start, stop = ys.searchsorted([word.rect.y - margin, word.rect.y + margin])
        inside = np.flatnonzero(
            (word.box.left < xs[start:stop]) & (xs[start:stop] < word.box.right)
        )
        if len(inside) > 1:
            overprinted |= {index, *(start + inside).tolist()}
    return [word for index, word in enumerate(words) if index not in overprinted]
