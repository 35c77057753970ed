"""Measures training on custom data.

    python -m bench.training.custom_data BENCHMARK

scratch    accuracy through HTTP after training on Fashion-MNIST with default options
few-shot   accuracy through HTTP of SigLIP tuned on 20 images per class
captions   recall on test.csv of SigLIP tuned on train.csv, both in --flickr DIRECTORY
memory     peak memory as a streamed data set grows tenfold
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.training.helpers import (
    CLASSES,
    CLIPSERVE,
    FASHION_ROOT,
    measure_command,
    measure_served_accuracy,
    train,
    write_fashion,
)
from tests.service.serving import serve

SIGLIP = "google/siglip-base-patch16-224"


def measure_from_scratch(arguments, work_directory):
    usage = train(
        write_fashion(arguments.fashion, "train", work_directory / "train"),
        work_directory / "model",
    )
    test = write_fashion(arguments.fashion, "t10k", work_directory / "test")
    with serve(model=work_directory / "model") as server:
        print(f"Test accuracy {measure_served_accuracy(server.client, test):.2%} after {usage}")


def measure_few_shot(arguments, work_directory):
    shots = write_fashion(arguments.fashion, "train", work_directory / "train", slice(20))
    test = write_fashion(arguments.fashion, "t10k", work_directory / "test", slice(50))
    usage = train(shots, work_directory / "model", "--from", SIGLIP)
    with serve(model=SIGLIP) as server:
        print(f"Zero-shot {measure_served_accuracy(server.client, test, labels=CLASSES):.2%}")
    with serve(model=work_directory / "model") as server:
        print(f"Tuned {measure_served_accuracy(server.client, test):.2%} after {usage}")


def measure_caption_tuning(arguments, work_directory):
    print(train(arguments.flickr / "train.csv", work_directory / "model", "--from", SIGLIP))
    for model in (SIGLIP, work_directory / "model"):
        options = [
            "--model",
            model,
            "--data",
            arguments.flickr / "test.csv",
            "--out",
            work_directory,
        ]
        metrics = json.loads(subprocess.check_output([*CLIPSERVE, "eval", "--json", *options]))
        print(
            metrics["model"],
            *(metrics[direction] for direction in ("image_to_text", "text_to_image")),
        )


def measure_memory(arguments, work_directory):
    """At 32 px these sets would fit in memory, so the pixel cache is disabled."""
    streaming = (
        "import sys, service.cli, model.training.custom.dataset as dataset;"
        "dataset.MAX_CACHE_BYTES = 0; sys.exit(service.cli.main())"
    )
    for count in (6_000, 60_000):
        data = write_fashion(
            arguments.fashion, "train", work_directory / f"{count}", slice(count // 10)
        )
        options = ["--data", data, "--out", work_directory / f"model-{count}", "--epochs", 1]
        usage = measure_command(sys.executable, "-c", streaming, "train", *options)
        print(f"{count:,} images: {usage}")


def main():
    benchmarks = {
        "scratch": measure_from_scratch,
        "few-shot": measure_few_shot,
        "captions": measure_caption_tuning,
        "memory": measure_memory,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--fashion", type=Path, default=FASHION_ROOT, help="the four .gz files")
    parser.add_argument("--flickr", type=Path, help="a directory with train.csv and test.csv")
    arguments = parser.parse_args()
    if arguments.benchmark == "captions" and not arguments.flickr:
        parser.error("captions needs --flickr")
    with tempfile.TemporaryDirectory() as work_directory:
        benchmarks[arguments.benchmark](arguments, Path(work_directory))


if __name__ == "__main__":
    main()
