"""The `ink` preprocessing: normalize an image of a glyph to white on black, cropped and centred.

The foreground is whatever differs from the local background. The crop retains everything near the
glyph, including ruled lines and noise, because the network is trained to ignore them.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from model.images.arrays import Box, ImageArray, create_kernel, downsample, resize, to_grey

WORKING_SIDE = 320  # preserves a thin stroke, and a digit of 5% of the photo's height
DOWNSAMPLED_SIDE = 96  # sufficient to estimate the background and locate the glyph
TINY_SIDE = 32  # an image up to this size is assumed to have no shadows or ruled lines
MIN_CONTRAST = 10  # grey levels; lower contrast is not amplified, so a blank stays blank
GLYPH_FRACTION = 20 / 28  # the glyph's size relative to the output, as in MNIST


class _ImagePyramid(NamedTuple):
    image: ImageArray  # dark foreground on a light background
    downsampled: ImageArray
    factor: int  # the downsampling factor of `downsampled`


def normalize_glyph(image: ImageArray, size: int) -> NDArray[np.uint8]:
    """Convert grey [height, width] or RGB [height, width, 3] to [size, size]."""
    image = downsample(image, max(image.shape[:2]) // WORKING_SIDE)
    return _crop_glyph(_downsample_and_fix_polarity(image), size)


def normalize_glyph_with_overview(image: ImageArray, size: int) -> NDArray[np.uint8]:
    """Convert grey or RGB to [size, size, 2]: the cropped glyph, and the uncropped image.

    The crop suits handwriting. On signs and meters, where a bold digit fills the image, it
    often loses strokes, and the network learns to read the overview instead.
    """
    image = downsample(image, max(image.shape[:2]) // WORKING_SIDE)
    pyramid = _downsample_and_fix_polarity(to_grey(image))
    overview = resize(pyramid.downsampled, size, size)
    darkest, lightest, _, _ = cv2.minMaxLoc(_crop_centre(overview))
    gain = 255 / max(lightest - darkest, 2 * MIN_CONTRAST)
    overview = cv2.addWeighted(overview, -gain, overview, 0, gain * lightest)
    return np.asarray(cv2.merge([_crop_glyph(pyramid, size), overview]), np.uint8)


def _crop_glyph(pyramid: _ImagePyramid, size: int) -> NDArray[np.uint8]:
    foreground, factor = _subtract_background(pyramid.image, pyramid.downsampled), pyramid.factor
    coarse = foreground
    if factor > 1:  # dilated first, so that a thin stroke outweighs the background noise
        coarse = downsample(cv2.dilate(foreground, create_kernel(factor, factor)), factor)
    noise_floor = int(np.partition(coarse.ravel(), coarse.size // 4)[coarse.size // 4])
    denoised = cv2.subtract(coarse, noise_floor) if noise_floor else coarse  # type: ignore[call-overload]
    box, contrast = _locate_glyph(denoised)
    if box is None:
        return np.zeros((size, size), np.uint8)
    if factor > 1:
        y_scale = foreground.shape[0] / coarse.shape[0]
        x_scale = foreground.shape[1] / coarse.shape[1]
        box = Box(box.left * x_scale, box.top * y_scale, box.right * x_scale, box.bottom * y_scale)
        margin = (factor - 1) * 0.75  # added by the dilation
        box = Box(box.left + margin, box.top + margin, box.right - margin, box.bottom - margin)
    return _crop_and_scale(foreground, box, noise_floor + contrast // 10, size)


def _downsample_and_fix_polarity(image: ImageArray) -> _ImagePyramid:
    factor = math.ceil(max(image.shape[:2]) / DOWNSAMPLED_SIDE)
    downsampled = downsample(image, factor)
    if _is_light_on_dark(image, downsampled):
        image, downsampled = cv2.bitwise_not(image), cv2.bitwise_not(downsampled)
    return _ImagePyramid(image, downsampled, factor)


def _subtract_background(image: ImageArray, downsampled: ImageArray) -> ImageArray:
    """Return each pixel's difference from the background, as the maximum over the channels."""
    foreground: ImageArray
    if max(downsampled.shape[:2]) <= TINY_SIDE:
        foreground = downsampled.max((0, 1)) - image
    else:  # morphological closing removes strokes narrower than its kernel, but not shadows
        kernel_size = max(downsampled.shape[:2]) // 3 | 1
        dilated = cv2.dilate(downsampled, create_kernel(kernel_size, kernel_size))
        background = cv2.erode(dilated, create_kernel(kernel_size + 2, kernel_size + 2))
        foreground = cv2.subtract(cv2.resize(background, image.shape[1::-1]), image)
    if foreground.ndim == 2:
        return foreground
    red, green, blue = cv2.split(foreground)
    return cv2.max(cv2.max(red, green), blue)


def _is_light_on_dark(image: ImageArray, downsampled: ImageArray) -> bool:
    """Decide the polarity from two cues.

    The background has the level of the border and of most pixels, and the foreground skews the
    distribution.
    """
    grey = downsampled if downsampled.ndim == 2 else cv2.cvtColor(downsampled, cv2.COLOR_RGB2GRAY)
    darkest, lightest, _, _ = cv2.minMaxLoc(grey)
    total, inner = cv2.sumElems(grey)[0], grey[1:-1, 1:-1]
    border_mean = (total - cv2.sumElems(inner)[0]) / (grey.size - inner.size)
    background = (border_mean + 2 * total / grey.size) / 3
    level_cue = 1 - 2 * (background - darkest) / max(lightest - darkest, 1)
    if max(downsampled.shape[:2]) <= TINY_SIDE:
        return level_cue > 0
    thumbnail = cv2.resize(downsampled, (20, 20), interpolation=cv2.INTER_AREA)
    local_median = cv2.medianBlur(thumbnail, 9)
    high_pass = cv2.subtract(image, cv2.resize(local_median, image.shape[1::-1]), dtype=cv2.CV_32F)
    cubes = high_pass * high_pass * high_pass
    skew = sum(cv2.sumElems(cubes)) / (cv2.norm(cubes, cv2.NORM_L1) + 1)
    # Red on green is both lighter and darker. A light background then implies a dark foreground.
    return level_cue / 2 + skew > background / 200


