"""Latency with a large collection: a request, the first request after an insert, and the report."""

import time
from contextlib import closing
from statistics import median

import numpy as np

from model.runtime import find_model
from model.utils.numerics import normalize_vectors
from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.stores.factory import open_store
from service.settings import Settings
from tests.tiny import make_random_png

EXAMPLE_COUNT, CLASS_COUNT, ROUND_COUNT = 10_000, 100, 11
LABELS = [f"part {class_index}" for class_index in range(CLASS_COUNT)]


def fill_collection(source, state_dir):
    """Store synthetic embeddings around class centres. Their values do not affect the latency."""
    artifact, rng = find_model(source), np.random.default_rng(0)
    dim, classes = artifact.config.dim, np.arange(EXAMPLE_COUNT) % CLASS_COUNT
    vectors = normalize_vectors(
        rng.normal(size=(CLASS_COUNT, dim))[classes] + 3 * rng.normal(size=(EXAMPLE_COUNT, dim)) + 4
    )
    image = make_random_png(0)
    entries = [
        ItemWithBlobs(
            Item(str(row), LABELS[class_index], "parts"),
            image,
            {artifact.fingerprint: vectors[row]},
        )
        for row, class_index in enumerate(classes)
    ]
    with closing(open_store(Settings(state_dir=state_dir), artifact.fingerprint, dim)) as store:
        store.put(entries)


def measure_speed(client):
    def measure_milliseconds(path, seed, **options):
        image, start = make_random_png(seed, (224, 224)), time.perf_counter()
        client.post(path, content=image, params=options)
        return 1000 * (time.perf_counter() - start)

    measure_milliseconds("/classify", 0, labels=LABELS)
    first_request = measure_milliseconds("/classify", 0, collection="parts")
    print(f"The first request of a worker: {first_request:.0f} ms")
    zero_shot, few_shot, after_add = [], [], []
    for round_index in range(ROUND_COUNT):
        measure_milliseconds(
            "/gallery", 1 + round_index, collection="parts", label=LABELS[round_index]
        )
        after_add.append(measure_milliseconds("/classify", 0, collection="parts"))
        zero_shot.append(measure_milliseconds("/classify", 0, labels=LABELS))
        few_shot.append(measure_milliseconds("/classify", 0, collection="parts"))
    zero_shot, few_shot, after_add = map(median, (zero_shot, few_shot, after_add))
    print(f"Zero-shot /classify: {zero_shot:.1f} ms")
    print(f"With the collection: {few_shot:.1f} ms ({few_shot / zero_shot - 1:+.1%})")
    print(f"The first request after an insert: {after_add - few_shot:.0f} ms more")
    start = time.perf_counter()
    client.http.get("/collections/parts/report").raise_for_status()
    print(f"The report: {time.perf_counter() - start:.1f} s")
