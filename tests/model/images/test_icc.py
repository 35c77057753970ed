import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from model.images.decode import decode_image, encode_thumbnail, open_image
from service.gallery.sync.header import compute_pixel_digest
from tests.tiny import encode_image

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The XYZ coordinates of Display P3's primaries. It has the transfer curve of sRGB.
P3_PRIMARIES = {
    b"rXYZ": (0.5151, 0.2412, -0.0011),
    b"gXYZ": (0.2920, 0.6922, 0.0419),
    b"bXYZ": (0.1571, 0.0666, 0.7841),
}
SRGB_RED, P3_RED = (255, 0, 0), (234, 51, 35)  # the same colour


def create_profile(primaries):
    profile = bytearray(SRGB)
    for tag, coordinates in primaries.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(x * 2**16) for x in coordinates))
    return bytes(profile)


def decode_colour(data):
    return decode_image(open_image(data), 64).getpixel((8, 8))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_wide_gamut_file_decodes_to_srgb(format):
    image = Image.new("RGB", (64, 64), P3_RED)
    data = encode_image(image, format, icc_profile=create_profile(P3_PRIMARIES))
    assert decode_colour(data) == pytest.approx(SRGB_RED, abs=12)


@pytest.mark.parametrize("mode", ["P", "RGBA"])
def test_profile_applies_to_a_palette_and_under_transparency(mode):
    image = Image.new("RGB", (64, 64), P3_RED).quantize().convert(mode)
    if mode == "RGBA":
        image.putpixel((0, 0), (0, 0, 0, 0))
    data = encode_image(image, icc_profile=create_profile(P3_PRIMARIES))
    assert decode_colour(data) == pytest.approx(SRGB_RED, abs=3)
    assert decode_colour(encode_thumbnail(data)) == pytest.approx(SRGB_RED, abs=3)


@pytest.mark.parametrize("profile", [SRGB, SRGB[:200], b"x"], ids=["sRGB", "truncated", "invalid"])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_srgb_or_invalid_profile_changes_no_pixel(profile, mode):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    image = Image.fromarray(pixels).convert(mode)
    decoded = decode_image(open_image(encode_image(image, icc_profile=profile)), 16)
    assert decoded.tobytes() == image.tobytes()


@pytest.mark.parametrize("format", ["WEBP", "TIFF", "HEIF"])
def test_pixel_digest_does_not_depend_on_the_profile(format):
    image = Image.new("RGB", (64, 64), P3_RED)
    tagged = encode_image(image, format, icc_profile=create_profile(P3_PRIMARIES))
    assert compute_pixel_digest(tagged) == compute_pixel_digest(encode_image(image, format))
