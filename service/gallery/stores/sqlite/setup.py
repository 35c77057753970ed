"""Creates and migrates the gallery's SQLite file."""

import logging
import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path

from service.gallery.stores.migrations import (
    FORMAT_VERSION,
    UpgradePolicy,
    check_format_supported,
    create_upgrade_required_error,
    finish_migration,
    read_migration_script,
)

LOCK_TIMEOUT_SECONDS = 1  # a process that only reads the format releases its lock sooner
MIN_WAL_INDEX_BYTES = 32 << 10
_INCREMENTAL = 2  # a value of PRAGMA auto_vacuum

AcquireWriteLock = Callable[[], AbstractContextManager[None]]

log = logging.getLogger(__name__)


def build_read_only_uri(path: Path) -> str:
    """Return a URI that opens `path` without changing the file or its directory."""
    if Path(f"{path}-wal").exists():  # closing a writable connection would checkpoint it
        return f"{path.as_uri()}?mode=ro"
    if not os.access(path.parent, os.W_OK):  # no process can create a log there
        return f"{path.as_uri()}?immutable=1"
    return f"{path.as_uri()}?mode=rw"  # mode=ro would leave an empty log file


def lock_exclusively_if_disk_full(db: sqlite3.Connection, path: Path) -> None:
    """Shared access needs disk space for the WAL index. Exclusive access keeps it in memory."""
    if shutil.disk_usage(path).free < MIN_WAL_INDEX_BYTES and not Path(f"{path}-wal").exists():
        db.execute("PRAGMA locking_mode = EXCLUSIVE")


def read_format(path: Path) -> int:
    with closing(sqlite3.connect(build_read_only_uri(path), uri=True)) as db:
        lock_exclusively_if_disk_full(db, path)
        return int(db.execute("PRAGMA user_version").fetchone()[0])


def check_format(path: Path, upgrade: UpgradePolicy) -> int:
    """Return the file's format. Raise if it is newer, or if `upgrade` forbids its migration."""
    version = read_format(path)
    check_format_supported(version, path)
    is_old = 0 < version < FORMAT_VERSION
    if is_old and (upgrade == "never" or (upgrade == "if unused" and _is_in_use(path))):
        raise create_upgrade_required_error(path, upgrade)
    return version


def _is_in_use(path: Path) -> bool:
    """In WAL mode, every open connection holds a shared lock on the file."""
    with closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as db:
        try:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return True
    return False


def set_up(
    db: sqlite3.Connection, path: Path, version: int, acquire_write_lock: AcquireWriteLock
) -> None:
    if version < FORMAT_VERSION:
        if version:
            log.info("Upgrading %s from format %d to %d", path, version, FORMAT_VERSION)
        with acquire_write_lock(), db:
            db.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
            db.executescript(f"BEGIN; {read_migration_script('sqlite', version)}")
            finish_migration(db, version)
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    # A copy made by VACUUM INTO is not in WAL mode.
    if db.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
        db.execute("PRAGMA journal_mode = WAL")
    if not can_shrink(db):
        _enable_auto_vacuum(db, path, acquire_write_lock)


def can_shrink(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA auto_vacuum").fetchone()[0] == _INCREMENTAL)


def _enable_auto_vacuum(
    db: sqlite3.Connection, path: Path, acquire_write_lock: AcquireWriteLock
) -> None:
    """Rewrite a file that was created in format 1, which cannot shrink until then."""
    try:
        if shutil.disk_usage(path).free < 2.2 * path.stat().st_size:
            raise OSError("that needs twice its size in free space")
        log.info("Rewriting %s once, so that deleting items makes it smaller", path)
        with acquire_write_lock():
            db.executescript("PRAGMA temp_store = FILE; PRAGMA auto_vacuum = 2; VACUUM")
    except (OSError, sqlite3.OperationalError) as error:
        log.warning("%s cannot shrink until a start can rewrite it: %s", path, error)
