"""Roots that move, overlap, lie on other machines, or were indexed by 0.1.0."""

import shutil
from hashlib import blake2b

import pytest
from PIL import Image

from service.cli import main
from service.cli.sync.api import SyncClient
from tests.service.cli.indexing import Library, count_embedded_images, get_ids, make_large_jpeg
from tests.service.serving import make_environment, serve, start_service_process
from tests.tiny import make_random_png

FILES = {"a.png": 1, "x/b.png": 2, "x/c.png": 3, "x/d.png": 4, "x/e.png": 5}


def copy_and_delete(old, new):
    shutil.copytree(old, new)
    shutil.rmtree(old)


def move_and_symlink(old, new):
    copy_and_delete(old, new)
    old.symlink_to(new)


@pytest.mark.parametrize("move", [shutil.move, copy_and_delete, move_and_symlink])
def test_moved_root_keeps_its_items(library, tmp_path, move, capsys):
    before = library.write(FILES).index()
    embedded = count_embedded_images(library.server)
    move(library.root, tmp_path / "moved")
    assert get_ids(library.with_root(tmp_path / "moved").index("--prune")) == get_ids(before)
    assert "5 moved" in capsys.readouterr().out
    assert count_embedded_images(library.server) == embedded


def test_files_that_changed_while_their_root_moved_leave_no_stale_item(library, tmp_path):
    library = library.with_root(tmp_path / "parent/photos")  # the move leaves `parent` empty
    before = library.write(FILES).index()
    library.edit(before["x/b.png"], label="Tom")
    moved = library.with_root(library.root.rename(tmp_path / "moved"))
    with Image.open(moved.root / "x/b.png") as image:
        image.copy().save(moved.root / "x/b.png", compress_level=0)
    after = moved.write({"x/c.png": 13}).index()
    assert (after["x/b.png"]["id"], after["x/b.png"]["label"]) == (before["x/b.png"]["id"], "Tom")
    assert after["x/c.png"]["id"] != before["x/c.png"]["id"]
    assert (len(library.list_all_items()), len(library.list_trash())) == (5, 1)


def test_partial_copy_of_a_renamed_root_loses_no_edit(library, tmp_path):
    for item in library.write(FILES).index().values():
        library.edit(item, metadata={"note": item["name"]})
    renamed = library.with_root(library.root.rename(tmp_path / "renamed"))
    best = library.with_root(tmp_path / "best")
    shutil.copytree(renamed.root / "x", best.root / "x")
    best.index("--prune")
    renamed.index("--prune")
    edited = [item for item in library.list_all_items() if "note" in item["metadata"]]
    assert [item["metadata"]["note"] for item in edited] == [item["name"] for item in edited]
    assert (len(edited), len(best.get_items_by_path()), len(renamed.get_items_by_path())) == (
        5,
        4,
        5,
    )


def test_interrupted_move_is_completed(library, tmp_path, monkeypatch):
    before = library.write(FILES).index()
    moved = library.with_root(library.root.rename(tmp_path / "moved"))
    update = SyncClient.update_files
    with monkeypatch.context() as patch:
        patch.setattr(
            SyncClient,
            "update_files",
            lambda client, root, changes, *_: update(client, root, [*changes][:3]),
        )
        assert len(moved.index()) == 3
    assert get_ids(moved.index()) == get_ids(before)


def test_copy_takes_no_items_from_an_existing_root(library, tmp_path):
    before = library.write(FILES).index()
    library.with_root(shutil.copytree(library.root, tmp_path / "first")).index("--prune")
    assert library.get_items_by_path() == before
    assert len(library.list_all_items()) == 10


def test_only_identical_files_take_items_from_a_deleted_root(library, tmp_path):
    before = library.write(FILES).index()
    shutil.rmtree(library.root)
    others = {path: seed + 10 for path, seed in FILES.items()} | {"a.png": 1}
    new = library.with_root(tmp_path / "new").write(others).index("--prune")
    assert new["a.png"]["id"] == before.pop("a.png")["id"]
    assert library.get_items_by_path() == before


