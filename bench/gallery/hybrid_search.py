"""Compares /search with /similar in both stores, excluding HTTP and text embedding."""

import asyncio
import csv
import os
import time
from contextlib import closing
from functools import cache
from statistics import median

import numpy as np

from bench.gallery import postgres
from bench.gallery.inputs import K, mix_with_noise
from service.gallery.domain.items import Item, ItemWithBlobs, VectorQuery
from service.gallery.retrieval.collector import HitCollector
from service.gallery.retrieval.hybrid import search_hybrid
from service.gallery.stores.postgres import PostgresStore
from service.gallery.stores.sqlite import SqliteStore
from service.gallery.text.query import ParsedQuery
from service.gallery.vector_index.compression import run_compression_step
from service.gallery.vector_index.replica import IndexReplica
from tests.service.gallery.postgres_server import PostgresServer

BRANDS = "Acme Bolt Corvo Dune Elko Fjord Gala Hexa Iris Juno".split()  # noqa: SIM905
TIMED_QUERY_COUNT = 20
# Each word of the field `text` occurs in every nth item.
WORD_INTERVALS = {"all": 1, "half": 2, "a hundredth": 100}


class CaptionedPhotos:
    """Flickr8k's test photos. The first caption is the title, and the second the description."""

    def __init__(self, inputs):
        self.inputs, captions = inputs, {}
        with (inputs.photo_directory / "flickr/test.csv").open() as table:
            for row in csv.DictReader(table):
                captions.setdefault(inputs.photo_directory / "flickr" / row["image"], []).append(
                    row["caption"]
                )
        self.titles, self.descriptions = list(zip(*captions.values(), strict=True))[:2]
        files = (path.read_bytes() for path in captions)
        self.vectors = np.array(inputs.load_or_compute("captioned", lambda: inputs.embed(files)))

    def embed(self, name, texts):
        def encode_texts():
            return self.inputs.model.encode_prompts(texts)

        return np.array(self.inputs.load_or_compute(f"words-{name}", encode_texts))

    def create_item(self, index, title):
        metadata = {"title": title, "sku": f"QT-{7000 + 13 * index}", "brand": BRANDS[index % 10]}
        return Item(str(index), None, "default", f"DSC_{4000 + index}.jpg", metadata)


def measure_hybrid_search(inputs, count):
    photos = CaptionedPhotos(inputs)
    with PostgresServer(os.environ["CLIPSERVE_TEST_POSTGRES_BIN"]) as database:
        for size in (len(photos.titles), count):
            store = SqliteStore(inputs.work_directory / f"words-{size}", inputs.fingerprint, 768)
            store.prepare()
            postgres_store = PostgresStore(database.create(), inputs.fingerprint, 768)
            with closing(store), closing(IndexReplica(store)) as replica, closing(postgres_store):
                for tested_store, search in [
                    (store, lambda q: replica.search([q])[0]),
                    (postgres_store, postgres_store.search),
                ]:
                    print(f"{type(tested_store).__name__}, {size:,} items")
                    if size == count:
                        fill_store(photos, tested_store, count)
                        report_times(photos, search, count)
                    else:
                        report_quality(photos, tested_store, search)


def run_hybrid_search(search, text, vector):
    async def call(query):
        return search(query)

    collector, query = HitCollector(call, K), VectorQuery(vector, K, has_text=True)
    _get_event_loop().run_until_complete(search_hybrid(collector, query, ParsedQuery(text), False))
    return collector


_get_event_loop = cache(asyncio.new_event_loop)


def report_quality(photos, store, search):
    """Print the top-1 accuracy for each query type."""
    items = [photos.create_item(*pair) for pair in enumerate(photos.titles)]
    mistitled_items = [
        photos.create_item(index, photos.titles[index - 1]) for index in range(len(items))
    ]
    brands = [item.metadata["brand"] for item in items]
    queries = {
        "code": [item.metadata["sku"] for item in items],
        "file name": [item.name for item in items],
        "title": photos.titles,
        "description": photos.descriptions,
        "brand and description": list(map("{} {}".format, brands, photos.descriptions)),
    }
    for titles, stored in [("true", items), ("misleading", mistitled_items)]:
        pairs = zip(stored, photos.vectors, strict=True)
        store.put(
            [
                ItemWithBlobs(item, b"no image", {store.fingerprint: vector})
                for item, vector in pairs
            ]
        )
        for name in queries if stored is items else ["description"]:
            correct_counts = np.zeros(2)
            vectors = photos.embed(name, queries[name])
            for item, text, vector in zip(stored, queries[name], vectors, strict=True):
                results = search(VectorQuery(vector, K)), run_hybrid_search(search, text, vector)
                correct_counts += [result.hits[0].item.id == item.id for result in results]
            similar, hybrid = correct_counts / len(stored)
            print(f"  {name}, {titles} titles: /similar {similar:.1%}, /search {hybrid:.1%}")


def create_common_word(frequency, index):
    return f"{frequency.split()[-1]}{chr(ord('a') + index)}"


def fill_store(photos, store, count):
    def create_entry(index):
        item = photos.create_item(index, photos.titles[index % len(photos.titles)])
        words = [
            create_common_word(frequency, n)
            for frequency, interval in WORD_INTERVALS.items()
            for n in range(TIMED_QUERY_COUNT)
            if (index + n) % interval == 0
        ]
        item = item._replace(metadata=item.metadata | {"text": " ".join(words)})
        return ItemWithBlobs(item, b"no image", {store.fingerprint: vectors[index]})

    def add_missing():
        for start in range(store.get_counts().items, count, 500):
            store.put([create_entry(index) for index in range(start, min(start + 500, count))])

    vectors = photos.inputs.load_or_compute(
        f"words-{count}", lambda: mix_with_noise(photos.vectors, count)
    )
    if isinstance(store, PostgresStore):
        postgres.fill_store(store, add_missing)
    else:
        add_missing()
        while run_compression_step(store):
            pass


def report_times(photos, search, count):
    """Print median milliseconds. No word is repeated, so the filter cache never hits."""
    vectors = photos.embed("description", photos.descriptions)[:TIMED_QUERY_COUNT]
    queries = {
        "a code": [
            photos.create_item(n * count // TIMED_QUERY_COUNT, "").metadata["sku"]
            for n in range(TIMED_QUERY_COUNT)
        ],
        "a description": photos.descriptions[:TIMED_QUERY_COUNT],
    } | {
        f"a word in {frequency}": [
            create_common_word(frequency, n) for n in range(TIMED_QUERY_COUNT)
        ]
        for frequency in WORD_INTERVALS
    }
    search(VectorQuery(vectors[0], K, has_text=True))
    for name, texts in queries.items():
        times = []
        for text, vector in zip(texts, vectors, strict=True):
            query = VectorQuery(vector, K, has_text=True)
            search(query)  # warms the vector cache for both
            start = time.perf_counter()
            search(query)
            middle = time.perf_counter()
            run_hybrid_search(search, text, vector)
            times.append((middle - start, time.perf_counter() - middle))
        similar, hybrid = (1000 * median(column) for column in zip(*times, strict=True))
        print(f"  {name}: /similar {similar:.1f} ms, /search {hybrid:.1f} ms", flush=True)
