"""Time the rendering of the digits preset's synthetic data, on one core and on all.

python -m bench.training.synthetic_data MNIST_ROOT
"""

import hashlib
import os
import sys
import time
from functools import partial
from pathlib import Path

from model.data.mnist import load_mnist
from model.training.digits import chunks
from model.training.digits.lines.rendering import render_lines
from model.training.presets import PRESETS
from model.training.processes import run_in_processes

IMAGE_COUNT, LINE_COUNT = 100_000, 62_500  # a quarter of a default run


def measure_rendering(mnist):
    """Return the seconds taken, including process startup, and a checksum of the data."""
    render_images = partial(
        chunks.render_digit_images, preprocessing=PRESETS["digits"].model.preprocessing
    )
    tasks = [
        partial(render_images, chunk) for chunk in chunks.split_into_chunks(mnist, "a", IMAGE_COUNT)
    ]
    line_chunks = chunks.split_into_chunks(mnist, "b", LINE_COUNT)
    start_time, checksum = time.monotonic(), hashlib.sha256()
    for pixels, digits in run_in_processes(tasks):
        checksum.update(pixels.tobytes() + digits.tobytes())
    for lines in run_in_processes([partial(render_lines, chunk) for chunk in line_chunks]):
        checksum.update(lines.images.tobytes() + repr(lines.texts).encode() + lines.boxes.tobytes())
    return time.monotonic() - start_time, checksum.hexdigest()[:12]


def main(root):
    mnist, cores = chunks.MnistSubset(*load_mnist(root, train=True)), os.sched_getaffinity(0)
    print("| Cores | Time | Checksum |\n|--:|--:|---|")
    for allowed in ({min(cores)}, cores):
        os.sched_setaffinity(0, allowed)
        seconds, checksum = measure_rendering(mnist)
        print(f"| {len(allowed)} | {seconds:.1f} s | {checksum} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
