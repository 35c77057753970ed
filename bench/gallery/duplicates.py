"""Measure the accuracy of finding duplicates among photos and documents, and its speed."""

import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from itertools import combinations, cycle
from statistics import median

import numpy as np
import psutil
from PIL import Image

from bench.gallery.inputs import MODEL, BenchmarkInputs
from model.images.decode import DEFAULT_LIMITS
from model.runtime import PHOTO_DUPLICATE_THRESHOLDS, DuplicateThresholds
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.duplicates.finder import DuplicateFinder
from service.gallery.stores.sqlite import SqliteStore
from service.gallery.vector_index.compression import run_compression_step
from tests.service.gallery.duplicates.images import DOCUMENTS, EDITS
from tests.service.serving import serve
from tests.tiny import encode_image

COPY_COUNT = 200
NEAR_DUPLICATE_COUNT = 20  # of each kind of document


def create_copies(inputs: BenchmarkInputs):
    """Return the index of each copy's original among the Flickr photos, its edit, and its file."""
    paths = inputs.list_paths("flickr")
    indices = range(0, len(paths), len(paths) // COPY_COUNT)
    return [
        (index, edit, EDITS[edit](Image.open(paths[index]).convert("RGB")))
        for index, edit in zip(indices, cycle(EDITS))
    ]


def measure_duplicates(inputs: BenchmarkInputs, count):
    measure_photos(inputs)
    measure_documents(inputs)
    measure_speed(inputs, count)


def create_store(inputs: BenchmarkInputs, name):
    shutil.rmtree(inputs.work_directory / name, ignore_errors=True)
    store = SqliteStore(inputs.work_directory / name, inputs.fingerprint, 768)
    store.prepare()
    return closing(store)


def create_entries(inputs: BenchmarkInputs, files, vectors, start=0):
    pairs = enumerate(zip(files, vectors, strict=True), start)
    return [
        ItemWithBlobs(Item(str(n), None, "default"), f, {inputs.fingerprint: v})
        for n, (f, v) in pairs
    ]


def measure_photos(inputs: BenchmarkInputs):
    copies = create_copies(inputs)
    photos = [path.read_bytes() for path in inputs.list_paths("flickr")]
    files = [file for _, _, file in copies]
    vectors = [
        *inputs.get_photo_vectors("flickr"),
        *inputs.load_or_compute("copies", lambda: inputs.embed(files)),
    ]
    by_cosine = [DuplicateThresholds(0.88, None), DuplicateThresholds(0.95, None)]
    print_accuracy(inputs, photos, copies, vectors, [PHOTO_DUPLICATE_THRESHOLDS, *by_cosine])


def measure_documents(inputs: BenchmarkInputs):
    """Measure accuracy on documents, half of which have a copy.

    Their text and font differ from those on which the thresholds were tuned.
    """
    seeds = range(500, 500 + NEAR_DUPLICATE_COUNT)
    images = [draw(seed, "DejaVuSerif") for draw in DOCUMENTS for seed in seeds]
    edits = zip(range(0, len(images), 2), cycle(EDITS))
    copies = [(index, edit, EDITS[edit](images[index])) for index, edit in edits]
    originals = [encode_image(image) for image in images]
    files = originals + [file for _, _, file in copies]
    vectors = inputs.load_or_compute("documents", lambda: inputs.embed(files))
    print_accuracy(inputs, originals, copies, vectors, [PHOTO_DUPLICATE_THRESHOLDS])


def print_accuracy(inputs: BenchmarkInputs, originals, copies, vectors, all_thresholds):
    true_pairs = {(index, n): edit for n, (index, edit, _) in enumerate(copies, len(originals))}
    with create_store(inputs, "scored") as store:
        entries = create_entries(inputs, originals + [file for _, _, file in copies], vectors)
        order = np.random.default_rng(0).permutation(len(entries))  # a copy may be the older one
        store.put([entries[index] for index in order])
        for thresholds in all_thresholds:
            start = time.process_time()
            grouping = DuplicateFinder(store, DEFAULT_LIMITS).find(Filter(), thresholds)
            groups, _ = grouping.get_page(0, len(vectors), len(vectors))
            indices = [sorted(order[row_id - 1] for row_id in group) for group in groups]
            pairs = {pair for group in indices for pair in combinations(group, 2)}
            correct_count = len(pairs & true_pairs.keys())
            print(
                f"{thresholds}: {correct_count} of {len(true_pairs)} copies found, "
                f"{correct_count} of {len(pairs)} pairs correct, "
                f"in {time.process_time() - start:.1f} s of CPU. "
                f"Missed: {dict(Counter(true_pairs[pair] for pair in true_pairs.keys() - pairs))}"
            )


def create_blend_gallery(inputs: BenchmarkInputs, count):
    """Return a state directory. Each image blends two photos, and every hundredth is a copy."""
    if not (inputs.work_directory / f"blends-{count}").exists():
        rng, vectors = np.random.default_rng(0), np.array(inputs.get_vectors(count))
        thumbnails = [
            Image.open(p).convert("RGB").resize((64, 64)) for p in inputs.list_paths("flickr")
        ]
        blends = (
            Image.blend(thumbnails[a], thumbnails[b], 0.5)
            for a, b in rng.choice(len(thumbnails), (count, 2))
        )
        files = [encode_image(image, "JPEG") for image in blends]
        files[1::100], vectors[1::100] = files[::100], vectors[::100]
        with create_store(inputs, f"blends-{count}") as store:
            for n in range(0, count, 1000):
                store.put(create_entries(inputs, files[n : n + 1000], vectors[n : n + 1000], n))
    with closing(
        SqliteStore(inputs.work_directory / f"blends-{count}", inputs.fingerprint, 768)
    ) as store:
        while run_compression_step(store):
            pass
        with store.begin_write() as db:
            db.execute("DELETE FROM gallery_sketches")
    return store.path.parent


def measure_speed(inputs: BenchmarkInputs, count):
    state = create_blend_gallery(inputs, count)
    with serve(model=MODEL, state_dir=state) as server, ThreadPoolExecutor(1) as thread:
        (worker,) = psutil.Process(server.process.pid).children()
        for name, query in [("first", ""), ("again", ""), ("by cosine", "?min_similarity=0.97")]:
            start, cpu, latencies = time.perf_counter(), sum(worker.cpu_times()[:2]), []
            response = thread.submit(server.client.get, f"/duplicates{query}", timeout=600)
            while not wait([response], 0.5).done or not latencies:
                latencies.append(server.client.get("/similar?id=5").elapsed.total_seconds() * 1000)
            assert len(response.result().json()["groups"]) == 100
            seconds, cpu = time.perf_counter() - start, sum(worker.cpu_times()[:2]) - cpu
            print(
                f"{count:,} items, {name}: {seconds:.1f} s ({cpu:.1f} s of CPU). Searches "
                f"meanwhile: median {median(latencies):.0f} ms, longest {max(latencies):.0f} ms",
                flush=True,
            )
