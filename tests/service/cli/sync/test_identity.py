"""Whether a changed or moved file is the same image, and so keeps its edits or deletion."""

import shutil
from types import SimpleNamespace

import psutil
import pytest
from PIL import Image

from model.engines import photos
from tests.service.cli.indexing import add_xmp, get_ids, make_exif_jpeg
from tests.service.gallery.duplicates.images import crop_image, draw_payment
from tests.tiny import encode_image

RATING = "<xmp:Rating>5</xmp:Rating>"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (make_exif_jpeg(1, minute=None), make_exif_jpeg(2, minute=None)),
        (make_exif_jpeg(1, minute=0), make_exif_jpeg(2, minute=0)),
        (encode_image(draw_payment(0), "JPEG"), encode_image(draw_payment(1), "JPEG")),
    ],
    ids=["no capture time", "same capture time", "similar documents"],
)
def test_different_image_under_an_indexed_name_inherits_nothing(library, first, second):
    old = library.write({"scan.jpg": first}).index()["scan.jpg"]
    library.edit(old, label="Tom", metadata={"stars": 5})
    new = library.write({"scan.jpg": second}).index()["scan.jpg"]
    assert (new["id"] != old["id"], new["label"], "stars" in new["metadata"]) == (True, None, False)
    trash = [(entry["id"], entry["label"], entry["expires_at"]) for entry in library.list_trash()]
    assert trash == [(old["id"], "Tom", None)]


def test_cropped_and_rotated_photo_keeps_its_item(library):
    with Image.open(f"{photos.__path__[0]}/coffee.jpg") as photo:
        before = library.write({"a.png": encode_image(photo)}).index()
        edited = encode_image(crop_image(photo, 0.3, 0.3, 0, 0).rotate(90, expand=True))
    assert get_ids(library.write({"a.png": edited}).index()) == get_ids(before)


@pytest.mark.parametrize("new_path", ["a.jpg", "2021/renamed.jpg"])
@pytest.mark.parametrize("trash", [False, True], ids=["erased", "trashed"])
def test_deleted_image_stays_deleted_when_its_metadata_is_rewritten(library, trash, new_path):
    item = library.write({"a.jpg": make_exif_jpeg(1, minute=None), "b.png": 2}).index()["a.jpg"]
    library.edit(item, label="Tom")
    library.delete(item, trash)
    library.remove("a.jpg")
    for properties in RATING, RATING * 2:
        library.write({new_path: add_xmp(make_exif_jpeg(1, minute=None), properties)})
        assert set(library.index("--prune")) == {"b.png"}
    restored = library.write({new_path: make_exif_jpeg(1, minute=None)}).index("--restore")[
        new_path
    ]
    assert (restored["id"] == item["id"], restored["label"] == "Tom") == (trash, trash)


def test_different_image_under_a_deleted_name_is_added(library):
    library.delete(library.write({"scan.jpg": make_exif_jpeg(1, minute=0)}).index()["scan.jpg"])
    assert set(library.write({"scan.jpg": make_exif_jpeg(2, minute=0)}).index()) == {"scan.jpg"}


def test_renamed_file_with_rewritten_metadata_keeps_its_item(library):
    item = library.write({"a.jpg": make_exif_jpeg(1, minute=1)}).index()["a.jpg"]
    library.remove("a.jpg")
    library.write({"b.jpg": add_xmp(make_exif_jpeg(1, minute=1), RATING)})
    assert get_ids(library.index("--prune")) == {"b.jpg": item["id"]}


@pytest.fixture
def mounts(library, monkeypatch):
    """Mount a memory card at the library's root. `mounts.pop()` unmounts it."""
    memory_card = SimpleNamespace(mountpoint=str(library.root), fstype="exfat")
    mounts = [*psutil.disk_partitions(all=True), memory_card]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    return mounts


@pytest.mark.parametrize("is_ejected", [False, True])
def test_files_moved_from_a_memory_card_keep_their_edits_and_deletions(
    library, mounts, tmp_path, is_ejected
):
    files = {f"DCIM/{seed}.png": seed for seed in range(3)}
    before = library.write(files).index()
    library.edit(before["DCIM/0.png"], label="Rome")
    library.delete(before.pop("DCIM/2.png"))
    archive = library.with_root(shutil.copytree(library.root, tmp_path / "archive"))
    library.remove("DCIM")
    if is_ejected:
        mounts.pop()
    after = archive.index()
    assert (get_ids(after), after["DCIM/0.png"]["label"]) == (get_ids(before), "Rome")
    assert len(library.list_all_items()) == 2
    # If the files were only copied, the deleted one stays deleted at both paths.
    assert set(library.write(files).index()) == set(archive.index()) == set(before)


def test_few_files_copied_from_an_unmounted_disk_take_no_items(library, mounts, tmp_path):
    before = library.write({f"{seed}.png": seed for seed in range(3)}).index()
    shutil.rmtree(library.root)
    mounts.pop()
    assert len(library.with_root(tmp_path / "favourites").write({"0.png": 0}).index()) == 1
    assert library.get_items_by_path() == before


def test_xmp_fields_follow_the_file_unless_a_user_or_a_table_set_them(library, tmp_path):
    def index_version(text, *options):
        fields = ("title", "description", "subject") if text else ()
        properties = "".join(f"<dc:{name}>{text}</dc:{name}>" for name in fields)
        item = library.write({"a.jpg": add_xmp(make_exif_jpeg(1, 1), properties)}).index(*options)[
            "a.jpg"
        ]
        return [item["metadata"].get(name) for name in ("title", "description", "keywords")]

    assert index_version("Zorvania") == ["Zorvania", "Zorvania", ["Zorvania"]]
    query = {"q": "zorvania", "collection": library.collection}
    (hit,) = library.server.client.get("/search", params=query).json()["results"]
    assert "keywords" in hit["matched"]
    library.edit(hit, metadata={"title": "user"})
    (table := tmp_path / "table.csv").write_text("path,description\na.jpg,table\n")
    assert index_version("second", "--metadata", table) == ["user", "table", ["second"]]
    assert index_version("user") == ["user", "table", ["user"]]
    assert index_version("") == ["user", "table", None]
    table.write_text("path,description\na.jpg,\n")
    assert index_version("last", "--metadata", table) == ["user", "last", ["last"]]
