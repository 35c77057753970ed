import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from service.cli import main
from service.gallery.domain.items import Item
from service.gallery.merging import Duplicate, select_best
from tests.service.cli.indexing import Library, add_xmp, make_exif_jpeg, make_large_jpeg
from tests.service.gallery.api_helpers import add_item, get_status_and_code, list_all_items
from tests.tiny import make_random_png


def post_keep(server, keep_id, *remove_ids):
    return server.client.post("/duplicates/keep", params={"keep": keep_id, "remove": remove_ids})


def test_copy_with_the_most_pixels_is_best(server):
    for side in 64, 200, 100:
        server.client.post("/gallery", content=make_random_png(0, (side, side))).raise_for_status()
    [group] = server.client.get("/duplicates").json()["groups"]
    flags = [(item["width"], item["best"]) for item in group]
    assert flags == [(64, False), (200, True), (100, False)]


def test_bytes_decide_for_equal_or_unknown_dimensions():
    def get_best_id(*sizes):
        items = [Item(str(n), None, "c", None, {}, w, w, size) for n, (w, size) in enumerate(sizes)]
        return select_best([Duplicate(item, None, {}) for item in items]).item.id

    assert get_best_id((10, 900), (20, 100), (20, 200), (20, 200)) == "2"
    assert get_best_id((640, 50_000), (None, 3_000_000)) == "1"


def test_missing_fields_are_merged_and_copies_are_trashed(server):
    add_item(server, 0, id="a", metadata=json.dumps({"stars": 0}))
    add_item(
        server, 0, id="b", metadata=json.dumps({"stars": 5, "root": "/r", "path": "b", "by": "b"})
    )
    add_item(server, 0, id="c", label="cat", metadata=json.dumps({"by": "c", "tags": ["pet"]}))
    merged = post_keep(server, "a", "b", "c", "b", "never there").json()
    assert merged.pop("removed") == ["b", "c"]
    assert (merged["label"], merged["metadata"]) == (
        "cat",
        {"stars": 0, "by": "b", "tags": ["pet"]},
    )
    assert list_all_items(server, where='{"tags": "pet"}') == list_all_items(server) == [merged]
    trash = server.client.get("/trash").json()["items"]
    assert [(item["id"], item["reason"]) for item in trash] == [
        (name, "duplicate") for name in "cb"
    ]
    again = server.client.post("/duplicates/keep", json={"keep": "a", "remove": ["b", "c"]})
    assert again.json() == merged | {"removed": []}


def test_rejected_request_changes_nothing(server):
    for item_id in "ab":
        add_item(server, 0, id=item_id, metadata=json.dumps({item_id: "x" * 9000}))
    before = list_all_items(server)
    assert get_status_and_code(post_keep(server, "gone", "a")) == (409, "gone")
    assert get_status_and_code(post_keep(server, "a", "b", "a")) == (422, "bad_option")
    assert get_status_and_code(post_keep(server, "a", "b")) == (422, "bad_metadata")
    assert post_keep(server, "a").status_code == 422
    assert list_all_items(server) == before


def test_one_copy_remains_after_conflicting_concurrent_requests(server):
    with ThreadPoolExecutor(3) as threads:
        for round_ in range(10):
            ids = [add_item(server, 0, id=f"{round_}{name}")["id"] for name in "abc"]
            sent = [threads.submit(post_keep, server, *ids[n:], *ids[:n]) for n in range(3)]
            assert sorted(future.result().status_code for future in sent) == [200, 409, 409]
    assert len(list_all_items(server)) == 10


@pytest.fixture
def library(server, tmp_path):
    return Library(server, tmp_path.resolve(), "default")


def get_group(server):
    (group,) = server.client.get("/duplicates").json()["groups"]
    return group