@pytest.mark.parametrize("prune_first", [False, True])
@pytest.mark.parametrize("move", [shutil.move, copy_and_delete])
def test_file_moved_between_roots_keeps_its_item(library, tmp_path, prune_first, move):
    before = library.write(FILES).index()["x/b.png"]
    library.edit(before, label="Tom")
    move(library.root / "x", tmp_path / "archive/y")
    if prune_first:
        assert len(library.index("--prune")) == 1
    after = library.with_root(tmp_path / "archive").index()["y/b.png"]
    assert (after["id"], after["label"]) == (before["id"], "Tom")
    assert (len(library.list_all_items()), library.list_trash()) == (5, [])


def test_imported_live_and_trashed_items_follow_a_move(new_storage, tiny_model, tmp_path):
    def run_process(*arguments, **storage):
        assert start_service_process(arguments, make_environment(**storage)).wait() == 0

    first, second = new_storage(), new_storage()
    with serve(model=tiny_model, **first) as server:
        library = Library(server, tmp_path / "photos", "imported").write(FILES)
        before = library.index()
        library.edit(before["x/b.png"], label="Tom")
        library.move("x/b.png", "../b.png")
        library.index("--prune")
    run_process("export", tmp_path / "export", **first)
    run_process("import", tmp_path / "export", **second)
    library.move("../b.png", "../archive/b.png")
    library.move("x/c.png", "../archive/c.png")
    with serve(model=tiny_model, **second) as server:
        after = Library(server, tmp_path / "archive", "imported").index()
    assert get_ids(after) == {name: before[f"x/{name}"]["id"] for name in ("b.png", "c.png")}
    assert after["b.png"]["label"] == "Tom"


@pytest.mark.parametrize("machine", ["one", "a new container"])
def test_subdirectory_of_a_root_syncs_only_that_part(library, machine):
    before = library.write(FILES).index("--machine", "one")
    library.write({"x/new.png": 6, "not yet.png": 7})
    library.remove("a.png")
    library.remove("x/e.png")
    assert (
        main(library.with_root(library.root / "x").build_command("--prune", "--machine", machine))
        == 0
    )
    after = library.get_items_by_path()
    assert after.pop("x/new.png")["label"] == "x"
    del before["x/e.png"]
    assert after == before


def test_subdirectory_of_another_machines_root_keeps_its_labels(library):
    before = library.write(FILES).index("--machine", "one")
    shutil.rmtree(library.root)
    library.write(FILES).with_root(library.root / "x").index("--machine", "two")
    assert library.get_items_by_path() == before


def test_hidden_subdirectory_is_a_separate_root(library):
    library.write({"a.png": 1, ".private/b.png": 2}).index()
    hidden = library.with_root(library.root / ".private")
    before = hidden.index()
    library.index("--prune")
    assert set(hidden.get_items_by_path()) == set(before) == {"b.png"}


def test_nested_roots_share_their_items(library):
    inner = library.write(FILES).with_root(library.root / "x").index()
    outer = library.write({"x/b.png": make_random_png(2, (40, 40))}).index()
    assert (outer["x/b.png"]["id"], outer["x/c.png"]["label"]) == (inner["b.png"]["id"], "x")
    library.with_root(library.root / "x").index("--prune")
    assert len(library.list_all_items()) == 5


def test_machines_with_the_same_path_do_not_prune_each_others_files(library, tmp_path):
    first = library.write(FILES).index("--machine", "one")
    shutil.rmtree(library.root)
    library.write({"a.png": 1, "x/b.png": 12})
    assert main(library.build_command("--machine", "two", "--prune")) == 0
    items = library.list_all_items()
    assert len(items) == 6  # a.png is the same file on both
    assert all(item in items for item in first.values())
    shutil.rmtree(library.root)
    library.with_root(tmp_path / "elsewhere").write(FILES).index("--machine", "three")
    assert len(library.list_all_items()) == 11


def test_new_host_name_keeps_the_items(library):
    before = library.write(FILES).index("--machine", "one")
    library.remove("x/e.png")
    del before["x/e.png"]
    library.write({"a.png": make_random_png(1, (40, 40))})
    assert get_ids(library.index("--machine", "two", "--prune")) == get_ids(before)


