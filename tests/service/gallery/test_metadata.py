"""Names, metadata, edits, filters and collections through HTTP, the same on both stores."""

import json
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
from PIL import Image

from tests.service.gallery.api_helpers import (
    add_item,
    find_similar_ids,
    get_status_and_code,
    list_all_items,
)
from tests.service.serving import serve
from tests.tiny import make_random_png

FIELDS = {"brand": "acme", "price": 9.5, "stock": 3, "sale": True, "tags": ["red", "七"]}


def build_where_option(condition):
    return {"where": json.dumps(condition)}


def get_sorted_ids(items):
    return sorted(item["id"] for item in items)


def test_file_name_and_metadata_round_trip(server):
    files, data = {"file": ("é 1.png", make_random_png(0))}, {"metadata": json.dumps(FIELDS)}
    item = server.client.post("/gallery", files=files, data=data).json()
    assert (item["name"], json.dumps(item["metadata"])) == ("é 1.png", json.dumps(FIELDS))
    assert list_all_items(server) == [item]
    assert server.client.get("/similar?text=a").json()["results"][0].items() >= item.items()


def test_batch_accepts_per_file_or_shared_metadata(server):
    files = [("file", (f"{n}.png", make_random_png(n))) for n in range(3)]

    def send(*metadata):
        return server.client.post("/gallery/batch", files=files, data={"metadata": metadata})

    results = send('{"n": 0}', "", '{"n": 2}').json()["results"]
    assert [result["metadata"] for result in results] == [{"n": 0}, {}, {"n": 2}]
    assert [result["name"] for result in results] == ["0.png", "1.png", "2.png"]
    assert [result["metadata"] for result in send('{"n": 7}').json()["results"]] == [{"n": 7}] * 3
    assert get_status_and_code(send("{}", "{}")) == (422, "bad_option")


@pytest.mark.parametrize(
    "metadata",
    [
        "[]",
        "{",
        '{"a": {}}',
        '{"a": [1]}',
        '{"a": null}',
        r'{"a": "\u0000"}',
        '{"a": 1e300}',
        pytest.param(json.dumps({"a": "x" * 16400}), id="large"),
    ],
)
def test_invalid_metadata_is_rejected(server, metadata):
    files, data = {"file": make_random_png(0)}, {"metadata": metadata}
    assert get_status_and_code(server.client.post("/gallery", files=files, data=data)) == (
        422,
        "bad_option",
    )


def test_patch_changes_only_the_given_fields_and_updates_search(server):
    item = add_item(server, 0, id="a", label="cat", metadata=json.dumps(FIELDS))
    assert find_similar_ids(server, 0, **build_where_option({"price": {"$lt": 10}})) == ["a"]

    def patch(**changes):
        return server.client.patch("/gallery/a", json=changes)

    assert patch().json() == item
    changed = patch(collection="shop", metadata={"price": 12, "sale": None}).json()
    metadata = {"brand": "acme", "price": 12, "stock": 3, "tags": ["red", "七"]}
    assert changed == item | {"collection": "shop", "metadata": metadata}
    assert find_similar_ids(server, 0, **build_where_option({"price": {"$lt": 10}})) == []
    assert find_similar_ids(server, 0, collection="shop", **build_where_option({"price": 12})) == [
        "a"
    ]

    assert get_status_and_code(patch(label="dog", metadata={"b": "x" * 16_350})) == (
        422,
        "bad_option",
    )
    assert get_status_and_code(patch(collection=None)) == (422, "bad_option")
    assert get_status_and_code(patch(collection="samples")) == (409, "read_only")
    assert get_status_and_code(server.client.patch("/gallery/s1", json={})) == (409, "read_only")
    assert get_status_and_code(server.client.patch("/gallery/b", json={})) == (404, "not_found")
    assert list_all_items(server) == [changed]
    assert patch(label=None, metadata=None).json() == changed | {"label": None, "metadata": {}}


