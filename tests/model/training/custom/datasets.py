"""Small data sets of coloured noise, which any model learns in a few steps."""

import numpy as np
from PIL import Image

from service.cli import main

COLOURS = {"blue": (30, 30, 220), "green": (30, 220, 30), "red": (220, 30, 30)}


def write_classes(root, count=10, seed=0, colours=COLOURS):
    rng = np.random.default_rng(seed)
    for name, colour in colours.items():
        (root / name).mkdir(parents=True)
        for index in range(count):
            pixels = (colour + rng.integers(-30, 30, (20, 24, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(root / name / f"{index}.png")
    return root


def write_captions(root, count=10):
    rows = [
        f"{file.relative_to(root)},{caption}"
        for file in sorted(write_classes(root, count).glob("*/*.png"))
        for caption in (f"a {file.parent.name} wall", f"something {file.parent.name}")
    ]
    (root / "captions.csv").write_text("\n".join(["image,caption", *rows]))
    return root / "captions.csv"


def run_clipserve(*arguments):
    return main([*map(str, arguments), "--device", "cpu"])
