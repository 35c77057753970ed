"""`index --watch`: run another pass whenever the directory may have changed."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import watchfiles
from cachetools import TTLCache, cached

from clipserve import Client, ClientError, StoreInfo, UnreachableError
from model.data.files import DirectoryScan, is_ignored_name, scan_directory
from model.errors import ClipserveError
from model.utils.printable import to_printable
from service.cli.gallery_target import describe_client_error
from service.cli.sync.api import SyncClient, TableRow
from service.cli.sync.run import Synchronizer, SyncOptions, SyncSummary, read_directory
from service.cli.sync.summary import CHANGE_OUTCOMES, format_summary

DEBOUNCE_MS, MAX_DELAY_MS = 500, 5000  # a copy or a move in progress gets time to finish
RESCAN_SECONDS = 120  # network disks send no events, and a failed pass needs a retry
POLL_SECONDS = 5  # while a directory cannot be watched
FIRST_RETRY_SECONDS = 1  # doubles up to RESCAN_SECONDS, in case a file crashes the server
# Linux uses one watch for each directory of a tree, so there the ignored ones are excluded.
WATCH_RECURSIVELY = sys.platform != "linux"


class StoreChangedError(ClipserveError):
    """The service now serves another store than the one that the command started with."""


class SingleStoreSynchronizer(Synchronizer):
    """Checks the store before each pass, since the service may restart with another one."""

    def __init__(self, client: Client, sync_client: SyncClient, options: SyncOptions) -> None:
        super().__init__(sync_client, options)
        self._service_client, self._initial_store = client, client.store()

    def run(self, scan: DirectoryScan, table: dict[str, TableRow]) -> SyncSummary:
        initial, current = self._initial_store, self._service_client.store()
        if _get_location(current) != _get_location(initial):
            raise StoreChangedError(
                f"The service at {self._service_client.http.url} no longer serves the gallery "
                f"that --watch started with, in {initial.state_dir or initial.database}. Restart "
                "the service with that store, and run the command again."
            )
        return super().run(scan, table)


def _get_location(store: StoreInfo) -> tuple[str | None, ...]:
    """Omit `machine`, which differs between replicas and between containers of one store."""
    return store.state_dir, store.inode, store.database


def watch_directory(
    synchronizer: Synchronizer, root: Path, table: Path | None, previous: SyncSummary
) -> None:
    """Run until Ctrl-C or StoreChangedError. After any other error, the next pass retries."""
    print(f"Watching {to_printable(str(root))}. Ctrl-C stops.", flush=True)
    # An item that is deleted from now on stays deleted.
    synchronizer.options = synchronizer.options._replace(restore=False)
    for _ in wait_for_changes(root, table and table.resolve()):
        try:
            summary = retry_while_unreachable(
                lambda: synchronizer.run(*read_directory(root, table, report=False))
            )
        except StoreChangedError:
            raise
        except (ClientError, ClipserveError, OSError) as error:
            _warn(describe_client_error(error) if isinstance(error, ClientError) else str(error))
            continue
        has_changes = not set(CHANGE_OUTCOMES).isdisjoint(summary.outcomes.values())
        if has_changes or summary.missing != previous.missing:
            print(*format_summary(summary, synchronizer.options), sep="\n", flush=True)
        previous = summary


def retry_while_unreachable(run_pass: Callable[[], SyncSummary]) -> SyncSummary:
    """Retry with exponential backoff. The next request restarts an embedded server that died."""
    delay_seconds = FIRST_RETRY_SECONDS
    while True:
        try:
            return run_pass()
        except UnreachableError:
            _warn("The server stopped responding. Retrying.")
        time.sleep(delay_seconds)
        delay_seconds = min(2 * delay_seconds, RESCAN_SECONDS)


def wait_for_changes(root: Path, table: Path | None) -> Iterator[None]:
    """Yield once the watcher has started, and then after each burst of changes.

    Each pass has a new watcher, since a watch ends with its directory, even if that is recreated.
    """
    while True:
        directories = _list_directories(root, table)
        # watchfiles fails on the name of a directory or a changed file that is not UTF-8.
        watchable = [
            path for path in directories if path == os.fsencode(path).decode(errors="replace")
        ]
        events = _start_watcher(watchable, root, table)
        is_complete = len(watchable) == len(directories)
        try:
            next(events)
        except (OSError, RuntimeError) as error:
            is_complete = False
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                cause = str(error).partition(" about [")[0]
                _warn(f"Cannot watch ({cause}). Scanning every {POLL_SECONDS} s instead.")
        yield
        if _list_directories(root, table) == directories:
            _wait_for_event(events, RESCAN_SECONDS if is_complete else POLL_SECONDS)


def _list_directories(root: Path, table: Path | None) -> list[str]:
    try:
        paths = [
            root / path
            for path in ([""] if WATCH_RECURSIVELY else scan_directory(root).directories)
        ]
    except OSError:
        paths = [root]  # watching it fails until it exists again
    return [str(path) for path in paths + ([table.parent] if table else [])]


def _start_watcher(directories: list[str], root: Path, table: Path | None) -> Iterator[object]:
    """The iterator yields twice a second, and a true value after a change."""

    def is_relevant(_: watchfiles.Change, name: str) -> bool:
        if (path := Path(name)).is_relative_to(root):
            return path == table or not any(map(is_ignored_name, path.relative_to(root).parts))
        return path == table

    return watchfiles.watch(
        *directories,
        watch_filter=is_relevant,
        step=DEBOUNCE_MS,
        debounce=MAX_DELAY_MS,
        rust_timeout=DEBOUNCE_MS,
        yield_on_timeout=True,
        recursive=WATCH_RECURSIVELY,
    )


def _wait_for_event(events: Iterator[object], timeout_seconds: float) -> None:
    deadline = time.monotonic() + timeout_seconds
    with suppress(RuntimeError):  # a change under a name that is not UTF-8
        for changes in events:
            if changes or time.monotonic() > deadline:
                return
        time.sleep(timeout_seconds)  # the watcher could not start


@cached(TTLCache(maxsize=8, ttl=600))  # a persistent error is not repeated at every pass
def _warn(message: str) -> None:
    print(f"clipserve: {to_printable(message)}", file=sys.stderr)
