"""Summarize the metadata fields, and parse a field value that a user has typed."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from service.gallery.domain import dates
from service.gallery.domain.fields import ROOT_FIELD
from service.http.endpoint import RequestContext, Router
from service.http.schemas import K, Text
from service.schemas.items import FilterOptions, build_filter, can_read_root_field

router = Router(tags=["gallery"])


class FieldListOptions(FilterOptions):
    values: K = Field(20, description="How many of each field's most frequent values to return.")


class CountedValue(BaseModel):
    value: str | float | bool = Field(examples=["acme"])
    count: int = Field(description="The number of items with this value.", examples=[7])


class MetadataField(BaseModel):
    name: str = Field(examples=["brand"])
    count: int = Field(description="The number of items with this field.", examples=[12])
    types: list[Literal["number", "text", "boolean", "list"]]
    values: list[CountedValue] = Field(description="Most frequent first, list elements included.")


class Fields(BaseModel):
    fields: list[MetadataField] = Field(description="Most frequent first.")


class DateOptions(BaseModel):
    text: Text = Field(examples=["7/15/2023"])


class Dates(BaseModel):
    dates: list[str] = Field(
        description="In ISO 8601. Empty if `text` is no date. If it is ambiguous, month first and "
        "then day first.",
        examples=[["2023-07-15"]],
    )


@router.endpoint("GET", "/fields", response_model=Fields)
async def list_fields(context: RequestContext[FieldListOptions]) -> dict[str, Any]:
    """List the metadata fields of the items that pass the filters."""
    fields = await context.state.gallery.summarize_fields(
        build_filter(context), context.options.values
    )
    return {
        "fields": [
            {
                "name": field.name,
                "count": field.item_count,
                "types": field.types,
                "values": [{"value": value, "count": count} for value, count in field.values],
            }
            for field in fields
            if field.name != ROOT_FIELD or can_read_root_field(context)
        ]
    }


@router.endpoint("GET", "/dates", response_model=Dates)
async def parse_date(context: RequestContext[DateOptions]) -> dict[str, Any]:
    """Parse a date as `clipserve index --metadata` parses a table cell."""
    text = context.options.text.strip()
    candidates = (dates.parse_date(text, day_first) for day_first in (False, True))
    return {"dates": list(dict.fromkeys(filter(None, candidates)))}
