"""Input files and small models for the benchmarks."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
FILES_PER_DIRECTORY = 1000
# Run by `save_small_model`, in a checkout of release 0.3.0 or later.
SAVE_MODEL_SCRIPT = """
import json, sys
from pathlib import Path
from tests.tiny import save_tiny_model
save_tiny_model(Path(sys.argv[1]), **json.loads(sys.argv[2]))
"""


def build_command(*arguments):
    return [sys.executable, "-m", "service", *map(str, arguments)]


def save_small_model(directory, config_json="{}", checkout=REPOSITORY_ROOT):
    """Save an untrained model of two small layers, in the format that `checkout` writes."""
    if not directory.exists():
        command = [sys.executable, "-c", SAVE_MODEL_SCRIPT, directory, config_json]
        subprocess.run(command, cwd=checkout, check=True)  # -c imports from `cwd`
    return directory


def write_tiny_images(directory, image_count):
    """Write PNGs of 16 x 16 pixels. Each subdirectory has hard links to the same 1,000 files."""
    if directory.exists():
        return directory
    rng = np.random.default_rng(0)
    for index in range(image_count):
        group, member = divmod(index, FILES_PER_DIRECTORY)
        path = directory / f"{group:04}" / f"{member:04}.png"
        if member == 0:
            path.parent.mkdir(parents=True)
        if group == 0:
            Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).save(path)
        else:
            path.hardlink_to(directory / "0000" / path.name)
    return directory


def write_photos(work_directory, source_directory, size, photo_count):
    """Write JPEGs of `size` at quality 90, each a mosaic of the small photos in `source_directory`.

    Enlarging one photo would leave it without detail, and so unrealistically fast to decode.
    """
    directory = work_directory / f"photos-{size[0]}-{photo_count}"
    if directory.exists():
        return directory
    directory.mkdir(parents=True)
    sources = sorted(source_directory.iterdir())
    rng = np.random.default_rng(0)
    tile_size = (250, 188) if max(size) < 1000 else (500, 375)
    for index in range(photo_count):
        mosaic = Image.new("RGB", size)
        for top in range(0, size[1], tile_size[1]):
            for left in range(0, size[0], tile_size[0]):
                with Image.open(sources[rng.integers(len(sources))]) as tile:
                    mosaic.paste(tile.resize(tile_size), (left, top))
        mosaic.save(directory / f"{index:04}.jpg", quality=90)
    return directory
