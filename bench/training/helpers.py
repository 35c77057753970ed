"""Helpers of the custom-data benchmarks: Fashion-MNIST as class directories, and measurements."""

import gzip
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

FASHION_ROOT = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist
CLASSES = ["t-shirt", "trouser", "pullover", "dress", "coat"]
CLASSES += ["sandal", "shirt", "sneaker", "bag", "ankle boot"]
CLIPSERVE = (sys.executable, "-m", "service")


def write_fashion(archives, split, directory, selection=slice(None)):
    """Write the slice `selection` of every class of `split` (train or t10k)."""

    def read_array(name, header):
        data = gzip.decompress((archives / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(data, np.uint8, offset=header)

    images, labels = read_array("images-idx3", 16).reshape(-1, 28, 28), read_array("labels-idx1", 8)
    for label, name in enumerate(CLASSES):
        (directory / name).mkdir(parents=True)
        for index in np.flatnonzero(labels == label)[selection]:
            Image.fromarray(images[index]).save(directory / name / f"{index:05}.png")
    return directory


class ResourceUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def measure_command(*command):
    start_time = time.monotonic()
    process = subprocess.Popen(list(map(str, command)), stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return ResourceUsage(
        time.monotonic() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    )


def train(data, output_directory, *options):
    return measure_command(*CLIPSERVE, "train", "--data", data, "--out", output_directory, *options)


def measure_served_accuracy(client, directory, **params):
    """Return the accuracy of /classify against the names of the class directories."""
    files = sorted(directory.glob("*/*.png"))
    responses = (
        client.post("/classify", content=file.read_bytes(), params=params) for file in files
    )
    labels = [response.raise_for_status().json()["label"] for response in responses]
    return np.mean([label == file.parent.name for label, file in zip(labels, files, strict=True)])
