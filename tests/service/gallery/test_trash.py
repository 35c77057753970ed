"""The /trash routes, and expiry."""

import json
import time
from datetime import datetime, timedelta

import numpy as np
import pytest

from service.gallery.domain.items import Item, ItemCounts, ItemWithBlobs, TrashInfo, VectorQuery
from service.gallery.stores.queries import trash
from tests.service.gallery.api_helpers import (
    add_item,
    find_similar_ids,
    get_status_and_code,
    list_all_items,
)
from tests.service.serving import wait_until
from tests.tiny import make_random_png

X, Y = np.eye(2, dtype=np.float32)


def list_trash(server, **options):
    return list_all_items(server, "/trash", **options)


def restore_items(server, **options):
    return server.client.post("/trash/restore", params=options).json()["restored"]


def insert_into_trash(store, item_id, removal):
    entry = ItemWithBlobs(Item(item_id, "x", "c"), make_random_png(0), {})
    with store.begin_write([trash.TRASH_LOCK_KEY]) as db:
        trash.insert_trashed(store, db, entry, removal)


def test_trashed_item_is_hidden_from_queries_and_restored_unchanged(server):
    for seed in range(3):
        add_item(server, seed, id=str(seed), label="ab"[seed % 2], metadata='{"sku": "QT-7"}')
    before, thumbnail = list_all_items(server), server.client.get("/gallery/1/image").content
    assert server.client.delete("/gallery/1?trash=true").status_code == 204

    assert [item["id"] for item in list_all_items(server)] == ["2", "0"]
    assert sorted(find_similar_ids(server, 1)) == ["0", "2"]
    assert len(server.client.get("/search?q=QT-7").json()["results"]) == 2
    assert server.client.get("/collections").json()["collections"][0]["labels"] == {"a": 2}
    assert get_status_and_code(server.client.get("/gallery/1")) == (404, "not_found")
    [item] = list_trash(server)
    assert item.items() >= (before[1] | {"url": item["url"], "reason": "deleted"}).items()
    trashed_at, expires_at = (
        datetime.fromisoformat(item[key]) for key in ("trashed_at", "expires_at")
    )
    assert expires_at - trashed_at == timedelta(days=30)
    assert server.client.get(item["url"]).content == thumbnail

    assert restore_items(server, id="1") == 1
    assert (list_all_items(server), list_trash(server)) == (before, [])
    assert find_similar_ids(server, 1, k=1) == ["1"]
    assert len(list_all_items(server, where='{"sku": "QT-7"}')) == 3
    assert get_status_and_code(server.client.get(item["url"])) == (404, "not_found")


def test_restore_by_id_selects_the_latest_entry_and_overwrites_nothing(server):
    for seed, label in enumerate(["first", "second", "third"]):
        add_item(server, seed, id="a", label=label)
        server.client.delete("/gallery/a?trash=true")
    assert restore_items(server, id="a") == 1
    response = server.client.post("/trash/restore", json={"id": [], "collection": "default"})
    assert get_status_and_code(response) == (422, "bad_option")
    assert server.client.post("/trash/restore", json={"all": True}).json() == {"restored": 2}
    items = list_all_items(server)
    assert [item["label"] for item in items] == ["third", "second", "first"]
    assert [item["id"][:2] for item in items] == ["a", "a-", "a-"]


def test_the_trash_is_paged_restored_and_erased_by_filter(server):
    for n in range(6):
        add_item(server, n, id=str(n), collection="c", metadata=json.dumps({"n": n}))
    response = server.client.delete(
        "/gallery", params={"where": '{"n": {"$lt": 2}}', "trash": True}
    )
    assert response.json() == {"deleted": 2}
    assert server.client.delete("/collections/c?trash=true").json() == {"deleted": 4}
    items = list_trash(server, limit=4)
    assert [item["id"] for item in items] == list("543210")
    assert (
        restore_items(server, where='{"n": 3}')
        == restore_items(server, entry=items[0]["entry"])
        == 1
    )
    assert server.client.delete("/trash?id=0&id=1&id=3").json() == {"deleted": 2}
    assert [item["id"] for item in list_trash(server, collection="c")] == ["4", "2"]
    assert [item["id"] for item in list_all_items(server)] == ["5", "3"]


