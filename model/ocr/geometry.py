"""Boxes, rotated rectangles, and the deskewed crops that are cut from them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from model.images.arrays import Box, ImageArray, resize

MAX_CROP_HEIGHT = 96  # twice the input height of PP-OCR's recognizer


class RotatedRect(NamedTuple):
    """A rectangle that is rotated clockwise by `angle` radians about its center, (x, y)."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0

    @classmethod
    def from_box(cls, box: Iterable[float]) -> "RotatedRect":
        left, top, right, bottom = box
        return cls((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)

    @property
    def axes(self) -> ImageArray:
        """[2, 2], whose columns point along the text and down it."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, -sin], [sin, cos]])

    @property
    def left(self) -> float:
        return self.x - math.cos(self.angle) * self.width / 2

    @property
    def right(self) -> float:
        return self.x + math.cos(self.angle) * self.width / 2

    def get_center_y(self, x: float) -> float:
        """Return the y coordinate of the center line at `x`."""
        return self.y + (x - self.x) * math.tan(self.angle)

    def slice(self, left: float, right: float) -> "RotatedRect":
        """Return the part of the same text line between two x coordinates."""
        x, width = (left + right) / 2, (right - left) / math.cos(self.angle)
        return RotatedRect(x, self.get_center_y(x), width, self.height, self.angle)

    def pad(self, horizontal: float, vertical: float) -> "RotatedRect":
        """Add a margin to each side. Both arguments are fractions of the height."""
        width = self.width + 2 * horizontal * self.height
        return self._replace(width=width, height=self.height * (1 + 2 * vertical))

    def deskew(self, angle: float) -> Box:
        """Return its box in the coordinate system whose x axis has the direction `angle`."""
        cos, sin = math.cos(angle), math.sin(angle)
        left = self.x * cos + self.y * sin - self.width / 2
        top = self.y * cos - self.x * sin - self.height / 2
        return Box(left, top, left + self.width, top + self.height)


class Crop(NamedTuple):
    pixels: ImageArray
    to_image: ImageArray  # [2, 3], an affine transform from fractions of the crop's size


def crop_rect(image: ImageArray, rect: RotatedRect) -> Crop:
    """Cut out `rect`, deskewed. Pixels outside `image` take the color of its border."""
    size = np.array([rect.width, rect.height])
    origin = (rect.x, rect.y) - rect.axes @ size / 2
    width, height = (max(round(side), 1) for side in size)
    pixels = cv2.warpAffine(
        image,
        np.column_stack([rect.axes, origin.round()]),
        (width, height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderValue=compute_border_color(image),
    )
    if height > MAX_CROP_HEIGHT:
        pixels = resize(pixels, MAX_CROP_HEIGHT, width * MAX_CROP_HEIGHT // height)
    return Crop(pixels, np.column_stack([rect.axes * size, origin]))


def compute_border_color(image: ImageArray) -> list[float]:
    """Return the median of each channel over a sample of the outermost pixels."""
    step = max(image.shape[:2]) // 64 + 1
    sides = image[0], image[-1], image[:, 0], image[:, -1]
    border = np.sort(np.concatenate([side[::step] for side in sides]), axis=0)
    return [float(level) for level in np.atleast_1d(border[len(border) // 2])]


def transform_boxes(boxes: ImageArray, matrix: ImageArray) -> ImageArray:
    """Apply an affine `matrix` to [n, 4] boxes, and return their axis-aligned bounds."""
    corners = boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] @ matrix[:, :2].T + matrix[:, 2]
    return np.hstack([corners.min(1), corners.max(1)])


def enclose_boxes(boxes: Iterable[Iterable[float]]) -> Box:
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


def intersect_boxes(first: Box, second: Box) -> Box | None:
    box = Box(*map(max, first[:2], second[:2]), *map(min, first[2:], second[2:]))
    return box if box.left < box.right and box.top < box.bottom else None


def pad_box(box: Box, margin: float) -> Box:
    return Box(box.left - margin, box.top - margin, box.right + margin, box.bottom + margin)


def compute_x_overlap(first: Box, second: Box) -> float:
    """Return the width that both boxes cover, or the negative width of the gap between them."""
    return min(first.right, second.right) - max(first.left, second.left)


def get_height(box: Box) -> float:
    return box.bottom - box.top


def slice_image(image: ImageArray, box: Iterable[float]) -> ImageArray:
    """Return a view of the pixels that `box` touches."""
    left, top, right, bottom = (max(edge, 0) for edge in box)
    return image[int(top) : math.ceil(bottom), int(left) : math.ceil(right)]
