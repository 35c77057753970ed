"""Finds the row label and the column label of a number, from the rows and cells around it."""

import re
from typing import NamedTuple

from model.images.arrays import Box
from model.ocr.geometry import compute_x_overlap, get_height
from model.ocr.layout import Cell, Row, Token, join_texts
from model.ocr.tokens import CURRENCY

MAX_LABEL_WORDS = 10  # of a longer text, only the words just before the number are its label
MAX_ROW_GAP = 3  # in line heights; a larger vertical gap ends a table
MAX_WRAPPED_ROWS = 5
MAX_ROWS_ABOVE = 200  # that are searched for a column label

_WORD = re.compile(r"[^\W\d_]{2}|[^\W\d_]\S*[^\W\d_]|[\u3400-\u9fff]|^[QH]\d$")
_YEAR = re.compile(r"(19|20)\d\d")
_HEADING_NUMBER = re.compile(
    r"^(19|20)\d\d$|(?<=[^\W\d] )(19|20)\d\d\b|\b[QH]\d( \d{4})?\b|(?<=\D\D)[\d.,]+%"
)
_QUANTITY = re.compile(r"\d(?![A-WYZ]$)")  # but "3D" is a word
_AMOUNT = re.compile(r"\d[.,]\d\d(?![\d%.])")


class Labels(NamedTuple):
    caption: str | None
    row_label: str | None
    column_label: str | None


