from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from clipserve import ApiError, Failure
from tests.tiny import make_random_png

SEVEN = Path(__file__).parents[2] / "examples/seven.jpg"


def test_item_lifecycle(client):
    item = client.add(SEVEN, id="a?b #七%2F", label="7", collection="life", metadata={"n": 1})
    assert (item.name, item.metadata, client.get(item.id)) == ("seven.jpg", {"n": 1}, item)
    edited = client.update(item.id, label=None, metadata={"n": None, "tags": ["x"]})
    assert (edited.label, edited.collection, edited.metadata) == (None, "life", {"tags": ["x"]})
    assert max(Image.open(BytesIO(client.image(item.id, 64))).size) == 64
    client.delete(item.id)
    with pytest.raises(ApiError) as error_info:
        client.get(item.id)
    assert (error_info.value.status, error_info.value.code) == (404, "not_found")


def test_many_items_with_filters_and_pages(client):
    images = [b"words" if n == 4 else make_random_png(n) for n in range(13)]
    added = client.add_many(
        iter(images),
        ids=[f"many-{n}" for n in range(13)],
        labels=["ab"[n % 2] if n else None for n in range(13)],
        metadata=[{"n": n} for n in range(13)],
        collection="many/more",
    )
    assert [n for n, result in enumerate(added) if isinstance(result, Failure)] == [4]
    assert list(client.items(collection="many/more")) == added[:4:-1] + added[3::-1]
    assert client.count(collection="many/more", label=["a", "b"], where={"n": {"$lt": 4}}) == 3
    (collection,) = [entry for entry in client.collections() if entry.name == "many/more"]
    assert (collection.count, collection.labels) == (12, {"a": 5, "b": 6})
    assert client.delete_where(collection="many/more", label="a") == 5
    assert client.delete_collection("many/more") == 7


def test_an_empty_filter_is_rejected_in_a_delete(client):
    client.add(make_random_png(0), collection="kept")
    for call in (
        lambda: client.delete_where(collection="kept", label=[]),
        lambda: client.delete_where(collection="kept", label=None),
        lambda: client.delete_where(collection="kept", where=None),
        lambda: client.delete_collection("kept", trash=None),
        lambda: client.update_where({"label": "a"}, collection="kept", label=None),
        lambda: client.empty_trash(collection="kept", id=None),
        lambda: client.empty_trash(collection="kept", id=[]),
        lambda: client.delete(""),
        lambda: client.delete(".."),
        lambda: client.add_many([SEVEN, SEVEN], labels="ab"),
    ):
        with pytest.raises(ValueError):
            call()
    for filters in ({}, {"where": {}}, {"label": ""}, {"lable": "a", "collection": "kept"}):
        with pytest.raises(ApiError):
            client.delete_where(**filters)
    assert client.count(collection="kept") == 1


def test_similar(client):
    assert client.ready()
    first, *rest = by_text = client.similar(text="seven", k=3, collection="samples")
    assert ([hit.label for hit in by_text], by_text.pending) == (["7"] * 3, 0)
    assert client.similar(text="seven", k=2, offset=1, exact=True, collection="samples") == rest
    assert client.similar(SEVEN, not_text="one", collection="samples")[0].label == "7"
    assert first.id not in [hit.id for hit in client.similar(id=first.id, collection="samples")]
    assert client.similar(SEVEN, min_similarity=1, collection="samples") == []


def test_words_fields_sorting_and_edits_by_filter(client):
    shop = {"collection": "shop"}
    metadata = [{"code": f"QT-70{n}", "price": n % 4} for n in range(7)]
    items = client.add_many(
        map(make_random_png, range(7)), labels=["old"] * 7, metadata=metadata, **shop
    )
    best = client.search("qt 703", **shop)[0]
    assert (best.id, best.matched) == (items[3].id, ["code"])
    prices = [item.metadata["price"] for item in client.items(sort="-price", limit=6, **shop)]
    assert prices == [3, 2, 2, 1, 1, 0]  # two pages
    (price,) = [field for field in client.fields(**shop) if field.name == "price"]
    assert (price.count, price.types, price.values[0].count) == (7, ["number"], 2)
    assert client.update_where({"label": "new"}, label="old", where={"price": 0}, **shop) == 2
    assert client.count(label="new", **shop) == 2


def test_embeddings_groups_and_nin(client):
    filters = {"collection": "vectors"}
    metadata = [{"sku": sku} for sku in "aab"]
    items = client.add_many(map(make_random_png, range(3)), metadata=metadata, **filters)
    embedding = client.get(items[0].id, embedding=True).embedding
    assert (items[0].embedding, len(embedding)) == (None, client.model().dim)
    assert list(client.items(embedding=True, **filters))[-1].embedding == embedding
    hits = client.similar(embedding=np.float32(embedding), group_by="sku", **filters)
    assert [(hit.id, hit.group_size) for hit in hits] == [(items[0].id, 2), (items[2].id, 1)]
    assert list(client.items(where={"sku": {"$nin": ["a"]}}, **filters)) == [items[2]]
    with pytest.raises(ValueError, match="not both"):
        client.similar(SEVEN, embedding=embedding)


def test_duplicates_and_the_trash(client):
    filters = {"collection": "copies"}
    original, copy = client.add_many([SEVEN, SEVEN], labels=[None, "7"], **filters)
    (group,) = client.duplicates(**filters)
    assert sorted(item.id for item in group) == sorted([original.id, copy.id])
    assert sorted(item.best for item in group) == [False, True]
    assert client.keep(original.id, remove=copy.id).label == "7"
    (trashed,) = client.trash(**filters)
    assert (trashed.id, trashed.reason, trashed.bytes) == (
        copy.id,
        "duplicate",
        SEVEN.stat().st_size,
    )
    assert max(Image.open(BytesIO(client.trashed_image(trashed.entry, 64))).size) == 64
    assert client.restore(id=copy.id) == 1
    assert client.get(copy.id) == copy
    assert client.delete_where(trash=True, **filters) == 2
    assert (client.empty_trash(**filters), list(client.trash(**filters))) == (2, [])


def test_few_shot_classification_and_tags(client):
    for digit, name in ("7", "lucky"), ("0", "round"):
        hits = client.similar(text=digit, collection="samples")
        client.add_many(
            [client.image(hit.id) for hit in hits], labels=[name] * 5, collection="few-shot"
        )
    assert client.classify(SEVEN, collection="few-shot").label == "lucky"
    mislabelled = client.add(SEVEN, label="round", collection="few-shot")
    report = client.report("few-shot")
    assert report.accuracy > 0.8
    assert [(suspect.item.id, suspect.suggested) for suspect in report.suspects] == [
        (mislabelled.id, "lucky")
    ]
    assert {tag.label: tag.present for tag in client.tag(SEVEN, ["7", "0"])} == {
        "7": True,
        "0": False,
    }
