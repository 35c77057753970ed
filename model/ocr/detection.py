"""Finds the text lines of an image with PP-OCR's detector, at up to two scales."""

import math

import cv2
import numpy as np

from model.errors import TooLargeError
from model.images.arrays import Box, ImageArray, resize, to_grey
from model.ocr.components import MIN_BLOB_HEIGHT, find_text_blobs
from model.ocr.geometry import RotatedRect, enclose_boxes, get_height, pad_box, slice_image
from model.ocr.ppocr import PpOcr

MAX_LINES = 2000  # on a page, which bounds the recognition time
COARSE_PIXELS, MAX_FINE_PIXELS = 200_000, 3_000_000  # of the detector's input
MIN_LINE_HEIGHT, TARGET_LINE_HEIGHT = 17, 24  # in the detector's input
MAX_SCALE = 1.5
PIXEL_THRESHOLD, LINE_THRESHOLD = 0.25, 0.4  # for one pixel of the text map, and a line's mean
UNCLIP_RATIO = 1.6  # the detector marks a line's core: it lacks this times area / perimeter
MAX_CENTER_OFFSET = 0.35  # between two parts of one line, as a fraction of its height
MAX_HEIGHT_RATIO = 1.6  # between two parts of one line
MIN_LONG_ASPECT = 4  # a line with this aspect ratio has a reliable angle


def detect_lines(ppocr: PpOcr, image: ImageArray) -> list[RotatedRect]:
    """Run a coarse pass, then a fine pass over the text that it missed or found too small."""
    scale = min(math.sqrt(COARSE_PIXELS / (image.shape[0] * image.shape[1])), 1)
    coarse_lines = _run_detector(ppocr, image, Box(0, 0, *image.shape[1::-1]), scale)
    lines = [line for line in coarse_lines if scale * line.height >= MIN_LINE_HEIGHT]
    small_text = [line.deskew(0) for line in coarse_lines if line not in lines]
    missed_text = find_uncovered_text(image, coarse_lines)
    if small_text or missed_text:
        area = pad_box(enclose_boxes(small_text + missed_text), 2 * TARGET_LINE_HEIGHT / scale)
        area = Box(*np.clip(area, 0, 2 * image.shape[1::-1]).round().tolist())
        heights = [*map(get_height, small_text)] or [2 * get_height(box) for box in missed_text]
        max_scale = math.sqrt(MAX_FINE_PIXELS / ((area.right - area.left) * get_height(area)))
        scale = min(TARGET_LINE_HEIGHT / float(np.percentile(heights, 10)), max_scale, MAX_SCALE)
        lines = _merge_scales(lines, _run_detector(ppocr, image, area, scale))
    # The detector may also mark one stroke of a large character as a line.
    lines = [
        line
        for line in lines
        if not any(
            other.height > MAX_HEIGHT_RATIO * line.height and _contains(other, line)
            for other in lines
        )
    ]
    lines = _join_fragments(_align_short_lines(lines))
    # Text that is taller than the page's print is mostly handwriting, whose ends get clipped.
    max_height = MAX_HEIGHT_RATIO * np.median([line.height for line in lines] or [0])
    return [
        line.pad(0.15, 0) if max_height < line.height < MIN_LONG_ASPECT * line.width else line
        for line in lines
    ]


