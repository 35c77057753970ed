"""Long runs against a real server: fuzzing, memory under mixed requests, overload and a reload.

python -m bench.soak [fuzz] [memory] [overload] [reload]
"""

import argparse
import asyncio
import random
import re
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import uvloop
from PIL import Image

from bench.serving.inputs import encode
from bench.serving.load import (
    add_labels,
    make_json_request,
    make_multipart_request,
    make_raw_request,
)
from tests.service.mutations import ROUTES, make_text_layer_pdf, make_valid_documents
from tests.service.serving import serve
from tests.service.test_fuzzing import (
    read_mutated_shards,
    run_schemathesis,
    send_mutations,
    send_token_pdfs,
)
from tests.tiny import save_tiny_model

LIVE_ITEMS = 500  # ids are reused, since a growing gallery is expected to use more memory


def run_fuzzing():
    with serve(workers=2) as server, tempfile.TemporaryDirectory() as directory:
        result = run_schemathesis(server, 200, directory)
        print("Schemathesis:", *re.findall(r"\d+ generated.*", result.stdout))
        assert result.returncode == 0, result.stdout
        statuses = send_mutations(server, 10_000, [*ROUTES, "/similar", "/gallery", "/read"])
        statuses += send_mutations(server, 2000, ["/read", "/read/page"], make_valid_documents())
        statuses += send_mutations(server, 400, ["/read"], [make_text_layer_pdf()])
        statuses += send_token_pdfs(server, 200)
        print("Mutations:", dict(statuses))
        print("Tar shards:", dict(read_mutated_shards(Path(directory, "0.tar"), 100_000)))
        assert max(statuses) < 500
        assert "ERROR" not in server.log


class Connection:
    """A minimal HTTP client, which leaves the cores to the server."""

    def __init__(self, server):
        self._address = urlsplit(server.url)

    async def __aenter__(self):
        host, port = self._address.hostname, self._address.port
        self._reader, self._writer = await asyncio.open_connection(host, port)
        return self

    async def __aexit__(self, *error):
        self._writer.close()

    async def send_request(self, request):
        self._writer.write(request)
        head = await asyncio.wait_for(self._reader.readuntil(b"\r\n\r\n"), 120)
        if length := re.search(rb"content-length: (\d+)", head):
            await self._reader.readexactly(int(length[1]))
        if b"connection: close" in head:
            await self.__aexit__()
            await self.__aenter__()
        return int(head[9:12])


def make_bodyless_request(path, method="GET"):
    return f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode()


def make_image(index, size, format="PNG"):
    blobs = np.random.default_rng(index).integers(0, 256, (5, 5), np.uint8)
    return encode(Image.fromarray(blobs).resize(size), format)


def make_read_request(index):
    rng = random.Random(index)
    size = [rng.randint(20, rng.choice([100, 1200])) for _ in range(2)]
    return make_raw_request("/read", make_image(abs(index), size, rng.choice(["PNG", "PDF"])))


def make_mixed_request(index):
    """No image, label or text is ever sent twice."""
    rng = random.Random(index)
    large = rng.random() < 0.02
    size = [rng.randint(300, 1200) if large else rng.randint(20, 40) for _ in range(2)]
    image = make_image(index, size, "JPEG" if large else "PNG")
    text = f"text {index}" + " more" * rng.randrange(12)
    labels = [f"label {index} {offset}" for offset in range(rng.randint(1, 4))]
    item = f"item{rng.randrange(LIVE_ITEMS)}"
    if rng.random() < 0.002:  # an OCR request costs as much as a hundred others
        return make_read_request(index)
    return rng.choice(
        [
            lambda: make_bodyless_request(f"/search?q=label+{index}"),
            lambda: make_bodyless_request(f"/gallery/{item}?trash=true", "DELETE"),
            lambda: make_bodyless_request(f"/trash?id={item}", "DELETE"),
            lambda: make_raw_request("/classify", image),
            lambda: make_multipart_request(add_labels("/classify", labels), image),
            lambda: make_multipart_request("/classify/batch", image, image[:60]),
            lambda: make_raw_request("/classify", image[:-40]),
            lambda: make_raw_request("/similar?k=20", image),
            lambda: make_bodyless_request(f"/similar?text={index}"),
            lambda: make_json_request("/embed", text=[text]),
            lambda: make_json_request("/v1/embeddings", input=text, encoding_format="base64"),
            lambda: make_raw_request(f"/gallery?id=item{index % LIVE_ITEMS}&label={index}", image),
            lambda: make_bodyless_request(f"/gallery/absent{index}"),
        ]
    )()


