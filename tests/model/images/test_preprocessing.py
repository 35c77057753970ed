import math
from typing import get_args

import numpy as np
import pytest
from PIL import Image

from model.artifact.config import PhotoPreprocessing
from model.images.preprocessing import preprocess_photo

FILTER_NAMES = get_args(PhotoPreprocessing.model_fields["resample"].annotation)


def preprocess_with_pillow(image, config):
    size = (config.size, config.size)
    if config.short_edge:
        size = tuple(side * config.short_edge // min(image.size) for side in image.size)
    to_integer = round if config.rounded_crop else math.floor
    left, top = (to_integer((side - config.size) / 2) for side in size)
    resized = image.resize(size, Image.Resampling[config.resample.upper()])
    return resized.crop((left, top, left + config.size, top + config.size)).convert("RGB")


@pytest.mark.parametrize("filter_name", FILTER_NAMES)
def test_resize_is_within_two_levels_of_pillow(filter_name):
    rng = np.random.default_rng(0)
    for _ in range(300):
        size = int(rng.integers(1, 64))
        config = PhotoPreprocessing(
            size=size,
            short_edge=[None, size, size + 7, max(1, size - 3)][rng.integers(4)],
            rounded_crop=bool(rng.integers(2)),
            resample=filter_name,
        )
        height, width = (int(rng.choice([size, 300 ** rng.random()])) for _ in range(2))
        # Saturated noise maximizes the overshoot that is clipped between the two passes.
        noise = 255 * rng.integers(0, 2, (height, width, 3)[: rng.integers(2, 4)], np.uint8)
        image = Image.fromarray(noise)
        difference = preprocess_photo(image, config).astype(int) - preprocess_with_pillow(
            image, config
        )
        assert np.abs(difference).max() <= 2, (image, config)


def test_resize_supports_an_image_that_pillow_stores_in_several_blocks():
    image = Image.radial_gradient("L").convert("RGB").resize((2600, 2000), Image.Resampling.NEAREST)
    config = PhotoPreprocessing(size=224, short_edge=224)
    difference = preprocess_photo(image, config).astype(int) - preprocess_with_pillow(image, config)
    assert np.abs(difference).max() <= 2
