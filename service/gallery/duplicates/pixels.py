"""The pixel test, which decides whether two images are duplicates."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from model.errors import InputError
from model.images.decode import ImageLimits, get_oriented_size, open_image
from model.runtime import PHOTO_DUPLICATE_THRESHOLDS
from service.gallery.duplicates.alignment import ImageBatch, estimate_crop
from service.gallery.duplicates.details import decode_for_comparison, have_same_details
from service.gallery.duplicates.thumbnails_32 import create_thumbnail_32, to_image_batch
from service.gallery.vector_index.arrays import Mask

MAX_BRIGHTNESS_CHANGE = 48  # grey levels
# An image counts as derived from the other if its four margins add up to MIN_CROP, or if the ratio
# of their widths is below MAX_WIDTH_RATIO.
MIN_CROP, MAX_WIDTH_RATIO = 0.05, 0.8


class PairResults(NamedTuple):
    """The result of the pixel test for each pair."""

    is_duplicate: Mask
    is_near_duplicate: Mask  # their thumbnails match, and their details do not
    is_derived: Mask  # [pairs, 2]: whether each is a cropped or a smaller version of the other


def compare_pixels(
    first: ImageBatch,
    second: ImageBatch,
    read_files: Callable[[int], tuple[bytes, bytes]],
    limits: ImageLimits,
    min_correlation: float,
) -> PairResults:
    """Compare pairs of 32 x 32 thumbnails, and `read_files(pair_index)` for those that match."""
    crop = estimate_crop(first, second)
    is_candidate = abs((first - second).mean((1, 2, 3))) <= MAX_BRIGHTNESS_CHANGE
    is_candidate &= crop.correlation >= min_correlation
    is_duplicate, is_derived = np.zeros_like(is_candidate), np.zeros((len(first), 2), bool)
    for pair in np.flatnonzero(is_candidate).tolist():
        files, margins = read_files(pair), crop.margins[pair]
        derived, source = (0, 1) if crop.second_is_source[pair] else (1, 0)
        with suppress(InputError):  # an image that was deleted, or exceeds the current limits
            images = [open_image(file, limits) for file in files]
            widths = np.array([get_oriented_size(image)[0] for image in images])
            is_derived[pair] = widths < MAX_WIDTH_RATIO * widths.max()
            is_derived[pair, derived] |= margins.sum() >= MIN_CROP
            is_duplicate[pair] = files[0] == files[1] or have_same_details(
                decode_for_comparison(images[derived]),
                decode_for_comparison(images[source]),
                margins,
            )
    return PairResults(is_duplicate, is_candidate & ~is_duplicate, is_derived)


def are_duplicates(first_file: bytes, second_file: bytes, limits: ImageLimits) -> bool:
    """Raises InputError if either file cannot be decoded."""
    files = first_file, second_file
    first, second = (to_image_batch([create_thumbnail_32(file, limits)]) for file in files)
    min_correlation = PHOTO_DUPLICATE_THRESHOLDS.min_correlation or 0
    results = compare_pixels(first, second, lambda _: files, limits, min_correlation)
    return bool(results.is_duplicate[0])
