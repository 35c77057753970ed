"""`export` and `import` beside a service. tests/service/gallery/transfer covers the format."""

import json
import socket
import zipfile
from io import BytesIO

import numpy as np
import pytest

from model.errors import TooLargeError
from service.routes import transfer
from tests.tiny import make_random_png


@pytest.fixture
def remote_flags(library, monkeypatch):
    """Flags for a service that appears to be on another machine, which forces HTTP."""
    monkeypatch.setattr(socket, "gethostname", lambda: "another-machine")
    return ["--url", library.server.url]


def read_files(directory):
    paths = [path for path in directory.rglob("*") if path.is_file()]
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def create_zip(files, compression=zipfile.ZIP_DEFLATED):
    buffer = BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("options", [[], ["--full"]])
def test_a_collection_has_its_trash_and_paths_only_with_full(
    library, run_command, tmp_path, options, request
):
    items = library.write({"live.png": 1, "secret.png": 2}).index()
    library.server.client.delete(f"/gallery/{items['secret.png']['id']}?trash=true")
    options = [*options, "--collection", library.collection]
    run_command("export", tmp_path / "local", "--url", library.server.url, *options)
    tables = "".join(file.read_text() for file in tmp_path.glob("local/*.jsonl"))
    assert "live.png" in tables
    assert ["secret.png" in tables, str(library.root) in tables] == ["--full" in options] * 2

    remote_flags = request.getfixturevalue("remote_flags")
    assert ": 1." in run_command("export", tmp_path / "remote", *remote_flags, *options).out
    assert read_files(tmp_path / "remote") == read_files(tmp_path / "local")
    # The gallery's model is recognized by its name, or this would say otherwise.
    assert "own model" not in run_command("import", tmp_path / "remote", *remote_flags).out


def test_a_remote_export_rejects_an_unknown_collection_or_a_used_directory(
    remote_flags, run_command, tmp_path
):
    error = run_command(
        "export", tmp_path / "out", "--collection", "absent", *remote_flags, status=1
    ).err
    assert "absent" in error
    assert not (tmp_path / "out").exists()
    (tmp_path / "items.jsonl").write_text("mine")
    assert "not empty" in run_command("export", tmp_path, *remote_flags, status=1).err


def test_a_remote_import_adds_items_and_names_the_skipped_ones(
    library, remote_flags, run_command, tmp_path
):
    library.write({"inside.png": 1})
    (tmp_path / "outside.png").write_bytes(make_random_png(2))
    (library.root / "link.png").symlink_to(tmp_path / "outside.png")
    assert "items.jsonl" in run_command("import", library.root, *remote_flags, status=1).err
    lines = [
        json.dumps(
            {"id": f"{library.collection}-{name}", "image": name, "collection": library.collection}
        )
        for name in ("inside.png", "link.png")
    ]
    (library.root / "items.jsonl").write_text("\n".join(lines))
    out, err = run_command("import", library.root, *remote_flags, status=1)
    assert ("1 new" in out, "link.png" in err) == (True, True)
    assert [item["id"] for item in library.list_all_items()] == [f"{library.collection}-inside.png"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 422),
        (b"not a ZIP file", 422),
        (create_zip({"notes.txt": "no export"}), 422),
        (create_zip({"a": "file", "a/b": "under a file"}), 422),
        (create_zip({"items.jsonl": bytes(200_000)}), 413),
        (create_zip({"items.jsonl": ""}, zipfile.ZIP_BZIP2), 422),
        (create_zip({"items.jsonl": ""}, zipfile.ZIP_LZMA), 422),
    ],
    ids=[
        "empty",
        "text",
        "no table",
        "conflicting paths",
        "too large when extracted",
        "bzip2",
        "lzma",
    ],
)
def test_an_invalid_archive_is_rejected(limited_server, body, status):
    assert limited_server.client.post("/import", content=body).status_code == status


@pytest.mark.parametrize("names", [["a", "b", "c", "d"], ["a/b/c/d"]])
def test_empty_members_and_their_directories_are_counted(names, monkeypatch):
    members = list(map(zipfile.ZipInfo, names))
    monkeypatch.setattr(transfer, "MAX_ARCHIVE_ENTRIES", 4)
    transfer._check_members(members, 0)
    monkeypatch.setattr(transfer, "MAX_ARCHIVE_ENTRIES", 3)
    with pytest.raises(TooLargeError, match="more than 3 files"):
        transfer._check_members(members, 0)


def test_a_remote_import_counts_all_skipped_lines_and_lists_the_first(
    remote_flags, run_command, tmp_path
):
    (tmp_path / "items.jsonl").write_text("invalid\n" * 1005)
    out, err = run_command("import", tmp_path, *remote_flags, status=1)
    assert err.count("of items.jsonl") == 1000
    assert "not listed: 5." in err and "1,005 unreadable" in out


@pytest.mark.parametrize(("side", "dim"), [(100, 1), (8, 8000)], ids=["image", "vector"])
def test_a_file_counts_toward_the_limit_for_each_line_that_names_it(limited_server, side, dim):
    fingerprint, vectors = f"{dim:016}", BytesIO()
    np.save(vectors, np.eye(1, dim, dtype=np.float32))
    lines = [
        {"id": f"shared-{n}", "image": "a.png", "vectors": {fingerprint: 0}} for n in range(40)
    ]
    files = {
        "items.jsonl": "\n".join(map(json.dumps, lines)),
        "a.png": make_random_png(0, (side, side)),
        f"vectors/{fingerprint}.npy": vectors.getvalue(),
    }
    response = limited_server.client.post("/import", content=create_zip(files))
    assert (response.status_code, "the import stopped" in response.text) == (413, True)
    assert limited_server.client.get("/gallery/shared-0").status_code == 404
