import numpy as np
import pytest
from PIL import ExifTags, Image

from model.artifact.config import InkPreprocessing, PhotoPreprocessing
from model.images.decode import DEFAULT_LIMITS, open_image
from model.images.preprocessing import preprocess_image
from service.gallery.sync.content import ContentReader
from service.gallery.sync.header import compute_pixel_digest
from tests.service.cli.indexing import make_heic, make_xmp
from tests.tiny import encode_image

PHOTO = PhotoPreprocessing(size=16, short_edge=16)


def read_content(data, preprocessing=PHOTO):
    reader = ContentReader(preprocessing, DEFAULT_LIMITS, keep_originals=False)
    return reader.read(data, "a.jpg", None, open_image(data))


def make_noisy_image(size):
    random = np.random.default_rng(0)
    background = Image.fromarray(random.integers(0, 200, (3, 4, 3), np.uint8)).resize(size)
    return Image.fromarray(background + random.integers(0, 40, (size[1], size[0], 1), np.uint8))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_copy_and_model_input_are_oriented_once(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    data = encode_image(make_noisy_image((1600, 800)), kind, exif=exif)
    content, pixels = read_content(data)
    copy = open_image(content.image)
    assert (copy.format, copy.size, dict(copy.getexif())) == ("JPEG", (512, 1024), {})
    assert np.array_equal(pixels, preprocess_image(open_image(data), PHOTO))
    assert abs(pixels.astype(int) - preprocess_image(copy, PHOTO)).mean() < 2


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_copy_has_no_metadata_even_if_not_resized(kind):
    data = encode_image(
        make_noisy_image((1200, 900)), kind, quality=98, comment=b"private", xmp=b"<private/>"
    )
    content, _ = read_content(data)
    assert open_image(content.image).size == (1200, 900)
    assert b"private" not in content.image


def test_panorama_keeps_the_minimum_short_side():
    data = encode_image(make_noisy_image((4000, 400)), "JPEG", quality=95)
    content, _ = read_content(data)
    assert open_image(content.image).size == (3200, 320)


@pytest.mark.parametrize("size", [(1600, 1200), (4032, 3024), (5472, 3648)])
@pytest.mark.parametrize(
    "preprocessing", [InkPreprocessing(), PhotoPreprocessing(size=224)], ids=["ink", "photo"]
)
def test_model_input_equals_that_of_other_routes(preprocessing, size):
    data = encode_image(
        make_noisy_image((size[0] // 4, size[1] // 4)).resize(size), "JPEG", quality=90
    )
    content, pixels = read_content(data, preprocessing)
    assert np.array_equal(pixels, preprocess_image(open_image(data), preprocessing))
    assert 900 <= open_image(content.image).width <= 1280


def test_only_the_preview_of_a_heic_is_decoded():
    data = make_heic()
    content, pixels = read_content(data)
    assert np.array_equal(pixels, preprocess_image(open_image(data), PHOTO))
    assert (content.image, content.is_original) == (data, False)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF"])
def test_pixel_digest_depends_on_the_pixels_and_not_on_the_metadata(kind):
    image, exif = make_noisy_image((96, 64)), Image.Exif()
    exif[ExifTags.Base.Rating] = 5
    plain, rated = (
        encode_image(image, kind),
        encode_image(image, kind, exif=exif.tobytes(), xmp=make_xmp("")),
    )
    image.paste("red", (80, 56, 96, 64))
    assert plain != rated
    assert compute_pixel_digest(plain) == compute_pixel_digest(rated)
    assert compute_pixel_digest(plain) != compute_pixel_digest(encode_image(image, kind))