class LabelFinder:
    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self._headers: list[list[int]] = []  # for each row, its table's header rows, nearest first
        headers = list[int]()
        for index, row in enumerate(rows):
            previous, following = rows[index - 1] if index else [], rows[index + 1 : index + 2]
            if previous and not _is_close_below(previous[0].box, row[0].box):
                headers = []
            self._headers.append(headers)
            is_wider = not headers or len(row) > len(rows[headers[0]])
            is_header = _is_header(row) or (is_wider and _is_period_header(row, following))
            if is_header and not _is_key_value_pair(row, previous):
                headers = [index, *headers[:1]]

    def find_labels(self, row_index: int, cell_index: int, token_index: int) -> Labels:
        """Return the labels of the number at these indices."""
        row = self._rows[row_index]
        cell = row[cell_index]
        token = cell.tokens[token_index]
        inline_label = _format_label(_take_label_tokens(cell.tokens[:token_index]))
        column_label, column_count = None, 0
        if not inline_label or _AMOUNT.search(token.text):  # a number in prose has no column
            column_label, column_count = self._find_header(row_index, cell, token)
        if inline_label:
            return Labels(inline_label, inline_label, column_label)

        is_table_row = column_count > 2 and len(row) > max(2, column_count / 2)
        label_cell = _select_label_cell(row, cell_index, is_table_row)
        row_label = self._read_row_label(row_index, label_cell, is_table_row)
        column_label = column_label or self._find_label_above(row_index, cell.box, bool(row_label))
        neighbors = [other for other in row[:cell_index] if not all(map(_is_filler, other.tokens))]
        is_adjacent = neighbors and neighbors[-1] is label_cell
        caption = row_label if is_adjacent else column_label or row_label
        return Labels(caption, row_label, column_label)

    def _read_row_label(self, row_index: int, cell: Cell | None, is_table_row: bool) -> str | None:
        """Return the text of `cell`, or else that of a cell half a line above or below the row."""
        anchors = [(row_index, cell)] if cell else self._find_offset_cells(row_index)
        for index, anchor in anchors:
            is_leftmost = anchor.box.right < self._rows[row_index][0].box.right
            if cell or (is_leftmost and _is_label(anchor, True)):
                tokens = self._unwrap_cell(index, anchor) if is_table_row else anchor.tokens
                return _format_label(tokens)
        return None

    def _find_header(self, row_index: int, cell: Cell, token: Token) -> tuple[str | None, int]:
        """Return the header of the column of `token`, and the table's number of columns."""
        row = self._rows[row_index]
        other_boxes = [
            other.box for other in cell.tokens if other.text[-1].isdigit() and other is not token
        ]
        box = token.box if other_boxes else cell.box
        other_boxes += [other.box for other in row if other is not cell]
        for index in self._headers[row_index]:
            headers = self._rows[index] + [other for _, other in self._find_offset_cells(index)]
            if header := _select_header(headers, box, row):
                # Headers that are one space apart form one cell, though they label several columns.
                tokens = [
                    word
                    for word in header.tokens
                    if not _is_over_other_column(word.box, box, other_boxes)
                ]
                tokens = self._unwrap_cell(index, header._replace(tokens=tokens))
                return _format_header(tokens), len(headers)
        return None, 0

    def _find_offset_cells(self, row_index: int) -> list[tuple[int, Cell]]:
        """Return text half a line above or below the row, as in a vertically centered table."""
        row = self._rows[row_index]
        top, bottom = row[-1].box.top, row[-1].box.bottom
        return [
            (index, cell)
            for index in range(max(row_index - 1, 0), min(row_index + 2, len(self._rows)))
            if _is_text_row(self._rows[index])
            for cell in self._rows[index]
            if min(cell.box.bottom, bottom) - max(cell.box.top, top) > (bottom - top) / 8
            and all(compute_x_overlap(cell.box, other.box) <= 0 for other in row)
        ]

    def _unwrap_cell(self, row_index: int, cell: Cell) -> list[Token]:
        """Return the tokens of all lines of a table cell, one line of which is `cell`."""
        above, below = (self._follow_wrapped_lines(row_index, cell, step) for step in (-1, 1))
        if above and not _is_text_row(self._rows[above[-1][0]]):  # they continue the previous item
            above = []
        lines = [
            *reversed(above),
            (row_index, cell),
            *(line for line in below if _is_text_row(self._rows[line[0]])),
        ]
        return [token for _, line in lines for token in line.tokens]

    def _follow_wrapped_lines(
        self, row_index: int, cell: Cell, step: int
    ) -> list[tuple[int, Cell]]:
        """Return the cells that touch each other in one direction, up to a row with numbers."""
        lines, row = list[tuple[int, Cell]](), self._rows[row_index]
        for index in range(row_index + step, row_index + step * MAX_WRAPPED_ROWS, step):
            if index in self._headers[row_index] and not _is_text_row(row):
                break
            for other in self._rows[index] if 0 <= index < len(self._rows) else ():
                gap = max(cell.box.top - other.box.bottom, other.box.top - cell.box.bottom)
                covered_count = sum(compute_x_overlap(other.box, column.box) > 0 for column in row)
                is_adjacent = gap < get_height(cell.box) / 4 and other.box != cell.box
                if is_adjacent and compute_x_overlap(other.box, cell.box) > 0 and covered_count < 2:
                    lines.append((index, cell := other))
                    if not _is_text_row(self._rows[index]):
                        return lines
        return lines

    def _find_label_above(self, row_index: int, box: Box, has_row_label: bool) -> str | None:
        """Return the text directly above a form's field, or above a column of numbers."""
        for index in range(row_index - 1, max(row_index - MAX_ROWS_ABOVE, -1), -1):
            row = self._rows[index]
            cell = max(row, key=lambda cell: compute_x_overlap(cell.box, box))
            if not _is_close_below(cell.box, box):
                break
            # A short caption at the left of a field may end before the field's number begins.
            reach = (
                0 if has_row_label or cell.box.left > box.left else MAX_ROW_GAP * get_height(box)
            )
            if compute_x_overlap(cell.box, box) <= -reach:
                continue
            if _is_label(cell, True):
                is_heading = not has_row_label or (
                    len(row) == 1 and cell.box.left > self._rows[row_index][0].box.right
                )
                is_short = len(cell.tokens) <= MAX_LABEL_WORDS
                return _format_header(cell.tokens) if is_heading and is_short else None
            box = box._replace(top=cell.box.top, bottom=cell.box.bottom)
        return None


def _select_label_cell(row: Row, cell_index: int, is_table_row: bool) -> Cell | None:
    """Return a table row's description, or else the nearest text left of `cell_index`."""
    cells = [
        cell for cell in row[:cell_index] if _is_label(cell, is_table_row and cell is not row[0])
    ]
    if not is_table_row:
        return cells[-1] if cells else None
    # The description may follow a date, a code or the number itself.
    cells = cells or [cell for cell in row[cell_index + 1 :] if _is_label(cell, True)]
    return max(cells, key=_score_description, default=None)


