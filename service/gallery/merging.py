"""Choose the best item of a group of duplicates, and merge the others into it."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import orjson

from model.data.files import IMAGE_SUFFIXES
from model.errors import InputError
from service.errors import ApiError
from service.gallery.domain.fields import check_metadata
from service.gallery.domain.image_info import add_upload_info
from service.gallery.domain.items import Item
from service.gallery.stores.queries.duplicates import read_image_sizes
from service.gallery.stores.queries.files import FileRecord, read_records
from service.gallery.stores.queries.transfer import read_image, read_row_ids
from service.gallery.stores.queries.trash import TRASH_LOCK_KEY, trash_items
from service.gallery.stores.sql.rows import Connection, read_items, update_items
from service.gallery.stores.store import Store
from service.gallery.sync.changes import LOCATION_FIELDS, is_renamed
from service.gallery.sync.content import MAX_COPY_SIDE, is_stored_reduced
from service.gallery.sync.header import compute_pixel_digest

_METADATA_PREFIX = "metadata."


class Origin(IntEnum):
    """Where a value came from, in ascending order of precedence."""

    FILE = 0  # its directory, name or EXIF, IPTC and XMP metadata
    TABLE = 1  # `index --metadata`
    USER = 2


class FieldValue(NamedTuple):
    value: Any  # None if a user removed it
    origin: Origin


class Duplicate(NamedTuple):
    item: Item
    record: FileRecord | None  # None for an upload
    fields: dict[str, FieldValue]  # by "label", "name" or "metadata.KEY"

    @property
    def is_reduced(self) -> bool:
        return bool(self.record and is_stored_reduced(self.record))

    @property
    def long_side(self) -> int:
        """The longer side of the source file in pixels, or 0 if it is unknown."""
        return max(self.item.width or 0, self.item.height or 0)


def read_groups(store: Store, groups: Sequence[Sequence[int]]) -> list[list[Duplicate]]:
    """Read groups of row ids, without the items that were deleted since they were found."""
    with store.begin_snapshot() as db:
        duplicate_groups = [list(_read_group(db, row_ids).values()) for row_ids in groups]
    return [group for group in duplicate_groups if len(group) > 1]


def select_best(group: Sequence[Duplicate]) -> Duplicate:
    """Prefer the most pixels, then a complete file, then the most bytes, then the first.

    An upload exists only in the gallery, so a large one precedes every reduced copy of a file.
    Pixels are ignored if any item's are unknown.
    """
    if any(not member.record and member.long_side > MAX_COPY_SIDE for member in group):
        group = [member for member in group if not member.is_reduced]
    if not all(member.long_side for member in group):
        return max(group, key=lambda member: member.item.bytes or 0)

    def get_rank(member: Duplicate) -> tuple[int, bool, int]:
        item = member.item
        return (item.width or 0) * (item.height or 0), not member.is_reduced, item.bytes or 0

    return max(group, key=get_rank)


def find_conflicts(group: Sequence[Duplicate]) -> list[str]:
    """Return the names of the fields to which users or metadata tables gave different values."""
    values_by_name = {"collection": {member.item.collection.encode() for member in group}}
    for member in group:
        for name, (value, origin) in member.fields.items():
            if origin > Origin.FILE:
                values_by_name.setdefault(name, set()).add(orjson.dumps(value))
    return sorted(name for name, values in values_by_name.items() if len(values) > 1)


def merge_duplicates(
    store: Store, keep_id: str, remove_ids: Sequence[str]
) -> tuple[Item, list[str]]:
    """Return the merged item, and the ids that were moved to the trash.

    This is one transaction, so of two requests that remove each other's item, the second fails.
    """
    ids = list(dict.fromkeys([keep_id, *remove_ids]))
    with store.begin_write([TRASH_LOCK_KEY, *ids]) as db:
        row_ids = read_row_ids(db, ids)
        if keep_id not in row_ids:
            message = f"`keep` is {keep_id!r}, which is not in the gallery. Nothing was changed."
            raise ApiError(409, "gone", message)
        removed = _read_group(db, [row_ids[item_id] for item_id in ids if item_id in row_ids])
        target = removed.pop(row_ids[keep_id])
        store.check_disk_space(read_image_sizes(db, list(removed)))
        item = _merge_fields(target.item, [target, *removed.values()])
        update_items(db, {row_ids[keep_id]: item})
        merged = Duplicate(item, target.record, _classify_fields(item, target.record))
        for row_id, member in sorted(removed.items()):
            expires = _is_redundant(member, merged)
            # Different documents can pass the duplicate test, and an original may be the only copy.
            if expires and (not member.record or member.record.is_original):
                expires = _has_same_pixels(db, row_id, row_ids[keep_id], target.record)
            trash_items(db, [row_id], "duplicate", expires=expires)
    return item, [member.item.id for member in removed.values()]


def _read_group(db: Connection, row_ids: Sequence[int]) -> dict[int, Duplicate]:
    """Return those of the items that exist, in the order of `row_ids`."""
    items = read_items(db, row_ids)
    records = {record.item_id: record for record in read_records(db, "number", row_ids)}
    dates_differ = len({str(item.metadata.get("taken")) for item in items.values()}) > 1
    group = {}
    for row_id in filter(items.__contains__, row_ids):
        item, record = items[row_id], records.get(row_id)
        fields = _classify_fields(item, record)
        # Only an upload's image tells whether its date was read from it, which is slow to check.
        if not record and (taken := item.metadata.get("taken")):
            is_edited = dates_differ and taken != _read_date_taken(db, row_id, item)
            fields["metadata.taken"] = FieldValue(taken, Origin.USER if is_edited else Origin.FILE)
        group[row_id] = Duplicate(item, record, fields)
    return group


def _read_date_taken(db: Connection, row_id: int, item: Item) -> object:
    return add_upload_info(item._replace(metadata={}), read_image(db, row_id)).metadata.get("taken")


def _classify_fields(item: Item, record: FileRecord | None) -> dict[str, FieldValue]:
    """Return the item's values with their origins. A value that `index` did not set is a user's."""
    indexed = record or FileRecord()
    values = _flatten_fields(item.label, item.metadata)
    indexed_values = _flatten_fields(indexed.label, indexed.fields)
    from_file = {"label"} - indexed.fields.keys() | {
        _METADATA_PREFIX + key
        for key, value in indexed.get_embedded_fields().items()
        if value == indexed.fields.get(key)
    }
    fields = {}
    for name in values | indexed_values:
        value, origin = values.get(name), Origin.FILE if name in from_file else Origin.TABLE
        fields[name] = FieldValue(
            value, origin if value == indexed_values.get(name) else Origin.USER
        )
    if item.name:
        # An upload's original name is not recorded, so any that is no image file name is an edit.
        is_file_name = PurePosixPath(item.name).suffix.lower() in IMAGE_SUFFIXES
        if is_renamed(record, item) if record else not is_file_name:
            fields["name"] = FieldValue(item.name, Origin.USER)
    return fields


def _flatten_fields(label: str | None, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The location of one file is omitted, since it is wrong for the others."""
    fields = {
        _METADATA_PREFIX + key: metadata[key] for key in metadata if key not in LOCATION_FIELDS
    }
    return {"label": label} | fields if label else fields


