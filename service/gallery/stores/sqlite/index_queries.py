"""The SQLite queries that load and refresh an in-memory index."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.utils.numerics import Vectors
from service.gallery.domain.filters import ColumnKey, Filter, TermQuery
from service.gallery.stores.sql.filters import VALUE_EXPRESSIONS, build_type_condition
from service.gallery.stores.sql.rows import Connection, fetch_blocks, select_in
from service.gallery.stores.sqlite.store import (
    FIELDS_BY_ITEM,
    FROM_FTS_MATCHES,
    SqliteStore,
    build_fts_query,
)

BLOCK_ROWS = 512  # of vectors: a few megabytes


def iter_vector_blocks(
    store: SqliteStore, db: Connection, item_filter: Filter, after_serial: int = 0
) -> Iterator[tuple[Sequence[int], Vectors]]:
    """Yield the row ids and vectors of the matching items, in blocks."""
    where, values = store.compile_filter(item_filter)
    join_items = "" if item_filter.accepts_all else "JOIN gallery_items AS item USING (number)"
    cursor = db.execute(
        f"SELECT number, vector FROM gallery_vectors {join_items}"
        f" WHERE serial > ? AND model = ? AND {where}",
        [after_serial, store.fingerprint, *values],
    )
    for rows in fetch_blocks(cursor, BLOCK_ROWS):
        row_ids, stored = zip(*rows, strict=True)
        yield row_ids, store.decode_all(stored)


def filter_embedded(db: Connection, fingerprint: str, row_ids: Sequence[int]) -> list[int]:
    sql = "SELECT number FROM gallery_vectors WHERE model = ? AND number IN ({})"
    return [row_id for (row_id,) in select_in(db, sql, row_ids, fingerprint)]


def read_values(
    db: Connection, column_key: ColumnKey, row_ids: Sequence[int] | None
) -> Iterable[list[tuple[int, Any]]]:
    """Return blocks of (row id, value) for `row_ids`, or for all items if it is None."""
    value_type, key = column_key
    table, values = "gallery_fields" if row_ids is None else FIELDS_BY_ITEM, [key]
    if value_type in ("label", "collection"):
        sql, values = (
            f"SELECT number, {value_type} FROM gallery_items WHERE {value_type} NOTNULL",
            [],
        )
    elif value_type == "presence":
        sql = f"SELECT number, true FROM {table} WHERE key = ?"
    else:
        expression, condition = VALUE_EXPRESSIONS[value_type], build_type_condition(value_type)
        sql = f"SELECT number, {expression} FROM {table} WHERE key = ? AND {condition}"
    if row_ids is None:
        return fetch_blocks(db.execute(sql, values))
    return [select_in(db, sql + " AND number IN ({})", row_ids, *values)]


def read_matches(db: Connection, terms: TermQuery) -> NDArray[np.int64]:
    """Return the matching row ids. Fetching them as one string avoids a tuple per row."""
    sql = f"SELECT group_concat(rowid, ' ') {FROM_FTS_MATCHES}"
    (row_ids,) = db.execute(sql, [build_fts_query(terms)]).fetchone()
    return np.fromstring(row_ids or "", np.int64, sep=" ")


def resize_page_cache(db: Connection, vector_count: int) -> None:
    """Cache the interior pages of the vector table and its index: 16 bytes per vector."""
    db.execute(f"PRAGMA cache_size = {-2000 - vector_count // 64}")  # a negative size is in KiB