def test_user_edits_take_precedence_over_automatic_values(library, server):
    items = library.write(
        {"inbox/a.jpg": make_exif_jpeg(1, 1), "album/b.jpg": make_exif_jpeg(1, 2)}
    ).index()
    target, copy = items["inbox/a.jpg"], items["album/b.jpg"]
    assert get_group(server)[0]["conflicts"] == []
    library.edit(copy, label="Tom", name="Asleep", metadata={"taken": "1999"})
    assert get_group(server)[0]["conflicts"] == []
    merged = post_keep(server, target["id"], copy["id"]).json()
    assert (merged["label"], merged["name"]) == ("Tom", "Asleep")
    assert merged["metadata"] == target["metadata"] | {"taken": "1999"}
    assert library.list_trash()[0]["expires_at"]
    assert library.index()["inbox/a.jpg"]["label"] == "Tom"


def test_conflicting_values_are_reported_and_do_not_expire(library, server, tmp_path):
    (table := tmp_path / "products.csv").write_text("sku,price,brand\nA-1,5,x\nB-1,7,x\n")
    items = library.write({"A-1.png": 1, "B-1.png": 1}).index("--metadata", table)
    upload = add_item(server, 1, label="shoe")
    library.edit(items["A-1.png"], label="boot")
    conflicts = [item["conflicts"] for item in get_group(server)]
    assert conflicts == [["label", "metadata.price", "metadata.sku"]] * 3
    merged = post_keep(server, items["A-1.png"]["id"], items["B-1.png"]["id"], upload["id"]).json()
    assert (merged["label"], merged["metadata"]["price"]) == ("boot", 5)
    assert [item["expires_at"] for item in library.list_trash()] == [None, None]


def test_date_read_from_an_upload_does_not_replace_another(library, server):
    (item,) = library.write({"a.jpg": make_exif_jpeg(1, 1)}).index().values()
    upload = server.client.post("/gallery", content=make_exif_jpeg(1, 2)).json()
    assert post_keep(server, item["id"], upload["id"]).json()["metadata"] == item["metadata"]
    assert library.list_trash()[0]["expires_at"]


def test_full_size_upload_is_preferred_to_a_reduced_copy_and_does_not_expire(library, server):
    (item,) = library.write({"a.jpg": make_large_jpeg(0)}).index().values()
    upload = server.client.post("/gallery", content=make_large_jpeg(0)).json()
    flags = [(copy["id"], copy["reduced"], copy["best"]) for copy in get_group(server)]
    assert flags == [(item["id"], True, False), (upload["id"], False, True)]
    post_keep(server, item["id"], upload["id"]).raise_for_status()
    assert library.list_trash()[0]["expires_at"] is None


def test_upload_expires_only_if_its_pixels_equal_those_of_the_kept_item(server):
    original = make_exif_jpeg(1, 1)
    files = {
        "kept": original,
        "identical": original,
        "retagged": add_xmp(original, ""),
        "similar": make_exif_jpeg(1, 1, size=(63, 48)),
    }
    for item_id, data in files.items():
        server.client.post("/gallery", params={"id": item_id}, content=data).raise_for_status()
    post_keep(server, *files).raise_for_status()
    expires = {item["id"]: bool(item["expires_at"]) for item in list_all_items(server, "/trash")}
    assert expires == {"identical": True, "retagged": True, "similar": False}


def test_copy_in_another_collection_is_a_conflict_and_does_not_expire(server, capsys):
    for item_id, collection in ("a", "photos"), ("b", "photos"), ("c", "parts"):
        add_item(server, 0, id=item_id, collection=collection)
    assert [item["conflicts"] for item in get_group(server)] == [["collection"]] * 3
    assert main(["duplicates", "--url", server.url]) == 0
    out = capsys.readouterr().out
    assert "(collection parts)" in out and "The copies differ in: collection" in out
    post_keep(server, "a", "b", "c").raise_for_status()
    trash = server.client.get("/trash").json()["items"]
    assert {item["id"]: bool(item["expires_at"]) for item in trash} == {"b": True, "c": False}
