"""Test files for the web UI, and direct access to the server's gallery."""

import json

from PIL import Image

from tests.digits import load_sample_digits
from tests.service.gallery.api_helpers import list_all_items
from tests.tiny import encode_image, make_random_png

API_KEY, READ_KEY = "write-key", "read-key"
MARKUP = """<img src=x onerror="alert(1)"> it's $(exit 9); @a, b"""
BATCH_SIZE = 32


def make_file(name, data, media_type="image/png"):
    """Return a file in the format of Playwright's `set_files`."""
    return {"name": name, "mimeType": media_type, "buffer": data}


def make_png(seed, name=None):
    return make_file(name or f"{seed}.png", make_random_png(seed))


def make_digit_png(digit, index=0):
    images, labels = load_sample_digits()
    data = encode_image(Image.fromarray(images[labels == digit][index]))
    return make_file(f"{digit}-{index}.png", data)


def write_pngs(directory, *names):
    """Write a different image to each of `names` under `directory`, and return the paths."""
    paths = [directory / name for name in names]
    for seed, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(make_random_png(seed))
    return paths


def add_item(server, file, metadata=None, **options):
    response = server.client.post(
        "/gallery",
        data=options | {"metadata": json.dumps(metadata or {})},
        files={"file": (file["name"], file["buffer"])},
    )
    return response.raise_for_status().json()


def add_items(server, count, **options):
    """Add 0.png, 1.png and so on. The UI lists the last one first."""
    files = [("file", (f"{seed}.png", make_random_png(seed))) for seed in range(count)]
    for start in range(0, count, BATCH_SIZE):
        batch = files[start : start + BATCH_SIZE]
        server.client.post("/gallery/batch", data=options, files=batch).raise_for_status()


def trash_item(server, item):
    server.client.delete(f"/gallery/{item['id']}", params={"trash": True}).raise_for_status()


def list_values(server, key, **filters):
    """Return `item[key]` for every item that matches `filters`, newest first."""
    return [item[key] for item in list_all_items(server, **filters)]


def list_trashed_names(server):
    return sorted(item["name"] for item in list_all_items(server, "/trash"))
