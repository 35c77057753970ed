"""`clipserve export` and `clipserve import`."""

import json
import shutil
import socket
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from service.cli import main
from service.gallery.stores.factory import open_store
from service.gallery.transfer import exporting
from service.settings import Settings
from tests.service.cli.indexing import (
    Library,
    count_embedded_images,
    make_exif_jpeg,
    make_large_jpeg,
)
from tests.service.gallery.api_helpers import add_item, list_all_items, post_similar
from tests.service.serving import make_environment, serve, start_service_process, wait_until
from tests.tiny import encode_image, make_random_png

OTHER_MODEL = "0123456789abcdef"


def run_transfer(command, directory, storage, *options):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CLIPSERVE_DATABASE_URL", raising=False)
        for name, value in storage.items():
            patch.setenv(f"CLIPSERVE_{name.upper()}", str(value))
        return main([command, str(directory), *options])


def read_all_files(directory):
    return {
        str(f.relative_to(directory)): f.read_bytes() for f in directory.rglob("*") if f.is_file()
    }


def read_item_lines(directory):
    return [json.loads(line) for line in (directory / "items.jsonl").read_bytes().splitlines()]


def write_table(directory, lines):
    directory.mkdir(exist_ok=True)
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    (directory / "items.jsonl").write_text("\n".join(texts))
    return directory


def count_items(storage):
    with closing(open_store(Settings(**storage))) as store:
        return store.get_counts().items


@pytest.fixture(scope="module")
def source(tiny_model, tmp_path_factory):
    """An export of uploads and an indexed directory and a trash, with the vectors of two models."""
    directory = tmp_path_factory.mktemp("source").resolve()
    storage = {"state_dir": directory / "state"}
    with serve(model=tiny_model, **storage) as server:
        metadata = {"a": 0.1, "b": 2**53, "c": ["é", "\u2028"], "d": False, "e": "\n'\""}
        add_item(server, 0, id="..\\odd 七?", label="=1", metadata=json.dumps(metadata))
        library = Library(server, directory / "photos", "photos")
        items = library.write(
            {"x/a.jpg": make_large_jpeg(0), "x/b.png": 1, "%\udcff.png": 2}
        ).index()
        library.edit(items["x/a.jpg"], label="edited")
        server.client.delete(f"/gallery/{items['x/b.png']['id']}")
        library.write({"x/pruned.png": 3}).index()
        library.edit(library.get_items_by_path()["x/pruned.png"], label="edited")
        library.remove("x/pruned.png")
        library.index("--prune")
        for seed in 4, 5:  # the trash can hold an id twice
            add_item(server, seed, id="twice")
            server.client.delete("/gallery/twice?trash=true")
        with closing(open_store(Settings(**storage))) as store, store.begin_write() as db:
            store.insert_vectors(db, [(1, OTHER_MODEL, np.float32([0.6, 0, -0.8]))])
        assert run_transfer("export", directory / "export", storage) == 0
        return directory / "export", library, list_all_items(server), post_similar(server, 0)


def test_export_consists_of_ordinary_files(source):
    export, _, items, _ = source
    first, *_ = lines = read_item_lines(export)
    assert [line["id"] for line in lines] == [item["id"] for item in reversed(items)]
    assert first["image"].endswith(".png")
    assert (export / first["image"]).read_bytes() == make_random_png(0)
    vectors = np.load(export / f"vectors/{OTHER_MODEL}.npy")
    assert vectors[first["vectors"][OTHER_MODEL]].tolist() == pytest.approx([0.6, 0, -0.8])


def test_round_trip_preserves_every_byte_and_field(source, new_storage, tiny_model, tmp_path):
    export, library, items, result = source
    storage = new_storage()
    assert run_transfer("import", export, storage) == run_transfer("import", export, storage) == 0
    assert run_transfer("export", tmp_path / "again", storage) == 0
    assert read_all_files(tmp_path / "again") == read_all_files(export)
    with serve(model=tiny_model, **storage) as server:
        embedded = count_embedded_images(server)
        Library(server, library.root, library.collection).index("--prune")
        assert (list_all_items(server), count_embedded_images(server)) == (items, embedded)
        hits = post_similar(server, 0)["results"]
    assert [hit["id"] for hit in hits] == [hit["id"] for hit in result["results"]]


