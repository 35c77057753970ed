"""The item schemas, filter options and serializers that the gallery's routes share."""

from typing import Annotated, Any
from urllib.parse import quote, urlencode

from pydantic import AfterValidator, BaseModel, Field, PlainValidator, WithJsonSchema
from starlette.responses import Response

from model.images.decode import THUMBNAIL_SIDE
from service.errors import ApiError, OptionError
from service.gallery.domain.fields import (
    MAX_METADATA_BYTES,
    MAX_NAME_CHARS,
    ROOT_FIELD,
    Metadata,
    check_id,
    check_metadata,
    check_name,
    merge_metadata,
    normalize_date_field,
)
from service.gallery.domain.filters import Filter, mask_field, parse_where
from service.gallery.domain.items import Item
from service.gallery.gallery import DeletionCounts
from service.http.endpoint import RequestContext
from service.http.inputs import load_json

MAX_NAMES = 1000  # labels or collections in one filter
MAX_IMAGE_SIDE = 2048
_NO_FILTER = Filter()


def parse_json_option(value: object) -> object:
    """Parse `value` if it is JSON text, as in a query or a form. Empty text is `{}`."""
    if not isinstance(value, str):
        return {} if value is None else value
    if len(value) > 8 * MAX_METADATA_BYTES:  # allows for escapes and indentation
        raise ValueError(f"it should have at most {8 * MAX_METADATA_BYTES:,} characters")
    return load_json(value.encode() or b"{}")


NameOption = Annotated[str, Field(max_length=MAX_NAME_CHARS), AfterValidator(check_name)]
ItemId = Annotated[str, Field(max_length=MAX_NAME_CHARS), AfterValidator(check_id)]
MetadataText = Annotated[
    Metadata,
    PlainValidator(lambda value: normalize_date_field(check_metadata(parse_json_option(value)))),
    WithJsonSchema({"type": "string", "examples": ['{"brand": "acme", "price": 9.5}']}),
]
WhereOption = Annotated[
    Any,  # a Condition or None
    PlainValidator(lambda value: parse_where(parse_json_option(value))),
    WithJsonSchema({"type": "string"}),
]


class FilterOptions(BaseModel):
    label: list[NameOption] = Field(
        default_factory=list,
        max_length=MAX_NAMES,
        description="Only items with one of these labels.",
    )
    collection: list[NameOption] = Field(
        default_factory=list,
        max_length=MAX_NAMES,
        description="Only these collections. Default: your items, or else `samples`.",
    )
    where: WhereOption = Field(
        None,
        description='JSON over the metadata, such as `{"brand": "acme", "price": {"$lt": 20}}`. '
        "Operators: `$eq $ne $lt $lte $gt $gte $in $nin $exists $prefix $and $or`.",
    )


class DeleteOptions(BaseModel):
    trash: bool = Field(False, description="Move to the trash instead of erasing.")


class ImageSizeOptions(BaseModel):
    size: int = Field(
        THUMBNAIL_SIDE, ge=1, le=MAX_IMAGE_SIDE, description="The maximum of the longer side."
    )


class ExistingItem(BaseModel):
    id: str = Field(examples=["scan-17"])
    label: str | None = Field(description="Its label before the request.", examples=["1"])


class GalleryItem(BaseModel):
    id: str = Field(examples=["scan-17"])
    label: str | None = Field(examples=["7"])
    collection: str = Field(examples=["default"])
    url: str = Field(description="The path of its image.", examples=["/gallery/scan-17/image"])
    name: str | None = Field(description="The uploaded file's name.", examples=["seven.jpg"])
    metadata: dict[str, str | float | bool | list[str]] = Field(examples=[{"brand": "acme"}])
    width: int | None = Field(
        description="Of the source file, after EXIF rotation.", examples=[4032]
    )
    height: int | None = Field(examples=[3024])
    bytes: int | None = Field(description="The source file's size.", examples=[2_500_000])
    embedding: list[float] | None = Field(
        None, description="Only with `embedding=true`. Null until this model has embedded it."
    )
    existing: list[ExistingItem] | None = Field(
        None, description="Only with `deduplicate=true`: the items that already had this file."
    )


class Deleted(BaseModel):
    deleted: int = Field(description="The number of items.", examples=[3])
    from_trash: int | None = Field(
        None, description="How many of them a delete by filter erased from the trash, if any."
    )


class Updated(BaseModel):
    updated: int = Field(description="The number of items that passed the filters.", examples=[3])


def can_read_root_field(context: RequestContext[Any]) -> bool:
    """Return False for the read key, since `root` is a path on the owner's machine."""
    return bool(context.request.scope["may_write"])


def require_write_key(context: RequestContext[Any]) -> None:
    if not context.request.scope["may_write"]:
        raise ApiError(
            403,
            "read_only_key",
            "The read key cannot call this route. Send the key in CLIPSERVE_API_KEY.",
        )


def build_filter(context: RequestContext[Any]) -> Filter:
    """Build a filter from the options, ignoring the empty names of blank form fields."""
    options: FilterOptions = context.options
    if not (options.label or options.collection or options.where):
        return _NO_FILTER
    where = options.where
    if where and not can_read_root_field(context):
        where = mask_field(where, ROOT_FIELD)
    return Filter(frozenset(options.label) - {""}, frozenset(options.collection) - {""}, where)


def reject_empty_filters(options: FilterOptions) -> None:
    """Raise if a filter is present but empty, since ignoring it would widen a change."""
    for name in options.model_fields_set:
        value = getattr(options, name)
        if value is None or (isinstance(value, list) and (not value or "" in value)):
            message = (
                f"`{name}` is empty, so nothing was changed. Give it a value, or leave it out."
            )
            raise OptionError("bad_option", name, message)


def serialize_item(context: RequestContext[Any], item: Item) -> dict[str, Any]:
    metadata = item.metadata
    if ROOT_FIELD in metadata and not can_read_root_field(context):
        metadata = {key: value for key, value in metadata.items() if key != ROOT_FIELD}
    return {
        "id": item.id,
        "label": item.label,
        "collection": item.collection,
        "url": context.build_url(f"/gallery/{quote(item.id, '')}/image"),
        "name": item.name,
        "metadata": metadata,
        "width": item.width,
        "height": item.height,
        "bytes": item.bytes,
    }


def apply_patch(patch: dict[str, Any], item: Item) -> Item:
    """Apply a JSON merge patch of `label`, `collection`, `name` and `metadata` to `item`."""
    metadata: Metadata = {}
    if (metadata_patch := patch.get("metadata", {})) is not None:
        try:
            metadata = merge_metadata(item.metadata, normalize_date_field(metadata_patch))
        except ValueError as error:
            raise OptionError("bad_option", "metadata", f"Bad `metadata`: {error}.") from None
    changes: dict[str, Any] = {key: value or None for key, value in patch.items()}
    return item._replace(**changes)._replace(metadata=metadata)


def serialize_deletion(counts: DeletionCounts) -> dict[str, Any]:
    return {"deleted": sum(counts)} | ({"from_trash": counts.trashed} if counts.trashed else {})


def make_image_response(image: bytes) -> Response:
    return Response(image, media_type="image/webp", headers={"Cache-Control": "no-store"})


def build_next_page_url(
    context: RequestContext[Any], path: str, cursor: int | str | None
) -> str | None:
    """Return `path` with the request's query and `cursor`, or None after the last page."""
    if cursor is None:
        return None
    parameters = [
        pair for pair in context.request.query_params.multi_items() if pair[0] != "cursor"
    ]
    return context.build_url(f"{path}?{urlencode([*parameters, ('cursor', str(cursor))])}")
