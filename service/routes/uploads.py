"""Add uploaded images to the gallery."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from pydantic import BaseModel, Field

from model.errors import InputError
from model.utils.numerics import Vectors
from service.errors import OptionError, describe_error
from service.gallery.domain.fields import MAX_NAME_CHARS, Metadata, normalize_nfc
from service.gallery.domain.image_info import add_upload_info
from service.gallery.domain.items import Item, ItemWithBlobs
from service.gallery.stores.queries.upserts import upsert_by_content
from service.http.endpoint import RequestContext, Router
from service.http.schemas import Failure
from service.schemas.items import (
    GalleryItem,
    ItemId,
    MetadataText,
    NameOption,
    apply_patch,
    serialize_item,
)

Value = TypeVar("Value")

router = Router(tags=["gallery"])


class BaseUploadOptions(BaseModel):
    collection: NameOption = Field("default", min_length=1)
    deduplicate: bool = Field(
        False,
        description="If the collection has items with the same file content, add nothing, and "
        "give those items `label` and `metadata`.",
    )


class UploadOptions(BaseUploadOptions):
    id: ItemId | None = Field(
        None, description="Replaces the collection's item with this id. Default: a generated id."
    )
    label: NameOption | None = Field(None, examples=["7"])
    name: NameOption | None = Field(None, description="Default: the uploaded file's name.")
    metadata: MetadataText = Field(
        default_factory=dict,
        description="A JSON object of strings, numbers, booleans and lists of strings.",
    )


class BatchUploadOptions(BaseUploadOptions):
    id: list[ItemId] = Field(default_factory=list, description="One for each file, or none.")
    label: list[NameOption] = Field(
        default_factory=list, description="One for each file (empty for no label), or none."
    )
    name: list[NameOption] = Field(default_factory=list, description="One for each file, or none.")
    metadata: list[MetadataText] = Field(
        default_factory=list, description="One for each file, or one for all files."
    )


class Added(BaseModel):
    results: list[GalleryItem | Failure]


@router.endpoint("POST", "/gallery", body_type="image", response_model=GalleryItem, status=201)
async def add_item(context: RequestContext[UploadOptions]) -> dict[str, Any]:
    """Add an image. It is durable and searchable by the time of the response."""
    options = context.options
    item = _create_item(context, 0, options.id, options.label, options.name, options.metadata)
    vector = await context.state.embedder.embed_image(context.image)
    [result] = await _store_uploads(context, [(item, context.image, vector)])
    return result


@router.endpoint("POST", "/gallery/batch", body_type="images", response_model=Added)
async def add_items(context: RequestContext[BatchUploadOptions]) -> dict[str, Any]:
    """Add several images in one commit. The result of an invalid file is an `error`."""
    options = context.options
    metadata = options.metadata * (len(context.files) if len(options.metadata) == 1 else 1)
    fields_by_file = zip(
        _get_per_file_values(context, "id", options.id),
        _get_per_file_values(context, "label", options.label),
        _get_per_file_values(context, "name", options.name),
        _get_per_file_values(context, "metadata", metadata),
        strict=True,
    )
    items = [_create_item(context, index, *fields) for index, fields in enumerate(fields_by_file)]
    vectors = await context.state.embedder.embed_images(context.files)
    uploads = [
        (item, file, vector)
        for item, file, vector in zip(items, context.files, vectors, strict=True)
        if not isinstance(vector, InputError)
    ]
    results = iter(await _store_uploads(context, uploads))
    return {
        "results": [
            describe_error(vector) if isinstance(vector, InputError) else next(results)
            for vector in vectors
        ]
    }


async def _store_uploads(
    context: RequestContext[Any], uploads: Sequence[tuple[Item, bytes, Vectors]]
) -> list[dict[str, Any]]:
    gallery, fingerprint = context.state.gallery, context.state.embedder.model.fingerprint

    def create_entries() -> list[ItemWithBlobs]:
        return [
            ItemWithBlobs(add_upload_info(item, file), file, {fingerprint: vector})
            for item, file, vector in uploads
        ]

    entries = await gallery.call(create_entries)
    if not context.options.deduplicate:
        await gallery.add(entries)
        return [serialize_item(context, entry.item) for entry in entries]
    edits = [partial(apply_patch, _build_duplicate_patch(item)) for item, _, _ in uploads]
    results = await gallery.call(
        upsert_by_content, gallery.store, list(zip(entries, edits, strict=True))
    )
    return [
        serialize_item(context, item)
        | {"existing": [{"id": duplicate.id, "label": duplicate.label} for duplicate in existing]}
        for item, existing in results
    ]


def _build_duplicate_patch(item: Item) -> dict[str, Any]:
    return {"metadata": item.metadata} | ({"label": item.label} if item.label else {})


def _create_item(
    context: RequestContext[Any],
    file_index: int,
    item_id: str | None,
    label: str | None,
    name: str | None,
    metadata: Metadata | None,
) -> Item:
    # An invalid file name is sanitized, so that it does not fail the upload.
    name = name or normalize_nfc(context.names[file_index] or "").replace("\0", "")[:MAX_NAME_CHARS]
    collection = context.options.collection
    item = Item(item_id or uuid4().hex, label or None, collection, name or None, metadata or {})
    context.state.gallery.check_writable(item)
    return item


def _get_per_file_values(
    context: RequestContext[BatchUploadOptions], option_name: str, values: list[Value]
) -> list[Value | None]:
    if values and len(values) != len(context.files):
        raise OptionError(
            "bad_option",
            option_name,
            f"The request has {len(context.files)} files and {len(values)} values of "
            f"`{option_name}`. Send one for each file, or none.",
        )
    return [*values] or [None] * len(context.files)
