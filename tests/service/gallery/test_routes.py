"""The gallery's behaviour through HTTP, the same on both stores."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from io import BytesIO

import httpx
import numpy as np
import pytest
from PIL import ExifTags, Image

from model.images.decode import encode_thumbnail
from service.gallery.stores.factory import open_store
from service.settings import Settings
from tests.service.gallery.api_helpers import (
    add_item,
    find_similar_ids,
    get_status_and_code,
    list_all_items,
    post_similar,
)
from tests.service.serving import serve, wait_until
from tests.tiny import encode_image, make_random_png


def test_item_is_added_searched_replaced_and_deleted(server):
    item = add_item(server, 1, id="a", label="cat")
    assert item == {
        "id": "a",
        "label": "cat",
        "collection": "default",
        "url": "/gallery/a/image",
        "name": None,
        "metadata": {},
        "width": 32,
        "height": 32,
        "bytes": len(make_random_png(1)),
    }
    assert server.client.get("/gallery/a").json() == item
    assert server.client.get(item["url"]).content == encode_thumbnail(make_random_png(1))
    response = post_similar(server, 1)
    assert response["results"] == [item | {"similarity": pytest.approx(1, abs=1e-5)}]
    assert (response["pending"], response["model"]["name"]) == (0, "tiny")

    replaced = add_item(server, 2, id="a")
    assert list_all_items(server) == [replaced] and replaced["label"] is None
    assert server.client.get(item["url"]).content == encode_thumbnail(make_random_png(2))
    assert post_similar(server, 2)["results"] == [
        replaced | {"similarity": pytest.approx(1, abs=1e-5)}
    ]

    assert server.client.delete("/gallery/a").status_code == 204
    for method, path in [("GET", "/gallery/a"), ("GET", item["url"]), ("DELETE", "/gallery/a")]:
        assert get_status_and_code(server.client.request(method, path)) == (404, "not_found")


def test_results_are_the_true_nearest_with_filters_applied_first(server):
    items = [add_item(server, n, label=f"l{n % 5}", collection=f"c{n % 2}") for n in range(40)]
    files = [("file", make_random_png(n)) for n in [*range(40), 99]]
    *vectors, image = np.array(server.client.post("/embed", files=files).json()["embeddings"])
    text = server.client.get("/embed?text=red").json()["embeddings"][0]

    for filters in [{}, {"label": "l1"}, {"collection": "c0"}, {"label": "l1", "collection": "c0"}]:
        is_match = [filters.items() <= item.items() for item in items]
        by_text = server.client.get("/similar", params={"text": "red"} | filters).json()
        for query, response in [(image, post_similar(server, 99, **filters)), (text, by_text)]:
            best = sorted(np.array(vectors)[is_match] @ query, reverse=True)[:5]
            assert [result["similarity"] for result in response["results"]] == pytest.approx(
                best, abs=1e-5
            )
            assert all(filters.items() <= result.items() for result in response["results"])

    all_results = post_similar(server, 99, k=1000)["results"]
    assert len(all_results) == 40
    floor = (all_results[2]["similarity"] + all_results[3]["similarity"]) / 2
    assert find_similar_ids(server, 99, min_similarity=floor) == [
        result["id"] for result in all_results[:3]
    ]
    assert (
        find_similar_ids(server, 99, label="none")
        == find_similar_ids(server, 99, collection="none")
        == []
    )
    assert list_all_items(server, limit=7) == items[::-1]
    assert list_all_items(server, limit=2, label="l1", collection="c0") == items[6::10][::-1]
    assert "clipserve_gallery_items 40.0" in server.client.get("/metrics").text


def test_samples_are_the_read_only_default_of_an_empty_gallery(server):
    samples = list_all_items(server, limit=3)
    assert [item["id"] for item in samples] == [f"s{n}" for n in range(8)]
    assert list_all_items(server, label="b") == samples[1::2]
    assert set(find_similar_ids(server, 0, label="a")) == {"s0", "s2", "s4", "s6"}
    assert find_similar_ids(server, 0, collection="default") == []

    add_item(server, 0, id="mine")
    assert find_similar_ids(server, 0) == ["mine"]
    assert len(find_similar_ids(server, 0, collection="samples")) == 5
    assert list_all_items(server, collection="samples") == samples
    assert server.client.get("/gallery/s1").json() == samples[1]
    assert server.client.get("/gallery/s1/image").content == encode_thumbnail(make_random_png(1))

    assert get_status_and_code(server.client.delete("/gallery/s1")) == (409, "read_only")
    for query in ["id=s1", "collection=samples"]:
        response = server.client.post(f"/gallery?{query}", content=make_random_png(0))
        assert get_status_and_code(response) == (409, "read_only")


def test_samples_setting_disables_the_samples(model_with_samples):
    with serve(model=model_with_samples, samples=False) as server:
        assert list_all_items(server) == find_similar_ids(server, 0) == []
        assert server.client.get("/gallery/s1/image").status_code == 404


def test_write_is_visible_to_the_next_request_on_any_worker(server):
    def write_and_search(seed):
        limits = httpx.Limits(max_keepalive_connections=0)  # each request may reach either worker
        with httpx.Client(base_url=server.url, limits=limits, verify=False) as client:
            query, image = {"collection": f"c{seed}"}, make_random_png(seed)
            for _ in range(10):
                item = client.post("/gallery", params=query, content=image).json()
                results = client.post("/similar", params=query, content=image).json()["results"]
                assert [result["id"] for result in results] == [item["id"]]
                assert client.delete(f"/gallery/{item['id']}").status_code == 204
                assert client.post("/similar", params=query, content=image).json()["results"] == []

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(write_and_search, range(4)))


def test_concurrent_writes_to_an_id_leave_a_consistent_item(server):
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda n: add_item(server, n, id="same", label=str(n)), range(40)))
    (item,) = list_all_items(server)
    winner = int(item["label"])
    assert server.client.get(item["url"]).content == encode_thumbnail(make_random_png(winner))
    assert post_similar(server, winner)["results"][0]["similarity"] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "text", ["'); DROP TABLE gallery_items; --", "..\\..\\a b?c#d%2F%s{}", "<b>七", "😀" * 512]
)
def test_special_characters_in_names_round_trip(server, text):
    names = {"id": text, "label": text, "collection": text}
    item = server.client.post("/gallery", data=names, files={"file": make_random_png(0)}).json()
    assert item.items() >= names.items()
    assert server.client.get(item["url"]).status_code == 200
    assert list_all_items(server, label=text) == [item]
    assert find_similar_ids(server, 0, collection=text) == [text]


@pytest.mark.parametrize(
    "query",
    ["id=a/b", "id=..", "id=", "id=a%0Ab", "label=%00", "collection=", "label=" + "x" * 513],
)
def test_invalid_name_is_rejected(server, query):
    response = server.client.post(f"/gallery?{query}", content=make_random_png(0))
    assert get_status_and_code(response) == (422, "bad_option")
    assert f"`{query.partition('=')[0]}`" in response.json()["error"]["message"]


@pytest.mark.parametrize("query", ["k=0", "k=1001", "k=five", "min_similarity=nan", "label=%00"])
def test_invalid_search_option_is_rejected(server, query):
    assert get_status_and_code(server.client.get(f"/similar?text=a&{query}")) == (422, "bad_option")


def test_invalid_path_id_is_404(server):
    assert get_status_and_code(server.client.get("/gallery/a%00")) == (404, "not_found")


def test_corrupt_upload_does_not_replace_the_item(server):
    item = add_item(server, 0, id="a", label="kept")
    response = server.client.post("/gallery?id=a", content=make_random_png(1)[:200])
    assert get_status_and_code(response) == (422, "damaged_image")
    assert list_all_items(server) == [item]


def test_batch_adds_its_valid_files(server):
    files = [
        ("file", data)
        for data in (make_random_png(0), b"text", make_random_png(2), make_random_png(3))
    ]
    names = {"id": ["a", "b", "c", "a"], "label": ["x", "y", "", "z"]}
    results = server.client.post("/gallery/batch", data=names, files=files).json()["results"]
    assert results[1]["error"]["code"] == "not_an_image"
    assert {item["id"]: item["label"] for item in list_all_items(server)} == {"a": "z", "c": None}
    assert find_similar_ids(server, 2, k=1) == ["c"]
    response = server.client.post("/gallery/batch?id=only", files=files)
    assert get_status_and_code(response) == (422, "bad_option")


def test_thumbnail_is_exif_transposed_and_has_no_exif(server):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "WHERE-I-LIVE"
    photo = encode_image(Image.new("RGB", (1200, 600), "red"), "JPEG", exif=exif)
    assert b"WHERE-I-LIVE" in photo
    served = server.client.get(server.client.post("/gallery", content=photo).json()["url"]).content
    image = Image.open(BytesIO(served))
    assert image.size == (128, 256) and not image.getexif() and b"WHERE-I-LIVE" not in served


def test_thumbnail_of_a_large_image_is_precomputed(new_storage, tiny_model):
    storage, photo = new_storage(), encode_image(Image.effect_noise((400, 400), 50))
    with (
        serve(model=tiny_model, **storage) as server,
        closing(open_store(Settings(**storage))) as store,
    ):
        add_item(server, 0), server.client.post("/gallery", content=photo)
        thumbnail_rows = wait_until(
            lambda: store.fetch_rows("SELECT number, thumbnail FROM gallery_thumbnails")
        )
    assert thumbnail_rows == [(2, encode_thumbnail(photo))]
