"""Run the documented backup and restore commands while items are being added."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from tests.service.gallery.api_helpers import add_item, find_similar_ids, list_all_items
from tests.service.serving import serve

BACKUP_DOCS = Path(__file__).parents[4] / "docs/backup.md"


def test_backup_taken_during_writes_is_restored_completely(new_storage, tiny_model, tmp_path):
    storage = new_storage()
    if url := storage.get("database_url"):
        kind, restored = "PostgreSQL", new_storage()
        path = os.pathsep.join([os.environ["CLIPSERVE_TEST_POSTGRES_BIN"], os.environ["PATH"]])
        variables = {"URL": url, "NEW_URL": restored["database_url"], "PATH": path}
    elif shutil.which("sqlite3"):
        kind, restored = "SQLite", {"state_dir": tmp_path / "restored"}
        variables = {"STATE_DIR": str(storage["state_dir"]), "NEW_DIR": str(restored["state_dir"])}
    else:
        pytest.skip("needs the program sqlite3")
    [(back_up, restore)] = re.findall(rf"\| {kind} \| `(.*)` \| `(.*)` \|", BACKUP_DOCS.read_text())

    def run_shell(command):
        subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=os.environ | variables)

    with serve(model=tiny_model, **storage) as server, ThreadPoolExecutor(1) as thread:
        first = add_item(server, 0, label="kettle")
        server.client.delete(f"/gallery/{add_item(server, 1)['id']}?trash=true").raise_for_status()
        backup, seeds = thread.submit(run_shell, back_up), count(2)
        while not backup.done():
            add_item(server, next(seeds))
        backup.result()
        oldest_first = list_all_items(server)[::-1]
    run_shell(restore)
    with serve(model=tiny_model, **restored) as server:
        copied = list_all_items(server)[::-1]
        assert copied == oldest_first[: len(copied)]
        assert find_similar_ids(server, 0, k=1) == [first["id"]]
        [by_word] = server.client.get("/search?q=kettle&k=1").json()["results"]
        assert (by_word["id"], by_word["matched"]) == (first["id"], ["label"])
        assert server.client.post("/trash/restore?all=true").json() == {"restored": 1}
        assert add_item(server, 1000) == list_all_items(server)[0]