def test_trash_is_transferred_with_its_deadlines(source, new_storage, tiny_model):
    storage = new_storage()
    assert run_transfer("import", source[0], storage) == 0
    with serve(model=tiny_model, **storage) as server:
        trash = server.client.get("/trash").json()["items"]
        summary = [(item["reason"], bool(item["expires_at"]), item["width"]) for item in trash]
        assert summary == [("deleted", True, 32), ("deleted", True, 32), ("pruned", False, 32)]
        assert server.client.post("/trash/restore?id=twice").json() == {"restored": 1}
        result = post_similar(server, 5)
        assert (result["results"][0]["id"], result["pending"]) == ("twice", 0)


def test_exported_collection_gives_the_same_predictions(new_storage, tiny_model, tmp_path, capsys):
    def classify_files(server):
        files = [("file", make_random_png(seed)) for seed in range(4, 12)]
        response = server.client.post("/classify/batch?collection=parts", files=files)
        return response.raise_for_status().json()

    first, second = new_storage(), new_storage()
    with serve(model=tiny_model, **first) as server:
        for seed in range(12):
            add_item(
                server, seed, label="ab"[seed % 2], collection="parts" if seed < 8 else "private"
            )
        server.client.delete("/gallery?collection=private&label=a&trash=true")
        expected = classify_files(server)
    assert run_transfer("export", tmp_path, first, "--collection", "parts") == 0
    assert len(list(tmp_path.rglob("*.png"))) == 8
    model_copy = tmp_path.resolve() / tiny_model.name
    assert run_transfer("import", tmp_path, second) == 0
    assert f"Copy the model's directory to {model_copy}," in capsys.readouterr().out
    shutil.copytree(tiny_model, model_copy)
    assert run_transfer("import", tmp_path, second) == 0
    assert "its model" not in (out := capsys.readouterr().out) and "own model" not in out
    with closing(open_store(Settings(**second))) as store:
        assert store.get_default_model() == str(model_copy)
    with serve(model=model_copy, **second) as server:
        assert classify_files(server) == expected


def test_collection_export_holds_no_private_data_unless_full(source, tiny_model, tmp_path):
    def export_photos(name, full):
        with closing(open_store(Settings(**storage))) as store:
            exporting.export_gallery(store, tmp_path / name, ["photos"], full)
        return b"".join(read_all_files(tmp_path / name).values())

    storage = {"state_dir": source[0].parent / "state"}
    private = [str(source[1].root), "pruned.png", "b.png", f'"{socket.gethostname()}"']
    private = [text.encode() for text in (*private, f'"{tiny_model}')]
    shared, full = export_photos("shared", False), export_photos("full", True)
    assert [text for text in private if text in shared or text not in full] == []
    assert len(list((tmp_path / "shared/images").rglob("*.*"))) == 2
    assert run_transfer("import", tmp_path / "shared", storage) == 0


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("/mnt/clients/acme/model", "./model"),
        (str(Path.home() / "clients/acme/model"), "./model"),
        ("google/siglip-base-patch16-224", "google/siglip-base-patch16-224"),
    ],
    ids=["absolute", "home", "hub"],
)
def test_collection_export_omits_the_models_parent_directories(model, expected, tmp_path):
    storage = {"state_dir": tmp_path / "state"}
    custom = write_table(tmp_path / "own", [{"id": "a", "image": "a.png"}])
    (custom / "a.png").write_bytes(make_random_png(0))
    assert run_transfer("import", custom, storage) == 0
    with closing(open_store(Settings(**storage))) as store:
        store.set_default_model(model)
        exporting.export_gallery(store, tmp_path / "out", ["default"])
    assert json.loads((tmp_path / "out/export.json").read_bytes())["model"] == expected


