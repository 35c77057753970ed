"""Time to the first step and examples per second: clipserve against open_clip's trainer.

    pip install open_clip_torch pandas webdataset
    python -m bench.training.throughput prepare DIRECTORY --table flickr/train.csv
    python -m bench.training.throughput measure DIRECTORY

`prepare` writes 256 px JPEGs at quality 95, img2dataset's defaults, as files and as shards.
`measure` trains the `small` preset's towers in fp32 with a batch of 128, in a new process for each
row. The window lies within the first epoch, so that every image in it is decoded.
"""

import argparse
import json
import random
import subprocess
import sys
import tarfile
import tempfile
import time
from io import BytesIO
from itertools import product
from pathlib import Path

from PIL import Image, ImageOps

from model.data.listing import list_labelled_images

IMAGE_COUNTS = (10_000, 100_000)
SHARD_SIZE = 5000  # gives each of open_clip's two workers a shard at 10,000 images
BATCH_SIZE = 128


def encode_jpeg(reference):
    image = ImageOps.fit(Image.open(reference.file).convert("RGB"), (256, 256))
    image.save(file := BytesIO(), "JPEG", quality=95)
    return file.getvalue()


def iter_samples(table):
    """Yield distinct files and captions by repeating the table's images and splicing its texts."""
    references, rng = list_labelled_images(table).references, random.Random(0)
    jpegs = list(map(encode_jpeg, references))
    captions = [text.replace('"', "").split() for image in references for text in image.texts]
    for index in range(max(IMAGE_COUNTS)):
        jpeg, (first, second) = jpegs[index % len(jpegs)], rng.sample(captions, 2)
        comment_segment = b"\xff\xfe\x00\x06" + index.to_bytes(4)
        words = first[: len(first) // 2] + second[len(second) // 2 :]
        yield jpeg[:2] + comment_segment + jpeg[2:], " ".join(words)


def prepare_data(directory, table):
    samples, rows = iter_samples(table), []
    for shard_index in range(max(IMAGE_COUNTS) // SHARD_SIZE):
        (image_directory := directory / f"{shard_index:05}").mkdir(parents=True)
        with tarfile.open(image_directory.with_suffix(".tar"), "w") as archive:
            for _, (jpeg, caption) in zip(range(SHARD_SIZE), samples, strict=False):
                key = f"{len(rows):09}"
                (file := image_directory / f"{key}.jpg").write_bytes(jpeg)
                rows.append(f"{file}\t{caption}\n")
                for suffix, content in {
                    "jpg": jpeg,
                    "json": b"{}",
                    "txt": caption.encode(),
                }.items():
                    member = tarfile.TarInfo(f"{key}.{suffix}")
                    member.size, member.mtime = len(content), time.time()  # as webdataset does
                    archive.addfile(member, BytesIO(content))
    for count in IMAGE_COUNTS:
        (directory / f"{count}.tsv").write_text("filepath\ttitle\n" + "".join(rows[:count]))


def measure_trainer(trainer, data, image_count, peer_workers):
    """Return the seconds to the end of the first step, and the examples per second."""
    with tempfile.TemporaryDirectory() as output_directory:
        options = ["--device", "cpu", "--precision", "fp32", "--batch-size", BATCH_SIZE]
        if trainer == "clipserve":
            options += ["--data", data, "--out", output_directory]
        else:
            options += ["--train-data", data, "--logs", output_directory]
            options += ["--train-num-samples", image_count, "--workers", peer_workers]
        command = [sys.executable, "-m", "bench.training.step_timer", trainer, *map(str, options)]
        start_time = time.monotonic()
        result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    first_step_time, steps_per_second = json.loads(result.stdout.splitlines()[-1])
    return first_step_time - start_time, steps_per_second * BATCH_SIZE


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=("prepare", "measure"))
    parser.add_argument("directory", type=Path)
    parser.add_argument("--table", type=Path, help="photos with captions, for `prepare`")
    parser.add_argument("--counts", type=int, nargs="+", default=IMAGE_COUNTS)
    parser.add_argument("--peer-workers", type=int, default=2)
    arguments = parser.parse_args()
    directory = arguments.directory.resolve()
    if arguments.action == "prepare":
        prepare_data(directory, arguments.table)
        return
    print("| Images | Format | Trainer | First step | Examples/s |\n|--:|---|---|--:|--:|")
    for count, layout in product(arguments.counts, ("files", "shards")):
        shards = f"{{00000..{count // SHARD_SIZE - 1:05}}}.tar"
        data = directory / (shards if layout == "shards" else f"{count}.tsv")
        for trainer in ("clipserve", "open_clip"):
            seconds, rate = measure_trainer(trainer, data, count, arguments.peer_workers)
            print(
                f"| {count:,} | {layout} | {trainer} | {seconds:.1f} s | {rate:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
