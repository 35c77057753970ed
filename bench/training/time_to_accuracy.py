"""Time to equal held-out accuracy on class directories: clipserve against open_clip's trainer.

    python -m venv PEER && PEER/bin/pip install -e . open_clip_torch pandas webdataset
    python -m bench.training.time_to_accuracy PEER/bin/python

For each value of --epochs, both train in fp32 on 6,000 Fashion-MNIST images, in a new process,
and are scored on 2,000 other images of the training set.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

from bench.training.helpers import CLIPSERVE, FASHION_ROOT, measure_command, train, write_fashion

PEER_OPTIONS = "--batch-size 128 --wd 0.05 --warmup 10 --workers 0 --precision fp32"


def measure_clipserve(data, validation, output_directory, epochs):
    usage = train(data, output_directory, "--epochs", epochs, "--precision", "fp32")
    options = [
        "--model",
        output_directory,
        "--data",
        validation,
        "--out",
        output_directory / "eval",
        "--json",
    ]
    return usage, json.loads(subprocess.check_output([*CLIPSERVE, "eval", *options]))["accuracy"]


def measure_open_clip(arguments, data, validation, output_directory, epochs):
    options = ["--epochs", epochs, "--lr", arguments.peer_rate, *PEER_OPTIONS.split()]
    peer = [arguments.python, "-m", "bench.training.open_clip_peer"]
    usage = measure_command(*peer, "train", data, output_directory, *options)
    return usage, float(subprocess.check_output([*peer, "score", validation, output_directory]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of open_clip's environment")
    parser.add_argument("--fashion", type=Path, default=FASHION_ROOT)
    parser.add_argument("--epochs", type=int, nargs="+", default=[2, 4, 8])
    parser.add_argument("--peer-rate", default="1e-3", help="open_clip's learning rate")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        data = write_fashion(arguments.fashion, "train", work_directory / "data", slice(600))
        validation = write_fashion(
            arguments.fashion, "train", work_directory / "validation", slice(-200, None)
        )
        print("| Trainer | Epochs | Seconds | Accuracy |\n|---|---|---|---|")
        for epochs in arguments.epochs:
            results = {
                "clipserve": measure_clipserve(
                    data, validation, work_directory / f"clipserve-{epochs}", epochs
                ),
                "open_clip": measure_open_clip(
                    arguments, data, validation, work_directory / f"{epochs}", epochs
                ),
            }
            for name, (usage, accuracy) in results.items():
                print(f"| {name} | {epochs} | {usage.seconds:.1f} | {accuracy:.2%} |", flush=True)


if __name__ == "__main__":
    main()
