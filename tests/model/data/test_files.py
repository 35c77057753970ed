from model.data.files import list_image_files
from model.data.listing import list_labelled_images
from tests.permissions import deny_listing


def test_images_are_listed_in_order_and_system_files_are_ignored(tmp_path):
    expected = ["a/deep/1.HEIC", "a/z.jpg", "b.PNG", "recycle/1.jpg"]
    ignored = [".DS_Store", "a/Thumbs.db", "a/._z.jpg", "__MACOSX/a/z.jpg", ".git/x.png", "a.txt"]
    bins = ["@Recycle", "#recycle", "$Recycle.Bin", "#snapshot", "@Recently-Snapshot", "~snapshot"]
    ignored += [f"{directory}/1.jpg" for directory in [*bins, "@GMT-2024.03.15-10.00.00"]]
    for name in expected + ignored:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list_image_files(tmp_path) == [tmp_path / name for name in expected]


def test_directory_links_are_followed_without_cycles(tmp_path):
    for name in ("set", "elsewhere"):
        (tmp_path / name).mkdir()
    (tmp_path / "elsewhere/1.png").touch()
    (tmp_path / "set/cats").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "set")
    (tmp_path / "set/itself.png").symlink_to(tmp_path / "set/itself.png")
    (tmp_path / "set/gone.png").symlink_to(tmp_path / "gone")
    assert list_image_files(tmp_path / "set") == [tmp_path / "set/cats/1.png"]


def test_skipped_entries_are_counted_and_named(tmp_path, monkeypatch, capsys):
    raw = [f"cats/{n}.DNG" for n in range(4)]
    for name in ["cats/1.pgm", "dogs/1.jp2", "locked/1.jpg", "dogs/a\nb.mov", "Thumbs.db", *raw]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "disk").symlink_to(tmp_path / "unplugged")
    deny_listing(monkeypatch, tmp_path / "locked")
    assert [image.texts for image in list_labelled_images(tmp_path).references] == [
        ("cats",),
        ("dogs",),
    ]
    assert capsys.readouterr().err.splitlines() == [
        "Skipped unreadable directories and links: 2",
        f"  {tmp_path}/disk: No such file or directory",
        f"  {tmp_path}/locked: Permission denied",
        "Skipped files of unsupported types: 5",
        "  .dng (4): cats/0.DNG, cats/1.DNG, cats/2.DNG, ...",
        "  .mov (1): dogs/a?b.mov",
    ]
