"""Reads a collection's examples: its embedded items that have a label or tags."""

from collections.abc import Sequence
from typing import NamedTuple

from model.utils.numerics import Vectors
from service.gallery.domain.items import Item
from service.gallery.stores.sql.rows import ITEM_COLUMNS, Connection, select_in, to_item
from service.gallery.stores.store import Store

_FROM_EXAMPLES = (
    "FROM gallery_items AS item JOIN gallery_vectors USING (number)"
    " WHERE model = ? AND collection = ? AND (label IS NOT NULL OR EXISTS"
    " (SELECT 1 FROM gallery_fields WHERE number = item.number AND key = 'tags'))"
)


class Example(NamedTuple):
    item: Item
    vector: Vectors


def count_examples(store: Store, db: Connection, collection: str) -> int:
    sql = f"SELECT count(*) {_FROM_EXAMPLES}"
    return int(db.execute(sql, [store.fingerprint, collection]).fetchone()[0])


def read_examples(
    store: Store, db: Connection, collection: str, row_ids: Sequence[int] | None = None
) -> dict[int, Example]:
    """Return the examples by row id, optionally restricted to the given row ids."""
    sql = f"SELECT {ITEM_COLUMNS}, vector, number {_FROM_EXAMPLES}"
    if row_ids is None:
        rows = db.execute(sql, [store.fingerprint, collection]).fetchall()
    else:
        rows = select_in(db, sql + " AND number IN ({})", row_ids, store.fingerprint, collection)
    return {row[-1]: Example(to_item(row), store.decode(row[-2])) for row in rows}
