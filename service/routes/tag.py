"""Multi-label tagging: an independent decision for each label."""

from typing import Any

from pydantic import BaseModel, Field

from model.scoring.labels import format_tags
from service.errors import ApiError
from service.few_shot.service import make_no_examples_error
from service.gallery.domain.fields import normalize_nfc
from service.http.endpoint import RequestContext, Router
from service.http.schemas import ModelId
from service.inference.classifier import to_batch
from service.routes.classify import LabelOptions
from service.schemas.items import NameOption

router = Router(tags=["classify"])


class TagOptions(LabelOptions):
    collection: NameOption | None = Field(
        None,
        description="Learn the `metadata.tags` of its items. Those tags are the default labels.",
    )


class Tag(BaseModel):
    label: str = Field(examples=["odd"])
    probability: float = Field(description="Independent of the other labels.", examples=[0.97])
    present: bool = Field(description="Whether `probability` is 0.5 or more.")


class Tags(BaseModel):
    tags: list[Tag] = Field(description="In the order of `labels`.")
    model: ModelId


@router.endpoint(
    "POST", "/tag", body_type="image", response_model=Tags, read_only=True, operation_id="tag"
)
async def tag_image(context: RequestContext[TagOptions]) -> dict[str, Any]:
    """Decide for each label whether it is present in the image."""
    state, options = context.state, context.options
    labels, tagger, label_set = options.labels, None, None
    if options.collection:
        labels = list(map(normalize_nfc, labels))  # as the gallery stores names
        tagger = await state.few_shot.get_tagger(options.collection, options.template)
        if not labels:
            if not tagger:
                raise make_no_examples_error("`metadata.tags`")
            labels = tagger.labels
        elif not (tagger or await state.gallery.has_collection(options.collection)):
            raise ApiError(404, "not_found", "No collection has that name. See GET /collections.")
    few_shot_labels = set(tagger.labels if tagger else ())
    zero_shot_labels = [label for label in labels if label not in few_shot_labels]
    if zero_shot_labels or not labels:
        label_set = await state.classifier.get_label_set(zero_shot_labels, options.template)

    image, pixels = to_batch([await state.embedder.encode_image(context.image)])
    logits: dict[str, float] = {}
    if label_set:
        row = label_set.compute_presence_logits(image, pixels)[0]
        logits.update(zip(label_set.labels, row.tolist(), strict=True))
    if tagger:
        max_logits = state.embedder.model.compute_input_logits(pixels)
        row = tagger.compute_presence_logits(image, max_logits)[0]
        logits.update(zip(tagger.labels, row.tolist(), strict=True))
    ordered_logits = {label: logits[label] for label in labels or logits}
    return {"tags": format_tags(ordered_logits), "model": state.embedder.model_id}
