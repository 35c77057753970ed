from functools import partial

import pytest
from PIL import Image, ImageDraw, ImageEnhance

from model.engines import photos
from model.images.decode import DEFAULT_LIMITS
from service.gallery.duplicates.edits import is_edited_version
from service.gallery.duplicates.pixels import are_duplicates
from tests.digits import load_sample_digits
from tests.service.gallery.duplicates.images import (
    DOCUMENTS,
    EDITS,
    crop_image,
    draw_payment,
    scale_image,
)
from tests.tiny import encode_image

is_duplicate = partial(are_duplicates, limits=DEFAULT_LIMITS)


@pytest.mark.parametrize("draw", DOCUMENTS)
def test_document_matches_its_copies_and_no_other_document(draw):
    image = draw(0)
    original, other = encode_image(image), encode_image(draw(1))
    for name, edit in EDITS.items():
        copy = edit(image)
        assert (is_duplicate(original, copy), is_duplicate(copy, other)) == (True, False), name


def test_one_digit_distinguishes_two_receipts():
    first, second = draw_payment(0), draw_payment(0)
    ImageDraw.Draw(first).text((100, 500), "No. 4137", "black", font_size=16)
    ImageDraw.Draw(second).text((100, 500), "No. 4187", "black", font_size=16)
    assert not is_duplicate(encode_image(first), encode_image(second))
    assert not is_edited_version(encode_image(first), encode_image(second), DEFAULT_LIMITS)


def test_photo_matches_its_copies():
    with Image.open(f"{photos.__path__[0]}/coffee.jpg") as photo:
        copies = [edit(photo) for edit in EDITS.values()]
        copies.append(encode_image(ImageEnhance.Brightness(photo).enhance(1.2), "JPEG"))
        copies.append(encode_image(scale_image(photo, 6), "JPEG"))
        assert [is_duplicate(copy, encode_image(photo)) for copy in copies] == [True] * 7


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (300, 200)])
def test_uniform_image_matches_itself(size):
    blank = Image.new("L", size, 90)
    assert is_duplicate(encode_image(blank), encode_image(blank, "JPEG"))
    assert is_duplicate(encode_image(blank), encode_image(Image.new("L", (900, 10), 90)))


def test_small_digit_matches_its_enlarged_copy():
    for pixels in load_sample_digits()[0][:40]:
        digit = Image.fromarray(pixels)
        assert is_duplicate(encode_image(digit), encode_image(scale_image(digit, 4), "JPEG"))


PHOTO_EDITS = {
    "deep crop": lambda image: crop_image(image, 0.4, 0.3, 0.05, 0.1),
    "quarter turn": lambda image: image.rotate(90, expand=True),
    "straightened": lambda image: crop_image(image.rotate(4, Image.BICUBIC), *[0.1] * 4),
    "greyscale": lambda image: image.convert("L"),
    "tone curve": lambda image: image.point(lambda level: 255 * (level / 255) ** 0.5),
}


@pytest.mark.parametrize("edit", PHOTO_EDITS)
def test_edited_photo_is_recognized_in_either_order(edit):
    with Image.open(f"{photos.__path__[0]}/coffee.jpg") as photo:
        files = encode_image(photo), encode_image(PHOTO_EDITS[edit](photo), "JPEG", quality=90)
    assert is_edited_version(*files, DEFAULT_LIMITS)
    assert is_edited_version(*files[::-1], DEFAULT_LIMITS)


def test_different_images_are_not_edited_versions():
    with Image.open(f"{photos.__path__[0]}/coffee.jpg") as photo:
        pairs = [(photo.copy(), Image.merge("RGB", photo.split()[::-1]))]
    pairs += [(draw(0), draw(1)) for draw in DOCUMENTS]
    pairs += [(Image.new("RGB", (9, 9), "red"), Image.new("RGB", (9, 9), "blue"))]
    results = [is_edited_version(*map(encode_image, pair), DEFAULT_LIMITS) for pair in pairs]
    assert results == [False] * 6
