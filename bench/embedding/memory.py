"""Peak memory of `clipserve embed` at two numbers of images. Linux only.

python -m bench.embedding.memory WORK_DIRECTORY
"""

import argparse
import multiprocessing
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pyarrow.dataset

from bench.embedding.inputs import build_command, save_small_model, write_tiny_images
from model.embedding.inputs import list_inputs

IMAGE_COUNTS = (100_000, 1_000_000)


def read_peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def measure_listing(image_directory):
    """Return the megabytes that listing the inputs adds to the peak of a new process."""
    before = read_peak_megabytes("self")
    list_inputs([image_directory])
    return read_peak_megabytes("self") - before


def measure_command(command):
    """Return the peak megabytes of the command's own process, and the sum for its children."""
    peaks = {}
    with subprocess.Popen(command) as process:
        while process.poll() is None:
            with suppress(psutil.Error, OSError, TypeError):  # a process may exit meanwhile
                children = psutil.Process(process.pid).children()
                for pid in process.pid, *(child.pid for child in children):
                    peaks[pid] = read_peak_megabytes(pid)
            time.sleep(0.5)
    assert process.returncode == 0
    return peaks.pop(process.pid), sum(peaks.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path, help="keeps the inputs between runs")
    work_directory = parser.parse_args().work_directory.absolute()
    model = save_small_model(work_directory / "model")
    print("| Images | Main process, MB | Workers | List of paths | Total less the list |")
    print("|--:|--:|--:|--:|--:|")
    for image_count in IMAGE_COUNTS:
        images = write_tiny_images(work_directory / f"tiny-{image_count}", image_count)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            listing = pool.apply(measure_listing, (images,))
        with tempfile.TemporaryDirectory() as output:
            # A first run exports the model, in a worker whose peak must not count.
            subprocess.run(
                build_command("embed", images / "0000", "--out", f"{output}/_", "--model", model),
                check=True,
            )
            command = build_command("embed", images, "--out", output, "--model", model)
            driver, workers = measure_command(command)
            assert pyarrow.dataset.dataset(output).count_rows() == image_count
        cells = [image_count, driver, workers, listing, driver + workers - listing]
        print("|", " | ".join(f"{cell:,.0f}" for cell in cells), "|", flush=True)


if __name__ == "__main__":
    main()
