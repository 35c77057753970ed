import sys
from types import SimpleNamespace

import pytest
import watchfiles

from clipserve import UnreachableError
from service.cli.sync import watch


@pytest.mark.skipif(sys.platform != "linux", reason="other systems watch a tree as one")
def test_ignored_directories_are_not_watched_and_the_watch_limit_is_reported_once(
    tmp_path, monkeypatch, capsys
):
    def raise_limit_error(*directories, recursive, **_):
        watched.append((set(directories), recursive))
        raise OSError(f'OS file watch limit reached. about ["{tmp_path}"]')
        yield

    watched = []
    for name in ("cats/old", ".git/objects", "cats/@eaDir"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setattr(watchfiles, "watch", raise_limit_error)
    monkeypatch.setattr(watch, "POLL_SECONDS", 0)
    passes = watch.wait_for_changes(tmp_path, None)
    for _ in range(3):
        next(passes)
    assert watched[0] == ({str(tmp_path / name) for name in ("", "cats", "cats/old")}, False)
    assert capsys.readouterr().err.count("watch limit reached") == 1


def test_pass_is_retried_with_exponential_backoff_while_the_server_is_unreachable(monkeypatch):
    def run_pass():
        if len(delays) < 9:
            raise UnreachableError("Connection reset", "unreachable")
        return "summary"

    delays = []
    monkeypatch.setattr(watch, "time", SimpleNamespace(sleep=delays.append))
    assert watch.retry_while_unreachable(run_pass) == "summary"
    assert delays == [1, 2, 4, 8, 16, 32, 64, 120, 120]


@pytest.mark.parametrize("field", ["state_dir", "inode", "database"])
def test_watch_exits_if_a_retry_finds_another_store(field, tmp_path, monkeypatch):
    initial = {"machine": "a", "state_dir": "/state", "inode": "1:2", "database": None}
    # At startup, from another replica, during the restart, and after it.
    responses = iter([initial, initial | {"machine": "b"}, None, initial | {field: "other"}])

    def get_store():
        if response := next(responses):
            return SimpleNamespace(**response)
        raise UnreachableError("Connection refused", "unreachable")

    def record_pass(_, scan, table):
        scans.append(scan)
        return watch.SyncSummary()

    scans = []
    monkeypatch.setattr(watch.Synchronizer, "run", record_pass)
    monkeypatch.setattr(watch, "wait_for_changes", lambda *_: range(3))
    monkeypatch.setattr(watch, "FIRST_RETRY_SECONDS", 0)
    client = SimpleNamespace(store=get_store, http=SimpleNamespace(url="the mock"))
    options = watch.SyncOptions(prune=True, keep_originals=False, restore=False)
    synchronizer = watch.SingleStoreSynchronizer(client, None, options)
    with pytest.raises(watch.StoreChangedError, match="started with, in /state"):
        watch.watch_directory(synchronizer, tmp_path, None, watch.SyncSummary())
    assert len(scans) == 1
