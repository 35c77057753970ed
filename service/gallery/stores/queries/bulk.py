"""Changes all items that match a filter, in batches small enough for short transactions.

Other writes proceed between batches, and one batch can be deleted on a full disk.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from model.utils.batches import batched
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import Item
from service.gallery.stores.queries import trash
from service.gallery.stores.sql.filters import compile_filter
from service.gallery.stores.sql.rows import (
    Connection,
    batch_by_size,
    delete_items,
    read_items,
    select_in,
    update_items,
)
from service.gallery.stores.store import Store

EDIT_BATCH_SIZE = 500
_ITEM_OVERHEAD_BYTES = 16 << 10  # estimate for an item's vectors, fields and thumbnail

ItemEdit = Callable[[Item], Item]


class ItemRef(NamedTuple):
    row_id: int
    id: str
    size: int  # of its stored image, in bytes


def split_into_batches(rows: Iterable[tuple[int, str, int]]) -> list[list[ItemRef]]:
    return list(
        batch_by_size(
            [ItemRef(*row) for row in rows], lambda item_ref: item_ref.size + _ITEM_OVERHEAD_BYTES
        )
    )


def plan_removal(store: Store, item_filter: Filter) -> list[list[ItemRef]]:
    """Return batches newest first, since a SQLite file shrinks as soon as its end is freed."""
    return split_into_batches(_select_item_refs(store, *store.compile_filter(item_filter)))


def plan_single_removal(store: Store, item_id: str) -> list[ItemRef]:
    return _select_item_refs(store, "id = ?", [item_id])


def plan_edit(store: Store, item_filter: Filter, edit: ItemEdit) -> list[list[ItemRef]]:
    """Return batches after a dry run of `edit`, so that an invalid edit changes no item."""
    batches = list(
        batched(_select_item_refs(store, *store.compile_filter(item_filter)), EDIT_BATCH_SIZE)
    )
    for batch in batches:
        with store.get_connection() as db:
            for item in read_items(db, _get_row_ids(batch)).values():
                edit(item)
    return batches


def edit_batch(store: Store, batch: Sequence[ItemRef], item_filter: Filter, edit: ItemEdit) -> int:
    with store.begin_write(_get_ids(batch)) as db:
        items = read_items(db, _recheck_filter(store, db, batch, item_filter))
        update_items(db, {row_id: edit(item) for row_id, item in items.items()})
    return len(items)


def delete_batch(store: Store, batch: Sequence[ItemRef], item_filter: Filter) -> int:
    with store.begin_delete(_get_ids(batch)) as db:
        return delete_items(db, _recheck_filter(store, db, batch, item_filter))


def trash_batch(store: Store, batch: Sequence[ItemRef], item_filter: Filter) -> int:
    with store.begin_write([trash.TRASH_LOCK_KEY, *_get_ids(batch)]) as db:
        store.check_disk_space([item_ref.size for item_ref in batch])
        return trash.trash_items(db, _recheck_filter(store, db, batch, item_filter), "deleted")


def restore_batch(store: Store, batch: Sequence[ItemRef]) -> int:
    with store.begin_write([trash.TRASH_LOCK_KEY, *_get_ids(batch)]) as db:
        store.check_disk_space([item_ref.size for item_ref in batch])
        return len(trash.restore_items(db, _get_row_ids(batch)))


def erase_batch(store: Store, batch: Sequence[ItemRef]) -> int:
    with store.begin_delete([trash.TRASH_LOCK_KEY]) as db:
        return trash.erase_trashed(db, _get_row_ids(batch))


def _select_item_refs(store: Store, where: str, values: list[object]) -> list[ItemRef]:
    rows = store.fetch_rows(
        "SELECT number, id, length(original) FROM gallery_items AS item"
        f" JOIN gallery_images USING (number) WHERE {where} ORDER BY number DESC",
        *values,
    )
    return [ItemRef(*row) for row in rows]


def _recheck_filter(
    store: Store, db: Connection, batch: Sequence[ItemRef], item_filter: Filter
) -> list[int]:
    where, values = compile_filter(item_filter, store.correlated_field_condition)
    sql = f"SELECT number FROM gallery_items AS item WHERE {where} AND number IN ({{}})"
    return [row_id for (row_id,) in select_in(db, sql, _get_row_ids(batch), *values)]


def _get_row_ids(batch: Sequence[ItemRef]) -> list[int]:
    return [item_ref.row_id for item_ref in batch]


def _get_ids(batch: Sequence[ItemRef]) -> list[str]:
    return [item_ref.id for item_ref in batch]
