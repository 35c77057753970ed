"""OpenCV operations on image arrays, for normalization and for synthetic data."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

ImageArray = NDArray[Any]  # OpenCV's annotations do not keep the element type

cv2.setNumThreads(0)  # callers parallelize across images


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


def to_grey(image: ImageArray) -> ImageArray:
    """Project the colours on the axis with the strongest edges, so any two stay distinct."""
    if image.ndim == 2:
        return image
    thumbnail = cv2.resize(image, (48, 24)).astype(np.float32)
    edges = (thumbnail[3:-3, 2:] - thumbnail[3:-3, :-2]).reshape(-1, 3)
    covariance = edges.T @ edges
    # The added constant favours luminance, so that a coloured border cannot mask a grey stroke.
    weights = cv2.eigen(covariance + (covariance.trace() / 6 + 1))[2][0].tolist()
    total = math.copysign(sum(map(abs, weights)), sum(weights))
    weights = [weight / total for weight in weights]
    offset = -255 * sum(weight for weight in weights if weight < 0)
    return cv2.transform(image, np.array([[*weights, offset]]))


def resize(image: ImageArray, height: int, width: int) -> ImageArray:
    is_downscaling = height * width < image.shape[0] * image.shape[1]
    interpolation = cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR
    return cv2.resize(image, (max(width, 1), max(height, 1)), interpolation=interpolation)


def downsample(image: ImageArray, factor: int) -> ImageArray:
    """Average blocks of `factor` x `factor` pixels, dropping any remainder."""
    if factor <= 1:
        return image
    height, width = (max(side // factor, 1) for side in image.shape[:2])
    cropped = image[: height * factor, : width * factor]  # OpenCV is faster at an integer ratio
    return cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA)


def create_kernel(rows: int, columns: int) -> ImageArray:
    """Return a rectangular structuring element."""
    return np.ones((rows, columns), np.uint8)
