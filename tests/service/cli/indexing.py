"""A directory of images, and `clipserve index` run on it."""

import shutil
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from service.cli import main
from tests.service.gallery.api_helpers import list_all_items
from tests.service.serving import Server
from tests.tiny import encode_image, make_random_png


@cache
def _make_noisy_image(seed, size):
    random = np.random.default_rng(seed)
    background = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize(size)
    noise = random.integers(0, 12, (size[1], size[0], 1), np.uint8)
    return Image.fromarray(np.asarray(background) // 2 + noise)


def make_large_jpeg(seed, size=(2016, 1512), **save_options):
    """Return a JPEG with enough detail to be a large file."""
    return encode_image(_make_noisy_image(seed, size), "JPEG", quality=95, **save_options)


@cache
def make_heic():
    """Return a large HEIC with a small preview, as phones write it."""
    image = Image.open(BytesIO(make_large_jpeg(0, (1600, 1200))))
    return encode_image(
        image, "HEIF", thumbnails=[320], quality=80, enc_params={"preset": "ultrafast"}
    )


def make_exif_jpeg(seed, minute, size=(64, 48)):
    """Return a small JPEG with `minute` as its capture time, or with none if that is None."""
    exif = Image.Exif()
    if minute is not None:
        capture_time = f"2021:07:04 {minute // 60:02}:{minute % 60:02}:00"
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = capture_time
    return encode_image(Image.open(BytesIO(make_random_png(seed, size))), "JPEG", exif=exif)


def add_xmp(jpeg, properties):
    """Insert an XMP segment, as a photo manager does. The pixel data is unchanged."""
    payload = b"http://ns.adobe.com/xap/1.0/\0" + make_xmp(properties)
    return jpeg[:2] + b"\xff\xe1" + (len(payload) + 2).to_bytes(2) + payload + jpeg[2:]


def make_xmp(properties):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:xmp="http://ns.adobe.com/xap/1.0/"'
        ' xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
        ' xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<rdf:RDF><rdf:Description>{properties}</rdf:Description></rdf:RDF></x:xmpmeta>"
    ).encode()


@dataclass
class Library:
    server: Server
    root: Path
    collection: str

    def write(self, files):
        """Each file is given as bytes, or as the seed of a small image."""
        for path, content in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            data = content if isinstance(content, bytes) else make_random_png(content)
            (self.root / path).write_bytes(data)
        return self

    def move(self, old, new):
        (self.root / new).parent.mkdir(parents=True, exist_ok=True)
        (self.root / old).replace(self.root / new)

    def remove(self, path):
        (shutil.rmtree if (self.root / path).is_dir() else Path.unlink)(self.root / path)

    def with_root(self, root):
        return Library(self.server, root, self.collection)

    def build_command(self, *options):
        where = ["--url", self.server.url, "--collection", self.collection]
        return ["index", str(self.root), *where, *map(str, options)]

    def index(self, *options):
        assert main(self.build_command(*options)) == 0
        return self.get_items_by_path()

    def list_all_items(self):
        return list_all_items(self.server, collection=self.collection)

    def get_items_by_path(self):
        """Return this root's items by path."""
        items = [
            item for item in self.list_all_items() if item["metadata"].get("root") == str(self.root)
        ]
        by_path = {item["metadata"]["path"]: item for item in items}
        assert len(by_path) == len(items)
        return by_path

    def list_trash(self):
        """Return the trashed items, newest first."""
        query = {"collection": self.collection, "limit": 1000}
        return self.server.client.get("/trash", params=query).json()["items"]

    def restore(self, trashed):
        response = self.server.client.post("/trash/restore", params={"entry": trashed["entry"]})
        assert response.json() == {"restored": 1}

    def get_stored_size(self, item):
        thumbnail = self.server.client.get(item["url"], params={"size": 2048}).content
        return Image.open(BytesIO(thumbnail)).size

    def delete(self, item, trash=False):
        response = self.server.client.delete(f"/gallery/{item['id']}", params={"trash": trash})
        assert response.status_code == 204

    def edit(self, item, **patch):
        assert self.server.client.patch(f"/gallery/{item['id']}", json=patch).status_code == 200


def get_ids(items):
    return {path: item["id"] for path, item in items.items()}


def count_embedded_images(server):
    """Return the count from the server's metrics."""
    lines = server.client.get("/metrics").text.splitlines()
    counts = [line for line in lines if "batch_size_sum" in line and '"image"' in line]
    assert counts
    return sum(float(line.split()[-1]) for line in counts)
