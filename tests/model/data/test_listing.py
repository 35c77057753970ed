import os
import pickle
import subprocess
import sys
import tarfile
from io import BytesIO

import pytest

from model.data.listing import list_images, list_labelled_images
from model.errors import ClipserveError, InputError


def write_files(root, contents_by_name):
    for name, content in contents_by_name.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def write_shard(path, contents_by_name, tar_format=tarfile.PAX_FORMAT):
    with tarfile.open(path, "w", format=tar_format) as archive:
        for name, content in contents_by_name.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 1.5  # a float adds a pax header
            archive.addfile(member, BytesIO(content))
    return path


def make_samples(start, stop):
    """Members as img2dataset writes them."""
    return {
        f"{index:09}.{extension}": content
        for index in range(start, stop)
        for extension, content in [
            ("jpg", bytes([index]) * 256 * index),
            ("json", b"{}"),
            ("txt", f"caption {index}".encode()),
        ]
    }


def read_samples(listing):
    return [(reference.read_bytes(), reference.texts) for reference in listing.references]


def test_sidecars_are_captions_and_their_directories_are_not_classes(tmp_path, capsys):
    files = {"00000/a.png": b"a", "00000/a.txt": "\ufeffa  café\r\n\r\na bar\r\n".encode()}
    files |= {"00001/b.1.jpg": b"b", "00001/b.1.jpg.TXT": b"a dog", "00001/c.png": b"c"}
    listing = list_labelled_images(write_files(tmp_path, files))
    assert not listing.has_classes
    assert read_samples(listing) == [(b"a", ("a café", "a bar")), (b"b", ("a dog",))]
    assert (
        capsys.readouterr().err == f"Skipped images with no caption: 1\n  {tmp_path}/00001/c.png\n"
    )
    assert read_samples(list_images(tmp_path))[2] == (b"c", ())


def test_detection_annotations_are_not_captions(tmp_path):
    files = {f"{name}/1.png": b"" for name in ("cat", "dog")}
    files |= {f"{name}/1.txt": b"0 0.5 0.5 0.25 1e-1\n" for name in ("cat", "dog")}
    listing = list_labelled_images(write_files(tmp_path, files))
    assert listing.has_classes
    assert [reference.texts for reference in listing.references] == [("cat",), ("dog",)]


def test_a_partly_captioned_directory_is_rejected_as_ambiguous(tmp_path, capsys):
    files = {"0/a.png": b"", "0/a.txt": b"a cat", "1/b.png": b"", "1/c.png": b""}
    write_files(tmp_path, files | {"1/b.txt": "café".encode("cp1252")})
    with pytest.raises(ClipserveError, match=r"Only 1 of the 3 images .* have a \.txt caption"):
        list_labelled_images(tmp_path)
    assert "b.txt: not UTF-8 text" in capsys.readouterr().err


def test_unlabelled_inputs_are_listed(tmp_path, monkeypatch):
    write_files(tmp_path, {"a.png": b"a", "b.png": b"b", "paths.csv": b"image\nb.png\n"})
    monkeypatch.chdir(tmp_path)
    relative_root = tmp_path.relative_to(tmp_path)
    assert [image.path for image in list_images(relative_root).references] == ["a.png", "b.png"]
    assert read_samples(list_images(tmp_path / "a.png")) == [(b"a", ())]
    assert read_samples(list_images(tmp_path / "paths.csv")) == [(b"b", ())]


@pytest.mark.parametrize("pattern", ["", "{00000..00001}.tar"])
def test_shards_are_read_by_offset(pattern, tmp_path, capsys):
    write_shard(tmp_path / "00000.tar", make_samples(0, 3))
    write_shard(tmp_path / "00001.tar", make_samples(3, 5))
    write_files(tmp_path, {"00000.parquet": b"", "00000_stats.json": b""})
    listing = pickle.loads(pickle.dumps(list_labelled_images(tmp_path / pattern)))
    assert read_samples(listing) == [(bytes([n]) * 256 * n, (f"caption {n}",)) for n in range(5)]
    assert listing.references[3].path == f"{tmp_path}/00001.tar/000000003.jpg"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "tar_format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT]
)
def test_long_names_and_hard_links_match_tarfile(tar_format, tmp_path):
    names = ["é/" + "d" * 90 + "/" + "n" * 90 + ".png", "a.png", "._a.png"]
    root = write_files(tmp_path / "files", {name: name.encode() for name in names})
    os.link(root / "a.png", root / "b.png")
    with tarfile.open(tmp_path / "0.tar", "w", format=tar_format) as archive:
        archive.add(root, ".")
    references = list_images(tmp_path / "0.tar").references
    actual = {reference.member.name: reference.read_bytes() for reference in references}
    assert actual == {names[0]: names[0].encode(), "a.png": b"a.png", "b.png": b"a.png"}


def test_a_truncated_shard_keeps_its_complete_images(tmp_path, capsys):
    shard = write_shard(tmp_path / "0.tar", make_samples(1, 4))
    os.truncate(shard, list_images(shard).references[2].member.offset + 10)
    *complete, truncated = list_images(shard).references
    assert [len(reference.read_bytes()) for reference in complete] == [256, 512]
    assert f"{shard}: everything after image 3" in capsys.readouterr().err
    with pytest.raises(InputError, match="truncated"):
        truncated.read_bytes()


def test_unusable_shards_name_the_cause(tmp_path):
    tarfile.open(tmp_path / "a.tar.gz", "w:gz").close()
    write_shard(tmp_path / "0.tar", {"a.jpg": b"a"})
    causes = {
        "a.tar.gz": "not an uncompressed tar",
        "0.tar": "1 images and 0 captions",
        "{0..999999999}.tar": r"1\.tar: No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(ClipserveError, match=cause):
            list_labelled_images(tmp_path / name)


def test_listing_does_not_import_torch():
    code = "import sys, model.data.listing; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
