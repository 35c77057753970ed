import re
import resource
import subprocess
import sys
from contextlib import closing, suppress

import numpy as np
import psutil
import pytest
from filelock import FileLock

from model.errors import ClipserveError
from service.errors import ApiError
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import Item, ItemCounts, ItemWithBlobs, VectorQuery
from service.gallery.stores.queries import bulk
from service.gallery.stores.sqlite.store import DATABASE_FILE_NAME, FROM_FTS_MATCHES, SqliteStore
from service.gallery.vector_index.replica import IndexReplica
from tests.quick import skip_if_quick
from tests.service.gallery.api_helpers import add_item, find_similar_ids, get_status_and_code
from tests.service.gallery.crash_recovery import run_crash_test
from tests.service.serving import serve
from tests.tiny import make_random_png

X = np.array([1, 0], np.float32)


@pytest.fixture
def store(tmp_path):
    with closing(SqliteStore(tmp_path, "aa", 2)) as store:
        store.prepare()
        yield store


def create_entries(names, original=b"image"):
    return [ItemWithBlobs(Item(str(name), None, "default"), original, {"aa": X}) for name in names]


def test_acknowledged_writes_survive_kill_9(tmp_path, tiny_model):
    assert run_crash_test(2, model=tiny_model, state_dir=tmp_path) >= 100


def test_torch_and_numpy_engines_return_the_same_results(tmp_path):
    with serve(state_dir=tmp_path) as server:
        for seed in range(8):
            add_item(server, seed)
        expected = find_similar_ids(server, 3)
    with serve(state_dir=tmp_path, search_engine="torch") as server:
        assert find_similar_ids(server, 3) == expected
        server.client.delete(f"/gallery/{expected[0]}")
        assert find_similar_ids(server, 3, k=4) == expected[1:]


@pytest.mark.parametrize("with_log", [False, True])
def test_newer_format_is_rejected_unmodified(store, tmp_path, with_log):
    with closing(store.connect()) as db:
        db.execute("PRAGMA user_version = 99")
        remaining = {
            file.name: file.read_bytes() for file in tmp_path.glob(f"{DATABASE_FILE_NAME}*")
        }
    if with_log:  # as a killed server leaves it
        for name, data in remaining.items():
            (tmp_path / name).write_bytes(data)

    def read_files():
        return {
            f: f.read_bytes()
            for f in tmp_path.glob(f"{DATABASE_FILE_NAME}*")
            if "-shm" not in f.name
        }

    before = read_files()
    with pytest.raises(ClipserveError, match=r"format 99.*Upgrade clipserve"):
        store.prepare()
    assert read_files() == before


