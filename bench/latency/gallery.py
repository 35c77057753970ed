"""Latency of searching, editing and trashing, in galleries of 10,000 and 100,000 items."""

import itertools
import json
import random
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from bench.latency.timing import (
    enable_status_check,
    measure_command_ms,
    measure_median_ms,
    print_row,
)
from bench.latency.web_ui import open_page_timer
from clipserve import Client
from model.runtime import find_model
from model.utils.batches import batched
from model.utils.numerics import normalize_vectors
from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.stores.factory import open_store
from service.settings import Settings
from tests.service.serving import serve

ITEM_COUNTS = (10_000, 100_000)
LABEL_COUNT = 10  # so a label is a tenth of the items


def populate_gallery(state_dir, source, inputs, count):
    """Insert `count` small images with random vectors and product metadata."""
    artifact, rng = find_model(source), random.Random(0)
    vectors = normalize_vectors(np.random.default_rng(0).normal(size=(count, artifact.config.dim)))

    def make_entry(index, image):
        metadata = {
            "sku": f"QT-{index}",
            "brand": f"brand{rng.randrange(200)}",
            "price": rng.randrange(100, 50_000) / 100,
            "title": rng.choice(inputs.captions),
            "taken": f"20{rng.randrange(10, 27)}-{rng.randrange(1, 13):02}-15T12:00:00",
        }
        item = Item(str(index), f"kind{index % LABEL_COUNT}", "default", f"{index}.png", metadata)
        return ItemWithBlobs(item, image, {artifact.fingerprint: vectors[index]})

    settings = Settings(state_dir=state_dir)
    with closing(open_store(settings, artifact.fingerprint, artifact.config.dim)) as store:
        for entries in batched(map(make_entry, range(count), inputs.generate_gallery(count)), 2000):
            store.put(entries)


def measure_queries(http, client, time_command):
    def make_get(path, **params):
        return lambda: http.get(path, params=params)

    year = {"taken": "2023"}
    calls = {
        "Search for a code": (
            make_get("/search", q="QT-7013"),
            lambda: client.search("QT-7013"),
            ["search", "QT-7013"],
        ),
        "Search for common words": (
            make_get("/search", q="a dog in the"),
            lambda: client.search("a dog in the"),
            ["search", "a dog in the"],
        ),
        "Search within a year": (
            make_get("/search", q="dog", where=json.dumps(year)),
            lambda: client.search("dog", where=year),
            ["search", "dog", "--where", json.dumps(year)],
        ),
        "List the fields": (make_get("/fields"), client.fields, None),
        "A page sorted by date": (
            make_get("/gallery", sort="-taken"),
            lambda: list(client.items(sort="-taken", limit=100)),
            None,
        ),
    }
    for name, (request, call, arguments) in calls.items():
        cells = [measure_median_ms(request, 1), measure_median_ms(request), measure_median_ms(call)]
        print_row(name, *cells, *([time_command(*arguments)] if arguments else []))


def measure_changes(http, client):
    """Time bulk changes to a tenth of the items, through HTTP and through the client."""
    http_filter, client_filter = {"label": "kind1"}, {"label": "kind2"}
    notes = map(str, itertools.count())
    calls = {
        "Edit a tenth": (
            lambda: http.patch(
                "/gallery", params=http_filter, json={"metadata": {"note": next(notes)}}
            ),
            lambda: client.update_where({"metadata": {"note": next(notes)}}, **client_filter),
        ),
        "Trash a tenth": (
            lambda: http.delete("/gallery", params=http_filter | {"trash": True}),
            lambda: client.delete_where(trash=True, **client_filter),
        ),
        "A page of the trash": (lambda: http.get("/trash"), lambda: list(client.trash(limit=100))),
        "Restore a tenth": (
            lambda: http.post("/trash/restore", params=http_filter),
            lambda: client.restore(**client_filter),
        ),
    }
    for name, (request, call) in calls.items():
        print_row(name, measure_median_ms(request, 1), None, measure_median_ms(call, 1))


def measure_views(server):
    server.client.delete("/gallery", params={"label": "kind3", "trash": True})
    print("\n| ms | Web UI, from navigation |\n|---|--:|")
    with open_page_timer(server.url) as measure_page_ms:
        measure_page_ms("view=search", "#results img")  # excludes the browser's startup
        print_row("Search for a code", measure_page_ms("view=search&text=QT-7014", "#results img"))
        print_row("Browse by date", measure_page_ms("view=search&sort=-taken", "#results img"))
        print_row("The trash", measure_page_ms("view=trash", "#trashed img"))


def measure_gallery(settings, inputs):
    for count in ITEM_COUNTS:
        print(f"\n| ms, {count:,} items | HTTP, first | HTTP | Client | Command, with no server |")
        print("|---|--:|--:|--:|--:|")
        with tempfile.TemporaryDirectory() as directory:
            populate_gallery(Path(directory), settings.get("model"), inputs, count)
            time_command = partial(measure_command_ms, state_dir=directory, **settings)
            with serve(state_dir=directory, **settings) as server, Client(server.url) as client:
                enable_status_check(server.client)
                measure_queries(server.client, client, time_command)
                measure_changes(server.client, client)
                measure_views(server)
