"""A released gallery is exported unchanged, and a released export is imported completely."""

import json
import shutil
from contextlib import closing

import pytest

from service.gallery.domain.filters import Filter
from service.gallery.stores.factory import open_store
from service.gallery.stores.queries.listing import read_page
from service.settings import Settings
from tests.compatibility import FORMAT_2, read_expected_values
from tests.compatibility.test_gallery_migration import contents as rows
from tests.compatibility.test_gallery_migration import version
from tests.service.gallery.stores.test_sqlite import fill_disk, small_disk  # noqa: F401
from tests.service.gallery.transfer.test_transfer import (
    read_all_files,
    read_item_lines,
    run_transfer,
)


def list_items(storage):
    with closing(open_store(Settings(**storage))) as store:
        return read_page(store, Filter(), 99).items


def test_export_is_read_only_and_matches_the_migrated_gallery(released, storage, tmp_path):
    def read_state():
        return version(storage), rows(storage), read_all_files(tmp_path / "state")

    before = read_state()
    assert run_transfer("export", tmp_path / "export", storage) == 0
    assert read_state() == before
    imported = {"state_dir": tmp_path / "imported"}
    assert run_transfer("import", tmp_path / "export", imported) == 0
    assert list_items(imported) == list_items(storage)
    fingerprints = read_expected_values(released)["fingerprints"]
    for line in read_item_lines(tmp_path / "export"):
        assert line["vectors"].keys() == {fingerprints["trained"], fingerprints["tuned"]}


def test_the_last_releases_gallery_is_exported_as_that_release_did(tmp_path):
    shutil.copy(FORMAT_2 / "gallery.sqlite3", tmp_path)
    assert run_transfer("export", tmp_path / "export", {"state_dir": tmp_path}) == 0
    written, expected = read_all_files(tmp_path / "export"), read_all_files(FORMAT_2 / "export")
    assert written.pop("trash.jsonl") == b""
    manifest = json.loads(written.pop("export.json"))
    assert manifest.items() >= json.loads(expected.pop("export.json")).items()
    assert written == expected


def test_an_export_of_format_1_gains_the_sizes(tmp_path):
    shutil.copy(FORMAT_2 / "gallery.sqlite3", tmp_path)
    imported = {"state_dir": tmp_path / "imported"}
    assert run_transfer("import", FORMAT_2 / "export", imported) == 0
    assert list_items(imported) == list_items({"state_dir": tmp_path})


@pytest.mark.parametrize("released", [FORMAT_2], ids=["format_2"])
def test_a_collection_is_named_in_either_unicode_form(storage, tmp_path):
    assert run_transfer("export", tmp_path / "export", storage, "--collection", "th\u00e9s") == 0
    assert [line["id"] for line in read_item_lines(tmp_path / "export")] == ["decomposed"]


def test_a_gallery_is_exported_from_a_full_disk(released, small_disk, tmp_path_factory):  # noqa: F811
    shutil.copy(released / "gallery.sqlite3", small_disk)
    fill_disk(small_disk)
    target = tmp_path_factory.mktemp("export")
    assert run_transfer("export", target, {"state_dir": small_disk}) == 0
    assert len(read_item_lines(target)) == len(read_expected_values(released)["items"])
