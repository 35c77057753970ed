"""Decode an image file of any supported format to the pixels that a viewer displays."""

import math
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile
from pillow_heif import HeifImageFile, register_heif_opener

from model.errors import InputError, TooLargeError
from model.images import heif
from model.images.exif import read_exif
from model.images.hdr import read_hdr_profile, tone_map
from model.images.icc import convert_to_srgb
from model.images.jpeg_repair import load_unterminated
from model.images.memory import estimate_decoding_bytes

register_heif_opener(depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = None  # ImageLimits replaces this limit, with a clearer error

# Listed explicitly because Pillow's default list includes EPS, which starts Ghostscript.
FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "HEIF", "PPM", "JPEG2000")
THUMBNAIL_SIDE = 256

# ImageOps.exif_transpose also rewrites the EXIF block, and fails on some cameras' malformed ones.
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class ImageLimits:
    max_pixels: int = 120_000_000
    max_aspect_ratio: float = 100
    max_jpeg_pixels: int = 256_000_000  # a large JPEG is decoded at a fraction of its size
    max_decode_bytes: int = 1280 << 20


DEFAULT_LIMITS = ImageLimits()


def open_image(data: bytes, limits: ImageLimits = DEFAULT_LIMITS) -> Image.Image:
    """Parse only the header, so that a file over `limits` is rejected before it is decoded."""
    if not data:
        raise InputError("empty_image", "The file is empty. Send the bytes of an image.")
    try:
        image = Image.open(BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        raise InputError(
            "not_an_image",
            "The file is not an image, or its header is corrupt. "
            "Use PNG, JPEG, WebP, GIF, BMP, TIFF, AVIF, HEIC, JPEG 2000 or PPM.",
        ) from None
    except Exception as error:  # Pillow's plugins raise many exception types for a corrupt file
        # libwebp allocates its canvas here, before the size is known.
        required_bytes = limits.max_decode_bytes if data[8:12] == b"WEBP" else 0
        raise _translate_codec_error(error, required_bytes) from error
    check_size(image, limits)
    return image


def check_size(image: Image.Image, limits: ImageLimits) -> None:
    """Raise InputError if the current frame of `image` exceeds `limits`."""
    width, height = image.size
    max_pixels = limits.max_jpeg_pixels if isinstance(image, JpegImageFile) else limits.max_pixels
    if (required_bytes := estimate_decoding_bytes(image)) > limits.max_decode_bytes:
        max_pixels = min(max_pixels, width * height * limits.max_decode_bytes // required_bytes)
    if width * height > max_pixels:
        raise TooLargeError(
            "too_many_pixels",
            f"The image is {width}x{height}, over the limit of {max_pixels:,} pixels for this kind "
            "of file. Scale it down, or save it as a JPEG.",
        )
    if max(width, height) > min(width, height) * limits.max_aspect_ratio:
        raise InputError(
            "bad_aspect_ratio",
            f"The image is {width}x{height}, over the limit of {limits.max_aspect_ratio:g}:1 "
            "for the aspect ratio. Crop it.",
        )


def get_oriented_size(image: Image.Image) -> tuple[int, int]:
    """Return the width and height after EXIF orientation, without decoding `image`."""
    swaps_axes = _read_orientation(image) in (5, 6, 7, 8)
    if swaps_axes and image.format != "TIFF":  # Pillow has already oriented a TIFF's size
        return image.height, image.width
    return image.size


def decode_image(image: Image.Image, min_side: int, preview_side: int | None = None) -> Image.Image:
    """Decode an opened image to oriented, opaque, 8-bit L or sRGB in standard dynamic range.

    A JPEG may be downscaled, which is much faster, but both sides stay at least `min_side`. A HEIC
    may yield its embedded preview, if both sides are at least `preview_side` (default: `min_side`).
    This may close `image`, so read its metadata first.
    """
    required_bytes = estimate_decoding_bytes(image, min_side)
    if isinstance(image, HeifImageFile) and isinstance(image.fp, BytesIO):
        # pillow-heif itself skips a preview with another shape, crop, rotation or profile.
        is_complete = heif.is_complete(data := image.fp.getvalue()) and not _is_zero_padded(data)
        min_side = (preview_side or min_side) if is_complete else max(image.size)
    try:
        hdr_profile, icc_profile = read_hdr_profile(image), image.info.get("icc_profile")
        image = _load_pixels(image, min_side)
        transpose = _TRANSPOSE_BY_ORIENTATION.get(_read_orientation(image))
        image = _replace_image(image, _convert_to_8_bit(image))
        if hdr_profile:
            image = _replace_image(image, tone_map(image, hdr_profile))
        image = _replace_image(image, _remove_alpha(image))
        if icc_profile and not hdr_profile:
            image = _replace_image(image, convert_to_srgb(image, icc_profile))
        if image.mode == "CMYK":
            image = _replace_image(image, image.convert("RGB"))
    except Exception as error:
        raise _translate_codec_error(error, required_bytes) from error
    return image if transpose is None else _replace_image(image, image.transpose(transpose))


def encode_thumbnail(
    data: bytes, limits: ImageLimits = DEFAULT_LIMITS, side: int = THUMBNAIL_SIDE
) -> bytes:
    """Return a WebP of at most `side` pixels a side, with no metadata."""
    image = open_image(data, limits)
    image = decode_image(image, side, math.ceil(side * min(image.size) / max(image.size)))
    image.thumbnail((side, side))
    image = image.copy()  # an opened WebP needs its `info`
    image.info.clear()
    file = BytesIO()
    image.save(file, "WEBP", lossless=max(image.size) <= 64, method=2)
    return file.getvalue()


def _load_pixels(image: Image.Image, min_side: int) -> Image.Image:
    def load_downscaled(opened: Image.Image) -> Image.Image:
        opened.draft(None, (min_side, min_side))
        opened.load()
        return opened

    def load_jpeg(jpeg: bytes) -> Image.Image:
        return load_downscaled(Image.open(BytesIO(jpeg), formats=["JPEG"]))

    if not (isinstance(image, JpegImageFile) and isinstance(file := image.fp, BytesIO)):
        return load_downscaled(image)
    data = file.getvalue()
    if not _is_zero_padded(data):  # libjpeg would decode the zeros as pixels
        with suppress(OSError):
            return load_downscaled(image)
    image.close()
    if repaired := load_unterminated(data, image.layers, load_jpeg):
        return repaired
    raise OSError("scan data is missing")


def _is_zero_padded(data: bytes) -> bool:
    """An interrupted download into a preallocated file ends in zeros."""
    return data.endswith(bytes(64))


def _replace_image(old: Image.Image, new: Image.Image) -> Image.Image:
    """Return `new` and free the pixels of `old`, to limit the peak memory."""
    if new is not old:
        old.close()
    return new


def _translate_codec_error(error: Exception, required_bytes: int) -> Exception:
    """Codecs report a failed allocation as a corrupt file, so retry it to distinguish the two."""
    try:
        np.empty(required_bytes, np.uint8)
    except MemoryError:
        return MemoryError()
    if isinstance(error, MemoryError):
        return MemoryError()
    return InputError(
        "damaged_image", f"The image is truncated or corrupt ({error}). Save or send it again."
    )


def _read_orientation(image: Image.Image) -> int:
    exif = read_exif(image)
    try:
        return int(exif.get(ExifTags.Base.Orientation, 1)) if exif else 1
    except Exception:  # viewers ignore malformed EXIF
        return 1


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Scale integer and float modes to L."""
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        values = np.asarray(image)
        peak = values.max()
        is_16_bit = image.mode.startswith("I;16") or (image.format, image.mode) == ("PPM", "I")
        white = 65535 if peak > 255 or is_16_bit else 255 if peak > 1 else 1
        grey = Image.fromarray(np.nan_to_num(values * np.float32(255 / white)).round()).convert("L")
        if "transparency" in image.info:
            grey.putalpha(Image.fromarray(values != image.info["transparency"]))
        return grey
    return image


def _remove_alpha(image: Image.Image) -> Image.Image:
    """Composite on white, or on black if all visible pixels are light.

    Return mode L, RGB or CMYK.
    """
    if image.mode == "CMYK":
        return image
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    layer = image if image.mode == mode + "A" else image.convert(mode + "A")
    alpha = layer.getchannel("A")
    min_alpha, max_alpha = np.asarray(alpha.getextrema()).tolist()
    if min_alpha == 255:
        return layer.convert(mode)
    visible_mask = alpha.point([2 * level > max_alpha for level in range(256)])
    histogram = layer.convert("L").histogram(mask=visible_mask)
    is_all_light = sum(histogram[:160]) < 0.002 * sum(histogram)
    background = Image.new(mode, layer.size, "black" if is_all_light else "white")
    background.paste(layer, mask=alpha)
    return background
