"""Converts an image from its embedded ICC profile to sRGB, which models and browsers assume."""

import hashlib
import threading
from io import BytesIO
from itertools import product

import numpy as np
from cachetools import LRUCache, cached
from PIL import Image, ImageCms

# Vendors' sRGB profiles differ from each other by up to this many levels.
MAX_SRGB_DIFFERENCE = 2
_TEST_COLOURS = np.array([list(product((32, 96, 160, 224), repeat=3))], np.uint8)


def convert_to_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """Convert a CMYK or RGB `image`, the latter in place. Return any other image unchanged."""
    if image.mode not in ("CMYK", "RGB") or not (
        transform := _build_transform(profile, image.mode)
    ):
        return image
    return transform.apply(image, image if image.mode == "RGB" else None)


# The key is a hash, so that the cache does not retain uploaded profiles, which can be large.
@cached(
    LRUCache(8), lambda profile, mode: (hashlib.sha256(profile).digest(), mode), threading.Lock()
)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return None if `profile` is sRGB, or is invalid for `mode`, which viewers ignore too."""
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(BytesIO(profile), srgb, mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    if mode == "RGB":
        converted = np.asarray(transform.apply(Image.fromarray(_TEST_COLOURS)), int)
        if np.abs(converted - _TEST_COLOURS).max() <= MAX_SRGB_DIFFERENCE:
            return None
    return transform
