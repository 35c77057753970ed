"""A model's first use, with an empty cache, and its later ones. Download the model beforehand."""

import os
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from bench.latency.timing import measure_median_ms, print_row, run_command
from clipserve import Client
from tests.service.serving import serve

PHOTO_COUNT = 5
LABEL_COUNT = 300
LATER_SEARCH_COUNT = 5


def measure_server_startup(settings, inputs):
    """Time the server's startup with an empty cache, and then with a warm one."""
    photo, labels = inputs.photos[0], inputs.captions[:LABEL_COUNT]
    print(f"\n| Start | Seconds | MB | ms for {len(labels)} labels |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as cache_directory:
        for name in ("First", "Second"):
            start_time = time.perf_counter()
            with serve(**settings, cache_dir=cache_directory, new_interpreter=True) as server:
                seconds = time.perf_counter() - start_time
                supervisor = psutil.Process(server.process.pid)
                processes = supervisor, *supervisor.children(recursive=True)
                memory_bytes = sum(process.memory_full_info().pss for process in processes)
                with Client(server.url) as client:
                    latency_ms = measure_median_ms(lambda: client.classify(photo, labels), 1)
            print_row(name, seconds, memory_bytes / 1e6, latency_ms)


def measure_first_commands(settings, inputs):
    """Time `index` with an empty cache, the first `search` after it, and later searches."""
    print("\n| Command | Seconds | CPU seconds | Cache afterwards, MB |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as work_directory:
        photo_directory, cache_directory = (Path(work_directory, name) for name in ("in", "cache"))
        photo_directory.mkdir()
        for index, photo in enumerate(inputs.photos[:PHOTO_COUNT]):
            (photo_directory / f"{index}.jpg").write_bytes(photo)
        settings = settings | {"cache_dir": cache_directory, "state_dir": work_directory}
        searches = [("search", text) for text in inputs.captions[: 1 + LATER_SEARCH_COUNT]]
        for name, commands in {
            f"First `index` of {PHOTO_COUNT} photos": [("index", photo_directory)],
            "First `search`": searches[:1],
            "Later `search`": searches[1:],
        }.items():
            timings = [_time_command(arguments, settings) for arguments in commands]
            files = filter(Path.is_file, cache_directory.rglob("*"))
            cache_bytes = sum(file.stat().st_size for file in files)
            print_row(name, *map(statistics.median, zip(*timings, strict=True)), cache_bytes / 1e6)


def _time_command(arguments, settings):
    """Return the wall-clock seconds, and the CPU seconds of the command and its subprocesses."""
    start = os.times()
    run_command(*arguments, **settings)
    end = os.times()
    return end.elapsed - start.elapsed, sum(end[2:4]) - sum(start[2:4])