def _merge_fields(item: Item, group: Sequence[Duplicate]) -> Item:
    """Give each field of `item` the value of highest precedence, and among equals the first."""
    merged: dict[str, FieldValue] = {}
    for member in group:
        for name, field in member.fields.items():
            if name not in merged or field.origin > merged[name].origin:
                merged[name] = field
    metadata: dict[str, Any] = dict(item.metadata)
    for name, (value, _) in merged.items():
        if name.startswith(_METADATA_PREFIX):
            metadata[name.removeprefix(_METADATA_PREFIX)] = value
        else:
            item = item._replace(**{name: value})
    try:
        metadata = {key: value for key, value in metadata.items() if value is not None}
        return item._replace(metadata=check_metadata(metadata))
    except ValueError as error:
        message = f"The merged metadata cannot be stored: {error}. Nothing was changed."
        raise InputError("bad_metadata", message) from None


def _has_same_pixels(
    db: Connection, row_id: int, target_row_id: int, target_record: FileRecord | None
) -> bool:
    """Compare a stored image with the merge target's indexed file, or else its stored image."""
    try:
        target_digest = target_record and target_record.pixel_digest
        target_digest = target_digest or compute_pixel_digest(read_image(db, target_row_id))
        return compute_pixel_digest(read_image(db, row_id)) == target_digest
    except InputError:  # an image that exceeds the default limits
        return False


def _is_redundant(member: Duplicate, merged: Duplicate) -> bool:
    """Return whether `merged` preserves the collection, edits and resolution of `member`."""
    if member.item.collection != merged.item.collection:
        return False
    if merged.is_reduced and not member.is_reduced and member.long_side > MAX_COPY_SIDE:
        return False
    for name, (value, origin) in member.fields.items():
        # A value that equals the one from the merged item's file would change with that file.
        merged_field = merged.fields.get(name, FieldValue(None, Origin.USER))
        if origin > Origin.FILE and (merged_field.value != value or merged_field.origin < origin):
            return False
    return True
