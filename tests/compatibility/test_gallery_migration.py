"""Migration is atomic, however many processes start it at once."""

import sqlite3
import subprocess
import sys
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from service.gallery.stores.factory import open_store
from service.gallery.stores.migrations import FORMAT_VERSION
from service.settings import Settings
from tests.compatibility import FORMAT_1
from tests.service.serving import make_environment

# Runs the migration followed by a statement that never ends, and prints a line when it starts.
ENDLESS_MIGRATION = """
from service.gallery.stores import migrations
from service.gallery.stores.factory import open_store
from service.gallery.stores.sqlite import setup as sqlite_setup
from service.settings import Settings

def endless(dialect, *arguments):
    print(flush=True)
    return script(dialect, *arguments) + (
        "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n;"
        if dialect == "sqlite" else "SELECT pg_sleep(2);"
    )

script = migrations.read_migration_script
sqlite_setup.read_migration_script = migrations.read_migration_script = endless
open_store(Settings())
"""
CONTENTS = [
    "SELECT number, id FROM gallery_items ORDER BY 1",
    "SELECT number, original FROM gallery_images ORDER BY 1",
    "SELECT number, model, CAST(vector AS {}) FROM gallery_vectors ORDER BY 1, 2",
    "SELECT * FROM gallery_counts ORDER BY 1",
]
NAMES = "SELECT label, collection FROM gallery_items ORDER BY number"


def query(storage, *queries):
    """Return the rows of each of `queries`, from a plain connection that runs no migration."""
    if url := storage.get("database_url"):
        db, kind = pytest.importorskip("psycopg").connect(url), "text"
    else:
        db, kind = sqlite3.connect(storage["state_dir"] / "gallery.sqlite3"), "blob"
    with closing(db):
        return [db.execute(sql.format(kind)).fetchall() for sql in queries]


def version(storage):
    is_sqlite = "state_dir" in storage
    return query(storage, "PRAGMA user_version" if is_sqlite else "TABLE gallery_format")[0][0][0]


def contents(storage):
    """Accented names count as the same in either Unicode form."""
    *rows, names = query(storage, *CONTENTS, NAMES)
    return rows, unicodedata.normalize("NFC", str(names))


def test_a_killed_migration_changes_nothing_and_the_next_ones_lose_nothing(released, storage):
    before, old_version = contents(storage), version(storage)
    table = "gallery_images" if released == FORMAT_1 else "gallery_thumbnails"
    thumbnails = query(storage, f"SELECT number, thumbnail FROM {table} WHERE thumbnail NOTNULL")
    command = [sys.executable, "-c", ENDLESS_MIGRATION]
    with subprocess.Popen(
        command, env=make_environment(**storage), stdout=subprocess.PIPE
    ) as process:
        assert process.stdout.readline()
        time.sleep(0.5)
        process.kill()
    assert version(storage) == old_version and contents(storage) == before

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: open_store(Settings(**storage)).close(), range(4)))
    assert version(storage) == FORMAT_VERSION and contents(storage) == before
    assert query(storage, "SELECT * FROM gallery_thumbnails") == thumbnails
    if "state_dir" in storage:
        assert query(storage, "PRAGMA auto_vacuum") == [[(2,)]]
