"""Find the small crop of one 32 x 32 thumbnail that correlates best with another."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ImageBatch = NDArray[np.float32]  # [images, channels, height, width]
Floats = NDArray[np.float32]
CropIndices = NDArray[np.intp]  # crops of one axis, as indices into _CROP_MATRICES

THUMBNAIL_SIDE = 32
COMPARED_SIDE = 16
MARGINS = np.linspace(0, 0.2, 13)  # the fractions that a crop may remove from each edge
_NOISE = 3 * COMPARED_SIDE**2  # a variance of one grey level, so that two uniform images match


def build_resampling_matrix(side: int, start_margin: float = 0, end_margin: float = 0) -> Floats:
    """Return the [side, THUMBNAIL_SIDE] triangle filter that crops and downsamples one axis."""
    start, end = THUMBNAIL_SIDE * start_margin, THUMBNAIL_SIDE * (1 - end_margin)
    step = (end - start) / side
    output_centres = start + step * (np.arange(side) + 0.5)
    input_centres = np.arange(THUMBNAIL_SIDE) + 0.5
    coverage = np.clip(np.minimum(input_centres - start, end - input_centres) + 0.5, 0, 1)
    weights = np.maximum(0, 1 - abs(input_centres - output_centres[:, None]) / step) * coverage
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


_MARGIN_PAIRS = np.array(list(product(MARGINS, MARGINS)))
# One matrix for each pair of margins; the first does not crop. With their Gram matrices and column
# sums, the correlation under every crop of an axis takes three small matrix products.
_CROP_MATRICES = np.array([build_resampling_matrix(COMPARED_SIDE, *pair) for pair in _MARGIN_PAIRS])
_GRAM_MATRICES = (_CROP_MATRICES.mT @ _CROP_MATRICES).reshape(len(_CROP_MATRICES), -1)
_COLUMN_SUMS = _CROP_MATRICES.sum(1)


class CropEstimate(NamedTuple):
    """For each pair, the crop of one image that best matches the other."""

    correlation: Floats  # of their pixels after the crop
    second_is_source: NDArray[np.bool_]  # whether the crop applies to the second image
    margins: NDArray[np.float64]  # [pairs, 4]: the fractions removed at left, top, right, bottom


def estimate_crop(first: ImageBatch, second: ImageBatch) -> CropEstimate:
    """Run two rounds of coordinate descent on x and y. The first tries each image as the source."""
    pair_count = len(first)
    source = np.concatenate([first, second]) - np.float32(128)
    target = _CROP_MATRICES[0] @ np.concatenate([second, first]) @ _CROP_MATRICES[0].T
    target -= target.mean((1, 2, 3), keepdims=True)
    _, y_crops, scores = _search_both_axes(source, target, np.zeros(len(source), np.intp))
    second_is_source = scores[pair_count:] > scores[:pair_count]
    rows = np.arange(pair_count) + pair_count * second_is_source
    x_crops, y_crops, scores = _search_both_axes(source[rows], target[rows], y_crops[rows])
    (left, right), (top, bottom) = _MARGIN_PAIRS[x_crops].T, _MARGIN_PAIRS[y_crops].T
    return CropEstimate(scores, second_is_source, np.stack([left, top, right, bottom], 1))


def _search_both_axes(
    source: ImageBatch, target: ImageBatch, y_crops: CropIndices
) -> tuple[CropIndices, CropIndices, Floats]:
    """Return the best x crops given `y_crops`, the best y crops given those, and their scores."""
    x_crops, _ = _search_x_axis(_CROP_MATRICES[y_crops][:, None] @ source, target)
    transposed = _CROP_MATRICES[x_crops][:, None] @ source.mT.copy()
    y_crops, scores = _search_x_axis(transposed, target.mT.copy())
    return x_crops, y_crops, scores


def _search_x_axis(source: ImageBatch, target: ImageBatch) -> tuple[CropIndices, Floats]:
    """`source` is already cropped in y, and each image of `target` has a mean of zero."""
    count, size = len(source), target[0].size
    source_rows = source.reshape(count, -1, THUMBNAIL_SIDE)
    target_rows = target.reshape(count, -1, COMPARED_SIDE)
    flat_crops = _CROP_MATRICES.reshape(len(_CROP_MATRICES), -1)
    covariance = (target_rows.mT @ source_rows).reshape(count, -1) @ flat_crops.T
    squares = (source_rows.mT.copy() @ source_rows).reshape(count, -1) @ _GRAM_MATRICES.T
    variance = squares - (source_rows.sum(1) @ _COLUMN_SUMS.T) ** 2 / size
    target_variance = (target_rows**2).sum((1, 2))[:, None]
    scores = (covariance + _NOISE) / np.sqrt((variance + _NOISE) * (target_variance + _NOISE))
    return scores.argmax(1), scores.max(1)
