"""Each item's image resized to 32 x 32 pixels, created once and cached in `gallery_sketches`."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from model.errors import InputError
from model.images.decode import ImageLimits, decode_image, open_image
from model.utils.batches import batched
from service.errors import ApiError
from service.gallery.duplicates.alignment import THUMBNAIL_SIDE, ImageBatch
from service.gallery.stores.queries.duplicates import (
    insert_thumbnails_32,
    read_smallest_images,
    read_thumbnails_32,
)
from service.gallery.stores.store import Store

_SHAPE = 3, THUMBNAIL_SIDE, THUMBNAIL_SIDE
_THUMBNAIL_BYTES = 3 * THUMBNAIL_SIDE**2
_READ_BATCH_SIZE = 8


def load_thumbnails_32(store: Store, limits: ImageLimits, row_ids: Sequence[int]) -> ImageBatch:
    """An item that was deleted, or cannot be decoded, gets noise, which matches nothing."""
    thumbnails = read_thumbnails_32(store, row_ids)
    if missing_ids := list(set(row_ids) - thumbnails.keys()):
        thumbnails |= _create_and_cache(store, limits, missing_ids)
    return to_image_batch(
        [
            thumbnails.get(row_id) or np.random.default_rng(row_id).bytes(_THUMBNAIL_BYTES)
            for row_id in row_ids
        ]
    )


def to_image_batch(thumbnails: Sequence[bytes]) -> ImageBatch:
    return np.frombuffer(b"".join(thumbnails), np.uint8).reshape(-1, *_SHAPE).astype(np.float32)


def create_thumbnail_32(file: bytes, limits: ImageLimits) -> bytes:
    """Return planar RGB bytes. The aspect ratio is not preserved."""
    image = decode_image(open_image(file, limits), 2 * THUMBNAIL_SIDE)
    resized = image.resize(_SHAPE[1:], Image.Resampling.BICUBIC).convert("RGB")
    return np.asarray(resized).transpose(2, 0, 1).tobytes()


def _create_and_cache(store: Store, limits: ImageLimits, row_ids: list[int]) -> dict[int, bytes]:
    thumbnails = {}
    for batch in batched(row_ids, _READ_BATCH_SIZE):
        for row_id, file in read_smallest_images(store, batch).items():
            with suppress(InputError):
                thumbnails[row_id] = create_thumbnail_32(file, limits)
    with suppress(ApiError):  # on a full disk, the next call creates them again
        insert_thumbnails_32(store, thumbnails)
    return thumbnails
