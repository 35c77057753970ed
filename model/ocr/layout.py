"""The third stage: arranges words in rows and cells, and joins the words of one number."""

import re
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from model.images.arrays import Box
from model.ocr.geometry import compute_x_overlap, enclose_boxes, get_height
from model.ocr.tokens import CURRENCY
from model.ocr.words import Word

MIN_CELL_GAP = 0.8  # as a fraction of the line height; one monospace space is narrower
MIN_CELL_GAP_PITCHES = 1.2  # in a text layer, a gap of this many character widths also suffices
COLUMN_CONTEXT_ROWS = 4  # above and below, in which a column boundary is looked for

# Each pattern matches two adjacent tokens, with a space between them, that form one token.
_AFFIX = re.compile(
    rf"\S*\d [%)]\S* | (?:\(|[-+(]{CURRENCY}) \S*\d\S* | [-+(] {CURRENCY}".replace(" | ", "|")
)
_LEADING_SIGN = re.compile(r"[-+] \S*\d[.,]\d\S*")
_DIGIT_GROUP = re.compile(rf"[-+(]*{CURRENCY}?[-+ ]?[1-9]\d{{0,2}}( \d{{3}})+([.,]\d+)?[^\d/:]*")
_SPLIT_DECIMAL = re.compile(r"\D*\d[\d,.']*([.,] | [.,])\d\d[^\d,]{0,3}")
_FADED_POINT = re.compile(rf"-?{CURRENCY}?-?\d{{1,4}} \d\d[A-Z]?")
_RAISED_CENTS = re.compile(r"\D*\d[\d,.']*?[.,]? \d\d")


class Token(NamedTuple):
    """One word, or the adjacent words that form one number."""

    text: str
    box: Box  # upright and deskewed
    words: list[Word]


class Cell(NamedTuple):
    tokens: list[Token]
    box: Box


Row = list[Cell]


def join_texts(tokens: list[Token]) -> str:
    return " ".join(token.text for token in tokens)


def arrange_words(words: list[Word]) -> list[list[Row]]:
    """Return the rows for each text direction, the direction with the most text first."""
    groups = defaultdict[int, list[Word]](list)
    for word in words:
        groups[word.rotation].append(word)
    by_length = sorted(groups.values(), key=lambda group: -sum(len(word.text) for word in group))
    return [_arrange_rows(group) for group in by_length]


def _arrange_rows(words: list[Word]) -> list[Row]:
    angles = np.unwrap([word.rect.angle for word in words])
    skew = float(np.median(angles.repeat([len(word.text) for word in words])))
    tokens = [Token(word.text, word.rect.deskew(skew), [word]) for word in words]
    lines: list[list[Token]] = []
    for token in sorted(tokens, key=lambda token: token.box.top + token.box.bottom):
        if lines and _is_in_line(token.box, lines[-1]):
            lines[-1].append(token)
        else:
            lines.append([token])
    has_exact_boxes = not any(word.hypotheses for word in words)
    rows = [_split_cells(line, has_exact_boxes) for line in lines]
    return [
        [
            _join_tokens(
                cell, rows[max(index - COLUMN_CONTEXT_ROWS, 0) : index + COLUMN_CONTEXT_ROWS + 1]
            )
            for cell in row
        ]
        for index, row in enumerate(rows)
    ]


def _is_in_line(box: Box, line: list[Token]) -> bool:
    """Return whether `box` overlaps the line's median token by half, and lies under no token."""
    median = line[len(line) // 2].box
    height = min(get_height(box), get_height(median))
    overlap = min(box.bottom, median.bottom) - max(box.top, median.top)
    return overlap > height / 2 and all(
        compute_x_overlap(box, token.box) < height for token in line[-50:]
    )


def _split_cells(tokens: list[Token], has_exact_boxes: bool) -> Row:
    tokens = sorted(tokens, key=lambda token: token.box.left)
    groups = [tokens[:1]]
    for previous, token in pairwise(tokens):
        min_gap = MIN_CELL_GAP * min(get_height(previous.box), get_height(token.box))
        if has_exact_boxes:
            pitch = max((box.right - box.left) / len(text) for text, box, _ in (previous, token))
            min_gap = min(min_gap, MIN_CELL_GAP_PITCHES * pitch)
        if token.box.left - previous.box.right > min_gap:
            groups.append([])
        groups[-1].append(token)
    return [Cell(group, enclose_boxes(token.box for token in group)) for group in groups]


def _join_tokens(cell: Cell, nearby_rows: list[Row]) -> Cell:
    tokens = cell.tokens[:1]
    for token in cell.tokens[1:]:
        previous, is_last = tokens[-1], token is cell.tokens[-1]
        separator = _choose_separator(previous, token, len(tokens) == 1, is_last, nearby_rows)
        if separator is not None:
            box = enclose_boxes([previous.box, token.box])
            token = Token(
                tokens.pop().text + separator + token.text, box, previous.words + token.words
            )
        tokens.append(token)
    return Cell(tokens, cell.box)


def _choose_separator(
    left: Token, right: Token, is_first: bool, is_last: bool, nearby_rows: list[Row]
) -> str | None:
    """Return the text that joins two adjacent tokens into one, or None if they are separate."""
    pair, is_recognized = f"{left.text} {right.text}", bool(right.words[0].hypotheses)
    is_raised = left.box.bottom - right.box.bottom > get_height(left.box) / 5
    if (
        is_raised
        and right.words[0].digit_height < 0.9 * left.words[-1].digit_height
        and _RAISED_CENTS.fullmatch(pair)
    ):
        return "" if left.text[-1] in ".," else "," if "." in left.text else "."
    is_trailing_sign = is_last and re.fullmatch(r"\S*[.,]\d\d -", pair)
    if _AFFIX.fullmatch(pair) or is_trailing_sign or (is_first and _LEADING_SIGN.fullmatch(pair)):
        return ""
    if is_recognized and _SPLIT_DECIMAL.fullmatch(pair):
        return " " if left.text.endswith(",") else ""
    is_joinable = _DIGIT_GROUP.fullmatch(pair) or (
        is_recognized and is_last and _FADED_POINT.fullmatch(pair)
    )
    if is_joinable and not any(
        _has_column_boundary(row, left.box, right.box) for row in nearby_rows
    ):
        return " "
    return None


def _has_column_boundary(row: Row, left: Box, right: Box) -> bool:
    """Return whether `row` has separate cells, or separate numbers, over `left` and `right`."""
    pairs = [(first.box, second.box) for first, second in pairwise(row)]
    pairs += [
        (first.box, second.box)
        for cell in row
        for first, second in pairwise(cell.tokens)
        if re.fullmatch(r"\d+ (\d{1,2}|\d{4,})[.,]\d+", f"{first.text} {second.text}")
    ]
    return any(
        compute_x_overlap(first, left) > 0 >= compute_x_overlap(first, right)
        and compute_x_overlap(second, right) > 0 >= compute_x_overlap(second, left)
        for first, second in pairs
    )
