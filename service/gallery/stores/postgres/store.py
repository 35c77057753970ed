"""The store in PostgreSQL, which pgvector searches and any number of replicas share."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Self

import psycopg
from pgvector import Vector
from pgvector.psycopg import register_vector

from model.utils.numerics import Vectors
from service.errors import ApiError
from service.gallery.domain.filters import TermQuery
from service.gallery.domain.items import Hit, ItemCounts, SearchResult, VectorQuery
from service.gallery.stores.migrations import UpgradePolicy
from service.gallery.stores.postgres.setup import (
    SETUP_LOCK,
    SetupError,
    check_dim,
    get_partition_name,
    read_format,
    set_up,
)
from service.gallery.stores.sql.rows import ITEM_COLUMNS, to_item
from service.gallery.stores.store import Store, create_disk_full_error, create_unavailable_error
from service.store_location import parse_database_url

log = logging.getLogger(__name__)

HNSW_EF_SEARCH = 800  # text vectors are far from all image vectors, and need a wide search
MAX_EXACT_ITEMS = 20_000  # matching items; up to this, a scan is as fast as HNSW
MAX_EXACT_TEXT_FLOATS = 2**24  # with short vectors, HNSW misses 7% of a text's neighbours
MAX_EXACT_TERM_MATCHES = 2000  # even counting more full-text matches is too slow
PING_SECONDS, STATEMENT_SECONDS, RETRY_SECONDS = 3, 60, 0.5
_ITEM_LOCK, _JOB_LOCK = SETUP_LOCK + 1, SETUP_LOCK + 2  # advisory lock namespaces

# After any of these, the connection is closed, and the next one repeats the setup.
_UNAVAILABLE_ERRORS = (
    psycopg.OperationalError,
    psycopg.errors.ReadOnlySqlTransaction,
    psycopg.errors.UndefinedTable,
    psycopg.errors.UndefinedObject,
)

# These detect an unreachable host within seconds. The URL may override them.
_CONNECTION_DEFAULTS = {
    "application_name": "clipserve",
    "connect_timeout": PING_SECONDS,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}


class _Cursor(psycopg.Cursor[Any]):
    """Accepts SQLite's ? placeholders, so that both stores run the same SQL."""

    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        # Vectors and images are transferred several times faster in binary than as text.
        options["binary"] = query.startswith("SELECT")
        return super().execute(query.replace("?", "%s"), params, **options)


class _Connection(psycopg.Connection[Any]):
    """Times out on an unresponsive server process, which TCP keepalives do not detect."""

    timeout_seconds: float = STATEMENT_SECONDS

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or self.timeout_seconds)
        except psycopg.OperationalError:
            self.close()  # otherwise the rollback would time out as well
            raise

    def is_responsive(self) -> bool:
        self.timeout_seconds = PING_SECONDS
        with suppress(psycopg.OperationalError):
            self.execute("")
        self.timeout_seconds = STATEMENT_SECONDS
        return not self.closed


