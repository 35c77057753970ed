"""The store in one SQLite file, which the workers of one machine share."""

import errno
import shutil
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from model.errors import ClipserveError
from model.utils.numerics import Vectors
from service.errors import ApiError
from service.gallery.domain.filters import TermQuery
from service.gallery.domain.items import ItemWithBlobs
from service.gallery.stores.migrations import FORMAT_VERSION, UpgradePolicy, check_format_supported
from service.gallery.stores.sql.rows import Connection
from service.gallery.stores.sqlite import setup
from service.gallery.stores.sqlite.reserve import DiskReserve, estimate_deletion_bytes
from service.gallery.stores.store import Store, create_disk_full_error, create_unavailable_error

DATABASE_FILE_NAME = "gallery.sqlite3"
VECTOR_TYPE = "<f4"
# Without the hint, SQLite finds a few items' fields by scanning all values of the key.
FIELDS_BY_ITEM = "gallery_fields INDEXED BY gallery_fields_item"
FROM_FTS_MATCHES = "FROM gallery_words WHERE gallery_words MATCH ?"
BUSY_SECONDS = 30
CHECKPOINT_TIMEOUT_MILLISECONDS = 100  # of waiting for readers
SHRINK_PAGES = 1024  # returned to the file system per transaction
MERGE_PAGES = 64  # of the full-text index, written per merge step
SELECT_FTS_STRUCTURE_BYTES = "SELECT length(block) FROM gallery_words_data WHERE id = 10"
MAX_STRUCTURE_BYTES = 2048  # about 1,000 levels
MIN_FREE_BYTES_TO_OPEN = 256 << 10  # for the write-ahead log's index, which readers also need


