"""The steps that time /classify with wrk, beside mosec."""

import re
import socket
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from PIL import Image, ImageOps

from bench.gpu_check.context import start_module
from bench.gpu_check.serving import DEFAULT_WORKERS, get_worker_count, make_digit_files
from bench.serving.load import LoadGenerator, add_labels, make_raw_request, send_request
from bench.serving.servers import BenchmarkServer
from model.engines import parity
from model.runtime import find_model
from model.utils.hardware import count_usable_cores
from service.server.worker_plan import estimate_gpu_bytes
from tests.service.serving import serve, wait_until
from tests.tiny import encode_image
from weights import DIGITS

LABELS = ("cat", "coffee", "rocket", "astronaut")  # for the model that has no labels
WORKERS = (1, 4, 14)
CONNECTIONS, WRK_THREADS = 128, 2
TARGET_SPEEDUP = 2


def benchmark_digits(context):
    return _compare_with_mosec(context, DIGITS, {"Small PNGs": make_digit_files(256)}, [])


def benchmark_vit(context):
    photos = {"500 px": _make_photos(500, 375, count=8), "12 MP": _make_photos(4000, 3000, count=2)}
    return _compare_with_mosec(context, context.vit, photos, LABELS)


def _make_photos(width, height, count):
    """Add sensor noise, so that an upscaled photo is as costly to decode as a camera's."""
    noise = np.random.default_rng(0).integers(-4, 5, (height, width, 1), np.int16)
    files = []
    for file in sorted(parity.PHOTO_DIRECTORY.glob("*.jpg"))[:count]:
        with Image.open(file) as photo:
            pixels = np.asarray(ImageOps.fit(photo.convert("RGB"), (width, height)))
        noisy = (pixels + noise).clip(0, 255).astype(np.uint8)
        files.append(encode_image(Image.fromarray(noisy), "JPEG", quality=90))
    return files


def _compare_with_mosec(context, model, inputs, labels):
    """Measure requests per second for each input and worker count, the default first."""
    path = add_labels("/classify", labels).removesuffix("?")
    requests = {
        kind: [make_raw_request(path, file) for file in files] for kind, files in inputs.items()
    }
    clipserve_rates, peer_rates = {kind: {} for kind in inputs}, {kind: {} for kind in inputs}
    untimed = [DEFAULT_WORKERS, *_list_worker_counts(context, model)]
    while untimed:
        with serve(model=model, device=context.device, workers=untimed.pop(0)) as served:
            workers = get_worker_count(served)
            untimed = [count for count in untimed if count != workers]
            server = BenchmarkServer(
                urlsplit(served.url).port, served.process, served.log_file.parent
            )
            with _start_mosec(context, model, labels, workers) as peer:
                for kind in inputs:
                    rates = _measure_rates(context, server, peer, requests[kind])
                    clipserve_rates[kind][workers], peer_rates[kind][workers] = rates
    return " ".join(
        _format_summary(kind, clipserve_rates[kind], peer_rates[kind]) for kind in inputs
    )


def _list_worker_counts(context, model):
    """Return the worker counts that fit the cores and the GPU memory, the peer's included."""
    if context.rehearsal:
        return [1]
    fit = context.free_bytes // estimate_gpu_bytes(find_model(model).weights_bytes) - 2
    return [count for count in WORKERS if count <= max(1, min(count_usable_cores(), fit))]


def _measure_rates(context, server, peer, requests):
    """Check that both servers return the same scores, then time them one after the other."""
    responses = [send_request(target.port, requests[0]) for target in (server, peer)]
    scores = [[score["similarity"] for score in response["scores"]] for response in responses]
    assert np.allclose(*scores, rtol=0, atol=0.01), f"the servers differ: {scores}"
    connections, seconds = (WRK_THREADS, 1) if context.rehearsal else (CONNECTIONS, 3)
    rates = []
    for target in (server, peer):
        load = LoadGenerator(target, requests, connections, threads=WRK_THREADS)
        load.run(1)  # as a warm-up
        load.run(seconds)
        metrics = load.get_metrics()
        rate, _ = metrics["runs"][-1]
        assert rate and not metrics["errors"], f"requests failed: {metrics}"
        rates.append(rate)
    return rates


def _format_summary(kind, clipserve_rates, peer_rates):
    default = next(iter(clipserve_rates))
    speedup = clipserve_rates[default] / max(peer_rates.values())

    def format_rates(rates):
        return ", ".join(f"{rates[workers]:,.0f}" for workers in sorted(rates))

    return (
        f"{kind} a second with {', '.join(map(str, sorted(clipserve_rates)))} workers: "
        f"clipserve {format_rates(clipserve_rates)}; mosec {format_rates(peer_rates)}. "
        f"The default of {default} is {speedup:.2f}x mosec's best "
        f"(target of {TARGET_SPEEDUP}x {'met' if speedup >= TARGET_SPEEDUP else 'missed'})."
    )


@contextmanager
def _start_mosec(context, model, labels, decoders):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = (model, context.devices[0], port, decoders, *labels)
    with start_module("bench.gpu_check.peer", *arguments) as (process, output):

        def is_ready():
            assert process.poll() is None, output()
            encoders = re.search(r"Starting (\d+) encoders", output())
            return encoders and output().count("is ready") == int(encoders[1])

        wait_until(is_ready)
        yield BenchmarkServer(port, process, Path(tempfile.mkdtemp(dir=context.directory)))
