from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clipserve.arrays import encode_png

SEVEN = Path(__file__).parents[2] / "examples/seven.jpg"


def round_trip(array):
    with Image.open(BytesIO(encode_png(array))) as image:
        return np.asarray(image)


@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
def test_every_layout_keeps_its_pixels(channels):
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, *channels), np.uint8)
    for array in pixels, pixels.astype(np.int64), pixels / 255, np.asfortranarray(pixels):
        assert np.array_equal(round_trip(array), pixels.squeeze())
    assert np.array_equal(round_trip(pixels[::-1, ::2]), pixels[::-1, ::2].squeeze())


def test_16_bit_and_binary_images():
    pixels = np.array([[0, 300, 65535]], np.uint16)
    assert np.array_equal(round_trip(pixels), pixels)
    assert round_trip(pixels > 0).tolist() == [[0, 255, 255]]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 32, 32), np.uint8), "shape"),
        (np.zeros(784, np.uint8), "shape"),
        (np.zeros((0, 5), np.uint8), "shape"),
        (np.full((8, 8), 16.0), "from 0 to 1"),
        (np.full((8, 8), np.nan), "from 0 to 1"),
        (np.full((8, 8), -1), "from 0 to 255"),
    ],
)
def test_an_invalid_array_is_rejected(array, cause):
    with pytest.raises(ValueError, match=cause):
        encode_png(array)


def test_arrays_are_accepted_and_returned(client):
    with Image.open(SEVEN) as image:
        pixels = np.asarray(image.resize((200, 200 * image.height // image.width)))
    assert client.classify(pixels).label == "7"
    result = client.embed_images(np.stack([pixels] * 4))
    vectors = np.asarray(result)
    assert (vectors.shape, vectors.dtype) == ((4, client.model().dim), np.float32)
    assert np.allclose(vectors, result.embeddings)
    with pytest.raises(TypeError, match="list of images"):
        client.classify_many(pixels)  # each of its rows is a valid 2D image
