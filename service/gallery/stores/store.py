"""The base class of the SQLite and PostgreSQL stores, which have these tables:

gallery_items       an `Item` and its index terms. `number` is the row id, new on replacement
gallery_fields      the metadata with one value per row, for filters
gallery_images      each item's image
gallery_thumbnails  cached thumbnails
gallery_sketches    cached low-resolution images, for duplicate detection
gallery_vectors     one for each item and model fingerprint; a vector never changes
gallery_counts      the vector count per model, and the item count under ''; set by triggers
gallery_changes     the row ids of the last 100,000 changes, for in-memory replicas; set by triggers
gallery_settings    the gallery's default model, and each unfinished rename of a collection
gallery_trash, gallery_trash_fields, gallery_trash_vectors      see trash.py
gallery_folders, gallery_files      indexed directories; see the package `sync`
gallery_quantizers, gallery_codes   quantized vectors, only in SQLite; see sqlite/codes.py
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from model.utils.numerics import Vectors
from service.errors import ApiError
from service.gallery.domain.filters import Filter, TermQuery
from service.gallery.domain.items import Item, ItemCounts, ItemWithBlobs
from service.gallery.stores.migrations import FORMAT_VERSION, UpgradePolicy
from service.gallery.stores.sql.filters import compile_filter
from service.gallery.stores.sql.rows import (
    ITEM_COLUMNS,
    Connection,
    batch_by_size,
    delete_items,
    execute_values,
    insert_items,
    select_in,
    to_item,
    update_items,
)


class Store(ABC):
    """Methods block and are thread-safe: each thread has its own connection."""

    # SQL that tests whether an item has a field row that satisfies {}. The first form is optimized
    # for filtering all items, and the second for checking a few.
    field_condition = correlated_field_condition = (
        "EXISTS (SELECT 1 FROM gallery_fields WHERE number = item.number AND {})"
    )
    row_lock_clause = ""  # a SELECT suffix that blocks deleting the item until the commit

    def __init__(self, fingerprint: str, dim: int) -> None:
        """`fingerprint` identifies the served model, and is empty if there is none."""
        self.fingerprint, self.dim = fingerprint, dim
        self.schema_version = FORMAT_VERSION  # lower only after `prepare_to_read`
        self._connections: dict[int, Any] = {}

    @abstractmethod
    def prepare(self, upgrade: UpgradePolicy = "always") -> None:
        """Create or migrate the tables. Raise if they have a newer format."""

    @abstractmethod
    def prepare_to_read(self) -> None:
        """Replaces `prepare` for read-only use. Sets `schema_version`, to 0 with no gallery."""

    @abstractmethod
    def add_model(self, fingerprint: str, dim: int) -> None:
        """Prepare to store the vectors of a model other than the served one."""

    @abstractmethod
    def try_job_lock(self, job: str) -> AbstractContextManager[bool]:
        """Try to lock `job` among all processes of this store and model. Yields True if locked."""

    @abstractmethod
    def connect(self) -> Connection: ...

    @abstractmethod
    def get_connection(self) -> AbstractContextManager[Connection]:
        """Yield this thread's connection, and convert its failures to ApiError."""

    @abstractmethod
    def begin_snapshot(self) -> AbstractContextManager[Connection]:
        """Begin a read transaction with a consistent snapshot."""

    @abstractmethod
    def begin_write(self, ids: Sequence[str] = ()) -> AbstractContextManager[Connection]:
        """Begin a transaction that locks `ids`, and is durable on exit."""

    @abstractmethod
    def begin_delete(self, ids: Sequence[str] = ()) -> AbstractContextManager[Connection]:
        """Like `begin_write`, for deleting a few megabytes of items, even on a full disk."""

    @abstractmethod
    def check_disk_space(self, image_sizes: Sequence[int]) -> None:
        """Raise if storing images of `image_sizes` could leave too little space for a deletion."""

    @abstractmethod
    def compile_term_query(self, terms: TermQuery) -> tuple[str, str]:
        """Return a condition on `gallery_items AS item`, and its parameter value."""

    @abstractmethod
    def reclaim_space(self) -> None:
        """Erase the remnants of deleted items, and return their space to the file system."""

    @abstractmethod
    def encode(self, vector: Vectors) -> object: ...

    @abstractmethod
    def decode(self, stored: Any) -> Vectors: ...

    def decode_all(self, stored: Sequence[Any]) -> Vectors:
        return np.array(list(map(self.decode, stored)), np.float32).reshape(-1, self.dim)

    def _get_thread_connection(self) -> Any:
        if (thread := threading.get_ident()) not in self._connections:
            self._connections[thread] = self.connect()
        return self._connections[thread]

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def fetch_rows(self, sql: str, *values: object) -> list[Any]:
        with self.get_connection() as db:
            return list(db.execute(sql, values).fetchall())

    def compile_filter(self, item_filter: Filter) -> tuple[str, list[object]]:
        where, values = compile_filter(item_filter, self.field_condition)
        if item_filter.terms:
            condition, query = self.compile_term_query(item_filter.terms)
            return f"{where} AND {condition}", [*values, query]
        return where, values

    def get_default_model(self) -> str | None:
        if self.schema_version < 3:
            return None
        rows = self.fetch_rows("SELECT value FROM gallery_settings WHERE name = 'model'")
        return rows[0][0] if rows else None

    def set_default_model(self, source: str) -> None:
        if source != self.get_default_model():
            with self.begin_write() as db:
                sql = "INSERT INTO gallery_settings VALUES ('model', ?)"
                db.execute(f"{sql} ON CONFLICT (name) DO UPDATE SET value = ?", [source, source])

    def put(self, entries: Sequence[ItemWithBlobs]) -> None:
        """Insert or replace items atomically."""
        with self.begin_write([entry.item.id for entry in entries]) as db:
            self.put_in_transaction(db, entries)

    def put_in_transaction(self, db: Connection, entries: Sequence[ItemWithBlobs]) -> int:
        """Like `put`, within the caller's transaction. Return the number of replaced items."""
        self.check_disk_space([len(entry.image) for entry in entries])
        ids = [entry.item.id for entry in entries]
        existing_rows = select_in(
            db, "SELECT id, collection, number FROM gallery_items WHERE id IN ({})", ids
        )
        collections = {item_id: collection for item_id, collection, _ in existing_rows}
        for item, _, _ in entries:
            if collections.setdefault(item.id, item.collection) != item.collection:
                raise _create_id_taken_error(item.id, collections[item.id])
        delete_items(db, [row_id for _, _, row_id in existing_rows])
        latest = list({entry.item.id: entry for entry in entries}.values())
        row_ids = insert_items(db, [entry.item for entry in latest])
        inserted = list(zip(row_ids, latest, strict=True))
        images = [(row_id, entry.image) for row_id, entry in inserted]
        for batch in batch_by_size(images, lambda row: len(row[1])):
            execute_values(db, "INSERT INTO gallery_images (number, original) {}", batch)
        self.insert_vectors(
            db,
            [(row_id, *vector) for row_id, entry in inserted for vector in entry.vectors.items()],
        )
        return len(existing_rows)

    def insert_vectors(self, db: Connection, rows: Sequence[tuple[int, str, Vectors]]) -> None:
        """Insert (row id, fingerprint, vector) rows, ignoring those of deleted items."""
        execute_values(
            db,
            "INSERT INTO gallery_vectors (number, model, vector) SELECT number, column2, column3"
            f" FROM ({{}}) AS new JOIN gallery_items ON number = column1 WHERE true"
            f" {self.row_lock_clause} ON CONFLICT DO NOTHING",
            [(row_id, model, self.encode(vector)) for row_id, model, vector in rows],
        )

    def add_vectors(self, vectors: Sequence[tuple[int, Vectors]]) -> None:
        """Insert (row id, vector) pairs for the served model."""
        with self.begin_write() as db:
            self.insert_vectors(
                db, [(row_id, self.fingerprint, vector) for row_id, vector in vectors]
            )

    def update(self, item_id: str, edit: Callable[[Item], Item]) -> Item | None:
        with self.begin_write([item_id]) as db:
            sql = f"SELECT {ITEM_COLUMNS}, number FROM gallery_items WHERE id = ?"
            if not (row := db.execute(sql, [item_id]).fetchone()):
                return None
            update_items(db, {row[-1]: (item := edit(to_item(row)))})
        return item

    def delete(self, item_id: str) -> bool:
        with self.begin_delete([item_id]) as db:
            return bool(db.execute("DELETE FROM gallery_items WHERE id = ?", [item_id]).rowcount)

    def get(self, item_id: str) -> Item | None:
        rows = self.fetch_rows(f"SELECT {ITEM_COLUMNS} FROM gallery_items WHERE id = ?", item_id)
        return to_item(rows[0]) if rows else None

    def get_vectors(self, item_ids: Sequence[str]) -> dict[str, Vectors]:
        """Return the served model's vectors by item id, omitting pending and missing items."""
        sql = "SELECT id, vector FROM gallery_items JOIN gallery_vectors USING (number)"
        with self.get_connection() as db:
            rows = select_in(
                db, f"{sql} WHERE model = ? AND id IN ({{}})", item_ids, self.fingerprint
            )
        stored = dict(rows)
        return dict(zip(stored, self.decode_all(list(stored.values())), strict=True))

    def read_vectors(self, db: Connection, row_ids: Sequence[int]) -> Vectors:
        """Return the served model's vectors in the order of `row_ids`, with zeros if deleted."""
        sql = "SELECT number, vector FROM gallery_vectors WHERE model = ? AND number IN ({})"
        stored = dict(select_in(db, sql, row_ids, self.fingerprint))
        zeros = self.encode(np.zeros(self.dim, np.float32))
        return self.decode_all([stored.get(row_id, zeros) for row_id in row_ids])

    def has_collection(self, name: str) -> bool:
        return bool(
            self.fetch_rows("SELECT 1 FROM gallery_items WHERE collection = ? LIMIT 1", name)
        )

    def get_counts(self) -> ItemCounts:
        with self.get_connection() as db:
            return self.read_counts(db)

    def get_vector_counts(self) -> dict[str, int]:
        """Return the counts by model fingerprint. Works with any format."""
        return dict(self.fetch_rows("SELECT model, count FROM gallery_counts WHERE model <> ''"))

    def read_counts(self, db: Connection) -> ItemCounts:
        sql = "SELECT model, count FROM gallery_counts WHERE model IN ('', ?)"
        counts = dict(db.execute(sql, [self.fingerprint]).fetchall())
        return ItemCounts(counts.get("", 0), counts.get(self.fingerprint, 0))

    def get_stored_image(self, row_id: int) -> bytes | None:
        rows = self.fetch_rows("SELECT original FROM gallery_images WHERE number = ?", row_id)
        return rows[0][0] if rows else None

    def get_max_row_id(self) -> int:
        return int(self.fetch_rows("SELECT coalesce(max(number), 0) FROM gallery_items")[0][0])

    def list_pending(
        self,
        after_row_id: int,
        limit: int,
        examples_only: bool = False,
        collection: str | None = None,
    ) -> list[tuple[int, str, int]]:
        """Return (row id, id, image size) of the next items with no vector from this model.

        `examples_only` selects the items with a label or tags.
        """
        where, values = self.compile_filter(
            Filter(collections=frozenset(filter(None, [collection])))
        )
        if examples_only:
            has_tags = self.correlated_field_condition.format("key = 'tags'")
            where += f" AND (label NOTNULL OR {has_tags})"
        return self.fetch_rows(
            "SELECT number, id, length(original) FROM gallery_items AS item"
            f" JOIN gallery_images USING (number) WHERE {where} AND number > ? AND NOT EXISTS"
            " (SELECT 1 FROM gallery_vectors WHERE number = item.number AND model = ?)"
            " ORDER BY number LIMIT ?",
            *(*values, after_row_id, self.fingerprint, limit),
        )


def create_disk_full_error() -> ApiError:
    return ApiError(
        507,
        "disk_full",
        "The gallery's disk is full. Nothing was changed or lost. Free some space, or delete "
        "items, and try again.",
    )


def create_unavailable_error(message: str) -> ApiError:
    return ApiError(503, "gallery_unavailable", message, {"Retry-After": "2"})


def _create_id_taken_error(item_id: str, collection: str) -> ApiError:
    return ApiError(
        409,
        "id_taken",
        f"The id {item_id!r} belongs to an item of the collection {collection!r}. Nothing was "
        "added. Choose another id, or move or delete that item first.",
    )
