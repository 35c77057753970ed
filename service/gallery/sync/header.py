"""Read the `Header` of an image file. The command does too, for files that it does not send."""

from hashlib import sha256
from io import BytesIO

from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile

from model.images.dates import read_capture_time, read_date_taken
from model.images.decode import (
    DEFAULT_LIMITS,
    ImageLimits,
    decode_image,
    get_oriented_size,
    open_image,
)
from model.images.embedded_metadata import read_embedded_metadata
from service.gallery.domain.sync_protocol import Header

_JPEG_START, _JPEG_END, _PNG_SIGNATURE = b"\xff\xd8\xff", b"\xff\xd9", b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_BAND_ROWS = 256  # hashed at a time, so that a large image is not copied


def read_header(image: Image.Image, file_name: str) -> Header:
    """Return all but `pixel_digest`, without decoding `image`."""
    width, height = get_oriented_size(image)
    return Header.model_construct(
        width=width,
        height=height,
        taken=read_date_taken(image, file_name),
        captured=read_capture_time(image) or "",
        fields=read_embedded_metadata(image),
        pixel_digest="",
    )


def compute_pixel_digest(data: bytes, limits: ImageLimits = DEFAULT_LIMITS) -> str:
    """Return a SHA-256 that stays the same when only the file's metadata is rewritten.

    It identifies a deleted image without retaining any of it. A JPEG or PNG is not decoded, and
    any other file only at its smallest size. Raises InputError if `data` is not a valid image.
    """
    image, digest, view = open_image(data, limits), sha256(), memoryview(data)
    if data.startswith(_JPEG_START):
        JpegImageFile(stream := BytesIO(data))  # reads up to the first scan
        digest.update(view[stream.tell() : data.find(_JPEG_END, stream.tell())])
    elif data.startswith(_PNG_SIGNATURE):
        offset, chunk_type = len(_PNG_SIGNATURE), b""
        while offset < len(data) and chunk_type != b"IEND":
            length, chunk_type = (
                int.from_bytes(view[offset : offset + 4]),
                data[offset + 4 : offset + 8],
            )
            if chunk_type in _PNG_PIXEL_CHUNKS:
                digest.update(view[offset + 8 : offset + 8 + length])
            offset += length + 12  # with its length, type and checksum
    else:
        image.info.pop("icc_profile", None)  # some tools strip it with the other metadata
        image = decode_image(image, 1)
        for top in range(0, image.height, _BAND_ROWS):
            bottom = min(top + _BAND_ROWS, image.height)
            digest.update(image.crop((0, top, image.width, bottom)).tobytes())
    return digest.hexdigest()
