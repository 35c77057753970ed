"""Peak memory of decoding each format and mode, beside the estimate that limits it. Linux only.

python -m bench.decoding_memory
"""

import multiprocessing
import re
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from bench.serving.inputs import encode
from model.artifact.config import InkPreprocessing, PhotoPreprocessing
from model.images.decode import open_image
from model.images.memory import estimate_decoding_bytes
from model.images.preprocessing import preprocess_image

FORMATS_AND_MODES = [
    *[("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")],
    *[("TIFF", mode) for mode in ("RGB", "RGBA", "CMYK", "F")],
    *[(name, mode) for name in ("WEBP", "AVIF", "HEIF", "JPEG2000") for mode in ("RGB", "RGBA")],
    *[("JPEG", "RGB"), ("JPEG", "CMYK"), ("GIF", "P"), ("BMP", "RGB"), ("PPM", "RGB")],
]
OPTIONS = {
    "JPEG": {"progressive": True},
    "WEBP": {"lossless": True, "method": 0},
    "AVIF": {"speed": 10},
    "HEIF": {"enc_params": {"preset": "ultrafast"}},
    "TIFF": {"compression": "tiff_deflate", "strip_size": 1 << 30},
    "PNG": {"compress_level": 1},
}


def encode_worst_case(format, mode, size):
    """Encode a rotated image, with transparency if possible, so that every decoding step runs."""
    blobs = np.random.default_rng(0).integers(0, 256, (3, 3, 4), np.uint8)
    small = Image.fromarray(blobs)
    image = (small if "A" in mode else small.convert("RGB")).convert(mode)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    options = OPTIONS.get(format, {}) | {"exif": exif.tobytes()}
    return encode(image.resize(size, Image.Resampling.NEAREST), format, **options)


def read_status_bytes(name):
    return 1024 * int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure_peak_bytes(data, preprocessing):
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_status_bytes("VmRSS")
    preprocess_image(open_image(data), preprocessing)
    return read_status_bytes("VmHWM") - before


def main(size=(4000, 3000)):
    print("| File | Bytes per pixel, measured | Estimated |\n|---|--:|--:|")
    pixel_count, underestimated = size[0] * size[1], []
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:  # freed memory would hide a peak
        for format, mode in FORMATS_AND_MODES:
            data = pool.apply(encode_worst_case, (format, mode, size))
            configs = InkPreprocessing(), PhotoPreprocessing(size=224)
            peak = max(pool.apply(measure_peak_bytes, (data, config)) for config in configs)
            estimate = estimate_decoding_bytes(open_image(data))
            print(
                f"| {format} {mode} | {peak / pixel_count:.1f} | {estimate / pixel_count:.1f} |",
                flush=True,
            )
            underestimated += [(format, mode)] * (peak > estimate)
    assert not underestimated, underestimated


if __name__ == "__main__":
    main()
