"""The options and response schemas that /similar and /search share."""

from typing import Any

from pydantic import BaseModel, Field

from service.gallery.domain.fields import ROOT_FIELD
from service.gallery.domain.items import Hit
from service.gallery.retrieval.query_vectors import FIT_CHECK_COUNT
from service.http.endpoint import RequestContext
from service.http.schemas import K, ModelId, Text
from service.schemas.items import (
    FilterOptions,
    GalleryItem,
    NameOption,
    build_filter,
    can_read_root_field,
    serialize_item,
)

MAX_OFFSET = 10_000


class RankingOptions(FilterOptions):
    k: K = Field(5, description="The number of results. Filters apply first.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="The number of results to skip.")
    not_text: Text | None = Field(None, description="A text to subtract from the query.")
    group_by: NameOption | None = Field(
        None, description="A metadata field. Return only the best item for each of its values."
    )


class Neighbour(GalleryItem):
    similarity: float = Field(description="The cosine similarity to the query.", examples=[0.93])
    group_size: int | None = Field(
        None,
        description="Only with `group_by`: how many items that pass the filters have this value.",
    )


class Neighbours(BaseModel):
    results: list[Neighbour] = Field(description="Best first.")
    pending: int = Field(
        description="Items that this model has not embedded yet, which searches do not return.",
        examples=[0],
    )
    confident: bool | None = Field(
        None,
        description="Only with `check_fit`: whether the text describes any of the first "
        f"{FIT_CHECK_COUNT} results, by the test that /classify uses.",
    )
    model: ModelId


def get_group_key(context: RequestContext[Any]) -> str | None:
    """Return `group_by`, unless it names a field that the request's key may not read."""
    key: str | None = context.options.group_by
    return key if key != ROOT_FIELD or can_read_root_field(context) else None


async def serialize_hits(context: RequestContext[Any], hits: list[Hit]) -> list[dict[str, Any]]:
    results = [serialize_item(context, hit.item) for hit in hits]
    for result, hit in zip(results, hits, strict=True):
        result["similarity"] = min(hit.similarity, 1.0)  # rounding can exceed 1
    if context.options.group_by:
        sizes = [1] * len(hits)
        if key := get_group_key(context):
            items = [hit.item for hit in hits]
            sizes = await context.state.gallery.count_group_sizes(items, key, build_filter(context))
        for result, size in zip(results, sizes, strict=True):
            result["group_size"] = size
    return results
