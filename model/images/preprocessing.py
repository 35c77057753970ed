"""Convert an opened image to the model's input, identically in training and in serving."""

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from model.artifact.config import InkPreprocessing, PhotoPreprocessing
from model.images import ink
from model.images.decode import decode_image
from model.images.resampling import resize_and_crop

Pixels = NDArray[np.uint8]


def preprocess_image(image: Image.Image, config: InkPreprocessing | PhotoPreprocessing) -> Pixels:
    """Return pixels of shape [size, size, channels]. The network applies `mean` and `std`."""
    return preprocess_decoded_image(decode_for_model(image, config), config)


def decode_for_model(
    image: Image.Image, config: InkPreprocessing | PhotoPreprocessing
) -> Image.Image:
    """Decode `image` at the lowest resolution that is sufficient for `config`."""
    if isinstance(config, InkPreprocessing):
        return decode_image(image, ink.WORKING_SIDE)
    # At twice the size, a JPEG's last downscaling uses the filter that the model was trained with.
    side = config.short_edge or config.size
    return decode_image(image, 2 * side, preview_side=side)


def preprocess_decoded_image(
    image: Image.Image, config: InkPreprocessing | PhotoPreprocessing
) -> Pixels:
    """Preprocess an image that `decode_for_model` returned."""
    if isinstance(config, InkPreprocessing):
        return preprocess_glyph(np.asarray(image), config)
    return preprocess_photo(image, config)


def preprocess_glyph(pixels: Pixels, config: InkPreprocessing) -> Pixels:
    if config.overview:
        return ink.normalize_glyph_with_overview(pixels, config.size)
    return ink.normalize_glyph(pixels, config.size)[..., None]


def preprocess_photo(image: Image.Image, config: PhotoPreprocessing) -> Pixels:
    """Resize an L or RGB image, and crop its centre."""
    size, short_edge = config.size, config.short_edge
    width = height = size
    if short_edge:
        width, height = (side * short_edge // min(image.size) for side in image.size)
    to_integer = round if config.rounded_crop else math.floor
    left, top = to_integer((width - size) / 2), to_integer((height - size) / 2)
    box = (left, top, left + size, top + size)
    cropped = resize_and_crop(image, (width, height), box, config.resample)
    return np.asarray(cropped if cropped.mode == "RGB" else cropped.convert("RGB"))


def to_preview_image(pixels: Pixels) -> Image.Image:
    """Convert preprocessed pixels to an image. For a glyph, it shows the cropped channel."""
    return Image.fromarray(pixels if pixels.shape[-1] == 3 else pixels[..., 0])
