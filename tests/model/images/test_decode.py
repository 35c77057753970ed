import struct
import subprocess
import sys
from io import BytesIO

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps

from model.errors import InputError, TooLargeError
from model.images.decode import ImageLimits, decode_image, encode_thumbnail, open_image
from tests.tiny import encode_image


def draw_reference():
    image = Image.new("L", (96, 64), 255)
    ImageDraw.Draw(image).line([(20, 12), (70, 12), (40, 56)], 0, 7)
    ImageDraw.Draw(image).rectangle((0, 48, 15, 63), 128)
    return image


def decode_to_array(data, mode="L", min_side=10_000):
    return np.asarray(decode_image(open_image(data), min_side).convert(mode), float)


def draw_with_alpha(colour):
    layer = Image.new("RGBA", draw_reference().size, colour)
    layer.putalpha(ImageOps.invert(draw_reference()))
    return layer


def draw_16_bit():
    return Image.fromarray(np.asarray(draw_reference()).astype(np.uint16) * 257)


def get_multi_frame_options():
    return {"save_all": True, "append_images": [ImageOps.flip(draw_reference()).convert("RGB")]}


VARIANTS = {
    **{
        name: lambda name=name: encode_image(draw_reference().convert("RGB"), name, quality=95)
        for name in ("PNG", "JPEG", "WEBP", "GIF", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")
    },
    **{
        f"several frames, {name}": lambda name=name: encode_image(
            draw_reference().convert("RGB"), name, **get_multi_frame_options()
        )
        for name in ("GIF", "PNG", "WEBP", "TIFF", "MPO")
    },
    "PGM": lambda: encode_image(draw_reference(), "PPM"),
    "16-bit PGM": lambda: encode_image(draw_16_bit(), "PPM"),
    "progressive": lambda: encode_image(draw_reference(), "JPEG", progressive=True),
    "CMYK": lambda: encode_image(draw_reference().convert("CMYK"), "JPEG"),
    "CMYK with a bad profile": lambda: encode_image(
        draw_reference().convert("CMYK"), "JPEG", icc_profile=b"x"
    ),
    "palette": lambda: encode_image(draw_reference().convert("RGB").quantize(4), bits=2),
    "16-bit PNG": lambda: encode_image(draw_16_bit()),
    "16-bit TIFF": lambda: encode_image(draw_16_bit(), "TIFF"),
    "float TIFF": lambda: encode_image(
        Image.fromarray(np.asarray(draw_reference(), np.float32) / 255), "TIFF"
    ),
    "dark on transparent": lambda: encode_image(draw_with_alpha("black")),
    "grey and alpha": lambda: encode_image(draw_with_alpha("black").convert("LA")),
    "opaque alpha": lambda: encode_image(draw_reference().convert("RGBA")),
    "broken EXIF": lambda: encode_image(
        draw_reference(), "JPEG", exif=b"Exif\0\0not a TIFF header"
    ),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_decodes_like_the_reference(variant):
    assert np.abs(decode_to_array(VARIANTS[variant]()) - draw_reference()).mean() < 2.5


def test_a_light_foreground_is_composited_on_black():
    assert np.array_equal(
        decode_to_array(encode_image(draw_with_alpha("white"))), ImageOps.invert(draw_reference())
    )


def test_a_16_bit_colour_key_is_transparent():
    assert decode_to_array(encode_image(draw_16_bit(), transparency=128 * 257))[60, 5] == 255


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_once(format, orientation):
    stored = draw_reference()
    exif = stored.getexif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode_image(draw_reference().convert("RGB"), format, exif=exif.tobytes())
    assert np.abs(decode_to_array(data) - ImageOps.exif_transpose(stored)).mean() < 4


def test_a_large_jpeg_is_decoded_small_but_not_too_small():
    assert decode_to_array(
        encode_image(draw_reference().resize((1600, 1200)), "JPEG"), min_side=200
    ).shape == (300, 400)


def encode_heic(orientation=1):
    """Encode 960 x 640 pixels, with a preview of 240 x 160."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = draw_reference().resize((960, 640)).convert("RGB")
    encoder_options = {"preset": "ultrafast"}
    return encode_image(
        image, "HEIF", thumbnails=[240], exif=exif.tobytes(), enc_params=encoder_options
    )


@pytest.mark.parametrize("orientation", [1, 2, 6])
def test_a_heic_gives_its_preview_only_when_that_is_large_enough(orientation):
    data = encode_heic(orientation)
    preview, full_size = decode_image(open_image(data), 160), decode_image(open_image(data), 161)
    assert (sorted(preview.size), sorted(full_size.size)) == ([160, 240], [640, 960])
    assert np.abs(np.asarray(preview, float) - full_size.resize(preview.size)).mean() < 3


def test_a_preview_with_another_rotation_is_skipped():
    data = encode_heic(orientation=3)
    # The `ipma` box ends with the preview's last property, its rotation. Index 0 is no property.
    start = data.index(b"ipma") - 4
    end = start + int.from_bytes(data[start : start + 4])
    stale = data[: end - 1] + bytes(1) + data[end:]
    assert decode_to_array(data, min_side=160).shape == (160, 240)
    assert np.array_equal(decode_to_array(stale, min_side=160), decode_to_array(data))


@pytest.mark.parametrize("trailer", [b"\0\0\1\0free" + b"cut", b"\0\0\0\x48free" + bytes(64)])
def test_the_preview_of_an_incomplete_heic_is_not_used(trailer):
    assert decode_to_array(encode_heic() + trailer, min_side=160).shape == (640, 960)


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"", "empty_image"),
        (b"hello", "not_an_image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not_an_image"),
        (encode_image(draw_reference())[:150], "damaged_image"),
        (encode_image(draw_reference(), "JPEG")[:-200], "damaged_image"),
        (encode_image(Image.new("L", (1, 101))), "bad_aspect_ratio"),
    ],
    ids=range(6),
)
def test_an_invalid_file_has_the_error_code_of_its_cause(data, code):
    with pytest.raises(InputError) as raised:
        decode_to_array(data)
    assert raised.value.code == code


def test_too_many_pixels_is_known_from_the_header():
    with pytest.raises(TooLargeError, match="96x64"):
        open_image(encode_image(draw_reference())[:60], ImageLimits(max_pixels=96 * 64 - 1))


def test_a_200_megapixel_jpeg_is_within_the_limits():
    jpeg = bytearray(encode_image(draw_reference().convert("RGB"), "JPEG"))
    size_offset = jpeg.index(b"\xff\xc0") + 5
    jpeg[size_offset : size_offset + 4] = struct.pack(">HH", 12240, 16320)
    assert decode_image(open_image(bytes(jpeg)), 448).size == (2040, 1530)


def test_a_file_that_would_take_too_much_memory_is_rejected_from_its_header():
    limits = ImageLimits(max_decode_bytes=96 * 64 * 12)
    assert open_image(encode_image(draw_reference().convert("RGB")), limits).size == (96, 64)
    with pytest.raises(TooLargeError, match="for this kind of file"):
        open_image(encode_image(draw_reference(), "WEBP"), limits)


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
@pytest.mark.parametrize("format", ["WEBP", "PNG", "JPEG"])
def test_a_valid_file_is_not_reported_as_corrupt_when_out_of_memory(format):
    script = """
import resource, sys, psutil
from model.images.decode import decode_image, open_image
data, limit = sys.stdin.buffer.read(), psutil.Process().memory_info().vms + (20 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
decode_image(open_image(data), 224)
"""
    options = {"progressive": True, "method": 0, "lossless": True, "compress_level": 1}
    data = encode_image(Image.new("RGB", (3500, 3500)), format, **options)
    result = subprocess.run([sys.executable, "-c", script], input=data, capture_output=True)
    assert result.stderr.splitlines()[-1] == b"MemoryError"


def test_a_thumbnail_is_small_and_has_no_location():
    exif = Image.Exif()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    small = Image.open(
        BytesIO(
            encode_thumbnail(encode_image(draw_reference().resize((900, 600)), "JPEG", exif=exif))
        )
    )
    assert small.size == (256, 171)
    assert not small.getexif()


def test_every_png_decodes_as_libpng_reads_it(test_data):
    files = sorted((test_data / "images" / "pngsuite").glob("*.png"))
    assert len(files) > 100
    for file in files:
        stored = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
        stored = np.atleast_3d(stored * (255 / np.iinfo(stored.dtype).max))
        alpha = stored[..., 3:] / 255 if stored.shape[2] == 4 else 1
        expected = stored[..., 2::-1] * alpha + 255 * (1 - alpha)
        if file.name not in ("tbbn0g04.png", "exif2c08.png"):  # OpenCV skips grey keys and EXIF
            assert np.abs(decode_to_array(file.read_bytes(), "RGB") - expected).max() < 2, file.name


@pytest.mark.parametrize(
    ("directory", "pattern"),
    [
        ("formats/pillow", "hopper.*"),
        ("formats/pillow", "pil_sample_*"),
        ("formats/pillow", "transparent.*"),
        ("exif-orientation", "Landscape_*"),
        ("exif-orientation", "Portrait_*"),
    ],
)
def test_real_files_of_one_image_decode_to_similar_pixels(test_data, directory, pattern):
    files = sorted((test_data / "images" / directory).glob(pattern))
    first, *others = (decode_to_array(file.read_bytes(), "RGB") for file in files)
    assert max(np.abs(other - first).mean() for other in others) < 9
