"""Directories indexed by a release keep their items."""

import shutil
from contextlib import closing

import pytest

from service.gallery.stores.factory import open_store
from service.settings import Settings
from tests.compatibility import FORMAT_2, FORMAT_3
from tests.service.cli.indexing import Library, count_embedded_images, make_exif_jpeg
from tests.service.serving import serve


@pytest.mark.parametrize("released", [FORMAT_2, FORMAT_3], ids=["format_2", "format_3"])
def test_reindexing_adds_sizes_and_neither_duplicates_nor_embeds_items(released, storage, tmp_path):
    shutil.unpack_archive(released / "folders.zip", tmp_path)
    with closing(open_store(Settings(**storage))) as store, store.begin_write() as db:
        sql = "UPDATE gallery_folders SET root = replace(root, ?, ?)"
        db.execute(sql, [f"/tmp/clipserve-{released.name.replace('_', '-')}", str(tmp_path)])
    with serve(model=released / "tuned", precision="fp32", **storage) as server:
        library = Library(server, tmp_path / "photos", "default")
        before = {item["id"]: item["label"] for item in library.list_all_items()}
        embedded = count_embedded_images(server)
        items = library.index("--machine", "laptop", "--prune")
        memory_card = library.with_root(tmp_path / "card")
        original = memory_card.index("--machine", "laptop")["DCIM/original.jpg"]
        assert {item["id"]: item["label"] for item in library.list_all_items()} == before
        assert count_embedded_images(server) == embedded
        assert set(items) == {"cafe\u0301/cup.png", "trips/edited.png", "trips/reduced.jpg"}
        reduced = items["trips/reduced.jpg"]
        assert (reduced["width"], reduced["height"]) == (1300, 975)
        assert reduced["metadata"]["taken"] == "2023-07-26T10:30:00"
        trash_before = [entry["id"] for entry in library.list_trash()]
        assert len(trash_before) == (released == FORMAT_3)  # the pruned file
        memory_card.write({"DCIM/original.jpg": make_exif_jpeg(1, minute=1)}).index(
            "--machine", "laptop"
        )
        assert [entry["id"] for entry in library.list_trash()] == [original["id"], *trash_before]
