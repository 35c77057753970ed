"""Sorted pages, /fields, /dates, bulk edits, and the fields derived from an uploaded file."""

import json
import random
from io import BytesIO

import numpy as np
import pytest
from PIL import ExifTags, Image

from service.gallery.domain.filters import Filter
from service.gallery.domain.items import Item, ItemWithBlobs, SortOrder, VectorQuery
from service.gallery.stores.queries.listing import read_page
from tests.service.gallery.api_helpers import add_item, get_status_and_code, list_all_items

VALUES = [-1, 2, 2.5, 10, "", "10", "B", "a", "é", False, True, ["b", "a"], ["a", "z"], [], None]
DECOMPOSED = "cafe\u0301"


def add_items_with_metadata(server, *metadata):
    for n, fields in enumerate(metadata):
        add_item(server, n, id=str(n), label="ab"[n % 2], metadata=json.dumps(fields))


def list_ids(server, **options):
    return "".join(item["id"] for item in list_all_items(server, **options))


@pytest.mark.parametrize("descending", [False, True])
def test_sorted_pages_match_a_reference_sort_during_deletions(open_store, descending):
    (store, _), rng = open_store("aa"), random.Random(0)
    values = dict(enumerate(rng.choices(VALUES, k=80)))
    for n, value in values.items():
        item = Item(str(n), None, "c", None, {} if value is None else {"v": value})
        store.put([ItemWithBlobs(item, b"x", {})])
    sort_keys = {n: next(iter(v), None) if isinstance(v, list) else v for n, v in values.items()}
    newest_first = list(values)[::-1]
    expected = sorted(
        (n for n in newest_first if sort_keys[n] is not None),
        key=lambda n: ({str: 1, bool: 2}.get(type(sort_keys[n]), 0), sort_keys[n]),
        reverse=descending,
    ) + [n for n in newest_first if sort_keys[n] is None]

    seen, cursor = [], None
    while cursor or not seen:
        items, _, cursor = read_page(store, Filter(), 3, cursor, SortOrder("v", descending))
        seen += [int(item.id) for item in items]
        store.delete(items[-1].id)
    assert seen == expected


def test_next_url_preserves_the_sort_order(server):
    add_items_with_metadata(
        server, {"v": "a&b é"}, {"v": 1.5}, {}, {"v": True}, {"v": 1.5}, {"v": ""}
    )
    assert list_ids(server, sort="v", limit=1) == "415032"
    assert list_ids(server, sort="-v", limit=1, label="a") == "042"
    for cursor in ["x", "-1", "[1]", "[1, null]", '[1, "\\u0000"]']:
        assert (
            get_status_and_code(server.client.get("/gallery", params={"cursor": cursor}))[0] == 422
        )


@pytest.mark.parametrize("count", [40, 700])
def test_pages_of_equal_and_nearly_equal_scores_neither_repeat_nor_skip(open_store, count):
    (store, search), rng = open_store("aa", 67), np.random.default_rng(0)
    query, common = rng.standard_normal((2, 67), np.float32) / 8
    vectors = common + rng.choice([0, 0, 1e-8], (count, 67)).astype(np.float32)
    vectors[::2] = common
    store.put(
        [ItemWithBlobs(Item(str(n), None, "c"), b"x", {"aa": v}) for n, v in enumerate(vectors)]
    )
    all_hits = search(VectorQuery(query, count)).hits
    assert len(all_hits) == count
    for k in (1, 7, 33):
        assert search(VectorQuery(query, k)).hits == all_hits[:k]


def test_fields_are_listed_with_their_types_and_most_frequent_values(server):
    add_items_with_metadata(
        server,
        {"price": 5, "tags": ["x", "y", "x"], "sale": True},
        {"price": "TBD", "tags": ["y"]},
        {"price": 5.0, "tags": []},
        {"price": 0.5},
    )
    fields = server.client.get("/fields?values=2").json()["fields"]
    assert [(f["name"], f["count"], f["types"]) for f in fields] == [
        ("price", 4, ["number", "text"]),
        ("tags", 3, ["list"]),
        ("sale", 1, ["boolean"]),
    ]
    values = [[(entry["value"], entry["count"]) for entry in field["values"]] for field in fields]
    assert json.dumps(values) == '[[[5, 2], [0.5, 1]], [["y", 2], ["x", 1]], [[true, 1]]]'
    fields = server.client.get("/fields?label=b").json()["fields"]
    assert [(field["name"], field["count"]) for field in fields] == [("price", 2), ("tags", 1)]
    server.client.patch("/gallery?label=b", json={"metadata": {"tags": None, "price": True}})
    [price] = server.client.get("/fields?label=b").json()["fields"]
    assert price["values"] == [{"value": True, "count": 2}]


