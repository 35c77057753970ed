"""Renaming and deleting a collection, and deduplicated uploads into one."""

from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from service.gallery.stores.queries.collections import begin_rename
from tests.service.gallery.api_helpers import add_item, get_status_and_code, list_all_items
from tests.tiny import make_random_png


def index_file(store, item_id, collection, file):
    """Record that `index` created the item from `file`."""
    with store.begin_write() as db:
        [(directory_id,)] = db.execute(
            "INSERT INTO gallery_folders (collection, machine, root) VALUES (?, 'host', ?)"
            " RETURNING folder",
            [collection, f"/{item_id}"],
        ).fetchall()
        db.execute(
            "INSERT INTO gallery_files (folder, number, path, size, stamp, digest, mount, fields,"
            " original) SELECT ?, number, 'a.png', ?, '', ?, '', '{}', 0 FROM gallery_items"
            " WHERE id = ?",
            [directory_id, len(file), sha256(file).hexdigest(), item_id],
        )
        db.execute("UPDATE gallery_items SET bytes = ? WHERE id = ?", [len(file), item_id])


def test_rename_moves_items_trash_and_indexed_directories(server, store):
    for item_id, collection in [("a", "old/1"), ("b", "old/1"), ("c", "other")]:
        add_item(server, 0, id=item_id, collection=collection)
    index_file(store, "a", "old/1", make_random_png(0))
    server.client.delete("/gallery/b?trash=true")

    def rename(old_name, new_name):
        return server.client.patch(f"/collections/{old_name}", json={"name": new_name})

    assert get_status_and_code(rename("old/1", "other")) == (409, "name_taken")
    assert (
        get_status_and_code(rename("old/1", "samples"))
        == get_status_and_code(rename("samples", "x"))
        == (409, "read_only")
    )
    assert get_status_and_code(rename("old/1", "")) == (422, "bad_option")
    assert (
        get_status_and_code(rename("absent", "new"))
        == get_status_and_code(rename("%00", "new"))
        == (404, "not_found")
    )
    assert rename("old/1", "new").json() == {"updated": 1}
    assert [item["collection"] for item in list_all_items(server)] == ["other", "new"]
    assert [item["collection"] for item in list_all_items(server, "/trash")] == ["new"]
    assert store.fetch_rows("SELECT collection FROM gallery_folders WHERE root = '/a'") == [
        ("new",)
    ]


def test_interrupted_rename_is_completed_by_repeating_it(server, store):
    for item_id, collection in [("moved", "new"), ("remaining", "old")]:
        add_item(server, 0, id=item_id, collection=collection)
    begin_rename(store, "old", "new")
    assert server.client.patch("/collections/old", json={"name": "new"}).json() == {"updated": 1}
    assert [item["collection"] for item in list_all_items(server)] == ["new", "new"]
    add_item(server, 0, collection="old")
    response = server.client.patch("/collections/old", json={"name": "new"})
    assert get_status_and_code(response) == (409, "name_taken")


@pytest.mark.parametrize("path", ["/gallery?collection=c", "/collections/c"])
def test_delete_by_filter_counts_the_trashed_items_that_it_erases(server, path):
    for item_id, collection in zip("abcd", "cccx", strict=True):
        add_item(server, 0, id=item_id, collection=collection)
    for item_id in "bcd":
        server.client.delete(f"/gallery/{item_id}?trash=true")
    assert server.client.delete(path).json() == {"deleted": 3, "from_trash": 2}
    assert [item["id"] for item in list_all_items(server, "/trash")] == ["d"]


def test_deduplicated_upload_relabels_every_item_with_the_same_file(server):
    for item_id, collection in [("a", "c"), ("b", "c"), ("other", "d")]:
        add_item(server, 0, id=item_id, label="cat", collection=collection, metadata='{"n": 1}')
    files = [
        ("file", file)
        for file in (make_random_png(0), b"text", make_random_png(1), make_random_png(1))
    ]
    data = {"label": ["dog", "dog", "cat", "owl"], "metadata": '{"m": 2}', "deduplicate": True}
    response = server.client.post("/gallery/batch?collection=c", data=data, files=files)
    relabelled, invalid, added, repeated = response.json()["results"]
    assert relabelled["existing"] == [{"id": "a", "label": "cat"}, {"id": "b", "label": "cat"}]
    assert (relabelled["id"], relabelled["metadata"]) == ("a", {"n": 1, "m": 2})
    assert invalid["error"]["code"] == "not_an_image"
    assert (added["existing"], repeated["existing"]) == ([], [{"id": added["id"], "label": "cat"}])
    assert [item["label"] for item in list_all_items(server)] == ["owl", "cat", "dog", "dog"]
    assert add_item(server, 0, collection="c", deduplicate=True)["label"] == "dog"


def test_deduplication_matches_the_source_file_of_a_downscaled_item(server, store):
    add_item(server, 0, id="indexed")
    index_file(store, "indexed", "default", make_random_png(1))
    assert add_item(server, 1, deduplicate=True)["id"] == "indexed"


def test_concurrent_deduplicated_uploads_add_a_single_item(server):
    with ThreadPoolExecutor(6) as executor:
        ids = set(executor.map(lambda _: add_item(server, 0, deduplicate=True)["id"], range(12)))
    assert [item["id"] for item in list_all_items(server)] == list(ids)
