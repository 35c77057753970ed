"""Queries that select trashed items."""

from collections.abc import Sequence
from typing import NamedTuple

from service.gallery.domain.filters import Filter
from service.gallery.domain.items import TrashEntry, TrashReason
from service.gallery.stores.queries.bulk import ItemRef, split_into_batches
from service.gallery.stores.queries.trash import TRASH_COLUMNS, to_trashed
from service.gallery.stores.sql.filters import compile_filter
from service.gallery.stores.store import Store

_HAS_FIELD = "EXISTS (SELECT 1 FROM gallery_trash_fields WHERE number = item.number AND {})"


class TrashFilter(NamedTuple):
    """Selects the trashed items that meet all of these conditions. An empty one is ignored."""

    filter: Filter = Filter()
    ids: Sequence[str] = ()
    entries: Sequence[int] = ()
    reasons: Sequence[TrashReason] = ()
    max_entry: int | None = None  # excludes whatever was trashed after that entry
    expiring_by: int | None = None  # in Unix seconds

    @property
    def accepts_all(self) -> bool:
        return self.filter.accepts_all and not (
            self.ids
            or self.entries
            or self.reasons
            or self.max_entry is not None
            or self.expiring_by is not None
        )


def read_trash_page(
    store: Store, trash_filter: TrashFilter, limit: int, before_entry: int | None
) -> tuple[list[TrashEntry], int]:
    """Return up to `limit` matching items, newest first, and the total that match."""
    from_clause, values = _build_from_clause(trash_filter)
    with store.begin_snapshot() as db:
        (total,) = db.execute(f"SELECT count(*) {from_clause}", values).fetchone()
        rows = db.execute(
            f"SELECT {TRASH_COLUMNS} {from_clause} AND entry < ? ORDER BY entry DESC LIMIT ?",
            [*values, 2**63 - 1 if before_entry is None else before_entry, limit],
        ).fetchall()
    return list(map(to_trashed, rows)), total


def plan_trash_batches(
    store: Store, trash_filter: TrashFilter, latest_per_id: bool = False
) -> list[list[ItemRef]]:
    """Split the matching items, newest first, into batches that each fit one transaction."""
    from_clause, values = _build_from_clause(trash_filter)
    sql = f"SELECT number, id, length(original) {from_clause} ORDER BY entry DESC"
    rows = store.fetch_rows(sql, *values)
    if latest_per_id:
        rows = list({row[1]: row for row in reversed(rows)}.values())
    return split_into_batches(rows)


def read_trashed_image(store: Store, entry: int) -> bytes | None:
    rows = store.fetch_rows("SELECT original FROM gallery_trash WHERE entry = ?", entry)
    return rows[0][0] if rows else None


def _build_from_clause(trash_filter: TrashFilter) -> tuple[str, list[object]]:
    """Return the SQL from FROM to the end of WHERE, and its parameter values."""
    where, values = compile_filter(trash_filter.filter, _HAS_FIELD)
    for column, keys in [
        ("id", trash_filter.ids),
        ("entry", trash_filter.entries),
        ("reason", trash_filter.reasons),
    ]:
        if keys:
            where += f" AND {column} IN ({', '.join('?' * len(keys))})"
            values += keys
    if trash_filter.max_entry is not None:
        where += " AND entry <= ?"
        values.append(trash_filter.max_entry)
    if trash_filter.expiring_by is not None:
        # As a subquery, so that SQLite uses the expiry index whatever the ORDER BY.
        where += " AND entry IN (SELECT entry FROM gallery_trash WHERE expires_at <= ?)"
        values.append(trash_filter.expiring_by)
    return f"FROM gallery_trash AS item WHERE {where}", values
