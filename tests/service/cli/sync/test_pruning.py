"""Which items --prune trashes."""

import errno
import os
import shutil
from types import SimpleNamespace

import psutil
import pytest

from service.cli import main
from service.cli.sync.api import SyncClient
from tests.permissions import deny_listing
from tests.service.gallery.api_helpers import add_item, list_all_items


@pytest.fixture
def indexed(library):
    return library.write({"a.png": 1, "x/b.png": 2, "x/deep/c.png": 3}).index()


def test_missing_files_are_counted_and_pruned_only_on_request(library, indexed, capsys):
    library.remove("x")
    assert library.index() == indexed
    assert "Deleted from disk: 2 files. --prune" in capsys.readouterr().out
    assert set(library.index("--prune")) == {"a.png"}


def test_uploads_and_other_roots_are_not_pruned(library, indexed, tmp_path):
    other = library.with_root(tmp_path / "other").write({"kept.png": 4, "gone.png": 5})
    other.index()
    other.remove("gone.png")
    indexed_metadata = f'{{"root": "{library.root}", "path": "upload.png"}}'
    add_item(library.server, 6, collection=library.collection, metadata=indexed_metadata)
    add_item(library.server, 7, collection=library.collection, id=indexed["x/b.png"]["id"])
    before = library.list_all_items()
    library.remove("x")
    library.index("--prune")
    assert [item for item in before if item not in library.list_all_items()] == [
        indexed["x/deep/c.png"]
    ]


def test_files_under_an_empty_directory_are_not_pruned(library, indexed, capsys):
    library.remove("x")
    (library.root / "x/other").mkdir(parents=True)
    library.write({"x/.DS_Store": b""})
    assert library.index("--prune") == indexed
    assert "2 files under an empty directory" in capsys.readouterr().out
    library.remove("a.png")
    assert main(library.build_command("--prune")) == 1
    assert library.get_items_by_path() == indexed


def test_files_under_an_unreadable_directory_are_not_pruned(library, indexed, monkeypatch, capsys):
    shutil.copy(library.root / "x/b.png", library.root / "copy.png")
    deny_listing(monkeypatch, library.root / "x")
    assert library.index("--prune").items() > indexed.items()
    assert f"{library.root}/x: Permission denied" in capsys.readouterr().err


def test_file_whose_stat_fails_is_not_pruned(library, indexed, monkeypatch, capsys):
    def stat_or_raise(path, **options):
        if str(path).endswith("b.png"):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return stat(path, **options)

    stat = os.stat
    monkeypatch.setattr(os, "stat", stat_or_raise)
    assert library.index("--prune") == indexed
    assert f"Skipped {library.root}/x/b.png: Permission denied" in capsys.readouterr().err


def test_files_behind_a_dangling_symlink_are_not_pruned(library, indexed, tmp_path):
    (library.root / "x").rename(tmp_path / "disk")
    (library.root / "x").symlink_to(tmp_path / "disk")
    assert library.index() == indexed
    shutil.rmtree(tmp_path / "disk")
    assert library.index("--prune") == indexed


def test_files_on_an_unmounted_disk_are_not_pruned(library, monkeypatch, capsys):
    mounts = [*psutil.disk_partitions(all=True)]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    mounts.append(SimpleNamespace(mountpoint=str(library.root / "card"), fstype="exfat"))
    before = library.write({"a.png": 1, "card/b.png": 2}).index()
    mounts.pop()
    library.remove("card")
    assert library.index("--prune") == before
    assert "1 file on a disk that is not mounted" in capsys.readouterr().out


def test_file_that_moved_during_the_run_regains_its_item(library, indexed, monkeypatch):
    library.move("a.png", "../a.png")
    list_roots = SyncClient.list_roots

    def move_and_list_roots(client, root):
        library.move("../a.png", "x/a.png")
        return list_roots(client, root)

    with monkeypatch.context() as patch:
        patch.setattr(SyncClient, "list_roots", move_and_list_roots)
        library.index("--prune")
    assert library.index()["x/a.png"]["id"] == indexed["a.png"]["id"]


def test_only_unedited_reduced_copies_expire(library):
    library.write({"x/original.png": 1}).index("--keep-originals")
    items = library.write({f"x/{name}.png": n for n, name in enumerate("abcd", 2)}).index()
    library.edit(items["x/a.png"], label="Tom")
    library.edit(items["x/b.png"], metadata={"stars": 5})
    library.edit(items["x/d.png"], name="Asleep")
    library.remove("x")
    assert set(library.write({"stays.png": 9}).index("--prune")) == {"stays.png"}
    trash = library.list_trash()
    assert (len(trash), [entry["name"] for entry in trash if entry["expires_at"]]) == (5, ["c.png"])


def test_reappearing_file_regains_its_item_unless_that_was_erased(library, indexed):
    library.move("x", "../x")
    library.index("--prune")
    library.server.client.delete("/trash", params={"id": indexed["x/b.png"]["id"]})
    library.move("../x", "x")
    after = library.index()
    assert after["x/deep/c.png"] == indexed["x/deep/c.png"]
    assert after["x/b.png"]["id"] != indexed["x/b.png"]["id"]


def test_item_moved_to_another_collection_is_not_changed(library, indexed):
    other_collection = f"{library.collection}-best"
    for path in ("a.png", "x/b.png"):
        library.edit(indexed[path], collection=other_collection)
    moved = list_all_items(library.server, collection=other_collection)
    assert set(library.index()) == {"x/deep/c.png"}
    library.remove("a.png")
    assert set(library.write({"x/b.png": 12}).index("--prune")) == {"x/b.png", "x/deep/c.png"}
    assert list_all_items(library.server, collection=other_collection) == moved


def test_recycle_bin_files_indexed_by_an_older_release_are_pruned(library, monkeypatch):
    library.write({"a.png": 1, "@Recycle/b.png": 2, "#snapshot/GMT-1/a.png": 1})
    with monkeypatch.context() as patch:
        patch.setattr("model.data.files.is_ignored_name", lambda name: False)
        assert len(library.index()) == 3
    assert set(library.index("--prune")) == {"a.png"}
