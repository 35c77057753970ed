"""List, rename and delete collections. A collection exists while it has an item."""

from typing import Any

from pydantic import BaseModel, Field

from service.errors import ApiError
from service.gallery.domain.fields import normalize_nfc
from service.gallery.domain.filters import Filter
from service.http.endpoint import RequestContext, Router
from service.http.schemas import NoOptions
from service.schemas.items import Deleted, DeleteOptions, NameOption, Updated, serialize_deletion

router = Router(tags=["gallery"])


class Collection(BaseModel):
    name: str = Field(examples=["default"])
    count: int = Field(description="The number of items, labelled or not.", examples=[12])
    labels: dict[str, int] = Field(description="The item count by label.", examples=[{"cat": 7}])


class Collections(BaseModel):
    collections: list[Collection]


class RenameOptions(BaseModel):
    name: NameOption = Field(min_length=1, description="The new name, which must be unused.")


@router.endpoint("GET", "/collections", response_model=Collections)
async def list_collections(context: RequestContext[NoOptions]) -> dict[str, Any]:
    """List the collections by name, including the model's `samples` if it has any."""
    return {
        "collections": [
            {
                "name": name,
                "count": sum(counts.values()),
                "labels": {label: counts[label] for label in sorted(filter(None, counts))},
            }
            for name, counts in sorted((await context.state.gallery.list_collections()).items())
        ]
    }


@router.endpoint("PATCH", "/collections/{name:path}", body_type="json", response_model=Updated)
async def rename_collection(context: RequestContext[RenameOptions]) -> dict[str, Any]:
    """Rename a collection, together with its trashed items and indexed directories."""
    name = _parse_path_name(context)
    if not (
        updated_count := await context.state.gallery.rename_collection(name, context.options.name)
    ):
        raise _create_not_found_error(name)
    return {"updated": updated_count}


@router.endpoint("DELETE", "/collections/{name:path}", response_model=Deleted)
async def delete_collection(context: RequestContext[DeleteOptions]) -> dict[str, Any]:
    """Delete a collection, with all its items."""
    name = _parse_path_name(context)
    item_filter = Filter(collections=frozenset([name]))
    counts = await context.state.gallery.delete_all(item_filter, context.options.trash)
    if not any(counts):
        raise _create_not_found_error(name)
    return serialize_deletion(counts)


def _parse_path_name(context: RequestContext[Any]) -> str:
    name = normalize_nfc(context.request.path_params["name"])
    if "\0" in name:  # PostgreSQL rejects it even as a parameter
        raise _create_not_found_error(name)
    return name


def _create_not_found_error(name: str) -> ApiError:
    message = f"No collection is named {name[:64]!r}. GET /collections lists the collections."
    return ApiError(404, "not_found", message)
