from io import BytesIO

import numpy as np
import pillow_heif
import pytest
from PIL import Image, PngImagePlugin

from model.images.decode import decode_image, encode_thumbnail, open_image
from model.images.hdr import HLG, PQ
from tests.tiny import encode_image

COLOURS = [(0, 0, 0), (40, 40, 40), (118, 118, 118), (200, 60, 40), (70, 150, 60), (60, 90, 190)]
SRGB_TO_BT2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]]
BT2020 = 9  # in ITU-T H.273
HDR_FORMATS = ["HEIF", "AVIF", "PNG"]


def nits_to_pq(nits):
    power = (nits / 10_000) ** (2610 / 16384)
    return ((3424 + 2413 * 32 * power) / (4096 + 2392 * 32 * power)) ** (2523 / 32)


def nits_to_hlg(nits):
    luminance = np.maximum(nits @ [0.2627, 0.6780, 0.0593], 1e-9)[:, None] / 1000
    scene = nits / 1000 / luminance ** (0.2 / 1.2)
    logarithmic = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), logarithmic)


def encode_hdr(nits, transfer, format, alpha=None):
    """Encode a patch of 32 x 32 pixels for each row of `nits`, with an optional alpha for each."""
    signal = nits_to_pq(nits) if transfer == PQ else nits_to_hlg(nits)
    if alpha:
        signal = np.column_stack([signal, alpha])
    signal = signal[None].repeat(32, 0).repeat(32, 1)
    if format == "HEIF":
        mode, pixels = "RGBA;16" if alpha else "RGB;16", (65535 * signal).astype("<u2")
        heif = pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes())
        profile = {"color_primaries": BT2020, "matrix_coefficients": BT2020}
        heif.save(file := BytesIO(), quality=95, transfer_characteristics=transfer, **profile)
        return file.getvalue()
    image = Image.fromarray((255 * signal).round().astype(np.uint8))
    if format == "PNG":
        chunks = PngImagePlugin.PngInfo()
        chunks.add(b"cICP", bytes([BT2020, transfer, 0, 1]))
        return encode_image(image, pnginfo=chunks)
    # Pillow cannot write an HDR profile, so overwrite the codes in the `colr` box.
    avif = encode_image(image, "AVIF", quality=100, subsampling="4:4:4")
    start = avif.index(b"colrnclx") + 8
    return avif[:start] + bytes([0, BT2020, 0, transfer]) + avif[start + 4 :]


def sample_patches(image):
    return np.asarray(image.convert("RGB"), int)[16, 16::32]


@pytest.mark.parametrize("format", HDR_FORMATS)
@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_decodes_to_the_srgb_colours_of_the_same_scene(transfer, format):
    linear = ((np.array(COLOURS) / 255 + 0.055) / 1.055) ** 2.4
    data = encode_hdr(203 * linear @ np.transpose(SRGB_TO_BT2020), transfer, format)
    decoded = decode_image(open_image(data), 1000)
    for image in decoded, decode_image(decoded, 1000), Image.open(BytesIO(encode_thumbnail(data))):
        assert abs(sample_patches(image) - COLOURS).mean() < 4  # the signal is rounded to 8 bits


@pytest.mark.parametrize("format", HDR_FORMATS)
@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_highlights_are_white_but_not_clipped(transfer, format):
    data = encode_hdr(np.outer([203, 350, 1000], np.ones(3)), transfer, format)
    reference_white, highlight, peak = sample_patches(decode_image(open_image(data), 1000))[:, 1]
    assert 238 < reference_white < highlight < peak


@pytest.mark.parametrize("format", HDR_FORMATS)
def test_hdr_with_an_alpha_channel_is_tone_mapped(format):
    data = encode_hdr(np.outer([0, 203, 0], np.ones(3)), PQ, format, alpha=[1, 1, 0])
    levels = sample_patches(decode_image(open_image(data), 1000))[:, 1]
    np.testing.assert_allclose(levels, [0, 243, 255], atol=2)
