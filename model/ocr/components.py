"""Connected components of the foreground: boxes for characters, and blobs that may be text."""

from itertools import pairwise

import cv2
import numpy as np

from model.images.arrays import Box, ImageArray, create_kernel, to_grey
from model.ocr.geometry import Crop, enclose_boxes, slice_image

MIN_STROKE_CONTRAST, MAX_ROUNDING_ERROR = 48, 2  # gray levels
MIN_RULE_LENGTH, MIN_BLOB_HEIGHT, MAX_LETTER_GAP = 41, 5, 5  # pixels
LINE_MARGIN = 0.15  # at the top and the bottom of a line's crop, as a fraction of its height


def find_text_blobs(gray: ImageArray, min_height: int = MIN_BLOB_HEIGHT) -> list[Box]:
    """Return a box for each cluster of strokes, dark or light, less ruled lines and fills."""
    rules = create_kernel(1, MIN_RULE_LENGTH), create_kernel(MIN_RULE_LENGTH, 1)
    dark, light = (
        np.minimum(*(cv2.morphologyEx(gray, operation, rule) for rule in rules))
        for operation in (cv2.MORPH_BLACKHAT, cv2.MORPH_TOPHAT)
    )
    # The inside of a narrow table cell is lighter than its rules, but not than its surroundings.
    light = np.minimum(light, cv2.subtract(gray, cv2.blur(gray, (MIN_RULE_LENGTH,) * 2)))
    strokes = (np.maximum(dark, light) > MIN_STROKE_CONTRAST).view(np.uint8)
    clusters = cv2.morphologyEx(strokes, cv2.MORPH_CLOSE, create_kernel(1, MAX_LETTER_GAP))
    outlines = cv2.findContours(clusters, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    rects = map(cv2.boundingRect, outlines)
    return [
        Box(x, y, x + width, y + height) for x, y, width, height in rects if height >= min_height
    ]


def has_corners(gray: ImageArray, box: Box) -> bool:
    """Return False if the middle rows of `box` have only straight edges, as table cells do.

    The mixed derivative is zero along such edges, and nonzero somewhere in any character.
    """
    window = slice_image(gray, box).astype(int)
    margin = len(window) // 5  # excludes the corners of the cells
    derivative = np.diff(np.diff(window[margin : len(window) - margin]), axis=0)
    return bool(np.abs(derivative).max(initial=0) > MAX_ROUNDING_ERROR)


def find_character_boxes(crop: Crop, xs: list[float]) -> ImageArray:
    """Return [characters, 4] in fractions of `crop`, for characters near `xs` in the image."""
    foreground = _binarize(to_grey(crop.pixels))
    height, width = foreground.shape
    (x_scale, shear, origin), _ = crop.to_image
    centers = (np.array(xs) - origin - shear / 2) / x_scale * width
    margin = min(height / 2, np.diff(centers).max() if len(xs) > 1 else height)
    left, right = centers[0] - margin, centers[-1] + margin
    boxes = _merge_stacked(_extract_components(foreground), left, right)
    if len(boxes) != len(xs):  # some characters touch, or are broken
        cells = pairwise([left, *(centers[:-1] + centers[1:]) / 2, right])
        boxes = [_bound_foreground(foreground, *cell) for cell in cells]
    return np.asarray(np.divide(boxes, (width, height, width, height)))


def _extract_components(foreground: ImageArray) -> list[Box]:
    """Return boxes from left to right, and erase the fragments of the lines above and below."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(foreground)
    tops, heights = statistics[:, cv2.CC_STAT_TOP], statistics[:, cv2.CC_STAT_HEIGHT]
    margin = len(foreground) * LINE_MARGIN
    is_in_line = (tops < len(foreground) - margin) & (tops + heights > margin)
    foreground &= is_in_line[labels.astype(int)]
    rects = statistics[1:][is_in_line[1:]].tolist()
    return sorted(Box(x, y, x + width, y + height) for x, y, width, height, _ in rects)


def _merge_stacked(components: list[Box], left: float, right: float) -> list[Box]:
    """Return the boxes between `left` and `right`. Stacked parts, as of a colon, are merged."""
    boxes = list[Box]()
    for box in components:
        if left <= (center := (box.left + box.right) / 2) <= right:
            is_stacked = boxes and center < boxes[-1].right
            boxes.append(enclose_boxes([boxes.pop(), box]) if is_stacked else box)
    return boxes


def _bound_foreground(foreground: ImageArray, left: float, right: float) -> Box:
    start = min(max(round(left), 0), foreground.shape[1] - 1)
    cell = foreground[:, start : max(round(right), start + 1)]
    x, y, width, height = cv2.boundingRect(cell) if cell.any() else (0, 0, *cell.shape[::-1])
    return Box(start + x, y, start + x + width, y + height)


def _binarize(gray: ImageArray) -> ImageArray:
    """Return 1 for the foreground, which is the rarer tone, less any horizontal ruled lines."""
    _, foreground = cv2.threshold(gray, 0, 1, cv2.THRESH_BINARY | cv2.THRESH_OTSU)
    if foreground.mean() + foreground[[0, -1]].mean() > 1:
        foreground = 1 - foreground
    rule = create_kernel(1, 2 * len(foreground) + 1)
    return np.asarray(
        foreground - cv2.morphologyEx(foreground, cv2.MORPH_OPEN, rule, borderValue=0)
    )
