"""Read an opened image's EXIF without decoding its pixels."""

from contextlib import suppress

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngStream

_METADATA_CHUNKS = (b"eXIf", b"iTXt", b"tEXt", b"zTXt")
_CHECKSUM_BYTES = 4


def read_exif(image: Image.Image) -> Image.Exif | None:
    """Return the EXIF, or None if it is missing or corrupt. This adds any XMP to `image.info`."""
    if isinstance(image, PngImageFile) and "exif" not in image.info:
        with suppress(Exception):  # decoding reports a corrupt file
            _read_chunks_after_pixels(image)
    if not image.info:  # getexif() would add 20% to the decoding time of a small PNG
        return None
    try:
        return Image.Image.getexif(image)  # PngImageFile.getexif() would decode the pixels
    except Exception:  # Pillow raises many exception types
        return None


def _read_chunks_after_pixels(image: PngImageFile) -> None:
    """Parse the metadata chunks after IDAT, which Pillow reads only when it decodes the pixels."""
    if not (image.fp and image.tile):
        return
    chunks = PngStream(image.fp)
    image.fp.seek(image.tile[0].offset - 8)  # the header of the first IDAT chunk
    chunk_type = b""
    while chunk_type != b"IEND":
        chunk_type, start, length = chunks.read()
        if chunk_type in _METADATA_CHUNKS:
            chunks.call(chunk_type, start, length)
        image.fp.seek(start + length + _CHECKSUM_BYTES)
    image.info |= chunks.im_info