def test_collection_import_does_not_revive_a_trashed_item_whose_file_changed(
    server, served_storage, tmp_path, capsys
):
    library = Library(server, tmp_path / "photos", "default")
    original = make_exif_jpeg(1, 1, (200, 200))
    item = library.write({"a.jpg": original}).index()["a.jpg"]
    export = tmp_path / "export"
    assert run_transfer("export", export, served_storage, "--collection", "default") == 0
    with Image.open(library.root / "a.jpg") as image:
        cropped = encode_image(image.crop((0, 0, 180, 180)), "JPEG", exif=image.getexif())
    assert library.write({"a.jpg": cropped}).index()["a.jpg"]["id"] == item["id"]
    library.edit(item, label="Tom")
    library.delete(item, trash=True)
    assert run_transfer("import", export, served_storage) == 1
    assert "is in the gallery's trash" in capsys.readouterr().err
    assert library.list_all_items() == []


def test_import_does_not_revive_a_trashed_item(server, served_storage, tmp_path, capsys):
    library = Library(server, tmp_path / "photos", "default").write({"a.png": 1, "b.png": 2})
    item = library.index()["a.png"]
    for item_id, seed in ("upload", 3), ("reused", 4):
        add_item(server, seed, id=item_id)
    assert run_transfer("export", tmp_path / "export", served_storage) == 0
    library.edit(item, label="Tom")
    library.move("a.png", "../a.png")
    library.index("--prune")
    add_item(server, 5, id="reused")
    for item_id in "upload", "reused":
        library.delete({"id": item_id}, trash=True)
    assert run_transfer("import", tmp_path / "export", served_storage) == 1
    assert capsys.readouterr().err.count("is in the gallery's trash") == 2
    assert sorted(item["name"] or item["id"] for item in list_all_items(server)) == [
        "b.png",
        "reused",
    ]
    library.move("../a.png", "a.png")
    restored = library.index()["a.png"]
    assert (restored["id"], restored["label"]) == (item["id"], "Tom")


@pytest.mark.parametrize("is_edited", [False, True])
def test_imported_item_takes_a_file_only_from_an_unedited_item(
    server, served_storage, tmp_path, is_edited
):
    library = Library(server, tmp_path / "photos", "default").write({"a.png": 1})
    library.edit(exported := library.index()["a.png"], label="exported")
    assert run_transfer("export", tmp_path / "export", served_storage) == 0
    library.delete(exported)
    item = library.index("--restore")["a.png"]
    if is_edited:
        library.edit(item, label="local")
    assert run_transfer("import", tmp_path / "export", served_storage) == 0
    assert main(library.build_command()) == 0
    labels = {item["metadata"].get("path"): item["label"] for item in list_all_items(server)}
    assert labels == ({"a.png": "local", None: "exported"} if is_edited else {"a.png": "exported"})


def test_items_with_no_vector_are_counted_and_a_populated_gallery_keeps_its_model(
    source, tmp_path, capsys
):
    storage = {"state_dir": tmp_path / "state"}
    custom = write_table(tmp_path / "own", [{"id": "bare", "image": "a.png"}])
    (custom / "a.png").write_bytes(make_random_png(0))
    assert (
        run_transfer("import", custom, storage) == run_transfer("import", source[0], storage) == 0
    )
    assert "keeps its own model" in capsys.readouterr().out
    assert run_transfer("export", tmp_path / "all", storage) == 0
    assert "no vector yet: 1." in capsys.readouterr().out
    assert read_item_lines(tmp_path / "all")[0]["width"] == 32


@pytest.mark.parametrize("command", ["export", "import"])
def test_state_dir_with_a_database_url_is_rejected(command, source, tmp_path, capsys):
    storage = {"database_url": f"postgresql:///unused?host={tmp_path}"}
    assert run_transfer(command, source[0], storage, "--state-dir", str(tmp_path)) == 1
    assert "two different galleries" in capsys.readouterr().err


def test_vector_is_used_only_by_its_model(source, new_storage):
    storage = new_storage()
    run_transfer("import", source[0], storage)
    for fingerprint, embedded in (OTHER_MODEL, 1), ("f" * 16, 0):
        with closing(open_store(Settings(**storage), fingerprint, 3)) as store:
            assert store.get_counts() == (3, embedded)


