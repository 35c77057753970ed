"""List, get, edit and delete gallery items."""

from functools import partial
from typing import Annotated, Any

import orjson
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, WithJsonSchema
from starlette.responses import Response

from service.errors import OptionError
from service.gallery.domain.fields import ID_PATTERN, ROOT_FIELD, check_scalar
from service.gallery.domain.filters import Filter
from service.gallery.domain.items import Item, PageCursor, SortOrder
from service.gallery.gallery import create_not_found_error
from service.http.endpoint import RequestContext, Router
from service.http.schemas import K
from service.schemas.items import (
    Deleted,
    DeleteOptions,
    FilterOptions,
    GalleryItem,
    ImageSizeOptions,
    NameOption,
    Updated,
    apply_patch,
    build_filter,
    build_next_page_url,
    can_read_root_field,
    make_image_response,
    parse_json_option,
    reject_empty_filters,
    serialize_deletion,
    serialize_item,
)

JSON_BYTES_PER_FLOAT = 13

router = Router(tags=["gallery"])


def _parse_cursor(text: object) -> PageCursor:
    match parse_json_option(text):
        case int(row_id) if 0 <= row_id <= 2**53:
            return PageCursor(int(row_id))
        case [int(row_id), str() | int() | float() as value] if 0 <= row_id <= 2**53:
            return PageCursor(int(row_id), check_scalar(value))
    raise ValueError("it should be the cursor from the previous page's `next`")


def _format_cursor(cursor: PageCursor) -> str:
    return orjson.dumps(cursor.row_id if cursor.value is None else list(cursor)).decode()


CursorOption = Annotated[
    PageCursor, PlainValidator(_parse_cursor), WithJsonSchema({"type": "string"})
]


class ItemOptions(BaseModel):
    embedding: bool = Field(False, description="Also return each item's `embedding`.")


class ItemListOptions(ItemOptions, FilterOptions):
    limit: K = Field(100, description="The number of items per page.")
    sort: NameOption | None = Field(
        None, description="A metadata field, after `-` for descending. Items without it come last."
    )
    cursor: CursorOption | None = Field(None, description="As given in `next`.")


class BulkDeleteOptions(FilterOptions, DeleteOptions):
    pass


class Changes(BaseModel):
    """A JSON merge patch: an omitted field is unchanged, and null removes a value."""

    model_config = ConfigDict(extra="forbid")

    label: NameOption | None = Field(None, examples=["7"])
    collection: NameOption = Field("default", min_length=1)
    name: NameOption | None = None
    metadata: dict[str, Any] | None = Field(None, examples=[{"price": 12, "sale": None}])


class BulkEditOptions(FilterOptions):
    body: Changes


class GalleryPage(BaseModel):
    items: list[GalleryItem]
    total: int = Field(description="The number of items that pass the filters, on all pages.")
    next: str | None = Field(
        description="The path and query of the next page.",
        examples=["/gallery?limit=100&cursor=42"],
    )


@router.endpoint("GET", "/gallery", response_model=GalleryPage)
async def list_items(context: RequestContext[ItemListOptions]) -> dict[str, Any]:
    """List items, newest first unless `sort` is given."""
    options = context.options
    page = await context.state.gallery.list_items(
        build_filter(context), options.limit, options.cursor, _parse_sort_order(context)
    )
    return {
        "items": await _serialize_items(context, page.items),
        "total": page.total,
        "next": build_next_page_url(
            context, "/gallery", page.cursor and _format_cursor(page.cursor)
        ),
    }


@router.endpoint("DELETE", "/gallery", response_model=Deleted)
async def delete_items(context: RequestContext[BulkDeleteOptions]) -> dict[str, Any]:
    """Delete every item that passes the filters. A filter is required, and none may be empty."""
    item_filter = _build_required_filter(context)
    return serialize_deletion(
        await context.state.gallery.delete_all(item_filter, context.options.trash)
    )


@router.endpoint("PATCH", "/gallery", body_type="query and json", response_model=Updated)
async def edit_items(context: RequestContext[BulkEditOptions]) -> dict[str, Any]:
    """Change every item that passes the filters. A filter is required, and none may be empty."""
    edit = partial(apply_patch, context.options.body.model_dump(exclude_unset=True))
    return {
        "updated": await context.state.gallery.update_all(_build_required_filter(context), edit)
    }


@router.endpoint("GET", "/gallery/{id}", response_model=GalleryItem)
async def get_item(context: RequestContext[ItemOptions]) -> dict[str, Any]:
    """Get one item."""
    [result] = await _serialize_items(
        context, [await context.state.gallery.get(_parse_path_id(context))]
    )
    return result


@router.endpoint("PATCH", "/gallery/{id}", body_type="json", response_model=GalleryItem)
async def edit_item(context: RequestContext[Changes]) -> dict[str, Any]:
    """Change an item's label, collection, name or metadata. Null removes a value."""
    edit = partial(apply_patch, context.options.model_dump(exclude_unset=True))
    return serialize_item(
        context, await context.state.gallery.update(_parse_path_id(context), edit)
    )


@router.endpoint(
    "GET", "/gallery/{id}/image", response_model="image/webp", operation_id="get_picture"
)
async def get_image(context: RequestContext[ImageSizeOptions]) -> Response:
    """Get an item's image, never upscaled, and without the file's EXIF data."""
    image = await context.state.gallery.get_image(_parse_path_id(context), context.options.size)
    return make_image_response(image)


@router.endpoint("DELETE", "/gallery/{id}", status=204)
async def delete_item(context: RequestContext[DeleteOptions]) -> Response:
    """Delete an item, with its image and its vectors from every model."""
    await context.state.gallery.delete(_parse_path_id(context), context.options.trash)
    return Response(status_code=204)


async def _serialize_items(context: RequestContext[Any], items: list[Item]) -> list[dict[str, Any]]:
    results = [serialize_item(context, item) for item in items]
    if context.options.embedding:
        context.reserve_response_memory(
            len(items) * context.state.gallery.store.dim * JSON_BYTES_PER_FLOAT
        )
        vectors = await context.state.gallery.get_vectors([item.id for item in items])
        for result, item in zip(results, items, strict=True):
            result["embedding"] = vectors.get(item.id)
    return results


def _parse_sort_order(context: RequestContext[ItemListOptions]) -> SortOrder | None:
    if not (text := context.options.sort):
        return None
    sort = SortOrder(text.removeprefix("-"), text.startswith("-"))
    return sort if sort.key != ROOT_FIELD or can_read_root_field(context) else None


def _build_required_filter(context: RequestContext[Any]) -> Filter:
    reject_empty_filters(context.options)
    if (item_filter := build_filter(context)).accepts_all:
        message = "A filter is required. Send `label`, `collection` or `where` in the query."
        raise OptionError("missing_option", "where", message)
    return item_filter


def _parse_path_id(context: RequestContext[Any]) -> str:
    item_id: str = context.request.path_params["id"]
    if not ID_PATTERN.fullmatch(item_id):
        raise create_not_found_error(item_id)
    return item_id