async def send_all(server, requests, connections):
    statuses = Counter()

    async def run_client():
        async with Connection(server) as connection:
            for request in requests:
                statuses[await connection.send_request(request)] += 1

    await asyncio.gather(*(run_client() for _ in range(connections)))
    return statuses


def measure_megabytes(server):
    root = psutil.Process(server.process.pid)
    return sum(process.memory_full_info().pss for process in [root, *root.children()]) / 1e6


def run_memory_soak(total=200_000, step=20_000):
    with serve(workers=2) as server:
        # OCR caches kernels for each image shape. A worker's caches fill in about 600 requests.
        statuses = uvloop.run(send_all(server, map(make_read_request, range(-1200, 0)), 8))
        sizes = []
        for start in range(0, total, step):
            requests = map(make_mixed_request, range(start, start + step))
            statuses += uvloop.run(send_all(server, requests, 32))
            sizes.append(measure_megabytes(server))
            print(f"{start + step:7,} requests: {sizes[-1]:.0f} MB", flush=True)
    growth = max(sizes) / sizes[0] - 1
    print(f"Memory: {growth:.1%} more than after the first {step:,}; {dict(statuses)}")
    assert growth < 0.1
    assert max(statuses) < 500


async def offer_load(server, request, rate, seconds):
    """Send requests at a fixed rate regardless of latency, and ten health checks per second."""
    statuses, health, idle = Counter(), [], []

    async def send():
        connection = idle.pop() if idle else await Connection(server).__aenter__()
        statuses[await connection.send_request(request)] += 1
        idle.append(connection)

    async with Connection(server) as probe, asyncio.TaskGroup() as tasks:

        async def watch():
            while (sent_time := time.monotonic()) < start + seconds:
                assert await probe.send_request(make_bodyless_request("/health")) == 200
                health.append(time.monotonic() - sent_time)
                await asyncio.sleep(0.1)

        start = time.monotonic()
        tasks.create_task(watch())
        for index in range(int(rate * seconds)):
            await asyncio.sleep(start + index / rate - time.monotonic())
            tasks.create_task(send())
        achieved = rate * seconds / (time.monotonic() - start)
    for connection in idle:
        await connection.__aexit__()
    return statuses, achieved, max(health)


def run_overload(seconds=15):
    # Costly to decode and small to send, so that this client can offer ten times what is served.
    request = make_raw_request("/classify", encode(Image.new("RGB", (2000, 2000), "white")))
    with serve(workers=2) as server:
        start = time.monotonic()
        uvloop.run(send_all(server, iter([request] * 300), 16))
        capacity = 300 / (time.monotonic() - start)
        statuses, rate, slowest = uvloop.run(offer_load(server, request, 10 * capacity, seconds))
        print(
            f"Overload: {rate:.0f} requests/s against a capacity of {capacity:.0f}: "
            f"{dict(statuses)}; slowest /health {slowest * 1000:.0f} ms; "
            f"{measure_megabytes(server):.0f} MB"
        )
    assert statuses.keys() == {200, 429}


def run_reload(request_count=5000):
    """Replace the model under load, with `request_count` requests before and after the reload."""
    request = make_raw_request(add_labels("/classify", ["cat", "dog"]), make_image(0, (32, 32)))
    with (
        tempfile.TemporaryDirectory() as directory,
        serve(model=save_tiny_model(Path(directory)), workers=2) as server,
    ):

        def print_model_metrics():
            pattern = r"(?m)^clipserve_(?:model_info|reloads_total).*"
            print(*re.findall(pattern, server.client.get("/metrics").text), sep="\n")

        def generate_requests():
            yield from [request] * request_count
            save_tiny_model(Path(directory), seed=1)
            server.process.send_signal(signal.SIGHUP)
            while "Reload" not in server.log:
                yield from [request] * 100
            yield from [request] * request_count

        print_model_metrics()
        statuses = uvloop.run(send_all(server, generate_requests(), 32))
        print_model_metrics()
        print(f"Reload: {dict(statuses)}")
        assert statuses.keys() == {200} and "Reloaded" in server.log


if __name__ == "__main__":
    runs = {
        "fuzz": run_fuzzing,
        "memory": run_memory_soak,
        "overload": run_overload,
        "reload": run_reload,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", metavar="|".join(runs), default=list(runs))
    for name in parser.parse_args().runs:
        runs[name]()
