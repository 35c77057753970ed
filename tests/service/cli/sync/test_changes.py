"""New, changed, moved and deleted files within one root."""

import os
import random
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from service.cli import main
from tests.service.cli.indexing import (
    add_xmp,
    count_embedded_images,
    get_ids,
    make_exif_jpeg,
    make_heic,
    make_large_jpeg,
)
from tests.service.gallery.api_helpers import list_all_items
from tests.service.serving import wait_until
from tests.tiny import make_random_png


def find_nearest(library, data):
    options = {"collection": library.collection, "k": 1}
    return library.server.client.post("/similar", params=options, content=data).json()["results"][0]


def test_item_has_its_files_location_date_and_size(library, capsys):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif).update({0x9003: "2021:07:04 18:30:05", 0x9011: "+02:00"})
    data = make_large_jpeg(0, exif=exif)
    item = library.write({"trips/rome/a.jpg": data, "b.jpg": make_large_jpeg(1)}).index()[
        "trips/rome/a.jpg"
    ]
    assert (item["label"], item["name"]) == ("trips", "a.jpg")
    assert item["metadata"] == {
        "root": str(library.root),
        "path": "trips/rome/a.jpg",
        "taken": "2021-07-04T18:30:05+02:00",
    }
    assert (item["width"], item["height"], item["bytes"]) == (1512, 2016, len(data))
    assert library.get_stored_size(item) == (756, 1008)
    hit = find_nearest(library, data)
    assert (hit["id"], hit["similarity"]) == (item["id"], pytest.approx(1, abs=1e-5))
    assert "about 1,024 px" in capsys.readouterr().out


def test_keep_originals_replaces_existing_reduced_copies(library):
    before = library.write({"a.jpg": make_large_jpeg(0)}).index()["a.jpg"]
    assert library.index("--keep-originals")["a.jpg"] == before
    assert (library.get_stored_size(before), library.list_trash()) == ((2016, 1512), [])
    after = library.write({"a.jpg": add_xmp(make_large_jpeg(0), "")}).index()["a.jpg"]
    assert library.get_stored_size(after) == (2016, 1512)


def test_heic_is_reduced_in_the_background_unless_original(library):
    original = library.write({"original.heic": make_heic()}).index("--keep-originals")[
        "original.heic"
    ]
    item = library.write({"a.HEIC": make_heic()}).index()["a.HEIC"]
    wait_until(lambda: library.get_stored_size(item) == (1024, 768))
    assert library.get_stored_size(original) == (1600, 1200)
    assert library.index()["a.HEIC"] == item


def test_files_that_reuse_names_get_new_items_and_the_old_ones_are_restored(library, capsys):
    first_card = {f"DCIM/{n}.jpg": make_exif_jpeg(n, minute=n) for n in range(3)}
    second_card = {
        f"DCIM/{n}.jpg": make_exif_jpeg(n + 10, minute=n + 10, size=(80, 60)) for n in range(3)
    }
    library.edit(library.write(first_card).index("--keep-originals")["DCIM/0.jpg"], label="Rome")
    first = library.get_items_by_path()
    second = library.write(second_card).index("--keep-originals")
    assert "3 items, now in the trash" in capsys.readouterr().out
    assert {item["label"] for item in second.values()} == {"DCIM"}
    assert set(get_ids(second).values()).isdisjoint(get_ids(first).values())
    trash = library.list_trash()
    assert {entry["id"] for entry in trash} == set(get_ids(first).values())
    assert {(entry["reason"], entry["expires_at"]) for entry in trash} == {("replaced", None)}
    assert {library.get_stored_size(entry) for entry in trash} == {(64, 48)}
    assert library.write(first_card).index() == first
    assert {entry["id"] for entry in library.list_trash()} == set(get_ids(second).values())


@pytest.mark.parametrize(
    "edited",
    [make_exif_jpeg(1, 1, size=(80, 60)), make_exif_jpeg(1, minute=2)],
    ids=["pixels", "time"],
)
@pytest.mark.parametrize("options", [[], ["--keep-originals"]], ids=["copy", "original"])
def test_edited_image_keeps_its_item_and_its_original_is_trashed(library, edited, options):
    before = library.write({"a.jpg": make_exif_jpeg(1, minute=1)}).index(*options)["a.jpg"]
    library.edit(before, label="Tom")
    after = library.write({"a.jpg": edited}).index()["a.jpg"]
    assert (after["id"], after["label"], after["bytes"]) == (before["id"], "Tom", len(edited))
    in_trash = [
        (entry["label"], entry["bytes"], entry["expires_at"]) for entry in library.list_trash()
    ]
    assert in_trash == [("Tom", before["bytes"], None)] * len(options)


