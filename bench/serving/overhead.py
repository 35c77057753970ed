"""Compares clipserve with baselines: bare inference for batches, `import torch` for startup."""

import statistics
import subprocess
import sys
import time

from bench.serving.comparison import index_directory, write_files
from bench.serving.load import (
    LoadGenerator,
    make_json_request,
    make_multipart_request,
    make_raw_request,
)
from bench.serving.servers import start_server
from model.images.decode import open_image
from model.runtime import load_model

BATCH, ENGINE_BATCH = 256, 64


def measure_seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def split_into_batches(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def embed_images_directly(model, files):
    for batch in split_into_batches(files, ENGINE_BATCH):
        model.encode_images([model.preprocess_image(open_image(file)) for file in batch])


def embed_texts_directly(model, texts):
    for request in split_into_batches(texts, BATCH):
        for batch in split_into_batches(sorted(request, key=len), ENGINE_BATCH):
            model.encode_texts(batch)


def measure_batches(inputs, work_directory, repeats):
    """Yield microseconds per item, for serial requests and for one thread with no server."""
    model = load_model(threads=1)
    files, texts = inputs.digits[: 39 * BATCH], inputs.phrases[: 390 * BATCH]
    cases = [
        (
            "/classify/batch, 256 PNGs",
            embed_images_directly,
            lambda batch: make_multipart_request("/classify/batch", *batch),
        ),
        (
            "/embed, 256 PNGs",
            embed_images_directly,
            lambda batch: make_multipart_request("/embed", *batch),
        ),
        (
            "/embed, 256 new texts",
            embed_texts_directly,
            lambda batch: make_json_request("/embed", text=batch),
        ),
    ]
    for title, baseline, request in cases:
        items = texts if baseline is embed_texts_directly else files
        requests, baselines = [request(batch) for batch in split_into_batches(items, BATCH)], []
        with start_server("clipserve", {}, requests[-1]) as server:
            load = LoadGenerator(server, requests, 1)
            load.warm_up(2)
            for _ in range(repeats):
                load.run(2)
                baselines.append(measure_seconds(baseline, model, items) / len(items))
        assert not load.get_metrics()["errors"]
        yield title, 1e6 / load.get_metrics()["rate"] / BATCH, 1e6 * statistics.median(baselines)


def measure_indexing(inputs, work_directory, repeats):
    """Yield microseconds per file, for the whole command and for one thread with no server."""
    model = load_model(threads=1)
    for title, files in ("10,000 PNGs", inputs.digits), ("40 12 MP JPEGs", inputs.large_photos):
        directory = write_files(work_directory / title, files, ".png" if "PNG" in title else ".jpg")
        times, baselines = [], []
        for _ in range(repeats):
            with start_server("clipserve", {}, make_raw_request("/classify", files[0])) as server:
                server.wait_until_idle()
                times.append(measure_seconds(index_directory, directory, server))
            baselines.append(measure_seconds(embed_images_directly, model, files))
        clipserve, baseline = (
            1e6 * statistics.median(samples) / len(files) for samples in (times, baselines)
        )
        yield f"`clipserve index`, {title}", clipserve, baseline


def measure_startup(inputs, work_directory, repeats):
    """Yield microseconds from the command to the first response, and for `import torch`."""
    request, times = make_raw_request("/classify", inputs.digits[0]), []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        with start_server("clipserve", {}, request) as server:
            times.append(time.perf_counter() - start)
            server.wait_until_idle()
            _, *workers = server.list_processes()
            per_worker, total = (
                workers[0].memory_full_info().uss / 1e6,
                server.measure_memory() / 1e6,
            )
    # os._exit, so that the time torch takes to unload is not counted.
    command = [sys.executable, "-c", "import os, torch; os._exit(0)"]
    torch = statistics.median(
        measure_seconds(subprocess.check_call, command) for _ in range(repeats)
    )
    title = (
        f"Start to first response ({per_worker:.0f} MB a worker, {total:.0f} MB for {len(workers)})"
    )
    yield title, 1e6 * statistics.median(times[1:]), 1e6 * torch


BASELINES = {"batches": measure_batches, "index": measure_indexing, "start": measure_startup}
