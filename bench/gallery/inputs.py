"""Realistic vectors for a large gallery, and real queries, cached in the work directory."""

import csv
import time
from functools import cached_property
from statistics import median

import numpy as np

from model.images.decode import open_image
from model.runtime import find_model, load_model
from service.gallery.domain.items import Item, ItemWithBlobs

MODEL = "google/siglip-base-patch16-224"
QUERY_COUNT = 100
K = 10
SHORT_TEXTS = (
    "dog beach snow bicycle sunset milk apples football baby red kitchen night crowd water "
    "mountain car birthday cat skateboard horse"
)
# Each filter as `where`, as LanceDB's SQL, and as a predicate on an item's index.
FILTERS = {
    "all": ({}, None, lambda n: n >= 0),
    "50%": ({"side": "left"}, "side = 'left'", lambda n: n % 2 == 0),
    "1%": ({"price": {"$lt": 100}}, "price < 100", lambda n: n % 10_000 < 100),
    "0.01%": ({"price": 7}, "price = 7", lambda n: n % 10_000 == 7),
}


def create_metadata(index):
    return {"side": "right" if index % 2 else "left", "price": index % 10_000}


def mix_with_noise(photo_vectors, count):
    """Return vectors whose variance is half a real photo's and half matching Gaussian noise."""
    rng, mean = np.random.default_rng(1), photo_vectors.mean(0)
    _, singular_values, axes = np.linalg.svd(photo_vectors - mean, full_matrices=False)
    to_noise = (singular_values[:, None] * axes / np.sqrt(len(photo_vectors))).astype(np.float32)
    vectors = np.empty((count, photo_vectors.shape[1]), np.float32)
    for block in np.array_split(vectors, max(1, count // 10_000)):
        noise = rng.standard_normal((len(block), len(axes)), np.float32) @ to_noise
        block[:] = mean + 0.5**0.5 * (rng.choice(photo_vectors, len(block)) - mean + noise)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return vectors


class BenchmarkInputs:
    def __init__(self, photo_directory, work_directory):
        """`photo_directory` contains 1,000 or more JPEGs, including Flickr8k's in flickr/."""
        self.photo_directory, self.work_directory = photo_directory, work_directory
        self.fingerprint = find_model(MODEL).fingerprint
        work_directory.mkdir(parents=True, exist_ok=True)

    @cached_property
    def model(self):
        return load_model(MODEL, threads=1)

    def embed(self, files):
        pixels = [self.model.preprocess_image(open_image(file)) for file in files]
        steps = range(0, len(pixels), 8)
        return np.concatenate([self.model.encode_images(pixels[n : n + 8]) for n in steps])

    def load_or_compute(self, name, compute):
        if not (file := self.work_directory / f"{name}.npy").exists():
            np.save(file, compute())
        return np.load(file, mmap_mode="r")

    def list_paths(self, directory_name):
        return sorted((self.photo_directory / directory_name).rglob("*.jpg"))

    def get_photo_vectors(self, directory_name):
        return self.load_or_compute(
            directory_name,
            lambda: self.embed(p.read_bytes() for p in self.list_paths(directory_name)),
        )

    @cached_property
    def photo_vectors(self):
        vectors = np.concatenate([self.get_photo_vectors(n) for n in ("flickr", "tags", "grocery")])
        return np.random.default_rng(0).permutation(vectors)

    @cached_property
    def queries(self):
        def embed_texts():
            with (self.photo_directory / "flickr/test.csv").open() as table:
                captions = [row["caption"] for row in csv.DictReader(table)][::10]
            return self.model.encode_texts((SHORT_TEXTS.split() + captions)[:QUERY_COUNT])[0]

        return {
            "texts": np.array(self.load_or_compute("texts", embed_texts)),
            "photos": self.photo_vectors[:QUERY_COUNT],
        }

    def get_vectors(self, count):
        return self.load_or_compute(
            f"vectors-{count}", lambda: mix_with_noise(self.photo_vectors[QUERY_COUNT:], count)
        )

    def get_ground_truth(self, count, kind, filter_name):
        """Return the indices of each query's exact top K."""

        def compute_top_indices():
            scores = self.load_or_compute(
                f"scores-{count}-{kind}", lambda: queries @ self.get_vectors(count).T
            )
            indices = np.flatnonzero(FILTERS[filter_name][2](np.arange(count)))
            return np.array([indices[row[indices].argsort()[-K:]] for row in scores])

        queries = self.queries[kind]
        return self.load_or_compute(f"truth-{count}-{kind}-{filter_name}", compute_top_indices)

    def fill_store(self, store, count):
        """Insert the items that `store` lacks. An item's id is its index."""
        vectors = self.get_vectors(count)
        for start in range(store.get_counts().items, count, 500):
            entries = []
            for n in range(start, min(start + 500, count)):
                item = Item(str(n), None, "default", None, create_metadata(n))
                entries.append(ItemWithBlobs(item, b"no image", {self.fingerprint: vectors[n]}))
            store.put(entries)


def measure_search(search, queries, truth):
    """Return the recall and median milliseconds of `search`, which returns item indices."""
    search(queries[0])
    recalls, times = [], []
    for query, best in zip(queries, truth, strict=False):
        start = time.perf_counter()
        result_indices = search(query)
        times.append(time.perf_counter() - start)
        recalls.append(len(set(result_indices) & set(best.tolist())) / len(best))
    return float(np.mean(recalls)), 1000 * median(times)