def test_item_that_differs_is_reported_and_unchanged(source, new_storage, tmp_path, capsys):
    storage, changed = new_storage(), shutil.copytree(source[0], tmp_path / "changed")
    run_transfer("import", source[0], storage)
    first, second, third = read_item_lines(changed)
    other_image = {"image": first["image"], "sha256": first["sha256"]}
    write_table(changed, [first | {"label": "new"}, second | other_image, third])
    assert run_transfer("import", changed, storage) == 1
    first_error, second_error = capsys.readouterr().err.splitlines()
    assert "Line 1 of" in first_error and "another label" in first_error
    assert "Line 2 of" in second_error and "another image" in second_error
    run_transfer("export", tmp_path / "again", storage)
    assert read_all_files(tmp_path / "again") == read_all_files(source[0])


def test_invalid_lines_are_reported_and_the_others_imported(tmp_path, capsys):
    valid, directory = {"id": "valid", "image": "a.png"}, tmp_path / "export"
    invalid = {
        "Invalid JSON": '{"id": "cut',
        "`lable`": valid | {"lable": "x"},
        "`metadata`": valid | {"metadata": {"a": {"b": 1}}},
        "`id`": valid | {"id": "a/b"},
        "no file ../outside.png": valid | {"image": "../outside.png"},
        "not an image": valid | {"image": "items.jsonl"},
        "is corrupt": valid | {"sha256": "0" * 64},
        "`vectors": valid | {"vectors": {"../x": 0}},
        "Cannot read row 1": valid | {"vectors": {OTHER_MODEL: 1}},
        "unit length": valid | {"vectors": {OTHER_MODEL: 0}},
        "the model's": valid | {"collection": "samples"},
    }
    write_table(directory, [*invalid.values(), "", valid | {"metadata": {"a": None}}])
    for file in (directory / "a.png", tmp_path / "outside.png"):
        file.write_bytes(make_random_png(0))
    (directory / "vectors").mkdir()
    np.save(directory / f"vectors/{OTHER_MODEL}.npy", np.full((1, 3), np.nan))
    assert run_transfer("import", directory, {"state_dir": tmp_path / "state"}) == 1
    out, err = capsys.readouterr()
    for line_number, (cause, message) in enumerate(zip(invalid, err.splitlines(), strict=True), 1):
        assert message.startswith(f"Line {line_number} of items.jsonl") and cause in message
    assert ": 1 new" in out


def test_usage_errors_print_one_line(source, tmp_path, capsys, monkeypatch):
    def get_error(command, directory, state=source[0].parent / "state"):
        assert run_transfer(command, directory, {"state_dir": state}) == 1
        return capsys.readouterr().err

    def raise_disk_full(*_):
        raise OSError("No space left on device")

    source_state = {"state_dir": source[0].parent / "state"}
    assert "is not empty" in get_error("export", source[0])
    assert run_transfer("export", tmp_path / "out", source_state, "--collection", "foto") == 1
    assert "no collection 'foto'. It has: 'default', 'photos'" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    assert "no gallery" in get_error("export", tmp_path / "out", tmp_path / "mistyped")
    monkeypatch.setattr(exporting, "_write_image", raise_disk_full)
    assert "No space" in get_error("export", tmp_path / "half")
    assert "has no items.jsonl" in get_error("import", tmp_path / "half")
    (write_table(tmp_path / "cut", []) / "export.json").write_text('{"items": 2}')
    assert run_transfer("import", tmp_path / "cut", {"state_dir": tmp_path}) == 1
    assert "lack 2 of the items" in capsys.readouterr().out
    (write_table(tmp_path / "newer", []) / "export.json").write_text('{"format": 4}')
    assert "Upgrade" in get_error("import", tmp_path / "newer")


def test_killed_import_is_resumed(new_storage, tmp_path):
    storage, count = new_storage(), 5000
    directory = write_table(tmp_path, [{"id": str(n), "image": "a.png"} for n in range(count)])
    (directory / "a.png").write_bytes(make_random_png(0))
    with (
        closing(open_store(Settings(**storage))) as store,
        start_service_process(["import", directory], make_environment(**storage)) as importer,
    ):
        wait_until(lambda: store.get_counts().items)
        importer.kill()
    assert count_items(storage) < count
    assert run_transfer("import", directory, storage) == 0
    assert count_items(storage) == count
