"""List groups of duplicate images, and merge a group into one item."""

from typing import Any

from pydantic import BaseModel, Field, FiniteFloat

from model.runtime import DuplicateThresholds
from service.errors import OptionError
from service.gallery.merging import (
    Duplicate,
    find_conflicts,
    merge_duplicates,
    read_groups,
    select_best,
)
from service.http.endpoint import RequestContext, Router
from service.http.schemas import K
from service.schemas.items import (
    FilterOptions,
    GalleryItem,
    ItemId,
    build_filter,
    build_next_page_url,
    serialize_item,
)

ITEM_BYTES = 300  # in a response, with little metadata
MAX_REMOVED = 1000

router = Router(tags=["gallery"])


class FindDuplicatesOptions(FilterOptions):
    min_similarity: FiniteFloat | None = Field(
        None,
        gt=0,
        le=1,
        description="The cosine from which two items share a group. Default: the model's.",
    )
    compare_pixels: bool | None = Field(
        None, description="Their pixels must match too. Default: unless `min_similarity` is given."
    )
    limit: K = Field(100, description="Groups on a page, at most.")
    cursor: int = Field(0, ge=0, le=2**53, description="As given in `next`.")


class KeepDuplicateRequest(BaseModel):
    keep: ItemId = Field(description="The id of the item to keep.", examples=["scan-17"])
    remove: list[ItemId] = Field(
        min_length=1,
        max_length=MAX_REMOVED,
        description="The ids of its copies. An id that is not in the gallery is skipped.",
        examples=[["scan-18"]],
    )


class Copy(GalleryItem):
    best: bool = Field(
        description="True for one item of each group: the most pixels, then the most bytes. A "
        "large upload precedes a `reduced` item."
    )
    reduced: bool = Field(description="Whether the gallery holds only a reduced copy of its file.")
    conflicts: list[str] = Field(
        description="The fields to which users or tables gave different values within the group, "
        "and `collection` if the items are in different collections.",
        examples=[["label", "metadata.price"]],
    )


class Duplicates(BaseModel):
    groups: list[list[Copy]] = Field(description="Groups and their items, oldest first.")
    min_similarity: float = Field(description="The value that was used.", examples=[0.7])
    next: str | None = Field(
        description="The path and query of the next page.", examples=["/duplicates?cursor=42"]
    )


class MergedItem(GalleryItem):
    removed: list[str] = Field(
        description="The ids that this request moved to the trash.", examples=[["scan-18"]]
    )


@router.endpoint("GET", "/duplicates", response_model=Duplicates)
async def find_duplicates(context: RequestContext[FindDuplicatesOptions]) -> dict[str, Any]:
    """Find resized, recompressed and lightly cropped copies among your items."""
    options, gallery = context.options, context.state.gallery
    thresholds = _resolve_thresholds(options, context.state.embedder.model.duplicate_thresholds)
    grouping = await gallery.find_duplicates(build_filter(context), thresholds)
    row_ids, cursor = grouping.get_page(options.cursor, options.limit, context.state.settings.max_k)
    context.reserve_response_memory(ITEM_BYTES * sum(map(len, row_ids)))
    groups = await gallery.call(read_groups, gallery.store, row_ids)
    return {
        "groups": [_serialize_group(context, group) for group in groups],
        "min_similarity": thresholds.min_similarity,
        "next": build_next_page_url(context, "/duplicates", cursor),
    }


@router.endpoint(
    "POST",
    "/duplicates/keep",
    body_type="json",
    response_model=MergedItem,
    operation_id="keep_one_copy",
)
async def keep_duplicate(context: RequestContext[KeepDuplicateRequest]) -> dict[str, Any]:
    """Merge the label and fields of an item's copies into it, and move them to the trash."""
    options, gallery = context.options, context.state.gallery
    if options.keep in options.remove:
        message = f"`remove` includes {options.keep!r}, the id in `keep`. Nothing was changed."
        raise OptionError("bad_option", "remove", message)
    item, removed_ids = await gallery.call(
        merge_duplicates, gallery.store, options.keep, options.remove
    )
    return serialize_item(context, item) | {"removed": removed_ids}


def _resolve_thresholds(
    options: FindDuplicatesOptions, defaults: DuplicateThresholds
) -> DuplicateThresholds:
    compares_pixels = options.compare_pixels
    if compares_pixels is None:
        compares_pixels = options.min_similarity is None
    return DuplicateThresholds(
        options.min_similarity or defaults.min_similarity,
        defaults.min_correlation if compares_pixels else None,
    )


def _serialize_group(context: RequestContext[Any], group: list[Duplicate]) -> list[dict[str, Any]]:
    best, conflicts = select_best(group), find_conflicts(group)
    return [
        serialize_item(context, member.item)
        | {"best": member is best, "reduced": member.is_reduced, "conflicts": conflicts}
        for member in group
    ]