def test_corrupt_file_is_rejected_unmodified(tmp_path):
    (tmp_path / DATABASE_FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(ClipserveError, match=r"Cannot open the gallery.*restore a backup"):
        SqliteStore(tmp_path, "aa", 2).prepare()
    assert (tmp_path / DATABASE_FILE_NAME).read_bytes() == b"not a database" * 100


def test_a_full_disk_is_a_clear_error_that_loses_nothing(store):
    store.put(create_entries(["existing"]))
    # This limit causes the same error as a full disk.
    store._get_thread_connection().execute("PRAGMA max_page_count = 80")
    with pytest.raises(ApiError, match="disk is full") as raised:
        store.put(create_entries(["existing", "new"], bytes(1 << 20)))
    assert raised.value.status == 507
    assert store.get_counts() == ItemCounts(1, 1)
    assert store.get_stored_image(1) == b"image"


@pytest.mark.skipif(sys.platform != "linux", reason="sets the limits of another process")
def test_a_server_that_cannot_write_still_searches_and_recovers(tiny_model):
    def limit_files(size):
        for process in psutil.Process(server.process.pid).children():
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    with serve(model=tiny_model) as server:
        item = add_item(server, 0, id="existing")
        limit_files(10_000)
        response = server.client.post("/gallery?id=existing", content=make_random_png(1))
        assert (
            get_status_and_code(response) == (503, "gallery_unavailable")
            and "full" in response.text
        )
        assert find_similar_ids(server, 0) == ["existing"]
        assert server.client.get(item["url"]).status_code == 200
        limit_files(resource.RLIM_INFINITY)
        add_item(server, 1, id="new")
        assert find_similar_ids(server, 1) == ["new", "existing"]


def test_replica_reloads_after_the_change_log_is_truncated(store):
    with closing(IndexReplica(store)) as replica:
        store.put(create_entries(range(100)))
        replica.search([])
        with store.begin_write() as db:
            db.execute("DELETE FROM gallery_items WHERE id != '7'")
            db.executemany("INSERT INTO gallery_changes (number) VALUES (?)", [[8]] * 101_000)
        assert store.fetch_rows("SELECT min(revision) FROM gallery_changes") == [(1001,)]
        assert replica.try_search_inline([VectorQuery(X, 5)]) == [None]
        assert [hit.item.id for hit in replica.search([VectorQuery(X, 5)])[0].hits] == ["7"]
        assert len(replica.try_search_inline([VectorQuery(X, 5)])[0].hits) == 1


def read_database_bytes(directory):
    return b"".join(
        file.read_bytes()
        for file in directory.glob(f"{DATABASE_FILE_NAME}*")
        if "-shm" not in file.name
    )


def test_deleted_or_replaced_image_is_erased_and_its_space_reclaimed(store, tmp_path):
    store.put(create_entries("abc", b"private " * 200_000) + create_entries("d"))
    store.delete("a"), store.delete("b"), store.put(create_entries("c"))
    store.reclaim_space()
    assert (
        b"private " not in (remaining := read_database_bytes(tmp_path)) and len(remaining) < 200_000
    )


@pytest.mark.parametrize("through_the_trash", [False, True])
def test_terms_of_a_deleted_item_are_erased(store, tmp_path, through_the_trash):
    store.put([ItemWithBlobs(Item("a", "zyxsecret", "c", None, {"note": "zyxhidden"}), b"zyx", {})])
    store.put(create_entries("bc"))
    if through_the_trash:
        batch = bulk.plan_single_removal(store, "a")
        assert bulk.trash_batch(store, batch, Filter()) == bulk.erase_batch(store, batch) == 1
    else:
        store.delete("a")
    store.reclaim_space()
    assert not re.search(b"zyx|secret|hidden", read_database_bytes(tmp_path))


def test_uploads_do_not_restart_the_merge_that_erases_terms(tmp_path, monkeypatch):
    monkeypatch.setattr("service.gallery.stores.sqlite.store.MERGE_PAGES", 4)
    labels = [" ".join(str(7919 * index + n) for n in range(10)) for index in range(600)]

    def count_merge_steps(directory, with_uploads):
        with closing(SqliteStore(directory, "aa", 2)) as store:
            store.prepare()
            store.put(
                [
                    ItemWithBlobs(Item(label, label, "c"), b"", {})
                    for label in [*labels, "zyxsecret"]
                ]
            )
            store.delete("zyxsecret")
            for step in range(100):
                if b"secret" not in read_database_bytes(directory):
                    return step
                if with_uploads:
                    store.put([ItemWithBlobs(Item(str(step), "kettle", "c"), b"", {})])
                store.reclaim_space()
        pytest.fail("The term was not erased")

    idle_step_count = count_merge_steps(tmp_path / "idle", with_uploads=False)
    assert 3 < count_merge_steps(tmp_path / "busy", with_uploads=True) <= idle_step_count + 1


def test_fts_index_is_valid_after_a_thousand_deletes(store):
    skip_if_quick()
    store.put(
        [ItemWithBlobs(Item(f"{n}", f"teapot {n * 7919}x{n}", "c"), b"", {}) for n in range(1000)]
    )
    with store.get_connection() as db:
        db.execute("PRAGMA synchronous = OFF")  # for speed
        for _ in range(1100):  # SQLite 3.40 supports about 1,000 merges
            store.put([ItemWithBlobs(Item("gone", "kettle", "c"), b"", {})])
            store.delete("gone")
            store.reclaim_space()
        (match_count,) = db.execute(
            f"SELECT count(*) {FROM_FTS_MATCHES}", ["teapot OR kettle"]
        ).fetchone()
    assert match_count == 1000


def test_commits_and_checkpoints_take_the_write_lock(store, monkeypatch):
    store.put(create_entries("a"))
    monkeypatch.setattr("service.gallery.stores.sqlite.store.BUSY_SECONDS", 0.05)
    with FileLock(store.path.with_name("write.lock")):
        for write in (
            store.reclaim_space,
            lambda: store.put(create_entries("b")),
            lambda: store.delete("a"),
        ):
            with pytest.raises(ApiError, match=r"write\.lock"):
                write()


@pytest.fixture
def small_disk(tmp_path):
    command = ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", tmp_path]
    if sys.platform != "linux" or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


def fill_disk(disk):
    with suppress(OSError), (disk / "other").open("ab", buffering=0) as other:
        while other.write(bytes(4096)):
            pass


def test_a_gallery_on_a_full_disk_can_be_read_served_and_deleted_from(small_disk, tiny_model):
    with serve(model=tiny_model, state_dir=small_disk) as server:
        for seed in range(3):
            server.client.post(f"/gallery?id={seed}", content=make_random_png(seed, (600, 600)))
        server.client.delete("/gallery/2?trash=true")
    fill_disk(small_disk)
    with closing(SqliteStore(small_disk, "", 0)) as store:
        store.prepare_to_read()
        assert store.get_counts().items == 2
    fill_disk(small_disk)
    with serve(model=tiny_model, state_dir=small_disk) as server:
        fill_disk(small_disk)
        assert len(find_similar_ids(server, 0)) == 2
        assert get_status_and_code(server.client.delete("/gallery/1?trash=true")) == (
            507,
            "disk_full",
        )
        assert server.client.delete("/trash?all=true").json() == {"deleted": 1}
        fill_disk(small_disk)
        assert server.client.delete("/gallery/1").status_code == 204


def test_items_can_be_deleted_from_a_full_disk(small_disk):
    with closing(SqliteStore(small_disk, "aa", 2)) as store:
        store.prepare()
        with pytest.raises(ApiError, match="disk is full"):
            for name in range(40):
                store.put(create_entries([name], bytes(3 << 20)))
        for name in range(3):
            fill_disk(small_disk)
            assert store.delete(str(name))
            store.reclaim_space()
        assert store.delete("3")
        store.put(create_entries(["new"], bytes(1 << 20)))
        assert store.fetch_rows("PRAGMA integrity_check") == [("ok",)]
