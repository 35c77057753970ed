"""`clipserve index`."""

import os
import socket

import pytest

from service.cli import main
from tests.client.proxy import start_faulty_proxy
from tests.service.gallery.api_helpers import list_all_items
from tests.service.serving import serve
from tests.tiny import make_random_png


@pytest.fixture(scope="module")
def server(tiny_model):
    limits = {"max_files": 4, "max_file_bytes": 50_000, "max_requests_in_flight": 1}
    with serve(model=tiny_model, api_key="key", **limits) as server:
        server.client.headers["Authorization"] = "Bearer key"
        yield server


@pytest.fixture(autouse=True)
def set_api_key(monkeypatch):
    monkeypatch.setenv("CLIPSERVE_API_KEY", "key")


def write_files(directory, files):
    for name, data in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data)
    return directory


def run_index(server, directory, collection):
    return main(["index", str(directory), "--url", server.url, "--collection", collection])


def test_subdirectories_are_labels_and_invalid_files_are_reported(server, tmp_path, capsys):
    valid = ["top.png", "cats/1.png", "cats/old/1.png", "七 b/a\nb?.png"]
    invalid = {"cats/empty.png": b"", "cats/text.jpg": b"words", "huge.png": bytes(60_000)}
    write_files(
        tmp_path,
        dict.fromkeys(valid, make_random_png(0)) | invalid | {".DS_Store": b"", "a.txt": b""},
    )
    assert run_index(server, tmp_path, "first") == 0
    labels = [item["label"] or "" for item in list_all_items(server, collection="first")]
    assert sorted(labels) == ["", "cats", "cats", "七 b"]
    out, err = capsys.readouterr()
    assert "Indexed 4 images, skipped 3" in out
    assert all(f"Skipped {tmp_path / name}: " in err for name in invalid)


def test_second_run_adds_nothing_and_an_identical_directory_overwrites_nothing(
    server, tmp_path, monkeypatch
):
    for parent in "ab":
        write_files(
            tmp_path / parent / "photos",
            {"1.png": make_random_png(1), "x/2.png": make_random_png(2)},
        )
    run_index(server, tmp_path / "a/photos", "second")
    first = {item["id"] for item in list_all_items(server, collection="second")}
    monkeypatch.chdir(tmp_path / "a/photos")
    run_index(server, os.curdir, "second")
    assert {item["id"] for item in list_all_items(server, collection="second")} == first
    run_index(server, tmp_path / "b/photos", "second")
    assert len(list_all_items(server, collection="second")) == 4


def test_overload_responses_are_retried(server, tmp_path):
    write_files(tmp_path, {f"{n}.png": make_random_png(n) for n in range(6)})
    with start_faulty_proxy(server.url, faults := [429, 503, 429]) as url:
        assert main(["index", str(tmp_path), "--url", url, "--collection", "third"]) == 0
    assert not faults
    assert len(list_all_items(server, collection="third")) == 6


def test_usage_errors_print_one_line(server, tmp_path, capsys, monkeypatch):
    def get_error(directory, url=server.url, *options):
        assert main(["index", str(directory), "--url", url, *options]) == 1
        return capsys.readouterr().err.splitlines()[-1]

    assert "is not a directory" in get_error(tmp_path / "absent")
    assert "no images" in get_error(tmp_path)
    write_files(tmp_path, {"a.png": b"words"})
    assert "could be added" in get_error(tmp_path)
    assert "read-only" in get_error(tmp_path, server.url, "--collection", "samples")
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        assert "Cannot reach" in get_error(tmp_path, f"127.0.0.1:{unused_socket.getsockname()[1]}")
    monkeypatch.delenv("CLIPSERVE_API_KEY")
    assert "Set CLIPSERVE_API_KEY" in get_error(tmp_path)
