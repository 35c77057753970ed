"""Estimate from an image's header the peak memory of decoding and preprocessing it."""

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

# Peak bytes per pixel, as `python -m bench.decoding_memory` measures them, rounded up.
_BYTES_BY_FORMAT = {"HEIF": 12, "AVIF": 18, "WEBP": 20, "JPEG2000": 28}
_BYTES_BY_MODE = {"1": 4, "L": 4, "LA": 8, "P": 11, "RGB": 11, "RGBA": 11, "CMYK": 16}
_DEFAULT_MODE_BYTES = 20  # of 16 bits or more
_TIFF_STRIP_BYTES = 2  # a file may be one strip, which libtiff holds beside the image
DEFAULT_MIN_SIDE = 1024  # enough for a model of up to 512 px, and for a thumbnail


def estimate_decoding_bytes(image: Image.Image, min_side: int = DEFAULT_MIN_SIDE) -> int:
    """Return an upper estimate of the bytes that `decode_image(image, min_side)` allocates."""
    pixel_count = image.width * image.height
    if isinstance(image, JpegImageFile):
        return _estimate_jpeg_bytes(image, min_side)
    bytes_per_pixel = _BYTES_BY_MODE.get(image.mode, _DEFAULT_MODE_BYTES)
    if image.format == "TIFF":
        bytes_per_pixel += _TIFF_STRIP_BYTES
    if "transparency" in image.info:  # a colour key, which takes a copy with an alpha channel
        bytes_per_pixel += 4
    return pixel_count * max(bytes_per_pixel, _BYTES_BY_FORMAT.get(image.format or "", 0))


def _estimate_jpeg_bytes(image: JpegImageFile, min_side: int) -> int:
    """For a multi-scan file, such as a progressive one, libjpeg buffers two bytes per sample."""
    pixel_count = image.width * image.height
    sampling_factors = [horizontal * vertical for _, horizontal, vertical, _ in image.layer] or [1]
    coefficient_bytes = 2 * pixel_count * sum(sampling_factors) // max(*sampling_factors, 1)
    reduction = max([1, *(scale for scale in (2, 4, 8) if min(image.size) >= scale * min_side)])
    return coefficient_bytes + _BYTES_BY_MODE["RGB"] * pixel_count // reduction**2
