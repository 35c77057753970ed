"""Which model a command uses, and the lifecycle of its embedded server."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from service.gallery.stores.factory import open_for_reading
from service.settings import Settings
from tests.compatibility import FORMAT_2
from tests.service.cli.indexing import make_large_jpeg
from tests.service.serving import (
    find_embedded_servers,
    make_environment,
    serve,
    start_service_process,
    wait_until,
    wait_until_exited,
)
from tests.tiny import make_random_png

SEVEN = Path(__file__).parents[3] / "examples/seven.jpg"


def write_photos(directory, seeds=range(3)):
    directory.mkdir()
    for seed in seeds:
        (directory / f"shot{seed}.png").write_bytes(make_random_png(seed))
    return directory


def start_command(*arguments, **settings):
    command = [sys.executable, "-m", "service", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        command, env=make_environment(**settings), start_new_session=True, **pipes
    )


def set_variables(monkeypatch, settings):
    for name, value in settings.items():
        monkeypatch.setenv(f"CLIPSERVE_{name.upper()}", str(value))


def set_default_service(monkeypatch, server):
    monkeypatch.delenv("CLIPSERVE_STATE_DIR")
    monkeypatch.setenv("CLIPSERVE_PORT", server.url.rpartition(":")[2])


def get_gallery_model(state):
    with closing(open_for_reading(Settings(state_dir=state))) as store:
        return store.get_default_model()


def test_index_and_search_need_no_running_service(
    run_command, new_storage, tiny_model, tmp_path, monkeypatch
):
    ((setting, store),) = new_storage().items()
    monkeypatch.setenv(f"CLIPSERVE_{setting.upper()}", str(store))
    assert "There is no gallery" in run_command("search", "red", status=1).err
    photos = write_photos(tmp_path / "photos")
    monkeypatch.chdir(tiny_model.parent)
    run_command("index", photos, "--model", tiny_model.name)
    monkeypatch.chdir(tmp_path)
    out, err = run_command("search", "shot1")
    assert out.splitlines()[0].split()[1] == str(photos / "shot1.png")
    line = err.splitlines()[0]
    assert line.endswith(f" model {tiny_model}.")
    assert (str(store) if setting == "state_dir" else "PostgreSQL") in line


def test_only_index_embeds_the_gallery_with_another_model(
    run_command, tiny_model, other_tiny_model, tmp_path
):
    other = shutil.copytree(other_tiny_model, tmp_path / "other")
    state = ("--state-dir", tmp_path / "state")
    run_command("index", write_photos(tmp_path / "photos"), *state, "--model", tiny_model)
    assert "yet to embed 3 items" in run_command("search", "red", *state, "--model", other).err
    assert "yet to embed" in run_command("duplicates", *state, "--model", other).err
    assert get_gallery_model(state[1]) == str(tiny_model)

    run_command("index", write_photos(tmp_path / "more", [7]), *state, "--model", other)
    out, err = run_command("search", "red", *state)
    assert len(out.splitlines()) == 4
    assert f" {other}.\n" in err

    shutil.rmtree(other)
    assert str(other) in run_command("search", "red", *state, status=1).err


def test_a_running_service_must_have_the_requested_model(
    run_command, tiny_model, other_tiny_model, tmp_path, monkeypatch
):
    state, photos = tmp_path / "state", write_photos(tmp_path / "photos")
    with serve(model=tiny_model, state_dir=state) as server:
        set_default_service(monkeypatch, server)
        assert "Using the gallery" not in run_command("index", photos, "--model", tiny_model).err
        for model in "digits", other_tiny_model:
            assert f", not {model}." in run_command("search", "a", "--model", model, status=1).err
        error = run_command("search", "a", "--model", other_tiny_model, "--state-dir", state).err
        assert f"with the model {other_tiny_model}." in error


def test_commands_use_the_gallery_model_when_the_service_has_the_default(
    run_command, new_storage, tiny_model, tmp_path, monkeypatch
):
    storage, photos = new_storage(), write_photos(tmp_path / "photos")
    set_variables(monkeypatch, storage)
    run_command("index", photos, "--model", tiny_model)
    with serve(api_key="write", read_key="read", **storage) as server:
        set_default_service(monkeypatch, server)
        monkeypatch.setenv("CLIPSERVE_API_KEY", "write")
        assert run_command("search", photos / "shot1.png").err.endswith(f" model {tiny_model}.\n")
        assert run_command("trash").err == "The trash is empty.\n"  # it needs no model

        monkeypatch.delenv("CLIPSERVE_DATABASE_URL", raising=False)
        monkeypatch.setenv("CLIPSERVE_API_KEY", "read")  # this key cannot locate the store
        out, err = run_command("search", "red", status=1)
        assert (out, f"digits, not the gallery's model {tiny_model.name}." in err) == ("", True)
        assert "CLIPSERVE_API_KEY" in run_command("export", tmp_path / "out", status=1).err
        store = server.client.get("/store", headers={"Authorization": "Bearer read"}).json()
        assert set(store.values()) == {"digits", tiny_model.name, None}


def test_watch_restarts_a_dead_embedded_server(tiny_model, tmp_path):
    photos, state = write_photos(tmp_path / "photos"), tmp_path / "state"
    with start_command("index", photos, "--watch", state_dir=state, model=tiny_model) as index:
        try:
            wait_until(lambda: index.stdout.readline().startswith("Watching"))
            (server,) = find_embedded_servers(index.pid)
            server.kill()
            (photos / "late.png").write_bytes(make_random_png(7))
            assert any("1 added, 3 unchanged" in line for line in index.stdout)
        finally:
            os.killpg(index.pid, signal.SIGINT)
        assert "Restarting it" in index.communicate()[1]
    assert index.returncode == 130
    with closing(open_for_reading(Settings(state_dir=state))) as store:
        assert store.get_counts().items == 4


def test_unreachable_url_does_not_start_an_embedded_server(run_command):
    url = f"http://127.0.0.1:{os.environ['CLIPSERVE_PORT']}"
    assert "Cannot reach" in run_command("trash", "--url", url, status=1).err


@pytest.mark.parametrize("command", [["search", "a"], ["import", "absent"], ["serve"]])
def test_state_dir_with_a_database_url_is_rejected(command, tmp_path):
    database_url = f"postgresql:///?host={tmp_path}"
    arguments, env = (
        [*command, "--state-dir", tmp_path],
        make_environment(database_url=database_url),
    )
    with start_service_process(arguments, env, stderr=subprocess.PIPE, text=True) as process:
        assert "two different galleries" in process.communicate()[1]


def test_only_index_migrates_and_never_a_store_in_use(run_command, tmp_path):
    (state := tmp_path / "state").mkdir()
    file = shutil.copy(FORMAT_2 / "gallery.sqlite3", state)
    before, photos = Path(file).read_bytes(), write_photos(tmp_path / "photos")
    assert "older format" in run_command("search", "red", "--state-dir", state, status=1).err
    assert "does not record" in run_command("index", photos, "--state-dir", state, status=1).err
    index = ("index", photos, "--state-dir", state, "--model", "digits")
    with closing(sqlite3.connect(file)) as old_service:
        old_service.execute("SELECT * FROM gallery_items").fetchall()
        assert "in use" in run_command(*index, status=1).err
    assert Path(file).read_bytes() == before
    run_command(*index)
    assert "shot1.png" in run_command("search", "shot1", "--state-dir", state).out


def test_the_digits_model_warns_about_photos(run_command, tmp_path):
    state = ("--state-dir", tmp_path / "state")
    (scans := tmp_path / "scans").mkdir()
    shutil.copy(SEVEN, scans)
    assert "--model" not in run_command("index", scans, *state).err
    (photos := tmp_path / "photos").mkdir()
    for seed in range(3):
        (photos / f"{seed}.jpg").write_bytes(make_large_jpeg(seed, (400, 300)))
    assert "--model google/siglip" in run_command("index", photos, *state).err
    out, err = run_command("search", "a dog on a beach", *state)
    assert (out, "siglip" in err) == ("", True)


@pytest.mark.parametrize("phase", ["starting", "serving"])
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_the_embedded_server_exits_with_its_command(signal_number, phase, tiny_model, tmp_path):
    photos = write_photos(tmp_path / "photos")
    with start_command(
        "index", photos, "--watch", state_dir=tmp_path / "state", model=tiny_model
    ) as index:
        try:
            servers = wait_until(lambda: find_embedded_servers(index.pid))
            if phase == "serving":
                wait_until(lambda: index.stdout.readline().startswith("Watching"))
        finally:
            os.killpg(index.pid, signal_number)
        assert "Traceback" not in index.communicate()[1]
    wait_until_exited(servers)


def test_concurrent_index_commands_lose_no_item(
    run_command, new_storage, tiny_model, tmp_path, monkeypatch
):
    storage = new_storage()
    directories = [write_photos(tmp_path / str(n), range(20 * n, 20 * n + 20)) for n in range(2)]
    commands = [
        start_command("index", directory, "--model", tiny_model, **storage)
        for directory in directories
    ]
    errors = [command.communicate()[1] for command in commands]
    assert [command.returncode for command in commands] == [0, 0], errors
    set_variables(monkeypatch, storage)
    hits = json.loads(run_command("search", "red", "-k", 100, "--json").out)
    assert {hit["path"] for hit in hits} == set(map(str, tmp_path.glob("*/*.png")))
