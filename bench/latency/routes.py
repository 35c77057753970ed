"""Single requests and commands, on a photo of about 500 px and on a JPEG of 12 MP."""

import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from pathlib import Path

from PIL import Image

from bench.indexing import write_photos
from bench.latency.timing import (
    enable_status_check,
    measure_command_ms,
    measure_median_ms,
    print_row,
)
from bench.serving.inputs import encode
from clipserve import Client
from tests.service.serving import serve

LABELS = ["dog", "child", "bike", "beach", "hill", "crowd", "ball", "street", "snow", "boat"]
EXAMPLE_COUNT, FEW_SHOT = 40, {"collection": "examples"}
REQUEST_COUNT = 16  # for each image format
PREVIEW_SIDE = 320  # as in an iPhone's files


def measure_image_routes(http, client, files):
    """Print each image route's latency for each of `files`, through HTTP and the client."""
    labels = {"labels": LABELS}
    routes = {
        "/classify": (labels, lambda file: client.classify(file, LABELS)),
        "/classify?collection=": (FEW_SHOT, lambda file: client.classify(file, **FEW_SHOT)),
        "/tag": (labels, lambda file: client.tag(file, LABELS)),
        "/embed": ({}, lambda file: client.embed_images([file])),
        "/similar": ({}, client.similar),
        "/gallery": ({}, client.add),
        "/read": ({}, client.read),
    }
    print("| ms | HTTP, small | HTTP, large | Client, small | Client, large |\n" + "|---" * 5 + "|")
    for name, (params, call) in routes.items():
        post = partial(http.post, name.partition("?")[0], params=params)
        calls = [partial(post, content=file) for file in files]
        calls += [partial(call, file) for file in files]
        print_row(f"POST {name}", *(measure_median_ms(function, 3) for function in calls))


def measure_other_routes(http, client, captions):
    next_caption, item_id = iter(captions).__next__, next(client.items(**FEW_SHOT)).id
    url, notes = f"/gallery/{item_id}", map(str, itertools.count())
    routes = {
        "GET /embed, a new text": (
            lambda: http.get("/embed", params={"text": next_caption()}),
            lambda: client.embed_texts(next_caption()),
        ),
        "GET /similar, a new text": (
            lambda: http.get("/similar", params={"text": next_caption()}),
            lambda: client.similar(text=next_caption()),
        ),
        "GET /similar, an item": (
            lambda: http.get("/similar", params={"id": item_id}),
            lambda: client.similar(id=item_id),
        ),
        "GET /gallery": (lambda: http.get("/gallery"), lambda: list(client.items(**FEW_SHOT))),
        "GET /gallery/{id}/image": (
            lambda: http.get(f"{url}/image"),
            lambda: client.image(item_id),
        ),
        "PATCH /gallery/{id}": (
            lambda: http.patch(url, json={"metadata": {"note": next(notes)}}),
            lambda: client.update(item_id, metadata={"note": next(notes)}),
        ),
        "GET /duplicates": (lambda: http.get("/duplicates"), lambda: list(client.duplicates())),
        "GET /collections/{name}/report": (
            lambda: http.get("/collections/examples/report"),
            lambda: client.report("examples"),
        ),
    }
    print("\n| ms | HTTP, first | HTTP | Client |\n|---|---|---|---|")
    for name, calls in routes.items():
        print_row(name, measure_median_ms(calls[0], 1), *map(measure_median_ms, calls))


def measure_formats(http, large):
    image = Image.open(BytesIO(large))
    heif_options = {"quality": 60, "tile_size": 512, "enc_params": {"preset": "ultrafast"}}
    files = {
        "JPEG": large,
        "Progressive JPEG": encode(image, "JPEG", quality=92, progressive=True),
        "HEIC with a preview": encode(image, "HEIF", thumbnails=[PREVIEW_SIDE], **heif_options),
        "HEIC with none": encode(image, "HEIF", **heif_options),
    }
    print("\n| /embed at 12 MP, four at a time | Images a second |\n|---|---|")

    def post_concurrently(file):
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda _: http.post("/embed", content=file), range(REQUEST_COUNT)))

    for name, file in files.items():
        duration_ms = measure_median_ms(partial(post_concurrently, file), 1)
        print_row(name, 1000 * REQUEST_COUNT / duration_ms)


def measure_commands(url, settings, paths):
    run = partial(measure_command_ms, **settings)
    print("\n| ms | Small | Large |\n|---|---|---|")
    print_row("clipserve search FILE", *(run("search", path, "--url", url) for path in paths))
    print_row("clipserve classify", *(run("classify", path, "--label", "dog") for path in paths))
    print_row("clipserve read", *(run("read", path) for path in paths))


def measure_routes(settings, inputs):
    with tempfile.TemporaryDirectory() as directory, serve(**settings) as server:
        small = Path(directory, "small.jpg")
        small.write_bytes(inputs.photos[-1])
        large = write_photos(Path(directory, "large"), inputs.data, "JPEG", count=1, quality=92)
        paths = [small, large / "0.jpeg"]
        files = [path.read_bytes() for path in paths]
        http, client = server.client, Client(server.url)
        enable_status_check(http)
        client.add_many(
            inputs.photos[:EXAMPLE_COUNT], labels=LABELS[:4] * (EXAMPLE_COUNT // 4), **FEW_SHOT
        )
        measure_image_routes(http, client, files)
        measure_other_routes(http, client, inputs.captions)
        measure_formats(http, files[1])
        measure_commands(server.url, settings, paths)