def test_restored_original_is_not_overwritten_by_the_next_edit(library):
    before = library.write({"a.jpg": make_exif_jpeg(1, minute=1)}).index("--keep-originals")[
        "a.jpg"
    ]
    library.write({"a.jpg": make_exif_jpeg(1, minute=1, size=(70, 48))}).index()
    library.restore(library.list_trash()[0])
    assert (
        main(library.write({"a.jpg": make_exif_jpeg(1, minute=1, size=(80, 48))}).build_command())
        == 0
    )
    items = {item["metadata"].get("path"): item for item in library.list_all_items()}
    assert (items["a.jpg"]["id"], items["a.jpg"]["width"]) == (before["id"], 80)
    assert library.get_stored_size(items[None]) == (64, 48)


def test_edited_date_survives_a_file_change(library):
    before = library.write(
        {"a.jpg": make_exif_jpeg(1, minute=1), "b.jpg": make_exif_jpeg(2, minute=1)}
    ).index()
    library.edit(before["a.jpg"], metadata={"taken": "1999"})
    after = library.write(
        {"a.jpg": make_exif_jpeg(1, minute=2), "b.jpg": make_exif_jpeg(2, minute=2)}
    ).index()
    dates = [after[path]["metadata"]["taken"] for path in ("a.jpg", "b.jpg")]
    assert dates == ["1999", "2021-07-04T00:02:00"]


def test_files_moved_out_of_an_emptied_directory_keep_their_items(library):
    before = library.write({"inbox/a.png": 1, "b.png": 2}).index()
    library.move("inbox/a.png", "sorted/a.png")
    assert library.index()["sorted/a.png"]["id"] == before["inbox/a.png"]["id"]


def test_item_trashed_by_a_user_is_not_added_again(library):
    item = library.write({"a.png": 1, "b.png": 2}).index()["a.png"]
    library.edit(item, label="Tom")
    library.delete(item, trash=True)
    library.move("a.png", "x/a.png")
    assert set(library.index("--prune")) == {"b.png"}
    restored = library.index("--restore")["x/a.png"]
    assert (restored["id"], restored["label"], library.list_trash()) == (item["id"], "Tom", [])


def test_restored_item_gets_the_new_path_of_its_file(library):
    item = library.write({"x/a.png": 1}).index()["x/a.png"]
    library.delete(item, trash=True)
    library.move("x", "y")
    library.index()
    library.restore(library.list_trash()[0])
    restored = library.index()["y/a.png"]
    assert (restored["id"], restored["label"]) == (item["id"], "y")


def test_nfd_directory_name_gives_an_nfc_label(library):
    (item,) = library.write({"cafe\u0301/a.png": 1}).index().values()
    assert list_all_items(library.server, collection=library.collection, label="caf\u00e9") == [
        item
    ]
    assert Path(item["metadata"]["root"], item["metadata"]["path"]).exists()
    library.move("cafe\u0301", "bar")
    assert library.index()["bar/a.png"]["label"] == "bar"


def test_only_new_and_changed_files_are_embedded(library, capsys):
    before = library.write({f"{n}.png": n for n in range(9)}).index()
    embedded = count_embedded_images(library.server)
    os.utime(library.root / "0.png", (1, 1))
    resized = make_random_png(1, (40, 40))
    after = library.write({"1.png": resized, "new.png": 102}).index()
    assert count_embedded_images(library.server) == embedded + 2
    assert get_ids(after).items() > get_ids(before).items()
    assert "1 added, 1 changed, 8 unchanged" in capsys.readouterr().out
    assert find_nearest(library, resized)["id"] == before["1.png"]["id"]


def test_change_that_preserves_size_and_mtime_is_detected(library, capsys):
    def write_bitmap(colour):
        Image.new("RGB", (9, 9), colour).save(library.root / "a.bmp")
        os.utime(library.root / "a.bmp", (1, 1))

    library.root.mkdir()
    write_bitmap("red")
    library.index()
    write_bitmap("blue")
    library.index()
    assert "1 added" in capsys.readouterr().out


def test_corrupt_file_keeps_its_item(library):
    before = library.write({"a.png": 1, "b.png": 2}).index()
    assert library.write({"a.png": b"words"}).index("--prune") == before


def test_moved_files_keep_ids_and_edits_and_get_the_new_label(library):
    before = library.write({"cats/a.png": 1, "cats/b.png": 2, "cats/c.png": 3}).index()
    library.edit(before["cats/a.png"], label="Tom", name="Asleep", metadata={"stars": 5})
    embedded = count_embedded_images(library.server)
    library.move("cats", "pets")
    library.move("pets/c.png", "d.png")
    after = library.index("--prune")
    assert {path: (item["id"], item["label"], item["name"]) for path, item in after.items()} == {
        "pets/a.png": (before["cats/a.png"]["id"], "Tom", "Asleep"),
        "pets/b.png": (before["cats/b.png"]["id"], "pets", "b.png"),
        "d.png": (before["cats/c.png"]["id"], None, "d.png"),
    }
    assert count_embedded_images(library.server) == embedded
    assert find_nearest(library, make_random_png(2))["metadata"]["path"] == "pets/b.png"
    edited = library.write({"pets/a.png": make_random_png(1, (40, 40))}).index()["pets/a.png"]
    assert (edited["label"], edited["metadata"]["stars"]) == ("Tom", 5)