def find_uncovered_text(
    image: ImageArray, lines: list[RotatedRect], min_height: int = MIN_BLOB_HEIGHT
) -> list[Box]:
    """Return the word-shaped blobs whose center lies in none of `lines`."""
    covered = np.zeros(image.shape[:2], np.uint8)
    for x, y, width, height, angle in lines:
        corners = cv2.boxPoints(((x, y), (width, height), math.degrees(angle)))
        cv2.fillConvexPoly(covered, corners.astype(np.int32), 1)
    return [
        box
        for box in find_text_blobs(to_grey(image), min_height)
        if get_height(box) < box.right - box.left
        and not covered[int(box.top + box.bottom) // 2, int(box.left + box.right) // 2]
    ]


def _run_detector(ppocr: PpOcr, image: ImageArray, area: Box, scale: float) -> list[RotatedRect]:
    image = slice_image(image, area)
    height, width = (max(round(scale * side / 32), 1) * 32 for side in image.shape[:2])
    text_map = ppocr.compute_text_map(resize(image, height, width))
    cores = cv2.dilate((text_map > PIXEL_THRESHOLD).astype(np.uint8), np.ones((2, 2), np.uint8))
    inverse_scale, lines = np.divide(image.shape[1::-1], (width, height)), []
    for outline in cv2.findContours(cores, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        left, top, column_count, row_count = cv2.boundingRect(outline)
        window = np.s_[top : top + row_count, left : left + column_count]
        score = cv2.mean(text_map[window], cores[window])[0]
        if min(column_count, row_count) > 3 and score >= LINE_THRESHOLD:
            lines.append(
                _unclip_core((outline[:, 0] * inverse_scale + area[:2]).astype(np.float32))
            )
    if len(lines) > MAX_LINES:
        message = f"The page has over {MAX_LINES:,} text lines. Read one `region` at a time."
        raise TooLargeError("too_much_text", message)
    return lines


def _unclip_core(outline: ImageArray) -> RotatedRect:
    (x, y), size, degrees = cv2.minAreaRect(outline)
    quarter_turns = round(degrees / 90)
    width, height = size[::-1] if quarter_turns % 2 else size
    core = RotatedRect(x, y, width, height, math.radians(degrees - 90 * quarter_turns))
    # The angle of a short line only reflects its characters' shapes.
    if max(size) < 2 * min(size):
        core = RotatedRect.from_box([*outline.min(0).tolist(), *outline.max(0).tolist()])
    margin = UNCLIP_RATIO * core.width / (2 * (core.width + core.height))
    return core.pad(margin, margin)


def _merge_scales(
    coarse_lines: list[RotatedRect], fine_lines: list[RotatedRect]
) -> list[RotatedRect]:
    """Return `fine_lines`, substituting each coarse line of whose width they cover under 80%.

    Detection at the higher resolution misses low-contrast handwriting.
    """
    lines = fine_lines
    for coarse in coarse_lines:
        parts = [fine for fine in fine_lines if _contains(coarse, fine) or _contains(fine, coarse)]
        if sum(part.width for part in parts) < 0.8 * coarse.width:
            lines = [coarse, *(line for line in lines if line not in parts)]
    return lines


def _contains(outer: RotatedRect, inner: RotatedRect) -> bool:
    """Return whether the center of `inner` lies near the center line of `outer`."""
    offset = abs(inner.y - outer.get_center_y(inner.x))
    return offset < MAX_CENTER_OFFSET * outer.height and outer.left < inner.x < outer.right


def _align_short_lines(lines: list[RotatedRect]) -> list[RotatedRect]:
    """Give short lines the median angle of the long ones, which is more accurate than theirs."""
    long_lines = {line for line in lines if line.width > MIN_LONG_ASPECT * line.height}
    if len(long_lines) < 3:
        return lines
    skew = float(np.median([line.angle for line in long_lines]))
    return [line if line in long_lines else line._replace(angle=skew) for line in lines]


def _join_fragments(fragments: list[RotatedRect]) -> list[RotatedRect]:
    """Join what the detector splits: loose handwriting, and digits in the boxes of a form."""
    groups: list[list[RotatedRect]] = []
    for fragment in sorted(fragments, key=lambda fragment: fragment.left):
        if group := next(
            (group for group in groups if _is_continued_by(group[-1], fragment)), None
        ):
            group.append(fragment)
        else:
            groups.append([fragment])
    return [group[0] if len(group) == 1 else _enclose_rects(group) for group in groups]


def _is_continued_by(first: RotatedRect, second: RotatedRect) -> bool:
    if first.height > MIN_LONG_ASPECT * first.width / 2:  # a line of a sideways page
        return False
    if (
        abs(first.get_center_y(second.left) - second.get_center_y(second.left))
        > MAX_CENTER_OFFSET * first.height
    ):
        return False
    min_height, max_height = sorted((first.height, second.height))
    min_width, max_width = sorted((first.width, second.width))
    are_single_digits = min_width < max_height and max_width < MAX_HEIGHT_RATIO * max_height
    max_gap = max_height if are_single_digits else 0
    return max_height < MAX_HEIGHT_RATIO * min_height and second.left - first.right < max_gap


def _enclose_rects(rects: list[RotatedRect]) -> RotatedRect:
    widest = max(rects, key=lambda rect: rect.width)
    union = RotatedRect.from_box(enclose_boxes(rect.deskew(widest.angle) for rect in rects))
    x, y = (widest.axes @ (union.x, union.y)).tolist()
    return union._replace(x=x, y=y, angle=widest.angle)