def test_concurrent_patches_lose_no_fields(server):
    add_item(server, 0, id="a")
    with ThreadPoolExecutor(6) as threads:
        for n in range(24):
            threads.submit(server.client.patch, "/gallery/a", json={"metadata": {str(n): n}})
    assert list_all_items(server)[0]["metadata"] == {str(n): n for n in range(24)}


def test_id_conflict_fails_only_its_request(server):
    item = add_item(server, 0, id="sku1", collection="shoes")
    files = [("file", make_random_png(n)) for n in range(2)]
    response = server.client.post("/gallery/batch?id=new&id=sku1", files=files)
    assert get_status_and_code(response) == (409, "id_taken") and list_all_items(server) == [item]

    def post_and_get_status(n):
        options = {"id": "sku1" if n % 2 else str(n)}
        return server.client.post(
            "/gallery", params=options, content=make_random_png(n)
        ).status_code

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(post_and_get_status, range(24))) == [201, 409] * 12
    assert list_all_items(server, collection="shoes") == [item]


def test_filters_apply_to_listing_and_deletion_and_update_collection_counts(server):
    for n in range(12):
        label, metadata = ["", "x", "y"][n % 3], json.dumps({"n": n})
        add_item(
            server, n, id=f"{n:x}", label=label, collection=["a/b", "c"][n % 2], metadata=metadata
        )
    filters = {
        "label": ["x", "y"],
        "collection": ["c", "none"],
        **build_where_option({"n": {"$gt": 1}}),
    }
    assert get_sorted_ids(list_all_items(server, limit=2, **filters)) == ["5", "7", "b"]
    assert sorted(find_similar_ids(server, 0, **filters)) == ["5", "7", "b"]
    assert server.client.delete("/gallery", params=filters).json() == {"deleted": 3}
    assert server.client.get("/collections").json()["collections"] == [
        {"name": "a/b", "count": 6, "labels": {"x": 2, "y": 2}},
        {"name": "c", "count": 3, "labels": {"x": 1}},
        {"name": "samples", "count": 8, "labels": {"a": 4, "b": 4}},
    ]
    assert server.client.delete("/collections/a%2Fb").json() == {"deleted": 6}
    assert get_status_and_code(server.client.delete("/collections/a%2Fb")) == (404, "not_found")
    assert get_status_and_code(server.client.delete("/collections/samples")) == (409, "read_only")
    assert sorted(find_similar_ids(server, 0)) == ["1", "3", "9"]


@pytest.mark.parametrize(
    "query",
    [
        "",
        "label=",
        "where=",
        "where={}",
        'where={"$and":[]}',
        'where={"$and":[{}]}',
        "wher=1",
        "collection=default&label=",
        "collection=default&where={}",
        "label=x&label=",
    ],
)
def test_bulk_delete_rejects_a_missing_or_empty_filter(server, query):
    item = add_item(server, 0, label="x")
    assert server.client.delete(f"/gallery?{query}").status_code == 422
    assert list_all_items(server) == [item]


def test_image_has_the_requested_size_and_is_never_upscaled(server):
    url = server.client.post("/gallery", content=make_random_png(0, (800, 400))).json()["url"]
    for query, size in [("", 256), ("?size=100", 100), ("?size=600", 600), ("?size=2048", 800)]:
        assert Image.open(BytesIO(server.client.get(url + query).content)).size == (size, size / 2)
    assert Image.open(BytesIO(server.client.get("/gallery/s1/image?size=8").content)).width == 8
    assert get_status_and_code(server.client.get(url + "?size=2049")) == (422, "bad_option")


def test_urls_include_the_proxy_prefix(tiny_model):
    with serve(model=tiny_model, api_key="key") as server:
        server.client.headers.update({"Authorization": "Bearer key", "X-Forwarded-Prefix": "/clip"})
        add_item(server, 0), add_item(server, 1, id="a")
        page = server.client.get("/gallery?limit=1").json()
    assert page["items"][0]["url"] == "/clip/gallery/a/image"
    assert page["next"].startswith("/clip/gallery?limit=1&cursor=")
