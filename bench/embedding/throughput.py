"""`clipserve embed` as a whole command on a CPU, beside its engine alone and beside open_clip.

python -m bench.embedding.throughput WORK_DIRECTORY PHOTO_DIRECTORY [--photos N] [--peer-photos N]
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from bench.embedding.inputs import build_command, write_photos
from model.runtime import load_model
from model.utils.hardware import count_usable_cores

MODEL = "google/siglip2-base-patch16-224"
PEER_MODEL = "hf-hub:timm/ViT-B-16-SigLIP2"  # the same weights
PHOTO_SIZE = (500, 375)
ENGINE_SECONDS = 8


def measure_engine(thread_count, barrier):
    """Return the images per second of one process, on pixels that are already in memory."""
    model = load_model(MODEL, "cpu", threads=thread_count)
    pixels = np.random.default_rng(0).integers(0, 256, (4, *model.config.input_shape), np.uint8)
    model.encode_images(pixels)
    barrier.wait()
    start_time, image_count = time.perf_counter(), 0
    while (elapsed_seconds := time.perf_counter() - start_time) < ENGINE_SECONDS:
        image_count += len(model.encode_images(pixels))
    return image_count / elapsed_seconds


def measure_engines(process_count):
    with multiprocessing.Manager() as manager, multiprocessing.Pool(process_count) as pool:
        arguments = (count_usable_cores() // process_count, manager.Barrier(process_count))
        return sum(pool.starmap(measure_engine, [arguments] * process_count, chunksize=1))


def time_command(command):
    """Return the wall-clock seconds and the standard output."""
    start_time = time.perf_counter()
    output = subprocess.check_output(command, text=True)
    return time.perf_counter() - start_time, output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path, help="keeps the inputs between runs")
    parser.add_argument("photo_directory", type=Path)
    parser.add_argument("--photos", type=int, default=1000)
    parser.add_argument("--peer-photos", type=int, help="fewer, to extrapolate from a shorter run")
    arguments = parser.parse_args()
    photos, peer_photos = (
        write_photos(arguments.work_directory, arguments.photo_directory, PHOTO_SIZE, count)
        for count in (arguments.photos, arguments.peer_photos or arguments.photos)
    )
    engine_rates = {count: measure_engines(count) for count in (1, count_usable_cores())}
    for process_count, rate in engine_rates.items():
        print(f"The engine alone, in {process_count} process(es): {rate:.2f}/s", flush=True)
    with tempfile.TemporaryDirectory() as output:
        command = build_command("embed", photos, "--out", output, "--model", MODEL, "--device=cpu")
        seconds, _ = time_command(command)
        fraction = arguments.photos / seconds / max(engine_rates.values())
        print(f"embed: {seconds:.1f} s, {fraction:.0%} of the engine's best rate", flush=True)
        vectors = np.stack(pq.read_table(output).sort_by("path")["embedding"].to_numpy())

        peer_output = Path(output, "_peer.npy")
        peer_command = [sys.executable, "-m", "bench.embedding.open_clip_peer"]
        peer_seconds, peer_rate = time_command(
            [*peer_command, PEER_MODEL, peer_photos, peer_output]
        )
        cosines = np.vecdot(np.load(peer_output), vectors[: arguments.peer_photos])
    print(
        f"open_clip: {peer_seconds:.1f} s for {len(cosines)}, {float(peer_rate):.2f}/s once loaded"
    )
    peer_seconds += (arguments.photos - len(cosines)) / float(peer_rate)
    ratio = peer_seconds / seconds
    print(f"For {arguments.photos}: {peer_seconds:.1f} s, {ratio:.2f} times clipserve's time")
    print(f"Cosine between the two: mean {cosines.mean():.4f}, lowest {cosines.min():.4f}")


if __name__ == "__main__":
    main()
