"""Changing the model, and serving two at once."""

import asyncio

import numpy as np
import pytest
from filelock import FileLock

from model.errors import InputError
from model.runtime import find_model
from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.jobs.backfill import Backfill
from service.gallery.jobs.executors import BackgroundExecutor
from tests.service.gallery.api_helpers import (
    add_item,
    find_similar_ids,
    get_status_and_code,
    post_similar,
)
from tests.service.serving import serve, wait_until
from tests.tiny import make_random_png


def test_two_models_on_a_gallery_each_backfill_their_vectors(new_storage, tiny_model):
    storage = new_storage()
    with serve(**storage) as old:
        files = [("file", make_random_png(n)) for n in range(150)]
        old.client.post("/gallery/batch", data={"id": [*map(str, range(150))]}, files=files)
        before = post_similar(old, 7)

        with serve(model=tiny_model, workers=2, **storage) as new:
            wait_until(lambda: post_similar(new, 7)["pending"] == 0)
            assert find_similar_ids(new, 7, k=1) == ["7"]
            assert post_similar(old, 7) == before

            add_item(old, 500, id="7")
            wait_until(lambda: post_similar(new, 500)["pending"] == 0)
            assert find_similar_ids(new, 500, k=1) == ["7"]
            new.client.delete("/gallery/8")
            assert "8" not in find_similar_ids(old, 8, k=1000)

    with serve(**storage) as restarted:
        response = post_similar(restarted, 500, k=1000)
        assert (response["pending"], len(response["results"])) == (0, 149)
        assert "Embedded" not in restarted.log


def test_requested_examples_are_embedded_before_other_examples_and_items(open_store):
    class Embedder:
        async def embed_images(self, files):
            order.extend(files)
            return [InputError("bad", "") if file == b"bad" else np.ones(2) for file in files]

    async def run():
        backfill = Backfill(store, Embedder(), background := BackgroundExecutor(store))
        assert backfill.prioritize_pending_examples("requested")
        await backfill.run()
        assert not backfill.prioritize_pending_examples("requested")
        await background.stop()

    (store, _), order = open_store("aa"), []
    items = [
        Item("plain", None, "requested"),
        Item("tagged", None, "other", None, {"tags": []}),
        Item("bad", "x", "requested"),
        Item("good", "x", "requested"),
    ]
    store.put([ItemWithBlobs(item, item.id.encode(), {}) for item in items])
    asyncio.run(run())
    assert order == [b"bad", b"good", b"tagged", b"plain"]


def test_failed_item_stays_pending_and_blocks_no_other(tmp_path, tiny_model):
    with serve(state_dir=tmp_path) as old:
        old.client.post("/gallery?id=large", content=make_random_png(0, (200, 200)))
        add_item(old, 1, id="small")
    job_lock = FileLock(tmp_path / f"embedding-{find_model(tiny_model).fingerprint}.lock")
    job_lock.acquire()  # as another worker does while it embeds
    with serve(state_dir=tmp_path, model=tiny_model, max_pixels=10_000) as new:
        assert get_status_and_code(new.client.get("/ready")) == (503, "not_ready")
        job_lock.release()
        wait_until(lambda: "Embedded 1 pending" in new.log)
        assert new.client.get("/ready").status_code == 200
        assert get_status_and_code(new.client.get("/similar?id=large")) == (409, "pending")
        response = post_similar(new, 1)
        assert response["pending"] == 1
        assert [(result["id"], result["similarity"]) for result in response["results"]] == [
            ("small", pytest.approx(1, abs=1e-5))
        ]
        assert new.log.count("'large' stays pending") == 1