def _select_header(headers: list[Cell], box: Box, row: Row) -> Cell | None:
    """Return the header above `box`, or else a neighboring one that is above no cell of `row`."""
    nearest = max(headers, key=lambda header: compute_x_overlap(header.box, box))
    if compute_x_overlap(nearest.box, box) > 0:
        return nearest
    # A left-aligned header may end before a right-aligned number begins.
    preceding = [header for header in headers if header.box.left < box.left]
    for header in max(preceding, key=lambda header: header.box.left, default=nearest), nearest:
        if all(compute_x_overlap(header.box, cell.box) <= 0 for cell in row):
            return header
    return None


def _is_over_other_column(word: Box, box: Box, other_boxes: list[Box]) -> bool:
    overlap = max(compute_x_overlap(word, box), 0)
    return any(compute_x_overlap(word, other) > overlap for other in other_boxes)


def _is_key_value_pair(row: Row, previous: Row) -> bool:
    """Two cells of text directly below another row of several cells are no table header."""
    if len(row) != 2 or len(previous) < 2:
        return False
    return row[0].box.top - previous[0].box.bottom < get_height(row[0].box)


def _is_close_below(upper: Box, lower: Box) -> bool:
    return lower.top - upper.bottom < MAX_ROW_GAP * max(get_height(upper), get_height(lower))


def _is_filler(token: Token) -> bool:
    """Return whether `token` is only a currency, punctuation or a multiplication sign."""
    return not re.sub(rf"{CURRENCY}|[\W_]|^[xX]$", "", token.text)


def _is_word(token: Token) -> bool:
    return bool(_WORD.search(re.sub(CURRENCY, "", token.text)))


def _is_label(cell: Cell, exclude_quantities: bool) -> bool:
    """Return whether `cell` has words. A quantity is a number with its unit, such as "30 days"."""
    is_quantity = len(cell.tokens) <= 2 and _QUANTITY.match(cell.tokens[0].text)
    return any(map(_is_word, cell.tokens)) and not (exclude_quantities and is_quantity)


def _is_heading(cell: Cell) -> bool:
    return not re.search(r"[\d:]", _HEADING_NUMBER.sub("", join_texts(cell.tokens)))


def _is_text_row(row: Row) -> bool:
    return _is_label(row[-1], True) and (len(row) == 1 or all(map(_is_heading, row)))


def _is_header(row: Row) -> bool:
    is_text = any(_is_label(cell, True) for cell in row)
    is_years = all(_YEAR.fullmatch(cell.tokens[0].text) for cell in row[1:])
    return (
        len(row) > 1
        and all(map(_is_heading, row))
        and (is_text or is_years)
        and (len(row) > 2 or not is_years or not is_text)
    )


def _is_period_header(row: Row, following_rows: list[Row]) -> bool:
    """Return whether `row` has cells such as "FY25" or "1-30 days", directly above amounts."""
    texts = [join_texts(cell.tokens) for cell in row]
    has_values = any(_AMOUNT.search(text) or ":" in text or text.isdigit() for text in texts)
    cells_below = [join_texts(cell.tokens) for other in following_rows for cell in other]
    return len(row) > 1 and not has_values and len(list(filter(_AMOUNT.search, cells_below))) > 1


def _score_description(cell: Cell) -> tuple[bool, float]:
    """Prefer the leftmost cell that is mostly letters, and otherwise the one with the most."""
    text = "".join(token.text for token in cell.tokens)
    letter_count = sum(map(str.isalpha, text))
    is_prose = letter_count > 3 * sum(map(str.isdigit, text)) and letter_count > 2
    return is_prose, -cell.box.left if is_prose else letter_count


def _take_label_tokens(tokens: list[Token]) -> list[Token]:
    """Return the words that precede a number in its cell, back to the previous amount or field."""
    label = list[Token]()
    for token in reversed(tokens[-2 * MAX_LABEL_WORDS :]):
        has_word = any(map(_is_word, label))
        if has_word and _AMOUNT.search(token.text):
            break
        if has_word or _is_word(token) or "%" in token.text:
            label.insert(0, token)
    return label if any(map(_is_word, label)) else []


def _format_label(tokens: list[Token]) -> str | None:
    while tokens and _is_filler(tokens[-1]) and tokens[-1].text[-1] not in ")%#":
        tokens = tokens[:-1]
    return _format_header(tokens[-MAX_LABEL_WORDS:])


def _format_header(tokens: list[Token]) -> str | None:
    return join_texts(tokens).rstrip(" ,:=._-…") or None