class SqliteStore(Store):
    field_condition = "number IN (SELECT number FROM gallery_fields WHERE {})"
    correlated_field_condition = (
        f"EXISTS (SELECT 1 FROM {FIELDS_BY_ITEM} WHERE number = item.number AND {{}})"
    )

    def __init__(self, directory: Path, fingerprint: str, dim: int) -> None:
        super().__init__(fingerprint, dim)
        self.path = directory.expanduser().absolute() / DATABASE_FILE_NAME
        self._thread_lock = threading.RLock()
        self._process_lock = FileLock(self.path.with_name("write.lock"), thread_local=False)
        self._reserve = DiskReserve(self.path.with_name("reserve"))
        self._needs_checkpoint = True  # the previous process may have been killed
        self._fts_has_deletions = True
        self._is_fts_merge_running = False
        self._read_only = False

    def prepare(self, upgrade: UpgradePolicy = "always") -> None:
        with self._guard_open():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.path.with_name("setup.lock")):  # workers start concurrently
                if not self.path.exists():
                    self.path.touch(mode=0o600)
                version = setup.check_format(self.path, upgrade)
                if version < FORMAT_VERSION and self._get_free_bytes() < self._reserve.size:
                    self._reserve.release(self._reserve.size)  # for the migration
                with closing(self.connect()) as db:
                    setup.set_up(db, self.path, version, self._acquire_write_lock)
                    self._reserve_if_missing(db)

    def prepare_to_read(self) -> None:
        self._read_only = True
        with self._guard_open():
            self.schema_version = setup.read_format(self.path) if self.path.exists() else 0
        check_format_supported(self.schema_version, self.path)

    @contextmanager
    def _guard_open(self) -> Iterator[None]:
        with suppress(OSError):
            if self._get_free_bytes() < MIN_FREE_BYTES_TO_OPEN:
                self._reserve.release(MIN_FREE_BYTES_TO_OPEN)
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise ClipserveError(
                f"Cannot open the gallery in {self.path} ({error}). Check the free space and "
                "the permissions, restore a backup, or choose another --state-dir."
            ) from error

    def _reserve_if_missing(self, db: sqlite3.Connection) -> None:
        """Create the disk reserve, which a restored backup or a format 1 gallery lacks."""
        if not self._reserve.size:
            (largest,) = db.execute("SELECT max(length(original)) FROM gallery_images").fetchone()
            if largest and self._get_free_bytes() > 2 * estimate_deletion_bytes(largest):
                self._reserve.grow_to(estimate_deletion_bytes(largest))

    def add_model(self, fingerprint: str, dim: int) -> None:
        """Do nothing, since one table holds the vectors of every model."""

    @contextmanager
    def try_job_lock(self, job: str) -> Iterator[bool]:
        lock = FileLock(self.path.with_name(f"{job}-{self.fingerprint}.lock"))
        with ExitStack() as exit_stack:
            try:
                exit_stack.enter_context(lock.acquire(blocking=False))
            except Timeout:
                yield False
            else:
                yield True

    def close(self) -> None:
        with self._thread_lock:
            super().close()

    def connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(
            setup.build_read_only_uri(self.path) if self._read_only else self.path.as_uri(),
            uri=True,
            timeout=BUSY_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=32,  # each batch size is a distinct, large statement
        )
        if self._read_only:
            setup.lock_exclusively_if_disk_full(db, self.path)
        db.executescript(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
            f"PRAGMA secure_delete = ON; PRAGMA journal_size_limit = {64 << 20};"
            f"PRAGMA query_only = {self._read_only}"
        )
        return db

    @contextmanager
    def get_connection(self) -> Iterator[sqlite3.Connection]:
        with translate_sqlite_errors():
            yield self._get_thread_connection()

    @contextmanager
    def begin_snapshot(self) -> Iterator[sqlite3.Connection]:
        with self.get_connection() as db, db:
            db.execute("BEGIN")
            yield db

    @contextmanager
    def begin_write(self, ids: Sequence[str] = ()) -> Iterator[sqlite3.Connection]:
        with self._acquire_write_lock(), self.get_connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    @contextmanager
    def _acquire_write_lock(self) -> Iterator[None]:
        """Serialize all commits and checkpoints across threads and processes.

        SQLite before 3.51.3 can corrupt its file when a checkpoint races with another
        connection's commit: https://sqlite.org/wal.html#walresetbug
        """
        with self._thread_lock, ExitStack() as exit_stack:
            try:
                exit_stack.enter_context(
                    self._process_lock.acquire(BUSY_SECONDS, poll_interval=0.001)
                )
            except OSError as error:
                raise _create_file_error(error) from error
            yield

    def check_disk_space(self, image_sizes: Sequence[int]) -> None:
        try:
            self._reserve.grow_to(estimate_deletion_bytes(max(image_sizes, default=0)))
        except OSError as error:
            raise (
                create_disk_full_error()
                if error.errno == errno.ENOSPC
                else _create_file_error(error)
            ) from error
        # Images are written to the write-ahead log and then to the file. With space for only one
        # copy, the log could never be checkpointed, and nothing could be deleted.
        if self._get_free_bytes() < 2 * sum(image_sizes):
            raise create_disk_full_error()

    def put_in_transaction(self, db: Connection, entries: Sequence[ItemWithBlobs]) -> int:
        replaced_count = super().put_in_transaction(db, entries)
        self._needs_checkpoint |= bool(replaced_count)
        return replaced_count

    @contextmanager
    def begin_delete(self, ids: Sequence[str] = ()) -> Iterator[sqlite3.Connection]:
        with self._acquire_write_lock():
            if (reserved := self._reserve.size) > self._get_free_bytes():
                self._reserve.release(reserved)
                self.reclaim_space()
            with self.begin_write() as db:
                yield db
            self._needs_checkpoint = self._fts_has_deletions = True
            if reserved > self._reserve.size:
                self.reclaim_space()
                with suppress(OSError):  # the next insert retries
                    self._reserve.grow_to(reserved)

    def _get_free_bytes(self) -> int:
        return shutil.disk_usage(self.path).free

    def reclaim_space(self) -> None:
        with self.get_connection() as db:
            needs_merge = self._fts_has_deletions or self._is_fts_merge_running
            if needs_merge and self._get_free_bytes() > self._reserve.size:
                self._merge_fts_segments(db)
            can_shrink = setup.can_shrink(db)
            while can_shrink and db.execute("PRAGMA freelist_count").fetchone()[0]:
                with self._acquire_write_lock():
                    self._checkpoint_wal(db)
                    db.executescript(f"PRAGMA incremental_vacuum({SHRINK_PAGES})")
                self._needs_checkpoint = True
            if self._needs_checkpoint:
                self._checkpoint_wal(db)

    def _merge_fts_segments(self, db: sqlite3.Connection) -> None:
        """Advance the merge that erases deleted terms from the FTS5 index, by a bounded amount.

        A negative page count restarts the merge of all segments, and a positive one continues it:
        https://sqlite.org/fts5.html#the_merge_command. Any worker's merge is finished first.
        """
        with self._acquire_write_lock():
            self._is_fts_merge_running = _run_merge_step(db, MERGE_PAGES)
            if self._fts_has_deletions and not self._is_fts_merge_running:
                self._is_fts_merge_running = _run_merge_step(db, -MERGE_PAGES)
                self._fts_has_deletions = False
            self._needs_checkpoint = True
            # In SQLite 3.40 each restart adds levels, and at 2,000 the index is reported corrupt.
            if db.execute(SELECT_FTS_STRUCTURE_BYTES).fetchone()[0] > MAX_STRUCTURE_BYTES:
                db.execute("INSERT INTO gallery_words (gallery_words) VALUES ('rebuild')")

    def _checkpoint_wal(self, db: sqlite3.Connection) -> None:
        """Truncate the log, which holds pages of deleted images. A long read postpones this."""
        with self._acquire_write_lock():
            db.execute(f"PRAGMA busy_timeout = {CHECKPOINT_TIMEOUT_MILLISECONDS}")
            try:
                busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                db.execute(f"PRAGMA busy_timeout = {1000 * BUSY_SECONDS}")
            self._needs_checkpoint = bool(busy)

    def compile_term_query(self, terms: TermQuery) -> tuple[str, str]:
        return f"number IN (SELECT rowid {FROM_FTS_MATCHES})", build_fts_query(terms)

    def encode(self, vector: Vectors) -> bytes:
        return vector.astype(VECTOR_TYPE, copy=False).tobytes()

    def decode(self, stored: bytes) -> Vectors:
        return np.frombuffer(stored, VECTOR_TYPE)

    def decode_all(self, stored: Sequence[bytes]) -> Vectors:
        return self.decode(b"".join(stored)).reshape(-1, self.dim)


def _run_merge_step(db: sqlite3.Connection, page_count: int) -> bool:
    """Return whether work may remain. Each page that the step writes counts as a change."""
    previous_changes = db.total_changes
    db.execute("INSERT INTO gallery_words (gallery_words, rank) VALUES ('merge', ?)", [page_count])
    return db.total_changes - previous_changes >= abs(page_count)


def build_fts_query(terms: TermQuery) -> str:
    prefix = [f'"{terms.prefix}"*'] if terms.prefix else []
    return " ".join([*(f'"{term}"' for term in terms.required), *prefix])


@contextmanager
def translate_sqlite_errors() -> Iterator[None]:
    """Convert a failure of the file or its disk to an ApiError."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.OperationalError, sqlite3.DatabaseError):
            raise  # a programming error
        raise (
            create_disk_full_error()
            if error.sqlite_errorcode == sqlite3.SQLITE_FULL
            else _create_file_error(error)
        ) from error


def _create_file_error(cause: Exception) -> ApiError:
    return create_unavailable_error(
        f"The gallery's file cannot be used ({cause}). Check that the disk of --state-dir "
        "is healthy, writable and not full, then try again."
    )