def index_as_released(library, path):
    """Send the request that 0.1.0's `index` made."""
    digest = blake2b(f"{library.collection}/{library.root}/{path}".encode(), digest_size=8)
    directory, _, name = path.rpartition("/")
    fields = {
        "id": f"{digest.hexdigest()}-{name}",
        "label": directory,
        "collection": library.collection,
    }
    files = {"file": (None, (library.root / path).read_bytes())}
    response = library.server.client.post("/gallery/batch", data=fields, files=files)
    return response.json()["results"][0]["id"]


@pytest.mark.parametrize("moved", [False, True])
def test_items_of_release_0_1_0_are_adopted(library, tmp_path, moved):
    library.write({"x/a.jpg": make_large_jpeg(0), "x/b.png": 1, "y/b.png": 2})
    released = {
        path: index_as_released(library, path) for path in ("x/a.jpg", "x/b.png", "y/b.png")
    }
    embedded = count_embedded_images(library.server)
    if moved:
        library = library.with_root(library.root.rename(tmp_path / "moved"))
    items = library.index()
    assert get_ids(items) == released
    assert count_embedded_images(library.server) == embedded
    assert library.get_stored_size(items["x/a.jpg"]) == (2016, 1512)
    library.move("x", "z")
    library.remove("y")
    after = library.index("--prune")
    assert (after["z/b.png"]["label"], len(library.list_all_items())) == ("z", 2)
    assert [(entry["id"], entry["expires_at"]) for entry in library.list_trash()] == [
        (released["y/b.png"], None)
    ]


def test_file_changed_since_release_0_1_0_is_not_duplicated(library):
    item_id = index_as_released(library.write({"a.png": 1}), "a.png")
    library.write({"a.png": make_random_png(1, (40, 40))}).index()
    assert [item["id"] for item in library.list_all_items()] == [item_id]


def test_edited_label_survives_a_move_through_a_directory_of_that_name(library):
    (item,) = library.write({"inbox/1.png": 1}).index().values()
    library.edit(item, label="cats")
    library.move("inbox", "cats")
    library.index()
    library.move("cats", "2024")
    assert library.index()["2024/1.png"]["label"] == "cats"


def test_symlinked_subdirectory_is_part_of_its_root(library, tmp_path):
    outside = library.with_root(tmp_path / "outside").write({"1.png": 1})
    (library.write({"a.png": 2}).root / "bolts").symlink_to(outside.root)
    library.index()
    outside.write({"2.png": 3})
    library.with_root(library.root / "bolts").index()
    labels = {item["metadata"]["path"]: item["label"] for item in library.list_all_items()}
    assert labels == {"a.png": None, "bolts/1.png": "bolts", "bolts/2.png": "bolts"}


def test_renamed_collection_keeps_its_files(library):
    before = library.write(FILES).index()
    renamed = Library(library.server, library.root, f"{library.collection} renamed")
    request = {
        "params": {"collection": library.collection},
        "json": {"collection": renamed.collection},
    }
    library.server.client.patch("/gallery", **request).raise_for_status()
    assert get_ids(renamed.index("--prune")) == get_ids(before)


def test_new_subdirectory_joins_its_root_under_another_host_name(library):
    library.write(FILES).index("--machine", "first")
    library.write({"washers/1.png": 9})
    library.with_root(library.root / "washers").index("--machine", "second")
    assert library.get_items_by_path()["washers/1.png"]["label"] == "washers"


def test_live_copy_follows_its_file_to_the_path_of_a_trashed_copy(library):
    before = get_ids(library.write({"inbox/1.png": 1, "album/1.png": 1}).index())
    live_id, trashed_id = before["inbox/1.png"], before["album/1.png"]
    library.server.client.delete(
        f"/gallery/{trashed_id}", params={"trash": True}
    ).raise_for_status()
    library.move("inbox/1.png", "album/1.png")
    assert get_ids(library.index("--prune")) == {"album/1.png": live_id}
