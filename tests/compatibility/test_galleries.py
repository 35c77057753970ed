import json
import unicodedata

import pytest

from service.cli import main
from tests.compatibility import FORMAT_2, FORMAT_3, read_expected_values
from tests.service.gallery.api_helpers import add_item, list_all_items, post_similar
from tests.service.serving import serve, wait_until
from tests.tiny import make_random_png


def to_nfc(item):
    """Normalize to NFC, since accented names are equal in either Unicode form."""
    return json.loads(unicodedata.normalize("NFC", json.dumps(item, ensure_ascii=False)))


def assert_each_item_finds_itself(server, released):
    """Assert that each item is its own best match, and return the items' ids."""
    item_ids = []
    for seed, item in enumerate(read_expected_values(released)["items"]):
        is_photo = (item.get("name") or "").endswith(".jpg")
        image = make_random_png(seed, (1300, 975) if is_photo else (32, 32))
        best = server.client.post("/similar", content=image).json()["results"][0]
        assert to_nfc(best).items() >= to_nfc(item).items()
        assert best["similarity"] == pytest.approx(1, abs=2e-3 if is_photo else 1e-4)
        item_ids.append(best["id"])
    return item_ids


def assert_trash_is_intact(server, released):
    expected_entries = read_expected_values(released).get("trash", [])
    for entry, expected in zip(list_all_items(server, "/trash"), expected_entries, strict=True):
        assert entry.items() >= expected.items()
        assert server.client.get(entry["url"]).status_code == 200


@pytest.mark.parametrize("name", ["trained", "tuned"])
def test_items_and_the_vectors_of_both_models_are_there(released, storage, name):
    with serve(model=released / name, precision="fp32", **storage) as server:
        assert post_similar(server, 0)["pending"] == 0
        oldest_first = assert_each_item_finds_itself(server, released)
        items = list_all_items(server)
        assert [item["id"] for item in items] == oldest_first[::-1]
        assert {server.client.get(item["url"]).status_code for item in items} == {200}
        assert list_all_items(server) == items
        assert add_item(server, 50) == list_all_items(server)[0]
        assert_trash_is_intact(server, released)
        assert "Embedded" not in server.log


def test_the_originals_are_there_for_a_new_model(released, storage, tiny_model):
    with serve(model=tiny_model, precision="fp32", **storage) as server:
        wait_until(lambda: not post_similar(server, 0)["pending"])
        assert_each_item_finds_itself(server, released)


@pytest.mark.parametrize("released", [FORMAT_2, FORMAT_3], ids=["format_2", "format_3"])
def test_an_export_is_imported_with_its_vectors(released, tmp_path, monkeypatch):
    monkeypatch.delenv("CLIPSERVE_DATABASE_URL", raising=False)
    assert main(["import", str(released / "export"), "--state-dir", str(tmp_path)]) == 0
    with serve(model=released / "tuned", precision="fp32", state_dir=tmp_path) as server:
        assert_each_item_finds_itself(server, released)
        assert_trash_is_intact(server, released)
        assert "Embedded" not in server.log