def test_bulk_patch_applies_to_all_items_or_none(server):
    add_items_with_metadata(server, {"n": 0, "long": "x" * 16_000}, {"n": 1}, {"n": 2})
    changes = {"label": "b", "metadata": {"n": None, "new": True}}
    assert server.client.patch("/gallery?label=a", json=changes).json() == {"updated": 2}
    assert (list_ids(server, label="b"), list_ids(server, where='{"new": true}')) == ("210", "20")
    before = list_all_items(server)
    for query, body, code in [
        ("label=b", {"metadata": {"more": "x" * 1000}}, "bad_option"),
        ("label=b", {"collection": "samples"}, "read_only"),
        ("label=b", {"where": {"n": 1}, "label": "c"}, "bad_option"),
        ("collection=samples", {"label": "c"}, "read_only"),
        ("collection=default&label=", {"label": "c"}, "bad_option"),
        ("", {"label": "c"}, "missing_option"),
    ]:
        assert get_status_and_code(server.client.patch(f"/gallery?{query}", json=body))[1] == code
    assert list_all_items(server) == before


@pytest.mark.parametrize(
    ("text", "dates"),
    [
        (" 7/15/2023 ", ["2023-07-15"]),
        ("2023-07", ["2023-07"]),
        ("3/4/2023", ["2023-03-04", "2023-04-03"]),
        ("2024-02-99", []),
    ],
)
def test_typed_date_is_parsed_as_a_table_cell(server, text, dates):
    assert server.client.get("/dates", params={"text": text}).json() == {"dates": dates}
    add_items_with_metadata(server, {"taken": "15 Jan 2020"})
    response = server.client.patch("/gallery/0", json={"metadata": {"taken": text}})
    expected = (200, dates[0]) if len(dates) == 1 else (422, "2020-01-15")
    assert (response.status_code, list_all_items(server)[0]["metadata"]["taken"]) == expected


def test_repeated_key_in_where_is_rejected(server):
    add_items_with_metadata(server, {"n": 1})
    response = server.client.delete('/gallery?where={"n": {"$gt": 10}, "n": {"$lt": 100}}')
    assert get_status_and_code(response) == (422, "bad_option") and list_ids(server) == "0"


@pytest.mark.parametrize(("stored", "queried"), [(DECOMPOSED, "café"), ("café", DECOMPOSED)])
def test_names_are_compared_in_nfc(server, stored, queried):
    metadata = json.dumps({stored: stored})
    item = add_item(server, 0, id="0", label=stored, collection=stored, metadata=metadata)
    assert item["metadata"] == {"café": stored}  # values are not normalized: they may be paths
    assert (
        list_ids(server, label=queried, collection=queried, where=json.dumps({queried: queried}))
        == "0"
    )
    assert server.client.delete(f"/collections/{queried}").json() == {"deleted": 1}


def test_upload_gets_its_oriented_size_and_a_default_date_from_exif(server):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2023:07:20 18:30:00"
    Image.new("RGB", (60, 40)).save(file := BytesIO(), "JPEG", exif=exif)
    photo = file.getvalue()
    item = server.client.post("/gallery?id=0", content=photo).json()
    assert (item["width"], item["height"], item["bytes"]) == (40, 60, len(photo))
    data = {"id": ["1", "2"], "metadata": ['{"taken": "2023-07-21"}', "{}"]}
    server.client.post("/gallery/batch", data=data, files=[("file", photo)] * 2)
    assert list_all_items(server)[0] == item | {
        "id": "2",
        "url": "/gallery/2/image",
        "name": "upload",
    }
    assert list_ids(server, where='{"taken": {"$lte": "2023-07-20"}}') == "20"
    assert list_ids(server, where='{"taken": {"$gt": "2023-07-20"}}') == "1"
    assert list_ids(server, where='{"taken": "2023"}') == "210"
