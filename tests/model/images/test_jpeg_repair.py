import numpy as np
import pytest
from PIL import ExifTags, Image

from model.errors import InputError
from model.images.decode import decode_image, open_image
from tests.tiny import encode_image

ENDINGS = {
    "nothing": b"",
    "a vendor's trailer": b"\0\0\x01\x0aImage_UTC_Data1700000000000SEFH\xff\xda\0\x02SEFT",
    "zeros": bytes(20_000),
}


@pytest.fixture(
    params=[{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}], ids=str
)
def jpeg(request):
    noise = np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encode_image(Image.fromarray(noise), "JPEG", exif=exif, **request.param)


def decode_pixels(data, min_side=1000):
    return np.asarray(decode_image(open_image(data), min_side))


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("min_side", [1000, 12])
def test_complete_scans_with_no_end_marker_decode_like_the_original(jpeg, ending, min_side):
    assert np.array_equal(
        decode_pixels(jpeg[:-2] + ENDINGS[ending], min_side), decode_pixels(jpeg, min_side)
    )


@pytest.mark.parametrize("ending", ["nothing", "a vendor's trailer"])
def test_incomplete_scans_are_an_error(jpeg, ending):
    markers = [
        index for index in range(1000, len(jpeg) - 500) if jpeg[index] == 0xFF and jpeg[index + 1]
    ]
    for end in [*range(1000, len(jpeg) - 500, 500), *markers]:
        with pytest.raises(InputError, match="truncated"):
            decode_pixels(jpeg[:end] + ENDINGS[ending])


def test_a_complete_file_may_be_padded_with_zeros(jpeg):
    assert np.array_equal(decode_pixels(jpeg + ENDINGS["zeros"]), decode_pixels(jpeg))


def test_half_a_download_padded_with_zeros_is_an_error(jpeg):
    with pytest.raises(InputError, match="truncated"):
        decode_pixels(jpeg[: len(jpeg) // 2] + ENDINGS["zeros"])
