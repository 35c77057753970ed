"""Compare two images at high resolution, once their thumbnails are known to match.

Two receipts of one shop differ strongly in a few small regions. A duplicate differs slightly
everywhere, and most where the contrast is high. So the images are aligned, and each difference is
divided by the local contrast. `derived` is the image that may be a crop of `source`.
"""

from collections.abc import Iterable
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from model.images.arrays import ImageArray
from model.images.decode import decode_image

# [3, 3], from `derived` to `source`, in coordinates that span 0 to 1 on both axes of each image.
AffineTransform = NDArray[np.float64]

COMPARED_LONG_SIDE = 1024
MAX_DIFFERENCE = 0.35  # of the contrast. JPEG at quality 40 gives 0.2, and a changed digit 0.6.
MIN_OVERLAP = 0.95
MAX_CORRECTION = 0.2  # of an image's size; an alignment that moves further has diverged
FINE_SIGMA = 1.0  # in pixels; it removes resampling and compression artifacts
COARSE_SIGMA = 4.0  # a change at a larger scale is one of tone, not of content
NEIGHBOURHOOD = np.ones((9, 9), np.uint8)
NOISE = 20  # grey levels, added to the contrast
_ECC_CRITERIA = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-5)


def decode_for_comparison(image: Image.Image, mode: str = "L") -> ImageArray:
    """Decode an opened image, reduced by an integer factor to about COMPARED_LONG_SIDE."""
    min_side = max(1, COMPARED_LONG_SIDE * min(image.size) // max(image.size))
    decoded = decode_image(image, min_side).convert(mode)
    return np.asarray(decoded.reduce(max(1, max(decoded.size) // COMPARED_LONG_SIDE)))


def have_same_details(
    derived: ImageArray, source: ImageArray, margins: Iterable[float] = (0, 0, 0, 0)
) -> bool:
    """`derived` is roughly `source` without these fractions of its left, top, right and bottom."""
    left, top, right, bottom = margins
    transform = np.array([[1 - left - right, 0, left], [0, 1 - top - bottom, top], [0, 0, 1]])
    for side in (64, 128, 256):
        transform = _refine_transform(derived, source, transform, side)
    if _compute_max_difference(derived, source, transform, 256) > MAX_DIFFERENCE:
        return False  # rejects most pairs before the slow steps
    transform = _refine_transform(derived, source, transform, 512)
    return _compute_max_difference(derived, source, transform, COMPARED_LONG_SIDE) <= MAX_DIFFERENCE


def _refine_transform(
    derived: ImageArray, source: ImageArray, transform: AffineTransform, side: int
) -> AffineTransform:
    """Maximize the enhanced correlation (ECC). Returns `transform` if that does not converge."""
    derived, source = _resize_to_common_scale(derived, source, transform, side)
    initial_warp = _to_pixel_warp(transform, derived, source)
    filtered = _filter_band_pass(derived), _filter_band_pass(source)
    try:
        _, warp = cv2.findTransformECC(
            *filtered, initial_warp, cv2.MOTION_AFFINE, _ECC_CRITERIA, np.array([]), 1
        )
    except cv2.error:
        return transform
    source_to_unit = np.linalg.inv(_build_unit_to_pixels(source))
    refined = source_to_unit @ np.vstack([warp, [0, 0, 1]]) @ _build_unit_to_pixels(derived)
    return refined if abs(refined - transform).max() < MAX_CORRECTION else transform


def _compute_max_difference(
    derived: ImageArray, source: ImageArray, transform: AffineTransform, side: int
) -> float:
    """Return the largest difference between the aligned images, relative to the local contrast.

    A thin border that only `derived` has is ignored.
    """
    derived, source = _resize_to_common_scale(derived, source, transform, side)
    pixel_warp = _to_pixel_warp(transform, derived, source)
    warp = partial(cv2.warpAffine, M=pixel_warp, dsize=derived.shape[::-1])
    overlap = warp(np.ones_like(source), flags=cv2.WARP_INVERSE_MAP)
    if overlap.mean() < MIN_OVERLAP:
        overlap[:] = 1  # a wide border is compared too, so that it matches only if it is blank
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC
    aligned = warp(source, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    first, second = _equalize_and_filter(derived, aligned)
    local_max = cv2.dilate(np.maximum(first, second), NEIGHBOURHOOD)
    local_min = cv2.erode(np.minimum(first, second), NEIGHBOURHOOD)
    differences = abs(first - second) / (local_max - local_min + NOISE)
    interior = cv2.erode(overlap, NEIGHBOURHOOD, borderValue=0)
    return float((differences * interior).max())


def _equalize_and_filter(*pair: ImageArray) -> tuple[ImageArray, ImageArray]:
    """Return both images band-pass filtered, at equal brightness and contrast.

    The darker image is the one scaled, so that its highlights are clipped as the other's were.
    """
    darker, lighter = sorted(pair, key=np.mean)
    brightened = cv2.convertScaleAbs(darker, alpha=(lighter.mean() + 1) / (darker.mean() + 1))
    first, second = _filter_band_pass(brightened), _filter_band_pass(lighter)
    return first * ((second.std() + 1) / (first.std() + 1)), second


def _filter_band_pass(image: ImageArray) -> ImageArray:
    """Return a difference of Gaussians."""
    levels = image.astype(np.float32)
    fine, coarse = (cv2.GaussianBlur(levels, (0, 0), sigma) for sigma in (FINE_SIGMA, COARSE_SIGMA))
    return cv2.subtract(fine, coarse)


def _resize_to_common_scale(
    derived: ImageArray, source: ImageArray, transform: AffineTransform, side: int
) -> tuple[ImageArray, ImageArray]:
    """Reduce both to `side`, or to the resolution of the coarser one. Neither is enlarged."""
    size, crop_fraction = np.array(derived.shape[::-1]), transform.diagonal()[:2]
    size = np.minimum(size * min(1, side / size.max()), source.shape[::-1] * crop_fraction)
    return _resize_image(derived, size), _resize_image(source, size / crop_fraction)


def _resize_image(image: ImageArray, size: NDArray[np.float64]) -> ImageArray:
    width, height = np.maximum(size.round(), 1).astype(int)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def _to_pixel_warp(
    transform: AffineTransform, derived: ImageArray, source: ImageArray
) -> NDArray[np.float32]:
    """Return `transform` as OpenCV's [2, 3] matrix in pixel coordinates."""
    derived_to_unit = np.linalg.inv(_build_unit_to_pixels(derived))
    return (_build_unit_to_pixels(source) @ transform @ derived_to_unit)[:2].astype(np.float32)


def _build_unit_to_pixels(image: ImageArray) -> AffineTransform:
    height, width = image.shape
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])