class PostgresStore(Store):
    row_lock_clause = "FOR KEY SHARE OF gallery_items SKIP LOCKED"

    def __init__(self, url: str, fingerprint: str, dim: int) -> None:
        super().__init__(fingerprint, dim)
        check_dim(dim)
        self._options: dict[str, Any] = _CONNECTION_DEFAULTS | parse_database_url(url)
        self._retry_at: float | None = None  # set while the database is down
        self._retry_lock = threading.Lock()
        self._upgrade: UpgradePolicy = "always"
        self._read_only = False

    def prepare(self, upgrade: UpgradePolicy = "always") -> None:
        self._upgrade = upgrade
        try:
            self.connect().close()
        except psycopg.OperationalError as error:  # `connect` prepares it once it is available
            self._record_outage(error)

    def prepare_to_read(self) -> None:
        self._read_only = True
        with self.get_connection() as db:
            self.schema_version = read_format(db)

    def add_model(self, fingerprint: str, dim: int) -> None:
        check_dim(dim)
        with self.get_connection() as db:
            set_up(db, fingerprint, dim, self._upgrade)

    def search(self, query: VectorQuery) -> SearchResult:
        where, values = self.compile_filter(query.filter)
        join_items = "" if query.filter.accepts_all else "JOIN gallery_items AS item USING (number)"
        sql = (
            f"SELECT {ITEM_COLUMNS}, distance FROM gallery_items JOIN"
            f" (SELECT number, (vector::vector({self.dim}) <#> ?) {{}} AS distance"
            f" FROM {get_partition_name(self.fingerprint)} {join_items} WHERE {where}"
            " ORDER BY distance FETCH FIRST (?) ROWS WITH TIES) AS nearest USING (number)"
            # The + 0 forces a sort: the planner assumes that a relaxed_order scan is ordered.
            # Ties are ordered by row id, so that pages are consistent.
            " ORDER BY distance + 0, number LIMIT ?"
        )
        hnsw_sql, exact_sql = sql.format(""), sql.format("+ 0")  # the addition disables the index
        parameters = [self.encode(query.vector), *values, query.k, query.k]
        with self.get_connection() as db:
            counts = self.read_counts(db)
            rows = []
            if self._should_use_hnsw(db, query, counts):
                rows = db.execute(hnsw_sql, parameters).fetchall()
            if len(rows) < min(query.k, counts.embedded):  # an HNSW scan can end early
                rows = db.execute(exact_sql, parameters).fetchall()
        return SearchResult([Hit(to_item(row), -row[-1]) for row in rows], counts)

    def _should_use_hnsw(
        self, db: psycopg.Connection[Any], query: VectorQuery, counts: ItemCounts
    ) -> bool:
        max_exact_count = max(
            MAX_EXACT_ITEMS, MAX_EXACT_TEXT_FLOATS // self.dim if query.has_text else 0
        )
        if query.exact or counts.embedded <= max_exact_count:
            return False
        if query.filter.accepts_all:
            return True
        where, values = self.compile_filter(query.filter)
        max_exact_count = MAX_EXACT_TERM_MATCHES if query.filter.terms else max_exact_count
        sql = f"SELECT 1 FROM gallery_items AS item WHERE {where} OFFSET {max_exact_count} LIMIT 1"
        return bool(db.execute(sql, values).fetchall())

    @contextmanager
    def try_job_lock(self, job: str) -> Iterator[bool]:
        key = [_JOB_LOCK, job + self.fingerprint]
        [(is_acquired,)] = self.fetch_rows("SELECT pg_try_advisory_lock(?, hashtext(?))", *key)
        try:
            yield is_acquired
        finally:
            if is_acquired:
                self.fetch_rows("SELECT pg_advisory_unlock(?, hashtext(?))", *key)

    def connect(self) -> psycopg.Connection[Any]:
        # Never prepared: the best plan for a search depends on how much its filter accepts.
        db = _Connection.connect(
            autocommit=True, prepare_threshold=None, cursor_factory=_Cursor, **self._options
        )
        try:
            if self._read_only:
                db.execute("SET default_transaction_read_only = on")
            else:  # on every connection, since the database may have been recreated
                set_up(db, self.fingerprint, self.dim, self._upgrade)
            if read_format(db):
                register_vector(db)
            db.execute(
                f"SET hnsw.ef_search = {HNSW_EF_SEARCH}; SET hnsw.iterative_scan = relaxed_order;"
                "SET jit = off"
            )
        except BaseException:
            db.close()
            raise
        return db

    @contextmanager
    def get_connection(self) -> Iterator[psycopg.Connection[Any]]:
        with self._retry_lock:  # during an outage, only one call at a time tries to connect
            if self._retry_at is not None:
                if time.monotonic() < self._retry_at:
                    raise _create_outage_error()
                self._retry_at = time.monotonic() + STATEMENT_SECONDS  # reset when this call ends
        try:
            yield self._get_live_connection()
        except psycopg.errors.DiskFull as error:
            raise create_disk_full_error() from error
        except _UNAVAILABLE_ERRORS as error:
            self._record_outage(error)
            raise _create_outage_error() from None
        except SetupError as error:  # `prepare` did not raise it during the outage
            self._record_outage(error)
            raise create_unavailable_error(str(error)) from None

    def _record_outage(self, cause: Exception) -> None:
        if self._retry_at is None:
            log.warning("PostgreSQL is unavailable: %s", " ".join(str(cause).split()))
        self._retry_at = time.monotonic() + RETRY_SECONDS
        if db := self._connections.pop(threading.get_ident(), None):
            db.close()

    def _get_live_connection(self) -> psycopg.Connection[Any]:
        db: _Connection = self._get_thread_connection()
        if not db.is_responsive():  # the server may have restarted while this connection was idle
            del self._connections[threading.get_ident()]
            db = self._get_thread_connection()
        if self._retry_at is not None:
            log.info("PostgreSQL is available again")
            self._retry_at = None
        return db

    @contextmanager
    def begin_write(self, ids: Sequence[str] = ()) -> Iterator[psycopg.Connection[Any]]:
        with self.get_connection() as db, db.transaction():
            db.execute(
                "SELECT pg_advisory_xact_lock(?, key) FROM"
                " (SELECT hashtext(unnest(?::text[])) AS key ORDER BY key) AS keys",
                [_ITEM_LOCK, list(ids)],
            )
            yield db

    def check_disk_space(self, image_sizes: Sequence[int]) -> None:
        """Do nothing, since the server's free disk space is not visible to a client."""

    def compile_term_query(self, terms: TermQuery) -> tuple[str, str]:
        prefix = [f"'{terms.prefix}':*"] if terms.prefix else []
        return "lexemes @@ ?::tsquery", " & ".join(
            [*(f"'{term}'" for term in terms.required), *prefix]
        )

    def encode(self, vector: Vectors) -> object:
        return Vector(vector)

    def decode(self, stored: Vector) -> Vectors:
        vector: Vectors = stored.to_numpy()
        return vector

    @contextmanager
    def begin_snapshot(self) -> Iterator[psycopg.Connection[Any]]:
        with self.get_connection() as db, db.transaction():
            db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            yield db

    begin_delete = begin_write

    def reclaim_space(self) -> None:
        """Do nothing, since PostgreSQL's autovacuum reclaims the space."""


def _create_outage_error() -> ApiError:
    return create_unavailable_error(
        "The gallery's database cannot be reached; the server's log has the cause. "
        "Try again shortly."
    )
