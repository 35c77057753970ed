"""The cross-validation report of a collection's few-shot classifier."""

from typing import Any

from pydantic import BaseModel, Field

from service.errors import OptionError
from service.gallery.domain.fields import check_name
from service.http.endpoint import RequestContext, Router
from service.http.schemas import K, ModelId, Text
from service.schemas.items import GalleryItem, serialize_item

router = Router(tags=["classify"])


class ReportOptions(BaseModel):
    template: Text | None = Field(None, description="As in /classify.")
    limit: K = Field(1000, description="The maximum length of `suspects` and of `strays`.")


class LabelReport(BaseModel):
    label: str = Field(examples=["7"])
    count: int = Field(description="The number of its examples.", examples=[20])
    accuracy: float | None = Field(description="Null if it has one image.", examples=[0.95])
    confused_with: str | None = Field(
        description="The most frequent wrong prediction.", examples=["1"]
    )


class Suspect(BaseModel):
    item: GalleryItem
    suggested: str = Field(description="The label that the other examples predict.", examples=["1"])
    probability: float = Field(description="Of the suggested label.", examples=[0.98])
    label_probability: float = Field(description="Of its current label.", examples=[0.01])


class Stray(BaseModel):
    item: GalleryItem
    fit: float = Field(description="The highest `fit` to any label.", examples=[0.01])


class Report(BaseModel):
    accuracy: float | None = Field(
        description="Null until a label has two images.", examples=[0.97]
    )
    labels: list[LabelReport]
    suspects: list[Suspect] = Field(description="Possible mislabels, the most probable first.")
    strays: list[Stray] = Field(description="Outliers of every label, the lowest `fit` first.")
    model: ModelId


@router.endpoint(
    "GET", "/collections/{name:path}/report", response_model=Report, operation_id="report"
)
async def get_report(context: RequestContext[ReportOptions]) -> dict[str, Any]:
    """Classify each of a collection's examples by leave-one-out cross-validation."""
    try:
        name = check_name(context.request.path_params["name"])
    except ValueError as error:
        raise OptionError("bad_option", "name", f"Invalid collection name: {error}.") from None
    report, limit = (
        await context.state.few_shot.get_report(name, context.options.template),
        context.options.limit,
    )
    mislabels, outliers = (
        [
            entry._asdict() | {"item": serialize_item(context, entry.item)}
            for entry in entries[:limit]
        ]
        for entries in (report.mislabels, report.outliers)
    )
    return {
        "accuracy": report.accuracy,
        "labels": report.labels,
        "suspects": mislabels,
        "strays": outliers,
        "model": context.state.embedder.model_id,
    }
