"""List, restore and erase trashed items. Every route requires the write key."""

from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, Field
from starlette.responses import Response

from service.errors import ApiError, OptionError
from service.gallery.domain.items import TrashEntry, TrashReason
from service.gallery.stores.queries.trash_selection import TrashFilter
from service.http.endpoint import RequestContext, Router
from service.http.schemas import K
from service.schemas.items import (
    MAX_NAMES,
    Deleted,
    FilterOptions,
    GalleryItem,
    ImageSizeOptions,
    ItemId,
    build_filter,
    build_next_page_url,
    make_image_response,
    reject_empty_filters,
    require_write_key,
    serialize_item,
)

EntryId = Annotated[int, Field(ge=0, le=2**53)]

router = Router(tags=["gallery"])


class TrashFilterOptions(FilterOptions):
    id: list[ItemId] = Field(default_factory=list, max_length=MAX_NAMES)
    entry: list[EntryId] = Field(
        default_factory=list,
        max_length=MAX_NAMES,
        description="Distinguishes items that share an id.",
    )
    reason: list[TrashReason] = Field(
        default_factory=list,
        max_length=MAX_NAMES,
        description="Only items trashed for one of these reasons.",
    )
    max_entry: EntryId | None = Field(
        None, description="Only entries up to this one, which excludes items trashed later."
    )


class ListTrashOptions(TrashFilterOptions):
    limit: K = Field(100, description="Items on a page.")
    cursor: EntryId | None = Field(None, description="As given in `next`.")


class TrashSelection(TrashFilterOptions):
    all: bool = Field(False, description="Select the entire trash. Required if there is no filter.")


class TrashedItem(GalleryItem):
    entry: int = Field(description="Unique in the trash, which an id need not be.", examples=[3])
    reason: TrashReason = Field(description="`pruned` and `replaced` are set by `index`.")
    trashed_at: datetime
    expires_at: datetime | None = Field(description="When it will be erased, if ever.")


class TrashPage(BaseModel):
    items: list[TrashedItem]
    total: int = Field(description="The items that pass the filters, on all pages.")
    next: str | None = Field(description="The path and query of the next page.")


class Restored(BaseModel):
    restored: int = Field(description="How many items.", examples=[3])


@router.endpoint("GET", "/trash", response_model=TrashPage)
async def list_trash(context: RequestContext[ListTrashOptions]) -> dict[str, Any]:
    """List the trash, the latest first."""
    require_write_key(context)
    limit, trash = context.options.limit, context.state.gallery.trash
    items, total = await trash.list_page(_build_filter(context), limit + 1, context.options.cursor)
    cursor = items[limit - 1].entry if len(items) > limit else None
    return {
        "items": [_serialize_trashed_item(context, trashed) for trashed in items[:limit]],
        "total": total,
        "next": build_next_page_url(context, "/trash", cursor),
    }


@router.endpoint(
    "GET", "/trash/{entry}/image", response_model="image/webp", operation_id="get_trashed_picture"
)
async def get_trashed_image(context: RequestContext[ImageSizeOptions]) -> Response:
    """A trashed item's image."""
    require_write_key(context)
    entry = context.request.path_params["entry"]
    is_valid = entry.isdecimal() and len(entry) < 16
    trash = context.state.gallery.trash
    if not (thumbnail := is_valid and await trash.get_thumbnail(int(entry), context.options.size)):
        message = f"The trash has no entry {entry[:20]!r}. GET /trash lists the entries."
        raise ApiError(404, "not_found", message)
    return make_image_response(thumbnail)


@router.endpoint("POST", "/trash/restore", body_type="json", response_model=Restored)
async def restore_items(context: RequestContext[TrashSelection]) -> dict[str, Any]:
    """Restore items. An `id` selects its latest entry. An id that is in use gets a suffix."""
    return {"restored": await context.state.gallery.trash.restore(_require_selection(context))}


@router.endpoint("DELETE", "/trash", response_model=Deleted)
async def erase_items(context: RequestContext[TrashSelection]) -> dict[str, Any]:
    """Erase trashed items permanently, including those that never expire."""
    return {"deleted": await context.state.gallery.trash.erase(_require_selection(context))}


def _build_filter(context: RequestContext[Any]) -> TrashFilter:
    options: TrashFilterOptions = context.options
    return TrashFilter(
        build_filter(context), options.id, options.entry, options.reason, options.max_entry
    )


def _require_selection(context: RequestContext[TrashSelection]) -> TrashFilter:
    reject_empty_filters(context.options)
    trash_filter = _build_filter(context)
    if trash_filter.accepts_all and not context.options.all:
        message = "No items are selected. Send `id`, `entry`, `reason`, a filter, or `all=true`."
        raise OptionError("missing_option", "all", message)
    return trash_filter


def _serialize_trashed_item(context: RequestContext[Any], trashed: TrashEntry) -> dict[str, Any]:
    reason, trashed_at, expires_at = trashed.removal
    return serialize_item(context, trashed.item) | {
        "url": context.build_url(f"/trash/{trashed.entry}/image"),
        "entry": trashed.entry,
        "reason": reason,
        "trashed_at": datetime.fromtimestamp(trashed_at, UTC),
        "expires_at": None if expires_at is None else datetime.fromtimestamp(expires_at, UTC),
    }
