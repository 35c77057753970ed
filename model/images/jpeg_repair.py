"""Decode a JPEG that has all its scan data but no end marker, like some phones' panoramas."""

import re
from collections.abc import Callable

from PIL import Image

START_OF_SCAN, END_OF_IMAGE = 0xDA, b"\xff\xd9"
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")  # not an escaped 0xFF or a restart marker
_FILLER_DATA = bytes(range(0, 255, 7))  # from 0, which completes an escape if the data ends in 0xFF
_FILLER = _FILLER_DATA + b"".join(
    bytes([0xFF, restart]) + _FILLER_DATA for restart in range(0xD0, 0xD8)
)


def load_unterminated(
    data: bytes, component_count: int, load: Callable[[bytes], Image.Image]
) -> Image.Image | None:
    """Return the image decoded by `load`, or None if scan data is missing.

    Given an end marker, libjpeg silently fills in missing data. So the file is decoded with two
    different endings, and is complete only if they give the same pixels.
    """
    if not (end := _find_end_of_last_scan(data, component_count)):
        return None
    # Trailing zeros would be decoded as data, but up to four may belong to the scan.
    scans = data[: min(end, len(data[:end].rstrip(b"\0")) + 4)]
    image = load(scans + END_OF_IMAGE)
    return image if image.tobytes() == load(scans + _FILLER + END_OF_IMAGE).tobytes() else None


def _find_end_of_last_scan(data: bytes, component_count: int) -> int | None:
    """Return the end offset of the scan that completes all 64 coefficients of every component."""
    complete, position = set[tuple[int, int]](), 2
    while marker := _MARKER.search(data, position):
        if len(complete) >= 64 * component_count:
            return marker.start()
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if marker[0][1] == START_OF_SCAN and len(header := data[marker.end() + 3 : position]) > 3:
            first, last, precision = header[-3:]
            if not precision & 0x0F:  # a progressive file sends its lowest bits last
                complete |= {
                    (component, index)
                    for component in header[:-3:2]
                    for index in range(first, last + 1)
                }
    return len(data) if len(complete) >= 64 * component_count else None
