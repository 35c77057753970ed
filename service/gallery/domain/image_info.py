"""Fills an item's size and date from the header of its source file."""

import sys
from contextlib import suppress

from PIL import Image

from model.errors import InputError
from model.images.dates import read_date_taken
from model.images.decode import ImageLimits, get_oriented_size, open_image
from service.gallery.domain.fields import DATE_FIELD, merge_metadata
from service.gallery.domain.items import Item

_NO_LIMITS = ImageLimits(sys.maxsize, sys.maxsize, sys.maxsize, sys.maxsize)  # nothing is decoded


def add_image_size(item: Item, file: bytes) -> Item:
    """Return `item` with the size of `file`, and its dimensions if it can be opened."""
    try:
        return _set_size(item, open_image(file, _NO_LIMITS), file)
    except InputError:
        return item._replace(bytes=len(file))


def add_upload_info(item: Item, file: bytes) -> Item:
    """Return `item` with the size and dimensions of `file`, and its date unless already set."""
    image = open_image(file, _NO_LIMITS)
    if DATE_FIELD not in item.metadata and (taken := read_date_taken(image, item.name)):
        with suppress(ValueError):  # the user's metadata is at the size limit
            item = item._replace(metadata=merge_metadata(item.metadata, {DATE_FIELD: taken}))
    return _set_size(item, image, file)


def _set_size(item: Item, image: Image.Image, file: bytes) -> Item:
    width, height = get_oriented_size(image)
    return item._replace(width=width, height=height, bytes=len(file))