def test_reason_filter_undoes_a_prune_and_keeps_deliberate_deletions(server, store):
    for reason in ("pruned", "deleted", "duplicate", "replaced"):
        insert_into_trash(store, reason, TrashInfo(reason, 1, None))
    assert [item["id"] for item in list_trash(server, reason="deleted")] == ["deleted"]
    assert restore_items(server, reason="pruned") == 1
    assert server.client.delete("/trash?reason=duplicate&reason=replaced").json() == {"deleted": 2}
    assert [item["id"] for item in list_all_items(server) + list_trash(server)] == [
        "pruned",
        "deleted",
    ]


def test_max_entry_excludes_items_trashed_after_the_listing(server, store):
    insert_into_trash(store, "shown", TrashInfo("deleted", 1, None))
    max_entry = list_trash(server)[0]["entry"]
    insert_into_trash(store, "later", TrashInfo("pruned", 1, None))
    assert server.client.delete("/trash?max_entry=0").json() == {"deleted": 0}
    assert server.client.delete(f"/trash?max_entry={max_entry}").json() == {"deleted": 1}
    assert restore_items(server, max_entry=max_entry) == 0
    assert [item["id"] for item in list_trash(server)] == ["later"]


@pytest.mark.parametrize(
    "query", ["", "all=false", "label=", "all=true&where={}", "id=", "reason=", "reason=lost"]
)
def test_restore_and_erase_require_a_selection(server, query):
    add_item(server, 0, id="a")
    server.client.delete("/gallery/a?trash=true")
    assert server.client.delete(f"/trash?{query}").status_code == 422
    assert server.client.post(f"/trash/restore?{query}").status_code == 422
    assert len(list_trash(server)) == 1


@pytest.mark.parametrize("path", ["/gallery/a", "/gallery?label=x", "/collections/c"])
def test_permanent_delete_erases_only_the_trashed_items_that_expire(server, store, path):
    now = int(time.time())
    insert_into_trash(store, "a", TrashInfo("replaced", now, None))
    insert_into_trash(store, "a", TrashInfo("pruned", now, now + 1000))
    for item_id, label, collection in [("a", "x", "c"), ("b", "y", "d")]:
        add_item(server, 0, id=item_id, label=label, collection=collection)
        server.client.delete(f"/gallery/{item_id}?trash=true")
    assert server.client.delete(path).is_success
    remaining = [(item["id"], item["reason"]) for item in list_trash(server)]
    assert remaining == [("b", "deleted"), ("a", "replaced")]


def test_only_items_past_their_deadline_expire(server, store):
    for item_id, deadline in [("never", None), ("later", int(time.time()) + 1000), ("due", 2)]:
        insert_into_trash(store, item_id, TrashInfo("pruned", 1, deadline))
    wait_until(lambda: not list_trash(server, id="due"))
    assert [item["id"] for item in list_trash(server)] == ["later", "never"]


def test_vectors_of_all_models_are_restored(open_store):
    (first, search_first), (second, search_second) = open_store("aa"), open_store("bb")
    first.put([ItemWithBlobs(Item("a", None, "c"), b"image", {"aa": X, "bb": Y})])
    with first.begin_write([trash.TRASH_LOCK_KEY]) as db:
        assert trash.trash_items(db, [1, 2], "pruned") == 1
    assert search_second(VectorQuery(Y, 1)) == ([], ItemCounts(0, 0))
    with second.begin_write([trash.TRASH_LOCK_KEY]) as db:
        assert list(trash.restore_items(db, [1, 2])) == [1]
    assert search_first(VectorQuery(X, 1)).hits == search_second(VectorQuery(Y, 1)).hits != []
    assert first.get_stored_image(1) == b"image"
