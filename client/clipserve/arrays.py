"""Encodes NumPy arrays as PNG with zlib alone, so that the client does not depend on Pillow."""

import struct
import zlib
from typing import Any, Protocol, runtime_checkable

PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by channel count: grey, grey + alpha, RGB, RGBA


@runtime_checkable
class Array(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __array__(self) -> Any: ...


def is_single_image(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or (len(shape) == 3 and shape[2] in PNG_COLOR_TYPES)


def encode_png(array: Array) -> bytes:
    import numpy as np  # optional dependency: a caller that passes an array has it

    pixels = np.asarray(array)
    if not (is_single_image(pixels.shape) and pixels.size):
        raise ValueError(
            "An image array must have the shape (height, width) or (height, width, channels), "
            f"not {pixels.shape}."
        )
    max_value = _get_max_value(pixels)
    if max_value == 1:
        pixels = np.rint(255 * pixels.astype(np.float32))
    samples = np.ascontiguousarray(np.atleast_3d(pixels), ">u2" if max_value > 255 else "u1")
    height, width, channels = samples.shape
    bits = 8 * samples.itemsize
    header = struct.pack(">2I5B", width, height, bits, PNG_COLOR_TYPES[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.tobytes() for row in samples)  # PNG filter type 0: none
    chunks = {b"IHDR": header, b"IDAT": zlib.compress(rows, 1), b"IEND": b""}
    return b"\x89PNG\r\n\x1a\n" + b"".join(_encode_chunk(*chunk) for chunk in chunks.items())


def _get_max_value(pixels: Any) -> int:
    """Return the value of white for the dtype of `pixels`, and check that none exceeds it."""
    is_normalized = pixels.dtype.kind in "bf"
    max_value = 1 if is_normalized else 65535 if pixels.dtype.name == "uint16" else 255
    low, high = pixels.min(), pixels.max()
    if not 0 <= low <= high <= max_value:
        raise ValueError(
            f"{pixels.dtype} pixel values must range from 0 to {max_value}, not from {low} to "
            f"{high}. Scale them, or convert the array to uint8."
        )
    return max_value


def _encode_chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
