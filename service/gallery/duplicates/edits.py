"""Recognize an image after edits that the duplicate test rejects: any crop, rotation or tone curve.

The edit is estimated and undone, and the result must pass the same detail test as a duplicate. So
two scans of one form, which differ in a few characters, remain different images.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from model.images.arrays import ImageArray
from model.images.decode import ImageLimits, open_image
from model.runtime import PHOTO_DUPLICATE_THRESHOLDS
from service.gallery.duplicates.details import decode_for_comparison, have_same_details

MAX_KEYPOINTS, MIN_INLIERS = 1000, 12
MAX_SCALE_CHANGE = 8
MIN_CHROMA_CORRELATION = 0.5  # a recoloured product is below this, and a new white balance above
MAX_GREYSCALE_CHROMA = 2  # the standard deviation of Cb and Cr, in levels


def is_edited_version(first_file: bytes, second_file: bytes, limits: ImageLimits) -> bool:
    """Raises InputError if either file cannot be decoded."""
    derived, source = _align_images(
        decode_for_comparison(open_image(first_file, limits), "YCbCr"),
        decode_for_comparison(open_image(second_file, limits), "YCbCr"),
    )
    derived_luma = derived[..., 0].copy()
    source_luma = _match_histogram(source[..., 0], derived_luma)
    # The detail test ignores low frequencies and colour, so these are compared first.
    luma_correlation = _correlate(_downsample(derived_luma), _downsample(source_luma))
    chromas = _downsample(derived)[..., 1:], _downsample(source)[..., 1:]
    has_greyscale = min(chroma.std() for chroma in chromas) <= MAX_GREYSCALE_CHROMA
    return (
        luma_correlation >= (PHOTO_DUPLICATE_THRESHOLDS.min_correlation or 0)
        and (has_greyscale or _correlate(*chromas) >= MIN_CHROMA_CORRELATION)
        and have_same_details(derived_luma, source_luma)
    )


def _align_images(first: ImageArray, second: ImageArray) -> tuple[ImageArray, ImageArray]:
    """Return the more cropped image, and the same region of the other at its own resolution.

    If their keypoints do not match, both are returned as they are.
    """
    warp = _estimate_similarity_transform(first[..., 0].copy(), second[..., 0].copy())
    scale = 0.0 if warp is None else float(np.hypot(*warp[:, 0]))
    if warp is None or not 1 / MAX_SCALE_CHANGE <= scale <= MAX_SCALE_CHANGE:
        return first, second
    if first.size * scale**2 > second.size:
        first, second, warp, scale = second, first, cv2.invertAffineTransform(warp), 1 / scale
    warp = np.asarray(warp / [scale, scale, 1], np.float64)
    height, width = (max(1, round(side * scale)) for side in first.shape[:2])
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    aligned = cv2.warpAffine(
        second, warp, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return first, aligned


def _estimate_similarity_transform(first: ImageArray, second: ImageArray) -> ImageArray | None:
    """Return the [2, 3] matrix from pixels of `first` to those of `second`, by SIFT and RANSAC."""
    detector = cv2.SIFT.create(MAX_KEYPOINTS)
    first_points, first_descriptors = detector.detectAndCompute(first, None)
    second_points, second_descriptors = detector.detectAndCompute(second, None)
    if min(len(first_points), len(second_points)) < MIN_INLIERS:
        return None
    matches = cv2.BFMatcher(crossCheck=True).match(first_descriptors, second_descriptors)
    if len(matches) < MIN_INLIERS:
        return None
    warp, inliers = cv2.estimateAffinePartial2D(
        np.array([first_points[match.queryIdx].pt for match in matches]),
        np.array([second_points[match.trainIdx].pt for match in matches]),
    )
    return warp if warp is not None and inliers.sum() >= MIN_INLIERS else None


def _match_histogram(image: ImageArray, reference: ImageArray) -> ImageArray:
    """Apply the monotonic tone curve that gives `image` the histogram of `reference`."""
    counts = np.bincount(image.ravel(), minlength=256)
    quantiles = (counts.cumsum() - counts / 2) / image.size
    return cv2.LUT(image, np.quantile(reference, quantiles).round().astype(np.uint8))


def _downsample(image: ImageArray) -> NDArray[np.float32]:
    """Return 16 x 16 pixels, with a mean of zero in each channel."""
    pixels = cv2.resize(image, (16, 16), interpolation=cv2.INTER_AREA).astype(np.float32)
    return np.asarray(pixels - pixels.mean((0, 1)))


def _correlate(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Return the correlation of two zero-mean images, or 0 if either is uniform."""
    return float((first * second).mean() / (first.std() * second.std() + 1e-6))
