"""One worker's peak memory under the largest requests that it allows, beside its plan. Linux only.

python -m bench.peak_memory [--worker-memory 1GiB]
"""

import argparse
import base64
import math
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil
from PIL import Image, ImageDraw
from pydantic import ByteSize, TypeAdapter

from bench.serving.inputs import encode
from model.images.decode import open_image
from model.images.memory import estimate_decoding_bytes
from model.runtime import find_model
from service.inference.memory_budget import OCR_BYTES
from service.server.worker_plan import estimate_worker_bytes
from service.settings import Limits
from tests.service.serving import serve

MAX_RETRY_SECONDS = 60
FAST_ENCODING = {
    "compress_level": 1,
    "lossless": True,
    "method": 0,
    "quality": 0,
    "progressive": True,
}


def make_largest_image(format, mode, max_pixels, max_bytes):
    """Return the largest image of this kind that decodes within `max_bytes`."""

    def encode_square(side):
        return encode(Image.new(mode, (side, side), (200, 100, 50, 128)), format, **FAST_ENCODING)

    sample = open_image(encode_square(8192 if format == "JPEG" else 64))
    bytes_per_pixel = estimate_decoding_bytes(sample) / sample.width**2
    return encode_square(math.isqrt(int(min(max_pixels, max_bytes / bytes_per_pixel))))


def make_heavy_requests(limits):
    """Return requests that together fill every decoding size class and the byte budget."""
    max_decode_bytes, small = limits.max_decode_bytes, encode(Image.new("L", (28, 28)))
    images = [
        make_largest_image("PNG", "RGBA", limits.max_pixels, max_decode_bytes),
        make_largest_image("WEBP", "RGB", limits.max_pixels, max_decode_bytes),
        make_largest_image("JPEG", "RGB", limits.max_jpeg_pixels, max_decode_bytes),
        *[make_largest_image("PNG", "RGB", limits.max_pixels, max_decode_bytes / 4)] * 4,
        *[make_largest_image("PNG", "RGB", limits.max_pixels, max_decode_bytes / 100)] * 8,
    ]
    file_bytes = min(limits.max_file_bytes, limits.max_body_bytes // 4) - 1000
    as_base64 = base64.b64encode(small.ljust(limits.max_json_bytes * 3 // 8 - 1000)).decode()
    labels = [("labels", (None, str(index))) for index in range(limits.max_texts)]
    files = limits.max_response_bytes // (90 * limits.max_texts)
    pages = [Image.new("L", (1654, 2339), 255) for _ in range(4)]  # A4
    for index, page in enumerate(pages):
        for top in range(100, 2200, 60):
            ImageDraw.Draw(page).text((100, top), f"Item {index} costs {top}.50", font_size=32)
    document = encode(pages[0], "PDF", save_all=True, append_images=pages[1:], resolution=200)
    return [
        *[("/read", {"content": file}) for file in (document, document, images[0])],
        *[("/classify", {"content": image}) for image in images],
        *[("/embed", {"files": [("file", small.ljust(file_bytes))] * 4})] * 3,
        *[("/embed", {"json": {"image": [as_base64] * 2}})] * 2,
        *[("/classify/batch", {"files": labels + [("file", small)] * min(files, 256)})] * 4,
    ]


def post_with_retries(server, request):
    """Return the status of `request`, which is sent again after a 429."""
    (path, body), deadline = request, time.monotonic() + MAX_RETRY_SECONDS
    while (status := server.client.post(path, timeout=600, **body).status_code) == 429:
        if time.monotonic() > deadline:
            break
        time.sleep(0.5)
    return status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-memory", type=TypeAdapter(ByteSize).validate_python)
    worker_memory = parser.parse_args().worker_memory
    photo = encode(Image.new("RGB", (4000, 3000), "white"), "JPEG")
    with serve(threads=2, worker_memory=int(worker_memory or 0) or "") as server:
        limits = Limits(**server.client.get("/model").json()["limits"])
        (worker,) = psutil.Process(server.process.pid).children()
        requests, post = make_heavy_requests(limits), partial(post_with_retries, server)
        assert post(requests[0]) == 200  # OCR then has its memory throughout
        with ThreadPoolExecutor(len(requests)) as clients:
            statuses = Counter(clients.map(post, requests))
            png = next(body["content"] for path, body in requests if path == "/classify")
            batch = clients.submit(post, ("/classify/batch", {"files": [("file", png)] * 4}))
            time.sleep(0.5)
            start_time = time.monotonic()
            assert post(("/classify", {"content": photo})) == 200
            latency_seconds = time.monotonic() - start_time
            statuses[batch.result()] += 1
        status = Path(f"/proc/{worker.pid}/status").read_text()
    peak = 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])
    plan = (
        worker_memory or estimate_worker_bytes(find_model(None).weights_bytes, limits) + OCR_BYTES
    )
    print(f"Peak {peak / 2**20:,.0f} MiB of a planned {plan / 2**20:,.0f}; {dict(statuses)}")
    print(f"A 12 MP JPEG behind a batch of the largest PNGs took {latency_seconds:.2f} s")
    assert statuses.keys() <= ({200, 429, 503} if worker_memory else {200})
    assert peak <= plan


if __name__ == "__main__":
    main()
