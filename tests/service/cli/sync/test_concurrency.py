"""Passes that watch, overlap, are repeated or are killed."""

import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from service.cli import main
from tests.client.proxy import start_faulty_proxy
from tests.service.cli.indexing import Library, get_ids
from tests.service.serving import make_environment, serve, wait_until


def start_index(library, *options):
    command = [sys.executable, "-m", "service", *library.build_command(*options)]
    return subprocess.Popen(command, env=make_environment(), stderr=subprocess.PIPE, text=True)


def test_watch_indexes_changes(library):
    with start_index(
        library.write({"a.png": 1, "bad.png": b"words"}), "--watch", "--prune"
    ) as watcher:
        try:
            first = wait_until(library.get_items_by_path)["a.png"]["id"]
            library.move("a.png", "x/b.png")
            library.write({"c.png": 2})
            wait_until(lambda: set(library.get_items_by_path()) == {"x/b.png", "c.png"})
            library.remove("c.png")
            wait_until(lambda: get_ids(library.get_items_by_path()) == {"x/b.png": first})
        finally:
            watcher.send_signal(signal.SIGINT)
        assert watcher.stderr.read().count("bad.png") == 1
    assert watcher.returncode == 130


def test_watch_survives_non_utf8_names_and_a_recreated_root_and_sees_an_external_table(
    library, tmp_path
):
    def get_prices():
        return {
            path: item["metadata"].get("price")
            for path, item in library.get_items_by_path().items()
        }

    (tmp_path / "tables").mkdir()
    (table := tmp_path / "tables/prices.csv").write_text("path,price\na.png,1\n")
    with start_index(library.write({"a.png": 1}), "--watch", "--metadata", table) as watcher:
        try:
            wait_until(lambda: get_prices() == {"a.png": 1}, 60)
            table.write_text("path,price\na.png,2\n")
            wait_until(lambda: get_prices() == {"a.png": 2}, 60)
            library.write({"\udcff.png": 2})
            wait_until(lambda: len(get_prices()) == 2, 60)
            shutil.rmtree(library.root)
            library.write({"a.png": 1, "b.png": 3})
            wait_until(lambda: "b.png" in get_prices(), 60)
            library.write({"caf\udce9/c.png": 4})
            wait_until(lambda: len(get_prices()) == 4, 60)
            library.write({"caf\udce9/d.png": 5})
            wait_until(lambda: len(get_prices()) == 5, 60)
        finally:
            watcher.send_signal(signal.SIGINT)
        assert "Traceback" not in watcher.stderr.read()


def test_concurrent_passes_add_each_file_once(library):
    library.write({f"{n}.png": n for n in range(24)})
    with ThreadPoolExecutor() as threads:
        assert list(threads.map(main, [library.build_command()] * 2)) == [0, 0]
    assert len(library.get_items_by_path()) == 24


def test_lost_responses_duplicate_nothing(library):
    library.write({f"{n}.png": n for n in range(3)})
    with start_faulty_proxy(library.server.url, [502, None] * 4) as url:
        assert main(library.build_command("--url", url)) == 0
    assert len(library.get_items_by_path()) == 3


def test_killed_server_loses_and_duplicates_nothing(new_storage, tiny_model, tmp_path):
    settings = {"model": tiny_model, "max_files": 2, **new_storage()}
    with serve(**settings) as server:
        library = Library(server, tmp_path, "killed").write({f"{n}.png": n for n in range(200)})
        with start_index(library) as indexer:
            wait_until(lambda: server.client.get("/gallery").json()["total"] > 2)
            committed = server.client.get("/gallery").json()["items"]
            server.kill()
            indexer.kill()
    with serve(**settings) as server:
        library.server = server
        assert len(library.get_items_by_path()) < 200
        after = library.index()
    assert len(after) == 200
    assert all(item in after.values() for item in committed)