def test_deleted_item_stays_deleted_until_its_pixels_change(library, capsys):
    before = library.write({"a.png": 1, "b.png": 2, "c.png": 3}).index()
    for path in ("a.png", "b.png"):
        library.delete(before[path])
    library.move("a.png", "x/a.png")
    os.utime(library.root / "b.png")
    assert set(library.index("--prune")) == {"c.png"}
    assert "Skipped 2 files" in capsys.readouterr().out
    assert set(library.write({"b.png": 4}).index()) == {"b.png", "c.png"}
    assert set(library.index("--restore")) == {"x/a.png", "b.png", "c.png"}


def test_names_with_special_characters_and_invalid_utf8(library):
    names = ["caf\udce9/\udcff.png", "100%25/a%.png", "七 b/a\nb?'\"\\.png"]
    before = library.write({name: n for n, name in enumerate(names)}).index()
    assert set(before) == {"caf\ufffd/\ufffd.png", *names[1:]}
    assert library.index("--prune") == before
    item = before["caf\ufffd/\ufffd.png"]
    expected = f"{library.root}/caf%E9/%FF.png"
    paths = library.server.client.post("/folders/paths", json={"id": [item["id"], "absent"]})
    assert paths.json() == {"id": {item["id"]: expected}, "entry": {}}
    library.delete(item, trash=True)
    entry = library.list_trash()[0]["entry"]
    paths = library.server.client.post("/folders/paths", json={"entry": [entry]})
    assert paths.json() == {"id": {}, "entry": {str(entry): expected}}


def test_table_is_joined_and_edits_survive_until_the_cell_changes(library, tmp_path):
    def index_rows(rows):
        (tmp_path / "table.csv").write_text(f"path,price,label\n{rows}")
        return library.index("--metadata", tmp_path / "table.csv")

    library.write({"x/a.png": 1, "x/b.png": 2})
    first = index_rows("x/a.png,5,shoe\nx/b.png,7,\n")
    assert [(first[path]["label"], first[path]["metadata"]["price"]) for path in sorted(first)] == [
        ("shoe", 5),
        ("x", 7),
    ]
    assert library.index() == first
    embedded = count_embedded_images(library.server)
    library.edit(first["x/a.png"], metadata={"price": 4})
    second = index_rows("x/a.png,5,shoe\nx/b.png,,\n")
    assert [second[path]["metadata"].get("price") for path in sorted(second)] == [4, None]
    assert index_rows("x/a.png,6,boot\n")["x/a.png"]["metadata"]["price"] == 6
    assert count_embedded_images(library.server) == embedded


def test_error_cell_preserves_its_field_when_the_file_changes(library, tmp_path):
    (table := tmp_path / "table.csv").write_text("path,price\na.png,5\nb.png,7\n")
    library.write({"a.png": 1, "b.png": 2}).index("--metadata", table)
    table.write_text("path,price\na.png,#DIV/0!\nb.png,8\n")
    for side in (32, 40):
        items = library.write({"a.png": make_random_png(1, (side, side))}).index(
            "--metadata", table
        )
        assert [items[path]["metadata"]["price"] for path in ("a.png", "b.png")] == [5, 8]


def test_oversized_row_fails_only_its_file(library, tmp_path, capsys):
    (tmp_path / "table.csv").write_text(f"path,note\na.png,{'x' * 16_360}\nb.png,short\n")
    items = library.write({"a.png": 1, "b.png": 2}).index("--metadata", tmp_path / "table.csv")
    assert set(items) == {"b.png"}
    assert f"Skipped {library.root}/a.png" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(3))
def test_every_image_keeps_its_item_after_random_renames(library, seed):
    """Swaps, chains of renames and moves over other files."""
    generator = random.Random(seed)
    paths = [f"{directory}/{n}.png" for directory in "ab" for n in range(6)]
    seeds = dict(zip(generator.sample(paths, 9), range(9), strict=True))
    item_ids = {seeds[path]: item["id"] for path, item in library.write(seeds).index().items()}
    for _ in range(3):
        for _ in range(4):
            old, new = generator.choice(sorted(seeds)), generator.choice(paths)
            library.move(old, new)
            seeds[new] = seeds.pop(old)
        library.write({"a/notes.txt": b"", "b/notes.txt": b""})  # so that no directory is empty
        assert main(library.build_command()) == 0
        assert get_ids(library.index("--prune")) == {path: item_ids[n] for path, n in seeds.items()}
