"""The /classify routes, and /preview."""

from collections.abc import Awaitable
from io import BytesIO
from typing import Any

import orjson
from PIL import Image
from pydantic import BaseModel, Field
from starlette.responses import Response

from model.errors import InputError
from model.images.preprocessing import to_preview_image
from model.scoring.labels import Scorer
from service.errors import describe_error
from service.http.endpoint import RequestContext, Router
from service.http.schemas import Failure, K, ModelId, NoOptions, Text, Texts
from service.schemas.items import NameOption

SCORE_BYTES = 80  # the JSON size of one score, excluding its label

router = Router(tags=["classify"])


class LabelOptions(BaseModel):
    labels: Texts = Field(
        default_factory=list,
        description="Once for each label; commas never split. Default: the model's own.",
        examples=[["odd", "even"]],
    )
    template: Text | None = Field(
        None,
        description="The prompt, with one `{}` for the label. Default: the model's own.",
        examples=["{}"],
    )


class ClassifyOptions(LabelOptions):
    collection: NameOption | None = Field(
        None, description="Learn from its labelled items. Their labels are then the default."
    )
    k: K | None = Field(None, description="Return only the best k scores. Default: all.")


class Score(BaseModel):
    label: str = Field(examples=["7"])
    probability: float = Field(description="A softmax over the labels.", examples=[0.998])
    similarity: float = Field(
        description="The cosine to the prompt, or with a collection to the nearest example.",
        examples=[0.71],
    )


class Prediction(BaseModel):
    label: str = Field(examples=["7"])
    probability: float = Field(examples=[0.998])
    confident: bool = Field(description="Whether the best label fits, regardless of other labels.")
    fit: float = Field(
        description="How well it fits, from 0 to 1. `confident` means 0.5 or more.", examples=[0.97]
    )
    example: str | None = Field(
        None, description="With a collection: the id of the example that is this same image."
    )
    scores: list[Score] = Field(description="Every label or the best `k`, best first.")


class Classification(Prediction):
    model: ModelId


class Classifications(BaseModel):
    results: list[Prediction | Failure]
    model: ModelId


def _get_scorer(context: RequestContext[ClassifyOptions]) -> Awaitable[Scorer]:
    options = context.options
    if not options.collection:
        return context.state.classifier.get_label_set(options.labels, options.template)
    return context.state.few_shot.get_classifier(
        options.collection, options.labels, options.template
    )


@router.endpoint(
    "POST", "/classify", body_type="image", response_model=Classification, read_only=True
)
async def classify(context: RequestContext[ClassifyOptions]) -> dict[str, Any]:
    """Score an image against labels, or against a collection's examples."""
    embedder, classifier = context.state.embedder, context.state.classifier
    scorer = await _get_scorer(context)
    image = await embedder.encode_image(context.image)
    prediction = await classifier.classify(scorer, image, context.options.k)
    prediction["model"] = embedder.model_id
    return prediction


@router.endpoint(
    "POST", "/classify/batch", body_type="images", response_model=Classifications, read_only=True
)
async def classify_batch(context: RequestContext[ClassifyOptions]) -> dict[str, Any]:
    """Score many images, in order. The result for an invalid file is an `error`."""
    embedder, classifier = context.state.embedder, context.state.classifier
    scorer = await _get_scorer(context)
    label_bytes = sorted((len(orjson.dumps(label)) for label in scorer.labels), reverse=True)
    row_bytes = sum(size + SCORE_BYTES for size in label_bytes[: context.options.k])
    context.reserve_response_memory(len(context.files) * row_bytes)
    embedded = await embedder.encode_images(context.files)
    images = [entry for entry in embedded if not isinstance(entry, InputError)]
    predictions = iter(await classifier.classify_all(scorer, images, context.options.k))
    results = [
        describe_error(entry) if isinstance(entry, InputError) else next(predictions)
        for entry in embedded
    ]
    return {"results": results, "model": embedder.model_id}


@router.endpoint("POST", "/preview", body_type="image", response_model="image/png", read_only=True)
async def preview(context: RequestContext[NoOptions]) -> Response:
    """Return the preprocessed image that the model receives."""

    def render(image: Image.Image) -> bytes:
        file = BytesIO()
        to_preview_image(context.state.embedder.model.preprocess_image(image)).save(file, "PNG")
        return file.getvalue()

    return Response(
        await context.state.embedder.decode_pool.run(context.image, render), media_type="image/png"
    )