def _locate_glyph(foreground: ImageArray) -> tuple[Box | None, int]:
    """Return the glyph's bounding box, or None for a blank image, and its contrast."""
    height, width = foreground.shape
    if max(height, width) <= TINY_SIDE:
        return _find_main_components_box(foreground, border_weight=1)
    without_lines = cv2.subtract(foreground, _detect_ruled_lines(foreground))
    box, contrast = _find_main_components_box(without_lines, border_weight=0.15)
    # The strokes of a tightly cropped digit also resemble ruled lines. Then the remainder has
    # low contrast, or reaches the border.
    if box and 3 * contrast > cv2.minMaxLoc(_crop_centre(foreground))[1]:
        margins = box.left / width, box.top / height, 1 - box.right / width, 1 - box.bottom / height
        if sum(margin < 1 / 12 for margin in margins) < 2:
            return box, contrast
    box, contrast = _find_main_components_box(foreground, border_weight=1)
    if box and _is_edge_shadow(box, height, width):
        return None, contrast
    return box, contrast


def _is_edge_shadow(box: Box, height: int, width: int) -> bool:
    """Detect the band that uneven lighting leaves on a blank image, which would be read as a 1."""
    is_tall = box.bottom - box.top > 0.8 * height
    is_narrow = box.right - box.left < max(height, width) / 5
    return is_tall and is_narrow and (box.left == 0) != (box.right == width)


def _detect_ruled_lines(foreground: ImageArray) -> ImageArray:
    """Return the long, nearly horizontal or vertical lines that touch the border."""
    height, width = foreground.shape
    # The dilation allows for a slight tilt.
    dilated = cv2.dilate(foreground, create_kernel(height // 16 | 1, width // 16 | 1))
    # A kernel longer than the image fits only where it extends past the border.
    horizontal = cv2.morphologyEx(dilated, cv2.MORPH_OPEN, create_kernel(1, int(1.4 * width) | 1))
    vertical = cv2.morphologyEx(dilated, cv2.MORPH_OPEN, create_kernel(int(1.9 * height) | 1, 1))
    return cv2.max(horizontal, vertical)


def _find_main_components_box(
    foreground: ImageArray, border_weight: float
) -> tuple[Box | None, int]:
    """Bound the largest connected component, those of similar size and adjacent fragments."""
    height, width = foreground.shape
    centre_peak = cv2.minMaxLoc(_crop_centre(foreground))[1]
    contrast = int(max(centre_peak, 0.4 * cv2.minMaxLoc(foreground)[1]))
    threshold = max(0.35 * contrast, MIN_CONTRAST / 2)
    _, mask = cv2.threshold(foreground, threshold, 1, cv2.THRESH_BINARY)
    components = []
    for x, y, w, h, area in cv2.connectedComponentsWithStats(mask)[2][1:].tolist():
        touches_border = x == 0 or y == 0 or x + w == width or y + h == height
        weight = area * (border_weight if touches_border else 1)
        components.append((weight, Box(x, y, x + w, y + h)))
    if not components:
        return None, contrast
    components.sort(reverse=True)
    largest_weight, box = components[0]
    for weight, component in components[1:]:
        gap = max(
            component.left - box.right,
            box.left - component.right,
            component.top - box.bottom,
            box.top - component.bottom,
        )
        is_adjacent = gap < max(box.right - box.left, box.bottom - box.top) / 4
        # Such a component may be a second digit.
        has_similar_height = component.bottom - component.top > 0.6 * (box.bottom - box.top)
        if weight > largest_weight * (0.05 if is_adjacent else 0.15 if has_similar_height else 0.3):
            box = Box(*map(min, box[:2], component[:2]), *map(max, box[2:], component[2:]))
    return box, contrast


def _crop_and_scale(
    foreground: ImageArray, box: Box, noise_floor: int, size: int
) -> NDArray[np.uint8]:
    side = max(round(max(box.right - box.left, box.bottom - box.top) / GLYPH_FRACTION), size // 2)
    left, top = round((box.left + box.right - side) / 2), round((box.top + box.bottom - side) / 2)
    shift = np.array([[1, 0, -left], [0, 1, -top]], np.float32)
    crop = cv2.warpAffine(foreground, shift, (side, side), flags=cv2.INTER_NEAREST)
    crop = cv2.subtract(crop, noise_floor)  # type: ignore[call-overload]
    scaled = resize(crop.astype(np.float32), size, size)
    min_peak = MIN_CONTRAST * min(1, 2 * size / side)  # downscaling dims a thin stroke
    peak = max(cv2.minMaxLoc(_crop_centre(scaled))[1], min_peak)
    return np.asarray(cv2.convertScaleAbs(scaled, alpha=255 / peak), np.uint8)


def _crop_centre(image: ImageArray) -> ImageArray:
    rows, columns = image.shape[0] // 8, image.shape[1] // 8
    return image[rows : image.shape[0] - rows, columns : image.shape[1] - columns]
