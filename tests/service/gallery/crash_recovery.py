"""Kills a server during concurrent writes, and verifies the writes that it acknowledged."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import httpx

from model.images.decode import encode_thumbnail
from tests.service.gallery.api_helpers import list_all_items, post_similar
from tests.service.serving import serve, wait_until
from tests.tiny import make_random_png

WRITER_COUNT, IDS_PER_WRITER = 8, 40


def run_crash_test(kill_count, **settings):
    """Return the number of acknowledged writes. Fails if any is lost."""
    possible_labels = {}  # by id; None if deleted, and two labels while a write is unacknowledged
    acknowledged, seeds, rng = [], itertools.count(), random.Random(0)

    def write(url, writer):
        with httpx.Client(base_url=url, trust_env=False, verify=False) as client:
            while True:
                item_id, seed = f"{writer}-{rng.randrange(IDS_PER_WRITER)}", next(seeds)
                before = possible_labels.setdefault(item_id, {None})
                label = None if before != {None} and rng.random() < 0.3 else str(seed)
                before.add(label)
                try:
                    if label is None:
                        response = client.delete(f"/gallery/{item_id}")
                    else:
                        options = {"id": item_id, "label": label}
                        response = client.post(
                            "/gallery", params=options, content=make_random_png(seed)
                        )
                except httpx.TransportError:
                    return
                assert response.status_code in (201, 204), response.text
                possible_labels[item_id] = {label}
                acknowledged.append(item_id)

    for remaining in range(kill_count, -1, -1):
        with serve(workers=2, samples=False, **settings) as server:
            _assert_acknowledged_writes_persist(server, possible_labels)
            if not remaining:
                break
            with ThreadPoolExecutor(WRITER_COUNT) as threads:
                writers = [threads.submit(write, server.url, n) for n in range(WRITER_COUNT)]
                target_count = len(acknowledged) + rng.randrange(50, 300)
                try:
                    wait_until(
                        lambda target_count=target_count: len(acknowledged) > target_count, 30
                    )
                finally:
                    server.kill()
                for writer in writers:
                    writer.result()
    return len(acknowledged)


def _assert_acknowledged_writes_persist(server, possible_labels):
    stored = {item["id"]: item["label"] for item in list_all_items(server)}
    searchable = {hit["id"]: hit["label"] for hit in post_similar(server, 0, k=1000)["results"]}
    assert stored == searchable and stored.keys() <= possible_labels.keys()
    for item_id, labels in possible_labels.items():
        assert stored.get(item_id) in labels, (
            f"{item_id} is {stored.get(item_id)}, not one of {labels}"
        )
        possible_labels[item_id] = {stored.get(item_id)}
    for item_id, label in stored.items():
        image = server.client.get(f"/gallery/{item_id}/image").content
        assert image == encode_thumbnail(make_random_png(int(label)))
