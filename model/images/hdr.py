"""Tone mapping from HDR (PQ or HLG) to sRGB, with the formulas of ITU-R BT.2100."""

from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from typing import NamedTuple

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageFilter

Colours = NDArray[np.float64]  # [colours, RGB]

PQ, HLG = 16, 18  # transfer characteristics in ITU-T H.273, which also numbers the primaries below
_TO_SRGB_PRIMARIES = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # 2020
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}
REFERENCE_WHITE_NITS = 203
KNEE = 0.8  # fraction of the reference white, above which luminance is compressed
LUT_SIZE = 65
_PNG_CICP_HEADER = b"\0\0\0\4cICP"  # the chunk's length and type


class HdrProfile(NamedTuple):
    primaries: int
    transfer: int


def read_hdr_profile(image: Image.Image) -> HdrProfile | None:
    """Return the profile of an HDR HEIC, AVIF or PNG that is not yet decoded, and otherwise None.

    Pillow reports the colour profile of neither AVIF nor PNG.
    """
    if not isinstance(file := getattr(image, "fp", None), BytesIO):
        return None
    profile = nclx = None
    if image.format == "HEIF":
        nclx = image.info.get("nclx_profile")
    elif image.format == "AVIF":  # libheif parses the container, and needs no AV1 decoder for that
        with suppress(ValueError, SyntaxError, RuntimeError, EOFError):  # libavif may accept it
            nclx = pillow_heif.open_heif(file.getvalue()).info.get("nclx_profile")
    elif image.format == "PNG" and (tiles := getattr(image, "tile", None)):
        _, _, chunk = file.getvalue()[: tiles[0].offset].partition(_PNG_CICP_HEADER)
        profile = HdrProfile(*chunk[:2]) if chunk[1:] else None
    if nclx:
        profile = HdrProfile(nclx["color_primaries"], nclx["transfer_characteristics"])
    return profile if profile and profile.transfer in (PQ, HLG) else None


def tone_map(image: Image.Image, profile: HdrProfile) -> Image.Image:
    """Return `image` in sRGB. An alpha channel is preserved."""
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return (image if image.mode == mode else image.convert(mode)).filter(_build_lut(profile))


@lru_cache(maxsize=8)  # a table takes 3 MB, and a file may declare any of 256 primaries
def _build_lut(profile: HdrProfile) -> ImageFilter.Color3DLUT:
    blue, green, red = np.indices([LUT_SIZE] * 3).reshape(3, -1) / (LUT_SIZE - 1)
    signal = np.stack([red, green, blue], 1)
    nits = _pq_to_nits(signal) if profile.transfer == PQ else _hlg_to_nits(signal)
    matrix = np.array(_TO_SRGB_PRIMARIES.get(profile.primaries, np.eye(3)))
    linear = _compress_highlights(np.maximum(nits @ matrix.T, 0) / REFERENCE_WHITE_NITS)
    srgb = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return ImageFilter.Color3DLUT(LUT_SIZE, srgb.astype(np.float32))


def _pq_to_nits(signal: Colours) -> Colours:
    power = signal ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    return np.asarray(10_000 * ratio ** (1 / 0.1593017578125))


def _hlg_to_nits(signal: Colours) -> Colours:
    """Return the luminance on the reference display, whose peak is 1,000 nits."""
    logarithmic_segment = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, logarithmic_segment)
    luminance = scene @ np.array([0.2627, 0.6780, 0.0593])
    return np.asarray(1000 * luminance[:, None] ** 0.2 * scene)


def _compress_highlights(linear: Colours) -> Colours:
    """Apply Reinhard's curve above KNEE."""
    excess = np.maximum(linear - KNEE, 0) / (1 - KNEE)
    return np.asarray(np.minimum(linear, KNEE) + (1 - KNEE) * excess / (1 + excess))
